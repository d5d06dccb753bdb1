"""y ~ beta(mean shape, (1 - mean) shape), with logit(mean) = eta."""

import math
from collections.abc import Iterator

import numpy as np

from poolwise.jit.compile import callback, elementwise, step
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import exp, log_near_one
from poolwise.model.families.censoring import with_tails
from poolwise.model.families.shared import LEAST_POSITIVE, SHAPE, where_observed
from poolwise.model.family import DENSITY, LEAST_WEIGHT, SCORE, WEIGHT, Family, Rule, Values
from poolwise.model.links import FOR_SHARES, LOGIT
from poolwise.model.observations import Observations
from poolwise.model.special import digamma_rest, log_gamma_rest
from poolwise.model.tails import beta_log_density, beta_tail_ratio
from poolwise.runtime.arrays import Floats

_GAP = 3e-4  # of finite differences, in units of the width of a row's likelihood


@elementwise
def _information(x: float) -> float:
    """x^2 trigamma(x), to within 4%."""
    return x + 0.5 + 1 / (2 + 6 * x)


@callback
def _observed(rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats) -> None:
    """With p the mean, q = 1 - p and R = log_gamma_rest, the log density of logit(y) is

    shape (p log(y / p) + q log((1 - y) / q)) + R(shape) - R(shape p) - R(shape q).
    """
    y = rows.y[first:]
    # Short loops overlap better than one long one. Between them, out[WEIGHT] holds min(p, q).
    for i in range(eta.size):
        odds = exp(-math.fabs(eta[i]))
        out[WEIGHT, i] = odds / (1 + odds)
    for i in range(eta.size):
        shape, small, large = in_row(parameters, 0, i), out[WEIGHT, i], 1 - out[WEIGHT, i]
        part, other = (1 - y[i], y[i]) if eta[i] > 0 else (y[i], 1 - y[i])
        log_small = log_near_one(part / small, (part - small) / small)
        log_large = log_near_one(other / large, (small - part) / large)
        out[DENSITY, i] = shape * (small * log_small + large * log_large) + log_gamma_rest(shape)
        out[SCORE, i] = log_small - log_large
    for i in range(eta.size):
        count = in_row(parameters, 0, i) * out[WEIGHT, i]
        out[DENSITY, i] -= log_gamma_rest(count)
        out[SCORE, i] -= digamma_rest(count)
    for i in range(eta.size):
        count = in_row(parameters, 0, i) * (1 - out[WEIGHT, i])
        out[DENSITY, i] -= log_gamma_rest(count)
        out[SCORE, i] += digamma_rest(count)
    for i in range(eta.size):
        shape, small, large = in_row(parameters, 0, i), out[WEIGHT, i], 1 - out[WEIGHT, i]
        out[SCORE, i] *= (-shape if eta[i] > 0 else shape) * small * large
        from_small, from_large = _information(shape * small), _information(shape * large)
        out[WEIGHT, i] = large * large * from_small + small * small * from_large


@step
def _logs(eta: float, shape: float, logit: float, wanted: int) -> tuple[int, float, float]:
    """A tail, which is `wanted` unless that is 0, and the logs of the density and of its ratio."""
    a, b = shape / (1 + math.exp(-eta)), shape / (1 + math.exp(eta))
    density = beta_log_density(a, b, logit)[0]
    tail, ratio = beta_tail_ratio(a, b, logit)
    if tail == -wanted:
        return wanted, density, math.log(math.exp(-density) - ratio)
    return tail, density, math.log(ratio)


@step
def _tail(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats, i: int) -> None:
    """Eta moves both of the beta's parameters, so the ratio's slope is a finite difference."""
    y, shape = rows.y[first + i], in_row(own, 0, i)
    logit, gap = math.log(y) - math.log1p(-y), _GAP / math.sqrt(1 + out[WEIGHT, i])
    tail, density, ratio = _logs(eta[i], shape, logit, 0)
    _, density_above, above = _logs(eta[i] + gap, shape, logit, tail)
    _, density_below, below = _logs(eta[i] - gap, shape, logit, tail)
    level, score = density + ratio, out[SCORE, i] + (above - below) / (2 * gap)
    curvature = (2 * level - (density_above + above) - (density_below + below)) / (gap * gap)
    if tail != rows.censoring[first + i]:
        odds = 1 / math.expm1(-level)
        curvature = odds * ((1 + odds) * score * score - curvature)
        level, score = -math.log1p(odds), -odds * score
    out[DENSITY, i], out[SCORE, i] = level, score
    out[WEIGHT, i] = curvature if curvature > LEAST_WEIGHT else LEAST_WEIGHT


def _variance(eta: Floats, own: Values, _: Observations) -> Floats:
    return LOGIT.inverse(eta) * LOGIT.inverse(-eta) / (1 + own["shape"])


def _draw(rng: np.random.Generator, eta: Floats, own: Values, _: Observations) -> Floats:
    a, b = (np.maximum(own["shape"] * LOGIT.inverse(side), LEAST_POSITIVE) for side in (eta, -eta))
    return np.clip(rng.beta(a, b), LEAST_POSITIVE, math.nextafter(1, 0))


def _rules(rows: Observations) -> Iterator[Rule]:
    yield Rule((rows.y <= 0) | (rows.y >= 1), "proportions strictly between 0 and 1")


FAMILIES = (
    Family(
        name="beta",
        link=LOGIT,
        kernel=with_tails(_observed, _tail),
        constant=lambda rows: where_observed(rows, -np.log(rows.y) - np.log1p(-rows.y)),
        mean=lambda eta, own, rows: LOGIT.inverse(eta),
        variance=_variance,
        draw=_draw,
        start=lambda rows: LOGIT.forward(np.clip(rows.y, 1e-6, 1 - 1e-6)),
        rules=_rules,
        parameters=(SHAPE,),
        additions=frozenset({"cens"}),
        links=FOR_SHARES,
        ratio="odds ratio",
    ),
)
