"""s(x, bs="cc"): a cubic spline whose ends meet, with the same slope and curvature."""

import numpy as np

from poolwise.data.columns import label_of
from poolwise.formula.evaluation.bases import radial
from poolwise.formula.evaluation.bases.kind import Basis, Kind, Learnt, Sample
from poolwise.formula.syntax.nodes import Node
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError

_COARSE = 60  # values; with no more, one step is a noticeable part of the cycle
_STEPS = 2**24  # in a cycle: phases that differ only by rounding are one


def _functions(u: Floats, knots: Floats) -> Floats:
    """1, and minus Bernoulli's quartic in each distance. Their quartic terms cancel in a sum."""
    gaps = (u - knots[:, None]) % 1
    return np.vstack([np.ones(u.size), 1 / 30 - (gaps * (1 - gaps)) ** 2])


def _learn(sample: Sample) -> Learnt:
    node, distinct = sample.node, sample.distinct(0, 3)
    size = sample.size(radial.DEFAULT_KNOTS, 4, radial.MOST_KNOTS)
    low, period = float(distinct[0]), node.number("period", float(np.ptp(distinct)))
    if period <= 0:
        raise InputError(f"In {node.text}, period must be above zero.")
    if "period" not in node.options and distinct.size <= _COARSE:
        sample.notes.append(
            f"{node.text} takes {label_of(distinct[0])} and {label_of(distinct[-1])} for the same "
            "point of the cycle. If they are not, give its length, as in period=12 for months."
        )
    phases = np.unique(np.round((distinct - low) / period * _STEPS) % _STEPS) / _STEPS
    if phases.size < 3:
        raise InputError(f"{node.text} needs values at three or more points of its cycle.")
    knots = radial.spread_knots(np.append(phases, 1), min(size, phases.size + 1))[:-1]
    u = (sample.points[0] - low) / period
    weights = radial.learn_weights(_functions, u, knots, sample.frequencies, size)
    return {"low": low, "width": period, "knots": knots.tolist(), "weights": weights}


def _basis(_: Node, points: Floats, learnt: Learnt) -> Basis:
    u = (points[0] - learnt["low"]) / learnt["width"]
    return Basis.with_one_sd({}, radial.combine(_functions, u, learnt))


CYCLIC = Kind("a penalised cyclic cubic spline", "s", (1,), ("cc",), ("period",), _learn, _basis)
