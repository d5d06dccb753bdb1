"""One regression, or one for each group, as users read them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from poolwise.data.columns import Labels
from poolwise.data.levels import level_place
from poolwise.model.model import Model
from poolwise.posterior.page import Section
from poolwise.posterior.printing import plain
from poolwise.runtime.arrays import Floats
from poolwise.workflow.classical import least_squares
from poolwise.workflow.classical.batch import orthonormalise
from poolwise.workflow.classical.maximum_likelihood import maximum_likelihood
from poolwise.workflow.results import Printed

LEAST_SQUARES, MAXIMUM_LIKELIHOOD = "least squares", "maximum likelihood"


def _figure(value: float, digits: int = 4) -> str:
    return "" if np.isnan(value) else f"{value:z#.{digits}g}".removesuffix(".")


def _chance(value: float) -> str:
    return "< 2e-16" if value < 2e-16 else _figure(value, 3)


def _inference(estimate: Floats, se: Floats, df: Any, level: float) -> dict[str, Floats]:
    with np.errstate(all="ignore"):
        distinct, places = np.unique(df, return_inverse=True)  # the quantile is slow
        reach = se * special.stdtrit(distinct, (1 + level) / 2)[places]
        statistic = estimate / se
    return {
        "estimate": estimate,
        "se": se,
        "statistic": statistic,
        "p": 2 * special.stdtr(df, -np.abs(statistic)),
        "lower": estimate - reach,
        "upper": estimate + reach,
    }


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ClassicalFit(Printed):
    """A fit with no prior. The fields from `sigma` on are those of least squares."""

    title: str
    method: str
    coefficients: pd.DataFrame  # estimate, se, statistic (t or z), p, lower, upper
    parameters: Mapping[str, float]  # the family's own: shape, thresholds
    rows: int
    dropped: int = 0
    problem: str  # why there are no estimates; empty if there are
    df: float
    log_likelihood: float
    sigma: float = np.nan
    r_squared: float = np.nan
    adjusted_r_squared: float = np.nan
    f: float = np.nan
    f_df: float = np.nan
    f_p: float = np.nan
    residuals: Mapping[str, float] = field(default_factory=dict)  # min, q1, median, q3, max

    def sections(self) -> list[Section]:
        """All that R's summary prints."""
        title = f"{self.title}, by {self.method}"
        if self.problem:
            return [Section(title, sentences=[f"There is no fit: {self.problem}."])]
        rows = [
            [str(name), _figure(estimate, 6), _figure(se, 5), _figure(statistic, 5), _chance(p)]
            for name, estimate, se, statistic, p, *_ in self.coefficients.itertuples()
        ]
        headings = ["", "estimate", "se", "t" if self.method == LEAST_SQUARES else "z", "p"]
        return [Section(title, rows, headings, self._sentences())]

    def _sentences(self) -> list[str]:
        dropped = f", {self.dropped:,} dropped for missing values" if self.dropped else ""
        counted = f"Rows: {self.rows:,} used{dropped}."
        if self.method == MAXIMUM_LIKELIHOOD:
            own = "".join(f" {name}: {_figure(x)}." for name, x in self.parameters.items())
            return [f"Log-likelihood: {self.log_likelihood:.2f}.{own}", counted]
        if not self.df:
            return ["It fits its rows exactly, so nothing says how uncertain it is.", counted]
        spread = ", ".join(f"{name} {_figure(x, 5)}" for name, x in self.residuals.items())
        explained = (
            f"R-squared: {_figure(self.r_squared)}, adjusted {_figure(self.adjusted_r_squared)}. "
            f"F: {_figure(self.f)} on {self.f_df:.0f} and {self.df:.10g} df, p {_chance(self.f_p)}."
        )
        return [
            f"Residuals: {spread}.",
            f"Residual standard error: {_figure(self.sigma)} on {self.df:.10g} degrees of freedom.",
            *([explained] if self.f_df else []),
            counted,
        ]

    def to_json(self) -> dict[str, Any]:
        """Every field, as a dict that is valid JSON."""
        return dict(plain(vars(self) | {"coefficients": self.coefficients.to_dict("index")}))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ClassicalFits(Printed):
    """A fit for each group. `fits[level]` is one of them."""

    method: str
    estimates: pd.DataFrame  # group by coefficient; empty where a group has no fit
    errors: pd.DataFrame  # their standard errors
    groups: pd.DataFrame  # by group: rows, problem, df, and what `ClassicalFit` has besides
    parameters: Mapping[str, float]  # the family's own, which the groups share
    level: float

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for each group and coefficient: estimate, se, statistic, p, lower and upper."""
        df = self.groups["df"].to_numpy()[:, None]
        found = _inference(self.estimates.to_numpy(), self.errors.to_numpy(), df, self.level)
        index = pd.MultiIndex.from_product([self.estimates.index, self.estimates.columns])
        return pd.DataFrame({name: values.ravel() for name, values in found.items()}, index)

    @property
    def problems(self) -> dict[str, int]:
        """How many groups have no fit, for each reason."""
        counts = self.groups["problem"].value_counts()
        return {str(problem): int(count) for problem, count in counts.items() if problem}

    def summary(self) -> pd.DataFrame:
        """How the estimates spread over the groups: min, q1, median, mean, q3 and max."""
        values = self.estimates.join(self.groups.filter(["sigma"]))
        table = values.quantile(list(least_squares.QUARTILES.values())).T
        table.columns = pd.Index(least_squares.QUARTILES)
        table.insert(3, "mean", values.mean())
        return table

    def __getitem__(self, level: object) -> ClassicalFit:
        levels = self.groups.index.tolist()
        place = level_place(level, levels, "There is no group")
        facts: Any = self.groups.iloc[[place]].to_dict("records")[0]
        quartiles = [name for name in facts if name.startswith("residual_")]
        residuals = {name.removeprefix("residual_"): facts.pop(name) for name in quartiles}
        estimate, se = self.estimates.to_numpy()[place], self.errors.to_numpy()[place]
        found = _inference(estimate, se, facts["df"], self.level)
        return ClassicalFit(
            title=f"{self.groups.index.name} {levels[place]}",
            method=self.method,
            coefficients=pd.DataFrame(found, self.estimates.columns),
            parameters=self.parameters,
            residuals=residuals,
            **facts,
        )

    def sections(self) -> list[Section]:
        """The spread of the estimates, and the groups that have none."""
        table, problems = self.summary(), self.problems
        rows = [[str(name), *(_figure(x, 5) for x in row)] for name, *row in table.itertuples()]
        fitted = len(self.groups) - sum(problems.values())
        sentences = [f"{fitted:,} of {len(self.groups):,} groups have a fit of their own."]
        if problems:
            causes = ", ".join(f"{problem}: {count:,}" for problem, count in problems.items())
            sentences[0] += f" The rest are marked ({causes})."
        if self.parameters:
            shared = ", ".join(f"{name} = {_figure(x)}" for name, x in self.parameters.items())
            sentences.append(f"They share the partial fit's {shared}.")
        title = f"Unpooled: a fit for each {self.groups.index.name}, by {self.method}"
        return [Section(title, rows if fitted else (), ["", *table] if fitted else (), sentences)]

    def to_json(self) -> dict[str, Any]:
        """What the printed form says, as a dict that is valid JSON."""
        content = {name: getattr(self, name) for name in ("method", "parameters", "problems")}
        content |= {"groups": len(self.groups), "summary": self.summary().to_dict("index")}
        return dict(plain(content))


def fit_separately(
    model: Model, groups: Labels, factor: str, level: float, given: Floats | None = None
) -> tuple[ClassicalFits, Floats]:
    """Fit the fixed design to each group. Also gives each unit's held-out log density, or NaN.

    Groups that are fitted by maximum likelihood share the family's parameters, `given` or not.
    """
    by_squares, names = least_squares.suits(model), model.predictors[0].fixed.names
    with np.errstate(all="ignore"):
        parts = orthonormalise(model, groups.codes)
        batch, to_reported = parts.batch, parts.to_reported
        redundant, own = parts.redundant, model.responses[0]
        if own.family.hurdle:  # only the rows that cross it say anything of the coefficients
            crossing = own.rows._replace(weights=own.family.weights_on_eta(own.rows))
            redundant = orthonormalise(model.observing(crossing), groups.codes).redundant
        if by_squares:
            solved = least_squares.least_squares(model, batch)
        else:
            solved = maximum_likelihood(model, batch, given)
        estimates = (to_reported @ solved.coordinates[..., None])[..., 0]
        errors = np.sqrt(np.vecdot(to_reported @ solved.covariance, to_reported))
    marks = {"too few rows": batch.sizes < len(names)}
    marks["constant or collinear predictors"] = np.asarray(redundant.any(axis=1))
    problem = np.select(
        [*marks.values(), *solved.problems.values()], [*marks, *solved.problems], ""
    )
    blank = np.where(problem == "", 0.0, np.nan)
    index, columns = pd.Index(groups.levels, name=factor), pd.Index(names, name="coefficient")
    statistics = {name: x + blank for name, x in {"df": solved.df, **solved.statistics}.items()}
    rows = batch.units.rows
    held_out = solved.held_out + batch.spread(blank)[rows]
    held_out = held_out[np.argsort(parts.order[rows], kind="stable")]
    regressions = ClassicalFits(
        method=LEAST_SQUARES if by_squares else MAXIMUM_LIKELIHOOD,
        estimates=pd.DataFrame(estimates + blank[:, None], index, columns),
        errors=pd.DataFrame(errors + blank[:, None], index, columns),
        groups=pd.DataFrame({"rows": batch.sizes, "problem": problem, **statistics}, index),
        parameters=dict(zip(model.responses[0].scalars, solved.shared.tolist(), strict=False)),
        level=level,
    )
    return regressions, held_out


def fit_together(model: Model, level: float, dropped: int) -> tuple[ClassicalFit, Floats]:
    """One fit for all rows, and each unit's held-out log density."""
    fits, held_out = fit_separately(model, Labels.single("all", model.size), "", level)
    whole = replace(fits["all"], title="Pooled: one fit for all rows", dropped=dropped)
    if model.predictors[0].hides_intercept:  # its thresholds take over the intercept
        origin = whole.coefficients["estimate"].iloc[0]
        whole.coefficients.iloc[0] = np.nan
        whole.coefficients.iloc[0, 0] = 0.0
        whole = replace(whole, parameters={k: x - origin for k, x in whole.parameters.items()})
    return whole, held_out
