"""P(y = k) is proportional to exp(eta_k), with eta_0 = 0 for the baseline.

eta is category 1's predictor, and the parameters are those of categories 2, 3, ...
"""

import math

import numpy as np

from poolwise.jit.compile import callback
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import exp, log
from poolwise.model.families.shared import category_rules
from poolwise.model.family import (
    DENSITY,
    FURTHER_SCORES,
    LEAST_WEIGHT,
    SCORE,
    WEIGHT,
    Family,
    FamilyParameter,
    Values,
)
from poolwise.model.links import IDENTITY, LOGIT
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError


@callback
def _kernel(rows: Observations, first: int, eta: Floats, further: Floats, out: Floats) -> None:
    """Until the last loop, the rows of `out` hold the observed category's predictor, the largest
    predictor, and the sum of exp(predictor - largest) over all categories but 1."""
    y = rows.y[first:]
    for i in range(eta.size):
        out[DENSITY, i] = 0.0 if y[i] == 0 else eta[i] if y[i] == 1 else math.nan
        out[SCORE, i] = eta[i] if eta[i] > 0 else 0.0
    for k in range(len(further)):
        for i in range(eta.size):
            own = in_row(further, k, i)
            out[DENSITY, i] = own if y[i] == k + 2 else out[DENSITY, i]
            out[SCORE, i] = own if own > out[SCORE, i] else out[SCORE, i]
    for i in range(eta.size):
        out[WEIGHT, i] = exp(-out[SCORE, i])
    for k in range(len(further)):
        for i in range(eta.size):
            out[WEIGHT, i] += exp(in_row(further, k, i) - out[SCORE, i])
    for k in range(len(out) - FURTHER_SCORES):
        for i in range(eta.size):
            total = exp(eta[i] - out[SCORE, i]) + out[WEIGHT, i]
            chance = exp(in_row(further, k, i) - out[SCORE, i]) / total
            out[FURTHER_SCORES + k, i] = (1.0 if y[i] == k + 2 else 0.0) - chance
    for i in range(eta.size):
        own, others = exp(eta[i] - out[SCORE, i]), out[WEIGHT, i]
        share = 1 / (own + others)
        out[DENSITY, i] = (out[DENSITY, i] - out[SCORE, i]) + log(share)
        out[SCORE, i] = (others if y[i] == 1 else -own) * share
        out[WEIGHT, i] = own * share * others * share + LEAST_WEIGHT


def _further(categories: int) -> tuple[FamilyParameter, ...]:
    return tuple(
        FamilyParameter(f"eta[{k}]", start=0.0, low=-math.inf, link=IDENTITY, is_mean=True)
        for k in range(2, categories)
    )


def _probabilities(eta: Floats, further: Values) -> Floats:
    chances = np.array(np.broadcast_arrays(0.0, eta, *further.values()))
    chances -= chances.max(axis=0)
    np.exp(chances, out=chances)
    chances /= chances.sum(axis=0)
    return np.moveaxis(chances, 0, -1)


def _information(eta: Floats, further: Values) -> Floats:
    chances = _probabilities(eta, further).T[1:]
    return np.asarray(chances * (np.eye(len(chances))[..., None] - chances[:, None]))


def _draw(rng: np.random.Generator, eta: Floats, further: Values, _: Observations) -> Floats:
    below = _probabilities(eta, further)[..., :-1].cumsum(axis=-1)
    return np.asarray((rng.random((*below.shape[:-1], 1)) > below).sum(axis=-1), np.float64)


def _refuse_moments(eta: Floats, further: Values, rows: Observations) -> Floats:
    raise InputError(
        "Categories with no order have no mean or variance. Ask for each one's probability."
    )


FAMILIES = (
    Family(
        name="categorical",
        link=LOGIT,
        kernel=_kernel,
        constant=lambda rows: np.zeros(rows.y.size),
        mean=_refuse_moments,
        variance=_refuse_moments,
        draw=_draw,
        start=lambda rows: np.log((0.5 + (rows.y == 1)) / (0.5 + (rows.y == 0))),
        rules=category_rules,
        response="categorical",
        ratio="odds ratio",
        information=_information,
        per_category=_further,
        probabilities=_probabilities,
        follows_link=False,
    ),
)
