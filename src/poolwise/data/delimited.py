"""Text files: finding the separator and the table, and checking that every row lines up."""

import contextlib
import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from poolwise.data.cells import TextGrid
from poolwise.data.header import SAMPLE_ROWS, Row, extent, find_header, make_grid, matches
from poolwise.data.numerals import Cells
from poolwise.data.options import ReadOptions, option
from poolwise.runtime.errors import InputError

_SEPARATORS = "\t;|,"  # the earlier is less likely to be there for another reason
_BLOCK_BYTES = 1 << 24  # each block is a chunk of every column, so a wide file needs large ones
_DECLARATION = re.compile(r'"?sep=(.)"?[^\w\n]*$', re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class _Dialect:
    """Where the table is in the text."""

    separator: str
    header: Row
    line: int  # the header's, from 1
    credit: tuple[int, int] = (0, 0)  # wanted columns in the header, and rows that follow suit


def _read_text(path: Path, encoding: str | None) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    advice = f"{option('encoding', 'cp1252')}, or utf-16 for Excel's Unicode text"
    try:
        with opener(path, "rt", encoding=encoding or "utf-8") as file:
            text = str(file.read()).removeprefix("\N{BYTE ORDER MARK}")
    except (EOFError, zlib.error) as error:
        raise InputError(f"It is damaged: {error}.") from None
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. An example is {advice}.") from None
    except UnicodeError as error:
        before = getattr(error, "object", b"")[: getattr(error, "end", 0)].splitlines() or [b""]
        raise InputError(
            f"Line {len(before):,} is not {encoding or 'UTF-8'} text, at {before[-1][-20:]!r}. "
            f"Save the file as UTF-8, or name its encoding, such as {advice}."
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"Line {line:,} has a NUL character, so this is not plain text. Remove it, or if the "
            f"file is UTF-16, give {option('encoding', 'utf-16-le')}."
        )
    return text


def _records(
    text: str, separator: str, first_line: int = 1, *, strict: bool = False
) -> Iterator[tuple[int, Row]]:
    """Each row, with the line that it starts on."""
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for row in reader:
            yield line, [cell.strip() for cell in row]
            line = first_line + reader.line_num
    except csv.Error:
        if strict:
            start = text.split("\n", line - first_line + 1)[line - first_line][:60]
            raise InputError(
                f"Line {line:,} opens a quotation that does not close at the end of a cell: "
                f'{start!r}. Remove the mark, or write it as "" inside quotes.'
            ) from None


def _layout(text: str, separator: str, options: ReadOptions) -> _Dialect:
    records = _records(text, separator)
    sample = list(islice((r for r in records if r[0] >= (options.header_line or 1)), SAMPLE_ROWS))
    rows = [row for _, row in sample]
    if not any(map(any, rows)):
        return _Dialect(separator, [], 1)
    at = 0 if options.header_line else find_header(rows, options.columns)
    # A wrong separator is missing from the true header, so its table starts later or breaks off.
    run = sum(1 for _ in takewhile(lambda row: len(row) > 1, filter(any, rows[at:])))
    return _Dialect(separator, rows[at], sample[at][0], (matches(rows[at], options.columns), run))


def _table_text(text: str, layout: _Dialect) -> str:
    """The text from the header on, less any blank lines and notes at the end."""
    start = 0
    for _ in range(layout.line - 1):
        start = text.index("\n", start) + 1
    end = len(text)
    while (last := text.rfind("\n", start, end)) >= 0:
        line = text[last + 1 : end].strip(" ")
        is_note = extent(layout.header) > 1 and not re.search(rf'[{_SEPARATORS}"]|^\d', line)
        if line and not (is_note and layout.separator not in line):
            break
        end = last
    return text[start:end]


def _is_well_quoted(table: str, separator: str) -> bool:
    """Whether each cell that opens a quotation does so at its start, and closes it at its end."""
    mark = re.escape(separator)
    cell = rf'(?:"(?:[^"]|"")*" *| *(?:[^ "{mark}\n][^{mark}\n]*)?)'
    whole = pa.scalar(table, pa.large_string())
    return bool(pc.match_substring_regex(whole, rf"^{cell}(?:[{mark}\n]{cell})*$").as_py())


def _parse_regular(table: str, layout: _Dialect) -> list[Cells] | None:
    """Arrow's quick reading, if every row is full. Arrow cannot skip spaces, or check quotes."""
    mark = layout.separator
    if '"' in table:
        table = table if '""' in table else table.replace(f'{mark} "', f'{mark}"')
        if not _is_well_quoted(table, mark):
            return None
    if mark == " " and re.search("  |\n |^ ", table):
        return None
    names = [str(place) for place in range(len(layout.header))]
    with contextlib.suppress(pa.ArrowInvalid):
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader(table.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=mark, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        return list(parsed.columns)
    return None


def _checked_rows(table: str, layout: _Dialect, pad: bool) -> Iterator[Row]:
    """Rows as long as the header. One whose cells may lie under the wrong names is refused."""
    named, full = extent(layout.header), len(layout.header)
    # A space after a closing quote is harmless, but the strict reader would refuse it.
    table = re.sub(rf'" +(?={re.escape(layout.separator)}|\n|\Z)', '"', table)
    for line, row in _records(table, layout.separator, layout.line, strict=True):
        if len(row) > full and any(row[named:]):
            fault = f"the last is {row[extent(row) - 1]!r}. Put quotes round a cell that holds "
            fault += f"{layout.separator!r}, or name every column in the header"
            if line == layout.line + 1 and len(row) == full + 1:
                fault += " (R's write.table needs row.names=FALSE)"
        elif len(row) < named and any(row) and not pad:
            fault = f"the last is {row[-1]!r}. Complete the line, or if it is only cells at its "
            fault += f"end that are missing, give {option('pad', True)}"
        else:
            yield row if len(row) == full else [*row, *[""] * full][:full]
            continue
        raise InputError(
            f"The header on line {layout.line:,} has {named:,} cells, but line {line:,} has "
            f"{len(row):,}; {fault}. If the header is on another line, give "
            f"its number as header_line= (--header-line)."
        )


def _parse_any(table: str, layout: _Dialect, pad: bool) -> list[Cells]:
    rows = pa.array(_checked_rows(table, layout, pad), pa.list_(pa.string(), len(layout.header)))
    return [pa.chunked_array([pc.list_element(rows, at)]) for at in range(len(layout.header))]


def read_delimited(path: Path, options: ReadOptions) -> TextGrid:
    """The cells of a CSV file or its like."""
    text = _read_text(path, options.encoding)
    declared = _DECLARATION.match(text)
    if declared:
        text = text[declared.end() :]
    present = [separator for separator in _SEPARATORS if separator in text or separator == "\t"]
    separators = options.separator or (declared[1] if declared else present)
    layout = max((_layout(text, s, options) for s in separators), key=lambda found: found.credit)
    if not any(layout.header):
        where = f"Line {options.header_line:,}" if options.header_line else "The file"
        raise InputError(f"{where} is empty. A table needs a header, and rows below it.")
    table = _table_text(text, layout)
    del text
    columns = _parse_regular(table, layout) or _parse_any(table, layout, options.pad)

    def line(row: int) -> int:
        return next(islice(_records(table, layout.separator, layout.line), row, None))[0]

    suggests_point = layout.separator == "," or len(columns) == 1
    below = [cells[1:] for cells in columns]
    return make_grid(layout.header, below, line, options, suggests_point=suggests_point)
