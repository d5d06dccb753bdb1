"""What happened to the data on its way into a model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from poolwise.formula.encoding.encoding import with_tuples
from poolwise.runtime.errors import InputError


@dataclass(frozen=True)
class Report:
    """What a printed fit says about its rows and terms."""

    rows_given: int
    rows_used: int
    dropped: dict[str, int]  # rows with a missing value, by column; a row may count under several
    lost_groups: dict[str, list[str]]  # by grouping factor, the levels that lost every row
    baselines: dict[str, str]  # by factor, the level that its coefficients are compared with
    dot: tuple[str, ...]  # the columns that "." stands for, less those that are subtracted
    notes: tuple[str, ...]  # whole sentences
    weighted_rows: float | None = None  # how many rows the weights stand for, if there are any

    def to_json(self) -> dict[str, Any]:
        """Plain dicts, lists, text and numbers."""
        return asdict(self) | {"dot": list(self.dot), "notes": list(self.notes)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`."""
        try:
            return cls(**with_tuples(stored))
        except (TypeError, AttributeError) as error:
            raise InputError(f"The saved account of the data is damaged: {error}") from None
