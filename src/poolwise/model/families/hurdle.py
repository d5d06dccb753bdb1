"""y is 0 with probability hu, and otherwise comes from a family that has no zeros.

The inflated beta families are hurdles too, since a beta is never 0 or 1.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from poolwise.jit.compile import callback, step
from poolwise.jit.pointers import in_row
from poolwise.model.families import beta, gamma, lognormal
from poolwise.model.families.atoms import ZI, add_zeros, covers, mix, with_atoms, with_zeros
from poolwise.model.families.counts import count_rules
from poolwise.model.families.truncated_counts import (
    TRUNCATED_NEGATIVE_BINOMIAL,
    TRUNCATED_POISSON,
    negative_binomial_above_zero,
    poisson_above_zero,
)
from poolwise.model.family import DENSITY, LEAST_WEIGHT, SCORE, WEIGHT, Family, Hurdle, Kernel, Rule
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Bools, Floats

_HU, _ZOI = replace(ZI, name="hu"), replace(ZI, name="zoi")
_COI = replace(ZI, name="coi", start=0.5)
_GAMMA, _LOGNORMAL, _BETA = gamma.FAMILIES[0], lognormal.FAMILIES[0], beta.FAMILIES[0]
_gamma_kernel, _lognormal_kernel, _beta_kernel = _GAMMA.kernel, _LOGNORMAL.kernel, _BETA.kernel


@step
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
def _add_hurdle(
    rows: Observations, first: int, size: int, own: Floats, top: float, out: Floats
) -> None:
    _confine(rows, first, size, top, out)
    add_zeros(rows, first, size, own, out)


@callback
def _poisson(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats) -> None:
    poisson_above_zero(rows, first, eta, own, out)
    _add_hurdle(rows, first, eta.size, own, math.inf, out)


@callback
def _negative_binomial(
    rows: Observations, first: int, eta: Floats, own: Floats, out: Floats
) -> None:
    negative_binomial_above_zero(rows, first, eta, own, out)
    _add_hurdle(rows, first, eta.size, own, math.inf, out)


@callback
def _gamma(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats) -> None:
    _gamma_kernel(rows, first, eta, own, out)
    _add_hurdle(rows, first, eta.size, own, math.inf, out)


@callback
def _lognormal(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats) -> None:
    _lognormal_kernel(rows, first, eta, own, out)
    _add_hurdle(rows, first, eta.size, own, math.inf, out)


@callback
def _zero_beta(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats) -> None:
    _beta_kernel(rows, first, eta, own, out)
    _add_hurdle(rows, first, eta.size, own, 1.0, out)


@callback
def _zero_one_beta(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats) -> None:
    _beta_kernel(rows, first, eta, own, out)
    _confine(rows, first, eta.size, 1.0, out)
    y, sides = rows.y[first:], rows.censoring[first:]
    for i in range(eta.size):
        zoi, coi = in_row(own, 1, i), in_row(own, 2, i)
        zeros = 1 - coi if covers(y[i], sides[i], 0.0) else 0.0
        mix(out, i, zoi, zoi * (zeros + (coi if covers(y[i], sides[i], 1.0) else 0.0)))


def _hurdle(
    name: str,
    kernel: Kernel,
    beyond: Family,
    rules: Callable[[Observations], Iterator[Rule]],
    ratio: str,
    mixed: Family | None = None,
    top: float = math.inf,
) -> Family:
    """`beyond` is the family of the rows that cross, and `mixed` the same with its atoms."""
    mixed = mixed or with_zeros(beyond, _HU)

    def crossed(rows: Observations) -> Bools:
        return (rows.y > 0) & (rows.y < top)

    def filled(function: Callable[[Observations], Floats], rows: Observations) -> Floats:
        found, inside = np.zeros(rows.y.size), crossed(rows)
        found[inside] = function(rows.take(np.flatnonzero(inside)))
        return found

    def start(rows: Observations) -> Floats:
        scores, weights = filled(beyond.start, rows), rows.weights * crossed(rows)
        return np.where(crossed(rows), scores, weights @ scores / (weights.sum() or 1.0))

    share, least = mixed.parameters[len(beyond.parameters)].name, float(beyond.response == "count")
    return replace(
        mixed,
        name=name,
        kernel=kernel,
        constant=lambda rows: filled(beyond.constant, rows),
        start=start,
        rules=rules,
        ratio=ratio,
        hurdle=Hurdle(share, beyond.mean, crossed, least),
    )


def _amount_rules(rows: Observations) -> Iterator[Rule]:
    yield Rule(rows.y < 0, "a response that is not negative")


def _zero_beta_rules(rows: Observations) -> Iterator[Rule]:
    yield from _proportion_rules(rows)
    yield Rule(rows.y == 1, "proportions below 1, unlike zero_one_inflated_beta")


def _proportion_rules(rows: Observations) -> Iterator[Rule]:
    yield Rule((rows.y < 0) | (rows.y > 1), "proportions from 0 to 1")


_LATENT_RATE = "rate ratio before truncation"
FAMILIES = (
    _hurdle("hurdle_poisson", _poisson, TRUNCATED_POISSON, count_rules, _LATENT_RATE),
    _hurdle(
        "hurdle_negative_binomial",
        _negative_binomial,
        TRUNCATED_NEGATIVE_BINOMIAL,
        count_rules,
        _LATENT_RATE,
    ),
    _hurdle("hurdle_gamma", _gamma, _GAMMA, _amount_rules, "mean ratio above zero"),
    _hurdle("hurdle_lognormal", _lognormal, _LOGNORMAL, _amount_rules, "median ratio above zero"),
    _hurdle(
        "zero_inflated_beta",
        _zero_beta,
        _BETA,
        _zero_beta_rules,
        "odds ratio above zero",
        with_zeros(_BETA, ZI),
        top=1.0,
    ),
    _hurdle(
        "zero_one_inflated_beta",
        _zero_one_beta,
        _BETA,
        _proportion_rules,
        "odds ratio between 0 and 1",
        with_atoms(_BETA, (_ZOI, _COI), lambda own: own["coi"]),
        top=1.0,
    ),
)
