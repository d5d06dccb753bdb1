"""The expected response along a predictor, with complete, no and partial pooling."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolwise.display import marks
from poolwise.display.regression_lines import STEPS, RegressionLine
from poolwise.display.rows import PlottedRows, with_rows
from poolwise.display.variables import AxisColumn
from poolwise.model.family import Values, at_draws
from poolwise.model.response import scalar_values
from poolwise.runtime.arrays import Floats, Ints
from poolwise.workflow.answers.grid import MOST_CELLS, mean_columns
from poolwise.workflow.answers.questions import means
from poolwise.workflow.pooling import Pooling

MOST_GROUPS = 300
_USUAL_CELLS = 3_000  # groups times places
_MOST_AVERAGED = 50_000  # rows


@dataclass(frozen=True)
class PoolingLines:
    """Each line is averaged over its own rows. An ordinal model's is its linear predictor."""

    result: Pooling
    rows: PlottedRows
    x: AxisColumn

    @cached_property
    def line(self) -> RegressionLine:
        """The partial fit's, for the whole population."""
        rows, x, level = self.rows, self.x, self.result.level
        return RegressionLine(
            rows=rows, x=x, held={}, level=level, population=rows, axis=x, options={}
        )

    @cached_property
    def codes(self) -> Ints:
        """Each row's group."""
        return self.rows.groups(self.result.by).codes

    @cached_property
    def places(self) -> Floats:
        """Fewer for many groups."""
        count = min(len(self.result.unpooled.groups), MOST_GROUPS)
        return self.line.places("mean", min(STEPS, _USUAL_CELLS // count))

    @cached_property
    def shown(self) -> Ints:
        """The groups that get a line."""
        most = min(MOST_GROUPS, MOST_CELLS // self.places.size)
        observed = np.unique(self.codes[self.rows.weights > 0])
        return observed[marks.some(observed.size, most)]

    def heights(self, way: str) -> Floats:
        """(shown group, place), or one line for the pooled fit."""
        if way == "pooled":
            own = marks.some(self.codes.size, _MOST_AVERAGED)
            return self._from_estimates(way, own, np.zeros_like(own))
        own = np.flatnonzero(np.isin(self.codes, self.shown))
        encoding = self.rows.fit.regression().encoding
        if way == "unpooled" or encoding.family.probabilities:
            return self._from_estimates(way, own, self.shown.searchsorted(self.codes[own]))
        at = {self.result.by: self.result.unpooled.groups.index[self.shown].tolist()}
        if self.x.name in mean_columns(encoding):
            at[self.x.name] = self.line.values(self.places)
        table = means(with_rows(self.rows.fit, own), at=at).table
        return table["mean"].to_numpy().reshape(self.shown.size, -1)

    def _from_estimates(self, way: str, own: Ints, lines: Ints) -> Floats:
        """`lines` says which line each of the `own` rows belongs to."""
        encoding, rows = self.rows.fit.regression().encoding, self.rows.take(own)
        family, plan, codes = encoding.family, encoding.mean_plan("typical"), self.codes[own]
        estimates = self.result.estimates(way).to_numpy()[codes]
        parameters, weights, heights = at_draws(self._parameters(way), codes), rows.weights, []
        for value in self.line.values(self.places):
            moved = rows.frame.assign(**{self.x.name: value})
            design = encoding.encode(moved, groups=False, plan=plan)
            mean = np.vecdot(estimates, design.fixed.T) + design.offset
            mean[~design.estimable().usable & (weights > 0)] = np.nan
            with np.errstate(all="ignore"):
                if not family.probabilities:
                    mean = family.mean(mean[:, None], parameters, design.rows)[:, 0]
                heights.append(np.bincount(lines, weights * mean) / np.bincount(lines, weights))
        return np.array(heights).T

    def _parameters(self, way: str) -> Values:
        """(group, 1): the family's. Where a fit has none of its own, the partial fit's."""
        fit, pooled, groups = self.rows.fit, self.result.pooled, self.result.unpooled.groups
        if way == "pooled":
            groups = groups[[]].assign(**{"sigma": pooled.sigma, **pooled.parameters})

        def columns(names: Sequence[str]) -> Floats:
            own = groups.reindex(columns=list(names)).to_numpy(np.float64)
            return np.where(np.isnan(own), np.median(fit.posterior.columns(names), axis=0), own)

        return scalar_values(fit.regression().arguments, columns)
