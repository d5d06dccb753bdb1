"""Any supported table as a pandas frame."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from poolwise.runtime.errors import InputError


def as_frame(data: object) -> pd.DataFrame:
    """A pandas frame as it is; a Polars frame, an Arrow table or a dict of columns as one."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        return _from_columns(data)
    import narwhals

    table: Any = narwhals.from_native(data, pass_through=True)
    if isinstance(table, narwhals.LazyFrame):
        table = table.collect()
    if not isinstance(table, narwhals.DataFrame):
        raise InputError(
            "The data must be a pandas or Polars frame, an Arrow table or a dict of columns, "
            f"not a {type(data).__name__}. pw.read_table reads a file."
        )
    columns = {name: _from_series(table[name]) for name in table.columns}
    return pd.DataFrame(columns, copy=False)


def _from_columns(data: Mapping[Any, Any]) -> pd.DataFrame:
    lengths = {name: len(values) for name, values in data.items() if _is_column(values)}
    if len(set(lengths.values())) > 1:
        short, long = (pick(lengths, key=lengths.__getitem__) for pick in (min, max))
        raise InputError(
            f"Columns must be equally long, but {short!r} has {lengths[short]:,} values "
            f"and {long!r} has {lengths[long]:,}."
        )
    columns = {name: _keep_integers(values) for name, values in data.items()}
    try:
        return pd.DataFrame(columns, index=None if lengths else pd.RangeIndex(1))
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"The dict cannot be read as columns of a table: {error}.") from None


def _is_column(values: object) -> bool:
    return pd.api.types.is_list_like(values) and hasattr(values, "__len__")


def _keep_integers(values: Any) -> Any:
    """pandas would round a list of long ids to floats, if one of them were missing."""
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, list | tuple):
        held = pd.api.types.infer_dtype(values, skipna=False)
        if held in ("mixed-integer", "integer-na"):
            return np.fromiter(values, object, len(values))
    return values


def _from_series(series: Any) -> Any:
    """One narwhals column. The libraries' own conversions round long ids that have gaps."""
    import narwhals

    dtype = series.dtype
    if dtype.is_integer() and series.null_count():
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    if not series.implementation.is_polars():
        return series.to_arrow().to_pandas().array  # the direct route fills a dictionary's gaps
    if dtype == narwhals.Enum:
        codes = series.to_native().to_physical().cast(int).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, pd.Index(dtype.categories), ordered=True)
    if dtype in (narwhals.String, narwhals.Categorical):  # which has no order of its own
        return series.cast(narwhals.String).to_arrow().to_pandas().array
    if dtype.is_nested():
        return np.fromiter(series.to_list(), object, len(series))
    return series.to_numpy()
