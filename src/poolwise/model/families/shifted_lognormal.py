"""log(y - shift) ~ normal(eta, sigma)."""

import math
from dataclasses import replace

import numpy as np

from poolwise.jit.compile import callback
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import log
from poolwise.model.families import lognormal
from poolwise.model.families.gaussian import score_normal
from poolwise.model.family import DENSITY, LEAST_WEIGHT, SCORE, SIGMA, WEIGHT, FamilyParameter
from poolwise.model.observations import INTERVAL, OBSERVED, RIGHT, Observations
from poolwise.model.priors import Uniform
from poolwise.runtime.arrays import Floats

_LOGNORMAL = lognormal.FAMILIES[0]


@callback
def _kernel(rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats) -> None:
    y, sides = rows.y[first:], rows.censoring[first:]
    for i in range(eta.size):
        out[SCORE, i] = log(y[i] - in_row(parameters, 1, i)) - eta[i]
    score_normal(rows, first, eta.size, parameters, out)
    for i in range(eta.size):
        beyond = y[i] - in_row(parameters, 1, i)
        out[DENSITY, i] -= log(beyond if sides[i] == OBSERVED else 1.0)
    for i in range(eta.size):
        if y[i] <= in_row(parameters, 1, i):
            out[DENSITY, i] = 0.0 if sides[i] == RIGHT else -math.inf
            out[SCORE, i], out[WEIGHT, i] = 0.0, LEAST_WEIGHT


def _guess(y: Floats) -> float:
    """The shift that would put the extremes equally far from the median, on the log scale."""
    least, below, above = y.min(), np.median(y) - y.min(), y.max() - np.median(y)
    gap = below * below / (above - below) if above > below > 0 else least
    return float(least - min(gap, least / 2))


def _shift(rows: Observations) -> FamilyParameter:
    """It lies below every value that a response is known not to exceed."""
    ends = np.where(rows.censoring == INTERVAL, rows.end, rows.y)
    ends = ends[(rows.weights > 0) & (rows.censoring != RIGHT) & (ends > 0)]
    if not ends.size:
        top = float(rows.y[rows.y > 0].max(initial=0)) or 1.0
        return replace(_SHIFT, default_prior=Uniform(0, top), start=top / 2)
    top = float(ends.min())
    return replace(_SHIFT, default_prior=Uniform(0, top), start=_guess(ends), high=top)


def _start(rows: Observations) -> Floats:
    shift = _shift(rows).start
    return np.log(np.where(rows.y > shift, rows.y - shift, rows.y))


_SHIFT = FamilyParameter("shift", given=_shift)
FAMILIES = (
    replace(
        _LOGNORMAL,
        name="shifted_lognormal",
        kernel=_kernel,
        constant=lambda rows: np.zeros(rows.y.size),
        mean=lambda eta, own, rows: own["shift"] + _LOGNORMAL.mean(eta, own, rows),
        draw=lambda rng, eta, own, rows: own["shift"] + _LOGNORMAL.draw(rng, eta, own, rows),
        start=_start,
        parameters=(SIGMA, _SHIFT),
        is_normal=False,
        ratio="median ratio beyond the shift",
    ),
)
