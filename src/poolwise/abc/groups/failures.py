"""Where in its parameters a group's simulator fails.

Score matching needs the simulations to thin out smoothly. A simulator that fails beyond some
boundary, as a square root or a stiff solver does, cuts a cliff in them instead. Logistic regression
finds that boundary. Matching then fades the simulations out towards it (Hyvarinen 2007), and the
likelihood falls to zero past it.
"""

from dataclasses import dataclass

import numpy as np

from poolwise.abc.groups.polynomials import MOST_TERMS, differences, monomials, term_count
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
    edge: Floats  # some points near it

    def log_odds(self, points: Floats) -> Floats:
        """At points (parameter, point)."""
        return self.coefficients @ monomials(points, self.degree)

    def _gradient(self, points: Floats) -> Floats:
        return np.asarray(differences(lambda x: self.log_odds(x)[None], points)[0, :-1])

    def fading(self, points: Floats) -> tuple[Floats, Floats]:
        """Weights that vanish smoothly at the boundary, and the gradient of their logarithm."""
        width = _FADE * np.median(np.linalg.norm(self._gradient(self.edge), axis=0))
        depth, slope = np.maximum(self.log_odds(points) / width, 1e-6), self._gradient(points)
        return depth**2 / (1 + depth**2), 2 * slope / (width * depth * (1 + depth**2))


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


def study_failures(succeeded: Floats, failed: Floats) -> tuple[Boundary | None, bool]:
    """Their boundary, or else whether they set in sharply. Arrays are (parameter, simulation)."""
    step = -(-(succeeded.shape[1] + failed.shape[1]) // _MOST_SIMULATIONS)
    succeeded, failed = succeeded[:, ::step], failed[:, ::step]
    counts, dimension = (succeeded.shape[1], failed.shape[1]), len(failed)
    if counts[1] < _LEAST_FAILURES:
        return None, False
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
    log_odds = coefficients @ monomials(points, degree)
    if degree and np.count_nonzero(log_odds * signs < 0) <= _MOST_MISPLACED * min(counts):
        edge = points[:, np.argsort(np.abs(log_odds))[:50]]
        return Boundary(coefficients, degree, edge), False
    sharp = degree > 1 or log_odds.std() > _STEEPEST
    return None, bool(sharp and counts[1] > _RARE * signs.size)
