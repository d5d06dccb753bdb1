"""A fit in words and tables, for people, and as JSON, for programs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from poolwise.model.draws import Verdict
from poolwise.model.frames import Assigned
from poolwise.model.parameters import SPREADS, Role
from poolwise.model.priors import Horseshoe
from poolwise.posterior.estimates import Rope
from poolwise.posterior.fitted_model import Description
from poolwise.posterior.natural_scale import natural_section, natural_table
from poolwise.posterior.page import Section
from poolwise.posterior.record import FitRecord
from poolwise.posterior.settings import one_or_each
from poolwise.posterior.time_meanings import time_meanings
from poolwise.runtime.errors import listing

_MOST_PRIOR_ROWS = 24
_CENTRED = (
    "Centred: the prior applies with the predictors at their averages, not at zero, so where their "
    "scales start does not matter. The estimates are for the predictors as you gave them."
)
_JOINT = (
    "Joint: these coefficients share one prior, which is the same whichever level is a baseline, "
    "and leaves room for correlated columns. Shown is what it implies for each."
)
_WIDENED = "Widened: the usual default would have held the estimate back, so it was made wider."
_HORSESHOE = (
    "Horseshoe: global(coef) is the typical size of a coefficient, and slab(coef) that of the few "
    "that escape it."
)
_STANDARDISED = "Under horseshoe(), both are for a change of one sd in each predictor."


def rounded(value: float, spread: float) -> str:
    """A number to the second digit of its uncertainty."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if not 0 < spread < math.inf:
        return f"{value:.4g}"
    last = math.floor(math.log10(spread)) - 1
    if last >= -6 and abs(value) < 1e9:
        return f"{value:z.{max(0, -last)}f}"
    first = math.floor(math.log10(abs(value))) if value else last
    return f"{value:.{min(max(first - last, 1), 12)}e}"


def chance_text(chance: float) -> str:
    """A probability, with no more certainty than draws can give."""
    if math.isnan(chance):
        return ""
    return "> 0.999" if chance > 0.999 else "< 0.001" if chance < 0.001 else f"{chance:.3f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def model_section(fit: FitRecord, about: Description) -> Section:
    lines = {
        **about.details,
        "Rows": about.rows_text,
        "Weights": about.weights_text,
        "Groups": ", ".join(f"{name} ({count:,})" for name, count in fit.groups.items()),
        "Baselines": ", ".join(f"{name} = {level}" for name, level in about.baselines.items()),
    }
    chains, draws, _ = fit.posterior.values.shape
    lines["Draws"] = f"{counted(chains, 'chain')} of {draws:,}, seed {fit.seed}"
    if fit.settings.method == "abc":
        lines["Draws"] = f"{chains * draws:,} by simulation (ABC), seed {fit.seed}"
    if fit.posterior.stride > 1 and fit.posterior.groups:
        lines["Draws"] += f"; group effects are kept for one draw in {fit.posterior.stride}"
    return Section(about.title, [line for line in lines.items() if line[1]])


def _prior_text(assigned: Assigned) -> str:
    marks = ["default" if assigned.default else "yours"]
    if assigned.joint_sd is not None:
        marks.append("joint")
    elif assigned.centred:
        marks.append("centred")
    if assigned.widened:
        marks.append("widened")
    return f"{assigned.stated} ({', '.join(marks)})"


def prior_section(fit: FitRecord) -> Section:
    priors = fit.priors
    sharing: dict[str, list[str]] = {}
    for name, assigned in priors.items():
        sharing.setdefault(_prior_text(assigned), []).append(name)
    spreads = fit.posterior.parameters.named(*SPREADS)
    applies = {
        _CENTRED: any(own.centred and not own.joint_sd for own in priors.values()),
        _JOINT: any(own.joint_sd for own in priors.values()),
        _HORSESHOE: bool(fit.posterior.parameters.named(Role.SHRINKAGE)),
        _STANDARDISED: any(own.prior == Horseshoe() for own in priors.values()),
        _WIDENED: any(own.widened for own in priors.values()),
        "A prior on a spread is cut off at zero.": fit.regressions and spreads,
        "A prior on an sd between groups is cut off at zero.": not fit.regressions and fit.groups,
    }
    sentences = [sentence for sentence, holds in applies.items() if holds]
    rows = [(text, ", ".join(names)) for text, names in sharing.items()]
    if len(rows) <= _MOST_PRIOR_ROWS:
        return Section("Priors", rows, sentences=sentences)
    running = "; ".join(f"{names} ~ {text}" for text, names in rows)
    running = running.replace(" (default)", "").replace("(default, ", "(")
    return Section("Priors (defaults, unless marked as yours)", sentences=[running, *sentences])


