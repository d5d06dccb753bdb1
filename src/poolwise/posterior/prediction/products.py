"""Each row's columns times the draws of its level's coefficients.

Tables are (level, effect, draw), so that a row reads and writes whole runs of draws.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from poolwise.jit.compile import kernel
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.threads import Workers

_TABLE_VALUES = 1 << 26  # past this, each span makes the part of the table that it needs
_PIECE_VALUES = 1 << 19
_TILE = 16


@dataclass(frozen=True)
class Product:
    """One addend of the linear predictor."""

    columns: Floats  # (effect, row)
    codes: Ints  # each row's level
    # The whole table, or fill(levels, out), which writes that of some levels.
    table: Floats | Callable[[Ints, Floats], None]

    @classmethod
    def shared(cls, columns: Floats, coefficients: Floats) -> "Product":
        """Every row has the same coefficients, which are (draw, effect)."""
        table = np.array(coefficients.T[None], order="C")
        return cls(_plain(columns), np.zeros(columns.shape[1], np.intp), table)

    @classmethod
    def by_level(
        cls,
        columns: Floats,
        codes: Ints,
        fill: Callable[[Ints, Floats], None],
        draws: int,
        threads: int | None,
    ) -> "Product":
        """Make the table once, for the levels that occur, if it fits in memory."""
        occurs = np.bincount(codes) > 0
        levels, places = np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[codes]
        if levels.size * len(columns) * draws > _TABLE_VALUES:
            return cls(_plain(columns), codes.astype(np.intp), fill)
        table = np.empty((levels.size, len(columns), draws))
        size = max(1, _PIECE_VALUES // (len(columns) * draws))
        pieces = [slice(first, first + size) for first in range(0, levels.size, size)]
        if len(pieces) > 1:
            with Workers(threads) as workers:
                workers.map(lambda piece: fill(levels[piece], table[piece]), pieces)
        elif pieces:
            fill(levels, table)
        return cls(_plain(columns), places, table)

    def take(self, rows: Ints) -> "Product":
        """Some of the rows."""
        return Product(_plain(self.columns[:, rows]), self.codes[rows], self.table)

    def part(self, span: slice, draws: int) -> tuple[Ints, Floats]:
        """A span's codes, and the table that they point into."""
        codes, table = self.codes[span], self.table
        if callable(table):
            fill = table
            is_used = self.columns[:, span].any(axis=0)  # the others never read their level
            levels, codes = np.unique(
                np.where(is_used, codes, codes[is_used.argmax()]), False, True
            )
            table = np.empty((levels.size, len(self.columns), draws))
            fill(levels, table)
        return codes, table


@dataclass(frozen=True)
class Sum:
    """A linear predictor."""

    offset: Floats
    products: list[Product]

    def at(self, span: slice, draws: int) -> Floats:
        """(draw, row)."""
        return sum_of(self.products, span, self.offset[span], draws)

    def take(self, rows: Ints) -> "Sum":
        """Some of the rows."""
        return Sum(self.offset[rows], [product.take(rows) for product in self.products])


def _plain(values: Floats) -> Floats:
    return np.require(values, np.float64, ["C", "W"])


def sum_of(products: list[Product], span: slice, start: Floats, draws: int) -> Floats:
    """(draw, row): each row's `start` plus its products."""
    total = np.empty((start.size, draws)).T
    total[:] = start
    for product in products:
        add_to(total, product, span)
    return total


def add_to(total: Floats, product: Product, span: slice) -> None:
    """Add the span's products to `total`, which is (draw, row) as `sum_of` gives it."""
    if total.size:
        codes, table = product.part(span, len(total))
        _add_products(product.columns, span.start or 0, codes, table, total.T)


@kernel
def _add_products(columns: Floats, first: int, codes: Ints, table: Floats, out: Floats) -> None:
    """out[i, d] += the sum over e of columns[e, first + i] table[codes[i], e, d]."""
    for i in range(out.shape[0]):
        total = out[i]
        for e in range(columns.shape[0]):
            x, coefficient = columns[e, first + i], table[codes[i], e]
            if x != 0:  # most of a factor's columns are zero
                for d in range(total.size):
                    total[d] += x * coefficient[d]


@kernel
def transpose_levels(
    values: Floats, chains: Ints, draws: Ints, levels: Ints, effect: int, out: Floats
) -> None:
    """out[k, e, d] = values[chains[d], draws[d], effect + e, levels[k]], a tile at a time."""
    for e in range(out.shape[1]):
        for first in range(0, draws.size, _TILE):
            for k in range(levels.size):
                for d in range(first, min(first + _TILE, draws.size)):
                    out[k, e, d] = values[chains[d], draws[d], effect + e, levels[k]]
