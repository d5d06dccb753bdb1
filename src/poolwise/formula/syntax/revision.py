"""A formula changed as R's update() changes one."""

from collections.abc import Iterator
from dataclasses import replace

from poolwise.formula.syntax.nodes import NEGATE, Node
from poolwise.formula.syntax.parser import parse, tokens
from poolwise.formula.syntax.splitting import split
from poolwise.runtime.errors import InputError, joined

# The algebra of terms never sees these, so it cannot take them away.
_APART = ("|", "||", "offset", "car")


def revised(old: str, new: str) -> str:
    """A dot stands for that side of the old formula. Of several old ones, it revises the first."""
    left, *right = _sides(new)
    if left and not any(token.text == "." for token in tokens(new)):
        return new
    pieces = split(old)
    first, *others = pieces.formulas
    if len(right) != 1 or first.is_bound:
        raise InputError("A dot stands for a side of one formula. Write several out in full.")
    was_left, was_right = _sides(first.text)
    text = _cancelled(f"{_filled(left or '.', was_left)} ~ {_filled(right[0], was_right)}")
    settings = [] if pieces.rescor else ["set_rescor(FALSE)"]
    return "; ".join([text, *(piece.text for piece in others), *settings])


def _cut(text: str, mark: str) -> list[str]:
    cuts = [token.start for token in tokens(text) if token.text == mark]
    return [text[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, None], strict=True)]


def _sides(formula: str) -> list[str]:
    return [side.strip() for side in _cut(formula, "~")]


def _filled(side: str, was: str) -> str:
    """A dot that opens a sum needs no brackets."""
    first, *rest = _cut(side, ".")
    if rest and not first and side[1:].lstrip()[:1] in ("", "+", "-"):
        first = was + rest.pop(0)
    return f"({was})".join([first, *rest])


def _summands(node: Node) -> Iterator[Node]:
    """Brackets are opened only where they hold something that stands apart."""
    is_opened = node.head == "+" and (
        not node.bracketed or any(part.head in _APART for part in node.operands)
    )
    if is_opened:
        for part in node.operands:
            yield from _summands(part)
    else:
        yield node


def _cancelled(formula: str) -> str:
    """Without each group term or offset that is subtracted."""
    parts, kept = list(_summands(replace(parse(formula).operands[-1], bracketed=False))), []
    for part in parts:
        if part.head != NEGATE or (taken := part.operands[0]).head not in _APART:
            kept.append(part)
        elif taken in kept:
            kept = [own for own in kept if own != taken]
        else:
            present = joined([own.quoted for own in kept if own.head in _APART] or ["none"])
            raise InputError(
                f"There is no term {taken.quoted} to take away. Of group terms and offsets, the "
                f"formula has {present}."
            )
    if len(kept) == len(parts):
        return formula
    signed = (f"- {x.operands[0].quoted}" if x.head == NEGATE else f"+ {x.quoted}" for x in kept)
    return f"{_sides(formula)[0]} ~ {' '.join(signed).removeprefix('+ ') or 1}"
