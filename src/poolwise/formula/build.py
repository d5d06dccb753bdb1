"""A formula and a table in; a model out."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from poolwise.data.frames import as_frame
from poolwise.formula.design.designer import Designer
from poolwise.formula.design.estimability import find_estimability
from poolwise.formula.design.matrix import Column, lay_out
from poolwise.formula.design.separation import separation_note
from poolwise.formula.encoding.encoding import Encoding
from poolwise.formula.encoding.report import Report
from poolwise.formula.encoding.summary import describe_columns, make_report
from poolwise.formula.evaluation import factors
from poolwise.formula.evaluation import response as left
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.identities import (
    learn_zones,
    with_fitted_zones,
    with_written_groups,
)
from poolwise.formula.evaluation.memory import Memory
from poolwise.formula.evaluation.reading import Reading, read_formula
from poolwise.formula.evaluation.variables import Factor, check_cells, smooth_name
from poolwise.formula.syntax.nodes import Node
from poolwise.formula.syntax.plan import GroupPlan, Plan, columns_named, dot_columns, make_plan
from poolwise.model import names
from poolwise.model.families import find_family
from poolwise.model.family import SIGMA, Family
from poolwise.model.latent import Latent
from poolwise.model.model import Model
from poolwise.model.predictor import LinearPredictor, Loading, Smooth
from poolwise.model.response import Argument, Response
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, whole_number

MOST_EFFECTS = 100  # in one group term


@dataclass(frozen=True)
class Built:
    """A model, and how it came from the data."""

    model: Model
    encoding: Encoding
    frame: pd.DataFrame  # the rows and columns that are used, the columns under the formula's names
    positions: Ints  # of those rows in the data
    report: Report


def build_model(
    formula: str,
    data: object,
    *,
    family: str | None = None,
    link: str | None = None,
    sigma: str | None = None,
    response: bool = True,
    categories: int | None = None,
    like: Encoding | None = None,
    relearn: bool = False,
) -> Built:
    """Evaluate a formula on a table, dropping the rows in which anything it needs is missing.

    With `response=False` the table is a design to simulate from: it needs no response, and y is
    NaN. An ordered response then has the levels that the formula lists, or 1 to `categories`.

    `like` is the encoding of a fit whose rows these are. The formula then means what it did there,
    and its transforms are the same too, unless they `relearn` from what may be only some rows.
    """
    named = columns_named(formula, sigma)
    frame = as_frame(data)
    chosen = find_family("gaussian" if family is None else family, link)
    dot = like.dot if like else dot_columns(formula, frame.columns.tolist(), sigma)
    plan = make_plan(formula, sigma, dot)
    left.check_additions(plan, chosen)
    memory = Memory.resuming(like.learnt, relearn=relearn) if like else Memory()
    learn_zones(frame, dict.fromkeys([*named, *dot]), memory)
    table = Table(with_written_groups(with_fitted_zones(frame, memory.facts), plan), memory)
    _check_columns(table, plan, [] if like else named, response)
    with np.errstate(all="ignore"):
        reading = read_formula(table, plan, chosen, response=response, groups=True)
        if (
            response
            and family is None
            and plan.response
            and not plan.additions.keys() - {"weights"}
        ):
            left.refuse_two_values(plan.response, reading.observed.y)
        if response and "weights" in plan.additions and not like:
            left.refuse_survey_weights(plan.additions["weights"], reading.observed.weights)
        if chosen.response == "ordered" and not response:
            _declare_categories(table, plan, categories)
        described = left.describe_response(table, plan.response, chosen, response)
        chosen = chosen.with_categories(len(described.categories))
        model, layouts, kept = _assemble(reading, plan, chosen, described.name)
        if response:
            _check_identified(model, plan)
            if note := separation_note(model.responses[0], model.predictors[0]):
                table.notes.append(note)
                model = replace(model, has_estimate=False)
        predictors = describe_columns(reading, plan.variables, plan.fixed)
        further = describe_columns(reading, _auxiliary(plan), plan.fixed)
    auxiliary = {name: column for name, column in further.items() if name not in predictors}
    learnt = table.memory.facts, find_estimability(reading, plan, kept)
    encoding = Encoding(
        formula, sigma, chosen, described, predictors, auxiliary, dot, kept, *learnt
    )
    report = make_report(reading, plan, (column for layout in layouts for column in layout), dot)
    used = _used_frame(reading, list(filter(table.was_read, dict.fromkeys([*named, *dot]))))
    return Built(model, encoding, used, reading.rows.positions, report)


def _check_columns(table: Table, plan: Plan, named: list[str], response: bool) -> None:
    """Every name must mean a column, even one that is only subtracted, and each a different one."""
    outcomes = [plan.response, plan.additions.get("weights"), plan.additions.get("cens")]
    optional = {name for node in outcomes if node and not response for name in node.columns}
    spellings: dict[int, str] = {}
    for name in named:
        if name not in optional:
            first = spellings.setdefault(table.place(name), name)
            if first != name:
                raise InputError(f"{first!r} and {name!r} are the same column. Spell it one way.")
    if plan.response in plan.variables:
        raise InputError(f"{plan.response.text} is the response, so it cannot also be a predictor.")
    if not table.size:
        raise InputError("The data has no rows.")


def _declare_categories(table: Table, plan: Plan, count: int | None) -> None:
    if plan.response is None:
        raise InputError("The formula needs a name for its response: 'rating ~ x'.")
    levels = factors.declared_levels(plan.response)
    if levels is None and count is None:
        raise InputError(
            "Say which categories the response has, as in "
            f"ordered({plan.response.text}, levels=1:5) ~."
        )
    size = len(levels) if levels is not None else count
    size = whole_number("The number of categories", size, 2, left.MOST_CATEGORIES)
    numbered = [str(level) for level in range(1, size + 1)]
    table.memory.recall("levels", plan.response.key, lambda: levels or numbered)


def _auxiliary(plan: Plan) -> list[Node]:
    known = [call for name, call in plan.additions.items() if name in ("trials", "se")]
    return [*plan.offsets, *known, *plan.strata]


def _assemble(
    reading: Reading, plan: Plan, family: Family, name: str
) -> tuple[Model, list[list[Column]], tuple[tuple[int, ...], ...]]:
    """The model, and for each of its designs the possible columns and the places of those kept."""
    if family.categories and not plan.fixed.intercept:
        raise InputError(
            "An ordinal model's thresholds take the place of its intercept, which cannot be "
            "removed as well. Leave out the '0 +' or '- 1'."
        )
    table = reading.rows.table
    # A saved fit's priors are on the centred columns that it had, which format 1 made more simply.
    is_format_1 = table.memory.is_format_1 and table.memory.is_settled
    weights = reading.observed.weights if is_format_1 else reading.rows.frequencies
    shares = weights / weights.mean() if weights.any() and (weights != 1).any() else None
    count = weights.size if is_format_1 else max(weights.sum(), weights.size)
    designer = Designer(
        reading.variables, weights.size, shares, count, not family.has_sigma, table.notes
    )
    sums = [plan.fixed, *(group.effects for group in plan.groups)]
    layouts = [lay_out(terms, reading.variables) for terms in sums]
    check_cells(sum(map(len, layouts)), weights.size)
    if shares is not None:
        _check_levels_count(reading, weights)
    fixed, kept = designer.design(layouts[0], may_stretch=not is_format_1)
    if not fixed.names and not plan.groups:
        raise InputError("The formula leaves nothing to estimate. For a mean alone, write y ~ 1.")
    terms = [
        _group_term(designer, group, layout, reading, place)
        for place, (group, layout) in enumerate(zip(plan.groups, layouts[1:], strict=True))
    ]
    loadings = tuple(loading for term in terms for loading in term.loadings)
    smooths = _smooths([layouts[0][place] for place in kept])
    predictor = LinearPredictor(
        "", reading.offset, fixed, loadings, smooths, bool(family.categories)
    )
    response = Response(name, family, reading.observed, 0, _arguments(plan, family, reading.strata))
    latents = tuple(term.latent for term in terms)
    model = Model((response,), (predictor,), latents, has_estimate=len(fixed.names) < count)
    _check_repeats(model)
    return model, layouts, (tuple(kept), *(term.kept for term in terms))


class _GroupTerm(NamedTuple):
    latent: Latent
    loadings: list[Loading]
    kept: tuple[int, ...]


def _group_term(
    designer: Designer, group: GroupPlan, layout: list[Column], reading: Reading, place: int
) -> _GroupTerm:
    if len(layout) > MOST_EFFECTS:
        raise InputError(
            f"{len(layout):,} effects would vary by {group.name}, and the limit is {MOST_EFFECTS}. "
            f"For a factor with many levels, write (1 | {group.name}:factor)."
        )
    where = f" from the effects of {group.name}"
    design, kept = designer.design(layout, where=where, independent=not group.correlated)
    if not kept:
        raise InputError(f"The effects that vary by {group.name} are zero in every row.")
    codes, levels = reading.groups[group.factor]
    latent = Latent(
        group.name, levels, design.names, group.correlated, design.basis, design.spreads
    )
    loadings = [Loading(place, at, codes, values) for at, values in enumerate(design.columns)]
    return _GroupTerm(latent, loadings, tuple(kept))


def _check_repeats(model: Model) -> None:
    seen: set[tuple[str, str]] = set()
    codes: dict[str, Ints] = {}
    for place, term in enumerate(model.latents):
        own = model.codes(place)
        first = codes.setdefault(term.factor, own)
        if first is not own and not np.array_equal(first, own):
            raise InputError(f"Two different grouping factors are both named {term.factor!r}.")
        for effect in term.effects:
            if (effect, term.factor) in seen:
                raise InputError(
                    f"{effect} varies by {term.factor} in two terms. Keep it in one: a term has an "
                    f"intercept unless it starts with 0, as in (0 + x | {term.factor})."
                )
            seen.add((effect, term.factor))


def _smooths(columns: list[Column]) -> tuple[Smooth, ...]:
    places: dict[str, list[int]] = {}
    for place, column in enumerate(columns):
        if column.penalised:
            places.setdefault(smooth_name(column.parts[0].node), []).append(place)
    return tuple(Smooth(name, tuple(own)) for name, own in places.items())


def _arguments(plan: Plan, family: Family, strata: tuple[str, ...]) -> dict[str, Argument]:
    sigmas = _sigma_names(plan, family, strata)
    return {x.name: Argument(sigmas if x == SIGMA else (x.name,)) for x in family.parameters}


def _sigma_names(plan: Plan, family: Family, strata: tuple[str, ...]) -> tuple[str, ...]:
    known = "se" in plan.additions and not plan.additions["se"].flag("sigma")
    if family.has_sigma and not known:
        return tuple(map(names.sigma, strata)) or (names.sigma(),)
    if strata and known:
        raise InputError("With se() there is no sigma, unless it is asked for: se(s, sigma=TRUE).")
    if strata:
        raise InputError(f"The {family.name} family has no sigma. Leave out the sigma formula.")
    return ()


def _check_levels_count(reading: Reading, counts: Floats) -> None:
    """Against a baseline that counts for nothing, the other levels' names would mislead."""
    for variable in reading.variables.values():
        if isinstance(variable, Factor):
            totals = np.bincount(variable.labels.codes, counts)
            if not totals[variable.omitted]:
                raise InputError(
                    f"Every row of {variable.column_name(variable.omitted)}, the level that the "
                    "others are compared with, has weight zero or no trials. Leave those rows out "
                    "of the table."
                )


