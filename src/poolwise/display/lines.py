"""One fitted line: its predictions along a predictor, its bands, and the rows beside it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from poolwise.data.columns import column_of, find_column
from poolwise.display import marks
from poolwise.display.canvas import ORANGE, percent
from poolwise.display.rows import Rows, encoding_of
from poolwise.display.variables import Variable
from poolwise.model.observations import LEFT, OBSERVED, RIGHT
from poolwise.runtime.arrays import Bools, Floats

Entries = dict[str, Artist | tuple[Artist, ...]]

_STEPS = 60
_BINS = 10
_FEW = 40  # rows


@dataclass(frozen=True)
class Line:
    """What to predict, and the rows to draw beside it."""

    rows: Rows
    x: Variable  # of those rows
    held: Mapping[str, Any]  # the value of every other column
    level: float
    own_group: bool  # the line is one group's, and not the population's
    shift: float = 0.0  # along a factor's axis, to stand clear of other lines

    @property
    def comparable(self) -> Bools:
        """Which rows belong beside the line."""
        return np.ones(len(self.rows.frame), np.bool_)

    def _groups(self, kind: str) -> str:
        return "fitted" if self.own_group else "average" if kind == "mean" else "new"

    def is_stepped(self, kind: str) -> bool:
        """Whether a prediction reads x as a factor, and so exists only where x was observed."""
        if self.x.levels or (encoding := encoding_of(self.rows.fit)) is None:
            return bool(self.x.levels)
        plan = encoding.mean_plan(self._groups(kind)) if kind == "mean" else encoding.plan
        return any(node.head == "C" and self.x.name in node.columns for node in plan.expressions)

    def grid(self, kind: str) -> tuple[Floats, pd.DataFrame]:
        """Places along the axis, and a table to predict there."""
        x, column = self.x, column_of(self.rows.frame, self.x.name)
        values: Any
        if self.is_stepped(kind):
            places, first = np.unique(x.values, return_index=True)
            first = first[~np.isnan(places)]
            first = first if x.levels else first[marks.evenly(first.size, _STEPS)]
            places, values = x.values[first], column.iloc[first].array
        else:
            places = values = np.unique(
                np.linspace(np.nanmin(x.values), np.nanmax(x.values), _STEPS)
            )
            if x.is_date or column.dtype.kind == "m":
                values = (pd.to_datetime if x.is_date else pd.to_timedelta)(places, unit="D")
        return places, self.table(values)

    def table(self, values: Any) -> pd.DataFrame:
        """Rows with these values of x, and all else held."""
        return pd.DataFrame({**self.held, self.x.name: values}, index=range(len(values)))

    def predict(self, table: pd.DataFrame, kind: str) -> pd.DataFrame:
        """On the scale of the rows' response."""
        fit, encoding = self.rows.fit, encoding_of(self.rows.fit)
        groups = self._groups(kind)
        if groups == "new" and encoding:
            # One new group for the whole line, so that its band is smooth.
            table = table.assign(**{name: "new" for name in encoding.grouping if name not in table})
        found = fit.predict(table, kind=kind, groups=groups, level=self.level)
        if kind == "outcome" and encoding and "trials" in encoding.family.additions:
            encoded = encoding.encode(table, groups=False)
            found = found[["lower", "upper"]] / encoded.rows.trials.max(initial=1)
        return found

    def adjusted(self, rows: Rows) -> Floats | None:
        """The responses moved to the held values, where the link allows it and they differ."""
        fit = rows.fit
        if fit.family is None or fit.family.link.name not in ("identity", "log"):
            return None
        others = {name: value for name, value in self.held.items() if name != self.x.name}
        if all(column_of(rows.frame, name).eq(value).all() for name, value in others.items()):
            return None
        moved = rows.frame.copy(deep=False)
        for name, value in others.items():
            moved[find_column(moved, name)] = value
        groups = "fitted" if rows.has_groups else "typical"
        here, there = (
            fit.predict_draws(table, groups=groups, draws=200).mean(axis=0)
            for table in (rows.frame, moved)
        )
        is_sum = fit.family.link.name == "identity"
        return np.asarray(rows.y + there - here if is_sum else rows.y * there / here)


def _steadied(outcomes: pd.DataFrame, mean: Floats) -> pd.DataFrame:
    """Take the Monte Carlo ripple out of a band's edges, and leave its course and width."""
    kernel, edges = np.array([1, 4, 6, 4, 1]) / 16, {}
    for side in ("lower", "upper"):
        limit = outcomes[side].to_numpy()
        reach = np.convolve(np.pad(limit - mean, 2, "reflect", reflect_type="odd"), kernel, "valid")
        edges[side] = np.clip(mean + reach, limit.min(), limit.max())
    return pd.DataFrame(edges)


def _interval(
    axes: Axes, line: Line, places: Floats, found: pd.DataFrame, colour: str, wide: bool
) -> Artist:
    lower, upper = found["lower"].to_numpy(np.float64), found["upper"].to_numpy(np.float64)
    if not line.x.levels and places.size > 1:
        return marks.band(axes, places, lower, upper, colour, 0.13 if wide else 0.3)
    look: dict[str, Any] = {"linewidth": 9, "alpha": 0.18} if wide else {"linewidth": 3}
    return axes.vlines(places + line.shift, lower, upper, color=colour, zorder=3, **look)


