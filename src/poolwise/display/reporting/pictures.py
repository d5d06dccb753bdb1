"""The report's pictures of what the model says."""

from collections.abc import Iterator

from poolwise.display import plot
from poolwise.display.plot.splines import smooth_terms
from poolwise.display.reporting.blocks import Block, Illustration
from poolwise.display.reporting.estimates import MOST_AVERAGED_ROWS
from poolwise.display.rows import PlottedRows, interacting, main_predictor, response_kind, thinned
from poolwise.display.selection import coefficient_names
from poolwise.display.variables import labels_of
from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section
from poolwise.runtime.errors import InputError

_MOST_LINES, _MOST_FACTORS, _MOST_LEVELS = 3, 3, 4
_SAMPLED_ROWS = 25_000
_FOREST = (
    "The dot is the mean, the thick line holds half of the probability, and the thin line 95%. "
    "The upright line marks no effect. Each effect is per unit of its own predictor."
)
_BANDS = (
    "The dark interval is for the mean. The pale one is for a single new observation, so about "
    "95% of the points should lie within it."
)


def _partner(fit: Fit, x: str) -> str | None:
    """A predictor with few values whose lines are worth setting apart: one that interacts."""
    counts = ((name, len(labels_of(fit.data, name).levels)) for name in interacting(fit, x))
    return next((name for name, count in counts if count <= _MOST_LEVELS), None)


def _lines(fit: Fit, main: str) -> Iterator[Block]:
    response = fit.model.response
    has_outcomes = response_kind(fit) not in ("binary", "ordered")
    caption = _BANDS if has_outcomes else "The predicted probability, with its 95% interval."
    is_vast = fit.model.positions.size > MOST_AVERAGED_ROWS
    part, sample = thinned(fit, _SAMPLED_ROWS) if is_vast else (fit, "")
    others = list(fit.regression().encoding.predictors) if fit.regressions else []
    waiting = list(dict.fromkeys([main, *(others if len(others) <= _MOST_LINES else ())]))
    while waiting:
        x = waiting.pop(0)
        by = _partner(fit, x)
        waiting = [name for name in waiting if name != by]
        title = f"{response} by {x} and {by}" if by else f"{response} by {x}"
        yield Illustration.of(title, plot.fitted(part, x, by=by), f"{caption} {sample}".strip())
    if len(fit.groups) == 1 and (along := PlottedRows.fitted(fit).changing_within(*fit.groups)):
        own = "Each group's own fit, which borrows strength from the others."
        yield Illustration.of("Single groups", plot.fitted_groups(fit, along), own)


def picture_blocks(fit: Fit) -> Iterator[Block]:
    """Effects, fitted lines, curves and groups, as far as the fit has them."""
    about = fit.model.describe()
    slopes = {f"{name}[linear]" for name in smooth_terms(fit)}  # drawn with their curves
    names = [name for name in coefficient_names(fit) if name not in slopes]
    if names and fit.family:
        ratios = bool(about.ratio) and set(names) <= set(about.ratios)
        chosen = None if names == coefficient_names(fit) else names[:150]
        yield Illustration.of(
            "Effects", plot.forest(fit, chosen, ratios=ratios, centre="mean"), _FOREST
        )
    if fit.model.data is not None and (main := main_predictor(fit)):
        try:
            yield from _lines(fit, main)
        except InputError as refusal:
            yield Section("Fitted lines", sentences=[f"These are left out. {refusal}"])
    if smooth_terms(fit):
        caption = "Where the band is clear of zero, the response differs from its average."
        yield Illustration.of("Curves", plot.smooth(fit), caption)
    for factor in list(fit.groups)[:_MOST_FACTORS]:
        caption = (
            f"How far each level of {factor} lies from the population, which is the dashed line. "
            "Those with few rows are drawn toward it."
        )
        yield Illustration.of(f"Each {factor}", plot.group_effects(fit, factor), caption)
