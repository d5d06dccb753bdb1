"""A group's log-likelihood, learned from simulations by score matching.

The model is log p(y | x) = c0(x) + sum_k s_k(y) c_k(x) + a function of y, where the c are
polynomials in the parameters x and the summaries s are measured from the observed ones, so that c0
is the answer. Simulations follow p(x | y), which is that likelihood times the known proposal q.
Integration by parts (Hyvarinen 2005) turns the squared error of the model's gradient in x into

    E[ |grad f|^2 / 2 + laplacian f + grad f . grad log q ] + a constant,

which is quadratic in the coefficients and needs no density for y: counts, skewed noise and
dependent rows are all alike to it. Weights that depend on y alone leave p(x | y) as it is, so they
can favour simulations near the data. The parts leave no term behind only if p(x | y) is
smooth: `failures` deals with a simulator that cuts it off.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from poolwise.abc.calling import LARGEST
from poolwise.abc.groups.failures import Boundary
from poolwise.abc.groups.polynomials import derivatives, differences, monomials, term_count
from poolwise.abc.groups.residuals import ResidualTerm
from poolwise.abc.groups.row_residuals import RowResidualTerm
from poolwise.abc.groups.summaries import Summaries
from poolwise.diagnostics.weights import effective_size
from poolwise.runtime.arrays import Floats, Ints

_CHUNK = 2048
_MOST_TO_PLACE = 30_000  # simulations that set the coordinates
_PLACING_SHARE = 0.2
_PLACING_PER_SUMMARY = 100
_RIDGE = 1e-9
_PRIOR_SIMULATIONS = 0.1


class Misfit(NamedTuple):
    """A term, and what it reads of the near simulations and of the data."""

    term: ResidualTerm | RowResidualTerm
    simulated: Floats
    observed: Floats


class Degrees(NamedTuple):
    """Of the log-likelihood itself, and of how it changes with each summary."""

    own: int
    summary: int

    def unknowns(self, dimension: int, summaries: int) -> int:
        """How many coefficients there are to learn."""
        each = term_count(dimension, self.summary) - 1
        return term_count(dimension, self.own) - 1 + summaries * each


@dataclass(frozen=True)
class Neighbourhood:
    """Simulations near the data, in coordinates x where p(x | data) is about standard normal.

    The proposal's standard normal coordinates are `centre + root @ x`.
    """

    x: Floats  # (parameter, simulation)
    summaries: Floats  # (summary, simulation): scaled, and zero at the data
    weights: Floats
    drift: Floats  # minus the gradient of the proposal's log density, like x
    centre: Floats
    root: Floats
    misfits: tuple[list[Misfit], list[Misfit]]  # for each half

    def half(self, which: int) -> range:
        """The positions of the first half (0) or of the second (1)."""
        return range(which * self.weights.size // 2, (which + 1) * self.weights.size // 2)

    @property
    def effective_size(self) -> float:
        """How many equally weighted simulations these are worth."""
        return effective_size(self.weights)


def neighbourhood(
    parameters: Floats,
    values: Floats,
    summaries: Summaries,
    share: float,
    boundary: Boundary | None = None,
    apart: bool = True,
) -> Neighbourhood:
    """Keep the `share` of simulations whose summaries' `values` are nearest to the data's.

    Halves that learn their misfits `apart` differ fully, but cannot score each other's solutions.
    """
    values = np.clip(values.T, -LARGEST, LARGEST, out=np.empty(values.shape[::-1]))
    gaps = values[: summaries.owners.size] - summaries.observed[: summaries.owners.size, None]
    first = np.abs(gaps[:, :1000])
    scale = np.partition(first, int(0.8 * first.shape[1]), axis=1)[:, int(0.8 * first.shape[1])]
    # Counts can tie with the data so often that the quantile is zero.
    scale = np.maximum(
        scale, np.sqrt((np.minimum(first, 3 * scale[:, None] + 1) ** 2).mean(axis=1))
    )
    gaps /= np.maximum(scale, 1e-6)[:, None]
    distances = np.einsum("ij,ij->j", gaps, gaps)
    # The spread of the parameters may differ with the data, so the nearest few set the coordinates.
    few = max(_PLACING_SHARE, _PLACING_PER_SUMMARY * len(gaps) / len(distances))
    near, weights = _nearest(distances[:_MOST_TO_PLACE], min(few, share))
    centre, root = _linear_posterior(parameters[:, near], gaps[:, near], weights)
    near, weights = _nearest(distances, share)
    kept = parameters.take(near, axis=1)
    gaps = gaps[summaries.factors].take(near, axis=1)
    x = np.linalg.inv(root) @ (parameters - centre[:, None])
    middle = near[len(near) // 2]
    parts = [slice(middle), slice(middle, None)] if apart else [slice(None)]
    misfits = [list(_misfits(x[:, part], values, summaries, part, near)) for part in parts]
    if boundary is not None:
        fading, gradient = boundary.fading(kept)
        weights, kept = weights * fading, kept - gradient
    x, drift = x.take(near, axis=1), root.T @ kept
    return Neighbourhood(x, gaps, weights, drift, centre, root, (misfits[0], misfits[-1]))


def _nearest(distances: Floats, share: float) -> tuple[Ints, Floats]:
    """The positions of the nearest share, and their weights."""
    edge = np.partition(distances, int(share * len(distances)))[int(share * len(distances))]
    edge = 1.001 * edge + 1e-6  # ties at the edge stay in
    near = np.flatnonzero(distances < edge)
    return near, 1 - (distances[near] / edge) ** 2


def _misfits(
    x: Floats, values: Floats, summaries: Summaries, part: slice, near: Ints
) -> Iterator[Misfit]:
    by_row = partial(RowResidualTerm, design=summaries.design)
    for own in *summaries.misfits.values(), *summaries.rows:
        is_by_row = own[0] >= summaries.owners.size
        term = by_row(x, values[own, part]) if is_by_row else ResidualTerm(x, values[own, part])
        yield Misfit(term, values[own].take(near, axis=1), summaries.observed[own, None])


def _linear_posterior(parameters: Floats, gaps: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Mean at the data, and root of the residual covariance, by weighted linear regression."""
    columns = np.vstack([gaps, parameters])
    mean = columns @ weights / weights.sum()
    columns -= mean[:, None]
    columns *= np.sqrt(weights / weights.sum())
    moments, k = columns @ columns.T, len(gaps)
    slopes = np.linalg.solve(moments[:k, :k] + 1e-6 * np.eye(k), moments[:k, k:])
    covariance = moments[k:, k:] - moments[k:, :k] @ slopes
    covariance /= max(1 - (k + 1) / len(weights), 0.5)
    root = np.linalg.cholesky(covariance + 1e-10 * np.eye(len(parameters)))
    return mean[k:] - mean[:k] @ slopes, root.astype(np.float64, copy=False)


