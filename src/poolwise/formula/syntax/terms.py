"""The algebra of terms: what `a * b`, `a / b`, `(a + b)^2` and `- 1` expand to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

from poolwise.formula.syntax.nodes import CONSTANT, DOT, LIST, NEGATE, Node, column_node
from poolwise.runtime.errors import InputError

MOST_COLUMNS = 2_000
_MOST_PRODUCTS = 500_000

Term = tuple[Node, ...]  # the variables that are multiplied


@dataclass(frozen=True)
class Terms:
    """A sum of terms, with main effects before interactions."""

    intercept: bool
    terms: tuple[Term, ...]

    @property
    def is_empty(self) -> bool:
        """Whether it has no column."""
        return not (self.intercept or self.terms)

    @cached_property
    def variables(self) -> list[Node]:
        """Each variable once."""
        return list(dict.fromkeys(variable for term in self.terms for variable in term))


def expand(node: Node, dot: Sequence[str] = ()) -> Terms:
    """Expand as R does. `dot` is the columns that "." stands for."""
    algebra = _Algebra(dot)
    masks = sorted(algebra.expand(node), key=int.bit_count)
    variables = list(algebra.bits)
    terms = (tuple(variables[place] for place in _places(mask)) for mask in masks)
    return Terms(algebra.intercept, tuple(terms))


def _places(mask: int) -> Iterable[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _too_many() -> InputError:
    return InputError(
        f"The formula expands to more than {MOST_COLUMNS:,} terms, which is the limit. "
        "Keep to the interactions that matter, such as (a + b + c)^2."
    )


def _distinct(masks: Iterable[int]) -> list[int]:
    terms = list(dict.fromkeys(masks))
    if len(terms) > MOST_COLUMNS:
        raise _too_many()
    return terms


class _Algebra:
    """A term is a set of variables, held as the bits of an integer."""

    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = dot
        self.bits: dict[Node, int] = {}
        self.intercept = True
        self.products = 0

    def expand(self, node: Node, adding: bool = True) -> list[int]:
        if node.head == DOT:
            self.spend(20 * len(self.dot))
            return _distinct(self.variable(column_node(name)) for name in self.dot)
        if node.head == CONSTANT and isinstance(node.value, float) and node.value in (0, 1):
            self.intercept = bool(node.value) == adding
            return []
        if node.head in ("+", NEGATE):
            return self.sum(node.operands if node.head == "+" else [node], adding)
        if node.head == "^":
            return self.power(node, adding)
        if node.head in (":", "*", "/") or (node.head == "%in%" and node.operands[1].columns):
            return self.product(node, adding)
        return [self.variable(node)]

    def variable(self, node: Node) -> int:
        if node.head in ("|", "||", "offset"):
            what = "An offset" if node.head == "offset" else "A group term"
            raise InputError(
                f"{node.quoted} is out of place. {what} is added to the formula by itself: "
                "y ~ x + offset(log(t)) + (x | g)."
            )
        if not node.columns:
            quoted = node.head == CONSTANT and isinstance(node.value, str)
            advice = "Arithmetic goes inside I(), as in I(2 * x)."
            if quoted or node.head == LIST:
                advice = "A column's name goes in backticks, not quotes."
            raise InputError(f"{node.text} cannot be a term, as it names no column. {advice}")
        return self.bits.setdefault(node, 1 << len(self.bits))

    def sum(self, parts: Sequence[Node], adding: bool) -> list[int]:
        terms: dict[int, None] = {}
        for part in parts:
            if part.head == NEGATE:
                for mask in self.expand(part.operands[0], not adding):
                    terms.pop(mask, None)
            else:
                terms.update(dict.fromkeys(self.expand(part, adding)))
            if len(terms) > MOST_COLUMNS:
                raise _too_many()
        return list(terms)

    def spend(self, products: int) -> None:
        self.products += products
        if self.products > _MOST_PRODUCTS:
            raise _too_many()

    def cross(self, left: list[int], right: list[int]) -> list[int]:
        self.spend(len(left) * len(right))
        return _distinct(first | second for first in left for second in right)

    def product(self, node: Node, adding: bool) -> list[int]:
        left, right = (self.expand(operand, adding) for operand in node.operands)
        if not (left and right):
            raise InputError(f"{node.text} needs a column on each side. Arithmetic goes in I().")
        if node.head == "/":
            return _distinct([*left, *self.cross([reduce(or_, left)], right)])
        if node.head == "%in%":
            return self.cross(left, [reduce(or_, right)])
        both = self.cross(left, right)
        return both if node.head == ":" else _distinct([*left, *right, *both])

    def power(self, node: Node, adding: bool) -> list[int]:
        base, order = self.expand(node.operands[0], adding), node.operands[1].value
        whole = isinstance(order, float) and order >= 1 and order.is_integer()
        # R reads x^2 as x, which nobody who writes it means.
        if not whole or (len(base) < 2 and node.operands[0].head != DOT):
            raise InputError(
                f"In a formula, ^ crosses terms, as in (a + b + c)^2. "
                f"For a power, write I({node.text})."
            )
        terms = base
        for _ in range(min(int(order), len(base)) - 1):
            terms = self.cross(base, terms)
        return terms
