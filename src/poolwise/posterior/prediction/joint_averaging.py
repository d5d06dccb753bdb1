"""The mean over groups of a function of several linear predictors, which are jointly normal."""

import functools
import math
from collections.abc import Callable, Mapping
from itertools import product

import numpy as np

from poolwise.model.links import IDENTITY, LOG, LOGIT
from poolwise.model.names import MU
from poolwise.model.targets import Target
from poolwise.posterior.population import lower_roots
from poolwise.posterior.prediction.averaging import EQUIVALENTS
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError

# By a pair of predictors, in their order; (draw, row). A pair that is absent has none.
Covariances = Mapping[tuple[str, str], Floats]
# function(predictors, draws): the target, for some of the draws.
Function = Callable[[Mapping[str, Floats], Ints | slice], Floats]

_MOST_NODES = 4096
_GRID_DIMENSIONS = 4
_RATIO = 1.25  # draws whose spreads are within this factor share their nodes
_WIDEST = 400.0  # beyond this spread, the nodes come no closer
_EDGE_SHARE = 1e-3
_MEASURED_SPREAD = 4.0  # stands for any that has units, so that the nodes do not depend on those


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
            'Choose groups="fitted" or groups="typical".'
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
    roots = _roots(varying, covariances)
    spreads = np.sqrt((roots**2).sum(axis=1)).max(axis=2)
    if varying[0] == MU and target.links[MU].has_units:
        is_straight = target.links[MU] == IDENTITY and MU in target.linear
        spreads[0] = 0.0 if is_straight else _MEASURED_SPREAD
    spreads = spreads.max(axis=0)
    grades = np.ceil(np.log(np.nan_to_num(spreads).clip(0.5, _WIDEST)) / math.log(_RATIO))
    links = [target.links[name] for name in varying]
    is_gentle = target.links.get(MU) == LOGIT and LOG not in links
    # exp(exp(z)), as a lognormal's mean is in its log sigma, outgrows the normal density.
    may_diverge = any(name not in (MU, *target.linear) for name in varying) and not is_gentle
    result = None
    for grade in np.unique(grades):
        draws, spread = np.flatnonzero(grades == grade), _RATIO**grade
        some, own = {name: x[draws] for name, x in centres.items()}, roots[:, :, draws]
        lean = spread if links[0] == LOG else 0.0
        nodes, weights, at_edge = _nodes(len(varying), spread, lean, is_gentle)
        sums: list[Floats | float] = [0.0, 0.0]  # within, and at the edge
        for node, weight, side in zip(nodes, weights, at_edge.tolist(), strict=True):
            moved = {
                x: some[x] + np.tensordot(node, root, 1)
                for x, root in zip(varying, own, strict=True)
            }
            sums[side] = sums[side] + weight * function(some | moved, draws)
        total = np.asarray(sums[0] + sums[1])
        if may_diverge and total.ndim == 2:
            total[np.abs(sums[1]) > _EDGE_SHARE * np.abs(total)] = np.inf
        result = np.empty((len(grades), *total.shape[1:])) if result is None else result
        result[draws] = total
    return np.asarray(result)


def _roots(names: list[str], covariances: Covariances) -> Floats:
    """Cholesky factors, (predictor, normal, draw, row)."""
    shape, size = covariances[names[0], names[0]].shape, len(names)
    matrices = np.zeros((*shape, size, size))
    for (i, a), (j, b) in product(enumerate(names), repeat=2):
        if (a, b) in covariances:
            matrices[..., i, j] = matrices[..., j, i] = covariances[a, b]
    roots = lower_roots(matrices.reshape(-1, size, size)).reshape(matrices.shape)
    return np.ascontiguousarray(roots.transpose(2, 3, 0, 1))


@functools.lru_cache(maxsize=256)
def _nodes(size: int, spread: float, lean: float, is_gentle: bool) -> tuple[Floats, Floats, Ints]:
    """Nodes for a standard normal vector, their weights, and 1 for each that is outermost.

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
        return nodes, weights / weights.sum(), (distances > reach - step).astype(np.intp)
    from scipy.special import ndtri
    from scipy.stats import qmc

    half = ndtri(qmc.Sobol(size, seed=0).random(_MOST_NODES // 2).clip(1e-12, 1 - 1e-12))
    nodes = np.vstack([half, -half])
    nodes = nodes @ np.linalg.inv(np.linalg.cholesky(np.cov(nodes.T, bias=True))).T
    # Half are drawn where the leaning mass is, and weighted back.
    nodes = np.vstack([nodes, nodes + lean * np.eye(size)[0]]) if lean else nodes
    weights = np.exp(-np.logaddexp(0, lean * (nodes[:, 0] - lean / 2)))
    return nodes, weights / weights.sum(), np.zeros(len(nodes), np.intp)
