"""What its formulas say of one response, as a fit keeps it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import pandas as pd

from poolwise.formula import Built, Encoding, Report
from poolwise.formula.encoding.encoding import with_tuples
from poolwise.formula.syntax.nodes import SMOOTHS
from poolwise.model.draws import Draws
from poolwise.model.links import LOG, LOGIT
from poolwise.model.names import INTERCEPT, MU
from poolwise.model.predictor import LinearPredictor
from poolwise.model.response import Argument, scalar_values
from poolwise.posterior.events import event_text
from poolwise.posterior.fitted_model import Description
from poolwise.posterior.prediction.predictive import Request
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.posterior.predictor import Predictor
from poolwise.posterior.total_covariance import (
    TotalCovariance,
    find_total_covariances,
    total_spreads,
)
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, joined, listing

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
        natural: dict[str, tuple[str, Callable[[Floats], Floats]]] = {}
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
        return Predictor(self).predictive(draws, data, request)
