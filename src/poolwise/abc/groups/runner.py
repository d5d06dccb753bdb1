"""Running the groups' simulators for one round."""

import contextlib
import itertools
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from poolwise.abc.batches import SimulationCounter, first, join, sizes
from poolwise.abc.calling import succeeded
from poolwise.abc.groups.failures import study_failures
from poolwise.abc.groups.hierarchy import Group, Normals, Simulator
from poolwise.abc.groups.selection import Pilot
from poolwise.abc.options import Branch, RunOptions
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError
from poolwise.runtime.executors import map_seeded
from poolwise.runtime.progress import Progress

_BATCH_CELLS = 1 << 17
_HELD_CELLS = 1 << 23
_HELD_PER_ROW = 2000
_MOST_TOP_UPS = 30  # each as large as the round
_TOP_UPS_END = 0.5  # when this share of the budget is spent

# Standardised parameters (parameter, simulation), their responses, and the parameters that failed.
Attempts = tuple[Floats, Floats, Floats]


@dataclass(frozen=True)
class Round:
    """So many simulations of each group, from its proposal."""

    number: int
    proposal: Normals
    count: int
    last: bool = False


@dataclass(frozen=True)
class _Task:
    simulate: Simulator
    mean: Floats
    root: Floats
    size: int


def _simulate(task: _Task, rng: np.random.Generator) -> Attempts:
    standard = rng.standard_normal((task.mean.size, task.size))
    if not task.size:
        return standard, standard.T, standard
    # einsum, since a worker's matrix products may depend on its number of threads
    responses = task.simulate(task.mean + np.einsum("ab,bn->na", task.root, standard), rng)
    valid = succeeded(responses)
    if valid.all():
        return standard, responses, standard[:, :0]
    return standard[:, valid], responses[valid], standard[:, ~valid]


class GroupRunner(SimulationCounter):
    """Simulates groups in batches."""

    def __init__(self, groups: Sequence[Group], options: RunOptions, progress: Progress) -> None:
        super().__init__(options.simulations, progress)
        self._groups, self._options = groups, options

    def _sizes(self, index: int, count: int) -> Iterator[int]:
        return sizes(count, max(_BATCH_CELLS // self._groups[index].observed.size, 64))

    def _batches(
        self, plan: Round, indices: Sequence[int], done: int, *path: int
    ) -> Generator[Attempts, None, None]:
        """A batch's stream goes by its place, so groups that are `done` leave empty batches."""
        mean, roots = plan.proposal.mean, plan.proposal.root
        tasks = (
            _Task(self._groups[index].simulate, mean[index], roots[index], size * (place >= done))
            for place, index in enumerate(indices)
            for size in self._sizes(index, plan.count)
        )
        path, options = (Branch.SIMULATIONS, plan.number, *path), self._options
        return map_seeded(_simulate, tasks, seed=options.seed, path=path, executor=options.executor)

    def _top_up(self, plan: Round, index: int, attempt: int) -> Iterator[Attempts]:
        with contextlib.closing(self._batches(plan, [index], 0, index, attempt)) as batches:
            yield from self.counted(self._sizes(index, plan.count), batches)

    def _hold(self, plan: Round, index: int, batches: Iterator[Attempts]) -> Pilot:
        """As many batches as summaries need to be learned from, and memory allows."""
        group, dimension = self._groups[index], plan.proposal.mean.shape[1]
        rows = group.observed.size
        held = first(batches, min(_HELD_PER_ROW * max(rows, 10), max(_HELD_CELLS // rows, 200)))
        wanted = min(10 * (dimension + 1), plan.count, 200)
        for attempt in range(0 if plan.last else _MOST_TOP_UPS):
            spent = self.used + plan.count > _TOP_UPS_END * self._options.simulations
            if spent or sum(len(batch[1]) for batch in held) >= wanted:
                break
            held += self._top_up(plan, index, attempt)
        (parameters, responses), failed = join(held), np.hstack([batch[2] for batch in held])
        if (finite := len(responses)) < 3 * dimension + 6:
            some = f"Only {finite:,}" if finite else "None"
            raise InputError(
                f"{some} of {finite + failed.shape[1]:,} simulations of group {group.label!r} gave "
                "finite values in every row, and more are needed to learn from. Check the "
                "simulator on that group's rows, or narrow the priors to where it works."
            )
        return Pilot(group, parameters, responses, study_failures(parameters, failed))

    def simulate(
        self, plan: Round, indices: Sequence[int], done: int = 0
    ) -> Iterator[tuple[Pilot, Iterator[Attempts]]]:
        """For each group but the first `done`: its first simulations, and its later batches."""
        skipped = sum(1 for index in indices[:done] for _ in self._sizes(index, plan.count))
        with contextlib.closing(self._batches(plan, indices, done)) as every:
            wanted = itertools.islice(every, skipped, None)
            for index in indices[done:]:
                batches = self.counted(self._sizes(index, plan.count), wanted)
                yield self._hold(plan, index, batches), batches
                for _ in batches:
                    pass
