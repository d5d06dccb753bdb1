"""The likelihood of a data set, its summaries or its values, learned from simulations near it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from poolwise.abc.batches import Simulations
from poolwise.abc.plain import tempering
from poolwise.abc.plain.experts import Experts, Singles, train
from poolwise.abc.plain.joint_prior import JointPrior
from poolwise.abc.plain.metric import Metric
from poolwise.abc.plain.problem import Problem
from poolwise.abc.plain.proposal import Proposal
from poolwise.abc.plain.summaries import spread_of
from poolwise.abc.verdict import influences
from poolwise.runtime.arrays import Floats, Ints

_VALUES = "independent values"
_MOST_OUTPUTS, _MOST_VALUES = 32, 128
_LEAST_KEPT, _MOST_KEPT = 400, 400_000  # simulations to learn from
_EXPERTS = (1, 8)  # the sizes of mixture that are tried
_MEMBERS = 4
_FOLDS = 8
_MOST_HELD = 6000
_STRAIGHT = 4.0  # robust sds, beyond which a value counts only by its logarithm
_BLUR = 1e-3  # in robust sds: noise that keeps an expert from collapsing on tied values
_NEAREST = 1500  # held-out simulations that judge each member
_GLANCE = 1000  # steps
_MOST_GAP = 0.15  # between two posteriors' means or sds, in sds
_TIE = 0.015  # in `information`: about two standard errors of a difference
_PAIRED = 1000  # simulations, the nearest
_MOST_LEFT_OVER = 0.1
_RIVALS = 24
_CHANCE = 3.0  # standard errors


@dataclass(frozen=True)
class TrainingSet:
    """Simulations from every proposal. A likelihood needs no weights for where they came from."""

    values: Floats  # (simulation, parameter)
    distances: Floats
    # Both are (simulation, output), less the observed. They have no columns if they are no option.
    data: Floats  # or the user's summaries
    learned_summaries: Floats

    @property
    def most(self) -> int:
        """How many simulations to keep."""
        return _MOST_KEPT * _MOST_OUTPUTS // max(self.data.shape[1], _MOST_OUTPUTS)

    @property
    def sources(self) -> dict[str, Floats]:
        """What a likelihood can be learned of."""
        both = {"data": self.data, "learned summaries": self.learned_summaries}
        short = {name: own for name, own in both.items() if own.shape[1] <= _MOST_OUTPUTS}
        return {name: own for name, own in short.items() if np.ptp(own, axis=0).any()}


def recorded(
    problem: Problem, metric: Metric, batches: Iterable[Simulations], record: list[TrainingSet]
) -> Iterator[Simulations]:
    """The batches, each added to the record as it passes."""
    for values, outputs in batches:
        gaps, distances = metric.measure(problem, outputs)
        # Outside the summaries' region they may fold back, so those are pushed away.
        gaps = np.where(np.isinf(distances)[:, None], gaps + np.sign(gaps), gaps)
        sources = outputs - problem.target, gaps if metric.stages else gaps[:, :0]
        short = (own if own.shape[1] <= _MOST_VALUES else own[:, :0].copy() for own in sources)
        record.append(TrainingSet(values.T, distances, *short))
        if sum(own.distances.size for own in record[1:]) > record[0].most:
            del record[0]
        yield values, outputs


def joined(record: Sequence[TrainingSet]) -> TrainingSet | None:
    """The latest simulations of all, if there is anything to learn from."""
    arrays = zip(*(vars(own).values() for own in record), strict=True)
    latest = [np.concatenate(own)[-record[0].most :] for own in arrays]
    enough = record and len(latest[0]) >= _LEAST_KEPT and TrainingSet(*latest).sources
    return TrainingSet(*latest) if enough else None


class _Scaling:
    """Puts (coordinate, point) on a common scale, with far tails drawn in and no constants."""

    def __init__(self, values: Floats) -> None:
        self._varies = np.ptp(values, axis=1) > 0
        self._centre = np.median(values[self._varies], axis=1, keepdims=True)
        self._spread = spread_of(values[self._varies].T)[:, None]

    def __call__(self, values: Floats) -> Floats:
        standard = (values[self._varies] - self._centre) / self._spread
        inner = standard.clip(-_STRAIGHT, _STRAIGHT)
        return np.asarray(inner + np.arcsinh(standard - inner))


class Likelihood:
    """Experts for what a line in the parameters leaves of the data, or of their summaries.

    Taken as independent values, the data have one density for all that is left of each.
    Each member of the ensemble holds out a fold of its own.
    """

    def __init__(
        self, space: JointPrior, training: TrainingSet, source: str, rng: np.random.Generator
    ) -> None:
        self._space, self.source, self._rng = space, source, rng
        gaps = training.data if source == _VALUES else training.sources[source]
        self._values, self._distances = training.values.T, training.distances
        self._inputs = _Scaling(self._features(self._values))
        # Whole numbers are spread over the gaps between them, so that they have a density.
        whole = np.all(gaps == np.round(gaps), axis=0) & (np.ptp(gaps, axis=0) > 0)
        outputs = (gaps + whole * rng.uniform(-0.5, 0.5, gaps.shape)).T
        scaling = _Scaling(outputs)
        self._outputs, self._observed = scaling(outputs), scaling(np.zeros((len(outputs), 1)))
        self._outputs += _BLUR * rng.standard_normal(self._outputs.shape)
        terms = np.vstack([self._inputs(self._features(self._values)), np.ones(len(gaps))])
        self._line = np.linalg.lstsq(terms @ terms.T, terms @ self._outputs.T)[0].T
        self._noise = (self._outputs - self._line @ terms).std(axis=1, keepdims=True)
        self._members: list[Experts] = []

    def _features(self, values: Floats) -> Floats:
        logs = self._space.free(values)[self._space.logged]
        return np.vstack([self._space.rounded(values), logs])

    def _standard(self, values: Floats, outputs: Floats) -> tuple[Singles, Singles]:
        x = self._inputs(self._features(values))
        y = (outputs - self._line[:, :-1] @ x - self._line[:, -1:]) / self._noise
        return x.astype(np.float32), y.astype(np.float32)

    def _fold(self, index: int) -> slice:
        return slice(index, None, max(_FOLDS, len(self._distances) // _MOST_HELD))

    def learn(self, steps: int, members: int = 1, sizes: Sequence[int] = _EXPERTS) -> Self:
        """Train members with the number of experts that fits the first fold best."""
        x, y = self._standard(self._values, self._outputs)
        one = y[:1] if self.source == _VALUES else y
        tried = [Experts(x, one, count, self._rng) for count in sizes]
        best = int(np.argmax([train(own, x, y, self._fold(0), steps, self._rng) for own in tried]))
        self._members = [tried[best]]
        for index in range(1, members):
            self._members.append(Experts(x, one, sizes[best], self._rng))
            train(self._members[-1], x, y, self._fold(index), steps, self._rng)
        return self

    def of_data(self, values: Floats) -> Floats:
        """(member, point): the log-likelihood of the observed data."""
        x, y = self._standard(values, self._observed)
        return np.array([member.log_density(x, y) for member in self._members], np.float64)

    def log_posterior(self, free: Floats) -> Floats:
        """Of the unbounded coordinates, up to a constant."""
        likelihood = self.of_data(self._space.values(free)).mean(axis=0)
        return np.asarray(self._space.log_prior(free) + likelihood)

    def _contest(self, index: int) -> tuple[Ints, Floats]:
        """For held-out simulations, the nearest first: whose parameters may have made each.

        It gives (rival, simulation), with the true one first, and a member's chances for them.
        """
        held = np.arange(len(self._distances))[self._fold(index)]
        order = np.argsort(self._distances[held], kind="stable")
        near = held[order[: min(_NEAREST, held.size // 2)]]
        rivals = np.vstack([near, np.random.default_rng(index).choice(held, (_RIVALS, near.size))])
        outputs = np.tile(self._outputs[:, near], len(rivals))
        pairs = self._standard(self._values[:, rivals.ravel()], outputs)
        logs = self._members[index].log_density(*pairs).astype(np.float64)
        return rivals, softmax(logs.reshape(rivals.shape), axis=0)

    def information(self) -> float:
        """The mean log chance of the true parameters, which any two likelihoods can compare."""
        return float(np.log(self._contest(0)[1][0] + 1e-4).mean())

    def left_over(self, summaries: Floats) -> float:
        """About the share of a parameter's variance that outputs explain where summaries are alike.

        If the summaries suffice, two such simulations are as likely with their parameters swapped.
        """
        one = np.argsort(self._distances, kind="stable")[: min(_PAIRED, len(summaries) // 4)]
        twin = one[np.ravel(KDTree(summaries[one]).query(summaries[one], [2])[1])]
        values = self._values[:, np.r_[one, twin, twin, one]]
        outputs = self._outputs[:, np.r_[one, twin]]
        logs = self._members[0].log_density(*self._standard(values, np.tile(outputs, 2)))
        return float(np.clip([1, 1, -1, -1] @ logs.reshape(4, -1), -5, 5).mean() / 2)

    def errors(self, draws: Floats) -> Floats:
        """For each parameter, how far its mean or sd may be off, in posterior sds.

        Members show their noise by disagreeing. A shared bias shows where the true parameters of
        held-out simulations near the data lie to one side of what the members expect.
        """
        moved = influences(self._space.rounded(draws))
        logs = self.of_data(draws)
        noise = (moved @ softmax(logs - logs.mean(axis=0), axis=1).T).std(axis=2, ddof=1)
        rivals, chances = np.stack([self._contest(at) for at in range(len(logs))], axis=-1)
        found = influences(self._space.rounded(draws), self._space.rounded(self._values))
        found = found.clip(-_STRAIGHT, _STRAIGHT)[:, :, rivals.astype(np.intp)]
        found -= np.einsum("kprnm,rnm->kpnm", found, chances)[:, :, None]
        surprises, variances = found[:, :, 0], np.einsum("kprnm,rnm->kpnm", found**2, chances)
        bias = np.zeros_like(noise)
        for count in rivals.shape[1] // np.array([1, 4, 16]):
            total, variance = (own[:, :, :count].sum(axis=(2, 3)) for own in (surprises, variances))
            chance = _CHANCE * np.linalg.norm(surprises[:, :, :count], axis=(2, 3))
            tilt = (np.abs(total) - chance) / (variance + 1e-9)
            bias = np.maximum(bias, tilt * moved.clip(-_STRAIGHT, _STRAIGHT).var(axis=2))
        # Members share their simulations, and so the noise of the line.
        shared = np.sqrt((len(draws) + len(self._outputs)) / len(self._distances))
        return np.asarray(np.sqrt(noise**2 + bias**2 + shared**2).max(axis=0))


def is_lossy(space: JointPrior, training: TrainingSet, rng: np.random.Generator) -> bool:
    """Whether a glance at the data's likelihood finds more in them than their summaries hold."""
    if len(training.sources) < 2:
        return False
    glance = Likelihood(space, training, "data", rng).learn(_GLANCE, sizes=[2])
    return glance.left_over(training.learned_summaries) > _MOST_LEFT_OVER


