"""An observation's likelihood, with the effects of its own groups integrated out.

In a small group one observation sways those effects, and little else. Given all other parameters,
the effects u have a normal prior with covariance S, and the groups' other rows add a curvature H.
The observation depends on z'u, and of all lines through a draw, u + t d with d = (S^-1 + H)^-1 z
holds all the variance of that. So for normal rows, one integral over t is the whole integral over
u. For other rows it is nearly so, and integrating along any line leaves the estimate unbiased.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from poolwise.diagnostics.quadrature import log_integrals
from poolwise.model.families.gaussian import squared_scale
from poolwise.model.family import WEIGHT, at_draws, at_rows, medians
from poolwise.model.observations import Observations
from poolwise.posterior.prediction.likelihoods import weighted_log_likelihood
from poolwise.runtime.arrays import Floats, Ints
from poolwise.workflow.scoring.grouped_rows import GroupedRows, Level
from poolwise.workflow.scoring.units import Units

_REACH = 10.0  # of the first grid, in sds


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


def normal_log_mean(
    residuals: Floats, variances: Floats, precisions: Floats, constant: Any, power: Floats | float
) -> Floats:
    """That of a normal likelihood to a power, where its own mean has these variances."""
    widening = 1 + power * precisions * variances
    level = constant + np.log(precisions / (2 * np.pi)) / 2
    squares = precisions * residuals**2 / widening
    return np.asarray(power * (level - squares / 2) - np.log(widening) / 2)


class OwnEffects:
    """Integrates for any unit of the fitted rows."""

    def __init__(self, groups: GroupedRows, units: Units) -> None:
        self._groups, self._rows, self._units = groups, groups.rows.lead, units
        self._typical = medians(self._rows.scalars)

    def terms(self, unit: int, most_rows: int) -> list[Level]:
        """The unit's groups that have no more than so many rows, and an effect on it."""
        row = self._units.rows[[unit]]
        levels = self._groups.small_levels(int(row[0]), most_rows)
        return [own for own in levels if self._groups.loadings(row, [own])]

    def log_likelihoods(self, unit: int, terms: Sequence[Level]) -> tuple[Floats, Floats]:
        """For each draw: that of the weight that is left out, and that of what is scored."""
        line = self._line(unit, terms)
        powers = self._units.weights[unit], self._units.outcomes.weights[unit]
        if self._is_normal(line.rows):
            found = {power: self._normal_integral(line, power) for power in set(powers)}
        else:
            without = self._integral(line, 0.0)
            found = {power: self._integral(line, power) - without for power in set(powers)}
        return found[powers[0]], found[powers[1]]

    def _is_normal(self, rows: Observations) -> bool:
        return self._rows.family.is_normal and not rows.censoring.any()

    def _line(self, unit: int, terms: Sequence[Level]) -> _Direction:
        units, row = self._units, int(self._units.rows[unit])
        places = np.append(self._groups.moved(terms), row)
        integral = self._groups.integral(places, terms)
        own = int(np.argmax(places == row))
        rows = units.lessened(integral.rows.observations, own, unit, units.weights[unit])
        rows.y[-1], rows.trials[-1] = units.outcomes.y[unit], units.outcomes.trials[unit]
        rows.weights[-1] = 0
        (eta,), (loadings,) = integral.predictors.values(), integral.loadings.values()
        curvatures, z = self._curvatures(rows, eta), loadings.T
        prior = np.zeros((len(eta), len(z), len(z)))
        for block, spread in integral.blocks:
            prior[:, block, block] = spread.covariance
        # With d = S a, nothing needs the inverse of S, which may be singular.
        others = np.tensordot(curvatures * rows.weights, z.T[:, None] * z.T[..., None], 1)
        if len(z) == 1:  # the commonest case, for which a division is ten times as quick
            a: Any = z[:, -1] / (1 + others[:, 0] * prior[:, 0])
        else:
            a = np.linalg.solve(np.eye(len(z)) + others @ prior, z[:, -1])
        d = np.einsum("dij,dj->di", prior, a)
        sd = np.sqrt(np.maximum(d @ z[:, -1], 1e-300))[:, None]
        a, d, effects = a / sd, d / sd, integral.effects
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
        constant, left = family.constant(rows)[-1], residuals[:, -1] - mean * sd
        return normal_log_mean(left, sd**2, precision, constant, power)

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
