"""Means of many rows that differ only through eta.

For each draw the mean is a Chebyshev series in eta, to rounding error. So it needs its values at a
few nodes, and a weighted sum needs from the rows only the weighted sums of the polynomials.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from poolwise.jit.compile import kernel
from poolwise.runtime.arrays import Floats, Ints

if TYPE_CHECKING:
    from poolwise.posterior.prediction.regression import RegressionPredictive

_NODES = 24, 48, 96, 192
_LEAST_ROWS = 6 * _NODES[0]  # that are alike but for eta
_TOLERANCE = 1e-11  # of the series' last terms, as a share of its size
_SPAN_ROWS = 64


class Series(NamedTuple):
    """In (eta - middle) / radius."""

    middle: float
    radius: float
    terms: Floats  # (category, degree, draw)

    def at(self, eta: Floats) -> Floats:
        """That of the first category, (draw, row)."""
        x = np.ascontiguousarray((eta.T - self.middle) / self.radius)
        _replace_by_series(x, self.terms[0], np.empty((2, len(eta))))
        return x.T


class Interpolated(NamedTuple):
    """A function of each row, by the series of its kind."""

    kinds: Ints
    series: list[Series]

    @classmethod
    def of(
        cls, rows: RegressionPredictive, function: Callable[[RegressionPredictive, slice], Floats]
    ) -> Interpolated | None:
        """None if each row should be asked."""
        kinds, found = np.empty(rows.positions.size, np.intp), list[Series]()

        def values(nodes: RegressionPredictive) -> Floats:  # this may be on a thread already
            return np.hstack([function(nodes, span) for span in nodes.spans()])[..., None]

        for kind, own in enumerate(kinds_of_rows(rows)):
            if (series := _series(rows.take(own), values, np.median)) is None:
                return None
            kinds[own] = kind
            found.append(series)
        return cls(kinds, found) if found else None

    def at(self, span: slice, eta: Floats) -> Floats:
        """(draw, row)."""
        found, kinds = np.empty_like(eta), self.kinds[span]
        for kind in np.unique(kinds):
            found[:, kinds == kind] = self.series[kind].at(eta[:, kinds == kind])
        return found


def kinds_of_rows(predictive: RegressionPredictive) -> list[Ints]:
    """Sets of rows that are alike but for eta; none unless they are large."""
    size, has_one_eta = predictive.positions.size, predictive.is_ordered and predictive.products
    if size < _LEAST_ROWS or not has_one_eta or predictive.expressions:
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
    def values(nodes: RegressionPredictive) -> Floats:
        return np.concatenate(nodes.map(nodes.probabilities, "Averaging"), axis=1)

    if (series := _series(rows, values, np.max)) is None:
        return None
    sums, work = np.zeros(series.terms.shape[1:]), np.empty((2, rows.draw_count))
    for span in _spans(rows):
        x = (rows.centre(span).T - series.middle) / series.radius
        _add_polynomials(x, weights[span], work, sums)
    return np.asarray(np.einsum("cjd,jd->dc", series.terms, sums))


def _spans(rows: RegressionPredictive) -> list[slice]:
    return [slice(at, at + _SPAN_ROWS) for at in range(0, rows.positions.size, _SPAN_ROWS)]


def _series(
    rows: RegressionPredictive,
    function: Callable[[RegressionPredictive], Floats],
    size_of: Callable[..., Floats],
) -> Series | None:
    """With as many terms as it takes, if they cost well under what the rows would."""
    ends = np.array([(eta.min(), eta.max()) for eta in map(rows.centre, _spans(rows))])
    middle, radius = (ends.max() + ends.min()) / 2, max(np.ptp(ends) / 2, 1.0)
    most = max(rows.positions.size, _LEAST_ROWS) // 2 if np.isfinite(radius) else 0
    for count in (count for count in _NODES if count <= most):
        angles = np.pi * (np.arange(count) + 0.5) / count
        nodes = rows.take(np.zeros(count, np.intp))
        values = function(replace(nodes, offset=middle + radius * np.cos(angles), products=[]))
        if not np.isfinite(values).all():
            break
        terms = (2 / count * np.cos(np.outer(np.arange(count), angles))) @ values
        terms[:, 0] /= 2
        if (np.abs(terms[:, -2:]).max(axis=1) <= _TOLERANCE * size_of(abs(values), axis=1)).all():
            return Series(middle, radius, np.ascontiguousarray(terms.T))
    return None


@kernel
def _replace_by_series(x: Floats, terms: Floats, work: Floats) -> None:
    """x[i, d] becomes the sum over j of terms[j, d] T_j(x[i, d]), by Clenshaw's recurrence."""
    odd, even = work[0], work[1]
    for i in range(x.shape[0]):
        own = x[i]
        for d in range(own.size):
            odd[d], even[d] = 0.0, 0.0
        for j in range(len(terms) - 1, 0, -2):
            of_odd, of_even = terms[j], terms[j - 1]
            for d in range(own.size):
                odd[d] = of_odd[d] + 2 * own[d] * even[d] - odd[d]
                even[d] = of_even[d] + 2 * own[d] * odd[d] - even[d]
        for d in range(own.size):
            own[d] = even[d] - own[d] * odd[d]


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
