"""The value of an expression in each row of a table. Only what is listed here can be computed.

Among numbers, NaN means missing and infinity means undefined, as the log of zero is. Both pass
through every operation, so that the first drops its row and the second is refused.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data import columns
from poolwise.data.columns import Labels, label_of
from poolwise.data.kinds import Kind, kind_of
from poolwise.data.levels import lookalike_key, match_levels
from poolwise.formula import syntax
from poolwise.formula.memory import Memory
from poolwise.formula.syntax import CONSTANT, LIST, NAME, NEGATE, Node
from poolwise.runtime.arrays import Bools, Floats
from poolwise.runtime.errors import InputError, suggestion

Value = Floats | Labels

_LOGICAL: dict[str, Any] = {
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
_OPERATIONS: dict[str, Any] = {
    **syntax.ELEMENTWISE,
    **_LOGICAL,
    NEGATE: np.negative,
    "+": np.add,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "pmin": np.minimum,
    "pmax": np.maximum,
}


class Table:
    """A frame, seen through a formula."""

    def __init__(self, frame: pd.DataFrame, memory: Memory) -> None:
        self.frame = frame
        self.size = len(frame)
        self.memory = memory
        self.fitted: Bools | slice = slice(None)  # the rows that statistics are learnt from
        self.notes: list[str] = []
        self.label_columns: dict[str, Labels] = {}
        self.number_columns: dict[str, Floats] = {}
        self._series: dict[str, pd.Series] = {}

    def column(self, name: str) -> pd.Series:
        """A column as it was given."""
        if name not in self._series:
            found = columns.find_column(self.frame, name)
            self._series[name] = self.frame[found]
        return self._series[name]

    def was_read(self, name: str) -> bool:
        """Whether anything so far has needed a column."""
        return name in self._series

    def has(self, node: Node) -> bool:
        """Whether all the columns that an expression reads are here."""
        names = self.frame.columns.tolist()
        return all(columns.matching_columns(names, name) for name in node.columns)

    def kind(self, node: Node) -> Kind:
        """What an expression gives, where either numbers or labels would do."""
        if node.head == NAME:
            name = node.value
            return self.memory.recall("kind", name, lambda: kind_of(self.column(name)))
        if node.head == "I":
            return self.kind(node.operands[0])
        if node.head in ("C", "lower") or isinstance(node.value, str):
            return "labels"
        if node.head == "ifelse" and any(self.kind(x) == "labels" for x in node.operands[1:]):
            return "labels"
        return "logical" if node.head in _LOGICAL or node.head == "%in%" else "number"

    def value(self, node: Node) -> Value:
        """Labels for a factor or a condition, and otherwise numbers."""
        return self.labels(node) if self.kind(node) in ("labels", "logical") else self.numbers(node)

    def labels(self, node: Node) -> Labels:
        """An expression as labels."""
        if node.head == NAME:
            if node.value not in self.label_columns:
                self.label_columns[node.value] = self._column_labels(node)
            return self.label_columns[node.value]
        if node.head in ("C", "I"):
            return self.labels(node.operands[0])
        if node.head == CONSTANT:
            return Labels.single(label_of(node.value), self.size)
        if node.head == "lower":
            inner = self.labels(node.operands[0])
            return inner.renamed([lookalike_key(level) for level in inner.levels])
        if self.kind(node) == "labels":
            return self._choose_labels(node)
        values = self._defined(node)
        if self.kind(node) == "logical":
            return _truths(values)
        return columns.as_labels(pd.Series(values, self.frame.index, name=node.text))

    def numbers(self, node: Node) -> Floats:
        """An expression as numbers. The result may be the caller's own array."""
        if node.head == NAME:
            if node.value not in self.number_columns:
                self.number_columns[node.value] = columns.as_numbers(self.column(node.value))
            return self.number_columns[node.value]
        if node.head == CONSTANT:
            return np.broadcast_to(_constant_number(node), self.size)
        if node.head in ("I", "as.numeric"):
            inner = node.operands[0]
            return self.numbers(inner.operands[0] if inner.head == "C" else inner)
        if node.head in _SPECIAL:
            return _SPECIAL[node.head](self, node)
        if node.head not in _OPERATIONS:
            raise InputError(f"{node.text} cannot be used where a number is needed.")
        operation, operands = _OPERATIONS[node.head], map(self.numbers, node.operands)
        if len(node.operands) == 1:
            return _apply(operation, *operands)
        return reduce(lambda left, right: _apply(operation, left, right), operands)

    def statistic(self, key: str, values: Floats, summarise: Callable[[Floats], Any]) -> float:
        """A summary of the fitted rows' values, which new rows reuse."""

        def learn() -> float:
            known = values[self.fitted]
            known = known[np.isfinite(known)]
            return float(summarise(known)) if known.size else np.nan

        return self.memory.recall("statistic", key, learn)

    def missing(self, name: str) -> Bools:
        """Where a column that has been read is missing."""
        if name in self.number_columns:
            return np.isnan(self.number_columns[name])
        return self.labels(syntax.column_node(name)).codes < 0

    def describe_row(self, node: Node, position: int) -> str:
        """A row, with the cells that an expression reads there."""
        cells = (f"{name} is {label_of(self.column(name).iloc[position])}" for name in node.columns)
        where = columns.row_name(self.frame.index, position)
        return f"{where}, where {' and '.join(cells)}" if node.columns else where

    def undefined(self, node: Node, position: int) -> InputError:
        """The refusal of a value that is not finite."""
        remedy = "Correct it, or leave the cell empty if the value is missing."
        if node.head == NAME:
            return InputError(f"{columns.cell(self.column(node.value), position)}. {remedy}")
        return InputError(
            f"{node.text} is infinite or undefined in {self.describe_row(node, position)}. "
            "Correct or remove such rows, or use a transform that is defined there."
        )

    def _column_labels(self, node: Node) -> Labels:
        if self.memory.facts.get("kind", {}).get(node.value) == "logical":
            values = self.numbers(node)
            if np.isin(values[~np.isnan(values)], (0, 1)).all():
                return _truths(values)
        return columns.as_labels(self.column(node.value), sort=self.memory.learning)

    def _defined(self, node: Node) -> Floats:
        values = self.numbers(node)
        if (undefined := np.isinf(values)).any():
            raise self.undefined(node, int(np.argmax(undefined)))
        return values

    def _choose_labels(self, node: Node) -> Labels:
        test = self._defined(node.operands[0])
        yes = self.labels(node.operands[1])
        no = match_levels(self.labels(node.operands[2]), yes.levels)
        codes = np.where(np.isnan(test), -1, np.where(test != 0, yes.codes, no.codes))
        return Labels(codes, ()).renamed(no.levels, sorted(no.levels, key=columns.natural_key))


