"""The fitted rows in a few bins, by the levels of a column or along it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data.columns import as_labels, as_numbers, column_of, holds_numbers, read_number
from poolwise.data.frames import as_frame
from poolwise.data.kinds import kind_of
from poolwise.posterior.fit import Fit
from poolwise.posterior.storage.stored_table import stored_index
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError
from poolwise.workflow.checks.units import CheckedRows
from poolwise.workflow.results import partitions

PREDICTED = "the prediction"
_MOST_COLUMNS = 10  # unless they are asked for by name
_MOST_LEVELS = 50
_MOST_VALUES = 12  # a number with more is cut at its quantiles
_RANGES = 5


@dataclass(frozen=True)
class Bins:
    """Every bin has a row."""

    name: str
    codes: Ints  # each row's bin
    labels: tuple[str, ...]
    centres: Floats  # each bin's mean, or NaN where the column is not a number
    has_ranges: bool = False  # some hold several values

    @property
    def scores(self) -> Floats:
        """Where each bin lies along the column. A factor's levels are evenly spaced."""
        if np.isnan(self.centres).all():
            return np.arange(float(len(self.labels)))
        return np.where(np.isnan(self.centres), np.nanmean(self.centres), self.centres)


@dataclass(frozen=True)
class Grouping:
    """The factor within whose groups trends are looked for."""

    name: str
    codes: Ints  # each row's group


def finest_grouping(fit: Fit, units: CheckedRows) -> Grouping | None:
    """The factor with the most groups, among those with two rows or more to a group."""
    frame = fit.own_rows().take(units.rows)
    factors = [name for name in partitions(fit) if 2 * fit.groups[name] <= len(frame)]
    if fit.regressions:
        factors = [name for name in factors if name in fit.regression().encoding.group_columns]
    if not factors:
        return None
    name = max(factors, key=fit.groups.__getitem__)
    columns = fit.regression().encoding.group_columns[name] if fit.regressions else [name]
    groups = frame.groupby(list(columns), sort=False, observed=True, dropna=False)
    return Grouping(name, groups.ngroup().to_numpy())


def fitted_column(fit: Fit, name: str, data: Any = None) -> "pd.Series[Any]":
    """A column in the fitted rows. One that the model does not use comes from the fit's table."""
    if data is None:
        frame = fit.own_rows()
        try:
            return column_of(frame, name)
        except InputError as error:
            raise InputError(
                f"{error} A fit keeps only the columns that it uses: for another, pass the table "
                "that was fitted as data=."
            ) from None
    frame, about = as_frame(data), fit.model.describe()
    if len(frame) != about.rows + about.dropped:
        raise InputError(
            f"data must be the table that was fitted, which had {about.rows + about.dropped:,} "
            f"rows. This one has {len(frame):,}."
        )
    frame = frame.take(fit.model.positions)
    if not _same_rows(frame, fit):
        raise InputError("data must be the table that was fitted, with its index and its order.")
    return column_of(frame, name)


def _same_rows(frame: pd.DataFrame, fit: Fit) -> bool:
    """An index alone proves little: sorting and renumbering the rows leaves it as it was."""
    fitted = fit.own_rows()
    for name in fitted.columns.intersection(frame.columns):
        given, own = column_of(frame, name), fitted[name]
        if given.dtype == own.dtype and not given.array.equals(own.array):
            return False
    as_saved = pd.Index(stored_index(frame.index, fit.model.positions))
    return bool(fitted.index.equals(frame.index) or fitted.index.equals(as_saved))


