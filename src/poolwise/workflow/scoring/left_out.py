"""Each observation's score given all the others, by the cheapest method that can be trusted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np

from poolwise.diagnostics import psis
from poolwise.diagnostics.convergence import mean_sizes
from poolwise.model.draws import Draws
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError
from poolwise.runtime.progress import Progress
from poolwise.runtime.threads import Workers
from poolwise.workflow.scoring import normal_groups
from poolwise.workflow.scoring.grouped_rows import (
    GroupedRows,
    Level,
    SharedEffects,
    related_latents,
)
from poolwise.workflow.scoring.own_effects import OwnEffects
from poolwise.workflow.scoring.refitting import NoRefit, OneObservation, Refitter, Removal
from poolwise.workflow.scoring.scored_rows import ScoredRows
from poolwise.workflow.scoring.units import Units

_MOST_EFFECTS = 400  # of one term; the efficiency of more is estimated from so many
_SLIGHT = 0.005  # if no draw has more of the weight than this, the shape of the tail is immaterial
_COMMON = 0.01  # where this share fails, influential rows whose k passes by luck are flattered too
_INFLUENTIAL = 0.1  # in p_loo
_DOUBTFUL = 0.5  # a k above which the weights have no variance
# As sigma nears zero under an effect for each row, the density given all rows has no limit. One
# draw then has this share of a typical row's mean density, and so many times an even share.
_DOMINANT, _LEAST_LEAD = 0.02, 20
_INTEGRATED_DRAWS = 2200  # enough for the usual limit of k
_HELD_VALUES, _FEWEST_DRAWS = 1 << 24, 400
_COST = 128  # of an integral, in rows held
_GROUP_ROWS = (16, 256)  # small groups are tried first; the limit keeps the cost linear in rows


class Method(IntEnum):
    """How an observation was scored."""

    IMPORTANCE = 0
    INTEGRATED = 1
    REFIT = 2
    UNRELIABLE = 3


@dataclass
class LeftOut:
    """The arrays have an entry for each group, or for one observation of each unit."""

    elpd: Floats
    within: Floats  # the same score, given all the observations
    pareto_k: Floats
    methods: Ints
    k_limit: float
    efficiency: float
    refits: int = 0
    obstacle: str = ""  # to refitting those that are unreliable
    is_within_sound: bool = True  # and not the work of a single draw

    @classmethod
    def of(cls, found: psis.LeaveOneOut, draws: int, efficiency: float) -> Self:
        """By importance sampling with so many draws."""
        limit, methods = psis.reliable_k(draws), np.full(found.elpd.size, Method.IMPORTANCE)
        return cls(found.elpd, found.within, _telling_k(found, limit), methods, limit, efficiency)

    @property
    def failing(self) -> Ints:
        """The entries that have no reliable score."""
        return np.flatnonzero(self.pareto_k > self.k_limit)

    def refit(self, refitter: Refitter, removal: Callable[[int], Removal]) -> None:
        """Score those by refits, or else mark them."""
        failing = self.failing.tolist()
        try:
            with Progress() as bar:
                for done, entry in enumerate(failing):
                    refitter.check(len(failing) - done)
                    self.elpd[entry] = refitter.log_density(removal(entry))
                    self.pareto_k[entry], self.methods[entry] = np.nan, Method.REFIT
                    bar.update("Refitting", done + 1, len(failing))
        except NoRefit as obstacle:
            self.obstacle = str(obstacle)
        self.refits, self.methods[self.failing] = refitter.spent, Method.UNRELIABLE


def leave_out(fit: Fit, rows: ScoredRows, units: Units, budget: int) -> LeftOut:
    """Importance sampling; where that fails, without the own groups' effects; and then refits."""
    scores = _by_importance(rows.of_units(units), units.worth, _efficiency(fit.posterior))
    if fit.posterior.groups and (suspects := _suspects(scores).tolist()):
        _integrate(scores, fit, rows, units, suspects)
    refitter = Refitter(fit, budget, rows.lead.request.threads)
    scores.refit(refitter, lambda unit: OneObservation(units, unit, rows.scored))
    return scores


def check_draws(rows: ScoredRows) -> None:
    """Refuse too few for a tail to be fitted."""
    if rows.lead.draw_count < psis.LEAST_DRAWS:
        raise InputError(
            f"Leave-one-out needs at least {psis.LEAST_DRAWS} draws, and this fit has "
            f"{rows.lead.draw_count}. Fit again with more."
        )


def thinned(every: ScoredRows, fit: Fit, at_once: int = 1) -> tuple[ScoredRows, float]:
    """The fitted rows with no more draws than an integral needs, and their effective share.

    There are fewer if very many rows are to be held `at_once`.
    """
    asked: Any = {"draws": draws_for(at_once), "threads": every.lead.request.threads}
    efficiency = _efficiency(fit.posterior)
    if every.lead.draw_count <= asked["draws"]:
        return every, efficiency
    rows = ScoredRows.of(fit, response=every.scored, **asked)
    thinning = every.lead.draw_count / rows.lead.draw_count
    return rows, max(efficiency, min(efficiency * thinning, 1))


def passes(
    every: ScoredRows, fit: Fit, integrals: int, at_once: int = 1
) -> Iterator[tuple[ScoredRows, float]]:
    """`thinned`. Many integrals are first tried with fewer draws, and those that fail with all."""
    first, last = draws_for(max(_COST * integrals, at_once)), draws_for(at_once)
    if first < min(last, every.lead.draw_count):
        yield thinned(every, fit, _COST * integrals)
    yield thinned(every, fit, at_once)


