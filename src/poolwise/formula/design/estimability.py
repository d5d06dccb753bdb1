"""What the fitted rows cannot tell: the null space of each design, and nested factors.

A relation is a sum of a design's columns that is zero in every fitted row. The data say nothing
of the coefficients in its direction, so a row in which it is not zero cannot be estimated.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from poolwise.data.columns import Labels, as_labels
from poolwise.formula.design.matrix import Column, Variables, data_columns, fill, lay_out
from poolwise.formula.evaluation.reading import Reading
from poolwise.formula.evaluation.variables import Factor
from poolwise.formula.syntax.nodes import NAME
from poolwise.formula.syntax.plan import Plan, plain_name
from poolwise.formula.syntax.terms import Terms
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import listing

_ROUNDING = 4e-15  # of a sum, relative to its terms
_NOISE = 1e-13  # of a relation's multipliers, relative to its largest terms
_DEPENDENT = 1e-11  # the least share of a column's length that must be its own


class Relation(NamedTuple):
    """One direction of a null space."""

    cause: str  # "dose is constant"
    places: Sequence[int]  # among all the design's possible columns
    multipliers: Sequence[float]
    slack: float  # how far from zero the sum may be in a row like the fitted ones


class Nest(NamedTuple):
    """A fixed factor whose levels mean something only within those of others."""

    factor: str
    parents: Sequence[str]
    cells: Sequence[Sequence[str]]  # the fitted combinations: the parents' levels, then its own


@dataclass(frozen=True)
class Estimability:
    """What limits the questions that a fit can answer."""

    relations: tuple[tuple[Relation, ...], ...] = ()  # for each of the plan's designs
    nests: tuple[Nest, ...] = ()
    wide: bool = False  # there are more columns than rows, and priors share the fit among them
    complete: bool = True  # False if there are further relations, which were not saved

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `vars`, once that has been through JSON."""
        relations = tuple(tuple(Relation(*one) for one in own) for own in stored["relations"])
        nests = tuple(Nest(*nest) for nest in stored["nests"])
        return cls(relations, nests, stored["wide"], stored["complete"])


class Gaps(NamedTuple):
    """The value of each relation in some rows."""

    causes: Sequence[str]
    designs: Ints  # each relation's, among the plan's
    slacks: Floats
    values: Floats  # (relation, row)
    rounding: Floats  # the same: what arithmetic may have added to each

    @property
    def broken(self) -> Bools:
        """(relation, row): whether it is not zero."""
        return np.asarray(np.abs(self.values) > self.rounding + self.slacks[:, None])

    def take(self, rows: Ints) -> "Gaps":
        """Some of the rows."""
        return self._replace(values=self.values[:, rows], rounding=self.rounding[:, rows])


def why_not_estimable(causes: Sequence[str], broken: Bools) -> str:
    """The end of a sentence. `broken` is (relation, row)."""
    found = list(dict.fromkeys(x for x, own in zip(causes, broken, strict=True) if own.any()))
    return f"in the fitted rows, {'; '.join(found[:3])}{'; and more' * (len(found) > 3)}."


def cause_of(columns: Sequence[Column], variables: Variables) -> str:
    """In words, why some columns have a relation."""
    terms = list(dict.fromkeys(column.term for column in columns if column.term))
    widest = [x for x in terms if not any(set(x) < set(other) for other in terms)]
    names = [":".join(map(plain_name, term)) for term in widest]
    if len(widest) > 1:
        return f"{listing(names)} are collinear"
    kinds = {isinstance(variables[node], Factor) for term in widest for node in term}
    if len(kinds) > 1:
        return f"{listing(names)} has a cell that is empty or does not vary"
    return f"{listing(names)} {'has an empty cell' if True in kinds else 'does not vary enough'}"


