"""Which of a sheet's first rows names the columns, and the grid of cells below it."""

import re
from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import accumulate, takewhile
from statistics import median_high
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from poolwise.data.cells import TextGrid
from poolwise.data.columns import MISSING_MARKS, tidy
from poolwise.data.numerals import POINT, Cells, anywhere
from poolwise.data.options import ReadOptions, option
from poolwise.runtime.errors import InputError

Row = Sequence[str]  # stripped cells
SAMPLE_ROWS = 200

_EMPTY = pa.scalar("")
_NUMBER = re.compile(POINT.pattern.replace("[.]", "[.,]"))


def extent(row: Row) -> int:
    """The number of cells up to the last that is not empty."""
    return next((size for size in range(len(row), 0, -1) if row[size - 1]), 0)


def matches(row: Row, columns: Sequence[str]) -> int:
    """How many of the wanted columns a row names."""
    return len({tidy(name).casefold() for name in columns} & {tidy(c).casefold() for c in row})


def only_numbers(row: Row) -> bool:
    """Whether a row has nothing that could be a name."""
    return all(cell.casefold() in MISSING_MARKS or _NUMBER.match(cell) for cell in row)


def find_header(rows: Sequence[Row], columns: Sequence[str]) -> int:
    """The header's index, in rows that are not all blank.

    The wanted columns overrule the layout only where it gives a header that lacks some of them, so
    they never change a result that would have been usable without them.
    """
    guess = _by_layout(rows)
    if matches(rows[guess], columns) == matches(columns, columns):
        return guess
    return max([guess, *range(len(rows))], key=lambda at: matches(rows[at], columns))


def _by_layout(rows: Sequence[Row]) -> int:
    """Of the rows above the first that holds data, the one with most names."""
    used = [at for at, row in enumerate(rows) if any(row)]
    body = [rows[at] for at in used[len(used) // 2 :]]
    width = median_high(map(extent, body))

    @cache
    def is_numeric(place: int) -> bool:
        cells = (row[place] for row in body if place < len(row))
        return 2 * sum(bool(_NUMBER.match(cell)) for cell in cells) > len(body)

    def holds_data(row: Row) -> bool:
        return any(_NUMBER.match(cell) and is_numeric(place) for place, cell in enumerate(row))

    wide = [at for at in used if extent(rows[at]) >= width or 2 * sum(map(bool, rows[at])) > width]
    data = next((at for at in wide if holds_data(rows[at])), wide[0])
    above = list(takewhile(lambda at: at < data, used))
    if not above or (wide[0] == data and not only_numbers(rows[data])):
        return wide[0]
    blanks_before = list(accumulate(not any(row) for row in rows))
    names = {at: {cell.casefold() for cell in rows[at]} - MISSING_MARKS for at in above}
    return max(above, key=lambda at: (len(names[at]), blanks_before[at]))


def make_grid(
    header: Row,
    columns: Sequence[Cells],
    line: Callable[[int], int],
    options: ReadOptions,
    *,
    suggests_point: bool,
    stored: Sequence[Any] = (),
) -> TextGrid:
    """Name and strip the columns below a header. `line` counts the header as row 0."""
    if options.header_line is None and only_numbers(header):
        raise InputError(
            f"Line {line(0):,} starts the table, with numbers such as {max(header)!r} where the "
            f"names of the columns should be. Add a line of names, or if these are the names, "
            f"give {option('header_line', line(0))}."
        )
    columns = [_stripped(cells) for cells in columns]
    filled = reduce(pc.or_, (cells.is_valid() for cells in columns))
    if not anywhere(filled):
        raise InputError(f"There is a header on line {line(0):,}, but no rows of data below it.")
    if len(columns) == 1:  # where a blank line between values is how a missing one is saved
        filled = pa.array(np.arange(len(filled)) <= np.flatnonzero(filled)[-1])
    if anywhere(pc.invert(filled)):
        columns = [cells.filter(filled) for cells in columns]
    places = _name(header, columns, line, options.columns)
    typed = {name: stored[at] for name, at in places.items() if stored and stored[at] is not None}
    return TextGrid(
        {name: columns[at] for name, at in places.items()},
        lambda row: line(1 + np.flatnonzero(filled)[row]),
        suggests_point,
        {name: pa.chunked_array([cells]).filter(filled) for name, cells in typed.items()},
    )


def _stripped(cells: Cells) -> Cells:
    cells = pc.utf8_trim_whitespace(cells)
    empty = pc.equal(cells, _EMPTY)
    return pc.if_else(empty, None, cells) if anywhere(empty) else cells


def _name(
    header: Row, columns: Sequence[Cells], line: Callable[[int], int], wanted: Sequence[str]
) -> dict[str, int]:
    """Each name's column. Those that differ but share a name all lose it, to prevent mistakes."""
    names = [" ".join(tidy(name).splitlines()) for name in header]
    first = dict(zip(reversed(names), reversed(columns), strict=True))
    clashing = {n for n, cells in zip(names, columns, strict=True) if not cells.equals(first[n])}
    named: dict[str, int] = {}
    for place, (name, cells) in enumerate(zip(names, columns, strict=True), 1):
        if name in clashing and name and matches([name], wanted):
            raise InputError(
                f"Line {line(0):,} gives the name {name!r} to more than one column. Rename one, "
                f"or write `{name} (column {place})` for the first."
            )
        if name:
            named[f"{name} (column {place})" if name in clashing else name] = place - 1
        elif cells.null_count < len(cells):
            named[f"(column {place})"] = place - 1
    return named
