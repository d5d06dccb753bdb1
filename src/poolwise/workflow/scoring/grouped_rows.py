"""Which effects to integrate out when rows are left out, and which other rows those move."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from poolwise.model.latent import Latent
from poolwise.model.structures.conditionals import Conditionals, Move
from poolwise.model.structures.time import AUTOREGRESSION
from poolwise.posterior.fit import Fit
from poolwise.posterior.population import lower_roots
from poolwise.posterior.prediction.products import transpose_levels
from poolwise.runtime.arrays import Floats, Ints, distinct
from poolwise.workflow.refit import model_of
from poolwise.workflow.scoring.marginal import Integral, Spread
from poolwise.workflow.scoring.scored_rows import Key, ScoredRows, Term
from poolwise.workflow.scoring.series import LatentSeries, neighbours
from poolwise.workflow.scoring.units import Units

_COMPANIONS, _WITH_COMPANIONS = 32, 8  # of a whole group; and how many times its rows they may have
_KEPT_INTEGRALS = 2048
_LEAST_SHARE = 1e-10  # of an effect's variance that may be its own, before rounding spoils it


class Level(NamedTuple):
    """One group of one latent."""

    latent: int
    code: int
    companions: int = 0  # the most that may move against it, to keep a sum at zero
    is_series: bool = False  # of a latent ar(), with all its moments. The code is then the series'


class _Latent(NamedTuple):
    spread: Spread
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
                spread = Spread(matrices, roots).over(np.array([own.variance]))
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

    def _deviation(self, level: Level) -> tuple[Floats, Spread]:
        """Its effects less their prior mean, (draw, effect), and their prior spread."""
        own = self.latents[level.latent]
        if level.is_series and own.series:
            values = self.rows.draws.groups[level.latent].values
            roots = own.spread.roots * own.series.roots(level.code)
            drawn = values[:, :, 0, own.series.levels[level.code]][self._kept]
            return drawn, Spread(roots @ roots.mT, roots)
        if own.conditionals is None:
            values = self.rows.draws.groups[level.latent].values[..., level.code]
            return values[self._kept], own.spread
        deviation, precisions = own.conditionals.given_rest(level.code, level.companions)
        return deviation, own.spread.over(precisions)

    def deviations(self, latent: int, codes: Ints) -> tuple[Floats, Floats]:
        """Of levels that move alone: (level, effect, draw), and what their prior sds are times."""
        if given := self.latents[latent].conditionals:
            deviations, precisions = zip(*(given.given_rest(x, 0) for x in codes), strict=True)
            return np.array(deviations).mT, np.array(precisions) ** -0.5
        values = self.rows.draws.groups[latent].values
        found = np.empty((codes.size, values.shape[2], self.rows.chosen.size))
        chains, draws, levels = (own.astype(np.uint64) for own in (*self._kept, codes))
        transpose_levels(values, chains, draws, levels, 0, found)
        return found, np.ones((1, 1))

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

    def integral(self, places: Ints, levels: Sequence[Level]) -> Integral:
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


class SharedEffects:
    """As `OwnEffects`, where there are several linear predictors, or residuals are serial."""

    def __init__(self, groups: GroupedRows, units: Units) -> None:
        self._groups, self._units = groups, units
        self._as_fitted = functools.lru_cache(_KEPT_INTEGRALS)(self._fitted_integral)

    def _fitted_integral(self, *terms: Level) -> Floats:
        """That of all their rows, which is the same whichever is left out."""
        integral = self._groups.integral(self._groups.moved(terms), terms)
        return integral.log(integral.rows, is_fitted=True)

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
        if rest.trials[own] == rest.trials[-1] == rows.observations.trials[own]:
            taken = self._as_fitted(*terms) - without
        else:  # trials that are taken apart have another constant
            taken = integral.log(observing(units.weights[unit]), is_fitted=True) - without
        others = [name for name in rows.responses if rows.scored not in (None, name)]
        if units.worth[unit] == 1 and not others:
            return taken, taken
        scored = observing(1).reweighted(dict.fromkeys(others, 1.0 * ~is_last))
        return taken, integral.log(scored, is_fitted=False) - without
