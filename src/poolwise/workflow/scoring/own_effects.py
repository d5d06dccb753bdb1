"""An observation's likelihood, with the effects of its own groups integrated out.

In a small group one observation sways those effects, and little else. Given all other parameters,
the effects u have a normal prior with covariance S, and the groups' other rows add a curvature H.
The observation depends on z'u, and of all lines through a draw, u + t d with d = (S^-1 + H)^-1 z
holds all the variance of that. So for normal rows, one integral over t is the whole integral over
u. For other rows it is nearly so, and integrating along any line leaves the estimate unbiased.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poolwise.diagnostics.quadrature import log_integrals
from poolwise.model.draws import Draws
from poolwise.model.families.gaussian import squared_scale
from poolwise.model.family import WEIGHT, at_draws, at_rows, medians
from poolwise.model.observations import Observations
from poolwise.posterior.prediction.likelihoods import weighted_log_likelihood
from poolwise.posterior.prediction.products import Product
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.runtime.arrays import Floats, Ints
from poolwise.workflow.scoring.units import Units

_REACH = 10.0  # of the first grid, in sds
_LEAST_SHARE = 1e-10  # of the terms of z'Sz that may be left of it, before rounding spoils it


class _GroupedRows(NamedTuple):
    product: Product
    covariance: Floats  # (draw, effect, effect)
    order: Ints  # the rows, level by level
    starts: Ints  # where each level begins among them

    def members(self, row: int) -> Ints:
        code = self.product.codes[row]
        return self.order[self.starts[code] : self.starts[code + 1]]

    def effects(self, row: int) -> Floats:
        """(effect, draw)"""
        codes, table = self.product.part(slice(row, row + 1), len(self.covariance))
        return np.asarray(table[codes[0]])

    def has_digits(self, row: int) -> bool:
        """False where the row has no such effect, or lies vastly far from a slope's origin."""
        z, matrix = self.product.columns[:, row], self.covariance.mean(axis=0)
        return bool(z @ matrix @ z > _LEAST_SHARE * (np.abs(z) @ np.abs(matrix) @ np.abs(z)))


class _Direction(NamedTuple):
    """At t, the rows have eta + t slopes, and the log prior changes by t gradient - t^2 bend / 2.

    The observation is the last row. Without it, t has a variance of about 1.
    """

    rows: Observations
    eta: Floats  # (draw, row)
    slopes: Floats  # (draw, row)
    curvatures: Floats  # (draw or 1, row): of each row's log-likelihood, without its weight
    gradient: Floats  # (draw,)
    bend: Floats


