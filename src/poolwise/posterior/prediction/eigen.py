"""Eigenvalues and axes of very many small symmetric matrices."""

import math

import numpy as np

from poolwise.jit.compile import kernel, step
from poolwise.runtime.arrays import Floats

_LARGEST = 5  # past this size, LAPACK's cost for each matrix no longer outweighs its work
_TILE = 64
_MOST_SWEEPS = 12
_SETTLED = 1e-15  # of what is off the diagonal, beside what is on it


def eigh(matrices: Floats) -> tuple[Floats, Floats]:
    """As `np.linalg.eigh`, but in no order."""
    *shape, size, _ = matrices.shape
    if size > _LARGEST:
        values, axes = np.linalg.eigh(matrices)
        return values, axes
    flat = np.require(matrices.reshape(-1, size, size), np.float64, ["C", "W"])
    values, axes = np.empty(flat.shape[:2]), np.empty(flat.shape)
    _jacobi(flat, np.zeros((2, size, size, _TILE)), np.empty((2, _TILE)), values, axes)
    return values.reshape(*shape, size), axes.reshape(matrices.shape)


@kernel
def _jacobi(matrices: Floats, work: Floats, turn: Floats, values: Floats, axes: Floats) -> None:
    """Rotate A to J'AJ and V to VJ until A is diagonal, with a tile of matrices side by side."""
    a, v, size = work[0], work[1], matrices.shape[1]
    for first in range(0, len(matrices), _TILE):
        width = min(_TILE, len(matrices) - first)
        for p in range(size):
            for q in range(size):
                for d in range(width):
                    a[p, q, d], v[p, q, d] = matrices[first + d, p, q], 1.0 if p == q else 0.0
        for _ in range(_MOST_SWEEPS):
            is_done = True
            for p in range(size):
                for q in range(p):
                    if _set_turn(a[p, p], a[q, q], a[p, q], turn[0], turn[1]):
                        is_done = False
                        for k in range(size):
                            _rotate(a[k, p], a[k, q], turn[0], turn[1])
                            _rotate(v[k, p], v[k, q], turn[0], turn[1])
                        for k in range(size):
                            _rotate(a[p, k], a[q, k], turn[0], turn[1])
            if is_done:
                break
        for p in range(size):
            for d in range(width):
                values[first + d, p] = a[p, p, d]
                for q in range(size):
                    axes[first + d, p, q] = v[p, q, d]


@step
def _set_turn(pp: Floats, qq: Floats, pq: Floats, cosines: Floats, sines: Floats) -> bool:
    """The smaller rotation that makes pq zero. Return whether any matrix needs one."""
    needed = 0
    for d in range(pq.size):
        is_needed = math.fabs(pq[d]) > _SETTLED * (math.fabs(pp[d]) + math.fabs(qq[d]))
        x = (qq[d] - pp[d]) / (2 * pq[d])
        t = math.copysign(1 / (math.fabs(x) + math.sqrt(x * x + 1)), x) if is_needed else 0.0
        cosines[d] = 1 / math.sqrt(t * t + 1)
        sines[d] = t * cosines[d]
        needed += is_needed
    return needed > 0


@step
def _rotate(x: Floats, y: Floats, cosines: Floats, sines: Floats) -> None:
    for d in range(x.size):
        x[d], y[d] = cosines[d] * x[d] - sines[d] * y[d], sines[d] * x[d] + cosines[d] * y[d]
