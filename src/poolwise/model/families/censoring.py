"""Censoring, for families in which eta shifts the distribution of y or of log y.

A kernel first treats every row as observed, with the whole of its log density f on the scale of
eta. For a censored row it then needs only one tail's probability over f.
"""

import math

from poolwise.jit.compile import step
from poolwise.model.family import DENSITY, LEAST_WEIGHT, SCORE, WEIGHT
from poolwise.runtime.arrays import Floats, Ints


@step
def rows_to_search(censoring: Ints, size: int) -> int:
    """`size` if any of that many rows is censored, and otherwise 0."""
    found = False
    for i in range(size):
        found |= censoring[i] != 0
    return size if found else 0


@step
def censor(out: Floats, i: int, side: int, tail: int, ratio: float) -> None:
    """Turn row i's density f into the probability P of `side`, LEFT or RIGHT.

    `ratio` is the probability of `tail`, best the smaller side, over f. With the hazard h = f / P,
    the score is side h, and the curvature is h (h - side s), where s is the uncensored score.
    """
    if side == tail:
        hazard = 1 / ratio
        out[DENSITY, i] += math.log(ratio)
    else:
        density = math.exp(out[DENSITY, i])
        hazard = density / (1 - density * ratio)
        out[DENSITY, i] = math.log1p(-density * ratio)
    curvature = hazard * (hazard - side * out[SCORE, i])
    out[SCORE, i] = side * hazard
    out[WEIGHT, i] = curvature if curvature > LEAST_WEIGHT else LEAST_WEIGHT
