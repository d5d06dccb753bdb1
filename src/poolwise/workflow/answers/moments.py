"""The times that an answer reads a process at. Its settings must all meet the same path."""

import pandas as pd

from poolwise.formula.syntax.plan import GroupPlan
from poolwise.workflow.answers.averages import Averager, Vary
from poolwise.workflow.answers.grid import ReferenceGrid
from poolwise.workflow.answers.reference import Population


def drawn_processes(averager: Averager) -> list[GroupPlan]:
    """Each rw(), and each latent ar() that is neither zero nor averaged over."""
    is_drawn = averager.groups in ("fitted", "new")
    return [
        own
        for own in averager.estimand.plan(averager.groups).every_group
        if own.is_trend or (own.process and is_drawn and own.name not in averager.integrated)
    ]


def every_moment(
    averager: Averager, population: Population, grid: ReferenceGrid, vary: Vary
) -> pd.DataFrame | None:
    """Rows that have all the times and series of all the settings; None if there is no process."""
    columns = {name for own in drawn_processes(averager) for name in own.factor[0].columns}
    if not columns:
        return None
    few, first = population.one_for_each(columns), next(grid.cells())
    moving = [name for name in grid.given if name in columns or population.followers]
    each = [few.given(grid, first | cell)[0] for cell in grid.cells(moving)]
    versions = vary(pd.concat(each, ignore_index=True))
    return pd.concat([rows for rows, _ in versions], ignore_index=True)
