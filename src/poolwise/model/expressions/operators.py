"""What each operator computes, and its derivatives, which are expressions in their turn."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from poolwise.model.expressions.graph import (
    CONSTANT,
    ONE,
    PREDICTOR,
    ZERO,
    Expression,
    apply,
    in_order,
)
from poolwise.runtime.arrays import Floats

SERIES_BELOW = 1e-3  # where the slope of exprel would cancel


class Operator(NamedTuple):
    """`slopes(result, *operands)` has the derivative in each operand."""

    compute: Callable[..., Any]
    slopes: Callable[..., Sequence[Expression]] = lambda result, *operands: [ZERO] * len(operands)


def _exprel(x: Floats) -> Floats:
    return np.where(x == 0, 1.0, np.expm1(x) / x)


def _exprel_slope(x: Floats) -> Floats:
    series = 1 / 2 + x * (1 / 3 + x * (1 / 8 + x / 30))
    return np.where(np.abs(x) < SERIES_BELOW, series, (np.exp(x) - _exprel(x)) / x)


def _chain(a: Expression, b: Expression) -> Expression:
    if ZERO in (a, b) or ONE in (a, b):
        return ZERO if ZERO in (a, b) else a * b
    return apply("chain", a, b)


# mcmc/kernels/tape.py has the same ones, compiled.
OPERATORS = {
    "add": Operator(np.add, lambda y, a, b: (ONE, ONE)),
    "subtract": Operator(np.subtract, lambda y, a, b: (ONE, -ONE)),
    "multiply": Operator(np.multiply, lambda y, a, b: (b, a)),
    "divide": Operator(np.divide, lambda y, a, b: (ONE / b, -(y * (ONE / b)))),
    "negate": Operator(np.negative, lambda y, a: [-ONE]),
    # A product in which zero wins, so that a branch not taken leaves no NaN in a derivative.
    "chain": Operator(
        lambda a, b: np.where((a == 0) | (b == 0), 0.0, a * b), lambda y, a, b: (b, a)
    ),
    "power": Operator(
        np.power,
        lambda y, a, b: (b * apply("power", a, b - 1), _chain(y, apply("log", a))),
    ),
    "exp": Operator(np.exp, lambda y, a: [y]),
    "expm1": Operator(np.expm1, lambda y, a: [apply("exp", a)]),
    "log": Operator(np.log, lambda y, a: [ONE / a]),
    "log1p": Operator(np.log1p, lambda y, a: [ONE / (a + 1)]),
    "sqrt": Operator(np.sqrt, lambda y, a: [ONE / (y + y)]),
    "inv_logit": Operator(lambda a: 1 / (1 + np.exp(-a)), lambda y, a: [y * (ONE - y)]),
    "exprel": Operator(_exprel, lambda y, a: [apply("exprel_slope", a)]),  # (e^a - 1) / a
    "exprel_slope": Operator(_exprel_slope),
    "sin": Operator(np.sin, lambda y, a: [apply("cos", a)]),
    "cos": Operator(np.cos, lambda y, a: [-apply("sin", a)]),
    "atan": Operator(np.arctan, lambda y, a: [ONE / (a * a + 1)]),
    "floor": Operator(np.floor),
    "less": Operator(lambda a, b: np.sign(b - a).clip(0)),  # 1 or 0; NaN if either is
    "where": Operator(
        lambda test, yes, no: np.where(test != 0, yes, no) + 0 * test,
        lambda y, test, yes, no: (ZERO, test, ONE - test),  # the test is 1 or 0
    ),
}


class Evaluation:
    """The steps that compute some results, worked out once for any number of calls."""

    def __init__(self, results: Iterable[Expression]) -> None:
        self._results = list(results)
        steps = in_order(self._results)
        last_readers = {operand: own for own in steps for operand in own.operands}
        # For each step: the values that no later one needs.
        self._spent: dict[Expression, list[Expression]] = {own: [] for own in steps}
        for operand in last_readers.keys() - self._results:
            self._spent[last_readers[operand]].append(operand)

    def __call__(self, read: Callable[[Expression], Any]) -> list[Floats]:
        """From each leaf's values, which need only broadcast together."""
        found = dict[Expression, Any]()
        with np.errstate(all="ignore"):
            for own, spent in self._spent.items():
                if own.operands:
                    found[own] = OPERATORS[own.head].compute(*map(found.__getitem__, own.operands))
                else:
                    found[own] = np.float64(own.value) if own.head == CONSTANT else read(own)
                for operand in spent:
                    del found[operand]  # so that its memory is used again while it is in the cache
        return [found[own] for own in self._results]


def gradient(weights: Mapping[Expression, Expression]) -> dict[Any, Expression]:
    """The derivative in each predictor of a weighted sum of results, by reverse accumulation."""
    steps, adjoints = in_order(weights), dict(weights)
    varies: set[Expression] = set()
    for own in steps:
        if own.head == PREDICTOR or varies.intersection(own.operands):
            varies.add(own)
    for own in reversed(steps):
        slopes = OPERATORS[own.head].slopes(own, *own.operands) if own.operands else ()
        for operand, slope in zip(own.operands, slopes, strict=True):
            if operand in varies:
                before, adjoint = adjoints.get(operand, ZERO), adjoints.get(own, ZERO)
                is_minus = slope is -ONE
                adjoints[operand] = (
                    before - adjoint if is_minus else before + _chain(adjoint, slope)
                )
    return {own.value: adjoints.get(own, ZERO) for own in steps if own.head == PREDICTOR}
