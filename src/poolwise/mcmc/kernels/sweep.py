"""The compiled sampler: each sweep updates every block in turn, and is recorded."""

import math

import numpy as np

from poolwise.jit.compile import kernel, step
from poolwise.jit.pointers import call
from poolwise.jit.structs import onward, part
from poolwise.mcmc.kernels.coefficient_priors import (
    draw_mixture_precisions,
    log_prior,
    mixture_correction,
)
from poolwise.mcmc.kernels.hamiltonian import move_noise
from poolwise.mcmc.kernels.hyperpriors import apply_hypers
from poolwise.mcmc.kernels.likelihood import add_to_moments, log_likelihood
from poolwise.mcmc.kernels.position import commit
from poolwise.mcmc.kernels.precision import is_lost_in_rounding
from poolwise.mcmc.kernels.recording import record_draw
from poolwise.mcmc.kernels.slices import move_hypers, rescale
from poolwise.mcmc.kernels.state import FAILURES, SWEEPS, Block, Reads, Sampler
from poolwise.mcmc.kernels.target import (
    barred_density,
    collapse,
    exact_density,
    normal_evidence,
    normal_likelihood,
    place,
)
from poolwise.mcmc.kernels.variates import draw_normal, fill_normal
from poolwise.mcmc.kernels.vectors import add, clear


@step
def _draw_noise(rng: np.random.Generator, s: Sampler, block: Block) -> None:
    """A normal block's step. Overshooting (Adler 1981) speeds up what crossed blocks share."""
    noise = part(s.work.noise, 0, block.size)
    if s.options.at_mode:
        clear(noise)
    else:
        lean = 0.0 if len(block.covariance_moves) else s.options.overshoot
        fresh = math.sqrt(1 - lean * lean)
        fill_normal(rng, part(s.work.momentum, 0, noise.size))
        for i in range(noise.size):
            noise[i] = fresh * s.work.momentum[i] - lean * noise[i]
    place(s, block, 1.0)


@step
def _enter(rng: np.random.Generator, s: Sampler, block: Block, is_factored: bool) -> float:
    """Express the chain's coefficients as the block's noise. Returns the `hyper_density`."""
    base, exponent = collapse(s, block, is_factored)
    for i in range(block.size):
        s.work.noise[i] = -s.work.mean[i] / s.work.stretch[i]
    barred = s.work.factors[block.number].barred
    for k in range(len(barred)):
        add(part(s.work.noise, 0, block.size), draw_normal(rng), barred[k])
    if s.options.reads_rows:
        likelihood: float = s.work.log_likelihood[0]
        return base + exponent + likelihood + barred_density(s, block)
    return base + exponent + normal_evidence(s, block)


@step
def _add_to_noises(s: Sampler, block: Block) -> None:
    sums, noise = s.work.factors[block.number].noises, onward(s.work.noise, block.sparsity.nodes)
    for i in range(block.size - block.sparsity.nodes):
        sums[0, i] += noise[i]
        sums[1, i] += noise[i] * noise[i]


@step
def _update_block(
    rng: np.random.Generator, reads: Reads, s: Sampler, block: Block, density: float
) -> float:
    """Takes and returns the block's `hyper_density`."""
    if not density > -math.inf:
        s.chain.tallies[FAILURES] += 1
        return math.nan
    for k in range(len(block.moves)):
        density = move_hypers(rng, reads, s, block, block.moves[k], density)
    if not len(block.moves):  # a move checks this itself
        s.chain.tallies[FAILURES] += is_lost_in_rounding(s, block)
    if reads is not None and s.options.reads_rows:
        if not s.options.at_mode:
            density += move_noise(rng, s, block)
            if s.options.gain:
                _add_to_noises(s, block)
            return density
        clear(part(s.work.noise, 0, block.size))
        return exact_density(s, block, False)
    _draw_noise(rng, s, block)
    return density


@step
def _log_joint(s: Sampler) -> float:
    """The log posterior of the coefficients and hypers, up to a constant."""
    prior = apply_hypers(s, s.whole) + log_prior(s, s.whole) + mixture_correction(s)
    return prior + (s.work.log_likelihood[0] if s.options.reads_rows else normal_likelihood(s))


@kernel
def run_sweeps(rng: np.random.Generator, reads: Reads, s: Sampler) -> None:
    """Fill `s.record.trace`, or return early once `s.stop` is set.

    If it `reads` None, the surrogate is the likelihood, and no code that reads rows is compiled.
    """
    options = s.options
    if reads is not None and options.reads_rows:
        apply_hypers(s, s.whole)
        log_likelihood(s, s.whole, False)
    # A block that nothing else disturbs keeps its noise and its density from sweep to sweep.
    alone = len(s.blocks) == 1 and s.blocks[0].keeps_factor and not options.rescales
    carries = alone and options.may_carry and not len(s.jumps)
    density = math.nan
    for sweep in range(s.record.trace.shape[0]):
        if s.stop[0]:
            return
        if len(s.shrinkage):
            call(s.shrinkage[0].kernel, (rng, s))
        for index in range(len(s.blocks)):
            block = s.blocks[index]
            if not density > -math.inf:
                is_factored = sweep > 0 and block.keeps_factor and not options.rescales
                if len(block.covariance_moves):
                    call(block.covariance_moves[0].kernel, (rng, s, block))
                density = _enter(rng, s, block, is_factored)
            density = _update_block(rng, reads, s, block, density)
            if not (carries and sweep + 1 < len(s.record.trace)):
                commit(reads, s, block.subset, block.grams)
                density = math.nan
        if reads is not None:
            for k in range(len(s.jumps)):
                call(s.jumps[k].kernel, (rng, s, s.jumps[k]))
        if reads is not None and options.rescales:
            rescale(rng, reads, s)
        if s.priors.has_mixtures and not options.at_mode:
            draw_mixture_precisions(rng, s)
        if reads is not None and options.reads_rows and options.gain:
            add_to_moments(s)
        record_draw(s, sweep)
        s.chain.tallies[SWEEPS] += 1
    if options.at_mode:
        s.work.log_joint[0] = _log_joint(s)
