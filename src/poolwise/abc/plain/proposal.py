"""Where the next round simulates: normal kernels on the last round's particles.

A population's members crowd round their mean where the sd is small. As (member - mean) / sd they
lie on a thin curve where the data pin them down. So the data are taken to add `precision` to each
member, and `information` to its precision times its mean, and it is standardised by the normal that
results. Any values give valid coordinates, and good ones give nearly normal particles.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from poolwise.abc.plain.experts import log_sum
from poolwise.abc.plain.joint_prior import JointPrior
from poolwise.abc.plain.particles import resample
from poolwise.runtime.arrays import Floats

_PRECISIONS = np.append(0, 2.0 ** np.arange(-6, 9))  # to try, relative to the particles' own
_KERNELS = 60
_MOST_SHAPING = 1000  # particles from which kernels take their shapes
_NEIGHBOURS = 0.15  # of those, for each kernel
_BROAD_SHARE = 0.15
_BROAD_VARIANCE = 1.5
# The broad kernels of earlier rounds stay, at every scale up to the prior's. Without them, a wide
# shoulder round a sharp peak goes unsampled, and then unnoticed.
_INHERITED_SHARE = 0.15
_INHERITED_DECAY = 0.75
_CELLS = 1 << 17


@dataclass(frozen=True)
class Centring:
    """Its fields are (member, 1). Other arrays are (parameter, particle)."""

    precision: Floats
    information: Floats

    @classmethod
    def fitted(cls, space: JointPrior, free: Floats, weights: Floats) -> "Centring":
        """By maximum likelihood."""
        members, weights = free[space.members], weights[:, None] / weights.sum()
        mean, variance = space.populations(free)
        precision = _PRECISIONS[:, None, None] / (
            (members - members @ weights) ** 2 @ weights + 1e-200
        )
        left = 1 / (1 / variance + precision)
        residuals = members - mean * left / variance
        information = residuals @ weights / (left @ weights)
        loss = ((residuals - left * information) ** 2 / left + np.log(left)) @ weights
        best = np.nan_to_num(loss, nan=np.inf).argmin(axis=0)[None]
        return cls(*(np.take_along_axis(own, best, 0)[0] for own in (precision, information)))

    def _normals(self, space: JointPrior, points: Floats) -> tuple[Floats, Floats]:
        mean, variance = space.populations(points)
        left = 1 / (1 / variance + self.precision)
        return mean * (left / variance) + left * self.information, np.sqrt(left)

    def standard(self, space: JointPrior, free: Floats) -> Floats:
        """From the unbounded coordinates."""
        (mean, sd), standard = self._normals(space, free), free.copy()
        standard[space.members] = (free[space.members] - mean) / sd
        return standard

    def free(self, space: JointPrior, standard: Floats) -> Floats:
        """To the unbounded coordinates."""
        (mean, sd), free = self._normals(space, standard), standard.copy()
        free[space.members] = mean + sd * standard[space.members]
        return free

    def log_slope(self, space: JointPrior, free: Floats) -> Floats:
        """The log Jacobian of `standard`."""
        return np.asarray(-np.log(self._normals(space, free)[1]).sum(axis=0))


def _local_covariances(standard: Floats, centres: Floats) -> Floats:
    dimension = standard.shape[1]
    count = min(len(standard), max(int(_NEIGHBOURS * len(standard)), 10 * dimension))
    offsets = standard - centres[:, None]
    order = np.argsort(np.einsum("kna,kna->kn", offsets, offsets), axis=1, kind="stable")
    near = np.take_along_axis(offsets, order[:, :count, None], axis=1)
    return np.asarray(near.mT @ near / count + 1e-6 * np.eye(dimension))


@dataclass(frozen=True)
class Mixture:
    """Local kernels, then broad ones, the newest first."""

    shares: Floats
    means: Floats  # (kernel, parameter)
    roots: Floats  # (kernel, parameter, parameter)

    @classmethod
    def around(
        cls, free: Floats, weights: Floats, last: "Mixture | None", rng: np.random.Generator
    ) -> "Mixture":
        """Each kernel takes the shape of its neighbours, so that modes and curves stay sharp."""
        weights, dimension = weights / weights.sum(), free.shape[1]
        mean = weights @ free
        covariance = ((free - mean).T * weights) @ (free - mean)
        root = np.linalg.cholesky(covariance + np.diag(1e-8 * covariance.diagonal() + 1e-300))
        standard = (free - mean) @ np.linalg.inv(root).T
        centres = standard[resample(weights, _KERNELS, rng)]
        local = _local_covariances(standard[rng.permutation(len(free))[:_MOST_SHAPING]], centres)
        # In many dimensions neighbours are far, and kernels would spread too thin: draw them in.
        width = min(np.einsum("kii->", local) / (_KERNELS * dimension), 1)
        means = mean + np.vstack([np.sqrt(1 - width**2) * centres, np.zeros(dimension)]) @ root.T
        roots = root @ np.linalg.cholesky([*local, _BROAD_VARIANCE * np.eye(dimension)])
        old = (means, 2 * roots) if last is None else (last.means, last.roots)
        old_means, old_roots = (own[_KERNELS:] for own in old)
        inherited = _INHERITED_DECAY ** np.arange(len(old_means))
        shares = [
            *np.full(_KERNELS, (1 - _BROAD_SHARE - _INHERITED_SHARE) / _KERNELS),
            _BROAD_SHARE,
            *(_INHERITED_SHARE * inherited / inherited.sum()),
        ]
        return cls(np.array(shares), np.vstack([means, old_means]), np.vstack([roots, old_roots]))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """(parameter, simulation)"""
        kernels = rng.choice(len(self.shares), count, p=self.shares)
        free = self.means[kernels].T.copy()
        for column, noise in enumerate(rng.standard_normal(free.shape)):
            free += self.roots[kernels, :, column].T * noise
        return free

    def _logs(self, free: Floats) -> Floats:
        """(kernel, point): each kernel's part of the density."""
        heights = np.log(self.shares) - np.log(np.einsum("kii->ki", self.roots)).sum(axis=1)
        origin, inverses = self.means[_KERNELS, :, None], np.linalg.inv(self.roots)
        standard = inverses @ (free - origin) - inverses @ (self.means[:, :, None] - origin)
        return np.asarray(heights[:, None] - np.einsum("kan,kan->kn", standard, standard) / 2)

    def log_density(self, free: Floats) -> Floats:
        """At (parameter, simulation), up to a constant that all mixtures share."""
        parts = np.array_split(free, 1 + free.size * len(self.shares) // _CELLS, axis=1)
        return np.concatenate([log_sum(self._logs(part))[0] for part in parts])

    def tightened(self, free: Floats) -> "Mixture":
        """One EM step of the local kernels on equally weighted points (parameter, point)."""
        chances = softmax(self._logs(free)[:_KERNELS], axis=0)
        means, roots, doubt = self.means.copy(), self.roots.copy(), 4 * len(free)
        counts = chances.sum(axis=1, keepdims=True) + doubt
        means[:_KERNELS] = (chances @ free.T + doubt * means[:_KERNELS]) / counts
        gaps = free - means[:_KERNELS, :, None]
        squares = gaps * chances[:, None] @ gaps.mT + doubt * (roots @ roots.mT)[:_KERNELS]
        roots[:_KERNELS] = np.linalg.cholesky(squares / counts[:, :, None])
        return Mixture(self.shares, means, roots)


@dataclass(frozen=True)
class Proposal:
    """A mixture, on the coordinates of a centring."""

    centring: Centring
    mixture: Mixture

    @classmethod
    def around(
        cls,
        space: JointPrior,
        free: Floats,
        weights: Floats,
        last: "Proposal | None",
        rng: np.random.Generator,
    ) -> "Proposal":
        """For particles (parameter, particle) on the unbounded coordinates."""
        centring = Centring.fitted(space, free, weights)
        standard = centring.standard(space, free).T
        return cls(centring, Mixture.around(standard, weights, last.mixture if last else None, rng))

    def draw(self, space: JointPrior, rng: np.random.Generator, count: int) -> Floats:
        """Values (parameter, simulation)."""
        return space.values(self.centring.free(space, self.mixture.draw(rng, count)))

    def log_density(self, space: JointPrior, free: Floats) -> Floats:
        """Of the unbounded coordinates, up to a constant that all proposals share."""
        standard = self.centring.standard(space, free)
        return self.mixture.log_density(standard) + self.centring.log_slope(space, free)
