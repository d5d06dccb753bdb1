"""The compiled sampler: each sweep updates every block in turn, and is recorded."""

import math

import numpy as np

from poolwise.mcmc.kernels.coefficient_priors import draw_mixture_precisions
from poolwise.mcmc.kernels.hamiltonian import move_noise
from poolwise.mcmc.kernels.hyperpriors import apply_hypers
from poolwise.mcmc.kernels.likelihood import add_to_moments, log_likelihood
from poolwise.mcmc.kernels.position import commit
from poolwise.mcmc.kernels.precision import is_lost_in_rounding
from poolwise.mcmc.kernels.slices import move_hypers, rescale
from poolwise.mcmc.kernels.state import FAILURES, JUMPS, LAST, MEAN, SQUARES, SWEEPS, Block, Sampler
from poolwise.mcmc.kernels.target import collapse, normal_evidence, place
from poolwise.mcmc.kernels.variates import fill_normal
from poolwise.mcmc.kernels.vectors import add, assign, clear
from poolwise.model.family import Kernel
from poolwise.runtime.compile import kernel, step
from poolwise.runtime.structs import onward, part


@step
def _draw_noise(rng: np.random.Generator, s: Sampler, block: Block) -> None:
    """A normal block's step. Overshooting (Adler 1981) speeds up what crossed blocks share."""
    noise = part(s.work.noise, 0, block.size)
    if s.options.at_mode:
        clear(noise)
    else:
        lean = s.options.overshoot
        fresh = math.sqrt(1 - lean * lean)
        fill_normal(rng, part(s.work.momentum, 0, noise.size))
        for i in range(noise.size):
            noise[i] = fresh * s.work.momentum[i] - lean * noise[i]
    place(s, block)


@step
def _enter(s: Sampler, block: Block, is_factored: bool) -> float:
    """Express the chain's coefficients as the block's noise. Returns the `hyper_density`."""
    base, exponent = collapse(s, block, is_factored)
    assign(part(s.work.noise, 0, block.size), -1.0, s.work.mean)
    evidence = s.work.log_likelihood[0] if s.options.reads_rows else normal_evidence(s, block)
    return base + exponent + evidence


@step
def _update_block(
    rng: np.random.Generator, family: Kernel | None, s: Sampler, block: Block, density: float
) -> float:
    """Takes and returns the block's `hyper_density`."""
    if not density > -math.inf:
        s.chain.tallies[FAILURES] += 1
        return math.nan
    for k in range(len(block.moves)):
        density = move_hypers(rng, family, s, block, block.moves[k], density)
    s.chain.tallies[FAILURES] += is_lost_in_rounding(s, block)
    if family is not None and s.options.reads_rows:
        return density + move_noise(rng, family, s, block)
    _draw_noise(rng, s, block)
    return density


@step
def _record_effects(s: Sampler, draw: int) -> None:
    """Update each group effect's running moments, and keep every `stride`-th draw."""
    record, p = s.record, s.whole.places.size
    reported = part(s.work.gradient, p, record.effects.shape[1])
    clear(reported)
    for k in range(len(s.priors.covariances)):
        covariance = s.priors.covariances[k]
        levels = covariance.levels
        for i in range(covariance.size):
            into = part(s.work.gradient, covariance.first + i * levels, levels)
            for j in range(i, covariance.size):
                first = covariance.first + j * levels
                add(into, covariance.basis[i, j], onward(s.chain.coefficients, first))
                add(into, covariance.basis[i, j], onward(s.work.change, first))
    mean, squares = record.moments[MEAN], record.moments[SQUARES]
    jumps, last = record.moments[JUMPS], record.moments[LAST]
    share, follows = 1 / (draw + 1), 1.0 if draw else 0.0
    for i in range(reported.size):
        surprise = reported[i] - mean[i]
        mean[i] += share * surprise
        squares[i] += (1 - share) * surprise * surprise
    for i in range(reported.size):
        jumps[i] += follows * (reported[i] - last[i]) * (reported[i] - last[i])
        last[i] = reported[i]
    if draw % record.stride == 0:
        assign(record.effects[draw // record.stride], 1.0, reported)


@kernel
def run_sweeps(rng: np.random.Generator, family: Kernel | None, s: Sampler) -> None:
    """Fill `s.record.trace`, or return early once `s.stop` is set.

    Without a family the surrogate is the likelihood, and no code that reads rows is compiled.
    """
    chain, options, p = s.chain, s.options, s.whole.places.size
    if family is not None and options.reads_rows:
        apply_hypers(s, s.whole)
        log_likelihood(family, s, s.whole, False)
    # A block that nothing else disturbs keeps its noise and its density from sweep to sweep.
    alone = len(s.blocks) == 1 and s.blocks[0].keeps_factor and not options.rescales
    carries = alone and options.is_settled
    density = math.nan
    for sweep in range(s.record.trace.shape[0]):
        if s.stop[0]:
            return
        for index in range(len(s.blocks)):
            block = s.blocks[index]
            if not density > -math.inf:
                is_factored = sweep > 0 and block.keeps_factor and not options.rescales
                density = _enter(s, block, is_factored)
            density = _update_block(rng, family, s, block, density)
            if not (carries and sweep + 1 < len(s.record.trace)):
                commit(family, s, block.scope, block.grams)
                density = math.nan
        if family is not None and options.rescales:
            rescale(rng, family, s)
        if s.priors.has_mixtures and not options.at_mode:
            draw_mixture_precisions(rng, s)
        if family is not None and options.reads_rows and options.gain:
            add_to_moments(family, s)
        draw = s.record.trace[sweep]
        assign(part(draw, 0, p), 1.0, chain.coefficients)
        add(part(draw, 0, p), 1.0, s.work.change)
        assign(part(draw, p, chain.hypers.size), 1.0, chain.hypers)
        if s.record.effects.size:
            _record_effects(s, s.record.earlier + sweep)
        chain.tallies[SWEEPS] += 1
