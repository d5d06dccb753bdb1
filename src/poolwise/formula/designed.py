"""The designs of one response's formulas, on its own rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from poolwise.formula.design.designer import Designer
from poolwise.formula.design.matrix import Column, lay_out
from poolwise.formula.evaluation.reading import Reading
from poolwise.formula.evaluation.response import ResponseLabels
from poolwise.formula.evaluation.variables import Factor, check_cells
from poolwise.formula.syntax.plan import Plan
from poolwise.model import names
from poolwise.model.family import Family
from poolwise.model.names import MU
from poolwise.model.predictor import Design
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError

MOST_EFFECTS = 100  # in one covariance matrix


class Laid(NamedTuple):
    """A design, on its response's own rows."""

    design: Design
    layout: list[Column]  # all its possible columns
    kept: tuple[int, ...]


@dataclass(frozen=True)
class Designed:
    """One response, before it meets the others."""

    labels: ResponseLabels
    family: Family
    plan: Plan
    reading: Reading
    designs: dict[str, list[Laid]]  # by formula: the fixed design, then each group term's
    count: float  # the rows that its own stand for
    owner: str  # its name if the model has other responses, and otherwise empty

    @property
    def name(self) -> str:
        """The response's."""
        return self.labels.name

    @property
    def prefixes(self) -> dict[str, str]:
        """The name of each formula's linear predictor."""
        return _prefixes(self.labels, self.family, self.plan, self.owner)

    @property
    def every_design(self) -> list[Laid]:
        """In the order of the plan's."""
        return [laid for own in self.designs.values() for laid in own]


def _prefixes(labels: ResponseLabels, family: Family, plan: Plan, owner: str) -> dict[str, str]:
    if family.response == "categorical":
        categories = (names.category(labels.name, label) for label in labels.categories[1:])
        return {x: x for x in plan.parts} | dict(zip(plan.parts, categories, strict=False))
    own = {part: names.of_response(part, owner) for part in plan.parameters}
    return {MU: owner} | own | {x: x for x in plan.parts if x in plan.defined}


def design_response(
    labels: ResponseLabels, family: Family, plan: Plan, reading: Reading, *, is_alone: bool
) -> Designed:
    """Centre each formula's columns on the rows that have this response."""
    if family.response == "ordered" and not plan.fixed.intercept:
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
    layouts = {
        part: [lay_out(terms, reading.variables) for terms in own.sums]
        for part, own in plan.parts.items()
    }
    check_cells(sum(len(layout) for own in layouts.values() for layout in own), weights.size)
    if shares is not None:
        _check_levels_count(reading, weights)
    designs: dict[str, list[Laid]] = {}
    copies = {own.name for own in family.parameters if own.is_mean}
    owner = "" if is_alone else labels.name
    shrunk = {
        x for x, own in _prefixes(labels, family, plan, owner).items() if own in table.memory.shrunk
    }
    if "" in table.memory.shrunk:
        shrunk.add(MU)
    for part, own in plan.parts.items():
        if part in copies:
            designs[part] = designs[MU]
            continue
        on_link_scale = part not in plan.imputed and (part != MU or not family.is_location)
        designer = Designer(
            reading.variables,
            weights.size,
            shares,
            count,
            on_link_scale,
            table.notes,
            part in shrunk,
        )
        designs[part] = list(_designs(designer, part, own, layouts[part], not is_format_1))
    return Designed(labels, family, plan, reading, designs, count, owner)


def _designs(
    designer: Designer, part: str, plan: Plan, layouts: list[list[Column]], may_stretch: bool
) -> Iterator[Laid]:
    whose = "" if part == MU else f" in the formula for {part}"
    fixed, kept = designer.design(layouts[0], where=whose, may_stretch=may_stretch)
    if not (fixed.names or plan.groups or plan.arithmetic):
        example = "a mean alone, write y" if part == MU else f"one value, write {part}"
        raise InputError(f"The formula leaves nothing to estimate. For {example} ~ 1.")
    yield Laid(fixed, layouts[0], tuple(kept))
    for group, layout in zip(plan.groups, layouts[1:], strict=True):
        check_effects(len(layout), group.name)
        where = f" from the effects of {group.name}{whose}"
        design, kept = replace(designer, shrinks=False).design(
            layout, where=where, independent=not group.correlated
        )
        if not kept:
            raise InputError(f"The effects that vary by {group.name} are zero in every row.")
        yield Laid(design, layout, tuple(kept))


def check_effects(count: int, factor: str) -> None:
    """Refuse too many in one covariance matrix."""
    if count > MOST_EFFECTS:
        raise InputError(
            f"{count:,} effects would vary by {factor}, and the limit is {MOST_EFFECTS}. "
            f"For a factor with many levels, write (1 | {factor}:factor)."
        )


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


class Spread(NamedTuple):
    """A response's rows among the model's. Its first stands in where it has none."""

    own: Ints | slice  # the model's rows that it has
    sources: Ints | slice  # for each of the model's, one of its own

    @classmethod
    def of(cls, own: Ints, positions: Ints) -> "Spread":
        """From where its rows, and all the model's, are in the table."""
        if own.size == positions.size:
            return cls(slice(None), slice(None))
        rows, sources = np.searchsorted(positions, own), np.zeros(positions.size, np.intp)
        sources[rows] = np.arange(own.size)
        return cls(rows, sources)

    def columns(self, values: Floats) -> Floats:
        """(..., row), for all the model's rows."""
        return values if isinstance(self.sources, slice) else values.take(self.sources, axis=-1)
