"""Leave-one-out cross-validation, with refits only where nothing cheaper is reliable."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section
from poolwise.posterior.printing import plain, rounded
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import FitWarning, InputError, joined, listing, whole_number
from poolwise.runtime.threads import one_blas_thread
from poolwise.workflow.results import (
    Printed,
    check_fit,
    check_single,
    convergence_caveat,
    partitions,
)
from poolwise.workflow.scoring.left_out import LeftOut, Method, check_draws, leave_out
from poolwise.workflow.scoring.refitting import usual_budget
from poolwise.workflow.scoring.scored_rows import ScoredRows
from poolwise.workflow.scoring.units import Units
from poolwise.workflow.scoring.whole_groups import fitted_groups, leave_groups_out

_METHODS = [method.name.lower() for method in Method]
_NO_P_LOO = (
    "There is no p_loo, since it would rest on a few draws that fit every row almost exactly. "
    "That does not affect elpd."
)


@dataclass(frozen=True, repr=False, eq=False)
class Loo(Printed):
    """How well a model predicts each fitted observation, or each group, from all the others."""

    elpd: float  # the sum of the observations' log predictive densities: higher is better
    se: float
    p_loo: float  # the effective number of parameters, or NaN if the draws cannot tell
    pointwise: pd.DataFrame  # elpd, p_loo, pareto_k and method, by fitted row or by group
    observations: int  # that the rows stand for
    k_limit: float  # a row whose Pareto k is above it is not scored reliably
    draws: int
    efficiency: float  # the effective share of the draws, which sets the length of the tail
    refits: int  # that were made
    scope: tuple[str, ...]  # what is left out
    problems: tuple[str, ...]
    leave_out: str | None = None  # the column whose groups were left out whole

    @property
    def unreliable(self) -> int:
        """The number of rows, or groups, that no method could score reliably."""
        return int((self.pointwise["method"] == "unreliable").sum())

    def sections(self) -> list[Section]:
        rows = [
            ["elpd", rounded(self.elpd, self.se), rounded(self.se, self.se)],
            ["p_loo", f"{self.p_loo:.1f}", ""],
        ][: 1 if math.isnan(self.p_loo) else 2]
        each = f"the {self.observations:,} observations"
        if self.leave_out is not None:
            each = f"the {len(self.pointwise):,} levels of {self.leave_out}, with all its rows,"
        meaning = (
            f"elpd adds up the log probability, or density, that the model gives each of {each} "
            "when that one is left out. Higher is better, and only differences between models mean "
            "something." + " p_loo is the effective number of parameters." * (len(rows) > 1)
        )
        sound = f"Every Pareto k is at most {self.k_limit:.2f}, so the approximation is reliable."
        sentences = [meaning, *self.scope, *self._remedies(), *(self.problems or [sound])]
        return [Section("Leave-one-out cross-validation", rows, ["", "estimate", "se"], sentences)]

    def _remedies(self) -> list[str]:
        methods, sentences = self.pointwise["method"], []
        if (count := (methods == "integrated").sum()) and self.leave_out is None:
            sentences.append(f"Rows scored with their groups' effects integrated out: {count:,}.")
        if len(refitted := methods.index[methods == "refit"]):
            sentences.append(
                f"{'Groups' if self.leave_out else 'Rows'} that sway the fit so much that they "
                f"were scored by refitting: {len(refitted):,} (index {listing(refitted, most=5)})."
            )
        return sentences

    def to_json(self) -> dict[str, Any]:
        counts = {"rows": len(self.pointwise), "unreliable": self.unreliable}
        return dict(plain({k: v for k, v in vars(self).items() if k != "pointwise"} | counts))


@one_blas_thread()
def loo(
    fit: Fit,
    leave_out: str | None = None,
    *,
    response: str | None = None,
    data: Any = None,
    refits: int | None = None,
    threads: int | None = None,
) -> Loo:
    """Score each fitted observation, or each group, as if it had been left out of the fit.

    Args:
        fit: A fit of a formula, with its rows.
        leave_out: A column whose groups are left out whole. None leaves out single observations.
        response: The one to score, of several. None scores them jointly.
        data: The table that was fitted, if the model does not use the column `leave_out`.
        refits: The most that may be made, for rows that importance sampling cannot score. None
            means from 5 to 200, by the size of the fit.
        threads: None means all cores. It never changes the result.

    Warns:
        FitWarning: If some rows could not be scored reliably.
    """
    rows = ScoredRows.of(check_single(check_fit(fit)), response=response, threads=threads)
    if leave_out is None:
        result = score_units(fit, rows, rows.units(), refits)[0]
    else:
        result = score_groups(fit, rows, rows.units(), refits, leave_out, data)
    if result.problems:
        warnings.warn(" ".join(result.problems), FitWarning, stacklevel=3)
    return result


def sum_error(values: Floats, counts: Floats | float = 1.0, worth: Floats | float = 1.0) -> float:
    """The standard error of a sum of values that each occur so often, and are worth so much."""
    with np.errstate(invalid="ignore", over="ignore"):
        centre = np.average(values, weights=np.broadcast_to(counts * worth, values.shape))
        return math.sqrt((counts * (worth * (values - centre)) ** 2).sum())


def quiet_loo(fit: Fit, threads: int | None = None, refits: int | None = None) -> Loo:
    """`loo`, with its problems left in the result."""
    rows = ScoredRows.of(check_single(fit), threads=threads)
    return score_units(fit, rows, rows.units(), refits)[0]


def score_units(
    fit: Fit, rows: ScoredRows, units: Units, refits: int | None
) -> tuple[Loo, LeftOut]:
    """The result by rows, and the scores of their units."""
    scores = leave_out(fit, rows, units, _budget(fit, rows, units, refits))
    size = rows.positions.size
    k, methods = np.full(size, np.nan), np.zeros(size, np.intp)
    np.fmax.at(k, units.rows, scores.pareto_k)
    np.maximum.at(methods, units.rows, scores.methods)
    elpd, p_loo = (units.by_row(x, size) for x in (scores.elpd, scores.within - scores.elpd))
    scope = _scope(fit, rows, units)
    if not scores.is_within_sound:
        p_loo, scope = np.full(size, np.nan), [*scope, _NO_P_LOO]
    table = _table(rows.lead.index[rows.positions], elpd, p_loo, k, methods)
    if rows.scored is not None:
        table = table[np.isin(fit.model.positions, fit.regression(rows.scored).positions)]
    se = sum_error(scores.elpd, units.counts, units.worth)
    return _result(fit, rows, units, scores, table, se, scope, None), scores


def score_groups(
    fit: Fit, rows: ScoredRows, units: Units, refits: int | None, name: str, data: Any
) -> Loo:
    """The result by the groups of a column."""
    budget, groups = _budget(fit, rows, units, refits), fitted_groups(fit, name, data)
    if np.unique(groups.codes[units.rows]).size < 2:
        raise InputError(f"{name!r} has one level, so leaving it out would leave no rows.")
    scores, present = leave_groups_out(fit, rows, units, groups, budget)
    index = pd.Index(groups.levels, name=name)[present]
    table = _table(index, scores.elpd, scores.within - scores.elpd, scores.pareto_k, scores.methods)
    scope = [f"This scores the prediction of a new {name}, all of whose rows are left out at once."]
    scope += responses_note(rows)
    return _result(fit, rows, units, scores, table, sum_error(scores.elpd), scope, name)


def _budget(fit: Fit, rows: ScoredRows, units: Units, refits: int | None) -> int:
    if not units.rows.size:
        raise InputError("No row has any trials, so there is nothing to leave out.")
    check_draws(rows)
    return usual_budget(fit) if refits is None else whole_number("refits", refits, 0)


def _table(index: pd.Index, elpd: Floats, p_loo: Floats, k: Floats, methods: Ints) -> pd.DataFrame:
    named = pd.Categorical.from_codes(methods, pd.Index(_METHODS))
    return pd.DataFrame({"elpd": elpd, "p_loo": p_loo, "pareto_k": k, "method": named}, index)


def _result(
    fit: Fit,
    rows: ScoredRows,
    units: Units,
    scores: LeftOut,
    pointwise: pd.DataFrame,
    se: float,
    scope: list[str],
    factor: str | None,
) -> Loo:
    doubts = _influential(pointwise["pareto_k"], scores, "groups" if factor else "rows")
    return Loo(
        elpd=float(pointwise["elpd"].sum(skipna=False)),
        se=se,
        p_loo=float(pointwise["p_loo"].sum(skipna=False)),
        pointwise=pointwise,
        observations=int(units.counts.sum()),
        k_limit=scores.k_limit,
        draws=rows.lead.draw_count,
        efficiency=scores.efficiency,
        refits=scores.refits,
        scope=tuple(scope),
        problems=(*convergence_caveat(fit), *doubts),
        leave_out=factor,
    )


def responses_note(rows: ScoredRows) -> list[str]:
    """What is scored, of several responses."""
    if rows.is_joint:
        return [f"{joined(rows.regressions)} are scored jointly. For one alone, give response=."]
    several = len(rows.regressions) > 1
    return [
        f"Only {rows.scored} is scored, with none of its row's other responses known."
    ] * several


def _scope(fit: Fit, scored: ScoredRows, units: Units) -> list[str]:
    first_factor, rows = next(iter(partitions(fit)), None), scored.observations
    are_whole = (units.outcomes.trials != 1).any()
    remarks = {
        "This scores the prediction of another row of a known group. To score that of a new "
        f"group, give leave_out={first_factor!r}.": first_factor,
        "Each row is predicted from later times as well as earlier ones. To score forecasts, use "
        "pw.cross_validate with future=.": any(
            own.encoding.plan.in_time for own in scored.regressions.values()
        ),
        "A weight counts observations, which are left out one at a time.": (
            units.weights < rows.weights[units.rows]
        ).any(),
        "An observation is left out with all its fractional weight, which multiplies its score.": (
            units.worth != 1
        ).any(),
        "A row is left out with all its trials.": are_whole,
        "Trials are left out one at a time.": (rows.trials != 1).any() and not are_whole,
        "A censored row is scored by the probability of lying where it is known to.": (
            rows.censoring.any()
        ),
    }
    return [*responses_note(scored), *(text for text, applies in remarks.items() if applies)]


def _influential(k: "pd.Series[float]", scores: LeftOut, what: str) -> list[str]:
    high = k[k > scores.k_limit].sort_values(ascending=False)
    if high.empty:
        return []
    return [
        f"Pareto k is above {scores.k_limit:.2f} in {len(high):,} of {len(k):,} {what}, up to "
        f"{high.iloc[0]:.2f} (index {listing(high.index, most=5)}), so elpd is likely too high. "
        f"Only refits can score them, but {scores.obstacle}. Look at these {what}, or use "
        "pw.cross_validate."
    ]
