"""The two sides of one formula."""

from collections.abc import Iterator
from dataclasses import replace

from poolwise.data.columns import label_of
from poolwise.formula.syntax.nodes import (
    ADDITIONS,
    CONSTANT,
    NAME,
    NEGATE,
    Node,
    compound,
)
from poolwise.formula.syntax.parser import parse
from poolwise.model.curves import CURVES
from poolwise.model.links import IDENTITY, LOG, LOGIT, Link
from poolwise.runtime.errors import InputError

_LINKS = {"log": LOG, "logit": LOGIT}  # that a curve's parameter may have


def tree_of(formula: str) -> Node:
    """With the middle of each (1 | p | g) made an option, since it is no column."""
    tree = parse(formula)
    *left, right = tree.operands
    return replace(tree, operands=(*left, _with_labels(right)))


def _with_labels(node: Node) -> Node:
    if node.head == "+":
        return replace(node, operands=tuple(map(_with_labels, node.operands)))
    if node.head not in ("|", "||"):
        return node
    inner, factor = node.operands
    if inner.head not in ("|", "||") or inner.bracketed:
        return node
    effects, label = inner.operands
    if "||" in (node.head, inner.head) or label.head not in (NAME, CONSTANT):
        raise InputError(
            f"In {node.quoted}, a label between single bars is all that can come before the "
            "group: (1 | p | group). Terms with the same label have correlated effects."
        )
    return replace(node, operands=(effects, factor), options={"label": label_of(label.value)})


def left_side_of(formula: str) -> tuple[Node | None, dict[str, Node]]:
    """What one formula models, and what follows its bar."""
    *left, _ = parse(formula).operands
    return left_side(left[0])[:2] if left else (None, {})


def parameter_of(left: Node) -> tuple[str, Link] | None:
    """The name and link of a left side that could be a curve's parameter."""
    if left.head in _LINKS and not left.options and left.operands[0].head == NAME:
        return left.operands[0].value, _LINKS[left.head]
    return (left.value, IDENTITY) if left.head == NAME else None


def curve_places(formula: str) -> Iterator[tuple[str, Link, bool]]:
    """The bare names that named curves have for parameters, with a link and whether written."""
    for call in (node for node in parse(formula).walk() if node.head in CURVES):
        curve = CURVES[call.head]
        for (slot, link), node in zip(
            curve.parameters.items(), call.operands[len(curve.inputs) :], strict=True
        ):
            if node.head == NAME:
                yield node.value, link, slot not in call.options["unnamed"]


def response_of(formula: str) -> Node | None:
    """What one formula models."""
    return left_side_of(formula)[0]


def summands(node: Node) -> Iterator[Node]:
    """The parts of a sum."""
    if node.head != "+":
        yield node
        return
    for part in node.operands:
        # A bracket's subtractions stay inside it.
        if any(inner.head == NEGATE for inner in part.operands):
            yield part
        else:
            yield from summands(part)


def left_side(node: Node) -> tuple[Node, dict[str, Node], bool]:
    """The response, what follows its bar, and whether it was cbind(successes, failures)."""
    additions: dict[str, Node] = {}
    while node.head == "|" and not node.bracketed:
        node, extra = node.operands
        for call in summands(extra):
            if call.head not in (*ADDITIONS, "mi"):
                raise InputError(
                    f"{call.text} cannot follow the response's bar. "
                    "The choices are trials(n), se(s), weights(w), cens(c), trunc(lb=, ub=), "
                    "rate(t) and mi(), joined by '+'."
                )
            if additions.setdefault(call.head, call) is not call:
                raise InputError(f"The formula has {call.head}() twice. Keep one.")
    if not node.columns:
        raise InputError(f"The response, {node.text}, names no column of the data.")
    if node.head == "+" and not node.bracketed and all(x.head == NAME for x in node.operands):
        each = ", ".join(operand.text for operand in node.operands)
        raise InputError(
            f"A formula has one response. For the sum, write I({node.text}) ~. To model each, "
            f"write mvbind({each}) ~."
        )
    if node.head != "cbind":
        return node, additions, False
    if len(node.operands) > 2:
        raise InputError(
            f"In {node.text}, cbind takes 2 values. For several responses, write mvbind()."
        )
    if "trials" in additions:
        raise InputError("cbind(successes, failures) already gives the trials. Remove trials().")
    additions["trials"] = compound("trials", node.text, _total(*node.operands))
    return node.operands[0], additions, True


def _total(successes: Node, failures: Node) -> Node:
    """The trials of cbind(k, n - k) are n, which new rows can give without k."""
    if failures.head == "+" and len(failures.operands) == 2:
        total, less = failures.operands
        if less.head == NEGATE and less.operands[0] == successes:
            return total
    return compound("+", f"{successes.quoted} + {failures.quoted}", successes, failures)
