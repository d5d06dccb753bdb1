"""Climbing from really different starts, where a posterior can have several modes.

Chains that all begin near one guess agree on its mode, however little mass that has. Rival modes
come from parts of the data that disagree (see `rivals`), and from a prior that they contradict: a
heavy tail can give way or hold, and so can a normal prior if a spread swells to cover the gap.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from poolwise.mcmc.adaptation.search import (
    begin,
    gauss_newton_step,
    one_at_a_time,
    step_back,
    tangent_surrogate,
    usual_start,
)
from poolwise.mcmc.adaptation.starts import least_squares_beta, typical_hypers
from poolwise.mcmc.kernels.state import NONE, PriorTables, SweepOptions
from poolwise.mcmc.planning.prior_tables import first_precisions
from poolwise.mcmc.running.chains import Chains
from poolwise.mcmc.running.peaks import Peak
from poolwise.model.parameters import Role
from poolwise.model.rivals import Guess
from poolwise.model.starts import Start
from poolwise.runtime.arrays import Floats

_MATTERS = np.log(0.005)  # of the heaviest peak's mass; the estimates are good to a factor of two
_CONFLICT = 4.0  # prior scales
_MOST_HELD = 30
_LEAST_STEPS, _MOST_STEPS, _RECENT = 6, 40, 3
_DAMPING = 1.5  # a family's weights may be only half the curvature


class _Climb(NamedTuple):
    start: Start
    hypers: Floats
    prior_precisions: Floats


def find_peaks(chains: Chains, guesses: Sequence[Guess]) -> list[Peak]:
    """Those that may matter, heaviest first. None if there is no reason to expect several."""
    if chains.layout.has_wide_horseshoe or not (guesses or chains.has_given_coefficient_priors):
        return []
    precisions = first_precisions(chains.priors)
    usual = _Climb(usual_start(chains), typical_hypers(chains.layout), precisions)
    others = [
        *(_from_guess(chains, usual, guess) for guess in guesses),
        *_from_priors(chains, usual),
    ]
    if not others:
        return []
    peaks = [_climb(chains, climb) for climb in (usual, *others)]
    peaks = sorted((x for x in peaks if np.isfinite(x.log_mass)), key=lambda x: -x.log_mass)
    if not peaks:
        chains.states[0].coefficients[:], chains.states[0].prior_precisions[:] = 0, precisions
    return [peak for peak in peaks if peak.log_mass > peaks[0].log_mass + _MATTERS]


def _from_guess(chains: Chains, usual: _Climb, guess: Guess) -> _Climb:
    layout, order, response = chains.layout, chains.data.order, guess.response
    values, start, hypers = dict(guess.values), usual.start, usual.hypers.copy()
    if guess.start is not None:
        own, trust, parameters = guess.start
        start = Start(start.eta.copy(), np.broadcast_to(trust, own.shape)[order])
        start.eta[response.predictor] = own[order]
        for one in (one for one in response.family.parameters if one.name in parameters):
            argument, value = response.arguments[one.name], parameters[one.name]
            values |= dict.fromkeys(argument.scalars, value)
            if argument.predictor is not None:
                start.eta[argument.predictor] = one.link.forward(np.array(value))
    if guess.levels:
        start = Start(start.eta.copy())
        for place, level in guess.levels.items():
            start.eta[place] = chains.data.offset[place] + level
    for hyper, row in enumerate(layout.hyper_parameters):
        if values.get(row.name):
            hypers[hyper] = layout.hyper_at(hyper, values[row.name])
    return _Climb(start, hypers, usual.prior_precisions)


def _from_priors(chains: Chains, usual: _Climb) -> Iterator[_Climb]:
    priors, layout, model = chains.priors, chains.layout, chains.layout.model
    if not chains.has_given_coefficient_priors or chains.data.has_curve:
        return
    misses = _misses(priors, least_squares_beta(model))
    distances = np.abs(misses) * np.sqrt(usual.prior_precisions)
    conflicts = np.flatnonzero(distances > _CONFLICT)
    heavy = conflicts[priors.linear_densities["heavy"][conflicts] > 0]
    released = usual.prior_precisions.copy()
    released[heavy] = misses[heavy] ** -2.0
    if heavy.size:
        yield usual._replace(prior_precisions=released)
    for held in heavy[np.argsort(distances[heavy])][:_MOST_HELD] if heavy.size > 1 else ():
        precisions = released.copy()
        precisions[held] = usual.prior_precisions[held]
        yield usual._replace(prior_precisions=precisions)
    spreads = layout.is_spread | layout.has_role(Role.SIGMA)
    if conflicts.size and spreads.any():
        yield _Climb(usual.start, usual.hypers * np.where(spreads, 0.01, 1), released)
        swollen = np.where(spreads, distances.max() * _CONFLICT, 1)
        yield usual._replace(hypers=usual.hypers * swollen)


def _misses(priors: PriorTables, beta: Floats) -> Floats:
    """How far beta lies from each prior's centre. Thresholds and splines have no fixed one."""
    return np.array(
        [
            prior.weights @ beta[prior.columns] - density["location"]
            if prior.threshold == prior.spread == prior.anchor == NONE
            else 0.0
            for prior, density in zip(priors.linear, priors.linear_densities, strict=True)
        ]
    )


def _climb(chains: Chains, climb: _Climb) -> Peak:
    """Newton and EM steps for the coefficients, between slice steps for the hypers."""
    state, reads_rows = chains.states[0], not chains.layout.surrogate_is_exact
    state.coefficients[:], state.prior_precisions[:] = 0, climb.prior_precisions
    begin(chains, climb.start, climb.hypers)
    if chains.layout.sigma_hypers and reads_rows:  # or a wide sigma would forgive all
        options = SweepOptions(reads_rows=False, at_mode=True)
        chains.explore(one_at_a_time(chains, state.hypers, options), 10, count=1)
    masses: list[float] = []
    while len(masses) < _MOST_STEPS and not _has_levelled(masses):
        _expect_precisions(chains)
        if chains.data.has_curve:
            gauss_newton_step(chains, fits_sds=True)
        if reads_rows:
            here = Start(chains.data.eta(state.coefficients))
            chains.use_surrogate(tangent_surrogate(chains, here, _DAMPING), count=1)
        options, before = SweepOptions(reads_rows, at_mode=True), state.coefficients.copy()
        chains.explore(one_at_a_time(chains, state.hypers, options), 2, count=1)
        step_back(chains, before)
        masses.append(chains.log_mass())
    mass = max(masses[-_RECENT:])
    return Peak(state.coefficients.copy(), state.hypers.copy(), state.prior_precisions.copy(), mass)


def _has_levelled(masses: list[float]) -> bool:
    if len(masses) < _LEAST_STEPS:
        return False
    return not max(masses[-_RECENT:]) > max(masses[:-_RECENT]) + 1


def _expect_precisions(chains: Chains) -> None:
    """The mean of each Student-t prior's precision, given the coefficients."""
    state, densities = chains.states[0], chains.priors.linear_densities
    if (heavy := densities["heavy"] > 0).any():
        squares = densities["scale"] ** 2 + _misses(chains.priors, state.coefficients) ** 2
        state.prior_precisions[heavy] = (2 * densities["heavy"] / squares)[heavy]
