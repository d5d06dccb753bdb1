"""Hierarchical ABC from start to finish.

Small rounds search for where each group's data are matched. A few groups then try out summaries,
one round refines the proposals with the best of them, and the last round, with most of the budget,
gives the likelihoods that the posterior rests on.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from poolwise.abc.groups.hierarchy import Hierarchy, Normals
from poolwise.abc.groups.joining import JointSample, RoundEstimate, first_estimate, refine, sample
from poolwise.abc.groups.learning import LearnedSite, SiteChecks, learn
from poolwise.abc.groups.runner import GroupRunner, Round
from poolwise.abc.groups.selection import SEARCH, Basis, select_basis
from poolwise.abc.groups.sites import Sites
from poolwise.abc.options import Branch, RunOptions
from poolwise.abc.store import Checkpoint
from poolwise.runtime.errors import InputError
from poolwise.runtime.progress import Progress
from poolwise.runtime.seeds import stream
from poolwise.runtime.threads import one_blas_thread

_SEARCH_SHARE = 0.015  # of the budget, in each round of the search
_MOST_SEARCH_SHARE = 0.4
_MOST_SEARCH_ROUNDS = 25
_TRIAL_SHARE = 0.06
_TRIAL_GROUPS = 6
_REFINING_SHARE = 0.08
_LEAST_LEFT_TO_REPEAT = 0.45
_MOST_SAVES = 50  # in the last round
_LEAST_PER_PARAMETER = 150
_MOST_PARAMETERS = 30
_MOST_GROUP_VALUES = 200_000_000


class RoundKind(StrEnum):
    """What a round is for."""

    SEARCH = "search"
    TRIAL = "trial"
    REFINE = "refine"
    FINAL = "final"


# Of all groups together, in sds of the simulations that matched:
_LONGEST_COMMON_STEP = {RoundKind.SEARCH: 0.5, RoundKind.REFINE: 2.0}


@dataclass(frozen=True)
class RoundState:
    """All that is needed to carry on after a round, or after a group in the last round."""

    stage: RoundKind  # of the next round
    number: int
    used: int
    failed: int
    left: int  # simulations for each group, when that round begins
    estimate: RoundEstimate
    basis: Basis
    learned: tuple[LearnedSite, ...] = ()  # the groups that the last round has finished


@dataclass(frozen=True)
class HierarchicalResult:
    """The posterior, and how it was reached."""

    sample: JointSample
    sites: Sites
    checks: list[SiteChecks]
    basis: Basis
    rounds: int
    used: int
    failed: int


def _check(hierarchy: Hierarchy, options: RunOptions) -> None:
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
    if options.simulations < least:
        raise InputError(
            f"{options.simulations:,} simulations are too few for {groups:,} groups with "
            f"{dimension} parameters each. Give at least {least:,}; ten times that is safer."
        )


def _settled(old: Normals, new: Normals, slack: float = 1) -> bool:
    """Whether the proposals have stopped moving and shrinking, on the whole and in each group."""
    shift, growth = (new.mean - old.mean) / new.sd, np.log(new.sd / old.sd)
    chance = 0.3 / np.sqrt(len(shift))
    on_the_whole = (
        np.abs([shift.mean(axis=0) / 2, growth.mean(axis=0)]).max() < 0.15 * slack + chance
    )
    return bool(on_the_whole and max(np.abs(shift).max() / 2.5, np.abs(growth).max()) < slack**0.5)


def _restrained(proposal: Normals, sites: Sites, start: Normals, longest: float) -> Normals:
    """Keep a proposal near the simulations that matched, and no wider than the search began.

    A rough likelihood has a slope but little curvature. Multiplied over many groups, it would throw
    the next proposal far past the posterior.
    """
    sds = np.linalg.norm(np.linalg.inv(sites.whitening), axis=2)
    common = ((proposal.mean - sites.centre) / sds).mean(axis=0)
    mean = proposal.mean - sds * (common - common.clip(-longest, longest))
    shrink = np.minimum(1, np.maximum(start.sd, sds) / proposal.sd)
    return Normals(mean, proposal.covariance * shrink[:, None] * shrink[:, :, None])


class _Rounds:
    def __init__(self, hierarchy: Hierarchy, options: RunOptions, progress: Progress) -> None:
        self.hierarchy, self.options = hierarchy, options
        self.groups, self.dimension = hierarchy.start.mean.shape
        self.each = options.simulations // self.groups
        self.runner = GroupRunner(hierarchy.groups, options, progress)

    def _learn(self, at: RoundState, count: int) -> Iterator[LearnedSite]:
        plan = Round(at.number, at.estimate.proposal, count, at.stage == RoundKind.FINAL)
        runs = self.runner.simulate(plan, range(self.groups), len(at.learned))
        for index, (held, rest) in enumerate(runs, len(at.learned)):
            yield learn(held, rest, at.basis, at.estimate, index)

    def _refined(self, at: RoundState, count: int, reach: float = 0.5) -> RoundEstimate:
        learned = list(self._learn(at, count))
        sites = Sites.of([own.site for own in learned], at.basis.site_degree(self.dimension))
        rng = stream(self.options.seed, Branch.PROPOSALS, at.number)
        estimate = refine(self.hierarchy, sites, at.estimate, reach, rng)
        if not np.isfinite(estimate.proposal.covariance).all():
            raise InputError(
                "The search for the posterior collapsed to a point. Check that the simulator adds "
                "noise to every row, and that it can produce data like yours."
            )
        longest = _LONGEST_COMMON_STEP[at.stage]
        proposal = _restrained(estimate.proposal, sites, self.hierarchy.start, longest)
        return replace(estimate, proposal=proposal)

    def search(self, at: RoundState) -> RoundState:
        count = int(np.clip(_SEARCH_SHARE * self.each, 20 * (self.dimension + 1), 2000))
        # As near to the data as leaves enough simulations for a regression.
        share = float(np.clip(16 * (self.dimension + 1) / count, 0.2, 0.8))
        estimate = self._refined(replace(at, basis=replace(SEARCH, share=share)), count)
        spent = (at.number + 2) * count > _MOST_SEARCH_SHARE * self.each
        done = _settled(at.estimate.proposal, estimate.proposal) and at.number > 0
        done = done or spent or at.number + 1 == _MOST_SEARCH_ROUNDS
        return replace(at, stage=RoundKind.TRIAL if done else RoundKind.SEARCH, estimate=estimate)

    def trial(self, at: RoundState) -> RoundState:
        groups = self.hierarchy.groups
        budget = int(_TRIAL_SHARE * self.options.simulations)
        number = int(np.clip(budget // 3000, 1, min(_TRIAL_GROUPS, len(groups))))
        by_size = np.argsort([group.observed.size for group in groups], kind="stable")
        chosen = by_size[((np.arange(number) + 0.5) * len(groups) / number).astype(int)]
        plan = Round(at.number, at.estimate.proposal, min(budget // number, 12_000))
        trials = [held for held, _ in self.runner.simulate(plan, chosen.tolist())]
        planned = int(self.left - _REFINING_SHARE * self.each)
        return replace(at, stage=RoundKind.REFINE, basis=select_basis(trials, groups, planned))

    def refine(self, at: RoundState) -> RoundState:
        count = int(min(_REFINING_SHARE * self.each, 10_000))
        rough = at.basis.within(self.dimension, count)
        estimate = self._refined(replace(at, basis=rough), count, at.basis.reach)
        # Summaries chosen for a proposal that was far off are chosen again, while funds last.
        again = not _settled(at.estimate.proposal, estimate.proposal, slack=3)
        again = again and self.left > _LEAST_LEFT_TO_REPEAT * self.each
        return replace(at, stage=RoundKind.TRIAL if again else RoundKind.FINAL, estimate=estimate)

    def final(self, at: RoundState, checkpoint: Checkpoint) -> tuple[LearnedSite, ...]:
        learned = list(at.learned)
        for found in self._learn(at, at.left):
            learned.append(found)
            if (self.groups - len(learned)) % -(-self.groups // _MOST_SAVES) == 0:
                checkpoint.save(replace(self.counted(at), learned=tuple(learned)))
        return tuple(learned)

    def counted(self, at: RoundState) -> RoundState:
        return replace(at, used=self.runner.used, failed=self.runner.failed)

    @property
    def left(self) -> int:
        """Simulations that each group can still have."""
        return (self.options.simulations - self.runner.used) // len(self.hierarchy.groups)


def run(hierarchy: Hierarchy, options: RunOptions) -> HierarchicalResult:
    """Spend the budget, and sample the posterior."""
    _check(hierarchy, options)
    seed = options.seed
    # Sums must not depend on the number of threads. Wild simulations may overflow harmlessly.
    with Progress(options.progress) as progress, one_blas_thread(), np.errstate(all="ignore"):
        work = _Rounds(hierarchy, options, progress)
        checkpoint = Checkpoint(options.checkpoint, seed, options.simulations)
        estimate = first_estimate(hierarchy, stream(seed, Branch.START))
        at = checkpoint.load() or RoundState(RoundKind.SEARCH, 0, 0, 0, work.left, estimate, SEARCH)
        checkpoint.save(at)
        runner = work.runner
        runner.used, runner.failed = at.used, at.failed
        steps = {
            RoundKind.SEARCH: work.search,
            RoundKind.TRIAL: work.trial,
            RoundKind.REFINE: work.refine,
        }
        while at.stage != RoundKind.FINAL:
            at = work.counted(steps[at.stage](at))
            at = replace(at, number=at.number + 1, left=work.left)
            checkpoint.save(at)
        learned = work.final(at, checkpoint)
        sites = Sites.of([own.site for own in learned], at.basis.site_degree(work.dimension))
        joining = functools.partial(progress.update, "Joining the groups")
        rng = stream(seed, Branch.JOINING)
        drawn = sample(hierarchy, sites, at.estimate, options.draws, rng, joining)
    checks = [own.checks for own in learned]
    return HierarchicalResult(
        drawn, sites, checks, at.basis, at.number + 1, runner.used, runner.failed
    )
