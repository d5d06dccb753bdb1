"""Dates in text columns."""

import contextlib
import re

import pandas as pd

from poolwise.data.times import OFFSET

_DAY, _MONTH, _YEAR = r"\d\d?", "[A-Za-z]{3,9}", r"(?:19|20)\d\d"
_TIME = r"(?:[ T]\d\d?:\d\d.*)?"
# For each look that a date can have, the ways to read it.
_FORMATS = {
    rf"{_YEAR}-\d\d-\d\d{_TIME}": ["ISO8601"],
    rf"{_YEAR}/{_DAY}/{_DAY}": ["%Y/%m/%d"],
    rf"{_DAY}/{_DAY}/{_YEAR}": ["%d/%m/%Y", "%m/%d/%Y"],
    rf"{_DAY}-{_DAY}-{_YEAR}": ["%d-%m-%Y", "%m-%d-%Y"],
    rf"{_DAY}\.{_DAY}\.{_YEAR}": ["%d.%m.%Y"],
    rf"{_DAY} {_MONTH} {_YEAR}": ["%d %b %Y", "%d %B %Y"],
    rf"{_DAY}-{_MONTH}-{_YEAR}": ["%d-%b-%Y"],
    rf"{_MONTH} {_DAY}, {_YEAR}": ["%b %d, %Y", "%B %d, %Y"],
}


def as_dates(text: "pd.Series[str]", date_format: str | None) -> "pd.Series[pd.Timestamp] | None":
    """The dates, if there is exactly one way to read them all. Times with a zone are in UTC."""
    if text.isin(["now", "today"]).any():  # pandas would look at the clock
        return None
    first = text.iloc[text.notna().argmax()]
    guesses = [way for look, ways in _FORMATS.items() if re.fullmatch(look, first) for way in ways]
    for formats in ([date_format] if date_format else [], guesses):
        readings = []
        for way in formats:
            with contextlib.suppress(ValueError):
                readings.append(pd.to_datetime(text, format=way, utc=True))
        if readings and all(readings[0].equals(other) for other in readings):
            zoned = text.dropna().str.contains(OFFSET.replace("P<offset>", ":"))
            if zoned.all() or "%z" in formats[0].lower():
                return readings[0]
            return None if zoned.any() else readings[0].dt.tz_localize(None)
    return None
