"""Predictions beside the responses that came, and the scores that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from poolwise.diagnostics.classification import area_under_curve, calibration
from poolwise.posterior.prediction.tables import prediction_table
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.workflow.scoring.new_groups import log_scores
from poolwise.workflow.scoring.scored_rows import ScoredRows
from poolwise.workflow.scoring.units import has_single_trials, is_bounded, single_units


@dataclass(frozen=True)
class Forecasts:
    """Every array starts with an axis of rows."""

    positions: Ints  # in the table
    weights: Floats
    log_score: Floats  # the log predictive density of an observation; the mean over any trials
    new_group: Bools
    # For classes, (row, class): how many trials fell in each, and its probability. For amounts,
    # the response (NaN if it is censored), and (row, 3): the mean and an interval's limits.
    # Responses that are scored jointly have neither: both are (row, 0).
    observed: Floats
    predicted: Floats
    is_ordered: bool = True  # the classes

    @property
    def is_joint(self) -> bool:
        """Whether there is only the log score."""
        return not self.predicted.shape[1]

    @property
    def has_classes(self) -> bool:
        """Whether the response is binary, binomial, ordinal or categorical."""
        return self.observed.ndim == 2 and not self.is_joint

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> tuple[Self, Ints]:
        """The rows of all the parts in the order of their positions, and that order."""
        names = [own.name for own in fields(cls)[:-1]]
        arrays = {x: np.concatenate([getattr(part, x) for part in parts]) for x in names}
        order = np.argsort(arrays["positions"], kind="stable")
        ordered: Any = {name: own[order] for name, own in arrays.items()}
        return replace(parts[0], **ordered), order

    def events(self, by_class: Floats) -> Floats:
        """(row, event): being above each cut, or being in each of several unordered classes."""
        if not self.is_ordered and by_class.shape[1] > 2:
            return by_class
        return np.cumsum(by_class[:, :0:-1], axis=1)[:, ::-1]

    def called(self, cutoff: float) -> Ints:
        """The class that is predicted: of two, by the cut-off; of more, the most probable."""
        if self.predicted.shape[1] == 2:
            return (self.predicted[:, 1] > cutoff).astype(np.intp)
        return np.asarray(self.predicted.argmax(axis=1))

    def confusion(self, cutoff: float) -> Floats:
        """(observed class, predicted class), in weighted trials."""
        called, size = self.called(cutoff), self.observed.shape[1]
        return np.array([np.bincount(called, self.weights * own, size) for own in self.observed.T])

    def table(self, classes: Sequence[str], cutoff: float) -> pd.DataFrame:
        """A row for each row."""
        columns: dict[str, object]
        if self.is_joint:
            columns = {}
        elif not self.has_classes:
            names = ("predicted", "lower", "upper")
            columns = {"observed": self.observed, **dict(zip(names, self.predicted.T, strict=True))}
        elif len(classes) == 2:
            columns = {"observed": self.observed[:, 1], "trials": self.observed.sum(axis=1)}
            columns["predicted"] = self.predicted[:, 1]
        else:
            seen = np.where(self.observed.any(axis=1), self.observed.argmax(axis=1), -1)
            codes = {"observed": seen, "predicted": self.called(cutoff)}
            levels = pd.Index(classes)
            columns = {
                k: pd.Categorical.from_codes(v, levels, self.is_ordered) for k, v in codes.items()
            }
        return pd.DataFrame(columns | {"log_score": self.log_score, "new_group": self.new_group})


def forecast(scored: ScoredRows, level: float) -> Forecasts:
    """Average over the draws, and so over the effects of any group that is new."""
    rows, known = scored.lead, scored.observations
    if scored.is_joint:
        observed = predicted = np.empty((known.y.size, 0))
    elif rows.categories:
        observed = np.eye(len(rows.categories))[known.y.astype(np.intp)]
        observed[known.censoring != 0] = 0  # its class is not known
        predicted = np.concatenate(rows.map(lambda span: rows.probabilities(span).mean(axis=0)))
    elif has_single_trials(scored.encoding) and not is_bounded(known):
        chance = np.concatenate(rows.map(lambda span: rows.mean(span).mean(axis=0)))
        observed = np.column_stack([known.trials - known.y, known.y])
        predicted = np.column_stack([1 - chance, chance])
    else:
        observed = np.where(known.censoring == 0, known.y, np.nan)
        table = prediction_table(rows, "outcome", level)
        predicted = table[["mean", "lower", "upper"]].to_numpy()[rows.positions]
    news = (own.new_group for own in scored.responses.values() if own.new_group is not None)
    new = np.any([np.zeros(known.y.size, np.bool_), *news], axis=0)
    each = _per_observation(scored)
    return Forecasts(rows.positions, known.weights, each, new, observed, predicted, rows.is_ordered)


def _per_observation(rows: ScoredRows) -> Floats:
    """Each row's mean log score, with its trials predicted one at a time where they can be."""
    known = rows.observations
    units = single_units(
        known._replace(weights=np.ones(known.y.size)), trials=rows.has_single_trials
    )
    scores = log_scores(rows.of_units(units)) if units.rows.size else np.zeros(0)
    return units.by_row(scores, known.y.size) / np.maximum(
        units.totals(units.counts, known.y.size), 1
    )


