"""Predictions as users get them: a table of intervals, or the draws."""

import math
import warnings

import numpy as np
import pandas as pd

from poolwise.posterior.estimates import central_chances, rests_on_one_draw
from poolwise.posterior.prediction.predictive import Predictive
from poolwise.posterior.prediction.quantiles import summarise_rows
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import FitWarning, InputError

MOST_VALUES = 500_000_000
_STATISTICS = ["mean", "median", "lower", "upper"]


def _warn(predictive: Predictive) -> None:
    if predictive.caveat and not predictive.request.response:  # scores give their own account
        warnings.warn(predictive.caveat, FitWarning, stacklevel=4)


def _warn_of_gaps(predictive: Predictive, values: Floats) -> None:
    """`values` is (..., row of the table)."""
    if predictive.no_mean and np.isnan(values[..., predictive.positions]).any():
        warnings.warn(predictive.no_mean, FitWarning, stacklevel=4)


def prediction_table(predictive: Predictive, kind: str, level: float) -> pd.DataFrame:
    """A row for each row of the table, empty where it cannot be predicted."""
    _warn(predictive)
    chances, categories = central_chances(level), predictive.categories
    by_category = kind == "mean" and bool(categories)
    if categories and not (by_category or predictive.is_ordered):
        raise InputError(
            "Categories with no order have no median or interval. Use kind='mean' for the chance "
            "of each, or predict_draws(kind='outcome') for simulated categories."
        )
    found = np.full((len(predictive.index), 4 * (len(categories) if by_category else 1)), np.nan)
    distinct, places = predictive.distinct()

    def summarise(span: slice) -> Floats:
        if by_category:
            chance = distinct.probabilities(span)
            rows = summarise_rows(chance.reshape(len(chance), -1).T, chances)
            return rows.reshape(-1, len(categories), 4).swapaxes(1, 2).reshape(-1, found.shape[1])
        if kind == "mean":
            rows = summarise_rows(distinct.mean(span).T, chances)
        else:
            mean, outcomes = distinct.marginal_outcome(span)
            rows = summarise_rows(outcomes.T, chances, whole=predictive.discrete)
            rows[:, 0] = mean
        # Only a mean well above its median calls for a second look at the draws.
        if not categories and np.any(
            (rows[:, 0] > np.fmax(1.3 * rows[:, 1], 1)) & (rows[:, 2] >= 0)
        ):
            rows[rests_on_one_draw(distinct.mean(span)), 0] = np.nan
        return rows

    if predictive.positions.size:
        found[predictive.positions] = np.concatenate(distinct.map(summarise))[places]
    _warn_of_gaps(predictive, found[:, 1])
    columns = pd.MultiIndex.from_product([_STATISTICS, categories]) if by_category else _STATISTICS
    table = pd.DataFrame(found, index=predictive.index, columns=columns)
    if categories and not by_category:
        for name in _STATISTICS[1:]:
            codes = table[name].fillna(0).to_numpy(np.intp) - 1
            table[name] = pd.Categorical.from_codes(codes, pd.Index(categories), ordered=True)
    if predictive.new_group is not None:
        marks = np.zeros(len(table), np.bool_)
        marks[predictive.positions] = predictive.new_group
        table[("new_group", "") if by_category else "new_group"] = marks
    table.attrs["quantity"] = predictive.mean_is if kind == "mean" else predictive.outcome_is
    return table


def prediction_draws(predictive: Predictive, kind: str) -> Floats:
    """(draw, row), or (draw, row, category); NaN for a row that cannot be predicted."""
    _warn(predictive)
    shape = [predictive.draw_count, len(predictive.index)]
    make = predictive.mean if kind == "mean" else predictive.outcome
    if kind == "mean" and predictive.categories:
        shape, make = [*shape, len(predictive.categories)], predictive.probabilities
    if math.prod(shape) > MOST_VALUES:
        raise InputError(
            f"{shape[0]:,} draws of {shape[1]:,} rows would take {8e-9 * math.prod(shape):.1f} GB. "
            "Ask for fewer with draws=, pass fewer rows, or use predict(), which keeps no draws."
        )
    draws = predictive.gather(make, *shape[2:])
    _warn_of_gaps(predictive, draws)
    return draws
