"""bs(x) and ns(x): B-splines and natural splines with no penalty, equal to R's."""

from typing import Any

import numpy as np

from poolwise.formula.evaluation.bases.kind import Learnt, Sample
from poolwise.formula.evaluation.bases.radial import MOST_KNOTS
from poolwise.formula.evaluation.statistics import quantiles
from poolwise.formula.syntax.nodes import Node, listed
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, whole_number

_HIGHEST_DEGREE = 10


def _numbers(node: Node, option: str, default: tuple[float, ...]) -> Floats:
    values = listed(node.options.get(option, default))
    if not all(isinstance(value, float) for value in values):
        raise InputError(f"In {node.text}, {option} must list numbers, as in c(10, 20).")
    return np.sort(values)


def _quantile_knots(sample: Sample, count: int, ends: Floats) -> Floats:
    """Any that fall on an end move an eighth of the way to the next knot."""
    x = sample.points[0]
    inside = (x >= ends[0]) & (x <= ends[1]) & (sample.frequencies > 0)
    if not inside.any():
        raise InputError(f"No value lies between the boundary knots of {sample.node.text}.")
    shares = np.arange(1, count + 1) / (count + 1)
    knots = quantiles(x[inside], sample.frequencies[inside], shares)
    for end in ends:
        if (others := knots[knots != end]).size:
            knots[knots == end] += (others[np.abs(others - end).argmin()] - end) / 8
    return knots


def learn_knots(sample: Sample) -> Learnt:
    """The degree, and all the knots in order, with each end once."""
    node, distinct = sample.node, sample.distinct(0, 2)
    degree = node.options.get("degree", 3)
    degree = whole_number(f"The degree of {node.text}", degree, 1, _HIGHEST_DEGREE)
    ends = _numbers(node, "Boundary.knots", (float(distinct[0]), float(distinct[-1])))
    if ends.size != 2 or ends[0] == ends[1]:
        raise InputError(f"In {node.text}, Boundary.knots must be two different numbers.")
    knots = _numbers(node, "knots", ())
    if "df" in node.options and not knots.size:
        least = (1 if node.head == "ns" else degree) + node.flag("intercept")
        size = whole_number(f"df in {node.text}", node.options["df"], least, MOST_KNOTS)
        knots = _quantile_knots(sample, size - least, ends)
    if not ((ends[0] < knots) & (knots < ends[1])).all():
        raise InputError(
            f"The knots of {node.text} must lie between {ends[0]:g} and {ends[1]:g}, and not at "
            "either. List some with knots=c(...), or ask for fewer."
        )
    return {"degree": degree, "knots": [float(ends[0]), *knots.tolist(), float(ends[1])]}


def b_splines(node: Node, x: Floats, learnt: Learnt) -> Floats:
    """(column, row). Past the ends, bs() goes on as a polynomial and ns() as a line."""
    from scipy.interpolate import BSpline  # slow to import, and seldom needed

    degree, knots = learnt["degree"], np.array(learnt["knots"])
    padded, ends = np.pad(knots, degree, "edge"), knots[[0, -1]]
    weights: Any = np.eye(padded.size - degree - 1)[:, not node.flag("intercept") :]
    if node.head == "bs":
        return np.asarray(BSpline(padded, weights, degree)(x).T)
    bends = BSpline(padded, weights, degree)(ends, 2)
    natural = BSpline(padded, weights @ np.linalg.qr(bends.T, mode="complete").Q[:, 2:], degree)
    inside = x.clip(*ends)
    return np.asarray(natural(inside).T + (x - inside) * natural(inside, 1).T)
