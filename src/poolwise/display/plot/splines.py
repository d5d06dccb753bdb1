"""The curves and surfaces of s(), t2(), gp() and rw() terms."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from poolwise.display import canvas, marks
from poolwise.display.canvas import BLUE, FAINT, GREY, INK, Sheet, percent, short, styled
from poolwise.display.formulas import formulas_of
from poolwise.display.rows import link_scale, other_picture
from poolwise.display.selection import Names, as_names
from poolwise.display.trends import Trend, trends_of
from poolwise.formula.evaluation.bases.kind import axes_of
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.factors import settle_levels
from poolwise.formula.evaluation.memory import Memory
from poolwise.formula.evaluation.rows import read_rows
from poolwise.formula.evaluation.smooths import Copy, fitted_copies
from poolwise.formula.evaluation.variables import variable_sources
from poolwise.formula.syntax.nodes import SMOOTHS
from poolwise.model.names import prefixed
from poolwise.posterior.estimates import describe
from poolwise.posterior.fit import Fit
from poolwise.posterior.regression import Regression
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, one_of
from poolwise.workflow.results import check_fit

_MOST_PANELS = 12
_STEPS = {1: 200, 2: 40}  # along each axis, by the number of axes


class Term(NamedTuple):
    """One curve of one formula."""

    regression: Regression
    copy: Copy
    prefix: str  # of its parameters' names

    def columns(self, points: Floats) -> dict[str, Floats]:
        """At (axis, point), by coefficient. Under a numeric `by`, they are for one unit of it."""
        has_by = "by" in self.copy.node.options
        lines, penalised, smooths = self.copy.basis(points, 1.0 if has_by else None)
        names = (name for smooth in smooths for name in smooth.column_names)
        every = lines | dict(zip(names, penalised, strict=True))
        return {prefixed(self.prefix, name): values for name, values in every.items()}

    @property
    def coefficients(self) -> list[str]:
        """Their names."""
        return list(self.columns(np.zeros((len(axes_of(self.copy.node)), 0))))

    def seen(self) -> Floats | None:
        """Some of its fitted points (axis, row), if the fit has its rows."""
        node, data = self.copy.node, self.regression.data
        if data is None:
            return None
        memory = Memory(self.regression.encoding.learnt, learning=False)
        sources = variable_sources(node)
        rows = read_rows(Table(data.iloc[marks.some(len(data))], memory), sources)
        points = np.array([rows.numbers(source) for source in sources[: len(axes_of(node))]])
        if self.copy.level is None:
            return points
        codes = settle_levels(rows, node.operands[-1], rows.labels(sources[-1])).codes
        return points[:, codes == self.copy.level]


def smooth_terms(
    fit: Fit, response: str | None = None, parameter: str | None = None
) -> dict[str, Term]:
    """A fit's curves, by name."""
    return {
        prefixed(own.prefix, copy.name): Term(
            fit.regression(own.encoding.response.name), copy, own.prefix
        )
        for own in formulas_of(fit, response, parameter)
        for node in own.plan.fixed.variables
        if node.head in SMOOTHS
        for copy in fitted_copies(node, own.encoding.learnt)
    }


def _heights(fit: Fit, term: Term, grid: Floats, seen: Floats | None) -> Floats:
    """(draw, point), around the average over the rows unless the curve multiplies a number."""
    columns = {x: own for x, own in term.columns(grid).items() if x in fit.posterior.names}
    values = np.array(list(columns.values()))
    if term.copy.level is not None or "by" not in term.copy.node.options:
        usual = columns if seen is None or not seen.size else term.columns(seen)
        values -= np.array([[usual[name].mean()] for name in columns])
    return np.asarray(fit.posterior.columns(list(columns)) @ values)


def _draw_curve(axes: Axes, x: Floats, table: pd.DataFrame, seen: Floats | None) -> None:
    if seen is not None:
        rug = seen[0, marks.some(seen.shape[1], 500)]
        axes.vlines(rug, 0, 0.025, GREY, lw=0.6, alpha=0.4, transform=axes.get_xaxis_transform())
    axes.axhline(0, color=FAINT, linewidth=0.8)
    if "lower" in table:
        marks.band(axes, x, table["lower"].to_numpy(), table["upper"].to_numpy(), BLUE, 0.25)
    axes.plot(x, table["mean"].to_numpy(), color=BLUE)


