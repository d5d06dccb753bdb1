"""Find a frame's column, and read it as labels or as numbers."""

import contextlib
import datetime
import decimal
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import InputError, listing, suggestion

# What stands for a missing number. Among labels, only an empty cell is missing.
MISSING_MARKS = frozenset({"", ".", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "nat"})

_NUMBER = re.compile(r"[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf(inity)?)", re.I)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_DIGITS = re.compile(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)")
_NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal", "integer-na")
_LARGEST_EXACT = 2.0**53


class Labels(NamedTuple):
    """A column of labels: each row's place among the levels, or -1 where it is missing."""

    codes: Ints
    levels: tuple[str, ...]

    @classmethod
    def single(cls, label: str, size: int = 1) -> Self:
        """The same label in every row."""
        return cls(np.zeros(size, np.intp), ()).renamed([label])

    def take(self, rows: Ints | Bools | slice) -> Self:
        """Some of the rows, without the levels that they do not use."""
        codes = self.codes[rows]
        used = np.zeros(len(self.levels) + 1, np.bool_)
        used[codes] = True
        kept = np.flatnonzero(used[:-1])
        if kept.size == len(self.levels):
            return type(self)(codes, self.levels)
        places = np.full(used.size, -1)
        places[kept] = np.arange(kept.size)
        return type(self)(places[codes], tuple(self.levels[place] for place in kept.tolist()))

    def spread(self, values: Sequence[float] | Floats) -> Floats:
        """Give each row its level's value, and NaN where it is missing."""
        return np.append(np.asarray(values, np.float64), np.nan)[self.codes]

    def renamed(self, names: Sequence[str], order: Iterable[str] | None = None) -> Self:
        """With a new name for each level. Equal names merge, and an empty one is missing."""
        levels = tuple(name for name in dict.fromkeys(names if order is None else order) if name)
        if levels == tuple(names):
            return type(self)(self.codes, levels)
        place = {name: code for code, name in enumerate(levels)}
        places = np.array([*(place.get(name, -1) for name in names), -1])
        return type(self)(places[self.codes], levels)


def tidy(text: str) -> str:
    """Text without what no reader can see: outer spaces, and how an accent is stored."""
    return text.strip() if text.isascii() else unicodedata.normalize("NFC", text).strip()


def as_list(values: Any) -> list[Any]:
    """None, one value or several, as a list."""
    if values is None:
        return []
    return list(values) if pd.api.types.is_list_like(values) else [values]


def matching_columns(names: Sequence[Any], name: object) -> list[int]:
    """Where `name` is among `names`: exactly, or else apart from outer spaces, or else case."""
    found = [place for place, known in enumerate(names) if known == name]
    for fold in (tidy, lambda text: tidy(text).casefold()):
        if not found:
            wanted = fold(str(name))
            found = [place for place, known in enumerate(names) if fold(str(known)) == wanted]
    return found


def column_of(frame: pd.DataFrame, name: object) -> pd.Series:
    """The column that a name means, or a refusal that offers the nearest."""
    return frame.iloc[:, column_place(frame, name)]


def column_place(frame: pd.DataFrame, name: object) -> int:
    """The position of the one column that `name` means."""
    names = frame.columns.tolist()
    found = matching_columns(names, name)
    if len(found) == 1:
        return found[0]
    if found:
        rivals = listing(names[place] for place in found)
        raise InputError(f"{name!r} could be any of the columns {rivals}. Rename all but one.")
    if name in frame.index.names:
        raise InputError(f"{name!r} is the data's index, not a column. Use data.reset_index().")
    raise InputError(f"The data has no column {name!r}. {suggestion(name, map(str, names))}")


def find_column(frame: pd.DataFrame, name: object) -> Any:
    """The frame's own spelling of `name`, which may differ in case and in outer spaces."""
    return frame.columns[column_place(frame, name)]


def row_name(index: pd.Index, position: int) -> str:
    """A row as messages name it: counted from 1, and by its label."""
    return f"row {position + 1} (index {index[position : position + 1].tolist()[0]!r})"


