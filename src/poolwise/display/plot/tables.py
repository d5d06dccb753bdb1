"""Plots of a table, before any model."""

import contextlib
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from poolwise.data.columns import Labels, column_of, holds_numbers
from poolwise.data.frames import as_frame
from poolwise.display import canvas, marks
from poolwise.display.canvas import COLOURS, INK, Sheet, short, styled
from poolwise.display.heatmap import draw_correlations
from poolwise.display.selection import Names, as_names, level_places
from poolwise.display.variables import AxisColumn, labels_of, read_variable
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError

_MOST_PAIRED, _MOST_CORRELATED = 10, 150
_MOST_PATHS, _MOST_STEPS = 300, 50


def _numeric_columns(
    frame: pd.DataFrame, columns: Names, most: int, by: str | None = None
) -> tuple[list[AxisColumn], str]:
    """The chosen columns, or as many numeric ones as fit, with a sentence on those left out."""
    names = as_names(columns, most, "columns")
    variables = [read_variable(frame, name, factor=False) for name in names]
    if not names:
        colouring = None if by is None else column_of(frame, by).name
        names = [name for name, held in frame.items() if holds_numbers(held) and name != colouring]
        for name in names[:most]:
            with contextlib.suppress(InputError):  # an empty column
                variables.append(read_variable(frame, name, factor=False))
    if len(variables) < 2:
        raise InputError("This plot needs at least two columns of numbers.")
    told = f"The first {most} of {len(names):,} numeric columns; choose others with columns=."
    return variables, told if len(names) > most else ""


def _histograms(axes: Axes, values: Floats, labels: Labels) -> None:
    """Behind the axes' own scale, which its row and its column share."""
    limits = float(np.nanmin(values)), float(np.nanmax(values))
    counts = [
        np.histogram(values[labels.codes == code], 20, limits) for code in range(len(labels.levels))
    ]
    tallest = max(heights.max() for heights, _ in counts) or 1
    frame = axes.get_xaxis_transform()
    for (heights, edges), colour in zip(counts, COLOURS, strict=False):
        scaled = 0.9 * heights / tallest
        axes.stairs(scaled, edges, fill=True, color=colour, alpha=0.5, transform=frame)


@styled
def pairs(data: Any, columns: Names = None, *, by: str | None = None) -> Figure:
    """Each numeric column against each other, with its histogram. `by` colours the rows."""
    frame = as_frame(data)
    variables, left_out = _numeric_columns(frame, columns, _MOST_PAIRED, by)
    labels = Labels.single("all", len(frame)) if by is None else labels_of(frame, by)
    as_names(labels.levels, len(COLOURS), f"levels of {by!r} in colour")
    size, shown = len(variables), marks.some(len(frame), 2_000)
    shown = shown[labels.codes[shown] >= 0]
    look: dict[str, Any] = {
        "c": to_rgba_array(COLOURS)[labels.codes[shown]],  # row by row, so no colour hides another
        "s": (1.5 + 5 / size) ** 2,
        "alpha": 0.7 if shown.size < 300 else 0.4,
        "linewidths": 0,
        "rasterized": True,
    }
    side = max(5.0, 1.05 * size)
    figure = canvas.blank(side, side)
    grid = figure.add_gridspec(size, size)
    for down, across in np.argwhere(np.tri(size)).tolist():
        axes, x, y = figure.add_subplot(grid[down, across]), variables[across], variables[down]
        axes.locator_params(nbins=3)
        if down == across:
            _histograms(axes, x.values, labels)
            axes.set_ylim(0, 1)
            canvas.hide_height(axes)
        else:
            axes.scatter(x.values[shown], y.values[shown], **look)
            axes.update_datalim([(np.nanmin(x.values), np.nanmin(y.values))])
            axes.update_datalim([(np.nanmax(x.values), np.nanmax(y.values))])
            axes.autoscale_view()
        _keep_outer_ticks(axes, x if down == size - 1 else None, y if across == 0 < down else None)
    canvas.note(figure, left_out, marks.sampled(shown.size, len(frame)))
    if by is not None:
        keys = zip(labels.levels, COLOURS, strict=False)
        canvas.legend(figure, {f"{by} = {level}": Patch(color=colour) for level, colour in keys})
    return figure


