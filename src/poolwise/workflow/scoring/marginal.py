"""The likelihood of a few rows, with some groups' effects integrated out of all their predictors.

For each draw of the other parameters, Newton's method finds the normal that is nearest to the
effects' posterior. For normal rows that gives the integral exactly. For others it is the proposal
of a small importance sample, whose estimate of the integral is unbiased. If the draw's own effects
are one of that sample, the estimate's inverse is unbiased instead, as leaving the rows out needs.
So a poor proposal shows in the Pareto k, and not as a bias.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, islice
from typing import NamedTuple

import numpy as np

from poolwise.model.latent import Latent
from poolwise.model.names import MU
from poolwise.model.structures.conditionals import Conditionals, Move
from poolwise.model.structures.time import AUTOREGRESSION
from poolwise.posterior.fit import Fit
from poolwise.posterior.population import lower_roots
from poolwise.runtime.arrays import Floats, Ints, distinct
from poolwise.runtime.seeds import Purpose, stream
from poolwise.workflow.refit import model_of
from poolwise.workflow.scoring.scored_rows import Key, ScoredRows, Term
from poolwise.workflow.scoring.series import EARLIER, LatentSeries, chained, neighbours
from poolwise.workflow.scoring.units import Units

_PAIRS = 8  # of opposite points in the importance sample
_NEWTON_STEPS = 3
_COMPANIONS, _WITH_COMPANIONS = 32, 8  # of a whole group; and how many times its rows they may have
_VALUES_AT_ONCE = 1 << 20
_LEAST_SHARE = 1e-10  # of an effect's variance that may be its own, before rounding spoils it


class Level(NamedTuple):
    """One group of one latent."""

    latent: int
    code: int
    companions: int = 0  # the most that may move against it, to keep a sum at zero
    is_series: bool = False  # of a latent ar(), with all its moments. The code is then the series'


class _Spread(NamedTuple):
    covariance: Floats  # (draw, effect, effect)
    roots: Floats

    def over(self, precisions: Floats) -> "_Spread":
        shares = 1 / precisions[:, None, None]
        return _Spread(self.covariance * shares, self.roots * np.sqrt(shares))


class _Latent(NamedTuple):
    spread: _Spread
    terms: list[Term]
    order: Ints  # the rows, level by level
    starts: Ints  # where each level begins among them
    conditionals: Conditionals | None  # if its levels are related
    series: LatentSeries | None  # if it is an ar()


def related_latents(fit: Fit) -> dict[int, Latent]:
    """By place, those that have a structure."""
    if all(own.is_plain for own in fit.posterior.groups):
        return {}
    return {place: own for place, own in enumerate(model_of(fit).latents) if own.structure}


class GroupedRows:
    """The fitted rows, by the levels of each latent whose effects can be integrated out."""

    def __init__(self, rows: ScoredRows, related: Mapping[int, Latent]) -> None:
        self.rows, self.latents, terms = rows, {}, rows.terms()
        self._kept = np.divmod(rows.chosen, rows.draws.values[:, :: rows.stride].shape[1])
        self._neighbours = neighbours(rows)
        for place, own in enumerate(rows.draws.groups):
            matrices = rows.draws.covariance(own.factor, own.effects, rows.stride)[rows.chosen]
            roots, variances = lower_roots(matrices), matrices.diagonal(0, 1, 2)
            # Vastly far from a slope's origin the effects are left in, which is slower but right.
            if (np.median(roots.diagonal(0, 1, 2) ** 2 - _LEAST_SHARE * variances, 0) >= 0).all():
                loaded = [x for x in terms if x.latent == place]
                order, starts = _by_level(loaded, len(own.levels))
                given = self._conditionals(place, related.get(place), np.diff(starts))
                spread = _Spread(matrices, roots).over(np.array([own.variance]))
                series = None
                if own.process == AUTOREGRESSION:
                    series = LatentSeries(own, self._dependence(related[place]))
                self.latents[place] = _Latent(spread, loaded, order, starts, given, series)

    def _dependence(self, latent: Latent) -> Floats:
        """The draws of its structure's parameter, or zeros."""
        rows, parameter = self.rows, latent.structure_parameter
        if parameter is None:
            return np.zeros(rows.chosen.size)
        return rows.draws.columns([parameter.name], rows.stride).take(rows.chosen)

    def _conditionals(self, place: int, latent: Latent | None, sizes: Ints) -> Conditionals | None:
        if latent is None or latent.structure is None:
            return None
        effects = self.rows.draws.groups[place].values[self._kept]
        return Conditionals(latent.structure, effects, self._dependence(latent), sizes)

    def members(self, level: Level) -> Ints:
        """Its rows."""
        own = self.latents[level.latent]
        return own.order[own.starts[level.code] : own.starts[level.code + 1]]

    def _move(self, level: Level) -> Move:
        if level.is_series and (series := self.latents[level.latent].series):
            return Move(codes := series.levels[level.code], np.eye(codes.size))
        if given := self.latents[level.latent].conditionals:
            return given.move(level.code, level.companions)
        return Move(np.array([level.code]), np.ones(1))

    def moved(self, levels: Iterable[Level]) -> Ints:
        """The rows of these levels and of their companions, and their neighbours in time."""
        each = [
            self.members(Level(x.latent, code)) for x in levels for code in self._move(x).levels
        ]
        rows = np.concatenate([np.zeros(0, np.intp), *each])
        return distinct(np.append(rows, self._neighbours[:, rows]))

    def levels(self, rows: Ints, companions: int = _COMPANIONS) -> list[Level]:
        """Those that any of these rows is in. Of related levels, one is taken given the rest."""
        found = []
        for place, own in self.latents.items():
            codes = sorted({code for x in own.terms for code in x.codes[rows].tolist()} - {-1})
            if own.conditionals is None:
                found += [Level(place, code) for code in codes]
            else:
                most = companions if own.conditionals.bound else 0
                each = (Level(place, code, most) for code in codes)
                found += islice((x for x in each if self._move(x).levels.size), 1)
        return found

    def nested(self, rows: Ints) -> list[Level]:
        """The levels that have no rows but these. A latent ar() gives whole series if it can."""
        whole: list[Level] = []
        for place, own in self.latents.items():
            if own.series:
                codes = np.setdiff1d([x.codes[rows] for x in own.terms], -1)
                each = np.unique(own.series.of_level[codes]).tolist()
                whole += [Level(place, code, is_series=True) for code in each]
        whole = [level for level in whole if np.isin(self.moved([level]), rows).all()]
        single = (x for x in self.levels(rows) if all(x.latent != one.latent for one in whole))
        return whole + [level for level in single if np.isin(self.members(level), rows).all()]

    def small_levels(self, row: int, most_rows: int) -> list[Level]:
        """Those of a row that have no more than so many rows, and bring few more along."""
        return [
            own
            for own in self.levels(np.array([row]), most_rows // 2)
            if self.members(own).size <= most_rows
            and (not own.companions or self.moved([own]).size <= _WITH_COMPANIONS * most_rows)
        ]

    def _deviation(self, level: Level) -> tuple[Floats, _Spread]:
        """Its effects less their prior mean, (draw, effect), and their prior spread."""
        own = self.latents[level.latent]
        if level.is_series and own.series:
            values = self.rows.draws.groups[level.latent].values
            roots = own.spread.roots * own.series.roots(level.code)
            drawn = values[:, :, 0, own.series.levels[level.code]][self._kept]
            return drawn, _Spread(roots @ roots.mT, roots)
        if own.conditionals is None:
            values = self.rows.draws.groups[level.latent].values[..., level.code]
            return values[self._kept], own.spread
        deviation, precisions = own.conditionals.given_rest(level.code, level.companions)
        return deviation, own.spread.over(precisions)

    def size(self, levels: Iterable[Level]) -> int:
        """How many effects they have."""
        return sum(
            self._move(x).levels.size
            if x.is_series
            else self.latents[x.latent].spread.roots.shape[1]
            for x in levels
        )

    def loadings(self, places: Ints, levels: Sequence[Level]) -> dict[Key, Floats]:
        """(row, effect), for each predictor of these rows that the levels' effects enter."""
        found = {key: np.zeros((places.size, self.size(levels))) for key in self.rows.keys}
        first = 0
        for level in levels:
            move = self._move(level)
            for term in self.latents[level.latent].terms:
                shares = (term.codes[places, None] == move.levels) @ move.shares
                own = (term.columns[:, places] * shares.T).T
                found[term.predictor][:, first + term.first :][:, : own.shape[1]] += own
            first += self.size([level])
        return {key: own for key, own in found.items() if own.any()}

    def integral(self, places: Ints, levels: Sequence[Level]) -> "Integral":
        """Over the effects of some levels, for the rows at `places` given any others they move."""
        moved, asked = self.moved(levels), places.size
        places = np.append(places, moved[~np.isin(moved, places)])
        rows, blocks, end = self.rows.take(places), [], 0
        effects = np.empty((rows.lead.draw_count, self.size(levels)))
        for level in levels:
            deviation, spread = self._deviation(level)
            block = slice(end, end := end + deviation.shape[1])
            effects[:, block] = deviation
            blocks.append((block, spread))
        loadings = self.loadings(places, levels)
        return Integral(rows, rows.predictors(slice(None)), loadings, effects, blocks, asked)


def _by_level(terms: Sequence[Term], levels: int) -> tuple[Ints, Ints]:
    size = terms[0].codes.size
    keys = distinct(np.concatenate([x.codes * size + np.arange(size) for x in terms]))
    return keys % size, np.searchsorted(keys, np.arange(levels + 1) * size)


@dataclass(frozen=True)
class Integral:
    """Predictor k is `predictors[k]` + (u - `effects`) `loadings[k]`', for effects u."""

    rows: ScoredRows
    predictors: dict[Key, Floats]  # (draw, row)
    loadings: dict[Key, Floats]  # (row, effect)
    effects: Floats  # (draw, effect), as they were drawn
    blocks: list[tuple[slice, _Spread]]  # of their prior
    asked: int  # the first rows. Any later ones are given, as they were fitted

    def log(self, rows: ScoredRows, *, is_fitted: bool) -> Floats:
        """For each draw, with `rows` observed. `is_fitted` says that the draws are given them."""
        if self.asked == rows.positions.size:
            return self._log(rows, is_fitted)
        is_given = np.arange(rows.positions.size) >= self.asked
        factors = {
            name: own.observations.weights
            / self.rows.responses[name].observations.weights.clip(1e-300)
            for name, own in rows.responses.items()
        }
        both = self.rows.reweighted({x: np.where(is_given, 1, own) for x, own in factors.items()})
        given = self.rows.reweighted(dict.fromkeys(factors, is_given.astype(np.float64)))
        return self._log(both, is_fitted) - self._log(given, False)

    def _log(self, rows: ScoredRows, is_fitted: bool) -> Floats:
        (count, size), rows = self.effects.shape, chained(rows)
        predictors, loadings = rows.extended(self.predictors, 1), rows.extended(self.loadings, 0)
        whole = replace(self, predictors=predictors, loadings=loadings)
        if not self.loadings:
            return np.asarray(rows.log_likelihood(slice(None)).sum(axis=1))
        step = max(1, _VALUES_AT_ONCE // (size * size + rows.positions.size))
        weight = int(rows.observations.weights.sum() * 4096)
        path = Purpose.SCORED_EFFECTS, int(rows.positions[-1]), weight, is_fitted
        rng, found = stream(rows.lead.request.seed, *path), []
        with np.errstate(all="ignore"):
            for first in range(0, count, step):
                found.append(_Piece(whole, rows, slice(first, first + step)).log(rng, is_fitted))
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
        for block, spread in whole.blocks:
            self.roots[:, block, block] = spread.roots[draws]
        self.is_normal = all(
            part in (MU, EARLIER + MU)
            and own.family.is_normal
            and not own.observations.censoring.any()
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
    """As `OwnEffects`, where there are several linear predictors, or residuals are serial."""

    def __init__(self, groups: GroupedRows, units: Units) -> None:
        self._groups, self._units = groups, units

    def terms(self, unit: int, most_rows: int) -> list[Level]:
        """The unit's groups that have no more than so many rows."""
        return self._groups.small_levels(int(self._units.rows[unit]), most_rows)

    def log_likelihoods(self, unit: int, terms: Sequence[Level]) -> tuple[Floats, Floats]:
        """For each draw: that of the weight that is left out, and that of what is scored."""
        units, row = self._units, int(self._units.rows[unit])
        members = self._groups.moved(terms)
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
