"""Poisson and negative binomial counts, given that they are above zero.

exp(eta) stays the mean before truncation, and t = -log P(0). The kernels' results mean nothing
where y < 1.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from poolwise.jit.compile import elementwise, step
from poolwise.jit.pointers import in_row
from poolwise.jit.vectormath import exp, expm1, log, log1p
from poolwise.model.families.atoms import followed_by
from poolwise.model.families.censoring import rows_to_search
from poolwise.model.families.counts import draw_counts
from poolwise.model.families.negative_binomial import NEGATIVE_BINOMIAL
from poolwise.model.families.poisson import POISSON
from poolwise.model.family import DENSITY, LEAST_WEIGHT, SCORE, WEIGHT, Family, Kernel, Values
from poolwise.model.links import LOG
from poolwise.model.observations import LEFT, OBSERVED, RIGHT, Observations
from poolwise.runtime.arrays import Floats

_LEAST_ETA = -600.0  # every count is 1 long before this


@elementwise
def _zero(eta: float, dispersion: float) -> tuple[float, float, float]:
    """The mean, t, and P(y > 0), where the dispersion is 1 / shape."""
    mean = exp(eta)
    t = log1p(mean * dispersion) / dispersion if dispersion > 0 else mean
    return mean, t, -expm1(-t) if t > 0 else math.nan


@elementwise
def _truncate(out: Floats, i: int, y: float, eta: float, dispersion: float) -> None:
    """Divide an observed count's probability by P(y > 0), which raises its mean by `gain`.

    The weight is Fisher's, leaning with y as the curvature does before truncation.
    """
    mean, t, crossing = _zero(eta, dispersion)
    gain, share = mean * exp(-t) / crossing, 1 / (1 + mean * dispersion)
    rise = mean * (1 + dispersion)
    spread = 1 - gain * share if rise > 1e-6 else 0.5 * rise
    lean = (1 + y * dispersion) / (1 + (mean + gain) * dispersion)
    out[DENSITY, i] -= log(crossing)
    out[SCORE, i] -= share * gain
    out[WEIGHT, i] = (mean + gain) * share * spread * lean


@step
def _truncate_tail(out: Floats, i: int, side: int, eta: float, dispersion: float) -> None:
    """P(0) leaves a left tail, and then either tail is divided by P(y > 0)."""
    mean, t, crossing = _zero(eta, dispersion)
    share = 1 / (1 + mean * dispersion)
    fall = mean * share  # the slope of t, whose own slope is fall * share
    if side == LEFT:
        kept = -math.expm1(-t - out[DENSITY, i])
        odds, gap = (1 - kept) / kept, out[SCORE, i] + fall
        out[DENSITY, i] += math.log(kept)
        out[SCORE, i] += odds * gap
        out[WEIGHT, i] += odds * (out[WEIGHT, i] - fall * share + gap * gap / kept)
    pull = fall * math.exp(-t) / crossing
    curvature = out[WEIGHT, i] + pull * (share - fall - pull)
    out[DENSITY, i] -= math.log(crossing)
    out[SCORE, i] -= pull
    out[WEIGHT, i] = curvature if curvature > LEAST_WEIGHT else LEAST_WEIGHT


@elementwise
def _dispersion(parameters: Floats, has_shape: bool, i: int) -> float:
    return 1 / in_row(parameters, 0, i) if has_shape else 0.0


@elementwise
def _truncate_all(
    rows: Observations, first: int, eta: Floats, own: Floats, has_shape: bool, out: Floats
) -> None:
    y, sides = rows.y[first:], rows.censoring[first:]
    censored = rows_to_search(sides, eta.size)
    for i in range(eta.size - censored):
        _truncate(out, i, y[i], eta[i], _dispersion(own, has_shape, i))
    for i in range(censored):
        if sides[i] == OBSERVED:
            _truncate(out, i, y[i], eta[i], _dispersion(own, has_shape, i))
        elif sides[i] == RIGHT or out[DENSITY, i] > -700:  # beyond that, P(0) is lost in rounding
            _truncate_tail(out, i, sides[i], eta[i], _dispersion(own, has_shape, i))


@step
def _poisson(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats) -> None:
    _truncate_all(rows, first, eta, own, False, out)


@step
def _negative_binomial(
    rows: Observations, first: int, eta: Floats, own: Floats, out: Floats
) -> None:
    _truncate_all(rows, first, eta, own, True, out)


def _truncated(
    counts: Family,
    truncation: Kernel,
    exposure: Callable[[Floats, Values], Floats],
    later_mean: Callable[[np.random.Generator, Floats, Values], Floats],
) -> Family:
    """`exposure` gives t from the mean. A draw is the first event, which comes before t, and a
    Poisson number of others, whose mean `later_mean` draws from what is left of t."""

    def before(eta: Floats, own: Values) -> tuple[Floats, Floats]:
        rate = LOG.inverse(np.maximum(eta, _LEAST_ETA))
        return rate, exposure(rate, own)

    def mean(eta: Floats, own: Values, _: Observations) -> Floats:
        rate, t = before(eta, own)
        return np.asarray(rate / -np.expm1(-t))

    def variance(eta: Floats, own: Values, rows: Observations) -> Floats:
        rate, t = before(eta, own)
        crossing = -np.expm1(-t)
        whole = counts.variance(np.log(rate), own, rows) / crossing
        return np.maximum(whole - np.exp(-t) * (rate / crossing) ** 2, 0)

    def draw(rng: np.random.Generator, eta: Floats, own: Values, _: Observations) -> Floats:
        t = before(eta, own)[1]
        left = np.maximum(t + np.log1p(rng.random(t.shape) * np.expm1(-t)), 0)
        return 1 + draw_counts(rng, later_mean(rng, left, own))

    return replace(
        counts,
        kernel=followed_by(counts.kernel, truncation),
        mean=mean,
        variance=variance,
        draw=draw,
        start=lambda rows: np.log(rows.y - 0.5),
        follows_link=False,
    )


TRUNCATED_POISSON = _truncated(
    POISSON, _poisson, lambda mean, own: mean, lambda rng, left, own: left
)
TRUNCATED_NEGATIVE_BINOMIAL = _truncated(
    NEGATIVE_BINOMIAL,
    _negative_binomial,
    lambda mean, own: own["shape"] * np.log1p(mean / own["shape"]),
    lambda rng, left, own: rng.gamma(own["shape"] + 1, np.expm1(left / own["shape"])),
)
