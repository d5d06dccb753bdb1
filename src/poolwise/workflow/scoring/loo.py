"""Leave-one-out cross-validation, with refits only where nothing cheaper is reliable."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poolwise.formula import Encoding
from poolwise.model.observations import Observations
from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.posterior.printing import plain, rounded
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import FitWarning, InputError, listing, whole_number
from poolwise.workflow.results import Printed, check_fit, check_single, convergence_caveat
from poolwise.workflow.scoring.left_out import LeftOut, Method, leave_out
from poolwise.workflow.scoring.refitting import usual_budget
from poolwise.workflow.scoring.units import Units, single_units

_METHODS = [method.name.lower() for method in Method]


@dataclass(frozen=True, repr=False, eq=False)
class Loo(Printed):
    """How well a model predicts each fitted observation from all the others."""

    elpd: float  # the sum of the observations' log predictive densities: higher is better
    se: float
    p_loo: float  # the effective number of parameters
    pointwise: pd.DataFrame  # elpd, p_loo, pareto_k and method, with the fitted rows' index
    observations: int  # that the rows stand for
    k_limit: float  # a row whose Pareto k is above it is not scored reliably
    draws: int
    efficiency: float  # the effective share of the draws, which sets the length of the tail
    refits: int  # that were made
    scope: tuple[str, ...]  # what is left out
    problems: tuple[str, ...]

    @property
    def unreliable(self) -> int:
        """The number of rows that no method could score reliably."""
        return int((self.pointwise["method"] == "unreliable").sum())

    def sections(self) -> list[Section]:
        rows = [
            ["elpd", rounded(self.elpd, self.se), rounded(self.se, self.se)],
            ["p_loo", f"{self.p_loo:.1f}", ""],
        ]
        meaning = (
            f"elpd adds up the log probability, or density, that the model gives each of the "
            f"{self.observations:,} observations when that one is left out. Higher is better, and "
            "only differences between models mean something. p_loo is the effective number of "
            "parameters."
        )
        sound = f"Every Pareto k is at most {self.k_limit:.2f}, so the approximation is reliable."
        sentences = [meaning, *self.scope, *self._remedies(), *(self.problems or [sound])]
        return [Section("Leave-one-out cross-validation", rows, ["", "estimate", "se"], sentences)]

    def _remedies(self) -> list[str]:
        methods, sentences = self.pointwise["method"], []
        if count := (methods == "integrated").sum():
            sentences.append(f"Rows scored with their groups' effects integrated out: {count:,}.")
        if len(refitted := methods.index[methods == "refit"]):
            sentences.append(
                f"Rows that sway the fit so much that they were scored by refitting: "
                f"{len(refitted):,} (index {listing(refitted, most=5)})."
            )
        return sentences

    def to_json(self) -> dict[str, Any]:
        counts = {"rows": len(self.pointwise), "unreliable": self.unreliable}
        return dict(plain({k: v for k, v in vars(self).items() if k != "pointwise"} | counts))


def loo(fit: Fit, *, refits: int | None = None, threads: int | None = None) -> Loo:
    """Score each fitted observation as if it had been left out of the fit.

    Args:
        fit: A fit of a formula, with its rows.
        refits: The most that may be made, for rows that importance sampling cannot score. None
            means from 5 to 200, by the size of the fit.
        threads: None means all cores. It never changes the result.

    Warns:
        FitWarning: If some rows could not be scored reliably.
    """
    result = quiet_loo(check_fit(fit), threads, refits)
    if result.problems:
        warnings.warn(" ".join(result.problems), FitWarning, stacklevel=2)
    return result


def encoding_for_scores(fit: Fit) -> Encoding:
    """Refuses a fit of a simulator, whose rows have no likelihood to score."""
    if not check_fit(fit).regressions:
        raise InputError(
            "This needs a likelihood, and a model that can only be simulated has none. "
            "Use pw.predictive_check, or predict rows that were held out."
        )
    return fit.regression().encoding


def scored_rows(
    fit: Fit, threads: int | None = None, data: Any = None, **asked: Any
) -> RegressionPredictive:
    """Rows with their responses: the fitted ones, or those of `data`."""
    encoding_for_scores(fit)
    table = fit.own_rows() if data is None else data
    rows = fit.predictive(table, response=True, threads=threads, **asked)
    assert isinstance(rows, RegressionPredictive)
    return rows


def sum_error(values: Floats, counts: Floats | float = 1.0, worth: Floats | float = 1.0) -> float:
    """The standard error of a sum of values that each occur so often, and are worth so much."""
    with np.errstate(invalid="ignore", over="ignore"):
        centre = np.average(values, weights=np.broadcast_to(counts * worth, values.shape))
        return math.sqrt((counts * (worth * (values - centre)) ** 2).sum())


def quiet_loo(fit: Fit, threads: int | None = None, refits: int | None = None) -> Loo:
    """`loo`, with its problems left in the result."""
    rows = scored_rows(check_single(fit), threads)
    return score_units(fit, rows, single_units(rows.observations), refits)[0]


def score_units(
    fit: Fit, rows: RegressionPredictive, units: Units, refits: int | None
) -> tuple[Loo, LeftOut]:
    """The result by rows, and the scores of their units."""
    budget = usual_budget(fit) if refits is None else whole_number("refits", refits, 0)
    if not units.rows.size:
        raise InputError("No row has any trials, so there is nothing to leave out.")
    scores, size = leave_out(fit, rows, units, budget), rows.positions.size
    k, methods = np.full(size, np.nan), np.zeros(size, np.intp)
    np.fmax.at(k, units.rows, scores.pareto_k)
    np.maximum.at(methods, units.rows, scores.methods)
    columns = {
        "elpd": units.by_row(scores.elpd, size),
        "p_loo": units.by_row(scores.within - scores.elpd, size),
        "pareto_k": k,
        "method": pd.Categorical.from_codes(methods, pd.Index(_METHODS)),
    }
    pointwise = pd.DataFrame(columns, index=rows.index[rows.positions])
    result = Loo(
        elpd=float(pointwise["elpd"].sum(skipna=False)),
        se=sum_error(scores.elpd, units.counts, units.worth),
        p_loo=float(pointwise["p_loo"].sum(skipna=False)),
        pointwise=pointwise,
        observations=int(units.counts.sum()),
        k_limit=scores.k_limit,
        draws=rows.draw_count,
        efficiency=scores.efficiency,
        refits=scores.refits,
        scope=tuple(_scope(fit, rows.observations, units)),
        problems=(*convergence_caveat(fit), *_influential(pointwise["pareto_k"], scores)),
    )
    return result, scores


def _scope(fit: Fit, rows: Observations, units: Units) -> list[str]:
    first_factor = next(iter(fit.groups), None)
    are_whole = (units.outcomes.trials != 1).any()
    remarks = {
        "This scores the prediction of another row of a known group. To score that of a new "
        f"group, use pw.cross_validate(fit, leave_out={first_factor!r}).": fit.groups,
        "A weight counts observations, which are left out one at a time.": (
            units.weights < rows.weights[units.rows]
        ).any(),
        "An observation is left out with all its fractional weight, which multiplies its score.": (
            units.worth != 1
        ).any(),
        "A row is left out with all its trials.": are_whole,
        "Trials are left out one at a time.": (rows.trials != 1).any() and not are_whole,
        "A censored row is scored by the probability of lying beyond its limit.": (
            rows.censoring.any()
        ),
    }
    return [text for text, applies in remarks.items() if applies]


def _influential(k: "pd.Series[float]", scores: LeftOut) -> list[str]:
    high = k[k > scores.k_limit].sort_values(ascending=False)
    if high.empty:
        return []
    return [
        f"Pareto k is above {scores.k_limit:.2f} in {len(high):,} of {len(k):,} rows, up to "
        f"{high.iloc[0]:.2f} (index {listing(high.index, most=5)}), so elpd is likely too high. "
        f"Only refits can score them, but {scores.obstacle}. Look at these rows, or use "
        "pw.cross_validate."
    ]
