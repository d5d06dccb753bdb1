"""y ~ normal(eta, sqrt(sigma^2 + se^2))."""

import math

import numpy as np

from poolwise.jit.compile import callback, step
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import log
from poolwise.model.families.censoring import censored, rows_to_search
from poolwise.model.family import DENSITY, SCORE, SIGMA, WEIGHT, Family, Values
from poolwise.model.links import FOR_LOCATIONS, IDENTITY
from poolwise.model.observations import LEFT, RIGHT, Observations
from poolwise.model.special import LOG_ROOT_TWO_PI, mills_ratio
from poolwise.runtime.arrays import Floats


@step
def set_precisions(
    rows: Observations, first: int, size: int, parameters: Floats, out: Floats
) -> None:
    """Put each row's 1 / (sigma^2 + se^2) in out[WEIGHT], and half its log in out[DENSITY].

    Sigma is the first of the parameters.
    """
    se, has_errors = rows.se[first:], False
    for i in range(size):
        has_errors |= se[i] != 0
    for i in range(size):  # a shared sigma takes one logarithm
        sigma = in_row(parameters, 0, i)
        out[WEIGHT, i], out[DENSITY, i] = 1 / (sigma * sigma), -log(sigma)
    for i in range(size if has_errors else 0):
        sigma = in_row(parameters, 0, i)
        out[WEIGHT, i] = 1 / (sigma * sigma + se[i] * se[i])
        out[DENSITY, i] = 0.5 * log(out[WEIGHT, i])


@step
def score_normal(
    rows: Observations, first: int, size: int, parameters: Floats, out: Floats
) -> None:
    """Finish a kernel that has put normal residuals in out[SCORE]."""
    set_precisions(rows, first, size, parameters, out)
    for i in range(size):
        residual = out[SCORE, i]
        out[SCORE, i] = out[WEIGHT, i] * residual
        out[DENSITY, i] -= LOG_ROOT_TWO_PI + 0.5 * residual * out[SCORE, i]
    sides = rows.censoring[first:]
    densities = out[DENSITY]
    scores = out[SCORE]
    weights = out[WEIGHT]
    for i in range(rows_to_search(sides, size)):  # every row, so that the loop has no branch
        side, density, score, weight = sides[i], densities[i], scores[i], weights[i]
        scale = 1 / math.sqrt(weight)
        ratio = scale * mills_ratio(math.fabs(score * scale))
        tail = censored(density, score, side, RIGHT if score > 0 else LEFT, ratio)
        densities[i] = tail[0] if side else density
        scores[i] = tail[1] if side else score
        weights[i] = tail[2] if side else weight


@callback
def _kernel(rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats) -> None:
    y = rows.y[first:]
    for i in range(eta.size):
        out[SCORE, i] = y[i] - eta[i]
    score_normal(rows, first, eta.size, parameters, out)


def noise_scale(own: Values, rows: Observations) -> Floats:
    """sqrt(sigma^2 + se^2), in a shape that broadcasts to that of eta."""
    return np.hypot(own["sigma"], rows.se) if rows.se.any() else own["sigma"]


def squared_scale(eta: Floats, own: Values, rows: Observations) -> Floats:
    """Its square, in the shape of `eta`."""
    return np.broadcast_to(noise_scale(own, rows) ** 2, eta.shape)


def draw_normal(rng: np.random.Generator, eta: Floats, own: Values, rows: Observations) -> Floats:
    """eta, with noise."""
    return eta + noise_scale(own, rows) * rng.standard_normal(eta.shape)


FAMILIES = (
    Family(
        name="gaussian",
        link=IDENTITY,
        kernel=_kernel,
        constant=lambda rows: np.zeros(rows.y.size),
        mean=lambda eta, parameters, rows: eta,
        variance=squared_scale,
        draw=draw_normal,
        start=lambda rows: rows.y,
        additions=frozenset({"se", "cens"}),
        links=FOR_LOCATIONS,
        parameters=(SIGMA,),
        is_normal=True,
    ),
)
