"""Means and quantiles of many rows of draws, in a few passes over each row and with no sort."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from poolwise.jit.compile import kernel, step
from poolwise.jit.structs import part
from poolwise.jit.vectormath import lesser
from poolwise.runtime.arrays import Floats, Ints

_TOP_KEY = 32_767  # keys are 16-bit, so that one instruction compares many of them
_KEYS_PER_SD = 4096
_FIRST_STRIDE = 256
_FEW = 12  # so few values are cheaper to put in order than to narrow down further


class _Workspace(NamedTuple):
    keys: Ints  # (draw,): the values, standardised and rounded
    flags: Ints  # (draw, rounded up to eights): a byte for each, set if it is a candidate
    words: Ints  # the same memory, eight flags at a time
    flagged: Ints  # (word,): the places of the words that have a flag
    candidates: Floats  # (draw,)
    guesses: Ints  # (rank,): the key near which the previous row had that rank


def summarise_rows(values: Floats, chances: Floats, *, whole: bool = False) -> Floats:
    """(row, draw) to (row, 1 + chance): each row's mean, then its quantiles as NumPy gives them.

    With `whole`, a quantile is the least draw that reaches its chance, so that counts stay counts.
    """
    rows, size = values.shape
    ranks, places, shares = _plan(size, tuple(chances.tolist()), whole)
    words = np.zeros(-(-size // 8), np.uint64)
    keys, guesses = np.empty(size, np.int16), np.zeros(ranks.size, np.intp)
    flagged = np.empty(words.size, np.uint32)
    work = _Workspace(keys, words.view(np.uint8), words, flagged, np.empty(size), guesses)
    found = np.empty((ranks.size + 1, rows))
    _order_statistics(np.require(values, np.float64, ["C", "W"]), ranks, work, found)
    low, high = found[places]
    with np.errstate(invalid="ignore"):
        return np.transpose(np.where(low == high, low, low + shares * (high - low)))


@functools.lru_cache(8)
def _plan(size: int, chances: tuple[float, ...], whole: bool) -> tuple[Ints, Ints, Floats]:
    """The ranks to find, the two findings that each column lies between, and how far along."""
    wanted = np.array(chances)
    position = np.ceil(wanted * size - 1e-9).clip(1) - 1 if whole else wanted * (size - 1)
    ends = np.array([np.floor(position), np.ceil(position)], np.intp)
    ranks = np.array(sorted(set(ends.ravel().tolist())))
    places = np.insert(ranks.searchsorted(ends), 0, ranks.size, axis=1)
    return ranks, places, np.append(0.0, position - ends[0])[:, None]


@kernel
def _order_statistics(values: Floats, ranks: Ints, work: _Workspace, out: Floats) -> None:
    """out[:, i] = the values of row i at ascending `ranks`, counted from 0, and then its mean.

    Counting passes find a range of keys that holds a rank and few others. Only the values in that
    range are put in order, so the answer is exact however the keys were rounded.
    """
    for i in range(values.shape[0]):
        row = values[i]
        mean = _set_keys(row, work.keys)
        out[ranks.size, i] = mean
        before = through = settled = np.int64(0)
        for j in range(ranks.size):
            if ranks[j] >= through:
                low, high, before, through = _bracket(work.keys, ranks[j], work.guesses[j])
                work.guesses[j] = (low + high) >> 1
                _gather(row, low, high, work)
                settled = np.int64(0)
            place = ranks[j] - before
            if place >= settled:
                settled = _select(work.candidates, settled, through - before, place)
            out[j, i] = math.nan if math.isnan(mean) else work.candidates[place]


@step
def _set_keys(row: Floats, keys: Ints) -> float:
    """Give each value a key that never falls as the value rises, and return their mean."""
    origin = row[0] if math.fabs(row[0]) < math.inf else 0.0
    total, squares = 0.0, 0.0
    for d in range(row.size):
        total += row[d]
        squares += (row[d] - origin) * (row[d] - origin)
    mean = total / row.size
    variance = squares / row.size - (mean - origin) * (mean - origin)
    scale = _KEYS_PER_SD / math.sqrt(variance) if variance > 0 else 0.0
    for d in range(row.size):
        key = (row[d] - mean) * scale
        key = key if key > -_TOP_KEY else -_TOP_KEY  # NaN too
        keys[d] = np.int32(key if key < _TOP_KEY - 1 else _TOP_KEY - 1)
    return mean


@step
def _bracket(keys: Ints, rank: int, probe: int) -> tuple[Any, Any, Any, Any]:
    """Keys `low` and `high` that enclose a rank, and how many keys lie below each.

    It strides away from the first probe until it has passed the rank, and then bisects.
    """
    low, high, before, through = -_TOP_KEY, _TOP_KEY, 0, keys.size
    stride = _FIRST_STRIDE
    for _ in range(2 * _TOP_KEY):  # each pass rules out a key at least
        if through - before <= _FEW or high - low <= 1:
            break
        if not low < probe < high:
            probe = (low + high) >> 1
        count = 0
        for first in range(0, keys.size, _TOP_KEY):
            some = part(keys, first, lesser(_TOP_KEY, keys.size - first))
            bound, below = np.int16(probe), np.int16(0)
            for d in range(some.size):
                below = np.int16(below + np.int16(some[d] < bound))
            count += int(below)
        if count <= rank:
            low, before, probe = probe, count, probe + stride
        else:
            high, through, probe = probe, count, probe - stride
        stride *= 2
    return low, high, before, through


@step
def _gather(row: Floats, low: int, high: int, work: _Workspace) -> None:
    keys, flags, words, candidates = work.keys, work.flags, work.words, work.candidates
    least, bound, flagged = np.int16(low), np.int16(high), work.flagged
    for d in range(row.size):
        flags[d] = (keys[d] >= least) & (keys[d] < bound)
    count = filled = np.uint64(0)
    for w in range(words.size):  # few words have a flag, and a branch could not foresee which
        flagged[filled] = w
        filled += np.uint64(words[w] != 0)
    for k in range(filled):
        w = flagged[k]
        word = words[w]
        for _ in range(8):
            if not word:
                break
            candidates[count] = row[np.uint64(8 * w + (trailing_zeros(np.int64(word)) >> 3))]
            count += np.uint64(1)
            word &= word - np.uint64(1)


@step
def _select(values: Floats, low: Any, high: Any, place: int) -> Any:
    """Quickselect within values[low:high]. Return the end of the run of ties at `place`."""
    for _ in range(values.size):  # each pass rules out its pivot at least
        if high - low <= 1:
            break
        pivot = values[(low + high) >> 1]
        less = _move_forward(values, low, high, pivot, False)
        if place < less:
            high = less
            continue
        low = _move_forward(values, less, high, pivot, True)
        if place < low:
            return low
    return high


@step
def _move_forward(values: Floats, low: int, high: int, pivot: float, ties: bool) -> int:
    """Bring the values below the pivot (or not above it) to the front, without branching."""
    for d in range(low, high):
        value = values[d]
        values[d] = values[low]
        values[low] = value
        low += (not value > pivot) if ties else (value < pivot)
    return low
