"""From a table and a regression's draws to the products that predict its rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from poolwise.data.columns import Labels, matching_columns
from poolwise.data.frames import as_frame
from poolwise.formula import Encoded, EncodedGroup, Encoding
from poolwise.formula.shapes import asked_of_curve
from poolwise.formula.syntax.time_terms import title_of
from poolwise.model.draws import Draws
from poolwise.model.expressions.graph import SCALAR, leaves
from poolwise.model.family import at_draws
from poolwise.model.names import MU, prefixed
from poolwise.model.structures.time import AUTOREGRESSION
from poolwise.model.targets import NONZERO
from poolwise.posterior.events import event_text
from poolwise.posterior.population import label_key, lower_roots
from poolwise.posterior.prediction.group_products import GroupProducts, Loaded, given_labels
from poolwise.posterior.prediction.predictive import Request
from poolwise.posterior.prediction.products import Product, Sum
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.posterior.prediction.residuals import residual_correlations
from poolwise.posterior.prediction.serial import SerialResiduals, in_one_series
from poolwise.posterior.prediction.shaped import Expressions
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, listing
from poolwise.runtime.seeds import Purpose, stream

if TYPE_CHECKING:
    from poolwise.posterior.regression import Regression

UNTESTED = (
    "This fit dropped collinear columns, and an earlier version saved it without its rows, so "
    "what it can estimate is not known. Fit the model again."
)


@dataclass(frozen=True)
class Predictor:
    """Encodes the rows, and ties each of their columns to its draws."""

    regression: Regression

    @property
    def encoding(self) -> Encoding:
        """The regression's."""
        return self.regression.encoding

    def predictive(self, draws: Draws, data: Any, request: Request) -> RegressionPredictive:
        """The draws for a table's rows."""
        frame, family = as_frame(data), self.encoding.family
        encoded = self._with_relevant_gaps(self._encode(frame, request), request)
        encoded = encoded.estimable() if request.withhold else encoded
        if request.response and encoded.withheld and not encoded.usable.any():
            raise InputError(encoded.withheld)
        positions = np.flatnonzero(encoded.usable)
        own_effects = request.groups == "fitted" and bool(draws.groups)
        stride = draws.stride if own_effects or draws.has_trend else 1
        chosen = request.chosen(draws.values[:, ::stride, 0].size)
        maker = GroupProducts(draws, request, stride, chosen)
        sums, averaged = self._sums(maker, frame, encoded)
        new_group = np.zeros(positions.size, np.bool_)
        for name in encoded.parts:
            for loaded, rows in self._terms(draws, encoded, name):
                for codes, _ in () if loaded.term.process else rows.members:
                    new_group |= codes >= len(loaded.term.levels)
        covariances, eta = maker.covariances(averaged), sums.pop(MU)
        owner, is_drawn = self.encoding.prefixes[MU], request.outcomes or request.response
        untested = "" if self.encoding.estimability.complete else UNTESTED
        has_categories = family.probabilities and request.parameter is None
        return RegressionPredictive(
            request=request,
            index=frame.index,
            positions=positions,
            draw_count=chosen.size,
            new_group=new_group
            if own_effects and not all(x.process for x in draws.groups)
            else None,
            categories=self.encoding.response.categories if has_categories else (),
            is_ordered=family.response != "categorical",
            no_mean=family.no_mean,
            discrete=family.response != "continuous",
            **self._quantities(request.parameter),
            caveat=encoded.withheld or untested,
            gaps=encoded.gaps,
            family=family,
            target=self.encoding.target(request.parameter),
            scalars=at_draws(self.regression.scalars(draws, stride), chosen),
            observations=encoded.rows,
            offset=eta.offset,
            products=eta.products,
            variances=covariances.pop((MU, MU), []),
            further=sums,
            covariances=covariances,
            any_group={
                name: [maker.any_group(loaded, positions) for loaded in own]
                for name, own in averaged.items()
                if own and is_drawn and (owner or sums or encoded.shaping)
            },
            residuals=self._residuals(maker, positions)
            if self.regression.correlated and is_drawn
            else None,
            serial=self._serial(maker, encoded),
            expressions=self._expressions(maker, encoded),
            stride=stride,
            branch=(label_key(owner),) if owner else (),
        )

    def _terms(
        self, draws: Draws, encoded: Encoded, part: str
    ) -> list[tuple[Loaded, EncodedGroup]]:
        host, rows = encoded.predictors[part]
        pairs = zip(self.regression.parts[host].terms, rows.groups, strict=False)
        return [(Loaded(draws.groups[at], x.columns, first), x) for (at, first), x in pairs]

    def _sums(
        self, maker: GroupProducts, frame: pd.DataFrame, encoded: Encoded
    ) -> tuple[dict[str, Sum], dict[str, list[Loaded]]]:
        """Each linear predictor, and the terms that it leaves out to be averaged over."""
        sums, groups, positions = {}, maker.request.groups, np.flatnonzero(encoded.usable)
        averaged: dict[str, list[Loaded]] = {name: [] for name in encoded.predictors}
        for name, (host, part) in encoded.predictors.items():
            named = self.regression.parts[host].coefficients if len(part.fixed) else ()
            fixed = part.fixed[len(part.fixed) - len(named) :]
            if (used := np.flatnonzero(fixed.any(axis=1))).size < len(named):
                fixed, named = fixed[used], [named[at] for at in used.tolist()]  # few, at one level
            coefficients = maker.draws.columns(named, maker.stride)[maker.chosen]
            products = [Product.shared(fixed, coefficients)]
            for loaded, rows in self._terms(maker.draws, encoded, name):
                if (
                    rows.codes is not None
                    and groups == "new"
                    and loaded.term.process == AUTOREGRESSION
                ):
                    labels = Labels(rows.codes, (*loaded.term.levels, *rows.new_levels))
                    products.append(maker.effects(loaded, labels.take(slice(None))))
                elif rows.codes is not None:
                    for codes, values in rows.members:
                        own = loaded._replace(columns=values)
                        labels = Labels(codes, rows.new_levels)
                        products.append(maker.effects(own, labels, len(loaded.term.levels)))
                elif groups == "new" and not loaded.term.process:
                    columns = self.encoding.group_columns[rows.factor]
                    products.append(maker.effects(loaded, given_labels(frame, columns, positions)))
                elif groups == "new":  # with no times, every row is at one moment
                    products.append(maker.effects(loaded, Labels.single("0", positions.size)))
                elif groups != "typical":
                    averaged[name].append(loaded)
            sums[name] = Sum(part.offset, products)
        return sums, averaged

    def _expressions(self, maker: GroupProducts, encoded: Encoded) -> Expressions | None:
        if (shaping := encoded.shaping) is None:
            return None
        names, positions = leaves(shaping.results.values(), SCALAR), np.flatnonzero(encoded.usable)
        shared = maker.draws.columns(names, maker.stride)[maker.chosen].T[..., None]
        ones = np.ones((maker.chosen[-1] + 1, 1, 1))
        noises = {
            name: maker.by_row(ones, rows[None], positions, Purpose.ANY_GROUP, label_key(name))
            for name, rows in encoded.noises.items()
        }
        return Expressions(shaping, dict(zip(names, shared, strict=True)), noises)

    def _residuals(self, maker: GroupProducts, positions: Ints) -> Product:
        """Made only once an outcome is drawn. Its root reads no later response."""
        names, ones = self.regression.correlated, np.ones((1, positions.size))
        names = names[: names.index(self.regression.response) + 1]

        @cache
        def made() -> Any:
            roots = lower_roots(residual_correlations(maker.draws, names, maker.stride))
            return maker.by_row(roots[:, -1:], ones, positions, Purpose.RESIDUALS).table

        return Product(ones, positions, lambda rows, out: made()(rows, out))

    def _serial(self, maker: GroupProducts, encoded: Encoded) -> SerialResiduals | None:
        if encoded.timed is None:
            return None
        request, draws, encoding = maker.request, maker.draws, self.encoding
        fitted = encoded.timed.take(np.zeros(0, np.intp))
        if request.groups == "fitted":
            if self.regression.data is None:
                raise InputError(
                    "Outcomes follow on from the fitted rows of their series, and this fit was "
                    'saved with data=False. Choose groups="new", or kind="mean".'
                )
            fitted = (
                encoding.read(self.regression.data, encoding.plan, response=False).timed or fitted
            )

        def residuals() -> Callable[[Ints], Floats]:
            return self.predictive(
                draws, self.regression.data, replace(request, response=True)
            ).residuals_of

        name = prefixed(encoding.prefixes[MU], "ar")
        noise = partial(stream, request.seed, Purpose.RESIDUALS, label_key(name))
        ar = draws.columns([name], maker.stride)[maker.chosen, 0]
        return SerialResiduals.of(encoded.timed, fitted, residuals, ar, noise)

    def _quantities(self, parameter: str | None) -> dict[str, Any]:
        family, response = self.encoding.family, self.encoding.response
        mean, outcome = f"expected {response.name}", f"new observation of {response.name}"
        if parameter == NONZERO:
            mean = f"expected {response.name}, given that it crosses the hurdle"
        elif asked_of_curve(self.encoding.plan, parameter):
            mean = f"value of {parameter}"
        elif parameter is not None:
            mean = f"{parameter} of {response.name}"
        elif "trials" in family.additions:
            mean, outcome = "probability of success in one trial", "number of successes"
        elif response.success is not None:
            mean = f"probability that {event_text(self.encoding)}"
        elif family.probabilities:
            mean = f"probability of each category of {response.name}"
        return {"mean_is": mean, "outcome_is": outcome}

    def _encode(self, frame: pd.DataFrame, request: Request) -> Encoded:
        frame = in_one_series(frame, self.encoding) if request.groups == "new" else frame
        encoding, given = self.encoding, frame.columns.tolist()
        is_whole = request.outcomes or request.response
        plan = encoding.plan if is_whole else encoding.mean_plan(request.groups, request.parameter)
        if plan.series and title_of(plan.series) in request.integrated:
            plan = replace(plan, series=None)
        is_fitted = request.groups == "fitted"
        terms = [x for x in plan.every_group if is_fitted and x.name not in request.integrated]
        nodes = [*(node for x in terms for node in x.factor), *([plan.series] if is_fitted else [])]
        needed = dict.fromkeys(name for node in nodes if node for name in node.columns)
        for term in (x for x in plan.every_group if x.process and request.groups == "new"):
            terms += [term] * all(matching_columns(given, x) for x in term.factor[0].columns)
        named = {term.name for term in terms}
        if absent := [name for name in needed if not matching_columns(given, name)]:
            raise InputError(
                f"The data has no column {listing(absent)} to say which group a row is in. Add it, "
                'or choose groups="new" (a group not yet seen), groups="typical" (one with no '
                'deviation) or groups="average" (the mean over all groups).'
            )
        return encoding.encode(
            frame, response=request.response, groups=named, plan=plan, withhold=False
        )

    def _with_relevant_gaps(self, encoded: Encoded, request: Request) -> Encoded:
        """A group term's gaps matter only where its effects do, and cancel only within a group."""
        if (gaps := encoded.gaps) is None:
            return encoded
        target = self.encoding.target(request.parameter)
        moved = request.outcomes or not target.is_straight(self.regression.parts)
        spread = request.groups == "new" or (request.groups != "typical" and moved)
        values = gaps.values.copy()
        for name, part in encoded.parts.items():
            for design, term in enumerate(part.groups, self.encoding.plan.first_design(name) + 1):
                unrelated = spread if term.codes is None else 0.75 + np.sin(term.codes**2.0) / 4
                values[gaps.designs == design] *= unrelated
        return replace(encoded, gaps=gaps._replace(values=values))
