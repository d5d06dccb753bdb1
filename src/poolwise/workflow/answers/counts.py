"""How many of the fitted rows, and of their groups, are behind each row of an answer."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from poolwise.data.columns import as_numbers
from poolwise.formula import Encoding
from poolwise.posterior.regression import Regression
from poolwise.runtime.arrays import Ints
from poolwise.workflow.answers.comparisons import Comparisons
from poolwise.workflow.answers.grid import MOST_VALUES, ReferenceGrid


@dataclass(frozen=True, eq=False)
class Counts:
    """The grid sorts the fitted rows into cells, and each row of an answer draws on some cells.

    So a patient who is on both sides of a contrast counts once. Nothing is counted until asked for.
    """

    encoding: Encoding
    fitted: pd.DataFrame
    grid: ReferenceGrid
    categories: int  # rows of the answer for each setting
    contrasts: tuple[Comparisons, ...] = ()

    @classmethod
    def of(cls, regression: Regression, grid: ReferenceGrid, categories: int) -> "Counts | None":
        """None if the fit lacks its rows, or some column of the grid."""
        fitted = regression.data
        if fitted is None or not set(grid.columns) <= set(fitted.columns):
            return None
        return cls(regression.encoding, fitted, grid, categories)

    def contrast(self, plan: Comparisons) -> "Counts":
        """Those on any side of each comparison."""
        return replace(self, contrasts=(*self.contrasts, plan))

    def rows(self) -> Ints:
        """For each row of the answer."""
        return np.asarray(self._cells_used @ self._members.sum(axis=1), np.int64)

    def groups(self) -> dict[str, Ints]:
        """By grouping factor, how many of its levels have any of those rows."""
        found = {}
        for factor, levels in _memberships(self.encoding, self.fitted).items():
            found[factor] = np.diff((self._cells_used @ (self._members @ levels)).tocsr().indptr)
        return found

    @cached_property
    def _sizes(self) -> dict[str, int]:
        """Of the columns that divide the rows, which a measurement with many values does not."""
        numeric = self.grid.numeric & set(self.grid.columns)
        measured = {x for x in numeric if pd.unique(as_numbers(self.fitted[x])).size > MOST_VALUES}
        return {name: len(own) for name, own in self.grid.columns.items() if name not in measured}

    @cached_property
    def _members(self) -> Any:
        """(cell, fitted row)."""
        places = self.grid.places(self.fitted, self._sizes)
        rows = np.flatnonzero(~np.isnan(places))
        shape = math.prod(self._sizes.values()), places.size
        return _marks(places[rows].astype(np.intp), rows, shape)

    @cached_property
    def _cells_used(self) -> Any:
        """(row of the answer, cell)."""
        columns, count = self.grid.columns, self._members.shape[0]
        cube = np.arange(count).reshape([self._sizes.get(name, 1) for name in columns])
        cells = np.broadcast_to(cube, list(map(len, columns.values()))).repeat(self.categories)
        used = _marks(np.arange(cells.size), cells, (cells.size, count))
        for plan in self.contrasts:
            used = (abs(plan.matrix()) @ used).sign()
        return used


def _marks(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Any:
    return sparse.csr_array((np.ones(rows.size), (rows, columns)), shape)


def _memberships(encoding: Encoding, fitted: pd.DataFrame) -> dict[str, Any]:
    """By grouping factor, (fitted row, level). Under mm(), a row is in each that has a weight."""
    if not encoding.group_columns:
        return {}
    encoded, found, known = encoding.encode(fitted), {}, encoding.group_levels
    rows = np.flatnonzero(encoded.usable)
    terms = (term for part in encoded.parts.values() for term in part.groups)
    for term in (term for term in terms if term.factor in encoding.group_columns):
        assert term.codes is not None
        codes, shares = term.several or (term.codes[None], np.ones((1, rows.size)))
        member, row = np.nonzero(shares)
        shape = len(fitted), len(known[term.factor])
        found[term.factor] = _marks(rows[row], codes[member, row], shape)
    return found
