"""Solves and quadratic forms with the inverse of a sparse positive definite matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from poolwise.jit.compile import kernel
from poolwise.runtime.arrays import Floats, Ints

_Columns = tuple[Ints, Ints, Floats]  # compressed: their starts, rows and values


class Inverse:
    """The matrix, reordered, is L D L'."""

    def __init__(self, matrix: Any) -> None:
        from scipy.sparse.linalg import splu

        options = {"SymmetricMode": True}
        self._factor = splu(sparse.csc_array(matrix), "MMD_AT_PLUS_A", 0.0, options=options)

    def times(self, vectors: Floats) -> Floats:
        """Of one vector, or of each column."""
        return np.asarray(self._factor.solve(vectors))

    def forms(self, vectors: Any) -> Floats:
        """v' inverse v for each sparse column v. It reads only the part of L that v reaches."""
        factor, found = self._factor, np.zeros(vectors.shape[1])
        ordered = sparse.csr_array(vectors)[np.argsort(factor.perm_c)]
        lower, pivots = _columns(sparse.tril(factor.L, -1)), factor.U.diagonal()
        _add_forms(lower, pivots, _columns(ordered), np.zeros(pivots.size), found)
        return found


def _columns(matrix: Any) -> _Columns:
    own = sparse.csc_array(matrix)
    return own.indptr.astype(np.uint32), own.indices.astype(np.uint32), own.data.astype(np.float64)


@kernel
def _add_forms(
    lower: _Columns, pivots: Floats, vectors: _Columns, solved: Floats, found: Floats
) -> None:
    """found[k] += |inverse(L) v_k|^2, over the pivots. `solved` begins and ends as zeros."""
    (starts, rows, values), (v_starts, v_rows, v_values) = lower, vectors
    for k in range(found.size):
        first = pivots.size
        for at in range(v_starts[k], v_starts[k + 1]):
            solved[v_rows[at]] = v_values[at]
            first = min(first, int(v_rows[at]))
        for j in range(first, pivots.size):
            own = solved[j]
            if own != 0:
                found[k] += own * own / pivots[j]
                solved[j] = 0.0
                for at in range(starts[j], starts[j + 1]):
                    solved[rows[at]] -= own * values[at]
