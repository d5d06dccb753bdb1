"""One population's average at many settings, without encoding all its rows afresh for each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from poolwise.formula.design.matrix import data_columns
from poolwise.formula.syntax.plan import Plan
from poolwise.runtime.arrays import Floats
from poolwise.workflow.answers.averages import Averager, Versions
from poolwise.workflow.answers.grid import ReferenceGrid
from poolwise.workflow.answers.reference import Population

Vary = Callable[[pd.DataFrame], Versions]
Settings = Sequence[Mapping[str, Any]]

_FEW = 8  # settings
_BATCH_ROWS = 4_000


def as_they_are(rows: pd.DataFrame) -> Versions:
    """For a mean."""
    return [(rows, np.ones(len(rows)))]


def average_together(
    averager: Averager, population: Population, grid: ReferenceGrid, vary: Vary
) -> list[Floats] | None:
    """For each of the grid's cells, or None if they are to be taken one at a time."""
    settings, estimand = list(grid.cells()), averager.estimand
    is_plain = not (grid.selecting or population.followers or estimand.encoding.plan.in_time)
    is_estimable = not any(estimand.encoding.estimability.relations)
    if len(settings) <= _FEW or not is_plain or not is_estimable or averager.groups == "new":
        return None
    moves_rows_alike = (estimand.is_linear or estimand.is_exponential) and not any(
        not own.isdisjoint(grid.axes) and not own.issubset(grid.given)
        for own in _acting_together(estimand.plan(averager.groups))
    )
    if vary is as_they_are and moves_rows_alike and len(population.rows) > 1:
        found = _from_one_row(averager, population, grid, settings)
        if np.isfinite(found).all():
            return list(found)
    if 2 * len(population.rows) > _BATCH_ROWS:
        return None
    return list(_in_batches(averager, population, grid, settings, vary))


def _acting_together(plan: Plan) -> Iterator[frozenset[str]]:
    """The sets of columns that each addend of a linear predictor reads."""
    for part in plan.parts.values():
        yield from map(data_columns, part.fixed.terms)
    for group in plan.every_group:
        yield data_columns((*group.factor, *group.effects.variables))
    yield from (data_columns((node,)) for node in plan.every_offset)
    yield data_columns((*plan.strata, *plan.additions.values()))


def _from_one_row(
    averager: Averager, population: Population, grid: ReferenceGrid, settings: Settings
) -> Floats:
    """A change of setting adds the same to every row's mean, or multiplies each by the same."""
    rows, weights = population.given(grid, settings[0])
    first = averager.average(as_they_are(rows), weights)
    one = replace(population, rows=population.rows[:1], weights=np.ones(1))
    own = np.array(list(_in_batches(averager, one, grid, settings, as_they_are)))
    with np.errstate(all="ignore"):
        return np.asarray(
            first + (own - own[0]) if averager.estimand.is_linear else first * (own / own[0])
        )


def _in_batches(
    averager: Averager, population: Population, grid: ReferenceGrid, settings: Settings, vary: Vary
) -> Iterator[Floats]:
    size = len(population.rows)
    for first in range(0, len(settings), step := _BATCH_ROWS // size):
        batch = settings[first : first + step]
        codes, members = np.divmod(np.arange(len(batch) * size), size)
        rows = grid.apply_each(population.rows.take(members), batch, codes)
        yield from averager.by_group(vary(rows), population.weights[members], codes)
