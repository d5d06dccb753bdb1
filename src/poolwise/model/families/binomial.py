"""y ~ binomial(trials, F(eta)), and its one-trial case, the Bernoulli."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from poolwise.model.families.counts import count_rules, log_factorial
from poolwise.model.family import DENSITY, SCORE, WEIGHT, Family, Kernel, Rule
from poolwise.model.links import CLOGLOG, LOGIT, PROBIT, Link
from poolwise.model.observations import Observations
from poolwise.model.special import normal_tails
from poolwise.runtime.arrays import Floats
from poolwise.runtime.compile import callback
from poolwise.runtime.vectormath import exp, expm1, log, log1p, log1p_unit


@callback
def _logit(rows: Observations, first: int, eta: Floats, _: Floats, out: Floats) -> None:
    y, trials = rows.y[first:], rows.trials[first:]
    # Two short loops overlap better than one long chain of dependent steps.
    for i in range(eta.size):
        out[WEIGHT, i] = exp(-math.fabs(eta[i]))
    for i in range(eta.size):
        odds = out[WEIGHT, i]  # of the less likely outcome
        likely = 1 / (1 + odds)
        rare = odds * likely
        surprises = y[i] - trials[i] if eta[i] > 0 else y[i]
        out[DENSITY, i] = surprises * eta[i] - trials[i] * log1p_unit(odds)
        out[SCORE, i] = surprises + trials[i] * (rare if eta[i] > 0 else -rare)
        out[WEIGHT, i] = trials[i] * rare * likely


@callback
def _probit(rows: Observations, first: int, eta: Floats, _: Floats, out: Floats) -> None:
    y, trials = rows.y[first:], rows.trials[first:]
    for i in range(eta.size):
        below, above, rise, fall = normal_tails(eta[i])
        failures = trials[i] - y[i]
        out[DENSITY, i] = y[i] * below + failures * above
        out[SCORE, i] = y[i] * rise - failures * fall
        out[WEIGHT, i] = y[i] * rise * (rise + eta[i]) + failures * fall * (fall - eta[i])


@callback
def _cloglog(rows: Observations, first: int, eta: Floats, _: Floats, out: Floats) -> None:
    y, trials = rows.y[first:], rows.trials[first:]
    for i in range(eta.size):
        hazard = exp(700.0 if eta[i] > 700 else eta[i])
        survival, chance = exp(-hazard), -expm1(-hazard)
        log_chance = log1p(-survival) if hazard > 1 else log(chance)
        log_chance = eta[i] if eta[i] < -40 else log_chance
        rise = 1.0 if eta[i] < -40 else hazard * survival / chance
        bend = 0.5 * hazard if hazard < 1e-6 else hazard + rise - 1
        failures = trials[i] - y[i]
        out[DENSITY, i] = y[i] * log_chance - failures * hazard
        out[SCORE, i] = y[i] * rise - failures * hazard
        out[WEIGHT, i] = y[i] * rise * bend + failures * hazard


def _constant(rows: Observations) -> Floats:
    return log_factorial(rows.trials) - log_factorial(rows.y) - log_factorial(rows.trials - rows.y)


def _binomial_rules(rows: Observations) -> Iterator[Rule]:
    yield from count_rules(rows)
    yield Rule(rows.trials != np.round(rows.trials), "trials that are whole numbers")
    yield Rule(rows.y > rows.trials, "no more successes than trials")


def _bernoulli_rules(rows: Observations) -> Iterator[Rule]:
    yield Rule((rows.y != 0) & (rows.y != 1), "a response of 0 or 1")


def _binomial(link: Link, kernel: Kernel, ratio: str | None) -> Family:
    def variance(eta: Floats, _: Floats, rows: Observations) -> Floats:
        chance = link.inverse(eta)
        return rows.trials * chance * (1 - chance)

    def draw(rng: np.random.Generator, eta: Floats, _: Floats, rows: Observations) -> Floats:
        if np.all(rows.trials == 1):
            return (rng.random(eta.shape) < link.inverse(eta)).astype(np.float64)
        return rng.binomial(rows.trials.astype(np.int64), link.inverse(eta)).astype(np.float64)

    return Family(
        name="binomial",
        link=link,
        kernel=kernel,
        constant=_constant,
        mean=lambda eta, parameters, rows: rows.trials * link.inverse(eta),
        variance=variance,
        draw=draw,
        start=lambda rows: link.forward((rows.y + 0.5) / (rows.trials + 1)),
        rules=_binomial_rules,
        response="count",
        additions=frozenset({"trials"}),
        ratio=ratio,
    )


_BINOMIAL = (
    _binomial(LOGIT, _logit, "odds ratio"),
    _binomial(PROBIT, _probit, None),
    _binomial(CLOGLOG, _cloglog, "hazard ratio"),
)
_BERNOULLI = tuple(
    replace(
        family, name="bernoulli", rules=_bernoulli_rules, response="binary", additions=frozenset()
    )
    for family in _BINOMIAL
)
FAMILIES = (*_BERNOULLI, *_BINOMIAL)
