"""The first part of warm-up: from a guess to somewhere in the posterior."""

from collections.abc import Collection

import numpy as np

from poolwise.mcmc.adaptation.covariances import follow_effects, large_hypers
from poolwise.mcmc.adaptation.proposal import wide_proposal
from poolwise.mcmc.adaptation.refitting import refit_surrogate
from poolwise.mcmc.adaptation.starts import allowed, scatter, typical_hypers
from poolwise.mcmc.adaptation.tilts import find_tilts
from poolwise.mcmc.kernels.state import SweepOptions
from poolwise.mcmc.planning.surrogate import Surrogate
from poolwise.mcmc.running.chains import Chains, Schedule
from poolwise.mcmc.running.peaks import Peak
from poolwise.model.starts import Start
from poolwise.runtime.arrays import Bools, Floats, finite_or_zero

_SWEEPS, _EM_STEPS = 6, 10
_MOST_NEWTON_STEPS, _MOST_STAGES = 12, 8
_DRIFT = 0.15  # in a hyper's logarithm
_MOST_HALVINGS = 10
_MOST_RETRIES = 30
_LONGEST_PULL = 4.0  # how far from its eta one row may ask to be
_NEAR_ENOUGH, _NEAR_A_CURVE = 0.1, 0.01  # root mean square change in eta


