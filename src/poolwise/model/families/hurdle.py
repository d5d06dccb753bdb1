"""y is 0 with probability hu, and otherwise comes from a family that has no zeros.

The inflated beta families are hurdles too, since a beta is never 0 or 1.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from poolwise.jit.compile import elementwise, step
from poolwise.model.families import beta, gamma, lognormal
from poolwise.model.families.atoms import ZI, covers, followed_by, with_atoms
from poolwise.model.families.counts import count_rules
from poolwise.model.families.truncated_counts import (
    TRUNCATED_NEGATIVE_BINOMIAL,
    TRUNCATED_POISSON,
)
from poolwise.model.family import (
    DENSITY,
    LEAST_WEIGHT,
    SCORE,
    WEIGHT,
    Family,
    FamilyParameter,
    Hurdle,
    Rule,
)
from poolwise.model.links import LOGIT
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Bools, Floats

_HU, _ZOI = replace(ZI, name="hu"), replace(ZI, name="zoi")
_COI = replace(ZI, name="coi", start=0.5)


@elementwise
def _confine(rows: Observations, first: int, size: int, top: float, out: Floats) -> None:
    """The family lies strictly between 0 and `top`, so a row outside covers all of it or none."""
    y, sides = rows.y[first:], rows.censoring[first:]
    for i in range(size):
        outside = (y[i] <= 0) | (y[i] >= top)
        density = 0.0 if covers(y[i], sides[i], 0.5) else -math.inf
        out[DENSITY, i] = density if outside else out[DENSITY, i]
        out[SCORE, i] = 0.0 if outside else out[SCORE, i]
        out[WEIGHT, i] = LEAST_WEIGHT if outside else out[WEIGHT, i]


@step
def _positive(rows: Observations, first: int, eta: Floats, _: Floats, out: Floats) -> None:
    _confine(rows, first, eta.size, math.inf, out)


@step
def _proportion(rows: Observations, first: int, eta: Floats, _: Floats, out: Floats) -> None:
    _confine(rows, first, eta.size, 1.0, out)


def _hurdle(
    beyond: Family,
    rules: Callable[[Observations], Iterator[Rule]],
    ratio: str,
    added: tuple[FamilyParameter, ...] = (_HU,),
    kind: str = "hurdle",
) -> Family:
    """`beyond` is the family of the rows that cross."""
    top, confine = (1.0, _proportion) if beyond.link is LOGIT else (math.inf, _positive)

    def crossed(rows: Observations) -> Bools:
        return (rows.y > 0) & (rows.y < top)

    def filled(function: Callable[[Observations], Floats], rows: Observations) -> Floats:
        found, inside = np.zeros(rows.y.size), crossed(rows)
        found[inside] = function(rows.take(np.flatnonzero(inside)))
        return found

    def start(rows: Observations) -> Floats:
        scores, weights = filled(beyond.start, rows), rows.weights * crossed(rows)
        return np.where(crossed(rows), scores, weights @ scores / (weights.sum() or 1.0))

    return replace(
        with_atoms(replace(beyond, kernel=followed_by(beyond.kernel, confine)), *added),
        name=f"{kind}_{beyond.name}",
        constant=lambda rows: filled(beyond.constant, rows),
        start=start,
        rules=rules,
        ratio=ratio,
        hurdle=Hurdle(added[0].name, beyond.mean, crossed, float(beyond.response == "count")),
    )


def _amount_rules(rows: Observations) -> Iterator[Rule]:
    yield Rule(rows.y < 0, "a response that is not negative")


def _zero_beta_rules(rows: Observations) -> Iterator[Rule]:
    yield from _proportion_rules(rows)
    yield Rule(rows.y == 1, "proportions below 1, unlike zero_one_inflated_beta")


def _proportion_rules(rows: Observations) -> Iterator[Rule]:
    yield Rule((rows.y < 0) | (rows.y > 1), "proportions from 0 to 1")


_BETA = beta.FAMILIES[0]
FAMILIES = (
    _hurdle(TRUNCATED_POISSON, count_rules, "rate ratio before truncation"),
    _hurdle(TRUNCATED_NEGATIVE_BINOMIAL, count_rules, "rate ratio before truncation"),
    _hurdle(gamma.FAMILIES[0], _amount_rules, "mean ratio above zero"),
    _hurdle(lognormal.FAMILIES[0], _amount_rules, "median ratio above zero"),
    _hurdle(_BETA, _zero_beta_rules, "odds ratio above zero", (ZI,), "zero_inflated"),
    _hurdle(
        _BETA, _proportion_rules, "odds ratio between 0 and 1", (_ZOI, _COI), "zero_one_inflated"
    ),
)
