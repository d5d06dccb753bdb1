"""Sequential Monte Carlo ABC that wastes few simulations.

Each round simulates round the last one's particles, and takes the smallest threshold that leaves a
wanted effective size. Early rounds relearn the summaries and their scales (Prangle 2017). Then the
distance is frozen, and all later rounds are pooled, each particle weighted against the mixture of
their proposals. Where those particles fall short, a likelihood is learned from the same rounds. It
then shapes the proposals, and gives the draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from poolwise.abc.options import Branch
from poolwise.abc.plain import tempering
from poolwise.abc.plain.likelihood import (
    TrainingSet,
    best_likelihood,
    is_lossy,
    joined,
    likelihood_of_values,
    recorded,
)
from poolwise.abc.plain.metric import Metric
from poolwise.abc.plain.particles import Particles
from poolwise.abc.plain.problem import DataRunner
from poolwise.abc.plain.proposal import Proposal
from poolwise.abc.plain.reporting import Conclusion, Reporter, is_blurred
from poolwise.abc.verdict import MOST_OVERSHOOT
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
    training: TrainingSet | None = None  # None if no likelihood can be learned
    lossy: bool = False  # the data say more than their summaries


class SmcSampler:
    """One run, toward an effective size of `wanted`, stopping early at `threshold` if given."""

    def __init__(
        self, runner: DataRunner, wanted: int, threshold: float | None, adjust: bool
    ) -> None:
        self._runner, self._problem, self._options = runner, runner.problem, runner.options
        self._wanted, self._threshold, self._adjust = wanted, threshold, adjust
        self._space, dimension = self._problem.space, len(self._problem.space.names)
        self._least = max(60, 12 * dimension)  # the effective size that shapes a proposal
        needed = max(18 * self._least, 3 * wanted)
        runner.budget = self._options.simulations or max(runner.budget, 10 * needed)
        self._count = max(runner.budget // 30, 6 * self._least)
        if runner.budget < needed:
            raise InputError(
                f"{runner.budget:,} simulations are too few for {wanted:,} particles of "
                f"{dimension} parameters. Give at least {needed:,}."
            )

    def _accept(
        self, pool: Particles, proposals: Sequence[Proposal], counts: Sequence[int], size: float
    ) -> tuple[Particles, Floats]:
        """The nearest particles that are worth `size`, any that tie with them, and their weights.

        It is the last count at which they fall short, so a heavy particle is never cut off for
        being heavy.
        """
        free, drawn = self._space.free(pool.values.T), zip(counts, proposals, strict=False)
        parts = [np.log(count) + own.log_density(self._space, free) for count, own in drawn]
        logs = self._space.log_prior(free) - np.logaddexp.reduce(parts) if parts else 0 * free[0]
        weights = softmax(np.where(np.isfinite(logs), logs, -1e300))
        sizes = np.nan_to_num(np.cumsum(weights) ** 2 / np.cumsum(weights**2))
        edge = pool.distances[min(np.flatnonzero(sizes < size).max(initial=0) + 1, len(pool) - 1)]
        count = int(np.searchsorted(pool.distances, max(edge, self._threshold or edge), "right"))
        return pool.take(slice(count)), weights[:count] / weights[:count].sum()

    def _adapting_round(self, last: SmcState | None) -> SmcState:
        problem, runner, count = self._problem, self._runner, self._count
        number, source = (last.number, last.proposals[0]) if last else (0, None)
        rng = stream(self._options.seed, Branch.PROPOSALS, number)
        share = count / (runner.budget - runner.used)
        size = max(self._least, share * self._wanted, 0.05 * min(count, 20_000))
        pilot, batches = runner.piloted(runner.batches(source, count, number))
        if self._threshold is not None:
            metric = Metric(np.ones(problem.target.size))
        elif last:
            metric = last.metric.relearned(problem, pilot)
        else:
            metric = Metric.learned(problem, pilot)
        pool = metric.nearest(problem, batches, _POOL * max(self._wanted, int(size)), rng)
        accepted, weights = self._accept(pool, last.proposals if last else (), [count], size)
        free = self._space.free(accepted.values.T)
        proposal = Proposal.around(self._space, free, weights, source, rng)
        sds = np.sqrt((free.T - free @ weights).T ** 2 @ weights)
        shrinking = last is None or np.any(sds < _SETTLED * last.sds)
        room = runner.used + count <= _ADAPTING_SHARE * runner.budget
        carry_on = bool(shrinking and room and number + 1 < _ADAPTING_ROUNDS)
        return SmcState(number + 1, carry_on, (), sds, (proposal,), metric, pool)

    def _needs_likelihood(self, state: SmcState, accepted: Particles, weights: Floats) -> bool:
        """Particles are quicker, and rest on no model. They stand where they do well enough."""
        too_few = (self._options.draws or 0) > self._wanted and not state.metric.stages
        blurred = is_blurred(self._space, accepted, weights)
        return bool(state.lossy or (accepted.distances[-1] > 0 and (too_few or blurred)))

    def _pooled_round(self, last: SmcState) -> SmcState:
        problem, space, runner = self._problem, self._space, self._runner
        source = last.proposals[-1]
        rng = stream(self._options.seed, Branch.PROPOSALS, last.number)
        left, rounds = runner.budget - runner.used, max(_POOLED_ROUNDS - len(last.counts), 1)
        counts, failed = (*last.counts, left // rounds), runner.failed
        size = max(self._least, self._wanted * sum(counts) / (sum(last.counts) + left))
        batches = runner.batches(source, counts[-1], last.number)
        metric, held = last.metric, [last.pool] if last.counts else []
        if metric.stages and not held:  # a round this large teaches the summaries far more
            pilot, batches = runner.piloted(batches)
            metric = metric.relearned(problem, pilot)
        record = [last.training] if last.training else []
        if self._adjust and not problem.distance and self._threshold is None:
            batches = recorded(problem, metric, batches, record)
        pool = metric.nearest(problem, batches, _POOL * max(self._wanted, int(size)), rng, *held)
        failing = runner.failed - failed > _MOST_FAILED * counts[-1]
        training = None if failing or pool.overshoot() > MOST_OVERSHOOT else joined(record)
        lossy = last.lossy if held else bool(training and is_lossy(space, training, rng))
        state = SmcState(
            last.number + 1, False, counts, last.sds, (), metric, pool, training, lossy
        )
        accepted, weights = self._accept(pool, last.proposals, counts, size)
        if not (training and self._needs_likelihood(state, accepted, weights)):
            # The pool gains most where particles are heavy, so their weights count twice.
            wanting = weights * np.minimum(weights, np.quantile(weights, _HEAVIEST))
            source = Proposal.around(space, space.free(accepted.values.T), wanting, source, rng)
        elif rounds > 1:
            target = best_likelihood(space, training, rng, final=False).log_posterior
            source = tempering.adapted(space, target, source, rng)
        return replace(state, proposals=(*last.proposals, source))

    def _finished(self, state: SmcState) -> bool:
        if not state.counts or self._threshold is None or self._runner.used == self._runner.budget:
            return self._runner.used == self._runner.budget
        accepted, weights = self._accept(state.pool, state.proposals, state.counts, self._wanted)
        return accepted.distances[-1] <= self._threshold and effective_size(weights) >= self._wanted

    def _conclusion(self, state: SmcState) -> Conclusion:
        accepted, weights = self._accept(state.pool, state.proposals, state.counts, self._wanted)
        problems = []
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
        report = Reporter(self._runner, accepted, state.number)
        rng = stream(self._options.seed, Branch.TRAINING)
        particles = report.particles(weights, self._adjust, problems)
        if not (training := state.training):
            return particles
        self._runner.progress.update("Learning the likelihood", slow=True)
        drawn, proposal = particles.draws.values[0].T, state.proposals[-1]
        likelihood = likelihood_of_values(self._space, training, drawn, proposal, *rng.spawn(1))
        if not likelihood and (self._needs_likelihood(state, accepted, weights) or problems):
            likelihood = best_likelihood(self._space, training, rng, final=True)
        if not likelihood:
            return particles
        draws = self._options.draws or 4 * self._wanted
        learned = report.likelihood(likelihood, proposal, draws)
        # Particles cannot stand in for data that say more than their summaries.
        rival = likelihood.source == "learned summaries" or not (
            state.metric.stages or self._options.draws
        )
        better = rival and particles.verdict.converged and not learned.verdict.converged
        return particles if better else learned

    def run(self) -> Conclusion:
        """Spend the budget, or less if the threshold is reached. With none, double it as needed."""
        runner, settings = self._runner, (self._wanted, self._threshold, self._adjust)
        state = runner.resumed(*settings, self._options.draws, self._problem.batch)
        while True:
            while state is None or not self._finished(state):
                adapting = state is None or state.adapting
                state = self._adapting_round(state) if adapting else self._pooled_round(state)
                runner.save(state)
            found = self._conclusion(state)
            spent = runner.used < runner.budget or 2 * runner.budget > _MOST_SIMULATIONS
            if self._options.simulations or found.settled or spent:
                return found
            runner.budget *= 2
