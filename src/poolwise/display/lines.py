"""One fitted line: its predictions along a predictor, its bands, and the rows beside it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from poolwise.display import marks
from poolwise.display.canvas import COLOURS, ORANGE, percent
from poolwise.display.rows import PlottedRows, response_kind
from poolwise.display.variables import AxisColumn
from poolwise.model.observations import INTERVAL, LEFT, OBSERVED, RIGHT
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import InputError
from poolwise.workflow.checks.bins import cut

Entries = dict[str, Artist | tuple[Artist, ...]]

_BINS = 10
_FEW = 40  # rows


@dataclass(frozen=True)
class Layers:
    """What is drawn besides the line."""

    points: bool
    bands: bool | str  # "mean" leaves out the one for a new observation

    def __post_init__(self) -> None:
        if self.bands not in (True, False, "mean"):
            raise InputError(f"bands must be True, False or 'mean', not {self.bands!r}.")


@dataclass(frozen=True, kw_only=True)
class Line(ABC):
    """What to predict, and the rows to draw beside it."""

    rows: PlottedRows
    x: AxisColumn  # of those rows
    held: Mapping[str, Any]  # the columns that have one value all along it
    level: float
    layers: Layers = field(default=Layers(points=True, bands=True))
    parameter: str | None = None  # of the family, drawn in place of the expected response
    own_group: bool = False  # the line is one group's, and not the population's
    shift: float = 0.0  # along a factor's axis, to stand clear of other lines

    @property
    def has_categories(self) -> bool:
        """Whether there is a line for each category of the response."""
        return self.parameter is None and response_kind(self.rows.fit) in ("ordered", "categorical")

    @property
    def comparable(self) -> Bools:
        """Which rows belong beside the line."""
        return self.rows.weights > 0

    @cached_property
    def averaged(self) -> list[str]:
        """The columns whose values differ between the rows that the mean is an average of."""
        return []

    def _groups(self, kind: str) -> str:
        return "fitted" if self.own_group else "average" if kind == "mean" else "new"

    @cached_property
    @abstractmethod
    def means(self) -> pd.DataFrame:
        """By place, the mean, lower and upper; an ordinal's under each category. NaN is a gap."""

    @property
    def fitted_means(self) -> pd.DataFrame | None:
        """The same for the fitted groups alone, if they are far from the population's."""
        return None

    @abstractmethod
    def outcomes(self) -> pd.DataFrame:
        """By place, the lower and upper limits for a new observation."""

    def adjusted(self, shown: Ints) -> Floats | None:
        """Some rows' responses, moved to be read against the line; None if they stay."""
        return None

    def missed(self, shown: Ints) -> Floats | None:
        """(2, row): the limits for some rows' unknown responses, if they can be predicted."""
        return None


def _interval(axes: Axes, line: Line, found: pd.DataFrame, colour: str, wide: bool) -> Artist:
    places = found.index.to_numpy(np.float64)
    lower, upper = found["lower"].to_numpy(np.float64), found["upper"].to_numpy(np.float64)
    if not line.x.levels and places.size > 1:
        return marks.band(axes, places, lower, upper, colour, 0.13 if wide else 0.3)
    look: dict[str, Any] = {"linewidth": 9, "alpha": 0.18} if wide else {"linewidth": 3}
    return axes.vlines(places + line.shift, lower, upper, color=colour, zorder=3, **look)


def _mean(axes: Axes, line: Line, found: pd.DataFrame, colour: str) -> tuple[Artist, ...]:
    places = found.index.to_numpy(np.float64)
    marker = "o" if line.x.levels or places.size == 1 else ""
    form = f"{marker}-" if line.x.is_scale else marker
    look: dict[str, Any] = {"color": colour, "markerfacecolor": "white", "markersize": 5}
    (centre,) = axes.plot(places + line.shift, found["mean"].to_numpy(), form, zorder=4, **look)
    if not line.layers.bands:
        return (centre,)
    return _interval(axes, line, found, colour, wide=False), centre


def _observed(line: Line, what: str, is_adjusted: bool) -> str:
    how = "for the other predictors" if line.averaged else "to the held values"
    return f"{what}, adjusted {how}" if is_adjusted else what


