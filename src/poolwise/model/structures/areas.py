"""Areas that resemble their neighbours: the intrinsic autoregression (ICAR), and BYM2.

Each connected part of the map sums to zero, and is scaled so that its variances have a geometric
mean of 1. An island is a standard normal (Riebler and others 2016; Freni-Sterrantino and others
2018).
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from poolwise.jit.compile import callback
from poolwise.model.family import FamilyParameter
from poolwise.model.priors import Beta
from poolwise.model.structures.inverses import Inverse
from poolwise.model.structures.structure import Dependence, Structure
from poolwise.runtime.arrays import Floats, Ints

_SHARE = FamilyParameter("share", Beta(1, 1), start=0.5, high=1.0)
_RIDGE = 1e-7  # over the number of areas: enough to factorise a part that has no rows


class _Part:
    """Connected areas. `differences` has a row for each pair of neighbours."""

    def __init__(self, differences: Any) -> None:
        # With the first area held at zero, the others are proper.
        self._differences, self.size = differences, differences.shape[1]
        self._inverse = Inverse(differences[:, 1:].T @ differences[:, 1:])
        self.scale = math.exp(np.log(self._variances()).mean())

    def _variances(self) -> Floats:
        own = np.append(0, self._inverse.forms(sparse.eye_array(self.size - 1)))
        with_mean = np.append(0, self._inverse.times(np.ones(self.size - 1))) / self.size
        return np.asarray(own - 2 * with_mean + with_mean.mean())

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        forces = self._differences.T @ rng.standard_normal((self._differences.shape[0], count))
        values = np.vstack([np.zeros(count), self._inverse.times(forces[1:])])
        return np.asarray((values - values.mean(axis=0)).T / math.sqrt(self.scale))


def icar(areas: tuple[str, ...], pairs: Ints) -> Structure:
    """`pairs` is (pair, 2): places among the areas, each pair once."""
    from scipy.sparse.csgraph import connected_components

    size, signs = len(areas), np.tile([1.0, -1.0], len(pairs))
    rows = np.arange(len(pairs)).repeat(2)
    differences = sparse.csr_array((signs, (rows, pairs.ravel())), (len(pairs), size))
    laplacian: Any = differences.T @ differences
    label = connected_components(laplacian, directed=False)[1]
    members = [np.flatnonzero(label == own) for own in np.unique(label[pairs])]
    parts = [_Part(differences[label[pairs[:, 0]] == label[own[0]]][:, own]) for own in members]
    scales, own_precision = np.zeros(size), np.ones(size)
    for own, part in zip(members, parts, strict=True):
        scales[own], own_precision[own] = part.scale, _RIDGE / size

    def draw(rng: np.random.Generator, count: int, _: Floats) -> Floats:
        values = rng.standard_normal((count, size))
        for own, part in zip(members, parts, strict=True):
            values[:, own] = part.draw(rng, count)
        return values

    precision: Any = sparse.csr_array(
        sparse.diags_array(scales) @ laplacian + sparse.diags_array(own_precision)
    )
    return Structure(areas, precision.sorted_indices(), draw, sums_to_zero=tuple(members))


@callback
def _mix(share: float, terms: Floats, entries: Floats) -> None:
    """Given the hidden ICAR u, an area is normal with mean sqrt(share) u and variance 1 - share."""
    own, root, areas = 1 / (1 - share), math.sqrt(share), 0.0
    for i in range(terms.shape[1]):
        entries[i] = terms[0, i] + own * (terms[1, i] - root * terms[2, i] + share * terms[3, i])
        areas += terms[1, i]
    entries[terms.shape[1]] = areas * math.log(own)


def bym2(areas: tuple[str, ...], pairs: Ints) -> Structure:
    """An ICAR that has a share of the variance, plus independent effects."""
    spatial, size = icar(areas, pairs), len(areas)
    blocks = [[0, 0], [0, 1]], [[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 1]]
    factors = spatial.precision, *[sparse.eye_array(size)] * 3
    terms: list[Any] = [
        sparse.kron(np.array(x, float), y, "csr") for x, y in zip(blocks, factors, strict=True)
    ]
    pattern: Any = sparse.csr_array(sum(map(abs, terms[1:]), abs(terms[0]))).sorted_indices()
    pattern.eliminate_zeros()

    def draw(rng: np.random.Generator, count: int, shares: Floats) -> Floats:
        smooth, rough = spatial.draw(rng, count, shares), rng.standard_normal((count, size))
        return np.asarray(np.sqrt(shares)[:, None] * smooth + np.sqrt(1 - shares)[:, None] * rough)

    dependence = Dependence(_SHARE, _mix, np.array([own[pattern.nonzero()] for own in terms]))
    hidden = tuple(size + own for own in spatial.sums_to_zero)
    return replace(
        spatial, precision=pattern, draw=draw, sums_to_zero=hidden, dependence=dependence
    )
