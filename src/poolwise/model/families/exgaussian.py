"""y is a normal with sd sigma plus an exponential with mean `tail`. eta is the mean of y."""

import math

import numpy as np

from poolwise.jit.compile import callback, step
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import log
from poolwise.model.families.censoring import censor, with_tails
from poolwise.model.family import DENSITY, SCORE, SIGMA, WEIGHT, Family, FamilyParameter, Values
from poolwise.model.links import FOR_AMOUNTS, IDENTITY
from poolwise.model.observations import LEFT, RIGHT, Observations
from poolwise.model.special import hazard_excess, mills_ratio, normal_tail
from poolwise.runtime.arrays import Floats


@step
def _tail_ratio(u: float, k: float) -> tuple[int, float]:
    """A tail's side, and its probability over tail * density: P(Y > y) is P(Z > u) plus that."""
    hazard = normal_tail(k - u)[1]
    if u > 0:
        return RIGHT, 1 + mills_ratio(u) * hazard
    nearer = 1 / mills_ratio(-u)
    return LEFT, (k + hazard_excess(k - u, hazard) - hazard_excess(-u, nearer)) / nearer


@callback
def _observed(rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats) -> None:
    """With k = sigma / tail and u = (y - eta + tail) / sigma, the density is

    exp(k^2 / 2 - k u) P(Z > k - u) / tail.

    It has no curvature in its long tail, so the weight is Fisher's information, to within a fifth.
    """
    y = rows.y[first:]
    for i in range(eta.size):
        sigma, tail = in_row(parameters, 0, i), in_row(parameters, 1, i)
        k, u = sigma / tail, (y[i] - eta[i] + tail) * (1 / sigma)
        rest, hazard = normal_tail(k - u)
        out[DENSITY, i] = rest - log(tail) + (-0.5 * u * u if k > u else k * (0.5 * k - u))
        out[SCORE, i] = (u - hazard_excess(k - u, hazard) if k > u else k - hazard) * (1 / sigma)
        out[WEIGHT, i] = 1 / (sigma * math.sqrt(sigma * sigma + 1.5 * tail * tail))


@step
def _tail(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats, i: int) -> None:
    sigma, tail = in_row(own, 0, i), in_row(own, 1, i)
    side, ratio = _tail_ratio((rows.y[first + i] - eta[i] + tail) / sigma, sigma / tail)
    censor(out, i, rows.censoring[first + i], side, tail * ratio)


def _draw(rng: np.random.Generator, eta: Floats, own: Values, _: Observations) -> Floats:
    delay = own["tail"] * (rng.standard_exponential(eta.shape) - 1)
    return eta + own["sigma"] * rng.standard_normal(eta.shape) + delay


FAMILIES = (
    Family(
        name="exgaussian",
        link=IDENTITY,
        kernel=with_tails(_observed, _tail),
        constant=lambda rows: np.zeros(rows.y.size),
        mean=lambda eta, own, rows: eta,
        variance=lambda eta, own, rows: own["sigma"] ** 2 + own["tail"] ** 2 + np.zeros_like(eta),
        draw=_draw,
        start=lambda rows: rows.y,
        parameters=(SIGMA, FamilyParameter("tail", is_measured=True)),
        additions=frozenset({"cens"}),
        links=FOR_AMOUNTS,
    ),
)
