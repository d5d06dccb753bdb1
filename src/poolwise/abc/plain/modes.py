"""Telling particles' modes apart by the valleys between them."""

from dataclasses import dataclass

import numpy as np

from poolwise.runtime.arrays import Floats, Ints

_BINS = 60
_APART = 0.05  # a valley's height, as a share of the lower peak's
_FLOOR = 0.4  # half the width of a valley's floor
_FILLED = 1.3  # the weight on it after adjustment, over that before
LEAST_MODE = 30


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
