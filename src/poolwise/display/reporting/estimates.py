"""The report's tables of estimates."""

import math
from collections.abc import Iterable, Iterator

import pandas as pd

from poolwise.display import plot
from poolwise.display.formulas import formulas_of
from poolwise.display.reporting.blocks import Block, Evidence, Illustration, for_each_response
from poolwise.display.rows import curved_link, factors_of, interacting, response_kind
from poolwise.display.wording import scales_sentence
from poolwise.model.parameters import Role
from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section
from poolwise.posterior.printing import interval_cells, ratio_section
from poolwise.workflow.answers.answer import row_label
from poolwise.workflow.answers.curve_parameters import curve_parameters
from poolwise.workflow.answers.estimand import Estimand
from poolwise.workflow.answers.intraclass import icc
from poolwise.workflow.answers.questions import contrast
from poolwise.workflow.answers.variance import r_squared

_MOST_COMPARISONS, _MOST_COMPARED, _MOST_OCCASIONS = 2, 4, 12
MOST_AVERAGED_ROWS = 100_000
_SHARED_VALUES = 2_000_000  # rows times draws
_READING = (
    "Given the model and the data, each quantity lies in its interval with probability 95%. "
    "P(> 0) is the probability that it is positive."
)
# By role, or by the family's own name for a parameter.
_MEANINGS: dict[str, str] = {
    Role.SMOOTHNESS: "A curve's sd is how far it strays from a straight line, or from its level.",
    Role.LENGTH_SCALE: "lscale is the distance over which a curve changes appreciably.",
    Role.SHRINKAGE: "global is the size to which a horseshoe shrinks most coefficients, and slab "
    "that of the few that escape.",
    Role.SD: "sd(a|g) is how much a differs between the levels of g, as a standard deviation.",
    Role.CORRELATION: "cor(a,b|g) is the correlation of a and b across the levels of g.",
    Role.SIGMA: "sigma is the scale of what remains within a group or around the prediction.",
    "nu": "nu sets the weight of the tails: the smaller it is, the more outliers.",
    "shape": "The larger shape is, the closer the response keeps to its mean.",
    "zi": "zi is the share of zeros beyond those that the rest of the model would give.",
    "hu": "hu is the probability of a zero.",
    "zoi": "zoi is the probability of exactly 0 or 1, and coi that of a 1 among those.",
    "skew": "skew is above zero if the right tail is the longer.",
    "shift": "shift is the least that the response can be.",
    "tail": "tail is the mean of the exponential part, which makes the long right tail.",
    Role.RESIDUAL_CORRELATION: "cor(a,b) is the correlation of two responses' residuals.",
    Role.SHARE: "The coefficient of mo(x) is its average step, and share[k] the part of its whole "
    "rise that comes at step k.",
    Role.THRESHOLD: "threshold[k] is the boundary between category k and the next.",
}


def _chance(share: float) -> str:
    return "> 99.9%" if share > 0.999 else "< 0.1%" if share < 0.001 else f"{share:.1%}"


def _table(
    title: str, summary: pd.DataFrame, *sentences: str, positive: Iterable[float] = ()
) -> Section:
    """`positive` is how likely each quantity is to be above zero, where that is of interest."""
    rows, chances = [], ["" if math.isnan(share) else _chance(share) for share in positive]
    for place, (labels, row) in enumerate(summary.to_dict("index").items()):
        mean, sd, *ends = interval_cells(row)
        rows.append([row_label(labels), mean, sd, " to ".join(ends), *chances[place : place + 1]])
    headings = ["", "Mean", "SD", "95% interval", *(["P(> 0)"] if chances else [])]
    return Section(title, rows, headings, sentences)


def comparison_blocks(fit: Fit) -> Iterator[Block]:
    """Between a factor's levels, on the response's scale, where no one coefficient says it."""
    if not fit.regressions or fit.model.positions.size > MOST_AVERAGED_ROWS:
        return
    encoding = fit.regression().encoding
    direct = {x for node in encoding.plan.without_gap_models.expressions for x in node.columns}
    sizes = {
        x: len(own.levels) for x, own in encoding.predictors.items() if own.levels and x in direct
    }
    done: set[str | None] = set()
    for name in sorted(sizes, key=sizes.__getitem__)[:_MOST_COMPARISONS]:
        partners = interacting(fit, name)
        is_plain = not (curved_link(fit) or partners or encoding.plan.curves)
        if is_plain or name in done or not 1 < sizes[name] <= _MOST_COMPARED:
            continue
        by = next((x for x in partners if sizes.get(x, math.inf) <= _MOST_OCCASIONS), None)
        done.add(by)
        answer = contrast(fit, name, by=by)
        table = answer.table
        if by:
            labels = (", ".join([own[1], f"at {by} {own[0]}", *own[2:]]) for own in table.index)
            table = table.set_axis(list(labels))
        meaning = " ".join([f"The {answer.quantity}.", answer.averaged_over, *answer.notes])
        yield _table(f"Differences by {name}", table, meaning, positive=answer.probability())


