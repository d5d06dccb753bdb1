"""Data from a formula, a design and chosen parameter values or the priors."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data.columns import as_numbers, column_of, matching_columns
from poolwise.data.frames import as_frame
from poolwise.formula import Built, build_model
from poolwise.formula.evaluation.factors import declared_levels
from poolwise.formula.syntax.nodes import NAME
from poolwise.formula.syntax.plan import Plan, plain_name
from poolwise.model.assignment import assign_priors, with_quantile
from poolwise.model.frames import Priors
from poolwise.model.latent import Latent
from poolwise.model.model import Model
from poolwise.model.parameters import Role
from poolwise.model.priors import Constant
from poolwise.model.response import Response
from poolwise.posterior.prediction.predictive import Request
from poolwise.posterior.regression import Regression
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing, suggestion
from poolwise.runtime.seeds import Purpose, choose_seed, stream
from poolwise.workflow.priors.draws import prior_draws

Limit = float | str | None


def simulate(
    formula: str,
    design: Any,
    family: str = "gaussian",
    link: str | None = None,
    *,
    parameters: Mapping[str, float] | None = None,
    priors: Mapping[str, Any] | None = None,
    sigma: str | None = None,
    quantile: float | None = None,
    limits: tuple[Limit, Limit] | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """A copy of the design with a simulated response, and fresh effects for every group.

    Args:
        formula: As for `pw.fit`, with a column's name as its response.
        design: A table with the predictors and groups.
        family: The response's distribution.
        link: The family's usual one if none is named.
        parameters: Values by name, as a summary has them. Without `priors`, it needs them all.
        priors: As for `pw.fit`. Parameters with no value are drawn from these, or from defaults.
        sigma: As for `pw.fit`.
        quantile: As for `pw.fit`.
        limits: With cens(), the lowest and highest recordable value: numbers, columns or None.
        seed: None means a fresh one. The result's `attrs` record it, and the parameters' values.
    """
    frame, seed, given = as_frame(design), choose_seed(seed), _as_values(parameters)
    cuts = sum(name.startswith("threshold[") for name in given)
    asked: Any = {"family": family, "link": link, "sigma": sigma, "response": False}
    built = build_model(formula, frame, categories=cuts + 1 if cuts else None, **asked)
    model, plan = built.model, built.encoding.plan
    _check_left_side(plan, limits)
    # With no response to scale them to, the defaults are those for one of centre 0 and spread 1.
    assigned = assign_priors(_unscaled(model), with_quantile(model, priors, quantile))
    known = _known_values(model, assigned, given, priors is None and parameters is not None)
    draws = prior_draws(model, assigned, 1, stream(seed, Purpose.PRIOR_DRAWS), known=known)
    rows = Regression.from_built(built).predictive(draws, frame, Request(seed=seed))
    y = np.full(len(frame), np.nan)
    with np.errstate(all="ignore"):
        y[rows.positions] = rows.outcome(slice(0, rows.positions.size))[0]
    if not np.isfinite(y[rows.positions]).all():
        raise InputError("The response overflows. Use smaller parameters, or narrower priors.")
    result = frame.copy()
    for name, values in _left_columns(built, frame, y, limits).items():
        places = matching_columns(frame.columns.tolist(), name)
        result[frame.columns[places[0]] if places else name] = values
    used = dict(zip(assigned, draws.values[0, 0].tolist(), strict=False))
    result.attrs = {"parameters": used, "seed": seed}
    return result


def _unscaled(model: Model) -> Model:
    def at_offset(response: Response) -> Response:
        offset = model.predictors[response.predictor].offset
        return replace(response, family=replace(response.family, start=lambda rows: offset))

    return replace(model, responses=tuple(map(at_offset, model.responses)))


def _as_values(parameters: Any) -> dict[str, float]:
    if not isinstance(parameters, Mapping | pd.Series | None):
        raise InputError("parameters maps names to values, such as {'week': 0.5}.")
    values = {} if parameters is None else dict(parameters)
    for name, value in values.items():
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise InputError(f"{name!r} must be a number, not {value!r}. A prior goes in priors.")
    return {str(name): float(value) for name, value in values.items()}


def _known_values(
    model: Model, assigned: Priors, given: dict[str, float], complete: bool
) -> dict[str, float]:
    names = list(assigned)
    needed = [name for name in names if not isinstance(assigned[name].prior, Constant)]
    unspaced = {name.replace(" ", ""): name for name in names}
    known = {}
    for written, value in given.items():
        name = written if written in names else unspaced.get(written.replace(" ", ""))
        if name is None:
            raise InputError(
                f"The model has no parameter {written!r}. {suggestion(written, names)}"
            )
        known[name] = value
    if complete and (absent := [name for name in needed if name not in known]):
        raise InputError(f"There is no value for {listing(absent, 16)}. Give each one, or a prior.")
    for name, value in known.items():
        row = model.parameters[name]
        if row.role in (Role.SD, Role.SMOOTHNESS, Role.SIGMA) and value < 0:
            raise InputError(f"{name!r} is a spread, so it cannot be {value:g}.")
        is_inside = row.low < value <= row.high or (value == 0 and row.high == 1)
        if row.role == Role.FAMILY and not is_inside:
            raise InputError(
                f"{name!r} lies between {row.low:g} and {row.high:g}, so not at {value:g}."
            )
    for term in model.latents:
        _check_correlations(term, known)
    return known


def _check_correlations(term: Latent, known: Mapping[str, float]) -> None:
    values = [known[name] for name in term.cor_names if name in known]
    if not values:
        return
    if len(values) < len(term.cor_names):
        raise InputError(f"{listing(term.cor_names)} are one matrix. Give values for all or none.")
    matrix = np.eye(len(term.sd_names))
    matrix[np.triu_indices(len(matrix), 1)] = values
    if np.linalg.eigvalsh(matrix, "U")[0] < -1e-12:
        raise InputError(f"No effects can have those values of {listing(term.cor_names)}.")


def _check_left_side(plan: Plan, limits: object) -> None:
    node, censoring = plan.response, plan.additions.get("cens")
    if node is None or node.columns != [plain_name(node)]:
        raise InputError(
            "The left of the formula must name the column to fill, as in 'y ~ x'. For log(y), use "
            "family='lognormal', or transform the result."
        )
    if "trials" in plan.additions and node.columns[0] in plan.additions["trials"].columns:
        raise InputError(f"The design must give the trials. Write {node.text} | trials(n) ~.")
    if censoring and censoring.operands[0].head != NAME:
        raise InputError("cens() must name the column to fill, as in y | cens(side) ~.")
    if limits is not None and not (
        censoring and isinstance(limits, tuple | list) and len(limits) == 2
    ):
        raise InputError(
            "limits is a pair such as (None, 10), for a formula with y | cens(side) ~."
        )


def _limit(frame: pd.DataFrame, limit: Limit) -> Floats:
    if isinstance(limit, str):
        return as_numbers(column_of(frame, limit))
    if not isinstance(limit, numbers.Real | None):
        raise InputError(f"A limit is a number, a column's name or None, not {limit!r}.")
    return np.full(len(frame), np.nan if limit is None else limit)


def _left_columns(
    built: Built, frame: pd.DataFrame, y: Floats, limits: tuple[Limit, Limit] | None
) -> dict[str, Any]:
    """The response as a table would hold it, and which side of a limit it fell."""
    plan, response, gaps = built.encoding.plan, built.encoding.response, np.isnan(y)
    if censoring := plan.additions.get("cens"):
        low, high = (_limit(frame, limit) for limit in limits or (None, None))
        if (low >= high).any():
            raise InputError("The first of the limits must be below the second.")
        sides = np.select([y <= low, y > high], ["left", "right"], "none")
        y = np.select([y <= low, y > high], [low, high], y)
        return {response.name: y, censoring.columns[0]: sides}
    if built.encoding.family.categories and plan.response and declared_levels(plan.response):
        codes, levels = np.where(gaps, -1, y - 1).astype(np.intp), pd.Index(response.categories)
        return {response.name: pd.Categorical.from_codes(codes, levels, ordered=True)}
    whole = built.encoding.family.response != "continuous" and not gaps.any() and y.max() < 2**53
    return {response.name: y.astype(np.int64) if whole else y}
