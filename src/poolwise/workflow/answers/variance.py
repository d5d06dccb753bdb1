"""Shares of variance: the intraclass correlation, and Bayesian R-squared."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from poolwise.formula import Encoded, Encoding
from poolwise.model.families import with_wrappers
from poolwise.model.family import Family, Values, at_rows
from poolwise.model.links import CLOGLOG, IDENTITY, LOG, LOGIT, PROBIT
from poolwise.model.names import INTERCEPT
from poolwise.model.observations import Observations
from poolwise.posterior.fit import Fit
from poolwise.posterior.prediction.predictive import Request
from poolwise.posterior.regression import Regression
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError
from poolwise.workflow.answers.answer import Answer
from poolwise.workflow.answers.grid import make_grid, read_settings
from poolwise.workflow.answers.leeway import Leeway
from poolwise.workflow.results import check_fit, convergence_caveat, imputation_caveat

_LATENT = {
    LOGIT: (math.pi**2 / 3, "pi^2/3"),
    PROBIT: (1.0, "1"),
    CLOGLOG: (math.pi**2 / 6, "pi^2/6"),
}
_MOST_VALUES, _LEAST_DRAWS = 20_000_000, 200  # R-squared uses fewer draws as the rows grow


def icc(fit: Fit, *, at: Mapping[str, Any] | None = None, level: float = 0.95) -> Answer:
    """Each grouping factor's share of the variance that the fixed terms leave.

    With slopes, a factor's variance differs between rows, and its mean over them is used. `at` sets
    columns to other values first, as in {"week": [0, 12]}.
    """
    regression = check_fit(fit).regression()
    if not fit.groups:
        raise InputError("An intraclass correlation needs a group term, such as (1 | group).")
    encoding, rows = regression.encoding, fit.data
    if regression.total_covariances:
        raise InputError(
            "This model cannot tell sigma from the spread between groups, so it has no single "
            "intraclass correlation. fit.total_covariance() gives the correlation of each pair."
        )
    grid = make_grid(encoding, rows, [], read_settings(encoding, at))
    if grid.selecting:
        raise InputError(f"at sets predictors, and {grid.selecting[0]!r} defines groups.")
    draws, leeways = [], []
    for cell in grid.cells():
        encoded = encoding.encode(
            grid.apply(rows, cell), response=True, groups=False, withhold=False
        )
        between = _between_groups(fit, encoded)
        total = sum(between.values())
        within, meaning = _within_groups(fit, regression, encoded, np.asarray(total))
        parts = between | ({"all groups": total} if len(between) > 1 else {})
        draws += [part / (total + within) for part in parts.values()]
        leeways += _leeway(encoding, encoded)
    sentences = [f"Each is the variance between groups, over that of all groups plus {meaning}."]
    if any(term.effects != (INTERCEPT,) for term in fit.posterior.groups):
        sentences.append("With slopes the variance differs between rows, and its mean is used.")
    return Answer(
        quantity="intraclass correlation",
        axes=grid.axes | {"factor": list(parts)},
        computed=np.column_stack(draws),
        leeway=Leeway.joined(leeways, len(parts)) if leeways else None,
        averaged_over=" ".join([*sentences, *imputation_caveat(fit)]),
        at=grid.at,
        level=level,
        remarks=tuple(convergence_caveat(fit)),
    )


def _shares(rows: Observations) -> Floats:
    """Each row counts as the observations that it stands for."""
    counts = rows.weights * rows.trials
    return np.asarray(counts / counts.sum())


def _leeway(encoding: Encoding, encoded: Encoded) -> list[Leeway]:
    """The fixed terms matter only where the residual variance depends on the average row."""
    if (gaps := encoded.gaps) is None:
        return []
    shares, family = _shares(encoded.rows), encoding.family
    fixed = Leeway.of_sum(gaps, shares, "difference").broken[:, 0]
    fixed &= not (family.is_location or _is_latent(family))
    broken = np.where(gaps.designs > 0, gaps.broken @ shares, fixed)[:, None]
    return [Leeway(gaps.causes, broken, np.zeros_like(broken), None)]


def _is_latent(family: Family) -> bool:
    return family.response != "continuous" and family.link in _LATENT


def _between_groups(fit: Fit, encoded: Encoded) -> dict[str, Floats]:
    """The mean over rows of z' Sigma z, for each factor."""
    shares = _shares(encoded.rows)
    found: dict[str, Floats] = {}
    for term, rows in zip(fit.posterior.groups, encoded.groups, strict=True):
        products = (rows.columns * shares) @ rows.columns.T
        own = np.tensordot(fit.posterior.covariance(term.factor, term.effects), products)
        found[term.factor] = own + found.get(term.factor, 0.0)
    return found


