"""The part of a sparse factorisation that has filled in, by dense products.

A front is a run of nodes that share their later neighbours. Its rows are those nodes and then
those neighbours. With its columns of L as C (row, column), it takes C C' from the later columns.
C is held `DEPTH` columns at a time, as `factor.strips`: (row // LANES, column, row % LANES).
"""

import math

from poolwise.jit.compile import elementwise, step
from poolwise.jit.lanes import LANES, load, store, zeros
from poolwise.jit.structs import onward, part
from poolwise.jit.vectormath import lesser
from poolwise.mcmc.kernels.factors import Cholesky, Fronts, Rows, Sparsity
from poolwise.mcmc.kernels.vectors import add
from poolwise.runtime.arrays import Floats

DEPTH = 64
_TILE = 2 * LANES  # rows


@elementwise
def _in_strips(row: int, depth: int) -> int:
    lane = row & (LANES - 1)
    return (row - lane) * depth + lane


@step
def _multiply(factor: Cholesky, first: int, height: int, depth: int, filled: int) -> None:
    """sums[k, i] = C[first + k] C[i]', for four k and i from `first` on, over `filled` columns."""
    strips, sums = factor.strips, factor.sums
    w, x = onward(strips, _in_strips(first, depth)), onward(strips, _in_strips(first + 1, depth))
    y = onward(strips, _in_strips(first + 2, depth))
    z = onward(strips, _in_strips(first + 3, depth))
    for row in range(first & -LANES, height, _TILE):
        upper, lower = onward(strips, row * depth), onward(strips, (row + LANES) * depth)
        a = b = c = d = e = f = g = h = zeros()
        for column in range(filled):
            at = LANES * column
            above, below = load(upper, at), load(lower, at)
            a, b = a + w[at] * above, b + w[at] * below
            c, d = c + x[at] * above, d + x[at] * below
            e, f = e + y[at] * above, f + y[at] * below
            g, h = g + z[at] * above, h + z[at] * below
        _store_tile(sums[0], row, a, b)
        _store_tile(sums[1], row, c, d)
        _store_tile(sums[2], row, e, f)
        _store_tile(sums[3], row, g, h)


@elementwise
def _store_tile(into: Floats, row: int, above: object, below: object) -> None:
    store(into, row, above)
    store(into, row + LANES, below)


@step
def _subtract(fronts: Fronts, matrix: Floats, rows: Rows, sums: Floats) -> None:
    """Take the sums from the column of the first of these rows."""
    own, count = rows[0], rows.size - 1
    matrix[own.node] -= sums[0]
    places, below = part(fronts.places, own.place, rows.size), onward(sums, 1)
    column = onward(matrix, own.column)
    if places[count] - places[0] == count:
        add(part(column, places[0] + 1, count), -1.0, below)
    else:
        places = onward(places, 1)
        for i in range(count):
            column[places[i]] -= below[i]


@step
def _finish_columns(
    factor: Cholesky, rows: Rows, first: int, last: int, depth: int, filled: int
) -> None:
    """Eliminate a few of a front's own nodes, and put their columns in the strips."""
    matrix, strips = factor.matrix, factor.strips
    nodes = matrix.size - factor.multipliers.size
    for j in range(first, last):
        start = rows[j].column + j + 1
        values = part(matrix, start, rows.size - j - 1)
        multipliers = onward(factor.multipliers, start - nodes)
        inverse = factor.inverses[rows[j].node] = 1 / matrix[rows[j].node]
        root, column = math.sqrt(inverse), onward(strips, LANES * (filled + j - first))
        for i in range(values.size):
            multipliers[i] = inverse * values[i]
        for i in range(values.size):
            column[_in_strips(j + 1 + i, depth)] = root * values[i]
        for k in range(j + 1, last):
            multiplier, later = multipliers[k - j - 1], onward(values, k - j)
            matrix[rows[k].node] -= multiplier * values[k - j - 1]
            add(part(matrix, rows[k].column + k + 1, later.size), -multiplier, later)


@step
def eliminate_fronts(sparsity: Sparsity, factor: Cholesky) -> None:
    """It leaves the links, multipliers and inverses as the stages leave theirs."""
    fronts = sparsity.fronts
    for index in range(fronts.shapes.size):
        shape = fronts.shapes[index]
        rows = part(fronts.rows, shape.first, shape.height)
        for start in range(0, shape.width, DEPTH):
            depth = lesser(DEPTH, shape.width - start)
            first, end = start, start + depth
            while first < rows.size:
                last = lesser(first + LANES, end if first < end else rows.size)
                if first > start:
                    _multiply(factor, first, rows.size, depth, lesser(first - start, depth))
                    for j in range(first, last):
                        sums = onward(factor.sums[j - first], j)
                        _subtract(fronts, factor.matrix, onward(rows, j), sums)
                if first < end:
                    _finish_columns(factor, rows, first, last, depth, first - start)
                first = last
