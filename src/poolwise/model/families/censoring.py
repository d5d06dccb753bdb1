"""Censoring: a kernel first treats every row as observed, and then corrects the censored ones.

Let f be the derivative of P(Y > y) in eta. Where eta shifts the distribution of y or of log y, that
is the row's own density on the scale of eta. For a count it is a gamma or beta density. A censored
row then needs only one tail's probability over f.
"""

import math
from collections.abc import Callable

from poolwise.jit.compile import callback, elementwise, made_of, step
from poolwise.jit.vectormath import exp, log, log1p
from poolwise.model.family import DENSITY, LEAST_WEIGHT, SCORE, UNCENSORED, WEIGHT, Kernel
from poolwise.model.observations import Observations
from poolwise.model.tails import (
    beta_log_density,
    beta_tail_ratio,
    gamma_log_density,
    gamma_tail_ratio,
)
from poolwise.runtime.arrays import Floats, Ints


@step
def rows_to_search(censoring: Ints, size: int) -> int:
    """`size` if any of that many rows is censored, and otherwise 0."""
    found = False
    for i in range(size):
        found |= censoring[i] != 0
    return size if found else 0


def with_tails(observed: Kernel, tail: Callable[..., None]) -> Kernel:
    """A whole kernel, from one for observed rows and a step that sets one censored row.

    That is tail(rows, first, eta, parameters, out, i), and it leaves the whole log probability.
    """

    @callback
    @made_of(observed, tail)
    def whole(rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats) -> None:
        observed(rows, first, eta, parameters, out)
        for i in range(eta.size):
            if rows.censoring[first + i]:
                tail(rows, first, eta, parameters, out, i)

    UNCENSORED[whole] = observed
    return whole


@elementwise
def censored(
    log_f: float, score: float, side: int, tail: int, ratio: float
) -> tuple[float, float, float]:
    """The log probability P of `side`, LEFT or RIGHT, with its score and weight.

    `ratio` is the probability of `tail`, best the smaller side, over f. With the hazard h = f / P,
    the score is side h, and the curvature is h (h - side s), where s is the uncensored score.
    """
    f = exp(log_f)
    near, far = log_f + log(ratio), log1p(-f * ratio)
    hazard = (1.0 if side == tail else f) / (ratio if side == tail else 1 - f * ratio)
    curvature = hazard * (hazard - side * score)
    weight = curvature if curvature > LEAST_WEIGHT else LEAST_WEIGHT
    return near if side == tail else far, side * hazard, weight


@step
def censor(out: Floats, i: int, side: int, tail: int, ratio: float) -> None:
    """Turn row i's density into what `censored` gives."""
    found = censored(out[DENSITY, i], out[SCORE, i], side, tail, ratio)
    out[DENSITY, i], out[SCORE, i], out[WEIGHT, i] = found


@step
def censor_by_gamma(out: Floats, i: int, side: int, shape: float, log_x: float) -> None:
    """Set row i, where P(Y > y) is P(X <= x) for X ~ gamma(shape, 1), and eta shifts log x."""
    excess = log_x - math.log(shape)
    out[DENSITY, i], out[SCORE, i] = gamma_log_density(shape, excess), -shape * math.expm1(excess)
    tail, ratio = gamma_tail_ratio(shape, excess)
    censor(out, i, side, -tail, ratio)


@step
def censor_by_beta(out: Floats, i: int, side: int, a: float, b: float, logit: float) -> None:
    """Set row i, where P(Y > y) is P(X <= x) for X ~ beta(a, b), and eta shifts logit x."""
    out[DENSITY, i], out[SCORE, i] = beta_log_density(a, b, logit)
    tail, ratio = beta_tail_ratio(a, b, logit)
    censor(out, i, side, -tail, ratio)
