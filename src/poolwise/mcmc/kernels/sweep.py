"""The compiled sampler: each sweep updates every block in turn, and is recorded."""

import math

import numpy as np

from poolwise.mcmc.kernels.coefficient_priors import draw_mixture_precisions
from poolwise.mcmc.kernels.hamiltonian import move_noise
from poolwise.mcmc.kernels.hyperpriors import apply_hypers
from poolwise.mcmc.kernels.likelihood import add_to_moments, log_likelihood
from poolwise.mcmc.kernels.slices import move_hypers, rescale
from poolwise.mcmc.kernels.state import FAILURES, JUMPS, LAST, MEAN, SQUARES, SWEEPS, Block, Sampler
from poolwise.mcmc.kernels.target import (
    collapse,
    commit,
    is_lost_in_rounding,
    normal_evidence,
    place,
)
from poolwise.mcmc.kernels.vectors import add, assign, clear
from poolwise.model.family import Kernel
from poolwise.runtime.compile import kernel, step
from poolwise.runtime.structs import onward, part


@step
def _draw_noise(rng: np.random.Generator, s: Sampler, block: Block) -> None:
    """A normal block's step. Overshooting (Adler 1981) speeds up what crossed blocks share."""
    noise = part(s.work.noise, 0, block.scope.coefficients.size)
    if s.options.at_mode:
        clear(noise)
    else:
        lean = s.options.overshoot
        fresh = math.sqrt(1 - lean * lean)
        for i in range(noise.size):
            noise[i] = fresh * rng.standard_normal() - lean * noise[i]
    place(s, block)


@step
def _enter(s: Sampler, block: Block) -> float:
    """Express the chain's coefficients as the block's noise. Returns the `hyper_density`."""
    base, exponent = collapse(s, block)
    assign(part(s.work.noise, 0, block.scope.coefficients.size), -1.0, s.work.mean)
    evidence = s.work.log_likelihood[0] if s.options.reads_rows else normal_evidence(s, block)
    return base + exponent + evidence


@step
def _update_block(
    rng: np.random.Generator, family: Kernel, s: Sampler, index: int, known: float
) -> float:
    """Takes the block's `hyper_density` if that is known and NaN if not, and returns it."""
    block = s.blocks[index]
    density = known if known > -math.inf else _enter(s, block)
    if not density > -math.inf:
        s.chain.tallies[FAILURES] += 1
        return math.nan
    for k in range(len(block.moves)):
        density = move_hypers(rng, family, s, index, block.moves[k], density)
    s.chain.tallies[FAILURES] += is_lost_in_rounding(s, block)
    if s.options.reads_rows:
        move_noise(rng, family, s, block, index)
    else:
        _draw_noise(rng, s, block)
    commit(s, block.scope)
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
                values = onward(s.chain.coefficients, covariance.first + j * levels)
                add(into, covariance.basis[i, j], values)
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
def run_sweeps(rng: np.random.Generator, family: Kernel, s: Sampler) -> None:
    """Fill `s.record.trace`, or return early once `s.stop` is set."""
    chain, options, p = s.chain, s.options, s.whole.places.size
    if options.reads_rows:
        apply_hypers(s, s.whole)
        log_likelihood(family, s, s.whole)
    # With all else integrated out, nothing but their own moves changes the hypers' density.
    alone = len(s.blocks) == 1 and len(s.blocks[0].moves) > 0 and not s.priors.has_mixtures
    carries = alone and s.record.effects.size > 0 and not (options.reads_rows or options.overshoot)
    density = math.nan
    for sweep in range(s.record.trace.shape[0]):
        if s.stop[0]:
            return
        for index in range(len(s.blocks)):
            density = _update_block(rng, family, s, index, density if carries else math.nan)
        if options.rescales:
            rescale(rng, family, s)
        if s.priors.has_mixtures and not options.at_mode:
            draw_mixture_precisions(rng, s)
        if options.reads_rows and options.gain:
            add_to_moments(family, s)
        draw = s.record.trace[sweep]
        assign(part(draw, 0, p), 1.0, chain.coefficients)
        assign(part(draw, p, chain.hypers.size), 1.0, chain.hypers)
        if s.record.effects.size:
            _record_effects(s, s.record.earlier + sweep)
        chain.tallies[SWEEPS] += 1
