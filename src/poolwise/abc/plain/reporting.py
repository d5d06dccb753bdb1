"""How accepted simulations become draws, with a verdict."""

from collections.abc import Iterator

import numpy as np

from poolwise.abc.calling import MOST_OVERSHOOT
from poolwise.abc.plain.adjustment import adjust, linear_shifts
from poolwise.abc.plain.centring import Centring
from poolwise.abc.plain.joint_prior import JointPrior
from poolwise.abc.plain.modes import modes
from poolwise.abc.plain.particles import Accepted, Particles, resample
from poolwise.diagnostics.convergence import Convergence
from poolwise.diagnostics.weights import effective_size
from poolwise.model.draws import Draws, Verdict
from poolwise.model.parameters import Parameter, Parameters
from poolwise.runtime.arrays import Floats

_LEAST_SIZE = 200
_LEAST_TO_JUDGE = 30  # particles
_MOST_SHIFT = 0.25  # of a mean, in sds
_MOST_WIDENING = 0.15  # of a spread, as a share of it
_MOST_MOVED = 1.0  # of a mean by adjustment, in sds: farther is extrapolation
_CHANCE = 3.5  # standard errors, for the worst of many comparisons
_NEAREST = (1 / 4, 1 / 16, 1 / 64)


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


def _problems(
    space: JointPrior, result: Accepted, values: Floats, weights: Floats
) -> Iterator[str]:
    yield from result.problems
    particles, size = result.particles, effective_size(weights)
    outside = len(particles) >= _LEAST_TO_JUDGE and particles.overshoot() > MOST_OVERSHOOT
    if outside:
        yield (
            "The data lie outside what the simulator produced. Check the data, the priors, and "
            "that the simulator adds noise."
        )
    if size < _LEAST_SIZE:
        yield (
            f"The budget was too small: the draws are worth {size:,.0f}, where {_LEAST_SIZE} are "
            "wanted. Simulate more, or accept more."
        )
    excess = _excess(space, particles, values, weights)
    if excess.max() > 1 and not outside:
        remedy = ", or use smc" * (result.weights is None)
        yield (
            f"The threshold is too wide: the draws of {space.names[excess.argmax()]} depend on it. "
            f"Simulate more and accept a smaller share, or give fewer summaries{remedy}."
        )


def _adjusted(space: JointPrior, result: Accepted, weights: Floats) -> Floats | str:
    free, gaps = space.free(result.particles.values.T), result.particles.gaps
    if isinstance(moved := adjust(free.T, gaps, weights, space.logged), str):
        return moved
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


def conclude(
    space: JointPrior, result: Accepted, adjusting: bool, rng: np.random.Generator
) -> tuple[Draws, Verdict]:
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
    facts = {
        "simulations": result.used,
        "failed": result.failed,
        "rounds": result.rounds,
        "accepted": count,
        "acceptance": count / result.used,
        "threshold": threshold,
        "effective_size": size,
        "adjusted": values is not particles.values,
    }
    problems = tuple(_problems(space, result, values, weights))
    # Resampling to four times as many loses almost nothing of what the weights hold.
    chosen = rng.permutation(count) if result.weights is None else resample(weights, 4 * count, rng)
    chain = np.ascontiguousarray(values[chosen][None])
    draws = Draws(
        Parameters(map(Parameter, space.names)), chain, convergence=_precision(values, weights)
    )
    return draws, Verdict(not problems, statement, problems, facts)
