"""A wide block's solves, in axes that make its precision diagonal at every sigma.

With A = scale G + P and axes V such that V G V' and V P V' are diagonal, inverse(L) is
diag(roots) V. So a new scale costs p steps, where a factorisation costs p^3 / 3. Each of k
loose axes adds a dense row to L, and they cost p k^2.
"""

import math

from poolwise.jit.compile import callback, step
from poolwise.jit.structs import part
from poolwise.jit.vectormath import sum_of_logs
from poolwise.mcmc.kernels.factors import Cholesky, Spectrum
from poolwise.mcmc.kernels.state import Chain
from poolwise.mcmc.kernels.vectors import add, add_dots, add_rows, assign, clear, dot
from poolwise.runtime.arrays import Floats

# Rows of `Cholesky.memory`. NaN stands for what is not known.
_VECTOR, _TURNED_VECTOR, _GRADIENT, _TURNED_GRADIENT, _SCALES, _SCRATCH = range(6)
_LOOSE = 6  # onward: each loose axis's row of L, with zero at that axis and at later loose ones
AXES_PER_LOOSE = 8  # at least
_NOW, _THEN = range(2)  # the scale, and what it was for the remembered vector
_ROUNDING = 2e-15


def memory_rows(size: int) -> int:
    """For a trunk of this size."""
    return _LOOSE + size // AXES_PER_LOOSE


@step
def _factor_loose(spectrum: Spectrum, factor: Cholesky, scale: float, precisions: Floats) -> None:
    loose, weights, roots = spectrum.loose, spectrum.weights, factor.roots
    for k in range(loose.size):
        row = factor.memory[_LOOSE + k]
        for i in range(row.size):
            row[i] = (scale * spectrum.data_rows[k, i] + spectrum.prior_rows[k, i]) * roots[i]
    for k in range(loose.size):
        row = factor.memory[_LOOSE + k]
        for j in range(k + 1):
            at = loose[j]
            rest = scale * spectrum.data_rows[k, at] + spectrum.prior_rows[k, at]
            for m in range(spectrum.changing.size):
                rest += precisions[spectrum.changing[m]] * weights[k, m] * weights[j, m]
            rest -= dot(row, factor.memory[_LOOSE + j])
            if j < k:
                row[at] = rest * roots[at]
            else:
                roots[at] = 1 / math.sqrt(rest)


@callback
def rescale_axes(spectrum: Spectrum, factor: Cholesky, scale: float, chain: Chain) -> None:
    """In place of a factorisation."""
    memory, size, gradient = factor.memory, spectrum.order.size, chain.gradients[0]
    memory[_SCALES, _NOW] = scale
    for i in range(size):
        factor.roots[i] = 1 / math.sqrt(scale * spectrum.of_data[i] + spectrum.of_prior[i])
        if memory[_GRADIENT, i] != gradient[i]:
            memory[_GRADIENT, i], memory[_TURNED_GRADIENT, 0] = gradient[i], math.nan
    _factor_loose(spectrum, factor, scale, chain.prior_precisions)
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
    for k in range(spectrum.loose.size):
        at = spectrum.loose[k]
        own[at] -= factor.roots[at] * dot(own, factor.memory[_LOOSE + k])


@callback
def unwhiten_on_axes(spectrum: Spectrum, factor: Cholesky, vector: Floats) -> None:
    """vector = inverse(L') vector."""
    along, own = factor.memory[_SCRATCH], part(vector, 0, spectrum.order.size)
    for k in range(spectrum.loose.size - 1, -1, -1):
        at = spectrum.loose[k]
        add(own, -factor.roots[at] * own[at], factor.memory[_LOOSE + k])
    for i in range(own.size):
        along[i], own[i] = factor.roots[i] * own[i], 0.0
    add_rows(own, 1.0, along, spectrum.axes, spectrum.order, 0)
