"""A fit's several responses, each with its own regression."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NoReturn, Self

import pandas as pd

from poolwise.formula import Built
from poolwise.model.draws import Draws
from poolwise.posterior.fitted_model import Description
from poolwise.posterior.prediction.predictive import Request
from poolwise.posterior.regression import Regression
from poolwise.runtime.arrays import Ints
from poolwise.runtime.errors import InputError, joined, listing


@dataclass(frozen=True, eq=False)
class Multivariate:
    """Its rows are those that have any response. Each regression holds those that have its own."""

    kind: ClassVar[str] = "formulas"

    regressions: Mapping[str, Regression]
    data: pd.DataFrame | None
    positions: Ints

    @property
    def response(self) -> str:
        """All their names, for a title."""
        return joined(self.regressions)

    def refuse(self) -> NoReturn:
        """For what can be asked of only one response at a time."""
        raise InputError(
            f"This fit has the responses {listing(self.regressions, most=100)}. Say which, as in "
            f"response={next(iter(self.regressions))!r}."
        )

    def observed(self) -> NoReturn:
        """Each regression has its own."""
        self.refuse()

    def predictive(self, draws: Draws, data: Any, request: Request) -> NoReturn:
        """Each regression has its own."""
        self.refuse()

    def total_covariance_draws(self, draws: Draws) -> None:
        """Only a model with one linear predictor reports any."""

    def to_json(self) -> dict[str, Any]:
        """All but the rows."""
        return {"regressions": [own.to_json() for own in self.regressions.values()]}

    @classmethod
    def from_json(
        cls, stored: Mapping[str, Any], data: pd.DataFrame | None, positions: Ints, simulator: Any
    ) -> Self:
        """The inverse of `to_json`. Each response finds its own rows again."""
        found = {}
        for content in stored["regressions"]:
            own = Regression.from_json(content, data, positions, simulator)
            if data is not None and own.report.rows_used < len(data):
                rows = own.encoding.encode(data, response=True, withhold=False).usable
                own = replace(own, data=data[rows], positions=positions[rows])
            found[own.response] = own
        return cls(found, data, positions)

    def describe(self) -> Description:
        """What was fitted."""
        each = {name: own.describe() for name, own in self.regressions.items()}
        details: dict[str, str] = {}
        notes: list[str] = []
        ratios: dict[str, list[str]] = {}
        for name, about in each.items():
            own = {**about.details, "Rows": about.rows_text, "Weights": about.weights_text}
            details |= {f"{key} ({name})": text for key, text in own.items()}
            notes += [f"For {name}: {note}" for note in about.notes]
            for kind, names in about.every_ratio.items():
                ratios.setdefault(kind, []).extend(names)
        first = next(iter(self.regressions.values()))
        if correlated := max((own.correlated for own in self.regressions.values()), key=len):
            details["Residuals"] = f"correlated between {joined(correlated)}"
        return Description(
            title=each[first.response].title,
            rows=first.model_rows,
            dropped=first.report.rows_given - first.model_rows,
            details=details,
            baselines=_baselines(each),
            notes=notes,
            further_ratios=ratios,
            has_interaction=any(about.has_interaction for about in each.values()),
        )


def _baselines(each: Mapping[str, Description]) -> dict[str, str]:
    """A factor's baseline differs where a response lacks every row of the first level."""
    found: dict[str, str] = {}
    for name, about in each.items():
        for factor, level in about.baselines.items():
            if found.setdefault(factor, level) != level:
                found[f"{factor} ({name})"] = level
    return found


def fitted_model(built: Built) -> Regression | Multivariate:
    """Keep what prediction needs of a model, and let its arrays go."""
    each = [Regression.from_built(built, place) for place in range(len(built.responses))]
    if len(each) == 1:
        return each[0]
    return Multivariate({own.response: own for own in each}, built.frame, built.positions)
