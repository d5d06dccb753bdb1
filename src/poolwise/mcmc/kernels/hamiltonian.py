"""Split Hamiltonian Monte Carlo for a block's noise (Shahbaba, Lan, Johnson and Neal 2014).

The noise is standard normal under the surrogate, whose flow is an exact rotation: a quarter turn
gives an independent draw. What the surrogate misses enters as kicks between the steps.
"""

import math

import numpy as np

from poolwise.mcmc.kernels.cholesky import whiten
from poolwise.mcmc.kernels.coefficient_priors import log_prior
from poolwise.mcmc.kernels.likelihood import add_likelihood_gradient
from poolwise.mcmc.kernels.state import GRADIENTS, Block, Sampler
from poolwise.mcmc.kernels.target import exact_density
from poolwise.mcmc.kernels.vectors import add, assign, dot
from poolwise.model.family import Kernel
from poolwise.runtime.compile import step
from poolwise.runtime.structs import part

QUARTER_TURN = 0.5 * math.pi
_MOST_STEPS = 64
_WANTED_ACCEPTANCE = 0.9


@step
def _kick(s: Sampler, block: Block, duration: float) -> None:
    """Push the momentum along the gradient of log(posterior / surrogate) at the last evaluation."""
    work, order = s.work, block.scope.coefficients
    add_likelihood_gradient(s, block.scope)
    for i in range(order.size):
        work.local[i] = work.gradient[order[i]]
    whiten(block, work, work.local)
    momentum = part(work.momentum, 0, order.size)
    add(momentum, duration, work.local)
    add(momentum, duration, work.noise)


@step
def move_noise(
    rng: np.random.Generator, family: Kernel, s: Sampler, block: Block, index: int
) -> None:
    """One trajectory and its Metropolis test. `index` is the block's."""
    work, size = s.work, block.scope.coefficients.size
    noise, momentum = part(work.noise, 0, size), part(work.momentum, 0, size)
    wanted = QUARTER_TURN * math.exp(-s.chain.log_steps[index])
    steps = int(wanted + rng.random()) if wanted < _MOST_STEPS else _MOST_STEPS
    angle = (0.85 + 0.3 * rng.random()) * QUARTER_TURN / (steps if wanted < _MOST_STEPS else wanted)
    cosine, sine = math.cos(angle), math.sin(angle)
    half_kick = sine / (1 + cosine)  # tan(angle / 2) is exact where the kicks are constant

    assign(part(work.saved_noise, 0, size), 1.0, noise)
    for i in range(size):
        momentum[i] = rng.standard_normal()
    start = log_prior(s, block.scope) + work.log_likelihood[0] - 0.5 * dot(momentum, momentum)
    gained = -math.inf
    for taken in range(steps + 1):
        _kick(s, block, 2 * half_kick if 0 < taken < steps else half_kick)
        if taken == steps:
            gained -= 0.5 * dot(momentum, momentum)
            break
        for i in range(size):
            turned = cosine * noise[i] + sine * momentum[i]
            momentum[i] = cosine * momentum[i] - sine * noise[i]
            noise[i] = turned
        s.chain.tallies[GRADIENTS] += 1
        gained = exact_density(family, s, block) - start
        if not math.fabs(gained) < math.inf or s.stop[0]:
            gained = -math.inf
            break

    acceptance = 1.0 if gained > 0 else math.exp(gained) if gained <= 0 else 0.0
    log_step = s.chain.log_steps[index] + s.options.gain * (acceptance - _WANTED_ACCEPTANCE)
    longest = math.log(QUARTER_TURN)
    s.chain.log_steps[index] = log_step if log_step < longest else longest
    if not rng.random() < acceptance:
        assign(noise, 1.0, work.saved_noise)
        exact_density(family, s, block)
