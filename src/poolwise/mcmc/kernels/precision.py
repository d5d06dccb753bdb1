"""Putting a block's precision matrix together, from the surrogate's part and the prior's."""

from poolwise.jit.compile import step
from poolwise.jit.lanes import LANES
from poolwise.jit.pointers import call
from poolwise.jit.structs import onward, part
from poolwise.mcmc.kernels.cholesky import entry, factorise
from poolwise.mcmc.kernels.state import NONE, Block, Cholesky, Sampler
from poolwise.mcmc.kernels.vectors import add, assign
from poolwise.runtime.arrays import Floats

_MOST_CANCELLATION = 1e14  # leaves two digits


@step
def _sum_strata(into: Floats, scales: Floats, strata: Floats, first: int, last: int) -> None:
    total = part(into, first, last - first)
    assign(total, 1.0, onward(strata[0], first))
    for k in range(1, scales.size):
        add(total, scales[k] / scales[0], onward(strata[k], first))


@step
def _add_prior(s: Sampler, block: Block, factor: Cholesky, share: float) -> None:
    sparsity, places, precisions = block.sparsity, block.subset.places, s.work.precisions
    for k in range(sparsity.spans.size):
        span = sparsity.spans[k]
        diagonal, precision = part(factor.matrix, span.place, span.size), precisions[span.slot]
        for i in range(diagonal.size):
            diagonal[i] += share * precision
    for i in range(sparsity.correlated.size):
        link = sparsity.correlated[i]
        factor.matrix[link.target] += (
            share * precisions[link.source] * s.work.couplings[sparsity.couplings[i]]
        )
    for k in range(block.steady.shape[0]):
        first = entry(block, sparsity.nodes, LANES * k)
        add(part(factor.panels, first, block.steady.shape[1]), share, block.steady[k])
    for k in range(len(s.priors.linear)):
        prior, precision = s.priors.linear[k], share * s.chain.prior_precisions[k]
        for i in range(0 if prior.is_steady else prior.columns.size):
            row = places[prior.columns[i]]
            for j in range(i, 0 if row == NONE else prior.columns.size):
                column = places[prior.columns[j]]
                if column != NONE:
                    at = entry(block, sparsity.nodes + row, column)
                    factor.panels[at] += precision * prior.weights[i] * prior.weights[j]


@step
def refactor(s: Sampler, block: Block) -> None:
    """Factor the block's precision at the hypers last applied."""
    factor, scales = s.work.factors[block.number], s.work.scales
    if len(block.spectra):
        call(block.spectra[0].rescale, (block.spectra[0], factor, scales[0], s.chain))
        return
    _sum_strata(factor.matrix, scales, block.matrices, 0, factor.matrix.size)
    intact = block.sparsity.stages[0].nodes if block.sparsity.nodes and scales.size == 1 else 0
    for column in range(0, block.subset.trunk.size, LANES):
        first, last = entry(block, intact, column), entry(block, block.panel_rows, column)
        _sum_strata(factor.panels, scales, block.panels, first, last)
    _add_prior(s, block, factor, 1 / scales[0])
    factorise(block, factor, scales[0])


@step
def is_lost_in_rounding(s: Sampler, block: Block) -> bool:
    """Whether some pivot is all that is left of a sum with too many more digits."""
    nodes, roots, lost = block.sparsity.nodes, s.work.factors[block.number].roots, 0
    leaves = block.sparsity.stages[0].nodes if nodes else 0
    for k in range(s.work.scales.size):
        most = _MOST_CANCELLATION / s.work.scales[k]
        wholes, own = part(block.matrices[k], leaves, nodes - leaves), onward(roots, leaves)
        for i in range(wholes.size):
            lost += wholes[i] * own[i] * own[i] > most
        for i in range(block.subset.trunk.size):
            root = roots[nodes + i]
            lost += block.panels[k, entry(block, nodes + i, i)] * root * root > most
    return lost > 0
