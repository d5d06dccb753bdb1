"""Fitting the surrogate to where the chains have just been."""

import functools

import numpy as np

from poolwise.mcmc.adaptation.leaves import Leaves
from poolwise.mcmc.adaptation.tilts import find_tilts
from poolwise.mcmc.planning.surrogate import Surrogate
from poolwise.mcmc.running.chains import Chains
from poolwise.runtime.arrays import Floats

_WIDE_NOISE, _WIDEST_NOISE = 1.25, 3.0  # sds


def refit_surrogate(chains: Chains, trace: Floats, leaves: Leaves | None = None) -> None:
    """Match the likelihood's mean slope and curvature over the draws of the last run."""
    layout, data, hypers = chains.layout, chains.data, trace[..., chains.layout.fixed :]
    moments = functools.reduce(np.add, (state.moments for state in chains.states))
    eta, score, weight = (moments[part::3] / trace[..., 0].size for part in range(3))
    share, typical = data.weights, np.exp(np.log(hypers).mean(axis=(0, 1)))
    if layout.sigma_hypers:
        share = share / np.mean(hypers[..., layout.sigma_hypers] ** -2.0, axis=(0, 1))[data.stratum]
    weight = chains.likelihood.information(eta, typical, share * weight)
    surrogate = Surrogate(data, eta, share * score, weight)
    tilts = [
        *find_tilts(chains, eta, typical),
        *(leaves.tilts(trace, eta, weight) if leaves else ()),
    ]
    chains.use_surrogate(surrogate, tilts=list({own.hyper: own for own in tilts}.values()))


def widen_trunks(chains: Chains, draws: int) -> None:
    """Stretch any noise of a trunk that has spread too far in the last run's draws."""
    for block, sums in chains.trunk_noises():
        if not len(block.constraints):  # which mix the noise
            mean, square = sums / draws
            spread = np.sqrt(square - mean * mean) * block.widths
            block.widths[:] = np.where(spread > _WIDE_NOISE, np.minimum(spread, _WIDEST_NOISE), 1)
