"""Bayesian R-squared: the share of a response's variance that the model explains."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from poolwise.formula.syntax.plan import Plan
from poolwise.formula.syntax.time_terms import title_of
from poolwise.model.family import Family, Values
from poolwise.model.observations import Observations
from poolwise.posterior.estimates import Rope
from poolwise.posterior.fit import Fit
from poolwise.posterior.prediction.predictive import Request
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.runtime.arrays import Floats
from poolwise.workflow.answers.answer import Answer
from poolwise.workflow.answers.estimand import Estimand
from poolwise.workflow.results import convergence_caveat, imputation_caveat, with_effects_kept

_MOST_VALUES, _LEAST_DRAWS = 20_000_000, 200  # R-squared uses fewer draws as the rows grow


def row_shares(rows: Observations) -> Floats:
    """Each row counts as the observations that it stands for."""
    counts = rows.weights * rows.trials
    return np.asarray(counts / counts.sum())


def r_squared(
    fit: Fit,
    *,
    response: str | None = None,
    draws: int | None = None,
    level: float = 0.95,
    interval: str = "central",
    rope: Rope = None,
) -> Answer:
    """The share of the response's variance over the fitted rows that the model explains.

    The conditional one counts the group effects as explained, and the marginal one does not.
    By default, large data use fewer `draws`, and at least 200.
    """
    estimand = Estimand.of(fit, response)
    estimand.check_shares(between_groups=False)
    regression, data = estimand.regression, estimand.rows()
    paired = with_effects_kept(fit).posterior
    draws = max(_MOST_VALUES // len(data), _LEAST_DRAWS) if draws is None else draws
    request = Request(seed=fit.seed, response=True, draws=draws)
    own = regression.predictive(paired, data, request)
    has_average = not (own.family.link.has_pole and estimand.factors)
    request = replace(request, groups="average" if has_average else "fitted")
    anyone = regression.predictive(paired, data, request)
    shares = row_shares(own.observations)
    marginal_means = _once_for_each_kind(anyone)
    # Each is measured from its own first row, which keeps the squares from cancelling.
    origin, marginal_origin = own.mean(slice(0, 1)), marginal_means(slice(0, 1))
    noises = own.interpolated(_noise_in)

    def moments(span: slice) -> Floats:
        rows, part = own.observations.take(span), shares[span]
        conditional, marginal = own.mean(span) - origin, marginal_means(span) - marginal_origin
        eta, parameters = own.eta(span), own.parameters(span)
        noise = noises.at(span, eta) if noises else _noise(own.family, eta, parameters, rows)
        if own.gaps_in(span):
            filled = own.family.mean(eta, parameters, rows) / np.maximum(rows.trials, 1)
            noise = noise + (filled - origin - conditional) ** 2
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
    meaning += "".join(_time_remarks(regression.encoding.plan))
    if gaps := " or ".join(regression.encoding.plan.imputed):
        meaning += f" What is not known of a row's {gaps} counts as left."
    if not has_average:
        del found["marginal"]
        meaning += " There is no marginal one here, as this link has no mean over all groups."
    elif regression.total_covariances:
        del found["conditional"]
        meaning += " There is no conditional one here, as sigma cannot be told from those effects."
    return Answer(
        quantity="Bayesian R-squared",
        axes={"kind": list(found)},
        computed=np.column_stack(list(found.values())),
        averaged_over=" ".join([meaning, *imputation_caveat(fit)]),
        level=level,
        interval=interval,
        rope=rope,
        remarks=tuple(convergence_caveat(fit)),
    )


def _noise(family: Family, eta: Floats, parameters: Values, rows: Observations) -> Floats:
    return np.asarray(family.variance(eta, parameters, rows) / np.maximum(rows.trials, 1))


def _noise_in(own: RegressionPredictive, span: slice) -> Floats:
    return _noise(own.family, own.eta(span), own.parameters(span), own.observations.take(span))


def _once_for_each_kind(rows: RegressionPredictive) -> Callable[[slice], Floats]:
    """`rows.mean`, which through a curve is costly, while its rows often repeat a design."""
    alike, kinds = rows.distinct() if rows.expressions else (rows, rows.positions)
    if 2 * alike.positions.size > kinds.size:
        return rows.mean
    means = np.hstack(alike.map(alike.mean, "Averaging"))
    return lambda span: means[:, kinds[span]]


def _time_remarks(plan: Plan) -> Iterator[str]:
    for call in plan.in_time:
        if call == plan.series:
            yield " Neither counts what a residual's neighbours in time would tell of it."
        elif call.head == "rw":
            yield f" Both count {title_of(call)} as explained."
        else:
            yield f" {title_of(call)} counts as a group effect."


def _scale(family: Family) -> str:
    if family.probabilities:
        return "expected category, numbered from 1,"
    if "trials" in family.additions:
        return "probability of success in one trial"
    return "expected response"
