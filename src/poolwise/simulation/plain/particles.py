"""Accepted simulations, and how they become draws with a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from poolwise.model.draws import Draws, Verdict
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import InputError
from poolwise.simulation.calling import MOST_OVERSHOOT, overshoot
from poolwise.simulation.plain.adjustment import adjust
from poolwise.simulation.plain.space import Space

_LEAST_SIZE = 200
_LEAST_TO_JUDGE = 30  # particles, to say that the data lie outside them
_MOST_EXPLAINED = 0.25


@dataclass(frozen=True)
class Particles:
    """Simulations with their distances."""

    values: Floats  # (simulation, parameter)
    gaps: Floats  # (simulation, summary): from the data's
    distances: Floats

    def __len__(self) -> int:
        return len(self.distances)

    def take(self, chosen: Ints | Bools | slice) -> "Particles":
        """Some of them."""
        return Particles(self.values[chosen], self.gaps[chosen], self.distances[chosen])

    def overshoot(self) -> float:
        """How far the data's summaries lie past all of theirs."""
        return overshoot(self.gaps, np.zeros(self.gaps.shape[1]))

    def nearest(self, count: int) -> "Particles":
        """In order of distance; among equals, the earlier first."""
        order = np.argsort(self.distances, kind="stable")[:count]
        return self.take(order[np.isfinite(self.distances[order])])


def joined(parts: Sequence[Particles]) -> Particles:
    """All of them, in order."""
    return Particles(
        *(np.concatenate(arrays) for arrays in zip(*(vars(p).values() for p in parts), strict=True))
    )


class Nearest:
    """The nearest `count` of all the particles that it is offered, in bounded memory."""

    def __init__(self, count: int) -> None:
        self._count, self._edge = count, np.inf
        self._held: list[Particles] = []

    def offer(self, particles: Particles) -> None:
        """Keep those that may be among the nearest."""
        self._held.append(particles.take(particles.distances < self._edge))
        if sum(map(len, self._held)) > 2 * self._count:
            self._held = [self.result()]
            self._edge = self._held[0].distances[-1]

    def result(self) -> Particles:
        """In order of distance."""
        nearest = joined(self._held).nearest(self._count)
        if not len(nearest):
            raise InputError("No simulation had a finite distance from the data.")
        return nearest


def effective_size(weights: Floats) -> float:
    """How many equally weighted particles these are worth."""
    return float(weights.sum() ** 2 / (weights @ weights))


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling, in random order."""
    points = (rng.random() + np.arange(count)) / count * weights.sum()
    return rng.permutation(np.searchsorted(np.cumsum(weights), points).clip(0, len(weights) - 1))


@dataclass(frozen=True)
class Result:
    """What a sampler found, and what it spent."""

    method: str
    particles: Particles
    weights: Floats | None  # None: all equal
    used: int
    failed: int
    rounds: int
    problems: tuple[str, ...] = ()


def _problems(result: Result, size: float, unadjusted: float) -> Iterator[str]:
    yield from result.problems
    if len(result.particles) >= _LEAST_TO_JUDGE and result.particles.overshoot() > MOST_OVERSHOOT:
        yield (
            "The data lie outside what the simulator produced. Check the data, the priors, and "
            "that the simulator adds noise."
        )
    if size < _LEAST_SIZE:
        yield (
            f"The budget was too small: the draws are worth {size:,.0f}, where {_LEAST_SIZE} are "
            "wanted. Simulate more, or accept more."
        )
    if unadjusted > _MOST_EXPLAINED:
        yield (
            f"The threshold is too wide: it accounts for {unadjusted:.0%} of a parameter's "
            "variance. Narrow it and simulate more."
        )


def conclude(
    space: Space, result: Result, adjusting: bool, rng: np.random.Generator
) -> tuple[Draws, Verdict]:
    """Adjust the particles if that is wanted and safe, and make them one chain of equal weights."""
    particles, count = result.particles, len(result.particles)
    weights = np.ones(count) if result.weights is None else result.weights
    size = effective_size(weights)
    found = adjust(space.free(particles.values.T).T, particles.gaps, weights)
    adjusted = adjusting and found.refusal is None
    values = space.values(found.free.T).T if adjusted else particles.values
    # Resampling to four times as many loses almost nothing of what the weights hold.
    chosen = rng.permutation(count) if result.weights is None else resample(weights, 4 * count, rng)
    threshold = float(particles.distances.max())
    failures = f" {result.failed:,} simulations failed and were rejected." * bool(result.failed)
    adjustment = f" No regression adjustment was made: {found.refusal}." * adjusting
    statement = (
        f"Approximate, by {result.method}: {count:,} of {result.used:,} simulations were accepted "
        f"({100 * count / result.used:.2g}%), within distance {threshold:.3g}. The effective size "
        f"is {size:,.0f}.{failures}"
        + (" Draws are regression-adjusted." if adjusted else adjustment)
    )
    facts = {
        "simulations": result.used,
        "failed": result.failed,
        "rounds": result.rounds,
        "accepted": count,
        "acceptance": count / result.used,
        "threshold": threshold,
        "effective_size": size,
        "adjusted": adjusted,
    }
    problems = tuple(_problems(result, size, 0 if adjusted else found.explained))
    draws = Draws(tuple(space.names), np.ascontiguousarray(values[chosen][None]))
    return draws, Verdict(not problems, statement, problems, facts)
