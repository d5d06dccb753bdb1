"""How draws would move if one factor of the posterior were raised to a power near 1.

The method and its threshold are those of Kallioinen, Paananen, Bürkner and Vehtari (2023).
"""

import math
from typing import NamedTuple

import numpy as np

from poolwise.runtime.arrays import Floats

THRESHOLD = 0.05
_STEP = math.log(1.01)
_WIDEST_LOG_WEIGHTS = 0.2  # their sd: so near equal, weights need no smoothing


class Movement(NamedTuple):
    """For each parameter, as rates for each doubling of the power."""

    distance: Floats  # the cumulative Jensen-Shannon distance, which the threshold is for
    shift: Floats  # of the mean, in posterior sds


def power_scale(values: Floats, log_factor: Floats) -> Movement:
    """`values` is (parameter, draw), and `log_factor` is each draw's log prior or likelihood."""
    centred = log_factor - log_factor.mean()
    step = _STEP / max(1.0, _STEP * centred.std() / _WIDEST_LOG_WEIGHTS)
    weights = np.exp(np.expm1([[-step], [step]]) * centred)
    weights /= weights.sum(axis=1, keepdims=True)
    found = np.zeros((2, len(values)))
    for place, draws in enumerate(values):
        if draws.min() < draws.max():
            order = np.argsort(draws)
            found[0, place] = _distances(np.diff(draws[order]), weights[:, order]).mean() / step
            found[1, place] = (draws - draws.mean()) @ centred / (draws.size * draws.std())
    return Movement(*(found * math.log(2)))


def _distances(gaps: Floats, weights: Floats) -> Floats:
    """From equal weights to each row of `weights`: the larger of the two ways to cumulate."""
    p = np.arange(1, gaps.size + 1) / (gaps.size + 1)
    found = []
    for widths, ordered in (gaps, weights), (gaps[::-1], weights[:, ::-1]):
        q = np.cumsum(ordered, axis=1)[:, :-1]
        divergence = p * np.log2(2 * p / (p + q)) + q * np.log2(2 * q / (p + q))
        found.append(np.sqrt(np.maximum(divergence @ widths, 0) / ((p + q) @ widths)))
    return np.asarray(np.maximum(*found))
