"""Regression adjustment (Beaumont, Zhang and Balding 2002), only where it helps.

It acts on the unbounded coordinates, so bounds hold. One line through several modes would drag
draws into the gaps between them. So modes that are well apart are each adjusted alone, and modes
that overlap are left as they are. A curved ridge looks like overlapping modes from the side, so
with several parameters such a valley bars only an adjustment that would fill it.
"""

from dataclasses import dataclass

import numpy as np

from poolwise.diagnostics.weights import effective_size
from poolwise.runtime.arrays import Floats, Ints

_BINS = 60
_APART = 0.05  # a valley's height, as a share of the lower peak's
_FLOOR = 0.4  # half the width of a valley's floor
_FILLED = 1.3  # the weight on it after adjustment, over that before
LEAST_MODE = 30
_OVERLAPPING = 0.5
_PER_SUMMARY = 10  # particles needed for each regression coefficient
_LEAST_EXPLAINED = 0.01
_FIRM = 25  # the share explained, times the effective size
_MOST_RESCALING = 1.0  # of a residual's logarithm


def _valley(values: Floats, weights: Floats) -> tuple[float, float]:
    """The relative height and the place of the deepest valley that chance cannot explain."""
    low, high = np.quantile(values, [0.005, 0.995])
    counts, edges = np.histogram(
        values, _BINS, (low, high + 1e-12 * (1 + abs(high))), weights=weights
    )
    counts = np.convolve(counts * weights.sum() / (weights @ weights), np.ones(4), "same")
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    real = peaks - counts > 4 * np.sqrt(peaks + counts + 1)
    heights = np.where(real, counts / np.maximum(peaks, 1), 1)
    deepest = np.flatnonzero(heights == heights.min())
    place = deepest[len(deepest) // 2]
    return float(heights[place]), float(edges[place])


@dataclass(frozen=True)
class Valley:
    """The lowest along any axis or principal axis of some particles."""

    height: float
    direction: Floats
    place: float

    @classmethod
    def among(cls, free: Floats, weights: Floats) -> "Valley":
        """Its height is one if there is none."""
        sds = free.std(axis=0) + 1e-300
        standard = (free - free.mean(axis=0)) / sds
        directions = np.hstack([np.eye(len(sds)), np.linalg.eigh(standard.T @ standard)[1]]).T
        found = [_valley(view, weights) for view in directions @ standard.T]
        best = int(np.argmin([height for height, _ in found]))
        (height, place), direction = found[best], directions[best] / sds
        below = np.count_nonzero(standard @ directions[best] < place)
        enough = min(below, len(free) - below) >= LEAST_MODE
        return cls(height if enough else 1.0, direction, place + free.mean(axis=0) @ direction)

    def offsets(self, free: Floats) -> Floats:
        """How far each particle is from its floor, in about the particles' sds."""
        return np.asarray(free @ self.direction - self.place)

    def is_filled(self, free: Floats, moved: Floats, weights: Floats) -> bool:
        """Whether moving the particles puts more of them near its floor."""
        before, after = (weights @ (np.abs(self.offsets(own)) < _FLOOR) for own in (free, moved))
        return bool(after > _FILLED * before)


def modes(free: Floats, weights: Floats) -> list[tuple[Ints, Valley]]:
    """The particles of each mode that is well apart, and the lowest valley within it."""
    valley = Valley.among(free, weights)
    if valley.height > _APART:
        return [(np.arange(len(free)), valley)]
    below = valley.offsets(free) < 0
    sides = np.flatnonzero(below), np.flatnonzero(~below)
    return [(side[own], low) for side in sides for own, low in modes(free[side], weights[side])]


def _effects(targets: Floats, gaps: Floats, weights: Floats, least: float) -> Floats:
    """What the gaps add to each target of which they predict, left out, a share over `least`."""
    if effective_size(weights) < _PER_SUMMARY * (gaps.shape[1] + 1):
        return np.zeros_like(targets)
    root = np.sqrt(weights)[:, None]
    columns, targets = (gaps - weights @ gaps) * root, (targets - weights @ targets) * root
    sizes = np.linalg.norm(columns, axis=0)
    sizes = np.where(sizes > 1e-9 * np.abs(gaps).max(axis=0), sizes, np.inf)
    inverse = np.linalg.pinv(columns / sizes, 1e-6)
    slopes = inverse @ targets / sizes[:, None]
    leverage = np.einsum("nk,kn->n", columns / sizes, inverse) + weights
    left_out = (targets - columns @ slopes) / np.maximum(1 - leverage, 1e-6)[:, None]
    explained = 1 - (left_out**2).sum(axis=0) / ((targets**2).sum(axis=0) + 1e-300)
    return np.asarray(gaps @ slopes * (explained > least))


def _moved(targets: Floats, gaps: Floats, weights: Floats) -> Floats:
    """For the mean, and then for the spread round it (Blum and François 2010)."""
    firm = max(_LEAST_EXPLAINED, _FIRM / effective_size(weights))  # refinements need more evidence
    moved = targets - _effects(targets, gaps, weights, _LEAST_EXPLAINED)
    moved -= _effects(moved, np.hstack([gaps, gaps**2]), weights, firm)
    residuals = moved - weights @ moved
    sizes = np.abs(residuals)
    # The floor keeps residuals near zero from ruling the logarithms.
    logs = np.log(sizes + 0.1 * (weights @ sizes) + 1e-300)
    widening = _effects(logs, gaps, weights, firm)
    return np.asarray(
        moved + residuals * np.expm1(-widening.clip(-_MOST_RESCALING, _MOST_RESCALING))
    )


def adjust(free: Floats, gaps: Floats, weights: Floats) -> Floats | str:
    """The particles where their summaries would have matched the data's, or why they must stay.

    `free` is (particle, parameter) and `gaps` is (particle, summary).
    """
    if len(free) < LEAST_MODE:
        return "there are too few draws"
    moved = free.copy()
    for own, valley in modes(free, weights):
        moved[own] = _moved(free[own], gaps[own], weights[own] / weights[own].sum())
        if valley.height <= _OVERLAPPING and (
            free.shape[1] == 1 or valley.is_filled(free[own], moved[own], weights[own])
        ):
            return "the posterior has several modes"
    return moved if (moved != free).any() else "it would not improve the draws"