class OwnEffects:
    """Integrates for any unit of the fitted rows."""

    def __init__(self, rows: RegressionPredictive, draws: Draws, units: Units) -> None:
        self._rows, self._units, self._terms = rows, units, []
        self._typical = medians(rows.scalars)
        for term, product in zip(draws.groups, rows.products[1:], strict=True):
            matrices = draws.covariance(term.factor, term.effects, draws.stride)
            starts = np.append(0, np.cumsum(np.bincount(product.codes)))
            order = np.argsort(product.codes, kind="stable")
            chosen = matrices[rows.request.chosen(len(matrices))]
            self._terms.append(_GroupedRows(product, chosen, order, starts))

    def terms(self, unit: int, most_rows: int) -> list[int]:
        """Those in which the unit's group has no more than so many rows."""
        row = self._units.rows[unit]
        return [
            place
            for place, term in enumerate(self._terms)
            if term.members(row).size <= most_rows and term.has_digits(row)
        ]

    def log_likelihoods(self, unit: int, terms: Sequence[int]) -> tuple[Floats, Floats]:
        """For each draw: that of the weight that is left out, and that of what is scored."""
        line = self._line(unit, [self._terms[place] for place in terms])
        powers = self._units.weights[unit], self._units.outcomes.weights[unit]
        if self._is_normal(line.rows):
            found = {power: self._normal_integral(line, power) for power in set(powers)}
        else:
            without = self._integral(line, 0.0)
            found = {power: self._integral(line, power) - without for power in set(powers)}
        return found[powers[0]], found[powers[1]]

    def _is_normal(self, rows: Observations) -> bool:
        return self._rows.family.is_normal and not rows.censoring.any()

    def _line(self, unit: int, terms: list[_GroupedRows]) -> _Direction:
        units, row = self._units, int(self._units.rows[unit])
        places = np.append(np.unique(np.concatenate([term.members(row) for term in terms])), row)
        near = self._rows.take(places)
        own = int(np.argmax(places == row))
        rows = units.lessened(near.observations, own, unit, units.weights[unit])
        rows.y[-1], rows.trials[-1] = units.outcomes.y[unit], units.outcomes.trials[unit]
        rows.weights[-1] = 0
        eta = near.centre(slice(None))
        curvatures = self._curvatures(rows, eta)
        products = [term.product for term in terms]
        z = np.vstack([x.columns[:, places] * (x.codes[places] == x.codes[row]) for x in products])
        prior, first = np.zeros((len(eta), len(z), len(z))), 0
        for term in terms:
            block = slice(first, first := first + term.covariance.shape[1])
            prior[:, block, block] = term.covariance
        # With d = S a, nothing needs the inverse of S, which may be singular.
        others = np.tensordot(curvatures * rows.weights, z.T[:, None] * z.T[..., None], 1)
        if len(z) == 1:  # the commonest case, for which a division is ten times as quick
            a = z[:, -1] / (1 + others[:, 0] * prior[:, 0])
        else:
            a = np.linalg.solve(np.eye(len(z)) + others @ prior, z[:, -1])
        d = np.einsum("dij,dj->di", prior, a)
        sd = np.sqrt(np.maximum(d @ z[:, -1], 1e-300))[:, None]
        a, d, effects = a / sd, d / sd, np.vstack([term.effects(row) for term in terms]).T
        return _Direction(rows, eta, d @ z, curvatures, -np.vecdot(a, effects), np.vecdot(a, d))

    def _curvatures(self, rows: Observations, eta: Floats) -> Floats:
        if self._is_normal(rows):
            return 1 / squared_scale(eta, at_rows(self._rows.scalars, rows.stratum), rows)
        out = self._rows.family.evaluate(
            eta.mean(axis=0), at_rows(self._typical, rows.stratum), rows
        )
        return np.nan_to_num(out[None, WEIGHT], posinf=0)

    def _normal_integral(self, line: _Direction, power: float) -> Floats:
        """The log of the mean, over t, of the observation's likelihood to a power."""
        family, rows = self._rows.family, line.rows
        residuals = family.start(rows) - line.eta
        mean = line.gradient + (line.curvatures * line.slopes * residuals) @ rows.weights
        precision, sd = line.curvatures[:, -1], line.slopes[:, -1]
        widening = 1 + power * precision * sd**2
        squares = precision * (residuals[:, -1] - mean * sd) ** 2 / widening
        level = family.constant(rows)[-1] + np.log(precision / (2 * np.pi)) / 2
        return np.asarray(power * (level - squares / 2) - np.log(widening) / 2)

    def _integral(self, line: _Direction, power: float) -> Floats:
        """The log of the integral over t, with the observation's likelihood to a power."""
        rows = line.rows._replace(weights=np.append(line.rows.weights[:-1], power))
        counted = np.flatnonzero(rows.weights * rows.trials)
        eta, slopes = line.eta.T[counted, None], line.slopes.T[counted, None]
        family, parameters = self._rows.family, self._rows.scalars

        def log_integrand(draws: Ints, t: Floats) -> Floats:
            moved = eta.take(draws, axis=2) + slopes.take(draws, axis=2) * t
            repeated = rows.take(counted.repeat(len(t)))
            flat = moved.reshape(-1, draws.size).T
            own = at_rows(at_draws(parameters, draws), repeated.stratum)
            values = weighted_log_likelihood(family, flat, own, repeated).T
            prior = t * (line.gradient[draws] - t * line.bend[draws] / 2)
            return np.asarray(prior + values.reshape(moved.shape).sum(axis=0))

        narrowing = np.sqrt(1 + power * line.curvatures[:, -1] * line.slopes[:, -1] ** 2)
        return log_integrals(log_integrand, _REACH / narrowing)
