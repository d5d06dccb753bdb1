"""The Student-t distributions that steer the slice steps of the hypers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poolwise.mcmc.kernels.state import Move
from poolwise.mcmc.planning.components import covariance_root, sds_and_angles
from poolwise.mcmc.planning.layout import Layout
from poolwise.runtime.arrays import Floats

_POWERS = np.array([0.0, 0.25, 0.5, 1.0])
_SEARCH_WIDTH = 1.0
# A step wastes few tries where the proposal is too wide, but stalls where it is too narrow.
_DF, _WIDENING = 7.0, 1.2


def powered(hypers: Floats, powers: Floats) -> Floats:
    """hypers ** powers, or the logarithm for a power of zero."""
    logarithms = np.log(hypers)
    return np.where(powers == 0, logarithms, np.exp(powers * logarithms))


@dataclass(frozen=True)
class Proposal:
    """A centre and a covariance for powers of all the hypers."""

    powers: Floats
    centre: Floats
    covariance: Floats

    def move(self, hypers: Sequence[int], fresh_tries: int = 0) -> Move:
        """A step for some of the hypers."""
        at = np.array(hypers, np.uint32)
        factor = _WIDENING * np.linalg.cholesky(self.covariance[at][:, at]).astype(float)
        return Move(at, self.powers[at], self.centre[at], factor, _DF, fresh_tries)


def wide_proposal(layout: Layout, hypers: Floats) -> Proposal:
    """For the first sweeps, when nothing is known but a guess."""
    powers = layout.is_angle.astype(float)
    widths = np.where(layout.is_angle, 0.5, _SEARCH_WIDTH)
    return Proposal(powers, powered(hypers, powers), np.diag(widths**2))


def _least_skewed_powers(layout: Layout, draws: Floats, effective: float) -> Floats:
    """An sd that may be zero has a long tail in its logarithm, and one of few groups in itself."""
    candidates = powered(draws[:, None] / draws.mean(axis=0), _POWERS[:, None])
    candidates -= candidates.mean(axis=0)
    squares = candidates * candidates
    skews = np.abs((squares * candidates).mean(axis=0)) / (squares.mean(axis=0) ** 1.5 + 1e-300)
    # Short windows miss the shelf that an sd's density has toward zero, which a logarithm makes a
    # trap. So leave the usual power only for a skew that is more than noise.
    noise = np.sqrt(6 / min(max(effective, 30), len(draws)))
    skews += noise * np.abs(_POWERS[:, None] - 0.5 * layout.is_spread)
    piles_up = draws.min(axis=0) < 1e-6 * draws.max(axis=0)  # as only an unbounded density does
    return np.where(layout.is_angle, 1.0, _POWERS[skews.argmin(axis=0)] * ~piles_up)


def _expected_correlation(layout: Layout, hypers: Floats) -> Floats:
    """How the hypers would be correlated if the group effects were observed.

    The error of a covariance L L' is then L E L', where E is symmetric with independent entries.
    Short windows could never learn so many correlations from their own draws.
    """
    expected = np.eye(layout.hypers)
    for component in (component for component in layout.components if component.size > 2):
        own = slice(component.hypers.start, component.hypers.stop)
        root = covariance_root(hypers[own], component.size)
        here, slopes = sds_and_angles(root), []
        for i, j in zip(*np.tril_indices(component.size), strict=True):
            nudged = root.copy()
            nudged[:, j] += 1e-6 * root[:, i] * (np.sqrt(0.5) if i == j else 1)
            slopes.append(sds_and_angles(nudged) - here)
        scaled = np.array(slopes) / np.linalg.norm(slopes, axis=0)
        expected[own, own] = 0.99 * scaled.T @ scaled + 0.01 * expected[own, own]
    return expected


def fit_proposal(layout: Layout, draws: Floats, effective: float) -> Proposal:
    """From draws (draw, hyper) that are worth `effective` independent ones."""
    if not layout.hypers:
        return wide_proposal(layout, draws[0])
    powers = _least_skewed_powers(layout, draws, effective)
    positions = powered(draws, powers)
    centre = positions.mean(axis=0)
    deviations = positions - centre
    covariance = deviations.T @ deviations / len(draws)
    # A hyper that has not moved gets wide room: slices shrink at once, but never grow.
    unit = np.where(powers == 0, 1, centre) ** 2
    variances = np.where(covariance.diagonal() > 1e-24 * unit, covariance.diagonal(), 0.1 * unit)
    correlation = covariance / np.sqrt(np.outer(variances, variances))
    # What could be noise shrinks away; strong correlations barely move.
    expected = _expected_correlation(layout, draws.mean(axis=0))
    off = ~np.eye(len(centre), dtype=bool)
    noise = ((1 - correlation[off] ** 2) ** 2).sum() / effective
    shrink = np.clip(noise / (((correlation - expected)[off] ** 2).sum() + 1e-12), 1e-6, 1)
    correlation = np.where(off, (1 - shrink) * correlation + shrink * expected, 1)
    covariance = correlation * np.sqrt(np.outer(variances, variances))
    return Proposal(powers, centre, covariance)
