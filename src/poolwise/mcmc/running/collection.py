"""Draws as they accumulate, with group effects thinned to a memory budget."""

import numpy as np

from poolwise.mcmc.kernels.state import FAILURES, JUMPS, MEAN, SQUARES, SWEEPS, Record
from poolwise.mcmc.running.chains import NOTHING, Chains, Schedule
from poolwise.model.draws import GroupDraws
from poolwise.runtime.arrays import Floats

EFFECT_BYTES = 400 * 2**20
_LEAST_KEPT = 25  # draws in each chain, whatever they take


class Collection:
    """The kept draws of all chains. Means and sds of group effects are over every draw."""

    def __init__(self, chains: Chains, schedule: Schedule) -> None:
        self.layout = layout = chains.layout
        self._chains, self._schedule = chains, schedule
        effects = layout.coefficients - layout.fixed
        self.trace = np.zeros((len(chains), 0, layout.fixed + layout.hypers))
        self.effects = np.zeros((len(chains), 0, effects))
        self.stride = 1
        self.warm_up = chains.tally(SWEEPS) // len(chains)
        self._earlier_failures = chains.tally(FAILURES)
        self._moments = np.zeros((len(chains), 4, effects))

    @property
    def draws(self) -> int:
        """In each chain."""
        return int(self.trace.shape[1])

    @property
    def failures(self) -> int:
        """Updates that rounding error or overflow has defeated since warm-up."""
        return self._chains.tally(FAILURES) - self._earlier_failures

    def extend(self, draws: int) -> None:
        """Sample until each chain has this many."""
        chains, _, effects = self.effects.shape
        room = max(EFFECT_BYTES // (8 * max(effects, 1) * chains), 2 * _LEAST_KEPT)
        thinning = -(-draws // (room * self.stride))
        self.stride *= thinning
        earlier, kept = self.draws, self.effects[:, ::thinning]
        self.effects = np.empty((chains, -(-draws // self.stride), effects))
        self.effects[:, : kept.shape[1]] = kept
        del kept
        fresh = np.zeros((chains, draws - earlier, self.trace.shape[2]))
        parts = zip(fresh, self.effects, self._moments, strict=True)
        records = [
            Record(x, earlier, self.stride, own, moments, NOTHING) for x, own, moments in parts
        ]
        self._chains.attach()
        self._chains.run(self._schedule, records, "Sampling")
        self.trace = np.concatenate([self.trace, fresh], axis=1)

    def _variances(self) -> Floats:
        within = self._moments[:, SQUARES].mean(axis=0) / self.draws
        return np.asarray(within + self._moments[:, MEAN].var(axis=0))

    def suspects(self, count: int) -> np.ndarray:
        """The group effects whose chains lie furthest apart, and those that move most slowly."""
        variances = self._variances() + 1e-300
        apart = self._moments[:, MEAN].var(axis=0) / variances
        slow = -self._moments[:, JUMPS].min(axis=0) / variances
        return np.union1d(np.argsort(apart)[-count:], np.argsort(slow)[-count:])

    def by_term(self) -> tuple[GroupDraws, ...]:
        """The group effects, split by term."""
        total = self.draws * len(self._chains)
        means = self._moments[:, MEAN].mean(axis=0)
        sds = np.sqrt(self._variances() * total / max(total - 1, 1))
        terms, first = [], 0
        for term in self.layout.model.latents:
            shape = (len(term.effects), term.nodes)
            own = slice(first, first + shape[0] * shape[1])
            values = self.effects[..., own].reshape(*self.effects.shape[:2], *shape)
            moments = (means[own].reshape(shape), sds[own].reshape(shape))
            values, mean, sd = (part[..., : len(term.levels)] for part in (values, *moments))
            about = term.factor, term.levels, term.effects
            kind = term.is_plain, term.variance, term.process
            terms.append(GroupDraws(*about, values, mean, sd, *kind))
            first = own.stop
        return tuple(terms)