def measure_gaps(
    relations: Sequence[Sequence[Relation]], designs: Mapping[int, Terms], reading: Reading
) -> Gaps | None:
    """For some of the designs, by their number; None if they have no relation."""
    every = [(at, one) for at, own in enumerate(relations) if at in designs for one in own]
    if not every:
        return None
    values, sizes = [], []
    for at in dict.fromkeys(at for at, _ in every):
        places = np.unique([place for one in relations[at] for place in one.places])
        multipliers = np.zeros((len(relations[at]), places.size))
        for row, one in zip(multipliers, relations[at], strict=True):
            row[np.searchsorted(places, one.places)] = one.multipliers
        layout = lay_out(designs[at], reading.variables)
        matrix = fill([layout[place] for place in places], reading.variables, reading.rows.size)
        values.append(multipliers @ matrix)
        sizes.append(np.abs(multipliers) @ np.abs(matrix, out=matrix))
    return Gaps(
        [one.cause for _, one in every],
        np.array([at for at, _ in every]),
        np.array([one.slack for _, one in every]),
        np.vstack(values),
        _ROUNDING * np.vstack(sizes),
    )


def find_estimability(
    reading: Reading, plan: Plan, layouts: Sequence[list[Column]], kept: Sequence[Sequence[int]]
) -> Estimability:
    """From the fitted rows, each design's possible columns, and the places of those it kept."""
    variables, counts = reading.variables, reading.observed.weights * reading.observed.trials
    counted, size = counts > 0, max(counts.sum(), counts.size)
    nests: tuple[Nest, ...] = ()
    relations, wide = [], False
    for design, (layout, own) in enumerate(zip(layouts, kept, strict=True)):
        basis = [place for place in own if not layout[place].penalised]
        dropped = sorted(set(range(len(layout))).difference(own))
        if len(basis) <= size:
            is_whole = not dropped and len(basis) <= counts.size and counted.all()
            found = [] if is_whole else list(_relations(layout, basis, dropped, variables, counted))
            if found and not design:
                tied = {node for one in found for at in one.places for node in layout[at].term}
                nests = _nests(plan, {node: variables[node] for node in tied}, counted)
        else:
            if not design:
                nests, wide = _nests(plan, variables, counted), True
            parts = _narrow_parts(layout, basis, dropped, variables, nests)
            found = [one for part in parts for one in _relations(layout, *part, variables, counted)]
        relations.append(tuple(found))
    return Estimability(tuple(relations), nests, wide)


def _narrow_parts(
    layout: list[Column],
    basis: list[int],
    dropped: list[int],
    variables: Variables,
    nests: Sequence[Nest],
) -> Iterator[tuple[list[int], list[int]]]:
    """With more columns than rows, priors share the fit, but an empty cell is still empty.

    So relations are sought within each interaction of factors, each nest and each dropped term.
    """
    names = [data_columns(column.term) for column in layout]
    cells = [at for at in basis if all(isinstance(variables[x], Factor) for x in layout[at].term)]
    parts = {names[at] for at in cells if len(names[at]) > 1} | {names[at] for at in dropped}
    parts |= {frozenset([nest.factor, *nest.parents]) for nest in nests}
    for part in sorted(parts, key=sorted):
        if not any(part < other for other in parts):
            own = [at for at in basis if names[at] <= part]
            yield own, [at for at in dropped if names[at] <= part]


def _relations(
    layout: list[Column],
    basis: list[int],
    dropped: list[int],
    variables: Variables,
    counted: Bools,
) -> Iterator[Relation]:
    """Kept columns, `basis`, may depend on each other too, if rows are few or count for nothing."""
    if not counted.any():
        return
    places = np.array(basis + dropped, np.intp)
    matrix = fill([layout[place] for place in places], variables, counted.size)
    matrix = matrix if counted.all() else matrix[:, counted]
    peaks = np.maximum(matrix.max(axis=1), -matrix.min(axis=1))
    for place in places[peaks == 0].tolist():
        yield Relation(cause_of([layout[place]], variables), [place], [1.0], 0.0)
    free = int(np.count_nonzero(peaks[: len(basis)]))
    places, matrix, peaks = places[peaks > 0], matrix[peaks > 0], peaks[peaks > 0]
    if not places.size:
        return
    multipliers = _null_vectors(matrix, free)
    largest = (np.abs(multipliers) * peaks).max(axis=1, keepdims=True)
    multipliers[np.abs(multipliers) * peaks < _NOISE * largest] = 0
    slacks = 10 * np.abs(multipliers @ matrix).max(axis=1) + _NOISE * largest[:, 0]
    for row, slack in zip(multipliers, slacks.tolist(), strict=True):
        shares = np.abs(row) * peaks
        cause = cause_of([layout[at] for at in places[shares > 1e-9 * shares.max()]], variables)
        yield Relation(cause, places[row != 0].tolist(), row[row != 0].tolist(), slack)


