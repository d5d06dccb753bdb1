"""Pieces that several families' records have in common."""

from collections.abc import Iterator

import numpy as np

from poolwise.model.family import FamilyParameter, Rule
from poolwise.model.observations import OBSERVED, Observations
from poolwise.model.priors import LogNormal
from poolwise.runtime.arrays import Floats

# 95% of this prior lies between 0.02 and 2,600, and its tails yield to data far beyond.
SHAPE = FamilyParameter("shape", LogNormal(2, 3), start=5.0)

# Draws that round to zero are moved here, since a positive response cannot be zero.
LEAST_POSITIVE = 1e-300


def positive_rules(rows: Observations) -> Iterator[Rule]:
    """What the families of positive amounts demand."""
    yield Rule(rows.y <= 0, "a response above zero")


def category_rules(rows: Observations) -> Iterator[Rule]:
    """What the families of categories demand."""
    yield Rule((rows.y < 0) | (rows.y != np.round(rows.y)), "categories numbered 0, 1, 2 and so on")


def where_observed(rows: Observations, constant: Floats) -> Floats:
    """A family's constant. A censored row's probability needs none."""
    return np.where(rows.censoring == OBSERVED, constant, 0.0)


def log_scale_constant(rows: Observations) -> Floats:
    """What turns a density of log y into one of y."""
    return where_observed(rows, -np.log(rows.y))
