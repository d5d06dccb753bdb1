"""X' W X for a design, without the work that symmetry and repeated rows make needless."""

from functools import cached_property

import numpy as np

from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.repeats import unique_rows

_WIDE = 128  # columns, from which looking for repeated rows costs little beside a product
_SYMMETRIC = 16  # columns, from which half a product saves more than the weights' roots cost


def repeated_rows(columns: Floats) -> tuple[Ints, Ints] | None:
    """`unique_rows` of (column, row), if it is wide."""
    return unique_rows(list(columns)) if len(columns) >= _WIDE else None


class Squares:
    """Of one matrix, (column, row), under any weights."""

    def __init__(self, columns: Floats) -> None:
        alike = repeated_rows(columns)
        self._columns = columns.take(alike[0], axis=1) if alike else columns
        self._patterns = alike[1] if alike else None

    def weighted(self, weights: Floats) -> Floats:
        """(column, column). Do not write to it."""
        return self.unweighted if (weights == 1).all() else self._products(weights)

    @cached_property
    def unweighted(self) -> Floats:
        """The same with weights of one, which several steps of a fit need."""
        if self._patterns is not None:
            return self._products(np.ones(self._patterns.size))
        return np.asarray(self._columns @ self._columns.T)

    def _products(self, weights: Floats) -> Floats:
        if self._patterns is not None:
            weights = np.bincount(self._patterns, weights).astype(np.float64)
        if len(self._columns) < _SYMMETRIC or not weights.min(initial=0) >= 0:
            return np.asarray((self._columns * weights) @ self._columns.T)
        scaled = self._columns * np.sqrt(weights)
        return np.asarray(scaled @ scaled.T)  # which BLAS does in half the time
