"""The quadratic stand-in for the log-likelihood: the sum over rows of

    score (eta - centre) - weight (eta - centre)^2 / 2.

Where the family has a sigma, each stratum's sum is also divided by its sigma^2.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from poolwise.mcmc.blocks import BlockPlan
from poolwise.mcmc.data import Data
from poolwise.mcmc.kernels.state import Chain, Gram, Tilt
from poolwise.model.family import SCORE, WEIGHT
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.structs import Packed

_NUDGE = 0.01
_NO_GROUPS = sparse.csr_array((0, 0))


def _of_columns(gram: Gram, square: Any, columns: Ints) -> Gram:
    if columns.size == square.shape[0]:
        return gram
    kept = square[columns].tocsc()  # it is symmetric
    lengths = np.diff(kept.indptr)
    targets = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    kept = kept[:, targets]
    indices = columns.astype(np.uint32)[kept.indices]
    sparse_part = targets.astype(np.uint32), kept.indptr.astype(np.int64), indices, kept.data
    return Gram(gram.dense, *sparse_part, gram.rows)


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
            targets = np.arange(square.shape[0], dtype=np.uint32)
            self._squares.append(square)
            self.grams.append(
                Gram(np.ascontiguousarray(dense), targets, starts, columns, square.data, count)
            )

    def follow(self, hypers: Floats) -> None:
        """Lean with the hypers, around these values.

        More extra zeros, say, call for a higher intercept, and a larger sd of log rates for a lower
        one. Coefficients then move along with such a hyper, where they would hold it back.
        """
        layout = self._data.layout
        if not layout.hypers:
            return
        at = self._data.likelihood(self._centre, hypers)
        by_row = chain(self._with_family(hypers, at[SCORE]), self._with_sds(hypers, at[WEIGHT]))
        for hyper, change in by_row:
            if np.isfinite(slopes := self._data.gradient(change)).all():
                self.tilts.append(Tilt(hyper, hypers[hyper], slopes))

    def _with_family(self, hypers: Floats, score: Floats) -> Iterator[tuple[int, Floats]]:
        """How each row's score changes with the logarithm of each of the family's own hypers."""
        data = self._data
        for hyper in (*data.layout.gap_hypers, *data.layout.own_hypers):
            lower = np.where(np.arange(hypers.size) == hyper, hypers * np.exp(-_NUDGE), hypers)
            yield hyper, (score - data.likelihood(self._centre, lower)[SCORE]) / _NUDGE

    def _with_sds(self, hypers: Floats, weight: Floats) -> Iterator[tuple[int, Floats]]:
        """Likewise for sds. A variance v of eta adds v / 2 third derivatives to the mean score."""
        data = self._data
        if data.layout.model.family.has_sigma:  # then the likelihood is about symmetric
            return
        third = (data.likelihood(self._centre - _NUDGE, hypers)[WEIGHT] - weight) / _NUDGE
        for bundle in data.layout.bundles:
            for hyper, effect in zip(bundle.hypers, data.effects[bundle.first], strict=False):
                squares = effect.values**2 if effect.values.size else 1.0
                own = self._squares[0].diagonal()[effect.first - data.layout.fixed :][
                    : bundle.levels
                ]
                rise = (hypers[hyper] / (1 + own * hypers[hyper] ** 2)) ** 2  # half of dv / dlog sd
                yield hyper, third * squares * rise[effect.codes]

    def _grouped_square(self, weights: Floats) -> Any:
        grouped = self._data.grouped
        if not grouped.shape[1]:
            return _NO_GROUPS
        values = grouped.data * np.repeat(weights, np.diff(grouped.indptr))
        weighted = sparse.csr_array((values, grouped.indices, grouped.indptr), grouped.shape)
        return (self._data.by_effect @ weighted).T.tocsr()  # which sorts each row

    def block_parts(self, plan: BlockPlan) -> tuple[list[Packed[Gram]], Floats, Floats]:
        """For each stratum: the block's columns of the Gram matrix, and its `Factor` to be."""
        links, nodes = plan.pattern.links, plan.nodes - self._data.layout.fixed
        order = np.concatenate([plan.nodes, plan.trunk])
        grams, matrices, panels = [], [], []
        for gram, square in zip(self.grams, self._squares, strict=True):
            grams.append(Packed(_of_columns(gram, square, np.sort(nodes))))
            linked = square[nodes[links["source"]], nodes[links["target"]]] if links.size else []
            matrices.append(np.concatenate([square.diagonal()[nodes], linked]))
            panels.append(plan.in_panels(gram.dense[plan.trunk][:, order]).ravel())
        return grams, np.array(matrices), np.array(panels)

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
