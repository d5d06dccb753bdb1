"""The likelihood of a few rows, with some groups' effects integrated out of all their predictors.

For each draw of the other parameters, Newton's method finds the normal that is nearest to the
effects' posterior. For normal rows that gives the integral exactly. For others it is the proposal
of a small importance sample, whose estimate of the integral is unbiased. If the draw's own effects
are one of that sample, the estimate's inverse is unbiased instead, as leaving the rows out needs.
So a poor proposal shows in the Pareto k, and not as a bias.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from poolwise.model.names import MU
from poolwise.model.structures.structure import Structure
from poolwise.posterior.fit import Fit
from poolwise.posterior.population import lower_roots
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.seeds import Purpose, stream
from poolwise.workflow.refit import model_of
from poolwise.workflow.scoring.scored_rows import Key, ScoredRows
from poolwise.workflow.scoring.units import Units

_PAIRS = 8  # of opposite points in the importance sample
_NEWTON_STEPS = 3
_VALUES_AT_ONCE = 1 << 20
_LEAST_SHARE = 1e-10  # of an effect's variance that may be its own, before rounding spoils it


class Level(NamedTuple):
    """One group of one latent."""

    latent: int
    code: int


class _Latent(NamedTuple):
    roots: Floats  # (draw, effect, effect), of the covariance
    codes: Ints  # each row's level, or -1
    order: Ints  # the rows, level by level
    starts: Ints  # where each level begins among them


def related_latents(fit: Fit) -> dict[int, Structure]:
    """By place, the structures that give each level a distribution given the others."""
    if all(own.is_plain for own in fit.posterior.groups):
        return {}
    each = enumerate(own.structure for own in model_of(fit).latents)
    return {place: own for place, own in each if own is not None and own.has_conditionals}


class GroupedRows:
    """The fitted rows, by the levels of each latent whose effects can be integrated out."""

    def __init__(self, rows: ScoredRows, related: Mapping[int, Structure]) -> None:
        self.rows, self._terms, self._related, self.latents = rows, rows.terms(), related, {}
        for place, own in enumerate(rows.draws.groups):
            if not (own.is_plain or place in related):
                continue
            matrices = rows.draws.covariance(own.factor, own.effects, rows.stride)[rows.chosen]
            roots, variances = lower_roots(matrices), matrices.diagonal(0, 1, 2)
            # Vastly far from a slope's origin the effects are left in, which is slower but right.
            if (np.median(roots.diagonal(0, 1, 2) ** 2 - _LEAST_SHARE * variances, 0) >= 0).all():
                codes = np.max([x.codes for x in self._terms if x.latent == place], axis=0)
                starts = np.cumsum(np.bincount(codes + 1))
                self.latents[place] = _Latent(
                    roots, codes, np.argsort(codes, kind="stable"), starts
                )

    def members(self, level: Level) -> Ints:
        """Its rows."""
        own = self.latents[level.latent]
        return own.order[own.starts[level.code] : own.starts[level.code + 1]]

    def levels(self, rows: Ints) -> list[Level]:
        """Those that any of these rows is in. Of related levels, one is taken given the rest."""
        found = []
        for place, own in self.latents.items():
            codes = np.setdiff1d(own.codes[rows], -1)[: 1 if place in self._related else None]
            found += [Level(place, code) for code in codes.tolist()]
        return found

    def _deviation(self, level: Level) -> tuple[Floats, Floats]:
        """Its effects less their prior mean, (draw, effect), and the roots of their covariance."""
        values, roots = (
            self.rows.draws.groups[level.latent].values,
            self.latents[level.latent].roots,
        )
        if (structure := self._related.get(level.latent)) is None:
            own = values[..., level.code]
        else:
            row = structure.precision_row(level.code)
            near, precision = np.flatnonzero(row), row[level.code]
            own = values[..., near] @ row[near] / precision
            roots = roots / math.sqrt(precision * structure.variance)
        return own.reshape(-1, roots.shape[1])[self.rows.chosen], roots

    def size(self, levels: Iterable[Level]) -> int:
        """How many effects they have."""
        return sum(self.latents[level.latent].roots.shape[1] for level in levels)

    def integral(self, places: Ints, levels: Sequence[Level]) -> "Integral":
        """Over the effects of levels whose rows are all among those at `places`."""
        rows, size = self.rows.take(places), self.size(levels)
        loadings = {key: np.zeros((places.size, size)) for key in rows.keys}
        effects, blocks, end = np.empty((rows.lead.draw_count, size)), [], 0
        for latent, code in levels:
            deviation, roots = self._deviation(Level(latent, code))
            block = slice(end, end := end + roots.shape[1])
            effects[:, block] = deviation
            blocks.append((block, roots))
            for term in (x for x in self._terms if x.latent == latent):
                own = (term.columns[:, places] * (term.codes[places] == code)).T
                loadings[term.predictor][:, block.start + term.first :][:, : own.shape[1]] = own
        loadings = {key: own for key, own in loadings.items() if own.any()}
        return Integral(rows, rows.predictors(slice(None)), loadings, effects, blocks)


@dataclass(frozen=True)
class Integral:
    """Predictor k is `predictors[k]` + (u - `effects`) `loadings[k]`', for effects u."""

    rows: ScoredRows
    predictors: dict[Key, Floats]  # (draw, row)
    loadings: dict[Key, Floats]  # (row, effect)
    effects: Floats  # (draw, effect), as they were drawn
    blocks: list[tuple[slice, Floats]]  # the roots of their covariance

    def log(self, rows: ScoredRows, *, is_fitted: bool) -> Floats:
        """For each draw, with `rows` observed. `is_fitted` says that the draws are given them."""
        count, size = self.effects.shape
        if not self.loadings:
            return np.asarray(rows.log_likelihood(slice(None)).sum(axis=1))
        step = max(1, _VALUES_AT_ONCE // (size * size + rows.positions.size))
        weight = int(rows.observations.weights.sum() * 4096)
        path = Purpose.SCORED_EFFECTS, int(rows.positions[-1]), weight, is_fitted
        rng, found = stream(rows.lead.request.seed, *path), []
        with np.errstate(all="ignore"):
            for first in range(0, count, step):
                found.append(_Piece(self, rows, slice(first, first + step)).log(rng, is_fitted))
        return np.concatenate(found)

    def nudges(self) -> dict[Key, Floats]:
        """For differences: wide enough to smooth a kink, and exact for a parabola even so."""
        return {key: 0.5 * self.predictors[key].std(axis=0) + 1e-9 for key in self.loadings}


class _Piece:
    """Some of the draws. Effects are u = roots v, so that v is standard normal."""

    def __init__(self, whole: Integral, rows: ScoredRows, draws: slice) -> None:
        self.whole, self.rows, self.draws, self.nudges = whole, rows, draws, whole.nudges()
        self.drawn = whole.effects[draws]
        self.roots = np.zeros((*self.drawn.shape, self.drawn.shape[1]))
        for block, roots in whole.blocks:
            self.roots[:, block, block] = roots[draws]
        self.is_normal = all(
            part == MU and own.family.is_normal and not own.observations.censoring.any()
            for name, part in whole.loadings
            for own in [rows.responses[name]]
        )

    def log(self, rng: np.random.Generator, is_fitted: bool) -> Floats:
        size = self.drawn.shape[1]
        start = np.broadcast_to(self.whole.effects.mean(axis=0), self.drawn.shape)
        if self.is_normal:
            v = np.zeros(self.drawn.shape)
            gradient, precision = self._expansion(v, start)
            peak = np.asarray(np.linalg.solve(precision, gradient[..., None])[..., 0], np.float64)
            return np.asarray(self._height(peak) - np.linalg.slogdet(precision).logabsdet / 2)
        peak, axes, bends = self._climb(start)
        df = 8 + 4 * size  # the proposal is a t, since the target's tails may be the prior's
        level = math.lgamma(df / 2) - math.lgamma((df + size) / 2) + size / 2 * math.log(df / 2)
        weights = []
        for pair in range(_PAIRS):
            t = rng.standard_normal(peak.shape) / np.sqrt(rng.chisquare(df, (len(peak), 1)) / df)
            if is_fitted and not pair:
                t = _times(axes.mT, self._standardised(self.drawn) - peak) * np.sqrt(bends)
            move = _times(axes, t / np.sqrt(bends))
            thinness = (df + size) / 2 * np.log1p(np.vecdot(t, t) / df)
            weights += [self._height(peak + sign * move) + thinness for sign in (1, -1)]
        mean = np.logaddexp.reduce(weights, axis=0) - math.log(len(weights))
        return np.asarray(mean + level - np.log(bends).sum(axis=1) / 2)

    def _standardised(self, u: Floats) -> Floats:
        """An effect with no spread has a v of zero."""
        flat = self.roots.diagonal(0, 1, 2) == 0
        roots = self.roots + flat[..., None] * np.eye(u.shape[1])
        return np.asarray(np.linalg.solve(roots, u[..., None])[..., 0] * ~flat)

    def _climb(self, start: Floats) -> tuple[Floats, Floats, Floats]:
        """The peak in v, and the axes and sizes of the curvature there."""
        v = self._standardised(start).clip(-6, 6)
        height = self._height(v)
        for _ in range(_NEWTON_STEPS):
            gradient, precision = self._expansion(v, _times(self.roots, v))
            bends, axes = np.linalg.eigh(precision)
            bends = np.maximum(np.abs(bends), 1)
            step = _times(axes, _times(axes.mT, gradient) / bends)
            is_short = np.mean(np.vecdot(step, gradient) < 0.25) > 0.9
            for _ in range(4):
                tried = self._height(v + step)
                better = tried >= height
                v, height = v + step * better[:, None], np.where(better, tried, height)
                step *= 0.25 * ~better[:, None]
                if is_short or better.all():
                    break
            if is_short:
                break
        return v, axes, bends

    def _rows_at(self, u: Floats) -> Callable[..., Floats]:
        """Each row's log-likelihood, (draw, row), after (predictor, sign) nudges."""
        centres = {key: own[self.draws] for key, own in self.whole.predictors.items()}
        for key, loadings in self.whole.loadings.items():
            centres[key] = centres[key] + (loadings @ (u - self.drawn).T).T

        def nudged(*nudges: tuple[Key, int]) -> Floats:
            moved = {key: own.copy("F") for key, own in centres.items()}
            for key, sign in nudges:
                moved[key] += sign * self.nudges[key]
            return self.rows.log_likelihood_at(moved, slice(None), self.draws)

        return nudged

    def _height(self, v: Floats) -> Floats:
        total = self._rows_at(_times(self.roots, v))().sum(axis=1) - np.vecdot(v, v) / 2
        return np.asarray(np.fmax(total, -np.inf))

    def _expansion(self, v: Floats, u: Floats) -> tuple[Floats, Floats]:
        """The height's gradient at v and its curvature, by the likelihood's parabola around u."""
        at, loadings, nudges = self._rows_at(u), self.whole.loadings, self.nudges
        centre, score, bend = at(), np.zeros(v.shape), np.zeros(self.roots.shape)
        ends = {key: (at((key, 1)), at((key, -1))) for key in loadings}
        sags = {key: 2 * centre - up - down for key, (up, down) in ends.items()}
        for key, (up, down) in ends.items():
            score += _finite((up - down) / (2 * nudges[key])) @ loadings[key]
        for a, b in combinations_with_replacement(loadings, 2):
            sag = sags[a]
            if a != b:
                sag = 2 * centre - at((a, 1), (b, 1)) - at((a, -1), (b, -1)) - sag - sags[b]
            i, j = np.nonzero(np.abs(loadings[a]).T @ np.abs(loadings[b]))
            products = loadings[a][:, i] * loadings[b][:, j]
            bend[:, i, j] += _finite(sag / (nudges[a] * nudges[b])) @ products
        bend = (bend + bend.mT) / 2
        score -= _times(bend, _times(self.roots, v) - u)
        precision = np.eye(v.shape[1]) + self.roots.mT @ bend @ self.roots
        return _times(self.roots.mT, score) - v, precision


def _finite(values: Floats) -> Floats:
    return np.where(np.abs(values) < 1e100, values, 0)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("dij,dj->di", matrices, vectors))


