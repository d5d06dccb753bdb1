"""A process in time at new moments, given its values at others. Results are (moment, draw)."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from poolwise.model.series import NEVER, Moments, correlations
from poolwise.model.structures.time import innovations
from poolwise.runtime.arrays import Floats, Ints

Values = Callable[[Ints], Floats]  # at some of the known moments
Noise = Callable[[int], np.random.Generator]  # the same stream whenever it is given the same number

_STREAM_VALUES = 2048


class Bridge(Protocol):
    """Methods take places among the new moments, each of which is there once."""

    def given(self, places: Ints) -> tuple[Floats, Floats]:
        """The mean and the variance, given the known values."""

    def draw(self, places: Ints) -> Floats:
        """Jointly, also over separate calls."""


# By process, and how many of its levels are known: a bridge, and each new level's place in it.
SharedBridges = dict[tuple[int, int], tuple[Bridge, dict[str, int]]]


class Autoregression:
    """A stationary AR(1), which depends only on its nearest value on each side."""

    def __init__(
        self, known: Moments, values: Values, new: Moments, ar: Floats, sd: Floats, noise: Noise
    ) -> None:
        self._known, self._values, self._new = known, values, new
        self._ar, self._sd, self._noise = ar, sd, noise
        self._anchors = np.array(known.around(new))  # (side, moment)

    def _weights(self, back: Floats, ahead: Floats) -> tuple[Floats, Floats, Floats]:
        """Those of the values so far back and ahead, and the share of variance that is left."""
        pairs, kinds = np.unique(back + 1j * ahead, return_inverse=True)
        a, b = (correlations(self._ar, steps[:, None]) for steps in (pairs.real, pairs.imag))
        rest_a, rest_b, rest = 1 - a * a, 1 - b * b, 1 - (a * b) ** 2
        own = kinds if pairs.size > 1 else slice(None)
        return (a * rest_b / rest)[own], (b * rest_a / rest)[own], (rest_a * rest_b / rest)[own]

    def _steps(self, places: Ints, anchors: Ints) -> Floats:
        steps, has = np.full(anchors.shape, NEVER), anchors >= 0
        times = np.broadcast_to(self._new.times[places], anchors.shape)
        steps[has] = np.abs(self._known.times[anchors[has]] - times[has])
        return steps

    def _at(self, anchors: Ints) -> Floats:
        """With a last axis of draws. Each value is read once, and -1 has zero."""
        own, places = np.unique(anchors, return_inverse=True)
        found = np.zeros((own.size, self._ar.size))
        if (has := own >= 0).any():
            found[has] = self._values(own[has])
        return found[places]

    def given(self, places: Ints) -> tuple[Floats, Floats]:
        """The mean and the variance, given the known values."""
        anchors, shape = self._anchors[:, places], (places.size, self._ar.size)
        if (anchors < 0).all():
            return np.zeros(shape), np.broadcast_to(self._sd**2, shape)
        steps = self._steps(places, anchors)
        if (anchors[1] < 0).all():  # a forecast, which needs a third of the work
            back = correlations(self._ar, steps[0, :, None])
            return back * self._at(anchors[0]), self._sd**2 * (1 - back * back)
        (back, ahead, left), ends = self._weights(*steps), self._at(anchors)
        return back * ends[0] + ahead * ends[1], np.broadcast_to(self._sd**2 * left, shape)

    def _normals(self, places: Ints) -> Floats:
        """A stream costs as much to open as many draws, so a few moments share each."""
        shape = max(_STREAM_VALUES // self._ar.size, 1), self._ar.size
        streams, own = np.unique(places // shape[0], return_inverse=True)
        drawn = np.array([self._noise(x).standard_normal(shape) for x in streams.tolist()])
        return np.asarray(drawn[own, places % shape[0]])

    @cached_property
    def _tree(self) -> tuple[Ints, Ints]:
        """Each one's reach, and its parents (side, moment), where -1 is the known value.

        A run between known moments is drawn by halving, so that any of it needs few others.
        """
        order = self._new.order
        opens = np.diff([self._new.series[order], self._anchors[0, order]], prepend=-2).any(axis=0)
        starts, run, at = np.flatnonzero(opens), np.cumsum(opens) - 1, np.arange(order.size)
        turn, length = at - starts[run] + 1, np.diff(starts, append=order.size)[run]
        reach = turn & -turn
        back = np.where(turn > reach, order.take(at - reach, mode="clip"), -1)
        ahead = np.where(turn + reach <= length, order.take(at + reach, mode="clip"), -1)
        ranks = np.argsort(order)
        return reach[ranks], np.array([back, ahead])[:, ranks]

    def draw(self, places: Ints) -> Floats:
        """Jointly, also over separate calls."""
        (reach, parents), times, needed = self._tree, self._new.times, np.unique(places)
        while (more := np.setdiff1d(parents[:, needed], np.append(needed, -1))).size:
            needed = np.union1d(needed, more)
        drawn = self._normals(needed)
        for width in np.unique(reach[needed])[::-1]:
            own = needed[at := reach[needed] == width]
            parent, anchors = parents[:, own], self._anchors[:, own]
            ends = self._at(np.where(is_new := parent >= 0, -1, anchors))
            ends[is_new] = drawn[np.searchsorted(needed, parent[is_new])]
            steps = np.where(is_new, np.abs(times[parent] - times[own]), self._steps(own, anchors))
            back, ahead, left = self._weights(*steps)
            drawn[at] = back * ends[0] + ahead * ends[1] + self._sd * np.sqrt(left) * drawn[at]
        return np.asarray(drawn[np.searchsorted(needed, places)])


class Walk:
    """A random walk, from its innovations over the known times and the new ones together."""

    def __init__(
        self, order: int, known: Moments, values: Values, new: Moments, sd: Floats, noise: Noise
    ) -> None:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        size, times = known.times.size, np.append(known.times, new.times)
        whitener = innovations(times, order, float(np.median(known.steps))).tocsr()
        whitener = whitener[np.unique(whitener[:, size:].nonzero()[0])]
        unknown, near = whitener[:, size:], np.unique(whitener[:, :size].nonzero()[1])
        # Least squares as one larger system: its normal equations lose twice the digits.
        self._count, self._size = unknown.shape
        blocks = [[sparse.eye_array(self._count), unknown], [unknown.T, None]]
        self._factor = splu(sparse.block_array(blocks, format="csc"))
        self._mean = -self._nearest(whitener[:, near] @ values(near))
        self._sd, self._noise = sd, noise

    def _nearest(self, wanted: Floats) -> Floats:
        """The unknown values whose innovations are nearest to these."""
        padded = np.vstack([wanted, np.zeros((self._size, wanted.shape[1]))])
        return np.asarray(self._factor.solve(padded)[self._count :])

    def given(self, places: Ints) -> tuple[Floats, Floats]:
        """The mean and the variance, given the known values."""
        units = 1.0 * (np.arange(-self._count, self._size)[:, None] == places)
        variances = (self._factor.solve(units)[: self._count] ** 2).sum(axis=0)
        return self._mean[places], variances[:, None] * self._sd**2

    @cached_property
    def _drawn(self) -> Floats:
        normals = self._noise(0).standard_normal((self._count, self._sd.size))
        return np.asarray(self._mean + self._sd * self._nearest(normals))

    def draw(self, places: Ints) -> Floats:
        """Jointly, also over separate calls."""
        return self._drawn[places]
