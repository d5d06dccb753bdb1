"""What a fit holds, and its estimates: all that printing and saving need."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from poolwise.diagnostics.convergence import diagnose
from poolwise.model.draws import Draws, Verdict
from poolwise.model.family import Family
from poolwise.model.frames import Assigned
from poolwise.posterior import estimates
from poolwise.posterior.coda import Coda, coda_summary
from poolwise.posterior.fitted_model import FittedModel
from poolwise.posterior.multivariate import Multivariate
from poolwise.posterior.regression import Regression
from poolwise.posterior.settings import Settings
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, one_of


class FitRecord:
    """Draws, with their model, priors, settings and verdict. `Fit` adds what is done with them."""

    def __init__(
        self,
        *,
        draws: Draws,
        verdict: Verdict,
        model: FittedModel,
        priors: Mapping[str, Assigned],
        settings: Settings,
        tables: Mapping[str, pd.DataFrame | str] | None = None,
    ) -> None:
        if settings.method == "abc" and draws.convergence is None:
            found = estimates.particle_convergence(draws, verdict.facts)
            draws = replace(draws, convergence=found)
        self.posterior = draws
        self.verdict = verdict
        self.model = model
        self.priors = dict(priors)
        self.settings = settings
        self.tables = dict(tables or {})  # side tables: frames, or text such as a tree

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
        """The response's distribution and link; None for a simulator. Refuses several."""
        return self.regression().encoding.family if self.regressions else None

    @property
    def regressions(self) -> Mapping[str, Regression]:
        """One for each response, by its name. A simulator has none."""
        model = self.model
        if isinstance(model, Multivariate):
            return model.regressions
        return {model.response: model} if isinstance(model, Regression) else {}

    def regression(self, response: str | None = None) -> Regression:
        """That of the named response, or of the only one. Refuses a simulator."""
        if not (known := self.regressions):
            raise InputError(
                "This needs a fit of a formula. For a simulator, use fit.predict_draws."
            )
        if response is None:
            if isinstance(self.model, Multivariate):
                self.model.refuse()
            return next(iter(known.values()))
        return known[one_of("response", response, list(known))]

    @property
    def groups(self) -> dict[str, int]:
        """The number of levels of each grouping factor."""
        return {term.factor: len(term.levels) for term in self.posterior.groups if not term.process}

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

    def rows_for(self, response: str | None) -> pd.DataFrame:
        """All the fit's rows, less the factors' values that only other responses were fitted to."""
        rows = self.own_rows(replaceable=True)
        if len(self.regressions) > 1:
            own = self.regression(response)
            for name, column in own.encoding.predictors.items():
                if column.kind == "factor" and own.data is not None:
                    rows = rows.copy(deep=False)
                    rows[name] = rows[name].where(rows[name].isin(own.data[name]))
        return rows

    def prepared(self, data: Any = None, *, response: str | None = None) -> pd.DataFrame:
        """The predictors after the formula's transforms, for the fitted rows or for `data`."""
        if not self.regressions:
            raise InputError("A simulator takes its columns as they are, so none are prepared.")
        rows = self.rows_for(response) if data is None else data
        return self.regression(response).encoding.prepared(rows)

    def summary(
        self, *, level: float = 0.95, interval: str = "central", rope: estimates.Rope = None
    ) -> pd.DataFrame:
        """Estimates, intervals and diagnostics of the population-level parameters.

        interval: "central", or "hdi" for the shortest one.
        rope: a region of practical equivalence, such as (-0.1, 0.1), whose probability is added.
        """
        if self.posterior.convergence is None:
            self.posterior = replace(self.posterior, convergence=diagnose(self.posterior.values))
        return estimates.summary_table(self.posterior, level, interval, rope)

    def draws(self, name: str) -> Floats:
        """(chain, draw) for any parameter: "week", "sd(week|woman)", "week|woman[12]".

        A whole term, "week|woman", gives (chain, draw, level), in the order of `group_effects`.
        """
        if self.total_covariance_draws is not None and name in self.total_covariance_draws.names:
            return estimates.parameter_draws(self.total_covariance_draws, name)
        return estimates.parameter_draws(self.posterior, name)

    def draws_frame(self, *, effects: bool = False) -> pd.DataFrame:
        """A row for each draw: chain, draw and the parameters; on request, the group effects."""
        return estimates.draws_frame(self.posterior, effects)

    def ranks(self, factor: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """Each group's rank by each of its effects, with an interval. The highest is 1."""
        return estimates.rank_table(self.posterior, factor, level)

    def group_effects(self, factor: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """A row for each level and effect, as a deviation and, if it has one, as a total."""
        encodings = [own.encoding for own in self.regressions.values()]
        return estimates.group_table(self.posterior, encodings, factor, level)

    @cached_property
    def total_covariance_draws(self) -> Draws | None:
        """The draws behind `total_covariance`, if the model has one."""
        model = self.model
        return (
            model.total_covariance_draws(self.posterior) if isinstance(model, Regression) else None
        )

    def total_covariance(self, *, level: float = 0.95) -> pd.DataFrame:
        """The sds and correlations of a group's rows, where sigma alone is not identified."""
        if self.total_covariance_draws is None:
            raise InputError(
                "A total covariance needs a family with sigma, and a correlated term with at most "
                "one row for each group and effect, such as (0 + C(week) | patient)."
            )
        return estimates.summary_table(self.total_covariance_draws, level)

    def coda(self, *, level: float = 0.95, lags: Sequence[int] = (0, 1, 5, 10, 50)) -> Coda:
        """Standard errors, quantiles, Gelman-Rubin factors and more, as R's coda gives them."""
        return coda_summary(self.posterior, level, lags)
