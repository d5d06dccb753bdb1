"""Rejection ABC: draw from the prior, and keep what lands near the data."""

from collections.abc import Iterable

import numpy as np

from poolwise.abc.batches import Simulations
from poolwise.abc.options import Branch
from poolwise.abc.plain.metric import Metric
from poolwise.abc.plain.particles import Particles, joined
from poolwise.abc.plain.problem import DataRunner, Problem
from poolwise.abc.plain.reporting import Conclusion, Reporter
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError
from poolwise.runtime.seeds import stream

_MOST_CELLS = 20_000_000  # of what is kept: 160 MB


def _most_kept(problem: Problem) -> int:
    return _MOST_CELLS // (len(problem.space.names) + problem.target.size + 1)


def _within(problem: Problem, batches: Iterable[Simulations], threshold: Floats) -> Particles:
    """With a threshold for each summary, the distance is the largest gap in those units."""
    each = threshold.ndim > 0
    metric = Metric(threshold if each else np.ones(problem.target.size))
    kept, count, closest = [], 0, np.inf
    for values, outputs in batches:
        gaps, distances = metric.measure(problem, outputs)
        distances = np.abs(gaps).max(axis=1) if each else distances
        closest = distances.min(initial=closest)
        near = np.flatnonzero(distances <= (1 if each else threshold))
        if near.size:
            no_traits, tie_breakers = np.empty((near.size, 0)), np.zeros(near.size)
            kept.append(
                Particles(values.T[near], gaps[near], distances[near], no_traits, tie_breakers)
            )
        if (count := count + len(near)) > _most_kept(problem):
            raise InputError(
                f"The threshold accepts more than the {_most_kept(problem):,} simulations that can "
                "be kept. Narrow it, or simulate less."
            )
    if not kept:
        units = " thresholds" if each else ""
        raise InputError(
            f"No simulation came within the threshold: the nearest was {closest:.3g}{units} away. "
            "Widen it, simulate more, or use keep=. The data may lie outside what the simulator "
            "can produce."
        )
    return joined(kept)


def reject(runner: DataRunner, threshold: Floats | None, keep: int, adjust: bool) -> Conclusion:
    """Accept what is within the threshold, or if there is none, the nearest `keep`."""
    problem = runner.problem
    if threshold is None and keep > _most_kept(problem):
        raise InputError(f"At most {_most_kept(problem):,} simulations can be kept, not {keep:,}.")
    pilot, batches = runner.piloted(runner.batches(None, runner.budget, 0))
    if threshold is not None:
        particles = _within(problem, batches, threshold)
    else:
        # The last region holds at least four times the share that is kept.
        finite = runner.budget * (1 - runner.failed / runner.used)
        metric = Metric.learned(problem, pilot, int(np.log2(finite / keep)) - 2)
        rng = stream(runner.options.seed, Branch.PROPOSALS)
        particles = metric.nearest(problem, batches, keep, rng)
    return Reporter(runner, particles, 1).particles(None, adjust, [])