def interval_cells(row: Mapping[Any, float]) -> list[str]:
    # A heavy tail inflates the sd; the interval says how many digits mean something.
    spread = min(row["sd"], (row["upper"] - row["lower"]) / 3)
    return [rounded(row[name], spread) for name in ("mean", "sd", "lower", "upper")]


def rope_heading(rope: tuple[float, float]) -> str:
    return "P({:g} to {:g})".format(*rope)


def limit_headings(level: float, interval: str = "central") -> list[str]:
    if interval == "hdi":
        return [f"{100 * level:.6g}% HDI from", "to"]
    return [f"{50 * (1 + side * level):.6g}%" for side in (-1, 1)]


def estimate_section(
    title: str,
    table: pd.DataFrame,
    *sentences: str,
    level: float = 0.95,
    interval: str = "central",
    chances: Mapping[str, pd.Series] | None = None,
) -> Section:
    """A summary with intervals of that level, and its diagnostics where it has them."""
    headings = ["", "mean", "sd", *limit_headings(level, interval)]
    rows = [[str(name), *interval_cells(row)] for name, row in table.to_dict("index").items()]
    for heading, own in (chances or {}).items():
        headings.append(heading)
        rows = [[*row, chance_text(chance)] for row, chance in zip(rows, own, strict=True)]
    checks = {}
    if "r_hat" in table:
        sizes = np.minimum(table["ess_bulk"].to_numpy(), table["ess_tail"].to_numpy())
        checks = {"ESS": (sizes, ".0f"), "R-hat": (table["r_hat"].to_numpy(), ".3f")}
    for heading, (values, form) in checks.items():
        if not np.isnan(values).all():
            headings.append(heading)
            for row, value in zip(rows, values, strict=True):
                row.append("" if math.isnan(value) else format(value, form))
    return Section(title, rows, headings, sentences)


def ratio_section(
    about: Description, summary: pd.DataFrame, grouped: bool, level: float, kind: str | None = None
) -> Section:
    """The ratios of one kind: by default, those of a lone response's own formula."""
    kind = kind or str(about.ratio)
    rows = []
    for name, row in summary.loc[about.every_ratio[kind]].to_dict("index").items():
        with np.errstate(over="ignore"):
            ratios = np.exp([row["mean"], row["lower"], row["upper"]]).tolist()
        width = min((row["upper"] - row["lower"]) / 4, 0.9)
        # The limits take the centre's digits, unless they are of quite another size.
        spreads = [min(max(ratios[0], ratio / 100) * width, ratio) for ratio in ratios]
        rows.append([str(name), *map(rounded, ratios, spreads)])
    meaning = "Each is exp(coefficient): for one unit more, or for a level against its baseline"
    meaning += ", within the same group." if grouped else "."
    if about.has_interaction:
        meaning += " An interaction's is a ratio of two such ratios."
    title = kind.replace("ratio", "ratios").capitalize()
    return Section(title, rows, ["", "exp(mean)", *limit_headings(level)], [meaning])


def notes(fit: FitRecord, about: Description) -> list[str]:
    """What there is to say about the data, and about estimates that the priors decide."""
    if not (decided := fit.verdict.facts.get("decided_by_priors")):
        return list(about.notes)
    return [
        *about.notes,
        f"The priors do much to decide {listing(decided, most=10)}. Other priors would give "
        "other estimates, so report them together.",
    ]


def verdict_section(verdict: Verdict) -> Section:
    """Whether the draws can be trusted."""
    title = "Verdict" if verdict.converged else "NOT CONVERGED: do not rely on these estimates"
    return Section(title, sentences=verdict.sentences)


