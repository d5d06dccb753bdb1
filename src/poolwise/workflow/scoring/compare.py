"""Ranking fits of the same observations by how well they predict them."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from poolwise.diagnostics.stacking import stacking_weights
from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section, as_html, as_text
from poolwise.posterior.printing import rounded
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import FitWarning, InputError, listing
from poolwise.runtime.threads import one_blas_thread
from poolwise.workflow.results import check_fit, check_single, convergence_caveat
from poolwise.workflow.scoring.loo import Loo, score_groups, score_units, sum_error
from poolwise.workflow.scoring.pairing import Candidate, Mismatch, Pairs, lined_up, pair
from poolwise.workflow.scoring.scored_rows import ScoredRows
from poolwise.workflow.scoring.units import is_bounded

_NEGLIGIBLE = 4  # below this difference in elpd, its standard error is itself unreliable
_COLUMNS = ["elpd", "se", "difference", "difference_se", "p_loo", "unreliable", "weight"]
_UNPAIRED = (
    "Some figures are missing, because they need each row of one fit paired with its own in "
    "another. The columns that the fits share cannot do that, nor can the rows' order in a table "
    "that is sorted by its response. Name the index, as in data.rename_axis('row'), and fit again."
)


class Comparison(pd.DataFrame):
    """A DataFrame that prints with its meaning, which is also in `attrs["notes"]`."""

    def sections(self) -> list[Section]:
        """Its table and sentences."""
        rows = [
            [
                str(name),
                *(rounded(row[key], min(row["se"], 9)) for key in _COLUMNS[:2]),
                *(rounded(row[key], min(row["difference_se"], 9)) for key in _COLUMNS[2:4]),
                rounded(row["p_loo"], 1),
                f"{row['unreliable']:,}",
                "" if np.isnan(row["weight"]) else f"{row['weight']:.2f}",
            ]
            for name, row in self.to_dict("index").items()
        ]
        return [Section("Leave-one-out comparison", rows, ["", *_COLUMNS], self.attrs["notes"])]

    def _is_intact(self) -> bool:
        return list(self.columns) == _COLUMNS and "notes" in self.attrs

    def __repr__(self) -> str:
        return as_text(self.sections()) if self._is_intact() else repr(pd.DataFrame(self))

    def _repr_html_(self) -> str:
        return as_html(self.sections()) if self._is_intact() else self.to_html()


@one_blas_thread()
def compare(
    fits: Mapping[str, Fit],
    leave_out: str | None = None,
    *,
    response: str | None = None,
    data: Any = None,
    refits: int | None = None,
    threads: int | None = None,
) -> Comparison:
    """Rank fits by their leave-one-out scores: a row for each name, best first.

    `difference` is a fit's elpd less the best one's, and `weight` its share in the mixture that
    predicts best. The options are those of `loo`. `unreliable` counts what could not be scored
    within `refits`. If there is any, there is no ranking: the fits keep their order, and the
    differences, the weights and that fit's scores are NaN.

    Raises:
        InputError: If the fits were not made on the same observations and response.
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError("Give two or more fits by name: pw.compare({'a': fit1, 'b': fit2}).")
    candidates = _candidates(fits, response, threads)

    @cache
    def paired(one: str, other: str) -> Pairs:
        try:
            return pair(candidates[one], candidates[other])
        except Mismatch as problem:
            raise InputError(f"{one!r} and {other!r} cannot be compared: {problem}") from None

    given = list(fits)
    for name in given[1:]:
        paired(given[0], name)
    results, scores = {}, {}
    for name, fit in fits.items():
        rows, units = candidates[name].rows, candidates[name].units
        if leave_out is None:
            results[name], found = score_units(fit, rows, units, refits)
            scores[name] = found.elpd
        else:
            results[name] = score_groups(fit, rows, units, refits, leave_out, data)
    if leave_out is not None:
        scores = _by_group(results)
    doubtful = [name for name in given if results[name].unreliable]
    names = given if doubtful else sorted(given, key=lambda name: -results[name].elpd)

    def difference(name: str) -> tuple[float, float]:
        if doubtful or name == names[0]:
            return (np.nan, np.nan) if doubtful else (0.0, 0.0)
        one, other = sorted([name, names[0]], key=given.index)
        gap = results[name].elpd - results[names[0]].elpd
        if leave_out is not None:
            return gap, sum_error(scores[one] - scores[other])
        pairs = paired(one, other)
        gaps = scores[one][pairs.first] - scores[other][pairs.second]
        error = sum_error(gaps, pairs.counts, candidates[one].units.worth[pairs.first])
        return gap, error if pairs.is_sure else np.nan

    weights = {} if doubtful else _stacked(None if leave_out else candidates, scores)
    cells = [[*_cells(results[x], difference(x)), weights.get(x, np.nan)] for x in names]
    table = Comparison(cells, index=pd.Index(names, name="model"), columns=_COLUMNS)
    problems = [text for name in names for text in convergence_caveat(fits[name], repr(name))]
    if doubtful:
        problems.append(f"There is no ranking, as {listing(doubtful)} cannot be scored reliably.")
        problems += [f"In {name!r}: {results[name].problems[-1]}" for name in doubtful]
    elif table[["difference_se", "weight"]].isna().any(axis=None):
        problems.append(_UNPAIRED)
    scope = dict.fromkeys(text for name in names for text in results[name].scope)
    table.attrs["notes"] = (
        [*problems, *scope] if doubtful else [*_ranking(table, leave_out), *scope, *problems]
    )
    if problems:
        warnings.warn(" ".join(problems), FitWarning, stacklevel=3)
    return table