def _losses(rows: Forecasts, cutoff: float) -> dict[str, tuple[Floats, Floats]]:
    """Scores that are averages: each row's total, and the number of cases that it is over."""
    found, trials = {}, np.ones(rows.weights.size)
    if rows.has_classes:
        trials = rows.observed.sum(axis=1)
        events, chances = rows.events(rows.observed), rows.events(rows.predicted)
        right = rows.observed[np.arange(trials.size), rows.called(cutoff)]
        squares = events * (1 - chances) ** 2 + (trials[:, None] - events) * chances**2
        found = {"accuracy": (right, trials), "brier": (squares.mean(axis=1), trials)}
    elif not rows.is_joint:
        y, (mean, lower, upper) = rows.observed, rows.predicted.T
        exact, inside = 1.0 * ~np.isnan(y), 1.0 * ((lower <= y) & (y <= upper))
        found = {"rmse": ((y - mean) ** 2, exact), "coverage": (inside, exact)}
    scored = np.maximum(trials, rows.log_score != 0)  # a censored row is in no class
    return found | {"log_score": (rows.log_score * scored, scored)}


def average_scores(rows: Forecasts, cutoff: float, groups: Ints, count: int) -> dict[str, Floats]:
    """For each of so many groups; NaN for one that has nothing to score."""
    found = {}
    with np.errstate(invalid="ignore", over="ignore"):
        for name, (totals, cases) in _losses(rows, cutoff).items():
            counted = rows.weights * cases
            sums = np.bincount(groups, np.where(counted > 0, rows.weights * totals, 0), count)
            means = sums / np.bincount(groups, counted, count)
            found[name] = np.sqrt(means) if name == "rmse" else means
    return found


def overall_scores(rows: Forecasts, cutoff: float) -> dict[str, float]:
    """All that suit the response. With several classes, some are averaged over the `events`."""
    together = average_scores(rows, cutoff, np.zeros(rows.weights.size, np.intp), 1)
    found = {name: float(values[0]) for name, values in together.items()}
    if not rows.has_classes:
        return found
    leading = {"accuracy": found["accuracy"]}
    counts = rows.observed * rows.weights[:, None]
    if counts.shape[1] == 2:
        with np.errstate(invalid="ignore"):
            shares = rows.confusion(cutoff).diagonal() / counts.sum(axis=0)
        leading |= {"sensitivity": float(shares[1]), "specificity": float(shares[0])}
    events = rows.events(counts).T
    others = np.maximum(counts.sum(axis=1) - events, 0)
    cuts = zip(rows.events(rows.predicted).T, events, others, strict=True)
    each = pd.DataFrame([(area_under_curve(*cut), *calibration(*cut)) for cut in cuts])
    auc, intercept, slope = map(float, each.mean())
    fitted = {"calibration_intercept": intercept, "calibration_slope": slope}
    return leading | {"auc": auc} | found | fitted
