"""A posterior's peaks, and whether a run has crossed between those that matter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poolwise.diagnostics.convergence import mean_sizes
from poolwise.mcmc.kernels.state import Chain
from poolwise.runtime.arrays import Floats

_APART = 2.0  # central 68% intervals; nearer peaks are covered by the parameters' own diagnostics


@dataclass(frozen=True)
class Peak:
    """Where a climb ended."""

    coefficients: Floats
    hypers: Floats
    prior_precisions: Floats
    log_mass: float  # rough, and up to a constant

    def place(self, chain: Chain) -> None:
        """Put a chain there. It must then be attached to its surrogate."""
        chain.coefficients[:], chain.hypers[:] = self.coefficients, self.hypers
        chain.prior_precisions[:] = self.prior_precisions


@dataclass(frozen=True)
class Rival:
    """A peak that lies apart from most draws, by the parameter that sets it furthest."""

    name: str
    usual: float  # the draws' median
    there: float
    ess: float  # of the share of draws that are on its side


def find_rivals(peaks: Floats, names: Sequence[str], draws: Floats) -> list[Rival]:
    """From peaks (peak, parameter) and draws (chain, draw, parameter).

    A climb's end is biased, as any Laplace approximation is. So the one nearest to the draws, from
    which the chains came, stands for their own mode, and a rival lies apart from it too.
    """
    if not peaks.size:
        return []
    ascending = np.sort(np.concatenate(draws).T.copy())  # which makes selecting much faster
    low, median, high = np.quantile(ascending, [0.16, 0.5, 0.84], axis=1)

    def gaps(centre: Floats) -> Floats:
        return np.asarray(np.nan_to_num(np.abs(peaks - centre) / (high - low)))

    own = peaks[gaps(median).max(axis=1).argmin()]
    rivals = []
    for peak, distances in zip(peaks, np.minimum(gaps(median), gaps(own)), strict=True):
        if distances[at := int(distances.argmax())] > _APART:
            sides = draws[..., at : at + 1] > (median[at] + peak[at]) / 2
            ess = float(np.nan_to_num(mean_sizes(sides.astype(float))[0]))
            rivals.append(Rival(names[at], median[at], peak[at], ess))
    return rivals
