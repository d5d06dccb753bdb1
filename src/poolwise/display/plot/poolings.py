"""Complete, no and partial pooling, side by side."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from poolwise.display import canvas, marks
from poolwise.display.canvas import BLUE, GREY, INK, ORANGE, Sheet, short, styled
from poolwise.display.lines import Entries
from poolwise.display.pooling_lines import MOST_GROUPS, PoolingLines
from poolwise.display.rows import PlottedRows, main_predictor, response_label
from poolwise.display.selection import Names, as_names
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing, one_of
from poolwise.workflow.pooling import WAYS, Pooling

_TITLES = ("Pooled: one fit for all", "Unpooled: each group alone", "Partially pooled")


def require_pooling(result: Any) -> Pooling:
    """Refuse anything but the result of `pw.pooling`."""
    if not isinstance(result, Pooling):
        raise InputError(f"This needs what pw.pooling returns, not a {type(result).__name__}.")
    return result


def _without_fit(result: Pooling) -> str:
    count = sum(result.unpooled.problems.values())
    return f"Groups with no fit of their own: {count:,}." if count else ""


@styled
def pooling(result: Pooling, x: str | None = None, *, points: bool = True) -> Sheet:
    """The lines of the three fits along `x`, over the data. With no predictor, `shrinkage`."""
    fit = require_pooling(result).partial
    if x is None and main_predictor(fit) is None:
        return shrinkage(result)
    rows = PlottedRows.fitted(fit)
    along = rows.variable(rows.predictor(x))
    lines = PoolingLines(result, rows, along)
    places, shown, heights = lines.places, lines.shown, {way: lines.heights(way) for way in WAYS}
    ends = pd.Series(along.values).groupby(lines.codes).agg(["min", "max"])
    is_ordered = fit.regression().encoding.family.response == "ordered"
    low, high = ends.to_numpy()[shown].T[..., None]
    margin = 0 if along.levels else np.ptp(places) / places.size
    covered = (places >= low - margin) & (places <= high + margin)

    figure, grid = canvas.panels(3, height=2.8, shared=True)
    seen = marks.some(len(rows.frame), 2_000)
    seen = seen[(rows.weights[seen] > 0) & (points and not is_ordered)]
    for axes, title, way in zip(grid, _TITLES, WAYS, strict=True):
        if way != "pooled":
            own = np.stack(np.broadcast_arrays(places, np.where(covered, heights[way], np.nan)), -1)
            marks.strands(axes, own, BLUE if way == "partial" else ORANGE, zorder=3)
        marks.dots(axes, along.values[seen], rows.y[seen], markersize=2, alpha=0.3)
        axes.plot(places, heights["pooled"][0], color=INK, zorder=4)
        axes.set_title(title)
        along.mark(axes.xaxis, room=26)
    grid[0].set_ylim(_padded(np.append(own[..., 1], rows.y[seen]), 0))
    grid[0].set_ylabel("Linear predictor" if is_ordered else response_label(fit))
    others = lines.line.averaged
    canvas.note(
        figure,
        f"Each line is averaged over its own rows' {listing(others)}." if others else "",
        marks.sampled(shown.size, len(ends), "groups"),
        _without_fit(result),
    )
    return figure


def _padded(values: Floats, tail: float = 0.02) -> tuple[float, float]:
    """Limits that a tiny group's wild estimate does not stretch."""
    low, high = marks.bulk(values, tail)
    return low - (high - low) / 20, high + (high - low) / 20


def _draw_moves(axes: Axes, alone: Floats, together: Floats) -> Entries:
    """Join each group's two estimates, which are (group, 2)."""
    moves = np.stack([alone, together], axis=1)
    marks.strands(axes, moves, GREY, alpha=0.7 if len(moves) < 100 else 0.3)
    axes.set(xlim=_padded(moves[..., 0]), ylim=_padded(moves[..., 1]))
    return {
        "Unpooled": marks.dots(axes, alone[:, 0], alone[:, 1], ORANGE, marker="s"),
        "Partially pooled": marks.dots(axes, together[:, 0], together[:, 1], BLUE),
    }


def _draw_spread(axes: Axes, alone: Floats, together: Floats | None, pooled: float) -> None:
    limits = marks.bulk(alone if together is None else np.append(alone, together))
    bins = int(np.clip(2 * alone.size ** (1 / 3) + 4, 6, 50))
    axes.stairs(*np.histogram(alone, bins, limits), fill=True, color=ORANGE, alpha=0.45)
    if together is not None:
        axes.stairs(*np.histogram(together, bins, limits), color=BLUE, linewidth=1.3)
    axes.axvline(pooled, color=INK, linestyle="--", linewidth=1)
    axes.locator_params(axis="x", nbins=4)
    canvas.whole_ticks(axes.yaxis)


@styled
def shrinkage(result: Pooling, effects: Names = None) -> Figure:
    """How partial pooling moves each group's estimates, above histograms of their spread.

    The upper panel has the first two `effects`, or a single one against the group's size.
    """
    groups = require_pooling(result).unpooled.groups
    known = result.unpooled.estimates.columns.tolist()
    names = [one_of("effect", name, known) for name in as_names(effects, 4, "effects")] or known[:4]
    pooled, alone, together = (result.estimates(way)[names].to_numpy() for way in WAYS)
    spreads: dict[str, tuple[Floats, Floats | None, float]] = {
        name: (alone[:, at], together[:, at], pooled[0, at]) for at, name in enumerate(names)
    }
    if "sigma" in groups:
        spreads["Residual sd"] = groups["sigma"].to_numpy(), None, result.pooled.sigma

    figure = canvas.blank(6)
    grid = figure.add_gridspec(2, len(spreads), height_ratios=[2.4, 1])
    top, shown = figure.add_subplot(grid[0, :]), marks.some(len(groups), MOST_GROUPS)
    if len(names) > 1:
        entries = _draw_moves(top, alone[shown, :2], together[shown, :2])
        top.axvline(pooled[0, 0], color=INK, linestyle="--", linewidth=1)
    else:
        sizes = groups["rows"].to_numpy()[shown] + marks.jitter(shown.size, 0.25)
        entries = _draw_moves(top, *(np.column_stack([sizes, y[shown]]) for y in (alone, together)))
        canvas.whole_ticks(top.xaxis)
    up = min(len(names), 2) - 1
    entries["Pooled"] = top.axhline(pooled[0, up], color=INK, linestyle="--", linewidth=1)
    for axis, value in zip("yx", pooled[0, up::-1], strict=False):
        low, high = _padded(np.append(getattr(top, f"get_{axis}lim")(), value), 0)
        top.set(**{f"{axis}lim": (low, high)})
    top.set(xlabel=short(names[0]) if up else "Rows in the group", ylabel=short(names[up]))
    for place, (name, spread) in enumerate(spreads.items()):
        axes = figure.add_subplot(grid[1, place])
        _draw_spread(axes, *spread)
        axes.set(xlabel=short(name, 80 // len(spreads)), ylabel="" if place else "Groups")
    sample = marks.sampled(shown.size, len(groups), "groups")
    hidden = np.nanmax(np.abs(top.transLimits.transform(top.dataLim.get_points()) - 0.5)) > 0.5
    canvas.note(
        figure,
        sample and f"{sample} The histograms count all.",
        "The wildest estimates lie beyond the axes." if hidden else "",
        _without_fit(result),
    )
    canvas.legend(figure, entries)
    return figure
