"""Short names for array types, and a few operations that NumPy does slowly."""

from ctypes import c_size_t
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

_DATA_FIELD = object.__basicsize__  # NumPy's ABI keeps the pointer right after the object's header


def data_address(values: NDArray[Any]) -> int:
    """`values.ctypes.data`, at a tenth of its cost. A fit asks for hundreds."""
    return c_size_t.from_address(id(values) + _DATA_FIELD).value


def finite_or_zero(values: Floats) -> Floats:
    """Several times faster than `np.nan_to_num`."""
    return np.where(np.isfinite(values), values, 0.0)


def distinct(keys: Ints) -> Ints:
    """The sorted distinct values. For integers this is several times faster than `np.unique`."""
    keys = np.sort(keys)
    return np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])