def _shares(axes: Axes, line: Line, colour: str) -> Entries:
    """The share of events among rows with much the same x."""
    known = np.flatnonzero(np.isfinite(line.rows.y + line.x.values) & line.comparable)
    if not known.size:
        return {}
    x, weights, hits = line.x.values[known], line.rows.weights[known], line.rows.y[known]
    adjusted = line.adjusted(known)
    if adjusted is not None and (moved := np.isfinite(adjusted)).any():
        x, weights, hits = x[moved], weights[moved], adjusted[moved]
    else:
        adjusted = None
    bins: Ints
    distinct, bins = np.unique(x, return_inverse=True)
    if not line.x.levels and distinct.size > _BINS:
        bins = cut(x, weights, int(min(_BINS, weights.sum() // 5 + 1)))
    centres, shares = (np.bincount(bins, own * weights) for own in (x, hits))
    sizes = np.bincount(bins, weights)
    beside = line.shift + 0.08 * line.x.gap * bool(line.x.levels)
    heights = np.clip(shares / sizes, 0, 1)
    dots = marks.dots(axes, centres / sizes + beside, heights, colour, marker="D", zorder=5)
    return {_observed(line, "Observed share", adjusted is not None): dots}


def _observations(axes: Axes, line: Line, colour: str, most: int) -> Entries:
    known = np.flatnonzero(np.isfinite(line.rows.y + line.x.values) & line.comparable)
    if not known.size:
        return {}
    shown = known[marks.some(known.size, most)]
    rows, x = line.rows.take(shown), line.x.values[shown] + line.shift
    if line.x.levels and not line.own_group:
        x = x + marks.jitter(x.size, 0.07 * line.x.gap)
    adjusted = line.adjusted(shown)
    moved = np.zeros(x.size, np.bool_) if adjusted is None else np.isfinite(adjusted)
    y = rows.y if adjusted is None else np.where(moved, adjusted, rows.y)
    entries: Entries = {}
    look: dict[str, Any] = {"zorder": 5 if x.size <= _FEW else 2}  # a crowd must not hide the line
    if x.size > _FEW and (line.x.levels or line.own_group):
        look |= {"alpha": 0.3, "markersize": 2.5}
    seen = rows.censoring == OBSERVED
    kinds = {
        "Observed": (seen & ~moved, "o" if adjusted is None else "X"),
        _observed(line, "Observed", True): (seen & moved, "o"),
        "Censored: above": (rows.censoring == RIGHT, "^"),
        "Censored: below": (rows.censoring == LEFT, "v"),
        "Censored: in an interval from here": (rows.censoring == INTERVAL, "s"),
    }
    for name, (own, marker) in kinds.items():
        if own.any() and np.ptp(rows.copies):
            areas = 2 + 60 * rows.copies[own] / rows.copies.max()
            style: Any = {"color": colour, "alpha": 0.5, "marker": marker, "linewidths": 0}
            entries[f"{name}, sized by weight"] = axes.scatter(x[own], y[own], areas, **style)
        elif own.any():
            entries[name] = marks.dots(axes, x[own], y[own], colour, marker=marker, **look)
    return entries


def _missed(axes: Axes, line: Line) -> Entries:
    """A prediction at each row that has no response."""
    missed = np.flatnonzero(np.isnan(line.rows.y) & np.isfinite(line.x.values))[: marks.MOST_POINTS]
    if not missed.size or (limits := line.missed(missed)) is None:
        return {}
    bars = axes.vlines(line.x.values[missed], limits[0], limits[1], color=ORANGE, zorder=5)
    return {f"Not observed: {percent(line.level)} interval for its value": bars}


def draw_line(axes: Axes, line: Line, colour: str, points: str | None, most: int) -> Entries:
    """Draw a line, with up to `most` rows in the colour `points`. Return what a key should say."""
    kind, interval = response_kind(line.rows.fit), f"{percent(line.level)} interval"
    entries: Entries = {}
    if line.has_categories:
        names = line.means.columns.unique(0)
        apart = np.linspace(-0.15, 0.15, len(names)) * line.x.gap * bool(line.x.levels)
        colours = colormaps["viridis"](np.linspace(0, 0.85, len(names)))  # from dark to light
        if kind == "categorical" and len(names) <= len(COLOURS):
            colours = to_rgba_array(COLOURS[: len(names)])
        for name, own, shift in zip(names, colours, apart, strict=True):
            found = pd.DataFrame(line.means[name]).set_axis(line.means.index + shift)
            entries[name] = _mean(axes, line, found, own)
        return entries
    label = f"Mean, with its {interval}" if line.layers.bands else "Mean"
    entries[label] = _mean(axes, line, line.means, colour)
    if (other := line.fitted_means) is not None:
        form, places = "_" if line.x.levels else "--", other.index + line.shift
        (dashes,) = axes.plot(places, other["mean"].to_numpy(), form, color=colour, markersize=16)
        entries["Mean in the fitted groups alone"] = dashes
    if line.parameter is not None:  # which is never observed
        return entries
    if kind != "binary" and line.layers.bands not in (False, "mean"):
        band = _interval(axes, line, line.outcomes(), colour, wide=True)
        entries[f"{interval} for a new observation"] = band
    if not line.layers.points:
        return entries
    if kind == "binary":
        return entries | _shares(axes, line, points or colour)
    entries |= _observations(axes, line, points or colour, most)
    return entries | (_missed(axes, line) if line.own_group else {})
