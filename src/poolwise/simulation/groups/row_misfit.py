"""Misfit measured row by row, for noise with heavy tails.

No few summaries are sufficient for such noise: which rows are outliers depends on the parameters.
So these terms keep every row, and add up its distance from the curve under losses that level off
at several widths. Score matching blends them into the noise's own log density. A blend that holds
for one row holds for all, so it carries over to data with more outliers than most simulations have.
"""

import numpy as np

from poolwise.runtime.arrays import Floats, Ints
from poolwise.simulation.groups.polynomials import differentiation, monomials

_WIDTHS = np.array([1.0, 4, 16, 64, 256])  # in squares of a typical residual
_MOST_SIMULATIONS = 50_000
_REWEIGHTINGS = 6
_TINY = 1e-100
_SHAPE_POWERS = np.array([2, 3, 4])
_OUTLYING = 25  # in squares of a typical residual


def _robust_curve(x: Floats, rows: Floats, degree: int) -> tuple[Floats, Floats, Floats]:
    """Each row's curve and typical residual, and the slopes of the log scale that they share."""
    terms, linear = monomials(x, degree), monomials(x, 1)
    to_line = np.linalg.solve(linear @ linear.T, linear)
    curve = np.zeros((len(rows), len(terms)))
    curve[:, 0] = np.median(rows[:, :1000], axis=1)
    for step in range(_REWEIGHTINGS + 1):
        residuals = rows - curve @ terms
        logs = np.log(np.abs(residuals) + _TINY)
        rate = to_line[1:] @ logs.mean(axis=0)
        sizes = np.exp((logs - rate @ x).mean(axis=1, keepdims=True))
        if step == _REWEIGHTINGS:
            break
        weights = 1 / (6 * np.exp(2 * rate @ x) + (residuals / sizes) ** 2)
        for own, weight, left in zip(curve, weights, residuals, strict=True):
            weighted = terms * weight
            own += np.linalg.lstsq(weighted @ terms.T, weighted @ left)[0]
    return curve, sizes, rate


class RowMisfit:
    """For each width, the sum of log(1 + u^2 / width) over rows, times a polynomial in x.

    u is a row's residual from its curve, a polynomial of the given degree, over a log-linear scale.
    """

    def __init__(self, x: Floats, rows: Floats, observed: Floats, half: slice, degree: int) -> None:
        self._rows, self._observed, self._degree = rows, observed[:, None], degree
        x, rows = (own[:, half][:, :_MOST_SIMULATIONS] for own in (x, rows))
        self._curve, self._sizes, self._rate = _robust_curve(x, rows, degree)
        steps = differentiation(len(x), degree)
        self._slopes = (self._curve / self._sizes) @ steps
        self._bends = (self._slopes @ steps).sum(axis=0)
        self.size = _WIDTHS.size * (1 + len(x) + _SHAPE_POWERS.size)
        u = self._standardise(x, rows)
        self._typical = self._losses(u).mean(axis=1, keepdims=True)
        # The blend changes most along the direction in which outliers become more common.
        self._origin = x.mean(axis=1, keepdims=True)
        outlying = (u**2 / (_OUTLYING + u**2)).mean(axis=0)
        shape = np.linalg.lstsq((x - self._origin).T, outlying - outlying.mean())[0]
        self._shape = shape / (2 * (shape @ x).std() + _TINY)

    def _factors(self, x: Floats) -> tuple[Floats, Floats]:
        """The multiplying terms (term, point), and their gradients and Laplacians."""
        along, powers = self._shape @ (x - self._origin), _SHAPE_POWERS[:, None]
        dimension, count = x.shape
        changes = np.zeros((1 + dimension + powers.size, dimension + 1, count))
        changes[range(1, dimension + 1), range(dimension)] = 1
        curved = changes[dimension + 1 :]
        curved[:, :-1] = (powers * along ** (powers - 1))[:, None] * self._shape[:, None]
        curved[:, -1] = powers * (powers - 1) * along ** (powers - 2) * (self._shape @ self._shape)
        return np.vstack([monomials(x, 1), along**powers]), changes

    def _standardise(self, x: Floats, rows: Floats) -> Floats:
        residuals = (rows - self._curve @ monomials(x, self._degree)) / self._sizes
        return np.asarray(residuals * np.exp(-self._rate @ x)).clip(-1e50, 1e50)

    @staticmethod
    def _losses(u: Floats) -> Floats:
        return np.array([np.log1p(u**2 / width).sum(axis=0) for width in _WIDTHS])

    def at_data(self, x: Floats) -> Floats:
        """The terms (term, point) for the observed rows."""
        losses = self._losses(self._standardise(x, self._observed)) - self._typical
        return np.asarray(losses[:, None] * self._factors(x)[0]).reshape(self.size, -1)

    def derivatives(self, x: Floats, simulations: Ints) -> Floats:
        """(term, coordinate, simulation): each term's gradient, and last its Laplacian."""
        u, rate = self._standardise(x, self._rows.take(simulations, axis=1)), self._rate
        terms = monomials(x, self._degree) * np.exp(-rate @ x)
        slopes = self._slopes @ terms
        u_gradient = -slopes - rate[:, None, None] * u
        u_laplacian = 2 * np.tensordot(rate, slopes, 1) - self._bends @ terms + rate @ rate * u
        inverse = 1 / (_WIDTHS[:, None, None] + u**2)
        first = 2 * u * inverse
        gradient = np.einsum("wrn,arn->wan", first, u_gradient)
        laplacian = np.einsum("wrn,rn->wn", 2 * inverse - first**2, (u_gradient**2).sum(axis=0))
        laplacian += np.einsum("wrn,rn->wn", first, u_laplacian)

        factors, changes = self._factors(x)
        result = np.hstack([gradient, laplacian[:, None]])[:, None] * factors[:, None]
        result += (self._losses(u) - self._typical)[:, None, None] * changes
        result[:, :, -1] += 2 * np.einsum("wan,tan->wtn", gradient, changes[:, :-1])
        return np.asarray(result.reshape(self.size, len(x) + 1, -1))
