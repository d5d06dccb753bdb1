"""Regression adjustment (Beaumont, Zhang and Balding 2002), only where it helps.

It acts on the unbounded coordinates, so bounds hold. One line through several modes would drag
draws into the gaps between them. So modes that are well apart are each adjusted alone, and modes
that overlap are left as they are.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from poolwise.runtime.arrays import Floats, Ints

_BINS = 60
_APART = 0.05  # a valley's height, as a share of the lower peak's
_OVERLAPPING = 0.5
_LEAST_MODE = 30
_PER_SUMMARY = 10  # particles needed for each regression coefficient
_LEAST_EXPLAINED = 0.01


@dataclass(frozen=True)
class Adjusted:
    """The particles, moved to where their summaries would have matched the data's."""

    free: Floats  # (particle, parameter)
    explained: float  # the most of any parameter's variance that the gaps account for
    refusal: str | None  # why they should not be moved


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


def _modes(free: Floats, weights: Floats, members: Ints) -> Iterator[Ints | None]:
    """The members of each mode, looking along each axis and principal axis; None for an overlap."""
    standard = (free[members] - free[members].mean(axis=0)) / (free[members].std(axis=0) + 1e-300)
    views = np.hstack([standard, standard @ np.linalg.eigh(standard.T @ standard)[1]]).T
    valleys = [_valley(view, weights[members]) for view in views]
    best = int(np.argmin([height for height, _ in valleys]))
    height, place = valleys[best]
    below = views[best] < place
    if height > _OVERLAPPING or min(below.sum(), (~below).sum()) < _LEAST_MODE:
        yield members
    elif height > _APART:
        yield None
    else:
        yield from _modes(free, weights, members[below])
        yield from _modes(free, weights, members[~below])


def _shifts(free: Floats, gaps: Floats, weights: Floats) -> tuple[Floats, float]:
    """What the gaps add to each parameter that they predict in left-out particles."""
    weights = weights / weights.sum()
    if 1 / (weights @ weights) < _PER_SUMMARY * (gaps.shape[1] + 1):
        return np.zeros_like(free), 0.0
    root = np.sqrt(weights)[:, None]
    columns, targets = (gaps - weights @ gaps) * root, (free - weights @ free) * root
    sizes = np.linalg.norm(columns, axis=0)
    sizes = np.where(sizes > 1e-9 * np.abs(gaps).max(axis=0), sizes, np.inf)
    inverse = np.linalg.pinv(columns / sizes, 1e-6)
    slopes = inverse @ targets / sizes[:, None]
    leverage = np.einsum("nk,kn->n", columns / sizes, inverse) + weights
    left_out = (targets - columns @ slopes) / np.maximum(1 - leverage, 1e-6)[:, None]
    explained = 1 - (left_out**2).sum(axis=0) / ((targets**2).sum(axis=0) + 1e-300)
    return gaps @ slopes * (explained > _LEAST_EXPLAINED), float(explained.max())


def adjust(free: Floats, gaps: Floats, weights: Floats) -> Adjusted:
    """`free` is (particle, parameter) and `gaps` is (particle, summary)."""
    if len(free) < _LEAST_MODE:
        return Adjusted(free, 0.0, "there are too few draws")
    moved, explained = free.copy(), 0.0
    for members in _modes(free, weights, np.arange(len(free))):
        if members is None:
            return Adjusted(free, 0.0, "the posterior has several modes")
        shifts, share = _shifts(free[members], gaps[members], weights[members])
        moved[members] -= shifts
        explained = max(explained, share)
    idle = None if explained > _LEAST_EXPLAINED else "it would not improve the draws"
    return Adjusted(moved, explained, idle)