def share_blocks(fit: Fit) -> Iterator[Block]:
    """R-squared and the intraclass correlations."""
    if (
        not fit.regressions
        or fit.total_covariance_draws
        or response_kind(fit) == "categorical"  # which has no variance
        or fit.model.positions.size > MOST_AVERAGED_ROWS
    ):
        return
    explained = r_squared(fit, draws=max(100, _SHARED_VALUES // fit.model.positions.size))
    tables = [explained.table.rename("R², {}".format)]
    meanings = [f"R². {explained.averaged_over}"]
    if not factors_of(fit):
        tables = [explained.table[:1].set_axis(["R²"])]
        meanings = ["The share of the response's variance that the model explains."]
    elif not Estimand.of(fit).varies_through_curve:
        alike = icc(fit)
        tables.append(alike.table.rename("Intraclass correlation, {}".format))
        meanings.append(f"Intraclass correlations. {alike.averaged_over}")
    yield _table("Shares of the variation", pd.concat(tables), *meanings)


def _curve_parameters(fit: Fit) -> Iterator[Block]:
    if fit.regressions and fit.regression().encoding.plan.curve_parameters:
        answer = curve_parameters(fit)
        table = answer.table if answer.axes else answer.table.set_axis([answer.quantity])
        yield _table(
            "The curve's parameters", table, f"On their natural scale. {answer.averaged_over}"
        )


def _coefficients(fit: Fit, summary: pd.DataFrame) -> Iterator[Section]:
    about, sentences = fit.model.describe(), [_READING]
    if scales := scales_sentence(fit):
        sentences.append(scales)
    if any(own.prefix for own in formulas_of(fit)):
        sentences.append("What stands before a ~ is what that formula models.")
    if about.baselines:
        levels = ", ".join(f"{name} = {level}" for name, level in about.baselines.items())
        sentences.append(f"A level in brackets is compared with the baseline: {levels}.")
    if fit.posterior.parameters.named(Role.INTERCEPT):
        sentences.append("The Intercept is the level with every predictor at zero or baseline.")
    if about.has_interaction:
        sentences.append(
            "a:b is how much the effect of a changes with b; a alone is then its effect where b "
            "is at zero or baseline."
        )
    for kind in (kind for kind, names in about.every_ratio.items() if names):
        ratios = ratio_section(about, summary, bool(fit.groups), 0.95, kind)
        rows = [[name, centre, " to ".join(ends)] for name, centre, *ends in ratios.rows]
        yield Section(ratios.title, rows, ["", "exp(Mean)", "95% interval"], ratios.sentences)
    positive = [float((fit.draws(name) > 0).mean()) for name in summary.index]
    title = "Coefficients" if fit.regressions else "Parameters"
    yield _table(title, summary, " ".join(sentences), positive=positive)


def estimate_blocks(fit: Fit) -> Evidence:
    """Ratios, coefficients, the spreads and the total covariance, where the fit has them."""
    summary, parameters = fit.summary(), fit.posterior.parameters
    fixed = summary.index.isin(parameters.named(Role.INTERCEPT, Role.COEFFICIENT, Role.OTHER))
    yield from for_each_response(fit, "The curve's parameters", _curve_parameters)
    if fixed.any():
        yield from _coefficients(fit, summary[fixed])
    if not fixed.all():
        kinds = dict.fromkeys(x.of[0] if x.role == Role.FAMILY else x.role for x in parameters)
        meanings = [_MEANINGS[kind] for kind in kinds if kind in _MEANINGS and fit.regressions]
        if fit.total_covariance_draws is not None:
            meanings.append(
                "The data cannot tell sigma from the groups' own spreads here, so the priors "
                "divide the variation between them. Report the totals above."
            )
            yield from _totals(fit)
        yield _table("Variation and other parameters", summary[~fixed], " ".join(meanings))


def _totals(fit: Fit) -> Iterator[Block]:
    meaning = (
        "The standard deviation of the response at each occasion, and the correlation between a "
        "group's occasions. Both take in the group effects and the residual variation."
    )
    if link := curved_link(fit):
        meaning += f" They are on the {link} scale."
    yield Illustration.of("Total covariance", plot.covariance(fit), meaning)
    yield _table("", fit.total_covariance())
