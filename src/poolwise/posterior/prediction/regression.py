"""The draws of a regression for encoded rows: its linear predictors, and what follows from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pandas as pd

from poolwise.formula.design.estimability import Gaps
from poolwise.model.family import Family, Values, at_draws, at_rows
from poolwise.model.links import IDENTITY, Link
from poolwise.model.names import MU
from poolwise.model.observations import Observations
from poolwise.model.targets import Target
from poolwise.posterior.population import stratified_normals
from poolwise.posterior.prediction.averaging import EQUIVALENTS
from poolwise.posterior.prediction.integrals import log_integral, log_parabola_integral
from poolwise.posterior.prediction.interpolated import Interpolated
from poolwise.posterior.prediction.joint_averaging import Covariances, average
from poolwise.posterior.prediction.likelihoods import weighted_log_likelihood
from poolwise.posterior.prediction.predictive import Predictive
from poolwise.posterior.prediction.products import Product, Sum, add_to, sum_of
from poolwise.posterior.prediction.serial import SerialResiduals
from poolwise.posterior.prediction.shaped import Expressions
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError
from poolwise.runtime.seeds import Purpose, stream

_FEW_CATEGORIES = 8


@dataclass(kw_only=True, eq=False)
class RegressionPredictive(Predictive):
    """`family.mean(eta(span), parameters(span), observations.take(span))`, and so on."""

    family: Family
    target: Target  # what `mean` is of
    scalars: Values  # the family's parameters with no formula, (draw, stratum)
    observations: Observations
    offset: Floats
    products: list[Product]  # they sum to eta
    variances: list[Product]  # they sum to eta's variance between groups, if that is averaged over
    further: Mapping[str, Sum] = field(default_factory=dict)  # of the parameters with a formula
    # Likewise for every other pair of predictors, in their order. Eta goes by MU.
    covariances: Mapping[tuple[str, str], list[Product]] = field(default_factory=dict)
    # In a model with several predictors: joint draws of the effects that are averaged over.
    any_group: Mapping[str, list[Product]] = field(default_factory=dict)
    residuals: Product | None = None  # standard normal, and correlated with other responses'
    serial: SerialResiduals | None = None
    expressions: Expressions | None = None  # whatever predictors they read are in `further`
    stride: int = 1  # between the posterior's draws that these are chosen from
    branch: tuple[int, ...] = ()  # of the seed, so that each response has noise of its own
    shared_noise: Product | None = None
    gaps: Gaps | None = None

    @property
    def sums(self) -> dict[str, Sum]:
        """Every linear predictor. Eta's goes by MU."""
        return {MU: Sum(self.offset, self.products), **self.further}

    def linear(self, span: slice) -> dict[str, Floats]:
        """Their values, less the effects that are averaged over."""
        return {name: own.at(span, self.draw_count) for name, own in self.sums.items()}

    def shaped(self, linear: Values, span: slice, draws: Ints | slice = slice(None)) -> Values:
        """What the family reads in place of linear predictors. A noise that they lack is zero."""
        return self.expressions.shaped(linear, span, draws) if self.expressions else linear

    def resolved(
        self, linear: Values, span: slice, draws: Ints | slice = slice(None)
    ) -> tuple[Floats, Values]:
        """Eta and the family's parameters, from linear predictors of some draws."""
        scalars = at_rows(at_draws(self.scalars, draws), self.observations.stratum[span])
        shaped = self.shaped(linear, span, draws)
        return shaped[MU], self._values(shaped, scalars)

    def gaps_in(self, span: slice) -> dict[str, Floats]:
        """For each mi() predictor's noise that these rows have: 1 in the rows that have it."""
        return self.expressions.gaps(span) if self.expressions else {}

    def _by_gaps(self, span: slice) -> list[tuple[Ints, "RegressionPredictive"]]:
        """The rows that have the same gaps, after their places in the span; [] if none has any."""
        if not (gaps := self.gaps_in(span)):
            return []
        kinds = np.unique(np.array(list(gaps.values())), axis=1, return_inverse=True)[1].ravel()
        each = (np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1))
        return [(own, self.take(own + (span.start or 0))) for own in each]

    def drawn(self, span: slice) -> dict[str, Floats]:
        """The linear predictors in any group, and the noises that fill any gaps."""
        linear, added = self.linear(span), dict(self.any_group)
        for name, noise in self.expressions.noises.items() if self.expressions else ():
            linear[name], added[name] = np.zeros_like(linear[MU]), [noise]
        for name, products in added.items():
            for product in products:
                add_to(linear[name], product, span)
        return linear

    def eta(self, span: slice) -> Floats:
        """With groups="average", each row and draw has a group of its own."""
        if self.expressions:
            return self.shaped(self.drawn(span), span)[MU]
        return self._in_any_group(span, self.centre(span))

    def parameters(self, rows: slice | Ints) -> Values:
        """The family's, (draw, row), for the same groups as `eta`. Rows may share one column."""
        if not any(own.name in self.further for own in self.family.parameters):
            return self._values({}, at_rows(self.scalars, self.observations.stratum[rows]))
        if not isinstance(rows, slice):
            return self.take(rows).parameters(slice(None))
        return self.resolved(self.drawn(rows), rows)[1]

    def _values(self, predictors: Values, scalars: Values) -> Values:
        """A parameter that has neither was not read, since the mean does not depend on it."""
        return {
            own.name: own.link.inverse(predictors[own.name])
            if own.name in predictors
            else scalars.get(own.name, np.full((1, 1), own.start))
            for own in self.family.parameters
        }

    def centre(self, span: slice) -> Floats:
        """Eta's linear predictor, less the effects that are averaged over."""
        return sum_of(self.products, span, self.offset[span], self.draw_count)

    def variance(self, span: slice) -> Floats | None:
        """That of the effects that are averaged over, or None if these rows have none."""
        return self.covariance(span, MU, MU)

    def covariance(self, span: slice, a: str, b: str) -> Floats | None:
        """The same for two predictors, in their order."""
        products = self.variances if a == b == MU else self.covariances.get((a, b), [])
        if not any(product.columns[:, span].any() for product in products):
            return None
        total = sum_of(products, span, np.zeros_like(self.offset[span]), self.draw_count)
        return np.maximum(total, 0, out=total) if a == b else total

    def _in_any_group(self, span: slice, centre: Floats) -> Floats:
        """Add random effects to `centre`, in place."""
        for product in self.any_group.get(MU, ()):
            add_to(centre, product, span)
        if not self.any_group and (variance := self.variance(span)) is not None:
            rng = stream(self.request.seed, Purpose.ANY_GROUP, span.start or 0)
            effects = np.sqrt(variance, out=variance)
            effects *= rng.standard_normal(centre.shape[::-1]).T
            centre += effects
        return centre

    def mean(self, span: slice) -> Floats:
        return self._mean(span, self.centre(span))

    def interpolated(
        self, moment: Callable[["RegressionPredictive", slice], Floats]
    ) -> Interpolated | None:
        """If truncation or many categories make the response's moments cost more than a series."""
        is_costly = "trunc" in self.family.wrappers or len(self.categories) > _FEW_CATEGORIES
        return Interpolated.of(self, moment) if is_costly else None

    @cached_property
    def _interpolated_means(self) -> Interpolated | None:
        return self.interpolated(RegressionPredictive.mean)

    def _mean(self, span: slice, eta: Floats) -> Floats:
        if self._interpolated_means:
            return self._interpolated_means.at(span, eta)
        if self.serial:
            return self._average(span, eta) + self.parameters(span)["sigma"] * self.serial.mean(
                span
            )
        if not self.categories:
            return self._average(span, eta)
        if not self.is_ordered or not (self.variances or self.covariances or self.expressions):
            return self.family.mean(eta, self.parameters(span), self.observations.take(span))
        return np.asarray(self._average(span, eta) @ np.arange(1.0, len(self.categories) + 1))

    def probabilities(self, span: slice) -> Floats:
        return self._average(span, self.centre(span))

    def linear_mean(self, span: slice, part: str, link: Link = IDENTITY) -> Floats:
        """The average of a predictor after its expression, or of a `link` of that."""
        if self.expressions is None:
            return self.sums[part].at(span, self.draw_count)
        given = self.linear(span), self.spreads(span)
        return self.expressions.average(
            lambda means, _: link.forward(means[part]), [part], *given, span, is_straight=True
        )

    def spreads(self, span: slice) -> Covariances:
        """Every `covariance` that these rows have."""
        found = ((pair, self.covariance(span, *pair)) for pair in [(MU, MU), *self.covariances])
        return {pair: own for pair, own in found if own is not None}

    @cached_property
    def _gaps_average_out(self) -> bool:
        target, varying = self.target.unshaped or self.target, {MU, *chain(*self.covariances)}
        is_straight = target.is_straight(self.sums)
        return bool(is_straight and self.expressions and self.expressions.are_linear(varying))

    def _average(self, span: slice, eta: Floats) -> Floats:
        """The target, with gaps and the effects that are averaged over integrated out."""
        patterns = [] if self._gaps_average_out else self._by_gaps(span)
        if len(patterns) > 1:  # so that few rows pay for quadrature
            each = [some._average(slice(None), eta[:, own]) for own, some in patterns]
            order = np.argsort(np.concatenate([own for own, _ in patterns]))
            return np.concatenate(each, axis=1)[:, order]
        read = (x for x in self.further if x in self.target.links or self.expressions)
        centres = {MU: eta} | {name: self.further[name].at(span, self.draw_count) for name in read}
        covariances = {} if self.target.is_straight(centres) else self.spreads(span)
        target = self.target.unshaped or self.target
        function = partial(self._over_normals, target, self._single_trials.take(span))
        if self.expressions is None:
            return function(centres, covariances)
        names = [name for name in centres if name == MU or name in target.links]
        return self.expressions.average(
            function, names, centres, covariances, span, is_straight=target.is_straight(names)
        )

    def _over_normals(
        self, target: Target, rows: Observations, centres: Values, covariances: Covariances
    ) -> Floats:
        eta, scalars = centres[MU], at_rows(self.scalars, rows.stratum)
        is_cumulative = self.categories and self.is_ordered and len(scalars) < len(self.categories)
        if is_cumulative and covariances and len(centres) == 1 and self.family.link in EQUIVALENTS:
            # Averaging moves each threshold by its own amount.
            equivalent = EQUIVALENTS[self.family.link]
            moved = (equivalent(x - eta, covariances[MU, MU]) for x in scalars.values())
            thresholds = dict(zip(scalars, accumulate(moved, np.maximum), strict=True))
            return target.function(np.zeros_like(eta), thresholds, rows)

        def function(predictors: Values, draws: Ints | slice) -> Floats:
            own = self._values(predictors, at_draws(scalars, draws))
            return target.function(predictors[MU], own, rows)

        return average(target, function, centres, covariances)

    @cached_property
    def _single_trials(self) -> Observations:
        if "trunc" in self.family.wrappers:  # whose target divides by the trials itself
            return self.observations
        return self.observations._replace(trials=np.ones(self.positions.size))

    def outcome(self, span: slice) -> Floats:
        return self._draw(span, self.eta(span))

    def _draw(self, span: slice, eta: Floats) -> Floats:
        parameters = self.parameters(span)
        if self.residuals is not None:
            noise = sum_of([self.residuals], span, np.zeros(eta.shape[1]), self.draw_count)
            return eta + parameters["sigma"] * noise
        if self.serial:
            mean = self.family.mean(eta, parameters, self.observations.take(span))
            return mean + parameters["sigma"] * self.serial.draw(span)
        rng = stream(self.request.seed, Purpose.OUTCOMES, span.start or 0, *self.branch)
        drawn = self.family.draw(rng, eta, parameters, self.observations.take(span))
        return drawn + 1 if self.categories else drawn

    def log_likelihood(self, span: slice) -> Floats:
        if not (self.further or self.expressions):
            return self.log_likelihood_at({MU: self.eta(span)}, span)
        return self.log_likelihood_at(self.drawn(span), span)

    def log_likelihood_at(
        self, linear: Values, span: slice, draws: Ints | slice = slice(None)
    ) -> Floats:
        """The same at other linear predictors, for some draws. It may overwrite them.

        Gaps are integrated out, so no row's own response has a say in its predictors.
        """
        if not (self.expressions and (gaps := self.gaps_in(span))):
            return self.log_likelihood_given(linear, span, draws)
        linear = {name: own for name, own in linear.items() if name not in gaps}
        is_normal = self.family.is_normal and not self.observations.censoring[span].any()
        if is_normal and (moved := self._along_gaps(linear, span, draws)):
            return log_parabola_integral(moved)
        found = np.empty_like(linear[MU])
        for own, some in self._by_gaps(span):
            with np.errstate(all="ignore"):
                found[:, own] = some._over_gaps(
                    {x: one[:, own] for x, one in linear.items()}, draws
                )
        return found

    def _along_gaps(
        self, linear: Values, span: slice, draws: Ints | slice
    ) -> Callable[[Any], Floats] | None:
        """The log-likelihood as a function of one standard normal, if the gaps amount to that."""
        assert self.expressions is not None
        if self.serial or (sd := self.expressions.gap_spread(linear, span, draws)) is None:
            return None
        rows, (eta, parameters) = self.observations.take(span), self.resolved(linear, span, draws)
        return lambda z: weighted_log_likelihood(self.family, eta + sd * z, parameters, rows)

    def _over_gaps(self, linear: Values, draws: Ints | slice) -> Floats:
        """For rows that all have the same gaps."""
        every, shape = slice(None), linear[MU].shape
        if not (names := list(self.gaps_in(every))):
            return self.log_likelihood_given(linear, every, draws)
        if moved := self._along_gaps(linear, every, draws):
            return log_integral(lambda normals: moved(normals[0]), 1, shape)

        def filled(noises: Floats) -> Floats:
            given = {**linear, **dict(zip(names, noises, strict=True))}
            return self.log_likelihood_given(given, every, draws)

        return log_integral(filled, len(names), shape)

    def log_likelihood_given(self, linear: Values, span: slice, draws: Ints | slice) -> Floats:
        """The same with the noises that fill the gaps among `linear`."""
        rows, (eta, parameters) = self.observations.take(span), self.resolved(linear, span, draws)
        if self.serial is None:
            return weighted_log_likelihood(self.family, eta, parameters, rows)
        density = self.serial.log_density(self.standardised(eta, parameters, rows), span, draws)
        return np.asarray(rows.weights * (density - np.log(parameters["sigma"])))

    def standardised(self, eta: Floats, parameters: Values, rows: Observations) -> Floats:
        """Residuals, in units of sigma."""
        return (rows.y - self.family.mean(eta, parameters, rows)) / parameters["sigma"]

    def check_no_gaps(self) -> None:
        """A row that lacks a predictor has no residual for its neighbours in time to follow."""
        if self.gaps_in(slice(None)):
            raise InputError(
                "This needs the residual of a fitted row whose mi() predictor is missing. "
                "Add latent=TRUE inside ar(), and fit again."
            )

    def residuals_of(self, rows: Ints) -> Floats:
        """Some rows' own, in units of sigma: (row, draw)."""
        some, whole = self.take(rows), slice(None)
        some.check_no_gaps()
        return self.standardised(some.eta(whole), some.parameters(whole), some.observations).T

    def marginal_outcome(self, span: slice) -> tuple[Floats, Floats]:
        centre = self.centre(span)
        mean = np.full(centre.shape[1], np.nan)
        if not (self.family.link.has_pole and self.variances):
            mean = self._mean(span, centre).mean(axis=0) * self.observations.trials[span]
        eta = self.eta(span) if self.expressions else self._in_any_group(span, centre)
        if self.serial:
            parameters, noise = self.parameters(span), self.serial.marginal(span, self._normals)
            expected = self.family.mean(eta, parameters, self.observations.take(span))
            return mean, expected + parameters["sigma"] * noise
        if self.shared_noise is None:
            return mean, self._draw(span, eta)
        add_to(eta, self.shared_noise, span)
        return mean, eta

    @cached_property
    def _normals(self) -> Floats:
        return stratified_normals(stream(self.request.seed, Purpose.SHARED_NOISE), self.draw_count)

    def _with_shared_noise(self) -> "RegressionPredictive":
        """Rows with normal noise of one spread can share its draws, which cost the most to make."""
        rows = self.observations
        is_plain = self.family.is_normal and self.family.link == IDENTITY and not self.further
        if not is_plain or rows.se.any() or self.serial:
            return self
        sigmas = self.scalars["sigma"].T
        table = np.ascontiguousarray((sigmas * self._normals)[:, None])
        noise = Product(np.ones((1, rows.y.size)), rows.stratum.astype(np.intp), table)
        return replace(self, shared_noise=noise)

    def distinct(self) -> tuple[Predictive, Ints]:
        rows, size = self.observations, self.positions.size
        keys = [self.offset, rows.trials, rows.se, rows.stratum]
        keys += [rows.lower, rows.upper, rows.exposure]
        keys += [own.offset for own in self.further.values()]
        keys += self.expressions.shaping.columns.values() if self.expressions else ()
        keys += [self.serial.places] if self.serial else []
        further = (own.products for own in self.further.values())
        for product in chain(self.products, self.variances, *further, *self.covariances.values()):
            keys += [product.codes, *product.columns]
        places, count = np.zeros(size, np.intp), 1
        for key in keys:
            if count < size and (key != key[0]).any():
                codes, values = pd.factorize(key, use_na_sentinel=False)
                places, kinds = pd.factorize(places * len(values) + codes)
                count = len(kinds)
        alike = self if count >= size else self.take(np.unique(places, return_index=True)[1])
        return alike._with_shared_noise() if self.request.outcomes else alike, places

    def take(self, rows: Ints) -> "RegressionPredictive":
        """Some of the usable rows."""
        return replace(
            self,
            positions=self.positions[rows],
            new_group=None if self.new_group is None else self.new_group[rows],
            observations=self.observations.take(rows),
            offset=self.offset[rows],
            products=[product.take(rows) for product in self.products],
            variances=[product.take(rows) for product in self.variances],
            further={name: own.take(rows) for name, own in self.further.items()},
            covariances={x: [one.take(rows) for one in own] for x, own in self.covariances.items()},
            any_group={x: [one.take(rows) for one in own] for x, own in self.any_group.items()},
            residuals=None if self.residuals is None else self.residuals.take(rows),
            expressions=self.expressions and self.expressions.take(rows),
            serial=self.serial and self.serial.take(rows),
            gaps=None if self.gaps is None else self.gaps.take(rows),
        )
