"""A population at each of many settings, from its encoding at the first and that of a few rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np

from poolwise.model.names import MU
from poolwise.posterior.prediction.products import Product, Sum
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.workflow.answers.averages import AnyVersions, Averager, ReadyRows, Vary
from poolwise.workflow.answers.grid import ReferenceGrid
from poolwise.workflow.answers.reference import Population
from poolwise.workflow.answers.stand_ins import Basis, basis_of, observed_sides

_BATCH_ROWS = 500


class _Version:
    """One version of the rows."""

    def __init__(
        self,
        averager: Averager,
        population: Population,
        grid: ReferenceGrid,
        vary: Vary,
        version: int,
        basis: Basis,
    ) -> None:
        settings, size = list(grid.cells()), basis.places.size
        self._shares, self._step = basis.shares, max(_BATCH_ROWS // size, 1)

        def few(batch: int, draws: int | None) -> RegressionPredictive:
            """At the first setting, and then at each of a batch."""
            some = [settings[0], *settings[batch * self._step :][: self._step]]
            codes, members = np.divmod(np.arange(len(some) * size), size)
            rows = grid.apply_each(population.rows.take(basis.places[members]), some, codes)
            return averager.predictive(vary(rows)[version][0], draws)

        first = vary(grid.apply(population.rows, settings[0]))[version][0]
        self._first, self._few = cache(partial(averager.predictive, first)), lru_cache(3)(few)

    def at(self, setting: int, draws: int | None) -> RegressionPredictive:
        """All the rows."""
        (batch, place), size = divmod(setting, self._step), len(self._shares)
        first, few = self._first(draws), self._few(batch, draws)
        spans = slice(0, size), slice((place + 1) * size, (place + 2) * size)
        sums, (before, after) = {}, map(few.linear, spans)
        for name, own in first.sums.items():
            moves = Product.shared(self._shares, after[name] - before[name])
            sums[name] = Sum(own.offset, [*own.products, moves])
        if (gaps := first.gaps) is not None and few.gaps is not None:
            old, new = (few.gaps.values[:, span] for span in spans)
            rounding = sum(few.gaps.rounding[:, span] for span in spans) @ np.abs(self._shares)
            values = gaps.values + (new - old) @ self._shares
            gaps = gaps._replace(values=values, rounding=gaps.rounding + rounding)
        return replace(first, products=sums.pop(MU).products, further=sums, gaps=gaps)


def moved_rows(
    averager: Averager, population: Population, grid: ReferenceGrid, vary: Vary
) -> Iterator[AnyVersions] | None:
    """For each of the grid's cells, which must change only fixed terms; None if there is no way."""
    estimand, each = averager.estimand, []
    for version, (rows, _) in enumerate(vary(grid.apply(population.rows, next(grid.cells())))):
        sides = observed_sides(estimand.encoding, estimand.plan(averager.groups), grid, rows)
        if sides is None:
            return None
        each.append(_Version(averager, population, grid, vary, version, basis_of(sides)))
    return (
        [
            (ReadyRows(partial(own.at, place)), multipliers)
            for own, (_, multipliers) in zip(
                each, vary(grid.apply(population.rows, setting)), strict=True
            )
        ]
        for place, setting in enumerate(grid.cells())
    )
