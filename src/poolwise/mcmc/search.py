"""The first part of warm-up: from a guess to somewhere in the posterior."""

import numpy as np

from poolwise.mcmc.chains import Chains, Recipe
from poolwise.mcmc.reference import wide_reference
from poolwise.mcmc.starts import allowed, scatter, typical_hypers
from poolwise.mcmc.state import Options
from poolwise.mcmc.surrogate import Surrogate
from poolwise.model.family import SCORE, WEIGHT
from poolwise.runtime.arrays import Floats

_SWEEPS = 6
_MOST_NEWTON_STEPS = 12
_NEAR_ENOUGH = 0.1  # root mean square change in eta


def find_posterior(chains: Chains) -> Floats:
    """Start the chains apart and bring them in. Returns the trace of the last stage."""
    layout, first = chains.layout, chains.states[0]
    first.hypers[:] = allowed(layout, chains.priors, typical_hypers(layout))
    chains.use_surrogate(_first_surrogate(chains), count=1)
    _go_to_mode(chains)
    if not layout.model.family.has_sigma:
        _quasi_likelihood(chains)
    hypers = first.hypers.copy()
    for state, rng in zip(chains.states, chains.generators, strict=True):
        state.coefficients[:] = first.coefficients
        state.hypers[:] = scatter(layout, chains.priors, hypers, rng)
    chains.attach()
    trace = chains.explore(_one_at_a_time(chains, hypers, Options(False)), _SWEEPS)
    if not layout.surrogate_is_exact:
        chains.attach()
        trace = chains.explore(_one_at_a_time(chains, first.hypers, Options(True, gain=1)), _SWEEPS)
    return trace


def _one_at_a_time(chains: Chains, hypers: Floats, options: Options) -> Recipe:
    """A slice step for each hyper alone, which finds its scale whatever the others' are."""
    layout = chains.layout
    wide = wide_reference(layout, hypers)
    # The surrogate knows of no family parameter but a sigma that scales it.
    unknown = set() if options.reads_rows else set(layout.family_hypers)
    unknown -= set(layout.sigma_hypers if layout.sigma_scales_surrogate else ())
    moves = [
        [wide.move([one]) for one in plan.hypers if one not in unknown] for plan in chains.plans
    ]
    return Recipe(moves, options)


def _first_surrogate(chains: Chains) -> Surrogate:
    data, layout = chains.data, chains.layout
    rows = data.observations
    start = layout.model.family.start(rows)
    if layout.sigma_scales_surrogate:
        return Surrogate(data, start, 0.0, rows.weights)
    if layout.surrogate_is_exact:
        return Surrogate(data, start, 0.0, rows.weights / rows.se**2)
    return _tangent_surrogate(chains, start)


def _tangent_surrogate(chains: Chains, eta: Floats) -> Surrogate:
    data, layout = chains.data, chains.layout
    parameters = layout.family_map @ chains.states[0].hypers[layout.family_hypers]
    out = np.empty((3, eta.size))
    layout.model.family.kernel(data.observations, 0, eta, parameters, out)
    out *= data.rows.weights
    return Surrogate(data, eta, out[SCORE], out[WEIGHT])


def _go_to_mode(chains: Chains) -> None:
    recipe = Recipe([[] for _ in chains.plans], Options(False, at_mode=True))
    chains.explore(recipe, 1 if len(chains.plans) == 1 else 3, count=1)


def _quasi_likelihood(chains: Chains) -> None:
    """Newton steps on the first chain, with its sds fitted on the way. No sweep reads the rows."""
    first = chains.states[0]
    before: Floats | float = np.inf
    for step in range(_MOST_NEWTON_STEPS):
        eta = chains.data.eta(first.coefficients)
        if np.sqrt(np.mean((eta - before) ** 2)) < _NEAR_ENOUGH:
            return
        before = eta
        chains.use_surrogate(_tangent_surrogate(chains, eta), count=1)
        if step < 3 and any(plan.hypers for plan in chains.plans):
            recipe = _one_at_a_time(chains, first.hypers, Options(False, at_mode=True))
            chains.explore(recipe, 3, count=1)
        else:
            _go_to_mode(chains)