def find_posterior(chains: Chains, peak: Peak | None) -> Floats:
    """Start the chains apart and bring them in, at a known peak or else from the usual guess.

    Returns the trace of the last few sweeps.
    """
    layout, first = chains.layout, chains.states[0]
    is_censored = bool(layout.sigma_hypers and layout.model.responses[0].rows.censoring.any())
    if peak is None:
        begin(chains, usual_start(chains), typical_hypers(layout))
        if not layout.is_location_model:
            _quasi_likelihood(chains)
        if is_censored:
            _climb_with_sigma(chains)
    else:
        for state in chains.states:
            peak.place(state)
        if layout.surrogate_is_exact:
            chains.use_surrogate(_first_surrogate(chains, usual_start(chains)), count=1)
        else:
            eta = chains.data.eta(first.coefficients)
            chains.use_surrogate(tangent_surrogate(chains, Start(eta)), count=1)
    hypers, mode = first.hypers.copy(), first.coefficients.copy()
    for state, rng in zip(chains.states, chains.generators, strict=True):
        state.coefficients[:] = mode
        state.hypers[:] = scatter(layout, chains.priors, hypers, rng)
    chains.attach()
    if large := large_hypers(chains):
        for _ in range(_EM_STEPS):
            chains.explore(one_at_a_time(chains, hypers, SweepOptions(False), large), 1)
            follow_effects(chains)
        return chains.explore(one_at_a_time(chains, hypers, SweepOptions(False), large), 2)[:, 1:]
    # Censored rows have no squares from which the surrogate alone could tell sigma.
    trace = chains.explore(
        one_at_a_time(chains, hypers, SweepOptions(is_censored, gain=1.0 * is_censored)), _SWEEPS
    )
    if not layout.is_location_model:
        _rein_in(chains, mode)
    return trace[:, _SWEEPS // 2 :] if layout.surrogate_is_exact else _search_with_rows(chains)


def _search_with_rows(chains: Chains) -> Floats:
    """While all chains drift one way, a surrogate from where they were would hold them back."""
    chains.attach()
    options = SweepOptions(reads_rows=True, gain=1)
    for stage in range(_MOST_STAGES):
        before = np.array([state.hypers for state in chains.states])
        trace = chains.explore(one_at_a_time(chains, before[0], options), _SWEEPS // 2)
        moved = np.log(trace[:, -1, chains.layout.fixed :] / before)
        is_drifting = np.any((moved > _DRIFT).all(axis=0) | (moved < -_DRIFT).all(axis=0))
        if is_drifting or stage:
            refit_surrogate(chains, trace)
        if stage and not is_drifting:
            break
    return trace


def one_at_a_time(
    chains: Chains, hypers: Floats, options: SweepOptions, apart: Collection[int] = ()
) -> Schedule:
    """A slice step for each hyper alone, which finds its scale whatever the others' are."""
    layout = chains.layout
    wide = wide_proposal(layout, hypers)
    # The surrogate knows of no family parameter but a sigma that scales it. A sigma that a total
    # covariance includes would swell to fill a poor guess at that total, and then pin it there.
    held = set() if options.reads_rows else set(layout.family_hypers)
    held -= set(layout.scaling_hypers)
    held |= set(layout.sigma_hypers if layout.totals else ())
    held |= set(layout.first_scales if options.at_mode else ())  # so that climbs shrink alike
    held |= set(apart)
    moves = [[wide.move([one]) for one in plan.hypers if one not in held] for plan in chains.plans]
    return Schedule(moves, options)


def usual_start(chains: Chains) -> Start:
    """Each row's mean at its own response, and its family's parameters at their usual starts."""
    data = chains.data
    eta = data.offset + np.array([[scale.centre] for scale in data.scales])
    for response in () if data.has_curve else (*data.responses, *data.lagged):
        eta[response.predictor] = response.family.start(response.rows)
    return Start(eta)


def begin(chains: Chains, start: Start, hypers: Floats) -> None:
    """Put the first chain at the weighted least-squares fit to a start.

    Rows that it leaves with an impossible mean count for more and more, until there are none.
    A curve is far from linear, so its parameters begin at the start's own levels.
    """
    model, first = chains.layout.model, chains.states[0]
    first.hypers[:] = allowed(chains.layout, chains.priors, hypers)
    if chains.data.has_curve:
        levels = (start.eta - chains.data.offset).mean(axis=1)
        for predictor, span, level in zip(model.predictors, model.spans, levels, strict=False):
            first.coefficients[[span[column] for column in predictor.fixed.levelling]] = level
        gauss_newton_step(chains, fits_sds=False)
        return
    chains.use_surrogate(_first_surrogate(chains, start), count=1)
    _go_to_mode(chains)
    for _ in range(_MOST_RETRIES):
        if not (lost := _impossible_rows(chains)).any():
            return
        start = start._replace(trust=start.trust * np.where(lost, 4.0, 1.0))
        chains.use_surrogate(tangent_surrogate(chains, start, damping=2.0), count=1)
        _go_to_mode(chains)


def _impossible_rows(chains: Chains) -> Bools:
    """In the first chain. Only a curve, or a link that is not its family's own, can give any."""
    first = chains.states[0]
    if (
        all(own.family.unlinked is None for own in chains.data.responses)
        and not chains.data.has_curve
    ):
        return np.zeros(0, np.bool_)
    return ~(chains.likelihood.at(chains.data.eta(first.coefficients), first.hypers)[0] > -np.inf)


def step_back(chains: Chains, before: Floats) -> None:
    """Shorten the first chain's step from those coefficients until every mean is possible."""
    first = chains.states[0]
    for halving in range(_MOST_HALVINGS + 1):
        if not _impossible_rows(chains).any():
            return
        first.coefficients[:] = before + (first.coefficients - before) / 2 * (
            halving < _MOST_HALVINGS
        )


def _first_surrogate(chains: Chains, start: Start) -> Surrogate:
    data, layout = chains.data, chains.layout
    weights = (data.weights * start.trust)[None, None]
    if layout.scaling_hypers and layout.is_location_model:
        return Surrogate(data, start.eta, 0.0, weights)
    if layout.surrogate_is_exact:
        return Surrogate(data, start.eta, 0.0, weights / data.responses[0].rows.se ** 2)
    return tangent_surrogate(chains, start)


def tangent_surrogate(chains: Chains, start: Start, damping: float = 1.0) -> Surrogate:
    """Where the likelihood is nearly straight, extra weight keeps a step from flying off."""
    layout, hypers = chains.layout, chains.states[0].hypers
    _, score, weight = chains.likelihood.at(start.eta, hypers)
    weight = chains.likelihood.information(start.eta, hypers, weight)
    for k, scale in enumerate(
        [] if layout.sigma_hypers or layout.is_location_model else chains.data.scales
    ):
        weight[k, k] = np.maximum(weight[k, k], np.abs(score[k]) / (_LONGEST_PULL * scale.unit))
    trust = start.trust
    if layout.sigma_hypers:
        trust = trust * hypers[layout.sigma_hypers][chains.data.stratum] ** 2
    if layout.sigma_hypers and not layout.is_location_model:
        # As squares about the working response, the linearised model also says what sigma is.
        centre = start.eta.copy()
        centre[0] += finite_or_zero(score[0] / weight[0, 0])
        return Surrogate(chains.data, centre, 0.0, damping * trust * weight)
    return Surrogate(chains.data, start.eta, trust * score, damping * trust * weight)


def _rein_in(chains: Chains, mode: Floats) -> None:
    """Move toward the mode any chain that the surrogate let wander where the likelihood forbids."""

    def log_likelihood(coefficients: Floats) -> float:
        eta = chains.data.eta(coefficients)
        return float(chains.likelihood.at(eta, chains.states[0].hypers).density.sum())

    least = log_likelihood(mode) - 3 * (mode.size + 10)  # a true draw loses 1/2 a coefficient
    for state in chains.states:
        for _ in range(_MOST_HALVINGS):
            if log_likelihood(state.coefficients) > least:
                break
            state.coefficients[:] = (state.coefficients + mode) / 2
        else:
            state.coefficients[:] = mode


def _go_to_mode(chains: Chains) -> None:
    schedule = Schedule([[] for _ in chains.plans], SweepOptions(reads_rows=False, at_mode=True))
    chains.explore(schedule, 1 if len(chains.plans) == 1 else 3, count=1)


def _quasi_likelihood(chains: Chains) -> None:
    """Newton steps on the first chain, with its sds fitted on the way. No sweep reads the rows."""
    first, has_curve = chains.states[0], chains.data.has_curve
    before: Floats | float = np.inf
    units = np.array([[scale.unit] for scale in chains.data.scales])
    for step in range(_MOST_NEWTON_STEPS * (1 + 2 * has_curve)):
        eta = chains.data.eta(first.coefficients)
        moved = np.sqrt(np.mean(((eta - before) / units) ** 2, axis=1)).max()
        if moved < (_NEAR_A_CURVE if has_curve else _NEAR_ENOUGH):
            return
        before = eta
        # In a product, the joint mode shrinks one factor's effects, and its sd would follow them.
        gauss_newton_step(chains, fits_sds=step < 3 and not has_curve)


def _climb_with_sigma(chains: Chains) -> None:
    """Under heavy censoring, the values as recorded say little of sigma or of the coefficients."""
    first, options = chains.states[0], SweepOptions(reads_rows=True, at_mode=True)
    for _ in range(_MOST_NEWTON_STEPS):
        eta, before = chains.data.eta(first.coefficients), first.hypers[chains.layout.sigma_hypers]
        surrogate = tangent_surrogate(chains, Start(eta))
        tilts = find_tilts(chains, eta, first.hypers)
        chains.use_surrogate(surrogate, count=1, tilts=tilts)
        chains.explore(one_at_a_time(chains, first.hypers, options), 3, count=1)
        if (
            np.sqrt(np.mean((chains.data.eta(first.coefficients) - eta) ** 2))
            < _NEAR_ENOUGH * before.min()
        ):
            return


def gauss_newton_step(chains: Chains, *, fits_sds: bool) -> None:
    """Move the first chain to the mode of the likelihood's tangent, or as far as that holds."""
    first = chains.states[0]
    before = first.coefficients.copy()
    chains.use_surrogate(tangent_surrogate(chains, Start(chains.data.eta(before))), count=1)
    if fits_sds and any(plan.hypers for plan in chains.plans):
        options = SweepOptions(reads_rows=False, at_mode=True)
        chains.explore(one_at_a_time(chains, first.hypers, options), 3, count=1)
    else:
        _go_to_mode(chains)
    if chains.data.has_curve:
        _shorten(chains, before)
    step_back(chains, before)


def _shorten(chains: Chains, before: Floats) -> None:
    """Halve a step until the likelihood loses less to its tangent than the step was to gain."""
    first, data, likelihood = chains.states[0], chains.data, chains.likelihood
    eta, step = data.eta(before), first.coefficients - before
    change = data.eta(first.coefficients) - eta
    density, score, weight = likelihood.at(eta, first.hypers)
    weight = likelihood.information(eta, first.hypers, weight)
    slope, bend = np.vdot(score, change), np.einsum("jr,jkr,kr->", change, weight, change)
    for share in 0.5 ** np.arange(_MOST_HALVINGS):
        gain = likelihood.at(eta + share * change, first.hypers).density.sum() - density.sum()
        if gain - share * (slope - share * bend / 2) > -1 - 0.8 * share * (1 - share / 2) * bend:
            break
    first.coefficients[:] = before + share * step
