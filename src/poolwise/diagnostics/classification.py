"""How well probabilities rank and match events. A row has weighted counts of both outcomes."""

import math

import numpy as np

from poolwise.runtime.arrays import Floats

_MOST_STEPS = 100
_MOST_HALVINGS = 1100  # they bring any finite step to nothing


def area_under_curve(chance: Floats, events: Floats, others: Floats) -> float:
    """The probability that an event was given a higher chance than a non-event. Ties count half."""
    if not (events.any() and others.any()):
        return math.nan
    rank = np.unique(chance, return_inverse=True)[1]
    hits, misses = np.bincount(rank, events), np.bincount(rank, others)
    return float(hits @ (np.cumsum(misses) - misses / 2) / (hits.sum() * misses.sum()))


def calibration(chance: Floats, events: Floats, others: Floats) -> tuple[float, float]:
    """The intercept with the slope held at 1, and the slope, of a logistic fit on logit(chance).

    Each is NaN where it has no finite estimate.
    """
    if not (events.any() and others.any()):
        return math.nan, math.nan
    chance = chance.clip(1e-15, 1 - 1e-15)
    logit, ones = np.log(chance) - np.log1p(-chance), np.ones(chance.size)
    (intercept,) = _logistic(ones[None], logit, events, others)
    hit, missed = logit[events > 0], logit[others > 0]
    if min(hit.max() - missed.min(), missed.max() - hit.min()) < 1e-9:
        return intercept, math.nan
    return intercept, _logistic(np.array([ones, logit - logit.mean()]), 0 * ones, events, others)[1]


def _logistic(columns: Floats, offset: Floats, events: Floats, others: Floats) -> list[float]:
    """Maximum likelihood by Newton's method, halving any step that overshoots."""

    def loss(coefficients: Floats) -> float:
        eta = offset + coefficients @ columns
        return float((events + others) @ np.logaddexp(0, eta) - events @ eta)

    found = np.zeros(len(columns))
    for _ in range(_MOST_STEPS):
        eta = offset + found @ columns
        yes, no = np.exp(-np.logaddexp(0, [-eta, eta]))
        curvature = columns * ((events + others) * yes * no) @ columns.T
        step = np.linalg.lstsq(curvature, columns @ (events * no - others * yes))[0]
        if np.abs(step).max() < 1e-7 * (1 + np.abs(found).max()):
            return [float(value) for value in found + step]
        bound = loss(found) * (1 + 1e-12)
        for _ in range(_MOST_HALVINGS):
            if not loss(found + step) > bound:
                break
            step /= 2
        found += step
    return [math.nan] * len(columns)
