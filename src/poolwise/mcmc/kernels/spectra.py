"""A wide block's solves, in axes that make its precision diagonal at every sigma.

With A = scale G + P and axes V such that V G V' and V P V' are diagonal, inverse(L) is
diag(roots) V. So a new scale costs p steps, where a factorisation costs p^3 / 3.
"""

import math

from poolwise.jit.compile import callback, step
from poolwise.jit.structs import part
from poolwise.jit.vectormath import sum_of_logs
from poolwise.mcmc.kernels.state import Cholesky, Spectrum
from poolwise.mcmc.kernels.vectors import add, add_dots, add_rows, assign, clear
from poolwise.runtime.arrays import Floats

# Rows of `Cholesky.memory`. NaN stands for what is not known.
_VECTOR, _TURNED_VECTOR, _GRADIENT, _TURNED_GRADIENT, _SCALES, _SCRATCH = range(6)
MEMORY_ROWS = 6
_NOW, _THEN = range(2)  # the scale, and what it was for the remembered vector
_ROUNDING = 2e-15


@callback
def rescale_axes(spectrum: Spectrum, factor: Cholesky, scale: float, gradient: Floats) -> None:
    """In place of a factorisation. `gradient` is the surrogate's, which the scale multiplies."""
    memory, size = factor.memory, spectrum.order.size
    memory[_SCALES, _NOW] = scale
    for i in range(size):
        factor.roots[i] = 1 / math.sqrt(scale * spectrum.of_data[i] + spectrum.of_prior[i])
        if memory[_GRADIENT, i] != gradient[i]:
            memory[_GRADIENT, i], memory[_TURNED_GRADIENT, 0] = gradient[i], math.nan
    factor.log_roots[0] = sum_of_logs(part(factor.roots, 0, size))


@step
def _turn(spectrum: Spectrum, into: Floats, vector: Floats) -> None:
    size = spectrum.order.size
    clear(part(into, 0, size))
    add_dots(into, 1.0, part(vector, 0, size), spectrum.axes, spectrum.order, 0)


@step
def _is_remembered(memory: Floats, vector: Floats) -> bool:
    """Whether only the scale has changed it, as between two proposals for sigma."""
    now, then = memory[_SCALES, _NOW], memory[_SCALES, _THEN]
    for i in range(vector.size):
        miss = vector[i] - memory[_VECTOR, i] - (now - then) * memory[_GRADIENT, i]
        size = math.fabs(vector[i]) + math.fabs(now * memory[_GRADIENT, i])
        if not math.fabs(miss) <= _ROUNDING * size:
            return False
    return True


@callback
def whiten_on_axes(spectrum: Spectrum, factor: Cholesky, vector: Floats) -> None:
    """vector = inverse(L) vector."""
    memory, own = factor.memory, part(vector, 0, spectrum.order.size)
    if not _is_remembered(memory, own):
        assign(part(memory[_VECTOR], 0, own.size), 1.0, own)
        _turn(spectrum, memory[_TURNED_VECTOR], own)
        memory[_SCALES, _THEN] = memory[_SCALES, _NOW]
    assign(own, 1.0, memory[_TURNED_VECTOR])
    shift = memory[_SCALES, _NOW] - memory[_SCALES, _THEN]
    if shift != 0:
        if math.isnan(memory[_TURNED_GRADIENT, 0]):
            _turn(spectrum, memory[_TURNED_GRADIENT], memory[_GRADIENT])
        add(own, shift, memory[_TURNED_GRADIENT])
    for i in range(own.size):
        own[i] *= factor.roots[i]


@callback
def unwhiten_on_axes(spectrum: Spectrum, factor: Cholesky, vector: Floats) -> None:
    """vector = inverse(L') vector."""
    along, own = factor.memory[_SCRATCH], part(vector, 0, spectrum.order.size)
    for i in range(own.size):
        along[i], own[i] = factor.roots[i] * own[i], 0.0
    add_rows(own, 1.0, along, spectrum.axes, spectrum.order, 0)
