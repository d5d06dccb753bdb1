"""X' W X for a design, without the work that symmetry and repeated rows make needless."""

import numpy as np

from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.repeats import unique_rows

_WIDE = 128  # columns, from which looking for repeated rows costs little beside a product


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
        """(column, column)."""
        if self._patterns is not None:
            weights = np.bincount(self._patterns, weights).astype(np.float64)
        if len(self._columns) < _WIDE or not weights.min(initial=0) >= 0:
            return np.asarray((self._columns * weights) @ self._columns.T)
        scaled = self._columns * np.sqrt(weights)
        return np.asarray(scaled @ scaled.T)  # which BLAS does in half the time
