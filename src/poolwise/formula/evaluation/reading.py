"""One pass over a table, shared by a fit and by its predictions so that the two always agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poolwise.data.codes import refuse_labelled_codes
from poolwise.data.columns import Labels, natural_key
from poolwise.data.levels import crossed, match_levels
from poolwise.formula.design.matrix import Variables
from poolwise.formula.evaluation import factors
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.memberships import (
    Memberships,
    membership_sources,
    read_memberships,
)
from poolwise.formula.evaluation.moments import Timed, series_of, time_of
from poolwise.formula.evaluation.response import check_size, left_sources, observe
from poolwise.formula.evaluation.rows import Rows, Source, read_rows
from poolwise.formula.evaluation.side_tables import structure_of, table_of
from poolwise.formula.evaluation.uncertain import doubts
from poolwise.formula.evaluation.variables import make_variable, variable_sources
from poolwise.formula.syntax.nodes import NAME, RELATED, Node, compound, listed
from poolwise.formula.syntax.plan import Plan, plain_name
from poolwise.formula.syntax.terms import Term
from poolwise.model.family import Family
from poolwise.model.names import MU
from poolwise.model.observations import Observations
from poolwise.model.structures.structure import Structure
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing, suggestion


@dataclass(frozen=True)
class Reading:
    """A formula's parts in a table's usable rows."""

    rows: Rows
    variables: Variables
    offsets: dict[str, Floats]  # for each part of the plan
    observed: Observations
    strata: tuple[str, ...]  # the levels between which sigma differs
    groups: dict[Term, Labels]  # by factor; fitted levels come first
    memberships: dict[Term, Memberships]  # of each mm(), whose first member is in `groups`
    structures: dict[Term, Structure]  # of each gr() and car(), in a fit
    timed: Timed | None  # for autocorrelated residuals, if the table says when its rows were

    def known(self, node: Node) -> Floats:
        """The values of one of the plan's."""
        return np.asarray(self.rows.numbers(Source(node, Table.numbers)))

    @property
    def offset(self) -> Floats:
        """That of the response's own formula."""
        return self.offsets[MU]


def offset_source(call: Node) -> Source:
    """What must be read for an offset."""
    return Source(call.operands[0], Table.numbers)


def doubt_source(imputed: Plan) -> Source:
    """What must be read to know where a predictor has gaps or errors."""
    assert imputed.response is not None
    nodes = imputed.response, *imputed.additions["mi"].operands
    return Source(compound("doubts", nodes[-1].text, *nodes), doubts)


def read_formula(
    table: Table, plan: Plan, family: Family, *, response: bool, groups: bool
) -> Reading:
    """Evaluate a formula, leaving out its response or its grouping factors if asked."""
    left = left_sources(plan, family, table, response)
    offsets = [offset_source(call) for call in plan.every_offset]
    grouping = [Source(node, Table.labels) for node in plan.factors if groups]
    strata = [Source(node, Table.value) for node in plan.strata]
    right = (source for node in plan.variables for source in variable_sources(node))
    counts = [left[field] for field in ("weights", "trials") if field in left]
    several = [source.node for source in grouping if source.node.head == "mm"]
    further = [source for call in several for source in membership_sources(call)]
    series = plan.series if plan.series and table.has(plan.series) else None
    when = [Source(series, series_of), Source(series, time_of)] if series else []
    every = *left.values(), *right, *offsets, *grouping, *further, *strata, *when
    every += (
        *(Source(x, Table.numbers) for x in plan.known),
        *map(doubt_source, plan.imputed.values()),
    )
    rows = read_rows(table, every, counts)
    if table.memory.learning and not rows.size:
        gaps = [f"{name} in {count:,}" for name, count in rows.missing_by_column().items()]
        raise InputError(
            f"No row is complete: of {table.size:,} rows, values are missing for "
            f"{', '.join(gaps) or 'a term in all'}. Leave out or impute the emptiest columns."
        )
    _check_codes(rows, plan)
    variables = {node: make_variable(rows, node) for node in plan.variables}
    sums = {name: _offset(rows, part) for name, part in plan.parts.items()}
    observed = observe(rows, left, plan, family)
    levels: tuple[str, ...] = ()
    if strata:
        observed.stratum[:], levels = _strata(rows, strata)
    related = [
        source for source in grouping if source.node.head in RELATED and table.memory.learning
    ]
    structures: dict[Term, Structure] = {
        (x.node,): structure_of(table, x.node, table.labels(x.node)) for x in related
    }
    parts = {
        x.node: _group_part(rows, x, structures.get((x.node,)))
        for x in grouping
        if x.node not in several
    }
    memberships: dict[Term, Memberships] = {}
    for call in several:
        memberships[call,], known = read_memberships(rows, call)
        parts[call] = Labels(memberships[call,].codes[0], known)
    crossings = dict.fromkeys(group.factor for group in plan.every_group if groups)
    labels = {term: _crossing(rows, term, [parts[node] for node in term]) for term in crossings}
    timed = Timed(rows.labels(when[0]), rows.numbers(when[1])) if when else None
    return Reading(rows, variables, sums, observed, levels, labels, memberships, structures, timed)


