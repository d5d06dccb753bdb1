"""An observation's log predictive density, from fitting the model again without it.

The density is a ratio of marginal likelihoods, with the observation and without. Its plain average
over a refit's draws is far too low for an outlier, which no draw comes near. So the two posteriors
are bridged (Meng and Wong 1996), through refits at part of its weight if they barely overlap.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poolwise.formula import Built
from poolwise.posterior.fit import Fit
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError
from poolwise.runtime.seeds import Purpose, stream
from poolwise.workflow.refit import built_of, reweighted
from poolwise.workflow.scoring.units import Units

_WORK = 200_000_000  # rows times draws, over all refits
_LEAST_REFITS, _MOST_REFITS = 5, 200
_LEAST_OVERLAP = 100  # draws; the bridge's standard error is about one over the root of it


class NoRefit(Exception):
    """Says why, in a clause."""


class _Tempered(NamedTuple):
    weight: float  # of the observation in the fit
    values: Floats  # its log-likelihood for each draw, at a weight of 1


def usual_budget(fit: Fit) -> int:
    """The number of refits that a fit of this size may have unasked."""
    work = fit.model.positions.size * fit.posterior.values[..., 0].size
    return min(max(_WORK // work, _LEAST_REFITS), _MOST_REFITS)


class Refitter:
    """Scores units of the fitted rows, until its budget of refits is spent."""

    def __init__(self, fit: Fit, units: Units, budget: int, threads: int | None) -> None:
        self._fit, self._units, self._budget, self._threads = fit, units, budget, threads
        self.spent = 0

    def check(self, needed: int) -> None:
        """Raise `NoRefit` unless so many more can be made."""
        if self._fit.settings.method != "exact":
            raise NoRefit("a fit by simulation is not refitted")
        if not self._fit.converged and self._fit.settings.draws is None:
            raise NoRefit("a fit that could not converge is not refitted")
        if self.spent + needed > self._budget:
            raise NoRefit(
                f"that takes at least {self.spent + needed:,} refits, and the budget is "
                f"{self._budget:,} (raise it with refits=)"
            )

    def log_density(self, unit: int) -> float:
        """Given all the other observations."""
        lower, total = self._stage(unit, 0.0), 0.0
        ahead = [self._stage(unit, self._units.outcomes.weights[unit])]
        while ahead:
            gap = ahead[-1].weight - lower.weight
            ratio, overlap = bridge(gap * lower.values, gap * ahead[-1].values)
            if overlap >= min(_LEAST_OVERLAP, ahead[-1].values.size / 10, lower.values.size / 10):
                lower, total = ahead.pop(), total + ratio
            else:
                ahead.append(self._stage(unit, lower.weight + gap * _halfway(lower, ahead[-1])))
        return total

    @cached_property
    def _built(self) -> Built:
        return built_of(self._fit)

    def _stage(self, unit: int, weight: float) -> _Tempered:
        units, fit = self._units, self._fit
        row, taken = int(units.rows[unit]), units.weights[unit] - weight
        if abs(taken) > 1e-12 * weight:
            self.check(1)
            self.spent += 1
            seed = int(stream(fit.seed, Purpose.REFITS, self.spent).integers(2**31))
            try:
                rows = units.lessened(self._built.model.responses[0].rows, row, unit, taken)
                fit = reweighted(fit, self._built, rows, seed, self._threads)
            except InputError as error:
                raise NoRefit(f"a refit failed ({str(error).rstrip('.')})") from error
            if not fit.converged:
                raise NoRefit("a refit did not converge")
        one = fit.predictive(self._fit.own_rows().iloc[[row]], response=True)
        assert isinstance(one, RegressionPredictive)
        outcome = units.outcomes.take(np.array([unit]))._replace(weights=np.ones(1))
        values = replace(one, observations=outcome).log_likelihood(slice(0, 1))
        return _Tempered(weight, np.nan_to_num(values[:, 0], nan=-1e100).clip(-1e100, 1e100))


def _halfway(lower: _Tempered, upper: _Tempered) -> float:
    """The share of the way at which both overlaps are alike, if 1 / spread is linear in weight."""
    low, high = (math.sqrt(np.ptp(np.quantile(x.values, [0.05, 0.95]))) for x in (lower, upper))
    return max(high / (low + high), 1e-4) if low > high else 0.5


def bridge(without: Floats, within: Floats) -> tuple[float, float]:
    """The log mean of a likelihood, and how many draws the two posteriors have in common.

    The arguments are its logs, for draws of a posterior that lacks it and of one that has it.
    """
    shift = math.log(within.size / without.size)

    def strays(ratio: float) -> tuple[float, float]:
        """How many of each posterior's draws would be taken for the other's."""
        logits = without + shift - ratio, ratio - shift - within
        first, second = (float((1 + np.tanh(logit / 2)).sum() / 2) for logit in logits)
        return first, second

    # Bisecting asinh(ratio) is as quick for a range of 1e100 as for one of 10.
    low, high = np.arcsinh([min(without.min(), within.min()), max(without.max(), within.max())])
    for _ in range(50):
        middle = (low + high) / 2
        first, second = strays(math.sinh(middle))
        low, high = (middle, high) if first > second else (low, middle)
    return math.sinh(middle), min(first, second)
