"""Steps for the hypers that are fitted to the log densities which warm-up has tried.

A hundred draws place a centre to a tenth of an sd. As many exact densities place it far better, if
they lie near a quadratic. They do not where the posterior is skewed, or where the hypers lean on
the noise or on other blocks.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from poolwise.mcmc.adaptation.proposal import powered
from poolwise.mcmc.kernels.state import Move
from poolwise.runtime.arrays import Floats, Ints

_TRIES_PER_TERM = 2.5
_LOWEST = 4.0  # with one more for each hyper: how far below its origin a try still matters
_MOST_ERROR = 0.5


class Quadratic(NamedTuple):
    """The normal whose log density is nearest."""

    centre: Floats
    covariance: Floats
    error: float  # of its log density, as a root mean square


@cache
def _pairs(size: int) -> tuple[Ints, ...]:
    return np.triu_indices(size)


def fit_quadratic(before: Floats, tried: Floats, rises: Floats) -> Quadratic | None:
    """From positions (try, hyper). None if they are too few, or show no peak."""
    size = before.shape[1]
    rows, columns = _pairs(size)
    kept, count = np.abs(rises) < _LOWEST + size, size + rows.size
    if kept.sum() < _TRIES_PER_TERM * count + 10:
        return None
    ends = np.array([before[kept], tried[kept]])
    origin, unit = ends[1].mean(axis=0), ends[1].std(axis=0)
    ends = (ends - origin) / unit
    terms = np.concatenate([ends, ends[..., rows] * ends[..., columns]], axis=-1)
    design, precision = terms[1] - terms[0], np.zeros((size, size))
    try:
        fitted = np.linalg.solve(design.T @ design, rises[kept] @ design)
        precision[rows, columns] = -fitted[size:]
        root = np.linalg.inv(np.linalg.cholesky(precision + precision.T))
    except np.linalg.LinAlgError:
        return None
    covariance, misses = root.T @ root, rises[kept] - design @ fitted
    centre = covariance @ fitted[:size]
    error = float(np.sqrt(misses @ misses / (2 * (misses.size - count))))
    return Quadratic(origin + unit * centre, covariance * unit * unit[:, None], error)


def sharpened(move: Move, tries: Floats) -> Move | None:
    """The step around that normal, if one fits the rows of a `Record.tries`."""
    before, tried = (ends[:, move.hypers] for ends in np.split(tries[:, 1:], 2, axis=1))
    own = (before != tried).any(axis=1)
    before, tried = before[own], tried[own]
    rises = tries[own, 0] + np.log(tried / before) @ (1 - move.powers)
    found = fit_quadratic(powered(before, move.powers), powered(tried, move.powers), rises)
    if found is None:
        return None
    # A hyper that is loosely known may have a shelf toward zero, which no try has met.
    error = max(found.error, np.log(before).std(axis=0).max())
    if not error < _MOST_ERROR:
        return None
    # At the largest error, these reach the width and the tails of a step that is fitted to draws.
    factor = (1.02 + 0.3 * error) * np.linalg.cholesky(found.covariance).astype(float)
    return move._replace(centre=found.centre, factor=factor, df=1 / (0.03 + 0.25 * error))