def _offset(rows: Rows, part: Plan) -> Floats:
    offset = np.zeros(rows.size)
    for source in map(offset_source, part.offsets):
        offset += rows.numbers(source)
        check_size(rows, source.node, offset)
    return offset


def share_groups(readings: Sequence[Reading], plans: Sequence[Plan]) -> None:
    """Give each grouping factor the levels that it has in any response's rows."""
    uses: dict[str, list[tuple[Reading, Term]]] = {}
    for reading, plan in zip(readings, plans, strict=True):
        for group in plan.every_group:
            uses.setdefault(group.name, []).append((reading, group.factor))
    for own in uses.values():
        each = list(dict.fromkeys(reading.groups[term].levels for reading, term in own))
        if len(each) == 1:
            continue
        every, longest = {level for levels in each for level in levels}, max(each, key=len)
        levels = list(longest) if len(longest) == len(every) else sorted(every, key=natural_key)
        for reading, term in own:
            factors.check_spelling(reading.rows.table, term[0], levels)
            if own_members := reading.memberships.get(term):
                codes = match_levels(
                    Labels(own_members.codes, reading.groups[term].levels), levels
                ).codes
                reading.memberships[term] = own_members._replace(codes=codes)
            reading.groups[term] = match_levels(reading.groups[term], levels)
            reading.rows.table.memory.facts["groups"][levels_key(term)] = levels


def _check_codes(rows: Rows, plan: Plan) -> None:
    """An amount may have a labelled code only if the formula says what to make of it."""
    table = rows.table
    parts = [part for source in rows.whole for part in source.node.walk()]
    amounts = {part.operands[0].value for part in parts if part.head == "as.numeric"}
    outcome = filter(table.was_read, plan.response.columns if plan.response else ())
    for name in dict.fromkeys([*table.number_columns, *outcome]):
        column = table.column(name)
        if column.dtype == object and name not in amounts and not table.memory.is_format_1:
            calls = (part for part in parts if name in part.columns)
            handled = {code for call in calls for code in listed(call.options.get("missing", ()))}
            refuse_labelled_codes(column.where(rows.usable), handled)


def levels_key(term: Term) -> str:
    """Where a grouping factor's levels are remembered."""
    return ":".join(node.key for node in term)


def _group_part(rows: Rows, source: Source, structure: Structure | None) -> Labels:
    node, labels = source.node, rows.labels(source)

    def learn() -> list[str]:
        if structure is not None:
            return list(structure.levels)
        if node.head != NAME or rows.table.column(node.value).dtype.kind not in "iuf":
            factors.check_spelling(rows.table, node, labels.levels)
        return list(labels.levels)

    known = rows.table.memory.recall("groups", node.key, learn)
    matched = match_levels(labels, known)
    if node.head in RELATED and (absent := matched.levels[len(known) :]):
        raise InputError(
            f"The table {table_of(node)[1]!r} lacks {listing(absent)} of {plain_name(node)}. Add "
            f"each to it, with no relatives if none are known. {suggestion(absent[0], known[:500])}"
        )
    factors.check_new_groups(node, matched, known)
    return matched


def _crossing(rows: Rows, term: Term, parts: list[Labels]) -> Labels:
    if len(parts) == 1:
        return parts[0]
    labels = crossed(parts)
    known = rows.table.memory.recall("groups", levels_key(term), lambda: list(labels.levels))
    return match_levels(labels, known)


def _strata(rows: Rows, sources: list[Source]) -> Labels:
    parts = []
    for source in sources:
        value = rows.value(source)
        if not isinstance(value, Labels):
            raise InputError(
                f"sigma differs between the levels of a factor, and {source.node.text} holds "
                f"numbers. For one sigma at each of its values, write C({source.node.text})."
            )
        parts.append(factors.settle_levels(rows, source.node, value))
    labels, term = crossed(parts), tuple(source.node for source in sources)
    known = rows.table.memory.recall("strata", levels_key(term), lambda: list(labels.levels))
    if len(known) > factors.MOST_LEVELS:
        raise InputError(f"sigma may take at most {factors.MOST_LEVELS:,} values.")
    whole = compound(":", ":".join(map(plain_name, term)), *term)
    return factors.in_known_levels(rows, whole, labels, known)
