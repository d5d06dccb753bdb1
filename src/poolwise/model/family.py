"""What a family is: one record, which fitting, prediction, checks and simulation all use.

In the NumPy functions `eta` is (..., row) and `parameters` is (..., parameter), with the same
leading axes. The parameters are the family's own, in order, and then each sigma that the model has.
An ordinal family's are its thresholds.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from poolwise.model.links import Link
from poolwise.model.observations import Observations
from poolwise.model.priors import Prior
from poolwise.model.starts import Start
from poolwise.runtime.arrays import Bools, Floats

# kernel(rows, first, eta, parameters, out) treats the rows from `first` on, one for each entry of
# the 1-d `eta`. It fills out[DENSITY], out[SCORE] and out[WEIGHT] for them, ignoring row weights.
Kernel = Callable[[Observations, int, Floats, Floats, Floats], None]
DENSITY = 0  # the log-likelihood, less `Family.constant`
SCORE = 1  # its derivative in eta
WEIGHT = 2  # a positive stand-in for minus its second derivative
LEAST_WEIGHT = 1e-300  # stands in where a curvature is negative, or lost to rounding


class Rule(NamedTuple):
    """A demand on the response, and the rows that break it."""

    broken: Bools
    demand: str  # completes "The poisson family needs ..."


@dataclass(frozen=True)
class FamilyParameter:
    """A parameter between 0 and `high`, such as `shape`."""

    name: str
    default_prior: Prior
    start: float
    high: float = np.inf


@dataclass(frozen=True)
class Family:
    """A distribution for the response, with one link."""

    name: str
    link: Link
    kernel: Kernel
    # The part of each row's log-likelihood that depends on the data alone.
    constant: Callable[[Observations], Floats]
    # mean(eta, parameters, rows) is the expected response; a binomial's counts all its trials.
    # An ordinal's is the expected category counted from 1, while `y` and `draw` count from 0.
    mean: Callable[[Floats, Floats, Observations], Floats]
    # variance(eta, parameters, rows) is that of the response around its mean.
    variance: Callable[[Floats, Floats, Observations], Floats]
    # draw(rng, eta, parameters, rows) simulates uncensored responses.
    draw: Callable[[np.random.Generator, Floats, Floats, Observations], Floats]
    # Each row's response on the scale of eta, pulled in from where that would be infinite.
    start: Callable[[Observations], Floats]
    # Where the likelihood can have several peaks: rival_starts(rows, offset, fixed columns, all
    # columns) gives other places to climb from.
    rival_starts: Callable[[Observations, Floats, Floats, Floats], Iterable[Start]] | None = None
    rules: Callable[[Observations], Iterable[Rule]] = lambda rows: ()
    parameters: tuple[FamilyParameter, ...] = ()
    response: Literal["continuous", "count", "binary", "ordered"] = "continuous"
    # Which of trials(), se() and cens() it takes. Every family takes weights().
    additions: frozenset[str] = frozenset()
    # Whether it has a sigma, which is in the units of eta.
    has_sigma: bool = False
    # Whether `start(rows)` is normal around eta, so that sampling needs only sums of squares.
    is_normal: bool = False
    # What exp(coefficient) is called, where it means something: "odds ratio".
    ratio: str | None = None
    # A quicker kernel for unweighted rows, whose densities are right only in their sum.
    pooled: Kernel | None = None
    # For an ordered response, probabilities(eta, thresholds) is (..., row, category).
    probabilities: Callable[[Floats, Floats], Floats] | None = None

    @property
    def counts_trials(self) -> bool:
        """Whether the response is the number of successes in `trials`, be that only one."""
        return self.response == "binary" or "trials" in self.additions

    def __reduce__(self) -> tuple[Any, ...]:
        from poolwise.model.families import find_family

        return find_family, (self.name, self.link.name)
