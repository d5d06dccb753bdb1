"""The quadratic stand-in for the log-likelihood: the sum over rows of

    score (eta - centre) - weight (eta - centre)^2 / 2.

Where the family has a sigma, each stratum's sum is also divided by its sigma^2.
"""

from typing import Any

import numpy as np
from scipy import sparse

from poolwise.jit.structs import packed
from poolwise.mcmc.kernels.state import Block, Chain, Gram
from poolwise.mcmc.planning.blocks import BlockPlan
from poolwise.mcmc.planning.data import Data
from poolwise.runtime.arrays import Floats, Ints

_NO_GROUPS = sparse.csr_array((0, 0))


def _gram(dense: Floats, square: Any, targets: Ints, columns: Ints, weight: float) -> Gram:
    starts, values = square.indptr.astype(np.int64), square.data
    targets, columns = targets.astype(np.uint32), columns.astype(np.uint32, copy=False)
    return packed(
        Gram(
            dense=dense,
            targets=targets,
            starts=starts,
            columns=columns,
            values=values,
            weight=weight,
        )
    )


def _of_columns(gram: Gram, square: Any, columns: Ints) -> Gram:
    if columns.size == square.shape[0]:
        return gram
    kept = square[columns].tocsc()  # it is symmetric
    lengths = np.diff(kept.indptr)
    targets = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    kept = kept[:, targets]
    return _gram(gram.dense, kept, targets, columns.astype(np.uint32)[kept.indices], gram.weight)


class Surrogate:
    """One such quadratic, with its Gram matrices. No weight is ever divided by."""

    def __init__(self, data: Data, centre: Floats, score: Floats | float, weight: Floats) -> None:
        self._data, self._centre, self._score, self._weight = data, centre, score, weight
        self._squares = []
        self.grams: list[Gram] = []
        for stratum in range(data.layout.strata):
            weights = data.in_stratum(weight, stratum)
            weighted = data.fixed * weights
            dense = np.hstack([weighted @ data.fixed.T, (data.by_effect @ weighted.T).T])
            square = self._grouped_square(weights)
            count = data.in_stratum(data.rows.weights, stratum).sum()
            dense, everyone = np.ascontiguousarray(dense), np.arange(square.shape[0])
            self._squares.append(square)
            self.grams.append(_gram(dense, square, everyone, square.indices, count))

    def _grouped_square(self, weights: Floats) -> Any:
        grouped = self._data.grouped
        if not grouped.shape[1]:
            return _NO_GROUPS
        values = grouped.data * np.repeat(weights, np.diff(grouped.indptr))
        weighted = sparse.csr_array((values, grouped.indices, grouped.indptr), grouped.shape)
        return (self._data.by_effect @ weighted).T.tocsr()  # which sorts each row

    def complete(self, block: Block, plan: BlockPlan) -> Block:
        """The block with its part of each stratum's Gram matrix."""
        links, nodes = plan.pattern.links, plan.nodes - self._data.layout.fixed
        order, columns = np.concatenate([plan.nodes, plan.trunk]), np.sort(nodes)
        grams, matrices, panels = [], [], []
        for gram, square in zip(self.grams, self._squares, strict=True):
            grams.append(_of_columns(gram, square, columns))
            linked = square[nodes[links["source"]], nodes[links["target"]]] if links.size else []
            matrices.append(np.concatenate([square.diagonal()[nodes], linked]))
            panels.append(plan.in_panels(gram.dense[plan.trunk][:, order]).ravel())
        return block._replace(
            grams=tuple(grams), matrices=np.array(matrices), panels=np.array(panels)
        )

    def attach(self, chain: Chain) -> None:
        """Compute from the rows what a chain afterwards only updates."""
        data = self._data
        eta = data.eta(chain.coefficients)
        chain.eta[:] = eta[: chain.eta.size]
        residual = self._centre - eta
        weighted = self._weight * residual
        for stratum in range(data.layout.strata):
            score = data.in_stratum(self._score + weighted, stratum)
            chain.gradients[stratum] = data.gradient(score)
            chain.squares[stratum] = data.in_stratum(weighted, stratum) @ residual
