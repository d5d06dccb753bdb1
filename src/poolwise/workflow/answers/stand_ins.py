"""A few rows from which to tell how a change of setting moves every row's linear predictor.

Only the terms that read both a column that varies between settings and one that is left as observed
tell rows apart. Each column of such a term is a product of those two sides. So if a row's observed
sides are a weighted sum of some other rows', it moves by the same sum of their moves.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from poolwise.formula import Encoding
from poolwise.formula.design.matrix import data_columns
from poolwise.formula.evaluation.variables import Factor, Variable
from poolwise.formula.syntax.plan import Plan
from poolwise.formula.syntax.terms import Term
from poolwise.runtime.arrays import Floats, Ints
from poolwise.workflow.answers.averages import Vary
from poolwise.workflow.answers.grid import ReferenceGrid
from poolwise.workflow.answers.reference import Population

_ROUNDING = 1e-14  # of a side, beside its largest value


class Basis(NamedTuple):
    """Every row, in terms of a few."""

    places: Ints
    shares: Floats  # (one of the few, row). They may be negative, and a row's add up to 1


def _is_mixed(columns: frozenset[str], grid: ReferenceGrid) -> bool:
    return not columns.isdisjoint(grid.axes) and not columns.issubset(grid.given)


def _fixed_terms(plan: Plan) -> list[Term]:
    return [term for part in plan.parts.values() for term in part.fixed.terms]


def _other_addends(plan: Plan) -> Iterator[frozenset[str]]:
    """The columns that each reads."""
    for group in plan.every_group:
        yield data_columns((*group.factor, *group.effects.variables))
    yield from (data_columns((node,)) for node in plan.every_offset)
    yield data_columns((*plan.strata, *plan.additions.values()))


def interacting_columns(plan: Plan, grid: ReferenceGrid) -> list[str]:
    """Those that are left as observed, and share an addend with one that varies."""
    addends = [*map(data_columns, _fixed_terms(plan)), *_other_addends(plan)]
    return sorted({x for own in addends if _is_mixed(own, grid) for x in own} - {*grid.given})


def moves_fixed_terms_alone(plan: Plan, grid: ReferenceGrid) -> bool:
    """Whether no group term, offset or bound reads a column that varies."""
    return all(own.isdisjoint(grid.axes) for own in _other_addends(plan))


def stand_ins(
    encoding: Encoding, plan: Plan, population: Population, grid: ReferenceGrid, vary: Vary
) -> Population:
    """Rows whose mean linear predictor moves as the population's does."""
    merged = population.one_for_each(interacting_columns(plan, grid))
    if len(merged.rows) < 3 or any(_is_mixed(own, grid) for own in _other_addends(plan)):
        return merged
    versions = vary(grid.apply(merged.rows, next(grid.cells())))
    each = [(observed_sides(encoding, plan, grid, rows), x) for rows, x in versions]
    if len(sides := [own * x for own, x in each if own is not None]) < len(each):
        return merged
    places, shares = basis_of(np.vstack([sides[0] / versions[0][1], sum(sides)]))
    return replace(merged, rows=merged.rows.take(places), weights=shares @ merged.weights)


def observed_sides(
    encoding: Encoding, plan: Plan, grid: ReferenceGrid, rows: pd.DataFrame
) -> Floats | None:
    """Those of the fixed terms, (value, row). None if they cannot be had, or are too many."""
    terms = [term for term in _fixed_terms(plan) if _is_mixed(data_columns(term), grid)]
    if any(_is_mixed(data_columns((node,)), grid) for term in terms for node in term):
        return None
    sides = {tuple(x for x in term if {*x.columns}.isdisjoint(grid.axes)) for term in terms}
    with np.errstate(all="ignore"):
        reading = encoding.read(rows, plan, response=False)
    each = [[reading.variables[x] for x in side] for side in sorted(sides, key=_texts)]
    count = sum(math.prod(map(_width, own)) for own in each)
    if reading.rows.size < len(rows) or count > math.prod(map(len, grid.axes.values())):
        return None
    products = (np.prod(x, axis=0) for own in each for x in product(*map(_columns, own)))
    found = np.array([np.ones(len(rows)), *products])
    return found if np.isfinite(found).all() else None


def _texts(side: Term) -> list[str]:
    return [node.text for node in side]


def _width(variable: Variable) -> int:
    if isinstance(variable, Factor):
        return len(variable.labels.levels)
    return len(variable.names) + len(variable.penalised_names)


def _columns(variable: Variable) -> list[Floats]:
    """With a dummy for every level, which spans any coding."""
    if isinstance(variable, Factor):
        return [1.0 * (variable.labels.codes == level) for level in range(_width(variable))]
    return [*variable.columns, *(() if variable.penalised is None else variable.penalised)]


def basis_of(values: Floats) -> Basis:
    """The fewest rows that span `values`, (value, row), by a pivoted QR."""
    from scipy.linalg import qr, solve_triangular

    sizes = np.abs(values).max(axis=1, keepdims=True)
    r, order = qr(values / np.where(sizes > 0, sizes, 1), mode="r", pivoting=True)
    rank = int((np.abs(r.diagonal()) > _ROUNDING * abs(r[0, 0])).sum())
    return Basis(order[:rank], solve_triangular(r[:rank, :rank], r[:rank])[:, np.argsort(order)])
