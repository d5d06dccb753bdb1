"""How a fitted formula turns new rows into arrays."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from poolwise.data.frames import as_frame
from poolwise.formula.design.estimability import (
    Estimability,
    Gaps,
    find_estimability,
    measure_gaps,
    why_not_estimable,
)
from poolwise.formula.design.matrix import Variables, fill, lay_out
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.identities import with_fitted_labels
from poolwise.formula.evaluation.limits import mean_additions
from poolwise.formula.evaluation.memberships import Memberships
from poolwise.formula.evaluation.memory import Memory
from poolwise.formula.evaluation.moments import Timed
from poolwise.formula.evaluation.reading import Reading, levels_key, offset_source, read_formula
from poolwise.formula.evaluation.response import ResponseLabels
from poolwise.formula.evaluation.rows import read_rows
from poolwise.formula.evaluation.variables import Factor, make_variable, variable_sources
from poolwise.formula.syntax.plan import GroupPlan, Plan, make_plan
from poolwise.formula.syntax.terms import Term, Terms
from poolwise.model.families import find_family
from poolwise.model.family import Family
from poolwise.model.names import MU
from poolwise.model.observations import Observations
from poolwise.model.targets import NONZERO, find_target
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import InputError


@dataclass(frozen=True)
class InputColumn:
    """A column of the data that predictions depend on."""

    name: str
    kind: Literal["numeric", "factor"]
    typical: float | str  # the mean, or the commonest level; a date counts days since 1970
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class EncodedGroup:
    """One group term in new rows."""

    factor: str
    codes: Ints | None  # unseen levels count on from the fitted ones; None if groups were not read
    new_levels: tuple[str, ...]
    columns: Floats  # (effect, row), uncentred
    several: Memberships | None = None  # for mm(), whose first member `codes` is

    def take(self, rows: Ints) -> "EncodedGroup":
        """Some of the rows."""
        codes = None if self.codes is None else self.codes[rows]
        several = self.several and Memberships._make(own[:, rows] for own in self.several)
        return replace(self, codes=codes, columns=self.columns[:, rows], several=several)

    @property
    def members(self) -> list[tuple[Ints, Floats]]:
        """The codes of each group that a row belongs to, with what its effects multiply there."""
        if self.several is not None:
            return [(own, share * self.columns) for own, share in zip(*self.several, strict=True)]
        return [] if self.codes is None else [(self.codes, self.columns)]


@dataclass(frozen=True)
class EncodedPart:
    """One formula in new rows."""

    fixed: Floats  # (column, row), uncentred, in the order of the model's names
    offset: Floats
    groups: tuple[EncodedGroup, ...]  # in the formula's order; none if the plan left them out

    def take(self, rows: Ints) -> "EncodedPart":
        """Some of the rows."""
        groups = tuple(own.take(rows) for own in self.groups)
        return EncodedPart(self.fixed[:, rows], self.offset[rows], groups)


@dataclass(frozen=True)
class Encoded:
    """New rows as arrays. All but `usable` hold the usable rows only."""

    usable: Bools  # which of the given rows have nothing missing
    parts: Mapping[str, EncodedPart]  # as the plan has them
    rows: Observations
    gaps: Gaps | None = None  # None if the fit can estimate any row
    withheld: str = ""  # a sentence, if `estimable` left rows out
    timed: Timed | None = None  # for autocorrelated residuals

    @property
    def fixed(self) -> Floats:
        """Of the response's own formula."""
        return self.parts[MU].fixed

    @property
    def offset(self) -> Floats:
        """Of the response's own formula."""
        return self.parts[MU].offset

    @property
    def groups(self) -> tuple[EncodedGroup, ...]:
        """Of the response's own formula."""
        return self.parts[MU].groups

    def estimable(self) -> "Encoded":
        """Without the rows that the fit cannot estimate, unless they count for nothing."""
        if self.gaps is None:
            return self
        lost = self.gaps.broken.any(axis=0) & (self.rows.weights * self.rows.trials > 0)
        if not lost.any():
            return self
        usable, left = self.usable.copy(), np.flatnonzero(~lost)
        usable[self.usable] = ~lost
        parts = {name: part.take(left) for name, part in self.parts.items()}
        reason = why_not_estimable(self.gaps.causes, self.gaps.broken)
        withheld = f"{lost.sum():,} of the {usable.size:,} rows cannot be predicted: {reason}"
        timed = self.timed and self.timed.take(left)
        return Encoded(usable, parts, self.rows.take(left), self.gaps.take(left), withheld, timed)


