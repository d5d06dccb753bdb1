"""Coordinates in which a population's members make no funnel, whatever the data say of them.

Members as they are crowd round their mean where the sd is small. As (member - mean) / sd they lie
on a thin curve where the data pin them down. So the data are taken to add `precision` to each
member, and `information` to its precision times its mean, and it is standardised by the normal that
results. Any values give valid coordinates, and good ones give nearly normal particles.
"""

from dataclasses import dataclass

import numpy as np

from poolwise.abc.plain.joint_prior import JointPrior
from poolwise.runtime.arrays import Floats

_PRECISIONS = np.append(0, 2.0 ** np.arange(-6, 9))  # to try, relative to the particles' own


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
