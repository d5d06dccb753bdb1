"""y ~ binomial(trials, chance), where the chance is beta with mean logistic(eta).

With p that mean and q = 1 - p, the beta's own parameters are a = shape p and b = shape q.
"""

import math
from dataclasses import replace

import numpy as np

from poolwise.jit.compile import callback, elementwise, step
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import exp, log, log1p
from poolwise.model.families import beta, binomial
from poolwise.model.families.censoring import with_tails
from poolwise.model.families.shared import SHAPE
from poolwise.model.family import DENSITY, LEAST_WEIGHT, SCORE, WEIGHT, Values
from poolwise.model.observations import LEFT, Observations
from poolwise.model.special import digamma_rest, log_gamma_rest
from poolwise.runtime.arrays import Floats

_BETA = beta.FAMILIES[0]
_BINOMIAL = next(family for family in binomial.FAMILIES if family.name == "binomial")


@elementwise
def _rising(x: float, count: float, total: float) -> tuple[float, float, float]:
    """The log of x (x + 1) ... (x + count - 1), plus count (1 - log total), which cancels.

    Then x times its derivative in x, and about -x^2 times the second.
    """
    growth = log1p(count / x)
    rest = log_gamma_rest(x + count) - log_gamma_rest(x)
    slope = x * (growth + (digamma_rest(x + count) - digamma_rest(x)))
    bend = 1 + (count - 1) * (x / (x + 0.5)) * (x / (x + count - 0.5)) if count > 0 else 0.0
    return rest + x * growth + count * log((x + count) / total), slope, bend


@step
def _summed(
    low: float, high: float, trials: float, shape: float, eta: float
) -> tuple[float, float, float]:
    """log P(low <= y <= high) - log P(0), with its score and curvature, one count at a time."""
    p, q = 1 / (1 + math.exp(-eta)), 1 / (1 + math.exp(eta))
    term = score = bend = 0.0  # of count k
    top, total, scores, second = -math.inf, 0.0, 0.0, 0.0
    for k in range(int(high) + 1):
        if k >= low:
            fade, share = (math.exp(top - term), 1.0) if term > top else (1.0, math.exp(term - top))
            top, total = max(top, term), fade * total + share
            scores = fade * scores + share * score
            second = fade * second + share * (score * score + (q - p) * score - bend)
        ups, downs = shape * p + k, shape * q + max(trials - k - 1, 0.0)
        up, down = shape * p * q / ups, shape * p * q / downs
        term += math.log((trials - k) / (k + 1) * ups / downs)
        score, bend = score + up + down, bend + up * up - down * down
    return top + math.log(total), scores / total, (scores / total) ** 2 - second / total


@callback
def _observed(rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats) -> None:
    """The weight is halfway between two estimates of Fisher's information.

    One comes from the variance, and the other from the row's own counts.
    """
    y, trials = rows.y[first:], rows.trials[first:]
    for i in range(eta.size):
        shape, p, q = in_row(parameters, 0, i), 1 / (1 + exp(-eta[i])), 1 / (1 + exp(eta[i]))
        whole = shape + trials[i]
        hits, misses = _rising(shape * p, y[i], whole), _rising(shape * q, trials[i] - y[i], whole)
        out[DENSITY, i] = hits[0] + misses[0] - _rising(shape, trials[i], whole)[0]
        out[SCORE, i] = q * hits[1] - p * misses[1]
        typical = trials[i] * p * q * (shape + 1) / whole
        out[WEIGHT, i] = 0.5 * (typical + q * q * hits[2] + p * p * misses[2])


@step
def _tail(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats, i: int) -> None:
    y, trials, shape = rows.y[first + i], rows.trials[first + i], in_row(own, 0, i)
    low, high = (0.0, min(y, trials)) if rows.censoring[first + i] == LEFT else (y + 1, trials)
    part = _summed(low, high, trials, shape, eta[i])
    every = _summed(0.0, trials, trials, shape, eta[i])
    out[DENSITY, i], out[SCORE, i] = part[0] - every[0], part[1] - every[1]
    out[WEIGHT, i] = max(part[2] - every[2], LEAST_WEIGHT)


def _variance(eta: Floats, own: Values, rows: Observations) -> Floats:
    return rows.trials * (own["shape"] + rows.trials) * _BETA.variance(eta, own, rows)


def _draw(rng: np.random.Generator, eta: Floats, own: Values, rows: Observations) -> Floats:
    chance = _BETA.draw(rng, eta, own, rows)
    return rng.binomial(rows.trials.astype(np.int64), chance).astype(np.float64)


FAMILIES = (
    replace(
        _BINOMIAL,
        name="beta_binomial",
        kernel=with_tails(_observed, _tail),
        variance=_variance,
        draw=_draw,
        parameters=(SHAPE,),
    ),
)
