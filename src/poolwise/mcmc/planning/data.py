"""A model's rows, arranged for the sampler."""

from typing import Any

import numpy as np
from scipy import sparse

from poolwise.mcmc.kernels.state import Effect, Rows
from poolwise.mcmc.planning.layout import Layout
from poolwise.mcmc.planning.repeats import find_kinds
from poolwise.runtime.arrays import Floats, Ints


def _rows_to_read(layout: Layout) -> tuple[Ints | slice, Floats]:
    """Which rows, and their weights. Where every sweep reads them, equal rows become one."""
    model = layout.model
    weights = model.rows.weights
    if layout.surrogate_is_exact:
        return slice(None), weights
    columns: list[Any] = [*model.rows._replace(weights=model.offset), *model.fixed.columns]
    for term in model.groups:
        columns += [term.codes, *term.design.columns]
    rows: Ints = np.arange(model.size)
    if found := find_kinds(columns):
        rows, weights = found[0], np.bincount(found[1], weights).astype(float)
    # Sums by group run several times faster when neighbouring rows are in different groups.
    order = np.random.default_rng(0).permutation(rows.size) if model.groups else slice(None)
    return rows[order], weights[order]


class Data:
    """The designs X and Z, with Z both as a sparse matrix and as `Effect`s for compiled code."""

    def __init__(self, layout: Layout) -> None:
        model = layout.model
        self.layout = layout
        order, weights = _rows_to_read(layout)
        self.observations = model.rows.take(order)._replace(weights=weights)
        self.order = order  # which of the model's rows these are
        self.offset = model.offset[order]
        self.fixed = np.ascontiguousarray(model.fixed.columns[:, order])
        self.rows = Rows(*self.observations, is_weighted=bool(np.any(weights != 1)))
        size = weights.size

        self.effects: dict[int, list[Effect]] = {}  # by each bundle's first coefficient
        count = sum(bundle.size for bundle in layout.bundles)
        index_type = np.int32 if size * count < 2**31 else np.int64
        indices, values = np.empty((size, count), index_type), np.empty((size, count))
        column = 0
        for bundle in layout.bundles:
            codes = bundle.term.codes[order].astype(np.uint32)
            self.effects[bundle.first] = []
            for effect, by_row in enumerate(bundle.term.design.columns[bundle.effects]):
                first, by_row = bundle.first + effect * bundle.levels, by_row[order]
                indices[:, column], values[:, column] = codes + (first - layout.fixed), by_row
                slopes = by_row[:0] if np.all(by_row == 1) else by_row
                self.effects[bundle.first].append(Effect(first, codes, slopes))
                column += 1
        starts = np.arange(size + 1, dtype=index_type) * count
        shape = (size, layout.coefficients - layout.fixed)
        entries: Any = (values.ravel(), indices.ravel(), starts)
        self.grouped: Any = sparse.csr_array(entries, shape)
        self.grouped.eliminate_zeros()
        self.by_effect = self.grouped.T.tocsr()

    @property
    def rows_read(self) -> int:
        """By a sweep."""
        return 0 if self.layout.surrogate_is_exact else self.offset.size

    def eta(self, coefficients: Floats) -> Floats:
        """The linear predictor."""
        beta, effects = coefficients[: self.layout.fixed], coefficients[self.layout.fixed :]
        eta: Floats = self.offset + beta @ self.fixed
        if effects.size:
            eta += self.grouped @ effects
        return eta

    def gradient(self, score: Floats) -> Floats:
        """From derivatives in eta to derivatives in the coefficients."""
        grouped = self.by_effect @ score if self.effects else ()
        return np.concatenate([self.fixed @ score, grouped])

    def likelihood(self, eta: Floats, hypers: Floats) -> Floats:
        """The family's density, score and weight for each row, times the row's own weight."""
        layout, out = self.layout, np.empty((3, eta.size))
        parameters = layout.family_map @ hypers[layout.family_hypers]
        layout.model.family.kernel(self.observations, 0, eta, parameters, out)
        return out * self.rows.weights

    def in_stratum(self, values: Floats, stratum: int) -> Floats:
        """The values, with zero for rows of other strata."""
        return values if self.layout.strata == 1 else values * (self.rows.stratum == stratum)
