"""What the families of counts share."""

from collections.abc import Iterator

import numpy as np

from poolwise.model.family import Rule
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats

_LARGEST_EXACT_MEAN = 1e15


def log_factorial(counts: Floats) -> Floats:
    """log(counts!)"""
    from scipy.special import gammaln

    return np.asarray(gammaln(counts + 1))


def log_peak(counts: Floats) -> Floats:
    """y log y - y - log y!, the Poisson log-likelihood of each count y when the mean is y."""
    y = np.maximum(counts, 1)
    stirling = (1 / (360 * y * y) - 1 / 12) / y - 0.5 * np.log(2 * np.pi * y)
    return np.where(counts > 200, stirling, counts * np.log(y) - counts - log_factorial(counts))


def count_rules(rows: Observations) -> Iterator[Rule]:
    """What every family of counts demands."""
    yield Rule(rows.y < 0, "counts that are not negative")
    yield Rule(rows.y != np.round(rows.y), "counts that are whole numbers")


def draw_counts(rng: np.random.Generator, mean: Floats) -> Floats:
    """Poisson draws. A mean too large for NumPy has noise below its rounding, and stands as is."""
    small = mean < _LARGEST_EXACT_MEAN
    return np.where(small, rng.poisson(np.where(small, mean, 0.0)), np.round(mean))
