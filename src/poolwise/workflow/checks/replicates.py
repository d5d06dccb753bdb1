"""Sums over the observed and the replicated data, for each draw, made a few rows at a time."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from poolwise.model.family import at_rows
from poolwise.model.intervals import draw_between
from poolwise.model.variants import with_intervals
from poolwise.posterior.prediction.predictive import Predictive
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.progress import Progress
from poolwise.runtime.seeds import Purpose, stream
from poolwise.runtime.threads import Workers
from poolwise.workflow.checks.bins import Bins

LAGS = 2  # an ar() fits the first by itself, so its misfit shows in the second
_LANES = 32  # each adds up its own spans, so sums do not depend on the number of threads


class Sums(NamedTuple):
    """Arrays start with (side, draw). Side 0 is the observed data, and side 1 the replicated."""

    sums: Floats  # then (3,): of y - origin, of its square, and of whether y is 0
    peaks: Floats  # then (3,): the largest -y, y and absolute residual
    residuals: Floats  # then (bin,): their sum over each bin's trials. The first holds all rows.
    sizes: Floats  # the same for absolute residuals, over its rows
    zeros: Floats  # the same for whether y is 0
    # Then (column, 2): the sum of squares that a line in each group would explain, and what that
    # would be on average if the same residuals had random signs.
    trends: Floats
    # Then (lag, 2): over the pairs of residuals that far apart, their product and mean square.
    lagged: Floats

    def merged(self, other: "Sums") -> "Sums":
        """The tally of the rows of both."""
        added = Sums(*map(np.add, self, other))
        return added._replace(peaks=np.maximum(self.peaks, other.peaks))


@dataclass(frozen=True)
class Replicator:
    """Every array but `places` has an entry for each unit, in the table's order."""

    rows: Predictive
    places: Ints  # where each of `rows` is in the table. A group's rows are together.
    groups: Ints | None
    observed: Floats
    weights: Floats
    trials: Floats
    bins: Sequence[Bins]
    posterior: bool  # only then do residuals, and values beyond a censoring limit, mean something
    kept: Floats  # (1 + kept draw, row), filled with the observed data and then some replicates
    previous: Ints | None = None  # each one's predecessor in time, or -1

    @functools.cached_property
    def origin(self) -> float:
        """Near the mean, so that sums of squares do not cancel."""
        return float(np.nanmean(self.observed))

    @functools.cached_property
    def has_zeros(self) -> bool:
        """Whether a zero is a count, or has a probability of its own."""
        if isinstance(self.rows, RegressionPredictive):
            family = self.rows.family
            if family.counts_trials:
                return bool((self.trials > 1).any())
            return bool(family.response == "count" or (family.hurdle and 0 in self.observed))
        return self.rows.discrete and not np.isin(self.observed[self.places], (0, 1)).all()

    def is_rounded_to_limit(self, value: float) -> bool:
        """Whether it lies on a limit of trunc(), which no continuous replicate reaches."""
        rows = self.rows
        if rows.discrete or not isinstance(rows, RegressionPredictive):
            return False
        return value in rows.observations.lower or value in rows.observations.upper

    def tally(self, span: slice) -> Sums:
        """That of some rows."""
        places, count = self.places[span], self.rows.draw_count
        weights = self.weights[places]
        sides = self._completed(span), self.rows.outcome(span)
        self.kept[0, places] = sides[0][0]
        kept = len(self.kept) - 1
        self.kept[1:, places] = sides[1][np.arange(kept) * count // kept]
        members = [np.eye(len(bins.labels))[bins.codes[places]] for bins in self.bins]
        member = np.column_stack([np.ones(places.size), *members]) * weights[:, None]
        sums, peaks = np.zeros((2, 2, count, 3))
        for side, y in enumerate(sides):
            moved = y - self.origin
            sums[side] = np.array([moved @ weights, moved**2 @ weights, (y == 0) @ weights]).T
            peaks[side, :, :2] = np.array([-y.min(axis=1), y.max(axis=1)]).T
        if not self.posterior:
            return Sums(sums, peaks, *np.zeros((5, 2, count, 1)))
        residuals = self._residuals(span, sides)
        # The residuals of n single trials add up to sqrt(n) times that of their count.
        signed = residuals @ (member * np.sqrt(self.trials[places, None]))
        trends, lagged = self._trends(places, residuals), self._lagged(places, residuals)
        np.abs(residuals, out=residuals)
        peaks[..., 2] = residuals.max(axis=2)
        zeros = np.zeros(signed.shape)
        for side, y in enumerate(sides if self.has_zeros else ()):
            zeros[side] = (y == 0) @ member
        return Sums(sums, peaks, signed, residuals @ member, zeros, trends, lagged)

    def _lagged(self, places: Ints, residuals: Floats) -> Floats:
        """A pair that two spans share is passed over, on both sides alike."""
        found = np.zeros((*residuals.shape[:2], LAGS, 2))
        if self.previous is None:
            return found
        by_row, earlier = residuals.transpose(2, 0, 1), places
        squares = by_row * by_row
        for lag in range(1, LAGS + 1):
            earlier = np.where(earlier < 0, -1, self.previous[earlier])
            are_paired = 1.0 * (earlier[lag:] == places[:-lag])
            found[..., lag - 1, 0] = np.tensordot(are_paired, by_row[lag:] * by_row[:-lag], 1)
            both = (np.tensordot(are_paired, own, 1) for own in (squares[lag:], squares[:-lag]))
            found[..., lag - 1, 1] = sum(both) / 2
        return found

    def _trends(self, places: Ints, residuals: Floats) -> Floats:
        """A group that two spans share counts as two, on both sides alike."""
        found = np.zeros((*residuals.shape[:2], len(self.bins), 2))
        if self.groups is None:
            return found
        from scipy.sparse import csr_array

        opens = np.diff(self.groups[places], prepend=-1) != 0
        starts, group = np.flatnonzero(opens), np.cumsum(opens) - 1
        members = np.arange(places.size), np.append(starts, places.size)
        trials = self.trials[places]
        by_row = residuals.transpose(2, 0, 1).reshape(places.size, -1)
        squares, sums = by_row * by_row, found.reshape(by_row.shape[1], len(self.bins), 2)
        for column, bins in enumerate(self.bins):
            x = bins.scores[bins.codes[places]]
            x -= x[starts][group]  # exactly zero where it does not vary
            x -= (np.bincount(group, x * trials) / np.bincount(group, trials))[group]
            x *= np.sqrt(trials) * (self.weights[places] > 0)
            if x.any():
                x /= np.sqrt(np.bincount(group, x * x))[group] + 1e-300
                slopes = csr_array((x, *members)) @ by_row
                sums[:, column, 0] = np.einsum("gd,gd->d", slopes, slopes)
                sums[:, column, 1] = (x * x) @ squares
        return found

    def _residuals(self, span: slice, sides: tuple[Floats, Floats]) -> Floats:
        """(side, draw, row): from each draw's own mean, in units of the row's usual residual."""
        rows = self.rows
        mean = rows.mean(span)
        if isinstance(rows, RegressionPredictive):
            mean = mean * rows.observations.trials[span]
        residuals = np.empty((mean.shape[1], 2, len(mean))).transpose(1, 2, 0)  # row by row
        for side, y in enumerate(sides):
            np.subtract(y, mean, out=residuals[side])
        # Squares suit counts, and absolute values suit heavy tails. The observed row counts as one
        # more replicate, so that an event too rare for the replicates gets no unfair size.
        power = 2 if rows.discrete else 1
        observed, replicated = (np.square if rows.discrete else np.abs)(residuals).mean(axis=1)
        unit = ((observed + len(mean) * replicated) / (len(mean) + 1)) ** (1 / power)
        residuals /= np.where(unit > 0, unit, 1)
        return residuals

    def _completed(self, span: slice) -> Floats:
        """The observed data, (1 or draw, row), with censored values drawn within their limits."""
        rows, y = self.rows, self.observed[self.places[span]]
        if not (self.posterior and isinstance(rows, RegressionPredictive)):
            return y[None]
        known = rows.observations.take(span)
        if not (open_ := np.flatnonzero(known.censoring)).size:
            return y[None]
        eta, rng = rows.eta(span), stream(rows.request.seed, Purpose.BEYOND_LIMITS, span.start)
        own, limits = at_rows(rows.parameters(span), open_), known.take(open_).covered()
        values = np.tile(y, (len(eta), 1))
        values[:, open_] = bool(rows.categories) + draw_between(
            with_intervals(rows.family), rng, eta[:, open_], own, limits
        )
        return values


def lane_count(sources: int) -> int:
    """Fewer for many sources, since each lane holds the sums of them all."""
    return min(max(2 * _LANES // sources, 2), _LANES)


def tallies(sources: Sequence[Replicator]) -> list[Sums]:
    """Visit every row once, for several views of the same rows."""
    rows, count = sources[0].rows, lane_count(len(sources))
    spans = rows.spans(1 + len(sources) // _LANES)
    lanes = [spans[first::count] for first in range(min(count, len(spans)))]

    def merged(one: Iterable[Sums], other: Iterable[Sums]) -> list[Sums]:
        return list(map(Sums.merged, one, other))

    def run(lane: list[slice]) -> list[Sums]:
        with np.errstate(all="ignore"):  # vague priors overflow
            left = (span for span in lane if span is lane[0] or not stop[0])
            return functools.reduce(merged, ([x.tally(span) for x in sources] for span in left))

    with Workers(rows.request.threads) as workers, Progress() as bar:
        stop = workers.stop
        found = workers.map(run, lanes, lambda done: bar.update("Checking", done, len(lanes)))
    with np.errstate(all="ignore"):
        return functools.reduce(merged, found)
