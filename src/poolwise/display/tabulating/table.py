"""The table of one fit, of several side by side, or of an answer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poolwise.data.columns import label_of
from poolwise.display import selection
from poolwise.display.canvas import percent
from poolwise.display.formulas import parameters_of
from poolwise.display.selection import CENTRES, Names, answer_centre, as_names
from poolwise.display.tabulating.formats import Table
from poolwise.display.wording import answer_title, scales_sentence
from poolwise.model.parameters import Role
from poolwise.posterior.estimates import describe
from poolwise.posterior.fit import Fit
from poolwise.posterior.printing import chance_text, rope_heading, rounded
from poolwise.runtime.errors import InputError, fraction, joined, one_of, whole_number
from poolwise.workflow.answers.answer import FITTED_ADVICE, Answer
from poolwise.workflow.answers.hypotheses import Hypotheses
from poolwise.workflow.answers.reference import UNEQUAL_GROUPS, plural
from poolwise.workflow.results import check_fit, convergence_caveat

_MOST_PARAMETERS = 10_000
_INTERVALS = {"central": ("credible", "CrI"), "hdi": ("highest-density", "HDI")}
_FIXED = Role.INTERCEPT, Role.COEFFICIENT, Role.OTHER


@dataclass(frozen=True)
class _Style:
    centre: str
    level: float
    digits: int | None
    interval: str

    def cells(self, centre: float, lower: float, upper: float) -> list[str]:
        """An estimate, and its interval."""
        if math.isnan(lower):
            return ["not estimable", ""]
        if lower == centre == upper:
            return [f"{centre:.6g}" if self.digits is None else f"{centre:z.{self.digits}f}", ""]
        # A ratio's interval may be lopsided, and its shorter side needs digits too.
        spread = min(abs(centre - lower), abs(upper - centre))
        value, low, high = (
            rounded(x, spread / 2) if self.digits is None else f"{x:z.{self.digits}f}"
            for x in (centre, lower, upper)
        )
        return [value, f"({low}, {high})"]

    @property
    def headings(self) -> list[str]:
        return ["Estimate", f"{percent(self.level)} {_INTERVALS[self.interval][1]}"]

    @property
    def reading(self) -> str:
        name, initials = _INTERVALS[self.interval]
        centre = self.centre.replace("_", " ")
        return f"Posterior {centre}s with {percent(self.level)} {name} intervals ({initials})."


def _count(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def _answer_table(answer: Answer, style: _Style) -> Table:
    limits = answer.table[[style.centre, "lower", "upper"]].to_numpy()
    cells = pd.DataFrame([style.cells(*row) for row in limits], answer.index, style.headings)
    said = [f"{answer_title(answer)}.", style.reading]
    if isinstance(answer, Hypotheses):
        if answer.table["p_true"].notna().any():
            cells["Probability"] = answer.table["p_true"].map(chance_text)
        if "bf10" in answer.table:
            said.append("BF10 is the Savage-Dickey Bayes factor against the equation.")
            cells["BF10"] = answer.table["bf10"].map(lambda x: "" if math.isnan(x) else f"{x:.3g}")
    elif answer.null is not None:
        cells[f"P(> {answer.null:g})"] = list(map(chance_text, answer.probability()))
    if answer.rope is not None:
        cells[rope_heading(answer.rope)] = answer.table["p_rope"].map(chance_text)
    if (groups := answer.group_counts) is not None:
        counts = groups.rename(columns="n ({})".format)
        counts.insert(0, "n", answer.counts)
        cells = pd.concat([counts.map(_count), cells], axis=1)
        said.append("n is the number of rows of data behind each estimate.")
        if kinds := [plural(str(factor)) for factor in groups]:
            said.append(f"Beside it is the number of {joined(kinds)} among them.")
    # A paper's reader has no use for advice on options.
    notes = (note.removesuffix(FITTED_ADVICE) for note in answer.notes if note != UNEQUAL_GROUPS)
    said += answer.averaged_over, *notes
    return Table(cells.rename(index=label_of), " ".join(filter(None, said)))


def _ratios(fit: Fit) -> set[str]:
    return {name for own in selection.ratio_kinds(fit).values() for name in own}


def _usual_names(fits: Mapping[str, Fit], ratios: bool, *formula: str | None) -> list[str]:
    """All the fits' coefficients, and then their other parameters."""
    fixed, others = [], []
    for fit in fits.values():
        rows, totals = list(parameters_of(fit, *formula)), fit.total_covariance_draws
        kept = _ratios(fit) if ratios else {row.name for row in rows}
        fixed += [row.name for row in rows if row.role in _FIXED and row.name in kept]
        others += [row.name for row in rows if row.role not in _FIXED]
        others += totals.names if totals else []
    return list(dict.fromkeys([*fixed, *others]))


def _estimates(
    fits: Mapping[str, Fit], names: list[str], style: _Style, ratios: bool
) -> dict[str, dict[str, list[str]]]:
    """By fit, the cells of each parameter that it has."""
    found: dict[str, dict[str, list[str]]] = {label: {} for label in fits}
    raised = {label: _ratios(fit) if ratios else set() for label, fit in fits.items()}
    for name in names:
        for label, draws in selection.draws_by_source(fits, name).items():
            centre = describe(draws[:, None], style.level)[style.centre][0]
            with np.errstate(over="ignore"):
                if name in raised[label]:  # the shortest interval is not the same on both scales
                    centre, draws = np.exp(centre), np.exp(draws)
                ends = describe(draws[:, None], style.level, style.interval)
            found[label][name] = style.cells(centre, ends["lower"][0], ends["upper"][0])
    return found


