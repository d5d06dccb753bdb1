"""A prior, a simulator and data, and running the simulator in batches."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from poolwise.abc.batches import SimulationCounter, Simulations, first, join, sizes
from poolwise.abc.calling import Named, Simulate, call, finite_only, real_array
from poolwise.abc.options import Branch, RunOptions
from poolwise.abc.plain.joint_prior import JointPrior, by_name
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError
from poolwise.runtime.executors import map_seeded
from poolwise.runtime.progress import Progress

if TYPE_CHECKING:  # predictions import this module, and need no sampler
    from poolwise.abc.plain.proposal import Proposal

Distance = Callable[[Floats, Floats], Any]

_BATCH_CELLS = 1 << 18
_FIRST_BUDGET = 100_000


def simulate_data(
    simulate: Simulate, parameters: Named, shape: tuple[int, ...], rng: np.random.Generator
) -> Floats:
    """Data sets (simulation, ...), each of the observed shape."""
    count = len(next(iter(parameters.values())))
    data = call(simulate, parameters, rng)
    found, wanted = ([size for size in own if size != 1] for own in (data.shape[1:], shape))
    if data.shape[:1] != (count,) or found != wanted:
        raise InputError(
            f"For {count:,} draws, the simulator must return an array of shape {(count, *shape)}, "
            f"one data set like the observed for each, not {data.shape}."
        )
    return data.reshape(count, *shape)


@dataclass(frozen=True)
class Problem:
    """What is to be inferred. Outputs are the user's summaries, or else the flattened data."""

    space: JointPrior
    simulate: Simulate
    observed: Floats
    summaries: Callable[[Floats], Any] | None = None
    distance: Distance | None = None
    batch: int | None = None

    def outputs(self, data: Floats) -> Floats:
        """(simulation, output). Values that were not observed are left out, or else are NaN."""
        if (missing := np.isnan(self.observed)).any():
            data = data[:, ~missing] if self.summaries is None else np.where(missing, np.nan, data)
        if self.summaries is None:
            return data.reshape(len(data), -1)
        with np.errstate(all="ignore"):
            outputs = real_array(self.summaries(data), "The result of summaries")
        if outputs.shape[:1] != data.shape[:1] or not outputs.size:
            raise InputError(
                f"summaries takes a batch of data sets and must give a row for each, but for shape "
                f"{data.shape} it gave {outputs.shape}. Reduce along axis=1."
            )
        return outputs.reshape(len(data), -1)

    def simulated(self, parameters: Named, rng: np.random.Generator) -> Floats:
        """The outputs of a batch."""
        return self.outputs(simulate_data(self.simulate, parameters, self.observed.shape, rng))

    @property
    def portable(self) -> "Problem":
        """What a worker needs."""
        return replace(self, distance=None)

    @functools.cached_property
    def target(self) -> Floats:
        """The observed data's outputs."""
        target = self.outputs(np.array([self.observed, self.observed]))[0]
        if not np.isfinite(target).all():
            place = int(np.argmin(np.isfinite(target))) + 1
            kind = "value" if self.summaries is None else "summary"
            raise InputError(f"Observed {kind} {place} is {target[place - 1]}. It must be finite.")
        return np.asarray(target)


def _simulate(
    problem: Problem, proposal: "Proposal | None", count: int, rng: np.random.Generator
) -> Simulations:
    space = problem.space
    with np.errstate(all="ignore"):
        values = proposal.draw(space, rng, count) if proposal else space.draw(rng, count)
    return finite_only(values, problem.simulated(by_name(space.sizes, space.rounded(values)), rng))


class DataRunner(SimulationCounter):
    """Simulates in batches."""

    def __init__(self, problem: Problem, options: RunOptions, progress: Progress) -> None:
        super().__init__(options, options.simulations or _FIRST_BUDGET, progress)
        self.problem = problem

    def batches(
        self, proposal: "Proposal | None", count: int, number: int
    ) -> Iterator[Simulations]:
        """Those that did not fail, among `count` for round `number`. No proposal: the prior."""
        problem, options = self.problem, self.options
        cells = problem.observed.size + len(problem.space.names)
        size = problem.batch or max(min(_BATCH_CELLS // cells, count // 8), 64)
        sent, asked = itertools.tee(sizes(count, size))
        task = functools.partial(_simulate, problem.portable, proposal)
        path = (Branch.SIMULATIONS, number)
        results = map_seeded(task, sent, seed=options.seed, path=path, executor=options.executor)
        with contextlib.closing(results):
            yield from self.counted(asked, results)

    def piloted(self, batches: Iterator[Simulations]) -> tuple[Simulations, Iterator[Simulations]]:
        """Enough simulations to learn summaries and scales from; and all the batches again."""
        wanted = np.clip((1 << 22) // self.problem.target.size, 500, 20_000)
        held = first(batches, wanted)
        if (total := sum(len(batch[1]) for batch in held)) < len(self.problem.space.names) + 2:
            raise InputError(
                f"Only {total:,} simulations were finite, of {self.used:,} so far: too few for "
                "the parameters. Narrow the priors to where the simulator works, or simulate more."
            )
        return join(held), itertools.chain(held, batches)
