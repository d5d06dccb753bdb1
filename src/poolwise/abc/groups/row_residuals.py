"""Misfit measured row by row, for noise with heavy tails.

No few summaries are sufficient for such noise: which rows are outliers depends on the parameters.
So these terms keep every row, and add up its distance from the curve under losses that level off
at several widths. Score matching blends them into the noise's own log density. A blend that holds
for one row holds for all, so it carries over to data with more outliers than most simulations have.
"""

import numpy as np

from poolwise.abc.groups.polynomials import monomials
from poolwise.runtime.arrays import Floats

_WIDTHS = np.array([1.0, 4, 16, 64, 256])  # in squares of a typical residual
_MOST_SIMULATIONS = 50_000
_STEPS = (500,) * 8 + (3000, _MOST_SIMULATIONS)  # how many simulations each step of the fit takes
# The mean slopes of the scores for place and for scale, which hardly depend on the noise's tails.
_PLACE_SLOPE, _SCALE_SLOPE = 0.085, 0.3
_CELLS = 1 << 18
_TINY = 1e-100
_SHAPE_DEGREE = 4
_OUTLYING = 25  # in squares of a typical residual
_LARGEST = 1e15  # residual, so that a product of so many rows' squares is finite:
_FACTORS = 8


def _robust_curve(
    x: Floats, rows: Floats, degree: int, design: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """Each row's curve and typical residual, and the slopes of the log scale that they share.

    Newton steps on bounded scores. Noise in the slopes adds up over rows, unless a design ties it.
    """
    every = monomials(x, degree)
    curve, rate = np.zeros((len(rows), len(every))), np.zeros(len(x))
    curve[:, 0] = np.median(rows[:, : _STEPS[0]], axis=1)
    sizes = np.quantile(np.abs(rows[:, : _STEPS[0]] - curve[:, :1]), 0.7, axis=1)[:, None] + _TINY
    for count in _STEPS:
        terms, line = every[:, :count] * np.exp(-rate @ x[:, :count]), x[:, :count]
        u = rows[:, :count] * terms[0] / sizes - (curve / sizes) @ terms
        squares = u * u
        pulls, near = u / (6 + squares), 1 / (1 + squares)
        curve += np.linalg.lstsq(terms @ terms.T, terms @ pulls.T)[0].T * sizes / _PLACE_SLOPE
        if design is not None:
            curve[:, 1:] = design.T @ np.linalg.lstsq(design.T / sizes, curve[:, 1:] / sizes)[0]
        sizes *= np.exp((0.5 - near.mean(axis=1, keepdims=True)) / _SCALE_SLOPE)
        share = near.mean(axis=0)
        rate -= np.linalg.lstsq(line @ line.T, line @ (share - share.mean()))[0] / _SCALE_SLOPE
    return curve, sizes, rate


def _losses(squares: Floats) -> Floats:
    """(width, point). Logarithms are slow, so one serves several rows."""
    total = np.zeros((_WIDTHS.size, squares.shape[1]))
    for start in range(0, len(squares), _FACTORS):
        total += np.log((_WIDTHS[:, None, None] + squares[start : start + _FACTORS]).prod(axis=1))
    return total


class RowResidualTerm:
    """For each width, the sum of log(width + u^2) over rows, times a polynomial in x.

    u is a row's residual from its curve, over a log-linear scale. The curve is a line along the
    design if there is one, and otherwise a quadratic.
    """

    def __init__(self, x: Floats, rows: Floats, design: Floats | None) -> None:
        self._degree = 2 if design is None else 1
        x, rows = x[:, :_MOST_SIMULATIONS], rows[:, :_MOST_SIMULATIONS]
        self._origin = x.mean(axis=1, keepdims=True)
        x = x - self._origin
        self._curve, self._sizes, self._rate = _robust_curve(x, rows, self._degree, design)
        self.size = _WIDTHS.size * (len(x) + _SHAPE_DEGREE)
        some = slice(max(_CELLS // len(rows), 3000))
        x, squares = x[:, some], self._standardise(x[:, some], rows[:, some]) ** 2
        self._typical = _losses(squares).mean(axis=1, keepdims=True)
        # The blend changes most along the direction in which outliers become more common.
        outlying = (squares / (_OUTLYING + squares)).mean(axis=0)
        shape = np.linalg.lstsq(x @ x.T, x @ (outlying - outlying.mean()))[0]
        self._shape = shape / (2 * (shape @ x).std() + _TINY)

    def _standardise(self, x: Floats, rows: Floats) -> Floats:
        residuals = (rows - self._curve @ monomials(x, self._degree)) / self._sizes
        return np.asarray(residuals * np.exp(-self._rate @ x)).clip(-_LARGEST, _LARGEST)

    def __call__(self, x: Floats, summaries: Floats) -> Floats:
        """(term, point). The summaries are whole rows."""
        x = x - self._origin
        losses = _losses(self._standardise(x, summaries) ** 2) - self._typical
        along = monomials((self._shape @ x)[None], _SHAPE_DEGREE)[2:]
        factors = np.vstack([monomials(x, 1), along])
        return np.asarray(losses[:, None] * factors).reshape(self.size, -1)
