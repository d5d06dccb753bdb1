"""Passes over the rows, in chunks that stay in the fastest cache."""

from poolwise.jit.compile import step
from poolwise.jit.lanes import LANES, load, store, take
from poolwise.jit.structs import onward, part
from poolwise.jit.vectormath import lesser
from poolwise.mcmc.kernels.state import ETA_SUM, SCORE_SUM, WEIGHT_SUM, Sampler, Scope
from poolwise.mcmc.kernels.vectors import add, add_dots, add_rows, assign, clear
from poolwise.model.family import DENSITY, SCORE, WEIGHT, Kernel
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats, Ints

CHUNK = 512


@step
def _call_family(family: Kernel, s: Sampler, first: int, eta: Floats) -> None:
    r = s.rows
    rows = Observations(r.y, r.trials, r.se, r.weights, r.censoring, r.stratum)
    family(rows, first, eta, s.work.family_parameters, s.work.chunk)


@step
def _add_taken(into: Floats, table: Floats, codes: Ints, values: Floats) -> None:
    """into += table[codes] * values, where no values stand for ones."""
    whole = into.size - (into.size & (LANES - 1))
    for i in range(0, whole, LANES):
        taken = take(table, codes, i)
        store(into, i, load(into, i) + (load(values, i) * taken if values.size else taken))
    for i in range(whole, into.size):
        into[i] += table[codes[i]] * (values[i] if values.size else 1.0)


@step
def _add_sums(table: Floats, vector: Floats, codes: Ints, values: Floats) -> None:
    """The transpose of `_add_taken`."""
    for i in range(vector.size):
        table[codes[i]] += vector[i] * (values[i] if values.size else 1.0)


@step
def _add_product(s: Sampler, scope: Scope, first: int, into: Floats) -> None:
    """into += design @ change, for the kinds from `first` on."""
    add_rows(into, 1.0, s.work.change, scope.fixed, scope.trunk, first)
    for k in range(len(scope.effects)):
        effect = scope.effects[k]
        change = onward(s.work.change, effect.first)
        values = onward(effect.values, first if effect.values.size else 0)
        _add_taken(into, change, onward(effect.codes, first), values)


@step
def _add_gradient(s: Sampler, scope: Scope, first: int, score: Floats) -> None:
    """work.gradient += design' @ score, for the kinds from `first` on."""
    add_dots(s.work.gradient, 1.0, score, scope.fixed, scope.trunk, first)
    for k in range(len(scope.effects)):
        effect = scope.effects[k]
        sums = onward(s.work.gradient, effect.first)
        values = onward(effect.values, first if effect.values.size else 0)
        _add_sums(sums, score, onward(effect.codes, first), values)


@step
def _add_change(s: Sampler, scope: Scope, first: int, eta: Floats) -> None:
    """To a chunk of eta. The chunks must come in order."""
    if not scope.kinds.size:
        _add_product(s, scope, first, eta)
        return
    by_kind = part(s.work.by_kind, 0, scope.fixed.shape[1])
    if first == 0:
        clear(by_kind)
        _add_product(s, scope, 0, by_kind)
    _add_taken(eta, by_kind, onward(scope.kinds, first), part(eta, 0, 0))


@step
def add_likelihood_gradient(s: Sampler, scope: Scope) -> None:
    """work.gradient += that of the log-likelihood last evaluated, within the scope."""
    score = s.work.score
    if scope.kinds.size:
        score = part(s.work.by_kind, 0, scope.fixed.shape[1])
        clear(score)
        _add_sums(score, s.work.score, scope.kinds, part(score, 0, 0))
    _add_gradient(s, scope, 0, score)


@step
def log_likelihood(family: Kernel, s: Sampler, scope: Scope, with_gradient: bool) -> float:
    """The log-likelihood at coefficients + change. Leaves it and the scores in `work`."""
    work, count = s.work, s.rows.y.size
    total = 0.0
    for first in range(0, count, CHUNK):
        eta = part(work.eta, 0, lesser(CHUNK, count - first))
        assign(eta, 1.0, onward(s.chain.eta, first))
        _add_change(s, scope, first, eta)
        _call_family(family, s, first, eta)
        weights = onward(s.rows.weights, first if s.rows.is_weighted else 0)  # ones stay in cache
        score = part(work.score, first, eta.size)
        for i in range(eta.size):
            total += weights[i] * work.chunk[DENSITY, i]
            score[i] = weights[i] * work.chunk[SCORE, i]
        if with_gradient and not scope.kinds.size:  # while the chunk's design is in the cache
            _add_gradient(s, scope, first, score)
    if with_gradient and scope.kinds.size:
        add_likelihood_gradient(s, scope)
    work.log_likelihood[0] = total
    return total


@step
def move_eta(s: Sampler, scope: Scope) -> None:
    """Add the change to the chain's eta."""
    count = s.chain.eta.size
    for first in range(0, count, CHUNK):
        size = lesser(CHUNK, count - first)
        _add_change(s, scope, first, part(s.chain.eta, first, size))


@step
def add_to_moments(family: Kernel, s: Sampler) -> None:
    """Add the current state to the sums from which warm-up builds the next surrogate."""
    moments, chunk, count = s.chain.moments, s.work.chunk, s.rows.y.size
    for first in range(0, count, CHUNK):
        size = lesser(CHUNK, count - first)
        eta = part(s.chain.eta, first, size)
        _call_family(family, s, first, eta)
        add(part(moments[ETA_SUM], first, size), 1.0, eta)
        add(part(moments[SCORE_SUM], first, size), 1.0, chunk[SCORE])
        add(part(moments[WEIGHT_SUM], first, size), 1.0, chunk[WEIGHT])
