"""P(y <= k) = F(disc (threshold[k] - eta)), for categories k = 0, 1, ...

Unless disc has a formula it is 1, and no parameter.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from poolwise.jit.compile import callback, elementwise, made_of, step
from poolwise.jit.pointers import in_row
from poolwise.jit.stack import scratch
from poolwise.jit.vectormath import exp, expm1, log
from poolwise.model import names
from poolwise.model.families.censoring import rows_to_search
from poolwise.model.families.shared import category_rules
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
from poolwise.model.links import LOGIT, PROBIT, Link
from poolwise.model.observations import LEFT, RIGHT, Observations
from poolwise.model.parameters import Role
from poolwise.model.special import LOG_ROOT_TWO_PI, mills_ratio
from poolwise.runtime.arrays import Floats

_FAR = 1e304  # the outer thresholds: infinity would turn products with zero into NaN
_DISC = FamilyParameter("disc", sets_unit=True)


@elementwise
def _clamped(index: float, most: int) -> float:
    """Kept out of the loops that look indices up, where it would become an unpredictable branch."""
    index = index if index > 0 else 0.0
    return index if index < most else float(most)


@step
def _set_bounds(
    rows: Observations, first: int, size: int, own: Floats, last: int, out: Floats
) -> None:
    """Put each row's lower threshold in out[SCORE], and its upper one in out[WEIGHT].

    Both are NaN for a category that does not exist, and if the `last` thresholds are out of order.
    """
    y, sides, ordered = rows.y[first:], rows.censoring[first:], last > 0
    for k in range(1, last if size else 0):
        ordered &= in_row(own, k - 1, 0) < in_row(own, k, 0)
    for i in range(size):
        out[SCORE, i], out[WEIGHT, i] = _clamped(y[i] - 1, last - 1), _clamped(y[i], last - 1)
    for i in range(size if ordered else 0):
        out[SCORE, i] = in_row(own, np.uint32(out[SCORE, i]), i)
        out[WEIGHT, i] = in_row(own, np.uint32(out[WEIGHT, i]), i)
    for i in range(size):
        valid = ordered & (y[i] >= 0) & (y[i] <= last)
        lower, upper = out[SCORE, i], out[WEIGHT, i]
        out[SCORE, i] = (lower if y[i] > 0 else -_FAR) if valid else math.nan
        out[WEIGHT, i] = (upper if y[i] < last else _FAR) if valid else math.nan
    for i in range(rows_to_search(sides, size)):
        if sides[i] == LEFT:
            out[SCORE, i] = -_FAR
        elif sides[i] == RIGHT:
            out[SCORE, i], out[WEIGHT, i] = out[WEIGHT, i], _FAR


@step
def _logistic_between(size: int, out: Floats) -> None:
    """F(b) - F(a) = F(b) F(-a) (1 - e^(a - b)). `out` has the last factor's log, a and b."""
    for i in range(size):
        a, b = out[SCORE, i], out[WEIGHT, i]
        out[DENSITY, i] += (b if b < 0 else 0.0) - (a if a > 0 else 0.0)
        out[SCORE, i] = math.copysign(exp(-math.fabs(a)), a)
        out[WEIGHT, i] = math.copysign(exp(-math.fabs(b)), b)
    for i in range(size):
        a_sign, b_sign = math.copysign(1.0, out[SCORE, i]), math.copysign(1.0, out[WEIGHT, i])
        odds_a, odds_b = math.fabs(out[SCORE, i]), math.fabs(out[WEIGHT, i])
        both = 1 / ((1 + odds_a) * (1 + odds_b))
        likely_a, likely_b = both * (1 + odds_b), both * (1 + odds_a)
        rare_a, rare_b = odds_a * likely_a, odds_b * likely_b
        out[DENSITY, i] += log(both)
        out[SCORE, i] = (likely_a if a_sign > 0 else rare_a) - (likely_b if b_sign < 0 else rare_b)
        out[WEIGHT, i] = rare_a * likely_a + rare_b * likely_b + LEAST_WEIGHT


@step
def _normal_between(size: int, out: Floats) -> None:
    """Reflect the interval from a to b so that it runs from `near` up to `far`, with far >= |near|.

    Its probability is then a difference of upper tails, in units of the density at `near`.
    """
    for i in range(size):
        a, b = out[SCORE, i], out[WEIGHT, i]
        out[DENSITY, i] = 1.0 if a + b > 0 else -1.0
        out[SCORE, i], out[WEIGHT, i] = (a, b) if a + b > 0 else (-b, -a)
    for i in range(size):
        sign, near, far = out[DENSITY, i], out[SCORE, i], out[WEIGHT, i]
        fall = exp(-0.5 * (far - near) * (far + near))
        near_tail, far_tail = mills_ratio(math.fabs(near)), fall * mills_ratio(far)
        log_height = -0.5 * near * near - LOG_ROOT_TWO_PI
        height = 1.0 if near > 0 else exp(log_height)
        mass = near_tail - far_tail if near > 0 else 1 - height * (near_tail + far_tail)
        hazard = height / mass
        score = hazard * (1 - fall)
        curvature = score * score + hazard * (far * fall - near)
        out[DENSITY, i] = log(mass) + (log_height if near > 0 else 0.0)
        out[SCORE, i] = sign * score
        out[WEIGHT, i] = curvature if curvature > LEAST_WEIGHT else LEAST_WEIGHT


