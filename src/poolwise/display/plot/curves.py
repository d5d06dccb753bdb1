"""Fitted lines with their bands, for the population and for single groups."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from poolwise.data.columns import column_of
from poolwise.display import canvas, marks
from poolwise.display.canvas import BLUE, COLOURS, GREY, INK, percent, short, styled
from poolwise.display.lines import Entries, Line, draw_line
from poolwise.display.rows import (
    Rows,
    choose_factor,
    encoding_of,
    response_label,
    settings_text,
)
from poolwise.display.selection import Names, as_names, level_places
from poolwise.display.simulated_lines import SimulatedLine
from poolwise.display.variables import labels_of
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Ints
from poolwise.runtime.errors import InputError, fraction

_USUAL_PANELS, _MOST_PANELS = 12, 80
_MOST_POINTS = 3_000


def _is_ordered(fit: Fit) -> bool:
    return fit.family is not None and fit.family.response == "ordered"


def _split(rows: Rows, by: str | None) -> dict[str, Ints]:
    """The rows of each line."""
    if by is None:
        return {"": np.arange(len(rows.frame))}
    codes, levels = labels_of(rows.frame, by)
    as_names(levels, len(COLOURS), f"levels of {by!r}")
    return {f"{by} = {own}": np.flatnonzero(codes == code) for code, own in enumerate(levels)}


@styled
def fitted(
    fit: Fit,
    x: str | None = None,
    *,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    level: float = 0.95,
) -> Figure:
    """The population's mean along `x`, with an interval for it and one for a new observation.

    `by` gives a line for each level of another predictor. The rest are held at their median or
    commonest value, or as `at` says; a simulator's are averaged over. `data` is
    drawn in place of the fitted rows.
    """
    rows, level = Rows.of(fit, data), fraction("level", level)
    x, by = rows.predictor(x), None if by is None else rows.predictor(by)
    held = rows.typical() | {rows.predictor(name): own for name, own in (at or {}).items()}
    if by == x or {x, by} & set(at or {}):
        raise InputError("x, by and at must name different predictors.")
    kind = Line if encoding_of(fit) else SimulatedLine
    along, parts = rows.variable(x), _split(rows, by)
    apart = _is_ordered(fit) and by is not None  # its colours are taken by the categories
    figure, grid = canvas.panels(len(parts), height=2.6, shared=True) if apart else canvas.panels()
    lines: Entries = {}
    entries: Entries = {}
    for place, ((label, own), colour) in enumerate(zip(parts.items(), COLOURS, strict=False)):
        axes, part = grid[place * apart], rows.take(own)
        values = held if by is None else held | {by: column_of(part.frame, by).iloc[0]}
        spacing = 0.6 * along.gap / len(parts) if along.levels and not apart else 0
        line = kind(
            part, along.take(own), values, level, False, spacing * (place - (len(parts) - 1) / 2)
        )
        drawn = draw_line(axes, line, colour, None if by else GREY, _MOST_POINTS // len(parts))
        entries = drawn | entries
        if apart:
            axes.set_title(short(label, 28))
        elif by:
            lines[label] = Line2D([], [], color=colour, linewidth=3)
        along.mark(axes.xaxis, room=80 // min(len(grid), 3))
    grid[0].set_ylabel(response_label(fit))
    others = {name: value for name, value in held.items() if name not in (x, by)}
    canvas.note(
        figure,
        "Averaged over groups." if fit.groups else "",
        line.note if isinstance(line, SimulatedLine) else "",
        f"Held at {settings_text(others)}." if others else "",
        f"Bands are {percent(level)} intervals." if _is_ordered(fit) else "",
        marks.sampled(_MOST_POINTS, len(rows.frame))
        if "Observed" in " ".join(entries) and "Observed share" not in entries
        else "",
    )
    canvas.legend(figure, lines | entries)
    return figure


@styled
def fitted_groups(
    fit: Fit,
    x: str | None = None,
    *,
    factor: str | None = None,
    levels: Names = None,
    data: Any = None,
    level: float = 0.95,
) -> Figure:
    """A panel for each group: its own line, with both intervals, and its rows.

    `levels` chooses the groups; by default there are twelve. Pass the whole table as `data` to
    see an interval at each row whose response is missing.
    """
    rows, level = Rows.of(fit, data), fraction("level", level)
    x, factor = rows.predictor(x), choose_factor(fit, factor)
    along, groups = rows.variable(x), rows.groups(factor)
    known = np.flatnonzero(np.isfinite(along.values) & (groups.codes >= 0))
    codes, names = groups.take(known)
    if not names:
        raise InputError(f"No row has both {x!r} and {factor!r}.")
    chosen = level_places(names, levels, _MOST_PANELS) or marks.evenly(len(names), _USUAL_PANELS)
    across = 3 if len(chosen) <= 6 else 4 if len(chosen) <= 24 else 6
    height = 3.0 if len(chosen) == 1 else 6 / across
    figure, grid = canvas.panels(len(chosen), across=across, height=height, shared=True)
    entries: Entries = {}
    for code, axes in zip(chosen, grid, strict=True):
        own = known[codes == code]
        part = rows.take(own)
        kind = Line if encoding_of(fit) else SimulatedLine
        line = kind(part, along.take(own), part.typical(groups=True), level, own_group=True)
        entries |= draw_line(axes, line, BLUE, INK, 500)
        axes.set_title(short(f"{factor} {names[code]}", 90 // across), size=8.5)
        along.mark(axes.xaxis, titled=axes in grid[-min(across, len(grid)) :], room=80 // across)
    figure.supylabel(response_label(fit))
    canvas.note(
        figure,
        f"{len(chosen)} of {len(names):,} groups." if len(chosen) < len(names) else "",
        "Other columns are held at each group's typical values." * (len(line.held) > 2),
    )
    canvas.legend(figure, entries)
    return figure
