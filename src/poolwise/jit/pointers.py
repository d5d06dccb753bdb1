"""Calling a kernel by its address, so that its caller is compiled once for all such kernels."""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def address_of_callback(callback: Any, *examples: Any) -> int:
    """Compile a `callback` for arguments like these. `call` must pass it exactly such types."""
    signature = types.none(*map(numba.typeof, examples))
    return int(types.CompileResultWAP(callback.get_compile_result(signature)).__wrapper_address__())


@intrinsic  # type: ignore[untyped-decorator]
def call(_context: Any, _address: Any, arguments: Any) -> Any:
    """`callback(*arguments)` in compiled code."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        kind = ir.FunctionType(cgutils.voidptr_t, [value.type for value in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)
        return context.get_dummy_value()

    return types.none(types.int64, arguments), generate


@intrinsic  # type: ignore[untyped-decorator]
def in_row(_context: Any, parameters: Any, _which: Any, _row: Any) -> Any:
    """`parameters[which, row]`, or `parameters[which]` if all rows share them.

    Nothing may write to them meanwhile, so a loop hoists whatever it makes of a shared one.
    """

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        array = context.make_array(parameters)(context, builder, args[0])
        indices, check = args[1 : 1 + parameters.ndim], numba.config.BOUNDSCHECK
        at = cgutils.get_item_pointer(context, builder, parameters, array, indices, False, check)
        value = builder.load(at)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    return types.float64(parameters, types.intp, types.intp), generate
