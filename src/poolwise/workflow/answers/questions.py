"""Means, contrasts and slopes on the response's scale, averaged over a stated population."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from poolwise.data.columns import as_numbers, label_of, matching_columns
from poolwise.data.frames import as_frame
from poolwise.formula import Encoding
from poolwise.formula.evaluate import Table
from poolwise.formula.memory import Memory
from poolwise.formula.operations import LOGICAL, listed
from poolwise.posterior.fit import Fit
from poolwise.posterior.prediction.predictive import GROUPS
from poolwise.runtime.arrays import Bools, Floats
from poolwise.runtime.errors import InputError, listing, one_of
from poolwise.workflow.answers.answer import KINDS, Answer
from poolwise.workflow.answers.averages import Averager, Versions
from poolwise.workflow.answers.grid import (
    Grid,
    as_list,
    column_named,
    make_grid,
    mean_columns,
    number_of,
    read_settings,
)
from poolwise.workflow.answers.reference import Reference, reference_population
from poolwise.workflow.results import convergence_caveat, formula_of, imputation_caveat

Columns = str | Sequence[str] | None

_GROUPS_MEAN = {
    "average": "Group effects are integrated out: this is for the whole population of groups.",
    "typical": "Group effects are zero: this is for a typical group.",
    "fitted": "Group effects are those of the fitted groups: this is for these groups alone.",
    "new": "Group effects are drawn afresh: this is for one group that has not been seen.",
}
_STEP = 1e-5  # of a central difference, in sds of the column
_JUMPS = {*LOGICAL, "%in%", "%%", "sign", "floor", "ceiling", "round", "C"}
_POLES = {"log", "log2", "log10", "sqrt", "logit", "/", "^"}


class Options(TypedDict, total=False):
    """What every question takes."""

    groups: str | None  # "average" (the default), "typical", "fitted" or "new"
    per: str | None  # the grouping factor whose levels count once each, or "row"
    data: Any  # the rows to average over, in place of the fitted ones
    level: float
    seed: int | None  # for groups that are new


def means(
    fit: Fit,
    columns: Columns = None,
    *,
    at: Mapping[str, Any] | None = None,
    by: Columns = None,
    **options: Unpack[Options],
) -> Answer:
    """The expected response if everyone had each value of `columns` and `by`, and those of `at`."""
    return _Question.of(fit, [*as_list(by), *as_list(columns)], at, options).answer()


def contrast(
    fit: Fit,
    columns: str | Sequence[str],
    *,
    reference: Any = None,
    kind: str = "difference",
    at: Mapping[str, Any] | None = None,
    by: Columns = None,
    **options: Unpack[Options],
) -> Answer:
    """The difference or ratio of `means` between each value of a column and its reference.

    Two columns give a difference of differences, and `reference` then maps them to their values.
    By default a factor's reference is its baseline, and a number's is its first value.
    """
    predictor, kind = formula_of(fit), one_of("kind", kind, KINDS)
    encoding = predictor.encoding
    names = [column_named(encoding, name) for name in as_list(columns)]
    within = [column_named(encoding, name) for name in as_list(by)]
    if not names or len({*names, *within}) < len(names) + len(within):
        raise InputError("Name the column to compare once, and different ones in by.")
    if reference is not None and not isinstance(reference, Mapping):
        reference = {names[0]: reference}
    references = {column_named(encoding, name): x for name, x in (reference or {}).items()}
    if strays := references.keys() - set(names):
        raise InputError(f"There is a reference for {listing(strays)}, which is not compared.")
    given = read_settings(encoding, at)
    for name in names:
        baseline = predictor.report.baselines.get(name)
        if name in references and name in given:
            given[name] = [references.pop(name), *given[name]]
        elif baseline is not None and len(given.get(name, ())) == 1:
            given[name] = [baseline, *given[name]]
        elif name not in given and baseline is not None:
            references.setdefault(name, baseline)
    answer = means(fit, names, at=given, by=within, **options)
    for name in names:
        answer = answer.contrast(name, references.get(name), kind=kind)
    return answer


def slope(
    fit: Fit,
    column: str,
    *,
    at: Mapping[str, Any] | None = None,
    by: Columns = None,
    **options: Unpack[Options],
) -> Answer:
    """How fast the expected response changes with a numeric column, per unit of it, on average."""
    encoding = formula_of(fit).encoding
    name = column_named(encoding, column)
    named = [*(column_named(encoding, x) for x in as_list(by)), *read_settings(encoding, at)]
    selecting = [x for x in named if x not in mean_columns(encoding)]
    plan = encoding.mean_plan(_choose_groups(options.get("groups"), selecting))
    uses = [node for node in plan.expressions if name in node.columns]
    known, jumps = mean_columns(encoding).get(name), [x.text for x in uses if x.head in _JUMPS]
    if known is None or known.kind != "numeric" or jumps:
        reason = (
            f"changes in steps, through {jumps[0]}" if jumps else "is not numeric in this model"
        )
        raise InputError(
            f"{name!r} {reason}, so it has no slope. Compare its values with pw.contrast."
        )
    codes = [code for node in uses for code in listed(node.options.get("missing", ()))]

    def measured(rows: pd.DataFrame) -> Bools:
        values = as_numbers(rows[name])
        return np.asarray(~np.isnan(values) & ~np.isin(values, codes))

    question = _Question.of(fit, as_list(by), at, options, (name, measured))
    seen = as_numbers(question.rows[name]) if name in question.rows else np.zeros(1)
    spread = float(np.nanstd(seen)) or abs(float(known.typical)) or 1.0
    near_pole = any(node.head in _POLES for node in uses)

    def either_side(rows: pd.DataFrame) -> Versions:
        x = as_numbers(rows[name])
        step = _STEP * (np.clip(np.abs(x), 1e-6 * spread, spread) if near_pole else spread)
        low, high = x - step, x + step
        return [
            (rows.assign(**{name: high}), 1 / (high - low)),
            (rows.assign(**{name: low}), 1 / (low - high)),
        ]

    answer = question.answer(either_side)
    return replace(answer, quantity=f"change per unit of {name} in the {answer.quantity}", null=0.0)


def _as_they_are(rows: pd.DataFrame) -> Versions:
    return [(rows, np.ones(len(rows)))]


@dataclass(frozen=True)
class _Question:
    """Some settings, and the population to apply them to."""

    fit: Fit
    grid: Grid
    rows: pd.DataFrame
    reference: Reference
    averager: Averager
    quantity: str
    level: float
    of_own_rows: bool  # and not of a table that was given

    @classmethod
    def of(
        cls,
        fit: Fit,
        varied: list[str],
        at: object,
        options: Options,
        needed: tuple[str, Callable[[pd.DataFrame], Bools]] | None = None,
    ) -> "_Question":
        """`needed` is a column that must have been measured, and a test of that."""
        encoding = formula_of(fit).encoding
        for option in options:
            one_of("option", option, [*Options.__annotations__, "at", "by"])
        rows = _population_rows(fit, encoding, options.get("data"))
        names = [column_named(encoding, name) for name in varied]
        grid = make_grid(encoding, rows, names, read_settings(encoding, at))
        groups = _choose_groups(options.get("groups"), grid.selecting)
        averager = Averager(fit, groups, options.get("seed"))
        per, fitted = options.get("per"), groups == "fitted"
        # The fitted rows are known to be complete.
        tried = rows if options.get("data") is not None else rows[:1]
        asked: Any = {"groups": groups, "outcomes": False, "draws": 1}
        first = fit.predictive(grid.apply(tried, next(grid.cells())), **asked)
        counts = np.ones(len(rows))
        counts[: len(tried)] = np.bincount(first.positions, minlength=len(tried))
        counts *= _observation_counts(encoding, rows)
        if needed and needed[0] not in grid.columns:
            counts *= needed[1](rows)
        if not counts.any():
            raise InputError("No row has all that the model needs, so there is nothing to average.")
        rows, counts = rows[counts > 0], counts[counts > 0]
        reference = reference_population(encoding, rows, counts, grid, per, fitted)
        level, of_own_rows = options.get("level", 0.95), options.get("data") is None
        return cls(fit, grid, rows, reference, averager, first.mean_is, level, of_own_rows)

    def answer(self, versions: Callable[[pd.DataFrame], Versions] = _as_they_are) -> Answer:
        grid, reference = self.grid, self.reference
        if grid.selecting:
            draws = self._in_each_group(versions)
        else:
            each = (versions(grid.apply(reference.rows, cell)) for cell in grid.cells())
            draws = [self.averager.average(own, reference.weights) for own in each]
        axes, encoding = dict(grid.axes), formula_of(self.fit).encoding
        if encoding.family.probabilities:
            axes[encoding.response.name] = list(encoding.response.categories)
        sentences = [
            *reference.sentences,
            *[_GROUPS_MEAN[self.averager.groups]] * bool(self.fit.groups),
        ]
        if self.of_own_rows:
            sentences += imputation_caveat(self.fit)
        if members := " and ".join(grid.selecting):
            sentences.append(f"Each {members} is averaged over its own rows alone.")
        return Answer(
            quantity=self.quantity,
            axes=axes,
            draws=np.hstack(draws),
            averaged_over=" ".join(sentences),
            at=grid.at,
            level=self.level,
            notes=(*convergence_caveat(self.fit), *reference.notes, *self._extrapolations()),
        )

    def _in_each_group(self, versions: Callable[[pd.DataFrame], Versions]) -> list[Floats]:
        """The draws of every cell. All the groups' rows are encoded together, for each setting."""
        grid, reference = self.grid, self.reference
        members, codes = grid.members(reference.rows)
        rows, weights = reference.rows.take(members), reference.weights[members]
        found = {}
        for setting in grid.cells(name for name in grid.columns if name not in grid.selecting):
            each = self.averager.by_group(versions(grid.apply(rows, setting)), weights, codes)
            for group, draws in zip(grid.cells(grid.selecting), each, strict=True):
                found[frozenset((setting | group).items())] = draws
        return [found[frozenset(cell.items())] for cell in grid.cells()]

    def _extrapolations(self) -> list[str]:
        notes, fitted = [], self.fit.predictor.data
        for name, values in self.grid.columns.items():
            if name in self.grid.numeric and fitted is not None:
                seen = as_numbers(fitted[name])
                low, high = np.nanmin(seen), np.nanmax(seen)
                if beyond := [x for x in values if not low <= number_of(name, x) <= high]:
                    notes.append(
                        f"{name} = {label_of(beyond[0])} is beyond the fitted rows' range."
                    )
        return notes


