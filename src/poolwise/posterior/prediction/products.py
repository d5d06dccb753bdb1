"""Each row's columns times the draws of its level's coefficients.

Tables are (level, effect, draw), so that a row reads and writes whole runs of draws.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.compile import kernel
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
        levels, places = np.unique(codes, return_inverse=True)
        if levels.size * len(columns) * draws > _TABLE_VALUES:
            return cls(_plain(columns), codes.astype(np.intp), fill)
        table = np.empty((levels.size, len(columns), draws))
        step = max(1, _PIECE_VALUES // (len(columns) * draws))
        pieces = [slice(first, first + step) for first in range(0, levels.size, step)]
        if len(pieces) > 1:
            with Workers(threads) as workers:
                workers.map(lambda piece: fill(levels[piece], table[piece]), pieces)
        elif pieces:
            fill(levels, table)
        return cls(_plain(columns), places, table)

    def take(self, rows: Ints) -> "Product":
        """Some of the rows."""
        return Product(_plain(self.columns[:, rows]), self.codes[rows], self.table)

    def add(self, span: slice, out: Floats) -> None:
        """Add the span's products to `out`, which is (row, draw)."""
        codes, table = self.codes[span], self.table
        if callable(table):
            fill = table
            levels, codes = np.unique(codes, return_inverse=True)
            table = np.empty((levels.size, len(self.columns), out.shape[1]))
            fill(levels, table)
        _add_products(table, codes, self.columns, span.indices(self.codes.size)[0], out)


def _plain(values: Floats) -> Floats:
    return np.require(values, np.float64, ["C", "W"])


def sum_of(products: list[Product], span: slice, start: Floats, draws: int) -> Floats:
    """(draw, row): each row's `start` plus its products."""
    total = np.empty((start.size, draws))
    total[:] = start[:, None]
    for product in products:
        product.add(span, total)
    return total.T


@kernel
def _add_products(table: Floats, codes: Ints, columns: Floats, first: int, out: Floats) -> None:
    """out[i, d] += the sum over e of columns[e, first + i] table[codes[i], e, d].

    Zeros, which fill most of a factor's columns, are skipped, and the rest go four to a pass.
    """
    for i in range(codes.size):
        total, u, x = out[i], table[codes[i]], columns[:, first + i]
        a = b = c = -1  # effects that wait for a fourth
        for e in range(x.size):
            if x[e] != 0 and c < 0:
                a, b, c = e, a, b
            elif x[e] != 0:
                xa, xb, xc, xe, ua, ub, uc, ue = x[a], x[b], x[c], x[e], u[a], u[b], u[c], u[e]
                for d in range(total.size):
                    total[d] += xa * ua[d] + xb * ub[d] + xc * uc[d] + xe * ue[d]
                a = b = c = -1
        while a >= 0:
            xa, ua = x[a], u[a]
            for d in range(total.size):
                total[d] += xa * ua[d]
            a, b, c = b, c, -1


@kernel
def transpose_levels(values: Floats, chains: Ints, draws: Ints, levels: Ints, out: Floats) -> None:
    """out[k, e, d] = values[chains[d], draws[d], e, levels[k]], a tile of draws at a time."""
    for e in range(values.shape[2]):
        for first in range(0, draws.size, _TILE):
            for k in range(levels.size):
                for d in range(first, min(first + _TILE, draws.size)):
                    out[k, e, d] = values[chains[d], draws[d], e, levels[k]]
