"""A block's precision matrix A = L L', and solves with L.

The group effects are the nodes of a sparse part, factored by the program in a `Sparsity`. The
trunk's columns are dense. They are held in panels of `LANES` columns, with one row for each node
and then for each of the trunk, so that a node's row is one operand.

Under constraints C' x = 0, the solves also project the noise off the columns of inverse(L) C.
"""

import math

from poolwise.jit.compile import elementwise, step
from poolwise.jit.lanes import LANES, lane, load, store, total, totals, zeros
from poolwise.jit.pointers import call
from poolwise.jit.structs import onward, part
from poolwise.jit.vectormath import lesser, sum_of_logs
from poolwise.mcmc.kernels.factors import Cholesky, Sparsity
from poolwise.mcmc.kernels.fronts import eliminate_fronts
from poolwise.mcmc.kernels.state import Block
from poolwise.mcmc.kernels.vectors import add, assign, clear, dot
from poolwise.runtime.arrays import Floats

_ROWS_IN_CACHE = 256


@elementwise
def entry(block: Block, row: int, column: int) -> int:
    """Where `factor.panels` has this row of this column of the trunk."""
    within = column & (LANES - 1)
    return (column - within) * block.panel_rows + row * LANES + within


@step
def _eliminate_nodes(sparsity: Sparsity, factor: Cholesky) -> None:
    matrix, multipliers, inverses = factor.matrix, factor.multipliers, factor.inverses
    linked = onward(matrix, sparsity.nodes)
    node = link = update = 0
    for k in range(sparsity.stages.size):
        stage = sparsity.stages[k]
        pivots, own = part(matrix, node, stage.nodes - node), onward(inverses, node)
        for i in range(pivots.size):
            own[i] = 1 / pivots[i]
        links = part(sparsity.links, link, stage.links - link)
        values, own = onward(linked, link), onward(multipliers, link)
        for i in range(links.size):
            multiplier = own[i] = values[i] * inverses[links[i].source]
            matrix[links[i].target] -= multiplier * values[i]
        updates = part(sparsity.updates, update, stage.updates - update)
        for i in range(updates.size):
            one = updates[i]
            matrix[one.entry] -= multipliers[one.left] * linked[one.right]
        node, link, update = stage.nodes, stage.links, stage.updates


@step
def _subtract_rows(block: Block, factor: Cholesky, column: int, first: int, last: int) -> None:
    """Eliminate some rows from the trunk's rows `column` to `column + LANES`."""
    left = onward(factor.panels, entry(block, first, column))
    inverses = part(factor.inverses, first, last - first)
    for other in range(column, block.subset.trunk.size, LANES):
        right = onward(factor.panels, entry(block, first, other))
        tile = onward(factor.panels, entry(block, block.sparsity.nodes + column, other))
        a, b, c, d = load(tile, 0), load(tile, LANES), load(tile, 2 * LANES), load(tile, 3 * LANES)
        for i in range(inverses.size):
            scaled, row = inverses[i] * load(right, LANES * i), onward(left, LANES * i)
            a, b = a - row[0] * scaled, b - row[1] * scaled
            c, d = c - row[2] * scaled, d - row[3] * scaled
        store(tile, 0, a)
        store(tile, LANES, b)
        store(tile, 2 * LANES, c)
        store(tile, 3 * LANES, d)


@step
def _eliminate_trunk(block: Block, factor: Cholesky) -> None:
    """Each row keeps only what lies right of the diagonal."""
    nodes, width, panels = block.sparsity.nodes, block.subset.trunk.size, factor.panels
    for i in range(width):
        column = i - (i & (LANES - 1))
        if i == column:
            _subtract_rows(block, factor, column, nodes, nodes + i)
        inverse = factor.inverses[nodes + i] = 1 / panels[entry(block, nodes + i, i)]
        clear(part(panels, entry(block, nodes + i, column), i + 1 - column))
        for below in range(1, column + LANES - i):
            multiplier = inverse * panels[entry(block, nodes + i, i) + below]
            for other in range(column, width, LANES):
                row = onward(panels, entry(block, nodes + i, other))
                store(row, LANES * below, load(row, LANES * below) - multiplier * load(row, 0))


