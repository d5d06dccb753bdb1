"""The report's pictures of what the model says."""

from collections.abc import Iterator

from poolwise.display import plot
from poolwise.display.formulas import formulas_of
from poolwise.display.plot.splines import smooth_terms
from poolwise.display.reporting.blocks import Block, Evidence, Illustration, for_each_response
from poolwise.display.reporting.estimates import MOST_AVERAGED_ROWS
from poolwise.display.rows import (
    PlottedRows,
    factors_of,
    interacting,
    main_predictor,
    response_kind,
    response_label,
    thinned,
)
from poolwise.display.selection import coefficient_names
from poolwise.display.trends import trends_of
from poolwise.display.variables import labels_of
from poolwise.model.names import MU
from poolwise.posterior.fit import Fit
from poolwise.workflow.results import one_response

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


def _direct_predictors(fit: Fit) -> list[str]:
    """Without those that only fill gaps. Of a curve's own columns, the main one is enough."""
    if not fit.regressions:
        return []
    encoding = fit.regression().encoding
    every, direct = (
        {name for node in plan.expressions for name in node.columns}
        for plan in (encoding.plan, encoding.plan.without_gap_models)
    )
    direct -= {name for node in encoding.plan.known for name in node.columns}
    return [name for name in encoding.predictors if name not in every - direct]


def _lines(fit: Fit) -> Iterator[Block]:
    if (main := main_predictor(fit)) is None:
        return
    response = fit.model.response
    has_outcomes = response_kind(fit) not in ("binary", "ordered", "categorical")
    caption = _BANDS if has_outcomes else "The predicted probability, with its 95% interval."
    is_vast = fit.model.positions.size > MOST_AVERAGED_ROWS
    part, sample = thinned(fit, _SAMPLED_ROWS) if is_vast else (fit, "")
    others = _direct_predictors(fit)
    waiting = list(dict.fromkeys([main, *(others if len(others) <= _MOST_LINES else ())]))
    while waiting:
        x = waiting.pop(0)
        by = _partner(fit, x)
        waiting = [name for name in waiting if name != by]
        title = f"{response} by {x} and {by}" if by else f"{response} by {x}"
        yield Illustration.of(title, plot.fitted(part, x, by=by), f"{caption} {sample}".strip())
    for formula in formulas_of(fit):
        name = formula.parameter
        if name not in (MU, *formula.encoding.plan.imputed) and formula.plan.fixed.terms:
            x = str(main_predictor(fit, name))
            figure = plot.fitted(part, x, parameter=name)
            told = f"What its own formula says of {name}, with its 95% interval. {sample}"
            yield Illustration.of(f"{name} of {response} by {x}", figure, told.strip())
    factors = factors_of(fit)
    if len(factors) == 1 and (along := PlottedRows.fitted(fit).changing_within(*factors)):
        own = "Each group's own fit, which borrows strength from the others."
        yield Illustration.of("Single groups", plot.fitted_groups(fit, along), own)


def _forests(fit: Fit) -> Iterator[Block]:
    """One for each response and each parameter with a formula, since their scales differ."""
    slopes = {x for term in smooth_terms(fit).values() for x in term.coefficients}  # in curves
    raised = {name for own in fit.model.describe().every_ratio.values() for name in own}
    each = dict.fromkeys((x.encoding.response.name, x.parameter) for x in formulas_of(fit))
    for response, parameter in each:
        every = coefficient_names(fit, response, parameter)
        if not (names := [name for name in every if name not in slopes]):
            continue
        chosen, ratios = None if names == every else names[:150], raised.issuperset(names)
        figure = plot.forest(fit, chosen, response=response, parameter=parameter, ratios=ratios)
        of = response if parameter == MU else response_label(one_response(fit, response), parameter)
        yield Illustration.of(f"Effects on {of}" if len(each) > 1 else "Effects", figure, _FOREST)


def picture_blocks(fit: Fit) -> Evidence:
    """Effects, fitted lines, curves and groups, as far as the fit has them."""
    yield from _forests(fit)
    yield from for_each_response(fit, "Fitted lines", _lines)
    if smooth_terms(fit) or trends_of(fit):
        caption = "Where the band is clear of zero, the response differs from its average."
        yield Illustration.of("Curves", plot.smooth(fit), caption)
    for factor in list(fit.groups)[:_MOST_FACTORS]:
        caption = (
            f"How far each level of {factor} lies from the population, which is the dashed line. "
            "Those with few rows are drawn toward it."
        )
        yield Illustration.of(f"Each {factor}", plot.group_effects(fit, factor), caption)
