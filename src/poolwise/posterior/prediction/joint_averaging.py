"""The mean over groups of a function of several linear predictors, which are jointly normal."""

import functools
import math
from collections.abc import Callable, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from poolwise.model.links import IDENTITY, LOG, LOGIT
from poolwise.model.names import MU
from poolwise.model.targets import Target
from poolwise.posterior.population import lower_roots
from poolwise.posterior.prediction.averaging import EQUIVALENTS, sum_softmax
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import InputError

# By a pair of predictors, in their order; (draw, row). A pair that is absent has none.
Covariances = Mapping[tuple[str, str], Floats]
# function(predictors, draws): the target, for some of the draws.
Function = Callable[[Mapping[str, Floats], Ints | slice], Floats]

_MOST_NODES = 4096
_GRID_DIMENSIONS = 4
_RATIO = 1.25  # draws whose spreads are within this factor share their nodes
_WIDEST = 400.0  # beyond this spread, the nodes come no closer
_MEASURED_SPREAD = 4.0  # stands for any that has units, so that the nodes do not depend on those
_EDGE_SHARE = 1e-3  # of an average, that its outermost nodes may make up
_SAFE_POWER = 300.0  # the product of two such powers of e is finite


class Rule(NamedTuple):
    """Quadrature for a standard normal vector."""

    nodes: Floats  # (node, normal)
    weights: Floats
    at_edge: Bools


def average(
    target: Target, function: Function, centres: Mapping[str, Floats], covariances: Covariances
) -> Floats:
    """Each predictor that has a closed form takes it, and the rest are integrated together."""
    centres = dict(centres)
    left = {pair: own for pair, own in covariances.items() if target.links.keys() >= set(pair)}
    if (MU, MU) in left and target.links[MU].has_pole:
        raise InputError(
            f"With the {target.links[MU].name} link, the mean over all groups does not exist: "
            "some group's linear predictor is always near zero, where its mean is infinite. "
            'Choose groups="fitted" or groups="typical". Gaps in mi() have no mean either: for '
            "those, use the log link."
        )
    if target.is_exponential:  # E exp(a) f(b) = E exp(a) E f(b + cov(a, b))
        for pair in [pair for pair in left if pair[0] == MU]:
            centres[pair[1]] = centres[pair[1]] + left.pop(pair) / (2 if pair[1] == MU else 1)
    for name in (name for name in target.links if name in target.linear):
        link = target.links[name]
        if link in EQUIVALENTS and [pair for pair in left if name in pair] == [(name, name)]:
            centres[name] = EQUIVALENTS[link](centres[name], left.pop((name, name)))
    if not left:
        return function(centres, slice(None))
    return _integrate(target, function, centres, left)


def _integrate(
    target: Target, function: Function, centres: dict[str, Floats], covariances: Covariances
) -> Floats:
    varying = [name for name in centres if (name, name) in covariances]
    roots = roots_of(varying, covariances)
    spreads = np.sqrt((roots**2).sum(axis=1)).max(axis=2)
    if varying[0] == MU and target.links[MU].has_units:
        is_straight = target.links[MU] == IDENTITY and MU in target.linear
        spreads[0] = 0.0 if is_straight else _MEASURED_SPREAD
    spreads = spreads.max(axis=0)
    grades = np.ceil(np.log(np.nan_to_num(spreads).clip(0.5, _WIDEST)) / math.log(_RATIO))
    links = [target.links[name] for name in varying]
    is_gentle = target.links.get(MU) == LOGIT and LOG not in links
    # exp(exp(z)), as a lognormal's mean is in its log sigma, outgrows the normal density.
    may_diverge = not is_gentle and any(x not in (MU, *target.linear) for x in varying)
    result = None
    for grade in np.unique(grades):
        draws, spread = np.flatnonzero(grades == grade), _RATIO**grade
        some, own = {name: x[draws] for name, x in centres.items()}, roots[:, :, draws]
        lean = spread if links[0] == LOG else 0.0
        rule = _rule(len(varying), spread, lean, is_gentle)
        if target.is_softmax and len(varying) == len(centres):
            total = _softmax_sum(np.array(list(some.values())), own, rule)
        else:
            total = _sum(
                function, some, dict(zip(varying, own, strict=True)), draws, rule, may_diverge
            )
        result = np.empty((len(grades), *total.shape[1:])) if result is None else result
        result[draws] = total
    return np.asarray(result)


