"""From a side table to a structure.

The formula remembers its reading of each as plain values, so that a refit to fewer rows has the
same levels and islands. A fit also keeps the table as it was given, for `update` to read afresh.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data.columns import Labels, as_labels, as_numbers, natural_key
from poolwise.data.frames import as_frame
from poolwise.data.levels import in_common, lookalike_key, match_levels, value_key
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.syntax.nodes import Node
from poolwise.formula.syntax.plan import Plan
from poolwise.model.structures.areas import bym2, icar
from poolwise.model.structures.matrix import matrix
from poolwise.model.structures.pedigree import pedigree
from poolwise.model.structures.structure import Structure
from poolwise.model.structures.tree import tree
from poolwise.runtime.arrays import Ints
from poolwise.runtime.errors import InputError, listing, one_of, suggestion

Plain = dict[str, Any]

_BLANKS = {"*", ".", "-", "?", "NA"}  # what other programs write in an empty cell
_MAPS = {"bym2": bym2, "icar": icar}


def _columns(frame: pd.DataFrame, count: int, layout: str) -> list[Labels]:
    if frame.shape[1] != count:
        raise InputError(f"{layout}, and this has {frame.shape[1]}: {listing(frame.columns)}.")
    return [as_labels(frame.iloc[:, place], sort=False) for place in range(count)]


def _spelling_key(label: str) -> str:
    return lookalike_key(value_key(label)).lstrip("0")


def _refuse_respellings(doubtful: Sequence[str], sure: Iterable[str], refusal: str) -> None:
    """A label that is another but for leading zeros or case would lose its links."""
    seen = {_spelling_key(label): label for label in sure} if doubtful else {}
    for label in doubtful:
        if (other := seen.setdefault(_spelling_key(label), label)) != label:
            raise InputError(
                f"{label!r} and {other!r} differ only in leading zeros, case or spaces. Spell "
                f"them one way; pw.read_table keeps leading zeros. {refusal}"
            )


def _check_founders(ids: tuple[str, ...], listed: int, parents: Ints, notes: list[str]) -> None:
    """The parents with no row, which follow the listed ids, may be codes or slips."""
    young = np.array([np.bincount(own[own >= 0], minlength=len(ids)) for own in parents.T])
    places = listed + np.argsort(-young.sum(axis=0)[listed:], kind="stable")
    founders = [ids[at] for at in places]
    remedy = "If they are two individuals, give each its own row in the pedigree."
    _refuse_respellings(founders, ids[:listed], remedy)
    for label, is_both in zip(founders, young.min(axis=0)[places] > 0, strict=True):
        if is_both or not _spelling_key(label):
            raise InputError(
                f"The pedigree has {label!r} as {'both sire and dam' if is_both else 'a parent'}, "
                "with no row of its own. If it is an individual, give it one. Leave unknown ones "
                f"empty, or read the file with missing={label!r} (--missing TABLE={label})."
            )
    if founders:
        notes.append(
            f"Parents with no row in the pedigree are taken as unrelated founders, "
            f"{len(founders):,} in all: {listing(founders, most=5)}."
        )


def _read_pedigree(given: pd.DataFrame, used: Labels, notes: list[str]) -> Plain:
    own, *others = _columns(given, 3, "A pedigree has three columns, an id and two parents")
    if (own.codes < 0).any():
        raise InputError(f"Row {np.argmax(own.codes < 0) + 1} of the pedigree has no id.")
    ids, codes = in_common(others, own.levels)
    is_known = np.array([at < len(own.levels) or x not in _BLANKS for at, x in enumerate(ids)])
    ids, places = tuple(compress(ids, is_known)), np.where(is_known, is_known.cumsum() - 1, -1)
    parents = np.full((len(ids), 2), -1)
    parents[own.codes] = listed = np.append(places, -1)[np.column_stack(codes)]
    if (differs := (parents[own.codes] != listed).any(axis=1)).any():
        twice = ids[own.codes[differs.argmax()]]
        raise InputError(f"The pedigree lists {twice!r} twice, with different parents.")
    _check_founders(ids, len(own.levels), parents, notes)
    return {"ids": list(ids), "parents": parents.tolist()}


def _read_tree(given: str, used: Labels, notes: list[str]) -> Plain:
    return {"text": given}


def _read_matrix(frame: pd.DataFrame, used: Labels, notes: list[str]) -> Plain:
    """Its rows are labelled by a first column or the index, or else as its columns are."""
    if frame.shape[1] == len(frame) + 1:
        frame = frame.set_index(frame.columns[0])
    if frame.shape[1] != len(frame):
        raise InputError(
            f"A covariance matrix is square, and this is {len(frame)} by {frame.shape[1]}."
        )
    across = as_labels(pd.Series(frame.columns), sort=False)
    down = (
        across
        if isinstance(frame.index, pd.RangeIndex)
        else as_labels(frame.index.to_series(), sort=False)
    )
    ids, (rows, columns) = in_common([down, across], down.levels)
    if len(ids) != len(frame) or np.unique(columns).size != len(frame):
        raise InputError(
            "A covariance matrix needs the same labels, each once, on rows and columns."
        )
    values = np.empty(frame.shape)
    values[np.ix_(rows, columns)] = np.column_stack([as_numbers(own) for _, own in frame.items()])
    if not np.isfinite(values).all():
        raise InputError("The covariance matrix has an entry that is missing or infinite.")
    return {"ids": list(ids), "values": values.tolist()}


def _read_neighbours(given: pd.DataFrame, used: Labels, notes: list[str]) -> Plain:
    """A pair may be listed either way round, or both. An area in no pair is an island."""
    ends = _columns(given, 2, "A table of neighbours has two columns")
    listed = tuple(sorted(in_common(ends, ())[0], key=natural_key))
    ids, (first, second, _) = in_common([*ends, used], listed)
    sure = set(listed).intersection(match_levels(used, listed).take(slice(None)).levels)
    remedy = "If they are two areas of the map, rename one."
    _refuse_respellings([x for x in ids if x not in sure], sure, remedy)
    if not sure:
        raise InputError(f"The neighbours name none of the areas, such as {used.levels[0]!r}.")
    if blanks := _BLANKS.intersection(listed).difference(used.levels):
        raise InputError(
            f"The neighbours include {listing(blanks)}, which no row has. Leave it out if it means "
            "none, and rename it if it is an area."
        )
    if islands := ids[len(listed) :]:
        notes.append(
            f"Taken as islands, since they have no neighbours: {listing(islands, most=20)}."
        )
    pairs = np.sort(np.column_stack([first, second]))
    pairs = pairs[(pairs[:, 0] >= 0) & (pairs[:, 0] != pairs[:, 1])]
    return {"ids": list(ids), "pairs": np.unique(pairs, axis=0).tolist()}


def _map(own: Plain, call: Node) -> Structure:
    make = _MAPS[one_of("type of car()", call.options.get("type", "bym2"), _MAPS)]
    return make(tuple(own["ids"]), np.array(own["pairs"], np.intp).reshape(-1, 2))


# By the option that names a table: how to read that, and how to make the structure.
_KINDS: Mapping[
    str, tuple[Callable[[Any, Labels, list[str]], Plain], Callable[[Plain, Node], Structure]]
] = {
    "pedigree": (
        _read_pedigree,
        lambda own, _: pedigree(tuple(own["ids"]), np.array(own["parents"])),
    ),
    "tree": (_read_tree, lambda own, _: tree(own["text"])),
    "cov": (_read_matrix, lambda own, _: matrix(tuple(own["ids"]), np.array(own["values"]))),
    "neighbours": (_read_neighbours, _map),
}


def table_of(call: Node) -> tuple[str, str]:
    """The kind of a term's side table, and its name."""
    named = [(kind, str(call.options[kind])) for kind in _KINDS if kind in call.options]
    if len(named) != 1:
        raise InputError(f"{call.text} needs one table: pedigree=, tree= or cov=.")
    return named[0]