def _estimates(
    fit: FitRecord, summary: pd.DataFrame, level: float, interval: str, rope: Rope
) -> Section:
    """With the chance of being above zero, for parameters that could be on either side."""
    signed = summary.index.isin([x.name for x in fit.posterior.parameters if x.low < 0 < x.high])
    chances = {"P(> 0)": summary["p_above"].where(signed)} if signed.any() else {}
    chances |= {rope_heading(rope): summary["p_rope"]} if rope else {}
    limits = "two" if interval == "hdi" else " and ".join(limit_headings(level))
    reading = f"Each lies between its {limits} limits with probability {100 * level:.6g}%."
    meanings = (text for own in fit.regressions.values() for text in time_meanings(own.encoding))
    return estimate_section(
        "Estimates", summary, reading, *meanings, level=level, interval=interval, chances=chances
    )


def fit_sections(
    fit: FitRecord, level: float = 0.95, interval: str = "central", rope: Rope = None
) -> list[Section]:
    """Everything that a printed fit shows: the estimates first, and the verdict last."""
    about, summary = fit.model.describe(), fit.summary(level=level, rope=rope)
    # Only central limits carry over to ratios.
    own = (
        summary if interval == "central" else fit.summary(level=level, interval=interval, rope=rope)
    )
    sections = [model_section(fit, about), _estimates(fit, own, level, interval, rope)]
    for kind in (kind for kind, names in about.every_ratio.items() if names):
        sections.append(ratio_section(about, summary, bool(fit.groups), level, kind))
    if about.natural:
        sections.append(natural_section(summary, about.natural, limit_headings(level)))
    if fit.total_covariance_draws is not None:
        reason = (
            "With at most one row for each group and effect, the data cannot tell sigma from the "
            "group's own spreads. Report these totals, which include both."
        )
        totals = fit.total_covariance(level=level)
        sections.append(estimate_section("Total covariance", totals, reason, level=level))
    if said := notes(fit, about):
        sections.append(Section("Notes", [("-", note) for note in said]))
    if fit.priors:
        sections.append(prior_section(fit))
    return [*sections, verdict_section(fit.verdict)]


def plain(value: Any) -> Any:
    """Python's own types, with None for a number that JSON cannot hold."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def priors_json(fit: FitRecord) -> dict[str, Any]:
    """Each parameter's, with the distribution as text."""
    return {name: vars(own) | {"prior": str(own.prior)} for name, own in fit.priors.items()}


def fit_json(fit: FitRecord, level: float) -> dict[str, Any]:
    """The content of a printed fit, at full precision."""
    about, summary = fit.model.describe(), fit.summary(level=level)
    responses = {name: own.facts() for name, own in fit.regressions.items()}
    content = {
        **{name: getattr(fit.settings, name) for name in ("formula", "method", "seed")},
        "family": one_or_each({name: own["family"] for name, own in responses.items()}),
        "link": one_or_each({name: own["link"] for name, own in responses.items()}),
        "responses": responses,
        "rows": about.rows,
        "weighted_rows": about.weighted_rows,
        "dropped": about.dropped,
        "dropped_by_column": about.dropped_by_column,
        "groups": fit.groups,
        "baselines": about.baselines,
        "chains": fit.posterior.values.shape[0],
        "draws": fit.posterior.values.shape[1],
        **vars(fit.verdict),
        "notes": notes(fit, about),
        "priors": priors_json(fit),
        "level": level,
        "parameters": summary.to_dict("index"),
    }
    if ratios := about.every_ratio:
        content["ratio_kinds"] = ratios
        raised = [name for own in ratios.values() for name in own]
        limits = summary.loc[raised, ["mean", "median", "lower", "upper"]]
        limits = limits.rename(columns={"mean": "geometric_mean"})
        with np.errstate(over="ignore"):
            content |= {"ratio": about.ratio, "ratios": limits.apply(np.exp).to_dict("index")}
    if about.natural:
        content["natural_scale"] = natural_table(summary, about.natural).to_dict("index")
    if fit.total_covariance_draws is not None:
        content["total_covariance"] = fit.total_covariance(level=level).to_dict("index")
    return dict(plain(content))
