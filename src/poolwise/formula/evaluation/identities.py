"""Keeping a label the same label, though each table is typed by itself.

The id 1.10 is text in a file that also has 1.1 and a number in one that has not, and NA is a region
among other regions but missing among numbers. What cannot be matched for certain is refused.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from poolwise.data.columns import (
    MISSING_MARKS,
    Labels,
    as_categorical,
    as_labels,
    holds_numbers,
    matching_columns,
    read_date,
)
from poolwise.data.kinds import looks_like_date, without_missing_marks
from poolwise.data.levels import match_levels, value_key
from poolwise.data.options import option
from poolwise.data.spellings import (
    as_written,
    respellings,
    spellings_of,
    usual_spelling,
    with_labels,
)
from poolwise.data.times import on_clock, zone_of
from poolwise.formula.evaluation.memory import Memory
from poolwise.formula.syntax.nodes import NAME, RELATED, Node, listed
from poolwise.formula.syntax.plan import Plan
from poolwise.runtime.errors import InputError, listing

# Passes over plain whole numbers and most words quickly, in labels joined by newlines.
_MAYBE_UNUSUAL = re.compile(r"^(?:[-+]?0\d|\+|-?\d*[.eE][-+\d]*$|-?\d*\.\d*[eE]).*", re.MULTILINE)


def _column_of(node: Node) -> str | None:
    while node.head in ("C", "lower", *RELATED):
        node = node.operands[0]
    return str(node.value) if node.head == NAME else None


def _places(frame: pd.DataFrame, name: str | None) -> list[int]:
    places = [] if name is None else matching_columns(frame.columns.tolist(), name)
    return places if len(places) == 1 else []


def with_written_groups(frame: pd.DataFrame, plans: Sequence[Plan]) -> pd.DataFrame:
    """A table to fit, with the columns that only name groups as their file wrote them."""
    others = (
        [x.response, *x.additions.values(), *x.variables, *x.known, *x.every_offset] for x in plans
    )
    amounts = {name for nodes in others for node in nodes if node for name in node.columns}
    names = {_column_of(node) for plan in plans for node in plan.factors} - amounts
    return as_written(frame, [frame.columns[at] for name in names for at in _places(frame, name)])


def learn_zones(frame: pd.DataFrame, names: Iterable[str], memory: Memory) -> None:
    """Note the zone of each column of times, for the formula's own times and for new rows."""
    every = frame.columns.tolist()
    others = {name for name, dtype in zip(every, frame.dtypes, strict=True) if dtype.kind in "OMU"}
    for name in names if others and not memory.is_format_1 else ():
        for place in _places(frame, name):
            if every[place] in others and (zone := zone_of(frame, place)) is not None:
                memory.facts.setdefault("zone", {}).setdefault(name, zone)


def with_fitted_zones(frame: pd.DataFrame, learnt: Mapping[str, Any]) -> pd.DataFrame:
    """A table whose times mean what the fitted ones did."""
    for name, zone in learnt.get("zone", {}).items():
        for place in _places(frame, name):
            frame = on_clock(frame, place, zone)
    return frame


def values_on_clock(name: str, values: list[Any], learnt: Mapping[str, Any]) -> list[Any]:
    """Some values that a question gives for a column, with any times meaning what they did."""
    if (zone := learnt.get("zone", {}).get(name)) is None:
        return values
    cells = (pd.DataFrame({name: [value]}) for value in values)
    return [on_clock(cell, 0, zone).iloc[0, 0] for cell in cells]


def _fitted_labels(plan: Plan, learnt: Mapping[str, Any]) -> Iterator[tuple[Node, list[str], bool]]:
    """Each factor, its levels, and whether they are groups."""
    for node in plan.factors:
        yield node, learnt["groups"][node.key], True
    for node in [*plan.variables, *plan.strata, *filter(None, [plan.response])]:
        if node.key in learnt.get("levels", ()):
            yield node, learnt["levels"][node.key], False


