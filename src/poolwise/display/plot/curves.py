"""Fitted lines with their bands, for the population and for single groups."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from poolwise.data.columns import as_list, column_of, label_of
from poolwise.display import canvas, marks
from poolwise.display.canvas import BLUE, COLOURS, GREY, INK, Sheet, percent, short, styled
from poolwise.display.lines import Entries, Layers, Line, draw_line
from poolwise.display.regression_lines import RegressionLine
from poolwise.display.rows import (
    PlottedRows,
    choose_factor,
    factors_of,
    response_kind,
    response_label,
    with_rows,
)
from poolwise.display.selection import Names, as_names, level_places
from poolwise.display.simulated_lines import SimulatedLine
from poolwise.display.variables import AxisColumn, labels_of
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Ints
from poolwise.runtime.errors import InputError, fraction, joined
from poolwise.workflow.results import check_fit, one_response

_USUAL_PANELS, _MOST_PANELS = 12, 80
_MOST_POINTS = 3_000
_LEANING = "Under this link the mean leans on groups more extreme than the fitted ones."


def _split(rows: PlottedRows, by: str | None) -> dict[str, Ints]:
    """The rows of each line."""
    if by is None:
        return {"": np.arange(len(rows.frame))}
    codes, levels = labels_of(rows.frame, by)
    as_names(levels, len(COLOURS), f"levels of {by!r}")
    return {f"{by} = {own}": np.flatnonzero(codes == code) for code, own in enumerate(levels)}


def _line(
    population: PlottedRows, axis: AxisColumn, options: Mapping[str, Any], **fields: Any
) -> Line:
    if not (population.fit.regressions or fields["parameter"]):
        return SimulatedLine(**fields)
    return RegressionLine(population=population, axis=axis, options=options, **fields)


def _spelt(fit: Fit, parameter: str | None) -> str | None:
    return fit.regression().encoding.parameter_name(parameter) if fit.regressions else parameter


def _held(rows: PlottedRows, at: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(at or {}, Mapping) or any(len(as_list(x)) != 1 for x in (at or {}).values()):
        raise InputError("at gives columns one value each, as in {'age': 40}. For several, use by.")
    return {rows.predictor(name): as_list(own)[0] for name, own in (at or {}).items()}


def _settings_text(held: dict[str, Any]) -> str:
    """Such as "age = 40, arm = Drug"."""
    texts = (f"{x:.4g}" if isinstance(x, float) else label_of(x) for x in held.values())
    return ", ".join(f"{short(a, 20)} = {short(b, 20)}" for a, b in zip(held, texts, strict=True))


def _averaging(lines: list[Line], whose: str) -> list[str]:
    """Sentences on the other columns, and on gaps."""
    if isinstance(lines[0], SimulatedLine):
        return [] if lines[0].own_group else [lines[0].note]
    names = dict.fromkeys(name for line in lines for name in line.averaged)
    has_gaps = any(line.means.isna().any(axis=None) for line in lines)
    return [
        f"Averaged over {whose} {joined(names, 5)}." if names else "",
        "The data cannot estimate the mean where none is drawn." if has_gaps else "",
    ]


@styled
def fitted(
    fit: Fit,
    x: str | None = None,
    *,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    per: str | None = None,
    response: str | None = None,
    parameter: str | None = None,
    level: float = 0.95,
    points: bool = True,
    bands: bool | str = True,
    ax: Axes | None = None,
) -> Sheet:
    """The population's mean along `x`, with an interval for it and one for a new observation.

    The mean is that of `pw.means`, with the same `by`, `at`, `data`, `per`, `response` and
    `parameter`. `data` is also drawn in place of the fitted rows.
    `bands="mean"` keeps the mean's interval alone.
    """
    fit = one_response(check_fit(fit), response)
    parameter = _spelt(fit, parameter)
    rows, level = PlottedRows.of(fit, data), fraction("level", level)
    x, by = rows.predictor(x, parameter), None if by is None else rows.predictor(by)
    held, options = _held(rows, at), {"data": data, "per": per}
    if by == x or {x, by} & set(held):
        raise InputError("x, by and at must name different predictors.")
    along, parts, kind = rows.variable(x), _split(rows, by), response_kind(fit)
    has_categories = parameter is None and kind in ("ordered", "categorical")
    apart = has_categories and by is not None  # its colours are taken by the categories
    count, height = (len(parts), 2.6) if apart else (1, 3.8)
    figure, grid = canvas.panels(count, height=height, shared=True, ax=ax)
    lines: list[Line] = []
    keys: Entries = {}
    entries: Entries = {}
    for place, ((label, own), colour) in enumerate(zip(parts.items(), COLOURS, strict=False)):
        axes, part = grid[place * apart], rows.take(own)
        values = held if by is None else held | {by: column_of(part.frame, by).iloc[0]}
        spacing = 0.6 * along.gap / len(parts) if along.levels and not apart else 0
        shift = spacing * (place - (len(parts) - 1) / 2)
        fields = {"rows": part, "x": along.take(own), "held": values, "shift": shift}
        fields |= {"parameter": parameter, "layers": Layers(points, bands)}
        line = _line(rows, along, options, level=level, **fields)
        lines.append(line)
        drawn = draw_line(axes, line, colour, None if by else GREY, _MOST_POINTS // len(parts))
        entries = drawn | entries
        if apart:
            axes.set_title(short(label, 28))
        elif by:
            keys[label] = Line2D([], [], color=colour, linewidth=3)
        along.mark(axes.xaxis, room=80 // min(len(grid), 3))
    grid[0].set_ylabel(response_label(fit, parameter))
    has_dots = points and not (parameter or has_categories or kind == "binary")
    canvas.note(
        figure,
        "Averaged over groups." if factors_of(fit) else "",
        *_averaging(lines, "the rows'"),
        _LEANING if not has_categories and any(x.fitted_means is not None for x in lines) else "",
        f"Held at {_settings_text(held)}." if held else "",
        f"Bands are {percent(level)} intervals." if has_categories and bands else "",
        marks.sampled(_MOST_POINTS, len(rows.frame)) if has_dots else "",
    )
    canvas.legend(figure, keys | entries)
    return figure


@styled
def fitted_groups(
    fit: Fit,
    x: str | None = None,
    *,
    factor: str | None = None,
    levels: Names = None,
    data: Any = None,
    response: str | None = None,
    parameter: str | None = None,
    level: float = 0.95,
    points: bool = True,
    bands: bool | str = True,
    ax: Axes | None = None,
) -> Sheet:
    """A panel for each group: its own line, with both intervals, and its rows.

    `levels` chooses the groups; by default there are twelve. Pass the whole table as `data` to
    see an interval at each row whose response is missing.
    """
    fit = one_response(check_fit(fit), response)
    parameter = _spelt(fit, parameter)
    rows, level = PlottedRows.of(fit, data), fraction("level", level)
    factor = choose_factor(fit, factor)
    x = rows.predictor(rows.changing_within(factor) if x is None else x)
    along, groups = rows.variable(x), rows.groups(factor)
    known = np.flatnonzero(np.isfinite(along.values) & (groups.codes >= 0) & (rows.weights > 0))
    codes, names = groups.take(known)
    if not names:
        raise InputError(f"No row has both {x!r} and {factor!r}.")
    chosen = level_places(names, levels, _MOST_PANELS) or marks.evenly(len(names), _USUAL_PANELS)
    across = 3 if len(chosen) <= 6 else 4 if len(chosen) <= 24 else 6
    height = 3.0 if len(chosen) == 1 else 6 / across
    figure, grid = canvas.panels(len(chosen), across=across, height=height, shared=True, ax=ax)
    entries: Entries = {}
    named = fit.regression().encoding.group_columns[factor] if fit.regressions else ()
    lines, columns = [], [name for name in named if name != x]
    for code, axes in zip(chosen, grid, strict=True):
        own = known[codes == code]
        part = rows.take(own)
        if fit.regressions and data is None:
            part = replace(part, fit=with_rows(fit, own))
        held = {name: column_of(part.frame, name).iloc[0] for name in columns}
        options = {"data": None if data is None else part.frame}
        axis = along.take(own)
        fields = {"rows": part, "x": axis, "held": held, "layers": Layers(points, bands)}
        line = _line(
            part, axis, options, level=level, parameter=parameter, own_group=True, **fields
        )
        lines.append(line)
        entries |= draw_line(axes, line, BLUE, INK, 500)
        axes.set_title(short(f"{factor} {names[code]}", 90 // across), size=8.5)
        along.mark(axes.xaxis, titled=axes in grid[-min(across, len(grid)) :], room=80 // across)
    canvas.name_sides(figure, y=response_label(fit, parameter))
    canvas.note(
        figure,
        f"{len(chosen)} of {len(names):,} groups." if len(chosen) < len(names) else "",
        *_averaging(lines, "each group's own"),
    )
    canvas.legend(figure, entries)
    return figure
