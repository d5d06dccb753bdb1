"""Scoring whole runs of rows in time.

A row's own log-likelihood is given its neighbours on both sides, and a sum of those means nothing.
With each row given only its predecessor, the sum is the joint log-likelihood of the rows that have
weight. A predecessor's linear predictors are read as further ones, so rows stay independent given
their predictors, as an integral over effects needs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from poolwise.data.columns import Labels
from poolwise.model.draws import GroupDraws
from poolwise.model.series import correlations
from poolwise.model.structures.time import moments_of
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError
from poolwise.workflow.scoring.scored_rows import Key, ScoredRows

EARLIER = "earlier "  # before the name of a predecessor's predictor


class _Link(NamedTuple):
    """From each row of one response to its predecessor. A series' first row has itself."""

    previous: Ints
    steps: Floats
    ar: Floats


def _links(rows: ScoredRows) -> dict[str, _Link]:
    return {
        name: _Link(*own.serial.moments.previous(own.observations.weights > 0), own.serial.ar)
        for name, own in rows.responses.items()
        if own.serial
    }


@dataclass(frozen=True, eq=False)
class Chained(ScoredRows):
    """Rows whose log-likelihoods are each given its predecessor among them."""

    links: Mapping[str, _Link] = field(default_factory=dict)
    earlier: ScoredRows | None = None  # of those responses, each row's predecessor

    def extended(self, values: Mapping[Key, Floats], axis: int) -> dict[Key, Floats]:
        """With those of the predecessors too. `axis` is that of the rows."""
        return dict(values) | {
            (name, EARLIER + part): own.take(self.links[name].previous, axis)
            for (name, part), own in values.items()
            if name in self.links
        }

    def predictors(self, span: slice) -> dict[Key, Floats]:
        earlier = self.earlier.predictors(span) if self.earlier else {}
        further = {(name, EARLIER + part): own for (name, part), own in earlier.items()}
        return super().predictors(span) | further

    def log_likelihood_at(
        self, predictors: Mapping[Key, Floats], span: slice, draws: Ints | slice = slice(None)
    ) -> Floats:
        added = [self._dependence(name, predictors, span, draws) for name in self.links]
        return sum(added, super().log_likelihood_at(predictors, span, draws))

    def _dependence(
        self, name: str, predictors: Mapping[Key, Floats], span: slice, draws: Ints | slice
    ) -> Floats:
        """Given the predecessor's residual q, a row's is normal(c q, sqrt(1 - c^2))."""
        assert self.earlier is not None
        before = {(x, part): predictors[x, EARLIER + part] for x, part in self.earlier.keys}
        z = _residuals(self, name, predictors, span, draws)
        q = _residuals(self.earlier, name, before, span, draws)
        steps, kinds = np.unique(self.links[name].steps[span], return_inverse=True)
        c = correlations(self.links[name].ar[draws], steps[:, None])
        c, rest, level = (own[kinds].T for own in (c, 1 - c * c, np.log1p(-c * c)))
        weights = self.responses[name].observations.weights[span]
        return np.asarray(weights / 2 * (z * z - (z - c * q) ** 2 / rest - level))


def _residuals(
    rows: ScoredRows, name: str, predictors: Mapping[Key, Floats], span: slice, draws: Ints | slice
) -> Floats:
    own = rows.responses[name]
    own.check_no_gaps()
    resolved = own.resolved({part: predictors[name, part] for part in own.sums}, span, draws)
    return own.standardised(*resolved, own.observations.take(span))


def chained(rows: ScoredRows) -> Chained:
    """The rows, such that their log-likelihoods add up to the joint one."""
    links = _links(rows)
    each = {
        x: replace(own, serial=None) if x in links else own for x, own in rows.responses.items()
    }
    earlier = {name: each[name].take(link.previous) for name, link in links.items()}
    fields = rows.draws, rows.regressions, each, rows.table, rows.positions, rows.scored
    return Chained(
        *fields, rows.inverses, links, replace(rows, responses=earlier) if links else None
    )


def neighbours(rows: ScoredRows) -> Ints:
    """(side of a response, row): those whose residuals a row's is given; itself for none."""
    found, every = [], np.arange(rows.positions.size)
    for link in _links(rows).values():
        following, later = every.copy(), np.flatnonzero(link.previous != every)
        following[link.previous[later]] = later
        found += [link.previous, following]
    return np.array(found, np.intp).reshape(-1, every.size)


def check_whole_series(rows: ScoredRows, groups: Labels) -> None:
    """Refuse groups that divide a series of autocorrelated residuals."""
    for name, link in _links(rows).items():
        if (cuts := np.flatnonzero(groups.codes != groups.codes[link.previous])).size:
            call, pair = rows.regressions[name].encoding.plan.series, (link.previous[cuts], cuts)
            one, other = (groups.levels[groups.codes[own[0]]] for own in pair)
            raise InputError(
                f"One series of {call and call.text} has rows in both {one!r} and {other!r}, so "
                "these groups are not independent given the parameters. Use pw.cross_validate, "
                "with the same leave_out or with future."
            )


class LatentSeries:
    """The series of a latent ar(), which are independent of one another."""

    def __init__(self, term: GroupDraws, ar: Floats) -> None:
        self._moments, self._ar = moments_of(term.levels), ar
        self.of_level = self._moments.series
        self.levels = np.split(self._moments.order, np.bincount(self.of_level).cumsum()[:-1])

    def roots(self, series: int) -> Floats:
        """Of the correlations between its levels, (draw, level, level)."""
        times, ar = self._moments.times[self.levels[series]], self._ar[:, None, None]
        fresh = np.sqrt(1 - correlations(ar, np.diff(times)) ** 2)
        fresh = np.concatenate([np.ones(ar.shape), fresh], axis=2)
        return np.tril(correlations(ar, np.abs(times[:, None] - times))) * fresh
