"""What a binary response counts as its event, in words."""

from poolwise.formula import Encoding
from poolwise.formula.syntax.nodes import COMPARISONS

_CONDITIONS = (*COMPARISONS, "%in%", "&", "|", "!")
_QUOTES = "\"'"


def event_text(encoding: Encoding) -> str:
    """Such as "status is Died". A condition speaks for itself: "age > 60"."""
    node, response = encoding.plan.response, encoding.response
    while node is not None and node.head == "I":
        node = node.operands[0]
    if node is None or node.head not in _CONDITIONS or response.success != "True":
        return f"{response.name} is {response.success}"
    if node.head == "==" and not node.operands[1].columns:
        return f"{node.operands[0].text} is {node.operands[1].text.strip(_QUOTES)}"
    return node.text
