"""Sequential Monte Carlo ABC that wastes few simulations.

Each round simulates round the last one's particles, and takes the smallest threshold that leaves a
wanted effective size. Early rounds relearn the summaries and their scales (Prangle 2017). Then the
distance is frozen, and all later rounds are pooled, each particle weighted against the mixture of
their proposals.
"""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError
from poolwise.runtime.seeds import stream
from poolwise.simulation.options import Options
from poolwise.simulation.plain.metric import Metric
from poolwise.simulation.plain.particles import Nearest, Particles, Result, effective_size
from poolwise.simulation.plain.problem import Problem, Runner, Source
from poolwise.simulation.plain.proposal import Mixture
from poolwise.simulation.plain.space import Space
from poolwise.simulation.store import Store

_ADAPTING_ROUNDS = 12
_ADAPTING_SHARE = 0.5  # of the budget, at most
_POOLED_ROUNDS = 4
_POOL = 6  # particles held, for each that is wanted
_SETTLED = 0.85  # a round that keeps so much of every sd ends the adaptation


@dataclass(frozen=True)
class _Proposal:
    space: Space
    mixture: Mixture

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return self.space.values(self.mixture.draw(rng, count))


@dataclass(frozen=True)
class _State:
    """After a round. `counts` has the simulations from each mixture but the last."""

    number: int
    adapting: bool
    counts: list[int]
    mixtures: list[Mixture]
    metric: Metric
    pool: Particles


def _save(store: Store, state: _State, runner: Runner) -> None:
    facts = {name: getattr(state, name) for name in ("number", "adapting", "counts")}
    records: dict[str, Any] = {"metric": state.metric, "pool": state.pool}
    records |= {f"mixture{index}": mixture for index, mixture in enumerate(state.mixtures)}
    arrays = {f"{key}.{name}": a for key, own in records.items() for name, a in vars(own).items()}
    store.write({**facts, "used": runner.used, "failed": runner.failed}, **arrays)


def _load(store: Store, runner: Runner) -> _State | None:
    if (stored := store.read()) is None:
        return None
    facts, arrays = stored
    runner.used, runner.failed = facts.pop("used"), facts.pop("failed")
    records: dict[str, dict[str, Floats]] = {}
    for key, values in arrays.items():
        records.setdefault(key.partition(".")[0], {})[key.partition(".")[2]] = values
    metric, pool = Metric(**records.pop("metric")), Particles(**records.pop("pool"))
    return _State(
        **facts, mixtures=[Mixture(**own) for own in records.values()], metric=metric, pool=pool
    )


class Sampler:
    """One run, toward an effective size of `wanted`, stopping early at `threshold` if given."""

    def __init__(
        self,
        problem: Problem,
        runner: Runner,
        options: Options,
        wanted: int,
        threshold: float | None,
    ) -> None:
        self._problem, self._runner, self._options = problem, runner, options
        self._wanted, self._threshold = wanted, threshold
        dimension = len(problem.space.names)
        self._least = max(60, 12 * dimension)  # the effective size that shapes a proposal
        self._count = max(options.simulations // 30, 6 * self._least)
        needed = max(3 * self._count if self._count == 6 * self._least else 0, 3 * wanted)
        if options.simulations < needed:
            raise InputError(
                f"{options.simulations:,} simulations are too few for {wanted:,} particles of "
                f"{dimension} parameters. Give at least {needed:,}."
            )

    def _weights(self, pool: Particles, mixtures: list[Mixture], counts: list[int]) -> Floats:
        if not mixtures:
            return np.ones(len(pool))
        free = self._problem.space.free(pool.values.T)
        parts = [np.log(n) + q.log_density(free) for n, q in zip(counts, mixtures, strict=False)]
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

    def _round(self, last: _State | None) -> _State:
        problem, space, budget = self._problem, self._problem.space, self._options.simulations
        number, mixtures, counts = (
            (last.number, last.mixtures, last.counts) if last else (0, [], [])
        )
        adapting, left = last is None or last.adapting, budget - self._runner.used
        count = self._count if adapting else left // (_POOLED_ROUNDS - len(counts))
        source: Source = _Proposal(space, mixtures[-1]) if mixtures else space
        batches = self._runner.batches(source, count, number)
        pilot = self._runner.pilot(batches)
        counts = [*counts, count]
        share = sum(counts) / (sum(counts) + left - count)
        size = max(self._least, share * self._wanted, 0.05 * min(count, 20_000) * adapting)
        nearest = Nearest(_POOL * max(self._wanted, int(size)))
        if last is not None and not adapting:
            metric = last.metric
            if last.counts:
                nearest.offer(last.pool)
        elif self._threshold is None:
            metric = Metric.learned(problem, pilot)
        else:
            metric = Metric.unscaled(np.ones(problem.target.size))
        for values, outputs in itertools.chain([pilot], batches):
            nearest.offer(Particles(values.T, *metric.measure(problem, outputs)))
        pool = nearest.result()
        accepted, weights = self._accept(pool, self._weights(pool, mixtures, counts), size)
        free = space.free(accepted.values.T).T
        mixture = Mixture.around(
            free, weights, mixtures[-1] if mixtures else None, stream(self._options.seed, 1, number)
        )
        state = _State(number + 1, False, counts, [*mixtures, mixture], metric, pool)
        if not adapting:
            return state
        shrinking = not mixtures or np.any(mixture.sds < _SETTLED * mixtures[-1].sds)
        room = self._runner.used + count <= _ADAPTING_SHARE * budget
        carry_on = bool(shrinking and room and number + 1 < _ADAPTING_ROUNDS)
        return replace(state, adapting=carry_on, counts=[], mixtures=[mixture])

    def _final(self, state: _State) -> tuple[Particles, Floats]:
        weights = self._weights(state.pool, state.mixtures, state.counts)
        return self._accept(state.pool, weights, self._wanted)

    def _finished(self, state: _State) -> bool:
        if len(state.counts) == _POOLED_ROUNDS:
            return True
        if not state.counts or self._threshold is None:
            return False
        accepted, weights = self._final(state)
        return accepted.distances[-1] <= self._threshold and effective_size(weights) >= self._wanted

    def run(self) -> Result:
        """Spend the budget, or less if the threshold is reached."""
        problem, options, runner = self._problem, self._options, self._runner
        identity = [
            repr((problem.space, options.simulations, self._wanted, self._threshold, problem.batch))
        ]
        store = Store(options.checkpoint, options.seed, [*identity, problem.target])
        state = _load(store, runner)
        while state is None or not self._finished(state):
            state = self._round(state)
            _save(store, state, runner)
        accepted, weights = self._final(state)
        problems = []
        if self._threshold is not None and accepted.distances[-1] > self._threshold:
            problems.append(
                f"The budget was too small to reach the threshold {self._threshold:.3g}. Simulate "
                "more, or ask for fewer particles."
            )
        return Result(
            "SMC", accepted, weights, runner.used, runner.failed, state.number, tuple(problems)
        )
