"""Four floats that compiled code treats as one value, for loops that LLVM cannot vectorise.

They add, subtract and multiply, with each other or with a float. LLVM maps them to whatever
registers the processor has.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from poolwise.jit.structs import address_of

LANES = 4  # kernels are written out for this many
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes()


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _define(operations: tuple[Any, ...], instruction: str) -> None:
    pairs = [(_lanes, _lanes), (types.float64, _lanes)]

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*(_spread(builder, value) for value in args))

    for operation in operations:
        type_callable(operation)(lambda _: lambda a, b: _lanes if (a, b) in pairs else None)
        for pair in pairs:
            lower_builtin(operation, *pair)(generate)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul,), "fmul")


def _address(context: Any, builder: Any, kind: Any, vector: Any, start: Any) -> Any:
    first = address_of(context, builder, kind, vector, start, start.type(LANES))
    return builder.bitcast(first, _VECTOR.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(_context: Any, vector: Any, _start: Any) -> Any:
    """`vector[start : start + LANES]`."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, vector, *args), align=8)

    return _lanes(vector, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(_context: Any, vector: Any, _start: Any, _values: Any) -> Any:
    """`vector[start : start + LANES] = values`."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, vector, *args[:2]), align=8)

    return types.none(vector, types.intp, _lanes), generate


@intrinsic  # type: ignore[untyped-decorator]
def take(_context: Any, vector: Any, indices: Any, _start: Any) -> Any:
    """`vector[indices[start : start + LANES]]`, for unsigned indices."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        word = args[2].type
        first = address_of(context, builder, indices, args[1], args[2], word(LANES))
        values = _VECTOR(ir.Undefined)
        for lane in map(_INDEX, range(LANES)):
            index = builder.zext(builder.load(builder.gep(first, [lane])), word)
            value = builder.load(address_of(context, builder, vector, args[0], index, word(1)))
            values = builder.insert_element(values, value, lane)
        return values

    return _lanes(vector, indices, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def zeros(_context: Any) -> Any:
    """Zero in every lane."""
    return _lanes(), lambda *_: _VECTOR(None)


@intrinsic  # type: ignore[untyped-decorator]
def total(_context: Any, _values: Any) -> Any:
    """The sum of the lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        a, b, c, d = (builder.extract_element(args[0], _INDEX(lane)) for lane in range(LANES))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(_lanes), generate


@intrinsic  # type: ignore[untyped-decorator]
def totals(_context: Any, _a: Any, _b: Any, _c: Any, _d: Any) -> Any:
    """The `total` of each, in fewer steps."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        def fold(one: Any, other: Any, *picks: list[int]) -> Any:
            masks = map(ir.VectorType(_INDEX, LANES), picks)
            return builder.fadd(*(builder.shuffle_vector(one, other, mask) for mask in masks))

        pairs = (fold(*two, [0, 4, 2, 6], [1, 5, 3, 7]) for two in (args[:2], args[2:]))
        return fold(*pairs, [0, 1, 4, 5], [2, 3, 6, 7])

    return _lanes(*[_lanes] * LANES), generate


@intrinsic  # type: ignore[untyped-decorator]
def lane(_context: Any, _values: Any, _which: Any) -> Any:
    """One of them."""
    return types.float64(_lanes, types.intp), lambda _, b, __, args: b.extract_element(*args)
