"""Processes in time: AR(1), and random walks of order 1 and 2.

A level is labelled by its time, after its series if it has one: "12.5", or "mare 3:12.5".
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from poolwise.jit.compile import callback
from poolwise.jit.vectormath import exp, log
from poolwise.model.series import NEVER, Moments, correlation_parameter, correlations, signs
from poolwise.model.structures.structure import Dependence, Structure
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError

AUTOREGRESSION = "ar"
WALKS = {"rw1": 1, "rw2": 2}
_MOST_PIECES = 64  # of a gap
_RIDGE = 1e-7  # against the precision of the walk's mean square: enough to factorise with no rows
_LEAST_RIDGE = 2e-14  # of each diagonal entry, so that rounding cannot outweigh it
_MOST_SHRINKAGE = 0.005  # of the walk's prior variance, that the ridge may take
_SAMPLED_LEVELS = 64


def moments_of(levels: Sequence[str]) -> Moments:
    """What the labels of a process's levels say."""
    known: dict[str, int] = {}
    parts = [level.rpartition(":") for level in levels]
    series = np.array([known.setdefault(own, len(known)) for own, _, _ in parts], np.intp)
    return Moments(series, np.array([time for _, _, time in parts], np.float64))


@callback
def _couple(ar: float, terms: Floats, entries: Floats) -> None:
    """An entry has the step before its level and the one after, or else the step between two."""
    rate, total = log(abs(ar)), 0.0
    for i in range(terms.shape[1]):
        c, after = exp(rate * terms[0, i]), exp(2 * rate * terms[1, i])
        own, is_diagonal = 1 / (1 - c * c), terms[1, i] > 0
        between = -c * own * (terms[2, i] if ar < 0 else 1.0)
        entries[i] = own + after / (1 - after) if is_diagonal else between
        total += log(own) if is_diagonal else 0.0
    entries[terms.shape[1]] = total


def autoregression(levels: tuple[str, ...]) -> Structure:
    """Stationary, with a variance of 1. Series are independent."""
    moments, size = moments_of(levels), len(levels)
    (previous, before), after = moments.previous(), np.full(size, NEVER)
    later = np.flatnonzero(before < NEVER)
    after[previous[later]] = before[later]
    rows = np.concatenate([np.arange(size), later, previous[later]])
    columns = np.concatenate([np.arange(size), previous[later], later])
    steps = np.concatenate([before, before[later], before[later]])
    terms = np.array([steps, np.append(after, np.zeros(2 * later.size)), signs(steps)])
    pattern: Any = sparse.csr_array((np.ones(rows.size), (rows, columns))).sorted_indices()

    def draw(rng: np.random.Generator, count: int, values: Floats) -> Floats:
        drawn, firsts = rng.standard_normal((size, count)), before[moments.order] == NEVER
        turns = np.arange(size) - np.flatnonzero(firsts)[np.cumsum(firsts) - 1]
        by_turn = moments.order[np.argsort(turns, kind="stable")]
        for own in np.split(by_turn, np.bincount(turns).cumsum()[:-1])[1:]:
            c = correlations(values, before[own, None])
            drawn[own] = c * drawn[previous[own]] + np.sqrt(1 - c * c) * drawn[own]
        return drawn.T

    ordered = np.ascontiguousarray(terms[:, np.lexsort((columns, rows))])
    dependence = Dependence(correlation_parameter(moments), _couple, ordered)
    return Structure(levels, pattern, draw, dependence=dependence)


def innovations(times: Floats, order: int, step: float) -> Any:
    """The matrix that turns a walk into independent standard normals.

    Its columns are the times, and then hidden ones that cut a second-order walk's gaps into about
    this step. So skipping a time changes nothing. At uneven steps, a change of slope has the
    variance of the time that it stands for (Lindgren and Rue 2008).
    """
    ascending = np.sort(times)
    gaps = np.diff(ascending)
    pieces = (gaps / step).round().clip(1, _MOST_PIECES if order == 2 else 1).astype(int)
    hidden = (ascending[i] + gaps[i] * np.arange(1, n) / n for i, n in enumerate(pieces) if n > 1)
    nodes = np.concatenate([times, *hidden])
    gaps, unit = np.diff(np.sort(nodes)), sparse.eye_array(nodes.size, format="csr")
    ranked: Any = unit[np.argsort(nodes)]
    slopes: Any = sparse.diags_array(1 / gaps) @ (ranked[1:] - ranked[:-1])
    if order == 1:
        return sparse.csc_array(sparse.diags_array(np.sqrt(gaps)) @ slopes)
    widths = (gaps[1:] + gaps[:-1]) / 2
    return sparse.csc_array(sparse.diags_array(widths**-0.5) @ (slopes[1:] - slopes[:-1]))


def random_walk(order: int, levels: tuple[str, ...]) -> Structure:
    """Its sd is for one unit of time. It has no level, nor at order 2 a slope, of its own.

    So it sums to zero: over all the times, or over their earlier half and their later half.
    """
    from scipy.sparse.linalg import splu

    moments, size = moments_of(levels), len(levels)
    if size <= order + 1:
        raise InputError(f"A random walk of order {order} needs at least {order + 2} times.")
    whitener = innovations(moments.times, order, float(np.median(moments.steps)))
    nodes, sets = whitener.shape[1], tuple(np.array_split(moments.order, order))
    # Pinned at its first times the walk is proper, and then a line or a level is taken off it.
    pins = sparse.eye_array(nodes, format="csr")[moments.order[:order]]
    factor: Any = splu(sparse.csc_array(sparse.vstack([whitener, pins])))
    members = np.array([np.isin(np.arange(size), own) for own in sets], np.float64)
    lines = (moments.times - moments.times.mean())[:, None] ** np.arange(order)
    parts = np.linalg.solve(members @ lines, members)

    def draw(rng: np.random.Generator, count: int, _: Floats) -> Floats:
        pinned = factor.solve(rng.standard_normal((nodes, count)))[:size]
        return np.asarray((pinned - lines @ (parts @ pinned)).T)

    some = moments.order[:: -(-size // _SAMPLED_LEVELS)]
    weights = np.zeros((nodes, some.size))
    weights[:size] = (np.arange(size)[:, None] == some) - (lines[some] @ parts).T
    variance = float((factor.solve(weights, "T") ** 2).sum(axis=0).mean())
    singular = whitener.T @ whitener
    ridge = np.maximum(_RIDGE / (nodes * variance), _LEAST_RIDGE * singular.diagonal())
    if ridge.sum() * variance > _MOST_SHRINKAGE:
        raise InputError(
            f"A random walk of order {order} cannot be computed accurately over a span of "
            f"{np.ptp(moments.times):.6g} with steps as short as {moments.steps.min():.3g}. "
            f"Round the times, or use {'order=1 or ' * (order > 1)}s()."
        )
    precision: Any = sparse.csr_array(singular + sparse.diags_array(ridge))
    return Structure(levels, precision.sorted_indices(), draw, variance, sets)


PROCESSES: dict[str, Callable[[tuple[str, ...]], Structure]] = {
    AUTOREGRESSION: autoregression,
    **{name: partial(random_walk, order) for name, order in WALKS.items()},
}
