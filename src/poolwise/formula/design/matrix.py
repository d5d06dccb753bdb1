"""From terms to the columns of a design: which there are, their names and their values."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from poolwise.formula.evaluation.codings import TREATMENT
from poolwise.formula.evaluation.variables import Factor, Numeric, Variable, check_cells
from poolwise.formula.syntax.nodes import NAME, Node
from poolwise.formula.syntax.terms import MOST_COLUMNS, Term, Terms
from poolwise.model.names import INTERCEPT
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError

Variables = Mapping[Node, Variable]


class Part(NamedTuple):
    """One variable's share in a column."""

    node: Node
    place: int  # a level, or one of a numeric variable's columns
    contrast: bool = False  # a factor is coded against its omitted level


class Column(NamedTuple):
    """A product of parts. The intercept has none."""

    name: str
    parts: tuple[Part, ...] = ()
    levelling: bool = False
    penalised: bool = False

    @property
    def term(self) -> Term:
        """The variables that it multiplies."""
        return tuple(part.node for part in self.parts)


def data_columns(term: Term) -> frozenset[str]:
    """The data's columns behind a term. A term is marginal to those that have them all."""
    return frozenset(name for variable in term for name in variable.columns)


def lay_out(terms: Terms, variables: Variables) -> list[Column]:
    """A design's columns: those that set the level first, and a spline's penalised ones last."""
    factors = {node for node in terms.variables if isinstance(variables[node], Factor)}
    ordered = _in_order(terms, factors)
    columns = [Column(INTERCEPT, levelling=True)] if terms.intercept else []
    earlier: list[frozenset[Node]] = [frozenset()] if terms.intercept else []
    for term in ordered:
        whole = frozenset(term)
        # A factor needs only contrasts if earlier terms span the rest of this one.
        choices = [
            _parts(
                node,
                variables[node],
                node in factors and _spanned(whole - {node}, earlier, factors),
            )
            for node in term
        ]
        _check_width(len(columns) + math.prod(map(len, choices)), term)
        levelling = not earlier and whole <= factors
        for backwards in product(*reversed(choices)):
            parts = backwards[::-1]
            name = ":".join(_part_name(part, variables[part.node]) for part in parts)
            columns.append(Column(name, parts, levelling))
        earlier.append(whole)
    for node in terms.variables:
        variable = variables[node]
        if isinstance(variable, Numeric) and variable.smooths:
            columns += [
                Column(name, (Part(node, place),), penalised=True)
                for place, name in enumerate(variable.penalised_names)
            ]
            _check_width(len(columns), (node,))
    return columns


def _spanned(rest: frozenset[Node], earlier: list[frozenset[Node]], factors: set[Node]) -> bool:
    return any(rest <= term and term - rest <= factors for term in earlier)


def _in_order(terms: Terms, factors: set[Node]) -> list[Term]:
    """R's order, but with whatever a column is centred on ahead of it: x before I(x^2)."""
    ordered: list[Term] = []
    transforms: list[tuple[Term, frozenset[str]]] = []
    for term in terms.terms:
        own = data_columns(term)
        place = len(ordered)
        if all(node.head == NAME or node in factors for node in term):
            later = (
                other for other, names in transforms if own <= names and len(other) == len(term)
            )
            place = next(map(ordered.index, later), place)
        else:
            transforms.append((term, own))
        ordered.insert(place, term)
    if not terms.intercept and (cells := [term for term in ordered if set(term) <= factors]):
        ordered.remove(cells[0])
        ordered.insert(0, cells[0])
    return ordered


def _check_width(width: int, term: Term) -> None:
    if width > MOST_COLUMNS:
        name = ":".join(node.text for node in term)
        raise InputError(
            f"With {name} the formula has {width:,} columns, and the limit is {MOST_COLUMNS:,}. "
            f"Factors with many levels belong in a group term, such as (1 | {name})."
        )


def _parts(node: Node, variable: Variable, contrast: bool) -> list[Part]:
    if isinstance(variable, Numeric):
        return [Part(node, place) for place in range(len(variable.names))]
    levels = range(len(variable.labels.levels))
    return [Part(node, x, contrast) for x in levels if not (contrast and x == variable.omitted)]


def _part_name(part: Part, variable: Variable) -> str:
    if isinstance(variable, Numeric):
        return variable.names[part.place]
    return variable.column_name(part.place, part.contrast)


def part_values(part: Part, variable: Variable) -> Floats:
    """A part in each row. A dummy is held in a narrower type."""
    if isinstance(variable, Numeric):
        return np.asarray(variable.columns[part.place])
    codes = variable.labels.codes
    if part.contrast and variable.coding != TREATMENT:
        return np.asarray(variable.contrast(part.place)[codes])
    return np.asarray((codes == part.place).view(np.int8))


def fill(columns: Sequence[Column], variables: Variables, size: int) -> Floats:
    """The columns' values, uncentred: (column, row)."""
    check_cells(len(columns), size)
    matrix = np.empty((len(columns), size))
    for values, column in zip(matrix, columns, strict=True):
        if not column.parts:
            values[:] = 1
            continue
        first, *others = column.parts
        variable = variables[first.node]
        if column.penalised and isinstance(variable, Numeric) and variable.penalised is not None:
            values[:] = variable.penalised[first.place]
            continue
        values[:] = part_values(first, variable)
        for part in others:
            values *= part_values(part, variables[part.node])
    return matrix
