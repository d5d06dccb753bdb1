"""Codes that a Stata or SPSS file labels among plain numbers, such as 999 for "Refused"."""

from collections.abc import Collection
from typing import Any, Self

import pandas as pd

from poolwise.data.columns import cell
from poolwise.runtime.errors import InputError


class LabelledCode(float):
    """A number that keeps its label wherever its cell goes, until a formula asks about it."""

    label: str

    def __new__(cls, code: float, label: str = "") -> Self:
        labelled = super().__new__(cls, code)
        labelled.label = label
        return labelled


def refuse_labelled_codes(column: "pd.Series[Any]", handled: Collection[Any]) -> None:
    """Refuse a column of amounts that has such a code, other than those already handled."""
    for position, value in enumerate(column.tolist() if column.dtype == object else ()):
        if isinstance(value, LabelledCode) and value not in handled:
            code = f"{value:.15g}"
            raise InputError(
                f"{cell(column, position)}, a code that its file labels {value.label!r}. If it "
                f"marks a missing value, read the file with missing={{{column.name!r}: {code}}} "
                f"(--missing {column.name}={code}). If it is an amount like the others, write "
                f"as.numeric({column.name})."
            )
