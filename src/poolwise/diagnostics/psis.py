"""Pareto-smoothed importance sampling (Vehtari and others 2024), for many rows of draws at once."""

import functools
import math
from typing import NamedTuple

import numpy as np

from poolwise.jit.compile import kernel, step
from poolwise.jit.structs import part
from poolwise.jit.vectormath import exp, expm1, lesser, log, log1p
from poolwise.runtime.arrays import Floats

LEAST_DRAWS = 25  # their top fifth is the shortest tail that can be fitted
_SAFE_EXPONENT = 690.0


class LeaveOneOut(NamedTuple):
    """One entry for each row."""

    elpd: Floats  # its log predictive density, given the other rows
    within: Floats  # the same, given all rows
    pareto_k: Floats  # NaN if the largest weights are all equal; infinite if no tail fits them
    heaviest: Floats  # the share of the weight that one draw has, at most


class _Buffers(NamedTuple):
    weights: Floats  # (draw,), of which the largest is 1
    top: Floats  # (1 + tail,): the largest weight outside the tail, and then the tail, ascending
    smoothed: Floats  # (tail,)
    quantiles: Floats  # (tail,): those of the standard exponential
    offsets: Floats  # (grid,): where the fit tries its parameter b
    trials: Floats  # (3, grid)


def reliable_k(draws: int) -> float:
    """The largest Pareto k at which so many draws give an estimate that can be trusted."""
    return min(1 - 1 / math.log10(draws), 0.7)


@functools.lru_cache(4)
def _grids(tail: int) -> tuple[Floats, Floats]:
    grid = 30 + math.isqrt(tail)
    return -np.log1p(-np.arange(0.5, tail) / tail), (1 - np.sqrt(grid / np.arange(0.5, grid))) / 3


def _workspace(draws: int, efficiency: float) -> _Buffers:
    tail = int(3 * math.sqrt(draws / efficiency)) if draws * efficiency > 225 else draws // 5
    tail = min(tail, draws - 1)
    quantiles, offsets = _grids(tail)
    return _Buffers(
        weights=np.empty(draws),
        top=np.empty(tail + 1),
        smoothed=np.empty(tail),
        quantiles=quantiles,
        offsets=offsets,
        trials=np.empty((3, offsets.size)),
    )


def leave_one_out(
    log_likelihood: Floats, efficiency: float = 1.0, scored: Floats | None = None
) -> LeaveOneOut:
    """Score each row of (row, draw). `efficiency` is the effective share of the draws.

    `scored` is the log density to average, if it is not the log-likelihood that is taken out.
    """
    rows, draws = log_likelihood.shape
    assert draws >= LEAST_DRAWS
    found = np.empty((4, rows))
    values = np.require(log_likelihood, np.float64, ["C", "W"])
    others = values[:0] if scored is None else np.require(scored, np.float64, ["C", "W"])
    work = _workspace(draws, efficiency)
    least = np.sort(np.partition(values, work.top.size - 1)[:, : work.top.size])
    _score_rows(values, np.ascontiguousarray(least), others, work, found)
    return LeaveOneOut(*found)


@kernel
def _score_rows(values: Floats, least: Floats, scored: Floats, work: _Buffers, out: Floats) -> None:
    """With weights w = e^least / p and their smoothed form v, elpd = least + log(sum v/w / sum v).

    Outside the tail v = w, so only the tail's weights need to be known one by one. `least` has
    the values behind `top`, ascending.
    """
    top, smoothed = work.top, work.smoothed
    draws, tail = work.weights.size, smoothed.size
    for i in range(values.shape[0]):
        row, low = values[i], least[i, 0]
        for j in range(top.size):
            top[j] = exp(low - least[i, tail - j])
        whole, total, inverse = _set_weights(row, low, work)
        out[1, i] = low + math.log(inverse) if inverse < math.inf else _log_mean_exp(row)
        if not whole < math.inf:  # a value is NaN, or the least is infinite
            out[0, i], out[2, i], out[3, i] = low if math.isinf(low) else math.nan, math.inf, 1.0
            continue
        out[2, i] = _smooth(work)
        ratios = float(draws - tail)
        for j in range(tail):
            total += smoothed[j]
            ratios += smoothed[j] / top[j + 1] if top[j + 1] > 0 else 1.0
        out[0, i], out[3, i] = low + math.log(ratios / total), 1 / whole
        if scored.size:
            out[0, i], out[1, i] = _smoothed_log_mean(scored[i], work), _log_mean_exp(scored[i])