def _within_groups(
    fit: Fit, regression: Regression, encoded: Encoded, between: Floats
) -> tuple[Floats | float, str]:
    """The variance of an observation on the scale of eta, and how that is defined."""
    family, rows = regression.encoding.family, encoded.rows
    family = with_wrappers(family, frozenset())  # what a row would be with no bounds
    if _is_latent(family):
        variance, text = _LATENT[family.link]
        return variance, f"{text}, that of one outcome on the latent {family.link.name} scale"
    parameters = regression.scalars(fit.posterior)
    shares = _shares(rows)
    if family.is_location:
        return _residual_variance(family, parameters, rows, shares)
    fixed = encoded.fixed[len(encoded.fixed) - len(regression.coefficients) :] @ shares
    eta = fit.posterior.columns(regression.coefficients) @ fixed + encoded.offset @ shares
    eta = (eta + between / 2 * (family.link == LOG))[:, None]
    eta += shares @ np.log(rows.exposure) * (family.link == LOG)
    one = Observations.of([0.0])
    mean, noise = (
        family.mean(eta, parameters, one)[:, 0],
        family.variance(eta, parameters, one)[:, 0],
    )
    if family.link == LOG:
        text = "log(1 + variance / mean^2), that of an average row on the log scale"
        return np.log1p(noise / mean**2), text
    rise = (
        family.mean(eta + 1e-4, parameters, one) - family.mean(eta - 1e-4, parameters, one)
    ) / 2e-4
    text = f"that of an average row on the {family.link.name} scale, by the delta method"
    return noise / rise[:, 0] ** 2, text


def _residual_variance(
    family: Family, parameters: Values, rows: Observations, shares: Floats
) -> tuple[Floats, str]:
    strata = np.flatnonzero(np.bincount(rows.stratum, shares))
    mass = np.bincount(rows.stratum, shares)[strata]
    se = np.sqrt(np.bincount(rows.stratum, shares * rows.se**2)[strata] / mass)
    own = at_rows(parameters, strata)
    if family.link != IDENTITY:
        return own["sigma"] ** 2 @ mass, "sigma^2, on the log scale"
    kinds = Observations.of(np.zeros(strata.size), se=se)
    variances = family.variance(np.zeros((len(own["sigma"]), strata.size)), own, kinds)
    included = ", known errors included" if se.any() else ""
    return variances @ mass, f"the residual variance{included}"


def r_squared(fit: Fit, *, draws: int | None = None, level: float = 0.95) -> Answer:
    """The share of the response's variance over the fitted rows that the model explains.

    The conditional one counts the group effects as explained, and the marginal one does not.
    By default, large data use fewer `draws`, and at least 200.
    """
    regression, data, posterior = check_fit(fit).regression(), fit.data, fit.posterior
    paired = replace(posterior, values=posterior.values[:, :: posterior.stride], stride=1)
    draws = max(_MOST_VALUES // len(data), _LEAST_DRAWS) if draws is None else draws
    request = Request(seed=fit.seed, response=True, draws=draws)
    own = regression.predictive(paired, data, request)
    anyone = regression.predictive(paired, data, replace(request, groups="average"))
    shares = _shares(own.observations)
    origin = own.mean(slice(0, 1))  # keeps the squares from cancelling

    def moments(span: slice) -> Floats:
        rows, part = own.observations.take(span), shares[span]
        conditional, marginal = own.mean(span) - origin, anyone.mean(span) - origin
        noise = own.family.variance(own.eta(span), own.parameters(span), rows) / np.maximum(
            rows.trials, 1
        )
        three = conditional, marginal, conditional - marginal
        residual = noise[:, part > 0] @ part[part > 0]
        return np.array([*(x @ part for x in three), *(x * x @ part for x in three), residual])

    totals = np.sum(own.map(moments, "Explaining"), axis=0)
    conditional, marginal, groups = np.maximum(totals[3:6] - totals[:3] ** 2, 0)
    found = {"conditional": conditional / (conditional + totals[6])}
    found["marginal"] = marginal / (marginal + groups + totals[6])
    meaning = (
        f"The variance of the {_scale(own.family)} over the {len(data):,} fitted rows, as a share "
        "of that plus the variance that the model leaves. The conditional one counts the group "
        "effects as explained, and the marginal one as left."
    )
    if regression.total_covariances:
        del found["conditional"]
        meaning += " There is no conditional one here, as sigma cannot be told from those effects."
    return Answer(
        quantity="Bayesian R-squared",
        axes={"kind": list(found)},
        computed=np.column_stack(list(found.values())),
        averaged_over=" ".join([meaning, *imputation_caveat(fit)]),
        level=level,
        remarks=tuple(convergence_caveat(fit)),
    )


def _scale(family: Family) -> str:
    if family.probabilities:
        return "expected category, numbered from 1,"
    if "trials" in family.additions:
        return "probability of success in one trial"
    return "expected response"
