"""Markov chains over the hierarchy, many at once, given each group's learned likelihood.

Were the likelihoods and the coefficients' prior normal, the coefficients and the deviations would
be linear in white noise, given the spread. The chains move that noise and the spread, each with the
others fixed, so there is no funnel. The normal forms only steer: every move is a Metropolis step on
the learned likelihoods and the real priors. The last axis of every array is the chain.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from poolwise.abc.groups.hierarchy import Hierarchy
from poolwise.abc.groups.sites import Sites
from poolwise.runtime.arrays import Bools, Floats

ChainRecord = TypeVar("ChainRecord", "_Whitening", "ChainState")

_TAIL_DEGREES = 5


def _cholesky(matrix: Floats) -> Floats:
    """Lower factors of matrices on the first two axes. Rounding cannot make a pivot vanish."""
    lower = np.zeros_like(matrix)
    for j in range(len(matrix)):
        column = lower[j:, j]
        column[:] = matrix[j:, j]
        if j:
            column -= np.einsum("ik...,k...->i...", lower[j:, :j], lower[j, :j])
        column[0] = np.maximum(column[0], 1e-12 * np.abs(matrix[j, j]))
        column /= np.sqrt(column[0])
    return lower


def _forward(lower: Floats, right: Floats) -> Floats:
    """Solve lower @ x = right, in place."""
    for i in range(len(lower)):
        if i:
            right[i] -= np.einsum("k...,k...->...", lower[i, :i], right[:i])
        right[i] /= lower[i, i]
    return right


def _backward(lower: Floats, right: Floats) -> Floats:
    """Solve lower' @ x = right, in place."""
    return _forward(lower[::-1, ::-1].swapaxes(0, 1), right[::-1])[::-1]


def _log_determinant(lower: Floats) -> Floats:
    return np.asarray(np.log(np.einsum("ii...->i...", lower).prod(axis=0)))


@dataclass(frozen=True)
class _Whitening:
    """What one value of the spread implies: the map from white noise to all the rest."""

    spread: Floats  # (coordinate, chain)
    root: Floats  # (effect, effect, chain)
    lower: Floats  # (effect, effect, group, chain): of each standardised deviation's precision
    joint: Floats  # (coefficient, coefficient, chain): of the coefficients' precision
    white_mean: Floats  # (coefficient, chain): joint' @ the coefficients' mean
    log_weight: Floats  # the spread's prior, and the map's Jacobian


@dataclass(frozen=True)
class ChainState:
    """Where the chains are."""

    coefficients: Floats  # (coefficient, chain)
    deviations: Floats  # (group, effect, chain)
    parameters: Floats  # (group, parameter, chain): what each group's simulator would take
    by_group: Floats  # (group, chain): the log density of each group's data and deviation
    log_prior: Floats


def _where(accepted: Bools, new: ChainRecord, old: ChainRecord) -> ChainRecord:
    pairs = ((getattr(new, field.name), getattr(old, field.name)) for field in fields(new))
    return type(new)(*(np.where(accepted, *pair) for pair in pairs))