def with_fitted_labels(frame: pd.DataFrame, plan: Plan, learnt: Mapping[str, Any]) -> pd.DataFrame:
    """New rows, with each factor's column spelt as the fitted one was."""
    frame = with_fitted_zones(frame, learnt)
    spellings, settled = spellings_of(frame), set[int]()
    for node, known, are_groups in _fitted_labels(plan, learnt):
        for place in set(_places(frame, _column_of(node))) - settled:
            settled.add(place)
            column = frame.iloc[:, place]
            labels = _matched(column, known, spellings.get(str(column.name)), are_groups)
            if labels is not None:
                frame = with_labels(frame, place, labels)
    texts = [name for node in plan.variables if _has_text(node) for name in node.columns]
    compared = {place for name in texts for place in _places(frame, name)} - settled
    return as_written(frame, [frame.columns[place] for place in compared])


def _has_text(node: Node) -> bool:
    """Whether an expression has a label of its own, as `id == "1.10"` has."""
    literals = (part.value for part in node.walk() if part.head != NAME)
    return any(isinstance(value, str) for literal in literals for value in listed(literal))


def _matched(
    column: pd.Series, known: Sequence[str], written: list[str] | None, are_groups: bool
) -> Labels | None:
    """The column's labels, or None if it can stay as it is."""
    if as_categorical(column) is not None or column.dtype.kind == "b":
        return None
    if lost := [x for x in written or () if x.casefold() in MISSING_MARKS and x in known]:
        raise InputError(
            f"Column {column.name!r} was read with {listing(lost)} as a missing value, and the fit "
            f"has that label. Read the table with {option('labels', column.name)}."
        )
    unusual = respellings(_MAYBE_UNUSUAL.findall("\n".join(known)))
    is_numeric = holds_numbers(column)
    if is_numeric and not unusual and not written:
        return None
    given = labels = as_labels(column, sort=False)
    if is_numeric:
        labels = labels.renamed(_respelt(column, labels, known, unusual, written, are_groups))
    elif all(map(usual_spelling, known)):
        labels = without_missing_marks(labels, keep=["none"])
    if are_groups:
        _refuse_doubtful_groups(column, labels, known)
    return None if labels.levels == given.levels else labels


def _respelt(
    column: pd.Series,
    labels: Labels,
    known: Sequence[str],
    unusual: Mapping[str, list[str]],
    written: list[str] | None,
    are_groups: bool,
) -> list[str]:
    """Numbers as their file wrote them, or else as the one fitted label that has their value."""
    in_file, fitted = respellings(written or ()), set(map(value_key, known))
    names = []
    for level in labels.levels:
        own = in_file.get(level, [level])[0]
        rivals = [*unusual.get(level, ()), *[level] * (level in fitted)]
        if written is not None and (are_groups or own in rivals):
            rivals = [own]
        if len(rivals) > 1:
            raise InputError(
                f"Column {column.name!r} has the number {level}, which could be any of the fit's "
                f"labels {listing(rivals)}. Give the column as text."
            )
        names.append(rivals[0] if rivals else own)
    return names


def _refuse_doubtful_groups(column: pd.Series, labels: Labels, known: Sequence[str]) -> None:
    """Refuse a new group that may be a fitted one, rewritten by a spreadsheet or by the reader."""
    unseen = match_levels(labels, known).levels[len(known) :]
    if not unseen:
        return
    as_text = option("labels", column.name)
    if looks_like_date(unseen[0]) and looks_like_date(known[0]):
        in_order = [read_date(label) is not None for label in (unseen[0], known[0])]
        if in_order[0] != in_order[1]:
            remedy = option("date_format", "%d/%m/%Y") if in_order[1] else as_text
            raise InputError(
                f"Column {column.name!r} has {unseen[0]!r}, and the fit has dates such as "
                f"{known[0]!r}. Write them the same way, or read the table with {remedy}."
            )
    numerals = {usual: level for level in unseen if (usual := usual_spelling(level))}
    for level in known if holds_numbers(column) else ():
        if (twin := numerals.get(usual_spelling(level) or "")) is not None:
            raise InputError(
                f"Column {column.name!r} has {twin!r}, where the fit has {level!r}. Spell it the "
                f"same if it is that group. If it is a new one, make the column categorical, or "
                f"read the table with {as_text}."
            )
