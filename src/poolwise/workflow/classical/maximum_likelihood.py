"""Maximum likelihood for every group of a batch, by Newton's method on the family's kernel."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from poolwise.model.defaults import Scale, scales
from poolwise.model.family import DENSITY, SCORE, WEIGHT, FamilyParameter
from poolwise.model.model import Model
from poolwise.model.parameters import Role
from poolwise.model.response import Response, first_guesses, scalar_values
from poolwise.runtime.arrays import Bools, Floats
from poolwise.workflow.classical.batch import Batch, Solution

_MOST_STEPS, _MOST_HALVINGS = 300, 30
_LEAST_GAIN = 1e-10  # in the log-likelihood: a step that promises less is the last
_ESCAPING = 1e-3  # a last step that still moves eta so far is heading for infinity
_REACH = 12.0  # of a shared parameter's logarithm from its start
_NODES = 7


class _Maximum(NamedTuple):
    coordinates: Floats
    separated: Bools
    unsettled: Bools


@dataclass(frozen=True)
class _Likelihood:
    """Unless they are given, the family's parameters go by `free`, which is unbounded."""

    response: Response
    batch: Batch
    scale: Scale
    given: Floats | None

    def take(self, groups: Bools) -> "_Likelihood":
        return replace(self, batch=self.batch.take(groups))

    def parameters(self, free: Floats) -> Floats:
        """Thresholds are held with a mean of zero, which leaves their level to the intercept."""
        if self.given is not None:
            return self.given
        if self.response.family.categories:
            thresholds = np.append(0.0, np.cumsum(np.exp(free)))
            return np.asarray(thresholds - thresholds.mean())
        return np.where(self.is_signed, free, 1 / (np.exp(-free) + 1 / self._highs))

    @property
    def _scalars(self) -> list[FamilyParameter]:
        own, arguments = self.response.parameters, self.response.arguments
        return [x for x in own for _ in arguments[x.name].scalars]

    @property
    def _highs(self) -> Floats:
        return np.array([own.high for own in self._scalars])

    @property
    def is_signed(self) -> Bools:
        """Which of `free` are the parameters themselves, as a skew is."""
        return np.array([x.low < 0 for x in self._scalars if x.role != Role.THRESHOLD], np.bool_)

    def has_run_away(self, moves: Floats) -> bool:
        """Whether a skew heads for infinity, or a shift for the smallest response."""
        return any(
            (abs(move) if own.low < 0 else move * bool(own.given)) > _REACH - 1e-6
            for own, move in zip(self._scalars, moves, strict=False)
            if own.role != Role.THRESHOLD
        )

    def first_guess(self) -> Floats:
        if self.given is not None:
            return np.zeros(0)
        guesses = np.array(list(first_guesses(self.response, 2 * self.scale.noise).values()))
        if self.response.family.categories:
            return np.asarray(np.log(guesses))
        return np.where(self.is_signed, guesses, -np.log(1 / guesses - 1 / self._highs))

    def first_coordinates(self) -> Floats:
        batch = self.batch
        return batch.total(
            batch.columns * (self.response.family.start(batch.rows) - batch.offset)
        ).T

    def eta(self, coordinates: Floats) -> Floats:
        return self.batch.offset + self.batch.combine(coordinates)

    def at(self, eta: Floats, free: Floats) -> Floats:
        values = dict(zip(self.response.scalars, self.parameters(free), strict=True))
        own = scalar_values(self.response.arguments, lambda x: np.array([values[y] for y in x]))
        out = self.response.family.evaluate(eta, own, self.batch.rows)
        out[:, self.batch.weights == 0] = 0
        return out

    def total(self, eta: Floats, free: Floats) -> float:
        return float(self.at(eta, free)[DENSITY] @ self.batch.weights)

    def slope(self, eta: Floats, free: Floats) -> Floats:
        """In `free`. At the coefficients' peak, this is the slope of the profile too."""
        nudges = 1e-5 * np.eye(free.size)
        rises = [self.total(eta, free + x) - self.total(eta, free - x) for x in nudges]
        return np.array(rises, np.float64) / 2e-5


