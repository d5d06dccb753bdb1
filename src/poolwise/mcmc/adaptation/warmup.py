"""Warm-up: fit the surrogate, the proposal and the step sizes to the chains' own draws.

All chains pool what they learn, so each needs few sweeps. Windows double until one holds enough
effective draws to trust. Then everything is frozen, and what follows is a plain Markov chain.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poolwise.mcmc.adaptation.covariances import covariance_moves, large_hypers
from poolwise.mcmc.adaptation.leaves import Leaves, find_leaves
from poolwise.mcmc.adaptation.proposal import Proposal, powered
from poolwise.mcmc.adaptation.refitting import refit_surrogate, widen_trunks
from poolwise.mcmc.adaptation.search import find_posterior
from poolwise.mcmc.adaptation.steps import SliceSteps
from poolwise.mcmc.kernels.state import FAILURES, Jumps, SweepOptions
from poolwise.mcmc.planning.blocks import SMALL_FILL
from poolwise.mcmc.planning.jumps import plan_jumps
from poolwise.mcmc.running.chains import Chains, Schedule
from poolwise.mcmc.running.peaks import Peak
from poolwise.runtime.arrays import Floats

_FIRST_WINDOW, _LONG_WINDOW, _LAST_WINDOW = 16, 256, 1024  # sweeps of each of four chains
_LEAST_EFFECTIVE = 30
# Autocorrelations that call for a remedy.
_RESCALE_ABOVE, _OVERSHOOT_ABOVE, _REPEAT_ABOVE, _MERGE_ABOVE = 0.4, 0.4, 0.6, 0.7
_FOLLOW_ABOVE = 0.3
_MOST_REPEATS = 8
_SETTLED_DRAWS = 256  # in a shorter window, chains may still be drifting under a poor proposal
_OVERSHOOT = 0.6
_WORTH_RESCALING = 0.5  # the share that it must add to how far some slow parameter moves
_LARGEST_FILL = 50 * SMALL_FILL


@dataclass
class _Tuning:
    steps: SliceSteps
    rescales: bool = False
    overshoot: float = 0.0
    may_split: bool = True  # the steps for many hypers
    repeats: int = 1  # of those steps
    leaves: Leaves | None = None  # once their sd has been seen to mix slowly
    jumps: Sequence[Jumps] = ()

    def schedule(self, chains: Chains, gain: float) -> Schedule:
        reads_rows = not chains.layout.surrogate_is_exact
        return Schedule(
            self.steps.moves(self.repeats),
            SweepOptions(
                reads_rows,
                gain=gain,
                may_carry=not gain,
                rescales=self.rescales,
                overshoot=self.overshoot,
            ),
            covariance_moves(chains, self.steps.draws),
            self.jumps,
        )


def warm_up(chains: Chains, peak: Peak | None) -> Schedule:
    """Bring the chains from nothing, or from a peak, to the schedule to sample with."""
    tuning = _Tuning(SliceSteps(chains, find_posterior(chains, peak), 1))
    return _tune(chains, tuning, _FIRST_WINDOW, patience=1)


def warm_up_again(chains: Chains, trace: Floats, *, for_groups: bool) -> Schedule:
    """Tune at length, once sampling has met a part of the posterior that short windows missed.

    It is `for_groups` if their effects mix worse than the population's parameters.
    """
    jumps = plan_jumps(chains.data, chains.likelihood) if for_groups else []
    tuning = _Tuning(SliceSteps(chains, trace, _LEAST_EFFECTIVE), jumps=jumps)
    if jumps:  # the windows were not to blame
        return _tune(chains, tuning, 2 * _FIRST_WINDOW, patience=1)
    return _tune(chains, tuning, _LONG_WINDOW, patience=3)


def _tune(chains: Chains, tuning: _Tuning, first_window: int, patience: int) -> Schedule:
    window, leaves = first_window, find_leaves(chains)
    while True:
        sweeps = window * max(4 // len(chains), 1)
        schedule = tuning.schedule(chains, gain=4 / sweeps**0.75)
        tries = tuning.steps.room_for_tries(sweeps)
        failures = chains.tally(FAILURES)
        trace = chains.explore(schedule, sweeps, tries=tries)
        draws, failures = trace[..., 0].size, chains.tally(FAILURES) - failures
        if draws >= _SETTLED_DRAWS and failures > draws / 2:  # no tuning mends rounding error
            return tuning.schedule(chains, gain=0)
        autocorrelation = _autocorrelation(chains, trace, tuning.steps.proposal)
        effective = draws * (1 - autocorrelation) / (1 + autocorrelation)
        of_hypers = effective[chains.layout.fixed :].min(initial=np.inf)
        if window > _FIRST_WINDOW and not chains.layout.surrogate_is_exact:
            widen_trunks(chains, draws)
        remedied = window > _FIRST_WINDOW and _remedy(chains, tuning, trace, autocorrelation)
        tuning.steps = SliceSteps(chains, trace, of_hypers, tries, may_split=tuning.may_split)
        enough = of_hypers >= patience * tuning.steps.draws_needed
        enough &= effective.min() >= patience * _LEAST_EFFECTIVE
        if window >= _LAST_WINDOW or (enough and window > _FIRST_WINDOW and not remedied):
            _agree_on_steps(chains)
            return tuning.schedule(chains, gain=0)
        if leaves and autocorrelation[chains.layout.fixed + leaves.hyper] > _FOLLOW_ABOVE:
            tuning.leaves = leaves
        if not chains.layout.surrogate_is_exact:
            refit_surrogate(chains, trace, tuning.leaves)
        window *= 1 if remedied else 2


def _autocorrelation(chains: Chains, trace: Floats, proposal: Proposal) -> Floats:
    """Each column's lag-one autocorrelation. Drift, or chains apart, also push it toward one."""
    beta, hypers = np.split(trace, [chains.layout.fixed], axis=-1)
    values = np.concatenate([beta, powered(hypers, proposal.powers)], axis=-1)
    squares = (np.diff(values, axis=1) ** 2).mean(axis=(0, 1))
    autocorrelation: Floats = np.nan_to_num(1 - squares / (2 * values.var(axis=(0, 1))), nan=1.0)
    autocorrelation[chains.layout.fixed :][chains.layout.is_held] = 0
    return autocorrelation.clip(0, 0.999)


