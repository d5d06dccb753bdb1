"""Files that are not text, each read by a library made for it."""

import base64
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from poolwise.data.cells import TextGrid
from poolwise.data.columns import as_numbers
from poolwise.data.frames import from_arrow
from poolwise.data.options import PROTECTED, ReadOptions
from poolwise.data.statistical import read_statistical
from poolwise.runtime.errors import InputError


def _from_stored(table: Any) -> pd.DataFrame:
    """A named index that pandas stored comes first, and single precision is what was typed."""
    frame, names = from_arrow(table), table.column_names
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"More than one column is called {repeated!r}. Rename all but one.")
    index = []
    for level in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(level, dict) and level["name"] and level["name"] not in names:
            frame[level["name"]] = level["start"] + level["step"] * frame.index
            index.append(level["name"])
        elif level in names:
            index.append(level)
    kept = [name for name in dict.fromkeys([*index, *names]) if "__index_level_" not in str(name)]
    for name in kept:
        if frame[name].dtype.kind == "f":
            frame[name] = as_numbers(frame[name])
    return frame[kept]


def _know_pandas_types() -> None:
    """Arrow reads pandas' periods and intervals only once it has converted one."""
    pa.array(pd.PeriodIndex([], freq="M").array)


def _read_parquet(path: Path, _: ReadOptions) -> pd.DataFrame:
    from pyarrow import parquet

    _know_pandas_types()
    with path.open("rb") as file:
        if file.read(4) == b"PARE":
            raise InputError(PROTECTED)
    # In nanoseconds, INT96 times outside the years 1677 to 2262 would wrap round.
    stored = parquet.ParquetFile(path, coerce_int96_timestamp_unit="us")
    return _from_stored(_with_written_zones(stored.read(), stored.metadata.metadata or {}))


def _with_written_zones(table: Any, metadata: Mapping[bytes, bytes]) -> Any:
    """INT96 times are in UTC and have no zone. The schema that Arrow writes beside them has it."""
    if b"ARROW:schema" not in metadata:
        return table
    written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[b"ARROW:schema"])))
    for place, (field, meant) in enumerate(zip(table.schema, written, strict=False)):
        if pa.types.is_timestamp(field.type) and (zone := getattr(meant.type, "tz", None)):
            zoned = table.column(place).cast(pa.timestamp(field.type.unit, zone))
            table = table.set_column(place, field.name, zoned)
    return table


def _read_feather(path: Path, _: ReadOptions) -> pd.DataFrame:
    from pyarrow import feather

    _know_pandas_types()
    with path.open("rb") as file:
        if file.read(4) == b"\xff\xff\xff\xff":  # Arrow's streaming format has the same ending
            file.seek(0)
            return _from_stored(pa.ipc.open_stream(file).read_all())
    return _from_stored(feather.read_table(path))


def _read_sheet(path: Path, options: ReadOptions) -> TextGrid:
    from poolwise.data.sheets import read_sheet

    return read_sheet(path, options)


_READERS: Mapping[str, Callable[[Path, ReadOptions], TextGrid | pd.DataFrame]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _read_sheet),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".feather", ".arrow"), _read_feather),
    **dict.fromkeys((".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"), read_statistical),
}
_UNREAD = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), "R's own files are not read: use write.csv()."),
    ".zip": "It is an archive. Unpack it, and name the table in it.",
}


def read_binary(path: Path, options: ReadOptions) -> TextGrid | pd.DataFrame | None:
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
    except Exception as error:  # no library's errors tell a broken file from an unusual one
        raise InputError(
            f"The reader stopped: {str(error).rstrip('.')}. If its own program opens it, save it "
            f"again, with no password. If it is text, and not really a {ending} file, rename it to "
            "end in .csv."
        ) from None
