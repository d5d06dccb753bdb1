"""From a grid of text to typed columns. Which cells are missing, and which are numbers?"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from poolwise.data.columns import MISSING_MARKS, label_of, tidy
from poolwise.data.dates import as_dates
from poolwise.data.numerals import COMMA, POINT, Cells, Style, anywhere, as_floats, without_loss
from poolwise.data.options import ReadOptions, option
from poolwise.data.spellings import note_spellings
from poolwise.data.times import OFFSET
from poolwise.runtime.errors import InputError

# Missing among numbers, dates or yes and no. Among labels they are labels, like the region NA.
# None may be a dose beside 1 and 2, so it stays until a formula asks for a number.
_CASES = (str.lower, str.upper, str.title)
_MISSING = ["NaN", "NaT", *(case(mark) for mark in MISSING_MARKS - {"none"} for case in _CASES)]
_ANSWERS = "^(?i:yes|no|true|false)$"
_EITHER_STYLE = r"^[-+]?(?:[1-9]\d{0,2}\.\d{3}|\d+)$"
_UNUSUAL = r"^(?:\+|-?(?:\.|0\d|[\d.]+[eE]|\d+\.\d*[1-9]0+$))"
_LONGEST_ID = 16  # of those that pass for a fraction; measurements written in full are longer
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(n|count|median|min(imum)?|max(imum)?|s\.?[de]\.?m?|st(andar)?d?\.? ?dev\w*\.?):?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TextGrid:
    """The text below a header, stripped, with null for an empty cell and no blank rows."""

    columns: Mapping[str, Cells]
    line: Callable[[int], int]  # where a row is in the file; it may be slow
    # Whether the kind of file is a sign of decimal points, as commas between columns are.
    suggests_point: bool
    # The numbers, dates or durations that a spreadsheet stores, with null for its other cells.
    stored: Mapping[str, Any]


@dataclass(frozen=True)
class _Numerals:
    """A column of which at least half is numbers, all in one style."""

    cells: Cells
    styles: tuple[Style, ...]  # two if they read it differently, and neither reads it better
    is_evidence: bool = False  # whether it shows which style the file has
    floats: Cells | None = None  # what POINT makes of it, if that is known already


def _blank(cells: Cells, words: list[str]) -> Cells:
    if not words:
        return cells
    found = pc.is_in(cells, pa.array(words, pa.string()))
    return pc.if_else(found, None, cells) if anywhere(found) else cells


def _numerals(cells: Cells) -> _Numerals | None:
    if cells.null_count == len(cells):
        return None
    floats = as_floats(cells)
    if floats is not None and not anywhere(pc.is_nan(floats)):
        if not anywhere(pc.match_substring(cells, ".")):
            return _Numerals(cells, (POINT,), floats=floats)
        for part in (cells[:100], cells):
            if anywhere(pc.invert(pc.match_substring_regex(part, _EITHER_STYLE))):
                return _Numerals(cells, (POINT,), is_evidence=True, floats=floats)
    present = cells.drop_null()
    sample = present[:: 1 + len(present) // 500]
    if not any(anywhere(style.fits(sample)) for style in (POINT, COMMA)):
        return None
    distinct = present.unique()
    fits = {style: np.asarray(style.fits(distinct)) for style in (POINT, COMMA)}
    either = fits[POINT] | fits[COMMA]
    styles = tuple(style for style in fits if np.array_equal(fits[style], either))
    if not styles or either.mean() < 0.5:
        return None
    if len(styles) == 1:
        return _Numerals(cells, styles, is_evidence=True)
    return _Numerals(cells, styles if anywhere(_disputed(distinct)) else (POINT,))


def _disputed(cells: Cells) -> Cells:
    both = pc.and_(POINT.fits(cells), COMMA.fits(cells))
    return pc.and_(both, pc.match_substring_regex(cells, "[.,]"))


def _settle(name: str, column: _Numerals, evidence: set[Style], grid: TextGrid) -> Style:
    """The style of a column such as 1,234, which the rest of the file may show."""
    row = pc.index(_disputed(column.cells), True).as_py()
    value = column.cells[row].as_py()
    if grid.suggests_point and "." in value:
        evidence = evidence | {POINT}
    if len(evidence) == 1:
        return next(iter(evidence))
    readings = (
        f"{style.respell(pa.array([value]))[0].as_py()}, give {option('decimal', style.decimal)}"
        for style in column.styles
    )
    raise InputError(
        f"Line {grid.line(row):,} has {value!r} in column {name!r}, and the file does not show "
        f"which mark is the decimal one. For {'; for '.join(readings)}."
    )


def _as_text(cells: Cells) -> "pd.Series[str]":
    """A pandas column, with each accent in one form."""
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        coded = cells.combine_chunks().dictionary_encode()
        tidied = [tidy(label) for label in coded.dictionary.to_pylist()]
        cells = pa.array(tidied, pa.string()).take(coded.indices)
    text: pd.Series[str] = cells.to_pandas()
    return text


def _numbers_or_text(column: _Numerals, style: Style, written: Cells) -> "pd.Series[Any]":
    cells, floats = column.cells, column.floats
    if floats is None or style is not POINT:
        cells = style.respell(cells)
        floats = as_floats(cells)
    if floats is None:
        return _as_text(pc.coalesce(cells, written))
    numbers = without_loss(cells, floats)
    return _as_text(cells) if numbers is None else pd.Series(numbers.to_numpy())


def _spellings(column: _Numerals, style: Style, written: Cells) -> list[str]:
    """What numbers do not show of their cells: marks such as NA, and numerals such as 1.10."""
    marks = []
    if column.cells.null_count > written.null_count:
        marks = written.filter(column.cells.is_null()).drop_null().unique().to_pylist()
    cells = column.cells.filter(pc.less_equal(pc.binary_length(column.cells), _LONGEST_ID))
    cells = cells if column.floats is not None and style is POINT else style.respell(cells)
    unusual = cells.filter(pc.match_substring_regex(cells, _UNUSUAL)).unique()
    return [*marks, *unusual.to_pylist()]


def _dates_or_text(cells: Cells, written: Cells, date_format: str | None) -> "pd.Series[Any]":
    if written.null_count == len(written):
        return pd.Series(written.cast(pa.float64()).to_numpy())
    if cells.null_count < len(cells):
        dates = as_dates(cells.to_pandas(), date_format)
        if dates is not None:
            return dates
        if cells is not written and pc.all(pc.match_substring_regex(cells, _ANSWERS)).as_py():
            return _as_text(cells)
    return _as_text(written)


def _with_written_zone(times: "pd.Series[Any]", cells: Cells) -> tuple["pd.Series[Any]", list[str]]:
    """Times at their one offset; or else in UTC, with the offsets that they had."""
    found = pc.struct_field(pc.extract_regex(cells, OFFSET), 0).drop_null().unique().to_pylist()
    zones = {pd.Timestamp(f"2000-01-01 00:00{offset}").tzinfo for offset in found}
    return (times.dt.tz_convert(zones.pop()), []) if len(zones) == 1 else (times, found)


def _stored_times(
    stored: Any, text: Cells, written: Cells, date_format: str | None
) -> "pd.Series[Any]":
    """A spreadsheet's dates or durations, with any dates that were typed among them as text."""
    times: pd.Series[Any] = pc.if_else(written.is_valid(), stored, None).to_pandas()
    if text.null_count == len(text):
        return times
    typed = as_dates(text.to_pandas(), date_format)
    return (
        times.fillna(typed)
        if typed is not None and typed.dtype == times.dtype
        else _as_text(written)
    )


