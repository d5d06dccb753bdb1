"""What a formula says of one response, as a fit keeps it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from poolwise.data.columns import matching_columns
from poolwise.data.frames import as_frame
from poolwise.formula import Built, Encoded, Encoding, Report
from poolwise.formula.encoding.encoding import with_tuples
from poolwise.model.draws import Draws
from poolwise.model.family import at_draws
from poolwise.model.links import IDENTITY
from poolwise.model.response import Argument, scalar_values
from poolwise.posterior.fitted_model import Description
from poolwise.posterior.prediction.group_products import GroupProducts, given_labels
from poolwise.posterior.prediction.predictive import Request
from poolwise.posterior.prediction.products import Product
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.posterior.total_covariance import (
    TotalCovariance,
    find_total_covariances,
    total_spreads,
)
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, listing

UNTESTED = (
    "This fit dropped collinear columns, and an earlier version saved it without its rows, so "
    "what it can estimate is not known. Fit the model again."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Regression:
    """A formula's encoding, and the names that tie its columns to the draws."""

    kind: ClassVar[str] = "formula"

    encoding: Encoding
    report: Report
    data: pd.DataFrame | None
    positions: Ints
    coefficients: tuple[str, ...]  # one for each fixed column that has a reported coefficient
    arguments: Mapping[str, Argument]  # by the name of each of the family's parameters
    ratios: tuple[str, ...]  # the coefficients that compare rows, rather than set their level
    total_covariances: tuple[TotalCovariance, ...] = ()

    @classmethod
    def from_built(cls, built: Built) -> Self:
        """Keep what prediction needs of a model, and let its arrays go."""
        response, predictor = built.model.responses[0], built.model.predictors[0]
        fixed = predictor.fixed
        terms = built.encoding.fixed_terms if predictor.smooths else {}
        curves = {name for name, term in terms.items() if any(node.head == "s" for node in term)}
        return cls(
            encoding=built.encoding,
            report=built.report,
            data=built.frame,
            positions=built.positions,
            coefficients=fixed.names[predictor.hides_intercept :],
            arguments=response.arguments,
            ratios=tuple(
                name
                for place, name in enumerate(fixed.names)
                if place not in fixed.levelling and name not in curves
            ),
            total_covariances=tuple(find_total_covariances(built)),
        )

    @property
    def response(self) -> str:
        """The name of what is modelled."""
        return self.encoding.response.name

    def to_json(self) -> dict[str, Any]:
        """All but the rows."""
        return {
            "encoding": self.encoding.to_json(),
            "report": self.report.to_json(),
            "coefficients": self.coefficients,
            "arguments": {name: vars(own) for name, own in self.arguments.items()},
            "ratios": self.ratios,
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
            coefficients=tuple(stored["coefficients"]),
            arguments={name: Argument(**with_tuples(x)) for name, x in stored["arguments"].items()},
            ratios=tuple(stored["ratios"]),
            total_covariances=tuple(
                TotalCovariance(**term) for term in stored["total_covariances"]
            ),
        )

    def describe(self) -> Description:
        """What was fitted."""
        encoding, report, family = self.encoding, self.report, self.encoding.family
        details = {
            "Formula": encoding.formula,
            "'.' means": " + ".join(report.dot),
            "Sigma": encoding.sigma or "",
            "Family": f"{family.name}, {family.link.name} link",
        }
        if encoding.response.success is not None:
            details["Event"] = f"{encoding.response.name} is {encoding.response.success}"
        if family.response == "ordered":
            details["Order"] = " < ".join(encoding.response.categories)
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
            ratios=self.ratios,
            has_interaction=any(len(term) > 1 for term in encoding.plan.fixed.terms),
        )

    def observed(self) -> Floats:
        """The response of each fitted row. An ordinal's counts from 1."""
        y = self.encoding.read(self.data, self.encoding.plan, response=True).observed.y
        return y + 1 if self.encoding.family.probabilities else y

    def scalars(self, draws: Draws, stride: int = 1) -> dict[str, Floats]:
        """The family's parameters, (draw, stratum)."""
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
        stride = draws.stride if own_effects else 1
        coefficients = draws.columns(self.coefficients, stride)
        chosen = request.chosen(len(coefficients))
        fixed = encoded.fixed[len(encoded.fixed) - len(self.coefficients) :]
        products, variances = [Product.shared(fixed, coefficients[chosen])], []
        groups = GroupProducts(draws, request, stride, chosen)
        new_group = np.zeros(positions.size, np.bool_)
        for term, rows in zip(draws.groups, encoded.groups, strict=False):
            if rows.codes is not None:
                products.append(groups.fitted(term, rows))
                new_group |= rows.codes >= len(term.levels)
            elif request.groups == "new":
                labels = given_labels(frame, self.encoding.group_columns[term.factor], positions)
                products.append(groups.effects(term, rows.columns, labels))
            elif request.groups != "typical":
                variances.append(groups.variance(term, rows.columns))
        untested = "" if self.encoding.estimability.complete else UNTESTED
        return RegressionPredictive(
            request=request,
            index=frame.index,
            positions=positions,
            draw_count=chosen.size,
            new_group=new_group if own_effects else None,
            categories=self.encoding.response.categories if family.probabilities else (),
            discrete=family.response != "continuous",
            **self._quantities(),
            caveat=encoded.withheld or untested,
            gaps=encoded.gaps,
            family=family,
            scalars=at_draws(self.scalars(draws, stride), chosen),
            observations=encoded.rows,
            offset=encoded.offset,
            products=products,
            variances=variances,
        )

    def _quantities(self) -> dict[str, Any]:
        family, response = self.encoding.family, self.encoding.response
        mean, outcome = f"expected {response.name}", f"new observation of {response.name}"
        if "trials" in family.additions:
            mean, outcome = "probability of success in one trial", "number of successes"
        elif response.success is not None:
            mean = f"probability that {response.name} is {response.success}"
        elif family.probabilities:
            mean = f"probability of each category of {response.name}"
        return {"mean_is": mean, "outcome_is": outcome}

    def _encode(self, frame: pd.DataFrame, request: Request) -> Encoded:
        encoding, given = self.encoding, frame.columns.tolist()
        named = {
            factor: columns
            for factor, columns in encoding.group_columns.items()
            if request.groups == "fitted" and factor not in request.integrated
        }
        needed = dict.fromkeys(name for columns in named.values() for name in columns)
        if absent := [name for name in needed if not matching_columns(given, name)]:
            raise InputError(
                f"The data has no column {listing(absent)} to say which group a row is in. Add it, "
                'or choose groups="new" (a group not yet seen), groups="typical" (one with no '
                'deviation) or groups="average" (the mean over all groups).'
            )
        if request.outcomes or request.response:
            return encoding.encode(frame, response=request.response, groups=named, withhold=False)
        return encoding.encode(frame, groups=named, plan=encoding.mean_plan(request.groups))

    def _with_relevant_gaps(self, encoded: Encoded, request: Request) -> Encoded:
        """A group term's gaps matter only where its effects do, and cancel only within a group."""
        if (gaps := encoded.gaps) is None:
            return encoded
        moved = request.outcomes or self.encoding.family.link != IDENTITY
        spread = request.groups == "new" or (request.groups != "typical" and moved)
        values = gaps.values.copy()
        for design, term in enumerate(encoded.groups, 1):
            unrelated = spread if term.codes is None else 0.75 + np.sin(term.codes**2.0) / 4
            values[gaps.designs == design] *= unrelated
        return replace(encoded, gaps=gaps._replace(values=values))
