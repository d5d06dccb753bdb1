"""s(x, z): a thin-plate spline, as a plane and the departure from it."""

import numpy as np

from poolwise.formula.evaluation.bases import radial
from poolwise.formula.evaluation.bases.kind import Basis, Kind, Learnt, Sample, axes_of
from poolwise.formula.syntax.nodes import Node
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError

_DEFAULT_SIZE, _MOST = 30, 300
_KNOTS_PER_COLUMN = 4
_OFFSET = 0.381966  # keeps round values off the edges of cells
_FINEST = 1024


def _functions(u: Floats, knots: Floats) -> Floats:
    """1, both coordinates, and r^2 log r^2 for the distance to each knot."""
    squares = (u[0] - knots[0, :, None]) ** 2 + (u[1] - knots[1, :, None]) ** 2
    return np.vstack([np.ones(u.shape[1]), u, squares * np.log(squares + 1e-300)])


def _knots(u: Floats, frequencies: Floats, wanted: int) -> Floats:
    """The points' mean in each cell of the coarsest grid that has enough cells with points."""
    across = np.sqrt(wanted) / 2
    while True:
        column, row = (u / u.max() * across + _OFFSET).astype(np.intp)
        cells = column * (int(across) + 2) + row
        totals = np.bincount(cells, frequencies)
        if np.count_nonzero(totals) >= wanted or across > _FINEST:
            sums = np.array([np.bincount(cells, frequencies * own) for own in u])
            return np.asarray(sums[:, totals > 0] / totals[totals > 0])
        across *= 1.2


def _scaled(points: Floats, learnt: Learnt) -> Floats:
    return np.asarray(((points.T - learnt["low"]) / learnt["unit"]).T)


def _learn(sample: Sample) -> Learnt:
    size, learnt = sample.size(_DEFAULT_SIZE, 4, _MOST), sample.box(2)
    counted = sample.frequencies > 0
    points, frequencies = sample.points[:, counted], sample.frequencies[counted]
    covariance = np.cov(points, aweights=frequencies, bias=True)
    sds = np.sqrt(covariance.diagonal())
    learnt["unit"] = [float(sds.max())] * 2 if sample.node.flag("iso") else sds.tolist()
    u = _scaled(points, learnt)
    knots = _knots(u, frequencies, _KNOTS_PER_COLUMN * max(size, _DEFAULT_SIZE))
    if knots.shape[1] < 4 or abs(covariance[0, 1]) > (1 - 1e-9) * sds.prod():
        raise InputError(
            f"{sample.node.text} needs four or more different points, not all on one line. "
            "Use a curve of one variable."
        )
    weights = radial.learn_weights(_functions, u, knots, frequencies, size - 3)
    return learnt | {"knots": knots.tolist(), "weights": weights}


def _basis(node: Node, points: Floats, learnt: Learnt) -> Basis:
    lines = {f"[linear {axis.text}]": x for axis, x in zip(axes_of(node), points, strict=True)}
    return Basis.with_one_sd(lines, radial.combine(_functions, _scaled(points, learnt), learnt))


THIN_PLATE = Kind("a penalised thin-plate spline", "s", (2,), ("tp",), ("iso",), _learn, _basis)
