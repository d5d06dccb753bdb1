"""The likelihood of quantile regression: eta is the `quantile` of y, and sigma a scale."""

import numpy as np

from poolwise.jit.compile import callback, step
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import log
from poolwise.model.families.censoring import censor, with_tails
from poolwise.model.family import DENSITY, SCORE, SIGMA, WEIGHT, Family, FamilyParameter, Values
from poolwise.model.links import FOR_AMOUNTS, IDENTITY, LOGIT
from poolwise.model.observations import LEFT, RIGHT, Observations
from poolwise.model.priors import Constant
from poolwise.runtime.arrays import Floats

_QUANTILE = FamilyParameter("quantile", Constant(0.5), start=0.5, high=1.0, link=LOGIT)


@callback
def _observed(rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats) -> None:
    """With r = (y - eta) / sigma, the density is q (1 - q) exp(-r (q - [r < 0])) / sigma.

    All its curvature is at the kink, so the weight is Fisher's information.
    """
    y = rows.y[first:]
    for i in range(eta.size):
        rate, q, residual = 1 / in_row(parameters, 0, i), in_row(parameters, 1, i), y[i] - eta[i]
        out[SCORE, i] = rate * (q if residual > 0 else q - 1 if residual < 0 else q - 0.5)
        out[DENSITY, i] = log(rate * q * (1 - q)) - residual * out[SCORE, i]
        out[WEIGHT, i] = rate * rate * q * (1 - q)


@step
def _tail(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats, i: int) -> None:
    sigma, q = in_row(own, 0, i), in_row(own, 1, i)
    side = RIGHT if rows.y[first + i] > eta[i] else LEFT
    censor(out, i, rows.censoring[first + i], side, sigma / (q if side == RIGHT else 1 - q))


def _means(own: Values) -> tuple[Floats, Floats]:
    """y - eta is the difference of two exponentials, which have these means."""
    return own["sigma"] / own["quantile"], own["sigma"] / (1 - own["quantile"])


def _draw(rng: np.random.Generator, eta: Floats, own: Values, _: Observations) -> Floats:
    up, down = (mean * rng.standard_exponential(eta.shape) for mean in _means(own))
    return eta + up - down


FAMILIES = (
    Family(
        name="asymmetric_laplace",
        link=IDENTITY,
        kernel=with_tails(_observed, _tail),
        constant=lambda rows: np.zeros(rows.y.size),
        mean=lambda eta, own, rows: eta + np.subtract(*_means(own)),
        variance=lambda eta, own, rows: np.hypot(*_means(own)) ** 2 + np.zeros_like(eta),
        draw=_draw,
        start=lambda rows: rows.y,
        parameters=(SIGMA, _QUANTILE),
        additions=frozenset({"cens"}),
        links=FOR_AMOUNTS,
    ),
)
