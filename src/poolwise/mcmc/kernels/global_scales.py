"""Moves that multiply a horseshoe's global scale by some factor.

An active coefficient keeps its product global * local, which the data pin down. An inactive one may
do so too, or be *carried*: it keeps its local scale, and is itself multiplied. Then the many that
the data cannot see do not hold the global scale back.
"""

import math

import numpy as np

from poolwise.jit.compile import step
from poolwise.jit.structs import part
from poolwise.jit.vectormath import log
from poolwise.mcmc.kernels.active import (
    COLUMN,
    DIRECTION,
    PRODUCT,
    aim,
    current,
    shift_entry,
    shift_members,
)
from poolwise.mcmc.kernels.hyperpriors import log_hyper_prior
from poolwise.mcmc.kernels.local_scales import prominence
from poolwise.mcmc.kernels.slices import MOST_TRIES, shrink_bracket
from poolwise.mcmc.kernels.state import NONE, Sampler, Shoe, Shrinkage
from poolwise.mcmc.kernels.vectors import clear
from poolwise.runtime.arrays import Floats

_BRACKET = 4.0  # in the factor's logarithm
_REFLECTED = 0.8  # share of the moves that carry

# The log density's coefficients of the factor and of minus its square; the squares of the local
# scales that are divided by it; and those of the carried scales, over the slab's.
Terms = tuple[float, float, Floats, Floats]


@step
def _sum_of_log1p(factor: float, values: Floats) -> float:
    total = 0.0
    for i in range(values.size):
        total += log(1 + factor * values[i])
    return total


@step
def _log_density(s: Sampler, shoe: Shoe, terms: Terms, amount: float) -> float:
    """Of the factor's logarithm."""
    linear, square, held, carried = terms
    factor = math.exp(amount)
    total = log_hyper_prior(s.priors, shoe.overall, s.chain.hypers[shoe.overall] * factor)
    total += (1 - held.size) * amount - _sum_of_log1p(1 / (factor * factor), held)
    return (
        total + 0.5 * _sum_of_log1p(factor * factor, carried) + factor * (linear - square * factor)
    )


@step
def _draw_factor(rng: np.random.Generator, s: Sampler, shoe: Shoe, terms: Terms) -> float:
    """By a slice step, or by a reflection about a rough mode, which random-walks half as much."""
    level = _log_density(s, shoe, terms, 0.0) + math.log(rng.random())
    linear, square, held, carried = terms
    if carried.size and rng.random() < _REFLECTED:
        mode = (linear + math.sqrt(linear * linear + 8 * square * (held.size + 0.5))) / (4 * square)
        return mode * mode if level < _log_density(s, shoe, terms, 2 * math.log(mode)) else 1.0
    high = _BRACKET * rng.random()
    low, amount = high - _BRACKET, high - _BRACKET * rng.random()
    for _ in range(MOST_TRIES):
        if level < _log_density(s, shoe, terms, amount):
            return math.exp(amount)
        low, high, amount = shrink_bracket(rng, low, high, amount)
    return 1.0


@step
def move_global(
    rng: np.random.Generator, s: Sampler, h: Shrinkage, shoe: Shoe, carries: bool
) -> float:
    """Returns as `shift_members` does."""
    chain, places, direction = s.chain, h.active.places, h.vectors[DIRECTION]
    overall, slab, square = chain.hypers[shoe.overall], chain.hypers[shoe.slab], 0.0
    clear(direction)
    for i in range(shoe.columns.size if carries else 0):
        j = shoe.columns[i]
        if places[j] == NONE:
            direction[j] = current(s, h, j)
            square += 0.5 * h.squares[j] * (direction[j] / slab) ** 2
            square += prominence(s, h, j, chain.local_scales[j])
    slope, curvature = aim(s, h) if carries else (0.0, 0.0)
    held = carried = 0
    for i in range(shoe.columns.size):
        local = chain.local_scales[shoe.columns[i]]
        if carries and places[shoe.columns[i]] == NONE:
            h.vectors[PRODUCT, carried], carried = (overall * local / slab) ** 2, carried + 1
        else:
            h.vectors[COLUMN, held], held = local * local, held + 1
    sizes = part(h.vectors[COLUMN], 0, held), part(h.vectors[PRODUCT], 0, carried)
    terms = slope + curvature, square + 0.5 * curvature, sizes[0], sizes[1]
    factor = _draw_factor(rng, s, shoe, terms)
    chain.hypers[shoe.overall] *= factor
    for i in range(shoe.columns.size):
        j = shoe.columns[i]
        if carries and places[j] == NONE:
            shift_entry(h, j, (factor - 1) * direction[j])
        else:
            chain.local_scales[j] /= factor
    return shift_members(s, h, factor - 1, slope, curvature) if carries else 0.0
