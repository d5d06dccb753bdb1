"""A fitted model: its draws, its verdict, and everything that is asked of them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from poolwise.diagnostics.convergence import diagnose
from poolwise.model.assignment import Assigned
from poolwise.model.draws import Draws, Verdict
from poolwise.model.family import Family
from poolwise.posterior import estimates, page, printing
from poolwise.posterior.coda import Coda, coda_summary
from poolwise.posterior.fitted_model import FittedModel
from poolwise.posterior.prediction import tables
from poolwise.posterior.prediction.predictive import Predictive, Request
from poolwise.posterior.regression import Regression
from poolwise.posterior.settings import Settings
from poolwise.posterior.storage import arviz
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, fraction, one_of

if TYPE_CHECKING:
    import xarray

    from poolwise.posterior.storage.saving import Saved

_KINDS = ("mean", "outcome")
_MOST_SCORES_UNASKED = 25_000_000  # rows times draws: 200 MB


class Fit:
    """A posterior, and what it takes to read it and to predict from it."""

    def __init__(
        self,
        *,
        draws: Draws,
        verdict: Verdict,
        model: FittedModel,
        priors: Mapping[str, Assigned],
        settings: Settings,
    ) -> None:
        if settings.method == "abc" and draws.convergence is None:
            found = estimates.particle_convergence(draws, verdict.facts)
            draws = replace(draws, convergence=found)
        self.posterior = draws
        self.verdict = verdict
        self.model = model
        self.priors = dict(priors)
        self.settings = settings

    @property
    def converged(self) -> bool:
        """Whether the draws can be trusted. `verdict` says why."""
        return bool(self.verdict.converged)

    @property
    def imputations(self) -> int:
        """How many fits `combine` pooled into this one; 0 for a single fit."""
        return int(self.verdict.facts.get("imputations", 0))

    @property
    def seed(self) -> int:
        """Fitting again with it gives the same draws."""
        return self.settings.seed

    @property
    def formula(self) -> str | None:
        """As it was written; None for a simulator."""
        return self.settings.formula

    @property
    def family(self) -> Family | None:
        """The response's distribution and link; None for a simulator."""
        return self.regression().encoding.family if self.regressions else None

    @property
    def regressions(self) -> Mapping[str, Regression]:
        """One for each response, by its name. A simulator has none."""
        model = self.model
        return {model.response: model} if isinstance(model, Regression) else {}

    def regression(self, response: str | None = None) -> Regression:
        """That of the named response, or of the only one. Refuses a simulator."""
        if not (known := self.regressions):
            raise InputError(
                "This needs a fit of a formula. For a simulator, use fit.predict_draws."
            )
        if response is None and len(known) == 1:
            return next(iter(known.values()))
        return known[one_of("response", response, list(known))]

    @property
    def groups(self) -> dict[str, int]:
        """The number of levels of each grouping factor."""
        return {term.factor: len(term.levels) for term in self.posterior.groups}

    @property
    def data(self) -> pd.DataFrame:
        """A copy of the rows and columns that were fitted."""
        return self.own_rows().copy()

    def own_rows(self, *, replaceable: bool = False) -> pd.DataFrame:
        """`data` without the copy. `replaceable` says that the caller takes a table instead."""
        if self.model.data is None:
            remedy = "Pass a table, or use" if replaceable else "This needs them: use"
            raise InputError(
                f"This fit was saved with data=False, so it has none of its rows. {remedy} a fit "
                "that was saved with its data."
            )
        return self.model.data

    def prepared(self, data: Any = None) -> pd.DataFrame:
        """The predictors after the formula's transforms, for the fitted rows or for `data`."""
        if not self.regressions:
            raise InputError("A simulator takes its columns as they are, so none are prepared.")
        rows = self.own_rows(replaceable=True) if data is None else data
        return self.regression().encoding.prepared(rows)

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """Estimates, central intervals and diagnostics of the population-level parameters."""
        if self.posterior.convergence is None:
            self.posterior = replace(self.posterior, convergence=diagnose(self.posterior.values))
        return estimates.summary_table(self.posterior, level)

    def draws(self, name: str) -> Floats:
        """(chain, draw) for any parameter: "week", "sd(week|woman)", "week|woman[12]"."""
        if self.totals is not None and name in self.totals.names:
            return estimates.parameter_draws(self.totals, name)
        return estimates.parameter_draws(self.posterior, name)

    def group_effects(self, factor: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """A row for each level and effect, as a deviation and, if it has one, as a total."""
        encodings = [own.encoding for own in self.regressions.values()]
        return estimates.group_table(self.posterior, encodings, factor, level)

    @cached_property
    def totals(self) -> Draws | None:
        """The draws behind `total_covariance`, if the model has one."""
        return self.regression().totals(self.posterior) if self.regressions else None

    def total_covariance(self, *, level: float = 0.95) -> pd.DataFrame:
        """The sds and correlations of a group's rows, where sigma alone is not identified."""
        if self.totals is None:
            raise InputError(
                "A total covariance needs a family with sigma, and a correlated term with at most "
                "one row for each group and effect, such as (0 + C(week) | patient)."
            )
        return estimates.summary_table(self.totals, level)

    def coda(self, *, level: float = 0.95, lags: Sequence[int] = (0, 1, 5, 10, 50)) -> Coda:
        """Standard errors, quantiles, Gelman-Rubin factors and more, as R's coda gives them."""
        return coda_summary(self.posterior, level, lags)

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

    def to_arviz(self, *, log_likelihood: bool | None = None) -> "xarray.DataTree":
        """The fit as ArviZ reads it. By default it has the log-likelihood, unless that is large."""
        if log_likelihood is None:
            size = self.model.positions.size * self.posterior.values[..., 0].size
            log_likelihood = bool(self.regressions) and 0 < size <= _MOST_SCORES_UNASKED
        scored = self.predictive(self.own_rows(), response=True) if log_likelihood else None
        return arviz.to_arviz(self.posterior, self.model, scored)

    def save(self, path: str | os.PathLike[str], *, data: bool = True) -> "Saved":
        """Write one NetCDF file, with the fitted rows or without. The result says what it holds."""
        from poolwise.posterior.storage.saving import save

        return save(self, path, data=data)

    def to_json(self, *, level: float = 0.95) -> dict[str, Any]:
        """What a printed fit says, as a dict that is valid JSON."""
        return printing.fit_json(self, level)

    def __repr__(self) -> str:
        return page.as_text(printing.fit_sections(self))

    def _repr_html_(self) -> str:
        return page.as_html(printing.fit_sections(self))
