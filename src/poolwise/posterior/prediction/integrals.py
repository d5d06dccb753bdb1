"""Integrals over a few standard normals, for every draw and row at once."""

import functools
import math
from collections.abc import Callable
from itertools import product

import numpy as np

from poolwise.posterior.prediction.eigen import eigh
from poolwise.runtime.arrays import Floats, finite_or_zero

NODES_IN_GROUPS = {1: 32, 2: 14, 3: 7, 4: 5}  # along each axis
NODES_IN_GAPS = {1: 12, 2: 6, 3: 4, 4: 3}
_MOST_NODES = 512
_SLIGHT = 1e-7  # a node's weight
_NEWTON_STEPS = 3
_NUDGE = 0.1
_SHORT = 0.5  # of a step, in sds: the next would change nothing that the nodes cannot make up


@functools.cache
def normal_rule(size: int, points: int | None) -> tuple[Floats, Floats]:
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


def log_parabola_integral(log_likelihood: Callable[[float], Floats]) -> Floats:
    """The log of a likelihood's mean over one standard normal, in which its log is quadratic."""
    down, here, up = map(log_likelihood, (-1.0, 0.0, 1.0))
    slope, bend = (up - down) / 2, (2 * here - up - down).clip(0)
    return np.asarray(here + (slope**2 / (1 + bend) - np.log1p(bend)) / 2)


def log_integral(
    log_likelihood: Callable[[Floats], Floats], size: int, shape: tuple[int, ...]
) -> Floats:
    """The log of a likelihood's mean over standard normals (normal, draw, row).

    The nodes are put where each normal's posterior is, which is exact if one enters a normal mean.
    With several, they are also turned to the direction in which the likelihood bends most.
    """
    centre = np.zeros((size, *shape))
    for _ in range(_NEWTON_STEPS):
        slope, roots = _expansion(log_likelihood, centre)
        step = np.einsum("ij...,j...->i...", roots, np.einsum("ij...,i...->j...", roots, slope))
        centre += step.clip(-4, 4)
        if np.abs(step).max() < _SHORT:
            break
    total = np.full(shape, -np.inf)
    for node, weight in zip(*normal_rule(size, NODES_IN_GAPS.get(size)), strict=True):
        there = centre + np.einsum("ij...,j->i...", roots, node)
        height = log_likelihood(there) + (node @ node - (there**2).sum(axis=0)) / 2
        total = np.logaddexp(total, np.fmax(height, -np.inf) + math.log(weight))
    return np.asarray(total + np.log((roots**2).sum(axis=0)).sum(axis=0) / 2)


def _expansion(function: Callable[[Floats], Floats], at: Floats) -> tuple[Floats, Floats]:
    """With the prior: its gradient (normal, ...), and the axes (normal, axis, ...) of its sds."""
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
    bend = finite_or_zero(bend)
    sizes, axes = eigh(bend)
    roots = np.moveaxis(axes / np.sqrt(1 + sizes.clip(0))[..., None, :], (-2, -1), (0, 1))
    return finite_or_zero((up - down) / (2 * _NUDGE)) - at, roots
