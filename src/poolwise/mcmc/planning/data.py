"""A model's rows, arranged for the sampler."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from poolwise.mcmc.kernels.state import EffectColumn
from poolwise.mcmc.planning.layout import Layout
from poolwise.mcmc.planning.tape import write_tape
from poolwise.model.predictor import LinearPredictor
from poolwise.model.response import Response
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.repeats import unique_rows
from poolwise.runtime.squares import Squares


def _rows_to_read(layout: Layout) -> tuple[Ints | slice, Floats]:
    """Which rows, and their weights. Where every sweep reads them, equal rows become one.

    A lone response's weights are the rows'. Each of several keeps its own.
    """
    model, is_lone = layout.model, len(layout.model.responses) == 1
    weights = model.responses[0].rows.weights if is_lone else np.ones(model.size)
    if layout.surrogate_is_exact or layout.lags:
        return slice(None), weights
    own = (x.rows._replace(weights=x.rows.y) if is_lone else x.rows for x in model.responses)
    columns: list[Any] = [column for rows in own for column in rows]
    columns += [x for own in model.responses if own.shaping for x in own.shaping.columns.values()]
    for predictor in model.predictors:
        columns += [predictor.offset, *predictor.fixed.columns]
        columns += [
            part for loading in predictor.loadings for part in (loading.codes, loading.values)
        ]
    rows: Ints = np.arange(model.size)
    if found := unique_rows(columns):
        rows, weights = found[0], np.bincount(found[1], weights).astype(float)
    # Sums by group run several times faster when neighbouring rows are in different groups.
    order = np.random.default_rng(0).permutation(rows.size) if model.latents else slice(None)
    return rows[order], weights[order]


class Matrices:
    """One predictor's X, and its Z both as a sparse matrix and as columns for compiled code."""

    def __init__(self, layout: Layout, predictor: LinearPredictor, order: Ints | slice) -> None:
        self.fixed = np.ascontiguousarray(predictor.fixed.columns[:, order])
        is_whole = isinstance(order, slice)
        self.squares = predictor.fixed.squares if is_whole else Squares(self.fixed)
        size, count = self.fixed.shape[1], len(predictor.loadings)
        index_type = np.int32 if size * count < 2**31 else np.int64
        indices, values = np.empty((size, count), index_type), np.empty((size, count))
        firsts = {own.place: own.first for own in reversed(layout.components)}
        shared = {id(loading.codes): loading.codes for loading in predictor.loadings}
        shared = {key: codes[order].astype(np.uint32) for key, codes in shared.items()}
        self.effects: list[EffectColumn] = []
        for column, loading in enumerate(predictor.loadings):
            levels = layout.model.latents[loading.latent].nodes
            first = firsts[loading.latent] + loading.effect * levels
            codes, by_row = shared[id(loading.codes)], loading.values[order]
            indices[:, column], values[:, column] = codes + (first - layout.fixed), by_row
            self.effects.append(
                EffectColumn(first, codes, by_row[:0] if np.all(by_row == 1) else by_row)
            )
        starts = np.arange(size + 1, dtype=index_type) * count
        entries: Any = (values.ravel(), indices.ravel(), starts)
        self.grouped: Any = sparse.csr_array(entries, (size, layout.coefficients - layout.fixed))
        self.grouped.eliminate_zeros()
        self.by_effect = self.grouped.T.tocsr()


class Data:
    """Arrays over the rows are (predictor, row)."""

    def __init__(self, layout: Layout) -> None:
        model = layout.model
        self.layout = layout
        self.order, self.weights = _rows_to_read(layout)
        self.responses = [response.take(self.order) for response in model.responses]
        if len(self.responses) == 1:
            alike = self.responses[0].rows._replace(weights=np.ones(self.weights.size))
            self.responses = [replace(self.responses[0], rows=alike)]
        rows = [response.rows for response in self.responses]
        every = [*enumerate(model.predictors), *model.slopes]
        # For each predictor here: which of those it is, and the rows that it takes of that.
        sources: list[tuple[int, Ints | slice]] = [(k, self.order) for k in range(len(every))]
        self.lagged: list[Response] = []  # one for each of the layout's lags
        for lag in layout.lags:
            own = self.responses[lag.response]
            places = {k: at for at, k in enumerate(own.inputs, len(sources))}
            self.lagged.append(own.take(lag.previous).reading(places))
            sources += [(k, lag.previous) for k in places]
        self.spans = [model.spans[every[k][0]] for k, _ in sources]
        scales = [*layout.scales, *(layout.scales[k]._replace(centre=0) for k, _ in model.slopes)]
        self.scales = [scales[k] for k, _ in sources]
        self.offset = np.array([every[k][1].offset[own] for k, own in sources])
        self.matrices = [Matrices(layout, every[k][1], own) for k, own in sources]
        self.stratum = self.responses[0].rows.stratum
        self.shapings = [own.shaping for own in (*self.responses, *self.lagged) if own.shaping]
        self.has_curve = any(own.is_curve for own in self.shapings)
        self.tape = write_tape(self.shapings, layout.values)
        # Which of the correlated responses a row has: each such pattern, and each row's.
        self.present, self.gaps = np.zeros((0, 0), np.bool_), np.zeros(0, np.intp)
        if model.correlated:
            present = np.array([rows[place].weights > 0 for place in model.correlated]).T
            self.present, self.gaps = np.unique(present, axis=0, return_inverse=True)

    @property
    def rows_read(self) -> int:
        """By a sweep."""
        return 0 if self.layout.surrogate_is_exact else self.weights.size

    @cached_property
    def stacked(self) -> tuple[Any, Any]:
        """Z, with one predictor's rows after another's, and its transpose."""
        if len(self.matrices) == 1:
            return self.matrices[0].grouped, self.matrices[0].by_effect
        grouped = sparse.vstack([own.grouped for own in self.matrices], "csr")
        return grouped, grouped.T.tocsr()

    def eta(self, coefficients: Floats) -> Floats:
        """The linear predictors."""
        eta, effects = self.offset.copy(), coefficients[self.layout.fixed :]
        for into, own, span in zip(eta, self.matrices, self.spans, strict=True):
            into += coefficients[span.start : span.stop] @ own.fixed
            if own.effects:
                into += own.grouped @ effects
        return eta

    def gradient(self, score: Floats) -> Floats:
        """From derivatives in eta to derivatives in the coefficients."""
        gradient = np.zeros(self.layout.coefficients)
        for part, own, span in zip(score, self.matrices, self.spans, strict=True):
            gradient[span.start : span.stop] += own.fixed @ part
            if own.effects:
                gradient[self.layout.fixed :] += own.by_effect @ part
        return gradient

    def in_stratum(self, values: Any, stratum: int) -> Any:
        """The values, with zero for rows of other strata. Those of steps hold no whole rows."""
        if self.layout.strata == 1:
            return values
        if self.layout.joint:
            return values * self.layout.joint.rows(stratum)
        return values * (stratum == 0 if self.layout.ar_hypers else self.stratum == stratum)

    def weight_in(self, weight: Floats, stratum: int) -> Floats:
        """A stratum's part of the surrogate's, (predictor, predictor, row)."""
        if self.layout.joint:
            return np.asarray(weight * self.layout.joint.pattern(stratum))
        if self.layout.ar_hypers:
            return np.asarray(weight * self.layout.lags[0].pattern(stratum))
        return np.asarray(self.in_stratum(weight, stratum))