def likelihood_of_values(
    space: JointPrior,
    training: TrainingSet,
    draws: Floats,
    proposal: Proposal,
    rng: np.random.Generator,
) -> Likelihood | None:
    """If it contradicts the `draws` that learned summaries gave, and nothing predicts better.

    Summaries that serve most data sets can still mislead on this one, as they do with outliers.
    Values that simulations tie with, such as counts, have no density, and keep their summaries.
    """
    if not (training.data.size and training.data.all() and training.learned_summaries.size):
        return None
    glance = Likelihood(space, training, _VALUES, rng).learn(_GLANCE, sizes=[4])
    points, logs = tempering.weighted(space, glance.log_posterior, proposal, _MOST_HELD, rng)
    both = draws, space.rounded(space.values(points))
    if np.abs(influences(*map(space.free, both)) @ softmax(logs)).max() < _MOST_GAP:
        return None
    rivals = (Likelihood(space, training, source, rng) for source in training.sources)
    if any(x.learn(_GLANCE, sizes=[2]).information() > glance.information() + _TIE for x in rivals):
        return None
    return glance.learn(4 * _GLANCE, _MEMBERS, _EXPERTS[-1:])


def best_likelihood(
    space: JointPrior, training: TrainingSet, rng: np.random.Generator, *, final: bool
) -> Likelihood:
    """Of the source that says most about held-out parameters: roughly, or else in full."""
    found = [Likelihood(space, training, source, rng) for source in training.sources]
    count, best = len(training.distances), found[0]
    if len(found) > 1 or not final:
        steps = int(np.clip(count / 30, 1500, 2500))
        best = max((own.learn(steps) for own in found), key=Likelihood.information)
    return best.learn(int(np.clip(count / 4, 8000, 20_000)), _MEMBERS) if final else best
