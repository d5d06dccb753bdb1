"""Each observation's score given all the others, by the cheapest method that can be trusted."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from poolwise.diagnostics import psis
from poolwise.diagnostics.convergence import mean_sizes
from poolwise.model.draws import Draws
from poolwise.posterior.fit import Fit
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError
from poolwise.runtime.progress import Progress
from poolwise.runtime.threads import Workers
from poolwise.workflow.scoring.own_effects import OwnEffects
from poolwise.workflow.scoring.refitting import NoRefit, Refitter
from poolwise.workflow.scoring.units import Units

_MOST_EFFECTS = 400  # of one term; the efficiency of more is estimated from so many
_SLIGHT = 0.005  # if no draw has more of the weight than this, the shape of the tail is immaterial
_COMMON = 0.01  # where this share fails, influential rows whose k passes by luck are flattered too
_INFLUENTIAL = 0.1  # in p_loo
_INTEGRATED_DRAWS = 2200  # enough for the usual limit of k
_GROUP_ROWS = (16, 256)  # small groups are tried first; the limit keeps the cost linear in rows


class Method(IntEnum):
    """How an observation was scored."""

    IMPORTANCE = 0
    INTEGRATED = 1
    REFIT = 2
    UNRELIABLE = 3


@dataclass
class LeftOut:
    """The arrays have an entry for each unit, and scores are of one observation."""

    elpd: Floats
    within: Floats  # the same score, given all the observations
    pareto_k: Floats
    methods: Ints
    k_limit: float
    efficiency: float
    refits: int = 0
    obstacle: str = ""  # to refitting those that are unreliable

    @property
    def failing(self) -> Ints:
        """The units that have no reliable score."""
        return np.flatnonzero(self.pareto_k > self.k_limit)


def leave_out(fit: Fit, rows: RegressionPredictive, units: Units, budget: int) -> LeftOut:
    """Importance sampling; where that fails, without the own groups' effects; and then refits."""
    if rows.draw_count < psis.LEAST_DRAWS:
        raise InputError(
            f"Leave-one-out needs at least {psis.LEAST_DRAWS} draws, and this fit has "
            f"{rows.draw_count}. Fit again with more."
        )
    scores = _by_importance(units.predictive(rows), units.worth, _efficiency(fit.posterior))
    if scores.failing.size and fit.groups:
        _integrate(scores, fit, rows, units)
    if scores.failing.size:
        _refit(scores, Refitter(fit, units, budget, rows.request.threads))
    scores.methods[scores.failing] = Method.UNRELIABLE
    return scores


def _efficiency(draws: Draws) -> float:
    """As in ArviZ: the effective share of the draws, averaged over all parameters."""
    if len(draws.values) == 1:
        return 1.0
    parts = [(draws.values[:, :: draws.stride if draws.groups else 1], draws.values.shape[2])]
    for term in draws.groups:
        flat = term.values.reshape(*term.values.shape[:2], -1)
        parts.append((flat[..., :: -(-flat.shape[2] // _MOST_EFFECTS)], flat.shape[2]))
    shares = [np.nan_to_num(mean_sizes(part) / part[..., 0].size, nan=1.0) for part, _ in parts]
    return float(np.average([share.mean() for share in shares], weights=[n for _, n in parts]))


def _telling_k(found: psis.LeaveOneOut, limit: float) -> Floats:
    """NaN where k is high only because weights that are all but equal differ by a long tail."""
    k = np.where((found.pareto_k > limit) & (found.heaviest < _SLIGHT), np.nan, found.pareto_k)
    return np.where(np.isfinite(found.elpd), k, np.inf)


def _by_importance(rows: RegressionPredictive, worth: Floats, efficiency: float) -> LeftOut:
    def score(span: slice) -> Floats:
        values = rows.log_likelihood(span).T
        if (worth[span] == 1).all():
            return np.array(psis.leave_one_out(values, efficiency))
        return np.array(psis.leave_one_out(values * worth[span, None], efficiency, values))

    found = psis.LeaveOneOut(*np.concatenate(rows.map(score, "Leaving out rows"), axis=1))
    limit, methods = psis.reliable_k(rows.draw_count), np.full(worth.size, Method.IMPORTANCE)
    return LeftOut(found.elpd, found.within, _telling_k(found, limit), methods, limit, efficiency)


def _suspects(scores: LeftOut) -> Ints:
    if scores.failing.size < _COMMON * scores.elpd.size:
        return scores.failing
    with np.errstate(invalid="ignore"):
        return np.union1d(
            scores.failing, np.flatnonzero(scores.within - scores.elpd > _INFLUENTIAL)
        )


def _integrate(scores: LeftOut, fit: Fit, every: RegressionPredictive, units: Units) -> None:
    request = replace(every.request, draws=_INTEGRATED_DRAWS)
    rows = fit.regression().predictive(fit.posterior, fit.own_rows(), request)
    own = OwnEffects(rows, fit.posterior, units)
    thinning = every.draw_count / rows.draw_count
    efficiency = max(scores.efficiency, min(scores.efficiency * thinning, 1))

    def score(unit: int) -> None:
        tried: list[int] = []
        for most in _GROUP_ROWS:
            if (terms := own.terms(unit, most)) != tried:
                taken, scored = own.log_likelihoods(unit, tried := terms)
                found = psis.leave_one_out(taken[None], efficiency, scored[None])
                (k,) = _telling_k(found, scores.k_limit)
                if not k > scores.k_limit or k < scores.pareto_k[unit]:
                    scores.elpd[unit], scores.pareto_k[unit] = found.elpd[0], k
                    scores.methods[unit] = Method.INTEGRATED
            if not scores.pareto_k[unit] > scores.k_limit:
                return

    suspects = _suspects(scores).tolist()
    with Workers(rows.request.threads) as workers, Progress() as bar:
        workers.map(score, suspects, lambda done: bar.update("Integrating", done, len(suspects)))


def _refit(scores: LeftOut, refitter: Refitter) -> None:
    failing = scores.failing.tolist()
    try:
        with Progress() as bar:
            for done, unit in enumerate(failing):
                refitter.check(len(failing) - done)
                scores.elpd[unit] = refitter.log_density(unit)
                scores.pareto_k[unit], scores.methods[unit] = np.nan, Method.REFIT
                bar.update("Refitting", done + 1, len(failing))
    except NoRefit as obstacle:
        scores.obstacle = str(obstacle)
    scores.refits = refitter.spent
