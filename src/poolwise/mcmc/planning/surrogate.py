"""The quadratic stand-in for the log-likelihood: the sum over rows of

    score' (eta - centre) - (eta - centre)' weight (eta - centre) / 2,

with one entry of eta for each linear predictor. Where sigma scales the surrogate, each stratum's
sum is also divided by its sigma^2.
"""

import copy
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from poolwise.jit.structs import packed
from poolwise.mcmc.kernels.state import Block, Chain, Gram
from poolwise.mcmc.planning.blocks import BlockPlan
from poolwise.mcmc.planning.components import Component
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
    kept = square[:, columns].tocsr()
    lengths = np.diff(kept.indptr)
    targets = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    kept = kept[targets]
    return _gram(gram.dense, kept, targets, columns.astype(np.uint32)[kept.indices], gram.weight)


def _weighted_rows(grouped: Any, weight: Floats) -> Any:
    """W Z, where Z has one predictor's rows after another's."""
    count, _, size = weight.shape
    if count == 1:
        scaled = copy.copy(grouped)  # which skips the checks of a new matrix
        scaled.data = grouped.data * weight.ravel().repeat(np.diff(grouped.indptr))
        return scaled
    partners = np.tile(np.arange(count * size).reshape(count, size).T.ravel(), count)
    starts = np.arange(0, weight.size + 1, count)
    whole = sparse.csr_array((weight.transpose(0, 2, 1).flatten(), partners, starts))
    whole.eliminate_zeros()
    return whole @ grouped


class Surrogate:
    """One such quadratic, with its Gram matrices. No weight is ever divided by."""

    def __init__(self, data: Data, centre: Floats, score: Floats | float, weight: Floats) -> None:
        """`weight` is (predictor, predictor, row)."""
        self._data, self._centre, self._score, self._weight = data, centre, score, weight
        self._squares = []
        self.grams: list[Gram] = []
        for stratum in range(data.layout.strata):
            dense, square = self._products(data.weight_in(weight, stratum))
            count = data.in_stratum(data.weights, stratum).sum()
            everyone = np.arange(square.shape[0])
            self._squares.append(square)
            self.grams.append(_gram(dense, square, everyone, square.indices, count))

    def _products(self, weight: Floats) -> tuple[Floats, Any]:
        """The sum over predictors j and k of D_j' W_jk D_k: the rows of beta, and the rest."""
        layout, matrices = self._data.layout, self._data.matrices
        dense = np.zeros((layout.fixed, layout.coefficients))
        spans = [slice(span.start, span.stop) for span in self._data.spans]
        for j, k in product(range(len(matrices)), repeat=2):
            if j != k and not weight[j, k].any():
                continue
            fixed = matrices[j].fixed
            if j == k:
                dense[spans[j], spans[j]] += matrices[j].squares.weighted(weight[j, j])
            else:
                dense[spans[j], spans[k]] += (fixed * weight[j, k]) @ matrices[k].fixed.T
            if matrices[k].effects:
                weighted = np.multiply(fixed.T, weight[j, k, :, None], order="C")
                dense[spans[j], layout.fixed :] += (matrices[k].by_effect @ weighted).T
        if not layout.components:
            return dense, _NO_GROUPS
        grouped, by_effect = self._data.stacked
        # It is symmetric, so its columns serve as rows. Converting sorts them.
        return dense, (by_effect @ _weighted_rows(grouped, weight)).tocsc()

    def complete(self, block: Block, plan: BlockPlan) -> Block:
        """The block with its part of each stratum's Gram matrix."""
        links, nodes = plan.sparsity.links, plan.nodes - self._data.layout.fixed
        order, columns = np.concatenate([plan.nodes, plan.trunk]), np.sort(nodes)
        grams, matrices, panels = [], [], []
        for gram, square in zip(self.grams, self._squares, strict=True):
            grams.append(_of_columns(gram, square, columns))
            linked = square[nodes[links["source"]], nodes[links["target"]]] if links.size else []
            matrices.append(np.concatenate([square.diagonal()[nodes], linked]))
            panels.append(plan.in_panels(gram.dense[plan.trunk].take(order, axis=1)).ravel())
        return block._replace(
            grams=tuple(grams),
            matrices=np.array(matrices),
            panels=np.array(panels),
        )

    def within_levels(self, component: Component) -> Floats:
        """Each level's own part of the Gram matrix, (effect, effect, level)."""
        first = component.first - self._data.layout.fixed
        places = first + np.arange(len(component.coefficients)).reshape(component.size, -1)
        rows, columns = np.broadcast_arrays(places[:, None], places)
        return np.asarray(self._squares[0][rows.ravel(), columns.ravel()]).reshape(rows.shape)

    def attach(self, chain: Chain) -> None:
        """Compute from the rows what a chain afterwards only updates."""
        data = self._data
        eta = data.eta(chain.coefficients)
        chain.eta[:] = eta[:, : chain.eta.shape[1]]
        residual = self._centre - eta
        for stratum in range(data.layout.strata):
            weighted = np.einsum("jkr,kr->jr", data.weight_in(self._weight, stratum), residual)
            chain.gradients[stratum] = data.gradient(
                data.in_stratum(self._score, stratum) + weighted
            )
            chain.squares[stratum] = np.vdot(weighted, residual)
