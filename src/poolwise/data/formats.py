"""Files that are not text, each read by a library made for it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from poolwise.data.cells import Grid
from poolwise.data.columns import label_of, matching_columns
from poolwise.data.header import SAMPLE_ROWS, find_header, make_grid
from poolwise.data.options import ReadOptions
from poolwise.runtime.errors import InputError, one_of, whole_number


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value).strip()


@dataclass(frozen=True)
class _Sheet:
    values: Sequence[Sequence[object]]
    merged: Sequence[tuple[tuple[int, int], tuple[int, int]]]  # first and last (row, column)


def _first_table(sheets: Iterable[_Sheet]) -> _Sheet:
    """The first sheet with more than lines of text, as on a cover; or else the first in use."""
    cover = _Sheet([], [])
    for sheet in sheets:
        for row in sheet.values:
            filled = [value for value in row if value != ""]
            if len(filled) > 1 or any(isinstance(value, int | float) for value in filled):
                return sheet
        cover = cover if cover.values else sheet
    return cover


def _read_sheet(path: Path, options: ReadOptions) -> Grid:
    """A sheet's cells as text, since a sheet has titles and stray words just as a CSV file has."""
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        if isinstance(options.sheet, str) and (
            options.sheet in names or not options.sheet.isdecimal()
        ):
            names = [one_of("sheet", options.sheet, names)]
        elif options.sheet is not None:
            number = int(options.sheet) if isinstance(options.sheet, str) else options.sheet
            names = [names[whole_number("sheet", number, 1, len(names)) - 1]]
        merges = path.suffix.lower() != ".ods"  # whose merged cells the library cannot list
        sheets = (book.get_sheet_by_name(name, load_merged_cells=merges) for name in names)
        table = _first_table(
            _Sheet(
                sheet.to_python(skip_empty_area=False, preserve_errors=True),
                sheet.merged_cell_ranges if merges else [],
            )
            for sheet in sheets
        )
    first = (options.header_line or 1) - 1
    rows = [[_cell_text(value) for value in row] for row in table.values[first:]]
    sample = rows[:SAMPLE_ROWS]
    if not any(map(any, sample)):
        raise InputError("The sheet is empty. A table needs a header, and rows below it.")
    at = 0 if options.header_line else find_header(sample, options.columns)
    for (top, left), (bottom, right) in table.merged:  # merged down a column, it is in each row
        if left == right < len(rows[at]) and top - first > at:
            for row in rows[top - first + 1 : bottom - first + 1]:
                row[left] = rows[top - first][left]
    columns = [pa.chunked_array([cells])[1:] for cells in zip(*rows[at:], strict=True)]
    return make_grid(
        rows[at], columns, lambda row: first + at + row + 1, options, suggests_point=True
    )


def _whole_numbers_intact(table: Any) -> pd.DataFrame:
    """Integers with gaps stay integers: as floats, long ids would merge."""
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    frame: pd.DataFrame = table.to_pandas(types_mapper=nullable.get)
    return frame.reset_index(drop=not any(frame.index.names))


def _read_parquet(path: Path, _: ReadOptions) -> pd.DataFrame:
    from pyarrow import parquet

    return _whole_numbers_intact(parquet.ParquetFile(path).read())


def _read_feather(path: Path, _: ReadOptions) -> pd.DataFrame:
    from pyarrow import feather

    return _whole_numbers_intact(feather.read_table(path))


def _reaches(key: str | None, name: str) -> bool:
    return key is None or bool(matching_columns([name], key))


def _labelled(
    codes: "pd.Series[Any]", labels: Mapping[Any, str], missing: set[str]
) -> "pd.Series[Any]":
    """Categories in the order of their codes. A column labelled only in part keeps its codes."""
    labels = {code: label_of(label) for code, label in labels.items()}
    # A missing value may be named by its code or by its label.
    unwanted = [c for c in codes.dropna().unique() if missing & {label_of(c), labels.get(c)}]
    codes = codes.mask(codes.isin(unwanted))
    labels = {c: label for c, label in labels.items() if not missing & {label_of(c), label}}
    if not codes.dropna().isin(labels).all():
        return codes
    texts = list(labels.values())
    ordered = sorted(labels, key=lambda code: (isinstance(code, str), code))
    names = {c: f"{labels[c]} ({c})" if texts.count(labels[c]) > 1 else labels[c] for c in ordered}
    return codes.map(names).astype(pd.CategoricalDtype(list(names.values()), ordered=True))


def _statistical(reader: str) -> Callable[[Path, ReadOptions], pd.DataFrame]:
    def read(path: Path, options: ReadOptions) -> pd.DataFrame:
        import pyreadstat

        found, about = getattr(pyreadstat, reader)(
            str(path), encoding=options.encoding, dates_as_pandas_datetime=True
        )
        frame: pd.DataFrame = found
        for name in frame:
            if about.readstat_variable_types[name] == "string":
                frame[name] = frame[name].mask(frame[name] == "")  # these programs' missing text
            else:
                frame[name] = frame[name].infer_objects()
        for name, labels in about.variable_value_labels.items():
            given = (codes for key, codes in options.missing.items() if _reaches(key, name))
            unwanted = {label_of(code) for codes in given for code in codes}
            frame[name] = _labelled(frame[name], labels, unwanted)
        return frame

    return read


_READERS: Mapping[str, Callable[[Path, ReadOptions], Grid | pd.DataFrame]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _read_sheet),
    ".parquet": _read_parquet,
    ".pq": _read_parquet,
    ".feather": _read_feather,
    ".arrow": _read_feather,
    ".dta": _statistical("read_dta"),
    ".sav": _statistical("read_sav"),
    ".zsav": _statistical("read_sav"),
    ".sas7bdat": _statistical("read_sas7bdat"),
    ".xpt": _statistical("read_xport"),
}
_UNREAD = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), "R's own files are not read: use write.csv()."),
    ".zip": "It is an archive. Unpack it, and name the table in it.",
}


def read_binary(path: Path, options: ReadOptions) -> Grid | pd.DataFrame | None:
    """The table in a file whose ending names one of these formats, and None for any other."""
    ending = path.suffix.lower()
    if ending in _UNREAD:
        raise InputError(_UNREAD[ending])
    if ending not in _READERS:
        return None
    try:
        return _READERS[ending](path, options)
    except (InputError, ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(
            f"It is damaged, or not really a {ending} file ({error}). Save it again, or if it is "
            "text, rename it to end in .csv."
        ) from None
