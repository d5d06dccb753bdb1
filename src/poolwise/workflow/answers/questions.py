"""Means, contrasts and slopes on the response's scale, averaged over a stated population."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from poolwise.data.columns import as_list, as_numbers
from poolwise.formula.evaluation.as_seen import shift_name
from poolwise.formula.syntax.nodes import listed
from poolwise.formula.syntax.plan import GroupPlan
from poolwise.model.structures.time import AUTOREGRESSION
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Bools, Floats
from poolwise.runtime.errors import InputError, listing, one_of
from poolwise.workflow.answers.answer import KINDS, Answer
from poolwise.workflow.answers.asking import Question, QuestionOptions, estimand_of
from poolwise.workflow.answers.averages import Versions
from poolwise.workflow.answers.comparisons import Compare
from poolwise.workflow.answers.grid import column_named, mean_columns, number_of, read_settings
from poolwise.workflow.answers.leeway import STEP
from poolwise.workflow.answers.moments import drawn_processes
from poolwise.workflow.answers.steps import find_step, find_step_in_curve
from poolwise.workflow.results import check_fit

Columns = str | Sequence[str] | None

_POLES = {"log", "log2", "log10", "sqrt", "logit", "/", "^"}


def means(
    fit: Fit,
    columns: Columns = None,
    *,
    at: Mapping[str, Any] | None = None,
    by: Columns = None,
    **options: Unpack[QuestionOptions],
) -> Answer:
    """The expected response if everyone had each value of `columns` and `by`, and those of `at`."""
    if not check_fit(fit).regressions:
        from poolwise.workflow.answers import simulated  # a formula's answers need no ABC

        return simulated.means(fit, [*as_list(by), *as_list(columns)], at, options)
    estimand = estimand_of(fit, options)
    question = Question.of(estimand, [*as_list(by), *as_list(columns)], at, options)
    return question.answer(ratios=estimand.ratios)


def contrast(
    fit: Fit,
    columns: str | Sequence[str],
    *,
    reference: Any = None,
    compare: Compare | Sequence[Compare] = "reference",
    kind: str = "difference",
    at: Mapping[str, Any] | None = None,
    by: Columns = None,
    **options: Unpack[QuestionOptions],
) -> Answer:
    """Differences or ratios of `means` between the values of a column.

    compare: "reference" for each value against one, which by default is a factor's baseline or a
        number's first value; "pairs"; "successive"; "trend"; or {"name": {value: weight}}.
    Two columns give an interaction. `reference` then maps them to their values, and `compare` may
    be a list with an entry for each.
    """
    if not check_fit(fit).regressions:
        from poolwise.workflow.answers import simulated  # a formula's answers need no ABC

        return simulated.contrast(fit, columns, by, at, options, reference, compare, kind)
    regression, kind = estimand_of(fit, options).regression, one_of("kind", kind, KINDS)
    encoding = regression.encoding
    names = [column_named(encoding, name) for name in as_list(columns)]
    within = [column_named(encoding, name) for name in as_list(by)]
    if not names or len({*names, *within}) < len(names) + len(within):
        raise InputError("Name the column to compare once, and different ones in by.")
    if reference is not None and not isinstance(reference, Mapping):
        reference = {names[0]: reference}
    references = {column_named(encoding, name): x for name, x in (reference or {}).items()}
    if strays := references.keys() - set(names):
        raise InputError(f"There is a reference for {listing(strays)}, which is not compared.")
    plans: list[Any] = (
        list(compare) if isinstance(compare, list | tuple) else [compare] * len(names)
    )
    if len(plans) != len(names):
        raise InputError("compare is one plan, or a list with one for each compared column.")
    given, rope = read_settings(encoding, at), options.pop("rope", None)
    for name, plan in zip(names, plans, strict=True):
        baseline = regression.report.baselines.get(name)
        if isinstance(plan, Mapping) and name not in given:
            weighted = (x for own in plan.values() if isinstance(own, Mapping) for x in own)
            given |= {name: values} if (values := list(weighted)) else {}
        if plan != "reference":
            continue
        if name in references and name in given:
            given[name] = [references.pop(name), *given[name]]
        elif baseline is not None and len(given.get(name, ())) == 1:
            given[name] = [baseline, *given[name]]
        elif name not in given and baseline is not None:
            references.setdefault(name, baseline)
    answer = means(fit, names, at=given, by=within, **options)
    for name, plan in zip(names, plans, strict=True):
        answer = answer.contrast(name, references.get(name), kind=kind, compare=plan, rope=rope)
    return answer


def slope(
    fit: Fit,
    column: str,
    *,
    at: Mapping[str, Any] | None = None,
    by: Columns = None,
    **options: Unpack[QuestionOptions],
) -> Answer:
    """How fast the expected response changes with a numeric column, per unit of it, on average."""
    estimand = estimand_of(fit, options)
    encoding = estimand.encoding
    name = column_named(encoding, column)
    known = mean_columns(encoding).get(name)
    uses = [node for node in encoding.plan.expressions if name in node.columns]
    if known is None or known.kind != "numeric":
        factors = [node.text for node in uses if node.head in ("C", "mo")]
        factors += _jagged(encoding.plan.every_group, name)
        raise _no_slope(name, factors[0] if factors else None)
    codes = [code for node in uses for code in listed(node.options.get("missing", ()))]

    def measured(rows: pd.DataFrame) -> Bools:
        values = as_numbers(rows[name])
        return np.asarray(~np.isnan(values) & ~np.isin(values, codes))

    # The true value of a mi() predictor can be moved even where it is not known.
    is_shifted = name in encoding.plan.imputed
    needed = None if is_shifted else (name, measured)
    question = Question.of(estimand, as_list(by), at, options, needed)
    seen = as_numbers(question.rows[name]) if name in question.rows else np.zeros(1)
    if (step := _step_of(question, name, codes)) is not None:
        raise _no_slope(name, step)
    spread = float(np.nanstd(seen - np.nanmin(seen))) or abs(float(known.typical)) or 1.0
    in_curve = any(name in node.columns for node in encoding.plan.known)
    near_pole = in_curve or any(node.head in _POLES for node in uses)

    def either_side(rows: pd.DataFrame) -> Versions:
        if is_shifted:
            ends = np.full((2, len(rows)), [[STEP * spread], [-STEP * spread]])
            return [(rows.assign(**{shift_name(name): end}), 0.5 / end) for end in ends]
        x = as_numbers(rows[name])
        step = STEP * (np.clip(np.abs(x), 1e-6 * spread, spread) if near_pole else spread)
        # A curve of a time or a dose may begin at zero, so its slope there is that to the right.
        low, high = np.where(in_curve & (x == 0), x, x - step), x + step
        return [
            (rows.assign(**{name: high}), 1 / (high - low)),
            (rows.assign(**{name: low}), 1 / (low - high)),
        ]

    return question.answer(either_side, f"change per unit of {name} in the ", null=0.0)


def _no_slope(name: str, step: str | None) -> InputError:
    reason = f"changes in steps, through {step}" if step else "is not numeric in this model"
    return InputError(
        f"{name!r} {reason}, so it has no slope. Compare its values with pw.contrast."
    )


def _jagged(terms: Sequence[GroupPlan], name: str) -> list[str]:
    """The processes along a column whose paths have no derivative anywhere."""
    calls = (own.factor[0] for own in terms if own.process in (AUTOREGRESSION, "rw1"))
    return [call.text for call in calls if name in call.operands[0].columns]


def _step_of(question: Question, name: str, missing: list[float]) -> str | None:
    """Among the values of the fitted rows, of the population and of the question."""
    regression, grid = question.estimand.regression, question.grid
    tables = [table for table in (regression.data, question.rows) if table is not None]
    given = [number_of(name, value) for value in grid.columns.get(name, ())]
    values = np.concatenate([given, *(as_numbers(x[name]) for x in tables if name in x)])
    asked = question.reference.given(grid, next(grid.cells()))[0]
    rows = asked if regression.data is None else regression.data
    values = values[~np.isin(values, missing)]
    if jagged := _jagged(drawn_processes(question.averager), name):
        return jagged[0]
    plan = question.estimand.plan(question.averager.groups).without_gap_models
    typical = replace(question.averager, groups="typical")

    def curve(table: pd.DataFrame) -> Floats:
        found = typical.predictive(table, 1)
        return np.asarray(found.gather(found.mean)[0])

    step = find_step(regression.encoding, plan, name, rows, values)
    return step or find_step_in_curve(plan, name, asked, values, curve)
