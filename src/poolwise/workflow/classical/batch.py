"""Many separate regressions held as one: rows sorted by group, on orthonormal columns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from poolwise.model.model import Model
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.workflow.scoring.units import Units, has_independent_trials, single_units

_COLLINEAR = 1e-7  # the share of a column's length that must be its own, as in R's lm


@dataclass(frozen=True)
class Batch:
    """In group g, eta = offset + coordinates[g] @ columns."""

    sizes: Ints  # rows in each group
    columns: Floats  # (column, row)
    rows: Observations
    offset: Floats
    has_single_trials: bool

    @cached_property
    def starts(self) -> Ints:
        """Each group's first row."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def weights(self) -> Floats:
        """How many observations each row stands for."""
        return np.asarray(self.rows.weights * (self.rows.trials > 0))

    @cached_property
    def units(self) -> Units:
        """The single observations, which are left out in turn."""
        return single_units(self.rows, trials=self.has_single_trials)

    def total(self, values: Floats) -> Floats:
        """(..., row) summed to (..., group), with the rows' weights."""
        return np.add.reduceat(values * self.weights, self.starts, axis=-1)

    def spread(self, values: Floats) -> Floats:
        """(..., group) repeated to (..., row)."""
        return np.repeat(values, self.sizes, axis=-1)

    def combine(self, coordinates: Floats) -> Floats:
        """Each row's columns times its group's coordinates, which are (group, column)."""
        return np.asarray(np.einsum("jn,jn->n", self.columns, self.spread(coordinates.T)))

    def gram(self, curvature: Floats) -> Floats:
        """(group, column, column): the sum of curvature x x'."""
        return np.stack([self.total(self.columns * (x * curvature)).T for x in self.columns], 1)

    def quadratic(self, matrices: Floats) -> Floats:
        """x' M x for each row, with its group's M."""
        parts = (x * self.combine(matrices[:, j]) for j, x in enumerate(self.columns))
        return np.asarray(sum(parts))

    def take(self, groups: Bools) -> Self:
        """Some of the groups."""
        kept = np.flatnonzero(np.repeat(groups, self.sizes))
        columns = self.columns.take(kept, axis=1)
        rows, offset = self.rows.take(kept), self.offset[kept]
        return type(self)(self.sizes[groups], columns, rows, offset, self.has_single_trials)


@dataclass(frozen=True)
class Solution:
    """A fit of each group in a batch, in the batch's coordinates."""

    coordinates: Floats  # (group, column)
    covariance: Floats  # (group, column, column)
    df: Floats  # of the t that estimate / se follows; infinite where that is normal
    held_out: Floats  # each unit's log density under the fit without it; NaN if there is none
    statistics: dict[str, Floats]  # one value for each group
    problems: dict[str, Bools] = field(default_factory=dict)  # groups left without an estimate
    shared: Floats = field(default_factory=lambda: np.zeros(0))  # the family's parameters


@dataclass(frozen=True)
class Orthonormalised:
    """A model's rows as a batch, and the way back."""

    batch: Batch
    order: Ints  # the model's row at each place in the batch
    to_reported: Floats  # (group, coefficient, column)
    redundant: Bools  # (group, column): the column is a combination of earlier ones there


def orthonormalise(model: Model, codes: Ints) -> Orthonormalised:
    """Orthonormalise the fixed design within each group, by modified Gram-Schmidt."""
    order = np.argsort(codes, kind="stable")
    columns = model.predictors[0].fixed.columns.take(order, axis=1)
    batch = Batch(
        np.bincount(codes),
        columns,
        model.responses[0].rows.take(order),
        model.predictors[0].offset[order],
        has_independent_trials(model.responses[0].family),
    )
    lengths = np.sqrt(batch.total(columns**2))
    # Where centring has left only rounding error of a column, that is no length of its own.
    least = _COLLINEAR * np.maximum(lengths, 1e-4 * lengths.mean(axis=1, keepdims=True))
    to_reported = np.tile(model.predictors[0].fixed.basis, (batch.sizes.size, 1, 1))
    redundant = np.zeros(to_reported.shape[:2], np.bool_)
    for j, column in enumerate(columns):
        for k, earlier in enumerate(columns[:j]):
            overlap = batch.total(earlier * column)
            column -= batch.spread(overlap) * earlier
            to_reported[:, :, j] -= overlap[:, None] * to_reported[:, :, k]
        length = np.sqrt(batch.total(column**2))
        redundant[:, j] = length <= least[j]
        length[redundant[:, j]] = np.inf
        column /= batch.spread(length)
        to_reported[:, :, j] /= length[:, None]
    return Orthonormalised(batch, order, to_reported, redundant)