def _keep_outer_ticks(axes: Axes, x: AxisColumn | None, y: AxisColumn | None) -> None:
    for axis, variable in (axes.xaxis, x), (axes.yaxis, y):
        if variable is None:
            axis.set_ticks([])
        else:
            variable.mark(axis, titled=False)
            axis.set_label_text(short(variable.name, 14), size=8.5)


@styled
def correlations(data: Any, columns: Names = None, *, ax: Axes | None = None) -> Sheet:
    """Pearson's correlation of each pair of numeric columns, over the rows that have both."""
    variables, left_out = _numeric_columns(as_frame(data), columns, _MOST_CORRELATED)
    values = np.stack([variable.values for variable in variables])
    with np.errstate(invalid="ignore", divide="ignore"):
        complete = values.shape[1] > 1 and not np.isnan(values).any()
        matrix = np.corrcoef(values) if complete else pd.DataFrame(values.T).corr().to_numpy()
    side = float(np.clip(2.2 + 0.5 * len(variables), 3.5, 10))
    figure, (axes,) = canvas.panels(height=0.85 * side - 0.7, width=side, ax=ax)
    draw_correlations(axes, np.asarray(matrix), [variable.name for variable in variables])
    canvas.note(figure, left_out)
    return figure


def _rows_by_group(codes: Ints, x: Floats, wanted: Ints) -> list[Ints]:
    rows = np.flatnonzero(np.isin(codes, wanted))
    rows = rows[np.lexsort((x[rows], codes[rows]))]
    starts, ends = np.searchsorted(codes[rows], [wanted, wanted + 1])
    own = (rows[start:end] for start, end in zip(starts, ends, strict=True))
    return [path[marks.evenly(path.size, _MOST_STEPS)] for path in own]


@styled
def paths(
    data: Any, *, x: str, y: str, by: str, levels: Names = None, ax: Axes | None = None
) -> Sheet:
    """Each group's rows joined in order of `x`, with the pooled least-squares line.

    `levels` names the groups to pick out in colour; by default, five from low to high.
    """
    frame = as_frame(data)
    along, up = read_variable(frame, x), read_variable(frame, y)
    labels = labels_of(frame, by)
    known = np.flatnonzero(np.isfinite(along.values + up.values) & (labels.codes >= 0))
    if not known.size:
        raise InputError(f"No row has all of {x!r}, {y!r} and {by!r}.")
    codes, names = labels.take(known)
    points = np.column_stack([along.values[known], up.values[known]])
    rising = np.argsort(np.bincount(codes, points[:, 1]) / np.bincount(codes))
    picked = level_places(names, levels, len(COLOURS)) or rising[marks.evenly(len(names), 5)]
    shown = marks.some(len(names), _MOST_PATHS)

    figure, (axes,) = canvas.panels(ax=ax)
    others = _rows_by_group(codes, points[:, 0], np.setdiff1d(shown, picked))
    marks.strands(axes, [points[rows] for rows in others])
    if others:
        marks.dots(axes, *points[np.concatenate(others)][: marks.MOST_POINTS].T, markersize=2.5)
    entries: dict[str, Artist] = {}
    picked = np.sort(picked)
    own_rows = _rows_by_group(codes, points[:, 0], picked)
    for code, rows, colour in zip(picked, own_rows, COLOURS, strict=False):
        (line,) = axes.plot(*points[rows].T, "o-", color=colour, markersize=3.5, linewidth=1.2)
        entries[f"{short(by, 16)} {short(names[code], 20)}"] = line
    if along.is_scale and np.ptp(points[:, 0]) > 0:
        pooled = np.polynomial.Polynomial.fit(points[:, 0], points[:, 1], 1)
        (entries["Pooled line"],) = axes.plot(*pooled.linspace(2), "--", color=INK, linewidth=2)
    along.mark(axes.xaxis)
    up.mark(axes.yaxis)
    long = f"A path has {_MOST_STEPS} of its group's rows at most."
    sample = marks.sampled(shown.size, len(names), "groups")
    canvas.note(figure, sample, long if np.bincount(codes).max() > _MOST_STEPS else "")
    canvas.legend(figure, entries)
    return figure
