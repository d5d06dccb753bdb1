"""The draws of a regression for encoded rows: the linear predictor, and what follows from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
import pandas as pd

from poolwise.formula.design.estimability import Gaps
from poolwise.model.family import Family, Values, at_rows
from poolwise.model.links import IDENTITY
from poolwise.model.observations import Observations
from poolwise.posterior.population import stratified_normals
from poolwise.posterior.prediction.averaging import average_of, equivalent_eta
from poolwise.posterior.prediction.likelihoods import weighted_log_likelihood
from poolwise.posterior.prediction.predictive import Predictive
from poolwise.posterior.prediction.products import Product, add_to, sum_of
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.seeds import Purpose, stream


@dataclass(kw_only=True, eq=False)
class RegressionPredictive(Predictive):
    """`family.mean(eta(span), parameters(span), observations.take(span))`, and so on."""

    family: Family
    scalars: Values  # the family's parameters, (draw, stratum), for the same draws as `eta`
    observations: Observations
    offset: Floats
    products: list[Product]  # they sum to eta
    variances: list[Product]  # they sum to eta's variance between groups, if that is averaged over
    shared_noise: Product | None = None
    gaps: Gaps | None = None

    def eta(self, span: slice) -> Floats:
        """The linear predictor. With groups="average", each row and draw has a group of its own."""
        return self._in_any_group(span, self.centre(span), self.variance(span))

    def parameters(self, rows: slice | Ints) -> Values:
        """The family's, (draw, row), with one column for all rows if they share it."""
        return at_rows(self.scalars, self.observations.stratum[rows])

    def centre(self, span: slice) -> Floats:
        """The linear predictor, less the effects that are averaged over."""
        return sum_of(self.products, span, self.offset[span], self.draw_count)

    def variance(self, span: slice) -> Floats | None:
        """That of the effects that are averaged over, or None if these rows have none."""
        if not any(product.columns[:, span].any() for product in self.variances):
            return None
        total = sum_of(self.variances, span, np.zeros_like(self.offset[span]), self.draw_count)
        return np.maximum(total, 0, out=total)

    def _in_any_group(self, span: slice, centre: Floats, variance: Floats | None) -> Floats:
        """Add random effects to `centre`. It overwrites both arrays."""
        if variance is not None:
            rng = stream(self.request.seed, Purpose.ANY_GROUP, span.start or 0)
            effects = np.sqrt(variance, out=variance)
            effects *= rng.standard_normal(centre.shape[::-1]).T
            centre += effects
        return centre

    def mean(self, span: slice) -> Floats:
        is_moved = self.family.link != IDENTITY
        return self._mean(span, self.centre(span), self.variance(span) if is_moved else None)

    def _mean(self, span: slice, eta: Floats, variance: Floats | None) -> Floats:
        if variance is not None and self.categories:
            chances = self._probabilities(span, eta, variance)
            return np.asarray(chances @ np.arange(1.0, len(self.categories) + 1))
        if variance is not None and not self.family.follows_link:
            return average_of(lambda moved: self._mean(span, moved, None), eta, variance)
        if variance is not None:
            eta = equivalent_eta(self.family.link, eta, variance)
        return self.family.mean(eta, self.parameters(span), self._single_trials.take(span))

    @cached_property
    def _single_trials(self) -> Observations:
        return self.observations._replace(trials=np.ones(self.positions.size))

    def probabilities(self, span: slice) -> Floats:
        return self._probabilities(span, self.centre(span), self.variance(span))

    def _probabilities(self, span: slice, eta: Floats, variance: Floats | None) -> Floats:
        assert self.family.probabilities is not None
        thresholds = self.parameters(span)
        if variance is not None:  # averaging moves each threshold by its own amount
            moved = (
                equivalent_eta(self.family.link, x - eta, variance) for x in thresholds.values()
            )
            thresholds = dict(zip(thresholds, accumulate(moved, np.maximum), strict=True))
            eta = np.zeros_like(eta)
        return self.family.probabilities(eta, thresholds)

    def outcome(self, span: slice) -> Floats:
        return self._draw(span, self.eta(span))

    def _draw(self, span: slice, eta: Floats) -> Floats:
        rng = stream(self.request.seed, Purpose.OUTCOMES, span.start or 0)
        drawn = self.family.draw(rng, eta, self.parameters(span), self.observations.take(span))
        return drawn + 1 if self.categories else drawn

    def log_likelihood(self, span: slice) -> Floats:
        rows = self.observations.take(span)
        return weighted_log_likelihood(self.family, self.eta(span), self.parameters(span), rows)

    def marginal_outcome(self, span: slice) -> tuple[Floats, Floats]:
        centre, variance = self.centre(span), self.variance(span)
        mean = self._mean(span, centre, variance).mean(axis=0) * self.observations.trials[span]
        eta = self._in_any_group(span, centre, variance)
        if self.shared_noise is None:
            return mean, self._draw(span, eta)
        add_to(eta, self.shared_noise, span)
        return mean, eta

    def _with_shared_noise(self) -> "RegressionPredictive":
        """Rows with normal noise of one spread can share its draws, which cost the most to make."""
        rows = self.observations
        if not (self.family.is_normal and self.family.link == IDENTITY) or rows.se.any():
            return self
        normals = stratified_normals(
            stream(self.request.seed, Purpose.SHARED_NOISE), self.draw_count
        )
        sigmas = self.scalars["sigma"].T
        table = np.ascontiguousarray((sigmas * normals)[:, None])
        noise = Product(np.ones((1, rows.y.size)), rows.stratum.astype(np.intp), table)
        return replace(self, shared_noise=noise)

    def distinct(self) -> tuple[Predictive, Ints]:
        rows, size = self.observations, self.positions.size
        keys = [self.offset, rows.trials, rows.se, rows.stratum]
        for product in self.products + self.variances:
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
            gaps=None if self.gaps is None else self.gaps.take(rows),
        )