def _sum(
    function: Function,
    centres: dict[str, Floats],
    roots: dict[str, Floats],
    draws: Ints,
    rule: Rule,
    may_diverge: bool,
) -> Floats:
    total = size = edge = np.zeros(1)
    for node, weight, at_edge in zip(*rule, strict=True):
        moved = {name: centres[name] + np.tensordot(node, root, 1) for name, root in roots.items()}
        values = weight * function(centres | moved, draws)
        total = total + values
        if may_diverge:
            size, edge = size + np.abs(values), edge + np.abs(values) if at_edge else edge
    return np.where(edge > _EDGE_SHARE * size, np.inf, total)


def _softmax_sum(centres: Floats, roots: Floats, rule: Rule) -> Floats:
    """Compiled, since many categories need thousands of nodes. Rows may have one root for all."""
    centres, roots = np.moveaxis(centres, 0, -1), np.moveaxis(roots, (0, 1), (-2, -1))
    draws, rows, size = centres.shape
    reach = np.abs(roots).sum(axis=-1).max() * np.abs(rule.nodes).max()
    if roots.shape[1] == 1 and np.maximum(np.abs(centres).max(), reach) < _SAFE_POWER:
        centres, odds = np.zeros((draws, size)), np.exp(centres, order="C")
    else:
        roots = np.broadcast_to(roots, (draws, rows, size, size))
        centres, odds = centres.reshape(-1, size).copy(), np.ones((draws * rows, 1, size))
    table = np.vstack([rule.nodes.T, rule.weights]).copy()
    total, roots = np.empty((*odds.shape[:2], size + 1)), roots.reshape(-1, size, size).copy()
    sum_softmax(centres, roots, odds, table, np.empty_like(table), total)
    return total.reshape(draws, rows, -1)


def narrowed(values: Floats) -> Floats:
    """(draw, row), as (draw, 1) if all rows are alike, so that they are computed once."""
    is_shared = np.ndim(values) == 2 and (values[0] == values[0, :1]).all()
    return values[:, :1] if is_shared and (values == values[:, :1]).all() else values


def roots_of(names: list[str], covariances: Covariances) -> Floats:
    """Cholesky factors, (predictor, normal, draw, row or 1)."""
    covariances = {pair: narrowed(own) for pair, own in covariances.items()}
    shape, size = np.broadcast_shapes(*(own.shape for own in covariances.values())), len(names)
    matrices = np.zeros((*shape, size, size))
    for (i, a), (j, b) in product(enumerate(names), repeat=2):
        if (a, b) in covariances:
            matrices[..., i, j] = matrices[..., j, i] = covariances[a, b]
    roots = lower_roots(matrices.reshape(-1, size, size)).reshape(matrices.shape)
    return np.ascontiguousarray(roots.transpose(2, 3, 0, 1))


@functools.lru_cache(maxsize=256)
def _rule(size: int, spread: float, lean: float, is_gentle: bool) -> Rule:
    """A grid within a ball, or quasi-random nodes where that would be too large.

    A grid's error falls exponentially once its step is within the function's own scale, which is
    widest for logistic curves. A factor of exp(lean z[0]) moves the mass out along that axis.
    """
    reach = 4.6 if is_gentle else 6.0
    step = 1 / math.hypot(0.85, spread / (1.7 if is_gentle else 0.9))
    side = math.ceil(reach / step)
    if size <= _GRID_DIMENSIONS and (size == 1 or (2 * side + 1) ** size <= 4 * _MOST_NODES):
        first = range(-side, side + math.ceil(min(lean, 30) / step) + 1)
        nodes = step * np.array(list(product(first, *[range(-side, side + 1)] * (size - 1))))
        distances = np.hypot(
            nodes[:, 0] - nodes[:, 0].clip(0, lean), np.linalg.norm(nodes[:, 1:], axis=1)
        )
        nodes, distances = nodes[distances <= reach], distances[distances <= reach]
        weights = np.exp(-0.5 * (nodes**2).sum(axis=1))
        return Rule(nodes, weights / weights.sum(), distances > reach - step)
    from scipy.special import ndtri
    from scipy.stats import qmc

    half = ndtri(qmc.Sobol(size, seed=0).random(_MOST_NODES // 2).clip(1e-12, 1 - 1e-12))
    nodes = np.vstack([half, -half])
    nodes = nodes @ np.linalg.inv(np.linalg.cholesky(np.cov(nodes.T, bias=True))).T
    # Half are drawn where the leaning mass is, and weighted back.
    nodes = np.vstack([nodes, nodes + lean * np.eye(size)[0]]) if lean else nodes
    weights = np.exp(-np.logaddexp(0, lean * (nodes[:, 0] - lean / 2)))
    return Rule(nodes, weights / weights.sum(), np.zeros(len(nodes), np.bool_))
