"""Reading the columns that a simulator for one group needs, alike at fitting and at prediction."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from poolwise.abc.calling import GroupColumns
from poolwise.data.columns import Labels, as_labels, as_numbers, cell, column_of
from poolwise.data.kinds import kind_of, without_missing_marks
from poolwise.data.levels import lookalikes, match_levels
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import InputError, suggestion

# By column: a factor's levels, or None for numbers.
ColumnLevels = Mapping[str, Sequence[str] | None]


def _labels(column: pd.Series) -> Labels:
    labels = as_labels(column)
    return without_missing_marks(labels) if kind_of(column) == "classes" else labels


def _numbers(column: pd.Series) -> Floats:
    values = as_numbers(column)
    if np.isinf(values).any():
        raise InputError(f"{cell(column, int(np.argmax(np.isinf(values))))}, which is not finite.")
    return values


@dataclass(frozen=True)
class SimulatorTable:
    """Some columns of a frame, as numbers or as labels."""

    frame: pd.DataFrame
    columns: Mapping[str, Floats | Labels]

    @classmethod
    def read(cls, frame: pd.DataFrame, factors: Mapping[str, bool | None]) -> Self:
        """Each column is a factor, is not, or (None) is taken for what it holds."""
        columns: dict[str, Floats | Labels] = {}
        for name, is_factor in factors.items():
            column = column_of(frame, name)
            if is_factor is None and kind_of(column) in ("labels", "classes"):
                columns[name] = _labels(column)
            else:
                columns[name] = as_labels(column) if is_factor else _numbers(column)
        return cls(frame, columns)

    def missing(self, name: str) -> Bools:
        """For each row."""
        column = self.columns[name]
        return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)

    def usable(self, optional: str | None = None) -> Ints:
        """The rows in which nothing is missing, except perhaps in one column."""
        missing = np.zeros(len(self.frame), np.bool_)
        for name in self.columns.keys() - {optional}:
            missing |= self.missing(name)
        return np.flatnonzero(~missing)

    def kinds(self, rows: Ints) -> ColumnLevels:
        """What was found in those rows."""
        kinds = {
            name: column.take(rows).levels if isinstance(column, Labels) else None
            for name, column in self.columns.items()
        }
        for name, levels in kinds.items():
            if levels and (pair := lookalikes(levels)):
                raise InputError(
                    f"Column {name!r} has both {pair[0]!r} and {pair[1]!r}. Spell them alike, or "
                    "tell them apart."
                )
        return kinds

    def matched(self, kinds: ColumnLevels) -> "SimulatorTable":
        """With each factor's known levels first."""
        return SimulatorTable(
            self.frame,
            {
                name: match_levels(own, kinds[name] or ()) if isinstance(own, Labels) else own
                for name, own in self.columns.items()
            },
        )

    def numbers(self, name: str) -> Floats:
        """A column's numbers, or its labels' codes."""
        column = self.columns[name]
        return column.codes.astype(np.float64) if isinstance(column, Labels) else column

    def values(self, name: str, rows: Ints) -> Any:
        """As a simulator takes them: floats, or text."""
        column = self.columns[name]
        if isinstance(column, Labels):
            return np.array([column.levels[code] for code in column.codes[rows].tolist()])
        return column[rows]

    def rows(self, names: Iterable[str], rows: Ints) -> GroupColumns:
        """One group's share of some columns."""
        return GroupColumns({name: self.values(name, rows) for name in names})

    def design(self, names: Iterable[str], kinds: ColumnLevels, rows: Ints) -> Floats:
        """(column, row): ones, each number, and a dummy for each level but a factor's first."""
        columns = [np.ones(rows.size)]
        for name in names:
            values, levels = self.numbers(name)[rows], kinds[name]
            if levels is not None and (unseen := rows[values >= len(levels)]).size:
                label = self.values(name, unseen[:1])[0]
                raise InputError(
                    f"{cell(column_of(self.frame, name), int(unseen[0]))}, a level not in the fit. "
                    f"{suggestion(label, levels)}"
                )
            columns += (
                [values]
                if levels is None
                else [1.0 * (values == code) for code in range(1, len(levels))]
            )
        return np.array(columns)


def coefficient_names(effect: str, predictors: Iterable[str], kinds: ColumnLevels) -> list[str]:
    """One for each of the group-level predictors' columns in `SimulatorTable.design`."""
    names = []
    for name in predictors:
        ends = [""] if (levels := kinds[name]) is None else [f"[{own}]" for own in levels[1:]]
        names += [f"{effect}:{name}{end}" for end in ends]
    return names
