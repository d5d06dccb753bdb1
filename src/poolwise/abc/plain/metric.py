"""How far a simulation is from the data: summaries, learned if need be, scales and a distance."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from poolwise.abc.batches import Simulations
from poolwise.abc.calling import real_array
from poolwise.abc.plain.particles import Particles, joined
from poolwise.abc.plain.problem import Problem
from poolwise.abc.plain.summaries import ROUNDING, SummaryRegression, spread_of
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError

_LEAST_TO_REFIT = 1000  # simulations, to learn again from the nearer half of the same ones
_LEAST_TO_LEARN = 100


def _lengths(gaps: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", gaps, gaps)))


@dataclass(frozen=True)
class Metric:
    """Outputs are divided by `scale`, or if there are stages, summarised by the last of them.

    A regression can fold back outside the region that it was learned in, so that far data seem to
    match. So the regions are nested (Prangle 2017): each stage is learned from, and applies to,
    only what lies within the reach of all earlier ones. The rest is infinitely far.
    """

    scale: Floats
    stages: tuple[SummaryRegression, ...] = ()

    @classmethod
    def learned(cls, problem: Problem, pilot: Simulations, halvings: int = 1) -> "Metric":
        """Scale the summaries to equal spread. Learn them, if none are given and data are long.

        Only data near the observed need to be told apart well, so they are learned again from the
        nearer half, up to `halvings` times.
        """
        values, outputs = pilot
        if problem.distance is not None:
            return cls(np.ones(outputs.shape[1]))
        if problem.summaries is not None or outputs.shape[1] <= len(values):
            return cls(spread_of(outputs))
        metric = cls(np.zeros(0), (SummaryRegression.learned(problem, values, outputs),))
        for _ in range(halvings):
            if len(outputs) >= _LEAST_TO_REFIT:
                metric, (values, outputs) = metric._narrowed(problem, (values, outputs))
        return metric

    def relearned(self, problem: Problem, pilot: Simulations) -> "Metric":
        """For a later round's simulations."""
        return self._narrowed(problem, pilot)[0] if self.stages else self.learned(problem, pilot)

    def _narrowed(self, problem: Problem, pilot: Simulations) -> tuple["Metric", Simulations]:
        values, outputs = pilot
        distances = self.measure(problem, outputs)[1]
        reach = min(np.median(distances), distances[np.isfinite(distances)].max(initial=0))
        near = distances <= reach + ROUNDING
        if near.sum() < _LEAST_TO_LEARN or not reach:
            return self, pilot
        nearer = values[:, near], outputs[near]
        last = replace(self.stages[-1], reach=float(reach + ROUNDING))
        stages = *self.stages[:-1], last, SummaryRegression.learned(problem, *nearer)
        return replace(self, stages=stages), nearer

    def measure(
        self, problem: Problem, outputs: Floats, within: float = np.inf
    ) -> tuple[Floats, Floats]:
        """Each simulation's summaries less the data's, and its distance; NaN counts as far.

        Distances beyond `within` may be understated.
        """
        if not self.stages:
            gaps = (outputs - problem.target) / self.scale
            given = problem.distance is not None and len(outputs)
            return gaps, _given_distances(problem, outputs) if given else _lengths(gaps)
        gaps = self.stages[-1].gaps(outputs)
        distances = _lengths(gaps)
        for stage in reversed(self.stages[:-1]):
            near = np.flatnonzero(np.isfinite(distances) & (distances <= within))
            distances[near[_lengths(stage.gaps(outputs[near])) > stage.reach]] = np.inf
        return gaps, distances

    def nearest(
        self,
        problem: Problem,
        batches: Iterable[Simulations],
        count: int,
        rng: np.random.Generator,
        *held: Particles,
    ) -> Particles:
        """So many of the simulations and the `held` particles, in order and in bounded memory."""
        kept, edge = list(held), np.inf
        for values, outputs in batches:
            gaps, distances = self.measure(problem, outputs, edge)
            near = np.flatnonzero(np.isfinite(distances) & (distances <= edge))
            traits = np.empty((near.size, 0))
            if self.stages:
                found = self.stages[-1].traits(np.vstack([problem.target, outputs[near]]))
                traits = np.where(np.abs(found[1:] - found[0]) < ROUNDING, 0, found[1:] - found[0])
            ties = rng.random(near.size)
            kept.append(Particles(values.T[near], gaps[near], distances[near], traits, ties))
            if sum(map(len, kept)) > 2 * count:
                kept = [joined(kept).nearest(count)]
                edge = kept[0].distances[-1]
        if not sum(map(len, kept)):
            raise InputError("No simulation had a finite distance from the data.")
        return joined(kept).nearest(count)


def _given_distances(problem: Problem, outputs: Floats) -> Floats:
    assert problem.distance is not None
    distances = real_array(
        problem.distance(outputs, problem.target.copy()), "The result of distance"
    )
    if distances.shape != (len(outputs),):
        raise InputError(
            f"distance must give one number for each of {len(outputs):,} simulations, not an "
            f"array of shape {distances.shape}."
        )
    return np.where(np.isnan(distances), np.inf, distances)
