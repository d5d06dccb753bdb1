"""Data from a formula, a design and chosen parameter values or the priors."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data.columns import as_labels, as_numbers, column_of, matching_columns
from poolwise.data.frames import as_frame
from poolwise.formula import Encoding, build_model
from poolwise.formula.evaluation.factors import declared_levels
from poolwise.formula.statements import ByResponse, read_statements
from poolwise.formula.syntax.nodes import NAME
from poolwise.formula.syntax.plan import Plan, plain_name
from poolwise.model.assignment import assign_priors, shrunk_predictors, with_quantile
from poolwise.model.frames import Priors
from poolwise.model.horseshoe import with_horseshoes
from poolwise.model.model import Model
from poolwise.model.names import of_response
from poolwise.model.parameters import SPREADS, Role
from poolwise.model.priors import Constant
from poolwise.model.response import Response
from poolwise.posterior.prediction.predictive import Request
from poolwise.posterior.regression import Regression
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing, suggestion
from poolwise.runtime.seeds import Purpose, choose_seed, stream
from poolwise.workflow.basis_size import sized_for_prior
from poolwise.workflow.priors.draws import prior_draws

Limit = float | str | None


def simulate(
    formula: str | Sequence[str],
    design: Any,
    family: ByResponse = "gaussian",
    link: ByResponse = None,
    *,
    parameters: Mapping[str, float] | None = None,
    priors: Mapping[str, Any] | None = None,
    sigma: str | None = None,
    quantile: float | None = None,
    tables: Mapping[str, Any] | None = None,
    limits: tuple[Limit, Limit] | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """A copy of the design with simulated responses, and fresh effects for every group.

    Args:
        formula: As for `pw.fit`, with a column's name as each response.
        design: A table with the predictors and groups.
        family: The response's distribution, or a dict by response.
        link: The family's usual one if none is named.
        parameters: Values by name, as a summary has them. Without `priors`, it needs them all.
        priors: As for `pw.fit`. Parameters with no value are drawn from these, or from defaults.
        sigma: As for `pw.fit`.
        quantile: As for `pw.fit`.
        tables: As for `pw.fit`.
        limits: With cens(), the lowest and highest recordable value: numbers, columns or None.
        seed: None means a fresh one. The result's `attrs` record it, and the parameters' values.
    """
    frame, seed, given = as_frame(design), choose_seed(seed), _as_values(parameters)
    asked: Any = {"family": family, "link": link, "sigma": sigma, "response": False}
    asked["shrunk"] = shrunk_predictors(priors)
    categories = _categories(formula, frame, family, link, given)
    build = partial(build_model, formula, frame, categories=categories, tables=tables, **asked)
    built = build()
    model, encodings = built.model, [own.encoding for own in built.responses]
    _check_responses(encodings, limits)
    # With no response to scale them to, the defaults are those for one of centre 0 and spread 1.
    assigned = assign_priors(_unscaled(model), with_quantile(model, priors, quantile))
    model = with_horseshoes(model, assigned)
    known = _known_values(model, assigned, given, priors is None and parameters is not None)
    rng = stream(seed, Purpose.PRIOR_DRAWS)
    draws = prior_draws(model, assigned, 1, rng, known=known)
    if lengths := model.parameters.named(Role.LENGTH_SCALE):
        built = sized_for_prior(built, draws, lambda like: build(like=like))
        known |= dict(zip(lengths, draws.columns(lengths)[0].tolist(), strict=True))
        draws = prior_draws(built.model, assigned, 1, rng, known=known)
    result = frame.copy()
    for place, encoding in enumerate(encodings):
        rows = Regression.from_built(built, place).predictive(draws, frame, Request(seed=seed))
        y = np.full(len(frame), np.nan)
        with np.errstate(all="ignore"):
            y[rows.positions] = rows.outcome(slice(0, rows.positions.size))[0]
        if not np.isfinite(y[rows.positions]).all():
            raise InputError(
                "The response overflows, or its mean is one that the family cannot have. Use "
                "smaller parameters, or narrower priors."
            )
        for name, values in _left_columns(encoding, frame, y, limits).items():
            places = matching_columns(frame.columns.tolist(), name)
            result[frame.columns[places[0]] if places else name] = values
    used = dict(zip(assigned, draws.values[0, 0].tolist(), strict=False))
    result.attrs = {"parameters": used, "seed": seed}
    return result


def _categories(
    formula: str | Sequence[str],
    frame: pd.DataFrame,
    family: ByResponse,
    link: ByResponse,
    given: Mapping[str, float],
) -> dict[str, int | Sequence[str]]:
    """For a formula that lists none: one more than the thresholds, or those in the design."""
    header, found = frame.columns.tolist(), dict[str, int | Sequence[str]]()
    responses = read_statements(formula, header, family, link).responses
    for own in responses:
        start = of_response("threshold[", own.name if len(responses) > 1 else "")
        if cuts := sum(name.startswith(start) for name in given):
            found[own.name] = cuts + 1
        elif own.family.response == "categorical" and matching_columns(header, own.name):
            found[own.name] = list(as_labels(column_of(frame, own.name)).levels)
    return found


def _unscaled(model: Model) -> Model:
    def at_offset(response: Response) -> Response:
        family, rows = response.family, response.rows
        start = model.predictors[response.predictor].offset
        if family.counts_trials and family.link.has_units:  # a probability of 0 has no spread
            start = start + 0.5
        if family.has_sigma and not family.is_location:  # its noise is measured on y itself
            rows = rows._replace(y=np.ones(rows.y.size))
        return replace(response, rows=rows, family=replace(family, start=lambda _: start))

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
        if row.role in SPREADS and value < 0:
            raise InputError(f"{name!r} is a spread, so it cannot be {value:g}.")
        is_inside = row.low < value <= row.high or (value == 0 and row.high == 1)
        if row.role in (Role.FAMILY, Role.LENGTH_SCALE, Role.STRUCTURE) and not is_inside:
            raise InputError(
                f"{name!r} lies between {row.low:g} and {row.high:g}, so not at {value:g}."
            )
    for term in model.latents:
        _check_correlations(term.cor_names, len(term.effects), known)
    residual = model.parameters.named(Role.RESIDUAL_CORRELATION)
    _check_correlations(residual, len(model.correlated), known)
    return known


def _check_correlations(pairs: list[str], size: int, known: Mapping[str, float]) -> None:
    values = [known[name] for name in pairs if name in known]
    if not values:
        return
    if len(values) < len(pairs):
        raise InputError(f"{listing(pairs)} are one matrix. Give values for all or none.")
    matrix = np.eye(size)
    matrix[np.triu_indices(size, 1)] = values
    if np.linalg.eigvalsh(matrix, "U")[0] < -1e-12:
        raise InputError(f"No effects can have those values of {listing(pairs)}.")


def _check_responses(encodings: list[Encoding], limits: object) -> None:
    for own in encodings:
        _check_left_side(own.plan)
        used = {name for node in own.plan.expressions for name in node.columns}
        for cause in (other.response.name for other in encodings if other.response.name in used):
            raise InputError(
                f"{cause} is simulated, and also predicts {own.response.name}. Simulate {cause} "
                "first, and make the result the design for the rest."
            )
    is_censored = any("cens" in own.plan.additions for own in encodings)
    if limits is not None and not (
        is_censored and isinstance(limits, tuple | list) and len(limits) == 2
    ):
        raise InputError(
            "limits is a pair such as (None, 10), for a formula with y | cens(side) ~."
        )


def _check_left_side(plan: Plan) -> None:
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


def _limit(frame: pd.DataFrame, limit: Limit) -> Floats:
    if isinstance(limit, str):
        return as_numbers(column_of(frame, limit))
    if not isinstance(limit, numbers.Real | None):
        raise InputError(f"A limit is a number, a column's name or None, not {limit!r}.")
    return np.full(len(frame), np.nan if limit is None else limit)


def _left_columns(
    encoding: Encoding, frame: pd.DataFrame, y: Floats, limits: tuple[Limit, Limit] | None
) -> dict[str, Any]:
    """The response as a table would hold it, and which side of a limit it fell."""
    plan, response, gaps = encoding.plan, encoding.response, np.isnan(y)
    if censoring := plan.additions.get("cens"):
        low, high = (_limit(frame, limit) for limit in limits or (None, None))
        if (low >= high).any():
            raise InputError("The first of the limits must be below the second.")
        sides = np.select([y <= low, y > high], ["left", "right"], "none")
        y = np.select([y <= low, y > high], [low, high], y)
        ends = [name for name in censoring.columns[1:] if not matching_columns(list(frame), name)]
        return {response.name: y, censoring.columns[0]: sides} | dict.fromkeys(ends, np.nan)
    is_ordered = encoding.family.response != "categorical"
    if (
        encoding.family.categories
        and plan.response
        and (declared_levels(plan.response) or not is_ordered)
    ):
        codes, levels = np.where(gaps, -1, y - 1).astype(np.intp), pd.Index(response.categories)
        return {response.name: pd.Categorical.from_codes(codes, levels, ordered=is_ordered)}
    whole = encoding.family.response != "continuous" and not gaps.any() and y.max() < 2**53
    return {response.name: y.astype(np.int64) if whole else y}
