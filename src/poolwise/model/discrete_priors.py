"""Priors on whole numbers, for a simulator's parameters. They are given as text."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from poolwise.model.density import Density
from poolwise.model.priors import Prior, scipy_stats
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError


@dataclass(frozen=True)
class Discrete(Prior):
    """A prior on whole numbers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.isnan(self.distribution().support()).any():
            raise InputError(
                f"{self} is no distribution. Counts and ends are whole numbers, the lower first, "
                "and a probability is at most 1."
            )

    def density(self) -> Density:
        raise InputError(f"{self} is a discrete prior, which only abc.smc and abc.rejection take.")

    def log_density(self, values: Floats) -> Floats:
        return np.asarray(self.distribution().logpmf(values))


@dataclass(frozen=True)
class DiscreteUniform(Discrete):
    """discrete_uniform(low, high), with both ends included"""

    low: float
    high: float
    name = "discrete_uniform"

    def distribution(self) -> Any:
        return scipy_stats().randint(self.low, self.high + 1)


@dataclass(frozen=True)
class Poisson(Discrete):
    """poisson(rate)"""

    rate: float
    name = "poisson"

    def distribution(self) -> Any:
        return scipy_stats().poisson(self.rate)


@dataclass(frozen=True)
class Bernoulli(Discrete):
    """bernoulli(probability)"""

    probability: float
    name = "bernoulli"

    def distribution(self) -> Any:
        return scipy_stats().bernoulli(self.probability)


@dataclass(frozen=True)
class Binomial(Discrete):
    """binomial(trials, probability)"""

    trials: float
    probability: float
    name = "binomial"

    def distribution(self) -> Any:
        return scipy_stats().binom(self.trials, self.probability)
