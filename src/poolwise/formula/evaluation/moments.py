"""Each row's time, and the series that it is in."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from poolwise.data.columns import Labels, as_labels
from poolwise.data.levels import crossed
from poolwise.formula.syntax.nodes import Node
from poolwise.formula.syntax.time_terms import series_parts
from poolwise.model.series import Moments
from poolwise.runtime.arrays import Floats, Ints

if TYPE_CHECKING:
    from poolwise.formula.evaluation.evaluate import Table

_DIGITS = 14  # beyond these, two times differ only by rounding


class Timed(NamedTuple):
    """Some rows."""

    series: Labels
    times: Floats

    @property
    def moments(self) -> Moments:
        """The same, without the labels."""
        return Moments(self.series.codes.astype(np.intp), self.times)

    def take(self, rows: Ints) -> Timed:
        """Some of them."""
        return Timed(self.series._replace(codes=self.series.codes[rows]), self.times[rows])


def time_of(table: Table, call: Node) -> Floats:
    """In every row of the table."""
    table.kind(call.operands[0])  # so that the fit remembers whether it had dates
    times = table.numbers(call.operands[0])
    scale = 10 ** (_DIGITS - np.ceil(np.log10(np.abs(times).clip(1, 1e14))))
    return np.where(times % 1 > 0, np.round(times * scale) / scale, times)


def series_of(table: Table, call: Node) -> Labels:
    """In every row of the table."""
    parts = list(map(table.labels, series_parts(call)))
    return _combinations(parts) if parts else Labels.single("all", table.size)


def moment_labels(table: Table, call: Node) -> Labels:
    """As `structures.time` reads them."""
    if (undefined := np.isinf(times := time_of(table, call))).any():
        raise table.undefined(call.operands[0], int(undefined.argmax()))
    return _combinations([*map(table.labels, series_parts(call)), as_labels(pd.Series(times))])


def _combinations(parts: list[Labels]) -> Labels:
    known = np.all([part.codes >= 0 for part in parts], axis=0)
    codes, whole = np.full(known.size, -1), crossed([part.take(known) for part in parts])
    codes[known] = whole.codes
    return Labels(codes, whole.levels)
