"""What each operator and function of a formula computes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from poolwise.data.columns import label_of, read_date
from poolwise.data.levels import lookalike_key, match_levels
from poolwise.formula.evaluation import orders, statistics, uncertain
from poolwise.formula.evaluation.statistics import STATISTICS, Statistic
from poolwise.formula.syntax import nodes as syntax
from poolwise.formula.syntax.nodes import CONSTANT, LIST, NAME, NEGATE, Node, listed
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, suggestion

if TYPE_CHECKING:
    from poolwise.formula.evaluation.evaluate import Table

LOGICAL: dict[str, Any] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
    "!": np.logical_not,
}
OPERATIONS: dict[str, Any] = {
    **syntax.ELEMENTWISE,
    **LOGICAL,
    NEGATE: np.negative,
    "+": np.add,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
    "pmin": np.minimum,
    "pmax": np.maximum,
}


def rowwise(operation: Callable[..., Any], *operands: Floats) -> Floats:
    """An operation on each row, keeping missing values missing and undefined ones undefined."""
    result = np.array(operation(*operands), np.float64, copy=None)
    if all(np.isfinite(values).all() for values in (result, *operands)):
        return result
    defined = reduce(np.logical_and, map(np.isfinite, (result, *operands)))
    missing = reduce(np.logical_or, map(np.isnan, operands))
    return np.where(defined, result, np.where(missing, np.nan, np.inf))


def _among(table: Table, node: Node, subject: Node, wanted: tuple[Any, ...]) -> Floats:
    """1 where an expression has one of the wanted values."""
    if not any(isinstance(value, str) or abs(value) >= 2**53 for value in wanted):
        kind = table.kind(subject) if subject.head != NAME else None
        if kind in ("number", "logical") or (not kind and _has_numbers(table, subject)):
            return rowwise(lambda values: np.isin(values, wanted), table.numbers(subject))
    labels = table.labels(subject)
    names = list(dict.fromkeys(table.in_zone(label_of(value)) for value in wanted))
    matched = match_levels(labels, names)
    folded = {lookalike_key(name): name for name in names}
    rivals = [x for x in matched.levels[len(names) :] if lookalike_key(x) in folded]
    hits = matched.spread([place < len(names) for place in range(len(matched.levels))])
    if names and table.memory.learning and not (hits == 1).any():
        advice = suggestion(names[0], labels.levels)
        raise InputError(f"No row has the value that {node.text} looks for. {advice}")
    if rivals and not (subject.head == "C" and subject.flag("match_case")):
        raise InputError(
            f"{node.text} would not match {rivals[0]!r}, which {subject.text} also has. Compare "
            f"lower({subject.text}) with lower-case text to match both, or "
            f"C({subject.text}, match_case=TRUE) to tell them apart."
        )
    return hits


def _has_numbers(table: Table, column: Node) -> bool:
    def learn() -> bool:
        try:
            return table.kind(column) != "labels"
        except InputError:  # ids may be compared, though they would be refused as a predictor
            if all(level.isdigit() for level in table.labels(column).levels):
                return False
            raise

    return table.memory.recall("comparison", column.key, learn)


def _within(table: Table, node: Node) -> Floats:
    subject, choices = node.operands
    if choices.head not in (LIST, CONSTANT):
        raise InputError(f'In {node.text}, %in% needs a list of values, such as c("a", "b").')
    wanted = listed(choices.value)
    if table.memory.is_format_1:
        return _among(table, node, subject, wanted)
    # As in R, a missing value is in no list, unless the list has NA.
    if has_missing := choices.options.get("has_missing", False):
        wanted = tuple(value for value in wanted if value != "NA")
    hits = _among(table, node, subject, wanted)
    return np.where(np.isnan(hits), has_missing, hits)


def _connective(table: Table, node: Node) -> Floats:
    """As in R, one side can decide: true | missing is true, and false & missing is false."""
    sides, decisive = [table.numbers(side) for side in node.operands], node.head == "|"
    result = rowwise(LOGICAL[node.head], *sides)
    for side in () if table.memory.is_format_1 else sides:
        result[np.isfinite(side) & ((side != 0) == decisive)] = decisive
    return result


def _inequality(table: Table, node: Node) -> Floats:
    if (sides := orders.ranks(table, node)) is not None:
        return rowwise(LOGICAL[node.head], *sides)
    subject, limit = sorted(node.operands, key=lambda operand: operand.head == CONSTANT)
    if limit.head == CONSTANT and isinstance(limit.value, str) and read_date(limit.value) is None:
        raise InputError(
            f"{node.text} compares with text, and {subject.text} has no order of categories. Write "
            f"ordered({subject.text}, levels=c(...)), from lowest to highest, or use %in%. "
            "A date is written year-month-day."
        )
    return rowwise(LOGICAL[node.head], *map(table.numbers, node.operands))


def _equality(table: Table, node: Node) -> Floats:
    left, right = sorted(node.operands, key=lambda operand: operand.head == CONSTANT)
    if right.head == CONSTANT:
        same = _among(table, node, left, (right.value,))
    elif "labels" in (table.kind(left), table.kind(right)):
        first = table.labels(left)
        second = match_levels(table.labels(right), first.levels)
        same = np.where((first.codes < 0) | (second.codes < 0), np.nan, first.codes == second.codes)
    else:
        same = rowwise(np.equal, table.numbers(left), table.numbers(right))
    return same if node.head == "==" else rowwise(np.logical_not, same)


def _ifelse(table: Table, node: Node) -> Floats:
    test, yes, no = map(table.numbers, node.operands)
    return np.where(np.isfinite(test), np.where(test != 0, yes, no), test)


def _log(table: Table, node: Node) -> Floats:
    unit = np.log(node.number("base", math.e))
    return rowwise(lambda values: np.log(values) / unit, table.numbers(node.operands[0]))


def _round(table: Table, node: Node) -> Floats:
    digits = int(np.clip(node.number("digits", 0), -300, 300))
    return rowwise(lambda values: np.round(values, digits), table.numbers(node.operands[0]))


def _summary(table: Table, node: Node) -> Floats:
    values = table.numbers(node.operands[0])
    found = table.statistic(node.key, values, STATISTICS[node.head])
    return np.where(np.isinf(values) & table.memory.learning, np.inf, found)


def _scale(table: Table, node: Node) -> Floats:
    """As in R, `center` and `scale` are each TRUE, FALSE or the number to use."""

    def setting(option: str, values: Floats, learn: Statistic, off: float) -> float:
        if isinstance(node.options.get(option), float):
            return node.number(option, off)
        wanted = node.flag(option, node.head in ("scale", option))
        return table.statistic(f"{option} of {node.key}", values, learn) if wanted else off

    def spread(known: Floats, frequencies: Floats) -> float:
        return statistics.root_mean_square(known, frequencies) or 1.0

    values = table.numbers(node.operands[0])
    if (sd := node.number("sd", 1)) <= 0:
        raise InputError(f"In {node.text}, sd must be above zero.")
    centred = values - setting("center", values, statistics.mean, 0.0)
    size = setting("scale", centred, spread, 1.0)
    return rowwise(lambda known: known / size * sd, centred)


def _with_gaps(table: Table, node: Node) -> Floats:
    """The operand of impute or is_missing, with NaN for each code that means missing."""
    values, codes = table.numbers(node.operands[0]), listed(node.options.get("missing", ()))
    if not all(isinstance(code, float) for code in codes):
        raise InputError(f"In {node.text}, missing must be a number, or several: c(0, -99).")
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def _impute(table: Table, node: Node) -> Floats:
    values = _with_gaps(table, node)
    median = table.statistic(node.key, values, statistics.median)
    if np.isnan(median):
        raise InputError(f"{node.text} has no measured value to take a median from.")
    return np.where(np.isnan(values), median, values)


def _is_missing(table: Table, node: Node) -> Floats:
    if not node.options and table.kind(node.operands[0]) == "labels":
        return (table.labels(node.operands[0]).codes < 0).astype(np.float64)
    return np.isnan(_with_gaps(table, node)).astype(np.float64)


SPECIAL: dict[str, Callable[[Table, Node], Floats]] = {
    **dict.fromkeys(STATISTICS, _summary),
    "==": _equality,
    "!=": _equality,
    "%in%": _within,
    **dict.fromkeys(("&", "|"), _connective),
    **dict.fromkeys(("<", "<=", ">", ">="), _inequality),
    "ifelse": _ifelse,
    "log": _log,
    "round": _round,
    "scale": _scale,
    "center": _scale,
    "mo": uncertain.ranks,
    "mi": uncertain.filled,
    "impute": _impute,
    "is_missing": _is_missing,
}
