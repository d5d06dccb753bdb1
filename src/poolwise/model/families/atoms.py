"""Mixing a family with point masses at 0 and 1, as zero inflation and hurdles do."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from poolwise.jit.compile import elementwise, step
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import exp, log, log1p
from poolwise.model.family import (
    DENSITY,
    LEAST_WEIGHT,
    SCORE,
    WEIGHT,
    Family,
    FamilyParameter,
    Values,
)
from poolwise.model.links import LOGIT
from poolwise.model.observations import LEFT, OBSERVED, RIGHT, Observations
from poolwise.model.priors import Beta
from poolwise.runtime.arrays import Floats

ZI = FamilyParameter("zi", Beta(1, 1), start=0.2, high=1.0, link=LOGIT)


@elementwise
def covers(y: float, side: int, atom: float) -> bool:
    """Whether what a row says of its response is true of the value `atom`."""
    at_most, above = (side == LEFT) & (atom <= y), (side == RIGHT) & (atom > y)
    return ((side == OBSERVED) & (atom == y)) | at_most | above


@elementwise
def mix(out: Floats, i: int, share: float, mass: float) -> None:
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
def add_zeros(rows: Observations, first: int, size: int, parameters: Floats, out: Floats) -> None:
    """Mix zeros into a kernel's results. Their share is the last of the parameters."""
    y, sides = rows.y[first:], rows.censoring[first:]
    for i in range(size):
        share = in_row(parameters, len(parameters) - 1, i)
        mix(out, i, share, share if covers(y[i], sides[i], 0.0) else 0.0)


def with_atoms(
    family: Family, added: tuple[FamilyParameter, ...], ones: Callable[[Values], Floats | float]
) -> Family:
    """The moments and draws when y is an atom with the first added parameter's probability.

    An atom is 1 with probability `ones(parameters)`, and otherwise 0.
    """
    name = added[0].name

    def mean(eta: Floats, own: Values, rows: Observations) -> Floats:
        return own[name] * ones(own) + (1 - own[name]) * family.mean(eta, own, rows)

    def variance(eta: Floats, own: Values, rows: Observations) -> Floats:
        share, one = own[name], ones(own)
        between = share * (family.mean(eta, own, rows) - one) ** 2
        return (1 - share) * (family.variance(eta, own, rows) + between) + share * one * (1 - one)

    def draw(rng: np.random.Generator, eta: Floats, own: Values, rows: Observations) -> Floats:
        drawn, uniform = family.draw(rng, eta, own, rows), rng.random(eta.shape)
        return np.where(uniform < own[name], uniform < own[name] * ones(own), drawn)

    parameters = (*family.parameters, *added)
    return replace(
        family, mean=mean, variance=variance, draw=draw, parameters=parameters, is_normal=False
    )


def with_zeros(family: Family, share: FamilyParameter) -> Family:
    """The same when every atom is 0."""
    return with_atoms(family, (share,), lambda own: 0.0)
