"""From a formula's arithmetic to an expression."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add

from poolwise.formula.syntax.nodes import CONSTANT, NEGATE, Node
from poolwise.model.expressions.graph import ONE, ZERO, Expression, apply, as_expression
from poolwise.model.links import IDENTITY, LOG, Link
from poolwise.runtime.errors import InputError

_HIGHEST_PRODUCT = 4  # a whole power up to this is cheaper as a product


def _less(a: Expression, b: Expression) -> Expression:
    return apply("less", a, b)


def _differs(a: Expression, b: Expression = ZERO) -> Expression:
    return _less(a, b) + _less(b, a)


def _sign(a: Expression) -> Expression:
    return _less(ZERO, a) - _less(a, ZERO)


def _power(base: Expression, power: Expression) -> Expression:
    if not power.operands and power.value in range(1, _HIGHEST_PRODUCT + 1):
        return reduce(Expression.__mul__, [base] * int(power.value))
    return apply("power", base, power)


def _asinh(a: Expression) -> Expression:
    side = ONE - _less(a, ZERO) * 2
    return side * apply("log1p", side * a + a * a / (apply("sqrt", a * a + 1) + 1))


_FUNCTIONS: dict[str, Callable[..., Expression]] = {
    **{
        name: lambda a, name=name: apply(name, a)
        for name in (
            "exp",
            "expm1",
            "log",
            "log1p",
            "sqrt",
            "inv_logit",
            "sin",
            "cos",
            "atan",
            "floor",
        )
    },
    **dict.fromkeys(("I", "as.numeric"), lambda a: a),
    "+": lambda *terms: reduce(add, terms),
    NEGATE: Expression.__neg__,
    "*": Expression.__mul__,
    "/": Expression.__truediv__,
    "^": _power,
    "%/%": lambda a, b: apply("floor", a / b),
    "%%": lambda a, b: a - b * apply("floor", a / b),
    "log2": lambda a: apply("log", a) / math.log(2),
    "log10": lambda a: apply("log", a) / math.log(10),
    "logit": lambda p: apply("log", p) - apply("log1p", -p),
    "tan": lambda a: apply("sin", a) / apply("cos", a),
    "tanh": lambda a: apply("inv_logit", a + a) * 2 - 1,
    "asin": lambda a: apply("atan", a / apply("sqrt", ONE - a * a)),
    "asinh": _asinh,
    "ceiling": lambda a: -apply("floor", -a),
    "round": lambda a: apply("floor", a + 0.5),
    "sign": _sign,
    "abs": lambda a: _sign(a) * a,
    "pmin": lambda a, b: apply("where", _less(a, b), a, b),
    "pmax": lambda a, b: apply("where", _less(a, b), b, a),
    "ifelse": lambda test, yes, no: apply("where", _differs(test), yes, no),
    "<": _less,
    ">": lambda a, b: _less(b, a),
    "<=": lambda a, b: ONE - _less(b, a),
    ">=": lambda a, b: ONE - _less(a, b),
    "!=": _differs,
    "==": lambda a, b: ONE - _differs(a, b),
    "!": lambda a: ONE - _differs(a),
    "&": lambda a, b: _differs(a) * _differs(b),
    "|": lambda a, b: _differs(_differs(a) + _differs(b)),
}


def translate(node: Node, special: Callable[[Node], Expression | None]) -> Expression:
    """`special` gives the pieces that are not arithmetic: names, data and named curves."""
    if (found := special(node)) is not None:
        return found
    if node.head == CONSTANT and not isinstance(node.value, str):
        return as_expression(node.value)
    if node.head not in _FUNCTIONS or node.options.keys() - {"base"}:
        raise InputError(
            f"{node.text} cannot be computed from a curve's parameters. A formula that uses one is "
            "arithmetic, and terms such as s() and a:b go in the parameters' own formulas."
        )
    found = _FUNCTIONS[node.head](*(translate(operand, special) for operand in node.operands))
    return found / math.log(node.number("base", math.e)) if node.options else found


def inverse_link(link: Link, eta: Expression) -> Expression:
    """Of those that a definition may have."""
    return eta if link == IDENTITY else apply("exp" if link == LOG else "inv_logit", eta)
