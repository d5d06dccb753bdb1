"""Writing a table as CSV that a spreadsheet opens safely."""

import os
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from poolwise.runtime.files import replacing

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def _as_numerals(values: "pd.Series[float]") -> "pd.Series[Any]":
    """Arrow writes an ordinary fraction just as Python does, in a quarter of the time."""
    numbers = values.to_numpy()
    cells = pa.array(numbers).cast(pa.string()).to_numpy(zero_copy_only=False)
    others = (np.abs(numbers) < 1e-4) | ~(np.abs(numbers) < 1e9) | (numbers == np.floor(numbers))
    cells[others] = numbers[others]
    return pd.Series(cells, values.index, object)


def _as_plain_text(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if values.dtype == np.float64:
        return _as_numerals(values)
    if values.dtype.kind in "biufmM":
        return values
    text = values.astype("string").str.replace("\r\n?", "\n", regex=True)  # so that it is quoted
    runs = text.str.match(r"\s*[-+=@]|\t", na=False) & ~text.str.fullmatch(_NUMBER, na=False)
    return text.mask(runs, "'" + text)


def write_table(frame: pd.DataFrame, target: str | os.PathLike[str] | TextIO) -> None:
    """Write UTF-8 CSV to a stream, or to a file that appears whole or not at all.

    Named levels of the index become the first columns; a plain row count is left out.
    """
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    header = list(_as_plain_text(pd.Series(list(frame.columns), dtype=object)))
    safe = pd.DataFrame(dict(enumerate(_as_plain_text(values) for _, values in frame.items())))
    if isinstance(target, str | os.PathLike):
        with replacing(target) as partial:
            safe.to_csv(partial, header=header, index=False, lineterminator="\n")
    else:
        safe.to_csv(target, header=header, index=False, lineterminator="\n")
