"""How accepted simulations, or a learned likelihood, become draws, with a verdict."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from poolwise.abc.plain import tempering
from poolwise.abc.plain.adjustment import adjust, linear_shifts
from poolwise.abc.plain.centring import Centring
from poolwise.abc.plain.joint_prior import JointPrior
from poolwise.abc.plain.likelihood import Likelihood
from poolwise.abc.plain.modes import modes
from poolwise.abc.plain.particles import Accepted, Particles, resample
from poolwise.abc.plain.proposal import Proposal
from poolwise.abc.verdict import MOST_OVERSHOOT, STANDARD, noise_problems
from poolwise.diagnostics.convergence import Convergence
from poolwise.diagnostics.weights import effective_size
from poolwise.model.draws import Draws, Verdict
from poolwise.model.parameters import Parameter, Parameters
from poolwise.runtime.arrays import Floats, Ints

_LEAST_SIZE = 200
_LEAST_JUDGED = 4000  # draws
_LEAST_TO_JUDGE = 30  # particles
_MOST_SHIFT = 0.25  # of a mean, in sds
_MOST_WIDENING = 0.15  # of a spread, as a share of it
_MOST_MOVED = 1.0  # of a mean by adjustment, in sds: farther is extrapolation
_CHANCE = 3.5  # standard errors, for the worst of many comparisons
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


def _outside(particles: Particles) -> list[str]:
    if len(particles) < _LEAST_TO_JUDGE or not particles.overshoot() > MOST_OVERSHOOT:
        return []
    return [
        "The data lie outside what the simulator produced. Check the data, the priors, and that "
        "the simulator adds noise."
    ]


def _too_few(size: float) -> Iterator[str]:
    if size < _LEAST_SIZE:
        yield (
            f"The budget was too small: the draws are worth {size:,.0f}, where {_LEAST_SIZE} are "
            "wanted. Simulate more, or accept more."
        )


def _too_wide(
    space: JointPrior, result: Accepted, values: Floats, weights: Floats
) -> Iterator[str]:
    excess = _excess(space, result.particles, values, weights)
    if excess.max() > 1:
        remedy = ", or use smc" * (result.weights is None)
        yield (
            f"The threshold is too wide: the draws of {space.names[excess.argmax()]} depend on it. "
            f"Simulate more and accept a smaller share, or give fewer summaries{remedy}."
        )


def _adjusted(space: JointPrior, result: Accepted, weights: Floats) -> Floats | str:
    free, gaps = space.free(result.particles.values.T), result.particles.gaps
    if isinstance(moved := adjust(free.T, gaps, weights, space.logged), str):
        return moved
    moved[:, space.discrete] = free.T[:, space.discrete]
    if not space.members.size:
        return space.values(moved.T).T
    # Members move only as far as their population lets them, so that a small sd keeps them close.
    shifts = linear_shifts((free[space.members] - space.populations(free)[0]).T, gaps, weights).T
    centring = Centring.fitted(space, free, weights, shifts)
    standard = moved.T.copy()
    standard[space.members] = centring.shifted(space, shifts).standard(space, free)[space.members]
    return space.values(centring.free(space, standard)).T


def _precision(values: Floats, weights: Floats) -> Convergence:
    """Weights that are heavy in a parameter's tails make its draws worth less than the others'."""
    shares = weights / weights.sum()
    squares = (values - shares @ values) ** 2
    sizes = np.fmin(shares @ squares / (shares**2 @ squares), effective_size(weights))
    errors = np.sqrt(shares @ squares / sizes)
    return Convergence(r_hat=sizes * np.nan, ess_bulk=sizes, ess_tail=sizes, mcse=errors)


def _facts(result: Accepted, source: str, size: float) -> dict[str, Any]:
    return {
        "drawn_from": source,
        "simulations": result.used,
        "failed": result.failed,
        "rounds": result.rounds,
        "accepted": len(result.particles),
        "acceptance": len(result.particles) / result.used,
        "threshold": float(result.particles.distances.max()),
        "effective_size": size,
        "adjusted": False,
    }


def _nudged(space: JointPrior, values: Floats, chosen: Ints, rng: np.random.Generator) -> Floats:
    """Resampled particles, each moved a little along the line to its nearest neighbour."""
    free = space.free(values.T).T
    standard = free / (free.std(axis=0) + 1e-300)
    steps = (free[KDTree(standard).query(standard, [2])[1][:, 0]] - free) * ~space.discrete
    moved = free[chosen] + rng.uniform(-_NUDGE, _NUDGE, (chosen.size, 1)) * steps[chosen]
    return space.values(moved.T).T


def from_particles(
    space: JointPrior,
    result: Accepted,
    adjusting: bool,
    draws: int | None,
    rng: np.random.Generator,
) -> Conclusion:
    """Adjust the particles if that is wanted and safe, and make them one chain of equal weights."""
    particles, count = result.particles, len(result.particles)
    weights = np.ones(count) if result.weights is None else result.weights
    size, threshold = effective_size(weights), float(particles.distances.max())
    values, adjustment = particles.values, ""
    if adjusting:
        if isinstance(moved := _adjusted(space, result, weights), str):
            adjustment = f" No regression adjustment was made: {moved}."
        else:
            values, adjustment = moved, " Draws are regression-adjusted."
    failures = f" {result.failed:,} simulations failed and were rejected." * bool(result.failed)
    statement = (
        f"Approximate, by {result.method}: {count:,} of {result.used:,} simulations were accepted "
        f"({100 * count / result.used:.2g}%), within distance {threshold:.3g}. The effective size "
        f"is {size:,.0f}.{failures}{adjustment}"
    )
    facts = _facts(result, "particles", min(size, draws or size))
    facts["adjusted"] = values is not particles.values
    outside = _outside(particles)
    doubts = [*_too_few(size), *(outside or _too_wide(space, result, values, weights))]
    problems = (*result.problems, *doubts)
    if draws:
        chain = _nudged(space, values, resample(weights, draws, rng), rng)
    else:
        # Resampling to four times as many loses almost nothing of what the weights hold.
        chain = values[
            rng.permutation(count) if result.weights is None else resample(weights, 4 * count, rng)
        ]
    found = _as_draws(space, chain.T, _precision(space.rounded(values.T).T, weights))
    return Conclusion(
        found, Verdict(not problems, statement, problems, facts), bool(outside) or not problems
    )


def _as_draws(space: JointPrior, values: Floats, convergence: Convergence | None = None) -> Draws:
    chain = np.ascontiguousarray(space.rounded(values).T[None])
    return Draws(Parameters(map(Parameter, space.names)), chain, convergence=convergence)


def from_likelihood(
    space: JointPrior,
    result: Accepted,
    likelihood: Likelihood,
    start: Proposal,
    draws: int,
    rng: np.random.Generator,
) -> Conclusion:
    """Draws from the posterior that it gives. The particles only show if the data are in reach."""
    proposal = tempering.adapted(space, likelihood.log_posterior, start, rng)
    free, size = tempering.sample(
        space, likelihood.log_posterior, proposal, max(draws, _LEAST_JUDGED), rng
    )
    values = space.values(free)
    noise, bias = likelihood.errors(values[:, :_LEAST_JUDGED])
    sizes = np.hypot(noise, bias / 2)
    import os

    if os.environ.get("DBG"):
        print(noise.round(3), bias.round(3))
    errors, outside = (
        dict(zip(space.names, sizes.tolist(), strict=True)),
        _outside(result.particles),
    )
    problems = (*result.problems, *_too_few(size), *(outside or noise_problems(errors)))
    size = min(size, draws)
    lost = ", apart from what the summaries lose" if likelihood.source != "data" else ""
    statement = (
        f"Approximate, from a likelihood of the {likelihood.source}, fitted to {result.used:,} "
        f"simulations in {result.rounds} rounds. The effective size is {size:,}, and simulation "
        f"noise moves a mean or sd by about {max(sizes.max(), 0.01):.2f} sd at worst{lost}."
    )
    facts = _facts(result, f"likelihood of the {likelihood.source}", size) | {
        "simulation_error": errors
    }
    settled = bool(outside) or (not problems and sizes.max() <= STANDARD)
    verdict = Verdict(not problems, statement, problems, facts)
    return Conclusion(_as_draws(space, values[:, :draws]), verdict, settled)