class _StudentProposal:
    """A Student-t fitted to recent draws, and proposals that are reversible with respect to it."""

    def __init__(self, draws: Floats, least_sd: float) -> None:
        size, count = draws.shape
        self._mean = draws.mean(axis=1, keepdims=True)
        covariance = (draws - self._mean) @ (draws - self._mean).T / count
        diagonal = np.diag(covariance.diagonal() + least_sd**2)
        doubt = min(1, 0.01 + 5 * size / count)
        self._root = np.linalg.cholesky((1 - doubt) * covariance + doubt * diagonal)
        self._inverse = np.linalg.inv(self._root)

    def propose(self, now: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """New points, and the log ratio of proposal densities that Metropolis needs."""
        size, chains = now.shape
        old = self._inverse @ (now - self._mean)
        old_radius = _TAIL_DEGREES + (old**2).sum(axis=0)
        scale = np.sqrt(old_radius / rng.chisquare(_TAIL_DEGREES + size, chains))
        new = _turn(old, scale * rng.standard_normal(now.shape), rng, (chains,))
        new_radius = _TAIL_DEGREES + (new**2).sum(axis=0)
        ratio = (_TAIL_DEGREES + size) / 2 * np.log(new_radius / old_radius)
        return self._mean + self._root @ new, ratio


def _turn(old: Floats, fresh: Floats, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """Replace `old` by `fresh`: mostly in whole, otherwise in part."""
    step = np.minimum(0.1 + 2 * rng.random(shape), 1)
    return np.asarray(np.sqrt(1 - step**2) * old + step * fresh)


def _within(limits: Floats, origin: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """An origin, and a step either way from it, that stay between the limits."""
    low, high = limits
    margin = np.minimum(scale, (high - low) / 4)
    origin = origin.clip(low + margin, high - margin)
    return origin, np.minimum(scale, 0.9 * np.minimum(origin - low, high - origin))


class Ensemble:
    """The chains. `steering` is a mean and an sd at which to take each coefficient's prior."""

    def __init__(
        self,
        hierarchy: Hierarchy,
        sites: Sites,
        spread: Floats,
        steering: tuple[Floats, Floats],
        rng: np.random.Generator,
    ) -> None:
        self._hierarchy, self._sites, self._rng = hierarchy, sites, rng
        origin, scale = _within(hierarchy.limits, *steering)
        self._origin = origin[:, None]
        self._prepare(origin, scale)
        chains, effects = spread.shape[1], len(hierarchy.spread.sds)
        self._noise = rng.standard_normal((len(self._origin), chains))
        self._group_noise = rng.standard_normal((effects, len(hierarchy.groups), chains))
        self._factors = self._factorise(spread)
        # A chain that would start where the prior is zero starts just inside instead.
        joint, room = self._factors.joint, scale[:, None] * rng.random(self._noise.shape) / 2
        drawn = self._origin + _backward(joint, self._factors.white_mean + self._noise)
        low, high = hierarchy.limits[:, :, None]
        self._noise += np.einsum("abc,ac->bc", joint, drawn.clip(low + room, high - room) - drawn)
        self.state = self._place(self._factors, self._noise, self._group_noise)
        self._history: list[tuple[Floats, Floats]] = [(spread, self._noise)]
        self.adapt()

    @property
    def spread(self) -> Floats:
        """(coordinate, chain)"""
        return self._factors.spread

    def _prepare(self, origin: Floats, scale: Floats) -> None:
        """Normal forms of the likelihoods and the prior, with coefficients taken from `origin`."""
        maps, (slope, precision) = self._hierarchy.maps, self._sites.quadratics
        effects = len(self._hierarchy.spread.sds)
        gap = self._sites.centre - maps @ origin
        gradient = slope + np.einsum("gab,gb->ga", precision, gap)
        weighted = precision @ maps
        steps = np.hstack([np.diag(scale), -np.diag(scale), np.zeros((len(scale), 1))])
        prior = np.nan_to_num(self._hierarchy.log_prior(self._origin + steps), neginf=-1e6)
        above, below = prior[:-1].reshape(2, -1) - prior[-1]
        curvature = np.maximum(-(above + below), 1e-2) / scale**2
        self._precision = np.einsum("gap,gaq->pq", maps, weighted) + np.diag(curvature)
        self._gradient = np.einsum("gap,ga->p", maps, gradient) + (above - below) / (2 * scale)
        self._own = precision[:, :effects, :effects].transpose(1, 2, 0).copy()
        cross = np.concatenate([weighted, gradient[:, :, None]], axis=2)
        self._cross = cross[:, :effects].copy()  # (group, effect, coefficient and then gradient)
        products = np.einsum("gap,gbq->pqgab", self._cross, self._cross)
        self._products = products.reshape(cross.shape[2] ** 2, -1)

    def _factorise(self, spread: Floats) -> _Whitening:
        root = self._hierarchy.spread.root(spread)
        effects, _, chains = root.shape
        groups, _, columns = self._cross.shape
        pairs = np.einsum("aic,bjc->ijabc", root, root).reshape(effects, effects, -1, chains)
        inner = self._own.reshape(-1, groups).T @ pairs
        inner[range(effects), range(effects)] += 1
        lower = _cholesky(inner)
        # The deviations' covariance given the coefficients is half' half.
        half = _forward(lower, np.repeat(root.swapaxes(0, 1)[:, :, None], groups, axis=2))
        covariance = np.einsum("kagc,kbgc->gabc", half, half).reshape(-1, chains)
        explained = (self._products @ covariance).reshape(columns, columns, chains)
        joint = _cholesky(self._precision[:, :, None] - explained[:-1, :-1])
        white_mean = _forward(joint, self._gradient[:, None] - explained[:-1, -1])
        jacobian = -_log_determinant(lower).sum(axis=0) - np.log(np.einsum("iic->ic", joint)).sum(0)
        log_weight = self._hierarchy.spread.log_prior(spread) + jacobian
        return _Whitening(spread, root, lower, joint, white_mean, log_weight)

    def _groups_at(
        self, factors: _Whitening, coefficients: Floats, group_noise: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """`ChainState`'s deviations, parameters and log density by group."""
        gradient = self._cross[:, :, -1:] - self._cross[:, :, :-1] @ (coefficients - self._origin)
        white_mean = _forward(factors.lower, np.einsum("aic,gac->igc", factors.root, gradient))
        standard = _backward(factors.lower, white_mean + group_noise)
        deviations = np.einsum("aic,igc->gac", factors.root, standard)
        parameters = self._hierarchy.maps @ coefficients
        parameters[:, : len(standard)] += deviations
        squares = np.einsum("igc,igc->gc", standard, standard)
        return deviations, parameters, self._sites.log_likelihood(parameters) - squares / 2

    def _place(self, factors: _Whitening, noise: Floats, group_noise: Floats) -> ChainState:
        coefficients = self._origin + _backward(factors.joint, factors.white_mean + noise)
        groups = self._groups_at(factors, coefficients, group_noise)
        return ChainState(coefficients, *groups, self._hierarchy.log_prior(coefficients))

    def _accept(self, gain: Floats) -> Bools:
        return gain > -self._rng.standard_exponential(gain.shape)

    def _try(self, factors: _Whitening, noise: Floats, gain: Any) -> None:
        new, old = self._place(factors, noise, self._group_noise), self.state
        gain = gain + (new.by_group - old.by_group).sum(axis=0) + new.log_prior - old.log_prior
        accepted = self._accept(gain + factors.log_weight - self._factors.log_weight)
        self.state = _where(accepted, new, old)
        self._noise = np.where(accepted, noise, self._noise)
        if factors is not self._factors:
            self._factors = _where(accepted, factors, self._factors)

    def _move_groups(self) -> None:
        old, noise = self.state, self._group_noise
        fresh = _turn(noise, self._rng.standard_normal(noise.shape), self._rng, noise.shape[2:])
        deviations, parameters, by_group = self._groups_at(self._factors, old.coefficients, fresh)
        accepted = self._accept(by_group - old.by_group + (fresh**2 - noise**2).sum(axis=0) / 2)
        self._group_noise = np.where(accepted, fresh, noise)
        self.state = replace(
            old,
            deviations=np.where(accepted[:, None], deviations, old.deviations),
            parameters=np.where(accepted[:, None], parameters, old.parameters),
            by_group=np.where(accepted, by_group, old.by_group),
        )

    def walk(self) -> None:
        """Move one coordinate of the spread by a step of any size: slow, but never stuck."""
        size, chains = self.spread.shape
        steps = np.exp(self._rng.uniform(-2.5, 1, chains)) * self._rng.standard_normal(chains)
        moved = self.spread.copy()
        moved[self._rng.integers(size, size=chains), range(chains)] += steps
        self._try(self._factorise(moved), self._noise, 0)

    def sweep(self) -> None:
        """Move the spread, the coefficients and the groups, once each."""
        spread, ratio = self._references[0].propose(self.spread, self._rng)
        self._try(self._factorise(spread), self._noise, ratio)
        self._try(self._factors, *self._references[1].propose(self._noise, self._rng))
        self._move_groups()
        self._history.append((self.spread, self._noise))

    def adapt(self) -> None:
        """Fit the proposals to the later half of the draws since the last call."""
        recent = zip(*self._history[len(self._history) // 2 :], strict=True)
        self._references = [_StudentProposal(np.hstack(draws), 0.02) for draws in recent]
        self._history = self._history[-1:]