def _inverse(matrices: Floats, usable: Bools | None = None) -> Floats:
    identity, trace = np.eye(matrices.shape[1]), np.trace(matrices, axis1=1, axis2=2)
    usable = np.isfinite(trace) if usable is None else usable & np.isfinite(trace)
    ridged = matrices + (1e-14 * trace + 1e-200)[:, None, None] * identity
    return np.asarray(np.linalg.inv(np.where(usable[:, None, None], ridged, identity)))


def _climb(likelihood: _Likelihood, free: Floats, start: Floats) -> _Maximum:
    """Groups drop out of the work as they arrive."""
    peak = _Maximum(start.copy(), np.zeros(len(start), np.bool_), np.ones(len(start), np.bool_))
    active, eta = np.arange(len(start)), likelihood.eta(start)
    out = likelihood.at(eta, free)
    for _ in range(_MOST_STEPS):
        batch = likelihood.batch
        score = batch.total(batch.columns * out[SCORE]).T
        step = np.vecdot(_inverse(batch.gram(out[WEIGHT])), score[:, None])
        arrived = np.vecdot(step, score) < _LEAST_GAIN
        far = np.abs(batch.combine(step)) > _ESCAPING * likelihood.scale.unit
        peak.separated[active] = arrived & (batch.total(far.astype(np.float64)) > 0)
        peak.unsettled[active] = ~arrived | np.isneginf(batch.total(out[DENSITY]))
        step[peak.separated[active]] = 0
        step, eta, out = _shorten(likelihood, free, step, eta, batch.total(out[DENSITY]))
        peak.coordinates[active] += step
        going = ~arrived & step.any(axis=1)
        if not going.any():
            break
        if going.mean() < 0.8:
            rows = np.repeat(going, batch.sizes)
            likelihood, active = likelihood.take(going), active[going]
            eta, out = eta[rows], out[:, rows]
    return peak


def _shorten(
    likelihood: _Likelihood, free: Floats, step: Floats, eta: Floats, height: Floats
) -> tuple[Floats, Floats, Floats]:
    """Halve each group's step until it does no harm. Returns it, and eta and the kernel there."""
    batch, floor = likelihood.batch, height - 1e-11 * (1 + np.abs(height))
    moved = eta + batch.combine(step)
    out = likelihood.at(moved, free)
    worse = ~(batch.total(out[DENSITY]) >= floor)
    for halving in range(1, _MOST_HALVINGS + 1):
        if not worse.any():
            break
        step[worse] = step[worse] / 2 if halving < _MOST_HALVINGS else 0
        part, rows = likelihood.take(worse), np.repeat(worse, batch.sizes)
        moved[rows] = eta[rows] + part.batch.combine(step[worse])
        out[:, rows] = part.at(moved[rows], free)
        worse[worse] = ~(part.batch.total(out[DENSITY, rows]) >= floor[worse])
    return step, moved, out


def _shared_peak(likelihood: _Likelihood) -> Floats:
    """The family's parameters, by their profile likelihood."""
    from scipy.optimize import minimize

    guess, coordinates = likelihood.first_guess(), likelihood.first_coordinates()
    count = likelihood.batch.weights.sum()

    def loss(free: Floats) -> tuple[float, Floats]:
        coordinates[:] = _climb(likelihood, free, coordinates).coordinates
        eta = likelihood.eta(coordinates)
        return -likelihood.total(eta, free) / count, -likelihood.slope(eta, free) / count

    bounds = [(x - _REACH, x + _REACH) for x in guess]
    options: Any = {"ftol": 1e-13, "gtol": 1e-7, "maxfun": 200}
    signed = likelihood.is_signed  # the slope in a skew vanishes at zero, so both sides are tried
    starts = [guess + signed, guess - signed] if signed.any() else [guess]
    found = [minimize(loss, x, jac=True, bounds=bounds, options=options) for x in starts]
    return np.asarray(min(found, key=lambda own: own.fun).x)


