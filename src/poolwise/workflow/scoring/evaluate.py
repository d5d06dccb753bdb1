"""Scores of a fit's predictions for rows that it has not seen."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poolwise.data.frames import as_frame
from poolwise.formula import Encoding
from poolwise.formula.syntax.nodes import NAME
from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section
from poolwise.posterior.printing import plain
from poolwise.runtime.errors import InputError, fraction, joined
from poolwise.runtime.threads import one_blas_thread
from poolwise.workflow.results import Printed, convergence_caveat
from poolwise.workflow.scoring.new_groups import averaged_over_new
from poolwise.workflow.scoring.scored_rows import ScoredRows
from poolwise.workflow.scoring.scores import Forecasts, forecast, overall_scores

_MEANINGS = {
    "accuracy": "the share that is classed correctly",
    "sensitivity": "the share of events that are predicted",
    "specificity": "the share of non-events that are predicted",
    "auc": "how often an event ranks above a non-event; 0.5 is guessing",
    "brier": "the mean squared error of the probabilities; lower is better",
    "rmse": "the root mean squared error; lower is better",
    "coverage": "the share of rows inside their {level:g}% prediction interval",
    "log_score": "the mean log probability, or density, of a row; higher is better",
    "calibration_intercept": "0 is ideal; above it, the probabilities are too low",
    "calibration_slope": "1 is ideal; below it, the probabilities are too extreme",
}


class Seen(NamedTuple):
    """Of one factor's groups in the test rows."""

    seen: int  # they were in training too
    total: int


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Scored(Printed):
    """Predictions of held-out rows, and their scores."""

    scores: Mapping[str, float]  # NaN where the rows do not allow one
    confusion: pd.DataFrame | None  # observed classes down, predicted across
    pointwise: pd.DataFrame  # observed, predicted, log_score and more, with the rows' index
    cutoff: float
    level: float
    notes: tuple[str, ...]

    def _sections(self, title: str, *sentences: str) -> list[Section]:
        cells = {k: "none" if math.isnan(v) else f"{v:z#.4g}" for k, v in self.scores.items()}
        width = max(map(len, cells.values()))
        rows = [
            [name, cell.rjust(width), _MEANINGS[name].format(level=100 * self.level)]
            for name, cell in cells.items()
        ]
        sections = [Section(title, rows, sentences=[*sentences, *self.notes])]
        if self.confusion is not None:
            counts = [
                [f"observed {name}", *(f"{count:,.10g}" for count in row)]
                for name, row in self.confusion.iterrows()
            ]
            headings = ["", *(f"predicted {name}" for name in self.confusion.columns)]
            rule = (
                f"at a cut-off of {self.cutoff:g}" if len(counts) == 2 else "by the likeliest class"
            )
            sections.append(Section(f"Confusion matrix, {rule}", counts, headings))
        return sections

    def to_json(self) -> dict[str, Any]:
        confusion = None if self.confusion is None else self.confusion.to_dict("index")
        content = {"rows": len(self.pointwise), "scores": self.scores, "confusion": confusion}
        return dict(plain(content | {k: getattr(self, k) for k in ("cutoff", "level", "notes")}))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Evaluation(Scored):
    """How well a fit predicts a test set."""

    groups: Mapping[str, Seen]  # by factor
    dropped: int  # test rows with a missing value

    def sections(self) -> list[Section]:
        sentences = [
            f"{seen:,} of the {total:,} test groups of {factor} were seen in training."
            for factor, (seen, total) in self.groups.items()
        ]
        if self.pointwise["new_group"].any():
            sentences.append("Predictions for a new group average over what its effects could be.")
        if self.dropped:
            sentences.append(
                f"Rows with a missing value or no estimate are not scored: {self.dropped:,}."
            )
        return self._sections(f"Scores on {len(self.pointwise):,} test rows", *sentences)

    def to_json(self) -> dict[str, Any]:
        groups = {factor: counts._asdict() for factor, counts in self.groups.items()}
        return super().to_json() | {"groups": groups, "dropped": self.dropped}


