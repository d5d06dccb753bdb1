"""Effects that share a covariance matrix, and the sds and angles by which that moves."""

from dataclasses import dataclass

import numpy as np

from poolwise.model.latent import Latent
from poolwise.model.parameters import Parameter
from poolwise.runtime.arrays import Floats


@dataclass(frozen=True)
class Component:
    """Effects that share one covariance matrix: a `|` term, or one effect of a `||` term."""

    latent: Latent
    place: int  # the latent's
    effects: slice  # of the latent's
    first: int  # coefficient
    first_hyper: int
    first_slot: int

    @property
    def size(self) -> int:
        """The number of effects."""
        return int(self.effects.stop - self.effects.start)

    @property
    def levels(self) -> int:
        """The number of groups, hidden ones included."""
        return self.latent.nodes

    @property
    def coefficients(self) -> range:
        """Its part of the coefficients."""
        return range(self.first, self.first + self.size * self.levels)

    @property
    def hypers(self) -> range:
        """Its sds, then its angles."""
        return range(self.first_hyper, self.first_hyper + self.size * (self.size + 1) // 2)

    @property
    def parameters(self) -> list[Parameter]:
        """One for each of its hypers."""
        return self.latent.parameters if self.size > 1 else self.latent.parameters[self.effects]

    @property
    def basis(self) -> Floats:
        """Reported effects = basis @ sampled effects."""
        return np.ascontiguousarray(self.latent.basis[self.effects, self.effects])


def covariance_root(hypers: Floats, size: int) -> Floats:
    """Lower Cholesky factors (..., size, size) from sds and angles (..., hyper)."""
    # Each entry's draws lie together, so that NumPy's inner loops are long.
    root = np.zeros((*hypers.shape[:-1], size, size), order="F")
    lengths = np.array(hypers[..., :size], order="F")  # of what is left of each row
    for column in range(size - 1):
        later = slice(column + 1, size)
        angles = hypers[..., [size + row * (row - 1) // 2 + column for row in range(size)[later]]]
        root[..., later, column] = lengths[..., later] * np.cos(angles)
        lengths[..., later] *= np.sin(angles)
    root[..., range(size), range(size)] = lengths
    return root


def covariance_at(hypers: Floats, size: int) -> Floats:
    """The matrices of which those are the factors."""
    root = covariance_root(hypers, size)
    return np.asarray(np.einsum("...ik,...jk->...ij", root, root, order="F"))


def sds_and_angles(root: Floats) -> Floats:
    """The inverse of `covariance_root`."""
    remaining = np.sqrt(np.cumsum(root[..., ::-1] ** 2, axis=-1)[..., ::-1])
    rows, columns = np.tri(root.shape[-1], k=-1, dtype=bool).nonzero()
    angles = np.arctan2(remaining[..., rows, columns + 1], root[..., rows, columns])
    return np.concatenate([remaining[..., 0], angles], axis=-1)
