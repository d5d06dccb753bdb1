"""The Student-t distributions that steer the slice steps for the hypers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poolwise.mcmc.layout import Layout
from poolwise.mcmc.state import Move
from poolwise.runtime.arrays import Floats

_POWERS = np.array([0.0, 0.25, 0.5, 1.0])
_SEARCH_WIDTH = 1.0


def powered(hypers: Floats, powers: Floats) -> Floats:
    """hypers ** powers, or the logarithm for a power of zero."""
    logarithms = np.log(hypers)
    return np.where(powers == 0, logarithms, np.exp(powers * logarithms))


@dataclass(frozen=True)
class Reference:
    """A centre and a covariance for powers of all the hypers."""

    powers: Floats
    centre: Floats
    covariance: Floats

    def move(self, hypers: Sequence[int], leaps: int = 0, slices: int = 1) -> Move:
        """Slice steps for some of the hypers."""
        at = np.array(hypers, np.uint32)
        factor = np.linalg.cholesky(self.covariance[at][:, at]).astype(float)
        df = 4.0 + 2 * at.size  # in many dimensions, a few would waste draws on the wrong radius
        return Move(at, self.powers[at], self.centre[at], factor, df, leaps, slices)


def wide_reference(layout: Layout, hypers: Floats) -> Reference:
    """For the first sweeps, when nothing is known but a guess."""
    powers = layout.is_angle.astype(float)
    widths = np.where(layout.is_angle, 0.5, _SEARCH_WIDTH)
    return Reference(powers, powered(hypers, powers), np.diag(widths**2))


def _least_skewed_powers(layout: Layout, draws: Floats) -> Floats:
    """An sd that may be zero has a long tail in its logarithm, and one of few groups in itself."""
    candidates = powered(draws[:, None] / draws.mean(axis=0), _POWERS[:, None])
    candidates -= candidates.mean(axis=0)
    squares = candidates * candidates
    skews = np.abs((squares * candidates).mean(axis=0)) / (squares.mean(axis=0) ** 1.5 + 1e-300)
    skews[0] -= np.sqrt(6 / len(draws))  # keep the logarithm unless its skew is more than noise
    return np.where(layout.is_angle, 1.0, _POWERS[skews.argmin(axis=0)])


def fit_reference(layout: Layout, draws: Floats, effective: float) -> Reference:
    """From draws (draw, hyper) that are worth `effective` independent ones."""
    powers = _least_skewed_powers(layout, draws)
    positions = powered(draws, powers)
    centre = positions.mean(axis=0)
    deviations = positions - centre
    covariance = deviations.T @ deviations / len(draws)
    # A hyper that has not moved keeps some room to.
    variances = covariance.diagonal() + (1e-7 * np.where(powers == 0, 1, centre)) ** 2
    correlation = covariance / np.sqrt(np.outer(variances, variances))
    # Correlations that could be noise shrink to zero; strong ones barely move.
    noise = (1 - correlation**2) ** 2 / effective
    off = ~np.eye(len(centre), dtype=bool)
    shrink = np.clip(noise[off].sum() / ((correlation[off] ** 2).sum() + 1e-12), 1e-6, 1)
    return Reference(powers, centre, (1 - shrink) * covariance * off + np.diag(variances))
