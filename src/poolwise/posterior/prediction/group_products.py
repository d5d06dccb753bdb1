"""What the group terms add to the linear predictor, for fitted groups and for new ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poolwise.data.columns import Labels, as_labels, matching_columns
from poolwise.formula import EncodedGroup
from poolwise.model.draws import Draws, GroupDraws
from poolwise.posterior.population import label_key, lower_roots, stratified_normals
from poolwise.posterior.prediction.predictive import Request
from poolwise.posterior.prediction.products import Product, transpose_levels
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, listing
from poolwise.runtime.seeds import Purpose, stream

_LEAST_SHARE = 1e-13  # of a sum's terms that may be left of it: three digits then remain


def _check_digits(term: GroupDraws, matrices: Floats, columns: Floats) -> None:
    """Far from a slope's origin, z' Sigma z is the difference of vast terms, and is lost."""
    some, rows = matrices[:: 1 + len(matrices) // 20], columns[:, :: 1 + columns.shape[1] // 20]
    left = ((some @ rows) * rows).sum()
    whole = ((np.abs(some) @ np.abs(rows)) * np.abs(rows)).sum()
    if left < _LEAST_SHARE * whole:
        raise InputError(
            f"{listing(term.effects[1:])} lies too far from zero, for its spread, to say how the "
            f"groups of {term.factor} vary beyond the fitted ones. Subtract a value near its mean, "
            "or put it in scale(), and fit again."
        )


@dataclass(frozen=True)
class GroupProducts:
    """Makes each term's products for one request."""

    draws: Draws
    request: Request
    stride: int
    chosen: Ints  # among the draws at that stride

    def _covariances(self, term: GroupDraws, columns: Floats) -> Floats:
        matrices = self.draws.covariance(term.factor, term.effects, self.stride)
        _check_digits(term, matrices, columns)
        return matrices

    def effects(
        self, term: GroupDraws, columns: Floats, labels: Labels, fitted: int = 0
    ) -> Product:
        """The first `fitted` levels are the term's own; `labels.levels` names those after them.

        A new level's draws depend on the seed, the term and its label, and on nothing else.
        """
        chains, draws = np.divmod(self.chosen.astype(np.uint64), term.values.shape[1])
        path = Purpose.NEW_GROUPS, label_key(f"{term.effects[0]}|{term.factor}")
        if labels.levels:
            roots = lower_roots(self._covariances(term, columns))
            normals = stratified_normals(stream(self.request.seed, *path), len(roots))
            roots = np.ascontiguousarray(roots[self.chosen].transpose(1, 2, 0))

        def fill(levels: Ints, out: Floats) -> None:
            known = int(np.searchsorted(levels, fitted))
            if known:
                transpose_levels(term.values, chains, draws, levels[:known].astype(np.uint64), out)
            for level, row in zip(levels[known:].tolist(), out[known:], strict=True):
                rng = stream(self.request.seed, *path, label_key(labels.levels[level - fitted]))
                noise = np.array([rng.permutation(normals)[self.chosen] for _ in term.effects])
                np.einsum("abd,bd->ad", roots, noise, out=row)

        return Product.by_level(columns, labels.codes, fill, self.chosen.size, self.request.threads)

    def fitted(self, term: GroupDraws, rows: EncodedGroup) -> Product:
        """Each row has its own group's effects, which are drawn afresh if the group is new."""
        assert rows.codes is not None
        labels = Labels(rows.codes, rows.new_levels)
        return self.effects(term, rows.columns, labels, len(term.levels))

    def variance(self, term: GroupDraws, columns: Floats) -> Product:
        """z' Sigma z, for each row's columns z."""
        matrices = self._covariances(term, columns)[self.chosen]
        a, b = np.nonzero(np.triu(matrices.any(axis=0)))
        return Product.shared(columns[a] * columns[b], matrices[:, a, b] * np.where(a == b, 1, 2))


def given_labels(frame: pd.DataFrame, columns: Sequence[str], positions: Ints) -> Labels:
    """Rows share a new group where they agree in whichever of a factor's columns they have."""
    codes, labels = np.zeros(positions.size, np.intp), [""]
    present = (matching_columns(frame.columns.tolist(), name) for name in columns)
    for count, places in enumerate(filter(None, present)):
        part = as_labels(frame.iloc[:, places[0]], sort=False)
        texts, joint = ("", *part.levels), ":" if count else ""
        pairs, codes = np.unique(codes * len(texts) + part.codes[positions] + 1, False, True)
        labels = [
            labels[pair // len(texts)] + joint + texts[pair % len(texts)] for pair in pairs.tolist()
        ]
    return Labels(codes, tuple(labels))
