"""The mean over groups of an inverse link: E F(eta + spread Z), for a standard normal Z."""

import math
from collections.abc import Callable

import numpy as np

from poolwise.jit.compile import kernel
from poolwise.jit.vectormath import exp, expm1
from poolwise.model.links import CLOGLOG, IDENTITY, LOG, LOGIT, PROBIT, SQRT, Link
from poolwise.runtime.arrays import Floats

_TILE = 64  # so many neighbouring draws share one set of nodes
_REACH = 6.5  # of the nodes, in sds
_RUN = 16  # nodes between fresh powers: too few for one that underflowed to have come back
_LARGEST_POWER = 700.0
_WIDEST_STEP, _NARROWEST_STEP = 0.8, 0.002


@kernel
def _integrate(eta: Floats, variance: Floats, logistic: bool, work: Floats, out: Floats) -> None:
    """The trapezoid rule in Z, for the logistic or Gumbel F. Arrays are (row, draw).

    Its error falls exponentially once the nodes are closer than F's own scale, so the step shrinks
    as the spread grows. Gauss-Hermite nodes cannot do that, and fail at a large spread.
    Both F are functions of a power of e, which changes by a fixed factor from node to node.
    """
    sds, factors, powers, sign = work[0], work[1], work[2], -1.0 if logistic else 1.0
    for i in range(eta.shape[0]):
        for first in range(0, eta.shape[1], _TILE):
            tile = slice(first, first + _TILE)
            centre, squared, total = eta[i, tile], variance[i, tile], out[i, tile]
            largest = 0.0
            for d in range(centre.size):
                largest = squared[d] if squared[d] > largest else largest
            gap = (1.0 if logistic else 0.5) / math.sqrt(largest)
            gap = max(min(gap, _WIDEST_STEP), _NARROWEST_STEP)
            for d in range(centre.size):
                total[d], sds[d] = 0.0, sign * math.sqrt(squared[d])
                factors[d] = exp(gap * sds[d])
            nodes, mass = int(_REACH / gap) + 1 if largest > 0 else 0, 0.0
            for node in range(-nodes, nodes + 1):
                z = node * gap
                weight = math.exp(-0.5 * z * z)
                mass += weight
                if (node + nodes) % _RUN == 0 or gap == _NARROWEST_STEP:
                    for d in range(centre.size):
                        powers[d] = exp(sign * centre[d] + z * sds[d])
                if logistic:
                    for d in range(centre.size):
                        total[d] += weight / (1 + powers[d])
                        powers[d] *= factors[d]
                else:
                    for d in range(centre.size):
                        total[d] -= weight * expm1(-powers[d])
                        powers[d] *= factors[d]
            for d in range(centre.size):
                total[d] /= mass


@kernel
def sum_softmax(
    centres: Floats, roots: Floats, nodes: Floats, weights: Floats, work: Floats, out: Floats
) -> None:
    """out[:, i] += weights[n] softmax(0, centres[:, i] + roots[:, :, i] nodes[n]), for every n.

    The roots are lower triangular. `work` is (category + 1, tile).
    """
    size, tile = centres.shape[0], work.shape[1]
    scale = work[size + 1]
    for first in range(0, centres.shape[1], tile):
        width = min(tile, centres.shape[1] - first)
        for n in range(weights.size):
            for i in range(width):
                scale[i] = 0.0
            for k in range(size):
                eta, centre = work[k + 1], centres[k][first:]
                for i in range(width):
                    eta[i] = centre[i]
                for j in range(k + 1):
                    root, z = roots[k, j][first:], nodes[n, j]
                    for i in range(width):
                        eta[i] += root[i] * z
                for i in range(width):
                    eta[i] = exp(eta[i] if eta[i] < _LARGEST_POWER else _LARGEST_POWER)
                    scale[i] += eta[i]
            baseline, weight = out[0][first:], weights[n]
            for i in range(width):
                scale[i] = weight / (1 + scale[i])
                baseline[i] += scale[i]
            for k in range(1, size + 1):
                total, odds = out[k][first:], work[k]
                for i in range(width):
                    total[i] += odds[i] * scale[i]


def _by_quadrature(link: Link) -> Callable[[Floats, Floats], Floats]:
    def equivalent(eta: Floats, variance: Floats) -> Floats:
        chance, work = np.empty(eta.shape[::-1]), np.empty((3, _TILE))
        by_row = np.ascontiguousarray(eta.T), np.ascontiguousarray(variance.T)
        _integrate(*by_row, link is LOGIT, work, chance)
        return link.forward(chance.T.clip(1e-300, 1 - 1e-16))

    return equivalent


# equivalent(eta, variance) is the linear predictor whose inverse link is that average.
EQUIVALENTS: dict[Link, Callable[[Floats, Floats], Floats]] = {
    IDENTITY: lambda eta, variance: eta,
    LOG: lambda eta, variance: eta + variance / 2,
    PROBIT: lambda eta, variance: eta / np.sqrt(1 + variance),
    LOGIT: _by_quadrature(LOGIT),
    CLOGLOG: _by_quadrature(CLOGLOG),
    SQRT: lambda eta, variance: np.sqrt(eta * eta + variance),
}