@dataclass(frozen=True)
class Equations:
    """The loss c' gram c / 2 - target' c, as a mean over simulations."""

    gram: Floats
    target: Floats

    def take(self, unknowns: Ints) -> "Equations":
        """With the other coefficients held at zero."""
        return Equations(self.gram.take(unknowns, 0).take(unknowns, 1), self.target[unknowns])

    def solve(self) -> Floats:
        """The coefficients with the least loss."""
        gram = self.gram.copy()
        gram.flat[:: len(gram) + 1] += _RIDGE * (1 + gram.diagonal())
        _, solution, failed = lapack.dposv(gram.T, self.target, lower=True, overwrite_a=True)
        return np.zeros(len(gram)) if failed else np.asarray(solution)

    def loss(self, coefficients: Floats) -> float:
        """Half the mean squared error of the gradient, up to a constant."""
        return float(coefficients @ (self.gram @ coefficients / 2 - self.target))


def _moments(near: Neighbourhood, degrees: Degrees, half: int) -> Floats:
    """Weighted mean products of: what polynomial gradients are made of, misfits', and `drift`."""
    dimension, count = len(near.x), len(near.summaries)
    own, each = (term_count(dimension, degree - 1) for degree in degrees)
    size, misfits, chosen = own + count * each, near.misfits[half], near.half(half)
    ends = np.cumsum([0, *(own.term.size for own in misfits)])
    total = np.zeros((size + ends[-1] * (dimension + 1) + dimension,) * 2)
    room = np.empty(len(total) * min(_CHUNK, len(chosen)))
    for start in chosen[::_CHUNK]:
        part = slice(start, min(start + _CHUNK, chosen.stop))
        root, x = np.sqrt(near.weights[part]), near.x[:, part]
        rows = room[: len(total) * len(root)].reshape(len(total), -1)
        np.multiply(monomials(x, degrees.own - 1), root, out=rows[:own])
        products = rows[own:size].reshape(count, each, len(root))
        np.multiply(near.summaries[:, None, part], rows[:each], out=products)
        slots = rows[size:-dimension].reshape(-1, dimension + 1, len(root))
        for slot, (term, read, _) in zip(np.split(slots, ends[1:]), misfits, strict=False):
            np.multiply(differences(partial(term, summaries=read[:, part]), x), root, out=slot)
        np.multiply(near.drift[:, part], root, out=rows[-dimension:])
        total += rows @ rows.T
    return np.asarray(total / total[0, 0])


