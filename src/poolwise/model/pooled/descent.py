"""Levenberg-Marquardt steps for a few parameters, from many starts at once.

With normal priors on them, and the noise profiled out, the deviance of n rows is
n log(the mean squared residual) + the sum of the priors' squared z-scores.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from poolwise.runtime.arrays import Floats

_MOST_STEPS = 80
_LEVEL = 1e-3  # a fall in deviance that is not worth another step
_EXACT = 1e-20  # of the target's mean square: a smaller residual is rounding


@dataclass(frozen=True)
class Problem:
    """Points are (start, parameter)."""

    curve: Callable[[Floats], Floats]  # gives (start, row)
    slopes: Callable[[Floats], Floats]  # gives (start, parameter, row)
    target: Floats
    shares: Floats  # each row's weight, with a mean of 1
    centres: Floats
    precisions: Floats  # zero where there is no prior
    limits: tuple[Floats, Floats]

    def noise(self, fitted: Floats) -> Floats:
        """Each start's mean squared residual."""
        squares = (self.target - fitted) ** 2 + _EXACT * self.target**2 + 1e-300
        return np.asarray(squares @ self.shares / self.shares.size)

    def deviance(self, points: Floats, fitted: Floats) -> Floats:
        """Infinite where the curve is undefined."""
        penalty = (points - self.centres) ** 2 @ self.precisions
        total = self.shares.size * np.log(self.noise(fitted)) + penalty
        return np.asarray(np.where(np.isfinite(total), total, np.inf))

    def expansion(self, points: Floats, fitted: Floats) -> tuple[Floats, Floats]:
        """Half the deviance's downhill gradient, and half its Gauss-Newton curvature."""
        slopes = self.slopes(points)
        weighted = slopes * (self.shares / self.noise(fitted)[:, None])[:, None]
        downhill = (weighted @ (self.target - fitted)[..., None])[..., 0]
        curvature = weighted @ slopes.mT + np.diag(self.precisions)
        return downhill - (points - self.centres) * self.precisions, curvature


def descend(problem: Problem, starts: Floats) -> tuple[Floats, Floats]:
    """Where each start ends, and its deviance there; the best first."""
    points, fitted = starts.copy(), np.array(problem.curve(starts))
    deviances, damping = problem.deviance(points, fitted), np.full(len(starts), 0.01)
    going, unit = np.flatnonzero(np.isfinite(deviances)), np.eye(starts.shape[1])
    for _ in range(_MOST_STEPS):
        if not going.size:
            break
        downhill, curvature = problem.expansion(points[going], fitted[going])
        sizes = np.sqrt(curvature.diagonal(0, 1, 2)) + 1e-150
        scaled = np.nan_to_num(curvature / sizes[:, None] / sizes[..., None])
        steps = np.linalg.solve(
            scaled + damping[going, None, None] * unit, (downhill / sizes)[..., None]
        )
        tried = (points[going] + steps[..., 0] / sizes).clip(*problem.limits)
        gains = deviances[going] - problem.deviance(tried, there := problem.curve(tried))
        moved = going[better := gains > 0]
        points[moved], fitted[moved] = tried[better], there[better]
        deviances[moved] -= gains[better]
        damping[going] = np.maximum(damping[going] * np.where(better, 0.15, 8), 1e-10)
        # One that could not catch up with the best at its own pace is given up.
        behind = deviances[going] - deviances.min()
        has_ended = (better | (np.abs(gains) < _LEVEL)) & (gains < _LEVEL * (1 + behind))
        going = going[~has_ended & (damping[going] < 1e6)]
    order = np.argsort(deviances)
    return points[order], deviances[order]