def cell(column: pd.Series, position: int) -> str:
    """A cell as messages name it."""
    value = label_of(column.iloc[position])
    return f"Column {column.name!r} has {value[:60]!r} in {row_name(column.index, position)}"


def label_of(value: object) -> str:
    """A value as a label. 7, 7.0 and "7" are all "7"; other text stays as it is written."""
    if isinstance(value, str):
        return tidy(str(value))
    if isinstance(value, bytes):
        return tidy(value.decode(errors="backslashreplace"))
    if isinstance(value, float | np.floating | decimal.Decimal):
        whole = math.isfinite(value) and abs(float(value)) < 1e30 and value == int(value)
        return str(int(value)) if whole else str(value)
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    if isinstance(value, datetime.datetime | np.datetime64):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    return str(value)


def natural_key(label: str) -> tuple[tuple[Any, ...], bool, str]:
    """Sorts "Week 2" before "Week 12", and "<5" before "5"."""
    parts: list[Any] = _DIGITS.split(label.casefold().lstrip("<≤>≥= "))
    parts[1::2] = map(float, parts[1::2])
    return tuple(parts), not label.startswith(("<", "≤")), label


def natural_order(labels: Sequence[str]) -> list[str]:
    """Numerals by their value, as a column of numbers would have them; other text naturally."""
    ordered = sorted(labels, key=natural_key)
    return sorted(ordered, key=float) if all(map(_NUMBER.fullmatch, ordered)) else ordered


def as_categorical(column: pd.Series) -> Any:
    """The column's `pd.Categorical`, if it declares its categories; otherwise None."""
    return column.array if isinstance(column.dtype, pd.CategoricalDtype) else None


def as_labels(column: pd.Series, *, sort: bool = True) -> Labels:
    """The levels that occur: in the order of the column's categories, or else in natural order."""
    if (declared := as_categorical(column)) is not None:
        names = [label_of(value) for value in declared.categories.array]
        return Labels(declared.codes.astype(np.intp), ()).renamed(names).take(slice(None))
    values: Any = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    kind = column.dtype.kind
    if kind == "c":
        raise InputError(f"Column {column.name!r} holds complex numbers. Use their parts or sizes.")
    if isinstance(values, np.ndarray) and kind == "i" and (found := _dense_labels(values)):
        return found
    try:
        codes, distinct = pd.factorize(values, sort=kind in "biufmM")
    except (TypeError, NotImplementedError):
        raise InputError(f"Column {column.name!r} must hold one plain value in each row.") from None
    if kind in "biu":
        return Labels(codes, tuple(map(str, distinct.tolist())))
    if kind == "f":
        return _float_labels(column, codes, np.asarray(distinct))
    names = [label_of(value) for value in (distinct.tolist() if kind in "OU" else distinct)]
    order = natural_order(names) if sort and kind not in "mM" else None
    return Labels(codes, ()).renamed(names, order)


def _dense_labels(values: Ints) -> Labels | None:
    """Whole numbers in a narrow range, as most ids are, need neither hashing nor sorting."""
    if not values.size or int(values.max()) - (least := int(values.min())) > 4 * values.size:
        return None
    offsets = values.astype(np.intp) - least
    occurs = np.bincount(offsets) > 0
    levels = (np.flatnonzero(occurs) + least).tolist()
    return Labels((occurs.cumsum() - 1)[offsets], tuple(map(str, levels)))


def _float_labels(column: pd.Series, codes: Ints, distinct: Floats) -> Labels:
    rounded = np.abs(distinct.astype(np.float64)) >= _LARGEST_EXACT
    if rounded.any():
        raise InputError(
            f"{cell(column, int(np.argmax(codes == np.argmax(rounded))))}. As a floating-point "
            "number, a label that large has lost its last digits. Read the column as text."
        )
    names = ["" if math.isnan(value) else label_of(value) for value in distinct]
    return Labels(codes, ()).renamed(names)


