"""Sequential Monte Carlo ABC that wastes few simulations.

Each round simulates round the last one's particles, and takes the smallest threshold that leaves a
wanted effective size. Early rounds relearn the summaries and their scales (Prangle 2017). Then the
distance is frozen, and all later rounds are pooled, each particle weighted against the mixture of
their proposals. Where a likelihood can be learned from those rounds, it shapes the proposals, and
gives the draws unless the particles do better.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from poolwise.abc.batches import Simulations
from poolwise.abc.options import Branch, RunOptions
from poolwise.abc.plain import tempering
from poolwise.abc.plain.likelihood import TrainingSet, best_likelihood
from poolwise.abc.plain.metric import Metric
from poolwise.abc.plain.particles import Accepted, Nearest, Particles
from poolwise.abc.plain.problem import DataRunner, Problem
from poolwise.abc.plain.proposal import Proposal
from poolwise.abc.plain.reporting import Conclusion, from_likelihood, from_particles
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
_MOST_SIMULATIONS = 800_000  # with no budget
_MOST_FAILED = 0.002  # a share; a learned likelihood knows nothing of failures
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
    training: TrainingSet | None = None  # None: particles alone


class SmcSampler:
    """One run, toward an effective size of `wanted`, stopping early at `threshold` if given."""

    def __init__(
        self,
        problem: Problem,
        runner: DataRunner,
        options: RunOptions,
        wanted: int,
        threshold: float | None,
        adjusting: bool,
    ) -> None:
        self._problem, self._runner, self._options = problem, runner, options
        self._wanted, self._threshold, self._adjusting = wanted, threshold, adjusting
        dimension = len(problem.space.names)
        self._least = max(60, 12 * dimension)  # the effective size that shapes a proposal
        needed = max(18 * self._least, 3 * wanted)
        runner.budget = options.simulations or max(runner.budget, 10 * needed)
        self._count = max(runner.budget // 30, 6 * self._least)
        if runner.budget < needed:
            raise InputError(
                f"{runner.budget:,} simulations are too few for {wanted:,} particles of "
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

    def _proposal(self, free: Floats, weights: Floats, last: SmcState | None) -> Proposal:
        rng = stream(self._options.seed, Branch.PROPOSALS, last.number if last else 0)
        return Proposal.around(
            self._problem.space, free, weights, last.proposals[-1] if last else None, rng
        )

    def _adapting_round(self, last: SmcState | None) -> SmcState:
        problem, runner, count = self._problem, self._runner, self._count
        number, proposals = (last.number, last.proposals) if last else (0, ())
        share = count / (runner.budget - runner.used)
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
        accepted, weights = self._accept(pool, self._weights(pool, proposals, [count]), size)
        free, weights = problem.space.free(accepted.values.T), weights / weights.sum()
        proposal = self._proposal(free, weights, last)
        sds = np.sqrt((free.T - free @ weights).T ** 2 @ weights)
        shrinking = last is None or np.any(sds < _SETTLED * last.sds)
        room = runner.used + count <= _ADAPTING_SHARE * runner.budget
        carry_on = bool(shrinking and room and number + 1 < _ADAPTING_ROUNDS)
        return SmcState(number + 1, carry_on, (), sds, (proposal,), metric, pool)

    def _recorded(
        self, metric: Metric, batches: Iterable[Simulations], record: list[TrainingSet]
    ) -> Iterator[Simulations]:
        for batch in batches:
            record.append(TrainingSet.of(self._problem, metric, batch))
            yield batch

    def _pooled_round(self, last: SmcState) -> SmcState:
        problem, runner, seed = self._problem, self._runner, self._options.seed
        left, rounds = runner.budget - runner.used, max(_POOLED_ROUNDS - len(last.counts), 1)
        counts, failed = (*last.counts, left // rounds), runner.failed
        size = max(self._least, self._wanted * sum(counts) / (sum(last.counts) + left))
        batches = runner.batches(last.proposals[-1], counts[-1], last.number)
        metric, held = last.metric, [last.pool] if last.counts else []
        if metric.stages and not held:  # a round this large teaches the summaries far more
            pilot = runner.pilot(batches)
            metric, batches = metric.relearned(problem, pilot), itertools.chain([pilot], batches)
        record = [last.training] if last.training else []
        classical = problem.distance or self._threshold is not None or not self._adjusting
        if not classical and (last.training or not held):
            batches = self._recorded(metric, batches, record)
        pool = self._nearest(metric, batches, size, last.number, *held)
        accepted, weights = self._accept(pool, self._weights(pool, last.proposals, counts), size)
        # Particles that match the data exactly cannot be bettered.
        improvable = (
            accepted.distances[-1] > 0 and runner.failed - failed <= _MOST_FAILED * counts[-1]
        )
        training = TrainingSet.joined(record) if record and improvable else None
        state = SmcState(
            last.number + 1, False, counts, last.sds, last.proposals, metric, pool, training
        )
        if training and rounds > 1:
            rng = stream(seed, Branch.TRAINING, last.number)
            target = best_likelihood(problem.space, training, rng, final=False).log_posterior
            proposal = tempering.adapted(problem.space, target, last.proposals[-1], rng)
        elif training:  # any further round goes where the last one went
            proposal = last.proposals[-1]
        else:
            # The pool gains most where particles are heavy, so their weights count twice.
            wanting = weights * np.minimum(weights, np.quantile(weights, _HEAVIEST))
            proposal = self._proposal(problem.space.free(accepted.values.T), wanting, last)
        return replace(state, proposals=(*last.proposals, proposal))

    def _final(self, state: SmcState) -> tuple[Particles, Floats]:
        weights = self._weights(state.pool, state.proposals, state.counts)
        return self._accept(state.pool, weights, self._wanted)

    def _finished(self, state: SmcState) -> bool:
        if self._runner.used == self._runner.budget:
            return True
        if not state.counts or self._threshold is None:
            return False
        accepted, weights = self._final(state)
        return accepted.distances[-1] <= self._threshold and effective_size(weights) >= self._wanted

    def _conclusion(self, state: SmcState) -> Conclusion:
        space, options, runner = self._problem.space, self._options, self._runner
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
        result = Accepted(
            "SMC", accepted, weights, runner.used, runner.failed, state.number, tuple(problems)
        )
        rng = stream(options.seed, Branch.DRAWS)
        particles = from_particles(space, result, self._adjusting, options.draws, rng)
        if not state.training:
            return particles
        runner.progress.update("Learning the likelihood", slow=True)
        likelihood = best_likelihood(space, state.training, rng, final=True)
        count = options.draws or 4 * self._wanted
        learned = from_likelihood(
            space,
            replace(result, problems=tuple(state.metric.problems)),
            likelihood,
            state.proposals[-1],
            count,
            rng,
        )
        # Particles rest on the summaries, so they cannot stand in for data that say more.
        rival = not (state.metric.stages and likelihood.source == "data")
        return (
            particles
            if rival and particles.verdict.converged > learned.verdict.converged
            else learned
        )

    def run(self) -> Conclusion:
        """Spend the budget, or less if the threshold is reached. With none, double it as needed."""
        options, runner = self._options, self._runner
        settings = options.simulations, self._wanted, self._threshold, self._adjusting
        checkpoint = Checkpoint(options.checkpoint, options.seed, *settings, self._problem.batch)
        state, runner.used, runner.failed, runner.budget = checkpoint.load() or (
            None,
            0,
            0,
            runner.budget,
        )
        while True:
            while state is None or not self._finished(state):
                adapting = state is None or state.adapting
                state = (self._adapting_round if adapting else self._pooled_round)(state)
                checkpoint.save((state, runner.used, runner.failed, runner.budget))
            found = self._conclusion(state)
            spent = runner.used < runner.budget or 2 * runner.budget > _MOST_SIMULATIONS
            if options.simulations or found.settled or spent:
                return found
            runner.budget *= 2
