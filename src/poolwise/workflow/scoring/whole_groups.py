"""Each group's score given all the other groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from poolwise.data.columns import Labels
from poolwise.diagnostics import psis
from poolwise.model.model import Model
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError
from poolwise.runtime.progress import Progress
from poolwise.runtime.threads import Workers
from poolwise.workflow.checks.bins import fitted_column
from poolwise.workflow.results import partitions
from poolwise.workflow.scoring.grouped_rows import GroupedRows, related_latents
from poolwise.workflow.scoring.left_out import LeftOut, Method, draws_for, passes, thinned
from poolwise.workflow.scoring.marginal import Integral
from poolwise.workflow.scoring.refitting import Gain, Refitter, with_less_weight
from poolwise.workflow.scoring.scored_rows import ScoredRows
from poolwise.workflow.scoring.series import check_whole_series
from poolwise.workflow.scoring.split import whole_groups
from poolwise.workflow.scoring.units import Units

_MOST_EFFECTS = 250  # in one integral, whose cost is their cube


def fitted_groups(fit: Fit, name: str, data: Any) -> Labels:
    """Each fitted row's group, by a grouping factor or a column."""
    if name in fit.groups and name not in partitions(fit):
        raise InputError(f"Rows belong to several groups of {name}, so none can be left out whole.")
    frame = fit.own_rows()
    for own in fit.regressions.values():
        if name in own.encoding.group_columns and own.positions.size == len(frame):
            for term in (x for p in own.encoding.encode(frame).parts.values() for x in p.groups):
                if term.factor == name and term.codes is not None:
                    return Labels(term.codes.astype(np.intp), own.encoding.group_levels[name])
    return whole_groups(fitted_column(fit, name, data))


@dataclass(frozen=True)
class _Group:
    """What a `Refitter` needs to take it out."""

    places: Ints  # its rows
    response: str | None
    threads: int | None

    def integral(self, grouped: GroupedRows) -> Integral:
        """Over its own effects, and those of the groups that are nested in it."""
        rows = self.places
        levels = grouped.nested(rows)
        if (size := grouped.size(levels)) > _MOST_EFFECTS:
            raise InputError(
                f"One group holds {size:,} effects, and no more than {_MOST_EFFECTS} can be "
                "integrated out at once. Use pw.cross_validate, with the same leave_out."
            )
        return grouped.integral(rows, levels)

    def model(self, fitted: Model, share: float) -> Model:
        return with_less_weight(fitted, self.places, 0.0, share, self.response)

    def gain(self, fit: Fit, share: float) -> Gain:
        every = ScoredRows.of(fit, response=self.response, threads=self.threads)
        rows = thinned(every, fit, self.places.size)[0]
        integral = self.integral(GroupedRows(rows, related_latents(fit)))
        scored = integral.rows.only_scored()

        def log(at: float) -> Floats | float:
            lessened = scored.reweighted(dict.fromkeys(scored.responses, at))
            return integral.log(lessened, is_fitted=at == share) if at else 0.0

        return lambda low, high: np.asarray(log(high) - log(low))


def leave_groups_out(
    fit: Fit, every: ScoredRows, units: Units, groups: Labels, budget: int
) -> tuple[LeftOut, Ints]:
    """The scores of the groups that hold any observation, and which those are."""
    check_whole_series(every, groups)
    present, threads = np.unique(groups.codes[units.rows]), every.lead.request.threads
    sizes, related = np.bincount(groups.codes), related_latents(fit)
    members = np.split(np.argsort(groups.codes, kind="stable"), sizes.cumsum())
    each = [_Group(members[code], every.scored, threads) for code in present]
    results, left = np.empty((len(each), 5)), np.arange(len(each))
    for rows, efficiency in passes(every, fit, len(each), int(sizes.max())):
        results[left] = _scores(GroupedRows(rows, related), [each[x] for x in left], efficiency)
        pareto_k = psis.LeaveOneOut(*results.T[:-1]).pareto_k
        if not (left := np.flatnonzero(pareto_k > psis.reliable_k(rows.lead.draw_count))).size:
            break
    *found, methods = results.T
    draws = min(draws_for(int(sizes.max())), every.lead.draw_count)
    scores = LeftOut.of(psis.LeaveOneOut(*found), draws, efficiency)
    scores.methods[:] = methods
    scores.refit(Refitter(fit, budget, threads), each.__getitem__)
    orders = np.bincount(groups.codes, _orders(every, units))[present]
    scores.elpd -= orders
    scores.within -= orders
    return scores, present


def _scores(grouped: GroupedRows, each: list[_Group], efficiency: float) -> list[list[float]]:
    """For each group, the fields of `psis.LeaveOneOut` and then its method."""

    def score(group: _Group) -> list[float]:
        integral = group.integral(grouped)
        taken, own = integral.log(integral.rows, is_fitted=True), integral.rows.only_scored()
        scored = None if own is integral.rows else integral.log(own, is_fitted=False)[None]
        found = psis.leave_one_out(taken[None], efficiency, scored)
        return [*np.ravel(found), Method.INTEGRATED if integral.loadings else Method.IMPORTANCE]

    with Workers(grouped.rows.lead.request.threads) as workers, Progress() as bar:
        return workers.map(score, each, lambda done: bar.update("Integrating", done, len(each)))


def _orders(rows: ScoredRows, units: Units) -> Floats:
    """What a row's likelihood has beyond its units': the number of orders of its trials."""
    known, family = rows.observations, rows.lead.family
    if np.array_equal(units.outcomes.trials, known.trials[units.rows]):
        return np.zeros(known.y.size)
    return known.weights * family.constant(known)
