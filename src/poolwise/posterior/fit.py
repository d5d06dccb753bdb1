"""A fitted model: its draws, its verdict, and everything that is asked of them."""

import os
from typing import TYPE_CHECKING, Any

import pandas as pd

from poolwise.posterior import page, printing
from poolwise.posterior.prediction import tables
from poolwise.posterior.prediction.predictive import Predictive, Request
from poolwise.posterior.record import FitRecord
from poolwise.posterior.storage import arviz, saving
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import fraction, one_of

if TYPE_CHECKING:
    import xarray

_KINDS = ("mean", "outcome")
_MOST_VALUES_UNASKED = 25_000_000  # rows times draws: 200 MB


class Fit(FitRecord):
    """A posterior, and what it takes to read it and to predict from it."""

    def predictive(self, data: Any = None, *, seed: int | None = None, **asked: Any) -> Predictive:
        """Draws for a table's rows, a span at a time. The options are the fields of `Request`."""
        request = Request(seed=self.seed if seed is None else seed, **asked)
        rows = self.own_rows(replaceable=True) if data is None else data
        return self.model.predictive(self.posterior, rows, request)

    def predict(
        self,
        new_data: Any = None,
        *,
        kind: str = "mean",
        groups: str = "fitted",
        level: float = 0.95,
        seed: int | None = None,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """The mean, median and central interval of a prediction for each row.

        kind: "mean" for the expected response (a binomial's probability per trial; an ordinal's
            probability per category), or "outcome" for a new observation, noise included.
        groups: "fitted" for each row's own group, "new" for one not yet seen, "typical" for one
            with no deviation, or "average" for the mean over all groups.
        """
        outcomes, level = one_of("kind", kind, _KINDS) == "outcome", fraction("level", level)
        rows = self.predictive(
            new_data, groups=groups, outcomes=outcomes, seed=seed, threads=threads
        )
        return tables.prediction_table(rows, kind, level)

    def predict_draws(
        self,
        new_data: Any = None,
        *,
        kind: str = "mean",
        groups: str = "fitted",
        draws: int | None = None,
        seed: int | None = None,
    ) -> Floats:
        """The joint draws of a prediction, (draw, row); no more than `draws`, if that is given."""
        outcomes = one_of("kind", kind, _KINDS) == "outcome"
        rows = self.predictive(new_data, groups=groups, outcomes=outcomes, seed=seed, draws=draws)
        return tables.prediction_draws(rows, kind)

    def to_arviz(
        self, *, log_likelihood: bool | None = None, posterior_predictive: bool | None = None
    ) -> "xarray.DataTree":
        """The fit as ArviZ reads it. A formula's has both groups by default, unless large."""
        size = self.model.positions.size * self.posterior.values[..., 0].size
        by_default = bool(self.regressions) and 0 < size <= _MOST_VALUES_UNASKED

        def rows(asked: bool | None) -> Predictive | None:
            wanted = by_default if asked is None else asked
            return self.predictive(self.own_rows(), response=True) if wanted else None

        return arviz.to_arviz(self, rows(posterior_predictive), rows(log_likelihood))

    def save(self, path: str | os.PathLike[str], *, data: bool = True) -> saving.Saved:
        """Write one NetCDF file, with the fitted rows or without. The result says what it holds."""
        return saving.save(self, path, data=data)

    def to_json(self, *, level: float = 0.95) -> dict[str, Any]:
        """What a printed fit says, as a dict that is valid JSON."""
        return printing.fit_json(self, level)

    def __repr__(self) -> str:
        return page.as_text(printing.fit_sections(self))

    def _repr_html_(self) -> str:
        return page.as_html(printing.fit_sections(self))
