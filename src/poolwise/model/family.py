"""What a family is: one record, which fitting, prediction, checks and simulation all use.

In the NumPy functions `eta` is (..., row), and `parameters` maps each of the family's, by name, to
an array that broadcasts to that shape.
"""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from poolwise.jit.pointers import address_of_callback
from poolwise.model.links import LOG, Link
from poolwise.model.observations import Observations
from poolwise.model.parameters import Role
from poolwise.model.priors import Prior
from poolwise.model.starts import Start
from poolwise.runtime.arrays import Bools, Floats

Values = Mapping[str, Floats]

# kernel(rows, first, eta, parameters, out) treats the rows from `first` on, one for each entry of
# the 1-d `eta`. It fills out[DENSITY], out[SCORE] and out[WEIGHT] for them, ignoring row weights.
# It reads a parameter as `in_row(parameters, place, i)`, and is compiled once for parameters that
# all rows share and once for those that vary. If the family takes cens(), a row whose
# `censoring` is LEFT or RIGHT gets the log of that tail's probability.
Kernel = Callable[[Observations, int, Floats, Floats, Floats], None]
DENSITY = 0  # the log-likelihood, less `Family.constant`
SCORE = 1  # its derivative in eta
WEIGHT = 2  # a positive stand-in for minus its second derivative
FURTHER_SCORES = 3  # from here on, as far as `out` has rows: see `Family.information`
LEAST_WEIGHT = 1e-300  # stands in where a curvature is negative, or lost to rounding
# For a kernel whose tails take long to compile: one without them.
UNCENSORED: dict[Kernel, Kernel] = {}


class Rule(NamedTuple):
    """A demand on the response, and the rows that break it."""

    broken: Bools
    demand: str  # completes "The poisson family needs ..."


class Hurdle(NamedTuple):
    """The two parts of a family whose zeros, and maybe ones, say nothing about eta."""

    parameter: str  # the probability of not crossing
    mean: Callable[[Floats, Values, Observations], Floats]  # given that it is crossed
    crossed: Callable[[Observations], Bools]
    least: float  # the lower limit of a response that crosses: 1 for a count


@dataclass(frozen=True)
class FamilyParameter:
    """A parameter besides eta, such as `shape`."""

    name: str
    default_prior: Prior | None = None  # None: it is scaled to the data
    start: float = 1.0
    low: float = 0.0
    high: float = math.inf
    link: Link = LOG  # if it has a formula
    role: Role = Role.FAMILY
    is_mean: bool = False  # like eta, it always has the response's own formula
    is_measured: bool = False  # it is a residual spread, so the data set its start and prior
    sets_unit: bool = False  # only its ratios are identified, so by default its intercept is 0
    # Where the data set its range: the same parameter, with its limits, start and prior for them.
    given: Callable[[Observations], "FamilyParameter"] | None = None


