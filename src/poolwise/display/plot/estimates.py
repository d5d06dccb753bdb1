"""Plots of the population-level parameters."""

from collections.abc import Mapping
from itertools import takewhile

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from poolwise.display import canvas, marks, selection
from poolwise.display.canvas import BLUE, COLOURS, FAINT, GREY, Sheet, percent, short, styled
from poolwise.display.heatmap import draw_correlations
from poolwise.display.selection import CENTRES, Names, Source, Sources, as_names, draws_by_source
from poolwise.model.parameters import Role
from poolwise.posterior.estimates import central_chances, describe
from poolwise.posterior.fit import Fit
from poolwise.posterior.printing import rounded
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import one_of
from poolwise.workflow.results import check_fit

_MOST_ROWS = 150


def _colours(figure: Sheet, sources: Mapping[str, Source]) -> dict[str, str]:
    """Each fit's colour, with a key if they have names."""
    colours = dict(zip(sources, COLOURS, strict=False))
    if any(colours):
        canvas.legend(figure, {name: Line2D([], [], color=own) for name, own in colours.items()})
    return colours


def _ratio_name(sources: Mapping[str, Source], names: list[str]) -> str:
    """Such as "Odds ratio", unless the ratios are of several kinds."""
    each = [selection.ratio_kinds(fit) for fit in sources.values()]
    kinds = {x for own in each for x in own if len(own) == 1 or set(own[x]) & set(names)}
    return kinds.pop().capitalize() if len(kinds) == 1 else "Ratio"


def _usual_names(source: Source, ratios: bool, *formula: str | None) -> list[str]:
    names = selection.coefficient_names(source, *formula)
    if not ratios:
        return names
    raised = {name for own in selection.ratio_kinds(source).values() for name in own}
    return [name for name in names if name in raised]


def _print_limits(axes: Axes, *columns: Floats) -> None:
    """In the margin, where they can be read even if another parameter sets the scale."""
    for row, (centre, lower, upper) in enumerate(zip(*columns, strict=True)):
        limits = (rounded(value, abs(centre - lower)) for value in (centre, lower, upper))
        text = "{} ({} to {})".format(*limits)
        axes.text(1.02, row, text, transform=axes.get_yaxis_transform(), va="center", size=8.5)


@styled
def forest(
    fits: Sources,
    parameters: Names = None,
    *,
    response: str | None = None,
    parameter: str | None = None,
    level: float = 0.95,
    ratios: bool = False,
    centre: str = "mean",
    ax: Axes | None = None,
) -> Sheet:
    """Means or medians with 50% and wider intervals, of one fit or of a dict of fits side by side.

    By default it shows the coefficients but the intercept. `ratios` draws exp(coefficient).
    """
    sources, chances = selection.named_sources(fits), [*central_chances(level)[1:], 0.25, 0.75]
    centre = one_of("centre", centre, CENTRES)
    names, left_out = as_names(parameters, _MOST_ROWS, "parameters"), ""
    if not names:
        each, formula = sources.values(), (response, parameter)
        names = [name for fit in each for name in _usual_names(fit, ratios, *formula)]
        every = [name for fit in each for name in selection.parameter_names(fit, *formula)]
        names, left_out = selection.first_few(names if names or ratios else every, _MOST_ROWS)
    quantity = _ratio_name(sources, names) if ratios else "Estimate"
    pitch = (0.26 if len(names) <= 30 else 0.15) + 0.09 * (len(sources) - 1)
    height = 0.4 + pitch * len(names) + 0.3 * (len(sources) > 1)
    figure, (axes,) = canvas.panels(height=height, ax=ax)
    found = [draws_by_source(sources, name) for name in names]
    for place, (label, colour) in enumerate(_colours(figure, sources).items()):
        rows = [row for row, draws in enumerate(found) if label in draws]
        own = [found[row][label] for row in rows]
        middles = [describe(x[:, None], level)[centre][0] for x in own]
        quantiles = np.reshape([np.quantile(x, chances) for x in own], (-1, 4))
        limits = np.vstack([middles, quantiles.T])
        value, lower, upper, first, third = np.exp(limits.clip(-200, 200)) if ratios else limits
        heights = np.array(rows) + 0.7 * (place - (len(sources) - 1) / 2) / len(sources)
        axes.hlines(heights, lower, upper, color=colour, linewidth=1.1)
        axes.hlines(heights, first, third, color=colour, linewidth=3.2)
        axes.plot(value, heights, "o", color=colour, markerfacecolor="white", markersize=4.5)
        if len(sources) == 1:
            _print_limits(axes, value, lower, upper)
    axes.axvline(float(ratios), color=GREY, linewidth=0.8, zorder=1)
    if ratios:
        canvas.ratio_ticks(axes, "x")
    canvas.name_ticks(axes.yaxis, names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(axis="y", color=FAINT, linewidth=0.4, alpha=0.6)
    axes.tick_params(axis="y", length=0)
    axes.tick_params(axis="x", labeltop=len(names) > 30)
    told = "geometric mean" if ratios and centre == "mean" else centre
    axes.set_xlabel(f"{quantity}: {told}, with 50% and {percent(level)} intervals")
    canvas.note(figure, left_out)
    return figure


@styled
def densities(
    fits: Sources,
    parameters: Names = None,
    *,
    response: str | None = None,
    parameter: str | None = None,
    ax: Axes | None = None,
) -> Sheet:
    """Each parameter's posterior density, of one fit or of a dict of fits laid over each other."""
    sources = selection.named_sources(fits)
    names, left_out = as_names(parameters, 40, "parameters"), ""
    if not names:
        every = (
            x
            for fit in sources.values()
            for x in selection.parameter_names(fit, response, parameter)
        )
        names, left_out = selection.first_few(every, 15)
    figure, grid = canvas.panels(len(names), height=1.5 if len(names) > 3 else 2, ax=ax)
    colours = _colours(figure, sources)
    for name, axes in zip(names, grid, strict=True):
        for label, draws in draws_by_source(sources, name).items():
            x, height = marks.density(draws, marks.bulk(draws))
            axes.plot(x, height, color=colours[label])
            marks.band(axes, x, np.zeros_like(x), height, colours[label], 0.12)
        axes.set_title(short(name, 28))
        canvas.hide_height(axes)
    canvas.note(figure, left_out)
    return figure


@styled
def covariance(fit: Fit, *, level: float = 0.95, centre: str = "mean") -> Sheet:
    """The total sd at each occasion and the correlations between them.

    It is for a term such as (0 + C(week) | patient), beside which sigma alone is not identified.
    """
    table = check_fit(fit).total_covariance(level=level)
    centre = one_of("centre", centre, CENTRES)
    assert fit.total_covariance_draws is not None
    # The first term's sds, which its correlations follow.
    labels = [
        x.of[0]
        for x in takewhile(lambda x: x.role == Role.SD, fit.total_covariance_draws.parameters)
    ]
    size, sds = len(labels), table.head(len(labels))
    matrix = np.eye(size)
    matrix.T[np.triu_indices(size, 1)] = table[centre].iloc[size : size * (size + 1) // 2]

    figure, (spread, links) = canvas.panels(2, height=2.8)
    spread.vlines(range(size), sds["lower"], sds["upper"], color=BLUE)
    spread.plot(range(size), sds[centre], "o", color=BLUE)
    spread.set(title=f"Total sd: {centre}, with {percent(level)} interval", ylim=(0, None))
    spread.set_xlim(-0.5, size - 0.5)
    canvas.name_ticks(spread.xaxis, labels, room=30)
    draw_correlations(links, matrix, labels)
    links.set_title(f"Total correlation: {centre}")
    return figure
