"""The Savage-Dickey ratio: a weighted sum's posterior density at a point, over its prior's.

Far in the tail there are no draws, and any curve extended from the bulk is wrong by orders of
magnitude. So the model is sampled again under a ladder of normal priors on the sum, which pull it
step by step to the point, and bridges between neighbours give the ratios of their evidence.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from poolwise.mcmc.sampler import sample
from poolwise.model.frames import Assigned
from poolwise.model.model import Model
from poolwise.model.parameters import Role
from poolwise.model.priors import LKJ, Beta, Constant, Flat, Horseshoe, Normal, Prior
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing
from poolwise.runtime.seeds import Purpose, stream
from poolwise.workflow.refit import model_of
from poolwise.workflow.results import check_single

_CHAINS, _PILOT_DRAWS, _BATCHES = 4, 500, 20
_WIDTH = 1.5  # of a rung's prior, in posterior sds
_STEP = 1.5  # between rungs, in their own sds
_MOST_RUNGS = 100
_WANTED_ERROR = 0.012
_MOST_WORK = 4e8  # draws times the values that each one touches
_PRIOR_DRAWS = 200_000


class BayesFactor(NamedTuple):
    """In favour of the point."""

    log: float
    error: float  # the Monte Carlo standard error of `log`


def savage_dickey(
    fit: Fit, weights: Mapping[str, float], point: float, draws: int | None, threads: int | None
) -> BayesFactor:
    """For the hypothesis that the weighted sum of these parameters equals `point`."""
    if check_single(fit).settings.method != "exact":
        raise InputError("A Bayes factor needs a likelihood, so it needs an exact fit.")
    for name in weights:
        _check_prior(fit, name)
    priors = {name: fit.priors[name].prior for name in weights}
    point -= sum(weights[x] * own.value for x, own in priors.items() if isinstance(own, Constant))
    weights = {x: w for x, w in weights.items() if not isinstance(priors[x], Constant)}
    if not weights:
        raise InputError("Nothing in this equation is estimated, so it has no Bayes factor.")
    if not set(weights) <= set(fit.posterior.parameters.named(Role.INTERCEPT, Role.COEFFICIENT)):
        return _from_draws(fit, weights, point)
    ladder = _Ladder(fit, model_of(fit), weights, point, threads)
    if not math.isfinite(ladder.prior_at_point):
        raise InputError(
            f"The prior of {listing(weights)} has no finite, positive density at that value, so "
            "there is no Savage-Dickey ratio."
        )
    rungs = ladder.climb()
    if draws is None:
        needed = _PILOT_DRAWS * (ladder.factor(rungs).error / _WANTED_ERROR) ** 2
        draws = int(min(needed, _MOST_WORK / (_CHAINS * len(rungs) * _work(ladder.model))))
    if draws > _PILOT_DRAWS:
        rungs = [ladder.rung(own.prior, draws, len(rungs) + at) for at, own in enumerate(rungs)]
    return ladder.factor(rungs)


def _check_prior(fit: Fit, name: str) -> None:
    if name not in fit.priors:
        raise InputError(f"{name!r} has no prior of its own, so it has no Bayes factor.")
    if isinstance(fit.priors[name].prior, Horseshoe):
        raise InputError(
            f"{name!r} has a horseshoe, whose density is infinite at zero and depends on the other "
            "coefficients, so there is no Savage-Dickey ratio. Give it a prior of its own, as in "
            f"priors={{{name!r}: ...}}, or ask for a direction with > or <."
        )
    if fit.priors[name].default or isinstance(fit.priors[name].prior, Flat):
        raise InputError(
            f"A Bayes factor depends on the width of the prior, and {name!r} has a default or flat "
            "one, which is wide on purpose. Fit again with a prior that says how large you expect "
            f"it to be, as in priors={{{name!r}: ...}}, or ask for a direction with > or <."
        )


def _work(model: Model) -> float:
    """Roughly what a draw costs. Normal rows are reduced to sums of squares."""
    effects = sum(len(own.levels) * len(own.effects) for own in model.latents)
    reduced = len(model.predictors) == 1 and model.responses[0].family.is_normal
    return 100 + len(model.basis) ** 2 + 5 * effects + (0 if reduced else model.size)


def _log_mean_exp(values: Floats) -> float:
    top = values.max()
    return float(top + np.log(np.exp(values - top).mean()) if np.isfinite(top) else top)


def _log_density(gaps: Floats, scale: float, log_weights: Floats | float = 0.0) -> float:
    """At zero, of draws with these weights: a normal curve, fitted under a normal kernel."""
    width = 0.6 * scale
    logs = log_weights - 0.5 * (gaps / width) ** 2
    shares = np.exp(logs - logs.max())
    centre = np.average(gaps, weights=shares)
    variance = np.average((gaps - centre) ** 2, weights=shares)
    return _log_mean_exp(logs) - 0.5 * float(centre**2 / variance + np.log(2 * np.pi * variance))


def _jackknife(estimate: Callable[[Callable[[Floats], Floats]], float]) -> BayesFactor:
    """`estimate(part)` reads its draws through `part`, which leaves out one run of them."""

    def without(batch: int) -> float:
        return estimate(
            lambda x: np.delete(x, slice(*(len(x) * k // _BATCHES for k in (batch, batch + 1))))
        )

    each = np.array([without(batch) for batch in range(_BATCHES)])
    return BayesFactor(estimate(lambda x: x), math.sqrt((_BATCHES - 1) * each.var()))


def _from_draws(fit: Fit, weights: Mapping[str, float], point: float) -> BayesFactor:
    """A parameter that is no coefficient cannot be pulled, so the point must be among its draws."""
    (name, weight), *others = weights.items()
    if others or fit.posterior.parameters[name].role == Role.THRESHOLD:
        raise InputError(
            "A Bayes factor is for a weighted sum of coefficients, or for one spread, correlation "
            "or parameter of the family. Fit the simpler model, and use pw.compare."
        )
    gaps = fit.draws(name).ravel() - point / weight
    if not 0.02 < (gaps > 0).mean() < 0.98:
        raise InputError(
            f"That value of {name!r} is at the edge of its draws, where only coefficients get a "
            "Bayes factor. Fit the model without it, and use pw.compare."
        )
    # The kernel must not follow a long tail, nor reach over a bound.
    scale = min(np.ptp(np.quantile(gaps, [0.16, 0.84])) / 2, -gaps.min() / 2, gaps.max() / 2)
    prior = _log_prior_at(fit, name, point / weight)
    return _jackknife(lambda part: _log_density(part(gaps), scale) - prior)


def _log_prior_at(fit: Fit, name: str, value: float) -> float:
    """The marginal density of a spread, a correlation or a parameter of the family."""
    own, row = fit.priors[name], fit.posterior.parameters[name]
    if isinstance(own.prior, LKJ):
        model = model_of(fit)
        sizes = (len(x.effects) for x in model.latents if name in x.cor_names)
        shape = own.prior.eta - 1 + next(sizes, len(model.correlated)) / 2
        return float(Beta(shape, shape).distribution().logpdf((1 + value) / 2) - math.log(2))
    known = own.prior.distribution()
    density = known.pdf(value**2) * 2 * value if own.on_variance else known.pdf(value)
    return math.log(density / (known.cdf(row.high) - known.cdf(row.low)))


@dataclass(frozen=True)
class _Summed(Model):
    """The model, with a weighted sum of coefficients reported in the place of one of them."""

    pivot: str = ""
    weights: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def basis(self) -> Floats:
        basis, place = super().basis.copy(), self.coefficient_names.index
        basis[place(self.pivot)] = sum(w * basis[place(x)] for x, w in self.weights.items())
        return basis


class _Rung(NamedTuple):
    prior: Normal | None  # of the sum; None for the model's own priors
    total: Floats  # the sum's draws
    rest: Floats  # its part that is not the pivot's


@dataclass(frozen=True)
class _Ladder:
    fit: Fit
    model: Model
    weights: Mapping[str, float]
    point: float
    threads: int | None

    @cached_property
    def pivot(self) -> str:
        """The coefficient whose prior gives way to the rungs': the one that says least."""

        def width(name: str) -> float:
            low, high = self.fit.priors[name].prior.distribution().interval(0.5)
            return float(abs(self.weights[name]) * (high - low))

        return max(self.weights, key=width)

    @cached_property
    def _own(self) -> Callable[[Floats], Floats]:
        """The log prior density of the pivot's part of the sum."""
        weight, known = self.weights[self.pivot], self.fit.priors[self.pivot].prior.distribution()
        return lambda part: np.asarray(known.logpdf(part / weight) - math.log(abs(weight)))

    def rung(self, prior: Normal | None, draws: int, number: int) -> _Rung:
        model, priors = self.model, dict(self.fit.priors)
        if prior is not None:
            parts = {own.name: getattr(model, own.name) for own in fields(model)}
            model = _Summed(**parts, pivot=self.pivot, weights=self.weights)
            priors[self.pivot] = Assigned(prior, default=False)
        seed = int(stream(self.fit.seed, Purpose.REFITS, number).integers(2**31))
        found, _ = sample(
            model, priors, chains=_CHAINS, draws=draws, seed=seed, threads=self.threads
        )
        others = {name: w for name, w in self.weights.items() if name != self.pivot}
        rest, own = found.columns(others) @ [*others.values()], found.columns([self.pivot])[:, 0]
        return _Rung(prior, own if prior else rest + self.weights[self.pivot] * own, rest)

    def climb(self) -> list[_Rung]:
        """From the model itself to a rung whose draws surround the point."""
        rungs = [self.rung(None, _PILOT_DRAWS, 0)]
        centre, width = rungs[0].total.mean(), _WIDTH * rungs[0].total.std()
        # The rung's prior replaces the pivot's, so it must also do that one's pulling.
        parts, gaps = rungs[0].total - rungs[0].rest, rungs[0].total - centre
        centre += width**2 * (self._own(parts) @ gaps) / (gaps @ gaps)
        while len(rungs) < _MOST_RUNGS:
            rungs.append(last := self.rung(Normal(centre, width), _PILOT_DRAWS, len(rungs)))
            left, sd = self.point - last.total.mean(), last.total.std()
            if abs(left) < 0.6 * sd:
                return rungs
            centre += np.clip(left, -_STEP * sd, _STEP * sd) * (width / sd) ** 2
        raise InputError(
            f"The value is more than {_MOST_RUNGS} posterior sds from the estimate. The evidence "
            "against it is overwhelming, and too large to measure."
        )

    @cached_property
    def prior_at_point(self) -> float:
        """The log prior density of the sum."""
        rng = stream(self.fit.seed, Purpose.PRIOR_DRAWS)
        priors: dict[str, Prior] = {
            x: self.fit.priors[x].prior for x in self.weights if x != self.pivot
        }
        rest = sum(
            (self.weights[x] * own.draw(rng, _PRIOR_DRAWS) for x, own in priors.items()),
            np.zeros(1),
        )
        return _log_mean_exp(self._own(self.point - rest))

    def factor(self, rungs: Sequence[_Rung]) -> BayesFactor:
        """Each rung's evidence is its prior's mean likelihood, so their ratios chain."""

        def log_prior(prior: Normal | None, at: _Rung) -> Floats:
            return self._own(at.total - at.rest) if prior is None else prior.log_density(at.total)

        bridges = [
            [log_prior(upper.prior, at) - log_prior(lower.prior, at) for at in (lower, upper)]
            for lower, upper in pairwise(rungs)
        ]
        last = rungs[-1]
        at_point = last._replace(total=np.array([self.point]))
        back = self._own(self.point - last.rest) - log_prior(last.prior, at_point)

        def estimate(part: Callable[[Floats], Floats]) -> float:
            climbed = sum(_log_bridge(part(lower), part(upper)) for lower, upper in bridges)
            return (
                climbed
                + _log_density(part(last.total) - self.point, last.total.std(), part(back))
                - self.prior_at_point
            )

        found = _jackknife(estimate)
        if not math.isfinite(found.log + found.error):
            raise InputError(
                "The data lie so far outside this prior that no ratio can be measured."
            )
        return found


def _log_bridge(lower: Floats, upper: Floats) -> float:
    """The log ratio of two evidences, from the log ratios of their priors under each's draws."""
    found = float(np.median(lower) + np.median(upper[np.isfinite(upper)])) / 2
    for _ in range(2):  # Meng and Wong's iteration
        ups, downs = (0.5 + 0.5 * np.tanh(x / 2) for x in (lower - found, found - upper))
        found += float(np.log(ups.mean() / downs.mean()))
    return found
