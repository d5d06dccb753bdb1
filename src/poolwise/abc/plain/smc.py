"""Sequential Monte Carlo ABC that wastes few simulations.

Each round simulates round the last one's particles, and takes the smallest threshold that leaves a
wanted effective size. Early rounds relearn the summaries and their scales (Prangle 2017). Then the
distance is frozen, and all later rounds are pooled, each particle weighted against the mixture of
their proposals.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from poolwise.abc.batches import Simulations
from poolwise.abc.options import Branch, RunOptions
from poolwise.abc.plain.metric import Metric
from poolwise.abc.plain.particles import Accepted, Nearest, Particles
from poolwise.abc.plain.problem import DataRunner, Problem
from poolwise.abc.plain.proposal import Proposal
from poolwise.abc.store import Checkpoint
from poolwise.diagnostics.weights import effective_size
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError
from poolwise.runtime.seeds import stream

_ADAPTING_ROUNDS = 12
_ADAPTING_SHARE = 0.5  # of the budget, at most
_POOLED_ROUNDS = 4
_POOL = 6  # particles held, for each that is wanted
_HEAVIEST = 0.99  # a quantile, so that no one particle takes all the kernels
_SETTLED = 0.85  # a round that keeps so much of every sd ends the adaptation


@dataclass(frozen=True)
class SmcState:
    """Where a run stands after a round."""

    number: int
    adapting: bool
    counts: tuple[int, ...]  # the simulations from each proposal but the last
    sds: Floats  # of the particles of the last adapting round
    proposals: tuple[Proposal, ...]
    metric: Metric
    pool: Particles


class SmcSampler:
    """One run, toward an effective size of `wanted`, stopping early at `threshold` if given."""

    def __init__(
        self,
        problem: Problem,
        runner: DataRunner,
        options: RunOptions,
        wanted: int,
        threshold: float | None,
    ) -> None:
        self._problem, self._runner, self._options = problem, runner, options
        self._wanted, self._threshold = wanted, threshold
        dimension = len(problem.space.names)
        self._least = max(60, 12 * dimension)  # the effective size that shapes a proposal
        self._count = max(options.simulations // 30, 6 * self._least)
        needed = max(18 * self._least, 3 * wanted)
        if options.simulations < needed:
            raise InputError(
                f"{options.simulations:,} simulations are too few for {wanted:,} particles of "
                f"{dimension} parameters. Give at least {needed:,}."
            )

    def _weights(
        self, pool: Particles, proposals: Sequence[Proposal], counts: Sequence[int]
    ) -> Floats:
        if not proposals:
            return np.ones(len(pool))
        free = self._problem.space.free(pool.values.T)
        parts = [
            np.log(n) + q.log_density(self._problem.space, free)
            for n, q in zip(counts, proposals, strict=False)
        ]
        logs = self._problem.space.log_prior(free) - np.logaddexp.reduce(parts)
        logs = np.where(np.isfinite(logs), logs, -1e300)
        return np.asarray(np.exp(logs - logs.max()))

    def _accept(self, pool: Particles, weights: Floats, size: float) -> tuple[Particles, Floats]:
        """The nearest particles that are worth `size`, and any that tie with the last of them.

        It is the last count at which they fall short, so a heavy particle is never cut off for
        being heavy.
        """
        sizes = np.nan_to_num(np.cumsum(weights) ** 2 / np.cumsum(weights**2))
        edge = pool.distances[min(np.flatnonzero(sizes < size).max(initial=0) + 1, len(pool) - 1)]
        count = int(np.searchsorted(pool.distances, max(edge, self._threshold or edge), "right"))
        return pool.take(slice(count)), weights[:count]

    def _nearest(
        self,
        metric: Metric,
        batches: Iterable[Simulations],
        size: float,
        number: int,
        *held: Particles,
    ) -> Particles:
        nearest = Nearest(_POOL * max(self._wanted, int(size)))
        rng = stream(self._options.seed, Branch.TIES, number)
        for particles in held:
            nearest.offer(particles)
        for batch in batches:
            nearest.offer(metric.particles(self._problem, batch, nearest.edge, rng))
        return nearest.result()

    def _shaping(
        self, pool: Particles, proposals: Sequence[Proposal], counts: Sequence[int], size: float
    ) -> tuple[Floats, Floats]:
        """The particles that shape the next proposal, (parameter, particle), and their weights."""
        accepted, weights = self._accept(pool, self._weights(pool, proposals, counts), size)
        return self._problem.space.free(accepted.values.T), weights / weights.sum()

    def _proposal(self, free: Floats, weights: Floats, last: SmcState | None) -> Proposal:
        rng = stream(self._options.seed, Branch.PROPOSALS, last.number if last else 0)
        return Proposal.around(
            self._problem.space, free, weights, last.proposals[-1] if last else None, rng
        )

    def _adapting_round(self, last: SmcState | None) -> SmcState:
        problem, runner, count = self._problem, self._runner, self._count
        number, proposals = (last.number, last.proposals) if last else (0, ())
        share = count / (self._options.simulations - runner.used)
        size = max(self._least, share * self._wanted, 0.05 * min(count, 20_000))
        batches = runner.batches(proposals[0] if proposals else None, count, number)
        pilot = runner.pilot(batches)
        if self._threshold is not None:
            metric = Metric(np.ones(problem.target.size))
        else:
            metric = (
                last.metric.relearned(problem, pilot) if last else Metric.learned(problem, pilot)
            )
        pool = self._nearest(metric, itertools.chain([pilot], batches), size, number)
        free, weights = self._shaping(pool, proposals, [count], size)
        proposal = self._proposal(free, weights, last)
        sds = np.sqrt((free.T - free @ weights).T ** 2 @ weights)
        shrinking = last is None or np.any(sds < _SETTLED * last.sds)
        room = runner.used + count <= _ADAPTING_SHARE * self._options.simulations
        carry_on = bool(shrinking and room and number + 1 < _ADAPTING_ROUNDS)
        return SmcState(number + 1, carry_on, (), sds, (proposal,), metric, pool)

    def _pooled_round(self, last: SmcState) -> SmcState:
        left = self._options.simulations - self._runner.used
        counts = (*last.counts, left // (_POOLED_ROUNDS - len(last.counts)))
        size = max(self._least, self._wanted * sum(counts) / (sum(last.counts) + left))
        batches = self._runner.batches(last.proposals[-1], counts[-1], last.number)
        metric, held = last.metric, [last.pool] if last.counts else []
        if metric.stages and not held:  # a round this large teaches the summaries far more
            pilot = self._runner.pilot(batches)
            metric, batches = (
                metric.relearned(self._problem, pilot),
                itertools.chain([pilot], batches),
            )
        pool = self._nearest(metric, batches, size, last.number, *held)
        free, weights = self._shaping(pool, last.proposals, counts, size)
        # The pool gains most where particles are heavy, so their weights count twice.
        wanting = weights * np.minimum(weights, np.quantile(weights, _HEAVIEST))
        proposals = (*last.proposals, self._proposal(free, wanting, last))
        return SmcState(last.number + 1, False, counts, last.sds, proposals, metric, pool)

    def _final(self, state: SmcState) -> tuple[Particles, Floats]:
        weights = self._weights(state.pool, state.proposals, state.counts)
        return self._accept(state.pool, weights, self._wanted)

    def _finished(self, state: SmcState) -> bool:
        if len(state.counts) == _POOLED_ROUNDS:
            return True
        if not state.counts or self._threshold is None:
            return False
        accepted, weights = self._final(state)
        return accepted.distances[-1] <= self._threshold and effective_size(weights) >= self._wanted

    def run(self) -> Accepted:
        """Spend the budget, or less if the threshold is reached."""
        problem, options, runner = self._problem, self._options, self._runner
        settings = options.simulations, self._wanted, self._threshold, problem.batch
        checkpoint = Checkpoint(options.checkpoint, options.seed, *settings)
        state, runner.used, runner.failed = checkpoint.load() or (None, 0, 0)
        while state is None or not self._finished(state):
            if state is None or state.adapting:
                state = self._adapting_round(state)
            else:
                state = self._pooled_round(state)
            checkpoint.save((state, runner.used, runner.failed))
        accepted, weights = self._final(state)
        problems = state.metric.problems
        if (size := effective_size(weights)) < self._wanted / 2:
            problems.append(
                f"The budget was too small: the effective size is {size:,.0f} of the "
                f"{self._wanted:,} asked for. Simulate more."
            )
        if self._threshold is not None and accepted.distances[-1] > self._threshold:
            problems.append(
                f"The budget was too small to reach the threshold {self._threshold:.3g}. Simulate "
                "more, or ask for fewer particles."
            )
        return Accepted(
            "SMC", accepted, weights, runner.used, runner.failed, state.number, tuple(problems)
        )
