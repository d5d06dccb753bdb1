"""A joint move for the local scales of two strongly correlated predictors.

Their difference may have an effect where neither has one alone. One scale at a time would then
hardly ever leave the mode in which both are shrunk.
"""

import math

import numpy as np

from poolwise.jit.compile import step
from poolwise.jit.structs import part
from poolwise.mcmc.kernels.active import (
    COLUMN,
    FOLLOW,
    PRODUCT,
    aim_at_entry,
    current,
    join,
    leave,
    shift_entry,
    shift_members,
)
from poolwise.mcmc.kernels.local_scales import (
    Line,
    draw_coefficient,
    draws_active,
    estimate_width,
    half_cauchy,
    log_evidence,
    own_scales,
    prior_precision,
    redraw,
    widening,
)
from poolwise.mcmc.kernels.state import Sampler, Shrinkage
from poolwise.mcmc.kernels.vectors import assign, dot

# Each one's line with the other at zero, and the curvature between them.
Plane = tuple[Line, Line, float]


@step
def _marginal(line: Line, other: Line, cross: float, scale: float) -> Line:
    """One's line with the other integrated out, at this scale of the other's."""
    share = cross / (other[2] + other[0] + 1 / (scale * scale))
    return line[0], line[1] - share * other[1], max(line[2] - share * cross, 0.0)


@step
def _log_evidence(plane: Plane, first: float, second: float) -> float:
    line, other, cross = plane
    return log_evidence(second, other) + log_evidence(first, _marginal(line, other, cross, second))


@step
def _aim_at_pair(s: Sampler, h: Shrinkage, i: int, j: int) -> tuple[Plane, float]:
    """Ends aimed at i, whose slope it also returns."""
    other_slope, other_curvature = aim_at_entry(s, h, j)
    follow = part(h.vectors[PRODUCT], 0, h.active.size[0])
    assign(follow, 1.0, h.vectors[FOLLOW])
    slope, curvature = aim_at_entry(s, h, i)
    cross = dot(follow, h.vectors[COLUMN])
    for k in range(len(s.grams)):
        cross += s.work.scales[k] * s.grams[k].dense[i, j]
    for k in range(len(h.ties)):
        cross += s.chain.prior_precisions[k] * h.ties[k, i] * h.ties[k, j]
    one, other = current(s, h, i), current(s, h, j)
    pull = slope + curvature * one + cross * other
    other_pull = other_slope + other_curvature * other + cross * one
    line = own_scales(s, h, i)[1], pull, curvature
    return (line, (own_scales(s, h, j)[1], other_pull, other_curvature), cross), slope


@step
def move_pair(rng: np.random.Generator, s: Sampler, h: Shrinkage, i: int, j: int) -> float:
    """Propose both scales from their priors, or both as wide as their estimates. Then draw both
    coefficients and labels. Returns as `shift_members` does."""
    leave(h, i)
    leave(h, j)
    plane, slope = _aim_at_pair(s, h, i, j)
    line, other, cross = plane
    scales, a, b = s.chain.local_scales, own_scales(s, h, i)[0], own_scales(s, h, j)[0]
    wide_a = estimate_width(a, _marginal(line, other, cross, math.inf))
    wide_b = estimate_width(b, _marginal(other, line, cross, math.inf))
    is_wide = rng.random() < 0.5
    first = half_cauchy(rng) * (wide_a if is_wide else a)
    second = half_cauchy(rng) * (wide_b if is_wide else b)
    gain = _log_evidence(plane, first, second) - _log_evidence(plane, a * scales[i], b * scales[j])
    here = 1 + widening(a * scales[i], a, wide_a) * widening(b * scales[j], b, wide_b)
    there = 1 + widening(first, a, wide_a) * widening(second, b, wide_b)
    if rng.random() * there < math.exp(gain) * here:
        scales[i], scales[j] = first / a, second / b

    value = draw_coefficient(rng, s, h, i, _marginal(line, other, cross, b * scales[j]))
    amount = value - current(s, h, i)
    shift_entry(h, i, amount)
    risen = shift_members(s, h, amount, slope, line[2])
    slope, curvature = aim_at_entry(s, h, j)
    risen += redraw(rng, s, h, j, slope, curvature)
    if draws_active(rng, s, h, i):
        slope, curvature = aim_at_entry(s, h, i)
        join(s, h, i, slope, curvature, prior_precision(s, h, i))
    return risen
