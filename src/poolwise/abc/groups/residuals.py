"""Terms in which parameters and summaries meet: how badly a parameter value fits a data set.

A polynomial needs many coefficients, each with its noise, to express a squared distance from the
mean curve over a scale. Here the curve and the scale come from plain regressions, and score
matching has only to find how much, if anything, such a term says about the likelihood.
"""

import numpy as np

from poolwise.abc.groups.polynomials import SIMULATIONS_PER_TERM, monomials, term_count
from poolwise.runtime.arrays import Floats

_MOST_SIMULATIONS = 20_000


class ResidualTerm:
    """F = (scatter + |fits - curve(x)|^2) exp(rate . x), and F times each coordinate of x.

    Its summaries are (summary, simulation): the fits along each direction, and last the scatter.
    """

    def __init__(self, x: Floats, summaries: Floats) -> None:
        x, summaries = x[:, :_MOST_SIMULATIONS], summaries[:, :_MOST_SIMULATIONS]
        # A bend too faint to see in one group still shifts every group the same way.
        self._degree = 2 if x.shape[1] >= SIMULATIONS_PER_TERM * term_count(len(x), 2) else 1
        terms = monomials(x, self._degree)
        self._curve = np.linalg.solve(terms @ terms.T, terms @ summaries[:-1].T).T
        self.size = len(x) + 1
        logs, line = np.log(self._distance(terms, summaries) + 1e-12), terms[: self.size]
        self._rate = -np.linalg.solve(line @ line.T, line @ logs)

    def _distance(self, terms: Floats, summaries: Floats) -> Floats:
        errors = summaries[:-1] - self._curve @ terms
        return np.asarray(summaries[-1] + np.einsum("kn,kn->n", errors, errors))

    def __call__(self, x: Floats, summaries: Floats) -> Floats:
        """(term, point)"""
        terms = monomials(x, self._degree)
        line = terms[: self.size]
        return np.asarray(line * (self._distance(terms, summaries) * np.exp(self._rate @ line)))
