"""The curve of an s(x) term."""

import numpy as np
from matplotlib.axes import Axes

from poolwise.data.columns import column_of
from poolwise.data.kinds import kind_of
from poolwise.display import canvas, marks
from poolwise.display.canvas import BLUE, FAINT, GREY, Sheet, percent, short, styled
from poolwise.display.formulas import Formula, formulas_of
from poolwise.display.rows import link_scale
from poolwise.display.selection import Names, as_names
from poolwise.formula.evaluation.curves import spline
from poolwise.formula.evaluation.variables import smooth_name
from poolwise.formula.syntax.nodes import Node
from poolwise.model.names import prefixed
from poolwise.posterior.estimates import describe
from poolwise.posterior.fit import Fit
from poolwise.runtime.errors import InputError, one_of
from poolwise.workflow.results import check_fit


def smooth_terms(
    fit: Fit, response: str | None = None, parameter: str | None = None
) -> dict[str, tuple[Formula, Node]]:
    """A fit's splines, by name."""
    return {
        prefixed(own.prefix, smooth_name(node)): (own, node)
        for own in formulas_of(fit, response, parameter)
        for node in own.plan.fixed.variables
        if node.head == "s"
    }


def _draw_curve(
    axes: Axes,
    fit: Fit,
    name: str,
    term: tuple[Formula, Node],
    level: float,
    points: bool,
    bands: bool,
) -> None:
    formula, node = term
    encoding, operand = formula.encoding, node.operands[0]
    learnt = encoding.learnt["curve"][node.key]
    x = learnt["low"] + learnt["width"] * np.linspace(0, 1, 200)
    own = encoding.predictors.get(operand.value)
    centre = float(own.typical) if own and own.kind == "numeric" else x.mean()
    if (data := fit.regression(encoding.response.name).data) is not None:
        prepared = encoding.prepared(data.iloc[marks.some(len(data))])
        seen = prepared[f"{smooth_name(node)}[linear]"].to_numpy()
        centre = centre if own else seen.mean()
        rug = seen[marks.some(seen.size, 500 * points)]
        axes.vlines(rug, 0, 0.025, GREY, lw=0.6, alpha=0.4, transform=axes.get_xaxis_transform())
        if own and kind_of(column_of(data, own.name)) == "date":
            axes.xaxis.axis_date()
    columns = {f"{name}[{place}]": own for place, own in enumerate(spline(x, learnt), 1)}
    columns[f"{name}[linear]"] = x - centre
    kept = [column for column in columns if column in fit.posterior.names]
    curve = describe(fit.posterior.columns(kept) @ np.array([columns[k] for k in kept]), level)
    axes.axhline(0, color=FAINT, linewidth=0.8)
    if bands:
        marks.band(axes, x, curve["lower"], curve["upper"], BLUE, 0.25)
    axes.plot(x, curve["mean"], color=BLUE)
    axes.set(xlabel=short(operand.text), ylabel=short(name))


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
    """What each s(x) term adds to the linear predictor, around its average over the rows."""
    known = smooth_terms(check_fit(fit), response, parameter)
    if not known or not fit.regressions:
        raise InputError("This model has no s(x) term. pw.plot.fitted draws any predictor's curve.")
    names = [one_of("term", name, known) for name in as_names(terms, 12, "terms")] or list(known)
    figure, grid = canvas.panels(len(names), across=2, height=3 if len(names) == 1 else 2.3, ax=ax)
    for name, axes in zip(names, grid, strict=True):
        _draw_curve(axes, fit, name, known[name], level, points, bands)
    interval = f", with its {percent(level)} interval" if bands else ""
    canvas.note(figure, f"Difference from the average{link_scale(fit)}{interval}.")
    return figure
