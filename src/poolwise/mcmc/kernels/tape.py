"""One interpreter for all expressions, so that a new one needs no compiling.

Each instruction is a loop over a chunk of rows, which costs far more than choosing it.
"""

import math
from typing import Any

from poolwise.jit.compile import callback, elementwise, step
from poolwise.jit.structs import onward, part
from poolwise.jit.vectormath import exp, expm1, log, log1p
from poolwise.mcmc.kernels.rows import Chunk, Tape
from poolwise.mcmc.kernels.vectors import assign
from poolwise.model import family
from poolwise.model.expressions import graph
from poolwise.model.expressions.operators import SERIES_BELOW
from poolwise.runtime.arrays import Floats

STORE_PREDICTOR, STORE_SCORE = "store predictor", "store score"
HEADS = (
    *(graph.CONSTANT, graph.SCALAR, graph.COLUMN, graph.PREDICTOR, graph.SCORE),
    *(STORE_PREDICTOR, STORE_SCORE),
    *("add", "subtract", "multiply", "divide", "negate", "chain", "less", "where"),
    *("exp", "expm1", "log", "log1p", "sqrt", "inv_logit", "exprel", "exprel_slope", "power"),
    *("sin", "cos", "atan", "floor"),
)
_code = HEADS.index
_CONSTANT, _SCALAR, _COLUMN = map(_code, (graph.CONSTANT, graph.SCALAR, graph.COLUMN))
_PREDICTOR, _SCORE = map(_code, (graph.PREDICTOR, graph.SCORE))
_STORE_PREDICTOR, _STORE_SCORE = map(_code, (STORE_PREDICTOR, STORE_SCORE))
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE = map(_code, ("add", "subtract", "multiply", "divide"))
_NEGATE, _CHAIN, _LESS, _WHERE = map(_code, ("negate", "chain", "less", "where"))
_EXP, _EXPM1, _LOG, _LOG1P, _SQRT = map(_code, ("exp", "expm1", "log", "log1p", "sqrt"))
_INV_LOGIT, _EXPREL, _EXPREL_SLOPE = map(_code, ("inv_logit", "exprel", "exprel_slope"))
_POWER, _SIN, _COS, _ATAN, _FLOOR = map(_code, ("power", "sin", "cos", "atan", "floor"))


@elementwise
def _exprel(x: float) -> float:
    ratio = expm1(x) / x
    return 1.0 if x == 0 else ratio


@elementwise
def _exprel_slope(x: float) -> float:
    series, far = 1 / 2 + x * (1 / 3 + x * (1 / 8 + x * (1 / 30))), (exp(x) - _exprel(x)) / x
    return series if math.fabs(x) < SERIES_BELOW else far


@step
def _arithmetic(operator: int, y: Floats, a: Floats, b: Floats, c: Floats) -> None:
    if operator == _ADD:
        for i in range(y.size):
            y[i] = a[i] + b[i]
    elif operator == _SUBTRACT:
        for i in range(y.size):
            y[i] = a[i] - b[i]
    elif operator == _MULTIPLY:
        for i in range(y.size):
            y[i] = a[i] * b[i]
    elif operator == _DIVIDE:
        for i in range(y.size):
            y[i] = a[i] / b[i]
    elif operator == _NEGATE:
        assign(y, -1.0, a)
    elif operator == _CHAIN:
        for i in range(y.size):
            product = a[i] * b[i]
            y[i] = 0.0 if (a[i] == 0) | (b[i] == 0) else product
    elif operator == _LESS:
        for i in range(y.size):
            gap = b[i] - a[i]
            y[i] = 1.0 if gap > 0 else 0.0 if gap <= 0 else gap
    elif operator == _WHERE:
        for i in range(y.size):
            yes, no = b[i], c[i]
            y[i] = (yes if a[i] != 0 else no) + 0 * a[i]


@step
def _function(operator: int, y: Floats, a: Floats, b: Floats) -> None:
    if operator == _EXP:
        for i in range(y.size):
            y[i] = exp(a[i])
    elif operator == _EXPM1:
        for i in range(y.size):
            y[i] = expm1(a[i])
    elif operator == _LOG:
        for i in range(y.size):
            y[i] = log(a[i])
    elif operator == _LOG1P:
        for i in range(y.size):
            y[i] = log1p(a[i])
    elif operator == _SQRT:
        for i in range(y.size):
            y[i] = math.sqrt(a[i])
    elif operator == _INV_LOGIT:
        for i in range(y.size):
            y[i] = 1 / (1 + exp(-a[i]))
    elif operator == _EXPREL:
        for i in range(y.size):
            y[i] = _exprel(a[i])
    elif operator == _EXPREL_SLOPE:
        for i in range(y.size):
            y[i] = _exprel_slope(a[i])
    elif operator == _POWER:
        for i in range(y.size):
            y[i] = exp(b[i] * log(a[i]))
        for i in range(y.size):
            if y[i] != y[i]:  # a negative base, or 0^0
                y[i] = math.pow(a[i], b[i])


@step
def _rare_function(operator: int, y: Floats, a: Floats) -> None:
    for i in range(y.size):
        if operator == _SIN:
            y[i] = math.sin(a[i])
        elif operator == _COS:
            y[i] = math.cos(a[i])
        else:
            y[i] = math.atan(a[i]) if operator == _ATAN else a[i] // 1


@step
def _move(tape: Tape, chunk: Chunk, values: Floats, first: int, y: Floats, own: Any) -> None:
    """Fill a register, or store it."""
    if own.operator <= _SCALAR:
        value = own.constant if own.operator == _CONSTANT else values[own.a]
        for i in range(y.size):
            y[i] = value
    elif own.operator == _COLUMN:
        assign(y, 1.0, onward(tape.columns[own.a], first))
    elif own.operator == _PREDICTOR:
        assign(y, 1.0, chunk.eta[own.a])
    elif own.operator == _SCORE:
        assign(y, 1.0, chunk.out[family.SCORE + 2 * own.a])
    elif own.operator == _STORE_PREDICTOR:
        assign(part(chunk.eta[own.a], 0, y.size), 1.0, y)
    else:
        assign(part(chunk.out[family.SCORE + 2 * own.a], 0, y.size), 1.0, y)


@callback
def run_tape(
    tape: Tape, is_backward: int, chunk: Chunk, values: Floats, first: int, size: int
) -> None:
    """Forward, it rewrites `chunk.eta`. Backward, it then rewrites the scores in `chunk.out`."""
    instructions, registers = tape.backward if is_backward else tape.forward, chunk.registers
    for k in range(instructions.size):
        own = instructions[k]
        y = part(registers[own.register], 0, size)
        if own.operator < _ADD:
            _move(tape, chunk, values, first, y, own)
        elif own.operator < _EXP:
            _arithmetic(own.operator, y, registers[own.a], registers[own.b], registers[own.c])
        elif own.operator < _SIN:
            _function(own.operator, y, registers[own.a], registers[own.b])
        else:
            _rare_function(own.operator, y, registers[own.a])
