"""Passes over the rows, in chunks that stay in the fastest cache."""

from poolwise.jit.compile import step
from poolwise.jit.lanes import LANES, load, store, take
from poolwise.jit.pointers import call
from poolwise.jit.structs import onward, part
from poolwise.jit.vectormath import lesser
from poolwise.mcmc.kernels.state import ETA_SUM, SCORE_SUM, WEIGHT_SUM, Sampler, Subset, Terms
from poolwise.mcmc.kernels.vectors import add, add_dots, add_rows, assign, clear, dot
from poolwise.model.family import DENSITY, SCORE, WEIGHT
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats, Ints

CHUNK = 512


@step
def _evaluate(s: Sampler, first: int, size: int, with_scores: bool) -> None:
    """Fill the chunk's `out` from its `eta`. A lone family's kernel gives the scores anyway."""
    chunk, r = s.work.chunk, s.likelihood.responses[0]
    if s.likelihood.composite:
        call(s.likelihood.composite, (s.likelihood, chunk, s.work.values, first, size, with_scores))
    else:
        rows = Observations(
            r.y,
            r.trials,
            r.se,
            r.weights,
            r.censoring,
            r.stratum,
            r.end,
            r.lower,
            r.upper,
            r.exposure,
        )
        call(r.kernel, (rows, first, part(chunk.eta[0], 0, size), s.work.values, chunk.out))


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
def _add_product(s: Sampler, terms: Terms, first: int, into: Floats) -> None:
    """into += design @ change, for the patterns from `first` on."""
    add_rows(into, 1.0, onward(s.work.change, terms.first), terms.fixed, terms.trunk, first)
    for k in range(len(terms.effects)):
        effect = terms.effects[k]
        change = onward(s.work.change, effect.first)
        values = onward(effect.values, first if effect.values.size else 0)
        _add_taken(into, change, onward(effect.codes, first), values)


@step
def _add_gradient(s: Sampler, terms: Terms, first: int, score: Floats) -> None:
    """work.gradient += design' @ score, for the patterns from `first` on."""
    add_dots(onward(s.work.gradient, terms.first), 1.0, score, terms.fixed, terms.trunk, first)
    for k in range(len(terms.effects)):
        effect = terms.effects[k]
        sums = onward(s.work.gradient, effect.first)
        values = onward(effect.values, first if effect.values.size else 0)
        _add_sums(sums, score, onward(effect.codes, first), values)


@step
def _add_change(s: Sampler, subset: Subset, k: int, first: int, eta: Floats) -> None:
    """To a chunk of predictor k. The chunks must come in order."""
    terms = subset.terms[k]
    if not terms.patterns.size:
        _add_product(s, terms, first, eta)
        return
    by_pattern = part(s.work.by_pattern[k], 0, terms.fixed.shape[1])
    if first == 0:
        clear(by_pattern)
        _add_product(s, terms, 0, by_pattern)
    _add_taken(eta, by_pattern, onward(terms.patterns, first), part(eta, 0, 0))


@step
def _add_whole_gradient(s: Sampler, terms: Terms, k: int) -> None:
    score = s.work.score[k]
    if terms.patterns.size:
        score = part(s.work.by_pattern[k], 0, terms.fixed.shape[1])
        clear(score)
        _add_sums(score, s.work.score[k], terms.patterns, part(score, 0, 0))
    _add_gradient(s, terms, 0, score)


@step
def evaluate_chunk(s: Sampler, subset: Subset, first: int, size: int, with_scores: bool) -> None:
    """Fill the chunk's `out` at coefficients + change. The chunks must come in order."""
    for k in range(len(subset.terms)):
        eta = part(s.work.chunk.eta[k], 0, size)
        assign(eta, 1.0, onward(s.chain.eta[k], first))
        _add_change(s, subset, k, first, eta)
    _evaluate(s, first, size, with_scores)


@step
def add_likelihood_gradient(s: Sampler, subset: Subset) -> None:
    """work.gradient += that of the log-likelihood last evaluated, within the subset."""
    if s.likelihood.composite:  # whose scores cost too much to find unasked
        log_likelihood(s, subset, True)
        return
    _add_whole_gradient(s, subset.terms[0], 0)


@step
def log_likelihood(s: Sampler, subset: Subset, with_gradient: bool) -> float:
    """The log-likelihood at coefficients + change. Leaves it and the scores in `work`."""
    work, chunk, count = s.work, s.work.chunk, s.likelihood.weights.size
    total = 0.0
    for first in range(0, count, CHUNK):
        size = lesser(CHUNK, count - first)
        evaluate_chunk(s, subset, first, size, with_gradient)
        # Ones stay in the cache.
        weights = onward(s.likelihood.weights, first if s.likelihood.is_weighted else 0)
        total += dot(part(chunk.out[DENSITY], 0, size), weights)
        for k in range(len(subset.terms)):
            score, own = part(work.score[k], first, size), chunk.out[SCORE + 2 * k]
            for i in range(size):
                score[i] = weights[i] * own[i]
            if with_gradient and not subset.terms[k].patterns.size:  # while it is in the cache
                _add_gradient(s, subset.terms[k], first, score)
    for k in range(len(subset.terms)):
        if with_gradient and subset.terms[k].patterns.size:
            _add_whole_gradient(s, subset.terms[k], k)
    work.log_likelihood[0] = total
    return total


@step
def move_eta(s: Sampler, subset: Subset) -> None:
    """Add the change to the chain's eta."""
    count = s.chain.eta.shape[1]
    for k in range(len(subset.terms)):
        for first in range(0, count, CHUNK):
            _add_change(
                s, subset, k, first, part(s.chain.eta[k], first, lesser(CHUNK, count - first))
            )


@step
def add_to_moments(s: Sampler) -> None:
    """Add the current state to the sums from which warm-up builds the next surrogate."""
    moments, chunk, (predictors, count) = s.chain.moments, s.work.chunk, s.chain.eta.shape
    for first in range(0, count, CHUNK):
        size = lesser(CHUNK, count - first)
        for k in range(predictors):
            assign(part(chunk.eta[k], 0, size), 1.0, onward(s.chain.eta[k], first))
            add(part(moments[3 * k + ETA_SUM], first, size), 1.0, chunk.eta[k])
        _evaluate(s, first, size, True)
        for k in range(predictors):
            add(part(moments[3 * k + SCORE_SUM], first, size), 1.0, chunk.out[SCORE + 2 * k])
            add(part(moments[3 * k + WEIGHT_SUM], first, size), 1.0, chunk.out[WEIGHT + 2 * k])
