"""Describe what a formula read: its predictors, and the rows and groups that it left out."""

from collections.abc import Iterable
from itertools import combinations
from typing import cast

import numpy as np

from poolwise.data.columns import MISSING_MARKS, Labels, holds_durations, read_number
from poolwise.data.levels import crossed
from poolwise.data.options import option
from poolwise.formula.design.matrix import Column
from poolwise.formula.encoding.encoding import InputColumn
from poolwise.formula.encoding.report import Report
from poolwise.formula.evaluation.codings import TREATMENT
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.factors import categorical_of
from poolwise.formula.evaluation.reading import Reading
from poolwise.formula.evaluation.rows import Source
from poolwise.formula.evaluation.side_tables import table_of
from poolwise.formula.evaluation.variables import Factor
from poolwise.formula.syntax.nodes import NAME, Node, column_node
from poolwise.formula.syntax.plan import GroupPlan, Plan, plain_name
from poolwise.formula.syntax.terms import Terms

_MARKS = frozenset({"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "."})


def describe_columns(
    reading: Reading, nodes: Iterable[Node], fixed: Terms
) -> dict[str, InputColumn]:
    """The data's columns behind some expressions.

    One that is ever a factor counts as one, unless the fixed terms have it only as a number.
    """
    table, selection = reading.rows.table, reading.rows.selection
    nodes, frequencies = list(nodes), reading.rows.frequencies
    factors, in_fixed = {}, set(fixed.variables)
    numeric = (node for node in in_fixed if not isinstance(reading.variables[node], Factor))
    amounts = {name for node in numeric for name in node.columns}
    for whole, variable in reading.variables.items():
        node = whole
        while node.head == "C":
            node = node.operands[0]
        decides = node.head == NAME and (whole in in_fixed or node.value not in amounts)
        if decides and isinstance(variable, Factor):
            factors[node.value] = variable.labels
    described = {}
    for name in dict.fromkeys(name for node in nodes for name in node.columns):
        if name in table.number_columns and name not in factors:
            values = table.number_columns[name][selection]
            if not np.isfinite(mean := np.average(values, weights=frequencies)):
                known = np.isfinite(values)
                mean = np.nan_to_num(frequencies[known] @ values[known] / frequencies[known].sum())
            described[name] = InputColumn(name, "numeric", float(mean))
        else:
            codes, levels = factors.get(name) or table.labels(column_node(name)).take(selection)
            commonest = levels[np.bincount(codes + 1, frequencies)[1:].argmax()] if levels else ""
            described[name] = InputColumn(name, "factor", commonest, levels)
    return described


def _lost_groups(reading: Reading, plan: Plan) -> dict[str, list[str]]:
    rows = reading.rows
    lost = {}
    groups = (group for group in plan.every_group if not group.process)
    for group in groups if rows.size < rows.usable.size else ():
        parts = [cast(Labels, rows.whole[Source(node, Table.labels)]) for node in group.factor]
        dropped = ~rows.usable & np.all([part.codes >= 0 for part in parts], axis=0)
        fitted = set(reading.groups[group.factor].levels)
        levels = crossed([part.take(dropped) for part in parts]).levels
        if names := [level for level in levels if level not in fitted]:
            lost[group.name] = names
    return lost


def _is_number(label: str) -> bool:
    return read_number(label) is not None and label.casefold() not in MISSING_MARKS


def _are_twins(reading: Reading, first: GroupPlan, second: GroupPlan) -> bool:
    one, other = reading.groups[first.factor], reading.groups[second.factor]
    if first.is_related or second.is_related:  # relatives tell any other pairing apart
        tables = [table_of(x.factor[0]) if x.is_related else None for x in (first, second)]
        return tables[0] == tables[1] and np.array_equal(one.codes, other.codes)
    if len(one.levels) != len(other.levels):
        return False
    partner = np.empty(len(one.levels), np.intp)
    partner[one.codes] = other.codes
    return np.array_equal(partner[one.codes], other.codes)


def _twin_notes(reading: Reading, plan: Plan) -> Iterable[str]:
    """Grouping factors that divide the rows in the same way."""
    groups = (own for own in plan.groups if own.effects.intercept and not own.process)
    intercepts = {own.name: own for own in groups if own.factor not in reading.memberships}
    for (name, first), (other, second) in combinations(intercepts.items(), 2):
        if _are_twins(reading, first, second):
            yield f"{name} and {other} are the same groups, so their sds cannot be told apart."


def _reading_notes(reading: Reading) -> Iterable[str]:
    table = reading.rows.table
    for name, kind in table.memory.facts.get("kind", {}).items():
        if kind == "date" and name in table.number_columns:
            yield f"{name} is a date, and counts days since 1970-01-01."
        elif kind == "number" and holds_durations(table.column(name)):
            yield f"{name} is a duration, and counts days."
    for node, variable in reading.variables.items():
        guessed = node.head == NAME and table.memory.facts["kind"][node.value] == "classes"
        if (
            guessed
            and isinstance(variable, Factor)
            and all(map(_is_number, variable.labels.levels))
        ):
            yield (
                f"{node.value} holds numbers as text, so it is a factor. "
                f"For a slope, write as.numeric({node.text})."
            )
        if isinstance(variable, Factor) and len(variable.labels.levels) == 1:
            yield f"{variable.name} is constant: every row has {variable.labels.levels[0]!r}."


def _mark_notes(reading: Reading) -> Iterable[str]:
    """R writes a missing label as NA, which is also a region's code."""
    levels = {x: v.labels.levels for x, v in reading.variables.items() if isinstance(v, Factor)}
    levels |= {term[0]: found.levels for term, found in reading.groups.items() if len(term) == 1}
    for node, own in levels.items():
        marks = _MARKS.intersection(own)
        if marks and categorical_of(reading.rows.table, node) is None:
            yield (
                f"{plain_name(node)} has the label {min(marks)!r}, which is fitted like any other. "
                f"If it marks a missing value, read the file with {option('missing', min(marks))}."
            )


def make_report(
    reading: Reading, plan: Plan, columns: Iterable[Column], dot: tuple[str, ...]
) -> Report:
    """The account of a model's data. `columns` are those of all its designs."""
    rows, is_weighted = reading.rows, "weights" in plan.additions
    notes = [*_reading_notes(reading), *_mark_notes(reading), *_twin_notes(reading, plan)]
    baselines: dict[str, str] = {}
    for node in dict.fromkeys(x.node for column in columns for x in column.parts if x.contrast):
        factor = cast(Factor, reading.variables[node])
        if factor.coding == TREATMENT:
            baselines.setdefault(factor.name, factor.labels.levels[factor.omitted])
    return Report(
        rows_given=rows.usable.size,
        rows_used=rows.size,
        dropped=rows.missing_by_column(),
        lost_groups=_lost_groups(reading, plan),
        baselines=baselines,
        dot=tuple(name for name in dot if column_node(name) in reading.variables),
        weighted_rows=float(reading.observed.weights.sum()) if is_weighted else None,
        notes=tuple(dict.fromkeys([*notes, *rows.table.notes])),
    )
