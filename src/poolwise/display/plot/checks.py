"""Plots that set the data beside what the model expects of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from poolwise.display import canvas, marks
from poolwise.display.canvas import BLUE, COLOURS, FAINT, INK, ORANGE, Sheet, short, styled
from poolwise.display.lines import Entries
from poolwise.display.rows import main_predictor, thinned
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, one_of
from poolwise.workflow.checks import predictive_check as checking
from poolwise.workflow.results import check_fit, one_response

_MOST_ROWS = 20_000
_MOST_BARS = 40
_REACH = 4  # how far an axis goes beyond the data, in their own widths
_RESIDUALS = {
    "spread": (1, "Residual spread, as a multiple of the expected"),
    "mean": (0, "Mean residual, in units of a usual one"),
}


def _limits(observed: Floats, replicated: Floats) -> tuple[float, float]:
    """Room for both, unless the replicates of vague priors would leave the data no width."""
    low, high = marks.bulk(observed)
    least, most = marks.bulk(replicated, tail=0.02)
    reach = _REACH * (high - low)
    return float(np.clip(least, low - reach, low)), float(np.clip(most, high, high + reach))


def _draw_densities(axes: Axes, observed: Floats, replicated: Floats, weights: Floats) -> Entries:
    limits = _limits(observed, replicated)

    def curve(values: Floats) -> tuple[Floats, Floats]:
        """Smoothing must not spread it to values that were never seen, and may be impossible."""
        kept = ~np.isnan(values)
        low = max(limits[0], values[kept].min(initial=np.inf))
        high = min(limits[1], values[kept].max(initial=-np.inf))
        with np.errstate(invalid="ignore"):
            return marks.density(values[kept], (low, high) if low < high else limits, weights[kept])

    curves = [np.column_stack(curve(own)) for own in replicated]
    copies = marks.strands(axes, curves, COLOURS[5], alpha=0.35)
    (seen,) = axes.plot(*curve(observed), color=INK, linewidth=2)
    canvas.hide_height(axes)
    return {"Observed": seen, f"{len(replicated)} simulated data sets": copies}


def _atoms(fit: Fit) -> list[float]:
    """The values of a continuous response that have a probability of their own."""
    names = {own.name for own in fit.family.parameters} if fit.family else set()
    return [0, 1] if "zoi" in names else [0] if names & {"hu", "zi"} else []


def _draw_mixture(
    axes: Axes, observed: Floats, replicated: Floats, weights: Floats, atoms: list[float]
) -> tuple[Entries, list[str]]:
    """A density would smear those values, so their shares are given in words."""
    values, said = np.vstack([observed, replicated]), []
    for atom in atoms:
        seen, *copies = (values == atom) @ weights / weights.sum()
        low, high = np.quantile(copies, [0.025, 0.975])
        said.append(f"Exactly {atom}: {seen:.1%} of rows, and {low:.1%} to {high:.1%} simulated.")
    others = np.where(np.isin(values, atoms), np.nan, values)
    return _draw_densities(axes, others[0], others[1:], weights), [*said, "The rest are drawn."]


def _draw_shares(
    axes: Axes, observed: Floats, replicated: Floats, weights: Floats, names: tuple[str, ...]
) -> Entries:
    """For whole numbers. Many may share a bar, but not the least, which is often zero."""
    low, high = (0, len(names) - 1) if names else _limits(observed, replicated)
    low = max(low, min(observed.min(), replicated.min()))
    step = np.ceil((high - low + 1) / _MOST_BARS)
    starts = np.append(np.floor(low), np.arange(np.floor(low) + 1, high + 1, step))
    widths = np.diff(starts, append=starts[-1] + step)
    bars = np.maximum(np.searchsorted(starts, np.vstack([observed, replicated]), "right") - 1, 0)
    shares = [np.bincount(own, weights, starts.size) for own in bars]
    seen, *copies = np.array(shares) / weights.sum()
    lower, middle, upper = np.quantile(copies, [0.025, 0.5, 0.975], axis=0)
    middles = starts + (widths - 1) / 2
    middles[0] -= (step - 1) / 2  # its bar is as wide as the others, or it could not be seen
    columns = axes.bar(middles, seen, 0.85 * step, color=FAINT)
    ranges = axes.vlines(middles, lower, upper, color=BLUE)
    (centres,) = axes.plot(middles, middle, "o", color=BLUE, markersize=3.5)
    axes.set_ylabel("Share of rows")
    if names:
        canvas.name_ticks(axes.xaxis, names)
    else:
        canvas.whole_ticks(axes.xaxis)
    first = [f"The first bar is {starts[0]:,.0f} alone."] if step > 1 else []
    is_open = max(observed.max(), replicated.max()) >= starts[-1] + step
    last = [f"The last bar is {starts[-1]:,.0f} or more."] if is_open else []
    axes.set_title(" ".join([*first, *last]), loc="right", size=8.5)
    return {"Observed": columns[0], "Simulated: median and 95% range": (ranges, centres)}


@styled
def draw_replicates(
    fit: Fit, check: checking.PredictiveCheck, *remarks: str, ax: Axes | None = None
) -> Sheet:
    """The picture of a check that has been made."""
    figure, (axes,) = canvas.panels(height=3, ax=ax)
    observed, replicated = check.observed, np.nan_to_num(check.replicated).clip(-1e150, 1e150)
    name, weights = short(fit.model.response), check.weights
    names: tuple[str, ...] = ()
    censored = False
    if fit.regressions:
        encoding = fit.regression().encoding
        rows = encoding.encode(fit.data, response=True, groups=False).rows
        names = encoding.response.categories
        censored = bool(rows.censoring.any())
    top = max(observed.max(), np.quantile(replicated, 0.98))
    if (replicated == replicated.round()).all():
        first = bool(fit.family and fit.family.probabilities)  # ordinal categories count from 1
        entries = _draw_shares(axes, observed - first, replicated - first, weights, names)
    elif atoms := _atoms(fit):
        entries, shares = _draw_mixture(axes, observed, replicated, weights, atoms)
        remarks = (*remarks, *shares)
    elif observed.min() > 0 <= replicated.min() and top > 10 * np.median(observed):
        logged = np.log10(observed), np.log10(replicated.clip(1e-300))
        entries = _draw_densities(axes, *logged, weights)
        name = f"log10({name})"
    else:
        entries = _draw_densities(axes, observed, replicated, weights)
    axes.set_xlabel(name)
    filled = (
        "stand at their limits" if check.prior else "are drawn from where they are known to lie"
    )
    source = "Simulated from the priors alone." if check.prior else ""
    canvas.note(figure, source, f"Censored values {filled}." if censored else "", *remarks)
    canvas.legend(figure, entries)
    return figure


def predictive_check(
    fit: Fit, *, response: str | None = None, prior: bool = False, ax: Axes | None = None
) -> Figure:
    """The response's distribution beside data simulated from the fit, or from its priors."""
    own = one_response(check_fit(fit), response)
    if prior:  # the priors are those of the whole model
        check = checking.predictive_check(fit, response=response, prior=True)
        return draw_replicates(own, check, ax=ax)
    part, sample = thinned(own, _MOST_ROWS)
    check = checking.predictive_check(part)
    return draw_replicates(part, check, sample, ax=ax)


