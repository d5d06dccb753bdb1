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
    find_estimability,
    measure_gaps,
)
from poolwise.formula.design.matrix import Variables, fill, lay_out
from poolwise.formula.encoding.encoded import Encoded, EncodedGroup, EncodedPart
from poolwise.formula.evaluation.as_seen import as_seen
from poolwise.formula.evaluation.evaluate import Table
from poolwise.formula.evaluation.identities import with_fitted_labels
from poolwise.formula.evaluation.limits import mean_additions
from poolwise.formula.evaluation.memory import Memory
from poolwise.formula.evaluation.reading import (
    Reading,
    doubt_source,
    levels_key,
    offset_source,
    read_formula,
)
from poolwise.formula.evaluation.response import ResponseLabels
from poolwise.formula.evaluation.rows import read_rows
from poolwise.formula.evaluation.uncertain import doubts
from poolwise.formula.evaluation.variables import Factor, make_variable, variable_sources
from poolwise.formula.shapes import Shapes, Slope, asked_of_curve, is_shaped
from poolwise.formula.syntax.plan import Definition, GroupPlan, Plan
from poolwise.formula.syntax.planning import make_plan
from poolwise.formula.syntax.terms import Term, Terms
from poolwise.model.families import find_family
from poolwise.model.family import Family
from poolwise.model.links import IDENTITY
from poolwise.model.names import BRMS_PARAMETERS, MU
from poolwise.model.targets import NONZERO, Target, find_target
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing


