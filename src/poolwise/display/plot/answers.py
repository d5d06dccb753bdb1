"""Means, contrasts and slopes with their intervals: a paper's main figure."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from poolwise.data.columns import Labels, label_of
from poolwise.display import canvas, marks
from poolwise.display.canvas import COLOURS, GREY, Sheet, percent, short, styled
from poolwise.display.lines import Entries
from poolwise.display.selection import answer_centre, as_names
from poolwise.display.variables import AxisColumn, factor_variable
from poolwise.display.wording import answer_title
from poolwise.runtime.errors import InputError, one_of
from poolwise.workflow.answers.answer import Answer

_MOST_PANELS = 24
_MOST_BARS = 12  # along a number; more places make a curve
_MOST_UPRIGHT = 8  # more labels than these are easier to read down the side
_MARKERS = "osD^vPX*"  # so that print in grey keeps the lines apart


def _is_number(labels: list[Any]) -> bool:
    return all(isinstance(label, int | float) for label in labels)


def _along(name: str, labels: list[Any]) -> AxisColumn:
    """Numbers and dates keep their distances."""
    texts = tuple(map(label_of, labels))
    dates = pd.to_datetime(pd.Index(texts), format="%Y-%m-%d", errors="coerce")
    if len(labels) > 2 and not dates.hasnans:
        days = (dates - pd.Timestamp(0)) / pd.Timedelta(days=1)
        return AxisColumn(name, days.to_numpy(np.float64), is_date=True)
    if _is_number(labels) and len(labels) > 1:
        return AxisColumn(name, np.array(labels, np.float64))
    if len(texts) > _MOST_BARS:  # so many numbered levels are ids, and not visits
        places = np.arange(float(len(texts)))
        return AxisColumn(name, places, texts, tuple(places), is_scale=False)
    return factor_variable(name, Labels(np.arange(len(texts)), texts))


def _roles(answer: Answer, x: str | None, by: str | None) -> tuple[str, str | None, list[str]]:
    """What goes along the axis, what is in colour, and what makes panels."""
    sizes = {name: len(labels) for name, labels in answer.axes.items()}
    x, by = (None if name is None else one_of("column", name, sizes) for name in (x, by))
    if x is not None and x == by:
        raise InputError("x and by must name different columns.")
    if x is None:
        free = [name for name in sizes if name != by]
        scales = [name for name in free if _along(name, answer.axes[name]).is_scale]
        crowded = [name for name in free if sizes[name] > len(COLOURS)]
        several = [name for name in free if sizes[name] > 1]
        compared = [name for name, _ in answer.compared if name in several]
        x = next(iter([*scales, *crowded, *compared, *several, *free]), "")
    rest = [name for name in sizes if name not in (x, by) and sizes[name] > 1]
    if by is None and rest and sizes[rest[-1]] <= len(COLOURS):
        by = rest.pop()
    return x, by, rest


@dataclass(frozen=True)
class _Layout:
    """How each series of estimates is drawn."""

    along: AxisColumn
    series: int
    bands: bool
    lines: bool

    @property
    def sideways(self) -> bool:
        labels = self.along.levels
        is_crowded = len(labels) > _MOST_UPRIGHT or any(
            len(x) > min(24, 70 / len(labels)) for x in labels
        )
        return not self.along.is_scale and (is_crowded or len(labels) == 1)

    def draw(self, axes: Axes, table: pd.DataFrame, place: int) -> Artist:
        """`table` has the centre, lower and upper, with a row for each place along the axis."""
        order, colour = np.argsort(self.along.values), COLOURS[place]
        x, (centre, lower, upper) = self.along.values[order], table.to_numpy()[order].T
        if self.lines and self.along.is_scale and x.size > _MOST_BARS:
            if self.bands:
                marks.band(axes, x, lower, upper, colour, 0.2)
            return axes.plot(x, centre, color=colour)[0]
        gap = np.diff(x).min() if x.size > 1 else 1.0
        step = min(0.6 * gap / self.series, np.ptp(x) / 50 if self.along.is_scale else 0.2)
        x = x + step * (place - (self.series - 1) / 2)
        if self.bands:
            (axes.hlines if self.sideways else axes.vlines)(x, lower, upper, color=colour)
        form = _MARKERS[place] + "-" * (self.lines and self.along.is_scale)
        points = (centre, x) if self.sideways else (x, centre)
        return axes.plot(*points, form, color=colour, markersize=5, linewidth=1.2)[0]

    def mark(self, axes: Axes, null: float | None, *, titled: bool, room: int) -> None:
        """The axis of places, and the line of no effect."""
        along, axis = self.along, axes.yaxis if self.sideways else axes.xaxis
        along.mark(axis, titled=titled and not self.sideways, room=room)
        if self.sideways:
            axes.invert_yaxis()
        elif not (along.levels or along.is_date) and along.values.size <= _MOST_BARS:
            axis.set_ticks(along.values, [f"{value:.6g}" for value in along.values])
        if null is not None:
            rule = axes.axvline if self.sideways else axes.axhline
            rule(null, color=GREY, linewidth=0.8, linestyle="--", zorder=1)


@styled
def answer(
    answer: Answer,
    x: str | None = None,
    *,
    by: str | None = None,
    centre: str = "mean",
    bands: bool = True,
    lines: bool = True,
    ax: Axes | None = None,
) -> Sheet:
    """What `pw.means`, `pw.contrast` or `pw.slope` returns, with its intervals.

    `x` goes along the axis: by default a column of numbers, if there is one. `by` is in colour,
    and any further columns make panels. Ratios have a log scale. `lines` join points along numbers.
    """
    centre = answer_centre(answer, centre)
    x, by, apart = _roles(answer, x, by)
    series = as_names(answer.axes[by], len(COLOURS), f"values of {by!r}") if by else [None]
    cells = as_names(product(*(answer.axes[name] for name in apart)), _MOST_PANELS, "panels")
    layout = _Layout(_along(x, answer.axes.get(x, ["all"])), len(series), bands, lines)
    height = 0.7 + layout.along.values.size * (0.14 + 0.1 * len(series))
    height = min(height, 30) if layout.sideways else 3.2 if len(cells) == 1 else 2.4
    sheet, grid = canvas.panels(len(cells), height=height, shared=True, ax=ax)
    table, labels = answer.table[[centre, "lower", "upper"]], answer.index.to_frame(index=False)
    entries: Entries = {}
    for cell, axes in zip(cells, grid, strict=True):
        settings = dict(zip(apart, cell, strict=True))
        for place, value in enumerate(series):
            chosen = pd.Series(settings | ({by: value} if by else {}), dtype=object)
            own = (labels[chosen.index] == chosen).all(axis=1).to_numpy()
            drawn = layout.draw(axes, table[own], place)
            entries |= {f"{by} = {label_of(value)}": drawn} if by else {}
        layout.mark(axes, answer.null, titled=axes in grid[-3:], room=80 // min(len(grid), 3))
        if settings:
            axes.set_title(short(", ".join(f"{a} = {label_of(b)}" for a, b in settings.items())))
    side = "x" if layout.sideways else "y"
    if answer.null == 1 and not (table.to_numpy() <= 0).any():
        canvas.ratio_ticks(grid[0], side)
    title = canvas.wrapped(answer_title(answer, without=[x, by, *apart]), 80 if side == "x" else 42)
    canvas.name_sides(sheet if len(grid) > 1 else grid[0], **{side: title})
    kind = "highest-density intervals" if answer.interval == "hdi" else "intervals"
    interval = f", with {percent(answer.level)} {kind}" if bands else ""
    canvas.note(
        sheet,
        f"Posterior {centre.replace('_', ' ')}s{interval}." if ax is None else "",
        "" if answer.estimable.all() else "The data cannot estimate those that are not drawn.",
        *(remark for remark in answer.remarks if "not converged" in remark),
    )
    canvas.legend(sheet, entries)
    return sheet
