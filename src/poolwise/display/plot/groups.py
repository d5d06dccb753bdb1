"""How far each group lies from the population."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from poolwise.display import canvas, marks
from poolwise.display.canvas import BLUE, COLOURS, INK, ORANGE, Sheet, percent, short, styled
from poolwise.display.formulas import belongs
from poolwise.display.lines import Entries
from poolwise.display.plot.poolings import require_pooling
from poolwise.display.rows import choose_factor, link_scale, response_kind
from poolwise.display.selection import Names, as_names
from poolwise.model.draws import GroupDraws
from poolwise.model.names import INTERCEPT
from poolwise.posterior.estimates import central_chances, effects_of, shared_draws
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, one_of
from poolwise.workflow.pooling import Pooling
from poolwise.workflow.results import check_fit

_MOST_BOXED, _MOST_NAMED, _MOST_DRAWN = 20, 80, 200  # groups
_MOST_EFFECTS = 12
_BOX: dict[str, Any] = {"facecolor": "#CFE3F1", "edgecolor": BLUE, "linewidth": 0.8, "zorder": 2}


def _draw_effect(
    axes: Axes, term: GroupDraws, at: int, shown: Ints, heights: Ints, level: float
) -> Entries:
    chances, means = [*central_chances(level)[1:], 0.25, 0.75], term.mean[at, shown]
    lower, upper, first, third = np.quantile(term.values[:, :, at, shown], chances, axis=(0, 1))
    few = shown.size <= _MOST_NAMED
    whiskers = axes.hlines(heights, lower, upper, color=BLUE if few else COLOURS[5], lw=0.8)
    if shown.size <= _MOST_BOXED:
        boxes = axes.barh(heights, third - first, 0.5, first, **_BOX)
        axes.vlines(means, heights - 0.25, heights + 0.25, color=BLUE, zorder=3)
        axes.use_sticky_edges = False
        entries: Entries = {f"Mean, with 50% and {percent(level)} intervals": (whiskers, boxes[0])}
    else:
        (centres,) = axes.plot(means, heights, "o", color=BLUE, markersize=3 if few else 1.5)
        entries = {f"Mean, with {percent(level)} interval": (whiskers, centres)}
    entries["Population"] = axes.axvline(0, color=INK, linewidth=0.8, linestyle="--")
    axes.set_title(short(term.effects[at], 28))
    return entries


def _unpooled_deviations(fit: Fit, result: Pooling) -> pd.DataFrame:
    """Each group's own estimates less the population's, for the effects that both fits have."""
    encodings = [own.encoding for own in fit.regressions.values()]
    shared = shared_draws(fit.posterior, encodings, result.by)
    centres = {name: own.mean() for name, own in shared.items()}
    if len(encodings) == 1 and response_kind(fit) == "ordered":
        centres[INTERCEPT] = 0.0  # each group's is a shift from the thresholds already
    return (result.unpooled.estimates - pd.Series(centres)).dropna(axis=1, how="all")


def _draw_unpooled(axes: Axes, estimates: Floats, heights: Ints) -> Entries:
    """Beside the intervals. One so wild that it would flatten them is marked at the edge."""
    low, high = axes.get_xlim()
    least, most = 2 * low - high, 2 * high - low
    look: dict[str, Any] = {"color": ORANGE, "linestyle": "", "zorder": 4}
    look["markersize"] = 5 if heights.size <= _MOST_BOXED else 3.5
    inside = (estimates >= least) & (estimates <= most)
    (crosses,) = axes.plot(estimates[inside], heights[inside], marker="x", **look)
    for beyond, edge, marker in (estimates < least, least, "<"), (estimates > most, most, ">"):
        axes.plot(np.full(beyond.sum(), edge), heights[beyond], marker=marker, **look)
    return {"Unpooled estimate": crosses}


@styled
def group_effects(
    fit: Fit | Pooling,
    factor: str | None = None,
    effects: Names = None,
    *,
    response: str | None = None,
    parameter: str | None = None,
    unpooled: Pooling | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Sheet:
    """Each group's deviations: box plots for a few groups, and ranked intervals for many.

    With the result of `pw.pooling`, in place of the fit or as `unpooled`, each group's own
    estimate, less the population's, is drawn beside them.
    """
    if isinstance(fit, Pooling):
        unpooled = fit if unpooled is None else unpooled
        fit = fit.partial
    if unpooled is not None:
        by = require_pooling(unpooled).by
        if factor not in (None, by):
            raise InputError(f"The unpooled estimates are for {by!r}, not for {factor!r}.")
        factor = by
    is_chosen = belongs(check_fit(fit), response, parameter)
    terms = (term for term in fit.posterior.groups if not term.process)
    having = (term.factor for term in terms if any(map(is_chosen, term.effects)))
    factor = choose_factor(fit, next(having, None) if factor is None else factor)
    known = {x: own for x, own in effects_of(fit.posterior, factor).items() if is_chosen(x)}
    if not known:
        raise InputError(f"That formula has no effects of {factor!r}.")
    names = [one_of("effect", name, known) for name in as_names(effects, _MOST_EFFECTS, "effects")]
    chosen = [known[name] for name in names or list(known)[:_MOST_EFFECTS]]
    levels = chosen[0][0].levels
    alone = pd.DataFrame() if unpooled is None else _unpooled_deviations(fit, unpooled)
    size, named = len(levels), len(levels) <= _MOST_NAMED
    height = 0.8 + size * (0.26 if size <= _MOST_BOXED else 0.11) if named else 3.4
    figure, grid = canvas.panels(len(chosen), height=height, ax=ax)
    entries: Entries = {}
    for axes, (term, at) in zip(grid, chosen, strict=True):
        ranked, place = chosen[0] if named else (term, at)
        order = np.argsort(ranked.mean[place], kind="stable")
        order = np.arange(size)[::-1] if size <= 10 else order
        ranks = marks.evenly(size, _MOST_DRAWN)
        entries |= _draw_effect(axes, term, at, order[ranks], ranks + 1, level)
        if term.effects[at] in alone:
            own = alone[term.effects[at]].reindex(levels).to_numpy()
            entries |= _draw_unpooled(axes, own[order[ranks]], ranks + 1)
        axes.set_ylim(0.4 - 0.01 * size, 0.6 + 1.01 * size)
        if ax is None and not axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_yticks([])
        elif named:
            canvas.name_ticks(axes.yaxis, [levels[place] for place in order], ranks + 1)
            axes.tick_params(axis="y", length=0, labelsize=8.5 if size <= _MOST_BOXED else 7)
            axes.set_ylabel(short(factor))
        else:
            axes.set_ylabel(f"{short(factor)}, by rank")
    canvas.note(
        figure,
        f"Deviations from the population{link_scale(fit)}.",
        f"{_MOST_DRAWN} of {size:,} groups, evenly spaced in rank." if size > _MOST_DRAWN else "",
        f"{len(chosen)} of {len(known)} effects." if len(chosen) < len(known) else "",
    )
    canvas.legend(figure, entries)
    return figure
