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
    centres: Floats, roots: Floats, odds: Floats, rule: Floats, work: Floats, out: Floats
) -> None:
    """out[i, r] = the mean of softmax(0, centres[i] + log odds[i, r] + roots[i] z) over nodes z.

    The roots are lower triangular. `rule` has a row for each normal and then the nodes' weights,
    and `work` is as large. All the r of one i share its exponentials.
    """
    size, count = centres.shape[1], rule.shape[1]
    weights, scale = rule[size], work[size]
    for i in range(len(centres)):
        for k in range(size):
            powers, centre = work[k], centres[i, k]
            for n in range(count):
                powers[n] = centre
            for j in range(k + 1):
                root, z = roots[i, k, j], rule[j]
                for n in range(count if root else 0):
                    powers[n] += root * z[n]
            for n in range(count):
                powers[n] = exp(powers[n] if powers[n] < _LARGEST_POWER else _LARGEST_POWER)
        for r in range(odds.shape[1]):
            powers, factor, total = work[0], odds[i, r, 0], 0.0
            for n in range(count):
                scale[n] = 1 + factor * powers[n]
            for k in range(1, size):
                powers, factor = work[k], odds[i, r, k]
                for n in range(count):
                    scale[n] += factor * powers[n]
            for n in range(count):
                scale[n] = weights[n] / scale[n]
                total += scale[n]
            out[i, r, 0] = total
            for k in range(size):
                powers, total = work[k], 0.0
                for n in range(count):
                    total += powers[n] * scale[n]
                out[i, r, k + 1] = odds[i, r, k] * total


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
