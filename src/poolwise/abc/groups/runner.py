"""Running the groups' simulators for one round."""

import contextlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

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
from poolwise.runtime.seeds import stream

_BATCH_CELLS = 1 << 17
_HELD_CELLS = 1 << 23
_HELD_PER_ROW = 2000
_MOST_TOP_UPS = 30  # each as large as the round
_TOP_UPS_END = 0.5  # when this share of the budget is spent

# Standardised parameters (parameter, simulation), their responses, and the parameters that failed.
Attempts = tuple[Floats, Floats, Floats]


@dataclass(frozen=True)
class Round:
    """So many simulations of some groups, each from its proposal."""

    number: int
    proposal: Normals
    counts: Mapping[int, int]  # by group
    last: bool = False


@dataclass(frozen=True)
class _Task:
    simulate: Simulator
    mean: Floats
    root: Floats
    size: int
    key: tuple[int, ...]  # of its random stream, which no other group's batches affect


def _simulate(task: _Task, _: object) -> Attempts:
    rng = stream(*task.key)
    standard = rng.standard_normal((task.mean.size, task.size))
    # einsum, since a worker's matrix products may depend on its number of threads
    responses = task.simulate(task.mean + np.einsum("ab,bn->na", task.root, standard), rng)
    valid = succeeded(responses)
    if valid.all():
        return standard, responses, standard[:, :0]
    return standard[:, valid], responses[valid], standard[:, ~valid]


class GroupRunner(SimulationCounter):
    """Simulates groups in batches."""

    def __init__(
        self, groups: Sequence[Group], options: RunOptions, budget: int, progress: Progress
    ) -> None:
        super().__init__(options, budget, progress)
        self._groups = groups

    def _sizes(self, plan: Round, index: int) -> Iterator[int]:
        return sizes(plan.counts[index], max(_BATCH_CELLS // self._groups[index].observed.size, 64))

    def _batches(self, plan: Round, *attempt: int) -> Generator[Attempts, None, None]:
        mean, roots, options = plan.proposal.mean, plan.proposal.root, self.options
        key = options.seed, Branch.SIMULATIONS, plan.number
        tasks = (
            _Task(self._groups[at].simulate, mean[at], roots[at], size, (*key, at, batch, *attempt))
            for at in plan.counts
            for batch, size in enumerate(self._sizes(plan, at))
        )
        return map_seeded(_simulate, tasks, seed=options.seed, executor=options.executor)

    def _hold(self, plan: Round, index: int, batches: Iterator[Attempts]) -> Pilot:
        """As many batches as summaries need to be learned from, and memory allows."""
        group, dimension = self._groups[index], plan.proposal.mean.shape[1]
        rows = group.observed.size
        held = first(batches, min(_HELD_PER_ROW * max(rows, 10), max(_HELD_CELLS // rows, 200)))
        wanted = min(10 * (dimension + 1), plan.counts[index], 200)
        for attempt in range(0 if plan.last else _MOST_TOP_UPS):
            spent = self.used + plan.counts[index] > _TOP_UPS_END * self.budget
            if spent or sum(len(batch[1]) for batch in held) >= wanted:
                break
            again = replace(plan, counts={index: plan.counts[index]})
            held += self.counted(self._sizes(plan, index), self._batches(again, attempt))
        (parameters, responses), failed = join(held), np.hstack([batch[2] for batch in held])
        if (finite := len(responses)) < 3 * dimension + 6:
            some = f"Only {finite:,}" if finite else "None"
            raise InputError(
                f"{some} of {finite + failed.shape[1]:,} simulations of group {group.label!r} gave "
                "finite values in every row, and more are needed to learn from. Check the "
                "simulator on that group's rows, or narrow the priors to where it works."
            )
        return Pilot(group, parameters, responses, *study_failures(parameters, failed))

    def simulate(self, plan: Round) -> Iterator[tuple[int, Pilot, Iterator[Attempts]]]:
        """For each group: its place, its first simulations, and its later batches."""
        with contextlib.closing(self._batches(plan)) as every:
            for index in plan.counts:
                batches = self.counted(self._sizes(plan, index), every)
                yield index, self._hold(plan, index, batches), batches
                for _ in batches:
                    pass
