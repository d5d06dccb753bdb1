"""Draws of a weighted sum of the expected response over rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from poolwise.model.names import MU
from poolwise.posterior.prediction.bridges import SharedBridges
from poolwise.posterior.prediction.interpolated import kinds_of_rows, total_probabilities
from poolwise.posterior.prediction.products import Sum, sum_of
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError
from poolwise.runtime.seeds import Purpose, stream
from poolwise.workflow.answers.estimand import Estimand
from poolwise.workflow.answers.leeway import Leeway

_PILOT_DRAWS = 160  # every fifth of them checks what the others calibrate
_FIRST_SAMPLE = 250
NEVER_SAMPLED = 4 * _FIRST_SAMPLE  # rows
_TOLERANCE, _LOOSER, _MANY_ROWS = 1e-4, 1e-3, 8_000  # of a shortcut, in posterior sds
_SPAN_ROWS = 128
ENCODED_ROWS = 200_000  # at once


class ReadyRows(NamedTuple):
    """Rows that need no encoding."""

    predictive: Callable[[int | None], RegressionPredictive]  # of a whole table, with so many draws
    places: Ints | None = None  # in that table; None for all

    def take(self, places: Ints) -> "ReadyRows":
        """Some of the whole table."""
        return self._replace(places=places)


# Versions of the same rows, each with a multiplier for every row. A mean needs one version, and a
# slope two.
Versions = Sequence[tuple[pd.DataFrame, Floats]]
Vary = Callable[[pd.DataFrame], Versions]
Rows = pd.DataFrame | ReadyRows
AnyVersions = Sequence[tuple[Rows, Floats]]


@dataclass(frozen=True)
class Averager:
    """Results are (draw, category), with one category unless the estimand has several."""

    estimand: Estimand
    groups: str
    seed: int | None
    integrated: tuple[str, ...] = ()  # with "fitted", the factors that are averaged over even so
    draws: int | None = None
    moments: pd.DataFrame | None = None  # rows with every time that it will be asked about
    _bridges: dict[int | None, SharedBridges] = field(default_factory=dict, init=False)  # by draws

    def average(self, versions: AnyVersions, weights: Floats) -> Floats:
        """The weighted mean over rows of the sum over versions of multiplier times mean."""
        weights = weights / weights.sum()
        if (
            not self.estimand.is_linear
            and self.groups != "fitted"
            and weights.size > NEVER_SAMPLED
            and not self._has_series(versions, weights)
        ):
            found = self._by_sample(versions, weights)
            if found is not None:
                return found
        return self._in_full(versions, weights)

    def _has_series(self, versions: AnyVersions, weights: Floats) -> bool:
        """Whether a series in eta serves, which costs less than a sample."""
        estimand = self.estimand
        may_have = estimand.categories or "trunc" in estimand.encoding.family.wrappers
        if estimand.on_link or not may_have:
            return False
        return bool(kinds_of_rows(next(self._pieces(versions, weights, 1))[0]))

    def by_group(self, versions: AnyVersions, weights: Floats, codes: Ints) -> list[Floats]:
        """`average` for the rows of each code, of which none is skipped."""
        shares = weights / np.bincount(codes, weights)[codes]
        parts = [(self._predictive(rows), shares * own) for rows, own in versions]
        if not self.estimand.is_linear and codes.size < _SPAN_ROWS * (codes.max() + 1):
            return list(np.asarray(sum(self._small_totals(*part, codes) for part in parts)))
        return [
            np.asarray(sum(self._total(x.take(at), own) for x, own in parts))
            for at in _rows_of(codes)
        ]

    def leeways(self, versions: AnyVersions, weights: Floats, codes: Ints) -> list[Leeway]:
        """That of each code's average; none if every row can be estimated."""
        if not any(self.estimand.encoding.estimability.relations):
            return []
        # Under a log link, a gap that two means share is a factor of both.
        is_product = self.estimand.is_exponential and len(versions) == 1
        cancels = "difference" if self.estimand.is_linear else "ratio" if is_product else None
        parts, sizes = [], []
        for part, _ in self._pieces(versions, weights, 1):
            if part.gaps is None:
                return []
            parts.append(part.gaps)
            if is_product:
                sizes.append(part.mean(slice(0, part.positions.size))[0].clip(1e-150, 1e150))
        gaps = parts[0]._replace(
            values=np.hstack([x.values for x in parts]),
            rounding=np.hstack([x.rounding for x in parts]),
        )
        weights = weights * np.concatenate(sizes) if is_product else weights
        shares = weights / np.bincount(codes, weights)[codes]
        signed = np.concatenate([shares * own for _, own in versions])
        each = _rows_of(np.tile(codes, len(versions)))
        return [Leeway.of_sum(gaps.take(at), signed[at], cancels) for at in each]

    def predictive(self, rows: pd.DataFrame, draws: int | None = None) -> RegressionPredictive:
        """For the rows that have no missing value, estimable or not."""
        estimand, draws = self.estimand, draws or self.draws
        if self.moments is not None and draws not in self._bridges:
            self._bridges[draws] = {}
            self.predictive(self.moments, draws)
        found = estimand.fit.predictive(
            rows,
            response=estimand.regression.response,
            parameter=estimand.parameter,
            groups="typical" if estimand.is_centred and self.groups == "average" else self.groups,
            integrated=self.integrated,
            draws=draws,
            bridges=self._bridges.get(draws),
            seed=self.seed,
            outcomes=False,
            withhold=False,
        )
        assert isinstance(found, RegressionPredictive)
        return found

    def _predictive(self, rows: Rows, draws: int | None = None) -> RegressionPredictive:
        if isinstance(rows, ReadyRows):
            whole, places = rows.predictive(draws), rows.places
            if places is None:
                return whole
            return replace(whole.take(places), positions=np.arange(places.size))
        predictive = self.predictive(rows, draws)
        if predictive.positions.size < len(rows):  # as `a | b` is, once a is set to false
            raise InputError("Here a condition hangs on a missing value. Set its column in at.")
        return predictive

    def _pieces(
        self, versions: AnyVersions, weights: Floats, draws: int | None
    ) -> Iterator[tuple[RegressionPredictive, Floats]]:
        for rows, own in versions:
            for first in range(0, own.size, ENCODED_ROWS):
                piece = np.arange(first, min(first + ENCODED_ROWS, own.size))
                some = rows if piece.size == own.size else rows.take(piece)
                yield self._predictive(some, draws), weights[piece] * own[piece]

    def _in_full(self, versions: AnyVersions, weights: Floats, draws: int | None = None) -> Floats:
        return np.asarray(
            sum(self._total(*piece) for piece in self._pieces(versions, weights, draws))
        )

    def _total(self, predictive: RegressionPredictive, weights: Floats) -> Floats:
        """`weights` are for all the rows of the table."""
        weights = weights[predictive.positions]
        if self.estimand.is_linear:
            each = (predictive.sums[part] for part in self.estimand.own_parts)
            return np.column_stack([_linear_total(x, weights, predictive.draw_count) for x in each])
        is_chance = predictive.categories and not self.estimand.on_link
        if is_chance and (total := total_probabilities(predictive, weights)) is not None:
            return total

        def add_up(span: slice) -> Floats:
            return np.asarray(np.einsum("drc,r->dc", self._means(predictive, span), weights[span]))

        return np.asarray(sum(predictive.map(add_up, "Averaging")))

    def _small_totals(self, whole: RegressionPredictive, weights: Floats, codes: Ints) -> Floats:
        """`_total` for each code. Their rows are asked together, and so share work."""
        rows = whole.take(order := np.argsort(codes, kind="stable"))
        codes, shares = codes[order], weights[rows.positions]

        def add_up(span: slice) -> tuple[Ints, Floats]:
            values = self._means(rows, span).swapaxes(0, 1)
            own, starts = np.unique(codes[span], return_index=True)
            pieces = zip(*(np.split(x, starts[1:]) for x in (values, shares[span])), strict=True)
            return own, np.array([np.einsum("rdc,r->dc", *piece) for piece in pieces])

        found = rows.map(add_up, "Averaging")
        totals = np.zeros((codes[-1] + 1, *found[0][1].shape[1:]))
        for own, sums in found:
            totals[own] += sums
        return totals

    def _means(self, predictive: RegressionPredictive, span: slice) -> Floats:
        """(draw, row, category)."""
        estimand = self.estimand
        if estimand.on_link and estimand.part in estimand.encoding.plan.curve_parameters:
            return predictive.linear_mean(span, MU, estimand.link)[..., None]
        if estimand.on_link:
            return np.stack([predictive.linear_mean(span, x) for x in estimand.own_parts], axis=-1)
        if predictive.categories:
            return predictive.probabilities(span)
        return predictive.mean(span)[..., None]

    def _each_row(self, versions: AnyVersions, sample: Ints, draws: int) -> Floats:
        """(draw, category, row) for a sample of the rows."""
        parts = []
        for rows, own in versions:
            predictive = self._predictive(rows.take(sample), draws)
            values = self._means(predictive, slice(0, sample.size))[
                :, np.argsort(predictive.positions)
            ]
            parts.append(values.swapaxes(1, 2) * own[sample])
        return np.asarray(sum(parts))

    def _by_sample(self, versions: AnyVersions, weights: Floats) -> Floats | None:
        """A few rows can stand for all, since a row's mean is a smooth function of the parameters.

        Their weights are adjusted to give the exact result for some draws, and checked on others.
        """
        if self.draws is not None and self.draws <= _PILOT_DRAWS:
            return None
        exact = self._in_full(versions, weights, _PILOT_DRAWS)
        if len(exact) < _PILOT_DRAWS or not np.isfinite(exact).all():
            return None
        checking = np.arange(len(exact)) % 5 == 0
        order, size = stream(0, Purpose.AVERAGED_ROWS).permutation(weights.size), _FIRST_SAMPLE
        low, high = np.quantile(exact, [0.16, 0.84], axis=0)
        tolerance = _LOOSER if weights.size > _MANY_ROWS else _TOLERANCE
        while size < weights.size / 4:
            sample = np.sort(order[:size])
            values, own = self._each_row(versions, sample, len(exact)), weights[sample]
            own = own / own.sum()
            misses = (exact - values @ own)[~checking].ravel()
            own += np.linalg.lstsq(values[~checking].reshape(-1, size), misses, rcond=1e-11)[0]
            errors = np.sqrt(((exact - values @ own)[checking] ** 2).mean(axis=0))
            if (errors <= tolerance * (high - low) / 2).all():
                return self._in_full([(rows.take(sample), x[sample]) for rows, x in versions], own)
            size *= 4
        return None


def _rows_of(codes: Ints) -> list[Ints]:
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])


def _linear_total(predictor: Sum, weights: Floats, draws: int) -> Floats:
    """Sum the columns within each level first, so that no row meets a draw."""
    total = np.full(draws, weights @ predictor.offset)
    for product in predictor.products:
        levels = np.flatnonzero(np.bincount(product.codes))
        if levels.size == 1:
            sums = product.columns @ weights
        else:
            sums = np.array(
                [np.bincount(product.codes, weights * x)[levels] for x in product.columns]
            )
        summed = replace(product, columns=sums.reshape(-1, levels.size).astype(float), codes=levels)
        for first in range(0, levels.size, _SPAN_ROWS):
            span = slice(first, first + _SPAN_ROWS)
            total += sum_of([summed], span, np.zeros(levels[span].size), total.size).sum(axis=1)
    return total