@step
def factorise(block: Block, factor: Cholesky, scale: float) -> None:
    """Factor A / scale in place. `log_roots` ends as NaN if A is not positive definite.

    The rows of the first stage's nodes stay as they are in the panels.
    """
    nodes, links, multipliers = block.sparsity.nodes, block.sparsity.links, factor.multipliers
    _eliminate_nodes(block.sparsity, factor)
    eliminate_fronts(block.sparsity, factor)
    for column in range(0, block.subset.trunk.size, LANES):
        panel = onward(factor.panels, entry(block, 0, column))
        for i in range(links.size):
            source, target = LANES * links[i].source, LANES * links[i].target
            store(panel, target, load(panel, target) - multipliers[i] * load(panel, source))
    for first in range(0, nodes, _ROWS_IN_CACHE):
        last = lesser(first + _ROWS_IN_CACHE, nodes)
        for column in range(0, block.subset.trunk.size, LANES):
            _subtract_rows(block, factor, column, first, last)
    _eliminate_trunk(block, factor)
    unscale = 1 / scale
    for i in range(block.size):
        factor.roots[i] = math.sqrt(unscale * factor.inverses[i])
    factor.log_roots[0] = sum_of_logs(part(factor.roots, 0, block.size))
    for k in range(len(factor.barred)):
        clear(factor.barred[k])
    for k in range(len(factor.barred)):
        direction = part(factor.barred[k], 0, block.size)
        assign(part(direction, 0, nodes), 1.0, block.constraints[k])
        _solve(block, factor, factor.barred[k])
        project(block, factor, direction, k)
        length = math.sqrt(dot(direction, direction))
        assign(direction, 1 / length, direction)
        factor.log_roots[0] -= math.log(length)


@step
def project(block: Block, factor: Cholesky, vector: Floats, count: int) -> None:
    """Remove its part along the first few of the barred directions."""
    own = part(vector, 0, block.size)
    for k in range(count):
        add(own, -dot(own, factor.barred[k]), factor.barred[k])


@step
def whiten(block: Block, factor: Cholesky, vector: Floats) -> None:
    """vector = inverse(L) vector. It needs `LANES` spare entries."""
    if len(block.spectra):
        call(block.spectra[0].whiten, (block.spectra[0], factor, vector))
        return
    _solve(block, factor, vector)
    project(block, factor, vector, len(factor.barred))


@step
def _solve(block: Block, factor: Cholesky, vector: Floats) -> None:
    nodes, links, inverses = block.sparsity.nodes, block.sparsity.links, factor.inverses
    for i in range(links.size):
        vector[links[i].target] -= factor.multipliers[i] * vector[links[i].source]
    for own in range(nodes, block.size, LANES):
        panel = onward(factor.panels, entry(block, 0, own - nodes))
        a = b = c = d = zeros()  # four sums, so that none waits
        whole = own - (own & (LANES - 1))
        for i in range(0, whole, LANES):
            scaled, rows = load(inverses, i) * load(vector, i), onward(panel, LANES * i)
            a, b = a + lane(scaled, 0) * load(rows, 0), b + lane(scaled, 1) * load(rows, LANES)
            c = c + lane(scaled, 2) * load(rows, 2 * LANES)
            d = d + lane(scaled, 3) * load(rows, 3 * LANES)
        store(vector, own, load(vector, own) - ((a + b) + (c + d)))
        for i in range(whole, lesser(own + LANES, block.size)):
            taken = (inverses[i] * vector[i]) * load(panel, LANES * i)
            store(vector, own, load(vector, own) - taken)
    for i in range(block.size):
        vector[i] *= factor.roots[i]


@step
def unwhiten(block: Block, factor: Cholesky, vector: Floats) -> None:
    """vector = inverse(L') vector, which turns white noise into noise of covariance inverse(A)."""
    if len(block.spectra):
        call(block.spectra[0].unwhiten, (block.spectra[0], factor, vector))
        return
    project(block, factor, vector, len(factor.barred))
    nodes, links, inverses = block.sparsity.nodes, block.sparsity.links, factor.inverses
    for i in range(block.size):
        vector[i] *= factor.roots[i]
    store(vector, block.size, zeros())
    for own in range(block.panel_rows - LANES, nodes - 1, -LANES):
        panel = onward(factor.panels, entry(block, 0, own - nodes))
        whole = own - (own & (LANES - 1))
        for i in range(lesser(own + LANES, block.size) - 1, whole - 1, -1):
            vector[i] -= inverses[i] * total(load(vector, own) * load(panel, LANES * i))
        solved = load(vector, own)
        for i in range(0, whole, LANES):
            rows = onward(panel, LANES * i)
            a, b = solved * load(rows, 0), solved * load(rows, LANES)
            c, d = solved * load(rows, 2 * LANES), solved * load(rows, 3 * LANES)
            store(vector, i, load(vector, i) - load(inverses, i) * totals(a, b, c, d))
    for i in range(links.size - 1, -1, -1):
        vector[links[i].source] -= factor.multipliers[i] * vector[links[i].target]
