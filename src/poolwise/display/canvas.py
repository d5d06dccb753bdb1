"""The figures that plots are drawn on, and their one style."""

import functools
import io
import math
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import offset_copy

from poolwise.posterior.page import printable
from poolwise.runtime.errors import InputError

Options = ParamSpec("Options")
Sheet = Figure | Axes  # a figure of the plot's own, or the axes that the user gave it

# Okabe and Ito's colours, which stay apart under every common colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#5F4B8B", "#7F7F7F")
BLUE, ORANGE = COLOURS[:2]
INK, GREY, FAINT = "#22272E", "#6B7480", "#C5CBD3"
WIDTH = 7.5  # inches: a page's text

_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": FAINT,
    "axes.facecolor": "white",
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "axes.grid": False,
    "axes.labelcolor": INK,
    "axes.labelsize": 9.5,
    "axes.linewidth": 0.8,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlepad": 4,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,
    "date.converter": "concise",
    "figure.facecolor": "white",
    "figure.labelsize": 9.5,
    "font.size": 9.5,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "text.color": INK,
    "text.usetex": False,
    **{f"{side}tick.color": FAINT for side in "xy"},
    **{f"{side}tick.labelcolor": INK for side in "xy"},
    **{f"{side}tick.labelsize": 8.5 for side in "xy"},
}


# Matplotlib's settings are the whole process's: two threads would restore each other's.
SETTINGS_LOCK = threading.RLock()


class Picture(Figure):
    """A figure that pyplot does not hold on to, and that a notebook shows all the same."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=192)
        return image.getvalue(), {"width": round(96 * self.get_figwidth())}


def styled(draw: Callable[Options, Sheet]) -> Callable[Options, Figure]:
    """Draw in the house style, and keep dollar signs in labels from being read as mathematics."""

    @functools.wraps(draw)
    def plot(*arguments: Options.args, **options: Options.kwargs) -> Figure:
        with SETTINGS_LOCK, mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* rows cannot be predicted")  # a gap shows that
            given = options.get("ax")
            theirs = (
                {x: x.get_text() for x in given.findobj(Text)} if isinstance(given, Axes) else {}
            )
            sheet = draw(*arguments, **options)
            for text in sheet.findobj(Text):
                if "$" in text.get_text() and text.get_text() != theirs.get(text):
                    text.set_parse_math(False)
        return sheet if isinstance(sheet, Figure) else sheet.figure.figure

    return plot


def blank(height: float, width: float = WIDTH) -> Figure:
    """A figure with no axes yet."""
    return Picture(figsize=(width, height), layout="constrained")


def panels(
    count: int = 1,
    *,
    across: int = 3,
    height: float = 3.8,
    width: float = WIDTH,
    shared: bool = False,
    ax: Axes | None = None,
) -> tuple[Sheet, list[Axes]]:
    """So many axes in reading order, in rows of this height; or else the user's own."""
    if ax is not None:
        if not isinstance(ax, Axes):
            raise InputError(f"ax must be one Matplotlib Axes, not a {type(ax).__name__}.")
        if count > 1:
            raise InputError(f"This plot has {count} panels, and ax holds one. Choose one to draw.")
        return ax, [ax]
    down = math.ceil(count / across)
    across = math.ceil(count / down)
    figure = blank(down * height + 0.7, width)
    found: list[Axes] = []
    for place in range(count):
        first = found[0] if found and shared else None
        axes = figure.add_subplot(down, across, place + 1, sharex=first, sharey=first)
        if shared:
            axes.tick_params(labelleft=place % across == 0, labelbottom=place + across >= count)
        if count > 1:
            axes.locator_params(nbins=4)
        found.append(axes)
    return figure, found


def short(label: object, most: int = 40) -> str:
    """A label on one line. A long one loses its middle, as names often differ at their ends."""
    text = printable(str(label))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most - 1) // 2 :]}"


def _room(sheet: Sheet) -> int:
    """How many small letters fit across it."""
    return max(int(15 * sheet.bbox.width / sheet.figure.dpi), 20)


def wrapped(label: str, width: int) -> str:
    """A long label on a few lines."""
    return textwrap.fill(printable(label), width, max_lines=4)


def note(sheet: Sheet, *sentences: str) -> None:
    """Say above the axes what a reader must know about them, unless the user has titled them."""
    text = wrapped(" ".join(filter(None, sentences)), _room(sheet))
    if text and isinstance(sheet, Figure):
        sheet.suptitle(text, x=0.01, ha="left", fontsize=8.5, color=GREY)
    elif text and isinstance(sheet, Axes) and not (sheet.get_title() or sheet.get_title("left")):
        sheet.set_title(text, loc="center", fontsize=7.5)


def name_sides(sheet: Sheet, x: str = "", y: str = "") -> None:
    """Labels that all the panels share."""
    is_whole = isinstance(sheet, Figure)
    for side, label in ("x", x), ("y", y):
        if label:
            getattr(sheet, f"sup{side}label" if is_whole else f"set_{side}label")(label)


def legend(sheet: Sheet, entries: Mapping[str, Artist | tuple[Artist, ...]]) -> None:
    """A key under the axes."""
    if not entries:
        return
    labels = [short(label, 64) for label in entries]
    widths, across = np.array([len(label) + 8 for label in labels]), len(labels)
    while across > 1 and sum(map(max, np.array_split(widths, across))) > _room(sheet):
        across -= 1
    place: dict[str, Any] = {"loc": "outside lower center", "ncols": across}
    if isinstance(sheet, Axes) and sheet.figure.figure.get_layout_engine():
        lowered = offset_copy(sheet.transAxes, sheet.figure.figure, y=-32, units="points")
        place |= {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": lowered}
    elif isinstance(sheet, Axes):  # nothing would make room under them
        place = {"loc": "best", "frameon": True, "edgecolor": "none"}
    # Matplotlib would leave out a label that starts with an underscore.
    handles: list[Any] = list(entries.values())
    key = sheet.legend(handles, ["-"] * len(labels), **place)
    for text, label in zip(key.get_texts(), labels, strict=True):
        text.set_text(label)


def name_ticks(
    axis: Axis, labels: Sequence[str], places: Iterable[float] | None = None, room: int = 80
) -> None:
    """Label an axis of categories. A level one has `room` for so many letters, or slants them."""
    across = axis.axis_name == "x"  # type: ignore[attr-defined]
    step = math.ceil(2.5 * len(labels) / room) if across else 1
    shown = [short(label, 24 if across else 40) for label in labels[::step]]
    crowded = across and len(shown) * (max(map(len, shown)) + 1) > room
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ticks = list(range(len(labels)) if places is None else places)[::step]
    axis.set_ticks(ticks, shown, **(slant if crowded else {}))


def whole_ticks(axis: Axis) -> None:
    """For counts."""
    axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def ratio_ticks(axes: Axes, side: str) -> None:
    """A log scale with plain numbers, on which a half and a double are equally far from 1."""
    axes.set(**{f"{side}scale": "log"})
    axis = axes.xaxis if side == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    even = MaxNLocator(7, steps=[1, 2, 5, 10])
    steps = (1, 1.5, 2, 3, 5, 7) if high < 12 * low else (1, 2, 5) if high < 1e3 * low else (1,)
    axis.set_major_locator(even if high < 3 * low else LogLocator(subs=steps))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def hide_height(axes: Axes) -> None:
    """For a density, whose height means nothing to a reader."""
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axes.set_ylim(bottom=0)


def percent(level: float) -> str:
    """0.95 as "95%"."""
    return f"{100 * level:g}%"
