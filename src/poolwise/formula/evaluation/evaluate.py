"""The value of an expression in each row of a table. Only what is listed here can be computed.

Among numbers, NaN means missing and infinity means undefined, as the log of zero is. Both pass
through every operation, so that the first drops its row and the second is refused.
"""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data import columns, times
from poolwise.data.columns import Labels, label_of
from poolwise.data.kinds import Kind, kind_of, without_missing_marks
from poolwise.data.levels import filled_from, lookalike_key, match_levels
from poolwise.formula.evaluation.memory import Memory
from poolwise.formula.evaluation.moments import moment_labels
from poolwise.formula.evaluation.operations import LOGICAL, OPERATIONS, SPECIAL, rowwise
from poolwise.formula.evaluation.statistics import Statistic
from poolwise.formula.syntax import nodes as syntax
from poolwise.formula.syntax.nodes import CONSTANT, IN_TIME, NAME, RELATED, Node
from poolwise.formula.syntax.plan import members
from poolwise.runtime.arrays import Bools, Floats
from poolwise.runtime.errors import InputError

Value = Floats | Labels


class Table:
    """A frame, seen through a formula."""

    def __init__(self, frame: pd.DataFrame, memory: Memory) -> None:
        self.frame = frame
        self.size = len(frame)
        self.memory = memory
        # How many times each row counts in what is learnt: weight times trials, or 0 if dropped.
        self.frequencies: Floats = np.broadcast_to(1.0, self.size)
        self.notes: list[str] = []
        self._labels: dict[str, Labels] = {}
        self.number_columns: dict[str, Floats] = {}
        self._series: dict[str, pd.Series] = {}
        self.names: list[Any] = frame.columns.tolist()
        self._places = {name: place for place, name in enumerate(self.names)}

    def place(self, name: str) -> int:
        """The position of the one column that a name means."""
        if name in self._places and len(self._places) == len(self.names):
            return self._places[name]
        return columns.column_place(self.frame, name)

    def column(self, name: str) -> pd.Series:
        """A column as it was given."""
        if name not in self._series:
            self._series[name] = self.frame[self.names[self.place(name)]]
        return self._series[name]

    def was_read(self, name: str) -> bool:
        """Whether anything so far has needed a column."""
        return name in self._series

    def has(self, node: Node) -> bool:
        """Whether all the columns that an expression reads are here."""
        return all(columns.matching_columns(self.names, name) for name in node.columns)

    def kind(self, node: Node) -> Kind:
        """What an expression gives, where either numbers or labels would do."""
        if node.head == NAME:
            name = node.value
            kind = self.memory.recall("kind", name, lambda: kind_of(self.column(name)))
            return "labels" if kind == "classes" else kind
        if node.head == "I":
            return self.kind(node.operands[0])
        if node.head in ("C", "lower") or isinstance(node.value, str):
            return "labels"
        if node.head == "ifelse" and any(self.kind(x) == "labels" for x in node.operands[1:]):
            return "labels"
        return "logical" if node.head in LOGICAL or node.head == "%in%" else "number"

    def value(self, node: Node) -> Value:
        """Labels for a factor or a condition, and otherwise numbers."""
        return self.labels(node) if self.kind(node) in ("labels", "logical") else self.numbers(node)

    def labels(self, node: Node) -> Labels:
        """An expression as labels."""
        if node.head == NAME:
            return self._column_labels(node)
        if node.head in ("C", "I", *RELATED):
            return self.labels(node.operands[0])
        if node.head == "mm":  # each row's first member that is not missing
            return reduce(filled_from, map(self.labels, members(node)))
        if node.head in IN_TIME:
            return moment_labels(self, node)
        if node.head == CONSTANT:
            return Labels.single(self.in_zone(label_of(node.value)), self.size)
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
                self.number_columns[node.value] = self._column_numbers(node.value)
            return self.number_columns[node.value]
        if node.head == CONSTANT:
            return np.broadcast_to(_constant_number(self, node), self.size)
        if node.head in ("I", "as.numeric"):
            inner = node.operands[0]
            return self.numbers(inner.operands[0] if inner.head == "C" else inner)
        if node.head in SPECIAL:
            return SPECIAL[node.head](self, node)
        if node.head not in OPERATIONS:
            raise InputError(f"{node.text} cannot be used where a number is needed.")
        operation, operands = OPERATIONS[node.head], map(self.numbers, node.operands)
        if len(node.operands) == 1:
            return rowwise(operation, *operands)
        return reduce(lambda left, right: rowwise(operation, left, right), operands)

    def statistic(self, key: str, values: Floats, summarise: Statistic) -> float:
        """A summary of the fitted rows' values, which new rows reuse."""

        def learn() -> float:
            known = np.isfinite(values) & (self.frequencies > 0)
            return summarise(values[known], self.frequencies[known]) if known.any() else np.nan

        return self.memory.recall("statistic", key, learn)

    def in_zone(self, label: str) -> str:
        """A time that the formula writes, on the clock of the columns that it reads."""
        zones = set(self.memory.facts.get("zone", {}).values()) - {times.NO_ZONE} or {times.NO_ZONE}
        return times.in_zone(label, zones.pop() if len(zones) == 1 else times.SEVERAL_ZONES)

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

    def _column_numbers(self, name: str) -> Floats:
        column = self.column(name)
        if column.dtype.kind == "M" and self.memory.facts.get("kind", {}).get(name) == "number":
            raise InputError(f"Column {name!r} has dates, where the fit had numbers. Give numbers.")
        if self.memory.is_format_1 and column.dtype.kind == "f":
            column = column.astype(np.float64)
        return columns.as_numbers(column)

    def _column_labels(self, node: Node) -> Labels:
        kind = self.memory.facts.get("kind", {}).get(node.value)
        if kind == "logical":
            values = self.numbers(node)
            if np.isin(values[~np.isnan(values)], (0, 1)).all():
                return _truths(values)
        if node.value not in self._labels:
            column = self.column(node.value)
            self._labels[node.value] = columns.as_labels(column, sort=self.memory.learning)
        labels = self._labels[node.value]
        return without_missing_marks(labels, keep=["none"]) if kind == "classes" else labels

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


def _constant_number(table: Table, node: Node) -> float:
    if not isinstance(node.value, str):
        return float(node.value)
    days = columns.read_date(table.in_zone(node.value))
    if days is None or np.isnan(days):
        raise InputError(
            f"The text {node.text} cannot be used as a number. Labels are compared with ==, != "
            "or %in%, and a column's name goes in backticks, not quotes."
        )
    return days