@dataclass(frozen=True)
class InputColumn:
    """A column of the data that predictions depend on."""

    name: str
    kind: Literal["numeric", "factor"]
    typical: float | str  # the mean, or the commonest level; a date counts days since 1970
    levels: tuple[str, ...] = ()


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
    definitions: Mapping[str, Definition] = field(default_factory=dict)

    @cached_property
    def plan(self) -> Plan:
        """The formula's parts."""
        plan = make_plan(
            self.formula, self.sigma, self.dot, self.parameters, self.definitions
        ).for_family(self.family)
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

    def target(self, parameter: str | None = None) -> Target:
        """What a mean is of: the response, its family's parameter, or arithmetic of its curve's."""
        if (asked := asked_of_curve(self.plan, parameter)) is not None:
            own = self.plan.curve_parameters.get(str(parameter), self.plan)
            plain = Target(lambda eta, *_: eta, {MU: IDENTITY}, frozenset([MU]))
            links = {MU: IDENTITY, asked.text: own.link}
            return Target(plain.function, links, frozenset(), unshaped=plain)
        target = find_target(self.family, parameter)
        parts = (self.plan.parts.get(name) for name in target.links)
        if not any(own and (own.arithmetic or own.uncertain) for own in parts):
            return target
        return replace(
            target, linear=frozenset(), is_exponential=False, is_eta=False, unshaped=target
        )

    def parameter_name(self, written: str | None) -> str | None:
        """A family's parameter may be spelt as in brms, unless the curve has that name."""
        return (
            written if written in self.definitions else BRMS_PARAMETERS.get(str(written), written)
        )

    def mean_plan(self, groups: str, parameter: str | None = None) -> Plan:
        """The parts that the expected response, or a parameter, depends on for a choice of groups.

        Group effects are centred on their predictor, so only a curve lets them move an average.
        """
        plan, target = self.plan, self.target(parameter)
        cancels = groups == "average" and target.is_straight(plan.parts)
        nothing: Any = {"fixed": Terms(False, ()), "offsets": (), "groups": ()}
        if asked := asked_of_curve(plan, parameter):
            plan = replace(plan, arithmetic=asked, **nothing)
        read = plan.reads(target.links)
        plan = replace(
            plan,
            additions=mean_additions(plan.additions) if parameter in (None, NONZERO) else {},
            strata=plan.strata if "sigma" in target.links else (),
            parameters={name: x for name, x in plan.parameters.items() if name in read},
            defined={name: x for name, x in plan.defined.items() if name in read},
            series=None,
        )
        if MU not in read:
            plan = replace(plan, arithmetic=None, **nothing)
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
        frame = as_frame(data)
        before = as_seen(frame) if self.plan.imputed else None
        plan = self._for_gaps([frame] if before is None else [frame, before], plan or self.plan)
        every = plan.every_group
        named = [x for x in every if (groups if isinstance(groups, bool) else x.name in groups)]
        read, named = plan, [*named, *plan.trends]
        if named:  # every term's effects are read, so the other terms borrow a factor
            read = plan.with_groups(
                lambda x: x if x in named else x._replace(factor=named[0].factor)
            )
        with np.errstate(all="ignore"):
            reading = seen = self.read(frame, read, response=response, groups=bool(named))
            if before is not None and plan.imputed:
                seen = self.read(before, read, response=response, groups=bool(named))
                _check_same_rows(reading, seen)
            rows = {name: seen if name in plan.imputed else reading for name in plan.parts}
            parts = {name: self._part(rows[name], name, own) for name, own in plan.parts.items()}
            designs = {
                at: terms
                for name, own in plan.parts.items()
                for at, terms in enumerate(own.sums, self.plan.first_design(name))
                if not terms.is_empty
            }
            gaps = measure_gaps(self.estimability.relations, designs, reading)
        encoded = Encoded(reading.rows.usable, parts, reading.observed, gaps, timed=reading.timed)
        if is_shaped(plan):
            shapes = Shapes(plan, reading, self.prefixes, seen)
            slopes = {
                name: (own.part, self._part(rows[own.part], own.part, plan.parts[own.part], own))
                for name, own in shapes.slopes.items()
            }
            encoded = replace(encoded, shaping=shapes.shaping, slopes=slopes, noises=shapes.noises)
        return encoded.estimable() if response and withhold else encoded

    def estimability_in(self, rows: pd.DataFrame) -> Estimability:
        """What a fit to these rows could estimate, with this encoding's columns."""
        with np.errstate(all="ignore"):
            reading = self.read(rows, self.plan, response=True)
            layouts = [lay_out(terms, reading.variables) for terms in self.plan.designs]
            return find_estimability(reading, self.plan, layouts, self.kept)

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

    def _for_gaps(self, frames: list[pd.DataFrame], plan: Plan) -> Plan:
        """Without the model of a predictor that these rows give exactly, nor its columns."""
        if not plan.imputed:
            return plan
        tables = [self._table(frame, plan) for frame in frames]
        pairs = {name: doubt_source(own).node for name, own in plan.imputed.items()}
        exact = [x for x, pair in pairs.items() if not any(doubts(t, pair).any() for t in tables)]
        plan = replace(plan, defined={x: own for x, own in plan.defined.items() if x not in exact})
        read = plan.reads([MU, *plan.parameters])
        return replace(plan, defined={x: own for x, own in plan.defined.items() if x in read})

    def _part(
        self, reading: Reading, name: str, plan: Plan, slope: Slope | None = None
    ) -> EncodedPart:
        each = []
        for design, terms in enumerate(plan.sums, self.plan.first_design(name)):
            layout = lay_out(terms, reading.variables)
            kept = [layout[place] for place in self.kept[design] if layout]
            each.append(
                (slope.columns if slope else fill)(kept, reading.variables, reading.rows.size)
            )
        groups = tuple(map(partial(self._group, reading), plan.groups, each[1:]))
        return EncodedPart(each[0], reading.offsets[name] * (slope is None), groups)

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
            "definitions": self.definitions,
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
                definitions={
                    x: Definition(*own) for x, own in stored.get("definitions", {}).items()
                },
            )
            if len(encoding.kept) != len(encoding.plan.designs):
                raise ValueError("its designs are not those of its formula")
            _ = encoding.group_levels
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise InputError(f"The saved formula is damaged: {error}") from None
        return encoding


def _check_same_rows(reading: Reading, seen: Reading) -> None:
    if not np.array_equal(reading.rows.usable, seen.rows.usable):
        raise InputError(
            "Gaps are filled from each row as it was observed, and some rows lack "
            f"{listing(seen.rows.missing_by_column())}. Fill or drop them."
        )


def with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A record's fields from JSON, which has only lists."""
    return {name: tuple(x) if isinstance(x, list) else x for name, x in fields.items()}
