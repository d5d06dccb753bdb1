"""A table's rows with all their responses, and the likelihood of those together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from poolwise.data.frames import as_frame
from poolwise.formula import Encoding
from poolwise.model.draws import Draws
from poolwise.model.family import Values
from poolwise.model.names import MU
from poolwise.model.observations import Observations
from poolwise.posterior.fit import Fit
from poolwise.posterior.prediction.integrals import log_integral
from poolwise.posterior.prediction.predictive import Request
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.posterior.prediction.residuals import residual_correlations
from poolwise.posterior.regression import Regression
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.workflow.results import regressions_to_score
from poolwise.workflow.scoring.units import Units, has_single_trials, single_units

Key = tuple[str, str]  # of a linear predictor: its response, and MU or the family's parameter

_KEPT_VALUES = 1 << 24
_HELD_PREDICTORS = 8  # past so many, spans are shorter


class Term(NamedTuple):
    """Where a run of one latent's effects enters a linear predictor."""

    predictor: Key
    latent: int
    first: int  # where the run begins among the latent's effects
    columns: Floats  # (effect, row)
    codes: Ints  # each row's level; -1 if it lacks the response, or its group was not read
    member: int  # which of a row's levels, if it has several
    new_levels: tuple[str, ...]  # those after the fitted ones


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """Every response has every row. One that a row lacks has no weight there."""

    draws: Draws
    regressions: Mapping[str, Regression]
    responses: Mapping[str, RegressionPredictive]
    table: pd.DataFrame = field(repr=False)
    positions: Ints  # of the rows, in the table
    scored: str | None = None  # the one response whose density is wanted, of several
    # By the correlated responses that a row has; shared with every part and copy of these rows.
    inverses: dict[tuple[str, ...], tuple[Floats, Floats]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls,
        fit: Fit,
        data: Any = None,
        *,
        response: str | None = None,
        alone: bool = False,
        seed: int | None = None,
        **asked: Any,
    ) -> Self:
        """The fitted rows, or those of `data`. With `alone`, no response but that one is read."""
        every = regressions_to_score(fit)
        if response is not None:
            own = fit.regression(response)
            every = {own.response: own} if alone else every
        table = fit.own_rows() if data is None else as_frame(data)
        request = Request(seed=fit.seed if seed is None else seed, response=True, **asked)
        each = {name: own.predictive(fit.posterior, table, request) for name, own in every.items()}
        each = {name: own for name, own in each.items() if own.positions.size} or each
        positions = next(iter(each.values())).positions
        if len(each) > 1:
            positions = np.unique(np.concatenate([own.positions for own in each.values()]))
            each = {name: _in_rows(own, positions) for name, own in each.items()}
        return cls(fit.posterior, every, each, table, positions, response)

    @property
    def encoding(self) -> Encoding:
        """That of the `lead`."""
        return self.regressions[self.scored or next(iter(self.responses))].encoding

    @property
    def lead(self) -> RegressionPredictive:
        """The response that is scored, or the first. Its spans and draws are those of all."""
        return self.responses[self.scored or next(iter(self.responses))]

    @property
    def is_joint(self) -> bool:
        """Whether several responses are scored together."""
        return len(self.regressions) > 1 and self.scored is None

    @cached_property
    def keys(self) -> list[Key]:
        """Those of the linear predictors."""
        return [(name, x) for name, own in self.responses.items() for x in (MU, *own.further)]

    @property
    def observations(self) -> Observations:
        """The lead's. Jointly, a row has the greatest of its responses' weights."""
        if not self.is_joint:
            return self.lead.observations
        weights = np.max([own.observations.weights for own in self.responses.values()], axis=0)
        return Observations.of(self.lead.observations.y, weights=weights)

    @property
    def has_single_trials(self) -> bool:
        """Whether trials can be scored one at a time."""
        return len(self.regressions) == 1 and has_single_trials(self.encoding)

    def units(self, *, trials: bool = True) -> Units:
        """The single observations. Trials are taken apart if they can be, unless told not to."""
        return single_units(self.observations, trials=trials and self.has_single_trials)

    def observing(self, rows: Observations) -> Self:
        """With other `observations`. Of several responses, the weights change in proportion."""
        if len(self.regressions) == 1:
            changed = {x: replace(own, observations=rows) for x, own in self.responses.items()}
            return replace(self, responses=changed)
        before = self.observations.weights
        factors = rows.weights / np.where(before > 0, before, 1)
        return self.reweighted(dict.fromkeys(self.responses, np.where(before > 0, factors, 1)))

    def reweighted(self, factors: Mapping[str, Floats | float]) -> Self:
        """With some responses' weights multiplied."""
        changed = dict(self.responses)
        for name, factor in factors.items():
            rows = changed[name].observations
            rows = rows._replace(weights=rows.weights * factor)
            changed[name] = replace(changed[name], observations=rows)
        return replace(self, responses=changed)

    def only_scored(self) -> Self:
        """Without the responses whose density is not wanted."""
        others = [name for name in self.responses if self.scored not in (None, name)]
        return self.reweighted(dict.fromkeys(others, 0.0)) if others else self

    def take(self, rows: Ints) -> Self:
        """Some of the rows."""
        taken = {name: own.take(rows) for name, own in self.responses.items()}
        return replace(self, responses=taken, positions=self.positions[rows])

    def of_units(self, units: Units) -> Self:
        """A row for one observation of each unit."""
        is_same = np.array_equal(units.rows, np.arange(self.positions.size))
        return (self if is_same else self.take(units.rows)).observing(units.outcomes)

    def terms(self) -> list[Term]:
        """Those of every predictor. It reads the table again."""
        found, is_read = [], self.lead.request.groups == "fitted"
        for name in self.responses:
            own = self.regressions[name]
            encoded = own.encoding.encode(self.table, response=True, groups=is_read)
            places, has = _sources(np.flatnonzero(encoded.usable), self.positions)
            for part, (host, columns) in encoded.predictors.items():
                for (at, first), x in zip(own.parts[host].terms, columns.groups, strict=True):
                    for member, (levels, values) in enumerate(x.members or [(None, x.columns)]):
                        codes = -1 if levels is None else levels[places].astype(np.intp)
                        own_rows = values[:, places] * has, np.where(has, codes, -1)
                        found.append(Term((name, part), at, first, *own_rows, member, x.new_levels))
        return found

    @property
    def stride(self) -> int:
        """Between the posterior's draws that are available to these rows."""
        return self.lead.stride

    @property
    def chosen(self) -> Ints:
        """Which of those are used."""
        return self.lead.request.chosen(self.draws.values[:, :: self.stride, 0].size)

    def map(self, function: Callable[[slice], Floats], stage: str) -> list[Floats]:
        """As `Predictive.map`, for likelihoods, which hold no value for each category."""
        return self.lead.map(function, stage, 1 + len(self.keys) // _HELD_PREDICTORS)

    def predictors(self, span: slice) -> dict[Key, Floats]:
        """Each is (draw, row), less any effects that are averaged over."""
        found = {}
        for name, own in self.responses.items():
            found[name, MU] = own.centre(span)
            found |= {(name, x): one.at(span, own.draw_count) for x, one in own.further.items()}
        return found

    def log_likelihood(self, span: slice) -> Floats:
        """(draw, row), with the rows' weights."""
        return self.log_likelihood_at(self.predictors(span), span)

    def log_likelihood_at(
        self, predictors: Mapping[Key, Floats], span: slice, draws: Ints | slice = slice(None)
    ) -> Floats:
        """The same with other predictors, for some draws. It may overwrite them."""
        gaps = [name for x in self._correlated for name in self.responses[x].gaps_in(span)]
        if not gaps:
            return self._given(predictors, {}, span, draws)

        def filled(noises: Floats) -> Floats:  # a gap moves the other residuals' means too
            copies = {key: own.copy("K") for key, own in predictors.items()}
            return self._given(copies, dict(zip(gaps, noises, strict=True)), span, draws)

        return log_integral(filled, len(gaps), predictors[self.keys[0]].shape)

    def _given(
        self, predictors: Mapping[Key, Floats], noises: Values, span: slice, draws: Ints | slice
    ) -> Floats:
        """`noises` fill the gaps of the responses that have correlated residuals."""
        each, standardised = [], []
        for name, own in self.responses.items():
            linear = {part: predictors[name, part] for part in own.sums}
            if name not in self._correlated:
                each.append(own.log_likelihood_at(linear, span, draws))
                continue
            eta, parameters = own.resolved(linear := {**linear, **noises}, span, draws)
            standardised.append((own.observations.y[span] - eta) / parameters["sigma"])
            each.append(own.log_likelihood_given(linear, span, draws))
        if standardised:
            has = np.array([self.responses[x].observations.weights[span] for x in self._correlated])
            each.append(self._correlation(standardised, has, draws))
        return sum(each[1:], each[0])

    def parameters(
        self,
        name: str,
        predictors: Mapping[Key, Floats],
        span: slice,
        draws: Ints | slice = slice(None),
    ) -> Values:
        """Those of a response's family, (draw, row or 1)."""
        own = self.responses[name]
        return own.resolved({x: predictors[name, x] for x in own.sums}, span, draws)[1]

    @cached_property
    def _correlated(self) -> Sequence[str]:
        names = [name for name in self.responses if self.regressions[name].correlated]
        return names if len(names) > 1 else []

    def _correlation(self, z: list[Floats], weights: Floats, draws: Ints | slice) -> Floats:
        """What it adds to the log density of standardised residuals. Weights are (response, row).

        With P the inverse of those among a row's responses, (log det P - z'(P - I)z) / 2.
        """
        found, has = np.zeros_like(z[0]), weights > 0
        patterns, kinds = has[:, :1], np.zeros(has.shape[1], np.intp)
        if (has != patterns).any():
            patterns, kinds = np.unique(has, return_inverse=True, axis=1)
        for kind, present in enumerate(map(np.flatnonzero, patterns.T)):
            if present.size > 1:
                rows = np.flatnonzero(kinds.ravel() == kind)
                excess, total = (x[..., draws] for x in self._inverse(present))
                some = np.array([z[at].T[rows] for at in present])
                pulls = np.einsum("abd,brd->ard", np.ascontiguousarray(excess), some)
                total = total + np.einsum("ard,ard->rd", pulls, some)
                found.T[rows] = -0.5 * total * weights[present[0], rows, None]
        return found

    def _inverse(self, present: Ints) -> tuple[Floats, Floats]:
        """P - I, with the draws last, and -log det P."""
        names = tuple(self._correlated[at] for at in present)
        if (found := self.inverses.get(names)) is None:
            own = residual_correlations(self.draws, self._correlated, self.stride)[self.chosen]
            own = own[:, present[:, None], present]
            excess = np.linalg.inv(own) - np.eye(present.size)
            found = excess.transpose(1, 2, 0).copy(), np.linalg.slogdet(own).logabsdet
            if sum(x.size for x, _ in list(self.inverses.values())) < _KEPT_VALUES:
                self.inverses[names] = found
        return found


def _sources(own: Ints, positions: Ints) -> tuple[Ints, Bools]:
    """For each position, its place among a response's own, and whether it has one at all."""
    places = np.searchsorted(own, positions).clip(max=own.size - 1)
    return places, own[places] == positions


def _in_rows(own: RegressionPredictive, positions: Ints) -> RegressionPredictive:
    """A neighbour stands in, with no weight, for each row that lacks the response."""
    places, has = _sources(own.positions, positions)
    taken = own.take(places)
    rows = taken.observations._replace(weights=taken.observations.weights * has)
    new = None if taken.new_group is None else taken.new_group & has
    return replace(taken, observations=rows, positions=positions, new_group=new)
