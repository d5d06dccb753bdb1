"""Warm-up: fit the surrogate, the reference and the step sizes to the chains' own draws.

All chains pool what they learn, so each needs few sweeps. Windows double until one holds enough
effective draws to trust. Then everything is frozen, and what follows is a plain Markov chain.
"""

import functools
from dataclasses import dataclass

import numpy as np

from poolwise.mcmc.adaptation.reference import Reference, fit_reference, powered
from poolwise.mcmc.adaptation.search import find_posterior
from poolwise.mcmc.adaptation.tilts import find_tilts
from poolwise.mcmc.kernels.state import Move, Options
from poolwise.mcmc.planning.blocks import SMALL_FILL
from poolwise.mcmc.planning.surrogate import Surrogate
from poolwise.mcmc.running.chains import Chains, Recipe
from poolwise.mcmc.running.peaks import Peak
from poolwise.model.family import WEIGHT
from poolwise.runtime.arrays import Floats

_FIRST_WINDOW, _LONG_WINDOW, _LAST_WINDOW = 16, 256, 1024  # sweeps of each of four chains
_LEAST_EFFECTIVE = 30
_LEAPS, _HYPERS_PER_STEP = 5, 8
# Autocorrelations that call for a remedy.
_RESCALE_ABOVE, _OVERSHOOT_ABOVE, _REPEAT_ABOVE, _MERGE_ABOVE = 0.4, 0.4, 0.6, 0.7
_MOST_REPEATS = 8
_OVERSHOOT = 0.6
_WORTH_RESCALING = 0.5  # the share that it must add to how far some slow parameter moves
_LARGEST_FILL = 50 * SMALL_FILL


@dataclass
class _Tuning:
    reference: Reference
    rescales: bool = False
    overshoot: float = 0.0
    repeats: int = 1  # of the steps for the hypers

    def recipe(self, chains: Chains, gain: float) -> Recipe:
        moves = [self._moves(plan.hypers) for plan in chains.plans]
        reads_rows = not chains.layout.surrogate_is_exact
        return Recipe(
            moves,
            Options(
                reads_rows,
                gain=gain,
                may_carry=not gain,
                rescales=self.rescales,
                overshoot=self.overshoot,
            ),
        )

    def _moves(self, hypers: tuple[int, ...]) -> list[Move]:
        steps = self.repeats * (1 + len(hypers) // _HYPERS_PER_STEP)
        return [self.reference.move(hypers, _LEAPS)] * steps if hypers else []


def warm_up(chains: Chains, peak: Peak | None) -> Recipe:
    """Bring the chains from nothing, or from a peak, to the recipe to sample with."""
    trace = find_posterior(chains, peak)
    if not chains.layout.surrogate_is_exact:
        _refit_surrogate(chains, trace)
    return _tune(chains, _reference(chains, trace[:, trace.shape[1] // 2 :], 1), _FIRST_WINDOW)


def warm_up_again(chains: Chains, trace: Floats) -> Recipe:
    """Tune at length, once sampling has met a part of the posterior that short windows missed."""
    return _tune(chains, _reference(chains, trace, _LEAST_EFFECTIVE), _LONG_WINDOW)


def _tune(chains: Chains, reference: Reference, first_window: int) -> Recipe:
    tuning = _Tuning(reference)
    window = first_window
    while True:
        sweeps = window * max(4 // len(chains), 1)
        recipe = tuning.recipe(chains, gain=4 / sweeps**0.75)
        trace = chains.explore(recipe, sweeps)
        stickiness = _stickiness(chains, trace, tuning.reference)
        effective = trace[..., 0].size * (1 - stickiness) / (1 + stickiness)
        of_hypers = effective[chains.layout.fixed :].min(initial=np.inf)
        tuning.reference = _reference(chains, trace, of_hypers)
        remedied = window > _FIRST_WINDOW and _remedy(chains, tuning, trace, stickiness)
        widest = max(len(plan.hypers) for plan in chains.plans)
        enough = of_hypers >= 35 + 5 * widest and effective.min() >= _LEAST_EFFECTIVE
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


def _remedy(chains: Chains, tuning: _Tuning, trace: Floats, by_column: Floats) -> bool:
    """Buy better mixing where it is poor. Returns whether the change needs tuning in its turn."""
    changed, stickiness = False, by_column.max()
    if chains.layout.surrogate_is_exact:
        if len(chains.plans) > 1 and stickiness > _OVERSHOOT_ABOVE:
            tuning.overshoot = _OVERSHOOT
        # With all else integrated out, only their own steps can be holding the hypers back.
        if len(chains.plans) == 1 and stickiness > _REPEAT_ABOVE and tuning.repeats < _MOST_REPEATS:
            tuning.repeats, changed = 2 * tuning.repeats, True
    elif not tuning.rescales and _rescaling_helps(chains, trace, by_column):
        tuning.rescales = changed = True
    # A costlier factorisation pays if it costs less than the draws that it saves.
    fill = min(SMALL_FILL * (1 + stickiness) / (1 - stickiness), _LARGEST_FILL)
    if len(chains.plans) > 1 and stickiness > _MERGE_ABOVE and chains.replan(fill):
        tuning.overshoot, changed = 0.0, True
    return changed


def _rescaling_helps(chains: Chains, trace: Floats, stickiness: Floats) -> bool:
    """Whether the likelihood leaves the overall size loose enough to speed a slow parameter up."""
    data, layout = chains.data, chains.layout
    scaled = np.append(np.ones(layout.fixed, bool), layout.is_spread)
    slow = scaled & (stickiness > _RESCALE_ABOVE)
    if not slow.any():
        return False
    curvatures = [
        data.likelihood(state.eta, state.hypers)[WEIGHT] @ (state.eta - data.offset) ** 2
        for state in chains.states
    ]
    values = trace[..., slow]
    moved = (values**2).mean(axis=(0, 1)) / (1 + np.median(curvatures)) / values.var(axis=(0, 1))
    return bool(np.any(moved > _WORTH_RESCALING * (1 - stickiness[slow])))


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
    typical = np.exp(np.log(trace[..., layout.fixed :]).mean(axis=(0, 1)))
    chains.use_surrogate(surrogate, tilts=find_tilts(chains.data, eta, typical))


def _agree_on_steps(chains: Chains) -> None:
    log_steps = np.mean([state.log_steps for state in chains.states], axis=0)
    for state in chains.states:
        state.log_steps[:] = log_steps
