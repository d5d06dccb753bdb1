"""What a ratio of means is, given how the formula writes the response."""

import math
from typing import NamedTuple

from poolwise.formula import Encoding
from poolwise.formula.syntax.nodes import ELEMENTWISE, Node

_BASES = {"log": math.e, "log2": 2.0, "log10": 10.0}
_KEEP_THE_SCALE = {"abs", "sign", "floor", "ceiling", "round"}
_TRANSFORMS = {*ELEMENTWISE, "^", "scale", "center"} - _KEEP_THE_SCALE


class Ratios(NamedTuple):
    """For a response as it was measured, all the fields are empty."""

    base: float | None = None  # of the logarithm that the response is
    of: str = ""  # what that logarithm is of: "geometric mean of y"
    refusal: str = ""
    called: str = "ratio"


def ratios_of(encoding: Encoding) -> Ratios:
    """Logarithms give a ratio of geometric means. Other transforms give none."""
    response = encoding.plan.response
    if not (response and encoding.family.response == "continuous" and _is_transformed(response)):
        return Ratios()
    node = _bare(response)
    if node.head in _BASES:
        inner = _bare(node.operands[0])
        if not (_is_transformed(inner) or any(map(_is_shift, inner.walk()))):
            return Ratios(node.number("base", _BASES[node.head]), f"geometric mean of {inner.text}")
    return Ratios(
        refusal=f"A ratio of the means of {response.text} is no ratio of {response.columns[0]}, "
        "and does not turn into one. Use a difference, or fit a plain logarithm or a family with "
        "a log link."
    )


def _bare(node: Node) -> Node:
    while node.head in ("I", "as.numeric"):
        node = node.operands[0]
    return node


def _is_shift(node: Node) -> bool:
    """After log(y + 1), a ratio would depend on the unit of y."""
    return node.head == "+" and bool(node.columns) and not all(x.columns for x in node.operands)


def _is_transformed(whole: Node) -> bool:
    """A change of unit is no transform, nor is a sum or quotient of columns."""
    return any(
        node.head in _TRANSFORMS or (node.head == "/" and not node.operands[0].columns)
        for node in whole.walk()
        if node.columns
    )
