"""From eta on one link's scale to eta on another's, in compiled code.

Each function gives a value and its derivative. A mean that cannot be comes out as NaN.
"""

import functools
import math
from collections.abc import Callable

from poolwise.jit.compile import callback, elementwise, made_of
from poolwise.jit.stack import PIECE, from_column, scratch
from poolwise.jit.structs import part
from poolwise.jit.vectormath import exp, expm1, lesser, log, log1p, log1p_unit
from poolwise.model import links
from poolwise.model.family import DENSITY, SCORE, WEIGHT, Kernel
from poolwise.model.links import Link
from poolwise.model.observations import Observations
from poolwise.model.special import LOG_ROOT_TWO_PI, mills_ratio
from poolwise.runtime.arrays import Floats

Conversion = Callable[[float], tuple[float, float]]


@elementwise
def _same(x: float) -> tuple[float, float]:
    return x, 1.0


@elementwise
def _exp(eta: float) -> tuple[float, float]:
    return exp(eta), exp(eta)


@elementwise
def _reciprocal(eta: float) -> tuple[float, float]:
    return 1 / eta, -1 / (eta * eta)


@elementwise
def _reciprocal_root(eta: float) -> tuple[float, float]:
    mean = 1 / math.sqrt(eta)
    return mean, -0.5 * mean / eta


@elementwise
def _square(eta: float) -> tuple[float, float]:
    """A fit keeps to the rising branch, which leaves it one peak."""
    return eta * eta if eta > 0 else math.nan, 2 * eta


@elementwise
def _logistic(eta: float) -> tuple[float, float]:
    odds = exp(-math.fabs(eta))
    return (1.0 if eta > 0 else odds) / (1 + odds), odds / ((1 + odds) * (1 + odds))


@elementwise
def _softplus(eta: float) -> tuple[float, float]:
    return (eta if eta > 0 else 0.0) + log1p_unit(exp(-math.fabs(eta))), _logistic(eta)[0]


@elementwise
def _log(mean: float) -> tuple[float, float]:
    return log(mean), 1 / mean


@elementwise
def _logit(p: float) -> tuple[float, float]:
    return log(p) - log1p(-p), 1 / (p * (1 - p))


@elementwise
def _logit_of_probit(eta: float) -> tuple[float, float]:
    ratio = mills_ratio(math.fabs(eta))
    log_rare = log(ratio) - 0.5 * eta * eta - LOG_ROOT_TWO_PI
    rare = exp(log_rare)
    return math.copysign(log1p(-rare) - log_rare, eta), 1 / (ratio * (1 - rare))


@elementwise
def _logit_of_cloglog(eta: float) -> tuple[float, float]:
    hazard = exp(eta)
    chance = -expm1(-hazard)
    return (eta, 1.0) if eta < -40 else (hazard + log(chance), hazard / chance)


@elementwise
def _logit_of_cauchit(eta: float) -> tuple[float, float]:
    rare = math.atan(1 / math.fabs(eta)) / math.pi
    logit, slope = _logit(rare)
    return math.copysign(logit, eta), slope / (math.pi * (1 + eta * eta))


_TO_MEAN = {
    links.IDENTITY: _same,
    links.LOG: _exp,
    links.INVERSE: _reciprocal,
    links.INVERSE_SQUARE: _reciprocal_root,
    links.SQRT: _square,
    links.SOFTPLUS: _softplus,
    links.LOGIT: _logistic,
}
_FROM_MEAN = {links.IDENTITY: _same, links.LOG: _log, links.LOGIT: _logit}
# By way of the mean, a chance near 1 would lose its digits.
_TO_LOGIT = {
    links.PROBIT: _logit_of_probit,
    links.CLOGLOG: _logit_of_cloglog,
    links.CAUCHIT: _logit_of_cauchit,
}


def _route(link: Link, own: Link) -> tuple[Conversion, Conversion]:
    if link in _TO_LOGIT:
        return _TO_LOGIT[link], {links.LOGIT: _same, links.IDENTITY: _logistic}[own]
    return _TO_MEAN[link], _FROM_MEAN[own]


@functools.cache
def through_link(inner: Kernel, link: Link, own: Link) -> Kernel:
    """The kernel for `link`, from one written for `own`. The weight is Gauss and Newton's."""
    there, onward = _route(link, own)

    @callback
    @made_of(inner, there, onward)
    def relinked(
        rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats
    ) -> None:
        work = scratch(out, 2)
        for start in range(0, eta.size, PIECE):
            size, into = lesser(PIECE, eta.size - start), from_column(out, start)
            given, converted, slopes = part(eta, start, size), part(work[0], 0, size), work[1]
            for i in range(size):
                between, slope = there(given[i])
                converted[i], further = onward(between)
                slopes[i] = slope * further
            inner(rows, first + start, converted, from_column(parameters, start), into)
            for i in range(size):
                possible = math.fabs(converted[i]) < math.inf or math.isnan(given[i])
                into[DENSITY, i] = into[DENSITY, i] if possible else -math.inf
                into[SCORE, i] = into[SCORE, i] * slopes[i] if possible else 0.0
                into[WEIGHT, i] = into[WEIGHT, i] * slopes[i] * slopes[i] if possible else 0.0

    return relinked
