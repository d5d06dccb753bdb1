"""Cutting a table's rows in time, so that later ones are predicted from earlier ones."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from poolwise.data.columns import as_categorical, as_numbers, row_name
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, whole_number
from poolwise.workflow.scoring.units import Units


def check_one_way(future: str | None, **groups: str | None) -> None:
    """Refuse to hold out both times and groups."""
    for name, column in groups.items():
        if future is not None and column is not None:
            raise InputError(f"future holds out times, and {name} holds out groups. Give one.")


class Timeline(NamedTuple):
    """The rows' distinct times."""

    places: Ints  # each row's, among them
    times: "pd.Series[Any]"  # ascending, as the column has them

    @classmethod
    def of(cls, column: "pd.Series[Any]") -> Self:
        """From numbers, dates or ordered categories."""
        if (declared := as_categorical(column)) is not None and declared.ordered:
            values = np.where(declared.codes < 0, np.nan, declared.codes)
        else:
            values = as_numbers(column, "Times are numbers, dates or an ordered pd.Categorical.")
        if (unknown := np.isnan(values)).any():
            where = row_name(column.index, int(unknown.argmax()))
            raise InputError(
                f"Column {column.name!r} is empty in {where}, so that row is neither past nor "
                "future. Fill it in, or drop such rows first."
            )
        _, firsts, places = np.unique(values, True, True)
        return cls(places, column.iloc[firsts])

    def cuts(self, folds: int | None, usual: int) -> Ints:
        """Where each block begins, and the last ends. They fill the later half, or more if many."""
        if (size := len(self.times)) < 2:
            raise InputError(f"{self.times.name!r} has one time only, so there is no future.")
        folds = whole_number(
            "folds", min(usual, size // 2) if folds is None else folds, 1, size - 1
        )
        later = max(size // 2, folds)
        return size - later + np.arange(folds + 1) * later // folds

    def deal(self, cuts: Ints, units: Units) -> Iterator[tuple[Floats, Floats]]:
        """For each block, how many observations of each unit are in it, and how many before it."""
        places = self.places[units.rows]
        for cut, end in pairwise(cuts):
            yield units.counts * (cut <= places) * (places < end), units.counts * (places < cut)

    def ends(self, cuts: Ints) -> dict[str, Any]:
        """Each block's first time and its last."""
        return {"cut": self.times.array[cuts[:-1]], "last": self.times.array[cuts[1:] - 1]}