class SharedEffects:
    """As `OwnEffects`, where there are several linear predictors or related levels."""

    def __init__(self, groups: GroupedRows, units: Units) -> None:
        self._groups, self._units = groups, units

    def terms(self, unit: int, most_rows: int) -> list[Level]:
        """The unit's groups that have no more than so many rows."""
        levels = self._groups.levels(self._units.rows[[unit]])
        return [own for own in levels if self._groups.members(own).size <= most_rows]

    def log_likelihoods(self, unit: int, terms: Sequence[Level]) -> tuple[Floats, Floats]:
        """For each draw: that of the weight that is left out, and that of what is scored."""
        units, row = self._units, int(self._units.rows[unit])
        members = np.unique(np.concatenate([self._groups.members(own) for own in terms]))
        integral = self._groups.integral(np.append(members, row), terms)  # the observation is last
        rows, is_last = integral.rows, np.arange(members.size + 1) == members.size
        own = int(np.searchsorted(members, row))
        rest = units.lessened(rows.observations, own, unit, units.weights[unit])
        rest.y[-1], rest.trials[-1] = units.outcomes.y[unit], units.outcomes.trials[unit]

        def observing(weight: float) -> ScoredRows:
            return rows.observing(rest._replace(weights=np.where(is_last, weight, rest.weights)))

        without = integral.log(observing(0), is_fitted=False)
        taken = integral.log(observing(units.weights[unit]), is_fitted=True) - without
        others = [name for name in rows.responses if rows.scored not in (None, name)]
        if units.worth[unit] == 1 and not others:
            return taken, taken
        scored = observing(1).reweighted(dict.fromkeys(others, 1.0 * ~is_last))
        return taken, integral.log(scored, is_fitted=False) - without
