"""Noise that grows with the mean. These are curves for log sigma, whose input is fitted()."""

import math

import numpy as np

from poolwise.model.curves.curve import Hint, NamedCurve, log
from poolwise.model.expressions.graph import Expression
from poolwise.model.links import LOG
from poolwise.runtime.arrays import Floats

FITTED = "fitted"


def _combined(mean: Expression, additive: Expression, relative: Expression) -> Expression:
    return log(additive * additive + (relative * mean) * (relative * mean)) * 0.5


def _hints(log_sigma: Floats, mean: Floats) -> tuple[Hint, ...]:
    sigma = math.exp(np.median(log_sigma))
    return Hint.about(sigma / 2), Hint.about(sigma / (np.abs(mean).mean() or 1))


CURVES = {
    "proportional": NamedCurve(
        (FITTED,),
        {"relative": LOG},
        lambda mean, relative: log(relative) + log(mean * mean) * 0.5,
        lambda log_sigma, mean: _hints(log_sigma, mean)[1:],
        "a residual sd of relative * abs(mean)",
    ),
    "combined": NamedCurve(
        (FITTED,),
        {"additive": LOG, "relative": LOG},
        _combined,
        _hints,
        "a residual sd of sqrt(additive^2 + (relative * mean)^2)",
    ),
}
