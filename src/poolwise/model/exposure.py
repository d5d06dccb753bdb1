"""rate(t): a count over an exposure t has t times the mean, and t times any shape."""

import functools

from poolwise.jit.compile import callback, made_of
from poolwise.jit.pointers import in_row
from poolwise.jit.stack import PIECE, from_column, scratch
from poolwise.jit.structs import part
from poolwise.jit.vectormath import lesser, log
from poolwise.model.family import Kernel
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats


@functools.cache
def with_exposure(inner: Kernel, names: tuple[str, ...]) -> Kernel:
    """The kernel for a log rate, from one for a log mean that has parameters of these names."""
    count, shape = len(names), names.index("shape") if "shape" in names else -1

    @callback
    @made_of(inner)
    def exposed(
        rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats
    ) -> None:
        moved, own = scratch(out, 1)[0], scratch(out, count)
        for start in range(0, eta.size, PIECE):
            size = lesser(PIECE, eta.size - start)
            given, exposure = part(eta, start, size), part(rows.exposure, first + start, size)
            for i in range(size):
                moved[i] = given[i] + log(exposure[i])
            for j in range(count):
                for i in range(size):
                    factor = exposure[i] if j == shape else 1.0
                    own[j, i] = in_row(parameters, j, start + i) * factor
            inner(rows, first + start, part(moved, 0, size), own, from_column(out, start))

    return exposed
