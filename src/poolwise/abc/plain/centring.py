"""Coordinates in which a population's members make no funnel, whatever the data say of them.

Members as they are crowd round their mean where the sd is small. As (member - mean) / sd they lie
on a thin curve where the data pin them down. So the data are taken to add `precision` to each
member, and `information` to its precision times its mean, and it is standardised by the normal that
results. Any values give valid coordinates, and good ones give nearly normal particles.
"""

from dataclasses import dataclass, replace

import numpy as np

from poolwise.abc.plain.joint_prior import JointPrior
from poolwise.runtime.arrays import Floats

_PRECISIONS = np.append(0, 2.0 ** np.arange(-6, 9))  # to try, relative to the particles' own


@dataclass(frozen=True)
class Centring:
    """Its fields are (member, 1), or (member, particle). Other arrays are (parameter, particle)."""

    precision: Floats
    information: Floats
    slope: Floats  # how much a unit of shift adds to the information

    @classmethod
    def fitted(
        cls, space: JointPrior, free: Floats, weights: Floats, shifts: Floats | None = None
    ) -> "Centring":
        """By maximum likelihood. `shifts` say how far each particle's own data move its members."""
        members, weights = free[space.members], weights / weights.sum()
        moves = np.zeros_like(members) if shifts is None else shifts
        mean, variance = space.populations(free)
        own = 1 / ((members - (members @ weights)[:, None]) ** 2 @ weights + 1e-200)

        def total(values: Floats) -> Floats:
            return np.asarray(values @ weights)[:, None]

        trials = []
        for precision in np.outer(_PRECISIONS, own)[:, :, None]:
            left = 1 / (1 / variance + precision)
            residuals, usual = members - mean * left / variance, total(left * moves) / total(left)
            slope = total(residuals * (moves - usual)) / (
                total(left * (moves - usual) ** 2) + 1e-300
            )
            information = total(residuals) / total(left) - slope * usual
            loss = total(
                (residuals - left * (information + slope * moves)) ** 2 / left + np.log(left)
            )
            trials.append([np.nan_to_num(loss, nan=np.inf), precision, information, slope])
        found = np.array(trials)
        return cls(*np.take_along_axis(found, found[:, :1].argmin(axis=0)[None], 0)[0, 1:])

    def shifted(self, space: JointPrior, shifts: Floats) -> "Centring":
        """For each particle's own data, in place of the observed."""
        return replace(self, information=self.information + self.slope * shifts)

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
