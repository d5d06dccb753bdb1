"""mo(x) and mi(x), as the plain variables that stand in for them: a rank, and a filled column."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from poolwise.data.columns import label_of
from poolwise.data.levels import match_levels
from poolwise.formula.evaluation import orders, statistics
from poolwise.formula.evaluation.as_seen import seen_name, shift_name
from poolwise.formula.syntax.nodes import Node
from poolwise.formula.syntax.plan import plain_name
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing

if TYPE_CHECKING:
    from poolwise.formula.evaluation.evaluate import Table

MOST_STEPS = 30


def _span(table: Table, call: Node, values: Floats) -> tuple[float, int]:
    """The lowest value, and the number of steps."""
    if settled := table.memory.facts.get("span", {}).get(call.key):
        return settled[0], settled[1]
    low = table.statistic(f"lowest of {call.key}", values, lambda known, _: known.min())
    high = table.statistic(f"highest of {call.key}", values, lambda known, _: known.max())
    return low, int(np.nan_to_num(high - low))


def steps_of(table: Table, call: Node) -> int:
    """How many a mo() has, once it has been read. Refits on fewer rows then keep that span."""
    return int(table.memory.recall("span", call.key, lambda: [*_span(table, call, np.zeros(0))])[1])


def ranks(table: Table, call: Node) -> Floats:
    """How many steps each row is above the lowest fitted value."""
    node = call.operands[0]
    if scale := orders.scale_of(table, node):
        labels = match_levels(table.labels(node), scale)
        if strangers := labels.levels[len(scale) :]:
            raise InputError(f"In {call.text}, {listing(strangers)} is not among {listing(scale)}.")
        values = labels.spread(np.arange(len(scale), dtype=np.float64))
    elif table.kind(node) == "labels":
        raise InputError(
            f"{call.text} needs to know the order of {node.text}. Write mo(ordered({node.text}, "
            "levels=c(...))), from lowest to highest."
        )
    else:
        values = table.numbers(node)
    if table.memory.learning and (fractions := values % 1 > 0).any():
        where = table.describe_row(node, int(fractions.argmax()))
        raise InputError(f"{call.text} needs whole numbers, or ordered categories: see {where}.")
    low, steps = _span(table, call, values)
    if steps > MOST_STEPS:
        raise InputError(
            f"{call.text} would have {steps:,} steps, one for each whole number, and the limit is "
            f"{MOST_STEPS}. For one at each value that occurs, write mo(ordered({node.text}))."
        )
    outside = (values < low) | (values > low + steps)
    if outside.any() and not table.memory.learning:
        ends = (scale[int(x)] if scale else label_of(x) for x in (low, low + steps))
        raise InputError(
            f"{call.text} was fitted from {' to '.join(ends)}, and says nothing of "
            f"{table.describe_row(node, int(outside.argmax()))}."
        )
    return values - low


def filled(table: Table, call: Node) -> Floats:
    """With the fitted mean in each gap. The model's value is reached from there."""
    values = table.numbers(call.operands[0])
    if np.isnan(mean := table.statistic(call.key, values, statistics.mean)):
        raise InputError(f"{call.text} has no measured value in any row that is used.")
    return np.where(np.isnan(values), mean, values) + shifts(table, call)


def shifts(table: Table, call: Node) -> Floats:
    """What a slope adds to the true value of a mi() in each row."""
    name = shift_name(plain_name(call.operands[0]))
    return table.frame[name].to_numpy(np.float64) if name in table.names else np.zeros(table.size)


def doubts(table: Table, pair: Node) -> Floats:
    """For a predictor and any standard error: that error, or 0 if it is exact; -1 in a gap.

    New rows that give no errors are exact, and so is a value that a question has set.
    """
    node, *error = pair.operands
    gaps = np.isnan(table.numbers(node))
    is_set = any(seen_name(name) in table.names for name in node.columns)
    if is_set or not error or not (table.memory.learning or table.has(error[0])):
        return -1.0 * gaps
    if (negative := (sizes := table.numbers(error[0])) < 0).any():
        where = table.describe_row(error[0], int(negative.argmax()))
        raise InputError(f"A standard error cannot be negative, as it is in {where}.")
    return np.where(gaps, -1.0, sizes)
