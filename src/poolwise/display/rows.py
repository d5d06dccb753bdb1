"""A fit's rows as plots need them: their response, their predictors and their groups."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data.columns import (
    Labels,
    as_labels,
    as_numbers,
    column_of,
    find_column,
    matching_columns,
)
from poolwise.data.frames import as_frame
from poolwise.data.levels import match_levels
from poolwise.display.canvas import short
from poolwise.display.formulas import formulas_of
from poolwise.display.marks import evenly, some
from poolwise.display.trends import trends_of
from poolwise.display.variables import AxisColumn, read_variable
from poolwise.formula import InputColumn
from poolwise.formula.shapes import asked_of_curve
from poolwise.model.links import IDENTITY
from poolwise.model.observations import OBSERVED
from poolwise.model.targets import NONZERO
from poolwise.posterior.events import event_text
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, one_of
from poolwise.workflow.results import check_fit


def response_label(fit: Fit, parameter: str | None = None) -> str:
    """What a fitted line's height is."""
    name = short(fit.model.response, 30)
    if not fit.regressions:
        return name
    encoding = fit.regression().encoding
    if parameter in encoding.definitions or asked_of_curve(encoding.plan, parameter):
        return short(str(parameter), 50)
    if parameter is not None:
        return f"{name}, where not zero" if parameter == NONZERO else f"{parameter} of {name}"
    if encoding.response.success is not None:
        return f"Probability that {short(event_text(encoding), 50)}"
    if encoding.family.probabilities:
        return f"{name}: probability"
    return f"{name}, per trial" if "trials" in encoding.family.additions else name


def response_kind(fit: Fit) -> str | None:
    """Such as "binary" or "ordered"; None for a simulator."""
    return fit.family.response if fit.family else None


def curved_link(fit: Fit) -> str | None:
    """The link's name, unless the coefficients are on the response's own scale."""
    return fit.family.link.name if fit.family and fit.family.link != IDENTITY else None


def link_scale(fit: Fit) -> str:
    """Words that end a sentence about coefficients."""
    links = {own.link for own in formulas_of(fit)}
    if len(links) > 1:
        return ", each on the scale of its formula's link"
    return "".join(f", on the {link.name} scale" for link in links - {IDENTITY})


def predictors_of(fit: Fit) -> dict[str, InputColumn]:
    """The columns that a formula's predictions depend on, besides the groups."""
    if not fit.regressions:
        return {}
    encoding = fit.regression().encoding
    return {**encoding.predictors, **encoding.auxiliary}


def interacting(fit: Fit, name: str) -> list[str]:
    """The columns that share a fixed term with this one, or shape a curve along it."""
    terms = (term for own in formulas_of(fit) for term in own.plan.fixed.terms)
    used = ([column for node in term for column in node.columns] for term in terms)
    found = [x for own in used if name in own for x in own]
    for plan in (own.encoding.plan for own in fit.regressions.values()):
        if any(name in node.columns for node in plan.known):  # its curve's shape changes with these
            nodes = (node for own in plan.curve_parameters.values() for node in own.fixed.variables)
            found += [x for node in nodes for x in node.columns]
    return [x for x in dict.fromkeys(found) if x != name]


def factors_of(fit: Fit) -> list[str]:
    """The grouping factors, without any that only another response has."""
    used = {name for own in fit.regressions.values() for name in own.encoding.group_columns}
    return [name for name in fit.groups if name in used or not fit.regressions]


def other_picture(fit: Fit) -> str:
    """A sentence that names a plot which this model has."""
    if any(own.encoding.predictors for own in fit.regressions.values()):
        return "pw.plot.fitted draws any predictor's curve."
    if trends_of(fit):
        return "pw.plot.smooth draws its process in time."
    if factors_of(fit):
        return "Try pw.plot.group_effects."
    return "Its mean is the same in every row, and pw.plot.forest draws its parameters."


def choose_factor(fit: Fit, factor: str | None) -> str:
    """The named grouping factor, or the first."""
    if not (known := factors_of(fit)):
        raise InputError("This model has no group effects.")
    return known[0] if factor is None else one_of("factor", factor, known)


def main_predictor(fit: Fit, parameter: str | None = None) -> str | None:
    """The column most worth an axis: a curve's, one whose effect varies by group, or a scale."""
    if not fit.regressions:
        others = fit.data.drop(columns=[fit.model.response, *fit.groups], errors="ignore")
        counts = others.select_dtypes("number").nunique()
        return str(counts.idxmax()) if len(counts) else None
    encoding = fit.regression().encoding
    plan = encoding.mean_plan("fitted", encoding.parameter_name(parameter)).without_gap_models
    slopes = (node for own in encoding.plan.groups for node in own.effects.variables)
    varying = {name for node in (*slopes, *plan.known) for name in node.columns}
    moving = {name for node in (*plan.variables, *plan.known) for name in node.columns}

    def rank(own: InputColumn) -> tuple[bool, bool, bool, int]:
        data, count = fit.model.data, len(own.levels) or 3
        if data is not None:
            count = column_of(data, own.name).iloc[evenly(len(data), 1_000)].nunique()
        return own.name not in moving, own.name not in varying, count < 3, -count * bool(plan.known)

    return min(encoding.predictors.values(), key=rank).name if encoding.predictors else None


def with_rows(fit: Fit, rows: Ints) -> Fit:
    """The same posterior of a formula, with only some of its rows."""
    part, regression = copy.copy(fit), fit.regression()
    data, positions = fit.own_rows().iloc[rows], regression.positions[rows]
    part.model = replace(regression, data=data, positions=positions)
    return part


