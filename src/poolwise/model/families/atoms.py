"""Mixing a family with point masses at 0 and 1, as zero inflation and hurdles do."""

from dataclasses import replace

import numpy as np

from poolwise.jit.compile import callback, elementwise, made_of, step
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import exp, log, log1p
from poolwise.model.family import (
    DENSITY,
    LEAST_WEIGHT,
    SCORE,
    UNCENSORED,
    WEIGHT,
    Family,
    FamilyParameter,
    Kernel,
    Values,
)
from poolwise.model.links import LOGIT
from poolwise.model.observations import LEFT, OBSERVED, RIGHT, Observations
from poolwise.model.priors import Beta
from poolwise.runtime.arrays import Floats

ZI = FamilyParameter("zi", Beta(1, 1), start=0.2, high=1.0, link=LOGIT)


def followed_by(kernel: Kernel, correction: Kernel) -> Kernel:
    """A kernel whose results a step with the same arguments then corrects."""

    @callback
    @made_of(kernel, correction)
    def corrected(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats) -> None:
        kernel(rows, first, eta, own, out)
        correction(rows, first, eta, own, out)

    if kernel in UNCENSORED:
        UNCENSORED[corrected] = followed_by(UNCENSORED[kernel], correction)
    return corrected


@elementwise
def covers(y: float, side: int, atom: float) -> bool:
    """Whether what a row says of its response is true of the value `atom`."""
    at_most, above = (side == LEFT) & (atom <= y), (side == RIGHT) & (atom > y)
    return ((side == OBSERVED) & (atom == y)) | at_most | above


@elementwise
def _mix(out: Floats, i: int, share: float, mass: float) -> None:
    """Give atoms a `share` of row i's distribution, of which the row covers `mass`.

    The row is the family's with chance c. With s and w the family's score and weight, the curvature
    is c (w - (1 - c) s^2), which can be negative; c w^2 / (w + (1 - c) s^2) is close, and cannot.
    """
    density, score, weight = out[DENSITY, i] + log1p(-share), out[SCORE, i], out[WEIGHT, i]
    own = exp(density)
    chance = own / (mass + own)
    softened = chance * weight * weight / (weight + (1 - chance) * score * score)
    softened = softened if softened > LEAST_WEIGHT else LEAST_WEIGHT
    out[DENSITY, i] = log(mass + own) if mass > 0 else density
    out[SCORE, i] = (chance * score if chance > 0 else 0.0) if mass > 0 else score
    out[WEIGHT, i] = softened if mass > 0 else weight


@step
def _add_zeros(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats) -> None:
    y, sides = rows.y[first:], rows.censoring[first:]
    for i in range(eta.size):
        share = in_row(own, len(own) - 1, i)
        _mix(out, i, share, share if covers(y[i], sides[i], 0.0) else 0.0)


@step
def _add_both(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats) -> None:
    y, sides = rows.y[first:], rows.censoring[first:]
    for i in range(eta.size):
        share, ones = in_row(own, len(own) - 2, i), in_row(own, len(own) - 1, i)
        zeros = 1 - ones if covers(y[i], sides[i], 0.0) else 0.0
        _mix(out, i, share, share * (zeros + (ones if covers(y[i], sides[i], 1.0) else 0.0)))


def with_atoms(family: Family, *added: FamilyParameter) -> Family:
    """y is an atom with the first added parameter's probability, and otherwise the family's.

    An atom is 1 with the probability of the second, if there is one, and otherwise 0.
    """
    name = added[0].name

    def ones(own: Values) -> Floats | float:
        return own[added[1].name] if added[1:] else 0.0

    def mean(eta: Floats, own: Values, rows: Observations) -> Floats:
        return own[name] * ones(own) + (1 - own[name]) * family.mean(eta, own, rows)

    def variance(eta: Floats, own: Values, rows: Observations) -> Floats:
        share, one = own[name], ones(own)
        between = share * (family.mean(eta, own, rows) - one) ** 2
        return (1 - share) * (family.variance(eta, own, rows) + between) + share * one * (1 - one)

    def draw(rng: np.random.Generator, eta: Floats, own: Values, rows: Observations) -> Floats:
        drawn, uniform = family.draw(rng, eta, own, rows), rng.random(eta.shape)
        return np.where(uniform < own[name], uniform < own[name] * ones(own), drawn)

    return replace(
        family,
        kernel=followed_by(family.kernel, _add_both if added[1:] else _add_zeros),
        mean=mean,
        variance=variance,
        draw=draw,
        parameters=(*family.parameters, *added),
        is_normal=False,
    )
