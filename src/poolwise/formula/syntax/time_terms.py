"""What ar() and rw() ask for."""

from poolwise.formula.syntax.nodes import Node
from poolwise.model.structures.time import AUTOREGRESSION, WALKS
from poolwise.runtime.errors import InputError


def process_of(call: Node) -> str:
    """Its name among `structures.time.PROCESSES`."""
    if call.head == "ar":
        if call.number("p", 1) != 1:
            raise InputError(f"In {call.text}, p must be 1. For longer memory, add rw() or s().")
        return AUTOREGRESSION
    if (name := f"rw{call.number('order', 1):g}") not in WALKS:
        raise InputError(f"In {call.text}, order must be 1 or 2.")
    return name


def series_parts(call: Node) -> list[Node]:
    """The factors whose combinations are its series; none if all rows are in one."""
    waiting, found = list(call.operands[1:]), []
    while waiting:
        node = waiting.pop(0)
        if node.head == ":":
            waiting[:0] = node.operands
        else:
            found.append(node)
    return found


def title_of(call: Node) -> str:
    """Without its options: "rw(year)", or "ar(day,mare)"."""
    return f"{call.head}({','.join(operand.text for operand in call.operands)})"
