"""How the surrogate should lean with the hypers.

More extra zeros, say, call for a higher intercept, and a larger sd of log rates for a lower one.
If the surrogate knows, coefficients move along with such a hyper, where they would hold it back.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from poolwise.mcmc.kernels.state import Tilt
from poolwise.mcmc.running.chains import Chains
from poolwise.model.parameters import Role
from poolwise.runtime.arrays import Floats

_NUDGE = 1e-4  # a shift may be known to far better than 1% of its size
_SLIGHT = 1e-3

# A hyper, and how each row's mean score changes with its logarithm.
Change = tuple[int, Floats]


def find_tilts(chains: Chains, eta: Floats, hypers: Floats) -> list[Tilt]:
    """Around these values of eta and the hypers."""
    if not hypers.size:
        return []
    at = chains.likelihood.at(eta, hypers)
    changes = chain(_family(chains, eta, hypers, at.score), _sds(chains, eta, hypers, at.weight))
    is_share = chains.layout.has_role(Role.SHARE)
    tilts = (
        Tilt(hyper, hypers[hyper], chains.data.gradient(change), np.zeros(0), is_share[hyper])
        for hyper, change in changes
    )
    return [tilt for tilt in tilts if np.isfinite(tilt.slopes).all()]


def _family(chains: Chains, eta: Floats, hypers: Floats, score: Floats) -> Iterator[Change]:
    layout, roles = chains.layout, (Role.THRESHOLD, Role.SIGMA, Role.FAMILY, Role.SHARE)
    for hyper in np.flatnonzero(layout.has_role(*roles)).tolist():
        lower = np.where(np.arange(hypers.size) == hyper, hypers * np.exp(-_NUDGE), hypers)
        change = (score - chains.likelihood.at(eta, lower).score) / _NUDGE
        if hyper in layout.sigma_hypers:  # the surrogate's own score falls with its square
            change += 2 * chains.data.in_stratum(score, layout.sigma_hypers.index(hyper))
        if np.abs(change).max() > _SLIGHT * np.abs(score).max():
            yield hyper, change


def _sds(chains: Chains, eta: Floats, hypers: Floats, weight: Floats) -> Iterator[Change]:
    """A variance v of eta adds v / 2 third derivatives to the mean score."""
    sd_hypers = {
        own.first + effect * own.levels: own.first_hyper + effect
        for own in chains.layout.components
        for effect in range(own.size)
    }
    # A likelihood with a sigma is about symmetric.
    for k in (own.predictor for own in chains.data.responses if not own.family.is_location):
        only = (np.arange(len(eta)) == k)[:, None]
        third = (chains.likelihood.at(eta - _NUDGE * only, hypers).weight[k] - weight[k]) / _NUDGE
        for effect in chains.data.matrices[k].effects:
            hyper = sd_hypers[effect.first]
            squares = effect.values**2 if effect.values.size else 1.0
            information, sd = np.bincount(effect.codes, weight[k] * squares), hypers[hyper]
            rise = (sd / (1 + information * sd**2)) ** 2  # half of dv / dlog sd, for each level
            yield hyper, only * (third * squares * rise[effect.codes])