def _check_identified(model: Model, plan: Plan) -> None:
    rows, offset = model.responses[0].rows, model.predictors[0].offset
    estimated = bool(model.responses[0].sigmas) and "se" not in plan.additions
    exact = estimated and model.size > 1 and not (offset.any() or rows.censoring.any())
    if exact and plan.response and rows.y.min() == rows.y.max():
        raise InputError(
            f"The response {plan.response.text} is {rows.y[0]:g} in every row that is used, so "
            "there is no variation to model."
        )
    for place, term in enumerate(model.latents):
        if len(term.levels) < 2:
            raise InputError(
                f"{term.factor} has one group only, {term.levels[0]!r}, so its spread cannot be "
                "told from the intercept. Remove the group term."
            )
        if estimated and len(term.levels) == model.size and _sets_level(model.columns(place)):
            raise InputError(
                f"Each group of {term.factor} has one row, so the spread between groups cannot be "
                "told from sigma. Remove the group term, or give known errors with y | se(s) ~."
            )


def _sets_level(columns: Floats) -> bool:
    """Whether they begin with an intercept, or with the dummies that stand in for one."""
    return bool((columns.cumsum(axis=0) == 1).all(axis=1).any())


def _used_frame(reading: Reading, used: list[str]) -> pd.DataFrame:
    table = reading.rows.table
    places = [table.place(name) for name in used]
    taken = table.frame.take(places, axis=1)
    if reading.rows.size < table.size:
        taken = taken.take(reading.rows.positions)
    if [table.names[place] for place in places] != used or taken.columns.name is not None:
        taken.columns = pd.Index(used)
    return taken
