"""y ~ normal(eta, sqrt(sigma^2 + se^2))."""

import math

import numpy as np

from poolwise.jit.compile import callback, step
from poolwise.jit.vectormath import log
from poolwise.model.families.censoring import censor, rows_to_search
from poolwise.model.family import DENSITY, SCORE, WEIGHT, Family
from poolwise.model.links import IDENTITY
from poolwise.model.observations import LEFT, RIGHT, Observations
from poolwise.model.special import LOG_ROOT_TWO_PI, mills_ratio
from poolwise.runtime.arrays import Floats


@step
def set_precisions(rows: Observations, first: int, size: int, sigmas: Floats, out: Floats) -> None:
    """Put each row's 1 / (sigma^2 + se^2) in out[WEIGHT], and half its log in out[DENSITY]."""
    se, stratum = rows.se[first:], rows.stratum[first:]
    varies = sigmas.size != 1
    for i in range(size):
        varies |= se[i] != 0
    if varies:
        for i in range(size):
            sigma = sigmas[stratum[i]] if sigmas.size else 0.0
            out[WEIGHT, i] = sigma * sigma
        for i in range(size):
            out[WEIGHT, i] = 1 / (out[WEIGHT, i] + se[i] * se[i])
            out[DENSITY, i] = 0.5 * log(out[WEIGHT, i])
    else:
        precision, level = 1 / (sigmas[0] * sigmas[0]), -math.log(sigmas[0])
        for i in range(size):
            out[WEIGHT, i], out[DENSITY, i] = precision, level


@step
def score_normal(rows: Observations, first: int, size: int, sigmas: Floats, out: Floats) -> None:
    """Finish a kernel that has put normal residuals in out[SCORE]."""
    set_precisions(rows, first, size, sigmas, out)
    for i in range(size):
        residual = out[SCORE, i]
        out[SCORE, i] = out[WEIGHT, i] * residual
        out[DENSITY, i] -= LOG_ROOT_TWO_PI + 0.5 * residual * out[SCORE, i]
    censoring = rows.censoring[first:]
    for i in range(rows_to_search(censoring, size)):
        if censoring[i]:
            scale = 1 / math.sqrt(out[WEIGHT, i])
            z = out[SCORE, i] * scale
            ratio = scale * mills_ratio(math.fabs(z))
            censor(out, i, censoring[i], RIGHT if z > 0 else LEFT, ratio)


@callback
def _kernel(rows: Observations, first: int, eta: Floats, sigmas: Floats, out: Floats) -> None:
    y = rows.y[first:]
    for i in range(eta.size):
        out[SCORE, i] = y[i] - eta[i]
    score_normal(rows, first, eta.size, sigmas, out)


def _squares(sigmas: Floats, rows: Observations) -> Floats:
    """sigma^2 + se^2, with one column for all rows if they are alike."""
    if not sigmas.shape[-1]:
        return rows.se**2
    squares = sigmas**2 if sigmas.shape[-1] == 1 else (sigmas**2)[..., rows.stratum]
    return squares + rows.se**2 if rows.se.any() else squares


def squared_scale(eta: Floats, sigmas: Floats, rows: Observations) -> Floats:
    """sigma^2 + se^2, in the shape of `eta`."""
    return np.broadcast_to(_squares(sigmas, rows), eta.shape)


def noise_scale(sigmas: Floats, rows: Observations) -> Floats:
    """The root of `squared_scale`, in a shape that broadcasts to that of eta."""
    return np.sqrt(_squares(sigmas, rows))


def draw_normal(
    rng: np.random.Generator, eta: Floats, sigmas: Floats, rows: Observations
) -> Floats:
    """eta, with noise."""
    return eta + noise_scale(sigmas, rows) * rng.standard_normal(eta.shape)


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
        has_sigma=True,
        is_normal=True,
    ),
)
