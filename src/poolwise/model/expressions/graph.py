"""Expressions as a graph, in which equal ones are one object and so are computed once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

# The heads of leaves. All but a constant have a name for their value.
CONSTANT = "constant"
COLUMN = "column"  # known in each row
SCALAR = "scalar"  # a parameter that all rows share
PREDICTOR = "predictor"
SCORE = "score"  # the log-likelihood's derivative in what a predictor becomes


@dataclass(frozen=True, eq=False)
class Expression:
    """A leaf, or one of `operators.OPERATORS` applied. Make them with `leaf` and `apply`."""

    head: str
    operands: tuple["Expression", ...] = ()
    value: Any = None

    def __add__(self, other: "Operand") -> "Expression":
        other = as_expression(other)
        return self if other is ZERO else other if self is ZERO else apply("add", self, other)

    def __sub__(self, other: "Operand") -> "Expression":
        other = as_expression(other)
        return self if other is ZERO else apply("subtract", self, other)

    def __mul__(self, other: "Operand") -> "Expression":
        other = as_expression(other)
        return self if other is ONE else other if self is ONE else apply("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Expression":
        return apply("divide", self, other)

    def __neg__(self) -> "Expression":
        return apply("negate", self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _made, (self.head, self.operands, self.value)


Operand = Expression | float

_MADE: WeakValueDictionary[Any, Expression] = WeakValueDictionary()


def _made(head: str, operands: tuple[Expression, ...], value: Any) -> Expression:
    return _MADE.setdefault((head, operands, value), Expression(head, operands, value))


def leaf(head: str, value: Any) -> Expression:
    """One that has no operands."""
    return _made(head, (), value)


def as_expression(operand: Operand) -> Expression:
    """A number is a constant."""
    return operand if isinstance(operand, Expression) else leaf(CONSTANT, float(operand))


def apply(operator: str, *operands: Operand) -> Expression:
    """An operator's result."""
    return _made(operator, tuple(map(as_expression, operands)), None)


ZERO, ONE = as_expression(0), as_expression(1)


def in_order(results: Iterable[Expression]) -> list[Expression]:
    """Those and all that they are made of, each once, and each after its operands."""
    ordered: dict[Expression, None] = {}
    waiting = list(results)[::-1]
    while waiting:
        if unmade := [own for own in waiting[-1].operands if own not in ordered]:
            waiting += unmade[::-1]
        else:
            ordered[waiting.pop()] = None
    return list(ordered)


def leaves(results: Iterable[Expression], head: str) -> list[Any]:
    """The names of those of one kind."""
    return [own.value for own in in_order(results) if own.head == head]


def substituted(result: Expression, change: Callable[[Expression], Expression]) -> Expression:
    """With each leaf as `change` gives it."""
    new: dict[Expression, Expression] = {}
    for own in in_order([result]):
        new[own] = (
            apply(own.head, *map(new.__getitem__, own.operands)) if own.operands else change(own)
        )
    return new[result]
