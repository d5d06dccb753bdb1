"""y ~ skew normal, with mean eta and sd sigma.

In its standard form z has density 2 phi(z) Phi(skew z).
"""

import math

import numpy as np

from poolwise.jit.compile import callback, elementwise, step
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import log
from poolwise.model.families.censoring import censor, with_tails
from poolwise.model.families.gaussian import squared_scale
from poolwise.model.family import DENSITY, SCORE, SIGMA, WEIGHT, Family, FamilyParameter, Values
from poolwise.model.links import FOR_AMOUNTS, IDENTITY
from poolwise.model.observations import LEFT, RIGHT, Observations
from poolwise.model.priors import Normal
from poolwise.model.special import LOG_ROOT_TWO_PI, mills_ratio, normal_tail
from poolwise.model.starts import Start
from poolwise.runtime.arrays import Floats

_SKEW = FamilyParameter("skew", Normal(0, 4), start=0.0, low=-math.inf, link=IDENTITY)
_HALF_NORMAL_MEAN = math.sqrt(2 / math.pi)
_LEGENDRE = tuple(zip(*(x.tolist() for x in np.polynomial.legendre.leggauss(16)), strict=True))
_LAGUERRE = tuple(zip(*(x.tolist() for x in np.polynomial.laguerre.laggauss(32)), strict=True))


@step
def _owen(h: float, a: float) -> float:
    """The integral of exp(-h^2 x^2 / 2) / (1 + x^2) from 0 to a, for a <= 1 and a h <= 2.5."""
    total = 0.0
    for node, weight in _LEGENDRE:
        x = 0.5 * a * (1 + node)
        total += weight * math.exp(-0.5 * (h * x) ** 2) / (1 + x * x)
    return 0.5 * a * total


@step
def _wedge(h: float, a: float) -> float:
    """P(X > h, Y > a X) over phi(h) phi(a h), for independent normals and h, a >= 0.

    It is the integral of exp(-h^2 (x^2 - a^2) / 2) / (1 + x^2) from a on. The wedge for
    (a h, 1 / a) makes up the rest of its quadrant.
    """
    if a * h > 2.5:
        total = 0.0
        for node, weight in _LAGUERRE:
            square = a * a + 2 * node / (h * h)
            total += weight / ((1 + square) * math.sqrt(square))
        return total / (h * h)
    far, slope = (h, a) if a <= 1 else (a * h, 1 / a)
    wedge = mills_ratio(far) / _HALF_NORMAL_MEAN - _owen(far, slope)
    wedge *= math.exp(0.5 * (far * slope) ** 2)
    return wedge if a <= 1 else mills_ratio(h) * mills_ratio(a * h) - wedge


@step
def _tail_ratio(z: float, skew: float) -> tuple[int, float]:
    """The side of the tail beyond z, away from zero, and its probability over the density."""
    h, a = math.fabs(z), math.fabs(skew)
    side, wedge = RIGHT if z > 0 else LEFT, _wedge(h, a)
    if side * skew <= 0:
        return side, wedge / mills_ratio(a * h)
    height = math.exp(-0.5 * (a * h) ** 2 - LOG_ROOT_TWO_PI)
    return side, (mills_ratio(h) - height * wedge) / (1 - height * mills_ratio(a * h))


@elementwise
def _standardise(residual: float, sigma: float, skew: float) -> tuple[float, float]:
    """z, and its derivative in y."""
    mean = _HALF_NORMAL_MEAN * skew / math.sqrt(1 + skew * skew)
    slope = math.sqrt(1 - mean * mean) / sigma
    return residual * slope + mean, slope


@callback
def _observed(rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats) -> None:
    """Curvature crowds into the short tail, so the weight is Fisher's information, to within 2%."""
    y = rows.y[first:]
    for i in range(eta.size):
        skew = in_row(parameters, 1, i)
        z, slope = _standardise(y[i] - eta[i], in_row(parameters, 0, i), skew)
        rest, hazard = normal_tail(-skew * z)
        steepness = 1 + skew * skew if skew * z < 0 else 1.0
        out[DENSITY, i] = rest + (log(2 * slope) - LOG_ROOT_TWO_PI) - 0.5 * steepness * z * z
        out[SCORE, i] = slope * (z - skew * hazard)
        from_skew = 2 / math.pi * skew * skew / math.sqrt(1 + 0.79 * skew * skew)
        out[WEIGHT, i] = slope * slope * (1 + from_skew)


@step
def _tail(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats, i: int) -> None:
    skew = in_row(own, 1, i)
    z, slope = _standardise(rows.y[first + i] - eta[i], in_row(own, 0, i), skew)
    side, ratio = _tail_ratio(z, skew)
    censor(out, i, rows.censoring[first + i], side, ratio / slope)


def _draw(rng: np.random.Generator, eta: Floats, own: Values, _: Observations) -> Floats:
    """The standard form is a normal plus `skew` half-normals, rescaled."""
    skew, half = own["skew"], np.abs(rng.standard_normal(eta.shape)) - _HALF_NORMAL_MEAN
    noise = rng.standard_normal(eta.shape) + skew * half
    return eta + own["sigma"] * noise / np.sqrt(1 + skew**2 * (1 - _HALF_NORMAL_MEAN**2))


def _rival_starts(rows: Observations, *_: Floats) -> list[Start]:
    """The likelihood is level at a skew of zero, and can rise on both sides."""
    return [Start(rows.y, parameters={"skew": skew}) for skew in (-3.0, 3.0)]


FAMILIES = (
    Family(
        name="skew_normal",
        link=IDENTITY,
        kernel=with_tails(_observed, _tail),
        constant=lambda rows: np.zeros(rows.y.size),
        mean=lambda eta, own, rows: eta,
        variance=squared_scale,
        draw=_draw,
        start=lambda rows: rows.y,
        rival_starts=_rival_starts,
        parameters=(SIGMA, _SKEW),
        additions=frozenset({"cens"}),
        links=FOR_AMOUNTS,
    ),
)
