"""The left-hand side of a formula, read as its family needs it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from poolwise.data.columns import (
    Labels,
    as_labels,
    holds_durations,
    holds_numbers,
    label_of,
    read_number,
)
from poolwise.data.kinds import without_missing_marks
from poolwise.formula.evaluation import factors, limits, statistics
from poolwise.formula.evaluation.bases.kind import LARGEST
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.rows import Rows, Source
from poolwise.formula.syntax.nodes import NAME, Node, compound
from poolwise.formula.syntax.plan import Plan, plain_name
from poolwise.model.families import FAMILIES
from poolwise.model.family import Family
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Bools, Floats
from poolwise.runtime.errors import InputError, listing

MOST_CATEGORIES = 100

_ANSWERS = dict.fromkeys(("yes", "y", "true"), 1.0) | dict.fromkeys(("no", "n", "false"), 0.0)
_FIELDS = {"trials": "trials", "se": "se", "weights": "weights", "rate": "exposure"}


def _families(response: str) -> str:
    return next((family.name for family in FAMILIES if family.response == response), response)


def check_additions(plan: Plan, family: Family) -> None:
    """Refuse a left-hand term that the family has no use for, or the lack of one that it needs."""
    for name, call in plan.additions.items():
        if name == "mi":
            if call.operands:
                raise InputError(f"{call.text} is for a predictor. A response's errors go in se().")
            raise InputError(
                f"{call.text} is for a predictor that another formula uses as mi(x). Remove it "
                "here: rows that lack a response tell nothing, and fit.predict estimates them."
            )
        needed = "trunc" if name == "cens" and len(call.operands) > 1 else name
        if not family.takes(needed):
            takers = dict.fromkeys(other.name for other in FAMILIES if other.takes(needed))
            raise InputError(
                f"The {family.name} family does not take {call.text}. "
                f"Name a family that does: {listing(takers)}."
            )
    if "trials" in family.additions and "trials" not in plan.additions:
        name = plan.response.quoted if plan.response and plan.response.head != "/" else "k"
        raise InputError(
            f"The {family.name} family needs the number of trials: write {name} | trials(n) ~ or "
            f"cbind({name}, failures) ~. For one trial in each row, use "
            f"family={_families('binary')!r}."
        )


def _written(table: Table, node: Node) -> Labels | None:
    """The labels of a response that is not held as numbers."""
    if node.head == NAME:
        column = table.column(node.value)
        is_number = holds_numbers(column) or holds_durations(column) or column.dtype.kind == "M"
        return None if is_number else without_missing_marks(as_labels(column))
    return without_missing_marks(table.labels(node)) if table.kind(node) == "labels" else None


def _answer(label: str) -> float | None:
    number = read_number(label)
    return _ANSWERS.get(label.casefold()) if number is None else number


def _as_comparison(node: Node, labels: Labels) -> str:
    level = labels.levels[0]
    return f'({node.quoted} == "{level}") ~'


def _read_binary(table: Table, node: Node) -> Floats:
    if (labels := _written(table, node)) is None:
        return table.numbers(node)
    answers = [_answer(level) for level in labels.levels]
    if None not in answers:
        return labels.spread(np.array(answers, np.float64))
    if len(answers) > 2 * answers.count(None):
        position = int(np.argmax(labels.codes == answers.index(None)))
        raise InputError(
            f"{node.text} is neither yes nor no in {table.describe_row(node, position)}. "
            "Correct it, or leave the cell empty if the value is missing."
        )
    raise InputError(
        f"The response {node.text} has the values {listing(labels.levels)}, and which of them is "
        f"the event is never guessed. Say which, as in {_as_comparison(node, labels)}"
    )


def _read_amount(table: Table, node: Node) -> Floats:
    labels = _written(table, node) if table.memory.learning else None
    if labels and labels.levels and all(read_number(level) is None for level in labels.levels):
        said = f"The response {node.text} holds the labels {listing(labels.levels)}, not numbers."
        binary = f"family={_families('binary')!r}"
        if all(_answer(level) is not None for level in labels.levels):
            raise InputError(f"{said} Use {binary}.")
        if len(labels.levels) <= 12:
            raise InputError(
                f"{said} For the chance of one of them, write {_as_comparison(node, labels)} with "
                f"{binary}. For ordered categories, use family={_families('ordered')!r}."
            )
    return table.numbers(node)


def _read_ordered(table: Table, node: Node) -> Labels:
    labels = table.labels(node)
    known = factors.declared_levels(node) or table.memory.facts.get("levels", {}).get(node.key, ())
    if factors.categorical_of(table, node) is not None:
        return labels
    return without_missing_marks(labels, keep=[*known, "none"])  # None is a grade, beside Mild


def _read_scaled_weights(table: Table, node: Node) -> Floats:
    weights = table.numbers(node)
    average = table.statistic(f"mean weight {node.key}", weights, statistics.mean)
    return weights / average if average > 0 else weights


def _addition_source(call: Node) -> Source:
    if call.head == "weights" and call.flag("scale"):
        return Source(call.operands[0], _read_scaled_weights)
    return Source(call.operands[0], Table.numbers)


def response_source(node: Node, family: Family) -> Source:
    """How the family reads its response."""
    if family.per_category:
        return Source(node, _read_ordered)
    return Source(node, _read_binary if family.response == "binary" else _read_amount)


def left_sources(plan: Plan, family: Family, table: Table, response: bool) -> dict[str, Source]:
    """What must be read for the left-hand side, by the field of `Observations` that it fills."""
    sources = {}
    if response:
        if plan.response is None:
            raise InputError("The formula needs a response before its '~': 'y ~ x'.")
        sources["y"] = response_source(plan.response, family)
    for name, call in plan.additions.items():
        if name in ("cens", "trunc"):
            sources |= limits.limit_sources(call) if response or name == "trunc" else {}
            continue
        node = call.operands[0]
        # New rows may lack what only came with the response: they have one trial, and no error.
        optional = not table.memory.learning and (name == "se" or plan.paired)
        is_needed = name in ("trials", "se") and (table.has(node) or not optional)
        if response or is_needed or name == "rate":
            sources[_FIELDS[name]] = _addition_source(call)
    if "trials" in sources and not response and not table.has(sources["trials"].node):
        raise InputError(
            f"The rows need their number of trials, {sources['trials'].node.text}. "
            "Add that column. Only a predicted probability, kind='mean', does without it."
        )
    return sources


def _category_order(rows: Rows, node: Node, labels: Labels) -> list[str]:
    levels = factors.declared_levels(node)
    if levels is None:
        levels = list(labels.levels)
        numbers: list[Any] = [read_number(level) for level in levels]
        declared = factors.categorical_of(rows.table, node)
        ordered = levels == ["False", "True"] or (declared is not None and declared.ordered)
        if declared is not None and (
            unused := set(map(label_of, declared.categories)) - set(levels)
        ):
            rows.table.notes.append(
                f"No row of {plain_name(node)} is {listing(sorted(unused))}, so the model has no "
                "such category. To keep it, list all the categories in ordered(..., levels=)."
            )
        if not ordered and None not in numbers and not np.isnan(numbers).any():
            levels = [level for _, level in sorted(zip(numbers, levels, strict=True))]
        elif not ordered:
            shown = ", ".join(f'"{level}"' for level in levels[:8])
            raise InputError(
                f"The categories of {plain_name(node)!r} have no declared order. List them from "
                f"lowest to highest, as in ordered({plain_name(node)}, levels=c({shown})) ~, or "
                "make the column an ordered pd.Categorical."
            )
    if not 2 <= len(levels) <= MOST_CATEGORIES:
        raise InputError(
            f"An ordered response has from 2 to {MOST_CATEGORIES} categories, "
            f"and {plain_name(node)!r} has {len(levels):,}."
        )
    return levels


def _baseline_first(rows: Rows, node: Node, labels: Labels) -> list[str]:
    """Unordered categories. The baseline is chosen as a factor's is."""
    factors.check_spelling(rows.table, node, labels.levels)
    levels = factors.declared_levels(node) or list(labels.levels)
    if not 2 <= len(levels) <= MOST_CATEGORIES:
        raise InputError(
            f"A categorical response has from 2 to {MOST_CATEGORIES} categories, "
            f"and {plain_name(node)!r} has {len(levels):,}."
        )
    baseline = levels[factors.omitted_level(rows.table, node, levels)]
    return sorted(levels, key=lambda level: level != baseline)


