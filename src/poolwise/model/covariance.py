"""A covariance matrix as it is reported: named sds and correlations."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from poolwise.model import names
from poolwise.runtime.arrays import Floats


def named_spreads(
    covariance: Floats, effects: Sequence[str], factor: str, *, correlated: bool = True
) -> dict[str, Floats]:
    """Each sd and then each correlation of matrices (..., effect, effect)."""
    sds = np.sqrt(covariance.diagonal(0, -1, -2))
    found = {names.sd(effect, factor): sds[..., i] for i, effect in enumerate(effects)}
    for i, j in combinations(range(len(effects)) if correlated else (), 2):
        correlation = covariance[..., i, j] / (sds[..., i] * sds[..., j])
        found[names.cor(effects[i], effects[j], factor)] = correlation.clip(-1, 1)
    return found
