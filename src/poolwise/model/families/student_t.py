"""y ~ student_t(nu, eta, sqrt(sigma^2 + se^2))."""

import math

import numpy as np

from poolwise.jit.compile import callback, elementwise
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import log1p
from poolwise.model.families.censoring import censor, rows_to_search
from poolwise.model.families.gaussian import noise_scale, set_precisions, squared_scale
from poolwise.model.family import DENSITY, SCORE, SIGMA, WEIGHT, Family, FamilyParameter, Values
from poolwise.model.links import FOR_LOCATIONS, IDENTITY
from poolwise.model.observations import LEFT, RIGHT, Observations
from poolwise.model.priors import Gamma
from poolwise.model.special import LOG_ROOT_TWO_PI, log_gamma_rest
from poolwise.model.starts import Start, robust_fits, without_leverage
from poolwise.model.tails import student_tail_ratio
from poolwise.runtime.arrays import Floats


@elementwise
def _log_height(nu: float) -> float:
    """The log of the standard density at zero."""
    half = 0.5 * nu
    rest = log_gamma_rest(half + 0.5) - log_gamma_rest(half)
    return rest + (half + 0.5) * log1p(1 / nu) - 0.5 - LOG_ROOT_TWO_PI


@callback
def _kernel(rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats) -> None:
    """The weight is that of reweighted least squares, scaled to average the Fisher information."""
    y, censoring = rows.y[first:], rows.censoring[first:]
    set_precisions(rows, first, eta.size, parameters, out)
    for i in range(eta.size):
        out[DENSITY, i] += _log_height(in_row(parameters, 1, i))
    for i in range(eta.size):
        nu = in_row(parameters, 1, i)
        residual, precision = y[i] - eta[i], out[WEIGHT, i] * (1 / nu)
        distance = precision * residual * residual
        pull = (nu + 1) * precision / (1 + distance)
        out[DENSITY, i] -= 0.5 * (nu + 1) * log1p(distance)
        out[SCORE, i] = pull * residual
        out[WEIGHT, i] = pull * ((nu + 1) / (nu + 3))
    for i in range(rows_to_search(censoring, eta.size)):
        if censoring[i]:
            sigma, nu = in_row(parameters, 0, i), in_row(parameters, 1, i)
            scale = math.sqrt(sigma * sigma + rows.se[first + i] * rows.se[first + i])
            t = (y[i] - eta[i]) / scale
            ratio = scale * student_tail_ratio(math.fabs(t), nu, scale * math.exp(out[DENSITY, i]))
            censor(out, i, censoring[i], RIGHT if t > 0 else LEFT, ratio)


def _variance(eta: Floats, own: Values, rows: Observations) -> Floats:
    nu = own["nu"]
    with np.errstate(divide="ignore"):
        return squared_scale(eta, own, rows) * (nu / np.maximum(nu - 2, 0))


def _draw(rng: np.random.Generator, eta: Floats, own: Values, rows: Observations) -> Floats:
    scale = noise_scale(own, rows)
    return eta + scale * rng.standard_t(own["nu"], eta.shape)


def _rival_starts(rows: Observations, offset: Floats, fixed: Floats, slopes: Floats) -> list[Start]:
    starts = *without_leverage(rows.y, fixed, slopes), *robust_fits(rows.y, offset, fixed)
    return [start._replace(parameters={"nu": 1.0}) for start in starts]


FAMILIES = (
    Family(
        name="student_t",
        link=IDENTITY,
        kernel=_kernel,
        constant=lambda rows: np.zeros(rows.y.size),
        mean=lambda eta, parameters, rows: eta,  # the centre, where nu <= 1 leaves no mean
        variance=_variance,
        draw=_draw,
        start=lambda rows: rows.y,
        rival_starts=_rival_starts,
        parameters=(SIGMA, FamilyParameter("nu", Gamma(2, 0.1), start=10.0)),
        additions=frozenset({"se", "cens"}),
        links=FOR_LOCATIONS,
    ),
)