def _demand(rows: Rows, node: Node, broken: Bools, need: str, remedy: str = "") -> None:
    if broken.any():
        count = int(np.count_nonzero(broken))
        others = f" ({count:,} rows in all)" if count > 1 else ""
        where = rows.describe_first(node, broken)
        raise InputError(f"{need}, which fails in {where}{others}. {remedy}".strip())


def observe(rows: Rows, sources: dict[str, Source], plan: Plan, family: Family) -> Observations:
    """The left-hand side in the usable rows, checked."""
    known: dict[str, Any] = {field: rows.value(source) for field, source in sources.items()}
    y = known.pop("y", None)
    if isinstance(y, Labels):
        node, labels = sources["y"].node, y
        learn = _category_order if family.response == "ordered" else _baseline_first
        order = rows.table.memory.recall("levels", node.key, lambda: learn(rows, node, labels))
        y = factors.in_known_levels(rows, node, labels, order).codes.astype(np.float64)
    observed = Observations.of(np.broadcast_to(np.nan, rows.size) if y is None else y, **known)
    _check_additions_values(rows, sources, observed, plan)
    is_limited = bool(sources.keys() & {"censoring", *limits.LIMIT_FIELDS})
    observed = limits.settled(observed, family) if is_limited else observed
    if y is not None:
        _check_response(rows, sources, observed, family)
    for fault in limits.faults(observed, family) if is_limited else ():
        shown = (own.node for field, own in sources.items() if field not in ("se", "weights"))
        _demand(rows, compound("+", "", *shown), *fault)
    return observed


