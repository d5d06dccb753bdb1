"""y ~ normal(eta, sqrt(sigma^2 + se^2))."""

import math

import numpy as np

from poolwise.model.family import DENSITY, SCORE, WEIGHT, Family
from poolwise.model.links import IDENTITY
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats
from poolwise.runtime.compile import callback
from poolwise.runtime.vectormath import log


@callback
def _kernel(rows: Observations, first: int, eta: Floats, sigmas: Floats, out: Floats) -> None:
    y, se, stratum = rows.y[first:], rows.se[first:], rows.stratum[first:]
    for i in range(eta.size):
        sigma = sigmas[stratum[i]] if sigmas.size else 0.0
        out[WEIGHT, i] = 1 / (sigma * sigma + se[i] * se[i])
    for i in range(eta.size):
        precision, residual = out[WEIGHT, i], y[i] - eta[i]
        out[DENSITY, i] = 0.5 * (log(precision) - precision * residual * residual)
        out[SCORE, i] = precision * residual


def _variance(eta: Floats, sigmas: Floats, rows: Observations) -> Floats:
    sigma = sigmas[..., rows.stratum] if sigmas.shape[-1] else 0.0
    return np.broadcast_to(sigma**2 + rows.se**2, eta.shape)


def _draw(rng: np.random.Generator, eta: Floats, sigmas: Floats, rows: Observations) -> Floats:
    return eta + np.sqrt(_variance(eta, sigmas, rows)) * rng.standard_normal(eta.shape)


FAMILIES = (
    Family(
        name="gaussian",
        link=IDENTITY,
        kernel=_kernel,
        constant=lambda rows: np.full(rows.y.size, -0.5 * math.log(2 * math.pi)),
        mean=lambda eta, parameters, rows: eta,
        variance=_variance,
        draw=_draw,
        start=lambda rows: rows.y,
        additions=frozenset({"se"}),
        has_sigma=True,
        is_normal=True,
    ),
)
