"""A table as a few numeric arrays, with what JSON needs to hold to read them back."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from poolwise.data.columns import as_categorical, as_durations, holds_durations, label_of
from poolwise.posterior.storage.netcdf import Group, Variable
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


def pack_table(frame: pd.DataFrame) -> tuple[dict[str, Any], Group]:
    """Columns that are stored in one type share an array, so a wide table is as quick as a long."""
    stacks: dict[str, list[NDArray[Any]]] = {}

    def store(name: Any, column: pd.Series) -> dict[str, Any]:
        about, values = _pack_column(column)
        stack = stacks.setdefault(values.dtype.name, [])
        stack.append(values)
        return {"name": _plain(name), "array": values.dtype.name, "place": len(stack) - 1, **about}

    index = store("index", frame.index.to_series())
    columns = [store(name, column) for name, column in frame.items()]
    group = {
        name: Variable((f"{name}_column", "row"), np.stack(own)) for name, own in stacks.items()
    }
    return {"index": index, "columns": columns}, group


def unpack_table(about: Mapping[str, Any], read: Callable[[str], NDArray[Any]]) -> pd.DataFrame:
    """The inverse of `pack_table`, given its arrays by name."""
    described = [about["index"], *about["columns"]]
    stacks = {name: read(name) for name in {own["array"] for own in described}}
    index, *columns = (unpack_column(own, stacks[own["array"]][own["place"]]) for own in described)
    frame = pd.DataFrame(dict(enumerate(columns)), index)
    return frame.set_axis([own["name"] for own in about["columns"]], axis="columns")


def pack_rows(frame: pd.DataFrame, positions: Ints) -> tuple[dict[str, Any], Group]:
    """The fitted rows, and where they were in the user's table."""
    about, group = pack_table(frame.set_axis(stored_index(frame.index, positions)))
    return about, group | {"position": Variable(("row",), positions)}


def _pack_column(column: pd.Series) -> tuple[dict[str, Any], NDArray[Any]]:
    """Numbers, dates and durations as they are; anything else as places in a list of values."""
    column = as_durations(column) if holds_durations(column) else column
    dtype: Any = column.dtype
    if dtype.kind == "f":
        values = column.to_numpy(getattr(dtype, "numpy_dtype", dtype), na_value=np.nan)
        stored = values if values.itemsize == 4 else values.astype(float)
        return {"dtype": values.dtype.name}, stored
    if isinstance(dtype, np.dtype) and dtype.kind in "biumM":
        held = {"b": np.int8, "m": np.int64, "M": np.int64}.get(dtype.kind, dtype)
        return {"dtype": dtype.name}, column.to_numpy().astype(held)
    if (declared := as_categorical(column)) is not None:
        used = declared.remove_unused_categories()
        codes, distinct, about = used.codes, used.categories, {"ordered": bool(used.ordered)}
    else:
        (codes, distinct), about = pd.factorize(column), {}
    labels = [_plain(value) for value in np.asarray(distinct)]
    return {"values": labels, **about}, codes.astype(np.int32)


def unpack_column(about: Mapping[str, Any], stored: NDArray[Any]) -> Any:
    """The inverse of `_pack_column`."""
    if "dtype" in about:
        return stored.astype(about["dtype"])
    if "ordered" in about:
        return pd.Categorical.from_codes(stored, about["values"], ordered=about["ordered"])
    return pd.Series(np.array([*about["values"], None], object)[stored]).infer_objects().array