@step
def _smoothed_log_mean(row: Floats, work: _Buffers) -> float:
    """log(sum v e^row / sum v). A weight in the tail finds its smoothed form v by its rank."""
    weights, top = work.weights, work.top
    high, weighted, total = -math.inf, 0.0, 0.0
    for d in range(row.size):
        high = row[d] if row[d] > high else high
        if weights[d] > top[0]:
            weights[d] = work.smoothed[top.size - 2 - _count_above(top, weights[d])]
    for d in range(row.size):
        weighted += weights[d] * exp(row[d] - high)
        total += weights[d]
    return high + math.log(weighted / total)


@step
def _set_weights(row: Floats, low: float, work: _Buffers) -> tuple[float, float, float]:
    """Return their sum, that of those outside the tail, and the mean of their inverses."""
    weights, cutoff = work.weights, work.top[0]
    whole, body, below, inverses = 0.0, 0.0, 0, 0.0
    for d in range(row.size):
        weights[d] = exp(low - row[d])
    for d in range(row.size):
        weight = weights[d]
        whole += weight
        body += weight if weight < cutoff else 0.0
        below += weight < cutoff
        inverses += 1 / weight
    return whole, body + cutoff * (row.size - work.smoothed.size - below), inverses / row.size


@step
def _log_mean_exp(row: Floats) -> float:
    total, high = 0.0, -math.inf
    for d in range(row.size):
        high = row[d] if row[d] > high else high
    for d in range(row.size):
        total += exp(row[d] - high) if high > -math.inf else 0.0
    return high + math.log(total / row.size)


@step
def _count_above(values: Floats, bound: float) -> int:
    count = 0
    for d in range(values.size):
        count += values[d] > bound
    return count


@step
def _smooth(work: _Buffers) -> float:
    """Fill `smoothed` with the quantiles of a generalised Pareto fit to the tail. Return its k."""
    top, smoothed, quantiles = work.top, work.smoothed, work.quantiles
    size, cutoff = smoothed.size, top[0]
    for j in range(size):
        smoothed[j] = top[j + 1] - cutoff
    b, k = _fit_pareto(smoothed, work), 0.0
    for j in range(size):
        k += log1p(-b * smoothed[j]) / size
    sigma = -k / b
    k = (size * k + 5) / (size + 10)  # a weak prior at one half
    if top[1] < 1 and top[1] > 0 and 0 < sigma < math.inf:
        for j in range(size):
            quantile = cutoff + sigma / k * expm1(k * quantiles[j])
            smoothed[j] = quantile if quantile < 1 else 1.0
        return k
    for j in range(size):
        smoothed[j] = top[j + 1]
    return math.inf if top[1] < 1 else math.nan


@step
def _fit_pareto(excess: Floats, work: _Buffers) -> float:
    """The posterior mean of b = -k / sigma over a grid (Zhang and Stephens 2009).

    Each b needs the sum of log(1 - b x), which is taken as the logs of a few long products.
    """
    size, offsets = excess.size, work.offsets
    b, product, sums = work.trials[0], work.trials[1], work.trials[2]
    quartile, largest = excess[(size + 2) // 4 - 1], excess[size - 1]
    if not quartile > 1e-290:
        return math.nan
    for g in range(b.size):
        b[g], product[g], sums[g] = offsets[g] / quartile + 1 / largest, 1.0, 0.0
    rise, fall = math.log(1 - b[0] * largest), -math.log(1 - b[b.size - 1] * largest)
    safe = _SAFE_EXPONENT / (fall if fall > rise else rise)
    run = size if safe >= size else np.intp(safe) if safe > 1 else 1
    for first in range(0, size, run):
        some = part(excess, first, lesser(int(run), size - first))
        for g in range(b.size):
            total, slope = 1.0, b[g]
            for j in range(some.size):
                total *= 1 - slope * some[j]
            product[g] = total
        for g in range(b.size):
            sums[g] += log(product[g])
    for g in range(b.size):
        k = sums[g] / size
        sums[g] = size * (log(-b[g] / k) - k) if b[g] * k < 0 else -math.inf
    best, weighted, total = -math.inf, 0.0, 0.0
    for g in range(b.size):
        best = sums[g] if sums[g] > best else best
    for g in range(b.size):
        share = exp(sums[g] - best)
        weighted += share * b[g]
        total += share
    return weighted / total
