"""Passes over the rows, in chunks that stay in the fastest cache."""

from poolwise.mcmc.kernels.state import ETA_SUM, SCORE_SUM, WEIGHT_SUM, Sampler, Scope
from poolwise.mcmc.kernels.vectors import add, add_dots, add_rows, assign
from poolwise.model.family import DENSITY, SCORE, WEIGHT, Kernel
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats
from poolwise.runtime.compile import step
from poolwise.runtime.lanes import LANES, load, store, take
from poolwise.runtime.structs import onward, part

CHUNK = 512


@step
def _call_family(family: Kernel, s: Sampler, first: int, eta: Floats) -> None:
    r = s.rows
    rows = Observations(r.y, r.trials, r.se, r.weights, r.censoring, r.stratum)
    family(rows, first, eta, s.work.family_parameters, s.work.chunk)


@step
def _add_change(s: Sampler, scope: Scope, first: int, eta: Floats) -> None:
    add_rows(eta, 1.0, s.work.change, s.rows.fixed, scope.trunk, first)
    whole = eta.size - (eta.size & (LANES - 1))
    for k in range(len(scope.effects)):
        effect = scope.effects[k]
        change, codes = onward(s.work.change, effect.first), onward(effect.codes, first)
        values = onward(effect.values, first)
        for i in range(0, whole, LANES):
            taken = take(change, codes, i)
            store(eta, i, load(eta, i) + (load(values, i) * taken if effect.values.size else taken))
        for i in range(whole, eta.size):
            eta[i] += change[codes[i]] * (values[i] if effect.values.size else 1.0)


@step
def add_likelihood_gradient(s: Sampler, scope: Scope, first: int, score: Floats) -> None:
    """work.gradient += D' score, within the scope, for the rows from `first` on."""
    add_dots(s.work.gradient, 1.0, score, s.rows.fixed, scope.trunk, first)
    for k in range(len(scope.effects)):
        effect = scope.effects[k]
        sums, codes = onward(s.work.gradient, effect.first), onward(effect.codes, first)
        values = onward(effect.values, first)
        for i in range(score.size):
            sums[codes[i]] += score[i] * (values[i] if effect.values.size else 1.0)


@step
def log_likelihood(family: Kernel, s: Sampler, scope: Scope, with_gradient: bool) -> float:
    """The log-likelihood at coefficients + change. Leaves it and the scores in `work`."""
    work, count = s.work, s.rows.y.size
    total = 0.0
    for first in range(0, count, CHUNK):
        eta = part(work.eta, 0, CHUNK if first + CHUNK < count else count - first)
        assign(eta, 1.0, onward(s.chain.eta, first))
        _add_change(s, scope, first, eta)
        _call_family(family, s, first, eta)
        weights = onward(s.rows.weights, first if s.rows.is_weighted else 0)  # ones stay in cache
        score = part(work.score, first, eta.size)
        for i in range(eta.size):
            total += weights[i] * work.chunk[DENSITY, i]
            score[i] = weights[i] * work.chunk[SCORE, i]
        if with_gradient:
            add_likelihood_gradient(s, scope, first, score)
    work.log_likelihood[0] = total
    return total


@step
def move_eta(s: Sampler, scope: Scope) -> None:
    """Add the change to the chain's eta."""
    count = s.chain.eta.size
    for first in range(0, count, CHUNK):
        size = CHUNK if first + CHUNK < count else count - first
        _add_change(s, scope, first, part(s.chain.eta, first, size))


@step
def add_to_moments(family: Kernel, s: Sampler) -> None:
    """Add the current state to the sums from which warm-up builds the next surrogate."""
    moments, chunk, count = s.chain.moments, s.work.chunk, s.rows.y.size
    for first in range(0, count, CHUNK):
        size = CHUNK if first + CHUNK < count else count - first
        eta = part(s.chain.eta, first, size)
        _call_family(family, s, first, eta)
        add(part(moments[ETA_SUM], first, size), 1.0, eta)
        add(part(moments[SCORE_SUM], first, size), 1.0, chunk[SCORE])
        add(part(moments[WEIGHT_SUM], first, size), 1.0, chunk[WEIGHT])