def held_out_rows(
    fit: Fit,
    frame: pd.DataFrame,
    response: str | None,
    threads: int | None,
    groups: str = "fitted",
    seed: int | None = None,
) -> tuple[ScoredRows, dict[str, Seen]]:
    """A table's rows, ready to be scored one by one, and how many of their groups are known."""
    asked: Any = {"groups": "average" if groups == "new" else groups, "threads": threads}
    rows = ScoredRows.of(fit, frame, response=response, alone=True, seed=seed, **asked)
    if rows.lead.new_group is None or not rows.positions.size:
        return rows, {}
    terms, seen = rows.terms(), {}
    factors = [rows.draws.groups[term.latent].factor for term in terms]
    for factor in (name for name in dict.fromkeys(factors) if name in fit.groups):
        codes = [term.codes for term, own in zip(terms, factors, strict=True) if own == factor]
        present = np.setdiff1d(codes, -1)
        seen[factor] = Seen(int((present < fit.groups[factor]).sum()), present.size)
    return averaged_over_new(rows, terms), seen


def scored_fields(
    encodings: Sequence[Encoding], rows: Forecasts, index: pd.Index, cutoff: float, level: float
) -> dict[str, Any]:
    """The fields of `Scored`, for the responses that are scored."""
    encoding = encodings[0]
    classes, confusion = encoding.response.categories or ("failure", "success"), None
    if rows.has_classes:
        counts = rows.confusion(cutoff)
        whole = (counts == counts.round()).all() and counts.max() < 2**53
        down, across = (pd.Index(classes, name=name) for name in ("observed", "predicted"))
        confusion = pd.DataFrame(counts.astype(np.int64) if whole else counts, down, across)
    response = encoding.plan.response
    is_transformed = not rows.has_classes and response is not None and response.head != NAME
    remarks = {
        f"Predictions and scores are on the scale of {encoding.response.name}, so they cannot be "
        "compared with those of a model for the response on another scale.": is_transformed,
        "Each row counts with its weight.": (rows.weights != 1).any(),
        "Every score counts single trials.": rows.has_classes
        and (rows.observed.sum(axis=1) != 1).any(),
        "AUC, Brier score and calibration are averaged over the cuts between classes, with being "
        "above the cut as the event.": len(classes) > 2 and rows.is_ordered,
        "AUC, Brier score and calibration are averaged over the classes, each against all the "
        "others.": len(classes) > 2 and not rows.is_ordered,
        "Censored rows enter the log score only, so RMSE and coverage describe a selected part of "
        "the rows.": np.isnan(rows.observed).any(),
        "Intervals for counts hold whole numbers, so they cover more than their level.": (
            encoding.family.response == "count" and not rows.has_classes
        ),
    }
    if rows.is_joint:
        names = joined(own.response.name for own in encodings)
        remarks = {f"{names} are scored jointly. For one's own scores, give response=.": True}
    return {
        "scores": overall_scores(rows, cutoff),
        "confusion": confusion,
        "pointwise": rows.table(classes, cutoff).set_axis(index[rows.positions]),
        "cutoff": cutoff,
        "level": level,
        "notes": tuple(text for text, applies in remarks.items() if applies),
    }


@one_blas_thread()
def evaluate(
    fit: Fit,
    test_data: Any,
    *,
    response: str | None = None,
    cutoff: float = 0.5,
    level: float = 0.95,
    groups: str = "fitted",
    seed: int | None = None,
    threads: int | None = None,
) -> Evaluation:
    """Score a fit's predictions, averaged over its posterior, on rows that have their response.

    Args:
        fit: A fit of a formula.
        test_data: Rows that were not fitted. They are prepared as the fitted ones were.
        response: The one to score, of several. None gives only their joint log score.
        cutoff: The probability above which an event is predicted.
        level: That of the prediction intervals whose coverage is counted.
        groups: As in `Fit.predict`.
        seed: None means that of the fit.
        threads: None means all cores. It never changes the result.
    """
    frame = as_frame(test_data)
    cutoff, level = fraction("cutoff", cutoff), fraction("level", level)
    rows, seen = held_out_rows(fit, frame, response, threads, groups, seed)
    if not rows.observations.weights.any():
        raise InputError(
            f"None of the {len(frame):,} test rows can be scored. A row needs its response and "
            "every predictor, and a weight above zero if the model has weights."
        )
    encodings = [own.encoding for own in rows.regressions.values()]
    content = scored_fields(encodings, forecast(rows, level), frame.index, cutoff, level)
    content["notes"] += (*convergence_caveat(fit), *filter(None, [rows.lead.caveat]))
    if fit.groups and groups != "fitted":
        content["notes"] += (f"With groups={groups!r}, no fitted group's own effects are used.",)
    return Evaluation(**content, groups=seen, dropped=len(frame) - rows.positions.size)
