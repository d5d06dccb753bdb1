"""Means and quantiles of many rows of draws."""

import numpy as np

from poolwise.runtime.arrays import Floats


def summarise_rows(values: Floats, chances: Floats, *, whole: bool = False) -> Floats:
    """(row, draw) to (row, 1 + chance): each row's mean, then its quantiles as NumPy gives them.

    With `whole`, a quantile is the least draw that reaches its chance, so that counts stay counts.
    """
    # NumPy's sort is vectorised, and several times faster than the selection in `np.quantile`.
    ascending = np.array(values, np.float64, order="C")
    ascending.sort()
    size = ascending.shape[1]
    position = np.ceil(chances * size - 1e-9).clip(1) - 1 if whole else chances * (size - 1)
    below, above = np.floor(position).astype(np.intp), np.ceil(position).astype(np.intp)
    low, high = ascending[:, below], ascending[:, above]
    with np.errstate(invalid="ignore", over="ignore"):
        mean = np.einsum("rd->r", ascending) / size
        quantiles = np.where(low == high, low, low + (position - below) * (high - low))
    quantiles[np.isnan(mean)] = np.nan
    return np.column_stack([mean, quantiles])
