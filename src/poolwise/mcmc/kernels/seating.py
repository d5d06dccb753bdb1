"""Choosing which of a wide horseshoe's coefficients a block's trunk has in this sweep.

They are those with the largest local scales, which no block moves. The rest are so small that
nothing is lost by holding them while the hypers and the group effects move.
"""

from poolwise.jit.compile import step
from poolwise.jit.lanes import LANES
from poolwise.jit.structs import part
from poolwise.mcmc.kernels.active import COLUMN
from poolwise.mcmc.kernels.cholesky import entry
from poolwise.mcmc.kernels.state import NONE, Block, Sampler, Shoe, Shrinkage
from poolwise.mcmc.kernels.vectors import assign, clear
from poolwise.runtime.arrays import Ints


@step
def _choose(s: Sampler, h: Shrinkage, shoe: Shoe, places: Ints) -> None:
    """Mark as many of its columns in `places` as were marked before."""
    seats = 0
    for i in range(shoe.columns.size):
        seats += places[shoe.columns[i]] != NONE
        places[shoe.columns[i]] = NONE
    sizes, least = part(h.vectors[COLUMN], 0, seats), 0
    for i in range(shoe.columns.size if seats else 0):
        j, information = shoe.columns[i], 0.0
        for k in range(len(s.grams)):
            information += s.grams[k].dense[j, j]
        size = s.chain.local_scales[j] ** 2 * information / h.squares[j]
        if i < seats or size > sizes[least]:
            seat = i if i < seats else least
            h.chosen[seat], sizes[seat] = j, size
            for other in range(seats if i >= seats - 1 else 0):
                least = other if sizes[other] < sizes[least] else least
    for seat in range(seats):
        places[h.chosen[seat]] = 0


@step
def _fill_panels(s: Sampler, h: Shrinkage, block: Block) -> None:
    trunk, nodes, spans = block.subset.trunk, block.sparsity.nodes, block.sparsity.spans
    for k in range(len(block.steady)):
        clear(block.steady[k])
    for column in range(trunk.size):
        for k in range(len(s.grams)):
            row, panels = s.grams[k].dense[trunk[column]], block.panels[k]
            for at in range(spans.size):
                for i in range(spans[at].size):
                    panels[entry(block, spans[at].place + i, column)] = row[
                        spans[at].coefficient + i
                    ]
            for i in range(trunk.size):
                panels[entry(block, nodes + i, column)] = row[trunk[i]]
        steady = block.steady[column // LANES]
        for k in range(len(h.ties)):
            pull = s.chain.prior_precisions[k] * h.ties[k, trunk[column]]
            for i in range(trunk.size if pull and s.priors.linear[k].is_steady else 0):
                steady[LANES * i + column % LANES] += pull * h.ties[k, trunk[i]]
    assign(s.work.factors[block.number].panels, 1.0, block.panels[0])


@step
def reseat(s: Sampler, h: Shrinkage, block: Block) -> None:
    """Rewrite the trunk, and all that depends on it, in this chain's own copy of the block."""
    subset, seat = block.subset, 0
    for k in range(len(h.shoes)):
        _choose(s, h, h.shoes[k], subset.places)
    for j in range(subset.places.size):
        if subset.places[j] != NONE:
            subset.trunk[seat], subset.places[j], seat = j, seat, seat + 1
    for k in range(len(subset.terms)):
        terms, seat = subset.terms[k], 0
        for j in range(len(terms.fixed)):
            if subset.places[terms.first + j] != NONE:
                terms.trunk[seat], seat = j, seat + 1
    _fill_panels(s, h, block)