def _sizes(fit: Fit) -> dict[str, list[str]]:
    about = fit.model.describe()
    groups = {f"n ({factor})": count for factor, count in fit.groups.items()}
    each = {f"n ({x})": own.report for x, own in fit.regressions.items()}
    rows = {x: own.weighted_rows or own.rows_used for x, own in each.items()}
    sizes = {**(rows if len(rows) > 1 else {"n": about.weighted_rows or about.rows}), **groups}
    return {name: [_count(size), ""] for name, size in sizes.items()}


def _fit_sentences(fit: Fit, ratios: bool) -> list[str]:
    about = fit.model.describe()
    if ratios:
        kinds = joined(kind.replace("ratio", "ratios") for kind in about.every_ratio)
        scale = f"Effects are {kinds}, exp(coefficient). Other parameters are not transformed."
    else:
        scale = scales_sentence(fit)
    levels = [f"{level} for {name}" for name, level in about.baselines.items()]
    return [scale, f"Reference levels: {joined(levels)}." if levels else ""]


def _fit_table(fits: Mapping[str, Fit], names: list[str], style: _Style, ratios: bool) -> Table:
    estimates = _estimates(fits, names, style, ratios)
    sizes = {label: _sizes(fit) for label, fit in fits.items()}
    index = pd.Index([*names, *dict.fromkeys(x for own in sizes.values() for x in own)])
    columns = {
        label: [own.get(name, ["", ""]) for name in names]
        + [sizes[label].get(name, ["", ""]) for name in index[len(names) :]]
        for label, own in estimates.items()
    }
    if list(fits) == [""]:
        frame = pd.DataFrame(columns[""], index, style.headings)
    else:
        cells = {label: [" ".join(pair).strip() for pair in own] for label, own in columns.items()}
        frame = pd.DataFrame(cells, index)
    said = [style.reading]
    each = {label: _fit_sentences(fit, ratios) for label, fit in fits.items()}
    for sentences in zip(*each.values(), strict=True):
        named = (f"{label}: {text}" for label, text in zip(fits, sentences, strict=True) if text)
        said += sentences[:1] if len(set(sentences)) == 1 else named
    for label, fit in fits.items():
        said += convergence_caveat(fit, label or "The fit")
    return Table(frame.rename_axis("Parameter"), " ".join(filter(None, said)))


def table(
    source: Fit | Mapping[str, Fit] | Sequence[Fit] | Answer,
    parameters: Names = None,
    *,
    response: str | None = None,
    parameter: str | None = None,
    ratios: bool = False,
    centre: str = "mean",
    level: float | None = None,
    interval: str | None = None,
    digits: int | None = None,
    labels: Mapping[str, str] | None = None,
) -> Table:
    """A table for a paper: of a fit, of a dict of fits side by side, or of an answer.

    Args:
        source: An answer, from `pw.means` or the like, comes with its counts.
        parameters: A fit's rows, in order. None means those of its summary.
        response: Keep to the rows of one of several.
        parameter: Keep to those of one formula, such as "sigma", or "mu" for the response's own.
        ratios: Show a fit's coefficients as odds or rate ratios.
        centre: "mean" or "median".
        level: The probability of the intervals. None means 0.95, or an answer's own.
        interval: "central" or "hdi". None means central, or an answer's own.
        digits: Decimal places. None means as many as each estimate's uncertainty warrants.
        labels: New words for the labels of rows and columns, such as {"arm[Drug]": "Drug"}.
    """
    centre = one_of("centre", centre, CENTRES)
    digits = None if digits is None else whole_number("digits", digits, 0, 15)
    if isinstance(source, Answer):
        differs = level not in (None, source.level) or interval not in (None, source.interval)
        if any([parameters is not None, response, parameter, ratios, differs]):
            raise InputError(
                "An answer's rows, ratios and intervals are chosen when it is asked for, as in "
                "pw.contrast with kind='ratio' and level=0.9."
            )
        style = _Style(answer_centre(source, centre), source.level, digits, source.interval)
        made = _answer_table(source, style)
    else:
        fits = {name: check_fit(fit) for name, fit in selection.named_sources(source).items()}
        level = 0.95 if level is None else fraction("level", level)
        style = _Style(centre, level, digits, one_of("interval", interval or "central", _INTERVALS))
        names = as_names(parameters, _MOST_PARAMETERS, "parameters")
        made = _fit_table(
            fits, names or _usual_names(fits, ratios, response, parameter), style, ratios
        )
    return _relabelled(made, labels or {})


def _relabelled(made: Table, labels: Mapping[str, str]) -> Table:
    index = made.frame.index
    known = [*index.to_frame().to_numpy().ravel(), *made.frame, *filter(None, index.names)]
    for old in labels:
        one_of("label", old, dict.fromkeys(map(str, known)))
    frame = made.frame.rename(index=dict(labels), columns=dict(labels))
    return Table(frame.rename_axis([labels.get(str(x), x) for x in index.names]), made.note)
