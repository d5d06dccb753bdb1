"""The report's checks. Each gives a line of the verdict, and the evidence for it."""

from dataclasses import replace
from typing import Any

import numpy as np

from poolwise.display import plot
from poolwise.display.plot.checks import draw_replicates, draw_residuals, residual_panels
from poolwise.display.reporting.blocks import Evidence, Finding, Illustration
from poolwise.display.rows import PlottedRows, factors_of, main_predictor, response_kind, thinned
from poolwise.display.selection import slowest
from poolwise.display.variables import labels_of
from poolwise.formula.syntax.nodes import column_node
from poolwise.posterior.fit import Fit
from poolwise.runtime.errors import InputError, listing
from poolwise.workflow.checks.bins import PREDICTED
from poolwise.workflow.checks.predictive_check import PredictiveCheck, predictive_check
from poolwise.workflow.checks.sensitivity import sensitivity
from poolwise.workflow.scoring.loo import quiet_loo

_MOST_CHECKED_ROWS = 25_000
_MOST_SCORED_ROWS = 100_000
_MOST_RESIDUAL_PLOTS, _MOST_TRACES, _MOST_OCCASIONS = 3, 4, 12


def computation(fit: Fit) -> Finding:
    """Whether the draws can be trusted."""
    verdict, is_abc = fit.verdict, fit.settings.method == "abc"
    headline = "The approximation passed its checks" if is_abc else "The computation converged"
    if not verdict.converged:
        headline = "Not converged: do not rely on these estimates"
    return Finding(fit.converged, headline, verdict.sentences)


def chains(fit: Fit) -> Evidence:
    """The traces that most need a look."""
    if fit.settings.method == "abc" or fit.imputations:
        caption = "The higher a curve, the more probable the value. There are no chains to compare."
        yield Illustration.of("The posterior", plot.densities(fit), caption)
        return
    names, chosen = slowest(fit, _MOST_TRACES)
    caption = (
        f"{chosen} Chains that have converged overlap, with no drift. R-hat compares them, and "
        "should be at most 1.01; ESS is the number of independent draws that they are worth."
    )
    yield Illustration.of("Convergence", plot.trace(fit, names), caption)


def _visit_remedies(fit: Fit, column: str) -> list[tuple[str, str]]:
    """Where each group is seen once at each of a few occasions, the two models made for that."""
    encoding = fit.regression().encoding if fit.regressions else None
    if not (encoding and encoding.family.has_sigma and column in encoding.predictors):
        return []
    if len(encoding.plan.parts) > 1 or any(encoding.prefixes.values()):
        return []  # the check's own advice is for several formulas
    rows, visit = PlottedRows.fitted(fit), f"C({column_node(column).text})"
    occasions = labels_of(rows.frame, column)
    for factor in factors_of(fit) if len(occasions.levels) <= _MOST_OCCASIONS else ():
        cells = rows.groups(factor).codes * len(occasions.levels) + occasions.codes
        if np.unique(cells).size == cells.size and fit.total_covariance_draws is None:
            group = ":".join(column_node(name).text for name in encoding.group_columns[factor])
            free = (
                f"in place of the term for {factor} gives each {column} its own spread, and each "
                "pair its own correlation: an unstructured covariance."
            )
            apart = f'sigma="~ {visit}"', f"gives each {column} its own residual spread."
            unstructured = f"(0 + {visit} | {group})", free
            return [unstructured] if encoding.plan.strata else [apart, unstructured]
    return []


def _flagged(check: PredictiveCheck, *aspects: str) -> list[str]:
    """The columns along which one of these shows a misfit."""
    return [column for aspect in aspects for own, column in check.misfits if own == aspect]


def _misfit(fit: Fit, check: PredictiveCheck) -> Finding:
    headline = "The model misses features of the data"
    for column in _flagged(check, "spread", "trends"):
        if remedies := _visit_remedies(fit, column):
            risk = (
                f"With repeated measures, this can make an effect at one {column} look surer than "
                "it is. Fit again before reporting one:"
            )
            return Finding(False, headline, [*check.problems, risk], remedies)
    return Finding(False, headline, check.problems)


def _residual_pictures(fit: Fit, check: PredictiveCheck) -> Evidence:
    tables = dict(list(check.residuals.groupby("column", sort=False)))
    wanted: list[Any] = _flagged(check, "spread", "mean") or [main_predictor(fit)]
    caption = (
        "A residual is the gap between a row and its prediction. If the model is right, about 19 "
        "points in 20 lie within their bars, and show no trend."
    )
    wanted = [name for name in wanted if name != PREDICTED] or wanted  # it repeats the others
    for name in [name for name in dict.fromkeys(wanted) if name in tables][:_MOST_RESIDUAL_PLOTS]:
        figure = draw_residuals(tables[name], shown=residual_panels(check))
        yield Illustration.of(f"Residuals by {name}", figure, caption)


def replication(fit: Fit) -> Evidence:
    """Whether data simulated from the fit look like the real data."""
    part, sample = thinned(fit, _MOST_CHECKED_ROWS)
    try:
        check = predictive_check(part)
    except InputError as refusal:
        yield Finding(None, "The model's fit to the data was not checked", [str(refusal)])
        return
    if check.passed:
        yield Finding(True, "The checks found no misfit", [f"{check.verdict} {sample}"])
    else:
        yield _misfit(fit, check)
    yield from _residual_pictures(fit, check)
    is_choice = response_kind(fit) == "categorical"
    if check.is_binary or is_choice or (fit.family and "trials" in fit.family.additions):
        caption = "Among rows given a probability of 30%, about 30% should have the event."
        yield Illustration.of("Calibration", plot.calibration(fit), caption)
    if not check.is_binary:
        caption = "If the model is right, the observed data look like one more of the simulated."
        figure = draw_replicates(part, check, sample)
        yield Illustration.of("Real and simulated data", figure, caption)
    for section in check.sections():
        said = {check.verdict, *check.problems}
        rest = [sentence for sentence in section.sentences if sentence not in said]
        yield replace(section, sentences=[" ".join([*rest, sample])])


def _check_scoring_is_quick(fit: Fit, function: str) -> None:
    if fit.model.positions.size > _MOST_SCORED_ROWS:
        raise InputError(f"With so many rows this takes a while. {function}(fit) computes it.")


def leave_one_out(fit: Fit) -> Evidence:
    """How well the model predicts each row from the others."""
    if fit.regressions:
        _check_scoring_is_quick(fit, "pw.loo")
        yield from quiet_loo(fit).sections()


def prior_influence(fit: Fit) -> Evidence:
    """Whether other priors would change the estimates."""
    if fit.regressions:
        _check_scoring_is_quick(fit, "pw.sensitivity")
        found = sensitivity(fit)
        if names := found.sensitive:
            advice = f"See Priors, below, for {listing(names)}."
            yield Finding(None, "The priors influence some estimates", [found.verdict, advice])
        else:
            yield Finding(True, "The data outweigh the priors", [found.verdict])
        yield from found.sections()
