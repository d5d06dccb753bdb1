"""How far a design's columns imitate each other: wholly, or enough to inflate their coefficients.

A coefficient acts through the part of its column that the others do not explain. So a default prior
widens by the root of the variance inflation factor, adjusted, as R-squared is, for chance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from poolwise.formula.centring import products
from poolwise.runtime.arrays import Bools, Floats, Ints

_LEAST_OWN = 1e-11  # share of a centred column's variance, or it is collinear


@dataclass(frozen=True)
class Correlations:
    """Those of some of a design's centred columns."""

    places: Ints
    sizes: Floats  # each one's root mean square
    matrix: Floats
    rows: float

    @classmethod
    def of(
        cls, columns: Floats, sizes: Floats, among: list[int], shares: Floats | None, rows: float
    ) -> Self:
        """`shares` are row weights with a mean of one."""
        matrix = products(columns, among, among, shares) / sizes[among] / sizes[among, None]
        return cls(np.array(among, np.intp), sizes[among], matrix, rows)

    @cached_property
    def collinear(self) -> Bools:
        """Which are combinations of earlier ones, by a Cholesky factorisation that skips them."""
        redundant = np.zeros(self.places.size, np.bool_)
        try:
            if (np.linalg.cholesky(self.matrix).diagonal() ** 2 > _LEAST_OWN).all():
                return redundant
        except np.linalg.LinAlgError:
            pass
        factor = np.zeros_like(self.matrix)
        for place in range(self.places.size):
            rest = self.matrix[place:, place] - factor[place:, :place] @ factor[place, :place]
            redundant[place] = rest[0] <= _LEAST_OWN
            if not redundant[place]:
                factor[place:, place] = rest / np.sqrt(rest[0])
        return redundant

    @cached_property
    def _inverse(self) -> Floats:
        """Zero with more columns than rows, where every column is imitated by chance alone."""
        return np.zeros_like(self.matrix) if self.collinear.any() else np.linalg.inv(self.matrix)

    def _adjusted(self, factors: Floats, together: int) -> Floats:
        by_design = (self.rows - self.places.size + together) / max(self.rows - 1, 1)
        return np.sqrt(np.maximum(factors * min(by_design, 1), 1))

    def inflation(self, places: Ints) -> Floats:
        """For each of these columns by itself, at least 1."""
        return self._adjusted(self._inverse.diagonal()[np.searchsorted(self.places, places)], 1)

    def inverse_gram(self, places: Sequence[int]) -> Floats:
        """The covariance of Zellner's g-prior for these columns by themselves."""
        at = np.searchsorted(self.places, places)
        inverse = np.linalg.inv(self.matrix[np.ix_(at, at)])
        return np.asarray(inverse / self.sizes[at] / self.sizes[at, None])

    def inflated(self, covariance: Floats, places: Sequence[int]) -> Floats:
        """Stretch a term's prior along its canonical directions, which no coding changes."""
        if self.collinear.any():
            return covariance
        at = np.searchsorted(self.places, places)
        root = np.linalg.cholesky(self.matrix[np.ix_(at, at)])
        factors, directions = np.linalg.eigh(root.T @ self._inverse[np.ix_(at, at)] @ root)
        excess = self._adjusted(factors, at.size) - 1
        root, directions = root * self.sizes[at, None], directions[:, excess > 0]
        stretch = np.linalg.solve(root.T, directions * excess[excess > 0]) @ (root @ directions).T
        stretch += np.eye(at.size)
        return np.asarray(stretch @ covariance @ stretch.T)
