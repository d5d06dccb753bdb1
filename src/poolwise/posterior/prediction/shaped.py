"""Integrals through a response's expressions: over groups, and over a predictor's gaps."""

import functools
import math
from collections.abc import Callable, Mapping
from itertools import product

import numpy as np

from poolwise.posterior.prediction.joint_averaging import Covariances, roots_of
from poolwise.runtime.arrays import Floats

Predictors = Mapping[str, Floats]  # each is (draw, row)

_NODES = {1: 32, 2: 14, 3: 7, 4: 5}  # along each axis
_NODES_IN_GAPS = {1: 12, 2: 6, 3: 4, 4: 3}
_MOST_NODES = 512
_SLIGHT = 1e-7  # a node's weight
_NEWTON_STEPS = 3
_NUDGE = 0.1


@functools.cache
def _rule(size: int, points: int | None) -> tuple[Floats, Floats]:
    """Nodes and weights for a standard normal vector: Gauss-Hermite's, or else quasi-random."""
    if points is None:
        from scipy.special import ndtri
        from scipy.stats import qmc

        half = ndtri(qmc.Sobol(size, seed=0).random(_MOST_NODES // 2).clip(1e-12, 1 - 1e-12))
        nodes = np.vstack([half, -half])
        nodes = nodes @ np.linalg.inv(np.linalg.cholesky(np.cov(nodes.T, bias=True))).T
        return nodes, np.full(_MOST_NODES, 1 / _MOST_NODES)
    each = np.array(list(product(range(points), repeat=size)))
    nodes, weights = (own[each] for own in np.polynomial.hermite_e.hermegauss(points))
    weights = weights.prod(axis=1)
    kept = weights > _SLIGHT * weights.sum()
    return nodes[kept], weights[kept] / weights[kept].sum()


def average_through(
    function: Callable[[Predictors], Floats],
    centres: Predictors,
    covariances: Covariances,
    gaps: bool,
) -> Floats:
    """Its mean, where the predictors are jointly normal. `gaps` says that only those vary."""
    varying = [name for name in centres if (name, name) in covariances]
    roots, total = roots_of(varying, covariances), np.zeros(1)
    points = (_NODES_IN_GAPS if gaps else _NODES).get(len(varying))
    for node, weight in zip(*_rule(len(varying), points), strict=True):
        moved = {
            x: centres[x] + np.tensordot(node, own, 1)
            for x, own in zip(varying, roots, strict=True)
        }
        total = total + weight * function({**centres, **moved})
    return total


def log_integral(
    log_likelihood: Callable[[Floats], Floats], size: int, shape: tuple[int, ...]
) -> Floats:
    """The log of a likelihood's mean over standard normals (normal, draw, row).

    The nodes are put where each normal's posterior is, which is exact if one enters a normal mean.
    With several, they are also turned to the direction in which the likelihood bends most.
    """
    centre = np.zeros((size, *shape))
    for _ in range(_NEWTON_STEPS):
        slope, precision = _expansion(log_likelihood, centre)
        step = np.linalg.solve(precision, np.moveaxis(slope - centre, 0, -1)[..., None])[..., 0]
        centre += np.moveaxis(step, -1, 0).clip(-4, 4)
    roots = np.linalg.inv(np.linalg.cholesky(precision)).mT
    total = np.full(shape, -np.inf)
    for node, weight in zip(*_rule(size, _NODES_IN_GAPS.get(size)), strict=True):
        there = centre + np.moveaxis(roots @ node, -1, 0)
        height = log_likelihood(there) + (node @ node - (there**2).sum(axis=0)) / 2
        total = np.logaddexp(total, np.fmax(height, -np.inf) + math.log(weight))
    return np.asarray(total + np.log(roots.diagonal(0, -1, -2)).sum(axis=-1))


def _expansion(function: Callable[[Floats], Floats], at: Floats) -> tuple[Floats, Floats]:
    """Its gradient (normal, ...), and the precision (..., normal, normal) with the prior's."""
    size, here = len(at), function(at)
    nudges = _NUDGE * np.eye(size)[..., None, None]
    up, down = (np.array([function(at + sign * own) for own in nudges]) for sign in (1, -1))
    bend = np.empty((*here.shape, size, size))
    for i, j in zip(*np.tril_indices(size), strict=True):
        both = (
            up[i] + down[i] - here
            if i == j
            else function(at + nudges[i] + nudges[j]) - up[i] - up[j] + 2 * here
        )
        bend[..., i, j] = bend[..., j, i] = (here - both) / _NUDGE**2
    bend = np.nan_to_num(bend, posinf=0, neginf=0)
    if size == 1:
        bend = bend.clip(0)
    else:
        sizes, axes = np.linalg.eigh(bend)
        bend = axes * sizes.clip(0)[..., None, :] @ axes.mT
    return np.nan_to_num((up - down) / (2 * _NUDGE), posinf=0, neginf=0), bend + np.eye(size)
