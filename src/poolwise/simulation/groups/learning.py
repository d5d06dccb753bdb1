"""One round: simulate each group from its proposal, and learn its likelihood."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError
from poolwise.runtime.executors import map_seeded
from poolwise.simulation.calling import finite_only, overshoot
from poolwise.simulation.groups.hierarchy import Group, Normals, Simulator
from poolwise.simulation.groups.joining import Estimate
from poolwise.simulation.groups.matching import Neighbourhood, log_likelihood, neighbourhood
from poolwise.simulation.groups.recipes import SEARCH, Recipe, Trial
from poolwise.simulation.groups.sites import Sites, fit_site
from poolwise.simulation.groups.summaries import Summaries

_BATCH_CELLS = 1 << 17
_HELD_CELLS = 1 << 23
_HELD_PER_ROW = 2000
_MOST_ROW_CELLS = 1 << 24  # a row misfit keeps whole simulations, so memory limits their number
_LONGEST_STEP = 4.0  # of the search, in the proposal's sds

Batch = tuple[Floats, Floats]  # standardised parameters (parameter, simulation), and responses


@dataclass(frozen=True)
class _Task:
    simulate: Simulator
    mean: Floats
    root: Floats
    size: int


def _simulate(task: _Task, rng: np.random.Generator) -> Batch:
    standard = rng.standard_normal((task.mean.size, task.size))
    # einsum, since a worker's matrix products may depend on its number of threads
    responses = task.simulate(task.mean + np.einsum("ab,bn->na", task.root, standard), rng)
    return finite_only(standard, responses)


@dataclass(frozen=True)
class Learned:
    """What a round found."""

    sites: Sites
    effective_sizes: Floats  # for each group, of the simulations near its data
    outside: Floats  # for each group, how far its data lie past all simulations, in their range


def _join(batches: Sequence[Batch]) -> Batch:
    return np.hstack([batch[0] for batch in batches]), np.vstack([batch[1] for batch in batches])


class Simulations:
    """Runs the groups' simulators, and counts what they were asked for and what failed."""

    def __init__(
        self,
        groups: Sequence[Group],
        seed: int,
        executor: Executor | None,
        report: Callable[[int], None],
    ) -> None:
        self._groups, self._seed, self._executor, self._report = groups, seed, executor, report
        self.used = self.failed = 0

    def _sizes(self, index: int, count: int) -> list[int]:
        most = max(_BATCH_CELLS // self._groups[index].observed.size, 64)
        return [min(most, count - done) for done in range(0, count, most)]

    def _run(
        self, number: int, indices: Sequence[int], proposal: Normals, count: int
    ) -> Iterator[Iterator[Batch]]:
        """For each group in turn, its batches."""
        roots = np.linalg.cholesky(proposal.covariance)
        tasks = (
            _Task(self._groups[index].simulate, proposal.mean[index], roots[index], size)
            for index in indices
            for size in self._sizes(index, count)
        )
        path = (0, number)
        results = map_seeded(_simulate, tasks, seed=self._seed, path=path, executor=self._executor)

        def counted(sizes: list[int]) -> Iterator[Batch]:
            for size, batch in zip(sizes, results, strict=False):
                self.used += size
                self.failed += size - len(batch[1])
                self._report(self.used)
                yield batch

        with contextlib.closing(results):
            yield from (counted(self._sizes(index, count)) for index in indices)

    def _hold(self, group: Group, batches: Iterator[Batch], count: int) -> Batch:
        """As many batches as summaries need to be learned from, and memory allows."""
        rows = group.observed.size
        enough = min(_HELD_PER_ROW * max(rows, 10), max(_HELD_CELLS // rows, 200))
        held, total = [], 0
        for batch in batches:
            held.append(batch)
            if (total := total + len(batch[1])) >= enough:
                break
        if total < 3 * len(held[0][0]) + 6:
            raise InputError(
                f"Only {total:,} of {count:,} simulations of group {group.label!r} were finite, "
                "too few to learn from. Narrow the priors to where the simulator works, or raise "
                "`simulations`."
            )
        return _join(held)

    def trials(
        self, number: int, indices: Sequence[int], proposal: Normals, count: int
    ) -> list[Trial]:
        """Simulations of a few groups, kept whole."""
        found = []
        for index, batches in zip(
            indices, self._run(number, indices, proposal, count), strict=True
        ):
            group = self._groups[index]
            found.append(Trial(group, *self._hold(group, batches, count)))
            for _ in batches:
                pass
        return found

    def learn(self, number: int, estimate: Estimate, count: int, recipe: Recipe) -> Learned:
        """Every group's likelihood, from `count` simulations of each."""
        proposal = estimate.proposal
        runs = self._run(number, range(len(self._groups)), proposal, count)
        roots = np.linalg.cholesky(proposal.covariance)
        expected = 1.2 * estimate.posterior_covariance + 0.05 * proposal.covariance
        focuses = np.linalg.solve(roots, np.linalg.cholesky(expected))
        results = [
            _learn(Trial(group, *self._hold(group, batches, count)), batches, recipe, focus)
            for group, batches, focus in zip(self._groups, runs, focuses, strict=True)
        ]
        sizes, outside, centre, root, *fits = map(np.array, zip(*results, strict=True))
        centre = proposal.mean + np.einsum("gab,gb->ga", roots, centre)
        degree = recipe.site_degree(centre.shape[1])
        return Learned(Sites(degree, centre, np.linalg.inv(roots @ root), *fits), sizes, outside)


def _rough_site(near: Neighbourhood) -> tuple[Floats, tuple[Floats, ...]]:
    """The normal posterior that linear regression gives, over the proposal, and its centre."""
    centre = near.centre / max(1, float(np.linalg.norm(near.centre)) / _LONGEST_STEP)
    sizes, vectors = np.linalg.eigh(near.root.T @ near.root)
    precision = vectors * np.maximum(1 - sizes, 0) @ vectors.T
    gradient = near.root.T @ centre

    def values(x: Floats) -> Floats:
        return np.outer([1, 0], gradient @ x - np.einsum("an,an->n", x, precision @ x) / 2)

    return centre, fit_site(values, SEARCH.degrees.own, np.eye(len(centre)))


def _learn(held: Trial, rest: Iterator[Batch], recipe: Recipe, focus: Floats) -> tuple[Any, ...]:
    """One group's share of `Learned`, in the proposal's standard normal coordinates."""
    summaries = Summaries(recipe.blocks, held.group, held.parameters, held.responses)
    later, cells = [], summaries.learned_from.size
    for parameters, responses in rest:
        if not recipe.by_row or cells < _MOST_ROW_CELLS:
            later.append((parameters, summaries(responses)))
            cells += later[-1][1].size
    parameters, values = _join([(held.parameters, summaries.learned_from), *later])
    near = neighbourhood(parameters, values, summaries, recipe.share)
    if recipe.blocks == SEARCH.blocks and recipe.degrees == SEARCH.degrees:
        centre, fits = _rough_site(near)
    else:
        # Accuracy matters round the posterior so far, which is the proposal's centre.
        centre, inverse = np.zeros(len(parameters)), np.linalg.inv(near.root)
        origin = inverse @ near.centre[:, None]
        tilt = np.outer([0, 1], summaries.gradient_error() @ near.root)
        fits = fit_site(
            lambda x: log_likelihood(near, recipe.degrees, x - origin) + tilt @ x,
            recipe.site_degree(len(centre)),
            inverse @ focus,
        )
    outside = max(
        overshoot(values, summaries.observed), overshoot(held.responses, held.group.observed)
    )
    return near.effective_size, outside, centre, near.root, *fits
