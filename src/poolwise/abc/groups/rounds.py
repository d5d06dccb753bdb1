"""Hierarchical ABC from start to finish.

Small rounds search for where each group's data are matched. A few groups then try out summaries,
one round refines the proposals with the best of them, and the last round, with most of the budget,
gives the likelihoods that the posterior rests on. With no budget, the groups that cause most of
the error are then simulated afresh, and more often, until the standard is met.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from poolwise.abc.groups.hierarchy import Hierarchy, Normals
from poolwise.abc.groups.joining import RoundEstimate, first_estimate, refine, sample
from poolwise.abc.groups.learning import learn
from poolwise.abc.groups.reporting import Judgement, Report, verdict_on
from poolwise.abc.groups.runner import GroupRunner, Round
from poolwise.abc.groups.selection import SEARCH, Basis, select_basis
from poolwise.abc.groups.sites import Sites
from poolwise.abc.options import Branch, RunOptions
from poolwise.model.draws import Draws, Verdict
from poolwise.runtime.arrays import Ints
from poolwise.runtime.errors import InputError
from poolwise.runtime.progress import Progress
from poolwise.runtime.seeds import stream
from poolwise.runtime.threads import one_blas_thread

# With no budget, in all and for each group, whichever is more:
_FIRST_BUDGET, _FIRST_EACH = 1_000_000, 5000
_MOST_SIMULATIONS, _MOST_EACH = 30_000_000, 50_000
_SEARCH_SHARE = 0.015  # of the budget, in each round of the search
_MOST_SEARCH_SHARE = 0.4
_MOST_SEARCH_ROUNDS = 25
_TRIAL_SHARE = 0.06
_TRIAL_GROUPS = 6
_LEAST_TRIAL, _MOST_TRIAL = 3000, 24_000  # for each of them
_REFINING_SHARE = 0.08
_LEAST_LEFT_TO_REPEAT = 0.45
# Of all groups together, in sds of the simulations that matched:
_LONGEST_SEARCH_STEP, _LONGEST_STEP = 0.5, 2.0
_MOST_WIDENING = 2.0
_MOST_SAVES = 50  # in the last round
_LEAST_PER_PARAMETER = 150
_MOST_PARAMETERS = 30
_MOST_GROUP_VALUES = 200_000_000


@dataclass(frozen=True)
class RoundState:
    """All that is needed to carry on after a round, or after a group in a final round."""

    stage: Literal["search", "trial", "refine", "final"]  # of the next round
    number: int
    estimate: RoundEstimate
    basis: Basis
    learned: tuple[Any, ...]  # by group: its site from a final round, or None
    counts: Ints  # by group: the simulations behind that
    wanted: Ints  # by group: those that the next final round has still to make


def _budget(hierarchy: Hierarchy, options: RunOptions) -> int:
    """Of the first pass. It refuses a run that cannot work."""
    groups, dimension = hierarchy.start.mean.shape
    if dimension > _MOST_PARAMETERS:
        raise InputError(
            f"Each group's simulator would take {dimension} parameters, and the limit is "
            f"{_MOST_PARAMETERS}. Simplify the model."
        )
    if (options.draws or 0) * groups * len(hierarchy.spread.sds) > _MOST_GROUP_VALUES:
        raise InputError(
            f"{options.draws:,} draws of {groups:,} groups' effects are more than the "
            f"{_MOST_GROUP_VALUES:,} values that can be kept. Ask for fewer draws."
        )
    least = _LEAST_PER_PARAMETER * (dimension + 1) * groups
    if options.simulations is None:
        return max(_FIRST_BUDGET, _FIRST_EACH * groups, 5 * least)
    if options.simulations < least:
        raise InputError(
            f"{options.simulations:,} simulations are too few for {groups:,} groups with "
            f"{dimension} parameters each. Give at least {least:,}; ten times that is safer."
        )
    return options.simulations


def _settled(old: Normals, new: Normals, slack: float = 1) -> bool:
    """Whether the proposals have stopped moving and shrinking, on the whole and in each group."""
    shift, growth = (new.mean - old.mean) / new.sd, np.log(new.sd / old.sd)
    chance = 0.3 / np.sqrt(len(shift))
    on_the_whole = (
        np.abs([shift.mean(axis=0) / 2, growth.mean(axis=0)]).max() < 0.15 * slack + chance
    )
    return bool(on_the_whole and max(np.abs(shift).max() / 2.5, np.abs(growth).max()) < slack**0.5)


def _restrained(proposal: Normals, sites: Sites, start: Normals, longest: float) -> Normals:
    """Keep a proposal near the simulations that matched, and let it widen only by steps.

    A rough likelihood has a slope but little curvature. Multiplied over many groups, it would throw
    the next proposal far past the posterior.
    """
    sds = np.linalg.norm(np.linalg.inv(sites.whitening), axis=2)
    common = ((proposal.mean - sites.centre) / sds).mean(axis=0)
    mean = proposal.mean - sds * (common - common.clip(-longest, longest))
    shrink = np.minimum(1, np.maximum(start.sd, _MOST_WIDENING * sds) / proposal.sd)
    return Normals(mean, proposal.covariance * shrink[:, None] * shrink[:, :, None])


class _Rounds:
    def __init__(self, hierarchy: Hierarchy, options: RunOptions, progress: Progress) -> None:
        self.hierarchy, self.options = hierarchy, options
        self.groups, self.dimension = hierarchy.start.mean.shape
        self.runner = GroupRunner(hierarchy.groups, options, _budget(hierarchy, options), progress)
        self.each = self.runner.budget // self.groups

    @property
    def left(self) -> int:
        """Simulations that each group can still have."""
        return int((self.runner.budget - self.runner.used) // self.groups)

    def _learn_all(self, at: RoundState, basis: Basis, count: int) -> Sites:
        plan = Round(at.number, at.estimate.proposal, dict.fromkeys(range(self.groups), count))
        runs = self.runner.simulate(plan)
        return Sites.of([learn(held, rest, basis, at.estimate, i) for i, held, rest in runs])

    def _refined(self, at: RoundState, sites: Sites, reach: float, step: float) -> RoundEstimate:
        rng = stream(self.options.seed, Branch.PROPOSALS, at.number)
        estimate = refine(self.hierarchy, sites, at.estimate, reach, rng)
        if not np.isfinite(estimate.proposal.covariance).all():
            raise InputError(
                "The search for the posterior collapsed to a point. Check that the simulator adds "
                "noise to every row, and that it can produce data like yours."
            )
        proposal = _restrained(estimate.proposal, sites, self.hierarchy.start, step)
        return replace(estimate, proposal=proposal)

    def search(self, at: RoundState) -> RoundState:
        count = int(np.clip(_SEARCH_SHARE * self.each, 20 * (self.dimension + 1), 2000))
        # As near to the data as leaves enough simulations for a regression.
        share = float(np.clip(16 * (self.dimension + 1) / count, 0.2, 0.8))
        sites = self._learn_all(at, replace(SEARCH, share=share), count)
        estimate = self._refined(at, sites, 0.5, _LONGEST_SEARCH_STEP)
        spent = (at.number + 2) * count > _MOST_SEARCH_SHARE * self.each
        done = _settled(at.estimate.proposal, estimate.proposal) and at.number > 0
        done = done or spent or at.number + 1 == _MOST_SEARCH_ROUNDS
        return replace(at, stage="trial" if done else "search", estimate=estimate)

    def trial(self, at: RoundState) -> RoundState:
        groups, budget = self.hierarchy.groups, int(_TRIAL_SHARE * self.runner.budget)
        number = int(np.clip(budget // _LEAST_TRIAL, 1, min(_TRIAL_GROUPS, len(groups))))
        by_size = np.argsort([group.observed.size for group in groups], kind="stable")
        chosen = by_size[((np.arange(number) + 0.5) * len(groups) / number).astype(int)]
        counts = dict.fromkeys(chosen.tolist(), min(budget // number, _MOST_TRIAL))
        runs = self.runner.simulate(Round(at.number, at.estimate.proposal, counts))
        trials = [held for _, held, _ in runs]
        if not at.wanted.any():
            planned = int(self.left - _REFINING_SHARE * self.each)
            return replace(at, stage="refine", basis=select_basis(trials, groups, planned))
        planned = int(at.wanted[at.wanted > 0].min())
        return replace(at, stage="final", basis=select_basis(trials, groups, planned))

    def refine(self, at: RoundState) -> RoundState:
        count = int(min(_REFINING_SHARE * self.each, 10_000))
        sites = self._learn_all(at, at.basis.within(self.dimension, count), count)
        estimate = self._refined(at, sites, at.basis.reach, _LONGEST_STEP)
        # Summaries chosen for a proposal that was far off are chosen again, while funds last.
        settled = _settled(at.estimate.proposal, estimate.proposal, slack=3)
        if not settled and self.left > _LEAST_LEFT_TO_REPEAT * self.each:
            return replace(at, stage="trial", estimate=estimate)
        return replace(at, stage="final", estimate=estimate, wanted=np.full(self.groups, self.left))

    def final(self, at: RoundState) -> RoundState:
        todo = {index: count for index, count in enumerate(at.wanted.tolist()) if count}
        learned, counts, wanted = list(at.learned), at.counts.copy(), at.wanted.copy()
        plan = Round(at.number, at.estimate.proposal, todo, last=True)
        for index, held, rest in self.runner.simulate(plan):
            learned[index] = learn(held, rest, at.basis, at.estimate, index)
            counts[index], wanted[index] = wanted[index], 0
            if np.count_nonzero(wanted) % -(-self.groups // _MOST_SAVES) == 0:
                at = replace(at, learned=tuple(learned), counts=counts, wanted=wanted)
                self.runner.save(at)
        return at

    def again(self, at: RoundState, judged: Judgement) -> RoundState | None:
        """Another pass, if there is no budget, the standard is not met, and the cap allows."""
        room = max(_MOST_SIMULATIONS, _MOST_EACH * self.groups) - self.runner.used
        wanted = judged.further(at.counts, room - _TRIAL_GROUPS * _MOST_TRIAL)
        if self.options.simulations or not wanted.any():
            return None
        self.runner.budget = self.runner.used + int(wanted.sum())
        estimate = self._refined(at, judged.sites, at.basis.reach, _LONGEST_STEP)
        return replace(at, stage="trial", number=at.number + 1, estimate=estimate, wanted=wanted)

    def run(self, report: Report) -> tuple[Draws, Verdict]:
        hierarchy, runner, seed = self.hierarchy, self.runner, self.options.seed
        estimate = first_estimate(hierarchy, stream(seed, Branch.START))
        none, unlearned = np.zeros(self.groups, np.intp), (None,) * self.groups
        at = runner.resumed() or RoundState("search", 0, estimate, SEARCH, unlearned, none, none)
        steps = {"search": self.search, "trial": self.trial, "refine": self.refine}
        joining = functools.partial(runner.progress.update, "Joining the groups")
        while True:
            while at.stage != "final":
                runner.save(at)
                at = replace(steps[at.stage](at), number=at.number + 1)
            runner.save(at)
            at = self.final(at)
            sites, rng = Sites.of(at.learned), stream(seed, Branch.DRAWS)
            drawn = sample(hierarchy, sites, at.estimate, self.options.draws, rng, joining)
            judged = Judgement.of(hierarchy, sites, drawn, report)
            if (following := self.again(at, judged)) is None:
                return judged.draws, verdict_on(judged, at.basis, at.number + 1, runner)
            at = following


def run(hierarchy: Hierarchy, options: RunOptions, report: Report) -> tuple[Draws, Verdict]:
    """Spend the budget, or else what the standard needs."""
    # Sums must not depend on the number of threads. Wild simulations may overflow harmlessly.
    with Progress(options.progress) as progress, one_blas_thread(), np.errstate(all="ignore"):
        return _Rounds(hierarchy, options, progress).run(report)
