"""Planning the part of a factorisation that fills in, as dense fronts (Duff and Reid 1983).

Nothing is stored for each update, so the memory is that of the factor.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import sparse

from poolwise.mcmc.kernels.factors import FRONT, FRONT_ROW, Fronts
from poolwise.mcmc.kernels.fronts import DEPTH
from poolwise.runtime.arrays import Ints, distinct

# Against one update of a stage: a product in a tile, a link with its solves, and a row's overhead.
_PRODUCT, _LINK, _ROW = 0.06, 4.0, 12.0


@dataclass
class _Front:
    own: list[int]
    border: Ints  # the later nodes that they are linked to

    @property
    def steps(self) -> float:
        return _steps(len(self.own), self.border.size)


def _steps(width: int, border: int) -> float:
    height = width + border
    products, links = (height**3 - border**3) / 6, (height**2 - border**2) / 2
    subtractions = border**2 / 2 + products / DEPTH
    return _PRODUCT * products + _LINK * links + subtractions + _ROW * height


@dataclass(frozen=True)
class Tail:
    """The nodes that the stages leave. Each front has a run of them, counted along `order`."""

    order: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    rows: list[Ints] = field(default_factory=list)  # of each front, ascending
    widths: list[int] = field(default_factory=list)
    steps: int = 0

    @classmethod
    def of(cls, nodes: Ints, low: Ints, high: Ints, most_steps: float) -> Self | None:
        """For these nodes, ascending, and the edges among them; or None past a budget."""
        ends = np.searchsorted(nodes, low), np.searchsorted(nodes, high)
        graph: Any = sparse.csr_array((np.ones(low.size), ends), (nodes.size, nodes.size))
        graph += graph.T
        order = _least_degree_first(graph)
        fronts = _fronts(sparse.triu(graph[order][:, order], 1, "csr"), most_steps)
        if fronts is None:
            return None
        sequence = np.concatenate([front.own for front in fronts])
        place = np.argsort(sequence)
        rows = [np.sort(place[np.append(front.own, front.border)]) for front in fronts]
        widths, steps = [len(front.own) for front in fronts], sum(x.steps for x in fronts)
        return cls(nodes[order[sequence]], rows, widths, int(steps))

    def links(self) -> tuple[Ints, Ints]:
        """Sources and targets, column by column."""
        columns = [own[j + 1 :] for own, width in self._each() for j in range(width)]
        sources = self.order.repeat([own.size for own in columns])
        return sources, self.order[np.concatenate([self.order[:0], *columns])]

    def _each(self) -> Any:
        return zip(self.rows, self.widths, strict=True)

    def program(self, first_node: int, first_entry: int) -> Fronts:
        """With the place of its first node, and the matrix entry of its first link."""
        size, heights = self.order.size, np.array([own.size for own in self.rows], np.int64)
        shapes = np.column_stack([heights.cumsum() - heights, heights, self.widths])
        nodes = np.concatenate([self.order[:0], *self.rows])
        front, home = (np.arange(heights.size).repeat(own) for own in (heights, self.widths))
        within = np.arange(size) - np.searchsorted(home, home)
        lengths = heights[home] - within - 1
        columns = first_entry + lengths.cumsum() - lengths - within - 1
        # Rows that are nodes of one front share a list: where they and all later rows are in that.
        opens = np.diff(front * size + home[nodes], prepend=-1) != 0
        starts, piece = np.flatnonzero(opens), opens.cumsum() - 1
        counts = heights.cumsum()[front[starts]] - starts
        shifts = counts.cumsum() - counts - starts
        listed = nodes[np.arange(counts.sum()) - shifts.repeat(counts)]
        targets = home[nodes[starts]].repeat(counts)
        places = np.searchsorted(front * size + nodes, targets * size + listed) - shapes[targets, 0]
        rows = [first_node + nodes, columns[nodes], shifts[piece] + np.arange(nodes.size)]
        return Fronts(
            shapes.astype(np.int64).view(FRONT).ravel(),
            np.column_stack(rows).view(FRONT_ROW).ravel(),
            places.astype(np.uint32),
        )


def _least_degree_first(graph: Any) -> Ints:
    """SuperLU's multiple minimum degree. An incomplete factor gives it at little cost."""
    from scipy.sparse.linalg import spilu

    dominant = sparse.csc_array(graph + sparse.diags_array(2.0 * graph.sum(axis=0) + 1))
    options = {"SymmetricMode": True}
    found = spilu(dominant, drop_tol=1.0, permc_spec="MMD_AT_PLUS_A", options=options)
    return np.argsort(found.perm_c)


def _fronts(later: Any, most_steps: float) -> list[_Front] | None:
    """A node's front takes in a child's where zeros cost less than another pass over the border."""
    children: list[list[_Front]] = [[] for _ in range(later.shape[0])]
    closed, steps = [], 0.0
    for node, below in enumerate(children):
        own = later.indices[later.indptr[node] : later.indptr[node + 1]]
        front = _Front([node], distinct(np.concatenate([own, *(x.border[1:] for x in below)])))
        steps += front.steps
        for child in sorted(below, key=lambda x: -x.border.size):
            merged = _steps(len(child.own) + len(front.own), front.border.size)
            if (added := merged - child.steps - front.steps) <= 0:
                front.own += child.own
                steps += added
            else:
                closed.append(child)
        below.clear()
        (children[front.border[0]] if front.border.size else closed).append(front)
        if steps > most_steps:
            return None
    closed.sort(key=lambda front: front.own[0])
    return [_Front(sorted(front.own), front.border) for front in closed]
