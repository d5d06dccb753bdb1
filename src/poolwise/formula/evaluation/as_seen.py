"""Columns that a question adds to its rows, so that what it sets does not move their gaps.

A gap is filled from the row as it was observed. Otherwise setting z would change a missing x but no
measured one, and an answer would depend on how many values happen to be missing.
"""

from collections.abc import Iterable

import pandas as pd

_SEEN, _SHIFT = "\0as seen: ", "\0shift of "  # no formula can name these


def seen_name(column: str) -> str:
    """That of a column's values before it was set."""
    return _SEEN + column


def shift_name(predictor: str) -> str:
    """That of an amount which is added to a mi() predictor's true value, known or not."""
    return _SHIFT + predictor


def added_columns(rows: pd.DataFrame) -> list[str]:
    """Those of both kinds."""
    return [x for x in rows.columns if isinstance(x, str) and x.startswith((_SEEN, _SHIFT))]


def keeping_seen(rows: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """With a copy of any of these columns, which are about to be set."""
    return rows.assign(**{seen_name(name): rows[name] for name in columns if name in rows})


def as_seen(rows: pd.DataFrame) -> pd.DataFrame | None:
    """The rows before anything was set or shifted; None if nothing was."""
    if not (added := added_columns(rows)):
        return None
    seen = {x.removeprefix(_SEEN): rows[x] for x in added if x.startswith(_SEEN)}
    return rows.drop(columns=added).assign(**seen)
