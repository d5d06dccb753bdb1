"""Holding rows, or whole groups, out of a table."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poolwise.data.columns import Labels, as_labels, column_of, row_name
from poolwise.data.frames import as_frame
from poolwise.data.levels import lookalikes
from poolwise.runtime.arrays import Ints
from poolwise.runtime.errors import InputError, fraction
from poolwise.runtime.seeds import choose_seed, stream

_SPLIT = 7_103  # a branch of the seed


class Split(NamedTuple):
    """Two parts of a table, each in its order and with its index. `attrs["seed"]` has the seed."""

    train: pd.DataFrame
    test: pd.DataFrame


def whole_groups(column: "pd.Series[Any]") -> Labels:
    """A column's groups, where every row must be in exactly one."""
    labels = as_labels(column)
    if (labels.codes < 0).any():
        where = row_name(column.index, int(labels.codes.argmin()))
        raise InputError(
            f"Column {column.name!r} is empty in {where}, so that row belongs to no group. "
            "Fill it in, or drop such rows first."
        )
    if not isinstance(column.dtype, pd.CategoricalDtype) and (pair := lookalikes(labels.levels)):
        raise InputError(
            f"Column {column.name!r} has both {pair[0]!r} and {pair[1]!r}. If they are one group, "
            "correct the data. If they differ, make the column a pd.Categorical."
        )
    return labels


def split(
    data: Any, test: float = 0.25, *, by: str | None = None, seed: int | None = None
) -> Split:
    """Divide a table at random: `train, test = pw.split(data, seed=1)`.

    Args:
        data: A pandas or Polars frame, an Arrow table or a dict of columns.
        test: The share of the rows, or of the groups, to hold out.
        by: A column whose groups are kept whole, so that the test groups are new to the model.
        seed: None means a fresh one, which each part records in `attrs["seed"]`.
    """
    frame, share, seed = as_frame(data), fraction("test", test), choose_seed(seed)
    codes: Ints = np.arange(len(frame))
    if by is not None:
        codes = whole_groups(column_of(frame, by)).codes
    count = int(codes.max(initial=-1)) + 1
    if count < 2:
        units = "rows" if by is None else f"groups of {by!r}"
        raise InputError(f"A split needs at least two {units}, and the data has {count}.")
    size = min(max(round(share * count), 1), count - 1)
    held = (stream(seed, _SPLIT).permutation(count) < size)[codes]
    parts = Split(frame.take(np.flatnonzero(~held)), frame.take(np.flatnonzero(held)))
    for part in parts:
        part.attrs["seed"] = seed
    return parts