SIGMA = FamilyParameter("sigma", role=Role.SIGMA, is_measured=True)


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
    # A categorical response has none: this and `variance` raise an InputError.
    mean: Callable[[Floats, Values, Observations], Floats]
    # variance(eta, parameters, rows) is that of the response around its mean.
    variance: Callable[[Floats, Values, Observations], Floats]
    # draw(rng, eta, parameters, rows) simulates uncensored responses.
    draw: Callable[[np.random.Generator, Floats, Values, Observations], Floats]
    # Each row's response on the scale of eta, pulled in from where that would be infinite.
    start: Callable[[Observations], Floats]
    # Where the likelihood can have several peaks: rival_starts(rows, offset, fixed columns, group
    # effects' columns) gives other places to climb from.
    rival_starts: Callable[[Observations, Floats, Floats, Floats], Iterable[Start]] | None = None
    rules: Callable[[Observations], Iterable[Rule]] = lambda rows: ()
    parameters: tuple[FamilyParameter, ...] = ()
    response: Literal["continuous", "count", "binary", "ordered", "categorical"] = "continuous"
    # Which of trials(), se(), cens() and rate() it takes. See `takes` for the others.
    additions: frozenset[str] = frozenset()
    # Whether `start(rows)` is normal around eta, so that sampling needs only sums of squares.
    is_normal: bool = False
    # What exp(coefficient) is called, where it means something: "odds ratio".
    ratio: str | None = None
    # A quicker kernel for unweighted rows, whose densities are right only in their sum.
    pooled: Kernel | None = None
    # If every parameter is a linear predictor, finite differences in each cost too much. Then
    # information(eta, parameters) is Fisher's, (predictor, predictor, row), and the kernel also
    # gives the parameters' scores.
    information: Callable[[Floats, Values], Floats] | None = None
    # For a response with categories: the parameters that so many of them add, ahead of the others,
    # and probabilities(eta, parameters), which is (..., row, category).
    per_category: Callable[[int], tuple[FamilyParameter, ...]] | None = None
    probabilities: Callable[[Floats, Values], Floats] | None = None
    categories: int = 0
    hurdle: Hurdle | None = None
    # Whether the mean is linear in the inverse link, so that the two average alike over groups.
    follows_link: bool = True
    # The links that it takes. `variants` makes the records of those that have none in the table.
    links: tuple[Link, ...] = ()
    unlinked: "Family | None" = None  # in such a record, the one that it was made from
    wrappers: frozenset[str] = frozenset()  # those that `variants` has added for the left-hand side
    extended: "Family | None" = None  # with a further parameter, which exists only in a formula

    def with_formulas(self, names: Iterable[str]) -> "Family":
        """The family in which the parameters of these names have formulas."""
        if self.extended is None or self.extended.parameters[-1].name not in names:
            return self
        return self.extended.with_categories(self.categories) if self.categories else self.extended

    def with_categories(self, count: int) -> "Family":
        """The family for a response with so many, if it is one that has categories."""
        if self.per_category is None or self.categories:
            return self
        parameters = (*self.per_category(count), *self.parameters)
        return replace(self, parameters=parameters, categories=count)

    @property
    def has_sigma(self) -> bool:
        """Whether there is a residual scale."""
        return any(own.role == Role.SIGMA for own in self.parameters)

    @property
    def predictable(self) -> list[str]:
        """The parameters that may have a formula of their own."""
        return [x.name for x in self.parameters if x.role != Role.THRESHOLD and not x.is_mean]

    @property
    def is_location(self) -> bool:
        """Whether that scale is in the units of eta, so that effects can be measured against it."""
        return self.has_sigma and self.unlinked is None

    @property
    def no_mean(self) -> str:
        """Why a prediction may be missing, if it may."""
        if self.unlinked is None:
            return ""
        return (
            f"With the {self.link.name} link, some draws give a mean that the {self.name} family "
            f"cannot have, so no number is given. The {self.unlinked.link.name} link avoids this."
        )

    def takes(self, addition: str) -> bool:
        """Whether that function may follow the response's bar. Intervals go with trunc()."""
        if addition == "trunc":
            return "cens" in self.additions and self.per_category is None
        return addition == "weights" or addition in self.additions

    @property
    def counts_trials(self) -> bool:
        """Whether the response is the number of successes in `trials`, be that only one."""
        return self.response == "binary" or "trials" in self.additions

    def weights_on_eta(self, rows: Observations) -> Floats:
        """The rows' weights, with zero for those that stop at a hurdle."""
        return rows.weights * self.hurdle.crossed(rows) if self.hurdle else rows.weights

    def kernel_for(self, rows: Observations) -> Kernel:
        """The least that these rows need."""
        return self.kernel if rows.censoring.any() else UNCENSORED.get(self.kernel, self.kernel)

    def evaluate(self, eta: Floats, parameters: Values, rows: Observations) -> Floats:
        """The kernel's `out`, for one value of eta in each row."""
        own = [np.ravel(parameters[one.name]) for one in self.parameters]
        if all(values.size == 1 for values in own):
            stacked = np.array(own, np.float64).ravel()
        else:
            stacked = np.array(np.broadcast_arrays(*own), np.float64)
        out = np.empty((3, eta.size))
        self.kernel_for(rows)(rows, 0, np.require(eta, np.float64, ["C", "W"]), stacked, out)
        return out

    def __reduce__(self) -> tuple[Any, ...]:
        from poolwise.model.families import find_family

        names = [own.name for own in self.parameters]
        return find_family, (self.name, self.link.name, self.categories, names, self.wrappers)


@functools.cache
def kernel_address(kernel: Kernel, *, by_row: bool = False) -> int:
    """For `call`, with parameters that are shared, or else (parameter, row)."""
    parameters = np.zeros((1, 1) if by_row else 1)
    examples = Observations.of([0.0]), 0, np.zeros(1), parameters, np.zeros((3, 1))
    return address_of_callback(kernel, *examples)


def at_draws(parameters: Values, draws: Any) -> dict[str, Floats]:
    """Parameters (draw, row), for some of the draws."""
    return {name: values[draws] for name, values in parameters.items()}


def at_rows(parameters: Values, rows: Any) -> dict[str, Floats]:
    """The same for some of the rows."""
    return {name: x[..., rows] if x.shape[-1] > 1 else x for name, x in parameters.items()}


def medians(parameters: Values) -> dict[str, Floats]:
    """The same, with the draws reduced to their median."""
    return {name: np.median(values, axis=0) for name, values in parameters.items()}
