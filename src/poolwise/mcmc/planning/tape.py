"""From the responses' expressions to the instructions of a tape."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from poolwise.mcmc.kernels.rows import INSTRUCTION, Tape
from poolwise.mcmc.kernels.tape import HEADS, STORE_PREDICTOR, STORE_SCORE
from poolwise.model.expressions import graph
from poolwise.model.expressions.graph import ONE, ZERO, Expression, in_order, leaf, substituted
from poolwise.model.expressions.operators import gradient
from poolwise.model.expressions.shaping import Shaping
from poolwise.runtime.arrays import Floats


def write_tape(shapings: Sequence[Shaping], values: Sequence[str | None]) -> Tape:
    """One that still lacks its kernel. `values` names the scalars."""
    columns: list[Floats] = []
    results: dict[int, Expression] = {}
    for own in shapings:
        by_place = partial(_by_place, own, values, len(columns))
        results |= {
            own.places[x]: substituted(result, by_place) for x, result in own.results.items()
        }
        columns += own.columns.values()
    slopes = gradient({result: leaf(graph.SCORE, k) for k, result in results.items()})
    # A predictor that is not replaced keeps any score that a family gave it directly.
    scores = {k: x + (ZERO if k in results else leaf(graph.SCORE, k)) for k, x in slopes.items()}
    scores = {k: own for k, own in scores.items() if own is not leaf(graph.SCORE, k)}
    forward = [Expression(STORE_PREDICTOR, (own,), k) for k, own in results.items()]
    backward = [Expression(STORE_SCORE, (own,), k) for k, own in scores.items()]
    # Stores overwrite what leaves read, so they come last.
    first = [*in_order(results.values()), *forward]
    later = [own for own in in_order(scores.values()) if own not in set(first)]
    instructions = np.array(_instructions([*first, *later, *backward]), INSTRUCTION)
    table = np.array(columns, np.float64).reshape(len(columns), -1 if columns else 0)
    return Tape(instructions[: len(first)], instructions[len(first) :], table, 0)


def registers_of(tape: Tape) -> int:
    """How many it uses."""
    return int(np.concatenate([tape.forward, tape.backward])["register"].max(initial=-1)) + 1


def _by_place(
    shaping: Shaping, values: Sequence[str | None], first_column: int, own: Expression
) -> Expression:
    """A leaf with a place for its name. Shares move as the fractions of what earlier ones left."""
    if own.head == graph.PREDICTOR:
        return leaf(own.head, shaping.places[own.value])
    if own.head == graph.COLUMN:
        return leaf(own.head, first_column + list(shaping.columns).index(own.value))
    if own.head == graph.CONSTANT:
        return own
    shares, left = next((x for x in shaping.simplexes if own.value in x), ()), ONE
    for name in shares[: shares.index(own.value)] if shares else ():
        left = left * (ONE - leaf(own.head, values.index(name)))
    return left if own.value in shares[-1:] else left * leaf(own.head, values.index(own.value))


def _instructions(steps: list[Expression]) -> list[tuple[int, int, int, int, int, float]]:
    """A register is used again once nothing later reads it, which keeps them all in the cache."""
    uses = Counter(operand for own in steps for operand in own.operands)
    registers: dict[Expression, int] = {}
    found, free, count = [], list[int](), 0
    for own in steps:
        operands = [registers[operand] for operand in own.operands]
        if own.head in (STORE_PREDICTOR, STORE_SCORE):
            register, operands = operands[0], [own.value]
        else:
            register = registers[own] = free.pop() if free else count
            count = max(count, register + 1)
        constant = own.value if own.head == graph.CONSTANT else 0.0
        a, b, c, *_ = *(operands or [0 if own.head == graph.CONSTANT else own.value]), 0, 0
        found.append((HEADS.index(own.head), register, a, b, c, constant))
        uses.subtract(own.operands)
        free += {registers[operand] for operand in own.operands if not uses[operand]}
    return found
