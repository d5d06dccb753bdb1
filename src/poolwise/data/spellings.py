"""How a file wrote the numbers that it was read as.

A file cannot tell whether 1.10 is an amount or an id; a formula can. So the reader gives numbers,
and notes in the frame's `attrs` what they do not show. Each number has one spelling, because a
column with two stays text.
"""

import json
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from poolwise.data.columns import Labels, as_labels, label_of, read_number
from poolwise.data.frames import with_column
from poolwise.data.levels import value_key

_ATTRIBUTE = "poolwise_spellings"


def note_spellings(frame: pd.DataFrame, spellings: Mapping[str, Sequence[str]]) -> None:
    """For each column of numbers, its unusual numerals and its marks for a missing one."""
    if spellings:
        frame.attrs[_ATTRIBUTE] = json.dumps(spellings)  # as one string, which pandas never copies


def spellings_of(frame: pd.DataFrame) -> dict[str, list[str]]:
    """What `note_spellings` noted. A column that is not here did not come from a text."""
    return dict(json.loads(frame.attrs.get(_ATTRIBUTE, "{}")))


def usual_spelling(label: str) -> str | None:
    """The label that a numeral has once it is a number: "1.1" for "1.10". None for other text."""
    number = read_number(label)
    if number is None or number != number:
        return None
    return str(int(label)) if label.isdecimal() and len(label) < 100 else label_of(number)


def respellings(labels: Iterable[str]) -> dict[str, list[str]]:
    """The numerals that a number would not give back, by their usual spelling. 7.0 is just 7."""
    found: dict[str, list[str]] = {}
    for label in labels:
        if (usual := usual_spelling(label)) not in (None, value_key(label)):
            found.setdefault(str(usual), []).append(label)
    return found


def with_labels(frame: pd.DataFrame, place: int, labels: Labels) -> pd.DataFrame:
    """A frame in which the column at a place holds these labels."""
    values = pd.Categorical.from_codes(labels.codes, pd.Index(labels.levels))
    return with_column(frame, place, values)


def as_written(frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """The frame, in which any of these columns that has an unusual numeral holds labels."""
    spellings = spellings_of(frame)
    for name in filter(spellings.get, names):
        place = frame.columns.tolist().index(name)
        column, written = frame.iloc[:, place], respellings(spellings[name])
        if written and column.dtype.kind == "f" and not (column.abs() >= 2.0**53).any():
            labels = as_labels(column)
            labels = labels.renamed([written.get(level, [level])[0] for level in labels.levels])
            frame = with_labels(frame, place, labels)
    return frame
