"""How accepted simulations, or a learned likelihood, become draws, with a verdict."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from poolwise.abc.options import Branch
from poolwise.abc.plain import tempering
from poolwise.abc.plain.adjustment import adjust, modes
from poolwise.abc.plain.joint_prior import JointPrior
from poolwise.abc.plain.likelihood import Likelihood
from poolwise.abc.plain.particles import Particles, resample
from poolwise.abc.plain.problem import DataRunner
from poolwise.abc.plain.proposal import Centring, Proposal
from poolwise.abc.verdict import MOST_OVERSHOOT, noise_problems
from poolwise.diagnostics.weights import effective_size
from poolwise.model.draws import Draws, Verdict
from poolwise.model.parameters import Parameter, Parameters
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.seeds import stream

_LEAST_SIZE = 200
_LEAST_JUDGED = 4000  # draws
_LEAST_TO_JUDGE = 30  # particles
_MOST_SHIFT = 0.25  # of a mean, in sds
_MOST_WIDENING = 0.15  # of a spread, as a share of it
_MOST_MOVED = 1.0  # of a mean by adjustment, in sds: farther is extrapolation
_CHANCE = 3.5  # standard errors, for the worst of many comparisons
_STANDARD = 0.07  # looser than the groups': members disagree by more than their mean errs
_NUDGE = 0.3  # of the way to a neighbour
_NEAREST = (1 / 4, 1 / 16, 1 / 64)


class Conclusion(NamedTuple):
    """What a run has found so far."""

    draws: Draws
    verdict: Verdict
    settled: bool  # more simulations are not needed, or would not help


def _contrasts(distances: Floats, weights: Floats) -> Iterator[Floats]:
    """Weights that give a mean over all particles, less what a smaller threshold would give.

    The first extrapolates to distance zero, as a threshold's bias usually grows with its square.
    The others take the nearest particles as they are.
    """
    squares = (distances - min(distances.min(), 0)) ** 2
    centred = squares - weights @ squares
    yield weights * centred * (weights @ squares) / (weights @ centred**2)
    for edge in np.quantile(distances, _NEAREST):
        near = weights * (distances <= edge)
        if effective_size(near) >= _LEAST_TO_JUDGE:
            yield weights - near / near.sum()


def _drifts(free: Floats, distances: Floats, weights: Floats) -> Floats:
    """For each parameter, how many times its limit the threshold moves the mean or spread."""
    weights = weights / weights.sum()
    alike = np.ptp(distances) <= 1e-9 * np.abs(distances).max()
    if alike or not effective_size(weights) >= _LEAST_TO_JUDGE:
        return np.zeros(free.shape[1])
    reach = np.array(list(_contrasts(distances, weights)))
    offsets = free - weights @ free
    sizes = np.abs(offsets)
    places = offsets / (_MOST_SHIFT * np.sqrt(weights @ offsets**2) + 1e-300)
    spreads = (sizes - weights @ sizes) / (_MOST_WIDENING * (weights @ sizes) + 1e-300)
    both = np.stack([places, spreads])
    # The second variance allows for a few particles that happen to lack the rare, heavy ones.
    shuffled = np.nanmean((reach / weights) ** 2, axis=1)[:, None] * (weights**2 @ both**2)[:, None]
    drifts, errors = np.abs(reach @ both), np.sqrt(np.maximum(reach**2 @ both**2, shuffled))
    return np.asarray(np.where(drifts > _CHANCE * errors, drifts - errors, 0).max(axis=(0, 1)))


def _excess(space: JointPrior, particles: Particles, values: Floats, weights: Floats) -> Floats:
    """For each parameter, the worst sign that the threshold shapes its draws; 1 is the limit."""
    before, free = (space.free(own.T).T for own in (particles.values, values))
    shares = weights / weights.sum()
    sds = np.sqrt(shares @ (before - shares @ before) ** 2) + 1e-300
    parts = [np.arange(len(free)), *(own for own, _ in modes(free, weights))]
    drifts = [_drifts(free[own], particles.distances[own], weights[own]) for own in parts]
    return np.asarray(np.max([np.abs(shares @ (free - before)) / sds / _MOST_MOVED, *drifts], 0))


def _adjusted(space: JointPrior, particles: Particles, weights: Floats) -> Floats | str:
    """Members move only as far as their population lets them, so a small sd keeps them close."""
    free = space.free(particles.values.T)
    centring = Centring.fitted(space, free, weights)
    if isinstance(moved := adjust(centring.standard(space, free).T, particles.gaps, weights), str):
        return moved
    return space.values(np.where(space.discrete[:, None], free, centring.free(space, moved.T))).T


def is_blurred(space: JointPrior, particles: Particles, weights: Floats) -> bool:
    """Whether the threshold takes up much of what the verdict would allow it."""
    moved = _adjusted(space, particles, weights)
    values = particles.values if isinstance(moved, str) else moved
    return bool(_excess(space, particles, values, weights).max() > 0.5)


def _nudged(space: JointPrior, values: Floats, chosen: Ints, rng: np.random.Generator) -> Floats:
    """Resampled particles, each moved a little along the line to its nearest neighbour."""
    free = space.free(values.T).T
    standard = free / (free.std(axis=0) + 1e-300)
    steps = (free[np.ravel(KDTree(standard).query(standard, [2])[1])] - free) * ~space.discrete
    moved = free[chosen] + rng.uniform(-_NUDGE, _NUDGE, (chosen.size, 1)) * steps[chosen]
    return space.values(moved.T)


class Reporter:
    """Concludes a run. Its nearest particles show if the data are within the simulator's reach."""

    def __init__(self, runner: DataRunner, nearest: Particles, rounds: int) -> None:
        self._runner, self._nearest, self._rounds = runner, nearest, rounds
        self._space, self._rng = runner.problem.space, stream(runner.options.seed, Branch.DRAWS)
        self._outside = len(nearest) >= _LEAST_TO_JUDGE and nearest.overshoot() > MOST_OVERSHOOT

    def _conclusion(
        self, values: Floats, size: float, statement: str, problems: list[str], **facts: Any
    ) -> Conclusion:
        runner, count = self._runner, len(self._nearest)
        if self._outside:
            problems.append(
                "The data lie outside what the simulator produced. Check the data, the priors, and "
                "that the simulator adds noise."
            )
        if size < _LEAST_SIZE:
            problems.append(
                f"The budget was too small: the draws are worth {size:,.0f}, where {_LEAST_SIZE} "
                "are wanted. Simulate more, or accept more."
            )
        chain = np.ascontiguousarray(self._space.rounded(values).T[None, : runner.options.draws])
        facts |= {"simulations": runner.used, "failed": runner.failed, "rounds": self._rounds}
        facts |= {"accepted": count, "acceptance": count / runner.used}
        facts["threshold"] = float(self._nearest.distances.max())
        facts["effective_size"] = size = min(size, chain.shape[1])
        statement += f" The effective size is {size:,.0f}."
        if runner.failed:
            statement += f" {runner.failed:,} simulations failed and were rejected."
        precise = max(facts.get("simulation_error", {}).values(), default=0) <= _STANDARD
        draws = Draws(Parameters(map(Parameter, self._space.names)), chain)
        verdict = Verdict(not problems, statement, tuple(problems), facts)
        return Conclusion(draws, verdict, self._outside or (precise and not problems))

    def particles(self, given: Floats | None, adjusting: bool, problems: list[str]) -> Conclusion:
        """Adjust them if that is wanted and safe. Rejection gives no weights."""
        space, nearest, rng, used = self._space, self._nearest, self._rng, self._runner.used
        values, count, problems = nearest.values, len(nearest), list(problems)
        method, weights = ("rejection", np.ones(count)) if given is None else ("SMC", given)
        statement = (
            f"Approximate, by {method}: {count:,} of {used:,} simulations were accepted "
            f"({100 * count / used:.2g}%), within distance {nearest.distances.max():.3g}."
        )
        if adjusting and isinstance(moved := _adjusted(space, nearest, weights), str):
            statement += f" No regression adjustment was made: {moved}."
        elif adjusting:
            values, statement = np.asarray(moved), statement + " Draws are regression-adjusted."
        excess = _excess(space, nearest, values, weights)
        if excess.max() > 1 and not self._outside:
            remedy = ", or use smc" if given is None else ""
            problems.append(
                f"The threshold is too wide: the draws of {space.names[excess.argmax()]} depend on "
                f"it. Simulate more and accept a smaller share, or give fewer summaries{remedy}."
            )
        draws = self._runner.options.draws
        # Resampling to four times as many loses almost nothing of what the weights hold.
        chosen = resample(weights, draws or (count if given is None else 4 * count), rng)
        chain = _nudged(space, values, chosen, rng) if draws else values[chosen].T
        facts = {"drawn_from": "particles", "adjusted": values is not nearest.values}
        return self._conclusion(chain, effective_size(weights), statement, problems, **facts)

    def likelihood(self, learned: Likelihood, start: Proposal, draws: int) -> Conclusion:
        """Draws from the posterior that it gives."""
        space, target, rng = self._space, learned.log_posterior, self._rng
        proposal = tempering.adapted(space, target, start, rng)
        free, size = tempering.sample(space, target, proposal, max(draws, _LEAST_JUDGED), rng)
        values, source = space.values(free), f"likelihood of the {learned.source}"
        errors = dict(
            zip(space.names, learned.errors(values[:, :_LEAST_JUDGED]).tolist(), strict=True)
        )
        statement = (
            f"Approximate, from a {source}, fitted to {self._runner.used:,} simulations in "
            f"{self._rounds} rounds. Simulation noise moves a mean or sd by about "
            f"{max(*errors.values(), 0.01):.2f} sd at worst, apart from what any summaries lose."
        )
        problems = [] if self._outside else list(noise_problems(errors))
        facts = {"drawn_from": source, "adjusted": False, "simulation_error": errors}
        return self._conclusion(values[:, :draws], size, statement, problems, **facts)
