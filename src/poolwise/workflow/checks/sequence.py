"""The order in which a check visits rows, and which of them follow one another in time."""

import numpy as np

from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.memory import Memory
from poolwise.formula.evaluation.moments import Timed, series_of, time_of
from poolwise.formula.syntax.nodes import Node
from poolwise.formula.syntax.plan import Plan
from poolwise.model.series import NEVER, Moments
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Ints
from poolwise.workflow.checks.units import CheckedRows


def leading_time_term(plan: Plan) -> Node | None:
    """The first ar(), or else the first rw()."""
    return min(plan.in_time, key=lambda call: call.head != "ar", default=None)


def in_sequence(fit: Fit, units: CheckedRows, groups: Ints | None) -> tuple[Ints, Ints | None]:
    """An order that keeps groups together, and in them series; and each row's predecessor, or -1.

    Under a trend alone, the groups are the series. Rows that share a moment have no sequence.
    """
    groups = np.zeros(units.rows.size, np.intp) if groups is None else groups
    if not fit.regressions or not (call := leading_time_term(fit.regression().encoding.plan)):
        return np.argsort(groups, kind="stable"), None
    table = Table(fit.own_rows(), Memory(fit.regression().encoding.learnt, learning=False))
    moments = Timed(series_of(table, call), time_of(table, call)).take(units.rows).moments
    if call.head == "rw":
        moments = Moments(groups, moments.times)
    previous, steps = moments.previous()
    order = moments.order[np.argsort(groups[moments.order], kind="stable")]
    return order, np.where(steps < NEVER, previous, -1) if steps.all() else None
