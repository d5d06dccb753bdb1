"""The order of a factor's levels, where a formula counts or compares by it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from poolwise.data.columns import as_categorical, label_of, read_number
from poolwise.data.levels import match_levels
from poolwise.formula.syntax.nodes import NAME, Node, listed
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing, suggestion

if TYPE_CHECKING:
    from poolwise.formula.evaluation.evaluate import Table


def level_order(table: Table, node: Node) -> list[str]:
    """What R's levels() would give: unused levels count too, and relevel() moves one first."""
    if node.head == NAME and (declared := as_categorical(table.column(node.value))) is not None:
        return list(dict.fromkeys(filter(None, map(label_of, declared.categories.array))))
    if node.head != "C":
        return list(table.labels(node).levels)
    if "levels" in node.options:
        return [label_of(level) for level in listed(node.options["levels"])]
    levels = level_order(table, node.operands[0])
    if "reference" not in node.options:
        used = set(table.labels(node).levels)
        return [level for level in levels if level in used]
    first = reference_level(table, node)
    return sorted(levels, key=lambda level: level != first)


def reference_level(table: Table, node: Node) -> str:
    """The label that a call's own `reference` means. To relevel(), a number is a level's place."""
    given = node.options["reference"]
    if not (node.options.get("by_place") and isinstance(given, float)) or table.memory.is_format_1:
        return label_of(given)

    def learn() -> str:
        levels = level_order(table, node.operands[0])
        if given not in range(1, len(levels) + 1):
            raise InputError(
                f"In {node.text}, a number is a place among the levels {listing(levels)}, counted "
                f'from 1. To name a level, put it in quotes: ref="{label_of(given)}".'
            )
        return levels[int(given) - 1]

    return table.memory.recall("reference", node.key, learn)


def _is_ordered(table: Table, node: Node) -> bool:
    if node.head == "C":
        return node.flag("ordered") or _is_ordered(table, node.operands[0])
    declared = as_categorical(table.column(node.value)) if node.head == NAME else None
    return declared is not None and bool(declared.ordered)


def scale_of(table: Table, node: Node) -> list[str] | None:
    """An expression's ordered categories, if it has any."""
    memory = table.memory
    if memory.learning and not memory.is_format_1 and _is_ordered(table, node):
        return memory.recall("order", node.key, lambda: level_order(table, node))
    return memory.facts.get("order", {}).get(node.key)


def ranks(table: Table, comparison: Node) -> list[Floats] | None:
    """Each side's place among ordered categories, or None if the sides are numbers."""
    scales = [scale for side in comparison.operands if (scale := scale_of(table, side))]
    if not scales:
        return None
    scale = scales[0]
    if scale != scales[-1]:
        raise InputError(f"The two sides of {comparison.text} have different categories.")
    sides = [match_levels(table.labels(side), scale) for side in comparison.operands]
    if not (strangers := [level for side in sides for level in side.levels[len(scale) :]]):
        return [side.spread(np.arange(len(scale), dtype=np.float64)) for side in sides]
    if all(read_number(level) is not None for level in (*scale, *strangers)):
        return None  # as in dose > 7.5, between the doses 5 and 10
    raise InputError(
        f"In {comparison.text}, {strangers[0]!r} is not among the ordered categories. "
        + suggestion(strangers[0], scale)
    )