@dataclass(frozen=True)
class Encoding:
    """A response's formulas, with all that they learnt from its rows. Columns go by their names."""

    formula: str
    sigma: str | None
    family: Family
    response: ResponseLabels
    predictors: Mapping[str, InputColumn]  # the columns behind fixed terms and group slopes
    auxiliary: Mapping[str, InputColumn]  # further ones, behind offsets, trials, se and sigma
    dot: tuple[str, ...]  # the columns that "." stands for
    # Which of its possible columns each of the plan's designs has.
    kept: tuple[tuple[int, ...], ...] = field(repr=False)
    learnt: dict[str, dict[str, Any]] = field(repr=False)
    estimability: Estimability = field(repr=False)
    parameters: Mapping[str, str]  # the right sides of those with a formula: {"sigma": "~ x"}
    prefixes: Mapping[str, str]  # by part of the plan, the name of its linear predictor

    @cached_property
    def plan(self) -> Plan:
        """The formula's parts."""
        plan = make_plan(self.formula, self.sigma, self.dot, self.parameters).for_family(
            self.family
        )
        return plan.with_copies([own.name for own in self.family.parameters if own.is_mean])

    @property
    def variables(self) -> Variables:
        """With their levels and coding, and no rows."""
        empty = pd.DataFrame(columns=list(self.predictors))
        table = Table(empty, Memory(self.learnt, learning=False))
        return {
            node: make_variable(read_rows(table, variable_sources(node)), node)
            for node in self.plan.variables
        }

    def fixed_terms(self, part: str = MU) -> dict[str, Term]:
        """The term behind each fixed column, by its unprefixed name, in the model's order."""
        columns = lay_out(self.plan.parts[part].fixed, self.variables)
        return {
            columns[at].name: columns[at].term for at in self.kept[self.plan.first_design(part)]
        }

    @property
    def group_columns(self) -> dict[str, tuple[str, ...]]:
        """The columns behind each grouping factor: {"batch:cask": ("batch", "cask")}."""
        return {
            group.name: tuple(dict.fromkeys(name for node in group.factor for name in node.columns))
            for group in self.plan.every_group
            if not group.process
        }

    @property
    def grouping(self) -> tuple[str, ...]:
        """The columns that define groups, or the moments of a latent ar()."""
        nodes = (node for x in self.plan.every_group if not x.is_trend for node in x.factor)
        return tuple(dict.fromkeys(name for node in nodes for name in node.columns))

    @property
    def group_levels(self) -> dict[str, tuple[str, ...]]:
        """The fitted levels of each grouping factor."""
        known = self.learnt.get("groups", {})
        return {x.name: tuple(known[levels_key(x.factor)]) for x in self.plan.every_group}

    def mean_plan(self, groups: str, parameter: str | None = None) -> Plan:
        """The parts that the expected response, or a parameter, depends on for a choice of groups.

        Group effects are centred on their predictor, so only a curve lets them move an average.
        """
        plan, target = self.plan, find_target(self.family, parameter)
        cancels = groups == "average" and target.is_straight(plan.parts)
        plan = replace(
            plan,
            additions=mean_additions(plan.additions) if parameter in (None, NONZERO) else {},
            strata=plan.strata if "sigma" in target.links else (),
            parameters={name: x for name, x in plan.parameters.items() if name in target.links},
            series=None,
        )
        if MU not in target.links:
            plan = replace(plan, fixed=Terms(False, ()), offsets=(), groups=())
        if groups == "typical" or cancels:
            return plan.with_groups(lambda group: group if group.is_trend else None)
        return plan

    def encode(
        self,
        data: object,
        *,
        response: bool = False,
        groups: bool | Collection[str] = True,
        plan: Plan | None = None,
        withhold: bool = True,
    ) -> Encoded:
        """Encode rows as the fitted ones were, learning nothing.

        `groups` says whether the grouping factors are read, or which; trends always are. `plan` may
        be a `mean_plan`.
        With their `response`, rows are to be scored, so by default only estimable ones are usable.
        """
        plan = plan or self.plan
        every = plan.every_group
        named = [x for x in every if (groups if isinstance(groups, bool) else x.name in groups)]
        read, named = plan, [*named, *plan.trends]
        if named:  # every term's effects are read, so the other terms borrow a factor
            read = plan.with_groups(
                lambda x: x if x in named else x._replace(factor=named[0].factor)
            )
        with np.errstate(all="ignore"):
            reading = self.read(data, read, response=response, groups=bool(named))
            designs: dict[int, Terms] = {}
            parts = {}
            for name, part in plan.parts.items():
                own = dict(enumerate(part.sums, self.plan.first_design(name)))
                designs |= {at: terms for at, terms in own.items() if not terms.is_empty}
                fixed, *effects = (self._columns(reading, *design) for design in own.items())
                terms = map(partial(self._group, reading), part.groups, effects)
                parts[name] = EncodedPart(fixed, reading.offsets[name], tuple(terms))
            gaps = measure_gaps(self.estimability.relations, designs, reading)
        encoded = Encoded(reading.rows.usable, parts, reading.observed, gaps, timed=reading.timed)
        return encoded.estimable() if response and withhold else encoded

    def estimability_in(self, rows: pd.DataFrame) -> Estimability:
        """What a fit to these rows could estimate, with this encoding's columns."""
        with np.errstate(all="ignore"):
            return find_estimability(
                self.read(rows, self.plan, response=True), self.plan, self.kept
            )

    def read(self, data: object, plan: Plan, *, response: bool, groups: bool = False) -> Reading:
        """The variables of a plan, in new rows."""
        table = self._table(data, plan)
        return read_formula(table, plan, self.family, response=response, groups=groups)

    def prepared(self, data: object) -> pd.DataFrame:
        """Each variable after its transforms, in every row. A missing value leaves a gap."""
        table = self._table(data, self.plan)
        prepared: dict[str, Any] = {}
        with np.errstate(all="ignore"):
            for node in self.plan.variables:
                rows = read_rows(table, variable_sources(node))
                variable = make_variable(rows, node)
                if isinstance(variable, Factor):
                    codes = np.full(table.size, -1)
                    codes[rows.usable] = variable.labels.codes
                    levels = pd.Index(variable.labels.levels)
                    name = node.text if variable.name in prepared else variable.name
                    prepared[name] = pd.Categorical.from_codes(codes, levels)
                    continue
                named = dict(zip(variable.names, variable.columns, strict=True))
                if variable.penalised is not None:
                    named |= dict(zip(variable.penalised_names, variable.penalised, strict=True))
                for name, values in named.items():
                    prepared[name] = np.full(table.size, np.nan)
                    prepared[name][rows.usable] = values
            for call in self.plan.every_offset:
                source = offset_source(call)
                prepared[call.text] = np.array(read_rows(table, [source]).whole[source])
        return pd.DataFrame(prepared, index=table.frame.index)

    def _table(self, data: object, plan: Plan) -> Table:
        frame = with_fitted_labels(as_frame(data), plan, self.learnt)
        return Table(frame, Memory(self.learnt, learning=False))

    def _columns(self, reading: Reading, design: int, terms: Terms) -> Floats:
        columns = lay_out(terms, reading.variables)
        kept = [columns[place] for place in self.kept[design] if columns]
        return fill(kept, reading.variables, reading.rows.size)

    def _group(self, reading: Reading, group: GroupPlan, columns: Floats) -> EncodedGroup:
        codes, levels = reading.groups.get(group.factor, (None, ()))
        unseen = levels[len(self.learnt["groups"][levels_key(group.factor)]) :]
        return EncodedGroup(
            group.name, codes, unseen, columns, reading.memberships.get(group.factor)
        )

    def to_json(self) -> dict[str, Any]:
        """Plain dicts, lists, text and numbers."""
        stored = {
            "formula": self.formula,
            "sigma": self.sigma,
            "family": self.family.name,
            "link": self.family.link.name,
            "wrappers": sorted(self.family.wrappers),
            "response": asdict(self.response),
            "predictors": [asdict(predictor) for predictor in self.predictors.values()],
            "auxiliary": [asdict(predictor) for predictor in self.auxiliary.values()],
            "dot": self.dot,
            "kept": self.kept,
            "learnt": self.learnt,
            "estimability": vars(self.estimability),
            "parameters": self.parameters,
            "prefixes": self.prefixes,
        }
        return dict(json.loads(json.dumps(stored)))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`. The formula is parsed afresh, under the same rules."""
        try:
            encoding = cls(
                formula=stored["formula"],
                sigma=stored["sigma"],
                family=find_family(
                    stored["family"],
                    stored["link"],
                    len(stored["response"]["categories"]),
                    stored["parameters"],
                    wrappers=frozenset(stored.get("wrappers", ())),
                ),
                response=ResponseLabels(**with_tuples(stored["response"])),
                predictors={x["name"]: InputColumn(**with_tuples(x)) for x in stored["predictors"]},
                auxiliary={x["name"]: InputColumn(**with_tuples(x)) for x in stored["auxiliary"]},
                dot=tuple(stored["dot"]),
                kept=tuple(tuple(map(int, places)) for places in stored["kept"]),
                learnt={topic: dict(facts) for topic, facts in stored["learnt"].items()},
                estimability=Estimability.from_json(stored["estimability"]),
                parameters=dict(stored["parameters"]),
                prefixes=dict(stored["prefixes"]),
            )
            if len(encoding.kept) != len(encoding.plan.designs):
                raise ValueError("its designs are not those of its formula")
            _ = encoding.group_levels
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise InputError(f"The saved formula is damaged: {error}") from None
        return encoding


def with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A record's fields from JSON, which has only lists."""
    return {name: tuple(x) if isinstance(x, list) else x for name, x in fields.items()}