def _candidates(
    fits: Mapping[str, Fit], response: str | None, threads: int | None
) -> dict[str, Candidate]:
    """Trials are taken apart, unless some fit predicts only their total."""
    each = {
        name: ScoredRows.of(
            check_single(check_fit(x, repr(name))), response=response, threads=threads
        )
        for name, x in fits.items()
    }
    singly = all(
        (own.has_single_trials and not is_bounded(own.observations))
        or len(own.lead.categories) == 2
        for own in each.values()
    )
    return {
        name: Candidate(own, own.units(trials=singly), fits[name].model.describe().dropped)
        for name, own in each.items()
    }


def _by_group(results: Mapping[str, Loo]) -> dict[str, Floats]:
    """Each fit's scores of the same groups."""
    (first, groups), *_ = ((name, own.pointwise.index) for name, own in results.items())
    for name, own in results.items():
        if set(own.pointwise.index) != set(groups):
            raise InputError(f"{first!r} and {name!r} have different levels of {groups.name}.")
    return {name: own.pointwise["elpd"][groups].to_numpy() for name, own in results.items()}


def _stacked(
    candidates: Mapping[str, Candidate] | None, scores: Mapping[str, Floats]
) -> dict[str, float]:
    """The weights, if the scores are in line, or some candidate's rows line them up."""
    if candidates is None:
        lined = np.array(list(scores.values()))
        return dict(zip(scores, stacking_weights(lined, np.ones(lined.shape[1])), strict=True))
    for name, first in candidates.items():
        others = [other for other in candidates if other != name]
        with suppress(Mismatch):
            pairs = [pair(first, candidates[x], onto_first=len(others) > 1) for x in others]
            if all(own.is_sure for own in pairs):
                (units, counts), names = lined_up(pairs), [name, *others]
                lined = np.array([scores[x][at] for x, at in zip(names, units, strict=True)])
                weights = stacking_weights(lined, counts * first.units.worth[units[0]])
                return dict(zip(names, weights.tolist(), strict=True))
    return {}


def _cells(own: Loo, difference: tuple[float, float]) -> list[float]:
    elpd, se, p_loo = [np.nan] * 3 if own.unreliable else [own.elpd, own.se, own.p_loo]
    return [elpd, se, *difference, p_loo, own.unreliable]


def _ranking(table: pd.DataFrame, factor: str | None) -> list[str]:
    best, rest = table.index[0], table.iloc[1:].dropna(subset="difference_se")
    clear = -rest["difference"] > np.maximum(2 * rest["difference_se"], _NEGLIGIBLE)
    what = f"a new {factor}" if factor else "left-out rows"
    sentences = [
        f"{best!r} predicts {what} clearly better than {name!r}."
        if worse
        else f"The data cannot tell whether {best!r} or {name!r} predicts better."
        for name, worse in clear.items()
    ]
    rule = (
        f"A higher elpd is better. A difference is clear when it is more than {_NEGLIGIBLE}, and "
        "more than twice its standard error. The weights are those of the mixture of these models "
        "that predicts best (stacking), not the chances that they are true."
    )
    return [*sentences, rule]
