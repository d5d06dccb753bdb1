"""y ~ poisson(exp(eta))."""

from collections.abc import Iterator

import numpy as np

from poolwise.model.family import DENSITY, SCORE, WEIGHT, Family, Rule
from poolwise.model.links import LOG
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats
from poolwise.runtime.compile import callback
from poolwise.runtime.vectormath import exp

_LARGEST_EXACT_MEAN = 1e15


@callback
def _kernel(rows: Observations, first: int, eta: Floats, _: Floats, out: Floats) -> None:
    y = rows.y[first:]
    for i in range(eta.size):
        mean = exp(eta[i])
        out[DENSITY, i] = y[i] * eta[i] - mean
        out[SCORE, i] = y[i] - mean
        out[WEIGHT, i] = mean


def log_factorial(counts: Floats) -> Floats:
    """log(counts!)"""
    from scipy.special import gammaln

    return np.asarray(gammaln(counts + 1))


def count_rules(rows: Observations) -> Iterator[Rule]:
    """What every family of counts demands."""
    yield Rule(rows.y < 0, "counts that are not negative")
    yield Rule(rows.y != np.round(rows.y), "counts that are whole numbers")


def draw_counts(rng: np.random.Generator, mean: Floats) -> Floats:
    """Poisson draws. A mean too large for NumPy has noise below its rounding, and stands as is."""
    small = mean < _LARGEST_EXACT_MEAN
    return np.where(small, rng.poisson(np.where(small, mean, 0.0)), np.round(mean))


FAMILIES = (
    Family(
        name="poisson",
        link=LOG,
        kernel=_kernel,
        constant=lambda rows: -log_factorial(rows.y),
        mean=lambda eta, parameters, rows: LOG.inverse(eta),
        variance=lambda eta, parameters, rows: LOG.inverse(eta),
        draw=lambda rng, eta, parameters, rows: draw_counts(rng, LOG.inverse(eta)),
        start=lambda rows: np.log(rows.y + 0.5),
        rules=count_rules,
        response="count",
        ratio="rate ratio",
    ),
)
