"""Moments in time within series, and the AR(1) correlation between them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolwise.model.family import FamilyParameter
from poolwise.model.priors import Beta, Uniform
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import InputError

NEVER = 1e300  # the step from before a series began
_DIGITS = 9  # of a step, against the usual one, beyond which it differs only by rounding
_LEAST_LOG = -150  # of a correlation. Products that underflow are many times as slow
_SHORTEST_STEP, _LONGEST_STEP = 0.02, 1e6


@dataclass(frozen=True)
class Moments:
    """Each row's, or each level's."""

    series: Ints
    times: Floats

    def take(self, rows: Ints | slice) -> "Moments":
        """Some of them."""
        return Moments(self.series[rows], self.times[rows])

    @cached_property
    def order(self) -> Ints:
        """By series, and then by time."""
        return np.lexsort((self.times, self.series))

    def previous(self, counted: Bools | None = None) -> tuple[Ints, Floats]:
        """The one before each among those that count, and the step from it; or itself and NEVER."""
        order = self.order if counted is None else self.order[counted[self.order]]
        follows = np.diff(self.series[order]) == 0
        later, earlier = order[1:][follows], order[:-1][follows]
        places, steps = np.arange(self.times.size), np.full(self.times.size, NEVER)
        places[later], own = earlier, self.times[later] - self.times[earlier]
        digits = _DIGITS - int(np.log10(np.median(own) or 1)) if own.size else 0
        steps[later] = own.round(digits)
        return places, steps

    def _keys(self, others: "Moments") -> list[Ints]:
        """For these and for some others: whole numbers that ascend as `order` does."""
        times, ranks = np.unique(np.append(self.times, others.times), return_inverse=True)
        return np.split(
            np.append(self.series, others.series) * times.size + ranks, [self.times.size]
        )

    def around(self, others: "Moments") -> tuple[Ints, Ints]:
        """The last of these before each of the others in its series, and the first after; or -1."""
        own, wanted = self._keys(others)
        order, series = np.append(self.order, -1), np.append(self.series, -1)
        before = order[np.searchsorted(own[self.order], wanted) - 1]
        after = order[np.searchsorted(own[self.order], wanted, "right")]
        before[series[before] != others.series] = after[series[after] != others.series] = -1
        return before, after

    def has(self, others: "Moments") -> Bools:
        """Whether each of the others is one of these."""
        own, wanted = self._keys(others)
        return np.isin(wanted, own)

    def distinct(self) -> tuple["Moments", Ints]:
        """Each once, and the places of these among them."""
        _, firsts, places = np.unique(self._keys(self.take(slice(0)))[0], True, True)
        return self.take(firsts), places

    @cached_property
    def steps(self) -> Floats:
        """Those between neighbours."""
        steps = self.previous()[1]
        return np.asarray(steps[steps < NEVER])


def correlation_parameter(moments: Moments) -> FamilyParameter:
    """The correlation one unit of time apart. By default, that a usual step apart is uniform.

    A negative one has no meaning at a fraction of a unit, and needs steps of 1 to tell its sign.
    """
    steps = moments.steps
    if not steps.size:
        raise InputError("ar() needs a series with at least two times, and each has one.")
    if not _SHORTEST_STEP <= (usual := float(np.median(steps))) <= _LONGEST_STEP:
        raise InputError(
            f"The usual step in time is {usual:.3g}, so the correlation one unit apart cannot be "
            f"told from {int(usual > 1)}. Change the unit, as in ar(I(time / {usual:.3g}))."
        )
    is_signed = steps.min() == 1 and (steps % 1 == 0).all()
    prior = Uniform(-1, 1) if is_signed and usual == 1 else Beta(usual, 1)
    return FamilyParameter("ar", prior, 0.5 ** (1 / usual), low=-1.0 * is_signed, high=1.0)


def signs(steps: Floats) -> Floats:
    """What a negative correlation's power is multiplied by: 1 or -1 at a whole step."""
    return np.cos(np.pi * (steps % 2))


def correlations(ar: Floats | float, steps: Floats) -> Floats:
    """At each step apart."""
    sizes = np.exp(np.maximum(np.log(np.abs(ar).clip(1e-300)) * steps, _LEAST_LOG))
    is_negative = np.less(ar, 0)
    return np.asarray(
        sizes * np.where(is_negative, signs(steps), 1) if is_negative.any() else sizes
    )
