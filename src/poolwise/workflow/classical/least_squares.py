"""Least squares for every group of a batch."""

import numpy as np
from scipy import special

from poolwise.model.model import Model
from poolwise.runtime.arrays import Floats
from poolwise.workflow.classical.batch import Batch, Solution

QUARTILES = {"min": 0.0, "q1": 0.25, "median": 0.5, "q3": 0.75, "max": 1.0}


def suits(model: Model) -> bool:
    """Whether the likelihood peaks at the least-squares fit."""
    own = model.responses[0]
    return own.family.is_normal and not (own.rows.se.any() or own.rows.censoring.any())


def least_squares(model: Model, batch: Batch) -> Solution:
    """Each group has a sigma of its own."""
    target, size = model.responses[0].family.start(batch.rows) - batch.offset, len(batch.columns)
    coordinates = batch.total(batch.columns * target).T
    residuals = target - batch.combine(coordinates)
    squares, counts = batch.total(residuals**2), batch.total(np.ones(target.size))
    df = np.maximum(counts - size, 0)
    variance = np.where(df > 0, squares / df, np.nan)
    level = int(model.predictors[0].fixed.has_intercept)
    explained = (coordinates[:, level:] ** 2).sum(axis=1)
    r_squared = explained / (explained + squares)
    f = explained / (size - level) / variance
    constant = model.responses[0].family.constant(batch.rows)
    peak = batch.total(constant) - counts / 2 * (np.log(2 * np.pi * squares / counts) + 1)
    statistics = {
        "sigma": np.sqrt(variance),
        "r_squared": r_squared,
        "adjusted_r_squared": 1 - variance * (counts - level) / (explained + squares),
        "f": f,
        "f_df": np.full(df.size, float(size - level)),
        "f_p": special.fdtrc(size - level, df, f),
        "log_likelihood": np.where(df > 0, peak, np.nan),
        **_quartiles(batch, residuals),
    }
    held_out = _held_out(batch, residuals, squares, df) + constant[batch.units.rows]
    return Solution(coordinates, variance[:, None, None] * np.eye(size), df, held_out, statistics)


def _quartiles(batch: Batch, residuals: Floats) -> dict[str, Floats]:
    groups = np.repeat(np.arange(batch.sizes.size), batch.sizes)
    ascending = residuals[np.lexsort((residuals, groups))]
    found = {}
    for name, chance in QUARTILES.items():
        place = batch.starts + chance * (batch.sizes - 1)
        found[f"residual_{name}"] = np.interp(place, np.arange(residuals.size), ascending)
    return found


def _held_out(batch: Batch, residuals: Floats, squares: Floats, df: Floats) -> Floats:
    """The Student-t density behind the usual prediction interval, from the group's other units."""
    rows, weights = batch.units.rows, batch.units.weights
    squares, leverage = batch.spread(squares)[rows], (batch.columns**2).sum(axis=0)[rows]
    slack, df = 1 - weights * leverage, batch.spread(df)[rows] - weights
    errors = residuals[rows] / slack
    others = squares - weights * slack * errors**2
    width = others * (1 + leverage / slack)  # df times the squared scale
    density = -special.betaln(df / 2, 0.5) - np.log(width) / 2
    density -= (df + 1) / 2 * np.log1p(errors**2 / width)
    return np.where((slack > 1e-9) & (df > 0) & (others > 1e-12 * squares), density, np.nan)
