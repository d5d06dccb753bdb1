"""A family's kernel as an argument of the sampler, which is then compiled once for all families."""

import functools
from typing import Any

import numba
import numpy as np

from poolwise.model.family import Kernel
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats
from poolwise.runtime.compile import callback


@callback
def _never_called(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats) -> None:
    """Stands in where sampling reads no rows, as it is quicker to compile than any family."""


@functools.cache
def as_argument(kernel: Kernel | None) -> Any:
    """Compile the kernel, and wrap it so that Numba types it by its signature alone."""
    examples = (Observations.of([0.0]), 0, np.zeros(1), np.zeros(1), np.zeros((3, 1)))
    signature = numba.types.none(*map(numba.typeof, examples))
    dispatcher: Any = kernel or _never_called
    return numba.types.CompileResultWAP(dispatcher.get_compile_result(signature))
