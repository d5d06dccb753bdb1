"""Finding the rows of a design that are alike, so that work on them is done once."""

from collections.abc import Sequence

import numpy as np

from poolwise.runtime.arrays import Floats, Ints, distinct

_LEAST_ROWS = 500
_MOST_SHARE = 0.4  # of patterns to rows; beyond it there is little to save
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def unique_rows(columns: Sequence[Floats | Ints]) -> tuple[Ints, Ints] | None:
    """One row of each pattern, in their order, and each row's. None unless many are alike."""
    if not columns or columns[0].size < _LEAST_ROWS:
        return None
    keys = np.zeros(columns[0].size, np.uint64)
    for column in columns:
        keys ^= column.astype(np.float64).view(np.uint64)
        keys ^= keys >> np.uint64(32)
        keys *= _MIXER
    if (kinds := distinct(keys)).size > _MOST_SHARE * keys.size:
        return None
    order = keys.argsort()  # `np.unique` would take a stable sort, which is far slower
    starts = np.searchsorted(keys[order], kinds)
    twins = np.empty_like(order)  # for each row, the first with its key
    twins[order] = np.minimum.reduceat(order, starts).repeat(np.diff(starts, append=keys.size))
    if not all(np.array_equal(column, column[twins]) for column in columns):
        return None  # two patterns share a key
    is_first = twins == np.arange(keys.size)
    return np.flatnonzero(is_first), (is_first.cumsum() - 1)[twins]