def _summary_row(cells: Cells, has_gaps: bool) -> int | None:
    """The row that this column labels as a summary of the others: one of the last, or the first."""
    row = len(cells) - 1
    while row > max(len(cells) - 8, 0) and _STATISTIC.fullmatch(cells[row].as_py() or ""):
        row -= 1  # a mean may have its sd and the like below it
    for at, others in ((row, cells[:row]), (0, cells[1:])):
        label = cells[at].as_py() or ""
        if len(others) < 2 or not _TOTAL.fullmatch(label) or anywhere(pc.equal(others, label)):
            continue
        # "Average" is also a rating, so it needs a second sign.
        is_set_apart = at > 0 and (has_gaps or at < len(cells) - 1)
        if "total" in label.casefold() or is_set_apart or anywhere(POINT.fits(others)):
            return at
    return None


def _refuse_totals(grid: TextGrid, labels: tuple[str, ...]) -> None:
    has_gaps = not all(cells[-1].is_valid for cells in grid.columns.values())
    for name, cells in grid.columns.items():
        if name not in labels and (row := _summary_row(cells, has_gaps)) is not None:
            raise InputError(
                f"Line {grid.line(row):,} looks like a summary of the rows "
                f"{'above' if row else 'below'}: it has {cells[row].as_py()!r} in column {name!r}. "
                f"Delete the line, or if that is a label like any other, give "
                f"{option('labels', name)}."
            )


def type_columns(grid: TextGrid, options: ReadOptions, names: Sequence[str]) -> pd.DataFrame:
    """These columns, as numbers and dates where that loses nothing, and as text elsewhere."""
    _refuse_totals(grid, options.labels)

    @cache
    def read(name: str) -> tuple[Cells, Cells, _Numerals | None]:
        """The cells less the user's codes, those less the usual marks too, and their numerals."""
        written = _blank(grid.columns[name], [label_of(code) for code in options.missing[name]])
        if name in options.labels:
            return written, written, None
        known = _blank(written, _MISSING)
        if name in grid.stored:  # only what was typed as text is parsed
            known = pc.if_else(grid.stored[name].is_valid(), None, known)
        return written, known, _numerals(known)

    @cache
    def evidence() -> set[Style]:
        columns = (read(name)[2] for name in grid.columns)
        return {column.styles[0] for column in columns if column and column.is_evidence}

    def style_of(name: str, column: _Numerals) -> Style:
        if len(column.styles) == 1:
            return column.styles[0]
        stated = {".": POINT, ",": COMMA}.get(options.decimal or "")
        return stated or _settle(name, column, evidence(), grid)

    typed, spellings = {}, {}
    for name in names:
        cells, known, column = read(name)
        stored = grid.stored.get(name)
        if name in options.labels:
            typed[name] = _as_text(cells)
        elif stored is not None and stored.type != pa.float64():
            typed[name] = _stored_times(stored, known, cells, options.date_format)
        elif column or stored is not None:
            style = style_of(name, column) if column else POINT
            if stored is not None:
                plain = pc.if_else(stored.is_valid(), cells, style.respell(known))
                column, style = _Numerals(plain, (POINT,), floats=as_floats(plain)), POINT
            assert column
            typed[name] = _numbers_or_text(column, style, cells)
            if (kind := typed[name].dtype.kind) in "if":
                spellings[name] = _spellings(column, style, cells) if kind == "f" else []
        else:
            typed[name] = _dates_or_text(known, cells, options.date_format)
            if isinstance(typed[name].dtype, pd.DatetimeTZDtype):
                typed[name], spellings[name] = _with_written_zone(typed[name], known)
    frame = pd.DataFrame(typed, copy=False)
    note_spellings(frame, spellings)
    return frame