def read_number(text: str) -> float | None:
    """The number that text spells, NaN for a mark of a missing one, or None."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(text):
        return float(text)
    return math.nan if text.casefold() in MISSING_MARKS else None


def read_date(text: str) -> float | None:
    """A date written year-month-day as days since 1970, NaN for a missing one, or None."""
    if not _ISO_DATE.fullmatch(text):
        return math.nan if text.casefold() in MISSING_MARKS else None
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp() / 86400


def read_truth(text: str) -> float | None:
    """1 for true, 0 for false, NaN for a missing value, or None."""
    folded = text.casefold()
    return math.nan if folded in MISSING_MARKS else {"true": 1.0, "false": 0.0}.get(folded)


def _objects_in(column: pd.Series) -> str:
    """What pandas calls them, or "text" if the first is, which saves looking at the rest."""
    cells = column.to_numpy()
    return "text" if cells.size and isinstance(cells[0], str) else pd.api.types.infer_dtype(cells)


def holds_numbers(column: pd.Series) -> bool:
    """Whether the values are stored as numbers, and not as text, dates or categories."""
    if column.dtype == object:
        return _objects_in(column) in _NUMERIC_OBJECTS
    return column.dtype.kind in "biuf" or column.dtype.name.startswith("decimal")


def holds_durations(column: pd.Series) -> bool:
    """Whether the values are stored as durations, or as times of day, which count from midnight."""
    if column.dtype == object:
        return _objects_in(column) in ("time", "timedelta")
    return column.dtype.kind == "m"


def as_durations(column: pd.Series) -> pd.Series:
    """A column that `holds_durations`, in pandas' type for them."""
    if column.dtype.kind == "m":
        return column
    return pd.to_timedelta(column.map(str, na_action="ignore"))


def as_typed(values: NDArray[np.floating[Any]]) -> Floats:
    """Narrow floats as the shortest decimals that they stand for: 0.1, and not 0.10000000149."""
    if values.itemsize >= 8:
        return values.astype(np.float64, copy=False)
    if values.itemsize == 4:
        typed = pa.array(values).cast(pa.string()).cast(pa.float64()).to_numpy()
    else:
        distinct, places = np.unique(values, return_inverse=True)
        typed = distinct.astype(str).astype(np.float64)[places]
    return np.where(values == np.floor(values), values, typed)  # an id keeps its digits


def as_numbers(column: pd.Series, advice: str = "") -> Floats:
    """Numbers, NaN where missing. Dates and durations count days. Do not write to the result."""
    kind = column.dtype.kind
    if kind == "f":
        return as_typed(
            column.to_numpy(getattr(column.dtype, "numpy_dtype", None), na_value=np.nan)
        )
    if kind in "biu" and isinstance(column.dtype, np.dtype):
        return column.to_numpy(np.float64)
    if holds_numbers(column):
        with contextlib.suppress(OverflowError, TypeError, ValueError):
            return column.to_numpy(np.float64, na_value=np.nan)
    if holds_durations(column):
        return np.asarray(as_durations(column).to_numpy() / np.timedelta64(1, "D"))
    if kind == "M":
        moments = pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy()
        return np.asarray((moments - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))
    labels = as_labels(column, sort=False)
    unread = []
    for read in (read_number, read_date, read_truth):
        values = [read(level) for level in labels.levels]
        if None not in values:
            return labels.spread(np.array(values, np.float64))
        unread.append((labels.spread([value is None for value in values]) == 1, read))
    wrong, read = min(unread, key=lambda attempt: np.count_nonzero(attempt[0]))
    raise _unreadable(column, wrong, "a date" if read is read_date else "a number", advice)


def _unreadable(column: pd.Series, wrong: Bools, wanted: str, advice: str) -> InputError:
    first, count = int(np.argmax(wrong)), np.count_nonzero(wrong)
    others = f" ({count:,} cells are not)" if count > 1 else ""
    remedy = "Correct it, or leave the cell empty if the value is missing."
    if first == 0 and count == 1 and wrong.size > 1:
        remedy += " If that row holds units, remove it."
    message = f"{cell(column, first)}, which is not {wanted}{others}. {remedy} {advice}"
    return InputError(message.strip())
