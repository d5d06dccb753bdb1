"""Warm-up: find the posterior, then fit the surrogate, the reference and the step sizes to it.

All chains pool what they learn, so each needs few sweeps. Windows double until one holds enough
effective draws to trust; then everything is frozen.
"""

from dataclasses import dataclass

import numpy as np

from poolwise.mcmc.blocks import SMALL_FILL, Planner
from poolwise.mcmc.chains import Chains, Recipe
from poolwise.mcmc.reference import Reference, fit_reference, powered, wide_reference
from poolwise.mcmc.starts import allowed, scatter, typical_hypers
from poolwise.mcmc.state import Options
from poolwise.mcmc.surrogate import Surrogate
from poolwise.model.family import SCORE, WEIGHT
from poolwise.runtime.arrays import Floats

_SEARCH_SWEEPS = 6
_FIRST_WINDOW, _LAST_WINDOW = 16, 1024  # sweeps of each of four chains
_NEWTON_STEPS = 12
_SLOW = 0.6  # an autocorrelation that calls for a remedy
_LARGE_FILL = 50 * SMALL_FILL
_OVERSHOOT = 0.6


def _stickiness(trace: Floats) -> Floats:
    """Each column's lag-one autocorrelation. Drift, or chains apart, also push it toward one."""
    jumps = (np.diff(trace, axis=1) ** 2).mean(axis=(0, 1))
    return np.asarray(1 - jumps / (2 * trace.var(axis=(0, 1)) + 1e-300)).clip(0, 0.999)


@dataclass
class _Tuning:
    reference: Reference
    repeats: list[int]
    rescales: bool = False
    overshoot: float = 0.0
    merged: bool = False


