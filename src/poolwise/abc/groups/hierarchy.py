"""A hierarchical model as the engine sees it.

Group g's simulator takes the unbounded parameters `maps[g] @ coefficients + (deviation, 0)`: those
that vary between groups come first, and the shared ones after them. Deviations are normal, with a
covariance that `GroupCovariance` describes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolwise.abc.priors import TruncatedPrior
from poolwise.runtime.arrays import Floats, Ints

# simulate(parameters (simulation, parameter), rng) gives responses (simulation, row).
Simulator = Callable[[Floats, np.random.Generator], Floats]


@dataclass(frozen=True)
class Group:
    """One group's data, and how to simulate more like them."""

    label: str
    observed: Floats
    simulate: Simulator
    # (column, row), if rows are independent and the parameters reach them along these columns.
    design: Floats | None = None


def group_rows(codes: Ints) -> list[Ints]:
    """The positions of each group's rows, in their order."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


@dataclass(frozen=True)
class Correlated:
    """Neighbouring effects whose correlation matrix has an LKJ prior."""

    effects: range
    eta: float


@dataclass(frozen=True)
class GroupCovariance:
    """The covariance between groups. Its coordinates are the sds', then partial correlations'."""

    sds: tuple[TruncatedPrior, ...]
    blocks: tuple[Correlated, ...]
    frame: Floats  # deviations = frame @ the effects that the priors describe

    @cached_property
    def _pairs(self) -> list[tuple[int, int, float]]:
        """Row, column and beta shape of each partial correlation."""
        return [
            (row, column, block.eta + (block.effects.stop - 2 - column) / 2)
            for block in self.blocks
            for row in block.effects
            for column in range(block.effects.start, row)
        ]

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return len(self.sds) + len(self._pairs)

    def root(self, free: Floats) -> Floats:
        """A square root (effect, effect, chain) of the covariance, from (coordinate, chain)."""
        count = len(self.sds)
        root = np.zeros((count, count, free.shape[1]))
        for row, sd in enumerate(self.sds):
            root[row, row] = sd.bounds.value(free[row])
        for (row, column, _), value in zip(self._pairs, free[count:], strict=True):
            root[row, column] = root[row, row] * np.tanh(value)
            root[row, row] /= np.cosh(value)
        return np.asarray(np.einsum("ij,jkc->ikc", self.frame, root))

    def log_prior(self, free: Floats) -> Floats:
        """For each chain, up to a constant."""
        total = np.zeros(free.shape[1])
        for sd, value in zip(self.sds, free, strict=False):
            total += sd.log_density(value)
        for (_, _, shape), value in zip(self._pairs, free[len(self.sds) :], strict=True):
            total -= 2 * shape * np.log(np.cosh(value))
        return total


@dataclass(frozen=True)
class Normals:
    """A normal distribution for each group's parameters."""

    mean: Floats  # (group, parameter)
    covariance: Floats  # (group, parameter, parameter)

    @property
    def sd(self) -> Floats:
        """(group, parameter)"""
        return np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))

    @cached_property
    def root(self) -> Floats:
        """The covariance's lower Cholesky factors."""
        return np.asarray(np.linalg.cholesky(self.covariance), np.float64)


@dataclass(frozen=True)
class Hierarchy:
    """Groups, and the population that joins them."""

    groups: tuple[Group, ...]
    maps: Floats  # (group, parameter, coefficient)
    log_prior: Callable[[Floats], Floats]  # of coefficients (coefficient, chain)
    limits: Floats  # (2, coefficient): the lowest and highest that the prior allows
    spread: GroupCovariance
    # Rough guesses. They affect only how soon the posterior is found.
    start: Normals
    coefficient_guess: Floats
    coefficient_scale: Floats
    sd_guess: Floats  # on the sds' unbounded coordinates
