"""Penalised curves as terms: which kind a term is, its names, and its copies under `by`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from poolwise.data.columns import Labels
from poolwise.formula.evaluation.bases.cubic import CUBIC
from poolwise.formula.evaluation.bases.cyclic import CYCLIC
from poolwise.formula.evaluation.bases.kind import LARGEST, Basis, Kind, Learnt, Sample, axes_of
from poolwise.formula.evaluation.bases.process import PROCESS
from poolwise.formula.evaluation.bases.tensor import TENSOR
from poolwise.formula.evaluation.bases.thin_plate import THIN_PLATE
from poolwise.formula.evaluation.evaluate import Value
from poolwise.formula.syntax.nodes import Node, listed
from poolwise.formula.syntax.plan import plain_name
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing

KINDS = (CUBIC, CYCLIC, THIN_PLATE, TENSOR, PROCESS)


def curve_kind(node: Node) -> Kind:
    """What a call of s(), t2() or gp() asks for."""
    axes = axes_of(node)
    if len(set(axes)) < len(axes):
        raise InputError(f"{node.text} needs two different variables.")
    kinds = [kind for kind in KINDS if kind.function == node.head and len(axes) in kind.axes]
    for kind in kinds:
        if set(listed(node.options.get("bs", ()))) <= set(kind.codes):
            for option in node.options.keys() - {"k", "bs", "by", *kind.options}:
                raise InputError(f"{node.text} is {kind.description}, which takes no {option}.")
            return kind
    codes = listing([code for kind in kinds for code in kind.codes])
    raise InputError(
        f"In {node.text}, bs must be among {codes}. For a surface with a cyclic variable, write "
        't2(x, z, bs=c("cc", "cr")); for group effects, (1 | group); for a process, gp(x).'
    )


def learn_curve(sample: Sample, by: Value | None) -> Learnt:
    """Every copy has the same basis, learnt from all the rows."""
    node, kind = sample.node, curve_kind(sample.node)
    learnt = kind.learn(sample)
    if by is None:
        return learnt
    lines = kind.basis(node, sample.points, learnt).lines.values()
    learnt["centres"] = [float(np.average(x, weights=sample.frequencies)) for x in lines]
    if isinstance(by, Labels):
        return learnt | {"levels": list(by.levels)}
    size = float(np.sqrt(np.average(by**2, weights=sample.frequencies)))
    if not 1 / LARGEST < size < LARGEST:
        raise InputError(f"In {node.text}, by is zero in every row, or too large or small.")
    return learnt | {"size": size}


class Copy(NamedTuple):
    """One curve of a term: its only one, or that of one level."""

    node: Node
    learnt: Learnt
    name: str  # "s(x):arm[Drug]", which leaves out the options
    level: int | None = None

    def basis(self, points: Floats, multiplier: Any = None) -> Basis:
        """Under full names. `multiplier` is what `by` makes of each row, if the term has one."""
        kind = curve_kind(self.node)
        lines, penalised, smooths = kind.basis(self.node, points, self.learnt)
        if multiplier is not None:
            centred = zip(lines.items(), self.learnt["centres"], strict=True)
            lines = {name: (x - centre) * multiplier for (name, x), centre in centred}
            if self.level is None and kind.is_centred:
                lines = {"[constant]": np.ones(points.shape[1]) * multiplier} | lines
            penalised *= multiplier / self.learnt.get("size", 1.0)
        return Basis(
            {self.name + name: x for name, x in lines.items()},
            penalised,
            tuple(replace(own, name=self.name + own.name) for own in smooths),
        )


def copies(node: Node, learnt: Learnt) -> list[Copy]:
    """Those of a term."""
    name = f"{node.head}({','.join(axis.text for axis in axes_of(node))})"
    if "by" in node.options:
        name += f":{plain_name(node.operands[-1])}"
    if "levels" not in learnt:
        return [Copy(node, learnt, name)]
    return [Copy(node, learnt, f"{name}[{x}]", at) for at, x in enumerate(learnt["levels"])]


def fitted_copies(node: Node, facts: dict[str, dict[str, Any]]) -> list[Copy]:
    """Those of a term, from all that its formula learnt."""
    return copies(node, facts[curve_kind(node).topic][node.key])


def curve_basis(node: Node, points: Floats, by: Value | None, learnt: Learnt) -> Basis:
    """All of a term's copies, side by side."""

    def each() -> Iterator[Basis]:
        for copy in copies(node, learnt):
            if not isinstance(by, Labels):
                yield copy.basis(points, by)
                continue
            own = by.codes == copy.level
            lines, some, smooths = copy.basis(points[:, own], 1.0)
            columns = np.zeros((len(lines) + len(some), own.size))
            columns[:, own] = np.vstack([*lines.values(), some])
            yield Basis(dict(zip(lines, columns, strict=False)), columns[len(lines) :], smooths)

    bases = list(each())
    smooths = (
        replace(own, columns=tuple(at * len(basis.penalised) + x for x in own.columns))
        for at, basis in enumerate(bases)
        for own in basis.smooths
    )
    return Basis(
        {name: x for basis in bases for name, x in basis.lines.items()},
        np.vstack([basis.penalised for basis in bases]),
        tuple(smooths),
    )
