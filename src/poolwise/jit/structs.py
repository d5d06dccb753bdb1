"""Named tuples that compiled code takes by reference.

Numba passes a tuple of arrays by value, seven words for each array at every call, and has no cheap
list of them. `Packed` instead writes a tuple's fields into a table of addresses and sizes. Compiled
code gets one pointer, and reads `sampler.blocks[0].links` as Python would.

A field is annotated as `int`, `float`, `bool`, an array alias from here, another such named
tuple, or a `tuple[..., ...]` of those. Arrays are shared with Python, not copied.
"""

import functools
import hashlib
import struct
from array import array
from typing import (
    Annotated,
    Any,
    Generic,
    NamedTuple,
    TypeVar,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)
from numba.np.numpy_support import as_dtype

from poolwise.runtime.arrays import Bools, Floats, Ints, data_address

Fields = TypeVar("Fields")

Vector = Annotated[Floats, np.float64, 1]
Matrix = Annotated[Floats, np.float64, 2]
Indices = Annotated[Ints, np.uint32, 1]  # unsigned, so that indexing has no wrap-around test
Counts = Annotated[Ints, np.int64, 1]
Flags = Annotated[Bools, np.bool_, 1]

_WORD = ir.IntType(64)
_SCALARS = {int: types.int64, bool: types.boolean, float: types.float64}


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, kind: type) -> None:
        self.kind = kind
        super().__init__(_type_name(kind))


register_model(_Reference)(models.OpaqueModel)


class _Field(NamedTuple):
    word: int  # its first, in the table
    compiled: Any  # its Numba type
    form: tuple[np.dtype[Any], int] | None = None  # an array's dtype and dimensions
    item: type | None = None  # the named tuple that it is, or is a tuple of


@functools.cache
def _layout(kind: type) -> dict[str, _Field]:
    layout, word = {}, 0
    for name, hint in get_type_hints(kind, include_extras=True).items():
        if get_origin(hint) is Annotated:
            dtype, ndim = np.dtype(hint.__metadata__[0]), hint.__metadata__[1]
            field = _Field(word, types.Array(numba.from_dtype(dtype), ndim, "C"), (dtype, ndim))
        elif get_origin(hint) is tuple:
            item = get_args(hint)[0]
            field = _Field(word, types.Array(_Reference(item), 1, "C"), item=item)
        elif hint in _SCALARS:
            field = _Field(word, _SCALARS[hint])
        else:
            field = _Field(word, _Reference(hint), item=hint)
        layout[name] = field
        word += 1 + getattr(field.compiled, "ndim", 0)
    return layout


@functools.cache
def _type_name(kind: type) -> str:
    """It changes with the layout, so that a kernel compiled for another one is never loaded."""
    fields = [(name, str(field.compiled)) for name, field in _layout(kind).items()]
    digest = hashlib.sha256(repr(fields).encode()).hexdigest()
    return f"{kind.__module__}.{kind.__name__}_{digest[:12]}"


class Packed(Generic[Fields]):
    """A named tuple in the form that a kernel takes. It keeps everything that it points to alive.

    One `Packed` may stand in for a field of another, which saves packing it again.
    """

    def __init__(self, fields: Fields) -> None:
        self.fields = fields
        self._held: list[Any] = []
        self.address = self._store(self._words(fields))

    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = getattr(self.fields, name)  # where it is found at once next time
        return value

    @property
    def _numba_type_(self) -> Any:
        kind: type = type(self.fields)
        return packed_type(kind)

    def _store(self, words: list[int]) -> int:
        table = array("q", words)
        self._held.append(table)
        return table.buffer_info()[0]

    def _words(self, fields: Any) -> list[int]:
        kind: type = type(fields)
        words: list[int] = []
        for value, (_, compiled, form, item) in zip(fields, _layout(kind).values(), strict=True):
            if form is not None:
                if (value.dtype, value.ndim) != form or not value.flags.c_contiguous:
                    raise TypeError(f"{kind.__name__} needs a contiguous {compiled}")
                words.append(data_address(value))
                words += value.shape
            elif compiled is types.float64:
                words += struct.unpack("q", struct.pack("d", value))
            elif item is None:
                words.append(int(value))
            elif type(compiled) is _Reference:
                words.append(self._point_to(value, item))
            else:
                words += self._store([self._point_to(own, item) for own in value]), len(value)
        return words

    def _point_to(self, value: Any, kind: type) -> int:
        packed = value if type(value) is Packed else Packed(value)
        if type(packed.fields) is not kind:
            raise TypeError(f"{type(self.fields).__name__} needs a {kind.__name__}")
        self._held.append(packed)
        return packed.address


