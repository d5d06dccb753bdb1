"""y ~ beta(mean shape, (1 - mean) shape), with logit(mean) = eta."""

import math
from collections.abc import Iterator

import numpy as np

from poolwise.jit.compile import callback, elementwise
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import exp, log_near_one
from poolwise.model.families.shared import LEAST_POSITIVE, SHAPE
from poolwise.model.family import DENSITY, SCORE, WEIGHT, Family, Rule, Values
from poolwise.model.links import LOGIT
from poolwise.model.observations import Observations
from poolwise.model.special import digamma_rest, log_gamma_rest
from poolwise.runtime.arrays import Floats


@elementwise
def _information(x: float) -> float:
    """x^2 trigamma(x), to within 4%."""
    return x + 0.5 + 1 / (2 + 6 * x)


@callback
def _kernel(rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats) -> None:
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
        kernel=_kernel,
        constant=lambda rows: -np.log(rows.y) - np.log1p(-rows.y),
        mean=lambda eta, own, rows: LOGIT.inverse(eta),
        variance=_variance,
        draw=_draw,
        start=lambda rows: LOGIT.forward(np.clip(rows.y, 1e-6, 1 - 1e-6)),
        rules=_rules,
        parameters=(SHAPE,),
        ratio="odds ratio",
    ),
)