def thinned(fit: Fit, most: int) -> tuple[Fit, str]:
    """The same posterior with no more than so many of its rows, and a sentence if it has fewer."""
    data = fit.model.data
    if data is None or len(data) <= most or not fit.regressions:
        return fit, ""
    told = f"This uses a random {most:,} of the {len(data):,} rows."
    return with_rows(fit, some(len(data), most)), told


@dataclass(frozen=True)
class PlottedRows:
    """A table to draw beside a fit's predictions."""

    fit: Fit
    frame: pd.DataFrame
    y: Floats  # a binomial's is a share, and an ordinal's counts from 0; NaN where not known
    copies: Floats  # how many rows it stands for
    trials: Floats
    censoring: Ints
    bounds: tuple[float, float]  # the widest of its truncation

    @classmethod
    def fitted(cls, fit: Fit) -> "PlottedRows":
        """For a plot that takes no other table."""
        return cls.of(fit, check_fit(fit).own_rows())

    @classmethod
    def of(cls, fit: Fit, data: Any = None) -> "PlottedRows":
        """The fitted rows, or another table's."""
        frame = check_fit(fit).own_rows(replaceable=True) if data is None else as_frame(data)
        y, (copies, trials) = np.full(len(frame), np.nan), np.ones((2, len(frame)))
        censoring, bounds = np.zeros(len(frame), np.int8), (-np.inf, np.inf)
        encoding = fit.regression().encoding if fit.regressions else None
        if encoding is None:
            y = as_numbers(column_of(frame, fit.model.response))
        elif all(matching_columns(list(frame), name) for name in encoding.response.columns):
            encoded = encoding.encode(frame, response=True, groups=False)
            usable, seen = encoded.usable, encoded.rows
            y[usable] = seen.y / np.where(seen.trials, seen.trials, np.nan)
            copies[usable], trials[usable] = seen.weights, seen.trials
            censoring[usable] = seen.censoring
            if usable.any():
                is_count = encoding.family.response == "count"  # then `lower` itself is excluded
                bounds = seen.lower.min() + is_count, seen.upper.max()
        return cls(fit, frame, y, copies, trials, censoring, bounds)

    @property
    def weights(self) -> Floats:
        """How many observations each row stands for."""
        return self.copies * self.trials

    @property
    def limits(self) -> tuple[float, float]:
        """What the response cannot pass: its bounds, zero if it never does, or a scale's ends."""
        known = np.isfinite(self.y) & (self.censoring == OBSERVED)
        y, copies, (low, high) = self.y[known], self.copies[known], self.bounds
        if not y.size:
            return low, high
        # An extreme that many rows share is the end of a scale, unless it is a mere count.
        many = np.inf if response_kind(self.fit) == "count" else max(2, copies.sum() / 100)
        floor, ceiling = (copies[y == end].sum() > many for end in (y.min(), y.max()))
        low = y.min() if floor else max(low, 0) if y.min() >= 0 else low
        return low, y.max() if ceiling else high

    def take(self, rows: Ints) -> "PlottedRows":
        """Some of them."""
        picked = self.y[rows], self.copies[rows], self.trials[rows], self.censoring[rows]
        return PlottedRows(self.fit, self.frame.iloc[rows], *picked, self.bounds)

    def predictor(self, name: str | None, parameter: str | None = None) -> str:
        """The named predictor, or the main one."""
        if not (self.fit.family or self.fit.groups):
            raise InputError("This simulator takes no table, so there are no lines to draw.")
        name = main_predictor(self.fit, parameter) if name is None else name
        if name is None or (self.fit.regressions and not predictors_of(self.fit)):
            raise InputError(
                f"This model has no predictor to draw a line along. {other_picture(self.fit)}"
            )
        if not self.fit.regressions:
            return str(find_column(self.frame, name))
        known = list(predictors_of(self.fit))
        alike = matching_columns(known, name)
        return known[alike[0]] if len(alike) == 1 else one_of("predictor", name, known)

    def variable(self, name: str) -> AxisColumn:
        """A column as the model reads it, except that one with two values counts as a factor."""
        known = predictors_of(self.fit).get(name)
        if name in self.fit.groups or (known and known.kind == "factor"):
            return read_variable(self.frame, name, factor=True)
        variable = read_variable(self.frame, name)
        ends = np.nanmin(variable.values), np.nanmax(variable.values)
        if (np.isin(variable.values, ends) | np.isnan(variable.values)).all():
            return read_variable(self.frame, name, factor=True)
        return variable

    def groups(self, factor: str) -> Labels:
        """Each row's level of a grouping factor, with the fitted levels first."""
        if not self.fit.regressions:
            levels = next(x.levels for x in self.fit.posterior.groups if x.factor == factor)
            return match_levels(as_labels(column_of(self.frame, factor)), levels)
        encoding = self.fit.regression().encoding
        encoded, codes = encoding.encode(self.frame), np.full(len(self.frame), -1)
        term = next(x for part in encoded.parts.values() for x in part.groups if x.factor == factor)
        codes[encoded.usable] = term.codes
        return Labels(codes, (*encoding.group_levels[factor], *term.new_levels))

    def changing_within(self, factor: str) -> str | None:
        """A predictor that has several values in most groups: the main one, if it does."""
        fit, codes = self.fit, self.groups(factor).codes
        others = fit.regression().encoding.predictors if fit.regressions else ()
        for name in filter(None, [main_predictor(fit), *others]):
            if pd.Series(self.variable(name).values).groupby(codes).nunique().median() > 1:
                return name
        return None
