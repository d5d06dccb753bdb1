"""A covariance matrix as it is reported: its sds, and then its correlations."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from poolwise.model import names
from poolwise.model.parameters import Parameter, Role
from poolwise.runtime.arrays import Floats


def covariance_parameters(factor: str, effects: Sequence[str], correlated: bool) -> list[Parameter]:
    """The rows that it adds to the table."""
    sds = [Parameter(names.sd(x, factor), Role.SD, factor, (x,), 0, math.inf) for x in effects]
    pairs = combinations(effects if correlated else (), 2)
    return sds + [
        Parameter(names.cor(*x, factor), Role.CORRELATION, factor, x, -1, 1) for x in pairs
    ]


def sds_and_correlations(covariance: Floats, correlated: bool = True) -> Floats:
    """(parameter, ...) in that order, from matrices (..., effect, effect)."""
    entries = np.moveaxis(covariance, (-2, -1), (0, 1))
    effects = range(len(entries))
    sds = np.sqrt(entries[effects, effects])
    i, j = np.array(list(combinations(effects if correlated else (), 2)), int).reshape(-1, 2).T
    return np.concatenate([sds, (entries[i, j] / (sds[i] * sds[j])).clip(-1, 1)])


def in_frame(frame: Floats, covariances: Floats) -> Floats:
    """`frame @ covariances @ frame.T` for (draw, effect, effect), in a few long products."""
    half = frame @ np.ascontiguousarray(covariances.T)
    return np.asarray((frame @ half.swapaxes(0, 1)).T)


def named_spreads(
    covariance: Floats, effects: Sequence[str], factor: str, *, correlated: bool = True
) -> dict[str, Floats]:
    """The same, by name."""
    rows = covariance_parameters(factor, effects, correlated)
    values = sds_and_correlations(covariance, correlated)
    return {row.name: own for row, own in zip(rows, values, strict=True)}
