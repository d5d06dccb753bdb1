"""The log predictive density of an observation or a group, from fitting the model again without it.

The density is a ratio of marginal likelihoods, with the observation and without. Its plain average
over a refit's draws is far too low for an outlier, which no draw comes near. So the two posteriors
are bridged (Meng and Wong 1996), through refits at part of its weight if they barely overlap.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from poolwise.model.model import Model
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError
from poolwise.runtime.seeds import Purpose, stream
from poolwise.workflow.refit import model_of, reweighted
from poolwise.workflow.scoring.scored_rows import ScoredRows
from poolwise.workflow.scoring.units import Units

# For each draw, what the log-likelihood gains from one share of the weight to a higher one.
Gain = Callable[[float, float], Floats]

_WORK = 200_000_000  # rows times draws, over all refits
_PAIRS_IN_ROW = 10  # so many pairs of parameters cost a draw as much as one row
_LEAST_REFITS, _MOST_REFITS = 5, 200
_LEAST_OVERLAP = 100  # draws; the bridge's standard error is about one over the root of it


class NoRefit(Exception):
    """Says why, in a clause."""


class Removal(Protocol):
    """Something to leave out, and then to put back at a share of the weight that is scored."""

    def model(self, fitted: Model, share: float) -> Model:
        """The model with that share."""

    def gain(self, fit: Fit, share: float) -> Gain:
        """From a fit of that model."""


@dataclass(frozen=True)
class OneObservation:
    """The `Removal` of one of a unit's."""

    units: Units
    unit: int
    response: str | None

    def model(self, fitted: Model, share: float) -> Model:
        """The model with that share."""
        units, unit, row = self.units, self.unit, int(self.units.rows[self.unit])
        scored = (own for own in fitted.responses if self.response in (None, own.name))
        if 0 < share < 1 and any(own.moments for own in scored):
            raise NoRefit("a row with an autocorrelated residual cannot be refitted in stages")
        if len(fitted.responses) == 1:
            taken = units.weights[unit] - share
            return fitted.observing(units.lessened(fitted.responses[0].rows, row, unit, taken))
        whole = units.weights[unit] * units.counts[unit]
        rest = 1 - 1 / units.counts[unit]
        return with_less_weight(fitted, np.array([row]), rest, share / whole, self.response)

    def gain(self, fit: Fit, share: float) -> Gain:
        """From a fit of that model."""
        one = ScoredRows.of(
            fit, fit.own_rows().iloc[self.units.rows[[self.unit]]], response=self.response
        )
        one = one.observing(self.units.outcomes.take(np.array([self.unit]))).only_scored()
        values = one.log_likelihood(slice(0, 1))[:, 0]
        return lambda low, high: (high - low) * values


def with_less_weight(
    model: Model, rows: Ints, rest: float, scored: float, response: str | None
) -> Model:
    """Some rows keep a share `rest` of their weights, and the responses that are `scored` more."""
    for place, own in enumerate(model.responses):
        if own.is_imputed:
            continue
        weights = own.rows.weights.copy()
        weights[rows] *= rest + scored * (response in (None, own.name))
        model = model.observing(own.rows._replace(weights=weights), place)
    if 0 < scored < 1 and model.correlated and response is None:
        raise NoRefit("correlated responses cannot be refitted at a part of a row's weight")
    return model


def usual_budget(fit: Fit) -> int:
    """The number of refits that a fit of this size may have unasked."""
    chains, draws, parameters = fit.posterior.values.shape
    work = chains * draws * (fit.model.positions.size + parameters**2 // _PAIRS_IN_ROW)
    return min(max(_WORK // work, _LEAST_REFITS), _MOST_REFITS)


class Refitter:
    """Scores what is left out of a fit, until its budget of refits is spent."""

    def __init__(self, fit: Fit, budget: int, threads: int | None) -> None:
        self._fit, self._budget, self._threads = fit, budget, threads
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

    def log_density(self, removal: Removal) -> float:
        """Given all the other observations."""
        (low, lower), total = self._stage(removal, 0.0), 0.0
        ahead = [self._stage(removal, 1.0)]
        while ahead:
            high, upper = ahead[-1]
            without, within = (
                np.nan_to_num(gain(low, high), nan=-1e100).clip(-1e100, 1e100)
                for gain in (lower, upper)
            )
            ratio, overlap = bridge(without, within)
            if overlap >= min(_LEAST_OVERLAP, within.size / 10, without.size / 10):
                (low, lower), total = ahead.pop(), total + ratio
            else:
                ahead.append(self._stage(removal, low + (high - low) * _halfway(without, within)))
        return total

    @cached_property
    def _model(self) -> Model:
        return model_of(self._fit)

    def _stage(self, removal: Removal, share: float) -> tuple[float, Gain]:
        fit, model = self._fit, removal.model(self._model, share)
        pairs = zip(model.responses, self._model.responses, strict=True)
        sizes = ([own.rows.weights * own.rows.trials for own in pair] for pair in pairs)
        if not all(np.allclose(new, old, rtol=1e-12, atol=0) for new, old in sizes):
            self.check(1)
            self.spent += 1
            seed = int(stream(fit.seed, Purpose.REFITS, self.spent).integers(2**31))
            try:
                fit = reweighted(fit, model, seed, self._threads)
            except InputError as error:
                raise NoRefit(f"a refit failed ({str(error).rstrip('.')})") from error
            if not fit.converged:
                raise NoRefit("a refit did not converge")
        return share, removal.gain(fit, share)


def _halfway(without: Floats, within: Floats) -> float:
    """The share of the way at which both overlaps are alike, if 1 / spread is linear in weight."""
    low, high = (math.sqrt(np.ptp(np.quantile(x, [0.05, 0.95]))) for x in (without, within))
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
