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
    sds = np.sqrt(covariance.diagonal(0, -1, -2))
    i, j = np.triu_indices(sds.shape[-1] if correlated else 0, 1)
    correlations = (covariance[..., i, j] / (sds[..., i] * sds[..., j])).clip(-1, 1)
    return np.moveaxis(np.concatenate([sds, correlations], axis=-1), -1, 0)


def named_spreads(
    covariance: Floats, effects: Sequence[str], factor: str, *, correlated: bool = True
) -> dict[str, Floats]:
    """The same, by name."""
    rows = covariance_parameters(factor, effects, correlated)
    values = sds_and_correlations(covariance, correlated)
    return {row.name: own for row, own in zip(rows, values, strict=True)}
