"""Where in its parameters a group's simulator fails.

Score matching needs the simulations to thin out smoothly. A simulator that fails beyond some
boundary, as a square root or a stiff solver does, cuts a cliff in them instead. Logistic regression
finds that boundary. Matching then fades the simulations out towards it (Hyvarinen 2007), and the
likelihood falls to zero past it.
"""

from dataclasses import dataclass

import numpy as np

from poolwise.abc.groups.polynomials import MOST_TERMS, differentiation, monomials, term_count
from poolwise.runtime.arrays import Floats

_MOST_SIMULATIONS = 20_000
_LEAST_FAILURES = 5
_RARE = 0.002  # a smaller share of failures does no harm
_MOST_MISPLACED = 0.03  # of the failures or the successes, whichever are fewer
_STEEPEST = 1.5  # the sd of the log odds of failure, if they change gently
_FADE = 0.5  # in the proposal's sds
_NEWTON_STEPS = 30
_RIDGE = 1e-7


def boundary_degree(dimension: int) -> int:
    """The highest degree of a boundary."""
    return max(d for d in (1, 2, 3) if d == 1 or term_count(dimension, d) <= MOST_TERMS)


@dataclass(frozen=True)
class Boundary:
    """The log odds of success: a polynomial in the proposal's standard normal coordinates."""

    coefficients: Floats
    degree: int
    slope: float  # how steep it typically is where it crosses zero

    def log_odds(self, points: Floats) -> Floats:
        """At points (parameter, point)."""
        return self.coefficients @ monomials(points, self.degree)

    def fading(self, points: Floats) -> tuple[Floats, Floats]:
        """Weights that vanish smoothly at the boundary, and the gradient of their logarithm."""
        terms, width = monomials(points, self.degree), _FADE * self.slope
        depth = np.maximum(self.coefficients @ terms / width, 1e-6)
        gradient = _gradient(self.coefficients, terms, len(points), self.degree) / width
        return depth**2 / (1 + depth**2), 2 * gradient / (depth * (1 + depth**2))


@dataclass(frozen=True)
class Failures:
    """What the failed simulations have in common. By default, nothing that matters."""

    boundary: Boundary | None = None
    abrupt: bool = False  # they set in sharply, but along no boundary that could be found


def _gradient(coefficients: Floats, terms: Floats, dimension: int, degree: int) -> Floats:
    return np.asarray(coefficients @ differentiation(dimension, degree) @ terms)


def _logistic(signed: Floats) -> tuple[Floats, float]:
    """Coefficients and deviance, from terms (term, simulation) that are negated for failures."""

    def deviance(coefficients: Floats) -> float:
        penalty = _RIDGE * coefficients @ coefficients
        return float(2 * np.logaddexp(0, -coefficients @ signed).sum() + penalty)

    found = np.zeros(len(signed))
    least = deviance(found)
    for _ in range(_NEWTON_STEPS):
        wrong = (1 - np.tanh(found @ signed / 2)) / 2
        curvature = signed * (wrong * (1 - wrong)) @ signed.T + _RIDGE * np.eye(len(signed))
        step = np.linalg.lstsq(curvature, signed @ wrong - _RIDGE * found)[0]
        while (new := deviance(found + step)) > least + 1e-6:
            step /= 2
        found, gain, least = found + step, least - new, new
        if gain < 1e-3:
            break
    return found, least


def study_failures(succeeded: Floats, failed: Floats) -> Failures:
    """From the standardised parameters (parameter, simulation) of either kind."""
    step = -(-(succeeded.shape[1] + failed.shape[1]) // _MOST_SIMULATIONS)
    succeeded, failed = succeeded[:, ::step], failed[:, ::step]
    counts, dimension = (succeeded.shape[1], failed.shape[1]), len(failed)
    if counts[1] < _LEAST_FAILURES:
        return Failures()
    points, signs = np.hstack([succeeded, failed]), np.repeat([1, -1], counts)
    fits = []
    for degree in range(boundary_degree(dimension) + 1):
        terms = monomials(points, degree)
        coefficients, deviance = _logistic(terms * signs)
        # Each term must earn its place: enough of them can fence off any few failures.
        fits.append((deviance + np.log(signs.size) * len(terms), degree, coefficients))
        if deviance < np.log(signs.size):
            break
    _, degree, coefficients = min(fits)
    terms = monomials(points, degree)
    log_odds = coefficients @ terms
    if degree and np.count_nonzero(log_odds * signs < 0) <= _MOST_MISPLACED * min(counts):
        edge = terms[:, np.argsort(np.abs(log_odds))[:50]]
        slopes = np.linalg.norm(_gradient(coefficients, edge, dimension, degree), axis=0)
        return Failures(Boundary(coefficients, degree, float(np.median(slopes))))
    sharp = degree > 1 or log_odds.std() > _STEEPEST
    return Failures(abrupt=bool(sharp and counts[1] > _RARE * signs.size))
