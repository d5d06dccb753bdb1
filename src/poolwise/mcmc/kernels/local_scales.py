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
    join,
    leave,
    own_precision,
    shift_entry,
    shift_members,
)
from poolwise.mcmc.kernels.state import NONE, REACH, Sampler, Shrinkage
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
def _log_evidence(scale: float, line: Line) -> float:
    """log E exp(pull b - curvature b^2 / 2), for b normal with precision 1 / scale^2 + floor."""
    floor, pull, curvature = line
    prior = 1 / (scale * scale) + floor
    return 0.5 * (pull * pull / (prior + curvature) - math.log(1 + curvature / prior))


@step
def _half_cauchy(rng: np.random.Generator) -> float:
    return math.tan(0.5 * math.pi * (1 - rng.random()))


@step
def _over_prior(scale: float, overall: float, wide: float, share: float) -> float:
    """The density of a mixture of two half-Cauchys, over that of the one as wide as `overall`."""
    ratio = wide * (overall * overall + scale * scale) / (overall * (wide * wide + scale * scale))
    return 1 - share + share * ratio


@step
def _draw_scale(
    rng: np.random.Generator, scale: float, overall: float, local: float, line: Line, seeks: bool
) -> float:
    """An independence step for overall * local, with a `local` from its prior.

    One that `seeks` may widen that to the estimate, by the rough odds of a large coefficient.
    """
    wide, share = overall, 0.0
    if seeks:
        floor, pull, curvature = line
        variance = 1 / (curvature + floor)
        wide = math.sqrt(overall * overall + variance * (1 + variance * pull * pull))
        share = _MOST_WIDE / (1 + wide / overall * math.exp(-_log_evidence(wide, line)))
    proposed = local * (wide if rng.random() < share else overall)
    odds = math.exp(_log_evidence(proposed, line) - _log_evidence(scale, line))
    odds *= _over_prior(scale, overall, wide, share) / _over_prior(proposed, overall, wide, share)
    return proposed if rng.random() < odds else scale


@step
def move_local(rng: np.random.Generator, s: Sampler, h: Shrinkage, j: int, is_full: bool) -> float:
    """Draw a local scale, then its coefficient, then its label.

    Unless it `is_full`, it does not bother to go from one negligible scale to another.
    Returns the rise in the surrogate and the other priors on beta.
    """
    shoe, chain, local = h.shoes[h.owners[j]], s.chain, _half_cauchy(rng)
    if not is_full and prominence(s, h, j, max(local, chain.local_scales[j])) < _NEGLIGIBLE:
        return 0.0
    if h.active.places[j] != NONE:
        leave(h, j)
    slope, curvature = aim_at_entry(s, h, j)
    value = chain.coefficients[j] + h.active.change[j]
    pull, unit = slope + curvature * value, 1 / math.sqrt(h.squares[j])
    overall, slab = unit * chain.hypers[shoe.overall], unit * chain.hypers[shoe.slab]
    line = 1 / (slab * slab), pull, curvature
    scale = _draw_scale(rng, overall * chain.local_scales[j], overall, local, line, is_full)
    chain.local_scales[j] = scale / overall
    prior = prior_precision(s, h, j)
    root = math.sqrt(curvature + prior)
    amount = (pull / root + draw_normal(rng)) / root - value
    shift_entry(h, j, amount)
    risen = amount * (slope - 0.5 * curvature * amount) - shift_members(s, h, amount)
    if draws_active(rng, s, h, j):
        join(s, h, j, slope - curvature * amount, curvature, prior)
    return float(risen)