@callback
def _logit(rows: Observations, first: int, eta: Floats, thresholds: Floats, out: Floats) -> None:
    _set_bounds(rows, first, eta.size, thresholds, thresholds.size, out)
    # A category has one gap for all its rows. Place 0 is for those that are open at one end.
    log_gaps, y = scratch(eta, 1)[0], rows.y[first:]  # room for 256, and the limit is 100
    log_gaps[0] = 0.0
    for k in range(1, thresholds.size):
        log_gaps[k] = log(-expm1(thresholds[k - 1] - thresholds[k]))
    for i in range(eta.size):
        lower, upper, category = out[SCORE, i], out[WEIGHT, i], y[i]
        out[DENSITY, i] = category if upper - lower < _FAR / 2 else 0.0
        out[SCORE, i], out[WEIGHT, i] = lower - eta[i], upper - eta[i]
    for i in range(eta.size):
        out[DENSITY, i] = log_gaps[np.uint32(out[DENSITY, i])]
    _logistic_between(eta.size, out)


@callback
def _probit(rows: Observations, first: int, eta: Floats, thresholds: Floats, out: Floats) -> None:
    _set_bounds(rows, first, eta.size, thresholds, thresholds.size, out)
    for i in range(eta.size):
        out[SCORE, i], out[WEIGHT, i] = out[SCORE, i] - eta[i], out[WEIGHT, i] - eta[i]
    _normal_between(eta.size, out)


def _with_disc(between: Callable[[int, Floats], None]) -> Kernel:
    @callback
    @made_of(between)
    def scaled(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats) -> None:
        last = len(own) - 1
        _set_bounds(rows, first, eta.size, own, last, out)
        for i in range(eta.size):
            disc, lower, upper = in_row(own, last, i), out[SCORE, i], out[WEIGHT, i]
            out[DENSITY, i] = log(-expm1(disc * (lower - upper)))
            out[SCORE, i], out[WEIGHT, i] = disc * (lower - eta[i]), disc * (upper - eta[i])
        between(eta.size, out)
        for i in range(eta.size):
            disc = in_row(own, last, i)
            out[SCORE, i] *= disc
            out[WEIGHT, i] *= disc * disc

    return scaled


def _bounds(eta: Floats, own: Values) -> list[Floats]:
    """The argument of F at each threshold."""
    gaps = [cut - eta for name, cut in own.items() if name != _DISC.name]
    return [own[_DISC.name] * gap for gap in gaps] if _DISC.name in own else gaps


def _thresholds(categories: int) -> tuple[FamilyParameter, ...]:
    numbered = map(names.threshold, range(1, categories))
    return tuple(FamilyParameter(name, low=-math.inf, role=Role.THRESHOLD) for name in numbered)


def _ordinal(link: Link, kernel: Kernel, with_disc: Kernel, ratio: str | None) -> Family:
    def probabilities(eta: Floats, own: Values) -> Floats:
        # With the rows' axis ahead of the categories' in memory, NumPy's inner loops are long.
        bounds = np.array([bound.T for bound in _bounds(eta, own)]).T
        # F less 1 where F is near 1, so that small probabilities keep their digits.
        above = bounds > 0
        tails = link.inverse(-np.abs(bounds))
        signed = np.where(above, -tails, tails)
        chances = np.empty_like(bounds, shape=(*bounds.shape[:-1], bounds.shape[-1] + 1))
        chances[..., 0] = signed[..., 0] + above[..., 0]
        np.add(np.diff(signed), np.diff(above), out=chances[..., 1:-1])
        chances[..., -1] = ~above[..., -1] - signed[..., -1]
        return chances

    def mean(eta: Floats, own: Values, _: Observations) -> Floats:
        total = np.ones(eta.shape)
        for bound in _bounds(eta, own):
            total += link.inverse(-bound)
        return total

    def variance(eta: Floats, own: Values, rows: Observations) -> Floats:
        chances = probabilities(eta, own)
        gaps = np.arange(1, chances.shape[-1] + 1) - mean(eta, own, rows)[..., None]
        return np.asarray(np.sum(chances * gaps**2, axis=-1))

    def draw(rng: np.random.Generator, eta: Floats, own: Values, _: Observations) -> Floats:
        noise = link.forward(rng.random(eta.shape))
        category = np.zeros(eta.shape)
        for bound in _bounds(eta, own):
            category += noise > bound
        return category

    def start(rows: Observations) -> Floats:
        """The quantile of F at the middle of each category's share of the rows."""
        category = np.unique(rows.y, return_inverse=True)[1]
        counts = np.bincount(category, rows.weights) + 0.5
        scores = link.forward((np.cumsum(counts) - counts / 2) / counts.sum())[category]
        return np.asarray(scores - np.average(scores, weights=rows.weights))

    plain = Family(
        name="ordinal",
        link=link,
        kernel=kernel,
        constant=lambda rows: np.zeros(rows.y.size),
        mean=mean,
        variance=variance,
        draw=draw,
        start=start,
        rules=category_rules,
        response="ordered",
        additions=frozenset({"cens"}),
        ratio=ratio,
        per_category=_thresholds,
        probabilities=probabilities,
    )
    # A row's odds ratio would be exp(disc coefficient).
    extended = replace(plain, kernel=with_disc, parameters=(_DISC,), ratio=None, follows_link=False)
    return replace(plain, extended=extended)


FAMILIES = (
    _ordinal(LOGIT, _logit, _with_disc(_logistic_between), "odds ratio"),
    _ordinal(PROBIT, _probit, _with_disc(_normal_between), None),
)
