"""Reading a table from a file."""

import difflib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from poolwise.data import formats
from poolwise.data.cells import TextGrid, type_columns
from poolwise.data.columns import (
    as_labels,
    as_list,
    find_column,
    label_of,
    matching_columns,
    read_number,
)
from poolwise.data.delimited import read_delimited
from poolwise.data.options import ReadOptions, option
from poolwise.runtime.errors import InputError, one_of, whole_number


def read_table(
    path: str | os.PathLike[str],
    *,
    labels: str | Iterable[str] | None = None,
    missing: object = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    header_line: int | None = None,
    pad: bool = False,
    sheet: str | int | None = None,
    columns: Iterable[str] | None = None,
    others: bool = True,
) -> pd.DataFrame:
    """Read CSV and its like, a spreadsheet, Parquet, Feather, Stata, SPSS or SAS.

    A column becomes numbers only where that loses nothing. What the file leaves in doubt is
    refused, with the option that settles it.

    Args:
        labels: Columns to keep as written, as categories.
        missing: Codes for a missing value: `{"Insulin": 0}`, or `[-99, "refused"]` for all columns.
        encoding: That of a text file, if it is not UTF-8.
        separator: The character between cells. Comma, semicolon, tab and `|` are found unasked.
        decimal: "." or ",", for a column such as `1,234` in a file that does not show which.
        date_format: How to read dates such as `01/02/2024`: "%d/%m/%Y".
        header_line: The line that names the columns, counted from 1.
        pad: Read a line with too few cells as lacking its last ones.
        sheet: A spreadsheet's sheet, by name or counted from 1. By default, the first table.
        columns: Names that the header should hold, which help to find it.
        others: False leaves out all but `columns`, which is quicker. If the header lacks any of
            those, every column is kept.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"read_table takes the path of a file, not a {type(path).__name__}.")
    codes = missing if isinstance(missing, Mapping) else {None: missing}
    options = ReadOptions(
        labels=tuple(map(str, as_list(labels))),
        missing={name: tuple(as_list(values)) for name, values in codes.items()},
        encoding=encoding,
        separator=None if separator is None else _one_character(separator),
        decimal=None if decimal is None else one_of("decimal mark", decimal, ".,"),
        date_format=None if date_format is None else _checked_format(date_format),
        header_line=None if header_line is None else whole_number("header_line", header_line, 1),
        pad=pad,
        sheet=sheet,
        columns=tuple(map(str, as_list(columns))),
    )
    try:
        return _read(Path(os.path.expanduser(path)), options, others)  # noqa: PTH111 (Path's can raise)
    except InputError as error:
        raise InputError(f"Cannot read {os.fspath(path)!r}. {error}") from None
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot read {os.fspath(path)!r}: {reason}.") from None


def _one_character(separator: object) -> str:
    mark = "\t" if separator in ("tab", r"\t") else separator
    if not isinstance(mark, str) or len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0':
        advice = option("separator", "tab")
        raise InputError(f"The separator is one character, or {advice}, not {separator!r}.")
    return mark


def _checked_format(date_format: str) -> str:
    try:
        pd.to_datetime(["?"], format=date_format, errors="coerce")
    except (ValueError, TypeError, re.error):
        example = option("date_format", "%d/%m/%Y")
        raise InputError(f"Unknown date format {date_format!r}. An example is {example}.") from None
    return date_format


def _check_is_file(path: Path) -> None:
    if path.is_dir():
        raise InputError("It is a folder. Name a file in it.")
    if not path.exists():
        siblings = [other.name for other in path.parent.glob("*")]
        close = difflib.get_close_matches(path.name, siblings, n=1, cutoff=0.8)
        advice = f"Did you mean {close[0]!r}?" if close else "Check its name and folder."
        raise InputError(f"There is no such file. {advice}")


def _wanted(names: list[str], columns: tuple[str, ...]) -> list[str]:
    """All of them unless each column is there, so that a later refusal can offer the nearest."""
    found = [matching_columns(names, column) for column in columns]
    if not found or not all(found):
        return names
    return [names[place] for place in sorted(set().union(*found))]


def _read(path: Path, options: ReadOptions, others: bool) -> pd.DataFrame:
    _check_is_file(path)
    table = formats.read_binary(path, options)
    if table is None:
        table = read_delimited(path, options)
    names = list(table.columns)
    options, kept = _by_column(options, names), names if others else _wanted(names, options.columns)
    if isinstance(table, TextGrid):
        frame = type_columns(table, options, kept)
    else:
        frame = table if kept == names else table.filter(kept)
    for name in frame.columns:
        if options.missing[name]:
            frame[name] = without_codes(frame[name], options.missing[name])
        if name in options.labels and not isinstance(frame[name].dtype, pd.CategoricalDtype):
            found = as_labels(frame[name])
            frame[name] = pd.Categorical.from_codes(found.codes, pd.Index(found.levels))
    return frame


def _by_column(options: ReadOptions, names: list[str]) -> ReadOptions:
    """The options with the table's own spelling of each name, and codes for every column."""
    header = pd.DataFrame(columns=names)
    missing: dict[str | None, tuple[object, ...]] = dict.fromkeys(
        names, options.missing.get(None, ())
    )
    for name, codes in options.missing.items():
        if name is not None:
            missing[find_column(header, name)] += codes
    labels = tuple(find_column(header, name) for name in options.labels)
    return replace(options, labels=labels, missing=missing)


def without_codes(column: "pd.Series[Any]", codes: tuple[object, ...]) -> "pd.Series[Any]":
    """Blank the codes. Among numbers, 0 is also 0.0; among labels, 7 is not 007."""
    words = {label_of(code) for code in codes}
    numbers = {read_number(word) for word in words} - {None}
    if column.dtype.kind in "iuf":
        return column.mask(column.isin(numbers))
    found = as_labels(column, sort=False)
    coded = [x in words or ("." in x and read_number(x) in numbers) for x in found.levels]
    blanked = column.mask(found.spread(coded) == 1)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return blanked.cat.remove_categories([c for c in column.cat.categories if c in words])
    return blanked
