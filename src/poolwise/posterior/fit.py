"""A fitted model: its draws, its verdict, and everything that is asked of them."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

import poolwise
from poolwise.posterior import page, printing
from poolwise.posterior.fitted_model import FittedModel
from poolwise.posterior.prediction import tables
from poolwise.posterior.prediction.predictive import Predictive, Request
from poolwise.posterior.record import FitRecord
from poolwise.posterior.storage import arviz, saving
from poolwise.posterior.updating import updated_arguments
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, fraction, one_of
from poolwise.runtime.threads import one_blas_thread

if TYPE_CHECKING:
    import xarray

_KINDS = ("mean", "outcome")
_MOST_VALUES_UNASKED = 25_000_000  # rows times draws: 200 MB


def _wants_outcomes(kind: str, parameter: str | None) -> bool:
    outcomes = one_of("kind", kind, _KINDS) == "outcome"
    if outcomes and parameter is not None:
        raise InputError(f"{parameter} is never observed, so it has no outcomes. Leave out kind.")
    return outcomes


class Fit(FitRecord):
    """A posterior, and what it takes to read it and to predict from it."""

    def predictive(
        self,
        data: Any = None,
        *,
        response: str | bool | None = None,
        observed: bool = False,
        parameter: str | None = None,
        seed: int | None = None,
        **asked: Any,
    ) -> Predictive:
        """Draws for a table's rows, a span at a time. Further options are fields of `Request`.

        With `observed` the response is read too, for `log_likelihood`. So it is for response=True.
        """
        if isinstance(response, bool):
            response, observed = None, observed or bool(response)
        is_formula = self.regressions or parameter is not None
        model = self.regression(response) if is_formula or response else self.model
        request = Request(
            seed=self.seed if seed is None else seed,
            response=observed,
            parameter=parameter and self.regression(response).encoding.parameter_name(parameter),
            **asked,
        )
        rows = self.rows_for(response) if data is None else data
        return model.predictive(self.posterior, rows, request)

    def predict(
        self,
        new_data: Any = None,
        *,
        response: str | None = None,
        parameter: str | None = None,
        kind: str = "mean",
        groups: str = "fitted",
        level: float = 0.95,
        seed: int | None = None,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """The mean, median and central interval of a prediction for each row.

        response: Which, if the fit has several.
        parameter: One of the family's, such as "sigma", to predict in place of the response.
        kind: "mean" for the expected response (a binomial's probability per trial; the
            probability of each category), or "outcome" for a new observation, noise included.
        groups: "fitted" for each row's own group, "new" for one not yet seen, "typical" for one
            with no deviation, or "average" for the mean over all groups.
        """
        outcomes, level = _wants_outcomes(kind, parameter), fraction("level", level)
        asked: Any = {"response": response, "parameter": parameter, "groups": groups, "seed": seed}
        with one_blas_thread():
            rows = self.predictive(new_data, outcomes=outcomes, threads=threads, **asked)
            return tables.prediction_table(rows, kind, level)

    def predict_draws(
        self,
        new_data: Any = None,
        *,
        response: str | None = None,
        parameter: str | None = None,
        kind: str = "mean",
        groups: str = "fitted",
        draws: int | None = None,
        seed: int | None = None,
    ) -> Floats:
        """The joint draws of a prediction, (draw, row); no more than `draws`, if that is given."""
        outcomes = _wants_outcomes(kind, parameter)
        asked: Any = {"response": response, "parameter": parameter, "groups": groups, "seed": seed}
        rows = self.predictive(new_data, outcomes=outcomes, draws=draws, **asked)
        return tables.prediction_draws(rows, kind)

    def update(self, formula: Any = None, data: Any = None, **options: Any) -> "Fit":
        """Fit again, with the same settings but for those given. They are `pw.fit`'s.

        As in R, a dot in the formula stands for what was there: ". ~ . + age".
        """
        # The one call upward: both engines make fits, so a fit cannot import what runs them.
        return poolwise.fit(**updated_arguments(self, formula, data, options))

    def to_arviz(
        self, *, log_likelihood: bool | None = None, posterior_predictive: bool | None = None
    ) -> "xarray.DataTree":
        """The fit as ArviZ reads it. A formula's has both groups by default, unless large."""
        size = self.model.positions.size * self.posterior.values[..., 0].size
        by_default = bool(self.regressions) and 0 < size <= _MOST_VALUES_UNASKED

        def rows(asked: bool | None) -> dict[str, Predictive]:
            if not (by_default if asked is None else asked):
                return {}
            request = Request(seed=self.seed, response=True)
            each: Mapping[str, FittedModel] = self.regressions or {self.model.response: self.model}
            return {
                x: own.predictive(self.posterior, self.own_rows(), request)
                for x, own in each.items()
            }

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
