"""Places to look for other modes, where a family can write a row off as an outlier."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from poolwise.runtime.arrays import Bools, Floats

_IGNORED = 1e-12  # a row's trust; zero could leave a column with no rows at all
_FENCE = 2.0  # how far a value may lie outside its column's central 60%, in widths of that
_SUBSETS, _SAMPLE, _WIDEST = 48, 400, 24
_STEPS, _MOST_FITS = 5, 3
_LEAST_ROWS = 20  # fewer can lie near a plane by chance
_MOST_ABSORBED = 8
_RIDGE = 1e-9


class Start(NamedTuple):
    """A first guess at each row's eta, and how far to trust the row, from 0 to 1."""

    eta: Floats
    trust: Floats | float = 1.0
    parameters: Mapping[str, float] = {}  # the family's, where not their usual starts


def without_leverage(eta: Floats, fixed: Floats, slopes: Floats) -> Iterator[Start]:
    """Ignore the rows in which some column (column, row) lies far out, if there are any.

    A group's own slope can absorb such a row instead, so a few are also trusted in combinations.
    """
    absorbable = np.flatnonzero(own := _lies_far_out(slopes))
    if (far := own | _lies_far_out(fixed)).any():
        count = absorbable.size if absorbable.size <= _MOST_ABSORBED else 0
        sizes = range(count + 1) if count <= _MOST_ABSORBED // 2 else (0, 1, count - 1)
        for trusted in (rows for size in sizes for rows in combinations(absorbable, size)):
            trust = np.where(far, _IGNORED, 1.0)
            trust[list(trusted)] = 1
            yield Start(eta, trust)


def _lies_far_out(columns: Floats) -> Bools:
    ends = [columns.shape[1] // 5, -1 - columns.shape[1] // 5]
    low, high = np.partition(columns, ends)[:, ends].T[..., None]
    room = np.where(high > low, _FENCE * (high - low), np.inf)
    return np.asarray(((columns < low - room) | (columns > high + room)).any(axis=0))


def robust_fits(y: Floats, offset: Floats, columns: Floats) -> Iterator[Start]:
    """Trust the rows near a plane that fits many rows closely, if it is far from least squares'.

    As in least trimmed squares, planes through a few random rows are refitted to their nearest.
    """
    if not 0 < len(columns) <= min(_WIDEST, y.size // 2):
        return
    rng = np.random.default_rng(0)
    sample = rng.permutation(y.size)[:_SAMPLE]
    columns = columns / (np.abs(columns).max(axis=1, keepdims=True) + 1e-300)
    design, target = columns[:, sample], (y - offset)[sample]
    trust = np.full((_SUBSETS, sample.size), 1e-6)
    np.put_along_axis(trust, rng.integers(sample.size, size=(_SUBSETS, len(design))), 1, axis=1)
    for _ in range(_STEPS):
        planes = least_squares(design, target, trust)
        trust, scales = _trust(target - planes @ design)
    known = least_squares(design, target, np.ones((1, sample.size)))
    for best in np.argsort(scales):
        if scales[best] > 2 * scales.min() or len(known) > _MOST_FITS:
            return
        if (((planes[best] - known) @ design) ** 2).mean(axis=1).min() > (3 * scales[best]) ** 2:
            known = np.vstack([known, planes[best]])
            yield Start(y, _trust((y - offset - planes[best] @ columns)[None])[0][0])


def least_squares(design: Floats, target: Floats, weights: Floats) -> Floats:
    """Coefficients of a design (column, row) for each row of `weights`."""
    weighted = weights[:, None] * design
    grams = weighted @ design.T
    grams += (_RIDGE * grams + 1e-300) * np.eye(len(design))
    return np.asarray(np.linalg.solve(grams, (weighted @ target)[..., None])[..., 0])


def _trust(residuals: Floats) -> tuple[Floats, Floats]:
    """Weights that fall to nothing within a few scales, and those: where a third of rows lie."""
    sizes = np.abs(residuals)
    third = max(sizes.shape[1] // 3, min(_LEAST_ROWS, sizes.shape[1] // 2))
    scales = np.partition(sizes, third)[:, third] + 1e-12 * sizes.max(axis=1) + 1e-300
    return np.maximum(1 / (1 + (sizes / (5 * scales[:, None])) ** 2) ** 2, _IGNORED), scales
