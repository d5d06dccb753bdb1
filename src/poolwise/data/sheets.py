"""Spreadsheets: choosing the sheet, and keeping what its cells store apart from what they show."""

import datetime
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from poolwise.data.cells import TextGrid
from poolwise.data.header import SAMPLE_ROWS, find_header, make_grid
from poolwise.data.options import PROTECTED, ReadOptions
from poolwise.runtime.errors import InputError, one_of, whole_number

_Merge = tuple[tuple[int, int], tuple[int, int]]  # first and last (row, column)
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
# The library leaves an .ods file's durations as text, if they are not within a day.
_LONG_DURATION = re.compile(r"-?PT\d{1,6}H\d\dM\d\d(\.\d+)?S")
_STORED = {float: pa.float64(), datetime.datetime: pa.timestamp("us")}
_STORED |= {datetime.timedelta: pa.duration("us")}


def _candidates(book: CalamineWorkbook, sheet: str | int | None) -> list[str]:
    """A hidden sheet is read only by its name, and has no number."""
    tabs = [own for own in book.sheets_metadata if own.visible == SheetVisibleEnum.Visible]
    if isinstance(sheet, str) and (sheet in book.sheet_names or not sheet.isdecimal()):
        return [one_of("sheet", sheet, book.sheet_names)]
    if sheet is None:
        return [own.name for own in tabs if own.typ == SheetTypeEnum.WorkSheet]
    number = int(sheet) if isinstance(sheet, str) else sheet
    return [tabs[whole_number("sheet", number, 1, len(tabs)) - 1].name]


def _first_table(sheets: Iterable[Any]) -> tuple[Any, list[list[Any]]]:
    """The first sheet with more than lines of text, as on a cover; or else the first in use."""
    cover: tuple[Any, list[list[Any]]] = None, []
    for sheet in sheets:
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        for row in rows:
            filled = [value for value in row if value != ""]
            if len(filled) > 1 or any(type(_stored(value)) is float for value in filled):
                return sheet, rows
        cover = cover if cover[1] else (sheet, rows)
    return cover


def _ods_cells(content: bytes, name: str) -> Iterator[tuple[int, int, int]]:
    """Each filled cell of a sheet that is one column wide: its row, column and height."""
    sheet, row, column = None, 0, 0
    for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
        tag = element.tag.removeprefix(_ODS)
        if (event, tag) == ("start", "table"):
            sheet, row = element.get(f"{_ODS}name"), 0
        elif event == "end" and tag in ("table-cell", "covered-table-cell"):
            is_narrow = _count(element, "columns-spanned") <= 1
            if sheet == name and tag == "table-cell" and len(element) and is_narrow:
                yield row, column, _count(element, "rows-spanned")
            column += _count(element, "columns-repeated")
        elif (event, tag) == ("end", "table-row"):
            row, column = row + _count(element, "rows-repeated"), 0
            element.clear()


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_ODS}number-{what}", 1))


def _ods_merges(path: Path, name: str) -> list[_Merge]:
    """The library does not list these. pandas overstates heights, so the next cell ends one."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    if not re.search(rb'number-rows-spanned="(?!1")', content):
        return []
    merges, next_filled = [], dict[int, int]()
    for row, column, height in reversed(list(_ods_cells(content, name))):
        end = min(row + height, next_filled.get(column, row + height))
        if end > row + 1:
            merges.append(((row, column), (end - 1, column)))
        next_filled[column] = row
    return merges


def _stored(value: Any) -> Any:
    """Numbers, moments and durations each as one type. A time of day counts from midnight."""
    if type(value) is int:
        return float(value)
    if type(value) is datetime.date:
        return datetime.datetime.combine(value, datetime.time())
    if type(value) is datetime.time:
        return datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if type(value) is str and _LONG_DURATION.fullmatch(value):
        return pd.Timedelta(value).to_pytimedelta()
    return value


def _past_midnight(value: Any) -> Any:
    """Shown as h:mm, 25 hours pass for a date in 1900, a year to which Excel gives a leap day."""
    if type(value) is not datetime.datetime or value.year != 1900:
        return value
    return value - datetime.datetime(1899, 12, 31 if value.month < 3 else 30)


def _text(value: object) -> str:
    if isinstance(value, float) and abs(value) < 2**53:
        return repr(value).removesuffix(".0")
    return str(value).strip()


def _stored_column(cells: Sequence[Any]) -> Any:
    """The cells of the column's commonest stored type, with null for the rest; None for text."""
    values = list(map(_stored, cells))
    if datetime.time in map(type, cells):
        values = list(map(_past_midnight, values))
    counts = Counter(map(type, values))
    kind = max(_STORED, key=counts.__getitem__)
    if not counts[kind]:
        return None
    return pa.array([value if type(value) is kind else None for value in values], _STORED[kind])


def _read(path: Path, wanted: str | int | None) -> tuple[list[list[Any]], Sequence[_Merge]]:
    with CalamineWorkbook.from_path(path) as book:
        is_ods, names = path.suffix.lower() == ".ods", _candidates(book, wanted)
        sheets = (book.get_sheet_by_name(name, load_merged_cells=not is_ods) for name in names)
        sheet, rows = _first_table(sheets)
        if sheet is None:
            return [], []
        return rows, _ods_merges(path, sheet.name) if is_ods else sheet.merged_cell_ranges


def read_sheet(path: Path, options: ReadOptions) -> TextGrid:
    """A sheet's cells as a grid, since a sheet has titles and stray words just as CSV has."""
    try:
        rows, merges = _read(path, options.sheet)
    except PasswordError:
        raise InputError(PROTECTED) from None
    first = (options.header_line or 1) - 1
    sample = [list(map(_text, row)) for row in rows[first : first + SAMPLE_ROWS]]
    if not any(map(any, sample)):
        raise InputError("The sheet is empty. A table needs a header, and rows below it.")
    at = first + (0 if options.header_line else find_header(sample, options.columns))
    for (top, left), (bottom, right) in merges:  # merged down a column, it is in each row
        if left == right < len(rows[at]) and top > at:
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    below = [cells[1:] for cells in zip(*rows[at:], strict=True)]
    return make_grid(
        sample[at - first],
        [pa.chunked_array([list(map(_text, cells))], pa.string()) for cells in below],
        lambda row: at + row + 1,
        options,
        suggests_point=True,
        stored=list(map(_stored_column, below)),
    )
