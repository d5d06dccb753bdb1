"""Sums over many rows of a function that differs between them only through eta.

For each draw the function is a Chebyshev series in eta, to rounding error. So its weighted sum
needs its values at a few nodes, and from the rows only the weighted sums of the polynomials.
"""

from dataclasses import replace

import numpy as np

from poolwise.jit.compile import kernel
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.runtime.arrays import Floats, Ints

_NODES = 24, 48, 96, 192
_LEAST_ROWS = 2 * _NODES[-1]  # that are alike but for eta
_TOLERANCE = 1e-11  # of the series' last terms, as a share of the largest value
_SPAN_ROWS = 64


def kinds_of_rows(predictive: RegressionPredictive) -> list[Ints]:
    """Sets of an ordinal response's rows that are alike but for eta; none unless they are large."""
    size = predictive.positions.size
    if size < _LEAST_ROWS or not predictive.is_ordered or predictive.expressions:
        return []
    kinds, places = replace(predictive, offset=np.zeros(size), products=[]).distinct()
    if size < _LEAST_ROWS * kinds.positions.size:
        return []
    return [np.flatnonzero(places == kind) for kind in range(kinds.positions.size)]


def total_probabilities(predictive: RegressionPredictive, weights: Floats) -> Floats | None:
    """(draw, category): weights @ an ordinal response's, or None if each row should be asked."""
    totals = []
    for rows in kinds_of_rows(predictive):
        if (total := _total_of_alike(predictive.take(rows), weights[rows])) is None:
            return None
        totals.append(total)
    return np.asarray(sum(totals)) if totals else None


def _total_of_alike(rows: RegressionPredictive, weights: Floats) -> Floats | None:
    spans = [slice(at, at + _SPAN_ROWS) for at in range(0, weights.size, _SPAN_ROWS)]
    ends = np.array([(eta.min(), eta.max()) for eta in map(rows.centre, spans)])
    middle, radius = (ends.max() + ends.min()) / 2, max(np.ptp(ends) / 2, 1.0)
    if not np.isfinite(radius) or (series := _series(rows, middle, radius)) is None:
        return None
    sums, work = np.zeros((series.shape[1], rows.draw_count)), np.empty((2, rows.draw_count))
    for span in spans:
        _add_polynomials((rows.centre(span).T - middle) / radius, weights[span], work, sums)
    return np.asarray(np.einsum("djc,jd->dc", series, sums))


def _series(rows: RegressionPredictive, middle: float, radius: float) -> Floats | None:
    """(draw, degree, category), with as many terms as it takes."""
    for count in _NODES:
        angles = np.pi * (np.arange(count) + 0.5) / count
        nodes = rows.take(np.zeros(count, np.intp))
        nodes = replace(nodes, offset=middle + radius * np.cos(angles), products=[])
        values = np.concatenate(nodes.map(nodes.probabilities, "Averaging"), axis=1)
        series = (2 / count * np.cos(np.outer(np.arange(count), angles))) @ values
        series[:, 0] /= 2
        if (np.abs(series[:, -2:]).max(axis=1) <= _TOLERANCE * values.max(axis=1)).all():
            return np.asarray(series)
    return None


@kernel
def _add_polynomials(x: Floats, weights: Floats, work: Floats, sums: Floats) -> None:
    """sums[j, d] += weights[i] T_j(x[i, d]) for every i, by T_j+1 = 2 x T_j - T_j-1."""
    even, odd = work[0], work[1]
    for i in range(x.shape[0]):
        own = x[i]
        for d in range(own.size):
            even[d], odd[d] = weights[i], weights[i] * own[d]
        for j in range(0, sums.shape[0], 2):
            of_even, of_odd = sums[j], sums[j + 1]
            for d in range(own.size):
                of_even[d] += even[d]
                of_odd[d] += odd[d]
                even[d] = 2 * own[d] * odd[d] - even[d]
                odd[d] = 2 * own[d] * even[d] - odd[d]
