"""Rank-normalised split R-hat and effective sample sizes (Vehtari and others 2021)."""

import functools
import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from poolwise.diagnostics.autocovariance import autocovariance
from poolwise.runtime.arrays import Floats, Ints

LEAST_DRAWS = 10  # per chain; with fewer, no autocorrelation enters the effective size
_TAILS = (0.05, 0.95)
_CHUNK_VALUES = 32_768  # a chunk's temporaries stay in the processor's cache
_FIRST_LAGS = (8, 32)  # most series need no more


@dataclass(frozen=True)
class Convergence:
    """One entry per parameter.

    All are NaN for a parameter with a draw that is not finite, and for chains too short to judge.
    If half of any chain never moved, R-hat is infinite, the sizes are 0 and the error is NaN.
    So ask whether `r_hat <= limit`, never whether `r_hat > limit`.
    """

    r_hat: Floats  # of a single chain, it compares the two halves
    ess_bulk: Floats
    ess_tail: Floats  # the smaller of those at the 5% and 95% quantiles
    mcse: Floats  # the Monte Carlo standard error of the mean


def diagnose(values: Floats) -> Convergence:
    """Diagnose every parameter of `values`, which is (chain, draw, parameter)."""
    chains, draws, parameters = values.shape
    results = np.full((4, parameters), np.nan)
    if draws < LEAST_DRAWS:
        return Convergence(*results)
    step = max(1, _CHUNK_VALUES // (chains * draws))
    for first in range(0, parameters, step):
        chunk = np.ascontiguousarray(values[..., first : first + step].transpose(2, 0, 1), float)
        halves = _split(chunk)
        finite = np.isfinite(chunk).all(axis=(1, 2))
        stuck = finite & (halves == halves[..., :1]).all(axis=2).any(axis=1)
        sound = finite & ~stuck
        found = results[:, first : first + step]
        found[:3, stuck] = [[np.inf], [0], [0]]
        if sound.any():
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                found[:, sound] = _diagnose_sound(chunk if sound.all() else chunk[sound])
    return Convergence(*results)


def mean_sizes(values: Floats) -> Floats:
    """The effective size for the mean of each parameter of (chain, draw, parameter), or NaN."""
    if values.shape[1] < LEAST_DRAWS:
        return np.full(values.shape[2], np.nan)
    halves = _split(np.array(values.transpose(2, 0, 1), np.float64, order="C"))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return _effective_sizes(halves, *_centre(halves))


def _split(chains: Floats) -> Floats:
    """(parameter, chain, draw) with twice the chains, half as long. An odd middle draw goes."""
    parameters, count, draws = chains.shape
    if draws % 2:
        chains = np.delete(chains, draws // 2, axis=2)
    return chains.reshape(parameters, 2 * count, draws // 2)


def _diagnose_sound(chains: Floats) -> list[Floats]:
    halves = _split(chains)
    whole = chains.reshape(len(chains), -1)
    order, ascending = _sort(halves.reshape(len(chains), -1))
    size = ascending.shape[1]
    median = (ascending[:, size // 2 - 1] + ascending[:, size // 2]) / 2
    # Distances from the median fall and then rise, and a merge sort finds those two runs. Their
    # bits are in the same order, and are compared faster.
    distances = np.abs(ascending - median[:, None])
    folded_order, distances = _take(distances, distances.view(np.int64).argsort(kind="stable"))

    series = np.empty((5, *halves.shape))
    bulk, lower, upper, plain, folded = series
    bulk.ravel()[order] = _normal_scores(ascending)
    folded.ravel()[order[folded_order]] = _normal_scores(distances)
    if whole.shape[1] > size:
        ascending = np.sort(whole)
    for below, tail in zip((lower, upper), _TAILS, strict=True):
        below[:] = halves <= ascending[:, int(tail * (whole.shape[1] - 1)), None, None]
    plain[:] = halves

    within, pooled = _centre(series)
    r_hat = np.sqrt(pooled / within)
    sizes = _effective_sizes(
        series[:4].reshape(-1, *halves.shape[1:]), within[:4].ravel(), pooled[:4].ravel()
    ).reshape(4, -1)
    centred = whole - whole.mean(axis=1, keepdims=True)
    mcse = np.sqrt(np.vecdot(centred, centred) / (whole.shape[1] - 1) / sizes[3])
    return [np.fmax(r_hat[0], r_hat[4]), sizes[0], np.fmin(sizes[1], sizes[2]), mcse]


def _sort(rows: Floats) -> tuple[Ints, Floats]:
    """The positions in the flattened array that sort each row, and the sorted rows.

    `sort` is thrice as fast as `argsort`, so positions ride along in the values' last bits.
    """
    last_bits = (1 << rows.shape[1].bit_length()) - 1
    keys = (rows - rows.min(axis=1, keepdims=True)).view(np.int64)
    keys &= ~last_bits
    keys |= np.arange(rows.shape[1])
    keys.sort()
    order, ascending = _take(rows, keys & last_bits)
    if (ascending[:, 1:] < ascending[:, :-1]).any():  # values that only those bits tell apart
        return _take(rows, rows.argsort())
    return order, ascending


def _take(rows: Floats, order: Ints) -> tuple[Ints, Floats]:
    """From positions in each row: those in the flattened array, and the rows in that order."""
    order += np.arange(0, rows.size, rows.shape[1])[:, None]
    return order.ravel(), rows.take(order)


@functools.lru_cache(maxsize=8)
def _score_table(size: int) -> Floats:
    """Blom's normal scores for the ranks 1, 1.5, 2, ..., size."""
    chances = (np.arange(2, size + 2) / 2 - 3 / 8) / (size + 1 / 4)
    lower = np.fromiter(map(NormalDist().inv_cdf, chances.tolist()), np.float64)
    return np.concatenate([lower, -lower[-2::-1]])


def _normal_scores(ascending: Floats) -> Floats:
    """The score of each entry of sorted rows, flattened. Ties share their average rank."""
    count, size = ascending.shape
    table = _score_table(size)
    scores = table[None, ::2].repeat(count, axis=0).ravel()
    equals_next = np.zeros(ascending.shape, np.bool_)
    np.equal(ascending[:, :-1], ascending[:, 1:], out=equals_next[:, :-1])
    tied = np.flatnonzero(equals_next)
    if tied.size:
        opens = np.ones(tied.size + 1, np.bool_)
        opens[1:-1] = tied[1:] - tied[:-1] > 1
        firsts, lasts = tied[opens[:-1]], tied[opens[1:]] + 1
        shared = table[firsts % size + lasts % size]
        scores[tied] = np.repeat(shared, lasts - firsts)
        scores[lasts] = shared
    return scores


def _centre(series: Floats) -> tuple[Floats, Floats]:
    """Centre each chain of (..., chain, draw) in place. Return the within and pooled variances."""
    chains, draws = series.shape[-2:]
    means = series.sum(axis=-1) / draws
    series -= means[..., None]
    spread = np.vecdot(series, series).sum(axis=-1) / (chains * draws)
    means -= means.sum(axis=-1, keepdims=True) / chains
    return spread * draws / (draws - 1), spread + np.vecdot(means, means) / (chains - 1)


def _effective_sizes(centred: Floats, within: Floats, pooled: Floats) -> Floats:
    """Geyer's initial monotone sequence, taking only as many lags as each series needs."""
    _, chains, draws = centred.shape
    most = (draws - 1) // 2 * 2
    times = np.full(len(centred), np.nan)
    pending = np.flatnonzero(pooled > 0)
    for lags in (*(lags for lags in _FIRST_LAGS if lags < most), most):
        if not pending.size:
            break
        chosen = centred if pending.size == len(centred) else centred[pending]
        rho = 1 - (within[pending, None] - autocovariance(chosen, lags)) / pooled[pending, None]
        rho[:, 0] = 1
        times[pending] = _autocorrelation_times(rho, last=lags == most)
        pending = pending[np.isnan(times[pending])]
    return np.asarray(chains * draws / np.maximum(times, 1 / math.log10(chains * draws)))


def _autocorrelation_times(rho: Floats, last: bool) -> Floats:
    """Sum pairs of lags up to the first that is not positive; NaN if that lies further out."""
    pairs = rho[:, ::2] + rho[:, 1::2]
    ends = pairs <= 0
    ends[:, -1] |= last
    rows, end = np.arange(len(rho)), ends.argmax(axis=1)
    counted = np.arange(pairs.shape[1]) < end[:, None]
    total = (np.minimum.accumulate(pairs, axis=1) * counted).sum(axis=1)
    even = rho[rows, 2 * end]
    extra = np.where((even > 0) | (pairs[rows, end] >= 0), even, 0)
    return np.where(ends[rows, end], 2 * total - 1 + extra, np.nan)
