"""Scratch space on the stack, for a kernel that wraps another and so is handed none."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from poolwise.jit.structs import view_of

PIECE = 256  # rows that the space holds


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def scratch(_context: Any, like: Any, height: Any) -> Any:
    """An unset (height, PIECE) matrix with the dtype of `like`, until the function returns."""
    matrix = types.Array(like.dtype, 2, "C")

    def generate(context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        shape = [context.get_constant(types.intp, n) for n in (height.literal_value, PIECE)]
        item = context.get_data_type(like.dtype)
        data = cgutils.alloca_once(builder, item, height.literal_value * PIECE)
        return view_of(context, builder, matrix, data, shape)

    return matrix(like, height), generate


@intrinsic  # type: ignore[untyped-decorator]
def from_column(_context: Any, matrix: Any, _start: Any) -> Any:
    """`matrix[:, start:]`, still typed as contiguous. A vector, which all columns share, stays."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        array = context.make_array(matrix)(context, builder, args[0])
        if matrix.ndim == 2:
            array.data = builder.gep(array.data, [args[1]])
        return array._getvalue()

    return matrix(matrix, types.intp), generate
