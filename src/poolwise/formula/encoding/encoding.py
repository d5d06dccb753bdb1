"""How a fitted formula turns new rows into arrays."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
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
from poolwise.formula.evaluation.memory import Memory
from poolwise.formula.evaluation.reading import Reading, levels_key, offset_source, read_formula
from poolwise.formula.evaluation.response import ResponseLabels
from poolwise.formula.evaluation.rows import read_rows
from poolwise.formula.evaluation.variables import (
    Factor,
    make_variable,
    smooth_name,
    variable_source,
)
from poolwise.formula.syntax.plan import Plan, make_plan
from poolwise.formula.syntax.terms import Term, Terms
from poolwise.model.families import find_family
from poolwise.model.family import Family
from poolwise.model.links import IDENTITY
from poolwise.model.observations import Observations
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


@dataclass(frozen=True)
class Encoded:
    """New rows as arrays. All but `usable` hold the usable rows only."""

    usable: Bools  # which of the given rows have nothing missing
    fixed: Floats  # (column, row), uncentred, in the order of the model's names
    offset: Floats
    rows: Observations
    groups: tuple[EncodedGroup, ...]  # in the order of the model's; none if the plan left them out
    gaps: Gaps | None = None  # None if the fit can estimate any row
    withheld: str = ""  # a sentence, if `estimable` left rows out

    def estimable(self) -> "Encoded":
        """Without the rows that the fit cannot estimate, unless they count for nothing."""
        if self.gaps is None:
            return self
        lost = self.gaps.broken.any(axis=0) & (self.rows.weights * self.rows.trials > 0)
        if not lost.any():
            return self
        usable, left = self.usable.copy(), np.flatnonzero(~lost)
        usable[self.usable] = ~lost
        groups = tuple(
            replace(x, codes=None if x.codes is None else x.codes[left], columns=x.columns[:, left])
            for x in self.groups
        )
        arrays = self.fixed[:, left], self.offset[left], self.rows.take(left)
        reason = why_not_estimable(self.gaps.causes, self.gaps.broken)
        withheld = f"{lost.sum():,} of the {usable.size:,} rows cannot be predicted: {reason}"
        return Encoded(usable, *arrays, groups, self.gaps.take(left), withheld)


@dataclass(frozen=True)
class Encoding:
    """A formula with all that it learnt from the fitted rows. Columns go by the formula's names."""

    formula: str
    sigma: str | None
    family: Family
    response: ResponseLabels
    predictors: Mapping[str, InputColumn]  # the columns behind fixed terms and group slopes
    auxiliary: Mapping[str, InputColumn]  # further ones, behind offsets, trials, se and sigma
    dot: tuple[str, ...]  # the columns that "." stands for
    # Which of its possible columns each design has: the fixed one, and then each group term's.
    kept: tuple[tuple[int, ...], ...] = field(repr=False)
    learnt: dict[str, dict[str, Any]] = field(repr=False)
    estimability: Estimability = field(repr=False)

    @cached_property
    def plan(self) -> Plan:
        """The formula's parts."""
        return make_plan(self.formula, self.sigma, self.dot)

    @property
    def variables(self) -> Variables:
        """With their levels and coding, and no rows."""
        empty = pd.DataFrame(columns=list(self.predictors))
        table = Table(empty, Memory(self.learnt, learning=False))
        return {
            node: make_variable(read_rows(table, [variable_source(node)]), node)
            for node in self.plan.variables
        }

    @property
    def fixed_terms(self) -> dict[str, Term]:
        """The term behind each fixed column, by its name, in the model's order."""
        columns = lay_out(self.plan.fixed, self.variables)
        return {columns[place].name: columns[place].term for place in self.kept[0]}

    @property
    def group_columns(self) -> dict[str, tuple[str, ...]]:
        """The columns behind each grouping factor: {"batch:cask": ("batch", "cask")}."""
        return {
            group.name: tuple(dict.fromkeys(name for node in group.factor for name in node.columns))
            for group in self.plan.groups
        }

    @property
    def grouping(self) -> tuple[str, ...]:
        """The columns that define groups."""
        return tuple(dict.fromkeys(name for own in self.group_columns.values() for name in own))

    @property
    def group_levels(self) -> dict[str, tuple[str, ...]]:
        """The fitted levels of each grouping factor."""
        known = self.learnt.get("groups", {})
        return {group.name: tuple(known[levels_key(group.factor)]) for group in self.plan.groups}

    def mean_plan(self, groups: str) -> Plan:
        """The parts that the expected response depends on, for a choice of groups.

        Noise and group effects are centred on eta, so they move a mean only through a curved link.
        """
        plan, is_curved = self.plan, self.family.link != IDENTITY
        without_groups = groups == "typical" or (groups == "average" and not is_curved)
        return replace(
            plan,
            additions={},  # a binomial's mean is per trial
            strata=plan.strata if is_curved else (),
            groups=() if without_groups else plan.groups,
        )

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

        `groups` says whether the grouping factors are read, or which. `plan` may be a `mean_plan`.
        With their `response`, rows are to be scored, so by default only estimable ones are usable.
        """
        plan = plan or self.plan
        named = [
            x for x in plan.groups if (groups if isinstance(groups, bool) else x.name in groups)
        ]
        if named:  # every term's effects are read, so the other terms borrow a factor
            borrowed = (
                x if x in named else x._replace(factor=named[0].factor) for x in plan.groups
            )
            read = replace(plan, groups=tuple(borrowed))
        with np.errstate(all="ignore"):
            reading = self.read(
                data, read if named else plan, response=response, groups=bool(named)
            )
            fixed = self._columns(reading, plan.fixed, self.kept[0])
            terms = []
            for group, kept in zip(plan.groups, self.kept[1:], strict=False):
                codes, levels = reading.groups.get(group.factor, (None, ()))
                unseen = levels[len(self.learnt["groups"][levels_key(group.factor)]) :]
                columns = self._columns(reading, group.effects, kept)
                terms.append(EncodedGroup(group.name, codes, unseen, columns))
            designs = dict(enumerate([plan.fixed, *(group.effects for group in plan.groups)]))
            gaps = measure_gaps(self.estimability.relations, designs, reading)
        usable = reading.rows.usable
        encoded = Encoded(usable, fixed, reading.offset, reading.observed, tuple(terms), gaps)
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
                rows = read_rows(table, [variable_source(node)])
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
                    numbered = enumerate(variable.penalised, 1)
                    named |= {f"{smooth_name(node)}[{place}]": values for place, values in numbered}
                for name, values in named.items():
                    prepared[name] = np.full(table.size, np.nan)
                    prepared[name][rows.usable] = values
            for call in self.plan.offsets:
                source = offset_source(call)
                prepared[call.text] = np.array(read_rows(table, [source]).whole[source])
        return pd.DataFrame(prepared, index=table.frame.index)

    def _table(self, data: object, plan: Plan) -> Table:
        frame = with_fitted_labels(as_frame(data), plan, self.learnt)
        return Table(frame, Memory(self.learnt, learning=False))

    @staticmethod
    def _columns(reading: Reading, terms: Terms, kept: tuple[int, ...]) -> Floats:
        columns = lay_out(terms, reading.variables)
        return fill([columns[place] for place in kept], reading.variables, reading.rows.size)

    def to_json(self) -> dict[str, Any]:
        """Plain dicts, lists, text and numbers."""
        stored = {
            "formula": self.formula,
            "sigma": self.sigma,
            "family": self.family.name,
            "link": self.family.link.name,
            "response": asdict(self.response),
            "predictors": [asdict(predictor) for predictor in self.predictors.values()],
            "auxiliary": [asdict(predictor) for predictor in self.auxiliary.values()],
            "dot": self.dot,
            "kept": self.kept,
            "learnt": self.learnt,
            "estimability": vars(self.estimability),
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
                    stored["family"], stored["link"], len(stored["response"]["categories"])
                ),
                response=ResponseLabels(**with_tuples(stored["response"])),
                predictors={x["name"]: InputColumn(**with_tuples(x)) for x in stored["predictors"]},
                auxiliary={x["name"]: InputColumn(**with_tuples(x)) for x in stored["auxiliary"]},
                dot=tuple(stored["dot"]),
                kept=tuple(tuple(map(int, places)) for places in stored["kept"]),
                learnt={topic: dict(facts) for topic, facts in stored["learnt"].items()},
                estimability=Estimability.from_json(stored["estimability"]),
            )
            if len(encoding.kept) != len(encoding.plan.groups) + 1:
                raise ValueError("its designs are not those of its formula")
            _ = encoding.group_levels
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise InputError(f"The saved formula is damaged: {error}") from None
        return encoding


def with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A record's fields from JSON, which has only lists."""
    return {name: tuple(x) if isinstance(x, list) else x for name, x in fields.items()}