def _truths(values: Floats) -> Labels:
    return Labels(np.where(np.isnan(values), -1, values != 0), ("False", "True"))


def _constant_number(node: Node) -> float:
    if not isinstance(node.value, str):
        return float(node.value)
    days = columns.read_date(node.value)
    if days is None or np.isnan(days):
        raise InputError(
            f"The text {node.text} cannot be used as a number. Labels are compared with ==, != "
            "or %in%, and a column's name goes in backticks, not quotes."
        )
    return days


def _apply(operation: Callable[..., Any], *operands: Floats) -> Floats:
    """An operation on each row, keeping missing values missing and undefined ones undefined."""
    result = np.array(operation(*operands), np.float64, copy=None)
    if all(np.isfinite(values).all() for values in (result, *operands)):
        return result
    defined = reduce(np.logical_and, map(np.isfinite, (result, *operands)))
    missing = reduce(np.logical_or, map(np.isnan, operands))
    return np.where(defined, result, np.where(missing, np.nan, np.inf))


def listed(value: object) -> tuple[Any, ...]:
    """An option that may be one value or several."""
    return value if isinstance(value, tuple) else (value,)


def _among(table: Table, node: Node, subject: Node, wanted: tuple[Any, ...]) -> Floats:
    """1 where an expression has one of the wanted values."""
    if not any(isinstance(value, str) or abs(value) >= 2**53 for value in wanted):
        kind = table.kind(subject) if subject.head != NAME else None
        if kind in ("number", "logical") or (not kind and _has_numbers(table, subject)):
            return _apply(lambda values: np.isin(values, wanted), table.numbers(subject))
    labels = table.labels(subject)
    names = list(dict.fromkeys(map(label_of, wanted)))
    matched = match_levels(labels, names)
    folded = {lookalike_key(name): name for name in names}
    rivals = [x for x in matched.levels[len(names) :] if lookalike_key(x) in folded]
    hits = matched.spread([place < len(names) for place in range(len(matched.levels))])
    if table.memory.learning and not (hits == 1).any():
        advice = suggestion(names[0] if names else "", labels.levels)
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
    return _among(table, node, subject, listed(choices.value))


