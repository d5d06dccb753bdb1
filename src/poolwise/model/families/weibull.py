"""y ~ Weibull with mean exp(eta), and the exponential, whose shape is 1."""

import math
from dataclasses import replace

import numpy as np

from poolwise.jit.compile import callback, elementwise, step
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import exp, log
from poolwise.model.families.censoring import censor, rows_to_search
from poolwise.model.families.shared import LEAST_POSITIVE, SHAPE, log_scale_constant, positive_rules
from poolwise.model.family import DENSITY, LEAST_WEIGHT, SCORE, WEIGHT, Family, Values
from poolwise.model.links import FOR_AMOUNTS, LOG
from poolwise.model.observations import LEFT, RIGHT, Observations
from poolwise.model.special import log_gamma_rest
from poolwise.runtime.arrays import Floats


@elementwise
def _finish(out: Floats, i: int, side: int, shape: float) -> None:
    """With w = out[DENSITY] the log of the cumulative hazard, log y has density shape e^(w - e^w).

    An observed row's weight is halfway between observed and expected curvature, as a gamma's is.
    """
    w, survives = out[DENSITY, i], side == RIGHT
    hazard = exp(w)
    out[DENSITY, i] = (0.0 if survives else log(shape) + w) - hazard
    out[SCORE, i] = shape * (hazard if survives else hazard - 1)
    out[WEIGHT, i] = shape * shape * (hazard if survives else 0.5 * (hazard + 1)) + LEAST_WEIGHT


@step
def _censor_left(out: Floats, i: int, shape: float, w: float) -> None:
    hazard = math.exp(w)
    if hazard > 1:
        censor(out, i, LEFT, RIGHT, 1 / (shape * hazard))
    else:
        censor(out, i, LEFT, LEFT, (math.expm1(hazard) / hazard if hazard > 0 else 1.0) / shape)


@elementwise
def _log_hazard(y: float, eta: float, shape: float) -> float:
    x = 1 + 1 / shape
    return shape * (log(y) - eta + (log_gamma_rest(x) + x * (log(x) - 1)))


@callback
def _weibull(rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats) -> None:
    y, sides = rows.y[first:], rows.censoring[first:]
    for i in range(eta.size):
        out[DENSITY, i] = _log_hazard(y[i], eta[i], in_row(parameters, 0, i))
    for i in range(eta.size):
        _finish(out, i, sides[i], in_row(parameters, 0, i))
    for i in range(rows_to_search(sides, eta.size)):
        if sides[i] == LEFT:
            shape = in_row(parameters, 0, i)
            _censor_left(out, i, shape, _log_hazard(y[i], eta[i], shape))


@callback
def _exponential(rows: Observations, first: int, eta: Floats, _: Floats, out: Floats) -> None:
    y, sides = rows.y[first:], rows.censoring[first:]
    for i in range(eta.size):
        out[DENSITY, i] = log(y[i]) - eta[i]
    for i in range(eta.size):
        _finish(out, i, sides[i], 1.0)
    for i in range(rows_to_search(sides, eta.size)):
        if sides[i] == LEFT:
            _censor_left(out, i, 1.0, log(y[i]) - eta[i])


def _log_moment(order: int, own: Values) -> Floats:
    """That of a Weibull with a scale of 1."""
    from scipy.special import gammaln

    return np.asarray(gammaln(1 + order / own["shape"]))


def _variance(eta: Floats, own: Values, _: Observations) -> Floats:
    return LOG.inverse(2 * eta) * (LOG.inverse(_log_moment(2, own) - 2 * _log_moment(1, own)) - 1)


def _draw(rng: np.random.Generator, eta: Floats, own: Values, _: Observations) -> Floats:
    noise = -rng.gumbel(size=eta.shape) / own["shape"]
    return np.maximum(LOG.inverse(eta - _log_moment(1, own) + noise), LEAST_POSITIVE)


_WEIBULL = Family(
    name="weibull",
    link=LOG,
    kernel=_weibull,
    constant=log_scale_constant,
    mean=lambda eta, own, rows: LOG.inverse(eta),
    variance=_variance,
    draw=_draw,
    start=lambda rows: np.log(rows.y),
    rules=positive_rules,
    parameters=(replace(SHAPE, start=1.0),),
    additions=frozenset({"cens"}),
    links=FOR_AMOUNTS,
    ratio="mean ratio",
)
FAMILIES = (
    _WEIBULL,
    replace(
        _WEIBULL,
        name="exponential",
        kernel=_exponential,
        variance=lambda eta, own, rows: LOG.inverse(2 * eta),
        draw=lambda rng, eta, own, rows: _draw(rng, eta, {"shape": np.ones(1)}, rows),
        parameters=(),
    ),
)
