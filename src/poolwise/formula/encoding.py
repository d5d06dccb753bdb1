"""How a fitted formula turns new rows into arrays."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from poolwise.data.frames import as_frame
from poolwise.formula.evaluate import Table
from poolwise.formula.identities import with_fitted_labels
from poolwise.formula.matrix import fill, lay_out
from poolwise.formula.memory import Memory
from poolwise.formula.plan import Plan, make_plan
from poolwise.formula.reading import Reading, levels_key, offset_source, read_formula
from poolwise.formula.response import Response
from poolwise.formula.rows import read_rows
from poolwise.formula.terms import Terms
from poolwise.formula.variables import Factor, make_variable, smooth_name, variable_source
from poolwise.model.families import find_family
from poolwise.model.family import Family
from poolwise.model.links import IDENTITY
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import InputError


@dataclass(frozen=True)
class Predictor:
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


@dataclass(frozen=True)
class Encoding:
    """A formula with all that it learnt from the fitted rows. Columns go by the formula's names."""

    formula: str
    sigma: str | None
    family: Family
    response: Response
    predictors: Mapping[str, Predictor]  # the columns behind fixed terms and group slopes
    auxiliary: Mapping[str, Predictor]  # further ones, behind offsets, trials, se and sigma
    dot: tuple[str, ...]  # the columns that "." stands for
    # Which of its possible columns each design has: the fixed one, and then each group term's.
    kept: tuple[tuple[int, ...], ...] = field(repr=False)
    learnt: dict[str, dict[str, Any]] = field(repr=False)

    @cached_property
    def plan(self) -> Plan:
        """The formula's parts."""
        return make_plan(self.formula, self.sigma, self.dot)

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
        self, data: object, *, response: bool = False, groups: bool = True, plan: Plan | None = None
    ) -> Encoded:
        """Encode rows as the fitted ones were, learning nothing. `plan` may be a `mean_plan`."""
        plan = plan or self.plan
        table = self._table(data, plan)
        with np.errstate(all="ignore"):
            reading = read_formula(table, plan, self.family, response=response, groups=groups)
            fixed = self._columns(reading, plan.fixed, self.kept[0])
            terms = []
            for group, kept in zip(plan.groups, self.kept[1:], strict=False):
                codes, levels = reading.groups.get(group.factor, (None, ()))
                unseen = levels[len(self.learnt["groups"][levels_key(group.factor)]) :]
                columns = self._columns(reading, group.effects, kept)
                terms.append(EncodedGroup(group.name, codes, unseen, columns))
        return Encoded(reading.rows.usable, fixed, reading.offset, reading.observed, tuple(terms))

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
        }
        return dict(json.loads(json.dumps(stored)))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`. The formula is parsed afresh, under the same rules."""
        try:
            encoding = cls(
                formula=stored["formula"],
                sigma=stored["sigma"],
                family=find_family(stored["family"], stored["link"]),
                response=Response(**with_tuples(stored["response"])),
                predictors={x["name"]: Predictor(**with_tuples(x)) for x in stored["predictors"]},
                auxiliary={x["name"]: Predictor(**with_tuples(x)) for x in stored["auxiliary"]},
                dot=tuple(stored["dot"]),
                kept=tuple(tuple(map(int, places)) for places in stored["kept"]),
                learnt={topic: dict(facts) for topic, facts in stored["learnt"].items()},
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
