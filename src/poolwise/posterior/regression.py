"""What its formulas say of one response, as a fit keeps it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from poolwise.data.columns import Labels, matching_columns
from poolwise.data.frames import as_frame
from poolwise.formula import Built, Encoded, EncodedGroup, Encoding, Report
from poolwise.formula.encoding.encoding import with_tuples
from poolwise.formula.shapes import asked_of_curve
from poolwise.formula.syntax.nodes import SMOOTHS
from poolwise.formula.syntax.time_terms import title_of
from poolwise.model.draws import Draws
from poolwise.model.expressions.graph import SCALAR, leaves
from poolwise.model.family import at_draws
from poolwise.model.links import LOG, LOGIT
from poolwise.model.names import INTERCEPT, MU, prefixed
from poolwise.model.predictor import LinearPredictor
from poolwise.model.response import Argument, scalar_values
from poolwise.model.structures.time import AUTOREGRESSION
from poolwise.model.targets import NONZERO
from poolwise.posterior.events import event_text
from poolwise.posterior.fitted_model import Description
from poolwise.posterior.population import label_key, lower_roots
from poolwise.posterior.prediction.group_products import GroupProducts, Loaded, given_labels
from poolwise.posterior.prediction.predictive import Request
from poolwise.posterior.prediction.products import Product, Sum
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.posterior.prediction.residuals import residual_correlations
from poolwise.posterior.prediction.serial import SerialResiduals, in_one_series
from poolwise.posterior.total_covariance import (
    TotalCovariance,
    find_total_covariances,
    total_spreads,
)
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, joined, listing
from poolwise.runtime.seeds import Purpose, stream

UNTESTED = (
    "This fit dropped collinear columns, and an earlier version saved it without its rows, so "
    "what it can estimate is not known. Fit the model again."
)


_RATIOS = {LOG: "ratio", LOGIT: "odds ratio"}  # for a family's parameter, by its link


class Part(NamedTuple):
    """Where one formula's parameters are among the draws."""

    coefficients: Sequence[str]  # one for each fixed column that has a reported coefficient
    ratios: Sequence[str]  # the coefficients that compare rows, rather than set their level
    terms: Sequence[Sequence[int]]  # each group term's latent, and its first effect there
    levels: int = 0  # how many of the first coefficients set its level

    @classmethod
    def of(cls, predictor: LinearPredictor, encoding: Encoding, part: str) -> Self:
        """From the model's own."""
        fixed = predictor.fixed
        terms = encoding.fixed_terms(part).values() if predictor.smooths else ()
        curves = [at for at, term in enumerate(terms) if any(node.head in SMOOTHS for node in term)]
        plain = {*fixed.levelling, *curves}
        firsts: dict[int, int] = {}
        for loading in predictor.loadings:
            firsts.setdefault(loading.latent, loading.effect)
        ratios = tuple(name for at, name in enumerate(fixed.names) if at not in plain)
        return cls(
            fixed.names[predictor.hides_intercept :],
            ratios,
            tuple(firsts.items()),
            len(fixed.levelling),
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Regression:
    """A response's encoding, and the names that tie its columns to the draws."""

    kind: ClassVar[str] = "formula"

    encoding: Encoding
    report: Report
    data: pd.DataFrame | None  # the rows that have this response
    positions: Ints
    parts: Mapping[str, Part]  # as the encoding's plan has them
    arguments: Mapping[str, Argument]  # by the name of each of the family's parameters
    correlated: tuple[str, ...]  # the responses whose residuals are, if this is one of them
    model_rows: int  # how many have any of the model's responses
    total_covariances: tuple[TotalCovariance, ...] = ()

    @classmethod
    def from_built(cls, built: Built, place: int = 0) -> Self:
        """Keep what prediction needs of one of a model's responses."""
        model, (encoding, report, rows) = built.model, built.responses[place]
        response, is_whole = model.responses[place], rows.size == model.size
        places = {name: own.predictor for name, own in response.arguments.items()}
        places |= response.shaping.places if response.shaping else {}
        correlated = model.correlated if place in model.correlated else ()
        return cls(
            encoding=encoding,
            report=report,
            data=built.frame if is_whole else built.frame.take(rows),
            positions=built.positions if is_whole else built.positions[rows],
            parts={
                part: Part.of(
                    model.predictors[places.get(part) or response.predictor], encoding, part
                )
                for part in encoding.plan.parts
            },
            arguments=response.arguments,
            correlated=tuple(model.responses[at].name for at in correlated),
            model_rows=model.size,
            total_covariances=tuple(find_total_covariances(built)),
        )

    @property
    def coefficients(self) -> Sequence[str]:
        """Those of the response's own formula."""
        return self.parts[MU].coefficients

    @property
    def response(self) -> str:
        """The name of what is modelled."""
        return self.encoding.response.name

    def to_json(self) -> dict[str, Any]:
        """All but the rows."""
        return {
            "encoding": self.encoding.to_json(),
            "report": self.report.to_json(),
            "parts": {name: part._asdict() for name, part in self.parts.items()},
            "arguments": {name: vars(own) for name, own in self.arguments.items()},
            "correlated": self.correlated,
            "model_rows": self.model_rows,
            "total_covariances": [vars(term) for term in self.total_covariances],
        }

    @classmethod
    def from_json(
        cls, stored: Mapping[str, Any], data: pd.DataFrame | None, positions: Ints, simulator: Any
    ) -> Self:
        """The inverse of `to_json`."""
        if simulator is not None:
            raise InputError("This fit was made from a formula. Load it without a simulator.")
        return cls(
            encoding=Encoding.from_json(stored["encoding"]),
            report=Report.from_json(stored["report"]),
            data=data,
            positions=positions,
            parts={name: Part(**with_tuples(x)) for name, x in stored["parts"].items()},
            arguments={name: Argument(**with_tuples(x)) for name, x in stored["arguments"].items()},
            correlated=tuple(stored["correlated"]),
            model_rows=stored["model_rows"],
            total_covariances=tuple(
                TotalCovariance(**term) for term in stored["total_covariances"]
            ),
        )

    def describe(self) -> Description:
        """What was fitted."""
        encoding, report, family = self.encoding, self.report, self.encoding.family
        links = {own.name: own.link for own in family.parameters}
        details = {
            "Formula": encoding.formula,
            **{
                f"Formula for {name}": f"{name} {text}, {links[name].name} link"
                for name, text in encoding.parameters.items()
            },
            **{f"Formula for {name}": own.text for name, own in encoding.definitions.items()},
            "'.' means": " + ".join(report.dot),
            "Sigma": encoding.sigma or "",
            "Family": f"{family.name}, {family.link.name} link",
        }
        if encoding.response.success is not None:
            details["Event"] = event_text(encoding)
        if family.response == "ordered":
            details["Order"] = " < ".join(encoding.response.categories)
        if family.response == "categorical":
            baseline, *others = encoding.response.categories
            details["Categories"] = f"{joined(others)}, against {baseline}"
        further: dict[str, list[str]] = {}
        for name in (name for name in encoding.parameters if links[name] in _RATIOS):
            further.setdefault(_RATIOS[links[name]], []).extend(self.parts[name].ratios)
        natural = {}
        for name, own in encoding.plan.curve_parameters.items():
            if own.link in _RATIOS and name in self.parts:
                part = self.parts[name]
                further.setdefault(_RATIOS[own.link], []).extend(part.ratios)
                levels = part.coefficients[: part.levels]
                natural |= {x: (x.removesuffix(f"~{INTERCEPT}"), own.link.inverse) for x in levels}
        named = {*encoding.parameters, *encoding.definitions}
        means = (part for name, part in self.parts.items() if name not in named)
        lost = [
            f"Every row was dropped for {factor} {listing(levels)}."
            for factor, levels in report.lost_groups.items()
        ]
        return Description(
            title="Bayesian regression",
            rows=report.rows_used,
            weighted_rows=report.weighted_rows,
            dropped=report.rows_given - report.rows_used,
            dropped_by_column=report.dropped,
            details=details,
            baselines=report.baselines,
            notes=[*lost, *report.notes],
            ratio=family.ratio,
            ratios=[name for part in means for name in part.ratios],
            further_ratios={kind: names for kind, names in further.items() if names},
            natural=natural,
            has_interaction=any(
                len(term) > 1 for part in encoding.plan.parts.values() for term in part.fixed.terms
            ),
        )

    def facts(self) -> dict[str, Any]:
        """Its formulas, family and rows, for the JSON of a printed fit."""
        encoding, report = self.encoding, self.report
        links = {own.name: own.link.name for own in encoding.family.parameters}
        return {
            "formula": encoding.formula,
            "family": encoding.family.name,
            "link": encoding.family.link.name,
            "parameters": {
                name: {"formula": f"{name} {text}", "link": links[name]}
                for name, text in encoding.parameters.items()
            },
            "categories": encoding.response.categories,
            "correlated_with": [name for name in self.correlated if name != self.response],
            "rows": report.rows_used,
            "dropped": report.rows_given - report.rows_used,
            "dropped_by_column": report.dropped,
        }

    def observed(self) -> Floats:
        """The response of each fitted row. Categories count from 1."""
        y = self.encoding.read(self.data, self.encoding.plan, response=True).observed.y
        return y + 1 if self.encoding.family.probabilities else y

    def scalars(self, draws: Draws, stride: int = 1) -> dict[str, Floats]:
        """The family's parameters that have no formula, (draw, stratum)."""
        return scalar_values(self.arguments, lambda names: draws.columns(names, stride))

    def total_covariance_draws(self, draws: Draws) -> Draws | None:
        """The sds and correlations of each total covariance, if there is one."""
        if not self.total_covariances:
            return None
        return total_spreads(
            draws, self.total_covariances, self.encoding.family, self.scalars(draws)
        )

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
            scalars=at_draws(self.scalars(draws, stride), chosen),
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
            residuals=self._residuals(maker, positions) if self.correlated and is_drawn else None,
            serial=self._serial(maker, encoded),
            **self._expressions(maker, encoded),
            stride=stride,
            branch=(label_key(owner),) if owner else (),
        )

    def _terms(
        self, draws: Draws, encoded: Encoded, part: str
    ) -> list[tuple[Loaded, EncodedGroup]]:
        host, rows = encoded.predictors[part]
        pairs = zip(self.parts[host].terms, rows.groups, strict=False)
        return [(Loaded(draws.groups[at], x.columns, first), x) for (at, first), x in pairs]

    def _sums(
        self, maker: GroupProducts, frame: pd.DataFrame, encoded: Encoded
    ) -> tuple[dict[str, Sum], dict[str, list[Loaded]]]:
        """Each linear predictor, and the terms that it leaves out to be averaged over."""
        sums, groups, positions = {}, maker.request.groups, np.flatnonzero(encoded.usable)
        averaged: dict[str, list[Loaded]] = {name: [] for name in encoded.predictors}
        for name, (host, part) in encoded.predictors.items():
            named = self.parts[host].coefficients if len(part.fixed) else ()
            coefficients = maker.draws.columns(named, maker.stride)[maker.chosen]
            products = [Product.shared(part.fixed[len(part.fixed) - len(named) :], coefficients)]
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
                        own, labels = (
                            loaded._replace(columns=values),
                            Labels(codes, rows.new_levels),
                        )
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

    def _expressions(self, maker: GroupProducts, encoded: Encoded) -> dict[str, Any]:
        if (shaping := encoded.shaping) is None:
            return {}
        names, positions = leaves(shaping.results.values(), SCALAR), np.flatnonzero(encoded.usable)
        shared = maker.draws.columns(names, maker.stride)[maker.chosen].T[..., None]
        ones = np.ones((maker.chosen[-1] + 1, 1, 1))
        noises = {
            name: maker.by_row(ones, rows[None], positions, Purpose.ANY_GROUP, label_key(name))
            for name, rows in encoded.noises.items()
        }
        return {
            "shaping": shaping,
            "shared": dict(zip(names, shared, strict=True)),
            "noises": noises,
        }

    def _residuals(self, maker: GroupProducts, positions: Ints) -> Product:
        roots = lower_roots(residual_correlations(maker.draws, self.correlated, maker.stride))
        own = roots[:, [self.correlated.index(self.response)]]
        return maker.by_row(own, np.ones((1, positions.size)), positions, Purpose.RESIDUALS)

    def _serial(self, maker: GroupProducts, encoded: Encoded) -> SerialResiduals | None:
        if encoded.timed is None:
            return None
        request, draws, encoding = maker.request, maker.draws, self.encoding
        fitted = encoded.timed.take(np.zeros(0, np.intp))
        if request.groups == "fitted":
            if self.data is None:
                raise InputError(
                    "Outcomes follow on from the fitted rows of their series, and this fit was "
                    'saved with data=False. Choose groups="new", or kind="mean".'
                )
            fitted = encoding.read(self.data, encoding.plan, response=False).timed or fitted

        def residuals() -> Callable[[Ints], Floats]:
            return self.predictive(draws, self.data, replace(request, response=True)).residuals_of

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
            mean = str(parameter)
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
        moved = request.outcomes or not target.is_straight(self.parts)
        spread = request.groups == "new" or (request.groups != "typical" and moved)
        values = gaps.values.copy()
        for name, part in encoded.parts.items():
            for design, term in enumerate(part.groups, self.encoding.plan.first_design(name) + 1):
                unrelated = spread if term.codes is None else 0.75 + np.sin(term.codes**2.0) / 4
                values[gaps.designs == design] *= unrelated
        return replace(encoded, gaps=gaps._replace(values=values))
