"""Passes over the rows, in chunks that stay in the fastest cache."""

from poolwise.mcmc.kernels.state import ETA_SUM, SCORE_SUM, WEIGHT_SUM, Sampler, Scope
from poolwise.mcmc.kernels.vectors import add, assign, dot
from poolwise.model.family import DENSITY, SCORE, WEIGHT, Kernel
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats
from poolwise.runtime.compile import step
from poolwise.runtime.structs import onward, part

CHUNK = 512


@step
def _call_family(family: Kernel, s: Sampler, first: int, eta: Floats) -> None:
    r = s.rows
    rows = Observations(r.y, r.trials, r.se, r.weights, r.censoring, r.stratum)
    family(rows, first, eta, s.work.family_parameters, s.work.chunk)


@step
def _add_change(s: Sampler, scope: Scope, first: int, eta: Floats) -> None:
    for k in range(scope.trunk.size):
        column = scope.trunk[k]
        add(eta, s.work.change[column], onward(s.rows.fixed[column], first))
    for k in range(len(scope.effects)):
        effect = scope.effects[k]
        change, codes = onward(s.work.change, effect.first), onward(effect.codes, first)
        if effect.values.size:
            values = onward(effect.values, first)
            for i in range(eta.size):
                eta[i] += values[i] * change[codes[i]]
        else:
            for i in range(eta.size):
                eta[i] += change[codes[i]]


@step
def log_likelihood(family: Kernel, s: Sampler, scope: Scope) -> float:
    """The log-likelihood at coefficients + change. Leaves it, eta and the scores in `work`."""
    work, count = s.work, s.rows.y.size
    total = 0.0
    for first in range(0, count, CHUNK):
        size = CHUNK if first + CHUNK < count else count - first
        eta = part(work.proposed_eta, first, size)
        assign(eta, 1.0, part(s.chain.eta, first, size))
        _add_change(s, scope, first, eta)
        _call_family(family, s, first, eta)
        weights, score = part(s.rows.weights, first, size), part(work.score, first, size)
        for i in range(size):
            total += weights[i] * work.chunk[DENSITY, i]
            score[i] = weights[i] * work.chunk[SCORE, i]
    work.log_likelihood[0] = total
    return total


@step
def add_likelihood_gradient(s: Sampler, scope: Scope) -> None:
    """work.gradient += D' score, within the scope."""
    score, gradient = s.work.score, s.work.gradient
    for k in range(scope.trunk.size):
        gradient[scope.trunk[k]] += dot(score, s.rows.fixed[scope.trunk[k]])
    for k in range(len(scope.effects)):
        effect = scope.effects[k]
        sums, codes, values = onward(gradient, effect.first), effect.codes, effect.values
        if values.size:
            for i in range(score.size):
                sums[codes[i]] += values[i] * score[i]
        else:
            for i in range(score.size):
                sums[codes[i]] += score[i]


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
