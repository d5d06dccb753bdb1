"""A set of chains: their state, what they share, and running them on threads."""

import functools
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np

from poolwise.jit.structs import packed
from poolwise.mcmc.kernels.covariances import move_covariance
from poolwise.mcmc.kernels.jumps import jump
from poolwise.mcmc.kernels.shrinkage import shrink
from poolwise.mcmc.kernels.state import (
    SWEEPS,
    Block,
    CovarianceMove,
    Jumps,
    Move,
    Record,
    Sampler,
    SweepOptions,
    Tilt,
)
from poolwise.mcmc.planning.allocation import new_chain, new_work
from poolwise.mcmc.planning.blocks import SMALL_FILL, BlockPlan, Planner
from poolwise.mcmc.planning.data import Data
from poolwise.mcmc.planning.layout import Layout
from poolwise.mcmc.planning.likelihood import RowLikelihood
from poolwise.mcmc.planning.prior_tables import prior_tables
from poolwise.mcmc.planning.shrinkage import correlated_pairs, new_shrinkage, own_copy, with_scales
from poolwise.mcmc.planning.spectra import with_spectrum
from poolwise.mcmc.planning.subsets import new_blocks, new_subset
from poolwise.mcmc.planning.surrogate import Surrogate
from poolwise.mcmc.running.compiled import Compiled, Kernel
from poolwise.model.frames import Assigned
from poolwise.runtime.arrays import Floats
from poolwise.runtime.progress import Progress
from poolwise.runtime.seeds import stream
from poolwise.runtime.threads import Workers

NOTHING = np.zeros((0, 0))
# Seconds of work that are worth handing to threads, and that are too long to ignore Ctrl-C for.
_WORTH_THREADS, _WORTH_WATCHING = 0.002, 0.03
_ROW_SECONDS = 2e-8  # a first guess at what a step costs


@dataclass(frozen=True)
class Schedule:
    """What each sweep does."""

    moves: Sequence[Sequence[Move]]  # for each block
    options: SweepOptions
    covariance_moves: Mapping[int, CovarianceMove] = field(default_factory=dict)  # by block
    jumps: Sequence[Jumps] = ()


