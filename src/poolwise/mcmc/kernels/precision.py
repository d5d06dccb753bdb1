"""Putting a block's precision matrix together, from the surrogate's part and the prior's."""

import math

from poolwise.jit.compile import step
from poolwise.jit.lanes import LANES, load, store
from poolwise.jit.pointers import call
from poolwise.jit.structs import onward, part
from poolwise.jit.vectormath import lesser
from poolwise.mcmc.kernels.cholesky import entry, factorise
from poolwise.mcmc.kernels.factors import Cholesky
from poolwise.mcmc.kernels.state import NONE, Block, LinearPrior, Sampler
from poolwise.mcmc.kernels.vectors import add, assign, clear
from poolwise.runtime.arrays import Floats

_MOST_CANCELLATION = 1e14  # leaves two digits


@step
def _sum_strata(into: Floats, scales: Floats, strata: Floats, first: int, last: int) -> None:
    total = part(into, first, last - first)
    assign(total, 1.0, onward(strata[0], first))
    for k in range(1, scales.size):
        add(total, scales[k] / scales[0], onward(strata[k], first))


@step
def _add_square(block: Block, factor: Cholesky, prior: LinearPrior, precision: float) -> None:
    """Add precision w w' to the trunk. Its `roots` hold w meanwhile, and are otherwise zero."""
    nodes, places, columns = block.sparsity.nodes, block.subset.places, prior.columns
    weights, first, last = onward(factor.roots, nodes), places.size, 0
    for i in range(columns.size):
        row = places[columns[i]]
        if row != NONE:
            weights[row] = prior.weights[i]
            first, last = lesser(first, row), row + 1 if row >= last else last
    for column in range(first - (first & (LANES - 1)), last, LANES):
        panel = onward(factor.panels, entry(block, nodes, column))
        across = precision * load(weights, column)
        for i in range(columns.size):
            row = places[columns[i]]
            if NONE < row < column + LANES:
                store(panel, LANES * row, load(panel, LANES * row) + weights[row] * across)
    for row in range(first, last):
        weights[row] = 0.0


@step
def _add_prior(s: Sampler, block: Block, factor: Cholesky, share: float) -> None:
    sparsity, precisions = block.sparsity, s.work.precisions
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
    clear(onward(factor.roots, sparsity.nodes))
    for k in range(len(s.priors.linear)):
        if not s.priors.linear[k].is_steady:
            _add_square(block, factor, s.priors.linear[k], share * s.chain.prior_precisions[k])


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
        most = _MOST_CANCELLATION / math.fabs(s.work.scales[k])
        wholes, own = part(block.matrices[k], leaves, nodes - leaves), onward(roots, leaves)
        for i in range(wholes.size):
            lost += wholes[i] * own[i] * own[i] > most
        for i in range(block.subset.trunk.size):
            root = roots[nodes + i]
            lost += block.panels[k, entry(block, nodes + i, i)] * root * root > most
    return lost > 0
