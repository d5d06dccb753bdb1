"""Whether data simulated from a model look like the data that it was fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from poolwise.model.draws import Draws
from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section
from poolwise.posterior.prediction.predictive import Predictive, Request
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.posterior.printing import plain
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, whole_number
from poolwise.runtime.seeds import Purpose, choose_seed, stream
from poolwise.runtime.threads import one_blas_thread
from poolwise.workflow.checks import discrepancies
from poolwise.workflow.checks.advice import Advice
from poolwise.workflow.checks.bins import (
    PREDICTED,
    Bins,
    Grouping,
    default_bins,
    finest_grouping,
    named_bins,
)
from poolwise.workflow.checks.categories import by_category
from poolwise.workflow.checks.discrepancies import Discrepancy
from poolwise.workflow.checks.replicates import Replicator, Sums, tallies
from poolwise.workflow.checks.sequence import in_sequence
from poolwise.workflow.checks.units import CheckedRows, units_of
from poolwise.workflow.priors.draws import prior_draws
from poolwise.workflow.refit import model_of, suited_to_priors
from poolwise.workflow.results import (
    Printed,
    check_fit,
    convergence_caveat,
    draws_of_own_rows,
    one_response,
)

_FALSE_ALARMS = 0.05  # shared between a check's statistics
_FEWEST_DRAWS, _MOST_DRAWS, _USUAL_VALUES = 400, 1_000, 20_000_000
_MOST_KEPT, _KEPT_VALUES = 50, 5_000_000
_FOR_SIMULATORS = "Check the data, or let the simulator's output vary in that way."


@dataclass(frozen=True, repr=False, eq=False)
class PredictiveCheck(Printed):
    """The fitted rows beside replicates of them, in the same groups."""

    prior: bool  # the replicates come from the priors alone
    # (row,), as in `Fit.data`, with a row repeated as often as a whole weight says.
    observed: Floats  # Categories count from 1.
    replicated: Floats  # (replicate, row): up to 50 of those that were made
    weights: Floats  # (row,): 1, unless the fit's weights are fractional
    # By name: observed; replicated, lower and upper (the replicates' median and 95% range);
    # p_above (the chance that a replicate's exceeds the observed); and flagged.
    statistics: pd.DataFrame
    # For each column and level: centre, rows, and the residuals' mean and spread, each with the
    # range of 95% of the replicates' (mean_lower, ...). A spread of 1 is what the model expects.
    residuals: pd.DataFrame
    draws: int
    problems: tuple[str, ...]  # each says what does not match, and what to try
    notes: tuple[str, ...]
    is_binary: bool  # then the mean of the residuals settles their spread
    misfits: tuple[
        tuple[str, str], ...
    ]  # "mean", "spread", "zeros" or "trends", and by which column
    # Each one's own check, if several were checked. Only those then have rows and misfits.
    responses: Mapping[str, "PredictiveCheck"] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        """Whether no statistic shows a misfit."""
        return not self.problems

    @property
    def verdict(self) -> str:
        """In one sentence."""
        source = "the priors alone" if self.prior else "the fit"
        if self.passed:
            allowed = "the priors allow data like the real data"
            alike = "data simulated from the fit look like the real data"
            return f"On these statistics, {allowed if self.prior else alike}."
        return f"Data simulated from {source} do not look like the real data."

    def sections(self) -> list[Section]:
        numbers = ("observed", "replicated", "lower", "upper")
        rows = [
            [
                str(name),
                *(
                    f"{row[key]:z.3g}" if abs(row[key]) < 999 else f"{row[key]:.5g}"
                    for key in numbers
                ),
                f"{row['p_above']:.3f}",
                "misfit" if row["flagged"] else "",
            ]
            for name, row in self.statistics.to_dict("index").items()
        ]
        headings = ["", "observed", "simulated", "2.5%", "97.5%", "P(above)", ""]
        reading = (
            f"P(above) is the share of {self.draws:,} simulated data sets whose value is above the "
            "observed one. A misfit is marked where that is too extreme for chance."
        )
        if not self.residuals.empty:
            reading += " A statistic 'by' a column measures a pattern along it, so low is good."
        title = f"{'Prior' if self.prior else 'Posterior'} predictive check"
        return [
            Section(title, rows, headings, [self.verdict, *self.problems, reading, *self.notes])
        ]

    def to_json(self) -> dict[str, Any]:
        names = ("prior", "draws", "passed", "verdict", "problems", "notes")
        tables = {
            "statistics": self.statistics.to_dict("index"),
            "residuals": self.residuals.to_dict("records"),
        }
        return dict(plain({name: getattr(self, name) for name in names} | tables))


@one_blas_thread()
def predictive_check(
    fit: Fit,
    *,
    response: str | None = None,
    prior: bool = False,
    by: str | Sequence[str] | None = None,
    data: Any = None,
    draws: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
) -> PredictiveCheck:
    """Simulate the fitted rows again, and compare the results with the real response.

    Args:
        fit: Any fit that has its rows.
        response: The one to check, of several. None checks them all.
        prior: Simulate from the priors, not from the posterior.
        by: Columns by which to compare residuals. None means the first ten predictors.
        data: The table that was fitted, if `by` names a column that the model does not use.
        draws: The most data sets to simulate. None means 1,000, or as few as 400 for many rows.
        seed: None means that of the fit.
        threads: None means all cores. It never changes the result.
    """
    if prior and by is not None:
        raise InputError("by compares residuals, and there are none under the priors alone.")
    seed = check_fit(fit).seed if seed is None else choose_seed(seed)
    names: list[str | None] = [response]
    if response is None and len(fit.regressions) > 1:
        names = list(fit.regressions)
    checks = {}
    fit = suited_to_priors(fit) if prior else fit
    for name in names:
        own = one_response(fit, name)
        units = units_of(own, seed)
        usual = int(np.clip(_USUAL_VALUES // units.rows.size, _FEWEST_DRAWS, _MOST_DRAWS))
        count = whole_number(
            "draws", usual if draws is None else draws, _FEWEST_DRAWS // 2, 100_000
        )
        request = Request(seed=seed, draws=count, threads=threads, response=True)
        bins: list[Bins] = []
        if not prior:
            bins = default_bins(own, units) if by is None else named_bins(own, by, data, units)
        posterior = _prior_draws(fit, count, seed) if prior else draws_of_own_rows(fit)
        grouping = finest_grouping(own, units)
        source = _replicator(own, posterior, request, units, bins, grouping, prior)
        advice = _advice(own, len(fit.regressions) > 1, source, grouping)
        check = _check(source, advice, grouping, _FALSE_ALARMS / len(names))
        checks[str(name)] = replace(check, notes=(*_notes(own, source.rows, prior), *units.notes))
    return _together(checks) if len(checks) > 1 else checks[str(response)]


def _advice(fit: Fit, several: bool, source: Replicator, by: Grouping | None) -> Advice | None:
    if not fit.regressions:
        return None
    y = source.observed
    suits_logs = bool((y > 0).all() and y.mean() > np.median(y))
    return Advice(fit.regression().encoding, several, suits_logs, by.name if by else None)


def _check(
    source: Replicator, advice: Advice | None, grouping: Grouping | None, alarms: float
) -> PredictiveCheck:
    kind, prior = _kind(source.rows, source.observed[source.places]), not source.posterior
    with np.errstate(all="ignore"):
        if kind == "categorical":
            tests, residuals = _of_categories(source, advice, grouping)
        else:
            tests, residuals = _tests(source, tallies([source])[0], kind, advice, grouping)
        if advice is None:
            tests = [replace(test, advice=_FOR_SIMULATORS) for test in tests]
        table, problems = _judge(tests, prior, alarms)
    known = ~np.isnan(source.observed)  # a simulator's rows may lack a response
    return PredictiveCheck(
        prior=prior,
        observed=source.kept[0, known],
        replicated=source.kept[1:, known],
        weights=source.weights[known],
        statistics=table,
        residuals=residuals,
        draws=source.rows.draw_count,
        problems=tuple(problems),
        notes=(),
        is_binary=kind == "binary",
        misfits=tuple(
            dict.fromkeys(x.along for x in tests if x.along and table["flagged"][x.name])
        ),
    )


def _of_categories(
    source: Replicator, advice: Advice | None, grouping: Grouping | None
) -> tuple[list[Discrepancy], pd.DataFrame]:
    """Each category against the others. It fills `source.kept`, as a tally would."""
    tests, tables = [], []
    source.kept[:] = 0
    each = by_category(source)
    sums = tallies(list(each.values()))
    for number, (name, own) in enumerate(each.items(), 1):
        (share, *others), table = _tests(own, sums[number - 1], "binary", advice, grouping)
        tests.append(replace(share, name=f"share of {name}"))
        tests += [
            replace(x, name=f"{name}: {x.name}", finding=f"For {name}: {x.finding}") for x in others
        ]
        tables.append(table.assign(level=[f"{name}: {x}" for x in table["level"]], centre=np.nan))
        source.kept[:] += number * own.kept
    return tests, pd.concat(tables, ignore_index=True)


def _together(checks: Mapping[str, PredictiveCheck]) -> PredictiveCheck:
    each = checks.items()
    return PredictiveCheck(
        prior=all(own.prior for _, own in each),
        observed=np.zeros(0),
        replicated=np.zeros((0, 0)),
        weights=np.zeros(0),
        statistics=pd.concat([own.statistics.add_prefix(f"{x}: ", axis=0) for x, own in each]),
        residuals=pd.concat(
            [own.residuals.assign(response=x) for x, own in each], ignore_index=True
        ),
        draws=min(own.draws for _, own in each),
        problems=tuple(f"For {name}: {text}" for name, own in each for text in own.problems),
        notes=tuple(dict.fromkeys(text for _, own in each for text in own.notes)),
        is_binary=False,
        misfits=(),
        responses=checks,
    )


def _prior_draws(fit: Fit, count: int, seed: int) -> Draws:
    rng = stream(seed, Purpose.PRIOR_DRAWS)
    if fit.regressions:
        return prior_draws(model_of(fit), fit.priors, count, rng)
    from poolwise.abc.interface.prior_draws import simulator_prior_draws  # slow to import

    return simulator_prior_draws(fit, count, rng)


def _replicator(
    fit: Fit,
    draws: Draws,
    request: Request,
    units: CheckedRows,
    bins: list[Bins],
    grouping: Grouping | None,
    prior: bool,
) -> Replicator:
    observed = fit.model.observed()[units.rows]
    groups = grouping.codes if grouping else None
    order, previous = in_sequence(fit, units, groups)
    rows = fit.model.predictive(draws, fit.own_rows().take(units.rows[order]), request)
    places, weights = order[rows.positions], units.weights * ~np.isnan(observed)
    count = min(_MOST_KEPT, rows.draw_count, max(_KEPT_VALUES // observed.size, 5))
    kept = np.full((1 + count, observed.size), np.nan)
    known = observed, weights, units.trials
    return Replicator(rows, places, groups, *known, bins, not prior, kept, previous)


def _kind(rows: Predictive, observed: Floats) -> str:
    if isinstance(rows, RegressionPredictive):
        single = "trials" in rows.family.additions and (rows.observations.trials <= 1).all()
        return "binary" if single else rows.family.response
    if not rows.discrete:
        return "continuous"
    return "binary" if np.isin(observed, (0, 1)).all() else "count"


def _tests(
    source: Replicator, tally: Sums, kind: str, advice: Advice | None, grouping: Grouping | None
) -> tuple[list[Discrepancy], pd.DataFrame]:
    """The statistics, and the table of residuals."""
    columns = list(discrepancies.binned(tally, source))
    tests = [
        *discrepancies.of_response(tally, source, kind, advice),
        *(x.of_mean() for x in columns),
    ]
    tests += discrepancies.of_lags(tally, source, advice) if advice else ()
    predictors = [own for own in columns if own.bins.name != PREDICTED]
    if source.has_zeros:
        tests += [x.of_zeros(advice.zeros_by(x.bins) if advice else "") for x in predictors]
    if kind != "binary":
        tests += [x.of_spread(advice.spread_by(x.bins) if advice else "") for x in columns]
    for own in predictors:
        if grouping and own.trends.any():
            tests.append(own.of_trends(grouping.name, advice.trends_by(own.bins) if advice else ""))
    return tests, discrepancies.residual_table(columns)


def _judge(tests: list[Discrepancy], prior: bool, alarms: float) -> tuple[pd.DataFrame, list[str]]:
    rows = {}
    problems: list[str] = []
    for test in tests:
        # A replicate that overflowed lies beyond any data.
        observed, replicated = np.nan_to_num(test.values, nan=np.inf, posinf=np.inf, neginf=-np.inf)
        tied = np.isclose(replicated, observed, rtol=1e-10, atol=0)
        above, below = (
            float(np.mean(~tied & x)) for x in (replicated > observed, replicated < observed)
        )
        tail = len(test.sides) * min(1 - (below if side > 0 else above) for side in test.sides)
        flagged = bool(test.matters and tail < alarms / len(tests))
        value = float(np.median(observed))
        middle, low, high = np.quantile(replicated, [0.5, 0.025, 0.975], method="nearest")
        rows[test.name] = [value, middle, low, high, (1 + above - below) / 2, flagged]
        # A pattern along the prediction is no news after one along a predictor.
        if flagged and not (problems and test.along and test.along[1] == PREDICTED):
            finding = (
                f"The {test.name} is {value:.4g} in the data, but from {low:.4g} to {high:.4g} in "
                "95% of the simulations."
            )
            advice = "Check the priors' locations and units." if prior else test.advice
            problems.append(f"{test.finding or finding} {advice}")
    columns = ["observed", "replicated", "lower", "upper", "p_above", "flagged"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    return table.rename_axis("statistic"), problems


def _notes(fit: Fit, rows: Predictive, prior: bool) -> list[str]:
    notes = [] if prior else convergence_caveat(fit)
    if fit.imputations:
        notes.append("This checks the first imputed table, against the fit to that table alone.")
    if prior:
        notes.append(
            "Priors may allow far more than was seen, and that is no misfit. If the simulated "
            "extremes are impossible, narrower priors would say so."
        )
    if isinstance(rows, RegressionPredictive) and rows.observations.censoring.any():
        filled = "stand at their limits" if prior else "are drawn from where they are known to lie"
        notes.append(f"Simulated values are not censored. Censored ones {filled}.")
    return notes
