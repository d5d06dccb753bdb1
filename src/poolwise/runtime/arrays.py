"""Short names for array types, and one operation that NumPy does slowly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def distinct(keys: Ints) -> Ints:
    """The sorted distinct values. For integers this is several times faster than `np.unique`."""
    keys = np.sort(keys)
    return np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])
