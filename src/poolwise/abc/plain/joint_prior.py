"""A simulator's parameters as one vector, with its joint prior."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolwise.abc.calling import Named
from poolwise.abc.declarations import SCALES, Population, as_parameter, check_names
from poolwise.abc.priors import Bounds, DiscretePrior, TruncatedPrior
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import InputError, one_of, suggestion, whole_number

_MOST_MEMBERS = 10_000


def _check(name: str, population: Population, earlier: list[str]) -> Population:
    for role, parent in ("mean", population.mean), ("sd", population.sd):
        if isinstance(parent, numbers.Real):
            if not math.isfinite(parent) or (role == "sd" and parent == 0):
                raise InputError(f"The {role} of {name!r} cannot be {parent}.")
        elif parent not in earlier:
            raise InputError(
                f"The {role} of {name!r} must be a number or an earlier single, continuous "
                f"parameter, not {parent!r}. {suggestion(parent, earlier)}"
            )
    mean, sd = (p if isinstance(p, str) else float(p) for p in (population.mean, population.sd))
    size = whole_number(f"The size of {name!r}", population.size, 1, _MOST_MEMBERS)
    return Population(mean, sd, size, one_of("scale", population.scale, SCALES))


def member_names(name: str, size: int | None) -> list[str]:
    """The reported names of a single parameter, or of a population's members."""
    return [name] if size is None else [f"{name}[{index}]" for index in range(1, size + 1)]


def by_name(sizes: Mapping[str, int | None], values: Floats) -> Named:
    """(parameter, simulation) as a simulator takes it: (simulation,) or (simulation, member)."""
    named, first = {}, 0
    for name, size in sizes.items():
        named[name] = values[first] if size is None else values[first : first + size].T
        first += size or 1
    return named


def _centre_and_sd(population: Population, earlier: Named) -> tuple[Floats, Floats]:
    mean, sd = (earlier[p] if isinstance(p, str) else p for p in (population.mean, population.sd))
    return np.asarray(mean), np.abs(sd)


@dataclass(frozen=True)
class JointPrior:
    """Arrays are (parameter, simulation). "Free" ones are on the unbounded coordinates."""

    entries: Mapping[str, TruncatedPrior | Population]

    @classmethod
    def of(cls, declared: Mapping[str, object]) -> "JointPrior":
        """Check a user's declarations."""
        check_names(declared)
        entries: dict[str, TruncatedPrior | Population] = {}
        for name, entry in declared.items():
            single = [known for known, own in entries.items() if type(own) is TruncatedPrior]
            entries[name] = (
                _check(name, entry, single)
                if isinstance(entry, Population)
                else as_parameter(name, entry)
            )
        space = cls(entries)
        if len(set(space.names)) < len(space.names):
            raise InputError("A parameter is named like a member of a Population. Rename it.")
        return space

    @property
    def sizes(self) -> dict[str, int | None]:
        """By name, a population's number of members, or None for a single parameter."""
        return {name: getattr(entry, "size", None) for name, entry in self.entries.items()}

    @property
    def names(self) -> list[str]:
        """One for each coordinate."""
        return [member for entry in self.sizes.items() for member in member_names(*entry)]

    @cached_property
    def members(self) -> Ints:
        """The coordinates that belong to populations."""
        sizes = self.sizes.values()
        return np.flatnonzero(np.repeat([bool(n) for n in sizes], [n or 1 for n in sizes]))

    def populations(self, free: Floats) -> tuple[Floats, Floats]:
        """Each member's prior mean and variance, (member, simulation). Members are not read."""
        named, found = by_name(self.sizes, free), [np.empty((2, 0, free.shape[1]))]
        singles = {
            name: entry.bounds.value(named[name])
            for name, entry in self.entries.items()
            if isinstance(entry, TruncatedPrior) and self.members.size
        }
        for entry in self.entries.values():
            if isinstance(entry, Population):
                found.append(np.empty((2, entry.size, free.shape[1])))
                found[-1][0], found[-1][1] = _centre_and_sd(entry, singles)
        mean, sd = np.concatenate(found, axis=1)
        return mean, sd.clip(1e-100, 1e100) ** 2

    @property
    def _bounds(self) -> list[Bounds]:
        return [
            entry.bounds if isinstance(entry, TruncatedPrior) else SCALES[entry.scale]
            for entry in self.entries.values()
            for _ in range(getattr(entry, "size", 1))
        ]

    @property
    def logged(self) -> Bools:
        """Which coordinates are the logarithms of a distance from a bound."""
        return np.where(self.discrete, False, [own.sides == 1 for own in self._bounds])

    @cached_property
    def discrete(self) -> Bools:
        """Which coordinates stand for the nearest whole number."""
        return np.array([isinstance(self.entries.get(name), DiscretePrior) for name in self.names])

    def rounded(self, values: Floats) -> Floats:
        """As a simulator takes them, and as they are reported."""
        return np.where(self.discrete[:, None], np.floor(values + 0.5), values)

    def values(self, free: Floats) -> Floats:
        """From the unbounded coordinates."""
        return np.array(list(map(Bounds.value, self._bounds, free)))

    def free(self, values: Floats) -> Floats:
        """To the unbounded coordinates."""
        return np.array(list(map(Bounds.free, self._bounds, values)))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Values from the prior."""
        drawn: dict[str, Floats] = {}
        for name, entry in self.entries.items():
            if isinstance(entry, TruncatedPrior):
                drawn[name] = entry.draw(rng, count)
            else:
                mean, sd = _centre_and_sd(entry, drawn)
                noise = rng.standard_normal((entry.size, count))
                drawn[name] = SCALES[entry.scale].value(mean + sd * noise)
        return np.vstack(list(drawn.values()))

    def log_prior(self, free: Floats) -> Floats:
        """Of the unbounded coordinates, up to a constant."""
        named, (mean, variance) = by_name(self.sizes, free), self.populations(free)
        total = -((free[self.members] - mean) ** 2 / variance + np.log(variance)).sum(axis=0) / 2
        for name, entry in self.entries.items():
            if isinstance(entry, TruncatedPrior):
                total += entry.log_density(named[name])
        return np.asarray(total)
