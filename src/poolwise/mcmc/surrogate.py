"""The quadratic stand-in for the log-likelihood: the sum over rows of

    score (eta - centre) - weight (eta - centre)^2 / 2.

Where the family has a sigma, each stratum's sum is also divided by its sigma^2.
"""

from typing import Any

import numpy as np
from scipy import sparse

from poolwise.mcmc.blocks import BlockPlan
from poolwise.mcmc.data import Data
from poolwise.mcmc.kernels.state import Chain, Gram, Tilt
from poolwise.model.family import SCORE
from poolwise.runtime.arrays import Floats

_NUDGE = 0.01


class Surrogate:
    """One such quadratic, with its Gram matrices. No weight is ever divided by."""

    def __init__(self, data: Data, centre: Floats, score: Floats | float, weight: Floats) -> None:
        self._data, self._centre, self._score, self._weight = data, centre, score, weight
        self._squares = []
        self.grams = []
        self.tilts: list[Tilt] = []
        for stratum in range(data.layout.strata):
            weights = data.in_stratum(weight, stratum)
            weighted = data.fixed * weights
            dense = np.hstack([weighted @ data.fixed.T, (data.by_effect @ weighted.T).T])
            square = self._grouped_square(weights)
            count = data.in_stratum(data.rows.weights, stratum).sum()
            starts, columns = square.indptr.astype(np.int64), square.indices.astype(np.uint32)
            self._squares.append(square)
            self.grams.append(
                Gram(np.ascontiguousarray(dense), starts, columns, square.data, count)
            )

    def follow(self, hypers: Floats) -> None:
        """Lean with the family's own hypers, around these values.

        More extra zeros, say, call for a higher intercept. Coefficients then move along with such
        a hyper, where they would otherwise hold it back.
        """
        data, layout = self._data, self._data.layout
        followed = (*layout.gap_hypers, *layout.own_hypers)
        if not followed:
            return
        at = data.likelihood(self._centre, hypers)[SCORE]
        for hyper in followed:
            lower = np.where(np.arange(hypers.size) == hyper, hypers * np.exp(-_NUDGE), hypers)
            below = data.likelihood(self._centre, lower)[SCORE]
            slopes = data.gradient((at - below) / _NUDGE)
            if np.isfinite(slopes).all():
                self.tilts.append(Tilt(hyper, hypers[hyper], slopes))

    def _grouped_square(self, weights: Floats) -> Any:
        grouped = self._data.grouped
        values = grouped.data * np.repeat(weights, np.diff(grouped.indptr))
        weighted = sparse.csr_array((values, grouped.indices, grouped.indptr), grouped.shape)
        return self._data.by_effect @ weighted

    def block_gram(self, plan: BlockPlan) -> Floats:
        """The block's part of each stratum's Gram matrix, laid out for `cholesky`."""
        fixed, links = self._data.layout.fixed, plan.pattern.links
        nodes = plan.nodes - fixed
        parts = []
        for gram, square in zip(self.grams, self._squares, strict=True):
            parts.append(square.diagonal()[nodes])
            if links.size:
                parts.append(square[nodes[links["source"]], nodes[links["target"]]])
            trunk = gram.dense[plan.trunk]
            parts += [trunk[:, plan.nodes].ravel(), trunk[:, plan.trunk].ravel()]
        return np.concatenate(parts).reshape(len(self.grams), -1)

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