def _draw_bins(
    axes: Axes, bins: pd.DataFrame, quantity: str, expected: float, room: int
) -> Entries:
    places = np.arange(len(bins))
    value, lower, upper = (bins[quantity + end].to_numpy() for end in ("", "_lower", "_upper"))
    outside = (value < lower) | (value > upper)
    ranges = axes.bar(places, upper - lower, 0.6, lower, color=BLUE, alpha=0.2)
    axes.use_sticky_edges = False
    axes.axhline(expected, color=BLUE, linewidth=0.8)
    entries: Entries = {"Expected: 95% of simulations": ranges[0]}
    kinds = (~outside, "Observed", "o", INK), (outside, "Observed, out of range", "D", ORANGE)
    for own, label, marker, colour in kinds:
        if own.any():
            (entries[label],) = axes.plot(places[own], value[own], marker, color=colour, ms=5)
    canvas.name_ticks(axes.xaxis, bins["level"].tolist(), room=room)
    axes.set_xlabel(short(bins["column"].iloc[0]))
    return entries


def residual_panels(check: checking.PredictiveCheck) -> list[str]:
    """A binary response's mean settles its spread."""
    return ["mean"] if check.is_binary else list(_RESIDUALS)


@styled
def draw_residuals(
    bins: pd.DataFrame, *remarks: str, shown: Sequence[str], ax: Axes | None = None
) -> Sheet:
    """The picture of one column's rows in `PredictiveCheck.residuals`."""
    figure, grid = canvas.panels(len(shown), height=2.8, ax=ax)
    entries: Entries = {}
    for quantity, axes in zip(shown, grid, strict=True):
        expected, title = _RESIDUALS[quantity]
        entries |= _draw_bins(axes, bins, quantity, expected, 80 // len(grid))
        axes.set_title(title)
    canvas.note(figure, *remarks)
    canvas.legend(figure, entries)
    return figure


def residuals(
    fit: Fit,
    x: str | None = None,
    *,
    data: Any = None,
    response: str | None = None,
    show: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The residuals' spread and mean along `x`, against what the model expects of them.

    For a column that the model does not use, pass the table that was fitted as `data`.
    `show` keeps one panel: "spread" or "mean".
    """
    fit = one_response(check_fit(fit), response)
    x = main_predictor(fit) if x is None else x
    if x is None:
        raise InputError("This model has no predictor. Name a column to compare residuals by.")
    part, sample = thinned(fit, _MOST_ROWS)
    check = checking.predictive_check(part, by=[x], data=data)
    shown = residual_panels(check) if show is None else [one_of("panel", show, _RESIDUALS)]
    return draw_residuals(check.residuals, sample, shown=shown, ax=ax)
