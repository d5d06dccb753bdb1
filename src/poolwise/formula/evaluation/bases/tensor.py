"""t2(x, z): products of two splines' columns (Wood, Scheipl and Faraway 2013).

Each margin has straight and bent columns. Straight times straight has no penalty, and each of the
three other products has an sd of its own.
"""

from dataclasses import replace
from itertools import accumulate

import numpy as np

from poolwise.formula.evaluation.bases.cubic import CUBIC
from poolwise.formula.evaluation.bases.cyclic import CYCLIC
from poolwise.formula.evaluation.bases.kind import Basis, Kind, Learnt, Sample, axes_of, per_axis
from poolwise.formula.syntax.nodes import Node
from poolwise.model.predictor import Smooth
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError

_DEFAULT_KNOTS = 5
_MARGINS = {code: kind for kind in (CUBIC, CYCLIC) for code in kind.codes}


def _margins(node: Node) -> list[Kind]:
    return [_MARGINS[code] for code in per_axis(node, "bs", "cr")]


def _learn(sample: Sample) -> Learnt:
    node, margins = sample.node, []
    if "period" in node.options and CYCLIC not in _margins(node):
        raise InputError(f'In {node.text}, period needs a cyclic margin: bs=c("cc", "cr").')
    sizes, periods = per_axis(node, "k", _DEFAULT_KNOTS), per_axis(node, "period", None)
    for axis, kind in enumerate(_margins(node)):
        options = {"k": sizes[axis]} | ({} if periods[axis] is None else {"period": periods[axis]})
        own = replace(node, operands=(node.operands[axis],), options=options)
        margins.append(kind.learn(sample._replace(node=own, points=sample.points[[axis]])))
    means = np.average(sample.points, axis=1, weights=sample.frequencies)
    sds = np.sqrt(np.cov(sample.points, aweights=sample.frequencies, bias=True).diagonal())
    box = {end: [own[end] for own in margins] for end in ("low", "width")}
    return box | {"margins": margins, "means": means.tolist(), "sds": sds.tolist()}


def _products(left: Floats, right: Floats) -> Floats:
    return (left[:, None] * right).reshape(len(left) * len(right), left.shape[1])


def _basis(node: Node, points: Floats, learnt: Learnt) -> Basis:
    names, centred = [axis.text for axis in axes_of(node)], (points.T - learnt["means"]).T
    lines, straight, bent = {}, [], []
    for axis, kind in enumerate(_margins(node)):
        margin = kind.basis(node, points[[axis]], learnt["margins"][axis])
        plain = [np.ones(points.shape[1])]
        if margin.lines:
            lines[f"[linear {names[axis]}]"] = points[axis]
            plain.append(centred[axis] / learnt["sds"][axis])
        straight.append(np.array(plain) / np.sqrt(len(plain)))
        bent.append(margin.penalised)
    if len(lines) == 2:
        lines[f"[linear {':'.join(names)}]"] = centred[0] * centred[1]
    blocks = [_products(bent[0], straight[1]), _products(straight[0], bent[1]), _products(*bent)]
    smooths = (
        Smooth(f"[{name}]", tuple(range(end - len(block), end)))
        for name, block, end in zip(
            [*names, ":".join(names)], blocks, accumulate(map(len, blocks)), strict=True
        )
    )
    return Basis(lines, np.vstack(blocks), tuple(smooths))


TENSOR = Kind(
    "a penalised tensor product of cubic splines",
    "t2",
    (2,),
    tuple(_MARGINS),
    ("period",),
    _learn,
    _basis,
)
