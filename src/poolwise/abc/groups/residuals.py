"""Terms in which parameters and summaries meet: how badly a parameter value fits a data set.

A polynomial needs many coefficients, each with its noise, to express a squared distance from the
mean curve over a scale. Here the curve and the scale come from plain regressions, and score
matching has only to find how much, if anything, such a term says about the likelihood.
"""

import numpy as np

from poolwise.abc.groups.polynomials import (
    SIMULATIONS_PER_TERM,
    differentiation,
    monomials,
    term_count,
)
from poolwise.runtime.arrays import Floats, Ints

_MOST_SIMULATIONS = 20_000


class ResidualTerm:
    """F = (scatter + |fits - curve(x)|^2) exp(rate . x), and F times each coordinate of x.

    Its summaries are (summary, simulation): the fits along each direction, and last the scatter.
    """

    def __init__(self, x: Floats, summaries: Floats, observed: Floats, half: slice) -> None:
        self._summaries, self._observed = summaries, observed[:, None]
        x, summaries = (own[:, half][:, :_MOST_SIMULATIONS] for own in (x, summaries))
        # A bend too faint to see in one group still shifts every group the same way.
        self._degree = 2 if x.shape[1] >= SIMULATIONS_PER_TERM * term_count(len(x), 2) else 1
        terms = monomials(x, self._degree)
        self._curve = np.linalg.solve(terms @ terms.T, terms @ summaries[:-1].T).T
        self.size = len(x) + 1
        differentiate = differentiation(len(x), self._degree)
        self._slopes = self._curve @ differentiate
        self._laplacian = (self._slopes @ differentiate).sum(axis=0)
        logs = np.log(self._distance(terms, summaries)[1] + 1e-12)
        terms = monomials(x, 1)
        line = np.linalg.solve(terms @ terms.T, terms @ logs)
        self._level, self._rate = -line[0], -line[1:]

    def _distance(self, terms: Floats, summaries: Floats) -> tuple[Floats, Floats]:
        errors = summaries[:-1] - self._curve @ terms
        return errors, summaries[-1] + np.einsum("kn,kn->n", errors, errors)

    def at_data(self, x: Floats) -> Floats:
        """The terms (term, point) for the observed summaries."""
        distance = self._distance(monomials(x, self._degree), self._observed)[1]
        return np.asarray(monomials(x, 1) * distance * np.exp(self._level + self._rate @ x))

    def derivatives(self, x: Floats, simulations: Ints) -> Floats:
        """(term, coordinate, simulation): each term's gradient, and last its Laplacian."""
        terms, rate = monomials(x, self._degree), self._rate
        errors, distance = self._distance(terms, self._summaries.take(simulations, axis=1))
        slopes = self._slopes @ terms
        gradient = -2 * np.einsum("akn,kn->an", slopes, errors)
        laplacian = 2 * np.einsum("akn,akn->n", slopes, slopes)
        laplacian -= 2 * np.einsum("kn,kn->n", self._laplacian @ terms, errors)
        laplacian += 2 * rate @ gradient + rate @ rate * distance
        scale = np.exp(self._level + rate @ x)
        first = np.vstack([gradient + rate[:, None] * distance, laplacian]) * scale
        result = monomials(x, 1)[:, None] * first
        axes = np.arange(len(x))
        result[axes + 1, axes] += distance * scale
        result[1:, -1] += 2 * first[:-1]
        return np.asarray(result)
