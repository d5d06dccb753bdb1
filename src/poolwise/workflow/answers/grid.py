"""The values that a question gives to some columns."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data.columns import as_labels, as_list, as_numbers, label_of, matching_columns
from poolwise.data.levels import level_place, match_levels
from poolwise.formula import Encoding, InputColumn
from poolwise.formula.evaluation.identities import values_on_clock
from poolwise.formula.syntax.nodes import NAME
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, suggestion

MOST_CELLS = 5_000
MOST_VALUES = 20  # a numeric column with no more than these needs no `at`


def mean_columns(encoding: Encoding) -> dict[str, InputColumn]:
    """The columns that the expected response depends on, apart from the groups."""
    plan = encoding.plan
    nodes = *plan.every_offset, *plan.strata, *encoding.mean_plan("typical").additions.values()
    further = {name for node in nodes for name in node.columns}
    auxiliary = {name: own for name, own in encoding.auxiliary.items() if name in further}
    return {**encoding.predictors, **auxiliary}


def column_named(encoding: Encoding, name: object) -> str:
    """The formula's spelling of a column that a question can set."""
    known = list(dict.fromkeys([*mean_columns(encoding), *encoding.grouping]))
    if found := matching_columns(known, name):
        return known[found[0]]
    raise InputError(f"The model has no predictor {name!r}. {suggestion(name, known)}")


def place_among(name: str, value: object, labels: Sequence[Any]) -> int:
    """Where a value is among a column's, whether it is written 12, 12.0 or "12"."""
    refusal = f"{name!r} has no value"
    return level_place(value, [label_of(x) for x in labels], refusal)


def number_of(name: str, value: object) -> float:
    """A value of a numeric column. A date counts days."""
    try:
        number = float(as_numbers(pd.Series([value], name=name))[0])
    except InputError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{name!r} is numeric, so it cannot be set to {value!r}.")
    return number


@dataclass(frozen=True)
class ReferenceGrid:
    """Every combination of some columns' values."""

    axes: dict[str, list[Any]]  # the columns that label the answer's rows
    at: dict[str, Any]  # those that have one value throughout
    numeric: frozenset[str]
    selecting: tuple[str, ...]  # their values pick rows out, and are never set
    within: tuple[str, ...] = ()  # those of them that the question named as subgroups

    @property
    def columns(self) -> dict[str, list[Any]]:
        """All of them, with their values."""
        return self.axes | {name: [value] for name, value in self.at.items()}

    @property
    def given(self) -> list[str]:
        """The columns that are set."""
        return [name for name in self.columns if name not in self.selecting]

    def cells(self, names: Iterable[str] | None = None) -> Iterator[dict[str, Any]]:
        """In the order of the answer's rows. With `names`, those of some columns only."""
        columns = self.columns if names is None else {x: self.columns[x] for x in names}
        return (dict(zip(columns, values, strict=True)) for values in product(*columns.values()))

    def places(self, rows: pd.DataFrame, names: Iterable[str]) -> Floats:
        """Each row's place among `cells(names)`, or NaN."""
        places = np.zeros(len(rows))
        for name in names:
            values = self.columns[name]
            if name in self.numeric:
                known = pd.Index([number_of(name, x) for x in values])
                own: Ints = known.get_indexer(pd.Index(as_numbers(rows[name])))
            else:
                own = match_levels(as_labels(rows[name]), values).codes
            places = places * len(values) + np.where((own < 0) | (own >= len(values)), np.nan, own)
        return places

    def members(self, rows: pd.DataFrame) -> tuple[Ints, Ints]:
        """The rows that are picked out, and each one's place among `cells(selecting)`."""
        places = self.places(rows, self.selecting)
        members = np.flatnonzero(~np.isnan(places))
        codes = places[members].astype(np.intp)
        occupied = set(np.unique(codes).tolist())
        for code, cell in enumerate(self.cells(self.selecting)):
            if code not in occupied:
                raise InputError(
                    f"No row belongs to {' and '.join(f'{x} {cell[x]}' for x in cell)}."
                )
        return members, codes

    def apply(self, rows: pd.DataFrame, cell: Mapping[str, Any]) -> pd.DataFrame:
        """The rows with a cell's values."""
        rows = rows.copy(deep=False)
        for name, value in cell.items():
            if name in self.selecting:
                continue
            if name in self.numeric:
                rows[name] = number_of(name, value)
            else:
                rows[name] = pd.Categorical.from_codes(
                    np.zeros(len(rows), np.int8), pd.Index([value])
                )
        return rows

    def apply_each(
        self, rows: pd.DataFrame, cells: Sequence[Mapping[str, Any]], codes: Ints
    ) -> pd.DataFrame:
        """Each row with the values of the cell that its code names."""
        rows = rows.reset_index(drop=True)
        for name in self.given:
            values = [cell[name] for cell in cells]
            if name in self.numeric:
                rows[name] = np.array([number_of(name, value) for value in values])[codes]
            else:
                rows[name] = pd.Categorical(values, list(dict.fromkeys(values))).take(codes)
        return rows


