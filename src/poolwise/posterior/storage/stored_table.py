"""A table's columns as numeric arrays, with what JSON needs to hold to read them back."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from poolwise.data.columns import as_categorical, as_durations, holds_durations, label_of
from poolwise.runtime.arrays import Ints


def _plain(value: Any) -> Any:
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    exact = isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if exact else label_of(value)


def stored_index(index: pd.Index, positions: Ints) -> NDArray[Any]:
    """An index of text may hold names that the model never used, so positions take its place."""
    numbered = isinstance(index.dtype, np.dtype) and index.dtype.kind in "iu"
    return index.to_numpy() if numbered else positions


def pack_column(column: pd.Series) -> tuple[dict[str, Any], NDArray[Any]]:
    """Numbers, dates and durations as they are; anything else as places in a list of values."""
    column = as_durations(column) if holds_durations(column) else column
    dtype: Any = column.dtype
    if dtype.kind == "f":
        values = column.to_numpy(getattr(dtype, "numpy_dtype", dtype), na_value=np.nan)
        return {"dtype": values.dtype.name}, values if values.itemsize == 4 else values.astype(
            float
        )
    if isinstance(dtype, np.dtype) and dtype.kind in "biumM":
        held = {"b": np.int8, "m": np.int64, "M": np.int64}.get(dtype.kind, dtype)
        return {"dtype": dtype.name}, column.to_numpy().astype(held)
    if (declared := as_categorical(column)) is not None:
        used = declared.remove_unused_categories()
        codes, distinct, about = used.codes, used.categories, {"ordered": bool(used.ordered)}
    else:
        (codes, distinct), about = pd.factorize(column), {}
    return {"values": [_plain(value) for value in np.asarray(distinct)], **about}, codes.astype(
        "i4"
    )


def unpack_column(about: Mapping[str, Any], stored: NDArray[Any]) -> Any:
    """The inverse of `pack_column`."""
    if "dtype" in about:
        return stored.astype(about["dtype"])
    if "ordered" in about:
        return pd.Categorical.from_codes(stored, about["values"], ordered=about["ordered"])
    return pd.Series(np.array([*about["values"], None], object)[stored]).infer_objects().array
