"""A fit's chains, summarised as R's coda does it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poolwise.diagnostics import coda
from poolwise.model.draws import Draws
from poolwise.posterior.estimates import reported
from poolwise.runtime.errors import InputError, fraction, whole_number

_PERCENTS = (2.5, 25, 50, 75, 97.5)


@dataclass(frozen=True, repr=False, eq=False)
class Coda:
    """Each table has a row for each parameter."""

    statistics: pd.DataFrame  # mean, sd, naive_se, time_series_se
    quantiles: pd.DataFrame
    highest_density: pd.DataFrame  # lower, upper
    gelman_rubin: pd.DataFrame  # factor, upper
    multivariate_factor: float
    autocorrelations: pd.DataFrame  # a column for each lag, averaged over chains
    level: float

    def __repr__(self) -> str:
        tables = {
            "Means and their standard errors": self.statistics,
            "Quantiles": self.quantiles,
            f"{100 * self.level:g}% highest-density intervals": self.highest_density,
            "Autocorrelations, by lag": self.autocorrelations,
            "Gelman-Rubin factors": self.gelman_rubin,
        }
        parts = [
            f"{title}\n{table.to_string(float_format='{:.5g}'.format, index_names=False)}"
            for title, table in tables.items()
        ]
        return "\n\n".join([*parts, f"Multivariate factor: {self.multivariate_factor:.5g}"])


def coda_summary(draws: Draws, level: float, lags: Sequence[int]) -> Coda:
    """Every draw counts: warm-up has already been discarded."""
    level, shown = fraction("level", level), reported(draws)
    values, index = draws.values[..., shown], pd.Index(draws.names, name="parameter")[shown]
    if values.shape[1] < 2:
        raise InputError("These diagnostics need at least two draws in each chain.")
    lags = [whole_number("A lag", lag, 0) for lag in lags]
    lags = [lag for lag in lags if lag < values.shape[1]]
    pooled = values.reshape(-1, len(shown))
    sd = pooled.std(axis=0, ddof=1)

    def table(columns: Sequence[str | int], rows: object) -> pd.DataFrame:
        return pd.DataFrame(np.asarray(rows).T, index=index, columns=list(columns))

    return Coda(
        statistics=table(
            ["mean", "sd", "naive_se", "time_series_se"],
            [pooled.mean(axis=0), sd, sd / np.sqrt(len(pooled)), coda.time_series_error(values)],
        ),
        quantiles=table([f"{at}%" for at in _PERCENTS], np.percentile(pooled, _PERCENTS, axis=0)),
        highest_density=table(["lower", "upper"], coda.highest_density_interval(values, level)),
        gelman_rubin=table(["factor", "upper"], coda.gelman_rubin(values, level)),
        multivariate_factor=coda.multivariate_factor(values),
        autocorrelations=table(
            lags, coda.autocorrelations(values, max(lags, default=0)).mean(axis=0)[lags]
        ),
        level=level,
    )
