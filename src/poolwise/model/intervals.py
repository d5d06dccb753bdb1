"""The probability that a response lies in an interval, and draws from there, for any family.

The family's kernel must read INTERVAL.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from poolwise.model.family import DENSITY, Family, Values
from poolwise.model.observations import INTERVAL, OBSERVED, Observations
from poolwise.runtime.arrays import Bools, Floats, Ints

_LEAST_YIELD = 0.05  # of a round of plain draws, for another to be worth making
_NEWTON_STEPS, _HALVINGS = 25, 64
_TOLERANCE = 1e-9  # of a log probability
_FAR = 1e150


def support(family: Family, rows: Observations) -> tuple[Floats, Floats]:
    """The `lower` and `upper` that would exclude nothing, found from the family's rules."""

    def allows(y: float) -> bool:
        return not any(rule.broken[0] for rule in family.rules(Observations.of([y], trials=2)))

    low = -np.inf if allows(-1) else 0.0 if family.response == "continuous" else -1.0
    high = rows.trials if family.counts_trials else np.inf if allows(2) else 1.0
    return np.full(rows.y.size, low), np.full(rows.y.size, high)


@dataclass(frozen=True)
class Cells:
    """Each draw of each row, as a row of its own."""

    family: Family
    eta: Floats
    own: Values
    rows: Observations  # with no bounds
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, family: Family, eta: Floats, own: Values, rows: Observations) -> Self:
        """From arrays (..., row)."""
        flat = {name: np.broadcast_to(x, eta.shape).ravel() for name, x in own.items()}
        tiled = Observations._make(np.broadcast_to(x, eta.shape).flatten() for x in rows)
        free = tiled._replace(lower=np.full(eta.size, -np.inf), upper=np.full(eta.size, np.inf))
        return cls(family, eta.ravel(), flat, free, tiled.lower, tiled.upper)

    def take(self, cells: Ints) -> Self:
        """Some of them."""
        own, rows = {name: x[cells] for name, x in self.own.items()}, self.rows.take(cells)
        lower, upper = self.lower[cells], self.upper[cells]
        return replace(self, eta=self.eta[cells], own=own, rows=rows, lower=lower, upper=upper)

    @property
    def is_count(self) -> bool:
        """Whether the response is a whole number."""
        return self.family.response != "continuous"

    def log_mass(self, low: Floats, high: Floats) -> Floats:
        """That of low < Y <= high, where either may be beyond the support."""
        least, most = support(self.family, self.rows)
        y, end = np.where(low > least, low, -np.inf), np.where(high < most, high, np.inf)
        rows = self.rows._replace(y=y, end=end, censoring=np.full(y.size, INTERVAL, np.int8))
        found = self.family.evaluate(self.eta, self.own, rows)[DENSITY]
        return np.where((low < most) & (high > least), found, -np.inf)

    def log_density(self, y: Floats) -> Floats:
        """Or a count's log probability. It is minus infinity at an infinite y."""
        rows = self.rows._replace(y=y, censoring=np.full(y.size, OBSERVED, np.int8))
        found = self.family.evaluate(self.eta, self.own, rows)[DENSITY] + self.family.constant(rows)
        return np.where(np.isfinite(y), found, -np.inf)


def draw_between(
    family: Family, rng: np.random.Generator, eta: Floats, own: Values, rows: Observations
) -> Floats:
    """Responses above each row's `lower` and at most its `upper`, however unlikely those are."""
    drawn = family.draw(rng, eta, own, rows)
    at = np.nonzero((drawn <= rows.lower) | (drawn > rows.upper))
    picked = {name: np.broadcast_to(x, eta.shape)[at] for name, x in own.items()}
    cells = Cells.of(family, eta[at], picked, rows.take(at[-1]))
    values, left = np.empty(cells.eta.size), np.arange(cells.eta.size)
    while left.size:
        tried = family.draw(rng, cells.eta, cells.own, cells.rows)
        values[left], missed = tried, np.flatnonzero((tried <= cells.lower) | (tried > cells.upper))
        cells, left = cells.take(missed), left[missed]
        if missed.size > (1 - _LEAST_YIELD) * tried.size:
            with np.errstate(all="ignore"):
                values[left] = _quantiles(cells, 1 - rng.random(left.size))
            break
    drawn[at] = values
    return drawn


def _quantiles(cells: Cells, shares: Floats) -> Floats:
    """The values that leave those shares of the interval's probability on their far side.

    Newton's steps for its logarithm go out from the end that is nearer the mean, within a bracket.
    """
    least, most = support(cells.family, cells.rows)
    low, high = np.maximum(cells.lower, least).clip(-_FAR), np.minimum(cells.upper, most)
    high = np.minimum(high, 2.0**53 if cells.is_count else _FAR)
    centre = cells.family.mean(cells.eta, cells.own, cells.rows)
    rises = (cells.upper == np.inf) | ((cells.lower > -np.inf) & (centre < high))
    target = np.log(shares) + cells.log_mass(cells.lower, cells.upper)
    found, left = np.full(shares.size, np.nan), np.arange(shares.size)
    y = np.where(rises, low + cells.is_count, high - cells.is_count)
    for step in range(_NEWTON_STEPS + _HALVINGS):
        beyond = cells.log_mass(np.where(rises, y, cells.lower), np.where(rises, cells.upper, y))
        excess = np.nan_to_num(beyond, nan=-np.inf, neginf=-np.inf) - target
        is_below: Bools = (excess > 0) == rises
        low, high = np.where(is_below, y, low), np.where(is_below, high, y)
        middle = (
            np.floor(_middle(low, high)).clip(low + 1) if cells.is_count else _middle(low, high)
        )
        is_shut = (middle <= low) | (middle >= high)
        is_near = (np.abs(excess) < _TOLERANCE) & (not cells.is_count) & (y > cells.lower)
        found[left] = np.where(np.isfinite(target), np.where(is_near, y, high), np.nan)
        y = y + np.where(rises, excess, -excess) * np.exp(beyond - cells.log_density(y))
        y = np.round(y).clip(low + 1, high - 1) if cells.is_count else y
        y = np.where((y > low) & (y < high) & (step < _NEWTON_STEPS), y, middle)
        if not (rest := np.flatnonzero(~(is_shut | is_near) & np.isfinite(target))).size:
            break
        cells, left, rises = cells.take(rest), left[rest], rises[rest]
        y, low, high, target = y[rest], low[rest], high[rest], target[rest]
    return found


def _middle(low: Floats, high: Floats) -> Floats:
    """Halfway in the order of all floats, so that 64 halvings shut any bracket."""
    first, last = (np.sign(x).astype(np.int64) * np.abs(x).view(np.int64) for x in (low, high))
    place = (first >> 1) + (last >> 1) + (first & last & 1)
    return np.asarray(np.copysign(np.abs(place).view(np.float64), place))
