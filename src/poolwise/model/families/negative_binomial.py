"""y ~ negative binomial with mean exp(eta) and variance mean + mean^2 / shape."""

import math
from dataclasses import replace

import numpy as np

from poolwise.jit.compile import callback, step
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import exp, log_near_one
from poolwise.model.families.censoring import censor_by_beta, with_tails
from poolwise.model.families.counts import draw_counts, log_peak
from poolwise.model.families.poisson import POISSON
from poolwise.model.families.shared import SHAPE, where_observed
from poolwise.model.family import DENSITY, SCORE, WEIGHT, Values
from poolwise.model.links import LOG
from poolwise.model.observations import Observations
from poolwise.model.special import log_gamma_rest
from poolwise.runtime.arrays import Floats


@step
def _set_gamma_terms(y: Floats, size: int, parameters: Floats, out: Floats) -> None:
    """out[DENSITY] = R(y + shape) - R(shape): from a table of 0, 1, 2, ... if counts are small."""
    top, tabled = 0, parameters.ndim == 1
    for i in range(size):
        tabled &= (y[i] >= 0) & (y[i] < 0.5 * size)
    for i in range(size if tabled else 0):
        top = max(top, int(np.int32(y[i])))
        out[SCORE, i] = i
    counts, terms = (out[SCORE], out[WEIGHT]) if tabled else (y, out[DENSITY])
    for i in range(top + 1 if tabled and size else size):
        shape = in_row(parameters, 0, i)
        terms[i] = log_gamma_rest(counts[i] + shape) - log_gamma_rest(shape)
    for i in range(size if tabled else 0):
        out[DENSITY, i] = terms[np.uint32(y[i])]


@callback
def _observed(rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats) -> None:
    """With R = log_gamma_rest and g = (y + shape) / (mean + shape), so that nothing large cancels,

    l = R(y + shape) - R(shape) + shape log g + y log(g mean / y).
    """
    y = rows.y[first:]
    _set_gamma_terms(y, eta.size, parameters, out)
    for i in range(eta.size):
        out[WEIGHT, i] = exp(eta[i])
    for i in range(eta.size):
        mean, shape = out[WEIGHT, i], in_row(parameters, 0, i)
        inverse = 1 / (mean + shape)
        growth, excess = (y[i] + shape) * inverse, (y[i] - mean) * inverse
        out[DENSITY, i] += shape * log_near_one(growth, excess)
        out[SCORE, i] = shape * excess
        out[WEIGHT, i] = growth * mean
    for i in range(eta.size):
        fitted, per_count, shape = out[WEIGHT, i], 1 / y[i], in_row(parameters, 0, i)
        misfit = y[i] * log_near_one(fitted * per_count, -out[SCORE, i] * per_count)
        out[DENSITY, i] += 0.0 if y[i] == 0 else misfit
        share = (shape + out[SCORE, i]) / (shape + y[i])  # shape / (mean + shape)
        out[WEIGHT, i] = fitted * (share if share > 1e-15 else 1e-15)


@step
def _tail(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats, i: int) -> None:
    shape, y = in_row(own, 0, i), rows.y[first + i]
    censor_by_beta(out, i, rows.censoring[first + i], y + 1, shape, eta[i] - math.log(shape))


def _variance(eta: Floats, own: Values, _: Observations) -> Floats:
    return LOG.inverse(eta) + LOG.inverse(2 * eta) / own["shape"]


def _draw(rng: np.random.Generator, eta: Floats, own: Values, _: Observations) -> Floats:
    return draw_counts(rng, rng.gamma(own["shape"], LOG.inverse(eta) / own["shape"]))


negative_binomial_kernel = with_tails(_observed, _tail)
NEGATIVE_BINOMIAL = replace(
    POISSON,
    name="negative_binomial",
    kernel=negative_binomial_kernel,
    constant=lambda rows: where_observed(rows, log_peak(rows.y)),
    variance=_variance,
    draw=_draw,
    parameters=(SHAPE,),
)
FAMILIES = (NEGATIVE_BINOMIAL,)
