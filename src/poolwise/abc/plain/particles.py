"""Simulations with their distances from the data, and keeping the nearest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poolwise.abc.verdict import overshoot
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import InputError


@dataclass(frozen=True)
class Particles:
    """Simulations with their distances."""

    values: Floats  # (simulation, parameter)
    gaps: Floats  # (simulation, summary): from the data's
    distances: Floats
    traits: Floats  # (simulation, trait): likewise, for what learned summaries may not show
    tie_breakers: Floats  # random numbers that settle ties, so that no round is favoured

    def __len__(self) -> int:
        return len(self.distances)

    def take(self, chosen: Ints | Bools | slice) -> "Particles":
        """Some of them."""
        return Particles(*(own[chosen] for own in vars(self).values()))

    def overshoot(self) -> float:
        """How far the data's summaries or traits lie past all of theirs."""
        gaps = np.hstack([self.gaps, self.traits])
        return overshoot(gaps, np.zeros(gaps.shape[1]))

    def nearest(self, count: int) -> "Particles":
        """In order of distance."""
        order = np.lexsort((self.tie_breakers, self.distances))[:count]
        return self.take(order[np.isfinite(self.distances[order])])


def joined(parts: Sequence[Particles]) -> Particles:
    """All of them, in order."""
    return Particles(
        *(np.concatenate(arrays) for arrays in zip(*(vars(p).values() for p in parts), strict=True))
    )


class Nearest:
    """The nearest `count` of all the particles that it is offered, in bounded memory."""

    def __init__(self, count: int) -> None:
        self._count = count
        self.edge = np.inf  # nothing farther can be among them
        self._held: list[Particles] = []

    def offer(self, particles: Particles) -> None:
        """Take more, and now and then drop those that cannot be among the nearest."""
        self._held.append(particles)
        if sum(map(len, self._held)) > 2 * self._count:
            self._held = [self.result()]
            self.edge = self._held[0].distances[-1]

    def result(self) -> Particles:
        """In order of distance."""
        nearest = joined(self._held).nearest(self._count)
        if not len(nearest):
            raise InputError("No simulation had a finite distance from the data.")
        return nearest


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling, in random order."""
    points = (rng.random() + np.arange(count)) / count * weights.sum()
    return rng.permutation(np.searchsorted(np.cumsum(weights), points).clip(0, len(weights) - 1))


@dataclass(frozen=True)
class Accepted:
    """What a sampler found, and what it spent."""

    method: str
    particles: Particles
    weights: Floats | None  # None: all equal
    used: int
    failed: int
    rounds: int
    problems: tuple[str, ...] = ()