def _mean(
    axes: Axes, line: Line, places: Floats, found: pd.DataFrame, colour: str
) -> tuple[Artist, ...]:
    form = "o" * bool(line.x.levels or places.size == 1) + "-" * line.x.is_scale
    look: dict[str, Any] = {"color": colour, "markerfacecolor": "white", "markersize": 5}
    (centre,) = axes.plot(places + line.shift, found["mean"].to_numpy(), form, zorder=4, **look)
    return _interval(axes, line, places, found, colour, wide=False), centre


def _shares(axes: Axes, line: Line, hits: Floats, colour: str) -> Artist:
    """The share of events among rows with much the same x."""
    known = np.isfinite(line.rows.y + line.x.values) & (line.rows.weights > 0)
    x, weights = line.x.values[known], line.rows.weights[known]
    edges = np.unique(x)
    if not line.x.levels and edges.size > _BINS:
        edges = np.unique(np.quantile(x, np.linspace(0, 1, min(_BINS, x.size // 5 + 1), False)))
    _, bins = np.unique(np.searchsorted(edges, x, "right"), return_inverse=True)
    centres, shares = (np.bincount(bins, own * weights) for own in (x, hits[known]))
    sizes = np.bincount(bins, weights)
    beside = line.shift + 0.08 * line.x.gap * bool(line.x.levels)
    return marks.dots(axes, centres / sizes + beside, shares / sizes, colour, marker="D", zorder=5)


def _observations(axes: Axes, line: Line, colour: str, most: int) -> Entries:
    known = np.flatnonzero(np.isfinite(line.rows.y + line.x.values) & line.comparable)
    if not known.size:
        return {}
    shown = known[marks.some(known.size, most)]
    rows, x = line.rows.take(shown), line.x.values[shown] + line.shift
    if line.x.levels and not line.own_group:
        x = x + marks.jitter(x.size, 0.07 * line.x.gap)
    adjusted = line.adjusted(rows)
    y = rows.y if adjusted is None else adjusted
    label = "Observed" if adjusted is None else "Observed, adjusted to the held values"
    entries: Entries = {}
    look: dict[str, Any] = {"zorder": 5 if x.size <= _FEW else 2}  # a crowd must not hide the line
    if x.size > _FEW and (line.x.levels or line.own_group):
        look |= {"alpha": 0.3, "markersize": 2.5}
    kinds = (OBSERVED, "o", label), (RIGHT, "^", "Censored: above"), (LEFT, "v", "Censored: below")
    for code, marker, name in kinds:
        if (own := rows.censoring == code).any():
            entries[name] = marks.dots(axes, x[own], y[own], colour, marker=marker, **look)
    return entries


def _missed(axes: Axes, line: Line) -> Entries:
    """A prediction at each row that has no response."""
    missed = np.flatnonzero(np.isnan(line.rows.y) & np.isfinite(line.x.values))[: marks.MOST_POINTS]
    if not missed.size or encoding_of(line.rows.fit) is None:
        return {}
    values = column_of(line.rows.frame, line.x.name).array[missed]
    found, x = line.predict(line.table(values), "outcome"), line.x.values[missed]
    bars = axes.vlines(x, found["lower"], found["upper"], color=ORANGE, zorder=5)
    return {f"Not observed: {percent(line.level)} interval for its value": bars}


def category_colours(count: int) -> list[Any]:
    """From dark to light, in the order of an ordinal response."""

    return list(colormaps["viridis"](np.linspace(0, 0.85, count)))


def draw_line(axes: Axes, line: Line, colour: str, points: str | None, most: int) -> Entries:
    """Draw a line, with up to `most` rows in the colour `points`. Return what a key should say."""
    family, (places, table) = line.rows.fit.family, line.grid("mean")
    means, interval = line.predict(table, "mean"), f"{percent(line.level)} interval"
    entries: Entries = {}
    if family and family.response == "ordered":
        names = list(means["mean"])
        for name, own in zip(names, category_colours(len(names)), strict=True):
            entries[name] = _mean(
                axes, line, places, pd.DataFrame(means.xs(name, axis=1, level=1)), own
            )
        return entries
    entries[f"Mean, with its {interval}"] = _mean(axes, line, places, means, colour)
    if family and family.response == "binary":
        return entries | {"Observed share": _shares(axes, line, line.rows.y, points or colour)}
    places, table = line.grid("outcome")
    outcomes = line.predict(table, "outcome")
    if family and not line.is_stepped("outcome"):
        outcomes = _steadied(outcomes, means["mean"].to_numpy())
    entries[f"{interval} for a new observation"] = _interval(
        axes, line, places, outcomes, colour, wide=True
    )
    entries |= _observations(axes, line, points or colour, most)
    return entries | (_missed(axes, line) if line.own_group else {})
