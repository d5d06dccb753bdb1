"""Long steps for each group by itself, whose effect may have several modes.

Under heavy tails, a group whose rows fall into two clusters can follow either. A trajectory of all
the effects seldom crosses between such modes. But given all else the groups are independent, so
one pass over the rows tests a step for each of them.
"""

import math

import numpy as np

from poolwise.jit.compile import callback, step
from poolwise.jit.structs import onward, part
from poolwise.jit.vectormath import lesser, log
from poolwise.mcmc.kernels.coefficient_priors import log_prior
from poolwise.mcmc.kernels.likelihood import CHUNK, evaluate_chunk, log_likelihood
from poolwise.mcmc.kernels.position import commit
from poolwise.mcmc.kernels.state import EVALUATIONS, Jumps, Sampler
from poolwise.mcmc.kernels.variates import fill_normal
from poolwise.mcmc.kernels.vectors import add, assign, clear
from poolwise.model.family import DENSITY
from poolwise.runtime.arrays import Floats

_TRIES = 6
_SHORTEST = 1 / 8  # of the effects' sd


@step
def _level_densities(s: Sampler, jumps: Jumps, densities: Floats) -> None:
    """Each level's prior and its rows' likelihood, at coefficients + change."""
    weights = s.likelihood.weights
    log_prior(s, s.whole)
    clear(densities)
    for k in range(jumps.effects.size):
        first = jumps.effects[k]
        slopes, values = onward(s.work.gradient, first), onward(s.chain.coefficients, first)
        changes = onward(s.work.change, first)
        for level in range(densities.size):
            densities[level] += 0.5 * slopes[level] * (values[level] + changes[level])
    for first in range(0, weights.size, CHUNK):
        codes = part(jumps.codes, first, lesser(CHUNK, weights.size - first))
        evaluate_chunk(s, s.whole, first, codes.size, False)
        by_row, counts = s.work.chunk.out[DENSITY], onward(weights, first)
        for i in range(codes.size):
            densities[codes[i]] += counts[i] * by_row[i]


@step
def _propose(rng: np.random.Generator, s: Sampler, jumps: Jumps) -> None:
    """Add to `work.change` a step in some of the effects, and keep it in `work.momentum`."""
    for k in range(jumps.effects.size):
        steps = part(s.work.momentum, jumps.effects[k], jumps.levels)
        length = math.exp(math.log(_SHORTEST) * rng.random())
        length *= rng.random() * math.sqrt(jumps.effects.size) < 1
        fill_normal(rng, steps)
        assign(steps, length / math.sqrt(s.work.precisions[jumps.slots[k]]), steps)
        add(part(s.work.change, jumps.effects[k], jumps.levels), 1.0, steps)


@callback
def jump(rng: np.random.Generator, s: Sampler, jumps: Jumps) -> None:
    """Random-walk Metropolis steps, of random lengths."""
    work = s.work
    here, there = part(work.noise, 0, jumps.levels), part(work.local, 0, jumps.levels)
    _level_densities(s, jumps, here)
    for _ in range(_TRIES):
        _propose(rng, s, jumps)
        _level_densities(s, jumps, there)
        for level in range(jumps.levels):
            if here[level] + log(rng.random()) < there[level] < math.inf:
                here[level] = there[level]
                continue
            for k in range(jumps.effects.size):
                work.change[jumps.effects[k] + level] -= work.momentum[jumps.effects[k] + level]
    s.chain.tallies[EVALUATIONS] += _TRIES
    log_likelihood(s, s.whole, False)
    commit(True, s, s.whole, s.grams)