def _null_vectors(matrix: Floats, free: int) -> Floats:
    """For each column that the first `free` determine, the sum that comes to zero.

    Reflections, unlike normal equations, keep the digits of columns that lie far from zero.
    """
    root: Any = np.empty((0, len(matrix)))
    step = max(4 * len(matrix), 4096)
    for first in range(0, matrix.shape[1], step):
        root = np.linalg.qr(np.vstack([root, matrix[:, first : first + step].T]), mode="r")
    basis = _independent(root[:, :free])
    others = sorted(set(range(len(matrix))).difference(basis))
    rotation, triangle = np.linalg.qr(root[:, basis])
    multipliers = np.zeros((len(others), len(matrix)))
    multipliers[range(len(others)), others] = 1
    for _ in range(2):  # the second pass removes most of the first's rounding
        multipliers[:, basis] -= np.linalg.solve(triangle, rotation.T @ root @ multipliers.T).T
    return multipliers


def _independent(columns: Floats) -> list[int]:
    """The places of the columns of (row, column) that earlier ones do not determine."""
    chosen: list[int] = []
    span = np.zeros(columns.shape[::-1])
    for place, column in enumerate(columns.T):
        rest, earlier = column / np.linalg.norm(column), span[: len(chosen)]
        for _ in range(2):
            rest = rest - earlier @ rest @ earlier
        if (size := np.linalg.norm(rest)) > _DEPENDENT:
            span[len(chosen)] = rest / size
            chosen.append(place)
    return chosen


def _nests(plan: Plan, variables: Variables, counted: Bools) -> tuple[Nest, ...]:
    """Among some variables. Those with the fewest parents come first."""
    factors = dict(_plain_factors(plan, variables, counted))
    terms = [data_columns(term) for term in plan.fixed.terms]
    uses = {name: {term for term in terms if name in term} for name in factors}
    parents: dict[str, list[str]] = {}
    # One with two levels and a term of its own cannot be nested, and there may be thousands.
    inners = [x for x, own in factors.items() if len(own.levels) > 2 or {x} not in uses[x]]
    amounts = {node.value for node, own in variables.items() if not isinstance(own, Factor)}
    inners = [name for name in inners if name not in amounts]
    for inner, outer in product(inners, factors):
        size, around = len(factors[inner].levels), len(factors[outer].levels)
        written = uses[inner] < uses[outer]  # in outer/inner, each parent may reuse the labels
        if around > 1 and (written or around < size):
            cells = np.count_nonzero(
                np.bincount(factors[outer].codes * size + factors[inner].codes)
            )
            if around < cells == size or (written and around < cells < size * around):
                parents.setdefault(inner, []).append(outer)
    return tuple(
        Nest(inner, parents[inner], _cells([factors[name] for name in (*parents[inner], inner)]))
        for inner in sorted(parents, key=lambda name: len(parents[name]))
    )


def _plain_factors(
    plan: Plan, variables: Variables, counted: Bools
) -> Iterator[tuple[str, Labels]]:
    """The columns that are fixed factors as they stand. A number with two values is as good."""
    for node in filter(variables.__contains__, plan.fixed.variables):
        if isinstance(variable := variables[node], Factor):
            if all(part.head in (NAME, "C") for part in node.walk()):
                yield plain_name(node), variable.labels.take(counted)
        elif node.head == NAME and np.unique(values := variable.columns[0][counted]).size == 2:
            yield node.value, as_labels(pd.Series(values))


def _cells(factors: Sequence[Labels]) -> list[list[str]]:
    codes = np.zeros(factors[0].codes.size, np.intp)
    for factor in factors:
        _, first, codes = np.unique(codes * len(factor.levels) + factor.codes, True, True)
    return [[factor.levels[factor.codes[row]] for factor in factors] for row in first]