def _draw_surface(axes: Axes, grid: Floats, table: pd.DataFrame, seen: Floats | None) -> None:
    mean, *ends = table.filter(["mean", "lower", "upper"]).to_numpy().T.reshape(-1, *grid[0].shape)
    levels = np.abs(mean).max() * np.linspace(-1, 1, 14)
    shades = axes.contourf(*grid, mean, levels, cmap="RdBu_r")
    axes.figure.colorbar(shades, ax=axes, ticks=MaxNLocator(6, steps=[1, 2, 5, 10]))
    if ends and (clear := np.maximum(ends[0], -ends[1])).min() < 0 < clear.max():
        axes.contour(*grid, clear, [0], colors=INK, linewidths=0.7, linestyles="dashed")
    if seen is not None:
        marks.dots(axes, *seen[:, marks.some(seen.shape[1], 500)], markersize=1.5, alpha=0.4)


def _summary(heights: Floats, level: float | None) -> pd.DataFrame:
    return pd.DataFrame(describe(heights, level) if level else {"mean": heights.mean(axis=0)})


def _draw_trend(axes: Axes, name: str, trend: Trend, level: float | None, points: bool) -> None:
    times, heights = trend.heights()
    _draw_curve(axes, times, _summary(heights, level), times[None] if points else None)
    axes.set(xlabel=short(trend.time.text), ylabel=short(name))
    if trend.is_dated:
        axes.xaxis.axis_date()


def _draw(axes: Axes, fit: Fit, name: str, term: Term, level: float | None, points: bool) -> None:
    variables, learnt, seen = axes_of(term.copy.node), term.copy.learnt, term.seen()
    low, width = np.atleast_1d(learnt["low"], learnt["width"])
    grid = np.array(np.meshgrid(*np.linspace(low, low + width, _STEPS[low.size]).T))
    table = _summary(_heights(fit, term, grid.reshape(low.size, -1), seen), level)
    seen = seen if points else None
    if low.size == 1:
        _draw_curve(axes, grid[0], table, seen)
        axes.set(xlabel=short(variables[0].text), ylabel=short(name))
    else:
        _draw_surface(axes, grid, table, seen)
        labels = [short(own.text) for own in variables]
        axes.set(xlabel=labels[0], ylabel=labels[1], title=short(name))
    kinds = term.regression.encoding.learnt.get("kind", {})
    for axis, own in zip((axes.xaxis, axes.yaxis), variables, strict=False):
        if kinds.get(own.value) == "date":
            axis.axis_date()


@styled
def smooth(
    fit: Fit,
    terms: Names = None,
    *,
    response: str | None = None,
    parameter: str | None = None,
    level: float = 0.95,
    points: bool = True,
    bands: bool = True,
    ax: Axes | None = None,
) -> Sheet:
    """What each s(), t2(), gp() or rw() term adds to its linear predictor, around its average.

    A latent ar() is drawn too, if it has one series.
    """
    curves = smooth_terms(check_fit(fit), response, parameter)
    trends = trends_of(fit, response, parameter)
    if not (known := [*curves, *trends]):
        raise InputError(f"This model has no s(x) term. {other_picture(fit)}")
    names = [one_of("term", name, known) for name in as_names(terms, _MOST_PANELS, "terms")]
    names = names or known[:_MOST_PANELS]
    figure, grid = canvas.panels(len(names), across=2, height=3 if len(names) == 1 else 2.3, ax=ax)
    for name, axes in zip(names, grid, strict=True):
        if name in trends:
            _draw_trend(axes, name, trends[name], level if bands else None, points)
        else:
            _draw(axes, fit, name, curves[name], level if bands else None, points)
    drawn = [curves[name] for name in names if name in curves]
    is_prefixed = any((curves.get(name) or trends[name]).prefix for name in names)
    scale = ", on each link's scale" if is_prefixed else link_scale(fit)
    interval = f", with its {percent(level)} interval" if bands else ""
    remarks = {
        f"Difference from the average{scale}{interval}.": True,
        "On a surface, dashes mark where that interval reaches zero.": bands
        and any(len(axes_of(own.copy.node)) > 1 for own in drawn),
        "A curve by a number is that number's slope.": any("size" in x.copy.learnt for x in drawn),
        f"These are the first of {len(known)} curves.": not terms and len(names) < len(known),
    }
    canvas.note(figure, *(remark for remark, holds in remarks.items() if holds))
    return figure
