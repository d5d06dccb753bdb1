"""What a fit needs from its model, whether that is a formula or a simulator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import pandas as pd

from poolwise.model.draws import Draws
from poolwise.posterior.natural_scale import NaturalScales
from poolwise.posterior.prediction.predictive import Predictive, Request
from poolwise.runtime.arrays import Floats, Ints


@dataclass(frozen=True, kw_only=True)
class Description:
    """What was fitted, for people to read."""

    title: str
    rows: int
    weighted_rows: float | None = None  # how many rows the weights stand for, if there are any
    dropped: int = 0
    dropped_by_column: Mapping[str, int] = field(default_factory=dict)
    details: Mapping[str, str] = field(default_factory=dict)  # {"Formula": ..., "Family": ...}
    baselines: Mapping[str, str] = field(default_factory=dict)  # by factor
    notes: Sequence[str] = ()
    ratio: str | None = None  # what exp(coefficient) is called
    ratios: Sequence[str] = ()  # the coefficients for which that means something
    further_ratios: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of other formulas
    has_interaction: bool = False
    natural: NaturalScales = field(default_factory=dict)

    @property
    def every_ratio(self) -> dict[str, list[str]]:
        """Coefficients, by what their exp is called."""
        found = {self.ratio: list(self.ratios)} if self.ratio else {}
        for kind, names in self.further_ratios.items():
            found.setdefault(kind, []).extend(names)
        return found

    @property
    def rows_text(self) -> str:
        """How many were used, and why others were not."""
        text = f"{self.rows:,} used"
        if self.dropped:
            causes = ", ".join(f"{x}: {count:,}" for x, count in self.dropped_by_column.items())
            text += f", {self.dropped:,} dropped for missing values"
            text += f" ({causes})" if causes else ""
        return text

    @property
    def weights_text(self) -> str:
        """What they stand for; empty if there are none."""
        if (total := self.weighted_rows) is None:
            return ""
        return f"stand for {total:,.0f} rows" if total >= 100 else f"stand for {total:.3g} rows"


class FittedModel(Protocol):
    """Turns draws into predictions. `loading.KINDS` says how each kind is read back."""

    kind: ClassVar[str]

    @property
    def data(self) -> pd.DataFrame | None:
        """The rows and columns that were fitted; None if the fit was saved without them."""

    @property
    def positions(self) -> Ints:
        """Where those rows were in the user's table."""

    @property
    def response(self) -> str:
        """The name of what is modelled."""

    def describe(self) -> Description:
        """What was fitted."""

    def observed(self) -> Floats:
        """The response of each fitted row, as a number."""

    def predictive(self, draws: Draws, data: Any, request: Request) -> Predictive:
        """The draws for the rows of a table."""

    def to_json(self) -> dict[str, Any]:
        """All that a file must hold besides `data`: no code, and nothing of single rows."""