@functools.cache  # Numba asks for an argument's type at every call
def packed_type(kind: type) -> Any:
    """The type that compiled code gives such a named tuple, once it is packed."""
    return _Reference(kind)


def packed(fields: Fields) -> Fields:
    """A `Packed`, typed as the tuple whose fields it still gives."""
    return cast(Fields, Packed(fields))


@unbox(_Reference)  # type: ignore[untyped-decorator]
def _unbox(_: Any, packed: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(packed, "address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _FieldTypes(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return _layout(reference.kind)[name].compiled


def view_of(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """An array over memory that it does not own. Numba's `populate_array` writes far more code."""
    model = context.data_model_manager[kind]
    itemsize = _WORD(8 if type(kind.dtype) is _Reference else as_dtype(kind.dtype).itemsize)
    strides = [itemsize] if kind.ndim == 1 else [builder.mul(itemsize, shape[1]), itemsize]
    fields = {
        "nitems": functools.reduce(builder.mul, shape),
        "itemsize": itemsize,
        "data": builder.bitcast(data, context.get_value_type(model.get_type("data"))),
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }
    view = model.get_value_type()(None)
    for name, value in fields.items():
        view = model.set(builder, view, value, name)
    return view


def _field_of(context: Any, builder: Any, kind: Any, array: Any, name: str) -> Any:
    return context.data_model_manager[kind].get(builder, array, name)


def address_of(context: Any, builder: Any, kind: Any, array: Any, start: Any, size: Any) -> Any:
    """That of `array[start]`. Where Numba checks bounds, `size` entries must follow."""
    if config.BOUNDSCHECK:
        length = _field_of(context, builder, kind, array, "nitems")
        for end in (start, builder.add(start, size)):
            cgutils.do_boundscheck(context, builder, end, builder.add(length, _WORD(1)))
    return builder.gep(_field_of(context, builder, kind, array, "data"), [start])


@lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, reference: _Reference, table: Any, name: str) -> Any:
    first, compiled, *_ = _layout(reference.kind)[name]

    def read(word: int, kind: Any) -> Any:
        address = builder.gep(builder.bitcast(table, _WORD.as_pointer()), [_WORD(word)])
        value = builder.load(builder.bitcast(address, kind.as_pointer()))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # loops may hoist it
        return value

    if not isinstance(compiled, types.Array):
        return read(first, context.get_value_type(compiled))
    shape = [read(first + 1 + axis, _WORD) for axis in range(compiled.ndim)]
    return view_of(context, builder, compiled, read(first, cgutils.voidptr_t), shape)


@intrinsic  # type: ignore[untyped-decorator]
def part(_context: Any, vector: Any, _start: Any, _size: Any) -> Any:
    """`vector[start : start + size]` in compiled code, without a slice's clamping."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data = address_of(context, builder, vector, *args)
        return view_of(context, builder, vector, data, [args[2]])

    return vector(vector, types.intp, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def onward(_context: Any, vector: Any, _start: Any) -> Any:
    """`vector[start:]` in compiled code, without a slice's clamping."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        size = builder.sub(_field_of(context, builder, vector, args[0], "nitems"), args[1])
        data = address_of(context, builder, vector, args[0], args[1], size)
        return view_of(context, builder, vector, data, [size])

    return vector(vector, types.intp), generate
