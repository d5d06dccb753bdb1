"""s(x): a natural cubic spline, as a straight line and the departure from it."""

import numpy as np

from poolwise.formula.evaluation.bases import radial
from poolwise.formula.evaluation.bases.kind import Basis, Kind, Learnt, Sample
from poolwise.formula.syntax.nodes import Node
from poolwise.runtime.arrays import Floats


def _functions(u: Floats, knots: Floats) -> Floats:
    """1, u and each |u - knot|^3, which goes on along its tangent outside [0, 1]."""
    inside = np.clip(u, 0, 1)
    gaps = inside - knots[:, None]
    return np.vstack([np.ones(u.size), u, np.abs(gaps) * gaps * (gaps + 3 * (u - inside))])


def _learn(sample: Sample) -> Learnt:
    size, distinct = sample.size(radial.DEFAULT_KNOTS, 3, radial.MOST_KNOTS), sample.distinct(0, 3)
    low, width = float(distinct[0]), float(np.ptp(distinct))
    knots = radial.spread_knots((distinct - low) / width, min(size, distinct.size))
    u = (sample.points[0] - low) / width
    weights = radial.learn_weights(_functions, u, knots, sample.frequencies, size)
    return {"low": low, "width": width, "knots": knots.tolist(), "weights": weights}


def _basis(_: Node, points: Floats, learnt: Learnt) -> Basis:
    u = (points[0] - learnt["low"]) / learnt["width"]
    return Basis.with_one_sd({"[linear]": points[0]}, radial.combine(_functions, u, learnt))


# In one dimension, a thin-plate spline is this curve too.
CUBIC = Kind("a penalised natural cubic spline", "s", (1,), ("tp", "cr"), (), _learn, _basis)
