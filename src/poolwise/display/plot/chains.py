"""Plots that show whether the chains can be trusted."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from poolwise.diagnostics.coda import autocorrelations
from poolwise.display import canvas, marks
from poolwise.display.canvas import BLUE, COLOURS, FAINT, GREY, Sheet, short, styled
from poolwise.display.selection import Names, Source, as_names, draws_of, slowest
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, whole_number

_USUAL, _MOST = 10, 40  # parameters
_MOST_STEPS = 1_000


def _chosen(
    fit: Source, parameters: Names, usual: int, *formula: str | None
) -> tuple[list[str], str]:
    names = as_names(parameters, _MOST, "parameters")
    return (names, "") if names else slowest(fit, usual, *formula)


def _diagnostics(fit: Source) -> dict[str, str]:
    if not isinstance(fit, Fit) or fit.settings.method == "abc":
        return {}
    table = fit.summary().dropna(subset=["r_hat", "ess_bulk", "ess_tail"])
    return {
        str(name): f"R-hat {row['r_hat']:.3f}, ESS {min(row['ess_bulk'], row['ess_tail']):,.0f}"
        for name, row in table.iterrows()
    }


def _draw_chains(path: Axes, shape: Axes, draws: Floats) -> None:
    limits, steps = marks.bulk(draws), marks.evenly(draws.shape[1], _MOST_STEPS)
    heights, edges = np.histogram(draws, 40, limits)
    shape.stairs(heights / (draws.size * np.diff(edges)), edges, fill=True, color=FAINT, alpha=0.6)
    for chain, colour in zip(draws, itertools.cycle(COLOURS)):
        path.plot(steps + 1, chain[steps], color=colour, linewidth=0.5, alpha=0.7)
        shape.plot(*marks.density(chain, limits), color=colour, linewidth=1)
    path.margins(x=0)
    path.locator_params(axis="y", nbins=3)
    shape.locator_params(axis="x", nbins=4)
    canvas.hide_height(shape)


@styled
def trace(
    fit: Source,
    parameters: Names = None,
    *,
    response: str | None = None,
    parameter: str | None = None,
) -> Figure:
    """Each parameter's draws in order, beside their histogram and each chain's density.

    Of many parameters, it shows those with the fewest effective draws.
    """
    names, left_out = _chosen(fit, parameters, _USUAL, response, parameter)
    diagnostics = _diagnostics(fit)
    figure = canvas.blank(0.6 + 1.15 * len(names))
    grid = figure.subplots(len(names), 2, squeeze=False, width_ratios=[2, 1])
    for name, (path, shape) in zip(names, grid, strict=True):
        draws = draws_of(fit, name)
        _draw_chains(path, shape, draws)
        path.set_title(short(name, 56))
        shape.set_title(diagnostics.get(name, ""), size=8.5, color=GREY)
    grid[-1, 0].set_xlabel("Draw" if len(draws) == 1 else "Draw, with a colour for each chain")
    canvas.note(figure, left_out)
    return figure


@styled
def autocorrelation(
    fit: Source,
    parameters: Names = None,
    *,
    response: str | None = None,
    parameter: str | None = None,
    lags: int = 30,
    ax: Axes | None = None,
) -> Sheet:
    """How much each draw resembles those before it: bars for the mean, dots for each chain."""
    lags = whole_number("lags", lags, 1, 1_000)
    names, left_out = _chosen(fit, parameters, 12, response, parameter)
    figure, grid = canvas.panels(len(names), height=1.5, shared=True, ax=ax)
    lowest = -0.1
    for name, axes in zip(names, grid, strict=True):
        draws = draws_of(fit, name)
        if draws.shape[1] < 2:
            raise InputError("An autocorrelation needs at least two draws in each chain.")
        found = autocorrelations(draws[..., None], min(lags, draws.shape[1] - 1))[..., 0]
        steps, lowest = np.arange(found.shape[1]), np.nanmin(found, initial=lowest)
        axes.axhline(0, color=FAINT, linewidth=0.8)
        axes.vlines(steps, 0, found.mean(axis=0), color=BLUE, linewidth=min(2.5, 75 / lags))
        axes.plot(np.tile(steps, len(found)), found.ravel(), ".", color=GREY, markersize=1.5)
        axes.set_title(short(name, 28))
    grid[0].set_ylim(lowest - 0.05, 1.05)
    canvas.name_sides(figure, "Lag", "Autocorrelation")
    canvas.note(figure, left_out)
    return figure
