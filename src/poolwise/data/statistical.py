"""Stata, SPSS and SAS files: their value labels, missing codes and dates."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data.codes import LabelledCode
from poolwise.data.columns import as_typed, label_of, matching_columns
from poolwise.data.options import PROTECTED, ReadOptions, option
from poolwise.runtime.errors import InputError

_READERS = {".dta": "read_dta", ".sav": "read_sav", ".zsav": "read_sav"}
_READERS |= {".sas7bdat": "read_sas7bdat", ".xpt": "read_xport"}

# A date is a number with a display format. For each: when it counts from (a duration has no
# start), in which of NumPy's units, and how many of them make one.
_Clock = tuple[str | None, str, int]
_DAY, _SECOND = ("us", 86_400_000_000), ("us", 1_000_000)
_STATA: Mapping[str, _Clock] = {
    r"%-?t?d.*": ("1960-01-01", *_DAY),
    r"%-?t[cC][HhMmSsAaPp:._]+": (None, "us", 1000),
    r"%-?t[cC].*": ("1960-01-01", "us", 1000),
    r"%-?tw.*": ("1960", "W", 1),
    r"%-?tm.*": ("1960-01", "M", 1),
    r"%-?tq.*": ("1960-01", "M", 3),
    r"%-?th.*": ("1960-01", "M", 6),
}
_SPSS: Mapping[str, _Clock] = {
    "[AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS": ("1582-10-14", *_SECOND),
    "[DM]?TIME": (None, *_SECOND),
}
_SAS: Mapping[str, _Clock] = {
    "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(B|E|IS)8601(D[NTXZ]|LX)|EURDFDT"
    "|NLDATM[A-Z]*": ("1960-01-01", *_SECOND),
    "DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYMON|MONYY|MONNAME|MONTH|YEAR|QTRR?|DAY"
    "|DOWNAME|(WEEK|WORD)DAT[EX]|WEEKDAY|(YY)?WEEK[UVW]|JULIAN|JULDAY|NENGO|MINGUO|(B|E|IS)8601DA"
    "|NLDATE[A-Z]*|EURDF[A-Z]+": ("1960-01-01", *_DAY),
    "TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(B|E|IS)8601(T[MXZ]|LZ)|NLTIM[A-Z]+": (None, *_SECOND),
}
_CLOCKS = {"read_dta": _STATA, "read_sav": _SPSS, "read_sas7bdat": _SAS, "read_xport": _SAS}


def _as_times(numbers: "pd.Series[Any]", start: str | None, unit: str, size: int) -> Any:
    steps = numbers.to_numpy(np.float64) * size
    if (np.abs(steps) > (2**62 if unit == "us" else 1e6)).any():
        return numbers  # no date, whatever its format says
    known = np.where(np.isnan(steps), 0, np.round(steps) if unit == "us" else np.floor(steps))
    counts: Any = known.astype(np.int64)
    if start is None:
        times = counts.astype("m8[us]")
    elif unit == "W":  # each of Stata's years has 52 weeks, the last of them a long one
        times = np.datetime64(start) + counts // 52 + (counts % 52).astype("m8[W]").astype("m8[D]")
    else:
        times = np.datetime64(start) + counts.astype(f"m8[{unit}]")
    return pd.Series(times.astype(f"{times.dtype.kind}8[us]")).mask(np.isnan(steps))


def _marked(codes: "pd.Series[Any]", labels: Mapping[Any, str]) -> "pd.Series[Any]":
    """Numbers of which only some have labels. Those are marked, unless they anchor a scale."""
    plain = codes[~codes.isin(labels)]
    low, high = plain.min() - 1, plain.max() + 1
    is_scale = low in labels and high in labels  # as in 1 "never", 2, 3, 4, 5 "always"
    marked = codes.isin([code for code in labels if not (is_scale and low <= code <= high)])
    if not marked.any():
        return codes
    values = codes.to_numpy(object, copy=True)
    values[marked] = [LabelledCode(code, labels[code]) for code in codes[marked]]
    return pd.Series(values, dtype=object)


def _labelled(codes: "pd.Series[Any]", labels: Mapping[Any, str]) -> "pd.Series[Any]":
    """Categories in the order of their codes. A column labelled only in part keeps its codes."""
    if not codes.dropna().isin(labels).all():
        return _marked(codes, labels) if codes.dtype.kind in "iuf" else codes
    texts = list(labels.values())
    names = {
        code: f"{label} ({code})" if texts.count(label) > 1 else label
        for code, label in sorted(labels.items())
    }
    return codes.map(names).astype(pd.CategoricalDtype(list(names.values()), ordered=True))


def _column(
    values: "pd.Series[Any]", about: Any, clocks: Mapping[str, _Clock], missing: set[str]
) -> Any:
    """`missing` has the user's codes, each of which may be named by its label."""
    name = values.name
    is_text = (stored := about.readstat_variable_types[name]) == "string"
    values = values.mask(values == "") if is_text else pd.to_numeric(values)
    if stored == "float":
        values = pd.Series(as_typed(values.to_numpy(np.float32)))
    # Among numbers, a code that is a letter is one of Stata's missing values, .a to .z.
    given = about.variable_value_labels.get(name, {}).items()
    labels = {code: label_of(text) for code, text in given if isinstance(code, str) == is_text}
    spans = about.missing_ranges.get(name, ())
    if labels or spans or missing:
        unwanted = [
            code
            for code in {*values.dropna().unique().tolist(), *labels}
            if any(span["lo"] <= code <= span["hi"] for span in spans)
            or missing & {label_of(code), labels.get(code)}
        ]
        values = values.mask(values.isin(unwanted))
        if labels := {code: text for code, text in labels.items() if code not in unwanted}:
            values = _labelled(values, labels)
    shown = about.original_variable_types.get(name) or ""
    for form, clock in clocks.items() if values.dtype.kind in "iuf" else ():
        if re.fullmatch(rf"({form})[\d.]*", shown if clocks is _STATA else shown.upper()):
            return _as_times(values, *clock)
    return values


def _refuse_sealed(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(80)
    if start[8:17] == b"ENCRYPTED":
        raise InputError(PROTECTED)
    if start.startswith(b"**COMPRESSED**"):
        raise InputError("PROC CPORT wrote it, and only SAS reads that. Save it as .sas7bdat.")


def read_statistical(path: Path, options: ReadOptions) -> pd.DataFrame:
    """The library knows only some formats of dates, so all of them are converted here."""
    import pyreadstat

    _refuse_sealed(path)
    reader = _READERS[path.suffix.lower()]
    # SPSS's missing codes are listed only if they are left in the data.
    further = {"user_missing": True} if reader == "read_sav" else {}
    try:
        frame, about = getattr(pyreadstat, reader)(
            str(path), encoding=options.encoding, disable_datetime_conversion=True, **further
        )
    except (pyreadstat.ReadstatError, UnicodeError) as error:
        if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
            advice = option("encoding", "cp1252")
            raise InputError(
                f"Its text cannot be decoded ({error}). Name its encoding, such as {advice}."
            ) from None
        raise
    columns = {}
    for name, values in frame.items():
        keys = (key for key in options.missing if key is None or matching_columns([name], key))
        missing = {label_of(code) for key in keys for code in options.missing[key]}
        columns[name] = _column(values, about, _CLOCKS[reader], missing)
    return pd.DataFrame(columns, copy=False)
