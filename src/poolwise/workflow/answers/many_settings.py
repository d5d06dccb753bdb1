"""One population's average at many settings, without encoding all its rows afresh for each."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from poolwise.formula.shapes import is_shaped
from poolwise.runtime.arrays import Floats
from poolwise.workflow.answers.averages import ENCODED_ROWS, NEVER_SAMPLED, Averager, Vary, Versions
from poolwise.workflow.answers.grid import ReferenceGrid
from poolwise.workflow.answers.leeway import Leeway
from poolwise.workflow.answers.moved_rows import moved_rows
from poolwise.workflow.answers.reference import Population
from poolwise.workflow.answers.stand_ins import (
    interacting_columns,
    moves_fixed_terms_alone,
    stand_ins,
)

Settings = Sequence[Mapping[str, Any]]
Averages = tuple[list[Floats], list[Leeway]]  # no leeways, if every row can be estimated

_FEW = 8  # settings
_BATCH_ROWS = 2 * NEVER_SAMPLED


def as_they_are(rows: pd.DataFrame) -> Versions:
    """For a mean."""
    return [(rows, np.ones(len(rows)))]


def average_together(
    averager: Averager, population: Population, grid: ReferenceGrid, vary: Vary
) -> Averages | None:
    """For each of the grid's cells, or None if they are to be taken one at a time."""
    settings, estimand = list(grid.cells()), averager.estimand
    is_plain = not (grid.selecting or population.followers)
    if len(settings) <= _FEW or not is_plain or averager.groups == "new":
        return None
    plan, few = estimand.plan(averager.groups), population
    if estimand.is_linear:
        few = stand_ins(estimand.encoding, plan, population, grid, vary)
    elif estimand.is_exponential and vary is as_they_are and not interacting_columns(plan, grid):
        few = population if any(estimand.encoding.estimability.relations) else few.one_for_each([])
    if 2 * len(few.rows) <= len(population.rows):
        found = _from_few_rows(averager, population, few, grid, vary)
        if np.isfinite(found[0]).all():
            return found
    if 2 * len(population.rows) <= _BATCH_ROWS:
        return _in_batches(averager, population, grid, settings, vary)
    can_move = moves_fixed_terms_alone(plan, grid) and not is_shaped(plan)
    if can_move and len(population.rows) <= ENCODED_ROWS:
        return _by_moving(averager, population, grid, vary)
    return None


def _by_moving(
    averager: Averager, population: Population, grid: ReferenceGrid, vary: Vary
) -> Averages | None:
    if (each := moved_rows(averager, population, grid, vary)) is None:
        return None
    draws, leeways, codes = list[Floats](), list[Leeway](), np.zeros(len(population.rows), np.intp)
    for versions in each:
        draws.append(averager.average(versions, population.weights))
        leeways += averager.leeways(versions, population.weights, codes)
    return draws, leeways


def _from_few_rows(
    averager: Averager, population: Population, few: Population, grid: ReferenceGrid, vary: Vary
) -> Averages:
    """A change of setting adds the same to their mean as to all rows', or multiplies both alike."""
    settings = list(grid.cells())
    (first,), whole = _in_batches(averager, population, grid, settings[:1], vary)
    own, leeways = _in_batches(averager, few, grid, settings, vary)
    with np.errstate(all="ignore"):
        if not averager.estimand.is_linear:
            return [first * (x / own[0]) for x in own], []
        return [first + (x - own[0]) for x in own], [whole[0].plus(x, leeways[0]) for x in leeways]


def _in_batches(
    averager: Averager, population: Population, grid: ReferenceGrid, settings: Settings, vary: Vary
) -> Averages:
    size, draws, leeways = len(population.rows), list[Floats](), list[Leeway]()
    for first in range(0, len(settings), step := max(_BATCH_ROWS // size, 1)):
        batch = settings[first : first + step]
        codes, members = np.divmod(np.arange(len(batch) * size), size)
        versions = vary(grid.apply_each(population.rows.take(members), batch, codes))
        weights = population.weights[members]
        if len(batch) == 1:
            draws.append(averager.average(versions, weights))
        else:
            draws += averager.by_group(versions, weights, codes)
        leeways += averager.leeways(versions, weights, codes)
    return draws, leeways
