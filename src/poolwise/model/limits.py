"""Interval censoring and truncation, round any kernel that gives its tails."""

import functools
import math

from poolwise.jit.compile import callback, elementwise, made_of, step
from poolwise.jit.stack import PIECE, from_column, scratch
from poolwise.jit.structs import onward, part
from poolwise.jit.vectormath import lesser
from poolwise.model.family import DENSITY, LEAST_WEIGHT, SCORE, WEIGHT, Kernel
from poolwise.model.observations import INTERVAL, LEFT, OBSERVED, RIGHT, Observations
from poolwise.runtime.arrays import Floats, Ints

_LOG_HALF = math.log(0.5)
_LEAST_LOG_MASS = -1e10  # below it, a density over that mass is mostly rounding
_LEAST_SHARE = 0.01  # of its weight, that truncation leaves a row


@step
def _piece(rows: Observations, first: int, y: Floats, sides: Ints) -> Observations:
    """The rows from `first` on, with other responses."""
    return Observations(
        y,
        onward(rows.trials, first),
        onward(rows.se, first),
        onward(rows.weights, first),
        sides,
        onward(rows.stratum, first),
        onward(rows.end, first),
        onward(rows.lower, first),
        onward(rows.upper, first),
        onward(rows.exposure, first),
    )


@elementwise
def _set(out: Floats, i: int, density: float, score: float, weight: float) -> None:
    out[DENSITY, i], out[SCORE, i], out[WEIGHT, i] = density, score, weight


@step
def _subtract(large: Floats, small: Floats, i: int, out: Floats) -> None:
    """From the logs of two probabilities to that of their difference, with its derivatives."""
    odds = 1 / math.expm1(large[DENSITY, i] - small[DENSITY, i])
    density, score, weight = large[DENSITY, i], large[SCORE, i], large[WEIGHT, i]
    if density > -math.inf and odds != 0:
        gap = score - small[SCORE, i]
        density = density - math.log1p(odds) if odds > 0 else -math.inf
        score += odds * gap
        weight += odds * (weight - small[WEIGHT, i] + (1 + odds) * gap * gap)
    _set(out, i, density, score, weight)


@step
def _set_covered(rows: Observations, first: int, low: Floats, high: Floats) -> None:
    """What each censored row says of its value, within its bounds. Others say nothing."""
    for i in range(low.size):
        at, side = first + i, rows.censoring[first + i]
        low[i], high[i] = -math.inf, math.inf
        if side != OBSERVED:
            above = -math.inf if side == LEFT else rows.y[at]
            most = rows.end[at] if side == INTERVAL else rows.y[at] if side == LEFT else math.inf
            low[i] = above if above > rows.lower[at] else rows.lower[at]
            high[i] = most if most < rows.upper[at] else rows.upper[at]


@step
def _divide(out: Floats, mass: Floats, size: int) -> None:
    for i in range(size):
        weight, least = out[WEIGHT, i] - mass[WEIGHT, i], _LEAST_SHARE * math.fabs(out[WEIGHT, i])
        weight = weight if weight > least else least + LEAST_WEIGHT
        if mass[DENSITY, i] > _LEAST_LOG_MASS:
            density = out[DENSITY, i] - mass[DENSITY, i]
            _set(out, i, density, out[SCORE, i] - mass[SCORE, i], weight)
        else:
            _set(out, i, -math.inf, 0.0, LEAST_WEIGHT)


@functools.cache
def with_limits(inner: Kernel) -> Kernel:
    """The kernel that also reads INTERVAL, and each row's `lower` and `upper`."""

    @step
    @made_of(inner)
    def tails(piece: Observations, at: Floats, eta: Floats, own: Floats, out: Floats) -> None:
        """Set the rows that `piece` censors at a finite `at`, and leave the others."""
        found, wanted = scratch(out, 3), False
        for i in range(eta.size):
            is_finite = math.fabs(at[i]) < math.inf
            piece.y[i] = at[i] if is_finite else 1.0
            piece.censoring[i] *= is_finite
            wanted |= piece.censoring[i] != OBSERVED
        if wanted:
            inner(piece, 0, eta, own, found)
        for i in range(eta.size):
            if piece.censoring[i]:
                _set(out, i, found[DENSITY, i], found[SCORE, i], found[WEIGHT, i])

    @step
    @made_of(inner)
    def between(
        piece: Observations, low: Floats, high: Floats, eta: Floats, own: Floats, out: Floats
    ) -> None:
        """P(low < Y <= high), as a difference of the tails on the side where they are small."""
        other, sides, asked = scratch(out, 3), scratch(piece.censoring, 1)[0], piece.censoring
        for i in range(eta.size):
            _set(out, i, 0.0, 0.0, 0.0)
            asked[i] = RIGHT
        tails(piece, low, eta, own, out)
        for i in range(eta.size):
            is_above = high[i] == math.inf or out[DENSITY, i] < _LOG_HALF
            sides[i] = asked[i] = RIGHT if is_above else LEFT
            _set(other, i, -math.inf, 0.0, 0.0)
        tails(piece, high, eta, own, other)
        for i in range(eta.size):
            asked[i] = LEFT if sides[i] == LEFT else OBSERVED
            if asked[i]:
                _set(out, i, -math.inf, 0.0, 0.0)
        tails(piece, low, eta, own, out)
        for i in range(eta.size):
            if sides[i] == LEFT:
                _subtract(other, out, i, out)
            elif high[i] < math.inf:
                _subtract(out, other, i, out)

    @callback
    @made_of(inner)
    def limited(
        rows: Observations, first: int, eta: Floats, parameters: Floats, out: Floats
    ) -> None:
        work, mass, sides = scratch(out, 3), scratch(out, 3), scratch(rows.censoring, 1)[0]
        for start in range(0, eta.size, PIECE):
            size, at = lesser(PIECE, eta.size - start), first + start
            piece, here = _piece(rows, at, work[0], sides), part(eta, start, size)
            own, into = from_column(parameters, start), from_column(out, start)
            is_censored = is_bounded = False
            for i in range(size):
                piece.y[i], sides[i] = rows.y[at + i], OBSERVED
                is_censored |= rows.censoring[at + i] != OBSERVED
                is_bounded |= (piece.lower[i] > -math.inf) | (piece.upper[i] < math.inf)
            inner(piece, 0, here, own, into)
            if is_censored:
                _set_covered(rows, at, part(work[1], 0, size), work[2])
                between(piece, work[1], work[2], here, own, mass)
                for i in range(size):
                    if rows.censoring[at + i]:
                        _set(into, i, mass[DENSITY, i], mass[SCORE, i], mass[WEIGHT, i])
            if is_bounded:
                between(piece, piece.lower, piece.upper, here, own, mass)
                _divide(into, mass, size)

    return limited