class WarmUp:
    """Brings chains from nothing to a frozen recipe."""

    def __init__(self, chains: Chains) -> None:
        self._chains, self._layout = chains, chains.layout
        self._planner = Planner(chains.layout)
        self._reads_rows = not chains.layout.surrogate_is_exact

    def run(self) -> Recipe:
        """Returns the recipe to sample with."""
        chains, layout = self._chains, self._layout
        trace = self._find_posterior()
        tuning = _Tuning(self._reference(trace[:, _SEARCH_SWEEPS // 2 :], 1), self._repeats())
        sweeps = _FIRST_WINDOW
        while True:
            length = sweeps * max(4 // len(chains), 1)
            trace = self._explore(self._recipe(tuning, gain=4 / length**0.75), length)
            positions = trace.copy()
            positions[..., layout.fixed :] = powered(
                trace[..., layout.fixed :], tuning.reference.powers
            )
            stickiness = _stickiness(positions)
            effective = trace[..., 0].size * (1 - stickiness) / (1 + stickiness)
            least = effective[layout.fixed :].min(initial=np.inf)
            tuning.reference = self._reference(trace, least)
            widest = max(len(plan.hypers) for plan in chains.plans)
            settled = least >= 40 + 10 * widest and effective.min() >= 30 and sweeps > _FIRST_WINDOW
            if self.debug:
                print(
                    sweeps,
                    stickiness.round(2),
                    least,
                    tuning.repeats,
                    tuning.reference.powers,
                    np.exp(chains.states[0].log_steps).round(2),
                )
            if settled or sweeps >= _LAST_WINDOW:
                self._agree_on_steps()
                return self._recipe(tuning, gain=0)
            if sweeps > _FIRST_WINDOW:
                self._remedy(tuning, stickiness)
            if self._reads_rows:
                self._refit_surrogate(trace)
            sweeps *= 2

    debug = False

    def _repeats(self) -> list[int]:
        return [len(plan.hypers) for plan in self._chains.plans]

    def _remedy(self, tuning: _Tuning, stickiness: Floats) -> None:
        chains = self._chains
        if stickiness.max() < _SLOW:
            return
        tuning.rescales = self._reads_rows
        if len(chains.plans) > 1 and not tuning.merged:
            tuning.merged, tuning.overshoot = True, _OVERSHOOT
            chains.use(self._planner.plan(_LARGE_FILL), chains.surrogate)
            tuning.repeats = self._repeats()

    def _reference(self, trace: Floats, effective: float) -> Reference:
        hypers = trace[..., self._layout.fixed :]
        return fit_reference(self._layout, hypers.reshape(trace[..., 0].size, -1), effective)

    def _recipe(self, tuning: _Tuning, gain: float) -> Recipe:
        moves = [
            [tuning.reference.move(plan.hypers, repeats, 1)] if plan.hypers else []
            for plan, repeats in zip(self._chains.plans, tuning.repeats, strict=True)
        ]
        options = Options(self._reads_rows, False, gain, tuning.rescales, tuning.overshoot)
        return Recipe(moves, options)

    def _search(self, hypers: Floats, options: Options) -> Recipe:
        """One hyper at a time, which finds each one's scale whatever the others' are."""
        layout = self._layout
        wide = wide_reference(layout, hypers)
        # The surrogate knows of no family parameter but a sigma that scales it.
        unknown = set() if options.reads_rows else set(layout.family_hypers)
        unknown -= set(layout.sigma_hypers if layout.sigma_scales_surrogate else ())
        moves = [
            [wide.move([hyper]) for hyper in plan.hypers if hyper not in unknown]
            for plan in self._chains.plans
        ]
        return Recipe(moves, options)

    def _find_posterior(self) -> Floats:
        chains, layout = self._chains, self._layout
        first = chains.states[0]
        first.hypers[:] = allowed(layout, chains.priors, typical_hypers(layout))
        chains.use(self._planner.plan(), self._first_surrogate())
        chains.surrogate.attach(first)
        self._to_mode()
        if not layout.model.family.has_sigma:
            self._newton()
        hypers = first.hypers.copy()
        for state, rng in zip(chains.states, chains.generators, strict=True):
            state.coefficients[:] = first.coefficients
            state.hypers[:] = scatter(layout, chains.priors, hypers, rng)
            chains.surrogate.attach(state)
        trace = self._explore(self._search(hypers, Options(False)), _SEARCH_SWEEPS)
        if self._reads_rows:
            self._attach_all()
            trace = self._explore(self._search(first.hypers, Options(True, gain=1)), _SEARCH_SWEEPS)
            self._refit_surrogate(trace)
        return trace

    def _first_surrogate(self) -> Surrogate:
        data, model = self._chains.data, self._layout.model
        rows = data.observations
        start = model.family.start(rows)
        if self._layout.sigma_scales_surrogate:
            return Surrogate(data, start, 0.0, rows.weights)
        if self._layout.surrogate_is_exact:
            return Surrogate(data, start, 0.0, rows.weights / rows.se**2)
        return self._tangent_surrogate(start)

    def _tangent_surrogate(self, eta: Floats) -> Surrogate:
        data, layout = self._chains.data, self._layout
        parameters = layout.family_map @ self._chains.states[0].hypers[layout.family_hypers]
        out = np.empty((3, eta.size))
        layout.model.family.kernel(data.observations, 0, eta, parameters, out)
        out *= data.rows.weights
        return Surrogate(data, eta, out[SCORE], out[WEIGHT])

    def _to_mode(self) -> None:
        plans = self._chains.plans
        recipe = Recipe([[] for _ in plans], Options(False, at_mode=True))
        self._chains.explore(recipe, 1 if len(plans) == 1 else 3, count=1)

    def _newton(self) -> None:
        """Penalised quasi-likelihood on the first chain: cheap, and near enough to start from."""
        chains = self._chains
        first, before = chains.states[0], None
        for step in range(_NEWTON_STEPS):
            eta = chains.data.eta(first.coefficients)
            if before is not None and np.sqrt(np.mean((eta - before) ** 2)) < 0.1:
                return
            before = eta
            chains.use(chains.plans, self._tangent_surrogate(eta))
            chains.surrogate.attach(first)
            if 1 <= step <= 3 and self._layout.bundles:
                chains.explore(self._search(first.hypers, Options(False, at_mode=True)), 3, count=1)
            else:
                self._to_mode()

    def _explore(self, recipe: Recipe, sweeps: int) -> Floats:
        chains = self._chains
        before = [state.squares.copy() for state in chains.states]
        trace = chains.explore(recipe, sweeps)
        for state, squares in zip(chains.states, before, strict=True):
            if not self._reads_rows and np.any(state.squares < 1e-4 * squares):
                chains.surrogate.attach(state)  # updates have cancelled away leading digits
        return trace

    def _attach_all(self) -> None:
        for state in self._chains.states:
            self._chains.surrogate.attach(state)

    def _refit_surrogate(self, trace: Floats) -> None:
        """Match the likelihood's mean slope and curvature over the draws of the last window."""
        chains, layout = self._chains, self._layout
        rows = chains.data.rows
        eta, score, weight = (
            np.sum([state.moments for state in chains.states], 0) / trace[..., 0].size
        )
        for state in chains.states:
            state.moments[:] = 0
        share = rows.weights
        if layout.sigma_scales_surrogate:
            sigmas = trace[..., layout.fixed :][..., layout.sigma_hypers]
            share = share / np.mean(sigmas**-2.0, axis=(0, 1))[rows.stratum]
        chains.use(chains.plans, Surrogate(chains.data, eta, share * score, share * weight))
        self._attach_all()

    def _agree_on_steps(self) -> None:
        log_steps = np.mean([state.log_steps for state in self._chains.states], axis=0)
        for state in self._chains.states:
            state.log_steps[:] = log_steps
