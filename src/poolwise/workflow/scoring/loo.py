"""Leave-one-out cross-validation without refitting, by Pareto-smoothed importance sampling."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poolwise.diagnostics import psis
from poolwise.diagnostics.convergence import mean_sizes
from poolwise.model.draws import Draws
from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.posterior.printing import plain, rounded
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import FitWarning, InputError, listing
from poolwise.workflow.results import Printed, check_fit, check_single, convergence_caveat

_MOST_EFFECTS = 400  # of one term; the efficiency of more is estimated from so many


@dataclass(frozen=True, repr=False, eq=False)
class Loo(Printed):
    """How well a model predicts each fitted row from all the others."""

    elpd: float  # the sum of the rows' log predictive densities: higher is better
    se: float
    p_loo: float  # the effective number of parameters
    pointwise: pd.DataFrame  # elpd, p_loo and pareto_k, with the fitted rows' index
    k_limit: float  # a row whose Pareto k is above it is not scored reliably
    draws: int
    efficiency: float  # the effective share of the draws, which sets the length of the tail
    scope: tuple[str, ...]  # what one left-out row stands for
    problems: tuple[str, ...]

    @property
    def unreliable(self) -> int:
        """The number of rows whose Pareto k is too high."""
        return int((self.pointwise["pareto_k"] > self.k_limit).sum())

    def sections(self) -> list[Section]:
        rows = [
            ["elpd", rounded(self.elpd, self.se), rounded(self.se, self.se)],
            ["p_loo", f"{self.p_loo:.1f}", ""],
        ]
        meaning = (
            f"elpd adds up the log probability, or density, that the model gives each of the "
            f"{len(self.pointwise):,} rows when that row is left out. Higher is better, and only "
            "differences between models mean something. p_loo is the effective number of "
            "parameters."
        )
        sound = f"Every Pareto k is at most {self.k_limit:.2f}, so the approximation is reliable."
        sentences = [meaning, *self.scope, *(self.problems or [sound])]
        return [Section("Leave-one-out cross-validation", rows, ["", "estimate", "se"], sentences)]

    def to_json(self) -> dict[str, Any]:
        counts = {"rows": len(self.pointwise), "unreliable": self.unreliable}
        return dict(plain({k: v for k, v in vars(self).items() if k != "pointwise"} | counts))


def loo(fit: Fit, *, threads: int | None = None) -> Loo:
    """Score each fitted row as if it had been left out of the fit (PSIS-LOO).

    Warns:
        FitWarning: If some rows are too influential for the approximation.
    """
    result = quiet_loo(check_fit(fit), threads)
    if result.problems:
        warnings.warn(" ".join(result.problems), FitWarning, stacklevel=2)
    return result


def scored_rows(
    fit: Fit, threads: int | None = None, data: Any = None, **asked: Any
) -> RegressionPredictive:
    """Rows with their responses: the fitted ones, or those of `data`."""
    rows = None
    if fit.family:
        table = fit.own_rows() if data is None else data
        rows = fit.predictive(table, response=True, threads=threads, **asked)
    if not isinstance(rows, RegressionPredictive):
        raise InputError(
            "This needs a likelihood, and a model that can only be simulated has none. "
            "Use pw.predictive_check, or predict rows that were held out."
        )
    return rows


def sum_error(values: Floats) -> float:
    """The standard error of a sum over rows."""
    with np.errstate(invalid="ignore"):
        return math.sqrt(values.size * values.var())


def quiet_loo(fit: Fit, threads: int | None = None) -> Loo:
    """`loo`, with its problems left in the result."""
    rows = scored_rows(check_single(fit), threads)
    if rows.draw_count < psis.LEAST_DRAWS:
        raise InputError(
            f"Leave-one-out needs at least {psis.LEAST_DRAWS} draws, and this fit has "
            f"{rows.draw_count}. Fit again with more."
        )
    efficiency = _efficiency(fit.posterior)

    def score(span: slice) -> Floats:
        return np.array(psis.leave_one_out(rows.log_likelihood(span).T, efficiency)[:3])

    elpd, within, k = np.concatenate(rows.map(score, "Leaving out rows"), axis=1)
    columns = {"elpd": elpd, "p_loo": within - elpd, "pareto_k": k}
    pointwise = pd.DataFrame(columns, index=rows.index[rows.positions])
    limit = psis.reliable_k(rows.draw_count)
    return Loo(
        elpd=float(elpd.sum()),
        se=sum_error(elpd[rows.observations.weights > 0]),
        p_loo=float(columns["p_loo"].sum()),
        pointwise=pointwise,
        k_limit=limit,
        draws=rows.draw_count,
        efficiency=efficiency,
        scope=tuple(_scope(fit, rows)),
        problems=(*convergence_caveat(fit), *_influential(pointwise["pareto_k"], limit)),
    )


def _efficiency(draws: Draws) -> float:
    """As in ArviZ: the effective share of the draws, averaged over all parameters."""
    if len(draws.values) == 1:
        return 1.0
    parts = [(draws.values[:, :: draws.stride if draws.groups else 1], draws.values.shape[2])]
    for term in draws.groups:
        flat = term.values.reshape(*term.values.shape[:2], -1)
        parts.append((flat[..., :: math.ceil(flat.shape[2] / _MOST_EFFECTS)], flat.shape[2]))
    shares = [np.nan_to_num(mean_sizes(part) / part[..., 0].size, nan=1.0) for part, _ in parts]
    return float(np.average([share.mean() for share in shares], weights=[n for _, n in parts]))


def _scope(fit: Fit, rows: RegressionPredictive) -> list[str]:
    sentences = []
    if fit.groups:
        sentences.append(
            "This scores the prediction of another row of a known group. To score that of a new "
            f"group, use pw.cross_validate(fit, leave_out={next(iter(fit.groups))!r})."
        )
    if (rows.observations.weights != 1).any():
        sentences.append("A row is left out with all its weight, which multiplies its score.")
    if (rows.observations.trials != 1).any():
        sentences.append("A row is left out with all its trials.")
    if rows.observations.censoring.any():
        sentences.append("A censored row is scored by the probability of lying beyond its limit.")
    return sentences


def _influential(k: "pd.Series[float]", limit: float) -> list[str]:
    high = k[k > limit].sort_values(ascending=False)
    if high.empty:
        return []
    return [
        f"Pareto k is above {limit:.2f} in {len(high):,} of {len(k):,} rows, up to "
        f"{high.iloc[0]:.2f} (index {listing(high.index, most=5)}). Such a row sways the fit too "
        "much for this approximation, which tends to flatter it. Look at these rows, and use "
        "pw.cross_validate for scores from real refits."
    ]
