"""What a column holds, when nothing says whether it is meant as numbers or as labels."""

import math
import re
from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd

from poolwise.data.columns import (
    MISSING_MARKS,
    Labels,
    as_categorical,
    as_labels,
    as_numbers,
    cell,
    holds_durations,
    holds_numbers,
    read_date,
    read_number,
    read_truth,
)
from poolwise.data.options import option
from poolwise.runtime.errors import InputError

# "classes" are a few numbers written as text, such as 0, 1, 2 and 3+: labels, but NA is missing.
Kind = Literal["number", "date", "logical", "labels", "classes"]

_FEW = 12
_BY_DTYPE: dict[str, Kind] = {"b": "logical", "M": "date"}
_BY_DTYPE |= {"i": "number", "u": "number", "f": "number", "m": "number"}  # m is a duration
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_CLOCK = re.compile(r"(-?\d+ days?,? )?\d+:\d\d(:\d\d)?(\.\d+)?( ?[ap]m)?", re.I)
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? )?"
    r"(\d\d?([-/.])\d\d?\2(\d\d){1,2}|\d{4}([-/.])\d\d?\4\d\d?"
    rf"|{_DAY}[-/. ]{{0,2}}{_MONTH}[-/ ,]*\d{{2,4}}|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?"
    rf"|{_MONTH}[-/ ]{_DAY}(?: [\d:]{{8}}(?: \w+)?)?[-/ ,]+\d{{4}})([ T,:].*)?",
    re.I,
)
# A class of numbers, such as "3+", "<5" or "10-19".
_BAND = re.compile(r"[<>≤≥]=? ?[\d.]+|[\d.]+ ?(\+|or more|(-|\N{EN DASH}|to) ?[\d.]+)")
# A number with a currency, a unit or separators, such as "$1,200", "8,5" or "70 kg".
_QUANTITY = re.compile(r"[-+<>~$€£¥ ]{0,3}\d[\d.,' ]{0,24}(?P<unit>[^\d.,' ]\D{0,7})?")
_ERROR = re.compile(r"#.*[!?]|#+|[-?*]+|Err:\d+")


def kind_of(column: pd.Series) -> Kind:
    """How to read a predictor. Spoilt numbers are refused: they never become a factor."""
    if as_categorical(column) is not None:
        return "labels"
    if column.dtype.kind in _BY_DTYPE:
        return _BY_DTYPE[column.dtype.kind]
    if holds_numbers(column) or holds_durations(column):
        return "number"
    written = as_labels(column, sort=False)
    labels = without_missing_marks(written)
    if not labels.levels:
        return "number"
    if all(read_truth(level) is not None for level in labels.levels):
        return "logical"
    counts = np.bincount(labels.codes + 1, minlength=len(labels.levels) + 1)[1:]
    if _holds_dates(column, labels, counts.tolist()):
        return "date"
    numbers = [read_number(level) for level in labels.levels]
    if None in numbers:
        _check_text(column, labels, counts.tolist(), [number is not None for number in numbers])
        return "classes" if 2 * numbers.count(None) <= len(numbers) else "labels"
    marks = {level.casefold() for level in set(written.levels).difference(labels.levels)}
    few = _few_and_recurring(len(numbers), int(counts.sum()))
    if few and "none" in marks:  # a dose, beside 1 and 2
        return "classes"
    blanks = np.count_nonzero(written.codes < 0) > column.isna().sum()
    if marks or blanks or len(set(numbers)) < len(numbers):
        return "number"
    return "classes" if few else _kind_of_digits(column, numbers)


def without_missing_marks(labels: Labels, keep: Iterable[str] = ()) -> Labels:
    """The same labels, with "NA", "." and the like as missing values."""
    marks = MISSING_MARKS.difference(word.casefold() for word in keep)
    return labels.renamed(["" if level.casefold() in marks else level for level in labels.levels])


def looks_like_date(label: str) -> bool:
    """Whether text is a date in any common form, even one that can be read in two ways."""
    return _DATE.fullmatch(label) is not None


def _few_and_recurring(levels: int, rows: int) -> bool:
    return levels <= _FEW and rows >= 2 * levels


def _as_factor(column: pd.Series) -> str:
    return f"If its values are labels, write C({column.name})."


def _first_row(labels: Labels, level: int) -> int:
    return int(np.argmax(labels.codes == level))


def _holds_dates(column: pd.Series, labels: Labels, counts: list[int]) -> bool:
    dates = [place for place, level in enumerate(labels.levels) if looks_like_date(level)]
    if 2 * sum(counts[place] for place in dates) <= sum(counts):
        return False
    unclear = next((place for place in dates if read_date(labels.levels[place]) is None), None)
    if unclear is not None:
        reading = option("date_format", "%d/%m/%Y")
        raise InputError(
            f"{cell(column, _first_row(labels, unclear))}, which looks like a date. Write dates as "
            f"year-month-day, such as 2024-03-31, or read them with {reading}: they then count "
            f"days. {_as_factor(column)}"
        )
    as_numbers(column)  # refuses any cell that is no date
    return True


def _check_text(column: pd.Series, labels: Labels, counts: list[int], numeric: list[bool]) -> None:
    """Refuse text that is mostly numbers, unless it is a few classes such as 0, 1, 2 and 3+."""
    rows = sum(counts)
    words = [
        (level, count)
        for level, count, is_number in zip(labels.levels, counts, numeric, strict=True)
        if not is_number
    ]
    # Measurements seldom recur, however many rows say "<LOD" beside them.
    lone = sum(is_number and count == 1 for count, is_number in zip(counts, numeric, strict=True))
    measured = lone > max(2, len(words), sum(numeric) // 2)
    few = _few_and_recurring(len(counts), rows) and not measured
    mostly_numbers = 2 * sum(count for _, count in words) <= rows
    if mostly_numbers or measured or sum(numeric) > max(_FEW, len(words)):
        classes = all(
            _BAND.fullmatch(word) or (count > max(1, rows // 50) and not _ERROR.fullmatch(word))
            for word, count in words
        )
        if not (few and classes):
            as_numbers(column, _as_factor(column))
    elif not few and len(counts) > _FEW // 2:
        if 2 * sum(bool(_CLOCK.fullmatch(word)) for word, _ in words) > len(words):
            as_numbers(column, f"Write times as hours or minutes. {_as_factor(column)}")
        found = [match for word, _ in words if (match := _QUANTITY.fullmatch(word))]
        if 2 * len(found) > len(words) and len({match["unit"] for match in found}) <= 2:
            advice = "Write numbers bare, with a decimal point and no units or separators."
            as_numbers(column, f"{advice} {_as_factor(column)}")


def _kind_of_digits(column: pd.Series, numbers: list[float | None]) -> Kind:
    """Many different numbers, kept as text. Only fractions show that they are not codes."""
    if any(number and math.isfinite(number) and number % 1 for number in numbers):
        return "number"
    raise InputError(
        f"Column {column.name!r} holds whole numbers as text, with {len(numbers):,} different "
        f"values. Write as.numeric({column.name}) if they are amounts, C({column.name}) if they "
        f"are labels, or (1 | {column.name}) if they are groups."
    )
