"""One value for each parameter of a curve, with no starting values from the user.

A parameter starts from its prior if the user gave one, or else from its named curve's hint. Any
other is tried at the sizes that the data's own units suggest.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poolwise.model.curves import CURVES
from poolwise.model.expressions.graph import (
    COLUMN,
    ONE,
    PREDICTOR,
    SCALAR,
    Expression,
    in_order,
    leaves,
)
from poolwise.model.expressions.operators import Evaluation, gradient
from poolwise.model.expressions.shaping import Shaping
from poolwise.model.links import IDENTITY, LOG, LOGIT
from poolwise.model.pooled.descent import Problem, descend
from poolwise.model.priors import Constant, Flat, Normal, Prior
from poolwise.runtime.arrays import Floats, finite_or_zero
from poolwise.runtime.errors import InputError

WIDTH = 2.5  # of a default prior, in units of its parameter
_STARTS, _CANDIDATES = 24, 3000
_MOST_ERROR = 3.0  # in units: past this standard error, the data set no scale
_NEAR = 25.0  # in deviance: an optimum that may matter once the groups have their effects
_BARRIER = 4.0  # in deviance, between two optima that are not one
_SAME_CURVE = 1.0  # the squared distance between two fits, in standard errors


class Belief(NamedTuple):
    """What is known of a level beforehand, on its link's scale."""

    centre: float = 0.0
    sd: float = math.inf
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of(cls, prior: Prior) -> "Belief":
        """With a prior's median and quartiles."""
        if isinstance(prior, Normal | Flat):
            return cls(prior.mean, prior.sd) if isinstance(prior, Normal) else cls()
        if isinstance(prior, Constant):
            return cls(prior.value, 1.0, prior.value, prior.value)
        low, first, median, third, high = prior.distribution().ppf(
            [1e-6, 0.25, 0.5, 0.75, 1 - 1e-6]
        )
        return cls(median, (third - first) / 1.35, low, high)


class Optimum(NamedTuple):
    """Another than the best."""

    levels: dict[str, float]
    is_mirror: bool  # it gives the same curve


@dataclass
class Levels:
    """Of a shaping's linear predictors. Each is a value less any offset."""

    values: dict[str, float]
    sensitivities: dict[str, float] = field(default_factory=dict)  # of a result, at those
    units: dict[str, float] = field(default_factory=dict)  # of those that have a link or a hint
    others: list[Optimum] = field(default_factory=list)
    unsound: list[str] = field(default_factory=list)  # the data cannot scale them
    undefined: Floats | None = None  # if no start gave a whole curve: how often each row failed


