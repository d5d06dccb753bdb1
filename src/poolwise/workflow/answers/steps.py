"""Whether the expected response jumps as a numeric column changes.

A comparison in a formula may make a step, or only a bend: (x > 4) * (x - 4) has no jump. So each
term is computed on both sides of every point at which something in it switches.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from poolwise.data.columns import Labels
from poolwise.formula import Encoding
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.memory import Memory
from poolwise.formula.evaluation.operations import LOGICAL
from poolwise.formula.evaluation.reading import offset_source
from poolwise.formula.evaluation.rows import Source
from poolwise.formula.evaluation.variables import variable_sources
from poolwise.formula.syntax.nodes import CONSTANT, LIST, Node, compound, listed
from poolwise.formula.syntax.plan import Plan
from poolwise.runtime.arrays import Floats, Ints
from poolwise.workflow.answers.leeway import STEP

_SWITCHES = {*LOGICAL, "%in%", "%/%", "sign", "floor", "ceiling", "round"}
_MOST_ROWS, _MOST_VALUES = 200, 33
_ROWS_IN_CURVE, _STRETCHES = 8, 200
_HALVINGS = 60
_JUMP = 1e-6  # of the term's range


def find_step(
    encoding: Encoding, plan: Plan, name: str, rows: pd.DataFrame, values: Floats
) -> str | None:
    """A term that jumps somewhere among a column's `values`, or at a constant that it names."""
    for term in _terms(plan):
        sources = [source for source in term if name in source.node.columns]
        for node in (node for source in sources for node in source.node.walk()):
            is_factor = node.head == "C" and not any(_switches(node, name))
            if name in node.columns and (is_factor or node.head == "mo"):
                return node.text
        switches = [switch for source in sources for switch in _switches(source.node, name)]
        if switches and _jumps(encoding, sources, switches, name, rows, values):
            return ":".join(source.node.text for source in sources)
    return None


def find_step_in_curve(
    plan: Plan,
    name: str,
    rows: pd.DataFrame,
    values: Floats,
    curve: Callable[[pd.DataFrame], Floats],
) -> str | None:
    """The same for arithmetic, whose parameters may say where it switches and whether it jumps.

    Each short stretch is halved towards its steeper side, until only a jump has any rise left.
    """
    moving = {name, *(x for x in plan.defined if _follows(plan, x, name))}
    switches = [x for node in plan.curves for own in moving for x in _switches(node, own)]
    if not switches or not np.isfinite(values).any():
        return None
    near = STEP * (np.nanmax(values) - np.nanmin(values) or 1.0)
    edges = np.linspace(np.nanmin(values), np.nanmax(values) + near, _STRETCHES + 1)
    some = np.arange(len(rows))[:: 1 + len(rows) // _ROWS_IN_CURVE]
    table = rows.take(some.repeat(_STRETCHES))
    low, high = np.tile(edges[:-1], some.size), np.tile(edges[1:], some.size)
    below, above = (curve(table.assign(**{name: x})) for x in (low, high))
    limit = _JUMP * np.ptp(np.append(below[np.isfinite(below)], 0))
    for _ in range(_HALVINGS):
        if not (np.abs(above - below) > limit).any():
            return None
        there = curve(table.assign(**{name: (middle := (low + high) / 2)}))
        is_left = np.abs(there - below) > np.abs(above - there)
        low, below = np.where(is_left, (low, below), (middle, there))
        high, above = np.where(is_left, (middle, there), (high, above))
    return switches[0].text


def _follows(plan: Plan, parameter: str, name: str) -> bool:
    """Whether a curve's parameter changes with a column."""
    own = (plan.defined[x] for x in plan.reads([parameter]) if x in plan.defined)
    return any(name in node.columns for one in own for node in one.expressions)


def _terms(plan: Plan) -> Iterator[list[Source]]:
    for terms in plan.designs:
        yield from ([x for node in term for x in variable_sources(node)] for term in terms.terms)
    yield from ([offset_source(call)] for call in plan.every_offset)
    yield [Source(node, Table.value) for node in plan.strata]


def _switches(whole: Node, name: str) -> Iterator[Node]:
    """Expressions that are constant between the points at which `whole` may jump."""
    for node in (node for node in whole.walk() if name in node.columns):
        if node.head in _SWITCHES:
            yield node
        elif node.head == "%%":
            yield compound("%/%", node.text, *node.operands)
        elif node.head == "ifelse" and name in node.operands[0].columns:
            yield compound("!", node.text, node.operands[0])


def _jumps(
    encoding: Encoding,
    sources: list[Source],
    switches: list[Node],
    name: str,
    rows: pd.DataFrame,
    values: Floats,
) -> bool:
    others = list({other for source in sources for other in source.node.columns} - {name})
    rows = rows[others].drop_duplicates() if others else rows.iloc[:1, :0]
    rows = rows.iloc[:: 1 + len(rows) // _MOST_ROWS]
    points = _points(switches, values)

    def table(which: Ints, x: Floats) -> Table:
        return Table(rows.take(which).assign(**{name: x}), Memory(encoding.learnt, learning=False))

    which, x = np.repeat(np.arange(len(rows)), points.size), np.tile(points, len(rows))
    with np.errstate(all="ignore"):
        everywhere = table(which, x)
        amounts = _product(everywhere, sources)[0]
        limit = _JUMP * np.ptp(np.append(amounts[np.isfinite(amounts)], 0))
        for switch in switches:
            states = everywhere.numbers(switch)
            changes = np.diff(states)
            at = np.flatnonzero(np.isfinite(changes) & (changes != 0) & (np.diff(which) == 0))
            if not at.size:
                continue
            ends = _close_in(switch, partial(table, which[at]), x[at], x[at + 1])
            amounts, cells = _product(table(np.tile(which[at], 2), np.append(*ends)), sources)
            (below, above), same = np.split(amounts, 2), np.equal(*np.split(cells, 2)).all(axis=1)
            rise = np.where(same, np.abs(above - below), np.abs(above) + np.abs(below))
            if (rise[np.isfinite(rise)] > limit).any():
                return True
    return False


def _points(switches: list[Node], values: Floats) -> Floats:
    """Some of the values, with each constant of the formula and its neighbours."""
    written = (x.value for node in switches for x in node.walk() if x.head in (CONSTANT, LIST))
    constants = np.array([x for own in written for x in listed(own) if isinstance(x, float)])
    values = np.unique(values[np.isfinite(values)])
    some = np.quantile(values, np.linspace(0, 1, _MOST_VALUES), method="nearest")
    near = STEP * (np.ptp(values) or 1.0)
    return np.unique(np.concatenate([some, constants, constants - near, constants + near]))


def _close_in(
    switch: Node, table: Callable[[Floats], Table], low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """Narrow each interval to one over which the switch still changes."""
    first = table(low).numbers(switch)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        same = table(middle).numbers(switch) == first
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return low, high


def _product(table: Table, sources: list[Source]) -> tuple[Floats, Ints]:
    """The product of a term's numbers in each row, and (row, factor) for its factors' levels."""
    amounts = np.ones(table.size)
    cells: list[Ints] = [np.zeros(table.size, np.intp)]
    for source in sources:
        value = source.read(table, source.node)
        if isinstance(value, Labels):
            cells.append(value.codes)
        else:
            amounts = amounts * value
    return amounts, np.column_stack(cells)
