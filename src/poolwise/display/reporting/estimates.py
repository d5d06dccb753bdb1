"""The report's tables of estimates."""

from collections.abc import Iterator

import pandas as pd

from poolwise.display import plot
from poolwise.display.reporting.blocks import Block, Illustration
from poolwise.model.names import INTERCEPT
from poolwise.posterior.fit import Fit
from poolwise.posterior.formula_predictor import FormulaPredictor
from poolwise.posterior.page import Section
from poolwise.posterior.printing import interval_cells, ratio_section

_READING = (
    "Given the model and the data, each quantity lies in its interval with probability 95%. "
    "P(> 0) is the probability that it is positive."
)
# By how a parameter's name starts.
_MEANINGS = {
    "sd(s(": "sd(s(x)) is how far a curve strays from a straight line.",
    "sd(": "sd(a|g) is how much a differs between the levels of g, as a standard deviation.",
    "cor(": "cor(a,b|g) is the correlation of a and b across the levels of g.",
    "sigma": "sigma is the scale of what remains within a group or around the prediction.",
    "nu": "nu sets the weight of the tails: the smaller it is, the more outliers.",
    "shape": "The larger shape is, the closer the response keeps to its mean.",
    "zi": "zi is the share of zeros beyond those that the counts would give.",
    "threshold[": "threshold[k] is the boundary between category k and the next.",
}


def _chance(share: float) -> str:
    return "> 99.9%" if share > 0.999 else "< 0.1%" if share < 0.001 else f"{share:.1%}"


def _table(title: str, summary: pd.DataFrame, *sentences: str, fit: Fit | None = None) -> Section:
    """With a fit, it also says how likely each quantity is to be positive."""
    rows = []
    for name, row in summary.to_dict("index").items():
        cells = interval_cells(row)
        signs = [_chance(float((fit.draws(str(name)) > 0).mean()))] if fit else []
        rows.append([str(name), *cells[:2], " to ".join(cells[2:]), *signs])
    headings = ["", "Mean", "SD", "95% interval"] + ["P(> 0)"] * bool(fit)
    return Section(title, rows, headings, sentences)


def _coefficients(fit: Fit, summary: pd.DataFrame) -> Iterator[Section]:
    about, sentences = fit.predictor.describe(), [_READING]
    if fit.family and fit.family.link.name != "identity":
        sentences.append(f"These are on the {fit.family.link.name} scale.")
    if about.baselines:
        levels = ", ".join(f"{name} = {level}" for name, level in about.baselines.items())
        sentences.append(f"A level in brackets is compared with the baseline: {levels}.")
    if INTERCEPT in summary.index:
        sentences.append("The Intercept is the level with every predictor at zero or baseline.")
    if any(":" in name for name in summary.index):
        sentences.append(
            "a:b is how much the effect of a changes with b; a alone is then its effect where b "
            "is at zero or baseline."
        )
    if about.ratio and about.ratios:
        ratios = ratio_section(about, summary, bool(fit.groups), 0.95)
        rows = [[name, median, " to ".join(ends)] for name, median, *ends in ratios.rows]
        yield Section(ratios.title, rows, ["", "Median", "95% interval"], ratios.sentences)
    yield _table("Coefficients", summary, " ".join(sentences), fit=fit)


def estimate_blocks(fit: Fit) -> Iterator[Block]:
    """Ratios, coefficients, the spreads and the total covariance, where the fit has them."""
    summary, predictor = fit.summary(), fit.predictor
    if isinstance(predictor, FormulaPredictor):
        fixed = summary.index.isin(predictor.coefficients)
    else:
        fixed = ~summary.index.str.startswith(("sd(", "cor(", "sigma"))
    if fixed.any():
        yield from _coefficients(fit, summary[fixed])
    if not fixed.all():
        names = summary.index[~fixed]
        starts = (next(filter(name.startswith, _MEANINGS), None) for name in names)
        meanings = [_MEANINGS[start] for start in dict.fromkeys(starts) if start and fit.family]
        if fit.totals is not None:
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
    yield Illustration.of("Total covariance", plot.covariance(fit), meaning)
    yield _table("", fit.total_covariance())
