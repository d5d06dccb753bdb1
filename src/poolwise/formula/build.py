"""Formulas and a table in; a model out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poolwise.data.columns import matching_columns
from poolwise.data.frames import as_frame
from poolwise.formula import identification
from poolwise.formula.assembly import assemble
from poolwise.formula.definitions import check_definitions
from poolwise.formula.design.estimability import find_estimability
from poolwise.formula.design.separation import separation_notes
from poolwise.formula.designed import Designed, design_response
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
from poolwise.formula.evaluation.limits import wrappers_of
from poolwise.formula.evaluation.memory import Memory
from poolwise.formula.evaluation.reading import Reading, read_formula, share_groups
from poolwise.formula.evaluation.side_tables import tables_named
from poolwise.formula.statements import ByResponse, Statement, read_statements
from poolwise.formula.syntax.mentions import columns_in, dot_columns
from poolwise.formula.syntax.nodes import Node, compound
from poolwise.formula.syntax.plan import Plan
from poolwise.formula.syntax.planning import make_plan
from poolwise.formula.syntax.splitting import Formulas
from poolwise.model import names
from poolwise.model.families import with_wrappers
from poolwise.model.model import Model
from poolwise.model.pooled.curves import UndefinedCurve
from poolwise.runtime.arrays import Ints
from poolwise.runtime.errors import InputError, listing, suggestion, whole_number


class BuiltResponse(NamedTuple):
    """How one response came from the data."""

    encoding: Encoding
    report: Report
    rows: Ints  # those of the model's that have it


@dataclass(frozen=True)
class Built:
    """A model, and how it came from the data."""

    model: Model
    responses: tuple[BuiltResponse, ...]  # in the model's order
    frame: pd.DataFrame  # the rows and columns that are used, the columns under the formula's names
    positions: Ints  # of those rows in the data
    tables: Mapping[str, pd.DataFrame | str]  # the side tables that the formulas name

    @property
    def encoding(self) -> Encoding:
        """That of the only response."""
        return self._only.encoding

    @property
    def report(self) -> Report:
        """That of the only response."""
        return self._only.report

    @contextmanager
    def naming_rows(self, data: object) -> Iterator[None]:
        """Say where in its `data` a curve is undefined, which the model cannot."""
        try:
            yield
        except UndefinedCurve as error:
            own = next(x for x in self.responses if x.encoding.response.name == error.response)
            cells = compound("+", "", *own.encoding.plan.known)
            table = Table(as_frame(data), Memory())
            where = table.describe_row(cells, int(self.positions[error.row]))
            raise InputError(error.told(where)) from None

    @property
    def _only(self) -> BuiltResponse:
        if len(self.responses) > 1:
            named = listing(own.name for own in self.model.responses)
            raise InputError(f"This needs a model with one response, and there are {named}.")
        return self.responses[0]


def build_model(
    formula: Formulas,
    data: object,
    *,
    family: ByResponse = None,
    link: ByResponse = None,
    sigma: str | None = None,
    tables: Mapping[str, Any] | None = None,
    response: bool = True,
    categories: int | Mapping[str, int | Sequence[str]] | None = None,
    like: Sequence[Encoding] = (),
    relearn: bool = False,
    shrunk: Sequence[str] = (),
) -> Built:
    """Evaluate formulas on a table. A response loses the rows that lack anything it needs.

    With `response=False` the table is a design to simulate from: it needs no response, and y is
    NaN. A response with categories then has those that the formula lists, or 1 to `categories`.

    `like` has each response's encoding in a fit whose rows these are. The formulas then mean what
    they did there, and their transforms are the same too, unless they `relearn` from what may be
    only some rows.

    `shrunk` names the linear predictors with a horseshoe, which keep their redundant columns.
    """
    frame = as_frame(data)
    header = frame.columns.tolist()
    statements, rescor = read_statements(formula, header, family, link)
    if sigma is not None and len(statements) > 1:
        raise InputError(
            "With several responses, give each sigma a formula in place of the option: "
            f"sigma({statements[0].name}) ~ 0 + C(week)."
        )
    texts = [text for own in statements for text in own.texts]
    defined = {name for x in statements for name, own in x.definitions.items() if not own.family}
    named = [name for name in columns_in(texts, sigma) if name not in defined]
    dot = like[0].dot if like else dot_columns(texts, header, sigma)
    dot = tuple(
        name for name in dot if name not in defined and all(name != own.name for own in statements)
    )
    plans = [
        make_plan(x.formula, sigma, dot, x.parameters, x.definitions).for_family(x.family)
        for x in statements
    ]
    identification.check_labels(plans)
    for own, plan in zip(statements, plans, strict=True):
        check_definitions(plan, own.family)
    side_tables = {} if like else tables_named(plans, tables)
    used, readings = list(dict.fromkeys([*named, *dot])), []
    with np.errstate(all="ignore"):
        for at, (own, plan) in enumerate(zip(statements, plans, strict=True)):
            memory = (
                Memory.resuming(like[at].learnt, relearn=relearn)
                if like
                else Memory(tables=side_tables)
            )
            if shrunk:
                memory.facts["rules"]["shrunk"] = list(shrunk)
            table = _table(frame, own, plans, used, memory)
            _check_columns(table, plans, [] if like else named, response)
            readings.append(_read(table, own, plan, response, is_refit=bool(like)))
            if own.family.per_category and not response:
                given = categories.get(own.name) if isinstance(categories, Mapping) else categories
                _declare_categories(table, plan, given)
        share_groups(readings, plans)
        designed = [
            _design(*own, response, len(plans) == 1)
            for own in zip(statements, plans, readings, strict=True)
        ]
        positions = reduce(np.union1d, [reading.rows.positions for reading in readings])
        model = assemble(designed, positions)
        if rescor:
            model = replace(model, correlated=identification.correlated_responses(designed))
        for one, joined in zip(designed, model.responses, strict=False) if response else ():
            identification.check_identified(one)
            is_wide = one.reading.rows.table.memory.shrunk and not model.has_estimate
            if one.plan.arithmetic:
                model = replace(model, has_estimate=False)  # for all that is known
            elif not is_wide and (notes := list(separation_notes(model, joined))):
                one.reading.rows.table.notes += notes
                model = replace(model, has_estimate=False)
        responses = tuple(
            _describe(statement, one, sigma, dot, positions)
            for statement, one in zip(statements, designed, strict=True)
        )
    return Built(model, responses, _used_frame(readings, used, positions), positions, side_tables)


def _table(
    frame: pd.DataFrame, statement: Statement, plans: list[Plan], used: list[str], memory: Memory
) -> Table:
    learn_zones(frame, used, memory)
    for name in set(statement.family.predictable).intersection(used) - names.RESERVED:
        memory.recall("reserved", name, lambda: True)
    return Table(with_written_groups(with_fitted_zones(frame, memory.facts), plans), memory)


def _read(
    table: Table, statement: Statement, plan: Plan, response: bool, is_refit: bool
) -> Reading:
    left.check_additions(plan, statement.family)
    identification.check_sigma(plan, statement.family)
    reading = read_formula(table, plan, statement.family, response=response, groups=True)
    identification.check_times(plan, reading)
    is_plain = not statement.names_family and not plan.additions.keys() - {"weights"}
    if response and is_plain and plan.response:
        left.refuse_two_values(plan.response, reading.observed.y)
    if response and "weights" in plan.additions and not is_refit:
        left.refuse_survey_weights(plan.additions["weights"], reading.observed.weights)
    return reading


def _design(
    statement: Statement, plan: Plan, reading: Reading, response: bool, is_alone: bool
) -> Designed:
    labels = left.describe_response(reading.rows.table, plan.response, statement.family, response)
    family = with_wrappers(statement.family, wrappers_of(plan.additions))
    family = family.with_formulas(statement.parameters).with_categories(len(labels.categories))
    plan = plan.with_copies([own.name for own in family.parameters if own.is_mean])
    return design_response(labels, family, plan, reading, is_alone=is_alone)


def _describe(
    statement: Statement, designed: Designed, sigma: str | None, dot: tuple[str, ...], rows: Ints
) -> BuiltResponse:
    plan, reading = designed.plan, designed.reading
    predictors = describe_columns(
        reading, [*plan.variables, *plan.known, *(x.factor[0] for x in plan.trends)], plan.fixed
    )
    further = describe_columns(reading, _auxiliary(plan), plan.fixed)
    kept = tuple(laid.kept for laid in designed.every_design)
    layouts = [laid.layout for laid in designed.every_design]
    encoding = Encoding(
        formula=statement.formula,
        sigma=sigma,
        family=designed.family,
        response=designed.labels,
        predictors=predictors,
        auxiliary={name: column for name, column in further.items() if name not in predictors},
        dot=dot,
        kept=kept,
        learnt=reading.rows.table.memory.facts,
        estimability=find_estimability(reading, plan, layouts, kept),
        parameters=statement.parameters,
        prefixes=designed.prefixes,
        definitions=statement.definitions,
    )
    columns = (column for layout in layouts for column in layout)
    report = make_report(reading, plan, columns, dot)
    own = reading.rows.positions
    places = np.arange(own.size) if own.size == rows.size else np.searchsorted(rows, own)
    return BuiltResponse(encoding, report, places)


def _check_columns(table: Table, plans: list[Plan], named: list[str], response: bool) -> None:
    """Every name must mean a column, even one that is only subtracted, and each a different one."""
    outcomes = [
        node
        for plan in plans
        for node in (plan.response, plan.additions.get("weights"), plan.additions.get("cens"))
    ]
    optional = {name for node in outcomes if node and not response for name in node.columns}
    in_curves = {name for plan in plans for node in plan.known for name in node.columns}
    spellings: dict[int, str] = {}
    for name in named:
        if name not in optional:
            if name in in_curves and not matching_columns(table.names, name):
                advice = suggestion(
                    name, [*map(str, table.names), *(x for own in plans for x in own.defined)]
                )
                raise InputError(
                    f"{name!r} is neither a column of the data nor a parameter. For a parameter, "
                    f"add a formula: {name} ~ 1. {advice}"
                )
            first = spellings.setdefault(table.place(name), name)
            if first != name:
                raise InputError(f"{first!r} and {name!r} are the same column. Spell it one way.")
    for node in (
        plan.response for plan in plans if plan.response in (*plan.variables, *plan.known)
    ):
        raise InputError(f"{node.text} is the response, so it cannot also be a predictor.")
    if not table.size:
        raise InputError("The data has no rows.")


def _declare_categories(table: Table, plan: Plan, count: int | Sequence[str] | None) -> None:
    if plan.response is None:
        raise InputError("The formula needs a name for its response: 'rating ~ x'.")
    levels = factors.declared_levels(plan.response) or (count if isinstance(count, list) else None)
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
    known = [call for name, call in plan.additions.items() if name not in ("weights", "cens")]
    return [*plan.every_offset, *known, *plan.strata]


def _used_frame(readings: list[Reading], named: list[str], positions: Ints) -> pd.DataFrame:
    table = readings[0].rows.table
    used = [name for name in named if any(own.rows.table.was_read(name) for own in readings)]
    places = [table.place(name) for name in used]
    taken = table.frame.take(places, axis=1)
    if positions.size < table.size:
        taken = taken.take(positions)
    if [table.names[place] for place in places] != used or taken.columns.name is not None:
        taken.columns = pd.Index(used)
    return taken
