"""A fitted line of a formula: what `means` answers along a predictor."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data.columns import column_of, matching_columns
from poolwise.display import marks
from poolwise.display.lines import Line
from poolwise.display.rows import PlottedRows, predictors_of
from poolwise.display.variables import AxisColumn
from poolwise.formula import Encoding
from poolwise.formula.syntax.time_terms import title_of
from poolwise.model.families import find_family
from poolwise.model.links import IDENTITY, LOG, LOGIT, PROBIT, SQRT
from poolwise.model.targets import find_target
from poolwise.posterior.prediction.predictive import Predictive
from poolwise.posterior.prediction.tables import prediction_draws, prediction_table
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.seeds import stream
from poolwise.workflow.answers.answer import Answer
from poolwise.workflow.answers.grid import mean_columns
from poolwise.workflow.answers.questions import means

STEPS, _FEWEST_STEPS = 60, 9
_USUAL_WORK = 2e8  # inverse links in one line
_ROW_WORK, _NODES = 100, 15  # the same, to encode a row and to integrate over groups
_NODES_IN_AXIS, _MOST_NODES = 3, 400  # the same, for each category's groups and for all
_HALVINGS = 5
_BEND, _COSTLY_BEND = 0.01, 0.04  # that are let pass, as shares of the line's height
_DRAWS, _SIMULATED_ROWS = 200, 150
_SHAPED_DRAWS = 500  # for a line through a curve, mo() or mi(), where each costs far more


@dataclass(frozen=True, kw_only=True)
class RegressionLine(Line):
    """Columns that are not held are averaged over.

    An observation is moved by as much as its own row's mean differs from the line: by the ratio
    under a log link. Simulated ones are moved alike, so the band is the one for the points.
    Those of a beta or a binomial response stay, since they would leave its range.
    """

    population: PlottedRows  # what is averaged over; its fit has these rows, unless they are `data`
    axis: AxisColumn  # x in the population
    options: Mapping[str, Any]  # of `means`

    @property
    def _encoding(self) -> Encoding:
        return self.rows.fit.regression().encoding

    @cached_property
    def _named(self) -> list[str]:
        """The columns of the factors whose fitted effects count: those that a given table names."""
        if not self.own_group and self.options.get("data") is None:
            return []
        given, factors = list(self.population.frame), self._encoding.group_columns.values()
        return [x for own in factors if all(matching_columns(given, x) for x in own) for x in own]

    def _groups(self, kind: str) -> str:
        return "fitted" if self._named else super()._groups(kind)

    @cached_property
    def _moving(self) -> list[str]:
        """The columns besides x that the mean depends on."""
        names = [*mean_columns(self._encoding), *self._named]
        if self.parameter is not None:
            plan = self._encoding.mean_plan("fitted", self.parameter)
            used = {name for node in plan.expressions for name in node.columns}
            names = [name for name in names if name in used]
        return [name for name in dict.fromkeys(names) if name != self.x.name]

    @cached_property
    def averaged(self) -> list[str]:
        """Those that are not held, and that vary."""
        free = {x: column_of(self.population.frame, x) for x in self._moving if x not in self.held}
        return [name for name, own in free.items() if own.ne(own.iloc[0]).any()]

    def is_stepped(self, kind: str) -> bool:
        """Whether a prediction reads x as a factor or a count, so exists only where x was seen."""
        encoding = self._encoding
        plan = (
            encoding.mean_plan(self._groups(kind), self.parameter)
            if kind == "mean"
            else encoding.plan
        )
        as_factor = (x.head in ("C", "mo") and self.x.name in x.columns for x in plan.expressions)
        trials = plan.additions.get("trials")
        return bool(self.x.levels or any(as_factor) or (trials and self.x.name in trials.columns))

    def places(self, kind: str, steps: int = STEPS) -> Floats:
        """Where along the axis to predict."""
        x = self.axis.values if self.x.levels else self.x.values
        places = np.unique(x[np.isfinite(x)])
        if self.x.levels or not places.size:
            return places
        if self.is_stepped(kind):
            return places[marks.evenly(places.size, steps)]
        return np.unique(np.linspace(places[0], places[-1], steps))

    def values(self, places: Floats) -> list[Any]:
        """What the column x holds at these places. A date counts days."""
        if not self.x.levels:
            return list(places.tolist())
        seen, first = np.unique(self.axis.values, return_index=True)
        column = column_of(self.population.frame, self.x.name)
        return column.iloc[first[seen.searchsorted(places)]].tolist()

    def _answer(self, places: Floats) -> Answer:
        # Trials and known errors move a new observation, and not the mean.
        at = {name: own for name, own in self.held.items() if name in self._moving}
        if self.x.name in mean_columns(self._encoding):
            at[self.x.name] = self.values(places)
        groups = "fitted" if self.own_group else None
        asked: dict[str, Any] = {"parameter": self.parameter} if self.parameter else {}
        asked |= {"draws": self._shaped_draws} if self._is_shaped else {}
        return means(
            self.population.fit, at=at, groups=groups, level=self.level, **self.options, **asked
        )

    @cached_property
    def _is_shaped(self) -> bool:
        return self._encoding.target(self.parameter).unshaped is not None

    @cached_property
    def _shaped_draws(self) -> int:
        """Fewer for an average over very many different rows."""
        frame = self.population.frame
        kinds = max((column_of(frame, name).nunique() for name in self.averaged), default=1)
        return _SHAPED_DRAWS if kinds <= STEPS else _DRAWS

    def _by_place(self, places: Floats, answer: Answer) -> pd.DataFrame:
        columns = pd.Index(["mean", "lower", "upper"])
        values = answer.table[columns].to_numpy()
        if self.has_categories:
            columns = pd.MultiIndex.from_product([self._encoding.response.categories, columns])
        rows = np.broadcast_to(values.reshape(-1, len(columns)), (places.size, len(columns)))
        return pd.DataFrame(rows, places, columns)

    @property
    def _first_steps(self) -> int:
        """Fewer where each is an average over many different rows."""
        frame, fit, family = self.population.frame, self.rows.fit, self._encoding.family
        if self.own_group:  # one of many small panels
            return _FEWEST_STEPS
        if not self.averaged:
            return STEPS
        sample = frame.iloc[marks.some(len(frame))]
        averaged = pd.DataFrame({x: column_of(sample, x).array for x in self.averaged})
        unique = len(averaged.drop_duplicates())
        work = _ROW_WORK * unique * len(frame) / len(sample)
        if self._is_shaped:
            work += unique * _SHAPED_DRAWS * _NODES * (_NODES if self._encoding.grouping else 1)
        elif not find_target(family).is_eta:
            is_closed = family.follows_link and family.link in (IDENTITY, LOG, PROBIT, SQRT)
            nodes = _NODES if self._encoding.grouping and not is_closed else 1
            categories = len(self._encoding.response.categories) if family.probabilities else 1
            if family.response == "categorical" and self._encoding.grouping:
                nodes = min(_NODES_IN_AXIS ** (categories - 1), _MOST_NODES)
            work += unique * fit.posterior.values[..., 0].size * nodes * categories
        return int(np.clip(_USUAL_WORK / work, _FEWEST_STEPS, STEPS))

    @cached_property
    def _first(self) -> tuple[Floats, Answer]:
        places = self.places("mean", self._first_steps)
        return places, self._answer(places)

    @property
    def fitted_means(self) -> pd.DataFrame | None:
        places, answer = self._first
        return None if answer.disagreeing is None else self._by_place(places, answer.disagreeing)

    @cached_property
    def means(self) -> pd.DataFrame:
        """With more places where the line bends."""
        found = self._by_place(*self._first)
        bend = _COSTLY_BEND if len(found) == _FEWEST_STEPS and not self.own_group else _BEND
        for _ in range(0 if self.is_stepped("mean") else _HALVINGS):
            if not (middles := _bent_steps(found, bend)).size or len(found) > 2 * STEPS:
                break
            found = pd.concat([found, self._by_place(middles, self._answer(middles))]).sort_index()
        return found

    def outcomes(self) -> pd.DataFrame:
        """For a row of the population that is given the held values."""
        places, sample = self.places("outcome"), self._sample()
        table = sample.iloc[np.tile(np.arange(len(sample)), places.size)].reset_index(drop=True)
        table[self.x.name] = pd.Series(self.values(places)).repeat(len(sample)).array
        if len(sample) == 1 and not self._is_adjusted:
            limits = self._limits(table)
        else:
            count = _DRAWS * _SIMULATED_ROWS // len(sample)
            draws = prediction_draws(self._predictive(table, "mean", draws=count), "outcome")
            draws = self._moved(table, places.repeat(len(sample)), draws / self._trials(table))
            by_place = pd.DataFrame(draws.T.reshape(places.size, -1).T)
            limits = by_place.quantile([(1 - self.level) / 2, (1 + self.level) / 2]).to_numpy()
        if not self.is_stepped("outcome"):
            limits = _steadied(limits, self._height(places))
        return pd.DataFrame(limits.T, places, ["lower", "upper"])

    def _sample(self) -> pd.DataFrame:
        """Rows that stand for the population, with the held values; one, if all are alike."""
        rows = self.population
        names = [x for x in [*predictors_of(rows.fit), *self._moving] if x != self.x.name]
        free = {x: column_of(rows.frame, x).array for x in names if x not in self.held}
        table = pd.DataFrame(free, range(len(rows.frame)))
        chances = rows.copies * table.notna().all(axis=1).to_numpy() + 1e-300
        chosen = stream(0).choice(len(table), _SIMULATED_ROWS, p=chances / chances.sum())
        if len(table) < _SIMULATED_ROWS and not np.ptp(chances):  # draws cost less than rows
            kept = rows.fit.posterior.values[:, :: rows.fit.posterior.stride, 0].size
            copies = math.ceil(_SIMULATED_ROWS * _DRAWS / max(kept, _DRAWS) / len(table))
            chosen = np.tile(np.arange(len(table)), copies)
        table = table.iloc[chosen]
        if not free or len(table.drop_duplicates()) == 1:
            table = table[:1]
        return pd.DataFrame({**table.reset_index(drop=True), **self.held}, range(len(table)))

    def _trials(self, table: pd.DataFrame) -> Floats:
        trials = np.ones(len(table))
        if "trials" in self._encoding.family.additions:
            encoded = self._encoding.encode(table, groups=False)
            trials[encoded.usable] = encoded.rows.trials
        return np.where(trials > 0, trials, np.nan)

    def _predictive(self, table: pd.DataFrame, kind: str, **asked: Any) -> Predictive:
        """With the groups of this `kind` of prediction. A gap needs no warning."""
        # One new group for the whole line, so that its band is smooth.
        plan, factors = self._encoding.plan, self._encoding.group_columns.values()
        absent = [x for own in factors for x in own if not matching_columns(list(table), x)]
        table = table.assign(**dict.fromkeys(absent, "new"))
        # A band lies around the line, so it follows no residuals, nor times that the line lacks.
        asked["integrated"] = tuple(
            title_of(call)
            for call in plan.in_time
            if call == plan.series
            or not all(matching_columns(list(table), x) for x in call.columns)
        )
        return replace(
            self.rows.fit.predictive(table, groups=self._groups(kind), **asked), caveat=""
        )

    def _limits(self, table: pd.DataFrame) -> Floats:
        """(2, row): the interval for a new observation."""
        found = prediction_table(self._predictive(table, "outcome"), "outcome", self.level)
        return np.asarray(found[["lower", "upper"]].to_numpy(np.float64).T / self._trials(table))

    def _height(self, places: Floats) -> Floats:
        return np.asarray(np.interp(places, self.means.index, self.means["mean"]))

    @cached_property
    def _is_adjusted(self) -> bool:
        family = self._encoding.family
        is_share = find_family(family.name).link == LOGIT
        if (is_share or family.link not in (IDENTITY, LOG)) and family.response != "binary":
            return False
        frame, held = self.rows.frame, {x: self.held[x] for x in self._moving if x in self.held}
        return bool(self.averaged) or any(column_of(frame, x).ne(held[x]).any() for x in held)

    def _moved(self, table: pd.DataFrame, places: Floats, values: Floats) -> Floats:
        """`values` is (..., row)."""
        if not self._is_adjusted:
            return values
        draws = _DRAWS // 4 if self._is_shaped else _DRAWS
        rows = self._predictive(table, "mean", outcomes=False, draws=draws)
        (alike, kinds), own = rows.distinct(), np.full(len(table), np.nan)
        means = alike.map(lambda span: alike.mean(span).mean(axis=0))
        own[rows.positions], line = np.concatenate([[], *means])[kinds], self._height(places)
        with np.errstate(all="ignore"):
            is_ratio = self._encoding.family.link == LOG
            return np.asarray(values * line / own if is_ratio else values + line - own)

    def adjusted(self, shown: Ints) -> Floats | None:
        rows, places = self.rows.take(shown), self.x.values[shown]
        if not self._is_adjusted:
            return None
        moved = self._moved(rows.frame, places, rows.y)
        is_binary = self._encoding.family.response == "binary"  # its shares are kept in range
        return moved if is_binary else moved.clip(*self.population.limits)

    def missed(self, shown: Ints) -> Floats | None:
        table = self.rows.frame.iloc[shown]
        return self._moved(table, self.x.values[shown], self._limits(table))


def _bent_steps(found: pd.DataFrame, bend: float) -> Floats:
    """The middle of each step beside a place that lies well off its neighbours' chord."""
    x, y = found.index.to_numpy(np.float64), found.to_numpy()
    along = ((x[1:-1] - x[:-2]) / (x[2:] - x[:-2]))[:, None]
    height = np.fmax.reduce(y, axis=None) - np.fmin.reduce(y, axis=None)
    with np.errstate(invalid="ignore"):
        bent = (np.abs(y[:-2] + along * (y[2:] - y[:-2]) - y[1:-1]) > bend * height).any(axis=1)
    places = np.flatnonzero(bent)
    return np.setdiff1d([(x[places] + x[places + 1]) / 2, (x[places + 1] + x[places + 2]) / 2], x)


def _steadied(limits: Floats, mean: Floats) -> Floats:
    """Take the Monte Carlo ripple out of a band's edges, and leave its course and width."""
    kernel, edges = np.array([1, 4, 6, 4, 1]) / 16, []
    for limit in limits:
        reach = np.convolve(np.pad(limit - mean, 2, "reflect", reflect_type="odd"), kernel, "valid")
        steady = np.clip(mean + reach, np.fmin.reduce(limit), np.fmax.reduce(limit))
        edges.append(np.where(np.isnan(steady), limit, steady))
    return np.array(edges)
