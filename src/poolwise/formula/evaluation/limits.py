"""cens() and trunc(): reading the limits on a response, and checking it against them."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from poolwise.data.columns import cell
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.rows import Source
from poolwise.formula.syntax.nodes import NAME, Node
from poolwise.model.family import Family
from poolwise.model.intervals import support
from poolwise.model.observations import INTERVAL, LEFT, OBSERVED, RIGHT, Observations
from poolwise.runtime.arrays import Bools, Floats
from poolwise.runtime.errors import InputError

LIMIT_FIELDS = ("end", "lower", "upper")

_CENSORING = {"left": LEFT, "none": OBSERVED, "right": RIGHT, "interval": INTERVAL}
_OPEN = 1e300  # stands in for an infinite limit while rows are read, since they refuse infinity


def wrappers_of(additions: Mapping[str, Node]) -> frozenset[str]:
    """What `find_family` must add for a left-hand side."""
    has_ends = "cens" in additions and len(additions["cens"].operands) > 1
    return frozenset(
        additions.keys() & {"cens", "trunc", "rate"} | ({"interval"} if has_ends else set())
    )


def mean_additions(additions: Mapping[str, Node]) -> dict[str, Node]:
    """Those that the expected response depends on. Unless truncated, a binomial's is per trial."""
    moving = ("rate", "trunc", "trials", "se") if "trunc" in additions else ("rate",)
    return {name: call for name, call in additions.items() if name in moving}


def _read_censoring(table: Table, node: Node, has_ends: bool) -> Floats:
    labels = table.labels(node)
    sides = [_CENSORING.get(level.casefold()) for level in labels.levels]
    if None in sides:
        position = int(np.argmax(labels.codes == sides.index(None)))
        found = f"{node.text} gives {labels.levels[sides.index(None)]!r}"
        if node.head == NAME:
            found = cell(table.column(node.value), position)
        raise InputError(
            f"{found}, but censoring must be 'left', 'right', 'interval' or 'none'. Programs read "
            "0 and 1 in opposite ways, so say what is meant: "
            f'cens(ifelse({node.text} == 1, "right", "none")) if 1 marks a value that is above the '
            "one recorded."
        )
    codes = labels.spread(np.array(sides, np.float64))
    if not has_ends and (codes == INTERVAL).any():
        raise InputError(
            f"An interval needs its upper end, as in cens({node.text}, upper). There is one in "
            f"{table.describe_row(node, int(np.argmax(codes == INTERVAL)))}."
        )
    return codes


def _read_limit(table: Table, node: Node) -> Floats:
    values = table.numbers(node)
    return values.clip(-_OPEN, _OPEN) if node.head == NAME else values


def _read_ends(table: Table, call: Node) -> Floats:
    """Only an interval needs one."""
    sides, ends = call.operands
    return np.where(_read_censoring(table, sides, True) == INTERVAL, _read_limit(table, ends), 0.0)


def limit_sources(call: Node) -> dict[str, Source]:
    """For cens() or trunc(), by the field of `Observations` that each fills."""
    if call.head == "trunc":
        given = zip(call.options["given"], call.operands, strict=True)
        return {"lower" if x == "lb" else "upper": Source(node, _read_limit) for x, node in given}
    has_ends = len(call.operands) > 1
    sides = Source(call.operands[0], partial(_read_censoring, has_ends=has_ends))
    return {"censoring": sides} | ({"end": Source(call, _read_ends)} if has_ends else {})


class Fault(NamedTuple):
    """Rows that break a demand of the limits."""

    broken: Bools
    need: str
    remedy: str = ""


def settled(rows: Observations, family: Family) -> Observations:
    """The limits in the form that kernels take: open wherever they exclude nothing."""
    least, most = support(family, rows)
    lower, upper, end = rows.lower, rows.upper, rows.end
    if family.response != "continuous":
        lower, upper, end = np.ceil(lower) - 1, np.floor(upper), np.floor(end)
    least, most = np.maximum(least, -_OPEN), np.minimum(most, _OPEN)
    is_interval = rows.censoring == INTERVAL
    to_top = is_interval & (end >= most)
    # A hurdle's zeros lie outside an interval that begins at zero.
    from_bottom = is_interval & ~to_top & (rows.y == least) & (end > least)
    from_bottom &= np.any([rule.broken for rule in family.rules(rows)], axis=0)
    return rows._replace(
        y=np.where(from_bottom, end, rows.y),
        censoring=np.select([to_top, from_bottom], [RIGHT, LEFT], rows.censoring).astype(np.int8),
        end=np.where(is_interval & ~to_top & ~from_bottom, end, 0.0),
        lower=np.where(lower <= least, -np.inf, lower),
        upper=np.where(upper >= most, np.inf, upper),
    )


def faults(rows: Observations, family: Family) -> Iterator[Fault]:
    """Of settled rows, whose response may be unknown."""
    least, most = support(family, rows)
    is_count = family.response != "continuous"
    yield Fault(
        np.maximum(rows.lower, least) >= np.minimum(rows.upper, most),
        f"The bounds of trunc() must leave room for a value of the {family.name} family",
    )
    yield Fault(
        (rows.censoring == INTERVAL) & (rows.end <= rows.y),
        "An interval's upper end must be above the response, which is its lower end",
        "For a value that is known exactly, write 'none'.",
    )
    is_outside = (rows.y < rows.lower + is_count) | (rows.y > rows.upper)
    covered = rows.covered()
    is_empty = covered.lower >= np.minimum(covered.upper, most)
    yield Fault(
        (rows.censoring == RIGHT) & (rows.y >= most),
        "A row that is censored on the right must leave room for a larger value",
        "'right' means above the recorded value, and not equal to it.",
    )
    yield Fault(
        np.where(rows.censoring == OBSERVED, is_outside, is_empty),
        "The response must lie within the bounds of trunc()",
        "Correct the bounds, or leave out the rows that lie beyond them.",
    )
