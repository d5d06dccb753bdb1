"""Reading a population's table: its columns, its subgroups, and what each row stands for."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data.columns import as_labels, as_numbers, matching_columns
from poolwise.formula import Encoding
from poolwise.formula.evaluation.as_seen import keeping_seen
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.memory import Memory
from poolwise.formula.syntax.plan import Plan
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, suggestion
from poolwise.workflow.answers.grid import (
    mean_columns,
)


def population_rows(
    frame: pd.DataFrame, encoding: Encoding, within: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """With the columns under the formula's names; and the names of `within` there."""
    left = [name for call in encoding.plan.additions.values() for name in call.columns]
    every = frame.columns.tolist()
    wanted = [*mean_columns(encoding), *encoding.grouping, *left, *encoding.plan.error_columns]
    places = {name: own[0] for name in wanted if (own := matching_columns(every, name))}
    spellings = {place: name for name, place in places.items()}
    split = {spellings.get(at, str(every[at])): at for at in (_place(frame, x) for x in within)}
    found = {name: frame.iloc[:, at].array for name, at in (places | split).items()}
    rows = pd.DataFrame(found, index=frame.index, copy=False)
    for name in (name for name in split if (as_labels(rows[name]).codes < 0).any()):
        raise InputError(
            f"Some rows have no {name!r}, so they are in no subgroup. Fill or drop them."
        )
    return rows, list(split)


def with_gaps_held(rows: pd.DataFrame, plan: Plan, changed: Iterable[str]) -> pd.DataFrame:
    """With a copy of each of the `changed` columns that a gap or an error depends on."""
    read = set[str]()
    for own in plan.imputed.values():
        measured = [own.response] if own.response and own.additions["mi"].operands else []
        read |= {name for node in (*own.expressions, *measured) for name in node.columns}
    return keeping_seen(rows, (name for name in changed if name in read)) if read else rows


def _place(frame: pd.DataFrame, name: str) -> int:
    if found := matching_columns(frame.columns.tolist(), name):
        return found[0]
    raise InputError(
        f"The rows have no column {name!r}. {suggestion(name, map(str, frame.columns))} "
        "A fit keeps only its formula's columns: give a table with others as data=."
    )


def given_sizes(frame: pd.DataFrame, weights: Any) -> Floats:
    """How many people each row stands for."""
    if isinstance(weights, str):
        column = frame.iloc[:, _place(frame, weights)]
    elif np.shape(weights) == (len(frame),):
        column = pd.Series(weights, name="weights")
    else:
        raise InputError(
            f"weights is a column's name, or {len(frame):,} numbers: one for each row."
        )
    sizes = as_numbers(column)
    if not (np.isfinite(sizes) & (sizes >= 0)).all() or not sizes.any():
        raise InputError(f"{column.name!r} must be zero or more in every row, and not all zero.")
    return sizes


def observation_counts(encoding: Encoding, rows: pd.DataFrame) -> Floats:
    """Each row's weight times its trials, so that aggregating the data changes no answer."""
    counts, table = np.ones(len(rows)), Table(rows, Memory(encoding.learnt, learning=False))
    for name in "weights", "trials":
        call = encoding.plan.additions.get(name)
        if call and table.has(call):
            counts *= np.nan_to_num(table.numbers(call.operands[0]), posinf=0).clip(0)
    return counts
