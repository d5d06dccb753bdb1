"""The autocorrelated residuals of some rows, in units of sigma. Results are (draw, row)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
import pandas as pd

from poolwise.data.columns import matching_columns
from poolwise.data.levels import match_levels
from poolwise.formula import Encoding
from poolwise.formula.evaluation.moments import Timed
from poolwise.formula.syntax.time_terms import series_parts
from poolwise.model.series import Moments
from poolwise.model.special import LOG_ROOT_TWO_PI
from poolwise.posterior.prediction.bridges import Autoregression, Noise, Values
from poolwise.runtime.arrays import Floats, Ints


@dataclass(frozen=True)
class SerialResiduals:
    """A new time follows on from the fitted rows of its series. Fitted times make a replicate."""

    ar: Floats
    distinct: Moments
    places: Ints  # each row's, among those
    ahead: Autoregression
    between: Autoregression  # every moment, fitted or not, given the fitted ones beside it

    @classmethod
    def of(
        cls, rows: Timed, fitted: Timed, values: Callable[[], Values], ar: Floats, noise: Noise
    ) -> Self:
        """`values()` gives the fitted rows' residuals, and is called only if they are needed."""
        series = match_levels(rows.series, fitted.series.levels)
        new, places = Timed(series, rows.times).moments.distinct()
        known, one, read = fitted.moments, np.ones(ar.size), cache(values)
        apart = Moments(new.series + len(series.levels) * known.has(new), new.times)
        ahead, between = (
            Autoregression(known, lambda at: read()(at), own, ar, one, noise)
            for own in (apart, new)
        )
        return cls(ar, new, places, ahead, between)

    @property
    def moments(self) -> Moments:
        """Each row's."""
        return self.distinct.take(self.places)

    def take(self, rows: Ints) -> Self:
        """Some of the rows."""
        return replace(self, places=self.places[rows])

    def mean(self, span: slice) -> Floats:
        """That of `draw`."""
        return self.ahead.given(self.places[span])[0].T

    def marginal(self, span: slice, normals: Floats) -> Floats:
        """Right for each row by itself, from one standard normal for each draw."""
        mean, variance = self.ahead.given(self.places[span])
        return np.asarray(mean + np.sqrt(variance) * normals).T

    def draw(self, span: slice) -> Floats:
        """Jointly, also over separate spans."""
        return self.ahead.draw(self.places[span]).T

    def log_density(self, residuals: Floats, span: slice, draws: Ints | slice) -> Floats:
        """Of each row's, given the fitted ones at other times."""
        mean, variance = (own.T[draws] for own in self.between.given(self.places[span]))
        return np.asarray(
            -((residuals - mean) ** 2 / variance + np.log(variance)) / 2 - LOG_ROOT_TWO_PI
        )


def in_one_series(frame: pd.DataFrame, encoding: Encoding) -> pd.DataFrame:
    """Rows that do not say which series they are in are all in the same one."""
    parts = (part for call in encoding.plan.in_time for part in series_parts(call))
    names = {name for part in parts for name in part.columns}.difference(encoding.predictors)
    absent = [name for name in names if not matching_columns(frame.columns.tolist(), name)]
    return frame.assign(**dict.fromkeys(absent, "new")) if absent else frame
