"""Which coefficients are integrated out together.

A block takes in every grouping term that it can without much fill, which the data decide: nested
factors cause none, almost nested ones little. Crossed factors make several blocks, updated in turn,
each with beta as its trunk (collapsed Gibbs: Papaspiliopoulos, Roberts and Zanella 2020).
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

import numpy as np

from poolwise.jit.lanes import LANES
from poolwise.mcmc.kernels.factors import LINK, SPAN, Sparsity
from poolwise.mcmc.planning.components import Component
from poolwise.mcmc.planning.elimination import Elimination, eliminate
from poolwise.mcmc.planning.layout import Layout
from poolwise.mcmc.planning.trunk import choose_trunk
from poolwise.runtime.arrays import Floats, Ints, distinct
from poolwise.runtime.errors import InputError

# A block may take this many times the updates of nested factors of the same sizes, plus a few.
SMALL_FILL = 8
_FREE_UPDATES = 2000
_MOST_UPDATES = 2_000_000_000  # for related levels by themselves: a second or two
_STAGED_DEGREE = 12  # beyond it, related levels are quicker to eliminate in fronts


@dataclass(frozen=True)
class BlockPlan:
    """A block's structure, which no surrogate changes."""

    components: tuple[Component, ...]
    nodes: Ints  # coefficients, in the order of elimination
    trunk: Ints
    sparsity: Sparsity
    hypers: tuple[int, ...]  # those that move with the block integrated out
    is_narrowed: bool = False  # a wide horseshoe's columns take turns in the trunk

    @property
    def panel_rows(self) -> int:
        """One for each node and each of the trunk, which is filled up to whole panels."""
        return self.nodes.size + -(-self.trunk.size // LANES) * LANES

    @cached_property
    def constraints(self) -> Floats:
        """(constraint, node): the sets of effects that sum to zero."""
        sets = [
            first + nodes
            for own in self.components
            for nodes in (own.latent.structure.sums_to_zero if own.latent.structure else ())
            for first in own.coefficients[:: own.levels]
        ]
        members = [np.isin(self.nodes, own) for own in sets]
        return np.array(members, np.float64).reshape(len(sets), self.nodes.size)

    def in_panels(self, columns: Floats) -> Floats:
        """From (trunk column, row) to (panel, entry). The last rows must be the trunk's."""
        width, rows = columns.shape
        spare = -width % LANES
        filled = np.zeros((width + spare, rows + spare))
        filled[:width, :rows] = columns
        panels = filled.reshape(len(filled) // LANES, LANES, rows + spare).transpose(0, 2, 1)
        return panels.reshape(len(panels), LANES * (rows + spare))

    def from_panels(self, panels: Floats) -> Floats:
        """The reverse, for the trunk's own rows."""
        columns = panels.reshape(len(panels), -1, LANES).transpose(0, 2, 1)
        return columns.reshape(len(panels) * LANES, -1)[: self.trunk.size, : self.trunk.size]


class Planner:
    """Plans the blocks of one model."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._terms = layout.model.latents
        self._codes = list(map(layout.codes, range(len(self._terms))))
        self._is_plain = [
            x.is_plain and len(own) == 1 for x, own in zip(self._terms, self._codes, strict=True)
        ]
        self._alone: dict[int, Elimination] = {}
        self._too_full: set[tuple[frozenset[int], float]] = set()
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
        for term in (term for term in candidates if term != seed):
            key = frozenset([*members, term]), fill
            if key not in self._too_full and (larger := self._eliminate(sorted(key[0]), fill)):
                members, found = sorted(key[0]), larger
            else:
                self._too_full.add(key)
        return members, found or self._eliminate_alone(members)

    def _eliminate_alone(self, members: list[int]) -> Elimination:
        key = members[0] if members else -1
        if key not in self._alone:
            is_plain = all(self._is_plain[term] for term in members)
            if (found := self._eliminate(members, np.inf if is_plain else 0)) is None:
                raise InputError(
                    f"The levels of {self._terms[key].factor} are too tangled: factorising their "
                    f"relations would take over {_MOST_UPDATES:,} steps. Leave out those that have "
                    "no rows and no descendants, or fit a part of the table."
                )
            self._alone[key] = found
        return self._alone[key]

    def _shared_cells(self, first: int, second: int) -> Ints:
        """The pairs of levels that some row has, or that one latent's prior relates."""
        if (first, second) not in self._cells:
            latent = self._terms[second]
            pairs = list(product(self._codes[first], self._codes[second]))
            if first == second and latent.structure is not None:
                pairs.append(latent.structure.precision.nonzero())
            keys = [one.astype(np.int64) * latent.nodes + other for one, other in pairs]
            self._cells[first, second] = distinct(np.concatenate(keys))
        return self._cells[first, second]

    def _eliminate(self, members: list[int], fill: float) -> Elimination | None:
        # For each term, its nodes as an (effect, level) array.
        grids, nodes = {}, 0
        for term in members:
            shape = (len(self._terms[term].effects), self._terms[term].nodes)
            grids[term] = nodes + np.arange(shape[0] * shape[1]).reshape(shape)
            nodes += grids[term].size
        budget = fill * (_updates_if_nested([grid.shape for grid in grids.values()]) + 1)
        related = [term for term in members if not self._is_plain[term]]
        budget += _FREE_UPDATES if fill else _MOST_UPDATES
        if len(members) > 1:  # these have fill of their own
            budget += sum(2 * self._eliminate_alone([term]).work for term in related)
        edges = [np.zeros(0, np.int64)]
        for grid in grids.values():
            edges += [grid[i] * nodes + grid[j] for i, j in combinations(range(len(grid)), 2)]
        for first, second in (*combinations(members, 2), *zip(related, related, strict=True)):
            cells = self._shared_cells(first, second)
            if cells.size * len(grids[first]) * len(grids[second]) > budget:
                return None
            one, other = np.divmod(cells, grids[second].shape[1])
            lower, higher = grids[first][:, None, one], grids[second][:, other]
            edges.append((lower * nodes + higher)[lower < higher])
        # Every level takes its effects in the same order, which keeps runs of nodes together.
        turns = [np.arange(len(grid)).repeat(grid.shape[1]) for grid in grids.values()]
        degree = _STAGED_DEGREE if related else np.inf
        return eliminate(np.concatenate([edges[0], *turns]), np.concatenate(edges), budget, degree)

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
        hypers = [hyper for component in components for hyper in layout.hypers_of(component)]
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
        return BlockPlan(
            components, nodes, trunk, _sparsity(layout, components, nodes, elimination), own
        )


def _sparsity(
    layout: Layout, components: tuple[Component, ...], nodes: Ints, elimination: Elimination
) -> Sparsity:
    links = elimination.links
    rows = np.concatenate([nodes, nodes[links["source"]]])
    columns = np.concatenate([nodes, nodes[links["target"]]])
    slots, couplings = _prior_entries(layout, components, rows, columns)
    is_run = (np.arange(rows.size) < nodes.size) & (couplings == 0)
    own, between = (slots * is_run)[: nodes.size], np.flatnonzero(slots * ~is_run)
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
        fronts=elimination.fronts,
        spans=spans.view(SPAN).ravel(),
        correlated=correlated.view(LINK).ravel(),
        couplings=couplings[between],
    )


def _updates_if_nested(shapes: list[tuple[int, ...]]) -> int:
    total = depth = 0
    for effects, levels in sorted(shapes, key=lambda shape: shape[1]):
        total += levels * sum(above * (above + 1) // 2 for above in range(depth, depth + effects))
        depth += effects
    return total


def _prior_entries(
    layout: Layout, components: tuple[Component, ...], rows: Ints, columns: Ints
) -> tuple[Ints, Ints]:
    """The prior precision between each pair of coefficients: its slot, or 0, and its coupling."""
    slots, couplings = np.zeros((2, rows.size), np.uint32)
    for component in components:
        i, level = np.divmod(rows - component.first, component.levels)
        j, other = np.divmod(columns - component.first, component.levels)
        inside = (np.minimum(i, j) >= 0) & (np.maximum(i, j) < component.size)
        if (structure := component.latent.structure) is None:
            inside &= level == other
        else:
            places = structure.precision.copy()
            places.data = layout.couplings[1][component.place] + np.arange(places.nnz)
            couplings[inside] = places[level[inside], other[inside]]
            inside &= couplings > 0
        slots[inside] = (component.first_slot + i * component.size + j)[inside]
    return slots, couplings
