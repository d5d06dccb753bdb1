"""Symbolic sparse factorisation: a graph in, a flat program for `cholesky` out.

Each stage eliminates, at once, nodes that have fewer neighbours than any neighbour has. For nested
factors that takes the leaves first and creates no fill; otherwise it is minimum degree. Eliminating
a node gives one *link* to each neighbour, and one *update* for each pair of different links.
Related levels fill in until that is too much to store, and the rest are left to `fronts`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poolwise.mcmc.kernels.factors import LINK, STAGE, UPDATE, Fronts
from poolwise.mcmc.planning.fronts import Tail
from poolwise.runtime.arrays import Ints, distinct

_STREAMS = 8
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_NO_FRONTS = Tail().program(0, 0)


@dataclass(frozen=True)
class Elimination:
    """Links and updates refer to nodes by their place in `order`.

    A matrix entry is a node's place, for the diagonal, or the number of nodes plus a link's index.
    """

    order: Ints
    stages: NDArray[Any]
    links: NDArray[Any]
    updates: NDArray[Any]
    fronts: Fronts
    work: int  # the steps of one factorisation


def _ends(edges: Ints, nodes: int) -> tuple[Ints, Ints]:
    """`np.divmod`, which unlike a division is not vectorised."""
    first = edges // nodes
    return first, edges - first * nodes


def _interleaved(count: int) -> Ints:
    """An order that takes turns between far-apart runs, so that no sum waits for the one before."""
    length = -(-count // _STREAMS)
    order = np.arange(length * _STREAMS).reshape(_STREAMS, length).T.ravel()
    return order[order < count]


def _pairs_within_runs(sources: Ints) -> tuple[Ints, Ints]:
    """All (i, j) with i > j and the same source, for sorted sources."""
    index = np.arange(sources.size)
    starts = index.copy()
    starts[1:][sources[1:] == sources[:-1]] = 0
    np.maximum.accumulate(starts, out=starts)
    counts = index - starts
    left = np.repeat(index, counts)
    return left, np.arange(left.size) - np.repeat(np.cumsum(counts) - counts - starts, counts)


def eliminate(
    turns: Ints, edges: Ints, most_steps: float, most_degree: float = np.inf
) -> Elimination | None:
    """Plan the factorisation, or give up past a budget. An edge i < j is the key i * nodes + j.

    Of two neighbours with the same degree, the one with the earlier of the `turns` goes first.
    The stages end once every node has more neighbours than `most_degree`.
    """
    nodes = turns.size
    waiting = np.arange(nodes)
    # Remaining ties are broken by a scramble, so that a path is not eaten end first.
    tie_break = turns + np.modf(waiting * _GOLDEN_RATIO)[0]
    tie_break /= turns.max(initial=0) + 1
    by_stage: list[list[Ints]] = [[np.zeros(0, np.int64)] for _ in range(5)]
    order, sources, targets, lefts, rights = by_stage
    ends = [(0, 0, 0)]
    edges, tail = distinct(edges), Tail()
    while waiting.size:
        done_nodes, done_links, done_updates = ends[-1]
        low, high = _ends(edges, nodes)
        degree = np.bincount(low, minlength=nodes) + np.bincount(high, minlength=nodes)
        if (least := degree[waiting].min()) > most_degree:
            spare = most_steps - done_links - done_updates
            if (found := Tail.of(waiting, low, high, spare)) is None:
                return None
            tail = found
            break
        chosen = np.zeros(nodes, bool)
        chosen[waiting] = degree[waiting] <= 2 * least + 2
        rank = degree + tie_break
        chosen[np.where(rank[low] > rank[high], low, high)] = False
        taken = np.flatnonzero(chosen)
        steps = int(degree[taken] @ (degree[taken] + 1)) // 2
        if done_links + done_updates + max(steps, edges.size) > most_steps:
            return None

        from_low, from_high = chosen[low], chosen[high]
        keys = np.concatenate([edges[from_low], high[from_high] * nodes + low[from_high]])
        source, target = _ends(np.sort(keys), nodes)
        left, right = _pairs_within_runs(source)
        fill = target[right] * nodes + target[left]
        edges = distinct(np.concatenate([edges[~(from_low | from_high)], fill]))
        waiting = waiting[~chosen[waiting]]

        link_order, update_order = _interleaved(source.size), _interleaved(left.size)
        link_index = np.empty_like(link_order)
        link_index[link_order] = done_links + np.arange(source.size)
        order.append(taken)
        sources.append(source[link_order])
        targets.append(target[link_order])
        lefts.append(link_index[left[update_order]])
        rights.append(link_index[right[update_order]])
        ends.append(
            (done_nodes + order[-1].size, done_links + source.size, done_updates + left.size)
        )

    sequence = np.concatenate([*order, tail.order])
    place = np.empty_like(sequence)
    place[sequence] = np.arange(nodes)
    staged_nodes, staged_links, staged_updates = ends[-1]
    tail_sources, tail_targets = tail.links()
    links = np.empty(staged_links + tail_sources.size, LINK)
    links["source"] = place[np.concatenate([*sources, tail_sources])]
    links["target"] = place[np.concatenate([*targets, tail_targets])]
    program = _address_updates(nodes, links, np.concatenate(lefts), np.concatenate(rights))
    stages = np.array(ends[1:] or ends, STAGE)
    fronts = tail.program(staged_nodes, nodes + staged_links) if tail.rows else _NO_FRONTS
    work = staged_links + staged_updates + tail.steps
    return Elimination(sequence, stages, links, program, fronts, work)


def _address_updates(nodes: int, links: NDArray[Any], left: Ints, right: Ints) -> NDArray[Any]:
    """Each update lands on the entry that joins the targets of its two links."""
    first, second = links["target"][left].astype(np.int64), links["target"][right].astype(np.int64)
    updates = np.empty(left.size, UPDATE)
    updates["left"], updates["right"] = left, right
    if left.size:
        keys = links["source"].astype(np.int64) * nodes + links["target"]
        wanted = np.minimum(first, second) * nodes + np.maximum(first, second)
        by_key = np.argsort(keys)
        updates["entry"] = nodes + by_key[np.searchsorted(keys[by_key], wanted)]
    return updates
