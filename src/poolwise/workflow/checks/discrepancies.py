"""Test statistics of observed and replicated data, and what a mismatch in each one means."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poolwise.formula.syntax.nodes import column_node
from poolwise.runtime.arrays import Floats
from poolwise.workflow.checks.advice import Advice
from poolwise.workflow.checks.bins import PREDICTED, Bins
from poolwise.workflow.checks.replicates import LAGS, Replicator, Sums

_LEAST_SPREAD_RATIO = 1.15  # a smaller mismatch is not worth a warning, however certain
_LEAST_SHIFT = 0.1  # likewise, in usual residuals
_LEAST_SHARE = 0.03  # likewise, in the share of zeros
_LEAST_CORRELATION = 0.05  # likewise, in an autocorrelation
_RESIDUAL_COLUMNS = ["column", "level", "centre", "rows"] + [
    name + end for name in ("mean", "spread") for end in ("", "_lower", "_upper")
]


@dataclass(frozen=True)
class Discrepancy:
    """One statistic."""

    name: str
    values: Floats  # (side, draw)
    advice: str
    finding: str | None = None  # in words, where its own value means little
    matters: bool = True
    sides: tuple[int, ...] = (-1, 1)  # on which sides of the replicates the data are a misfit
    # "mean", "spread", "zeros" or "trends", and of which column
    along: tuple[str, str] | None = None


def _steadied(values: Floats) -> Floats:
    """Observed residuals differ between draws only by noise, which would hide a misfit."""
    return np.stack(np.broadcast_arrays(values[0].mean(axis=0), values[1]))


def of_response(
    tally: Sums, source: Replicator, kind: str, advice: Advice | None
) -> Iterator[Discrepancy]:
    """Those that suit a binary, count, ordered or continuous response."""
    moved, squares, zeros = np.moveaxis(tally.sums, 2, 0) / source.weights.sum()
    mean, other = source.origin + moved, advice.shape() if advice else ""
    yield Discrepancy("share of events" if kind == "binary" else "mean", mean, other)
    if kind == "binary":
        return
    # Priors may well allow more than was seen. They are at fault only if they allow less.
    high, low = ((-1, 1), (-1, 1)) if source.posterior else ((1,), (-1,))
    yield Discrepancy("sd", np.sqrt(np.maximum(squares - moved**2, 0)), other, sides=high)
    if source.has_zeros:
        remedy = advice.zeros(too_many=bool(zeros[0].mean() > zeros[1].mean())) if advice else ""
        yield Discrepancy("share of zeros", zeros, remedy, sides=high)
    # The extremes of rows that stand for many are not those of one replicate each.
    plain = kind != "ordered" and (source.weights[source.places] == 1).all()
    extremes = ("minimum", -tally.peaks[..., 0], low), ("maximum", tally.peaks[..., 1], high)
    for name, values, sides in extremes if plain else ():
        matters = not source.is_rounded_to_limit(values[0, 0])
        yield Discrepancy(name, values, other, sides=sides, matters=matters)
    if not source.posterior:
        return
    spread = _steadied(tally.sizes[..., 0]) / tally.sizes[1, :, 0].mean()
    matters = bool(np.abs(np.log(spread[0].mean())) > np.log(_LEAST_SPREAD_RATIO) / 2)
    is_less = kind == "count" and spread[0].mean() < 1
    remedy = 'Counts that vary so little may suit family="ordinal".' if is_less else other
    yield Discrepancy("residual spread", spread, remedy, matters=matters)
    if plain:
        remedy = advice.outlier() if advice else ""
        yield Discrepancy("largest residual", _steadied(tally.peaks[..., 2]), remedy, sides=(1,))


def of_lags(tally: Sums, source: Replicator, advice: Advice) -> Iterator[Discrepancy]:
    """The correlation between residuals that are one row apart in time, and two."""
    for lag in range(1, LAGS + 1) if source.posterior else ():
        products, squares = np.moveaxis(tally.lagged[:, :, lag - 1], 2, 0)
        if squares.all():
            values = _steadied(products / squares)
            matters = abs(values[0, 0] - values[1].mean()) > _LEAST_CORRELATION
            name = f"residual autocorrelation at lag {lag}"
            yield Discrepancy(name, values, advice.autocorrelation(), matters=matters)


def _centred(values: Floats, counts: Floats) -> Floats:
    return np.asarray(values - np.average(values, axis=-1, weights=counts, keepdims=True))


@dataclass(frozen=True)
class Binned:
    """The residuals in one column's bins."""

    bins: Bins
    counts: Floats  # (bin,): how many observations they hold, each trial being one
    rows: Floats  # (bin,): the weight of their rows, each of which has one residual
    means: Floats  # (side, draw, bin), in usual residuals
    spreads: Floats  # the same, as multiples of the replicates' average
    zeros: Floats  # (side, draw, bin): their share
    trends: Floats  # (side, draw): what a line in each group explains, over what chance would

    def _unevenness(self, values: Floats, counts: Floats) -> Floats:
        """The sum of squares between bins. A steady rise or fall counts as much as all the rest."""
        centred, x = _centred(values, counts), _centred(self.bins.scores, counts)
        trend = (centred @ (counts * x)) ** 2 / (counts @ x**2 or 1)
        extra = 0 if np.isnan(self.bins.centres).all() and not self.trends.any() else x.size - 2
        return np.asarray(centred**2 @ counts + extra * trend)

    def _extremes(self, values: Floats, counts: Floats, form: str) -> tuple[str, float, float]:
        """The highest and the lowest bin, each judged by how sure its departure is."""
        observed = values[0].mean(axis=0)
        sure = _centred(observed, counts) * np.sqrt(counts)
        high, low = int(sure.argmax()), int(sure.argmin())
        name, labels = self.bins.name, self.bins.labels
        words = (
            f"{observed[high]:{form}} where {name} is {labels[high]}, and "
            f"{observed[low]:{form}} where it is {labels[low]}"
        )
        return words, observed[high], observed[low]

    def of_mean(self) -> Discrepancy:
        """Whether the model follows the response across the bins."""
        name, (words, high, low) = self.bins.name, self._extremes(self.means, self.counts, "+.2f")
        remedy = f"a curve, as in s({column_node(name).text}), or an interaction"
        if name == PREDICTED or np.isnan(self.bins.centres).all():
            remedy = "another term, an interaction or another link"
        return Discrepancy(
            f"residual mean by {name}",
            self._unevenness(self.means, self.counts),
            f"Try {remedy}.",
            f"The model misses a pattern in {name}: in units of a usual residual, the residuals "
            f"average {words}.",
            high - low > _LEAST_SHIFT,
            (1,),
            ("mean", name),
        )

    def of_spread(self, remedy: str) -> Discrepancy:
        """Whether the response strays from the model as far in each bin as the model says."""
        words, high, low = self._extremes(self.spreads, self.rows, ".2f")
        overall = np.average(self.spreads, axis=2, weights=self.rows)
        return Discrepancy(
            f"residual spread by {self.bins.name}",
            self._unevenness(self.spreads, self.rows) / overall**2,
            f"Intervals will be too narrow where it is high. {remedy}",
            f"The residual spread changes with {self.bins.name}: as a multiple of what the model "
            f"expects, it is {words}.",
            high > _LEAST_SPREAD_RATIO * low,
            (1,),
            ("spread", self.bins.name),
        )

    def of_zeros(self, remedy: str) -> Discrepancy:
        """Whether zeros are as common in each bin as the model says."""
        name, labels, (seen, expected) = self.bins.name, self.bins.labels, self.zeros.mean(axis=1)
        precisions = 1 / (self.zeros[1].var(axis=0) + 0.25 / self.rows**2)
        sure = _centred(seen - expected, precisions) * np.sqrt(precisions)
        high, low = int(sure.argmax()), int(sure.argmin())
        return Discrepancy(
            f"zeros by {name}",
            self._unevenness(self.zeros - expected, precisions),
            remedy,
            f"The model misses how the zeros change with {name}: {seen[high]:.0%} of the rows are "
            f"zero where {name} is {labels[high]}, and {seen[low]:.0%} where it is {labels[low]}, "
            f"but it expects {expected[high]:.0%} and {expected[low]:.0%}.",
            (seen - expected)[high] - (seen - expected)[low] > _LEAST_SHARE,
            (1,),
            ("zeros", name),
        )

    def of_trends(self, factor: str, remedy: str) -> Discrepancy:
        """Whether groups differ along the column by more than the model lets them."""
        name, ratios = self.bins.name, self.trends / self.trends[1].mean()
        return Discrepancy(
            f"{factor} trends by {name}",
            ratios,
            f"Intervals for effects that involve {name} will be too narrow. {remedy}",
            f"The slope of {name} differs from one {factor} to another: in the residuals, it "
            f"varies {ratios[0, 0]:.2f} times as much as the model expects.",
            ratios[0, 0] > _LEAST_SPREAD_RATIO,
            (1,),
            ("trends", name),
        )

    def table(self) -> pd.DataFrame:
        """The observed mean and spread in each bin, and the range of 95% of the replicates'."""
        columns = [self.bins.name, self.bins.labels, self.bins.centres, self.counts]
        for observed, replicated in (self.means, self.spreads):
            columns += [observed.mean(axis=0), *np.quantile(replicated, [0.025, 0.975], axis=0)]
        return pd.DataFrame(dict(zip(_RESIDUAL_COLUMNS, columns, strict=True)))


def binned(tally: Sums, source: Replicator) -> Iterator[Binned]:
    """For each column in turn."""
    first = 1
    for column, bins in enumerate(source.bins):
        own = slice(first, first := first + len(bins.labels))
        counts, rows = (
            np.bincount(bins.codes, source.weights * own).astype(np.float64)
            for own in (source.trials, 1)
        )
        sizes, expected = tally.sizes[..., own], tally.sizes[1, :, own].mean(axis=0)
        means = tally.residuals[..., own] / np.where(counts > 0, counts, 1)
        spreads = np.divide(sizes, expected, out=np.ones(sizes.shape), where=expected > 0)
        explained, by_chance = np.moveaxis(tally.trends[:, :, column], 2, 0)
        trends = explained / np.where(by_chance > 0, by_chance, 1)
        zeros = tally.zeros[..., own] / np.where(rows > 0, rows, 1)
        yield Binned(bins, counts, rows, *map(_steadied, (means, spreads, zeros, trends)))


def residual_table(columns: Sequence[Binned]) -> pd.DataFrame:
    """A row for each bin of each column."""
    if not columns:
        return pd.DataFrame(columns=_RESIDUAL_COLUMNS)
    return pd.concat([column.table() for column in columns], ignore_index=True)
