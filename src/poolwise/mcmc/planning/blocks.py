"""Which coefficients are integrated out together.

A block takes in every grouping term that it can without much fill, which the data decide: nested
factors cause none, almost nested ones little. Crossed factors make several blocks, updated in turn,
each with beta as its trunk (collapsed Gibbs: Papaspiliopoulos, Roberts and Zanella 2020).
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from poolwise.jit.lanes import LANES
from poolwise.mcmc.kernels.state import LINK, SPAN, Sparsity
from poolwise.mcmc.planning.elimination import Elimination, eliminate
from poolwise.mcmc.planning.layout import Component, Layout
from poolwise.mcmc.planning.trunk import choose_trunk
from poolwise.runtime.arrays import Floats, Ints, distinct

# A block may take this many times the updates of nested factors of the same sizes, plus a few.
SMALL_FILL = 8
_FREE_UPDATES = 2000


@dataclass(frozen=True)
class BlockPlan:
    """A block's structure, which no surrogate changes."""

    components: tuple[Component, ...]
    nodes: Ints  # coefficients, in the order of elimination
    trunk: Ints
    sparsity: Sparsity
    hypers: tuple[int, ...]  # those that move with the block integrated out

    @property
    def panel_rows(self) -> int:
        """One for each node and each of the trunk, which is filled up to whole panels."""
        return self.nodes.size + -(-self.trunk.size // LANES) * LANES

    def in_panels(self, columns: Floats) -> Floats:
        """From (trunk column, row) to (panel, entry). The last rows must be the trunk's."""
        width, rows = columns.shape
        spare = -width % LANES
        filled = np.zeros((width + spare, rows + spare))
        filled[:width, :rows] = columns
        panels = filled.reshape(len(filled) // LANES, LANES, rows + spare).transpose(0, 2, 1)
        return panels.reshape(len(panels), LANES * (rows + spare))


class Planner:
    """Plans the blocks of one model."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._terms = layout.model.latents
        self._codes = [layout.model.codes(place) for place in range(len(self._terms))]
        self._cells: dict[tuple[int, int], Ints] = {}

    def plan(self, fill: float = SMALL_FILL) -> list[BlockPlan]:
        """Blocks that cover every coefficient. They may overlap: `a:b` joins `a` and `b`."""
        finest_first = sorted(range(len(self._terms)), key=lambda t: -len(self._terms[t].levels))
        blocks: list[BlockPlan] = []
        covered: set[int] = set()
        for seed in finest_first:
            if seed not in covered:
                members, elimination = self._grow(seed, finest_first, fill)
                covered.update(members)
                blocks.append(self._block(members, elimination, blocks))
        if not any(block.trunk.size == self._layout.fixed for block in blocks):
            blocks.append(self._block([], self._eliminate_alone([]), blocks))
        return blocks

    def _grow(self, seed: int, candidates: list[int], fill: float) -> tuple[list[int], Elimination]:
        members, found = [seed], None
        for term in candidates:
            if term != seed and (larger := self._eliminate(sorted([*members, term]), fill)):
                members, found = sorted([*members, term]), larger
        return members, found or self._eliminate_alone(members)

    def _eliminate_alone(self, members: list[int]) -> Elimination:
        elimination = self._eliminate(members, np.inf)
        assert elimination is not None
        return elimination

    def _shared_cells(self, first: int, second: int) -> Ints:
        """The pairs of levels that some row has."""
        if (first, second) not in self._cells:
            levels = len(self._terms[second].levels)
            keys = self._codes[first].astype(np.int64) * levels + self._codes[second]
            self._cells[first, second] = distinct(keys)
        return self._cells[first, second]

    def _eliminate(self, members: list[int], fill: float) -> Elimination | None:
        # For each term, its nodes as an (effect, level) array.
        grids, nodes = {}, 0
        for term in members:
            shape = (len(self._terms[term].effects), len(self._terms[term].levels))
            grids[term] = nodes + np.arange(shape[0] * shape[1]).reshape(shape)
            nodes += grids[term].size
        budget = fill * (_updates_if_nested([grid.shape for grid in grids.values()]) + 1)
        budget += _FREE_UPDATES
        edges = [np.zeros(0, np.int64)]
        for grid in grids.values():
            edges += [grid[i] * nodes + grid[j] for i, j in combinations(range(len(grid)), 2)]
        for first, second in combinations(members, 2):
            cells = self._shared_cells(first, second)
            if cells.size * len(grids[first]) * len(grids[second]) > budget:
                return None
            one, other = np.divmod(cells, grids[second].shape[1])
            edges.append((grids[first][:, None, one] * nodes + grids[second][:, other]).ravel())
        # Every level takes its effects in the same order, which keeps runs of nodes together.
        turns = [np.arange(len(grid)).repeat(grid.shape[1]) for grid in grids.values()]
        return eliminate(np.concatenate([edges[0], *turns]), np.concatenate(edges), budget)

    def _block(
        self, members: list[int], elimination: Elimination, earlier: list[BlockPlan]
    ) -> BlockPlan:
        layout, model = self._layout, self._layout.model
        components = tuple(
            component for component in layout.components if component.place in members
        )
        spans = [
            np.arange(component.first, component.coefficients.stop) for component in components
        ]
        nodes = np.concatenate([np.zeros(0, np.int64), *spans])[elimination.order]
        trunk = choose_trunk(model, members)
        hypers = [hyper for component in components for hyper in component.hypers]
        hypers += [
            layout.hyper_of[x] for x, own in layout.smooths.items() if np.isin(own, trunk).all()
        ]
        for hyper, weights in zip(layout.anchor_hypers, layout.anchors.values(), strict=True):
            if np.isin(np.flatnonzero(weights), trunk).all():
                hypers.append(hyper)
        hypers += layout.family_hypers
        if not layout.totals.keys() <= {component.first for component in components}:
            # Sigma is then part of a covariance that this block does not see.
            hypers = [hyper for hyper in hypers if hyper not in layout.sigma_hypers]
        # Each hyper moves once, in the finest block that can take it.
        taken = {hyper for block in earlier for hyper in block.hypers}
        own = tuple(hyper for hyper in hypers if hyper not in taken and not layout.is_held[hyper])
        return BlockPlan(components, nodes, trunk, _sparsity(components, nodes, elimination), own)


def _sparsity(components: tuple[Component, ...], nodes: Ints, elimination: Elimination) -> Sparsity:
    links = elimination.links
    rows = np.concatenate([nodes, nodes[links["source"]]])
    columns = np.concatenate([nodes, nodes[links["target"]]])
    slots = _precision_slots(components, rows, columns)
    own, between = slots[: nodes.size], np.flatnonzero(slots[nodes.size :]) + nodes.size
    opens = np.ones(nodes.size + 1, bool)
    opens[1:-1] = (nodes[1:] != nodes[:-1] + 1) | (own[1:] != own[:-1])
    bounds = np.flatnonzero(opens)
    places = bounds[:-1]
    spans = np.column_stack([places, nodes[places], bounds[1:] - places, own[places]])
    correlated = np.column_stack([slots[between], between]).astype(np.uint32)
    return Sparsity(
        nodes=nodes.size,
        stages=elimination.stages,
        links=links,
        updates=elimination.updates,
        spans=spans.view(SPAN).ravel(),
        correlated=correlated.view(LINK).ravel(),
    )


def _updates_if_nested(shapes: list[tuple[int, ...]]) -> int:
    total = depth = 0
    for effects, levels in sorted(shapes, key=lambda shape: shape[1]):
        total += levels * sum(above * (above + 1) // 2 for above in range(depth, depth + effects))
        depth += effects
    return total


def _precision_slots(components: tuple[Component, ...], rows: Ints, columns: Ints) -> Ints:
    """Where the prior precision between each pair of coefficients is kept; slot 0 holds zero."""
    slots = np.zeros(rows.size, np.uint32)
    for component in components:
        i, level = np.divmod(rows - component.first, component.levels)
        j, other_level = np.divmod(columns - component.first, component.levels)
        inside = (
            (level == other_level) & (np.minimum(i, j) >= 0) & (np.maximum(i, j) < component.size)
        )
        slots[inside] = (component.first_slot + i * component.size + j)[inside]
    return slots
