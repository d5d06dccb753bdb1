"""P(y <= k) = F(threshold[k] - eta), for categories k = 0, 1, ..."""

import math

import numpy as np

from poolwise.jit.compile import callback, step
from poolwise.jit.vectormath import exp, log
from poolwise.model import names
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
from poolwise.model.observations import Observations
from poolwise.model.parameters import Role
from poolwise.model.special import LOG_ROOT_TWO_PI, mills_ratio
from poolwise.runtime.arrays import Floats

_FAR = 1e100  # the outer thresholds: infinity would turn products with zero into NaN


@step
def _set_bounds(y: Floats, size: int, thresholds: Floats, out: Floats) -> None:
    """Put each row's lower threshold in out[SCORE], and its upper one in out[WEIGHT].

    Both are NaN for a category that does not exist, and if the thresholds are out of order.
    """
    last = thresholds.size
    ordered = last > 0
    for k in range(1, last):
        ordered &= thresholds[k - 1] < thresholds[k]
    for i in range(size if ordered else 0):
        # Indices are clamped, not branched on: a row's category is unpredictable.
        k = min(max(int(y[i] if y[i] > 0 else 0.0), 0), last)
        out[SCORE, i] = thresholds[np.uint64(max(k - 1, 0))]
        out[WEIGHT, i] = thresholds[np.uint64(min(k, last - 1))]
    for i in range(size):
        valid = ordered & (y[i] >= 0) & (y[i] <= last)
        lower, upper = out[SCORE, i], out[WEIGHT, i]
        out[SCORE, i] = (lower if y[i] > 0 else -_FAR) if valid else math.nan
        out[WEIGHT, i] = (upper if y[i] < last else _FAR) if valid else math.nan


@callback
def _logit(rows: Observations, first: int, eta: Floats, thresholds: Floats, out: Floats) -> None:
    """With a and b a row's thresholds less eta, F(b) - F(a) = F(b) F(-a) (1 - e^(a - b))."""
    y = rows.y[first:]
    _set_bounds(y, eta.size, thresholds, out)
    for i in range(eta.size):
        a, b = out[SCORE, i] - eta[i], out[WEIGHT, i] - eta[i]
        out[DENSITY, i] = (b if b < 0 else 0.0) - (a if a > 0 else 0.0)
        out[SCORE, i] = math.copysign(exp(-math.fabs(a)), a)
        out[WEIGHT, i] = math.copysign(exp(-math.fabs(b)), b)
    for k in range(1, thresholds.size):
        log_gap = math.log(-math.expm1(thresholds[k - 1] - thresholds[k]))
        for i in range(eta.size):
            out[DENSITY, i] += log_gap if y[i] == k else 0.0
    for i in range(eta.size):
        a_sign, b_sign = math.copysign(1.0, out[SCORE, i]), math.copysign(1.0, out[WEIGHT, i])
        odds_a, odds_b = math.fabs(out[SCORE, i]), math.fabs(out[WEIGHT, i])
        both = 1 / ((1 + odds_a) * (1 + odds_b))
        likely_a, likely_b = both * (1 + odds_b), both * (1 + odds_a)
        rare_a, rare_b = odds_a * likely_a, odds_b * likely_b
        out[DENSITY, i] += log(both)
        out[SCORE, i] = (likely_a if a_sign > 0 else rare_a) - (likely_b if b_sign < 0 else rare_b)
        out[WEIGHT, i] = rare_a * likely_a + rare_b * likely_b + LEAST_WEIGHT


@callback
def _probit(rows: Observations, first: int, eta: Floats, thresholds: Floats, out: Floats) -> None:
    """Reflect a row's interval so that it runs from `near` up to `far`, with far >= |near|.

    Its probability is then a difference of upper tails, in units of the density at `near`.
    """
    _set_bounds(rows.y[first:], eta.size, thresholds, out)
    for i in range(eta.size):
        a, b = out[SCORE, i] - eta[i], out[WEIGHT, i] - eta[i]
        out[DENSITY, i] = 1.0 if a + b > 0 else -1.0
        out[SCORE, i], out[WEIGHT, i] = (a, b) if a + b > 0 else (-b, -a)
    for i in range(eta.size):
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


def _thresholds(categories: int) -> tuple[FamilyParameter, ...]:
    numbered = map(names.threshold, range(1, categories))
    return tuple(FamilyParameter(name, low=-math.inf, role=Role.THRESHOLD) for name in numbered)


def _ordinal(link: Link, kernel: Kernel, ratio: str | None) -> Family:
    def probabilities(eta: Floats, thresholds: Values) -> Floats:
        # With the rows' axis ahead of the categories' in memory, NumPy's inner loops are long.
        bounds = np.array([(cut - eta).T for cut in thresholds.values()]).T
        # F less 1 where F is near 1, so that small probabilities keep their digits.
        above = bounds > 0
        tails = link.inverse(-np.abs(bounds))
        signed = np.where(above, -tails, tails)
        chances = np.empty_like(bounds, shape=(*bounds.shape[:-1], bounds.shape[-1] + 1))
        chances[..., 0] = signed[..., 0] + above[..., 0]
        np.add(np.diff(signed), np.diff(above), out=chances[..., 1:-1])
        chances[..., -1] = ~above[..., -1] - signed[..., -1]
        return chances

    def mean(eta: Floats, thresholds: Values, _: Observations) -> Floats:
        total = np.ones(eta.shape)
        for threshold in thresholds.values():
            total += link.inverse(eta - threshold)
        return total

    def variance(eta: Floats, thresholds: Values, rows: Observations) -> Floats:
        gaps = np.arange(1, len(thresholds) + 2) - mean(eta, thresholds, rows)[..., None]
        return np.asarray(np.sum(probabilities(eta, thresholds) * gaps**2, axis=-1))

    def draw(rng: np.random.Generator, eta: Floats, thresholds: Values, _: Observations) -> Floats:
        latent = eta + link.forward(rng.random(eta.shape))
        category = np.zeros(eta.shape)
        for threshold in thresholds.values():
            category += latent > threshold
        return category

    def start(rows: Observations) -> Floats:
        """The quantile of F at the middle of each category's share of the rows."""
        category = np.unique(rows.y, return_inverse=True)[1]
        counts = np.bincount(category, rows.weights) + 0.5
        scores = link.forward((np.cumsum(counts) - counts / 2) / counts.sum())[category]
        return np.asarray(scores - np.average(scores, weights=rows.weights))

    return Family(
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
        ratio=ratio,
        per_category=_thresholds,
        probabilities=probabilities,
    )


FAMILIES = (_ordinal(LOGIT, _logit, "odds ratio"), _ordinal(PROBIT, _probit, None))