def _choose_groups(groups: str | None, selecting: Sequence[str]) -> str:
    if groups is None:
        return "fitted" if selecting else "average"
    if one_of("choice of groups", groups, GROUPS) != "fitted" and selecting:
        raise InputError(f"An answer for each {selecting[0]} needs groups='fitted'.")
    return groups


def _population_rows(fit: Fit, encoding: Encoding, data: Any) -> pd.DataFrame:
    """With the columns under the formula's names."""
    if data is None:
        return fit.own_rows(replaceable=True)
    frame, plan = as_frame(data), encoding.plan
    left = [name for call in plan.additions.values() for name in call.columns]
    every = frame.columns.tolist()
    places = {
        x: matching_columns(every, x) for x in [*mean_columns(encoding), *encoding.grouping, *left]
    }
    found = {name: frame.iloc[:, own[0]].array for name, own in places.items() if own}
    return pd.DataFrame(found, index=frame.index)


def _observation_counts(encoding: Encoding, rows: pd.DataFrame) -> Floats:
    """Each row's weight times its trials, so that aggregating the data changes no answer."""
    counts, table = np.ones(len(rows)), Table(rows, Memory(encoding.learnt, learning=False))
    for name in "weights", "trials":
        call = encoding.plan.additions.get(name)
        if call and table.has(call):
            counts *= np.nan_to_num(table.numbers(call.operands[0]), posinf=0).clip(0)
    return counts
