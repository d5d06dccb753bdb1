"""Draws from a density that can be evaluated, which may have several modes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from poolwise.abc.plain.joint_prior import JointPrior
from poolwise.abc.plain.particles import resample
from poolwise.abc.plain.proposal import Proposal
from poolwise.diagnostics.weights import effective_size
from poolwise.runtime.arrays import Floats

LogDensity = Callable[[Floats], Floats]  # of unbounded coordinates (parameter, point)

_POINTS, _STARTS, _SHAPING = 8000, 40_000, 2000
_TIGHTENINGS = 3
_LEAST_SIZE = 600  # the effective size that shapes the next proposal
_MOST_STEPS = 12
_MOST_SWEEPS = 60
_REFRESHED = 0.98


def weighted(
    space: JointPrior, target: LogDensity, proposal: Proposal, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Points from the proposal, and their log importance weights."""
    free = space.free(proposal.draw(space, rng, count))
    logs = target(free) - proposal.log_density(space, free)
    return free, np.where(np.isfinite(logs), logs, -1e300)


def adapted(
    space: JointPrior, target: LogDensity, proposal: Proposal, rng: np.random.Generator
) -> Proposal:
    """A proposal close to the target, by importance sampling with tempered weights."""
    start = proposal
    for _ in range(_MOST_STEPS):
        free, logs = weighted(space, target, proposal, _POINTS, rng)
        power = 1.0
        while effective_size(weights := softmax(power * logs)) < _LEAST_SIZE and power > 1e-9:
            power *= 0.7
        kept = resample(weights, _SHAPING, rng)
        proposal = Proposal.around(space, free[:, kept], np.ones(kept.size), start, rng)
        if power == 1:
            break
    return proposal


def sample(
    space: JointPrior, target: LogDensity, proposal: Proposal, count: int, rng: np.random.Generator
) -> tuple[Floats, int]:
    """The ends of `count` Metropolis chains, and how many of them took an independent step.

    They start from resampled points. Steps along the difference of two chains free those that
    hold a heavy point.
    """
    for _ in range(_TIGHTENINGS):
        points, logs = weighted(space, target, proposal, _STARTS, rng)
        some = proposal.centring.standard(space, points[:, resample(softmax(logs), _SHAPING, rng)])
        proposal = replace(proposal, mixture=proposal.mixture.tightened(some))
    points, logs = weighted(space, target, proposal, max(4 * count, _STARTS), rng)
    chosen = resample(softmax(logs), count, rng)
    free, logs, refreshed = points[:, chosen], logs[chosen], np.zeros(count, bool)
    for _ in range(_MOST_SWEEPS):
        new, new_logs = weighted(space, target, proposal, count, rng)
        taken = new_logs - logs > -rng.standard_exponential(count)
        free, logs = np.where(taken, new, free), np.where(taken, new_logs, logs)
        refreshed |= taken
        if refreshed.mean() > _REFRESHED:
            break
    heights = target(free)
    for size in np.geomspace(1, 1e-3, 10) / np.sqrt(len(free)):
        new = free + size * (free[:, rng.permutation(count)] - free[:, rng.permutation(count)])
        taken = (new_heights := target(new)) - heights > -rng.standard_exponential(count)
        free, heights = np.where(taken, new, free), np.where(taken, new_heights, heights)
    return free, int(refreshed.sum())
