"""Simulations with their distances from the data, and keeping the nearest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poolwise.abc.verdict import overshoot
from poolwise.runtime.arrays import Bools, Floats, Ints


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


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling, in random order."""
    points = (rng.random() + np.arange(count)) / count * weights.sum()
    return rng.permutation(np.searchsorted(np.cumsum(weights), points).clip(0, len(weights) - 1))
