"""A formula's variables, evaluated: factors with their coding, and numbers with their basis."""

import re
from dataclasses import dataclass

import numpy as np

from poolwise.data.columns import Labels
from poolwise.formula.evaluation import smooths
from poolwise.formula.evaluation.bases.b_splines import b_splines, learn_knots
from poolwise.formula.evaluation.bases.kind import Sample, axes_of
from poolwise.formula.evaluation.bases.polynomial import learn_polynomial, polynomial
from poolwise.formula.evaluation.codings import CODINGS, TREATMENT, Coding
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.factors import factor_options, omitted_level, settle_levels
from poolwise.formula.evaluation.memory import Memory
from poolwise.formula.evaluation.rows import Rows, Source
from poolwise.formula.syntax.nodes import SMOOTHS, Node
from poolwise.formula.syntax.plan import plain_name
from poolwise.model.names import RESERVED
from poolwise.model.predictor import Smooth
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, whole_number

HIGHEST_DEGREE = 20
MOST_CELLS = 500_000_000  # of one design: 4 GB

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
    penalised: Floats | None = None  # a curve's further columns
    smooths: tuple[Smooth, ...] = ()  # which of those share each sd

    @property
    def penalised_names(self) -> list[str]:
        """In their order."""
        return [name for smooth in self.smooths for name in smooth.column_names]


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


def variable_sources(node: Node) -> list[Source]:
    """What must be read for a variable."""
    if node.head not in _CURVES:
        return [Source(node, Table.value)]
    axes = axes_of(node)
    by = (Source(operand, Table.value) for operand in node.operands[len(axes) :])
    return [*(Source(axis, Table.numbers) for axis in axes), *by]


def make_variable(rows: Rows, node: Node) -> Variable:
    """A variable in the usable rows."""
    if node.head in _CURVES:
        axes = variable_sources(node)[: len(axes_of(node))]
        points = np.array([rows.numbers(axis) for axis in axes])
        return _CURVES[node.head](rows, Sample(node, points, rows.frequencies, rows.table.notes))
    value = rows.value(*variable_sources(node))
    if isinstance(value, Labels):
        labels = settle_levels(rows, node, value)
        coding = CODINGS[factor_options(node).get("contrasts", "treatment")]
        if rows.table.memory.is_format_1:
            coding = coding._replace(label=TREATMENT.label)
        omitted = omitted_level(rows.table, node, labels.levels)
        return Factor(parameter_name(node, rows.table.memory), labels, omitted, coding)
    return Numeric((parameter_name(node, rows.table.memory),), value[None])


def _polynomial(rows: Rows, sample: Sample) -> Numeric:
    node, x = sample.node, sample.points[0]
    option = f"The degree of {node.text}"
    degree = whole_number(option, node.options.get("degree", 1), 1, HIGHEST_DEGREE)
    check_cells(degree, x.size)
    names = tuple(f"{node.text}[{power}]" for power in range(1, degree + 1))
    if node.flag("raw"):
        return Numeric(names, x ** np.arange(1, degree + 1)[:, None])

    def learn() -> dict[str, object]:
        sample.distinct(0, degree + 1)
        return learn_polynomial(x, sample.frequencies, degree)

    return Numeric(names, polynomial(x, rows.table.memory.recall("curve", node.key, learn)))


def _fixed_spline(rows: Rows, sample: Sample) -> Numeric:
    node = sample.node
    learnt = rows.table.memory.recall("curve", node.key, lambda: learn_knots(sample))
    check_cells(len(learnt["knots"]) + learnt["degree"], rows.size)
    columns = b_splines(node, sample.points[0], learnt)
    return Numeric(tuple(f"{node.text}[{at + 1}]" for at in range(len(columns))), columns)


def _smooth(rows: Rows, sample: Sample) -> Numeric:
    node, by = sample.node, None
    if "by" in node.options:
        by = rows.value(variable_sources(node)[-1])
        by = settle_levels(rows, node.operands[-1], by) if isinstance(by, Labels) else by
    kind = smooths.curve_kind(node)
    learnt = rows.table.memory.recall(kind.topic, node.key, lambda: smooths.learn_curve(sample, by))
    width = len(kind.basis(node, sample.points[:, :0], learnt).penalised)
    check_cells(2 * width * len(smooths.copies(node, learnt)), rows.size)
    lines, penalised, shared = smooths.curve_basis(node, sample.points, by, learnt)
    columns = np.array(list(lines.values())).reshape(len(lines), rows.size)
    return Numeric(tuple(lines), columns, penalised, shared)


_CURVES = {"poly": _polynomial, "ns": _fixed_spline, "bs": _fixed_spline}
_CURVES |= dict.fromkeys(SMOOTHS, _smooth)
