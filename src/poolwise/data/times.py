"""Time zones. A time with one is an instant, and one without is on the fitted column's clock."""

import datetime
import re

import pandas as pd
import pyarrow as pa

from poolwise.data.columns import as_labels, label_of, read_date
from poolwise.data.frames import with_column
from poolwise.data.spellings import spellings_of
from poolwise.runtime.errors import InputError

NO_ZONE, SEVERAL_ZONES = "", "several zones"
OFFSET = r":\d\d(?:\.\d+)? ?(?P<offset>Z|[-+]\d\d(?::?\d\d)?)$"

_SAMPLE = 20  # cells, of which one must be a time
_UTC = ("UTC", "+00:00", "Etc/UTC", "GMT")
_SAY_ZONE = "Give the zone, as in '2024-03-31 09:00+02:00'."


def _is_time(label: str) -> bool:
    return label[:1].isdigit() and read_date(label) is not None


def _first_labels(column: pd.Series) -> set[str]:
    cells = column.array
    if (first := cells[:_SAMPLE]).isna().any():
        first = cells.dropna()[:_SAMPLE]
    return set(map(label_of, first.tolist()))


def _name(zone: datetime.tzinfo | None) -> str:
    name = NO_ZONE if zone is None else str(pa.timestamp("s", zone).tz)
    return "UTC" if name in _UTC else name


def zone_of(frame: pd.DataFrame, place: int) -> str | None:
    """The zone of a column of dates or times, and None for any other column."""
    column = frame.iloc[:, place]
    if column.dtype.kind == "M":
        zone = _name(column.dt.tz)
        is_converted = zone == "UTC" and spellings_of(frame).get(str(column.name))
        return SEVERAL_ZONES if is_converted else zone
    if column.dtype.kind in "biufm" or not any(map(_is_time, _first_labels(column))):
        return None
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind == "M":
        return _name(pd.DatetimeIndex(column.cat.categories).tz)
    written = filter(_is_time, as_labels(column, sort=False).levels)
    offsets = {datetime.datetime.fromisoformat(label).tzinfo for label in written} - {None}
    return SEVERAL_ZONES if len(offsets) > 1 else _name(next(iter(offsets), None))


def in_zone(label: str, zone: str) -> str:
    """A time that is written without a zone, in this one. Any other label stays as it is."""
    if zone in (NO_ZONE, "UTC") or not _is_time(label) or re.search(OFFSET, label):
        return label
    if zone == SEVERAL_ZONES:
        raise InputError(f"{label!r} has no zone, and the fitted times have several. {_SAY_ZONE}")
    moment = pd.Timestamp(label).tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    if pd.isna(moment):
        raise InputError(f"The clocks in {zone} skip or repeat {label!r}. {_SAY_ZONE}")
    return label_of(moment)


def on_clock(frame: pd.DataFrame, place: int, zone: str) -> pd.DataFrame:
    """The frame, with a column's times meaning what they did in a fit that had this zone."""
    given, column = zone_of(frame, place), frame.iloc[:, place]
    if zone == NO_ZONE and given not in (None, NO_ZONE, "UTC"):
        raise InputError(
            f"The times in column {column.name!r} have a zone ({given}), and the fitted ones had "
            "none. Write them as the fitted clock would show them, with no zone."
        )
    is_instants = column.dtype.kind == "M" and given != NO_ZONE
    if zone in (NO_ZONE, "UTC") or given is None or is_instants:
        return frame
    if column.dtype.kind == "M" and zone != SEVERAL_ZONES:
        local = column.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
        if local.count() == column.count():
            return with_column(frame, place, local.array)
    labels = as_labels(column)
    zoned = labels.renamed([in_zone(level, zone) for level in labels.levels])
    if zoned.levels == labels.levels:
        return frame
    return with_column(frame, place, pd.array(zoned.levels).take(zoned.codes, allow_fill=True))
