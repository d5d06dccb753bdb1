"""A sweep's step for the horseshoes. It is called by address, so other models never compile it.

The moves are reversible under the surrogate. Where that is not the likelihood, a batch of them in
random order is one proposal, with a Metropolis test on what the surrogate misses.
"""

import math

import numpy as np

from poolwise.jit.compile import callback, step
from poolwise.jit.structs import part
from poolwise.jit.vectormath import lesser
from poolwise.mcmc.kernels.active import DIRECTION, SLOPES, aim_at_entry, copy_active, join
from poolwise.mcmc.kernels.coefficient_priors import prior_miss
from poolwise.mcmc.kernels.global_scales import move_global
from poolwise.mcmc.kernels.hyperpriors import apply_hypers
from poolwise.mcmc.kernels.likelihood import log_likelihood
from poolwise.mcmc.kernels.local_scales import draws_active, move_local, prior_precision
from poolwise.mcmc.kernels.pairs import move_pair
from poolwise.mcmc.kernels.position import commit
from poolwise.mcmc.kernels.seating import reseat
from poolwise.mcmc.kernels.state import LOG_BATCH, NONE, REACH, Sampler, Shrinkage
from poolwise.mcmc.kernels.target import lean
from poolwise.mcmc.kernels.vectors import add, add_rows, assign, clear

_WANTED_ACCEPTANCE = 0.7
_PAIRS_MOVED = 0.25  # in each sweep
MOST_REACH = 0.15  # more would slow the global scale, and less the coefficients


@step
def _begin(rng: np.random.Generator, s: Sampler, h: Shrinkage) -> None:
    """Draw the labels afresh. Coefficients with no horseshoe are always active."""
    active, slopes = h.active, h.vectors[SLOPES]
    clear(slopes)
    for k in range(len(s.grams)):
        add(slopes, s.work.scales[k], s.chain.gradients[k])
    for k in range(len(s.tilts)):
        add(slopes, lean(s, s.tilts[k]), s.tilts[k].slopes)
    for k in range(len(h.ties)):
        active.misses[k] = prior_miss(s, k)
    clear(active.change)
    active.size[0] = 0
    for j in range(h.owners.size):
        active.places[j] = NONE
        if h.owners[j] == NONE or draws_active(rng, s, h, j):
            slope, curvature = aim_at_entry(s, h, j)
            prior = 0.0 if h.owners[j] == NONE else prior_precision(s, h, j)
            join(s, h, j, slope, curvature, prior)


@step
def _move_eta(s: Sampler, h: Shrinkage) -> None:
    """By the change since the last test, which only a few entries have."""
    shift = h.vectors[DIRECTION]
    assign(shift, 1.0, h.active.change)
    add(shift, -1.0, h.tested.change)
    for k in range(len(s.whole.terms)):
        terms, count = s.whole.terms[k], 0
        own = part(shift, terms.first, terms.trunk.size)
        for i in range(own.size):
            h.chosen[count] = i
            count += own[i] != 0
        add_rows(s.chain.eta[k], 1.0, own, terms.fixed, part(h.chosen, 0, count), 0)


@step
def _keep(s: Sampler, h: Shrinkage) -> None:
    copy_active(h.tested, h.active)
    assign(h.tested_scales, 1.0, s.chain.local_scales)
    assign(h.tested_hypers, 1.0, s.chain.hypers)
    for k in range(len(h.tested_eta)):
        assign(h.tested_eta[k], 1.0, s.chain.eta[k])


@step
def _passes(rng: np.random.Generator, s: Sampler, h: Shrinkage, risen: float) -> bool:
    """Keep the moves since the last test, or undo them. `risen` is what they gained by their own
    account."""
    before = s.work.log_likelihood[0]
    _move_eta(s, h)
    gained = log_likelihood(s, h.nothing, False) - before - risen
    for k in range(len(h.ties)):
        now, earlier = h.active.misses[k], h.tested.misses[k]
        gained -= 0.5 * s.chain.prior_precisions[k] * (now - earlier) * (now + earlier)
    if math.log(rng.random()) < gained < math.inf:
        _keep(s, h)
        return True
    copy_active(h.active, h.tested)
    assign(s.chain.local_scales, 1.0, h.tested_scales)
    assign(s.chain.hypers, 1.0, h.tested_hypers)
    for k in range(len(h.tested_eta)):
        assign(s.chain.eta[k], 1.0, h.tested_eta[k])
    s.work.log_likelihood[0] = before
    return False


@step
def _move_locals(rng: np.random.Generator, s: Sampler, h: Shrinkage, is_full: bool) -> None:
    order = h.order
    for i in range(1, order.size):
        other = int((i + 1) * rng.random())
        order[i], order[other] = order[other], order[i]
    batch = int(math.exp(h.tuning[LOG_BATCH]) + 0.5)
    tests = passed = 0
    for first in range(0, order.size, batch):
        risen, some = 0.0, part(order, first, lesser(batch, order.size - first))
        for i in range(some.size):
            risen += move_local(rng, s, h, some[i], is_full)
        if s.options.reads_rows:
            tests, passed = tests + 1, passed + _passes(rng, s, h, risen)
    gain = s.options.gain / h.rounds
    if tests:
        wanted = h.tuning[LOG_BATCH] + gain * (passed / tests - _WANTED_ACCEPTANCE)
        h.tuning[LOG_BATCH] = min(max(wanted, 0.0), math.log(order.size))
    room = h.most_active / (1 + h.active.size[0])
    h.tuning[REACH] = min(h.tuning[REACH] * room**gain, MOST_REACH)


@step
def _move_scales(rng: np.random.Generator, s: Sampler, h: Shrinkage) -> None:
    apply_hypers(s, s.whole)
    _begin(rng, s, h)
    if s.options.reads_rows:
        _keep(s, h)
    for k in range(0, h.pairs.size, 2):
        if rng.random() < _PAIRS_MOVED:
            risen = move_pair(rng, s, h, h.pairs[k], h.pairs[k + 1])
            if s.options.reads_rows:
                _passes(rng, s, h, risen)
    for turn in range(h.rounds):
        if s.stop[0]:
            break
        _move_locals(rng, s, h, turn == 0)
        for k in range(len(h.shoes)):
            for carries in range(0 if h.shoes[k].is_held else 2):
                risen = move_global(rng, s, h, h.shoes[k], carries > 0)
                if s.options.reads_rows and carries:
                    _passes(rng, s, h, risen)
                elif s.options.reads_rows:
                    _keep(s, h)
    if not s.options.reads_rows and s.chain.eta.shape[1]:
        clear(h.tested.change)
        _move_eta(s, h)
    assign(part(s.work.change, 0, h.owners.size), 1.0, h.active.change)
    commit(None, s, h.beta, s.grams)
    if s.options.reads_rows:  # the scores must be those of the chain's own state
        log_likelihood(s, h.nothing, False)


@callback
def shrink(rng: np.random.Generator, s: Sampler) -> None:
    """Move the scales with their coefficients, and give the largest the blocks' seats."""
    h = s.shrinkage[0]
    if not s.options.at_mode:
        _move_scales(rng, s, h)
    for k in range(h.narrowed.size):
        reseat(s, h, s.blocks[h.narrowed[k]])