def draws_for(at_once: int) -> int:
    """The most that are used, with so many rows held at once."""
    return min(_INTEGRATED_DRAWS, max(_HELD_VALUES // at_once, _FEWEST_DRAWS))


def _efficiency(draws: Draws) -> float:
    """As in ArviZ: the effective share of the draws, averaged over all parameters."""
    if len(draws.values) == 1:
        return 1.0
    parts = [(draws.values[:, :: draws.paired_stride], draws.values.shape[2])]
    for term in draws.groups:
        flat = term.values.reshape(*term.values.shape[:2], -1)
        parts.append((flat[..., :: -(-flat.shape[2] // _MOST_EFFECTS)], flat.shape[2]))
    shares = [np.nan_to_num(mean_sizes(part) / part[..., 0].size, nan=1.0) for part, _ in parts]
    return float(np.average([share.mean() for share in shares], weights=[n for _, n in parts]))


def _telling_k(found: psis.LeaveOneOut, limit: float) -> Floats:
    """NaN where k is high only because weights that are all but equal differ by a long tail."""
    k = np.where((found.pareto_k > limit) & (found.heaviest < _SLIGHT), np.nan, found.pareto_k)
    return np.where(np.isfinite(found.elpd), k, np.inf)


def _by_importance(rows: ScoredRows, worth: Floats, efficiency: float) -> LeftOut:
    scored = rows.only_scored()

    def score(span: slice) -> Floats:
        values = rows.log_likelihood(span).T
        if (worth[span] == 1).all() and scored is rows:
            return np.array([*psis.leave_one_out(values, efficiency), values.max(axis=1)])
        own = values if scored is rows else scored.log_likelihood(span).T
        found = psis.leave_one_out(values * worth[span, None], efficiency, own)
        return np.array([*found, own.max(axis=1)])

    *found, highest = np.concatenate(rows.map(score, "Leaving out rows"), axis=1)
    scores = LeftOut.of(psis.LeaveOneOut(*found), draws := rows.lead.draw_count, efficiency)
    with np.errstate(invalid="ignore"):
        shares = np.exp(highest - scores.within) / draws  # of the draw that fits each row best
    scores.is_within_sound = not np.median(shares) > max(_DOMINANT, _LEAST_LEAD / draws)
    return scores


def _suspects(scores: LeftOut) -> Ints:
    """Those whose k fails, and influential ones whose k may have passed by luck."""
    is_common = scores.failing.size >= _COMMON * scores.elpd.size
    with np.errstate(invalid="ignore"):
        is_influential = scores.within - scores.elpd > _INFLUENTIAL
    is_doubtful = is_influential & (is_common | (scores.pareto_k > _DOUBTFUL))
    return np.union1d(scores.failing, np.flatnonzero(is_doubtful))


def _integrate(
    scores: LeftOut, fit: Fit, every: ScoredRows, units: Units, suspects: list[int]
) -> None:
    related = related_latents(fit)
    for rows, efficiency in passes(every, fit, len(suspects)):
        _integrate_some(scores, GroupedRows(rows, related), efficiency, units, suspects)
        limit = psis.reliable_k(rows.lead.draw_count)
        if not (suspects := [unit for unit in suspects if scores.pareto_k[unit] > limit]):
            return


def _integrate_some(
    scores: LeftOut, groups: GroupedRows, efficiency: float, units: Units, suspects: list[int]
) -> None:
    rows = groups.rows
    is_plain = len(rows.keys) == 1 and not (rows.lead.expressions or rows.lead.serial)
    kind = OwnEffects if is_plain else SharedEffects
    own = kind(groups, units)
    limit = min(scores.k_limit, psis.reliable_k(rows.lead.draw_count))  # fewer draws bear less

    def score_batch(batch: normal_groups.Batch) -> Ints:
        taken, scored = normal_groups.log_likelihoods(groups, units, batch)
        found = psis.leave_one_out(taken, efficiency, None if scored is taken else scored)
        k = _telling_k(found, limit)
        done = batch.units[passed := ~(k > limit)]
        scores.elpd[done], scores.pareto_k[done] = found.elpd[passed], k[passed]
        scores.methods[done] = Method.INTEGRATED
        return done

    def score(unit: int) -> None:
        tried: list[Level] = []
        for most in _GROUP_ROWS:
            if (terms := own.terms(unit, most)) and terms != tried:
                taken, scored = own.log_likelihoods(unit, tried := terms)
                found = psis.leave_one_out(taken[None], efficiency, scored[None])
                (k,) = _telling_k(found, limit)
                # Integrating tames the weights, so if they are still wild, a plain pass was luck.
                is_unmasked = _DOUBTFUL < scores.pareto_k[unit] <= scores.k_limit < k
                if not k > limit or is_unmasked or scores.k_limit < k < scores.pareto_k[unit]:
                    scores.elpd[unit], scores.pareto_k[unit] = found.elpd[0], k
                    scores.methods[unit] = Method.INTEGRATED
            if not scores.pareto_k[unit] > scores.k_limit:
                return

    with Workers(rows.lead.request.threads) as workers, Progress() as bar:
        if is_plain:
            batches = normal_groups.batches(groups, units, np.array(suspects), _GROUP_ROWS)
            each = workers.map(
                score_batch, batches, lambda x: bar.update("Integrating", x, len(batches))
            )
            suspects = np.setdiff1d(suspects, np.concatenate([[], *each])).tolist()
        workers.map(score, suspects, lambda done: bar.update("Integrating", done, len(suspects)))
