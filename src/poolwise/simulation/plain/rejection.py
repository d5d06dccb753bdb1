"""Rejection ABC: draw from the prior, and keep what lands near the data."""

import itertools
from collections.abc import Iterable

import numpy as np

from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError
from poolwise.simulation.plain.metric import Metric
from poolwise.simulation.plain.particles import Nearest, Particles, Result, joined
from poolwise.simulation.plain.problem import Batch, Problem, Runner

_MOST_CELLS = 20_000_000  # of what is kept: 160 MB


def _most_kept(problem: Problem) -> int:
    return _MOST_CELLS // (len(problem.space.names) + problem.target.size + 1)


def _within(problem: Problem, batches: Iterable[Batch], threshold: Floats) -> Particles:
    """With a threshold for each summary, the distance is the largest gap in those units."""
    each = threshold.ndim > 0
    metric = Metric.unscaled(threshold if each else np.ones(problem.target.size))
    kept, count, closest = [], 0, np.inf
    for values, outputs in batches:
        gaps, distances = metric.measure(problem, outputs)
        distances = np.abs(gaps).max(axis=1) if each else distances
        closest = distances.min(initial=closest)
        near = Particles(values.T, gaps, distances).take(distances <= (1 if each else threshold))
        kept += [near] if len(near) else []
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


def reject(
    problem: Problem, runner: Runner, simulations: int, threshold: Floats | None, keep: int
) -> Result:
    """Accept what is within the threshold, or if there is none, the nearest `keep`."""
    if threshold is None and keep > _most_kept(problem):
        raise InputError(f"At most {_most_kept(problem):,} simulations can be kept, not {keep:,}.")
    rest = runner.batches(problem.space, simulations, 0)
    pilot = runner.pilot(rest)
    batches = itertools.chain([pilot], rest)
    if threshold is not None:
        particles = _within(problem, batches, threshold)
    else:
        metric, nearest = Metric.learned(problem, pilot), Nearest(keep)
        for values, outputs in batches:
            nearest.offer(Particles(values.T, *metric.measure(problem, outputs)))
        particles = nearest.result()
    return Result("rejection", particles, None, runner.used, runner.failed, 1)
