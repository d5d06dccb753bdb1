"""Predictions against what happened."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from poolwise.display import canvas, marks
from poolwise.display.canvas import BLUE, GREY, Sheet, short, styled
from poolwise.display.lines import Entries
from poolwise.display.rows import PlottedRows, response_label
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, whole_number
from poolwise.workflow.checks.bins import cut
from poolwise.workflow.results import check_fit, one_response

_MOST_ROWS, _MOST_DOTS = 50_000, 2_000
_MOST_VALUES = 20_000_000  # rows times draws: at least 400 draws, enough for a posterior mean
_FEWEST_IN_BIN = 8
_MOST_CATEGORIES = 12
_Z = 1.96


def _draw_bins(
    axes: Axes, x: Floats, y: Floats, weights: Floats, bins: int, shares: bool
) -> Entries:
    """The mean outcome among rows with similar predictions. A share has Wilson's interval."""
    codes = cut(x, weights, int(max(1, min(bins, weights.sum() // _FEWEST_IN_BIN))))
    sizes = np.bincount(codes, weights)
    centres, means = (np.bincount(codes, own * weights) / sizes for own in (x, y))
    if shares:
        middle = (means * sizes + _Z**2 / 2) / (sizes + _Z**2)
        reach = _Z * np.sqrt(means * (1 - means) * sizes + _Z**2 / 4) / (sizes + _Z**2)
    else:
        # The predictions' own spread within a bin is no noise.
        squares = np.bincount(codes, weights * (y - x - (means - centres)[codes]) ** 2)
        middle, reach = means, _Z * np.sqrt(squares / np.maximum(sizes - 1, 1) / sizes)
    bars = axes.vlines(centres, middle - reach, middle + reach, color=BLUE, zorder=3)
    (dots,) = axes.plot(centres, means, "o", color=BLUE, markersize=5, zorder=4)
    return {
        f"{'Share' if shares else 'Mean'} at similar predictions, with 95% interval": (bars, dots)
    }


def _draw_rows(axes: Axes, x: Floats, y: Floats, shares: bool) -> Entries:
    shown = marks.some(x.size, _MOST_DOTS)
    apart = marks.jitter(shown.size, 0.035) * (shares and np.isin(y, (0, 1)).all())
    return {"Rows": marks.dots(axes, x[shown], y[shown] + apart)}


def _draw_averages(
    axes: Axes, x: Floats, y: Floats, weights: Floats, bins: int, shares: bool
) -> Entries:
    entries = _draw_bins(axes, x, y, weights, bins, shares)
    ends = (0, min(1, 1.5 * x.max())) if shares else (x.min(), x.max())
    (entries["Perfect calibration"],) = axes.plot(ends, ends, "--", color=GREY, linewidth=1)
    return entries


@styled
def calibration(
    fit: Fit,
    data: Any = None,
    *,
    response: str | None = None,
    groups: str = "fitted",
    bins: int = 10,
    points: bool = True,
    ax: Axes | None = None,
) -> Sheet:
    """Each row's outcome against its prediction, and their averages in so many `bins`.

    Pass held-out rows as `data`: the fitted ones flatter a model. `groups` is as in `predict`.
    """
    bins = whole_number("bins", bins, 1, 100)
    fit = one_response(check_fit(fit), response)
    rows = PlottedRows.of(fit, data)
    known = np.flatnonzero(np.isfinite(rows.y) & (rows.weights > 0))
    if rows.censoring.any():
        raise InputError(
            "Censored rows have no outcome to set against a prediction. "
            "Use pw.plot.predictive_check or pw.plot.residuals."
        )
    total = known.size
    rows = rows.take(known[marks.some(total, _MOST_ROWS if fit.regressions else total)])
    predicted = _predictions(rows, groups) if total else np.zeros((0, 1))
    usable = np.isfinite(predicted).all(axis=1)
    if not usable.any():
        raise InputError("No row has both a response and all that it takes to predict it.")
    predicted, y, weights = predicted[usable], rows.y[usable], rows.weights[usable]
    encoding = fit.regression().encoding if fit.regressions else None
    names = encoding.response.categories if encoding and predicted.shape[1] > 1 else ()
    shares = bool(names) or bool(encoding and encoding.family.counts_trials)

    chosen = marks.evenly(predicted.shape[1], _MOST_CATEGORIES)
    figure, grid = canvas.panels(chosen.size, height=2.3 if names else 3.8, shared=True, ax=ax)
    for code, axes in zip(chosen, grid, strict=True):
        outcome = (y == code).astype(np.float64) if names else y
        entries = _draw_rows(axes, predicted[:, code], outcome, shares) if points else {}
        entries |= _draw_averages(axes, predicted[:, code], outcome, weights, bins, shares)
        axes.set_title(short(names[code], 28) if names else "")
    canvas.name_sides(figure, y="Observed")
    grid[-1].set_xlabel("Predicted probability" if names else f"{response_label(fit)}: predicted")
    source = "These are the fitted rows, which flatter a model." if data is None else ""
    dots = marks.sampled(min(y.size, _MOST_DOTS), total if points and y.size > _MOST_DOTS else 0)
    bins_of = f"The averages are of {y.size:,}."
    canvas.note(figure, source, dots, bins_of if len(rows.frame) < total else "")
    canvas.legend(figure, entries)
    return figure


def _predictions(rows: PlottedRows, groups: str) -> Floats:
    """(row, category), or (row, 1): the posterior mean; NaN where there is none."""
    draws = (
        max(_MOST_VALUES // len(rows.frame), 1) if rows.fit.family else _MOST_VALUES // _MOST_ROWS
    )
    asked = rows.fit.predictive(rows.frame, groups=groups, outcomes=False, draws=draws)
    draw = asked.probabilities if asked.categories else asked.mean
    found = np.full((len(rows.frame), len(asked.categories) or 1), np.nan)
    if asked.positions.size:
        means = np.concatenate(asked.map(lambda span: draw(span).mean(axis=0)))
        found[asked.positions] = means.reshape(asked.positions.size, -1)
    return found
