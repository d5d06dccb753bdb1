"""Tilts for groups too small to be near normal, such as three binary rows under a wide sd.

Given all else, each such effect has a posterior in one dimension, which a grid can hold. From how
its mean and spread follow a hyper comes a tilt that leaves its noise nearly free of that hyper.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from poolwise.mcmc.kernels.state import EffectColumn, Tilt
from poolwise.mcmc.planning.components import Component
from poolwise.mcmc.running.chains import Chains
from poolwise.model.parameters import Role
from poolwise.runtime.arrays import Floats, finite_or_zero

_GRID = np.linspace(-6, 6, 25)  # in the surrogate's sds
_NUDGE = 1e-3
_MOST_STRETCH = 0.9  # over all hypers, so that no noise is ever multiplied by zero


class _Moments(NamedTuple):
    mean: Floats  # (level,)
    sd: Floats
    score: Floats  # (predictor, row)


@dataclass(frozen=True)
class Leaves:
    """One effect whose levels are independent given all else."""

    chains: Chains
    component: Component
    predictor: int
    column: EffectColumn

    @property
    def hyper(self) -> int:
        """Its sd."""
        return self.component.first_hyper

    @property
    def _span(self) -> slice:
        return slice(self.column.first, self.column.first + self.component.levels)

    @property
    def _values(self) -> Floats:
        return self.column.values if self.column.values.size else np.ones(self.column.codes.size)

    def _sums(self, by_row: Floats) -> Floats:
        return np.asarray(np.bincount(self.column.codes, by_row, self.component.levels))

    def _shifted(self, eta: Floats, effects: Floats) -> Floats:
        shifted = eta.copy()
        shifted[self.predictor] += self._values * effects[self.column.codes]
        return shifted

    def _means(self, eta: Floats, beta: Floats) -> Floats:
        """Its part of the mean of eta. The chains' states stand in for other effects' means."""
        others = np.mean([state.coefficients for state in self.chains.states], axis=0)
        others[: beta.size], others[self._span] = beta, 0
        left = (eta - self.chains.data.eta(others))[self.predictor]
        return np.nan_to_num(self._sums(left * self._values) / self._sums(self._values**2))

    def _moments(self, grid: Floats, rest: Floats, hypers: Floats) -> _Moments:
        """Over effects (point, level), where `rest` is eta without them."""
        logs, score = -0.5 * (grid / hypers[self.hyper]) ** 2, np.zeros(rest.shape)
        total = np.full(grid.shape[1], -np.inf)
        for log, effects in zip(logs, grid, strict=True):
            at = self.chains.likelihood.at(self._shifted(rest, effects), hypers)
            log[:] = np.fmax(log + self._sums(at.density), -1e300)
            total = np.logaddexp(total, log)
            score += np.exp(log - total)[self.column.codes] * (finite_or_zero(at.score) - score)
        shares = np.exp(logs - total)
        mean = (shares * grid).sum(axis=0)
        return _Moments(mean, np.sqrt((shares * (grid - mean) ** 2).sum(axis=0)), score)

    def tilts(self, trace: Floats, eta: Floats, weight: Floats) -> list[Tilt]:
        """For its sd and the family's parameters, from the means that a surrogate was fitted to."""
        layout, data, k = self.chains.layout, self.chains.data, self.predictor
        beta, draws = np.split(trace.reshape(trace[..., 0].size, -1), [layout.fixed], axis=1)
        hypers = np.exp(np.log(draws).mean(axis=0))
        ridges = np.linalg.lstsq(np.log(draws / hypers), beta - beta.mean(axis=0), rcond=1e-8)[0]
        prior = hypers[self.hyper] ** -2
        precision = self._sums(weight[k, k] * self._values**2) + prior
        means = self._means(eta, beta.mean(axis=0))
        grid, rest = means + _GRID[:, None] / np.sqrt(precision), self._shifted(eta, -means)
        here, tilts = self._moments(grid, rest, hypers), []
        for hyper in [self.hyper, *np.flatnonzero(layout.has_role(Role.FAMILY)).tolist()]:
            nudged, ridge = hypers.copy(), np.zeros(layout.coefficients)
            nudged[hyper] *= np.exp(_NUDGE)
            ridge[: layout.fixed] = _NUDGE * ridges[hyper]  # beta moves with the hyper
            moved = data.eta(ridge) - data.offset
            there = self._moments(grid, rest + moved, nudged)
            foreseen = np.einsum("jkr,kr->jr", weight, self._shifted(moved, there.mean - here.mean))
            slopes = data.gradient(there.score - here.score + foreseen) / _NUDGE
            stretches = np.zeros(layout.coefficients)
            stretches[self._span] = np.log(there.sd / here.sd) / _NUDGE
            if hyper == self.hyper:  # the surrogate widens this much by itself
                stretches[self._span] -= prior / precision
            tilts.append(Tilt(hyper, hypers[hyper], slopes, stretches))
        tilts = [own for own in tilts if np.isfinite([own.slopes, own.stretches]).all()]
        excess = np.maximum(sum(np.abs(own.stretches) for own in tilts) / _MOST_STRETCH, 1)
        return [own._replace(stretches=own.stretches / excess) for own in tilts]


def find_leaves(chains: Chains) -> Leaves | None:
    """Those with the most levels, which are eliminated first, so that their noise is their own."""
    layout = chains.layout
    # A sigma scales the whole surrogate, and a constraint mixes the noise.
    if layout.sigma_hypers or layout.lags or any(len(x.constraints) for x in chains.plans):
        return None
    found = []
    for own in (x for x in layout.components if x.size == 1 and x.latent.is_plain):
        uses = [
            Leaves(chains, own, predictor, column)
            for predictor, matrices in enumerate(chains.data.matrices)
            for column in matrices.effects
            if column.first == own.first
        ]
        if len(uses) == 1 and not layout.is_held[own.first_hyper]:
            found += uses
    return max(found, key=lambda own: own.component.levels, default=None)
