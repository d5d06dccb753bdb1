"""Every group's learned log-likelihood, or site, in one form that is quick to evaluate."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from poolwise.abc.groups.failures import boundary_degree
from poolwise.abc.groups.polynomials import derivatives, monomials, term_count
from poolwise.runtime.arrays import Floats

# In sds of the simulations that matched the data, beyond their typical radius:
_TRUSTED = 2.5  # further out, terms above the second degree stop growing
_WALL = 4.0  # further out, nothing was simulated, and the likelihood is made to fall
_CELLS = 1 << 17
_FAINT = 0.02  # the weight of points outside the focus

Fitted = tuple[Floats, Floats, Floats, Floats]


@functools.cache
def _normal_points(dimension: int, degree: int) -> Floats:
    count = min(6 * term_count(dimension, degree), 1000) + term_count(dimension, degree)
    points = np.random.default_rng(0).standard_normal((dimension, count))
    return np.hstack([points, -points])


def _project(values: Floats, terms: Floats) -> Floats:
    return np.asarray(np.linalg.solve(terms @ terms.T, terms @ values.T).T)


def fit_polynomial(function: Callable[[Floats], Floats], dimension: int, degree: int) -> Floats:
    """The coefficients of a function that is a polynomial."""
    points = _normal_points(dimension, degree)
    return _project(function(points), monomials(points, degree))


def fit_site(function: Callable[[Floats], Floats], degree: int, focus: Floats) -> Fitted:
    """A site's first four fields, for a function of x that gives values and their errors.

    The fit is closest under a normal distribution with square root `focus`, where the posterior
    is expected: any error there would add up over the groups. Other points reach to the edge of
    the trusted ball, since a bump that a polynomial makes there would trap the chains.
    """
    dimension = len(focus)
    normal = _normal_points(dimension, degree)
    stretch = np.minimum(1.5, (np.sqrt(dimension) + _TRUSTED) / np.linalg.norm(normal, axis=0))
    points, count = np.hstack([focus @ normal, stretch * normal]), normal.shape[1]
    values, terms = function(points), monomials(points, degree)
    weights = np.repeat([1, _FAINT], count)
    coefficients, errors = _project(values * weights, terms * weights)
    table = derivatives(dimension, 2)
    size = table.power.shape[1]
    quadratic = _project(values[0, :count], terms[:size, :count])
    curvature = (table.power * table.power[:, table.lowered]) @ quadratic
    sizes, vectors = np.linalg.eigh(-curvature)
    precision = vectors * np.maximum(sizes, 0) @ vectors.T
    return coefficients, errors, quadratic[1 : dimension + 1], precision


@dataclass(frozen=True)
class Site:
    """A polynomial in x = whitening @ (parameters - centre), and what the verdict needs of it."""

    coefficients: Floats
    errors: Floats  # like the coefficients: a sample of their simulation error
    gradient: Floats  # this and the next describe the closest concave quadratic
    precision: Floats
    centre: Floats
    whitening: Floats
    boundary: Floats  # the log odds that the simulator works, as a polynomial; zero if it has none
    effective_size: Any  # of the simulations near the data
    outside: Any  # how far the data lie past them all, in their range
    abrupt: Any  # whether failures set in sharply, along no known boundary


def _polynomials(coefficients: Floats, x: Floats, degree: int) -> Floats:
    """Each group's, at x (group, parameter, chain). A few groups at a time stay in the cache."""
    pieces = min(1 + coefficients.size * x.shape[2] // _CELLS, len(x))
    parts = zip(*(np.array_split(own, pieces) for own in (coefficients, x)), strict=True)
    return np.vstack(
        [np.einsum("gt,tgc->gc", own, monomials(at.swapaxes(0, 1), degree)) for own, at in parts]
    )


@dataclass(frozen=True)
class Sites(Site):
    """Every group's site: each array has the group as its first axis."""

    degree: int

    @classmethod
    def of(cls, sites: Sequence[Site]) -> Self:
        """From each group's own, whose degrees may differ."""
        most, dimension = max(own.coefficients.size for own in sites), sites[0].centre.size
        arrays = {name: [vars(own)[name] for own in sites] for name in vars(sites[0])}
        for name in "coefficients", "errors":
            arrays[name] = [np.append(own, np.zeros(most - own.size)) for own in arrays[name]]
        degree = next(d for d in itertools.count() if term_count(dimension, d) == most)
        return cls(**{name: np.array(own) for name, own in arrays.items()}, degree=degree)

    @functools.cached_property
    def quadratics(self) -> tuple[Floats, Floats]:
        """The closest normal likelihoods' gradients at the centres, and their precisions."""
        gradient = np.einsum("gab,ga->gb", self.whitening, self.gradient)
        return gradient, self.whitening.mT @ self.precision @ self.whitening

    def _standardise(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """x, how far it lies beyond the typical radius, and what pulls it into the trusted ball."""
        x = self.whitening @ (parameters - self.centre[:, :, None])
        radius, typical = np.sqrt(np.einsum("gac,gac->gc", x, x)), np.sqrt(x.shape[1])
        return x, radius - typical, (typical + _TRUSTED) / np.maximum(radius, typical + _TRUSTED)

    def log_likelihood(self, parameters: Floats) -> Floats:
        """At `parameters` (group, parameter, chain), as (group, chain)."""
        x, excess, shrink = self._standardise(parameters)
        linear = (self.gradient[:, None] @ x)[:, 0]
        square = np.einsum("gac,gac->gc", x, self.precision @ x)
        onward = (1 - shrink) * linear - (1 - shrink**2) * square / 2
        wall = np.maximum(excess - _WALL, 0) ** 2 / 2
        x *= shrink[:, None]
        if self.boundary.any():
            wall += np.logaddexp(0, -_polynomials(self.boundary, x, boundary_degree(x.shape[1])))
        return np.asarray(_polynomials(self.coefficients, x, self.degree) + onward - wall)

    def error(self, parameters: Floats) -> Floats:
        """A sample of the simulation error in `log_likelihood`."""
        x, _, shrink = self._standardise(parameters)
        return _polynomials(self.errors, x * shrink[:, None], self.degree)

    def untrusted(self, parameters: Floats) -> Floats:
        """For each group, the share of `parameters` that lie where little was simulated."""
        return np.asarray((self._standardise(parameters)[1] > _TRUSTED).mean(axis=1))
