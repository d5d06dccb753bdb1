"""y ~ poisson(exp(eta))."""

import numpy as np

from poolwise.jit.compile import callback, step
from poolwise.jit.vectormath import exp, expm1, log
from poolwise.model.families.censoring import censor_by_gamma, with_tails
from poolwise.model.families.counts import count_rules, draw_counts, log_factorial, log_peak
from poolwise.model.families.shared import where_observed
from poolwise.model.family import DENSITY, SCORE, WEIGHT, Family
from poolwise.model.links import FOR_COUNTS, LOG
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats

# Past this count, y eta - mean is so large that a sum over rows would round its changes away.
# Such a row's density is taken relative to its peak.
_LARGE = 1e5


@callback
def _observed(rows: Observations, first: int, eta: Floats, _: Floats, out: Floats) -> None:
    """l = y eta - e^eta"""
    y = rows.y[first:]
    large = 0
    for i in range(eta.size):
        mean = exp(eta[i])
        large += y[i] > _LARGE
        out[DENSITY, i] = y[i] * eta[i] - mean
        out[SCORE, i] = y[i] - mean
        out[WEIGHT, i] = mean
    for i in range(eta.size if large else 0):
        excess = eta[i] - log(y[i])
        out[DENSITY, i] = y[i] * (excess - expm1(excess)) if y[i] > _LARGE else out[DENSITY, i]


@step
def _tail(rows: Observations, first: int, eta: Floats, _: Floats, out: Floats, i: int) -> None:
    censor_by_gamma(out, i, rows.censoring[first + i], rows.y[first + i] + 1, eta[i])


def _constant(rows: Observations) -> Floats:
    return where_observed(rows, np.where(rows.y > _LARGE, log_peak(rows.y), -log_factorial(rows.y)))


poisson_kernel = with_tails(_observed, _tail)
POISSON = Family(
    name="poisson",
    link=LOG,
    kernel=poisson_kernel,
    constant=_constant,
    mean=lambda eta, parameters, rows: LOG.inverse(eta),
    variance=lambda eta, parameters, rows: LOG.inverse(eta),
    draw=lambda rng, eta, parameters, rows: draw_counts(rng, LOG.inverse(eta)),
    start=lambda rows: np.log(rows.y + 0.5),
    rules=count_rules,
    response="count",
    additions=frozenset({"cens", "rate"}),
    links=FOR_COUNTS,
    ratio="rate ratio",
)
FAMILIES = (POISSON,)
