"""Batches of simulations: cutting a budget into them, counting them, and holding the first few."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from poolwise.abc import store
from poolwise.abc.options import RunOptions
from poolwise.runtime.arrays import Floats
from poolwise.runtime.progress import Progress

# Of those that did not fail: parameters (parameter, simulation) and results (simulation, result).
Simulations = tuple[Floats, Floats]
Extended = TypeVar("Extended", bound=tuple[Floats, ...])  # one that begins like a `Simulations`


def sizes(count: int, most: int) -> Iterator[int]:
    """The sizes of batches that make up `count`."""
    return (min(most, count - done) for done in range(0, count, most))


def first(batches: Iterator[Extended], wanted: int) -> list[Extended]:
    """The fewest batches that hold so many simulations, or else all."""
    held, total = [], 0
    for batch in batches:
        held.append(batch)
        if (total := total + len(batch[1])) >= wanted:
            break
    return held


def join(batches: Sequence[tuple[Floats, ...]]) -> Simulations:
    """Several batches as one."""
    return np.hstack([batch[0] for batch in batches]), np.vstack([batch[1] for batch in batches])


class SimulationCounter:
    """Counts the simulations that were asked for and those that failed, across interruptions."""

    def __init__(self, options: RunOptions, budget: int, progress: Progress) -> None:
        self.options, self.budget, self.progress = options, budget, progress
        self.used: int = 0
        self.failed: int = 0

    def resumed(self, *settings: Any) -> Any:
        """The state in the checkpoint, if any. `settings` are what must not have changed."""
        options = self.options
        self._run = {"model": options.model, "seed": options.seed}
        self._run["options"] = repr((options.simulations, *settings))
        if not (options.checkpoint and options.checkpoint.exists()):
            return None
        state, self.used, self.failed, self.budget = store.load(options.checkpoint, self._run)
        return state

    def save(self, state: Any) -> None:
        """Write the checkpoint, if there is one."""
        if path := self.options.checkpoint:
            store.save(path, self._run, (state, self.used, self.failed, self.budget))

    def counted(self, asked: Iterable[int], batches: Iterator[Extended]) -> Iterator[Extended]:
        """The next of the `batches`, one for each size that was asked for."""
        for size, batch in zip(asked, batches, strict=False):
            self.used += size
            self.failed += size - len(batch[1])
            self.progress.update("Simulating", self.used, self.budget)
            yield batch