def _short(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _date(days: float) -> str:
    return str(np.datetime64(round(days * 1440), "m")).removesuffix("T00:00")


def cut(values: Floats, weights: Floats, ranges: int) -> Ints:
    """Each finite value's place among about so many ranges of like weight, none of them empty.

    A value that would fill a range, such as a common zero, has one to itself.
    """
    _, places = np.unique(values, return_inverse=True)
    masses = np.bincount(places, weights)
    common = masses * ranges >= masses.sum()
    rest = np.where(common, 0, masses)
    middles = (rest.cumsum() - rest / 2) / (rest.sum() or 1)
    parts = np.floor(middles * max(ranges - common.sum(), 1))
    opens = common[1:] | common[:-1] | (parts[1:] > parts[:-1])
    return np.asarray(np.append(0, opens.cumsum())[places])


def _from_numbers(
    name: str, values: Floats, weights: Floats, label: Callable[[float], str] = _short
) -> Bins:
    known = np.isfinite(values)
    places: Ints
    distinct, places = np.unique(values[known], return_inverse=True)
    if distinct.size > _MOST_VALUES:
        places = cut(values[known], weights[known], _RANGES)
    codes = np.full(values.size, places.max(initial=-1) + 1)
    codes[known], values = places, np.where(known, values, np.nan)
    ranges = pd.Series(values).groupby(codes).agg(["min", "max"]).dropna()
    centres = np.bincount(codes, values * weights) / np.bincount(codes, weights)
    labels = [
        label(low) if low == high else f"{label(low)} to {label(high)}"
        for low, high in zip(ranges["min"], ranges["max"], strict=True)
    ]
    labels += [] if known.all() else ["missing"]
    return Bins(name, codes, tuple(labels), centres, bool((ranges["min"] < ranges["max"]).any()))


def _from_column(
    name: str, column: "pd.Series[Any]", numeric: bool | None, units: CheckedRows
) -> Bins | None:
    """None for a factor with too many levels."""
    column = column.take(units.rows)
    if numeric is None:
        numeric = column.dtype.kind in "mM" or (holds_numbers(column) and column.dtype.kind != "b")
    if numeric:
        label = _date if kind_of(column) == "date" else _short
        return _from_numbers(name, as_numbers(column), units.sizes, label)
    codes, levels = as_labels(column)
    if (codes < 0).any():
        codes, levels = np.where(codes < 0, len(levels), codes), (*levels, "missing")
    if len(levels) > _MOST_LEVELS:
        return None
    values = np.array([read_number(level) for level in levels], np.float64)
    return Bins(name, codes, levels, values if np.isfinite(values).all() else values * np.nan)


def _predictor_kinds(fit: Fit) -> dict[str, bool | None]:
    """Whether a formula reads each of its columns as numbers."""
    if not fit.regressions:
        return {}
    encoding = fit.regression().encoding
    used = {**encoding.predictors, **encoding.auxiliary}
    return {name: own.kind == "numeric" for name, own in used.items()}


def named_bins(fit: Fit, by: str | Sequence[str], data: Any, units: CheckedRows) -> list[Bins]:
    """For the columns that a user names."""
    found, kinds = [], _predictor_kinds(fit)
    for name in dict.fromkeys(by if isinstance(by, list | tuple) else [by]):
        numeric = False if name in fit.groups else kinds.get(str(name)) or None
        bins = _from_column(str(name), fitted_column(fit, str(name), data), numeric, units)
        if bins is None or len(bins.labels) < 2:
            raise InputError(
                f"To compare residuals by {name!r}, it must be a number that varies or have from 2 "
                f"to {_MOST_LEVELS} levels."
            )
        found.append(bins)
    return found


def default_bins(fit: Fit, units: CheckedRows) -> list[Bins]:
    """For the model's first few predictors, and for what they predict together."""
    frame = fit.own_rows()
    kinds: dict[str, bool | None]
    if fit.regressions:
        encoding = fit.regression().encoding
        # The failures of cbind(successes, failures) are as much the response as its successes.
        trials = encoding.plan.additions.get("trials")
        counts = set(trials.columns if trials else ()).difference(encoding.predictors)
        own = {*encoding.response.columns, *counts}
        kinds = {name: kind for name, kind in _predictor_kinds(fit).items() if name not in own}
    else:
        response = fit.model.observed()
        seen = ~np.isnan(response)
        others = (x for x in frame if x not in fit.groups and (frame[x] != response)[seen].any())
        kinds = dict.fromkeys(map(str, others))
    found: list[Bins] = []
    for name, numeric in kinds.items():
        if len(found) == _MOST_COLUMNS:
            break
        bins = _from_column(name, frame[name], numeric, units)
        found += [bins] if bins and len(bins.labels) > 1 else []
    if len(kinds) > 1 and fit.family and fit.family.response != "categorical":
        # A typical group's: bins made from a group's own estimate would depend on its residuals.
        rows = fit.predictive(groups="typical", outcomes=False, draws=16, withhold=False)
        means = np.concatenate(rows.map(lambda span: np.median(rows.mean(span), axis=0)))
        bins = _from_numbers(PREDICTED, means[np.argsort(rows.positions)][units.rows], units.sizes)
        found += [bins] if len(bins.labels) > 1 else []
    return found
