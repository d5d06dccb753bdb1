"""Warm-up: fit the surrogate, the reference and the step sizes to the chains' own draws.

All chains pool what they learn, so each needs few sweeps. Windows double until one holds enough
effective draws to trust. Then everything is frozen, and what follows is a plain Markov chain.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from poolwise.mcmc.blocks import SMALL_FILL
from poolwise.mcmc.chains import Chains, Recipe
from poolwise.mcmc.kernels.state import Options
from poolwise.mcmc.reference import Reference, fit_reference, powered
from poolwise.mcmc.search import find_posterior
from poolwise.mcmc.surrogate import Surrogate
from poolwise.runtime.arrays import Floats

_FIRST_WINDOW, _LONG_WINDOW, _LAST_WINDOW = 16, 256, 1024  # sweeps of each of four chains
_LEAST_EFFECTIVE = 30
_HYPERS_PER_SLICE = 6
_UNKNOWN_LANDING = 0.6
_MISSED_LEAPS = 0.15  # how often a sweep's leaps may all fail
# Autocorrelations that call for a remedy.
_RESCALE_ABOVE, _OVERSHOOT_ABOVE, _MERGE_ABOVE = 0.4, 0.4, 0.7
_OVERSHOOT = 0.6
_LARGEST_FILL = 50 * SMALL_FILL


@dataclass
class _Tuning:
    reference: Reference
    landing: list[float]  # for each block, the chance that a leap is accepted
    rescales: bool = False
    overshoot: float = 0.0

    def recipe(self, chains: Chains, gain: float) -> Recipe:
        moves = []
        for plan, landing in zip(chains.plans, self.landing, strict=True):
            # Enough leaps that one usually lands; slices get a chain out of where none would.
            leaps = round(math.log(_MISSED_LEAPS) / math.log1p(-landing))
            leaps = max(min(leaps, len(plan.hypers)), 1)
            slices = 1 + len(plan.hypers) // _HYPERS_PER_SLICE
            moves.append([self.reference.move(plan.hypers, leaps, slices)] if plan.hypers else [])
        reads_rows = not chains.layout.surrogate_is_exact
        return Recipe(
            moves, Options(reads_rows, gain=gain, rescales=self.rescales, overshoot=self.overshoot)
        )


def warm_up(chains: Chains) -> Recipe:
    """Bring the chains from nothing to the recipe to sample with."""
    trace = find_posterior(chains)
    if not chains.layout.surrogate_is_exact:
        _refit_surrogate(chains, trace)
    return _tune(chains, _reference(chains, trace[:, trace.shape[1] // 2 :], 1), _FIRST_WINDOW)


def warm_up_again(chains: Chains, trace: Floats) -> Recipe:
    """Tune at length, once sampling has met a part of the posterior that short windows missed."""
    return _tune(chains, _reference(chains, trace, _LEAST_EFFECTIVE), _LONG_WINDOW)


def _tune(chains: Chains, reference: Reference, first_window: int) -> Recipe:
    tuning = _Tuning(reference, [_UNKNOWN_LANDING] * len(chains.plans))
    window = first_window
    while True:
        sweeps = window * max(4 // len(chains), 1)
        recipe = tuning.recipe(chains, gain=4 / sweeps**0.75)
        trace = chains.explore(recipe, sweeps)
        stickiness = _stickiness(chains, trace, tuning.reference)
        effective = trace[..., 0].size * (1 - stickiness) / (1 + stickiness)
        of_hypers = effective[chains.layout.fixed :].min(initial=np.inf)
        tuning.reference = _reference(chains, trace, of_hypers)
        tuning.landing = _landing(chains, recipe, trace[..., 0].size)
        remedied = window > _FIRST_WINDOW and _remedy(chains, tuning, stickiness.max())
        widest = max(len(plan.hypers) for plan in chains.plans)
        enough = of_hypers >= 40 + 10 * widest and effective.min() >= _LEAST_EFFECTIVE
        if window >= _LAST_WINDOW or (enough and window > first_window and not remedied):
            _agree_on_steps(chains)
            return tuning.recipe(chains, gain=0)
        if not chains.layout.surrogate_is_exact:
            _refit_surrogate(chains, trace)
        window *= 1 if remedied else 2


def _reference(chains: Chains, trace: Floats, effective: float) -> Reference:
    hypers = trace[..., chains.layout.fixed :]
    return fit_reference(chains.layout, hypers.reshape(trace[..., 0].size, -1), effective)


def _stickiness(chains: Chains, trace: Floats, reference: Reference) -> Floats:
    """Each column's lag-one autocorrelation. Drift, or chains apart, also push it toward one."""
    beta, hypers = np.split(trace, [chains.layout.fixed], axis=-1)
    values = np.concatenate([beta, powered(hypers, reference.powers)], axis=-1)
    jumps = (np.diff(values, axis=1) ** 2).mean(axis=(0, 1))
    stickiness: Floats = np.nan_to_num(1 - jumps / (2 * values.var(axis=(0, 1))), nan=1.0)
    return stickiness.clip(0, 0.999)


def _landing(chains: Chains, recipe: Recipe, sweeps: int) -> list[float]:
    landed = np.sum([state.landed for state in chains.states], axis=0)
    tried = [sweeps * sum(move.leaps for move in moves) for moves in recipe.moves]
    return [(count + 1) / (tries + 2) for count, tries in zip(landed, tried, strict=False)]


def _remedy(chains: Chains, tuning: _Tuning, stickiness: float) -> bool:
    """Buy better mixing where it is poor. Returns whether the change needs tuning in its turn."""
    changed = False
    if chains.layout.surrogate_is_exact:
        if len(chains.plans) > 1 and stickiness > _OVERSHOOT_ABOVE:
            tuning.overshoot = _OVERSHOOT
    elif stickiness > _RESCALE_ABOVE and not tuning.rescales:
        tuning.rescales = changed = True
    # A costlier factorisation pays if it costs less than the draws that it saves.
    fill = min(SMALL_FILL * (1 + stickiness) / (1 - stickiness), _LARGEST_FILL)
    if len(chains.plans) > 1 and stickiness > _MERGE_ABOVE and chains.replan(fill):
        tuning.landing = [_UNKNOWN_LANDING] * len(chains.plans)
        tuning.overshoot, changed = 0.0, True
    return changed


def _refit_surrogate(chains: Chains, trace: Floats) -> None:
    """Match the likelihood's mean slope and curvature over the draws of the last window."""
    layout, rows = chains.layout, chains.data.rows
    moments = functools.reduce(np.add, (state.moments for state in chains.states))
    eta, score, weight = moments / trace[..., 0].size
    share = rows.weights
    if layout.sigma_scales_surrogate:
        sigmas = trace[..., layout.fixed :][..., layout.sigma_hypers]
        share = share / np.mean(sigmas**-2.0, axis=(0, 1))[rows.stratum]
    surrogate = Surrogate(chains.data, eta, share * score, share * weight)
    surrogate.follow(np.exp(np.log(trace[..., layout.fixed :]).mean(axis=(0, 1))))
    chains.use_surrogate(surrogate)


def _agree_on_steps(chains: Chains) -> None:
    log_steps = np.mean([state.log_steps for state in chains.states], axis=0)
    for state in chains.states:
        state.log_steps[:] = log_steps