def _shared_uncertainty(likelihood: _Likelihood, free: Floats, coordinates: Floats) -> Floats:
    """What not knowing the family's parameters adds to each group's covariance."""
    shifts, bends, nudge = [], [], 1e-2
    for direction in nudge * np.eye(free.size):
        ends = [free + direction, free - direction]
        peaks = [_climb(likelihood, end, coordinates).coordinates for end in ends]
        slopes = list(map(likelihood.slope, map(likelihood.eta, peaks), ends))
        shifts.append((peaks[0] - peaks[1]) / (2 * nudge))
        bends.append((slopes[1] - slopes[0]) / (2 * nudge))
    curvatures, axes = np.linalg.eigh(np.nan_to_num(np.array(bends) + np.array(bends).T) / 2)
    # A parameter that has run off to its limit, as zi does to 0, no longer moves anything.
    roots = np.stack(shifts, axis=-1) @ (axes / np.sqrt(np.maximum(curvatures, 1e-3)))
    return np.asarray(roots @ roots.mT)


def _held_out(likelihood: _Likelihood, free: Floats, eta: Floats, out: Floats) -> Floats:
    """Each unit's likelihood, averaged over the normal that one Newton step gives eta without it.

    The nodes sit where its eta is with it, since that is where the integrand's mass lies.
    """
    batch, units = likelihood.batch, likelihood.batch.units
    eta, variance = eta[units.rows], batch.quadratic(_inverse(batch.gram(out[WEIGHT])))[units.rows]
    single = replace(likelihood, batch=replace(batch, rows=units.outcomes))
    out = single.at(eta, free)
    slack = 1 - units.weights * out[WEIGHT] * variance
    gap = units.weights * out[SCORE] * np.sqrt(variance) / slack
    total = np.full(eta.size, -np.inf)
    for z, mass in zip(*np.polynomial.hermite_e.hermegauss(_NODES), strict=True):
        density = single.at(eta + z * np.sqrt(variance), free)[DENSITY]
        total = np.logaddexp(total, density + (z * z - slack * (z + gap) ** 2) / 2 + np.log(mass))
    total += likelihood.response.family.constant(units.outcomes)
    return np.where(slack > 1e-6, total + np.log(slack / (2 * np.pi)) / 2, np.nan)


def maximum_likelihood(model: Model, batch: Batch, given: Floats | None) -> Solution:
    """With the family's parameters `given`, or found too. Errors use the observed information."""
    response = model.responses[0]
    likelihood = _Likelihood(response, batch, scales(model)[0], given)
    guess = likelihood.first_guess()
    free = _shared_peak(likelihood) if guess.size else guess
    peak = _climb(likelihood, free, likelihood.first_coordinates())
    found = ~peak.separated & ~peak.unsettled
    eta, nudge = likelihood.eta(peak.coordinates), 1e-4 * likelihood.scale.unit
    bend = likelihood.at(eta - nudge, free)[SCORE] - likelihood.at(eta + nudge, free)[SCORE]
    covariance = _inverse(batch.gram(bend / (2 * nudge)), found)
    if free.size and found.all():
        covariance += _shared_uncertainty(likelihood, free, peak.coordinates)
    noiseless = bool(response.sigmas) and (free < guess - _REACH + 1e-6)[:1].any()
    endless = likelihood.has_run_away(free - guess) if free.size else False
    out, constant = likelihood.at(eta, free), response.family.constant(batch.rows)
    return Solution(
        coordinates=peak.coordinates,
        covariance=covariance,
        df=np.full(found.size, np.inf),
        held_out=_held_out(likelihood, free, eta, out),
        statistics={"log_likelihood": batch.total(out[DENSITY] + constant)},
        problems={
            "separated": peak.separated,
            "no peak found": peak.unsettled | noiseless | endless,
        },
        shared=likelihood.parameters(free),
    )