class Chains:
    """Chains that share their blocks, surrogate and schedule. Each has its own random stream.

    They meet only between runs, so the draws do not depend on the number of threads.
    """

    def __init__(
        self,
        layout: Layout,
        priors: Mapping[str, Assigned],
        count: int,
        seed: int,
        workers: Workers,
        progress: Progress,
    ) -> None:
        self.layout = layout
        self.priors = packed(prior_tables(layout, layout.priors))
        self.has_given_coefficient_priors = any(
            not priors[name].default for name in layout.model.coefficient_names if name in priors
        )
        self.data = Data(layout)
        self.generators = [stream(seed, chain) for chain in range(count)]
        self.states = [packed(new_chain(self.data, self.priors)) for _ in range(count)]
        self._workers, self._progress = workers, progress
        self._compiled = Compiled(layout, self.generators[0], workers.count, progress)
        self.likelihood = RowLikelihood(self.data)
        self._step_seconds = _ROW_SECONDS * layout.model.size * (1 + layout.fixed)
        self._whole = packed(
            new_subset(self.data, self.priors, layout.components, np.arange(layout.fixed))
        )
        pairs = correlated_pairs(layout.model)
        self._shrinkages = [
            (new_shrinkage(self.data, self.priors, pairs),) if layout.horseshoes else ()
            for _ in self.states
        ]
        self._planner, self._fill = Planner(layout), float(SMALL_FILL)
        self._use_plans(self._planner.plan())

    def __len__(self) -> int:
        return len(self.states)

    def _use_plans(self, plans: list[BlockPlan]) -> None:
        self.plans = plans = with_scales(self.layout, plans)
        self._blocks = new_blocks(self.data, self.priors, plans)
        self._works = [packed(new_work(self.data, plans)) for _ in self.states]

    def replan(self, fill: float) -> bool:
        """Take larger blocks, if this much fill allows any. Returns whether it did."""
        if fill < 2 * self._fill:
            return False
        self._fill = fill
        plans = self._planner.plan(fill)
        if [plan.nodes.size for plan in plans] == [plan.nodes.size for plan in self.plans]:
            return False
        self._use_plans(plans)
        self._complete_blocks()
        self.attach()
        return True

    def use_surrogate(
        self, surrogate: Surrogate, count: int | None = None, tilts: Sequence[Tilt] = ()
    ) -> None:
        """Change the surrogate, for all chains or for the first few."""
        self.surrogate, self._tilts = surrogate, tuple(map(packed, tilts))
        self._complete_blocks()
        self.attach(count)

    def _complete_blocks(self) -> None:
        self._blocks = list(map(self.surrogate.complete, self._blocks, self.plans))
        self._blocks = [
            with_spectrum(self.layout, self.priors, block, plan, self.states[0])
            for block, plan in zip(self._blocks, self.plans, strict=True)
        ]
        for work in self._works:
            for factor, block in zip(work.factors, self._blocks, strict=True):
                factor.panels[:] = block.panels[0]  # sweeps renew only the rows that they change
                factor.memory[:] = np.nan

    def attach(self, count: int | None = None) -> None:
        """Compute afresh from the rows all that follows from the chains' coefficients."""
        for state in self.states[:count]:
            self.surrogate.attach(state)

    def _samplers(self, schedule: Schedule, records: Sequence[Record]) -> list[Sampler]:
        address, parts = self._compiled.address, zip(self._blocks, schedule.moves, strict=True)
        blocks = [block._replace(moves=tuple(moves)) for block, moves in parts]
        for at, move in schedule.covariance_moves.items():
            blocks[at] = blocks[at]._replace(
                covariance_moves=(move._replace(kernel=address(move_covariance)),)
            )
        narrowed = np.flatnonzero([plan.is_narrowed for plan in self.plans])
        shared = {x.number: packed(x) for x in blocks if not self.plans[x.number].is_narrowed}
        sampler = functools.partial(
            Sampler,
            priors=self.priors,
            likelihood=self.likelihood.packed,
            grams=tuple(self.surrogate.grams),
            tilts=self._tilts,
            whole=self._whole,
            options=packed(schedule.options),
            jumps=tuple(own._replace(kernel=address(jump)) for own in schedule.jumps),
            stop=self._workers.stop,
        )
        each = zip(self.states, self._works, self._shrinkages, records, strict=False)
        return [
            packed(
                sampler(
                    blocks=tuple(shared.get(x.number) or own_copy(x) for x in blocks),
                    chain=chain,
                    work=work,
                    shrinkage=tuple(
                        x._replace(kernel=address(shrink), narrowed=narrowed) for x in own
                    ),
                    record=record,
                )
            )
            for chain, work, own, record in each
        ]

    def _callbacks(self, schedule: Schedule) -> dict[Kernel, Sequence[object]]:
        """The kernels that few models need, with examples of their further arguments."""
        callbacks: dict[Kernel, Sequence[object]] = {}
        if self.layout.horseshoes:
            callbacks[shrink] = ()
        if self.layout.large_covariances:
            callbacks[move_covariance] = [packed(self._blocks[0])]
        if schedule.jumps:
            callbacks[jump] = [packed(schedule.jumps[0])]
        return callbacks

    def run(self, schedule: Schedule, records: Sequence[Record], stage: str) -> None:
        """Sweep the first chains, one for each record, until their records are full."""
        self._compiled.prepare(
            self._callbacks(schedule), lambda: self._samplers(schedule, records)[0]
        )
        samplers = self._samplers(schedule, records)
        before = self.tally(SWEEPS) - len(records) * records[0].earlier
        total = len(records) * (records[0].earlier + len(records[0].trace))
        steps = len(records) * len(records[0].trace) * (1 + sum(map(len, schedule.moves)))

        def run_chain(chain: int) -> float:
            start = time.perf_counter()
            self._compiled.sweep(self.generators[chain], samplers[chain])
            return time.perf_counter() - start

        brief = _WORTH_THREADS if self._workers.count > 1 else _WORTH_WATCHING
        if steps * self._step_seconds < brief:
            spent = [run_chain(chain) for chain in range(len(records))]
        else:
            spent = self._workers.map(
                run_chain,
                range(len(records)),
                lambda _: self._progress.update(stage, self.tally(SWEEPS) - before, total),
            )
        self._step_seconds = sum(spent) / steps

    def explore(
        self, schedule: Schedule, sweeps: int, count: int | None = None, tries: Floats | None = None
    ) -> Floats:
        """Run without keeping group effects. Returns (chain, sweep, beta and then hypers).

        `tries` is room for each chain's `Record.tries`.
        """
        trace = np.zeros((count or len(self), sweeps, self.layout.fixed + self.layout.hypers))
        before = [state.squares.copy() for state in self.states]
        for state in self.states:
            state.moments[:] = 0
        for factor in (factor for work in self._works for factor in work.factors):
            factor.noises[:] = 0
        rooms = zip(trace, repeat(NOTHING) if tries is None else tries, strict=False)
        records = [Record(own, 0, 1, NOTHING, NOTHING, room) for own, room in rooms]
        self.run(schedule, records, "Warming up")
        for state, squares in zip(self.states, before, strict=True):
            if self.layout.scaling_hypers and np.any(abs(state.squares) < 1e-4 * abs(squares)):
                self.surrogate.attach(state)  # updates have cancelled away its leading digits
        return trace

    def trunk_noises(self) -> Iterator[tuple[Block, Floats]]:
        """Each block, and all chains' `Cholesky.noises` over the last `explore`."""
        for block in self._blocks:
            yield block, np.sum([work.factors[block.number].noises for work in self._works], axis=0)

    def log_mass(self) -> float:
        """Laplace's estimate for the first chain's mode, after a run `at_mode`.

        It is a density in the hypers' logarithms. Each coefficient's width comes from one block.
        """
        work, widths = self._works[0], np.ones(self.layout.coefficients)
        for plan, factor in zip(self.plans, work.factors, strict=True):
            order = np.concatenate([plan.nodes, plan.trunk])
            widths[order] = factor.roots[: order.size]
        return float(work.log_joint[0] + np.log(widths).sum() + np.log(self.states[0].hypers).sum())

    def tally(self, which: int) -> int:
        """A count over all chains since they began."""
        return sum(int(state.tallies[which]) for state in self.states)