def _remedy(chains: Chains, tuning: _Tuning, trace: Floats, by_column: Floats) -> bool:
    """Buy better mixing where it is poor. Returns whether the change needs tuning in its turn."""
    changed, autocorrelation = False, by_column.max()
    has_settled = trace[..., 0].size >= _SETTLED_DRAWS
    if tuning.steps.is_split and by_column[chains.layout.fixed :].max() > _REPEAT_ABOVE:
        tuning.may_split = False  # they lean on each other after all
        return True
    if chains.layout.surrogate_is_exact:
        if len(chains.plans) > 1 and autocorrelation > _OVERSHOOT_ABOVE:
            tuning.overshoot = _OVERSHOOT
        # With all else integrated out, only their own steps can be holding the hypers back.
        if (
            len(chains.plans) == 1
            and not (chains.layout.horseshoes or large_hypers(chains))
            and autocorrelation > _REPEAT_ABOVE
            and tuning.repeats < _MOST_REPEATS
            and has_settled
        ):
            tuning.repeats, changed = 2 * tuning.repeats, True
    elif not tuning.rescales and _rescaling_helps(chains, trace, by_column):
        tuning.rescales = changed = True
    # A costlier factorisation pays if it costs less than the draws that it saves.
    fill = min(SMALL_FILL * (1 + autocorrelation) / (1 - autocorrelation), _LARGEST_FILL)
    is_slow = has_settled and autocorrelation > _MERGE_ABOVE
    if len(chains.plans) > 1 and is_slow and chains.replan(fill):
        tuning.overshoot, changed = 0.0, True
    return changed


def _rescaling_helps(chains: Chains, trace: Floats, autocorrelation: Floats) -> bool:
    """Whether the likelihood leaves the overall size loose enough to speed a slow parameter up."""
    data, layout = chains.data, chains.layout
    scaled = np.append(np.ones(layout.fixed, bool), layout.is_spread)
    slow = scaled & (autocorrelation > _RESCALE_ABOVE)
    if not slow.any():
        return False
    curvatures = [
        np.vdot(
            chains.likelihood.at(state.eta, state.hypers).weight, (state.eta - data.offset) ** 2
        )
        for state in chains.states
    ]
    values = trace[..., slow]
    moved = (values**2).mean(axis=(0, 1)) / (1 + np.median(curvatures)) / values.var(axis=(0, 1))
    return bool(np.any(moved > _WORTH_RESCALING * (1 - autocorrelation[slow])))


def _agree_on_steps(chains: Chains) -> None:
    log_steps = np.mean([state.log_steps for state in chains.states], axis=0)
    for state in chains.states:
        state.log_steps[:] = log_steps
