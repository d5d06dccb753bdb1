"""A question's settings, the population that they apply to, and the averages that answer it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from poolwise.data.columns import as_list, as_numbers, label_of
from poolwise.data.frames import as_frame
from poolwise.formula.syntax.time_terms import title_of
from poolwise.posterior.estimates import Rope
from poolwise.posterior.fit import Fit
from poolwise.posterior.prediction.predictive import GROUPS
from poolwise.posterior.predictor import UNTESTED
from poolwise.runtime.arrays import Bools, Floats
from poolwise.runtime.errors import InputError, one_of
from poolwise.runtime.seeds import Purpose, stream
from poolwise.workflow.answers.answer import Answer, differ
from poolwise.workflow.answers.averages import Averager, Vary
from poolwise.workflow.answers.counts import Counts
from poolwise.workflow.answers.estimand import Estimand
from poolwise.workflow.answers.grid import (
    ReferenceGrid,
    column_named,
    make_grid,
    mean_columns,
    number_of,
    read_settings,
)
from poolwise.workflow.answers.leeway import Leeway
from poolwise.workflow.answers.many_settings import as_they_are, average_together
from poolwise.workflow.answers.moments import every_moment
from poolwise.workflow.answers.nesting import followers_of
from poolwise.workflow.answers.reading import (
    given_sizes,
    observation_counts,
    population_rows,
    with_gaps_held,
)
from poolwise.workflow.answers.reference import ROW, Population, reference_population
from poolwise.workflow.results import convergence_caveat, imputation_caveat

_GROUPS_MEAN = {
    "average": "Group effects are integrated out: this is for the whole population of groups.",
    "typical": "Group effects are zero: this is for a typical group.",
    "fitted": "Group effects are those of the fitted groups: this is for these groups alone.",
    "new": "Group effects are drawn afresh: this is for one group that has not been seen.",
}
_ON_LINK = "Group effects average to zero on this scale, so this is for a typical group."
_WIDE = "The model has more coefficients than rows, so the priors may decide this."
# A first look for a disagreement between the population of groups and the fitted ones.
_GLANCED_ROWS, _GLANCED_CELLS, _GLANCED_DRAWS = 2_000, 8, 40
_WORTH_A_LOOK = 0.1  # as a share of the larger mean
_FITTED_VALUES, _FITTED_DRAWS = 10_000_000, 1_000  # the most that the second look spends

_SHOWN = ("level", "interval", "rope")


class QuestionOptions(TypedDict, total=False):
    """What every question takes."""

    response: str | None  # which, if the fit has several
    parameter: str | None  # of the family, such as "sigma", in place of the mean
    groups: str | None  # "average", "typical", "fitted" or "new"
    per: str | None  # the grouping factor whose levels count once each, or "row"
    data: Any  # the rows to average over, in place of the fitted ones
    weights: Any  # a column of those rows, or a number for each: how many people it stands for
    within: str | Sequence[str] | None  # columns that split the rows into subgroups, as they are
    scale: str  # "response" or "link"
    level: float
    interval: str  # "central" or "hdi"
    rope: Rope
    seed: int | None  # for groups that are new
    draws: int | None  # use no more than so many, evenly spaced


def estimand_of(fit: Fit, options: QuestionOptions) -> Estimand:
    """What the options ask about."""
    for option in options:
        one_of("option", option, [*QuestionOptions.__annotations__, "at", "by"])
    scale = options.get("scale", "response")
    return Estimand.of(fit, options.get("response"), options.get("parameter"), scale)


@dataclass(frozen=True)
class Question:
    """Some settings, and the population to apply them to."""

    estimand: Estimand
    grid: ReferenceGrid
    rows: pd.DataFrame
    population: Population  # row by row
    reference: Population  # with the rows that predict alike merged
    averager: Averager
    quantity: str
    shown: dict[str, Any]  # the options that are fields of `Answer`
    of_own_rows: bool  # and not of a table that was given
    left_out: int  # rows of that table with a missing value

    @classmethod
    def of(
        cls,
        estimand: Estimand,
        varied: list[str],
        at: object,
        options: QuestionOptions,
        needed: tuple[str, Callable[[pd.DataFrame], Bools]] | None = None,
    ) -> "Question":
        """`needed` is a column that must have been measured, and a test of that."""
        encoding, of_own_rows = estimand.encoding, options.get("data") is None
        if not encoding.estimability.complete:
            raise InputError(UNTESTED)
        frame = estimand.rows(replaceable=True) if of_own_rows else as_frame(options["data"])
        rows, within = population_rows(frame, encoding, as_list(options.get("within")))
        names = [column_named(encoding, name) for name in varied]
        if both := set(names) & set(within):
            raise InputError(f"{min(both)!r} is left as it is by within, so it cannot be set too.")
        grid = make_grid(encoding, rows, names, read_settings(encoding, at), within)
        averager = _averager(estimand, rows, grid, options)
        followers = {x.name: x.cells[x.name].iloc[0] for x in followers_of(encoding, grid.given)}
        rows = with_gaps_held(rows, encoding.plan, [*grid.given, *followers, *(needed or ())[:1]])
        tried = rows[:1] if of_own_rows else rows  # the fitted rows are known to be complete
        first = averager.predictive(grid.apply(tried, next(grid.cells()) | followers), 1)
        counts = np.ones(len(rows))
        counts[: len(tried)] = np.bincount(first.positions, minlength=len(tried))
        left_out = len(tried) - first.positions.size
        weights = options.get("weights")
        counts *= (
            observation_counts(encoding, rows) if weights is None else given_sizes(frame, weights)
        )
        if needed and needed[0] not in grid.given:
            counts *= needed[1](rows)
        if not counts.any():
            raise InputError("No row has all that the model needs, so there is nothing to average.")
        rows, counts = rows[counts > 0], counts[counts > 0]
        per = options.get("per") or (None if of_own_rows and weights is None else ROW)
        by = (
            weights
            if isinstance(weights, str)
            else "their weights" + " and trials" * (weights is None)
        )
        population = reference_population(encoding, rows, counts, grid, per, by)
        ignored = set(encoding.grouping).difference(mean_columns(encoding), within)
        distinct = population.distinct(() if averager.groups == "fitted" else ignored)
        shown = {name: own for name, own in options.items() if name in _SHOWN}
        about = estimand.name(first.mean_is), shown, of_own_rows, left_out
        return cls(estimand, grid, rows, population, distinct, averager, *about)

    def answer(self, vary: Vary = as_they_are, prefix: str = "", **fields: Any) -> Answer:
        """`prefix` goes before the name of the mean, and the `fields` are those of `Answer`."""
        answer = self._answer(vary, prefix, fields)
        if (fitted := self._for_fitted_groups(vary, answer)) is None:
            return answer
        return replace(answer, for_fitted_groups=fitted._answer(vary, prefix, fields))

    def _answer(self, vary: Vary, prefix: str, fields: dict[str, Any]) -> Answer:
        grid, encoding = self.grid, self.estimand.encoding
        draws, leeways = self._each_cell(vary)
        axes = dict(grid.axes)
        if categories := self.estimand.categories:
            axes[encoding.response.name] = list(categories)
        remarks = [*convergence_caveat(self.estimand.fit), *self.estimand.remarks, *self._unused()]
        if encoding.estimability.wide:
            remarks.append(_WIDE)
        if encoding.family.no_mean and any(np.isnan(own).any() for own in draws):
            remarks.append(encoding.family.no_mean)
        if self.left_out:
            remarks.append(f"Rows with a missing value are left out: {self.left_out:,}.")
        return Answer(
            quantity=prefix + self.quantity,
            axes=axes,
            computed=np.hstack(draws),
            averaged_over=" ".join(self._sentences()),
            at=grid.at,
            behind=Counts.of(self.estimand.regression, grid, draws[0].shape[1]),
            remarks=(*remarks, *self.reference.notes, *self._extrapolations()),
            leeway=Leeway.joined(leeways, draws[0].shape[1]) if leeways else None,
            **self.shown,
            **fields,
        )

    def _each_cell(self, vary: Vary) -> tuple[list[Floats], list[Leeway]]:
        """All the selected groups' rows are encoded together, for each setting."""
        grid = self.grid
        moments = every_moment(self.averager, self.reference, grid, vary)
        averager = replace(self.averager, moments=moments)
        if together := average_together(averager, self.reference, grid, vary):
            return together
        draws: dict[object, Floats] = {}
        leeways: dict[object, Leeway] = {}
        for setting in grid.cells(grid.given):
            rows, weights = self.reference.given(grid, setting)
            if grid.selecting:
                members, codes = grid.members(rows)
                versions, weights = vary(rows.take(members)), weights[members]
                each = averager.by_group(versions, weights, codes)
            else:
                versions, codes = vary(rows), np.zeros(len(rows), np.intp)
                each = [averager.average(versions, weights)]
            keys = [frozenset((setting | group).items()) for group in grid.cells(grid.selecting)]
            draws |= zip(keys, each, strict=True)
            leeways |= zip(keys, averager.leeways(versions, weights, codes), strict=False)
        order = [frozenset(cell.items()) for cell in grid.cells()]
        return [draws[key] for key in order], [leeways[key] for key in order if leeways]

    def _for_fitted_groups(self, vary: Vary, answer: Answer) -> "Question | None":
        """The same question of the fitted groups, if a glance says that they answer otherwise."""
        cells = list(self.grid.cells())
        is_moved = (
            bool(self.estimand.factors) and not self.estimand.is_linear and not self.grid.selecting
        )
        if not (is_moved and self.of_own_rows and self.averager.groups == "average"):
            return None
        sample = self.population
        if len(sample.rows) > _GLANCED_ROWS:
            shares = sample.weights / sample.weights.sum()
            chosen = stream(0, Purpose.GLANCED_ROWS).choice(shares.size, _GLANCED_ROWS, p=shares)
            sample = replace(sample, rows=sample.rows.take(chosen), weights=np.ones(chosen.size))
        glance = replace(self.averager, groups="fitted", draws=_GLANCED_DRAWS)
        places = np.unique(np.linspace(0, len(cells) - 1, _GLANCED_CELLS).round().astype(int))
        rows, weights = zip(*(sample.given(self.grid, cells[at]) for at in places), strict=True)
        codes = np.repeat(np.arange(places.size), list(map(len, rows)))
        versions = vary(pd.concat(rows, ignore_index=True))
        theirs = np.mean(glance.by_group(versions, np.concatenate(weights), codes), axis=1)
        ours = answer.draws.mean(axis=0).reshape(len(cells), -1)
        if not differ(ours[places], theirs, _WORTH_A_LOOK).any():
            return None
        reference = self.population.distinct()
        draws = _FITTED_VALUES // (len(reference.rows) * ours.size)
        averager = replace(glance, draws=min(max(draws, _GLANCED_DRAWS), _FITTED_DRAWS))
        return replace(self, reference=reference, averager=averager)

    def _sentences(self) -> list[str]:
        sentences, integrated = list(self.reference.sentences), self.averager.integrated
        factors = self.estimand.factors
        named = " and ".join(name for name in factors if name not in integrated)
        if self.averager.groups == "fitted" and not self.of_own_rows and named:
            sentences.append(f"Each row has the effects of its own {named}.")
            if others := " and ".join(name for name in factors if name in integrated):
                sentences.append(f"Those of {others} are integrated out.")
        elif factors:
            groups = self.averager.groups if named else "average"
            sentences.append(
                _ON_LINK
                if groups == "average" and self.estimand.is_centred
                else _GROUPS_MEAN[groups]
            )
        if gaps := [x for x in self.estimand.plan("fitted").imputed if x not in self.grid.given]:
            sentences.append(
                f"Where {' or '.join(gaps)} is not known exactly, it is averaged over its own "
                "model, given the row as it was observed."
            )
        if self.of_own_rows:
            sentences += imputation_caveat(self.estimand.fit)
        if members := " and ".join(self.grid.selecting):
            sentences.append(f"Each {members} is averaged over its own rows alone.")
        return sentences

    def _unused(self) -> list[str]:
        """Columns that are set, but are only in the formulas of other parameters."""
        every, own = (
            {name for node in plan.expressions for name in node.columns}
            for plan in (
                self.estimand.encoding.plan,
                self.estimand.plan("fitted").without_gap_models,
            )
        )
        unused = [x for x in self.grid.axes if x in every - own and x in self.grid.given]
        return [f"In this model the {self.quantity} does not depend on {x}." for x in unused]

    def _extrapolations(self) -> list[str]:
        notes, fitted = [], self.estimand.regression.data
        for name, values in self.grid.columns.items():
            if name in self.grid.numeric and fitted is not None:
                seen = as_numbers(fitted[name])
                low, high = np.nanmin(seen), np.nanmax(seen)
                if beyond := [x for x in values if not low <= number_of(name, x) <= high]:
                    notes.append(
                        f"{name} = {label_of(beyond[0])} is beyond the fitted rows' range."
                    )
        return notes


def _averager(
    estimand: Estimand, rows: pd.DataFrame, grid: ReferenceGrid, options: QuestionOptions
) -> Averager:
    """By default, a given table's rows have the effects of whichever groups it names."""
    groups, encoding = options.get("groups"), estimand.encoding
    averager = Averager(estimand, "average", options.get("seed"), draws=options.get("draws"))
    each = [name for name in grid.columns if name not in (*mean_columns(encoding), *grid.within)]
    if groups is not None:
        if one_of("choice of groups", groups, GROUPS) != "fitted" and each:
            raise InputError(f"An answer for each {each[0]} needs groups='fitted'.")
        return replace(averager, groups=groups)
    factors, present = encoding.group_columns, {*rows.columns, *each}
    absent = tuple(name for name, own in factors.items() if not set(own) <= present)
    named = options.get("data") is not None and len(absent) < len(factors)
    named |= estimand.link.has_pole and not estimand.on_link  # the population has no average
    if named or {*each, *grid.selecting} & set(encoding.grouping):
        timeless = (title_of(x) for x in encoding.plan.in_time if not set(x.columns) <= present)
        return replace(averager, groups="fitted", integrated=(*absent, *timeless))
    return averager
