"""Split Hamiltonian Monte Carlo for a block's noise (Shahbaba, Lan, Johnson and Neal 2014).

The noise is standard normal under the surrogate, whose flow is an exact rotation: a quarter turn
gives an independent draw. What the surrogate misses enters as kicks between the steps.
"""

import math

import numpy as np

from poolwise.jit.compile import step
from poolwise.jit.structs import part
from poolwise.mcmc.kernels.cholesky import project, whiten
from poolwise.mcmc.kernels.coefficient_priors import log_prior
from poolwise.mcmc.kernels.likelihood import add_likelihood_gradient
from poolwise.mcmc.kernels.state import GRADIENTS, Block, Sampler
from poolwise.mcmc.kernels.target import barred_density, exact_density, gather
from poolwise.mcmc.kernels.variates import fill_normal
from poolwise.mcmc.kernels.vectors import add, assign, clear, dot
from poolwise.runtime.arrays import Floats

QUARTER_TURN = 0.5 * math.pi
_MOST_STEPS = 64
_CHANCES = 3
_WANTED_ACCEPTANCE = 0.9
# The first and last steps' length, and their outer kick, beside a step of the others.
_END_STEP, _END_KICK = math.sqrt(1 / 2), math.sqrt(1 / 18)


@step
def _find_force(s: Sampler, block: Block) -> None:
    """Put in `work.local` the gradient of log(posterior / surrogate) at the last evaluation."""
    work = s.work
    clear(part(work.local, 0, block.size))
    gather(block, work.local, 1.0, work.gradient)
    factor = work.factors[block.number]
    whiten(block, factor, work.local)
    for i in range(block.size):
        work.local[i] = work.stretch[i] * work.local[i] + work.noise[i]
    project(block, factor, work.local, len(factor.barred))


@step
def rotate(noise: Floats, momentum: Floats, angle: float) -> None:
    """The exact flow of a standard normal."""
    cosine, sine = math.cos(angle), math.sin(angle)
    for i in range(noise.size):
        turned = cosine * noise[i] + sine * momentum[i]
        momentum[i] = cosine * momentum[i] - sine * noise[i]
        noise[i] = turned


@step
def plan_steps(rng: np.random.Generator, s: Sampler, index: int) -> tuple[int, float]:
    """How many make about a quarter turn at a block's step size, and their mean angle."""
    wanted = QUARTER_TURN * math.exp(-s.chain.log_steps[index])
    steps = int(wanted + rng.random()) if wanted < _MOST_STEPS else _MOST_STEPS
    turn = (0.85 + 0.3 * rng.random()) * QUARTER_TURN
    return steps, turn / (steps if wanted < _MOST_STEPS else wanted)


@step
def plan_step(taken: int, steps: int, angle: float) -> tuple[float, float, float]:
    """The kick before one of those steps, its own angle, and the kick after it.

    To first order, the kicks are a quadrature of the force along the rotation. Equal steps are the
    trapezoid rule, whose error lies at its ends. Shorter steps there make it exact for cubics.
    """
    if steps == 1:
        return math.tan(angle / 2), angle, math.tan(angle / 2)  # exact for a constant force
    unit = angle * steps / (steps - 2 + 2 * _END_STEP)
    if 0 < taken < steps - 1:
        return unit / 2, unit, unit / 2
    before = _END_STEP - _END_KICK if taken else _END_KICK
    return unit * before, unit * _END_STEP, unit * (_END_STEP - before)


@step
def adapt_step(s: Sampler, index: int, gained: float, wanted: float) -> None:
    """In warm-up, move a block's step size toward that share of accepted trajectories."""
    acceptance = 1.0 if gained > 0 else math.exp(gained) if gained <= 0 else 0.0
    log_step = s.chain.log_steps[index] + s.options.gain * (acceptance - wanted)
    longest = math.log(QUARTER_TURN)
    s.chain.log_steps[index] = log_step if log_step < longest else longest


@step
def move_noise(rng: np.random.Generator, s: Sampler, block: Block) -> float:
    """One trajectory. Returns the rise in density.

    If its end fails the Metropolis test, it goes on as far again and takes the same test there
    (Campos and Sanz-Serna 2015), which costs little more than going back.
    """
    work, index = s.work, block.number
    noise, momentum = part(work.noise, 0, block.size), part(work.momentum, 0, block.size)
    steps, angle = plan_steps(rng, s, index)
    assign(part(work.saved_noise, 0, block.size), 1.0, noise)
    fill_normal(rng, momentum)
    start = log_prior(s, block.subset) + work.log_likelihood[0] + barred_density(s, block)
    add_likelihood_gradient(s, block.subset)
    kinetic, level, risen = 0.5 * dot(momentum, momentum), math.log(rng.random()), 0.0
    for taken in range(_CHANCES * steps + 1):
        before, turn, after = plan_step((taken - 1) % steps, steps, angle)
        if taken:
            add(momentum, before, work.local)
            rotate(noise, momentum, turn)
            s.chain.tallies[GRADIENTS] += 1
            risen = exact_density(s, block, True) - start
        if not math.fabs(risen) < math.inf or s.stop[0]:
            if taken <= steps:
                adapt_step(s, index, -math.inf, _WANTED_ACCEPTANCE)
            break
        _find_force(s, block)
        if taken:
            add(momentum, after, work.local)
        if taken and taken % steps == 0:
            gained = risen + kinetic - 0.5 * dot(momentum, momentum)
            if taken == steps:
                adapt_step(s, index, gained, _WANTED_ACCEPTANCE)
            if level < gained:
                return risen
    assign(noise, 1.0, work.saved_noise)
    exact_density(s, block, False)
    return 0.0
