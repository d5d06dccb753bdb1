"""y is 0 with probability zi, and otherwise a Poisson or negative binomial count."""

from dataclasses import replace

import numpy as np

from poolwise.jit.compile import callback, step
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import exp, log, log1p
from poolwise.model.families.negative_binomial import NEGATIVE_BINOMIAL, negative_binomial_kernel
from poolwise.model.families.poisson import POISSON, poisson_kernel
from poolwise.model.family import (
    DENSITY,
    LEAST_WEIGHT,
    SCORE,
    WEIGHT,
    Family,
    FamilyParameter,
    Kernel,
    Values,
)
from poolwise.model.links import LOGIT
from poolwise.model.observations import Observations
from poolwise.model.priors import Beta
from poolwise.model.starts import Start, without_leverage
from poolwise.runtime.arrays import Floats

_ZI = FamilyParameter("zi", Beta(1, 1), start=0.2, high=1.0, link=LOGIT)


@step
def _inflate(y: Floats, size: int, parameters: Floats, out: Floats) -> None:
    """Mix extra zeros into a count's results.

    A zero is a count with chance c. With s and w the count's score and weight, its curvature is
    c (w - (1 - c) s^2), which can be negative; c w^2 / (w + (1 - c) s^2) is close, and cannot.
    """
    for i in range(size):
        zi = in_row(parameters, len(parameters) - 1, i)
        density, score, weight = out[DENSITY, i] + log1p(-zi), out[SCORE, i], out[WEIGHT, i]
        counted = exp(density)
        chance = counted / (zi + counted)
        softened = chance * weight * weight / (weight + (1 - chance) * score * score)
        softened = softened if softened > LEAST_WEIGHT else LEAST_WEIGHT
        out[DENSITY, i] = log(zi + counted) if y[i] == 0 else density
        out[SCORE, i] = chance * score if y[i] == 0 else score
        out[WEIGHT, i] = softened if y[i] == 0 else weight


@callback
def _poisson(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats) -> None:
    poisson_kernel(rows, first, eta, own, out)
    _inflate(rows.y[first:], eta.size, own, out)


@callback
def _negative_binomial(
    rows: Observations, first: int, eta: Floats, own: Floats, out: Floats
) -> None:
    negative_binomial_kernel(rows, first, eta, own, out)
    _inflate(rows.y[first:], eta.size, own, out)


def _inflated(counts: Family, kernel: Kernel) -> Family:
    """The family with the parameters of `counts`, and then zi."""

    def mean(eta: Floats, own: Values, rows: Observations) -> Floats:
        return (1 - own["zi"]) * counts.mean(eta, own, rows)

    def variance(eta: Floats, own: Values, rows: Observations) -> Floats:
        zi = own["zi"]
        between = zi * counts.mean(eta, own, rows) ** 2
        return (1 - zi) * (counts.variance(eta, own, rows) + between)

    def draw(rng: np.random.Generator, eta: Floats, own: Values, rows: Observations) -> Floats:
        drawn = counts.draw(rng, eta, own, rows)
        return np.where(rng.random(eta.shape) < own["zi"], 0.0, drawn)

    def start(rows: Observations) -> Floats:
        # Among large counts a zero is an extra one, and says nothing about eta.
        scores, counted = counts.start(rows), rows.y > 0
        typical = scores[counted].mean() if counted.any() else -np.inf
        return np.where(counted, scores, np.maximum(scores, typical - 1))

    def rival_starts(rows: Observations, _: Floats, fixed: Floats, slopes: Floats) -> list[Start]:
        # The zeros may be small counts after all, and a far-out row's an extra one.
        counted = Start(counts.start(rows), parameters={"zi": 0.02})
        return [counted, *without_leverage(start(rows), fixed, slopes)]

    return replace(
        counts,
        name=f"zero_inflated_{counts.name}",
        kernel=kernel,
        mean=mean,
        variance=variance,
        draw=draw,
        start=start,
        rival_starts=rival_starts,
        parameters=(*counts.parameters, _ZI),
    )


FAMILIES = (_inflated(POISSON, _poisson), _inflated(NEGATIVE_BINOMIAL, _negative_binomial))
