"""A truncated prior, and the unbounded coordinate on which its parameter is sampled."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from poolwise.model.discrete_priors import Discrete
from poolwise.model.links import LOG, LOGIT
from poolwise.model.priors import Constant, Prior
from poolwise.runtime.arrays import Floats

WIDEST_START = 3.0  # the sd of a first guess on a log or logit scale
_QUARTILE = 0.6744897501960817
CutOffs = Mapping[str, Sequence[float | None]]


@lru_cache
def _distribution(prior: Prior) -> Any:
    """SciPy takes longer to make one than to draw a batch from it."""
    return prior.distribution()


@dataclass(frozen=True)
class Bounds:
    """An open interval, mapped to the whole line by a logarithm or a logit."""

    low: float = -math.inf
    high: float = math.inf

    @property
    def sides(self) -> int:
        """How many of its ends are finite."""
        return math.isfinite(self.low) + math.isfinite(self.high)

    def value(self, free: Floats) -> Floats:
        """From the line to the interval."""
        if self.sides == 2:
            return self.low + (self.high - self.low) * LOGIT.inverse(free)
        if math.isfinite(self.low):
            return self.low + LOG.inverse(free)
        return self.high - LOG.inverse(free) if self.sides else free

    def free(self, value: Floats) -> Floats:
        """From the interval to the line. The ends go far out, but not to infinity."""
        above, below = (np.maximum(gap, 1e-300) for gap in (value - self.low, self.high - value))
        if self.sides == 2:
            return np.asarray(np.log(above) - np.log(below))
        return np.asarray(np.log(np.minimum(above, below))) if self.sides else value

    def inside(self, guess: float) -> float:
        """The unbounded coordinate of a guess, or one well inside if the guess is out of bounds."""
        if self.low < guess < self.high:
            return float(self.free(np.array(guess)))
        return 0.0 if self.sides == 2 else math.log(abs(min(self.low, self.high, key=abs)) or 1)

    def log_slope(self, free: Floats) -> Floats:
        """The log derivative of `value`, up to a constant."""
        if self.sides == 2:
            return np.asarray(-np.logaddexp(0, free) - np.logaddexp(0, -free))
        return free if self.sides else np.zeros_like(free)


@dataclass(frozen=True)
class TruncatedPrior:
    """A prior, truncated to lie between `low` and `high`."""

    prior: Prior
    low: float = -math.inf
    high: float = math.inf
    on_variance: bool = False  # it is the prior of the parameter's square
    linear: bool = False  # a coefficient: it is its own coordinate, and its support a wall

    @property
    def bounds(self) -> Bounds:
        """What maps its coordinate to its value."""
        return Bounds() if self.linear else self.support

    @cached_property
    def support(self) -> Bounds:
        """Where the parameter can lie."""
        if isinstance(self.prior, Constant):
            return Bounds(self.prior.value, self.prior.value)
        density = self.prior.density()
        low, high = max(self.low, density.low), min(self.high, density.high)
        return Bounds(math.sqrt(low), math.sqrt(high)) if self.on_variance else Bounds(low, high)

    def log_density(self, free: Floats) -> Floats:
        """Of the unbounded coordinate, up to a constant."""
        value, slope = self.bounds.value(free), self.bounds.log_slope(free)
        if self.on_variance:
            return np.asarray(self.prior.log_density(value**2) + np.log(value) + slope)
        inside = (self.low < value) & (value < self.high)
        return np.where(inside, self.prior.log_density(value) + slope, -np.inf)

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and highest that its coordinate can be."""
        wall = self.support if self.linear else Bounds()
        return wall.low, wall.high

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """Values from the prior."""
        if Bounds(self.low, self.high).sides:
            values = self.prior.draw(rng, size, self.low, self.high)
        else:  # many times faster than the quantiles that truncation needs
            values = _distribution(self.prior).rvs(size, random_state=rng)
        return np.sqrt(values) if self.on_variance else values

    def typical(self) -> tuple[float, float]:
        """The prior's centre and spread on the unbounded coordinate, tamed if it is very vague."""
        with np.errstate(all="ignore"):
            free = self.bounds.free(self.draw(np.random.default_rng(0), 400).clip(-1e300, 1e300))
        lower, centre, upper = np.quantile(free, [0.25, 0.5, 0.75])
        spread = (upper - lower) / (2 * _QUARTILE)
        if self.bounds.sides and spread > WIDEST_START:
            return float(np.clip(0, lower, upper).clip(-5, 5)), WIDEST_START
        return float(centre), float(spread)


@dataclass(frozen=True)
class DiscretePrior(TruncatedPrior):
    """Each whole number is spread over the values that round to it, so it moves like any other."""

    @cached_property
    def support(self) -> Bounds:
        low, high = _distribution(self.prior).support()
        return Bounds(np.ceil(max(low, self.low)) - 0.5, np.floor(min(high, self.high)) + 0.5)

    def log_density(self, free: Floats) -> Floats:
        whole = np.round(self.bounds.value(free))
        return self.prior.log_density(whole) + self.bounds.log_slope(free)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        whole = self.prior.draw(rng, size, self.support.low, self.support.high)
        return whole + rng.uniform(-0.5, 0.5, size)


def truncated(prior: Prior, low: float, high: float) -> TruncatedPrior:
    """Of whichever kind the prior needs."""
    return (DiscretePrior if isinstance(prior, Discrete) else TruncatedPrior)(prior, low, high)


def cut_offs(parameters: Mapping[str, TruncatedPrior]) -> CutOffs:
    """Where priors are truncated, in a form that JSON can hold."""
    return {
        name: [float(end) if math.isfinite(end) else None for end in (own.low, own.high)]
        for name, own in parameters.items()
        if Bounds(own.low, own.high).sides
    }


def restored(prior: Prior, cut_off: Sequence[float | None] | None) -> TruncatedPrior:
    """The inverse of `cut_offs`, for one parameter."""
    low, high = cut_off or (None, None)
    return truncated(prior, -math.inf if low is None else low, math.inf if high is None else high)


def cut_off_text(ends: CutOffs, sds: Container[str] = ()) -> str:
    """For a printed fit, which says by itself that the `sds` are positive."""
    return "; ".join(
        f"{'' if low is None else f'{low:g} < '}{name}{'' if high is None else f' < {high:g}'}"
        for name, (low, high) in ends.items()
        if not (name in sds and (low, high) == (0, None))
    )
