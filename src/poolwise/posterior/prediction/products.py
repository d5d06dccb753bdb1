"""Each row's columns times the draws of its level's coefficients.

Tables are (level, effect, draw), so that a row reads and writes whole runs of draws.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from poolwise.jit.compile import kernel, step
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.threads import Workers

_TABLE_VALUES = 1 << 26  # past this, each span makes the part of the table that it needs
_PIECE_VALUES = 1 << 19
_TILE = 16
_AT_ONCE = 4  # products; a fixed number, so that one compiled kernel serves every model

_Part = tuple[Floats, Ints, Floats]  # the columns of all rows, a span's codes, and their table
_NO_PART = np.empty((0, 0)), np.empty(0, np.intp), np.empty((0, 0, 0))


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

    def part(self, span: slice, draws: int) -> _Part:
        """What a span of the rows needs."""
        codes, table = self.codes[span], self.table
        if callable(table):
            fill = table
            levels, codes = np.unique(codes, return_inverse=True)
            table = np.empty((levels.size, len(self.columns), draws))
            fill(levels, table)
        return self.columns, codes, table


def _plain(values: Floats) -> Floats:
    return np.require(values, np.float64, ["C", "W"])


def sum_of(products: list[Product], span: slice, start: Floats, draws: int) -> Floats:
    """(draw, row): each row's `start` plus its products."""
    total = np.empty((start.size, draws))
    _accumulate(products, span, _plain(start), total)
    return total.T


def add_to(total: Floats, product: Product, span: slice) -> None:
    """Add the span's products to `total`, which is (draw, row) as `sum_of` gives it."""
    _accumulate([product], span, np.empty(0), total.T)


def _accumulate(products: list[Product], span: slice, start: Floats, out: Floats) -> None:
    for at in range(0, len(products) or 1, _AT_ONCE):
        parts = [product.part(span, out.shape[1]) for product in products[at : at + _AT_ONCE]]
        parts += [_NO_PART] * (_AT_ONCE - len(parts))
        _add_products(tuple(parts), span.start or 0, start[:0] if at else start, out)


@kernel
def _add_products(parts: tuple[_Part, ...], first: int, start: Floats, out: Floats) -> None:
    """out[i, d] += the sum over parts and e of columns[e, first + i] table[codes[i], e, d].

    A row begins at start[i], if there is one, and is finished while it is in the nearest cache.
    Zeros, which fill most of a factor's columns, are skipped, and the rest go four to a pass.
    """
    for i in range(out.shape[0]):
        total = ua = ub = uc = out[i]
        xa = xb = xc = 0.0  # effects that wait for a fourth
        is_new, value = start.size > 0, start[i] if start.size else 0.0
        for p in range(len(parts)):
            columns, codes, table = parts[p]
            for e in range(columns.shape[0]):
                x, u = columns[e, first + i], table[codes[i], e]
                if x != 0 and xc == 0:
                    xa, xb, xc, ua, ub, uc = x, xa, xb, u, ua, ub
                elif x != 0:
                    _add_four((xa, xb, xc, x), (ua, ub, uc, u), is_new, value, total)
                    xa, xb, xc, is_new = 0.0, 0.0, 0.0, False
        for d in range(total.size if is_new else 0):
            total[d] = value
        for _ in range((xa != 0) + (xb != 0) + (xc != 0)):
            for d in range(total.size):
                total[d] += xa * ua[d]
            xa, xb, xc, ua, ub = xb, xc, 0.0, ub, uc


@step
def _add_four(
    x: tuple[float, ...], u: tuple[Floats, ...], is_new: bool, start: float, total: Floats
) -> None:
    for d in range(total.size):
        so_far = start if is_new else total[d]
        total[d] = so_far + x[0] * u[0][d] + x[1] * u[1][d] + x[2] * u[2][d] + x[3] * u[3][d]


@kernel
def transpose_levels(values: Floats, chains: Ints, draws: Ints, levels: Ints, out: Floats) -> None:
    """out[k, e, d] = values[chains[d], draws[d], e, levels[k]], a tile of draws at a time."""
    for e in range(values.shape[2]):
        for first in range(0, draws.size, _TILE):
            for k in range(levels.size):
                for d in range(first, min(first + _TILE, draws.size)):
                    out[k, e, d] = values[chains[d], draws[d], e, levels[k]]