@dataclass(frozen=True)
class Search:
    """For the levels of the parameters in one result, with all the others held."""

    shaping: Shaping
    result: Expression
    offsets: Mapping[str, Floats]
    target: Floats
    shares: Floats
    names: list[str]
    given: Mapping[str, Belief]  # by the user's priors
    levels: Levels

    def values(self, evaluate: Evaluation, points: Floats) -> Floats:
        """(start, result, row). Shares are equal, and any other scalar is 1."""
        held = {x: 1 / len(own) for own in self.shaping.simplexes for x in own}
        moved = dict(zip(self.names, points.T[..., None], strict=True))

        def read(own: Expression) -> Floats | float:
            if own.head == PREDICTOR:
                level: Floats | float = moved.get(own.value, self.levels.values.get(own.value, 0.0))
                return level + self.offsets[own.value] if own.value in self.offsets else level
            return (
                held.get(own.value, 1.0) if own.head == SCALAR else self.shaping.columns[own.value]
            )

        results = evaluate(read)
        found = np.empty((len(points), len(results), self.target.size))
        for place, own in enumerate(results):
            found[:, place] = own
        return found

    @cached_property
    def slopes(self) -> dict[str, Expression]:
        """The result's, in each predictor."""
        return gradient({self.result: ONE})

    @cached_property
    def hints(self) -> dict[str, tuple[float, float]]:
        """From named curves: each parameter's value and unit."""
        found, inside = dict[str, tuple[float, float]](), set(in_order([self.result]))
        for call in (own for own in self.shaping.calls if own.value in inside):
            inputs = self.values(Evaluation(call.inputs), np.zeros((1, len(self.names))))[0]
            # A curve may be the argument of a log, as it is for a lognormal response.
            is_logged = any(x.head == "log" and x.operands == (call.value,) for x in inside)
            try:
                each = CURVES[call.name].hints(
                    np.exp(self.target) if is_logged else self.target, *inputs
                )
            except InputError:
                raise
            except (ValueError, IndexError, ZeroDivisionError, OverflowError):
                continue  # these rows are nothing like that curve
            for name, hint in zip(call.parameters, each, strict=True):
                if name in self.names:
                    link = self.shaping.links[name]
                    value = float(link.forward(np.array(hint.value)))
                    unit = hint.spread if link == IDENTITY else 1.0
                    found |= (
                        {name: (value, unit)}
                        if math.isfinite(value) and 0 < unit < math.inf
                        else {}
                    )
        return found

    @cached_property
    def problem(self) -> Problem:
        """A hint is a prior as wide as the default."""
        hinted = {name: Belief(value, WIDTH * unit) for name, (value, unit) in self.hints.items()}
        centres, sds, *limits = np.array(
            [(hinted | dict(self.given)).get(x, Belief()) for x in self.names]
        ).T
        curve, slopes = Evaluation([self.result]), Evaluation(self.slopes[x] for x in self.names)
        return Problem(
            lambda points: self.values(curve, points)[:, 0],
            lambda points: finite_or_zero(self.values(slopes, points)),
            self.target,
            self.shares,
            centres,
            sds**-2.0,
            (limits[0], limits[1]),
        )

    def run(self) -> None:
        """Add to `levels`."""
        problem, levels = self.problem, self.levels
        if not self.names:
            points = np.zeros((1, 0))
        elif np.isfinite((ends := descend(problem, starts := self._starts()))[1][0]):
            points = ends[0]
            levels.others += self._others(*ends)
            levels.unsound += self._unsound(points[0])
        else:
            points = starts
        if not np.isfinite(fitted := problem.curve(points))[0].all():
            levels.undefined = (~np.isfinite(fitted)).mean(axis=0)
            return
        levels.values |= dict(zip(self.names, points[0].tolist(), strict=True))
        levels.units |= {name: unit for name, (_, unit) in self.hints.items()}
        slopes = finite_or_zero(self.values(Evaluation(self.slopes.values()), points[:1])[0])
        sizes = np.sqrt(slopes**2 @ self.shares / self.shares.size).tolist()
        levels.sensitivities = dict(zip(self.slopes, sizes, strict=True)) | levels.sensitivities

    def _starts(self) -> Floats:
        """Draws from the priors, or if those are lacking or fit badly, the best of many tries."""
        problem, rng = self.problem, np.random.default_rng(0)
        normals = (
            rng.standard_normal((_CANDIDATES, len(self.names)))
            * np.linspace(0, 1.5, _CANDIDATES)[:, None]
        )
        drawn = (problem.centres + normals * problem.precisions**-0.5).clip(*problem.limits)
        plain = drawn[:: _CANDIDATES // _STARTS]
        if (
            problem.precisions.all()
            and problem.noise(problem.curve(plain[:1]))[0] < 25 * self.target.var()
        ):
            return np.asarray(plain)
        sized = np.column_stack([self._sized(name, rng) for name in self.names]).clip(
            *problem.limits
        )
        tries = np.where(np.isfinite(drawn) & (rng.random(drawn.shape) < 0.5), drawn, sized)
        few = slice(None, None, -(-self.target.size // 48))
        some = replace(
            self,
            shaping=self.shaping.take(few),
            target=self.target[few],
            offsets={x: own[few] for x, own in self.offsets.items()},
        )
        misses = ((some.values(Evaluation([self.result]), tries)[:, 0] - some.target) ** 2).sum(
            axis=1
        )
        best = np.argsort(np.where(np.isnan(misses), np.inf, misses))
        return np.vstack(
            [
                tries[best[: 2 * _STARTS]],
                tries[best[2 * _STARTS : 20 * _STARTS : 9]],
                np.nan_to_num(plain[:1]),
            ]
        )

    def _sized(self, name: str, rng: np.random.Generator) -> Floats:
        """Values of the response or a column; or their sizes, ratios and inverses, roughly."""
        link = self.shaping.links.get(name, IDENTITY)
        if link == LOGIT:
            return rng.normal(0, 2, _CANDIDATES)
        columns = [self.target, *(self.shaping.columns[x] for x in leaves([self.result], COLUMN))]
        sizes = np.array([1, *(x for own in columns for x in (own.std(), np.abs(own).mean()) if x)])
        first, second = (
            rng.choice(sizes, _CANDIDATES) ** rng.integers(-1, 2, _CANDIDATES) for _ in range(2)
        )
        amounts = (
            first
            * np.where(rng.random(_CANDIDATES) < 0.5, second, 1)
            * rng.lognormal(0, 1, _CANDIDATES)
        )
        amounts *= rng.choice([1, 1, -1], _CANDIDATES)
        values = np.where(
            rng.random(_CANDIDATES) < 0.3, rng.choice(np.ravel(columns), _CANDIDATES), amounts
        )
        return np.log(np.abs(values) + 1e-300) if link == LOG else values

    def _others(self, points: Floats, deviances: Floats) -> list[Optimum]:
        """Those that a barrier keeps apart from every better one."""
        problem, kept = self.problem, [0]
        fitted = problem.curve(points)
        distances = (fitted - fitted[0]) ** 2 @ self.shares / problem.noise(fitted[:1])
        for at in np.flatnonzero(deviances < deviances[0] + _NEAR)[1:].tolist():
            if np.isclose(deviances[at], deviances[kept], rtol=0, atol=0.01).any() and np.allclose(
                points[at], points[kept[-1]], rtol=0.02
            ):
                continue
            between = np.vstack(
                [points[kept] + share * (points[at] - points[kept]) for share in (0.3, 0.5, 0.7)]
            )
            heights = problem.deviance(between, problem.curve(between)).reshape(3, -1).max(axis=0)
            if (heights > deviances[at] + _BARRIER).all():
                kept.append(at)
        named = (dict(zip(self.names, points[at].tolist(), strict=True)) for at in kept[1:])
        return [
            Optimum(own, bool(distances[at] < _SAME_CURVE))
            for own, at in zip(named, kept[1:], strict=True)
        ]

    def _unsound(self, best: Floats) -> list[str]:
        """Those with no prior that the rows leave loose, or that have run off to a plateau."""
        problem = self.problem
        if problem.precisions.all():
            return []
        fitted, slopes = problem.curve(best[None]), problem.slopes(best[None])[0]
        sizes = np.sqrt(slopes**2 @ self.shares / self.shares.size) + 1e-150
        is_linked = np.array([self.shaping.links.get(x, IDENTITY) != IDENTITY for x in self.names])
        units = np.where(is_linked, 1, self.target.std() / sizes)
        units = np.minimum(units, problem.precisions**-0.5)  # a step's place has no slope
        curvature = problem.expansion(best[None], fitted)[1][0] * units * units[:, None]
        bends, axes = np.linalg.eigh(np.nan_to_num(curvature))
        errors = np.sqrt(axes**2 @ (1 / np.where(bends > 1e-13 * bends.max(), bends, 1e-30)))
        nudges = np.diag(np.minimum(units, self.target.std() / sizes) / 20)
        moved = [
            (problem.curve(best + sign * nudges) - fitted) ** 2 @ self.shares for sign in (1, -1)
        ]
        ratios = np.sqrt(np.array(moved) / self.shares.size) / (nudges.diagonal() * sizes)
        is_sound = (errors < _MOST_ERROR) & (np.abs(np.log(ratios)) < math.log(4)).all(axis=0)
        return [
            x
            for x, own, known in zip(self.names, is_sound, problem.precisions, strict=True)
            if not (own or known)
        ]