def _check_additions_values(
    rows: Rows, sources: dict[str, Source], observed: Observations, plan: Plan
) -> None:
    if "trials" in sources:
        broken = (observed.trials < 0) | (observed.trials != np.round(observed.trials))
        _demand(rows, sources["trials"].node, broken, "Trials must be whole numbers from 0 up")
    if "se" in sources:
        exact = plan.additions["se"].flag("sigma") or "y" not in sources
        broken = observed.se < 0 if exact else observed.se <= 0
        _demand(rows, sources["se"].node, broken, "A standard error must be above zero")
    if "weights" in sources:
        _demand(rows, sources["weights"].node, observed.weights < 0, "Weights cannot be negative")
        if rows.table.memory.learning and not observed.weights.any():
            raise InputError(f"Every weight in {sources['weights'].node.text} is zero.")
    if "exposure" in sources:
        broken = observed.exposure <= 0
        _demand(rows, sources["exposure"].node, broken, "An exposure must be above zero")
    for field, source in sources.items():
        if field not in limits.LIMIT_FIELDS:
            check_size(rows, source.node, getattr(observed, field))


def check_size(rows: Rows, node: Node, values: Floats) -> None:
    """Refuse numbers whose sums of squares could overflow."""
    if values.size and max(values.max(), -values.min()) > LARGEST:
        need = f"{node.text} must be smaller than {LARGEST:g}"
        _demand(rows, node, np.abs(values) > LARGEST, need, "Change its unit.")


def _check_response(
    rows: Rows, sources: dict[str, Source], observed: Observations, family: Family
) -> None:
    node = sources["y"].node
    remedy = "Correct the data, or choose a family that allows such values."
    if family.response == "binary":
        remedy = (
            f"Say which value is the event, as in ({node.quoted} == 2) ~. For successes out of "
            f"several trials, write {node.quoted} | trials(n) ~ with family='binomial'."
        )
    if "trials" in sources:
        node = compound("+", node.text, node, sources["trials"].node)
    for rule in family.rules(observed):
        _demand(rows, node, rule.broken, f"The {family.name} family needs {rule.demand}", remedy)


def refuse_survey_weights(call: Node, weights: Floats) -> None:
    """Taken for counts, survey weights would claim the certainty of a census."""
    if "scale" in call.options or weights.mean() <= 2:
        return
    if (np.abs(weights - np.round(weights)) > 1e-9 * weights).any():
        inner = call.operands[0].text
        raise InputError(
            f"The weights in {inner} have fractions and average {weights.mean():,.6g}, as survey "
            f"weights do. As counts, they would make {weights.size:,} rows stand for "
            f"{weights.sum():,.0f}, and every interval too narrow. For survey weights, write "
            f"weights({inner}, scale=TRUE), which divides them by their mean. If they are counts, "
            f"write weights({inner}, scale=FALSE)."
        )


def refuse_two_values(node: Node, y: Floats) -> None:
    """With no family named, a two-valued response is not taken to be Gaussian."""
    low, high = y.min(), y.max()
    if ((y == low) | (y == high)).all() and (low < high or low in (0, 1)):
        event = repr(float(high)).removesuffix(".0")
        form = "" if {low, high} <= {0, 1} else f" and write ({node.quoted} == {event}) ~"
        raise InputError(
            f"The response {node.text} has no more than two values. For the chance of one of them, "
            f"use family={_families('binary')!r}{form}. To fit it as an amount, name a family "
            "such as family='gaussian'."
        )


@dataclass(frozen=True)
class ResponseLabels:
    """What is modelled."""

    name: str
    columns: tuple[str, ...]  # those of the data that it is computed from
    # What y = 0, 1, ... stand for: the response's categories, or failure and success.
    categories: tuple[str, ...] = ()
    success: str | None = None  # the label of the event, for a binary response


def describe_response(
    table: Table, node: Node | None, family: Family, given: bool
) -> ResponseLabels:
    """Name the response and its categories."""
    if node is None:
        return ResponseLabels("y", ())
    name, columns = plain_name(node), tuple(node.columns)
    if family.per_category:
        return ResponseLabels(name, columns, tuple(table.memory.facts["levels"][node.key]))
    if family.response != "binary":
        return ResponseLabels(name, columns)
    labels = ["0", "1"]
    if given and (written := _written(table, node)) is not None:
        by_answer = {_answer(level): level for level in written.levels}
        labels = [by_answer.get(0, "no"), by_answer.get(1, "yes")]
    elif (given or node.head != NAME) and table.kind(node) == "logical":
        labels = ["False", "True"]
    return ResponseLabels(name, columns, tuple(labels), labels[1])
