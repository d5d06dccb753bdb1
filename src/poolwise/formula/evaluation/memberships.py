"""Rows that belong to several levels of one factor, each with a share."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from poolwise.data.columns import Labels, natural_key
from poolwise.data.levels import filled_from, in_common
from poolwise.formula.evaluation import factors
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.rows import Rows, Source
from poolwise.formula.syntax.nodes import Node
from poolwise.formula.syntax.plan import members
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError


class Memberships(NamedTuple):
    """Both are (member, row)."""

    codes: Ints
    shares: Floats  # each row's add up to 1. A level that a row repeats has its share once

    @property
    def variance(self) -> Floats:
        """Of each row's mix of independent effects, against one effect's."""
        return np.asarray((self.shares**2).sum(axis=0))


@dataclass(frozen=True)
class _WeightedMember:
    """Reads a member. Where it is missing and has no weight, another of the row's stands in."""

    call: Node
    weight: Node

    def __call__(self, table: Table, node: Node) -> Labels:
        codes, levels = table.labels(self.call)
        stand_ins = Labels(np.where(table.numbers(self.weight) == 0, codes, -1), levels)
        return filled_from(table.labels(node), stand_ins)


def membership_sources(call: Node) -> list[Source]:
    """The members of an mm(), and then any weights."""
    own = members(call)
    if not (weights := call.operands[len(own) :]):
        return [Source(node, Table.labels) for node in own]
    labels = (Source(x, _WeightedMember(call, w)) for x, w in zip(own, weights, strict=True))
    return [*labels, *(Source(node, Table.numbers) for node in weights)]


def read_memberships(rows: Rows, call: Node) -> tuple[Memberships, tuple[str, ...]]:
    """And the levels, the fitted ones first."""
    sources, count = membership_sources(call), len(members(call))
    parts = list(map(rows.labels, sources[:count]))

    def learn() -> list[str]:
        every = sorted(in_common(parts, ())[0], key=natural_key)
        factors.check_spelling(rows.table, call, every)
        return every

    levels, codes = in_common(parts, tuple(rows.table.memory.recall("groups", call.key, learn)))
    weights = np.array(
        [rows.numbers(own) for own in sources[count:]] or np.ones((count, rows.size))
    )
    if (unusable := (weights < 0).any(axis=0) | ~weights.any(axis=0)).any():
        where = rows.describe_first(call, np.asarray(unusable))
        raise InputError(
            f"The weights of {call.text} must be zero or more, and not all zero: {where}."
        )
    shares, every = np.zeros(weights.shape), np.array(codes)
    firsts = (every[:, None] == every).argmax(axis=0)
    np.add.at(shares, (firsts, np.arange(rows.size)), weights / weights.sum(axis=0))
    return Memberships(every, shares), levels
