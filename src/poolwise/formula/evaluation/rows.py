"""Evaluate all that a model needs, and keep the rows in which none of it is missing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from poolwise.data.columns import Labels
from poolwise.formula.evaluation.evaluate import Table, Value
from poolwise.formula.syntax.nodes import NAME, Node
from poolwise.runtime.arrays import Bools, Floats, Ints


class Source(NamedTuple):
    """An expression, and the way to read it."""

    node: Node
    read: Callable[[Table, Node], Value]


@dataclass(frozen=True)
class Rows:
    """The usable rows of a table."""

    table: Table
    usable: Bools
    positions: Ints
    whole: dict[Source, Value]  # for all the table's rows

    @property
    def size(self) -> int:
        """How many there are."""
        return self.positions.size

    @property
    def selection(self) -> Ints | slice:
        """An index that takes them from a column, with no copy if they are all of it."""
        return slice(None) if self.size == self.usable.size else self.positions

    @property
    def frequencies(self) -> Floats:
        """How many observations each of a fit's rows stands for: its weight times its trials."""
        return self.table.frequencies[self.selection]

    def value(self, source: Source) -> Value:
        """A source's values, or its labels without the levels that only other rows have."""
        value = self.whole[source]
        return value.take(self.selection) if isinstance(value, Labels) else value[self.selection]

    def numbers(self, source: Source) -> Floats:
        """The value of a source that gives numbers."""
        return cast(Floats, self.value(source))

    def labels(self, source: Source) -> Labels:
        """The value of a source that gives labels."""
        return cast(Labels, self.value(source))

    def describe_first(self, node: Node, among: Bools) -> str:
        """The first of some rows, for a message."""
        return self.table.describe_row(node, int(self.positions[np.argmax(among)]))

    def missing_by_column(self) -> dict[str, int]:
        """How many rows each column's missing values cost. A row may count under several."""
        lost: dict[str, Bools] = {}
        for source, value in self.whole.items() if self.size < self.usable.size else ():
            if (missing := _missing(value)).any():
                names = list(dict.fromkeys(_exposed(source.node)))
                for name in names:
                    own = missing if len(names) == 1 else missing & self.table.missing(name)
                    lost[name] = own | lost.get(name, False)
        return {name: int(rows.sum()) for name, rows in lost.items() if rows.any()}


def _exposed(node: Node) -> Iterator[str]:
    """The columns whose missing values reach an expression's result."""
    if node.head == NAME:
        yield node.value
    elif node.head not in ("impute", "is_missing", "mi", "%in%"):
        for operand in node.operands:
            yield from _exposed(operand)


def _missing(value: Value) -> Bools:
    return value.codes < 0 if isinstance(value, Labels) else np.isnan(value)


def read_rows(table: Table, sources: Iterable[Source], counts: Sequence[Source] = ()) -> Rows:
    """Read every source. What transforms learn, they learn from the usable rows alone.

    `counts` are those of the sources whose product says how many observations a row stands for.
    """
    values = {source: source.read(table, source.node) for source in dict.fromkeys(sources)}
    usable = np.ones(table.size, np.bool_)
    for value in values.values():
        usable &= ~_missing(value)
    if table.memory.learning and usable.any() and (counts or not usable.all()):
        has_learnt = table.memory.forget("statistic")
        table.frequencies = usable.astype(np.float64)
        # Within the counts themselves, as in weights(w / mean(w)), each row counts once.
        product = np.prod([cast(Floats, own.read(table, own.node)) for own in counts], axis=0)
        counted = np.where(usable & np.isfinite(product) & (product > 0), product, 0.0)
        table.frequencies = counted if counted.any() else table.frequencies
        if has_learnt:
            values = {source: source.read(table, source.node) for source in values}
            for value in values.values():
                usable &= ~_missing(value)
    for source, value in values.items():
        if not isinstance(value, Labels) and (undefined := np.isinf(value) & usable).any():
            raise table.undefined(source.node, int(np.argmax(undefined)))
    return Rows(table, usable, np.flatnonzero(usable), values)
