"""A family's kernel as an argument of the sampler, which is then compiled once for all families."""

import functools
from typing import Any

import numba
import numpy as np

from poolwise.model.family import Kernel
from poolwise.model.observations import Observations


@functools.cache
def as_argument(kernel: Kernel) -> Any:
    """Compile the kernel, and wrap it so that Numba types it by its signature alone."""
    examples = (Observations.of([0.0]), 0, np.zeros(1), np.zeros(1), np.zeros((3, 1)))
    signature = numba.types.none(*map(numba.typeof, examples))
    dispatcher: Any = kernel
    return numba.types.CompileResultWAP(dispatcher.get_compile_result(signature))
