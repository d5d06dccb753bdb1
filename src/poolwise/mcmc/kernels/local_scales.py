"""Moves of a horseshoe's local scales, each with the coefficients that matter integrated out.

A coefficient is active with chance 1 - exp(-x), where x is about its prior variance over its
sampling variance. That label is part of the state, so moves may condition on it. Two predictors
that can carry one effect are then both active in turn, and trade it freely.
"""

import math

import numpy as np

from poolwise.jit.compile import step
from poolwise.mcmc.kernels.active import (
    aim_at_entry,
    current,
    join,
    leave,
    own_precision,
    shift_entry,
    shift_members,
)
from poolwise.mcmc.kernels.state import REACH, Sampler, Shrinkage
from poolwise.mcmc.kernels.variates import draw_normal

_MOST_WIDE = 0.9  # share of proposals
_NEGLIGIBLE = 0.02  # in x

# A slab's precision, and the pull and curvature at zero of all else that bears on a coefficient.
Line = tuple[float, float, float]


@step
def prior_precision(s: Sampler, h: Shrinkage, j: int) -> float:
    """That of a shrunk coefficient, given its scales."""
    shoe, hypers = h.shoes[h.owners[j]], s.chain.hypers
    scale, slab = hypers[shoe.overall] * s.chain.local_scales[j], hypers[shoe.slab]
    return float(h.squares[j] * (1 / (scale * scale) + 1 / (slab * slab)))


@step
def prominence(s: Sampler, h: Shrinkage, j: int, local: float) -> float:
    """x, at this local scale."""
    scale = s.chain.hypers[h.shoes[h.owners[j]].overall] * local
    return float(h.tuning[REACH] * scale * scale * own_precision(s, j) / h.squares[j])


@step
def draws_active(rng: np.random.Generator, s: Sampler, h: Shrinkage, j: int) -> bool:
    """A Gibbs step for a shrunk coefficient's label."""
    x, chance = prominence(s, h, j, s.chain.local_scales[j]), rng.random()
    return chance < x and chance < -math.expm1(-x)


@step
def log_evidence(scale: float, line: Line) -> float:
    """log E exp(pull b - curvature b^2 / 2), for b normal with precision 1 / scale^2 + floor."""
    floor, pull, curvature = line
    prior = 1 / (scale * scale) + floor
    return 0.5 * (pull * pull / (prior + curvature) - math.log(1 + curvature / prior))


@step
def half_cauchy(rng: np.random.Generator) -> float:
    """A local scale from its prior."""
    return math.tan(0.5 * math.pi * (1 - rng.random()))


@step
def widening(scale: float, overall: float, wide: float) -> float:
    """The density of a half-Cauchy as `wide` as that, over that of the prior."""
    return wide * (overall * overall + scale * scale) / (overall * (wide * wide + scale * scale))


@step
def estimate_width(overall: float, line: Line) -> float:
    """The size that a coefficient would have under the slab alone, and at least the usual one."""
    floor, pull, curvature = line
    variance = 1 / (curvature + floor)
    return math.sqrt(overall * overall + variance * (1 + variance * pull * pull))


@step
def own_scales(s: Sampler, h: Shrinkage, j: int) -> tuple[float, float]:
    """The global scale and the slab's precision, in a coefficient's own units."""
    shoe, hypers = h.shoes[h.owners[j]], s.chain.hypers
    return hypers[shoe.overall] / math.sqrt(h.squares[j]), h.squares[j] / hypers[shoe.slab] ** 2


@step
def _draw_scale(
    rng: np.random.Generator, scale: float, overall: float, local: float, line: Line, seeks: bool
) -> float:
    """An independence step for overall * local, with a `local` from its prior.

    One that `seeks` may widen that to the estimate, by the rough odds of a large coefficient.
    """
    wide, share = overall, 0.0
    if seeks:
        wide = estimate_width(overall, line)
        share = _MOST_WIDE / (1 + wide / overall * math.exp(-log_evidence(wide, line)))
    proposed = local * (wide if rng.random() < share else overall)
    odds = math.exp(log_evidence(proposed, line) - log_evidence(scale, line))
    odds *= 1 - share + share * widening(scale, overall, wide)
    odds /= 1 - share + share * widening(proposed, overall, wide)
    return proposed if rng.random() < odds else scale


@step
def draw_coefficient(
    rng: np.random.Generator, s: Sampler, h: Shrinkage, j: int, line: Line
) -> float:
    """Given its scales."""
    _, pull, curvature = line
    root = math.sqrt(curvature + prior_precision(s, h, j))
    return float((pull / root + draw_normal(rng)) / root)


@step
def redraw(
    rng: np.random.Generator, s: Sampler, h: Shrinkage, j: int, slope: float, curvature: float
) -> float:
    """Draw the coefficient last aimed at, and its label. Returns as `shift_members` does."""
    value = current(s, h, j)
    amount = draw_coefficient(rng, s, h, j, (0.0, slope + curvature * value, curvature)) - value
    shift_entry(h, j, amount)
    risen = shift_members(s, h, amount, slope, curvature)
    if draws_active(rng, s, h, j):
        join(s, h, j, slope - curvature * amount, curvature, prior_precision(s, h, j))
    return risen


@step
def move_local(rng: np.random.Generator, s: Sampler, h: Shrinkage, j: int, is_full: bool) -> float:
    """Draw a local scale, then its coefficient, then its label. Returns as `shift_members` does.

    Unless it `is_full`, it does not bother to go from one negligible scale to another.
    """
    scales, local = s.chain.local_scales, half_cauchy(rng)
    if not is_full and prominence(s, h, j, max(local, scales[j])) < _NEGLIGIBLE:
        return 0.0
    leave(h, j)
    slope, curvature = aim_at_entry(s, h, j)
    overall, floor = own_scales(s, h, j)
    line = floor, slope + curvature * current(s, h, j), curvature
    scales[j] = _draw_scale(rng, overall * scales[j], overall, local, line, is_full) / overall
    return redraw(rng, s, h, j, slope, curvature)
