"""y ~ binomial(trials, F(eta)), and its one-trial case, the Bernoulli."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from poolwise.jit.compile import callback, step
from poolwise.jit.structs import part
from poolwise.jit.vectormath import exp, expm1, log, log1p_unit, log_near_one, sum_of_logs
from poolwise.model.conversions import through_link
from poolwise.model.families.censoring import censor_by_beta, with_tails
from poolwise.model.families.counts import count_rules, log_factorial
from poolwise.model.families.shared import where_observed
from poolwise.model.family import (
    DENSITY,
    LEAST_WEIGHT,
    SCORE,
    UNCENSORED,
    WEIGHT,
    Family,
    Kernel,
    Rule,
    Values,
)
from poolwise.model.links import CLOGLOG, FOR_SHARES, LOGIT, PROBIT, Link
from poolwise.model.observations import LEFT, Observations
from poolwise.model.special import LOG_ROOT_TWO_PI, mills_ratio
from poolwise.runtime.arrays import Floats


@callback
def _logit(rows: Observations, first: int, eta: Floats, _: Floats, out: Floats) -> None:
    y, trials = rows.y[first:], rows.trials[first:]
    # Short loops overlap better than one long chain of dependent steps.
    for i in range(eta.size):
        out[WEIGHT, i] = exp(-math.fabs(eta[i]))
    for i in range(eta.size):
        out[DENSITY, i] = log1p_unit(out[WEIGHT, i])
    for i in range(eta.size):
        odds = out[WEIGHT, i]  # of the less likely outcome
        likely = 1 / (1 + odds)
        rare = odds * likely
        surprises = y[i] - trials[i] if eta[i] > 0 else y[i]
        out[DENSITY, i] = surprises * eta[i] - trials[i] * out[DENSITY, i]
        out[SCORE, i] = surprises + trials[i] * (rare if eta[i] > 0 else -rare)
        out[WEIGHT, i] = trials[i] * rare * likely


@callback
def _pooled_logit(rows: Observations, first: int, eta: Floats, _: Floats, out: Floats) -> None:
    """For single trials. All rows share one logarithm."""
    y = rows.y[first:]
    for i in range(eta.size):
        out[DENSITY, i] = exp(-math.fabs(eta[i]))
        out[SCORE, i] = 1 + out[DENSITY, i]
    logarithm = sum_of_logs(part(out[SCORE], 0, eta.size))
    for i in range(eta.size):
        likely = 1 / out[SCORE, i]
        rare = out[DENSITY, i] * likely
        surprises = y[i] - 1 if eta[i] > 0 else y[i]
        out[DENSITY, i] = surprises * eta[i]
        out[SCORE, i] = surprises + (rare if eta[i] > 0 else -rare)
        out[WEIGHT, i] = rare * likely
    out[DENSITY, 0] -= logarithm


@callback
def _probit(rows: Observations, first: int, eta: Floats, _: Floats, out: Floats) -> None:
    y, trials = rows.y[first:], rows.trials[first:]
    for i in range(eta.size):
        out[SCORE, i] = mills_ratio(math.fabs(eta[i]))
    for i in range(eta.size):
        out[WEIGHT, i] = exp(-0.5 * eta[i] * eta[i] - LOG_ROOT_TWO_PI)
    for i in range(eta.size):
        rare = trials[i] - y[i] if eta[i] > 0 else y[i]  # how often the less likely outcome came
        log_rare = log(out[SCORE, i]) - 0.5 * eta[i] * eta[i] - LOG_ROOT_TWO_PI
        log_likely = -log1p_unit(1 / (1 / (out[SCORE, i] * out[WEIGHT, i]) - 1))
        out[DENSITY, i] = rare * log_rare + (trials[i] - rare) * log_likely
    for i in range(eta.size):
        rare, distance = trials[i] - y[i] if eta[i] > 0 else y[i], math.fabs(eta[i])
        # The normal density over the probability of each outcome
        over_rare = 1 / out[SCORE, i]
        over_likely = out[WEIGHT, i] / (1 - out[SCORE, i] * out[WEIGHT, i])
        inward, outward = rare * over_rare, (trials[i] - rare) * over_likely
        out[SCORE, i] = outward - inward if eta[i] > 0 else inward - outward
        out[WEIGHT, i] = inward * (over_rare - distance) + outward * (over_likely + distance)


@callback
def _cloglog(rows: Observations, first: int, eta: Floats, _: Floats, out: Floats) -> None:
    y, trials = rows.y[first:], rows.trials[first:]
    for i in range(eta.size):
        out[WEIGHT, i] = exp(eta[i])
    for i in range(eta.size):
        out[SCORE, i] = exp(-out[WEIGHT, i])
        out[DENSITY, i] = -expm1(-out[WEIGHT, i])
    for i in range(eta.size):
        hazard, survival, chance = out[WEIGHT, i], out[SCORE, i], out[DENSITY, i]
        out[DENSITY, i] = eta[i] if eta[i] < -40 else log_near_one(chance, -survival)
        rise = hazard * survival / chance if survival > 0 else 0.0
        out[SCORE, i] = 1.0 if eta[i] < -40 else rise
    for i in range(eta.size):
        hazard, rise = out[WEIGHT, i], out[SCORE, i]
        bend = 0.5 * hazard if hazard < 1e-6 else hazard + rise - 1
        exposure = (trials[i] - y[i]) * hazard if trials[i] > y[i] else 0.0
        out[DENSITY, i] = y[i] * out[DENSITY, i] - exposure
        out[SCORE, i] = y[i] * rise - exposure
        out[WEIGHT, i] = (y[i] * rise * bend if rise > 0 else 0.0) + exposure


@step
def _tail(rows: Observations, first: int, eta: Floats, _: Floats, out: Floats, i: int) -> None:
    y, trials, side = rows.y[first + i], rows.trials[first + i], rows.censoring[first + i]
    if y < trials:
        censor_by_beta(out, i, side, y + 1, trials - y, eta[i])
    else:
        out[DENSITY, i] = 0.0 if side == LEFT else -math.inf
        out[SCORE, i], out[WEIGHT, i] = 0.0, LEAST_WEIGHT


def _constant(rows: Observations) -> Floats:
    ways = log_factorial(rows.trials) - log_factorial(rows.y) - log_factorial(rows.trials - rows.y)
    return where_observed(rows, ways)


def _binomial_rules(rows: Observations) -> Iterator[Rule]:
    yield from count_rules(rows)
    yield Rule(rows.trials != np.round(rows.trials), "trials that are whole numbers")
    yield Rule(rows.y > rows.trials, "no more successes than trials")


def _bernoulli_rules(rows: Observations) -> Iterator[Rule]:
    yield Rule((rows.y != 0) & (rows.y != 1), "a response of 0 or 1")


def _binomial(link: Link, observed: Kernel, ratio: str | None) -> Family:
    kernel = _WITH_TAILS if link is LOGIT else through_link(_WITH_TAILS, link, LOGIT)
    UNCENSORED[kernel] = observed

    def variance(eta: Floats, _: Values, rows: Observations) -> Floats:
        chance = link.inverse(eta)
        return rows.trials * chance * (1 - chance)

    def draw(rng: np.random.Generator, eta: Floats, _: Values, rows: Observations) -> Floats:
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
        additions=frozenset({"trials", "cens"}),
        links=FOR_SHARES,
        ratio=ratio,
    )


_WITH_TAILS = with_tails(_logit, _tail)
_BINOMIAL = (
    _binomial(LOGIT, _logit, "odds ratio"),
    _binomial(PROBIT, _probit, None),
    _binomial(CLOGLOG, _cloglog, "hazard ratio"),
)
_BERNOULLI = tuple(
    replace(
        family,
        name="bernoulli",
        rules=_bernoulli_rules,
        response="binary",
        additions=frozenset(),
        pooled=_pooled_logit if family.link is LOGIT else None,
    )
    for family in _BINOMIAL
)
FAMILIES = (*_BERNOULLI, *_BINOMIAL)
