"""A formula's variables, evaluated: factors with their coding, and numbers with their basis."""

import re
from dataclasses import dataclass

import numpy as np

from poolwise.data.columns import Labels
from poolwise.formula.evaluation import curves
from poolwise.formula.evaluation.codings import CODINGS, TREATMENT, Coding
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.factors import factor_options, omitted_level, settle_levels
from poolwise.formula.evaluation.memory import Memory
from poolwise.formula.evaluation.rows import Rows, Source
from poolwise.formula.syntax.nodes import Node
from poolwise.formula.syntax.plan import plain_name
from poolwise.model.names import RESERVED
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, whole_number

HIGHEST_DEGREE = 20
DEFAULT_KNOTS, MOST_KNOTS = 10, 100
MOST_CELLS = 500_000_000  # of one design: 4 GB
LARGEST = 1e100  # a column's size, and the inverse of the smallest, whose square is still safe

_LIKE_A_PARAMETER = re.compile(r".*[:|].*|(sd|cor)\(.*|(sigma|threshold)\[.*|(sd|sigma)\^2")


@dataclass(frozen=True)
class Factor:
    """A variable with levels."""

    name: str
    labels: Labels
    omitted: int  # the level that has no contrast of its own
    coding: Coding

    def column_name(self, level: int, contrast: bool = False) -> str:
        """The name of the coefficient of a level's dummy, or of its contrast."""
        levels, label = self.labels.levels, (self.coding if contrast else TREATMENT).label
        return f"{self.name}[{label.format(level=levels[level], previous=levels[level - 1])}]"

    def contrast(self, level: int) -> Floats:
        """The value of a level's contrast column at each level."""
        return self.coding.column(np.arange(len(self.labels.levels)), level, self.omitted)


@dataclass(frozen=True)
class Numeric:
    """A variable with one or more columns of numbers."""

    names: tuple[str, ...]
    columns: Floats  # (column, row)
    penalised: Floats | None = None  # a spline's further columns


Variable = Factor | Numeric


def check_cells(columns: int, rows: int) -> None:
    """Refuse a matrix that is too large to hold."""
    if columns * rows > MOST_CELLS:
        raise InputError(
            f"{columns:,} columns for {rows:,} rows would take {columns * rows * 8e-9:,.1f} GB, "
            f"and the limit is {MOST_CELLS * 8e-9:.0f} GB. A factor with many levels takes almost "
            "none as a group term, (1 | column)."
        )


def parameter_name(node: Node, memory: Memory) -> str:
    """A variable's name in its coefficients. Backticks keep a column from posing as another."""
    name = plain_name(node)
    is_column = name in node.columns
    is_taken = name in RESERVED or name in memory.facts.get("reserved", ())
    return f"`{name}`" if is_column and (is_taken or _LIKE_A_PARAMETER.fullmatch(name)) else name


def variable_source(node: Node) -> Source:
    """What must be read for a variable."""
    if node.head in ("poly", "s"):
        return Source(node.operands[0], Table.numbers)
    return Source(node, Table.value)


def make_variable(rows: Rows, node: Node) -> Variable:
    """A variable in the usable rows."""
    value = rows.value(variable_source(node))
    if isinstance(value, Labels):
        labels = settle_levels(rows, node, value)
        coding = CODINGS[factor_options(node).get("contrasts", "treatment")]
        if rows.table.memory.is_format_1:
            coding = coding._replace(label=TREATMENT.label)
        omitted = omitted_level(rows.table, node, labels.levels)
        return Factor(parameter_name(node, rows.table.memory), labels, omitted, coding)
    if node.head == "poly":
        return _polynomial(rows, node, value)
    if node.head == "s":
        return _spline(rows, node, value)
    return Numeric((parameter_name(node, rows.table.memory),), value[None])


def _distinct(rows: Rows, node: Node, x: Floats, least: int) -> Floats:
    distinct = np.unique(x[rows.frequencies > 0])
    if distinct.size < least:
        raise InputError(
            f"{node.text} needs at least {least} different values of {node.operands[0].text}, "
            f"and there are {distinct.size}. Use a simpler term."
        )
    if not 1 / LARGEST < distinct[-1] - distinct[0] < LARGEST:
        raise InputError(f"The values in {node.text} are too large or small. Change their unit.")
    return distinct


def _polynomial(rows: Rows, node: Node, x: Floats) -> Numeric:
    option = f"The degree of {node.text}"
    degree = whole_number(option, node.options.get("degree", 1), 1, HIGHEST_DEGREE)
    check_cells(degree, x.size)
    names = tuple(f"{node.text}[{power}]" for power in range(1, degree + 1))
    if node.flag("raw"):
        return Numeric(names, x ** np.arange(1, degree + 1)[:, None])

    def learn() -> dict[str, object]:
        _distinct(rows, node, x, degree + 1)
        return curves.learn_polynomial(x, rows.frequencies, degree)

    return Numeric(names, curves.polynomial(x, rows.table.memory.recall("curve", node.key, learn)))


def _spline(rows: Rows, node: Node, x: Floats) -> Numeric:
    knots = whole_number(f"k in {node.text}", node.options.get("k", DEFAULT_KNOTS), 3, MOST_KNOTS)
    if node.options.get("bs", "tp") not in ("tp", "cr"):  # in one dimension, both name this curve
        raise InputError(f"s() is a natural cubic spline, so bs cannot be set as in {node.text}.")
    check_cells(2 * knots, x.size)

    def learn() -> dict[str, object]:
        distinct = _distinct(rows, node, x, 3)
        return curves.learn_spline(x, rows.frequencies, distinct, min(knots, distinct.size))

    penalised = curves.spline(x, rows.table.memory.recall("curve", node.key, learn))
    return Numeric((f"{smooth_name(node)}[linear]",), x[None], penalised)


def smooth_name(node: Node) -> str:
    """A spline's name, which leaves out its options."""
    return f"s({node.operands[0].text})"
