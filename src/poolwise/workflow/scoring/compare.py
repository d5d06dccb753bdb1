"""Ranking fits of the same rows by how well they predict them."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd

from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section, as_html, as_text
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.posterior.printing import rounded
from poolwise.runtime.arrays import Ints
from poolwise.runtime.errors import FitWarning, InputError
from poolwise.workflow.results import check_fit, convergence_caveat
from poolwise.workflow.scoring.loo import Loo, quiet_loo, scored_rows, sum_error

_NEGLIGIBLE = 4  # below this difference in elpd, its standard error is itself unreliable
_COLUMNS = ["elpd", "se", "difference", "difference_se", "p_loo", "unreliable"]


class Comparison(pd.DataFrame):
    """A DataFrame that prints with its meaning, which is also in `attrs["notes"]`."""

    def sections(self) -> list[Section]:
        """Its table and sentences."""
        rows = [
            [
                str(name),
                *(rounded(row[key], min(row["se"], 9)) for key in _COLUMNS[:2]),
                *(rounded(row[key], min(row["difference_se"], 9)) for key in _COLUMNS[2:4]),
                f"{row['p_loo']:.1f}",
                f"{row['unreliable']:,}",
            ]
            for name, row in self.to_dict("index").items()
        ]
        return [Section("Leave-one-out comparison", rows, ["", *_COLUMNS], self.attrs["notes"])]

    def _is_intact(self) -> bool:
        return list(self.columns) == _COLUMNS and "notes" in self.attrs

    def __repr__(self) -> str:
        return as_text(self.sections()) if self._is_intact() else repr(pd.DataFrame(self))

    def _repr_html_(self) -> str:
        return as_html(self.sections()) if self._is_intact() else self.to_html()


def compare(fits: Mapping[str, Fit], *, threads: int | None = None) -> Comparison:
    """Rank fits by PSIS-LOO: a row for each name, best first.

    `difference` is a fit's elpd less the best one's, and `unreliable` counts its rows with too
    high a Pareto k.

    Raises:
        InputError: If the fits were not made on the same rows and response.
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError("Give two or more fits by name: pw.compare({'a': fit1, 'b': fit2}).")
    rows = {name: scored_rows(check_fit(fit, repr(name)), threads) for name, fit in fits.items()}
    first = next(iter(fits))
    orders = {name: _alignment(rows[first].index, own.index) for name, own in rows.items()}
    for name in fits:
        problem = _mismatch(fits[first], fits[name], rows[first], rows[name], orders[name])
        if problem:
            raise InputError(f"{first!r} and {name!r} cannot be compared: {problem}")
    counted = rows[first].observations.weights > 0
    del rows
    scores = {name: quiet_loo(fit, threads) for name, fit in fits.items()}
    names = sorted(scores, key=lambda name: -scores[name].elpd)
    each = {name: scores[name].pointwise["elpd"].to_numpy()[orders[name]] for name in names}
    cells = []
    for name in names:
        own, gaps = scores[name], (each[name] - each[names[0]])[counted]
        cells.append([own.elpd, own.se, gaps.sum(), sum_error(gaps), own.p_loo, own.unreliable])
    table = Comparison(cells, index=pd.Index(names, name="model"), columns=_COLUMNS)
    problems = [text for name in names for text in _problems(name, fits[name], scores[name])]
    scope = dict.fromkeys(text for name in names for text in scores[name].scope)
    table.attrs["notes"] = [*_ranking(table), *scope, *problems]
    if problems:
        warnings.warn(" ".join(problems), FitWarning, stacklevel=2)
    return table


def _alignment(wanted: pd.Index, given: pd.Index) -> Ints:
    """Where each wanted row is, if the given ones are the same in another order."""
    if len(wanted) == len(given) and wanted.is_unique and given.is_unique:
        places = given.get_indexer(wanted)
        if (places >= 0).all():
            return places
    return np.arange(len(given))


def _mismatch(
    one: Fit, other: Fit, rows: RegressionPredictive, others: RegressionPredictive, order: Ints
) -> str | None:
    remedy = "Drop the rows in which any of the models' columns is missing, and fit each again."
    if rows.positions.size != order.size:
        return f"they were fitted to {rows.positions.size:,} and {order.size:,} rows. {remedy}"
    same_table = one.predictor.describe().dropped == other.predictor.describe().dropped > 0
    if same_table and not rows.index.equals(others.index[order]):
        return f"they were fitted to different rows. {remedy}"
    first, second = rows.observations, others.observations.take(order)
    if not np.allclose(first.y, second.y, rtol=1e-12, atol=0):
        return (
            "their responses differ, so they score different rows, or the same rows on different "
            "scales. Fit each to the same rows and response. In place of log(y) ~, use y ~ with "
            "family='lognormal'."
        )
    if rows.discrete != others.discrete:
        return (
            f"of the {rows.family.name} and {others.family.name} families, one gives probabilities "
            "and the other densities. Compare their errors with pw.cross_validate."
        )
    for field in ("weights", "censoring"):
        if not np.array_equal(getattr(first, field), getattr(second, field)):
            return f"their rows differ in {field}. Give both the same left-hand side."
    return None


def _ranking(table: pd.DataFrame) -> list[str]:
    best, rest = table.index[0], table.iloc[1:]
    clear = -rest["difference"] > np.maximum(2 * rest["difference_se"], _NEGLIGIBLE)
    sentences = [
        f"{best!r} predicts left-out rows clearly better than {name!r}."
        if worse
        else f"The data cannot tell whether {best!r} or {name!r} predicts better."
        for name, worse in clear.items()
    ]
    rule = (
        f"A higher elpd is better. A difference is clear when it is more than {_NEGLIGIBLE}, and "
        "more than twice its standard error."
    )
    return [*sentences, rule]


def _problems(name: str, fit: Fit, score: Loo) -> list[str]:
    problems = convergence_caveat(fit, repr(name))
    if score.unreliable:
        problems.append(
            f"In {name!r}, Pareto k is above {score.k_limit:.2f} in {score.unreliable:,} of "
            f"{len(score.pointwise):,} rows, so its elpd may be too high. pw.loo names the rows, "
            "and pw.cross_validate refits."
        )
    return problems
