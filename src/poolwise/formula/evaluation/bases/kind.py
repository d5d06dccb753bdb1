"""What every kind of penalised curve supplies, and what it is given."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from poolwise.formula.syntax.nodes import Node, listed
from poolwise.model.predictor import Smooth
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, whole_number

LARGEST = 1e100  # a column's size, and the inverse of the smallest, whose square is still safe

Learnt = dict[str, Any]  # plain JSON. A kind's has the `low` and the `width` of each axis


class Sample(NamedTuple):
    """The fitted rows of a term."""

    node: Node
    points: Floats  # (axis, row)
    frequencies: Floats
    notes: list[str]

    def distinct(self, axis: int, least: int) -> Floats:
        """An axis's values in order, of which the term needs at least so many."""
        distinct, text = np.unique(self.points[axis][self.frequencies > 0]), self.node.text
        if distinct.size < least:
            raise InputError(
                f"{text} needs at least {least} different values of "
                f"{self.node.operands[axis].text}, and there are {distinct.size}. "
                "Use a simpler term."
            )
        if not 1 / LARGEST < distinct[-1] - distinct[0] < LARGEST:
            raise InputError(f"The values in {text} are too large or small. Change their unit.")
        return distinct

    def box(self, least: int) -> Learnt:
        """Where each axis's values start, and how far they reach."""
        each = [self.distinct(axis, least) for axis in range(len(self.points))]
        return {"low": [float(x[0]) for x in each], "width": [float(np.ptp(x)) for x in each]}

    def size(self, default: int, least: int, most: int) -> int:
        """The option k."""
        return whole_number(
            f"k in {self.node.text}", self.node.options.get("k", default), least, most
        )


class Basis(NamedTuple):
    """A curve's columns at some points. Names are what follows the term's own."""

    lines: dict[str, Floats]  # those without a penalty
    penalised: Floats  # (column, row)
    smooths: tuple[Smooth, ...]  # which of those share each sd

    @classmethod
    def with_one_sd(cls, lines: dict[str, Floats], penalised: Floats) -> "Basis":
        """That of a curve with one penalty."""
        return cls(lines, penalised, (Smooth("", tuple(range(len(penalised)))),))


class Kind(NamedTuple):
    """One kind of curve: how it is written, learnt and evaluated."""

    description: str  # for a methods section
    function: str
    axes: tuple[int, ...]  # how many it may have
    codes: tuple[str, ...]  # the values of bs that it answers to; the first is the default
    options: tuple[str, ...]  # besides k, bs and by
    learn: Callable[[Sample], Learnt]
    basis: Callable[[Node, Floats, Learnt], Basis]  # at (axis, row)
    topic: str = "curve"  # where it is remembered
    is_centred: bool = True  # it leaves the level to the intercept


def axes_of(node: Node) -> tuple[Node, ...]:
    """What a curve is a function of."""
    return node.operands[:-1] if "by" in node.options else node.operands


def per_axis(node: Node, option: str, default: object) -> tuple[Any, ...]:
    """An option that has one value for all axes, or one for each."""
    values, count = listed(node.options.get(option, default)), len(axes_of(node))
    if len(values) not in (1, count):
        raise InputError(f"In {node.text}, {option} takes one value, or one for each variable.")
    return values * (count // len(values))
