"""Any supported table as a pandas frame, whose columns are of the few types that all can read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from poolwise.runtime.errors import InputError

# Integers with gaps stay integers: as floats, long ids would merge.
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


def as_frame(data: object, what: str = "The data") -> pd.DataFrame:
    """A pandas or Polars frame, an Arrow table or a dict of columns. Nothing given is changed."""
    if isinstance(data, pd.DataFrame):
        return _with_plain_types(data)
    if isinstance(data, Mapping):
        return _with_plain_types(_from_columns(data))
    if isinstance(data, pa.Table):
        return from_arrow(data)
    import narwhals

    table: Any = narwhals.from_native(data, pass_through=True)
    if isinstance(table, narwhals.LazyFrame):
        table = table.collect()
    if not isinstance(table, narwhals.DataFrame):
        raise InputError(
            f"{what} must be a pandas or Polars frame, an Arrow table or a dict of columns, "
            f"not a {type(data).__name__}. pw.read_table reads a file."
        )
    if not table.implementation.is_polars():
        return from_arrow(table.to_arrow())
    columns = {name: _from_polars(table[name]) for name in table.columns}
    return pd.DataFrame(columns, copy=False)


def with_column(frame: pd.DataFrame, place: int, values: Any) -> pd.DataFrame:
    """A frame in which the column at a place holds these values."""
    changed = frame.copy(deep=False)
    changed.isetitem(place, values)
    return changed


def _with_plain_types(frame: pd.DataFrame) -> pd.DataFrame:
    for place, dtype in enumerate(frame.dtypes.tolist()):
        if isinstance(dtype, pd.ArrowDtype):
            frame = with_column(frame, place, _from_arrow(pa.array(frame.iloc[:, place])))
        elif isinstance(dtype, pd.SparseDtype):
            frame = with_column(frame, place, frame.iloc[:, place].to_numpy())
        elif isinstance(dtype, np.dtype) and _plain_type(dtype) != dtype:
            with np.errstate(over="ignore"):  # what becomes infinite is refused where it is used
                values = frame.iloc[:, place].to_numpy().astype(_plain_type(dtype))
            frame = with_column(frame, place, values)
    return frame


def _plain_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """In this machine's byte order, and no wider than a double."""
    if dtype.kind == "f" and dtype.itemsize > 8:
        return np.dtype(np.float64)
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def from_arrow(table: Any) -> pd.DataFrame:
    """An Arrow table, with the categories that pandas declared if it made the table."""
    described = (table.schema.pandas_metadata or {}).get("columns", ())
    factors = {own["field_name"] for own in described if own["pandas_type"] == "categorical"}
    columns = {}
    for place, (field, values) in enumerate(zip(table.schema, table.columns, strict=True)):
        if field.name in factors:  # Parquet keeps the categories of text alone
            columns[place] = pd.Categorical(_converted(values))
        else:
            by_polars = any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ())
            columns[place] = _from_arrow(values, by_polars=by_polars)
    return pd.DataFrame(columns, copy=False).set_axis(table.column_names, axis=1)


def _converted(values: Any) -> Any:
    if pa.types.is_dictionary(values.type):
        held = values.type.value_type
        if isinstance(held, pa.ExtensionType):  # the intervals of pd.cut
            whole = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
            codes, labels = whole.indices.fill_null(-1), whole.dictionary.to_pandas()
            return pd.Categorical.from_codes(codes, pd.Index(labels), values.type.ordered)
        held = pa.large_string() if pa.types.is_string_view(held) else held
        values = values.cast(pa.dictionary(pa.int32(), held, values.type.ordered))
    mapper = _NULLABLE.get if values.null_count else None
    try:
        return values.to_pandas(types_mapper=mapper, date_as_object=False).array
    except (pa.ArrowException, ValueError):  # a type that pandas lacks, which may never be used
        return np.fromiter(values.to_pylist(), object, len(values))


def _from_arrow(values: Any, *, by_polars: bool = False) -> Any:
    """A dictionary that only lists labels as they were met must not decide the baseline."""
    found = _converted(values)
    if not isinstance(found, pd.Categorical) or found.ordered:
        return found
    if not by_polars and (np.diff(pd.unique(found.codes[found.codes >= 0])) < 0).any():
        return found
    labels = found.categories.array.take(found.codes, allow_fill=True)
    return labels if found.categories.dtype.kind == "O" else pd.Categorical(labels)


def _from_columns(data: Mapping[Any, Any]) -> pd.DataFrame:
    lengths = {name: len(values) for name, values in data.items() if _is_column(values)}
    if len(set(lengths.values())) > 1:
        short, long = (pick(lengths, key=lengths.__getitem__) for pick in (min, max))
        raise InputError(
            f"Columns must be equally long, but {short!r} has {lengths[short]:,} values "
            f"and {long!r} has {lengths[long]:,}."
        )
    columns = {name: _as_column(values) for name, values in data.items()}
    try:
        return pd.DataFrame(columns, index=None if lengths else pd.RangeIndex(1))
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"The dict cannot be read as columns of a table: {error}.") from None


def _is_column(values: object) -> bool:
    return pd.api.types.is_list_like(values) and hasattr(values, "__len__")


def _as_column(values: Any) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return _from_arrow(values)
    if type(values).__module__.startswith("polars."):
        return as_frame(values.to_frame()).iloc[:, 0].array
    if isinstance(values, np.ma.MaskedArray):
        values = values.filled(np.nan) if values.dtype.kind == "f" else values.tolist()
    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        return values.astype(_plain_type(values.dtype))
    if isinstance(values, list | tuple):
        held = pd.api.types.infer_dtype(values, skipna=False)
        if held in ("mixed-integer", "integer-na"):  # pandas would round long ids with a gap
            return np.fromiter(values, object, len(values))
    return values


def _from_polars(series: Any) -> Any:
    """One narwhals column, through Arrow if Arrow has its type."""
    import narwhals

    dtype = series.dtype
    if dtype.is_nested() or dtype in (narwhals.Int128, narwhals.UInt128, narwhals.Object):
        return np.fromiter(series.to_list(), object, len(series))
    return _from_arrow(series.to_arrow(), by_polars=True)