def tables_named(plans: Sequence[Plan], given: object) -> dict[str, pd.DataFrame | str]:
    """Those that the formulas use, as frames or text."""
    if not isinstance(given := {} if given is None else given, Mapping):
        raise InputError("tables maps names to side tables, such as {'pedigree': frame}.")
    found = {}
    for call in (x.factor[0] for plan in plans for x in plan.every_group if x.is_related):
        kind, name = table_of(call)
        if name not in given:
            raise InputError(
                f"{call.text} needs a table: pass tables={{{name!r}: ...}}, or --table "
                f"{name}=FILE. {suggestion(name, given) if given else ''}"
            )
        what = f"The table {name!r} of {call.text}"
        if isinstance(own := given[name], str) != (kind == "tree"):
            form = "Newick text" if kind == "tree" else "a frame; pw.read_table reads a file"
            raise InputError(f"{what} must be {form}.")
        found[name] = own if isinstance(own, str) else as_frame(own, what).copy()
        if not len(found[name]):
            raise InputError(f"{what} is empty.")
    return found


def structure_of(table: Table, call: Node, used: Labels) -> Structure:
    """That of a gr() or car(), whose column has these labels, in rows that are fitted or not."""
    kind, name = table_of(call)
    read, make = _KINDS[kind]
    memory = table.memory
    own = memory.recall("tables", call.key, lambda: read(memory.tables[name], used, table.notes))
    return make(own, call)
