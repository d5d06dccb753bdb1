"""Plots. Each returns a Matplotlib figure, which a notebook shows and `savefig` saves."""

from poolwise.display.plot.answers import answer
from poolwise.display.plot.chains import autocorrelation, trace
from poolwise.display.plot.checks import predictive_check, residuals
from poolwise.display.plot.curves import fitted, fitted_groups
from poolwise.display.plot.estimates import covariance, densities, forest
from poolwise.display.plot.groups import group_effects
from poolwise.display.plot.outcomes import calibration
from poolwise.display.plot.poolings import pooling, shrinkage
from poolwise.display.plot.splines import smooth
from poolwise.display.plot.tables import correlations, pairs, paths

__all__ = [
    "answer",
    "autocorrelation",
    "calibration",
    "correlations",
    "covariance",
    "densities",
    "fitted",
    "fitted_groups",
    "forest",
    "group_effects",
    "pairs",
    "paths",
    "pooling",
    "predictive_check",
    "residuals",
    "shrinkage",
    "smooth",
    "trace",
]
