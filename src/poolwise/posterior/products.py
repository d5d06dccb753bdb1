"""Each row's columns times the draws of its level's coefficients.

Tables are (level, effect, draw), so that a row reads and writes whole runs of draws.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.compile import kernel
from poolwise.runtime.threads import Workers

_TABLE_VALUES = 1 << 25  # past this, each span makes the part of the table that it needs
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
    """out[i, d] += the sum over e of columns[e, first + i] table[codes[i], e, d]."""
    effects, draws = table.shape[1], table.shape[2]
    for i in range(codes.size):
        total, u, x = out[i], table[codes[i]], columns[:, first + i]
        e = 0
        while e < effects:
            if x[e] == 0:  # as most of a factor's columns are
                e += 1
            elif e + 3 < effects and x[e + 1] != 0:
                x0, x1, x2, x3 = x[e], x[e + 1], x[e + 2], x[e + 3]
                u0, u1, u2, u3 = u[e], u[e + 1], u[e + 2], u[e + 3]
                for d in range(draws):
                    total[d] += x0 * u0[d] + x1 * u1[d] + x2 * u2[d] + x3 * u3[d]
                e += 4
            else:
                x0, u0 = x[e], u[e]
                for d in range(draws):
                    total[d] += x0 * u0[d]
                e += 1


@kernel
def transpose_levels(values: Floats, chosen: Ints, levels: Ints, out: Floats) -> None:
    """out[k, e, d] = values[chosen[d], e, levels[k]], a tile of draws at a time."""
    for e in range(values.shape[1]):
        for first in range(0, chosen.size, _TILE):
            tile = chosen[first : first + _TILE]
            for k in range(levels.size):
                source, target = values[:, e, levels[k]], out[k, e, first:]
                for d in range(tile.size):
                    target[d] = source[np.uint64(tile[d])]