def read_settings(encoding: Encoding, at: object) -> dict[str, list[Any]]:
    """`at`, by the formula's spelling of its columns."""
    if at is not None and not isinstance(at, Mapping):
        raise InputError("at maps columns to values, such as {'week': 12} or {'week': [0, 12]}.")
    given = {column_named(encoding, name): as_list(values) for name, values in (at or {}).items()}
    return {name: values_on_clock(name, own, encoding.learnt) for name, own in given.items()}


def check_size(count: int) -> None:
    """Refuse an answer with too many rows."""
    if count > MOST_CELLS:
        raise InputError(
            f"That is {count:,} combinations, and the limit is {MOST_CELLS:,}. "
            "Choose some values with at, or use fit.predict."
        )


def make_grid(
    encoding: Encoding,
    rows: pd.DataFrame,
    varied: Iterable[str],
    given: Mapping[str, list[Any]],
    within: Sequence[str] = (),
) -> ReferenceGrid:
    """The `varied` columns take the values that are `given` for them, or else all of their own."""
    varied, known = [*within, *varied], mean_columns(encoding)
    numeric = frozenset(name for name, own in known.items() if own.kind == "numeric")
    times, listed = _latent_times(encoding).difference(known), _listed_levels(encoding)
    numeric |= times.intersection(given).difference(within)
    columns = {}
    for name in dict.fromkeys([*varied, *given]):
        if given.get(name) == []:
            raise InputError(f"at gives no value for {name!r}.")
        if name in numeric:
            columns[name] = _numbers(name, given.get(name) or _own_numbers(name, rows))
            continue
        levels = list(
            known[name].levels if name in known else as_labels(_column(rows, name)).levels
        )
        if name in given and name in listed and name not in (*known, *within):
            levels = listed[name]
        if name in within and name in known:
            codes = match_levels(as_labels(_column(rows, name)), levels).codes
            levels = [level for at, level in enumerate(levels) if (codes == at).any()]
        chosen = [levels[place_among(name, value, levels)] for value in given.get(name, ())]
        columns[name] = list(dict.fromkeys(chosen)) or levels
    check_size(math.prod(map(len, columns.values())))
    axes = {name: own for name, own in columns.items() if name in varied or len(own) > 1}
    at = {name: own[0] for name, own in columns.items() if name not in axes}
    selecting = tuple(name for name in columns if name not in known or name in within)
    grid = ReferenceGrid(axes, at, numeric, selecting, tuple(within))
    # A structure also has effects where no row is. There are no rows to pick, so all are put there.
    settable = {*times, *listed}.intersection(given, selecting).difference(within)
    if settable and not _has_rows_throughout(grid, rows):
        return replace(grid, selecting=tuple(name for name in selecting if name not in settable))
    return grid


def _latent_times(encoding: Encoding) -> set[str]:
    calls = (x.factor[0] for x in encoding.plan.every_group if x.process and not x.is_trend)
    return {name for call in calls for name in call.operands[0].columns}


def _listed_levels(encoding: Encoding) -> dict[str, list[str]]:
    """By column, all that its side table has."""
    ids = ((x.factor[0].operands[0], x.name) for x in encoding.plan.every_group if x.is_related)
    return {x.columns[0]: list(encoding.group_levels[name]) for x, name in ids if x.head == NAME}


def _has_rows_throughout(grid: ReferenceGrid, rows: pd.DataFrame) -> bool:
    if not set(grid.selecting) <= set(rows):
        return False
    places = grid.places(rows, grid.selecting)
    return np.unique(places[~np.isnan(places)]).size == len(list(grid.cells(grid.selecting)))


def _column(rows: pd.DataFrame, name: str) -> pd.Series:
    if name not in rows:
        raise InputError(f"The data has no column {name!r}.")
    return rows[name]


def _numbers(name: str, values: list[Any]) -> list[Any]:
    """Each value once. Dates stay readable."""
    by_number = {number_of(name, value): label_of(value) for value in values}
    plain = {x: int(x) if x.is_integer() and abs(x) < 1e15 else x for x in by_number}
    return [text if text[4:5] == "-" == text[7:8] else plain[x] for x, text in by_number.items()]


def _own_numbers(name: str, rows: pd.DataFrame) -> list[Any]:
    column = _column(rows, name)
    numbers, first = np.unique(as_numbers(column), return_index=True)
    if numbers.size > MOST_VALUES:
        low, high = np.nanquantile(numbers, [0.25, 0.75])
        raise InputError(
            f"{name!r} has {numbers.size:,} different values. Say which to use, as in "
            f"at={{{name!r}: [{low:.3g}, {high:.3g}]}}, or ask for its pw.slope."
        )
    return column.iloc[first[~np.isnan(numbers)]].tolist()
