"""A block's precision matrix A = L L', and solves with L.

The group effects are the nodes of a sparse part, factored by the program in a `Pattern`. The trunk
is a dense border and corner. The border is held one trunk column at a time, so that the costly
products run along all nodes at once.
"""

import math

from poolwise.mcmc.kernels.state import Block, Pattern, Work
from poolwise.mcmc.kernels.vectors import add, dot
from poolwise.runtime.arrays import Floats
from poolwise.runtime.compile import step, view
from poolwise.runtime.structs import onward, part
from poolwise.runtime.vectormath import log


@view
def border_row(block: Block, work: Work, row: int) -> Floats:
    """One trunk column's entries against the nodes."""
    nodes = block.pattern.nodes
    return part(work.matrix, block.pattern.slots.size + row * nodes, nodes)  # type: ignore[no-any-return]


@view
def corner_row(block: Block, work: Work, row: int) -> Floats:
    """One trunk column's entries against the trunk. Only the lower triangle is read."""
    width = block.scope.trunk.size
    start = block.pattern.slots.size + width * (block.pattern.nodes + row)
    return part(work.matrix, start, width)  # type: ignore[no-any-return]


@step
def _eliminate_nodes(pattern: Pattern, work: Work) -> None:
    matrix, multipliers, roots = work.matrix, work.multipliers, work.roots
    linked = part(matrix, pattern.nodes, pattern.links.size)
    node = link = update = 0
    for k in range(pattern.stages.size):
        stage = pattern.stages[k]
        pivots, inverses = part(matrix, node, stage.nodes - node), onward(roots, node)
        for i in range(pivots.size):
            inverses[i] = 1 / pivots[i]
        for i in range(link, stage.links):
            multipliers[i] = linked[i] * roots[pattern.links[i].source]
        for i in range(update, stage.updates):
            one = pattern.updates[i]
            matrix[one.entry] -= multipliers[one.left] * linked[one.right]
        node, link, update = stage.nodes, stage.links, stage.updates
    for i in range(pattern.nodes):
        roots[i] = math.sqrt(roots[i])


@step
def _whiten_nodes(pattern: Pattern, work: Work, vector: Floats) -> None:
    links, multipliers, roots = pattern.links, work.multipliers, work.roots
    for i in range(links.size):
        vector[links[i].target] -= multipliers[i] * vector[links[i].source]
    for i in range(pattern.nodes):
        vector[i] *= roots[i]


@step
def factor(block: Block, work: Work) -> float:
    """Factor `work.matrix` in place. Returns -log det L, or NaN if A is not positive definite."""
    pattern, roots = block.pattern, work.roots
    _eliminate_nodes(pattern, work)
    for i in range(block.scope.trunk.size):
        border, corner = border_row(block, work, i), corner_row(block, work, i)
        _whiten_nodes(pattern, work, border)
        for j in range(i + 1):
            rest = corner[j] - dot(border, border_row(block, work, j))
            rest -= dot(part(corner, 0, j), corner_row(block, work, j))
            if j < i:
                corner[j] = rest * roots[pattern.nodes + j]
            else:
                roots[pattern.nodes + i] = 1 / math.sqrt(rest)
    total = 0.0
    for i in range(block.scope.coefficients.size):
        total += log(roots[i])
    return total if total < math.inf else math.nan


@step
def whiten(block: Block, work: Work, vector: Floats) -> None:
    """vector = inverse(L) vector."""
    nodes = block.pattern.nodes
    _whiten_nodes(block.pattern, work, vector)
    for i in range(block.scope.trunk.size):
        rest = vector[nodes + i] - dot(border_row(block, work, i), vector)
        rest -= dot(part(vector, nodes, i), corner_row(block, work, i))
        vector[nodes + i] = rest * work.roots[nodes + i]


@step
def colour(block: Block, work: Work, vector: Floats) -> None:
    """vector = inverse(L') vector, which turns white noise into noise of covariance inverse(A)."""
    nodes, links = block.pattern.nodes, block.pattern.links
    multipliers, roots = work.multipliers, work.roots
    for i in range(block.scope.trunk.size - 1, -1, -1):
        vector[nodes + i] *= roots[nodes + i]
        add(part(vector, nodes, i), -vector[nodes + i], corner_row(block, work, i))
        add(part(vector, 0, nodes), -vector[nodes + i], border_row(block, work, i))
    for i in range(nodes):
        vector[i] *= roots[i]
    for i in range(links.size - 1, -1, -1):
        vector[links[i].source] -= multipliers[i] * vector[links[i].target]