def _equality(table: Table, node: Node) -> Floats:
    left, right = sorted(node.operands, key=lambda operand: operand.head == CONSTANT)
    if right.head == CONSTANT:
        same = _among(table, node, left, (right.value,))
    elif "labels" in (table.kind(left), table.kind(right)):
        first = table.labels(left)
        second = match_levels(table.labels(right), first.levels)
        same = np.where((first.codes < 0) | (second.codes < 0), np.nan, first.codes == second.codes)
    else:
        same = _apply(np.equal, table.numbers(left), table.numbers(right))
    return same if node.head == "==" else _apply(np.logical_not, same)


def _ifelse(table: Table, node: Node) -> Floats:
    test, yes, no = map(table.numbers, node.operands)
    return np.where(np.isfinite(test), np.where(test != 0, yes, no), test)


def _log(table: Table, node: Node) -> Floats:
    unit = np.log(node.number("base", math.e))
    return _apply(lambda values: np.log(values) / unit, table.numbers(node.operands[0]))


def _round(table: Table, node: Node) -> Floats:
    digits = int(np.clip(node.number("digits", 0), -300, 300))
    return _apply(lambda values: np.round(values, digits), table.numbers(node.operands[0]))


def _summary(table: Table, node: Node) -> Floats:
    values = table.numbers(node.operands[0])
    found = table.statistic(node.key, values, syntax.STATISTICS[node.head])
    return np.where(np.isinf(values) & table.memory.learning, np.inf, found)


def _scale(table: Table, node: Node) -> Floats:
    """As in R, `center` and `scale` are each TRUE, FALSE or the number to use."""

    def setting(option: str, values: Floats, learn: Callable[[Floats], Any], off: float) -> float:
        if isinstance(node.options.get(option), float):
            return node.number(option, off)
        wanted = node.flag(option, node.head in ("scale", option))
        return table.statistic(f"{option} of {node.key}", values, learn) if wanted else off

    def spread(known: Floats) -> float:
        return float(np.sqrt(known @ known / max(known.size - 1, 1))) or 1.0

    def middle(known: Floats) -> float:
        return float(np.clip(known.mean(), known.min(), known.max()))  # exact for a constant

    values = table.numbers(node.operands[0])
    if (sd := node.number("sd", 1)) <= 0:
        raise InputError(f"In {node.text}, sd must be above zero.")
    centred = values - setting("center", values, middle, 0.0)
    size = setting("scale", centred, spread, 1.0)
    return _apply(lambda known: known / size * sd, centred)


def _with_gaps(table: Table, node: Node) -> Floats:
    """The operand of impute or is_missing, with NaN for each code that means missing."""
    values, codes = table.numbers(node.operands[0]), listed(node.options.get("missing", ()))
    if not all(isinstance(code, float) for code in codes):
        raise InputError(f"In {node.text}, missing must be a number, or several: c(0, -99).")
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def _impute(table: Table, node: Node) -> Floats:
    values = _with_gaps(table, node)
    median = table.statistic(node.key, values, np.median)
    if np.isnan(median):
        raise InputError(f"{node.text} has no measured value to take a median from.")
    return np.where(np.isnan(values), median, values)


def _is_missing(table: Table, node: Node) -> Floats:
    if not node.options and table.kind(node.operands[0]) == "labels":
        return (table.labels(node.operands[0]).codes < 0).astype(np.float64)
    return np.isnan(_with_gaps(table, node)).astype(np.float64)


_SPECIAL: dict[str, Callable[[Table, Node], Floats]] = {
    **dict.fromkeys(syntax.STATISTICS, _summary),
    "==": _equality,
    "!=": _equality,
    "%in%": _within,
    "ifelse": _ifelse,
    "log": _log,
    "round": _round,
    "scale": _scale,
    "center": _scale,
    "impute": _impute,
    "is_missing": _is_missing,
}
