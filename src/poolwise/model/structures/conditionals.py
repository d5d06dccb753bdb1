"""Each level of a structure given all the others, for many draws at once.

With the hidden nodes integrated out, the levels x have a precision P. Along a move x + t d, they
are normal with precision d'Pd, and the draw lies d'Px / d'Pd from the mean. A level moves by
itself, unless it is in a set of levels that sums to zero. Then a few companions share the
opposite move.
"""

from collections.abc import Iterator
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from poolwise.model.structures.inverses import Inverse
from poolwise.model.structures.structure import Structure
from poolwise.runtime.arrays import Floats, Ints

_SPACING = 0.125  # between knots, in log odds. A precision then errs by 0.2% at most
_VALUES_AT_ONCE = 1 << 21
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class _Marginal:
    """P at one value of any parameter.

    For levels l and hidden nodes h, it is Q_ll - Q_lh inverse(Q_hh) Q_hl + R' inverse(S) R. Each
    set with a hidden node has a row of R, which gives its sum with those nodes at their mean, and
    S is the covariance of these sums given the levels.
    """

    def __init__(self, structure: Structure, value: float) -> None:
        precision, size = structure.precision_at(value), len(structure.levels)
        self._own, self._across = precision[:size, :size], precision[size:, :size]
        self._hidden = Inverse(precision[size:, size:]) if self._across.shape[0] else None
        self._sums = np.zeros((0, size))  # R, whitened
        sets = [own for own in structure.sums_to_zero if own.max() >= size]
        if sets and self._hidden:
            members = np.array([np.bincount(own, minlength=precision.shape[0]) for own in sets])
            solved = self._hidden.times(members[:, size:].T.astype(np.float64))
            root = np.linalg.cholesky(members[:, size:] @ solved)
            self._sums = np.linalg.solve(root, members[:, :size] - solved.T @ self._across)

    def times(self, x: Floats) -> Floats:
        found = self._own @ x
        if self._hidden:
            found -= self._across.T @ self._hidden.times(self._across @ x)
            found += self._sums.T @ (self._sums @ x)
        return np.asarray(found)

    def along(self, moves: Any) -> Floats:
        """d'Pd for each row d."""
        found = (moves @ self._own).multiply(moves).sum(axis=1)
        if self._hidden:
            found -= self._hidden.forms(self._across @ moves.T)
            found += ((moves @ self._sums.T) ** 2).sum(axis=1)
        return np.asarray(found)


class Move(NamedTuple):
    """The levels that change when one is integrated out, ascending, and by how much."""

    levels: Ints
    shares: Floats


class Conditionals:
    """Where P depends on a parameter, it is found at some of the draws, and interpolated."""

    def __init__(self, structure: Structure, effects: Floats, values: Floats, sizes: Ints) -> None:
        """`effects` is (draw, effect, level), at `values` of any parameter. `sizes` count rows."""
        self.bound, self._sizes, self._lock = _bound_together(structure), sizes, Lock()
        self._scale = _stretched(structure, values)
        ascending, draws = np.unique(self._scale, return_index=True)
        at = _spaced(ascending)
        self._knots = ascending[at]
        self._marginals = [_Marginal(structure, value) for value in values[draws[at]]]
        self._pulls = np.zeros((effects.shape[2], *effects.shape[:2]))  # P x
        for marginal, some, weights in self._pieces(effects[0].size):
            pulls = marginal.times(effects[some].reshape(-1, effects.shape[2]).T.copy())
            self._pulls[:, some] += pulls.reshape(len(pulls), some.size, -1) * weights[:, None]
        self._moves: dict[int, Any] = {}
        self._precisions: dict[int, Floats] = {}  # (level, knot)

    def _pieces(self, size: int) -> Iterator[tuple[_Marginal, Ints, Floats]]:
        """For each knot, the draws beside it and its weight in each."""
        step = max(_VALUES_AT_ONCE // size, 1)
        for marginal, unit in zip(self._marginals, np.eye(self._knots.size), strict=True):
            weights = np.interp(self._scale, self._knots, unit)
            near = np.flatnonzero(weights)
            for draws in np.split(near, range(step, near.size, step)):
                yield marginal, draws, weights[draws]

    def move(self, level: int, companions: int) -> Move:
        """With at most so many companions. It is empty if the level cannot move."""
        moves = self._moves_with(companions)
        own = slice(moves.indptr[level], moves.indptr[level + 1])
        return Move(moves.indices[own], moves.data[own])

    def given_rest(self, level: int, companions: int) -> tuple[Floats, Floats]:
        """Along that move: each draw less its mean, (draw, effect), and the precision, (draw,)."""
        levels, shares = self.move(level, companions)
        with self._lock:
            if companions not in self._precisions:
                each = [own.along(self._moves[companions]) for own in self._marginals]
                self._precisions[companions] = np.column_stack(each)
        precisions = np.interp(self._scale, self._knots, self._precisions[companions][level])
        return np.tensordot(shares, self._pulls[levels], 1) / precisions[:, None], precisions

    def _moves_with(self, companions: int) -> Any:
        """Companions are the smallest levels that are in the same sets, and lie far apart."""
        if companions not in self._moves:
            size = self._sizes.size
            moves: Any = sparse.eye_array(size, format="csr")
            entries = []
            for own in self.bound:
                few = own[np.lexsort((own * _GOLDEN_RATIO % 1, self._sizes[own]))[: companions + 1]]
                level, other = own.repeat(few.size), np.tile(few, own.size)
                counts = (few.size - np.isin(own, few)).repeat(few.size)
                kept = (level != other) | (counts == 0)  # a lone level cancels its own move
                entries.append([x[kept] for x in (1 / counts.clip(1), level, other)])
            if entries:
                shares, level, other = map(np.concatenate, zip(*entries, strict=True))
                opposite = sparse.csr_array((shares, (level, other)), (size, size))
                moves = (moves - opposite).sorted_indices()
            self._moves[companions] = moves
        return self._moves[companions]


def _bound_together(structure: Structure) -> list[Ints]:
    """The levels that are in the same sets, of those sets that have no hidden node to give way."""
    size = len(structure.levels)
    kinds, count = np.zeros(size, np.intp), 1
    for own in (own for own in structure.sums_to_zero if own.max() < size):
        kinds[own] = count + np.unique(kinds[own], return_inverse=True)[1]
        count = kinds[own].max() + 1
    runs = np.split(np.argsort(kinds, kind="stable"), np.bincount(kinds).cumsum()[:-1])
    return [own for own in runs[1:] if own.size]


def _spaced(ascending: Floats) -> list[int]:
    """The places of a few knots, such that no value lies in a wide gap between two."""
    reach, at = np.searchsorted(ascending, ascending + _SPACING) - 1, [0]
    while at[-1] + 1 < ascending.size:
        at.append(max(int(reach[at[-1]]), at[-1] + 1))
    return at


def _stretched(structure: Structure, values: Floats) -> Floats:
    """The parameter on a scale with no limits, on which P is smooth."""
    if structure.dependence is None:
        return np.zeros(values.size)
    own = structure.dependence.parameter
    limits = [(sign, end) for sign, end in [(1, own.low), (-1, own.high)] if np.isfinite(end)]
    logs = [sign * np.log(np.abs(values - end).clip(1e-300)) for sign, end in limits]
    return np.asarray(np.sum(logs, axis=0) if logs else values / (values.std() or 1))
