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


class Bridge(Protocol):
    """Methods take places among the new moments, each of which is there once."""

    def mean(self, places: Ints) -> Floats:
        """Given the known values."""

    def variance(self, places: Ints) -> Floats:
        """Likewise."""

    def draw(self, places: Ints) -> Floats:
        """Jointly, also over separate calls."""


class Autoregression:
    """A stationary AR(1), which depends only on its nearest value on each side."""

    def __init__(
        self, known: Moments, values: Values, new: Moments, ar: Floats, sd: Floats, noise: Noise
    ) -> None:
        self._known, self._values, self._new = known, values, new
        self._ar, self._sd, self._noise = ar, sd, noise
        self.before, self.after = known.around(new)

    def _weights(self, back: Floats, ahead: Floats) -> tuple[Floats, Floats, Floats]:
        """Those of the values so far back and ahead, and the share of variance that is left."""
        steps, places = np.unique(np.concatenate([back, ahead]), return_inverse=True)
        a, b = np.split(correlations(self._ar, steps[:, None])[places], 2)
        rest_a, rest_b, rest = 1 - a * a, 1 - b * b, 1 - (a * b) ** 2
        return a * rest_b / rest, b * rest_a / rest, rest_a * rest_b / rest

    def _steps(self, places: Ints, anchors: Ints) -> Floats:
        times = np.append(self._known.times, NEVER)[anchors]
        return np.asarray(np.abs(times - self._new.times[places]))

    def _at(self, anchors: Ints) -> Floats:
        found = np.zeros((anchors.size, self._ar.size))
        if (has := anchors >= 0).any():
            found[has] = self._values(anchors[has])
        return found

    def _given_known(self, places: Ints) -> tuple[Floats, Floats, Floats]:
        return self._weights(*(self._steps(places, x[places]) for x in (self.before, self.after)))

    def mean(self, places: Ints) -> Floats:
        """Given the known values."""
        back, ahead, _ = self._given_known(places)
        return back * self._at(self.before[places]) + ahead * self._at(self.after[places])

    def variance(self, places: Ints) -> Floats:
        """Likewise."""
        return np.asarray(self._sd**2 * self._given_known(places)[2])

    @cached_property
    def _tree(self) -> tuple[Ints, Ints]:
        """Each one's reach, and its parents (side, moment), where -1 is the known value.

        A run between known moments is drawn by halving, so that any of it needs few others.
        """
        order = self._new.order
        opens = np.diff([self._new.series[order], self.before[order]], prepend=-2).any(axis=0)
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
        drawn = np.array([self._noise(x).standard_normal(self._ar.size) for x in needed.tolist()])
        for width in np.unique(reach[needed])[::-1]:
            own, steps, ends = needed[at := reach[needed] == width], [], []
            for parent, anchor in zip(parents[:, own], (self.before, self.after), strict=True):
                is_new, known = parent >= 0, anchor[own]
                ends.append(self._at(np.where(is_new, -1, known)))
                ends[-1][is_new] = drawn[np.searchsorted(needed, parent[is_new])]
                between = np.abs(times[parent] - times[own])
                steps.append(np.where(is_new, between, self._steps(own, known)))
            back, ahead, left = self._weights(*steps)
            drawn[at] = back * ends[0] + ahead * ends[1] + self._sd * np.sqrt(left) * drawn[at]
        return np.asarray(drawn[np.searchsorted(needed, places)])


class Walk:
    """A random walk, from its innovations over the known times and the new ones together."""

    def __init__(
        self, order: int, known: Moments, values: Values, new: Moments, sd: Floats, noise: Noise
    ) -> None:
        from scipy.sparse.linalg import splu

        size, times = known.times.size, np.append(known.times, new.times)
        whitener = innovations(times, order, float(np.median(known.steps))).tocsr()
        whitener = whitener[np.unique(whitener[:, size:].nonzero()[0])]
        self._unknown, near = whitener[:, size:], np.unique(whitener[:, :size].nonzero()[1])
        self._solve = splu((self._unknown.T @ self._unknown).tocsc()).solve
        self._mean = -self._solve(self._unknown.T @ (whitener[:, near] @ values(near)))
        self._sd, self._noise = sd, noise

    def mean(self, places: Ints) -> Floats:
        """Given the known values."""
        return np.asarray(self._mean[places])

    def variance(self, places: Ints) -> Floats:
        """Likewise."""
        units = 1.0 * (np.arange(len(self._mean))[:, None] == places)
        return np.asarray(self._solve(units)[places].diagonal()[:, None] * self._sd**2)

    @cached_property
    def _drawn(self) -> Floats:
        normals = self._noise(0).standard_normal((self._unknown.shape[0], self._sd.size))
        return np.asarray(self._mean + self._sd * self._solve(self._unknown.T @ normals))

    def draw(self, places: Ints) -> Floats:
        """Jointly, also over separate calls."""
        return self._drawn[places]