def layout(dimension: int, summaries: int, degrees: Degrees) -> tuple[Ints, Ints]:
    """Each polynomial coefficient's summary (-1 for the log-likelihood's own) and its term.

    The misfits' coefficients follow these.
    """
    own, each = (np.arange(1, term_count(dimension, degree)) for degree in degrees)
    summary = np.concatenate([np.full(own.size, -1), np.repeat(np.arange(summaries), each.size)])
    return summary, np.concatenate([own, np.tile(each, summaries)])


def _equations(near: Neighbourhood, degrees: Degrees, half: int) -> Equations:
    dimension = len(near.x)
    moments = _moments(near, degrees, half)
    summary, term = layout(dimension, len(near.summaries), degrees)
    own, each = (term_count(dimension, degree - 1) for degree in degrees)
    first = np.where(summary < 0, 0, own + summary * each)
    joint = np.arange(sum(misfit.term.size for misfit in near.misfits[half]))
    joint_first = own + len(near.summaries) * each + joint * (dimension + 1)
    table = derivatives(dimension, degrees.own)
    gram, target = np.zeros((term.size + joint.size,) * 2), np.zeros(term.size + joint.size)
    target[term.size :] = -moments[0, joint_first + dimension]
    for a in range(dimension):
        used = np.flatnonzero(table.power[a, term])
        power, lowered = table.power[a, term[used]], table.lowered[a, term[used]]
        twice = first[used] + table.lowered[a, lowered]
        target[used] -= power * table.power[a, lowered] * moments[0, twice]
        at = np.append(first[used] + lowered, joint_first + a)
        used, power = np.append(used, term.size + joint), np.append(power, np.ones(joint.size))
        gram[np.ix_(used, used)] += moments.take(at, 0).take(at, 1) * np.outer(power, power)
        target[used] += power * moments[at, a - dimension]
    # As if a fraction of a simulation had said that every coefficient is zero.
    gram.flat[:: len(gram) + 1] += _PRIOR_SIMULATIONS / len(near.half(half))
    return Equations(gram, target)


def halves(near: Neighbourhood, degrees: Degrees) -> tuple[Equations, Equations]:
    """The equations from each half of the simulations."""
    return _equations(near, degrees, 0), _equations(near, degrees, 1)


def log_likelihood(near: Neighbourhood, degrees: Degrees, points: Floats) -> Floats:
    """Two rows: the data's log-likelihood at points x, and a sample of its simulation error."""
    first, second = halves(near, degrees)
    whole = Equations(first.gram + second.gram, first.target + second.target).solve()
    own = monomials(points, degrees.own)[1:]

    def values(coefficients: Floats, misfits: list[Misfit]) -> Floats:
        joint = np.vstack([own[:0], *(misfit.term(points, misfit.observed) for misfit in misfits)])
        polynomial = coefficients[: len(own)] @ own
        return np.asarray(polynomial + coefficients[len(whole) - len(joint) :] @ joint)

    both = (values(whole, near.misfits[0]) + values(whole, near.misfits[1])) / 2
    one, other = map(values, (first.solve(), second.solve()), near.misfits)
    # Half the simulations have twice the bias, and biases add up over groups: take it out.
    return np.array([2 * both - (one + other) / 2, (one - other) / 2])
