"""Keeping nested fixed factors together when a question sets one of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data.columns import as_labels
from poolwise.data.levels import match_levels
from poolwise.formula import Encoding
from poolwise.runtime.arrays import Floats, Ints


@dataclass(frozen=True)
class Follower:
    """A factor that cannot stay as it was observed, since others that bind it have changed."""

    name: str
    leaders: list[str]
    cells: pd.DataFrame  # the fitted combinations of the leaders' levels and its own

    @property
    def sentence(self) -> str:
        """For an answer's account of itself."""
        leaders = " and ".join(self.leaders)
        if self.cells.duplicated(self.leaders).any():
            return f"{self.name} is nested in {leaders}, and is averaged within it."
        return f"Each {leaders} keeps its own {self.name}."

    def shares(self, rows: pd.DataFrame, weights: Floats) -> Floats:
        """Each cell's share of the rows with its leaders' levels; equal where there are none."""
        mass: Any = np.zeros(len(self.cells))
        if set(self.cells) <= set(rows):
            row, cell = self._pairs(rows, [*self.leaders, self.name])
            mass = np.bincount(cell[cell >= 0], weights[row[cell >= 0]], mass.size)
        within = self.cells.groupby(self.leaders).ngroup().to_numpy()
        mass = mass + (np.bincount(within, mass)[within] == 0)
        return np.asarray(mass / np.bincount(within, mass)[within])

    def spread(
        self, rows: pd.DataFrame, weights: Floats, shares: Floats
    ) -> tuple[pd.DataFrame, Floats]:
        """Each row once for every level that goes with its leaders'.

        A row with no such level gets any, and is then found not to be estimable.
        """
        row, cell = self._pairs(rows, self.leaders)
        weights = weights[row] * np.append(shares, 1.0)[cell]
        row, cell = row[weights > 0], cell[weights > 0]
        rows = rows.take(row).reset_index(drop=True)
        rows[self.name] = pd.Categorical(self.cells[self.name]).take(cell)
        return rows, weights[weights > 0]

    def _pairs(self, rows: pd.DataFrame, names: Sequence[str]) -> tuple[Ints, Ints]:
        """The rows and cells that agree in some columns. A row that has none is paired with -1."""
        left, right = {}, {}
        for key, name in enumerate(names):
            right[key], levels = pd.factorize(self.cells[name])
            left[key] = match_levels(as_labels(rows[name]), list(levels)).codes
        ours, theirs = (pd.DataFrame(codes, dtype=np.intp) for codes in (left, right))
        pairs = ours.reset_index(names="row").merge(theirs.reset_index(names="cell"), "left")
        return pairs["row"].to_numpy(np.intp), pairs["cell"].fillna(-1).to_numpy(np.intp)


def followers_of(encoding: Encoding, given: Iterable[str]) -> list[Follower]:
    """The parents that the given factors determine, and then all that is nested in either."""
    changed, found = set(given), []
    nests = [
        (nest, pd.DataFrame(nest.cells, columns=[*nest.parents, nest.factor]))
        for nest in encoding.estimability.nests
    ]
    for nest, cells in reversed(nests):
        for parent in nest.parents if nest.factor in changed else ():
            pairs = cells[[nest.factor, parent]].drop_duplicates(ignore_index=True)
            if parent not in changed and pairs[nest.factor].is_unique:
                found.append(Follower(parent, [nest.factor], pairs))
                changed.add(parent)
    for nest, cells in nests:
        if nest.factor not in changed and changed.intersection(nest.parents):
            found.append(Follower(nest.factor, list(nest.parents), cells))
            changed.add(nest.factor)
    return found
