"""A table's column as something to put on an axis."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axis import Axis

from poolwise.data.columns import (
    Labels,
    as_labels,
    as_numbers,
    column_of,
    read_number,
)
from poolwise.data.kinds import kind_of
from poolwise.display.canvas import name_ticks, short
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError


@dataclass(frozen=True)
class AxisColumn:
    """Where each row lies along an axis."""

    name: str
    values: Floats  # NaN where missing
    levels: tuple[str, ...] = ()  # of a factor
    places: tuple[float, ...] = ()  # where each level lies
    is_date: bool = False
    is_scale: bool = True  # distances along it mean something, so points may be joined

    def take(self, rows: Ints) -> Self:
        """Some of the rows, on the same axis."""
        return replace(self, values=self.values[rows])

    @property
    def gap(self) -> float:
        """The least distance between a factor's levels."""
        return float(np.diff(np.sort(self.places)).min()) if len(self.places) > 1 else 1.0

    def mark(self, axis: Axis, *, titled: bool = True, room: int = 80) -> None:
        """Give an axis this variable's ticks and name."""
        if self.levels:
            name_ticks(axis, self.levels, self.places, room)
            ends = min(self.places) - self.gap / 2, max(self.places) + self.gap / 2
            axis.axes.set(**{f"{axis.axis_name}lim": ends})  # type: ignore[attr-defined]
        elif self.is_date:
            axis.axis_date()
        if titled:
            axis.set_label_text(short(self.name))


def labels_of(frame: pd.DataFrame, name: object) -> Labels:
    """A column of labels, of which there must be some."""
    labels = as_labels(column_of(frame, name))
    if not labels.levels:
        raise InputError(f"Column {name!r} has no values to draw.")
    return labels


def factor_variable(name: str, labels: Labels) -> AxisColumn:
    """Levels in order. Those that are numbers, such as weeks, keep their distances."""
    numbers = np.array([read_number(level) for level in labels.levels], np.float64)
    gaps = np.diff(numbers)
    is_scale = bool(gaps.size > 1 and np.isfinite(gaps).all() and gaps.min() > gaps.sum() / 30)
    places = numbers if is_scale else np.arange(float(len(numbers)))
    return AxisColumn(name, labels.spread(places), labels.levels, tuple(places), is_scale=is_scale)


def read_variable(frame: pd.DataFrame, name: object, *, factor: bool | None = None) -> AxisColumn:
    """A column as numbers or as a factor; by default, as a formula would read it."""
    column = column_of(frame, name)
    kind = "labels" if factor else kind_of(column)
    if factor is not False and kind not in ("number", "date"):
        return factor_variable(str(column.name), labels_of(frame, name))
    values = as_numbers(column)
    if not np.isfinite(values).any():
        raise InputError(f"Column {name!r} has no values to draw.")
    finite = np.where(np.isfinite(values), values, np.nan)
    return AxisColumn(str(column.name), finite, is_date=kind == "date")
