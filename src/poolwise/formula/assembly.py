"""The designs of each response's formulas, and how they are joined into one model."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from poolwise.data.columns import Labels
from poolwise.formula.design.designer import Designer
from poolwise.formula.design.matrix import Column, Part, lay_out
from poolwise.formula.evaluation.reading import Reading
from poolwise.formula.evaluation.response import ResponseLabels
from poolwise.formula.evaluation.variables import Factor, Numeric, check_cells
from poolwise.formula.syntax.nodes import IN_TIME
from poolwise.formula.syntax.plan import GroupPlan, Plan
from poolwise.model import names
from poolwise.model.family import Family
from poolwise.model.latent import Latent
from poolwise.model.model import Model
from poolwise.model.names import MU
from poolwise.model.predictor import Design, LinearPredictor, Loading, Smooth
from poolwise.model.response import Argument, Response
from poolwise.model.series import correlation_parameter
from poolwise.model.structures.time import PROCESSES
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
        if self.family.response == "categorical":
            labels = (names.category(self.name, label) for label in self.labels.categories[1:])
            return dict(zip(self.designs, labels, strict=True))
        return {part: names.of_response(part, self.owner) for part in self.designs} | {
            MU: self.owner
        }

    @property
    def every_design(self) -> list[Laid]:
        """In the order of the plan's."""
        return [laid for own in self.designs.values() for laid in own]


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
    for part, own in plan.parts.items():
        if part in copies:
            designs[part] = designs[MU]
            continue
        on_link_scale = part != MU or not family.is_location
        designer = Designer(
            reading.variables,
            weights.size,
            shares,
            count,
            on_link_scale,
            table.notes,
            table.memory.shrinks,
        )
        designs[part] = list(_designs(designer, part, own, layouts[part], not is_format_1))
    return Designed(labels, family, plan, reading, designs, count, "" if is_alone else labels.name)


def _designs(
    designer: Designer, part: str, plan: Plan, layouts: list[list[Column]], may_stretch: bool
) -> Iterator[Laid]:
    whose = "" if part == MU else f" in the formula for {part}"
    fixed, kept = designer.design(layouts[0], where=whose, may_stretch=may_stretch)
    if not fixed.names and not plan.groups:
        example = "a mean alone, write y" if part == MU else f"one value, write {part}"
        raise InputError(f"The formula leaves nothing to estimate. For {example} ~ 1.")
    yield Laid(fixed, layouts[0], tuple(kept))
    for group, layout in zip(plan.groups, layouts[1:], strict=True):
        _check_effects(len(layout), group.name)
        where = f" from the effects of {group.name}{whose}"
        design, kept = replace(designer, shrinks=False).design(
            layout, where=where, independent=not group.correlated
        )
        if not kept:
            raise InputError(f"The effects that vary by {group.name} are zero in every row.")
        yield Laid(design, layout, tuple(kept))


def _check_effects(count: int, factor: str) -> None:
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


class _Joiner:
    """Collects predictors, and the group terms that each latent is made of."""

    def __init__(self, groups: dict[str, Labels]) -> None:
        self.groups = groups
        self.predictors: list[LinearPredictor] = []
        self.terms: dict[Hashable, list[tuple[GroupPlan, Design]]] = {}
        self.kinds: dict[Hashable, dict[str, Any]] = {}  # the fields of latents that are not plain

    def response(self, designed: Designed, spread: Spread) -> Response:
        family, rows = designed.family, designed.reading.observed
        means = [MU, *(own.name for own in family.parameters if own.is_mean)]
        first = len(self.predictors)
        places = {part: place for place, part in enumerate(designed.designs, first)}
        for part, prefix in designed.prefixes.items():
            self._predictor(designed, spread, part, prefix, first if part in means else None)
        arguments = {
            own.name: Argument(predictor=places[own.name])
            if own.name in places
            else Argument(_scalars(designed, own.name))
            for own in family.parameters
        }
        if not isinstance(spread.sources, slice):
            weights = np.zeros(spread.sources.size)
            weights[spread.own] = rows.weights
            rows = rows.take(spread.sources)._replace(weights=weights)
        response = Response(designed.name, family, rows, first, arguments)
        if timed := designed.reading.timed:
            extras = {names.prefixed(designed.owner, "ar"): correlation_parameter(timed.moments)}
            return replace(response, moments=timed.moments.take(spread.sources), extras=extras)
        return response

    def _predictor(
        self, designed: Designed, spread: Spread, part: str, prefix: str, mean: int | None
    ) -> None:
        """`mean` is the place of the response's first predictor, if this one has its formula."""
        fixed, *effects = designed.designs[part]
        loadings = []
        for at, (group, laid) in enumerate(
            zip(designed.plan.parts[part].groups, effects, strict=True)
        ):
            shared = mean if mean is not None and group.correlated else len(self.predictors)
            key = (shared, at) if group.label is None else (group.label, group.name)
            members = self.terms.setdefault(key, [])
            latent, before = list(self.terms).index(key), sum(len(x.names) for _, x in members)
            head, design = group.factor[0].head, laid.design
            if head in ("car", *IN_TIME):  # terms by themselves, which have no intercept to name
                design = replace(design, names=(group.name if group.is_trend else head,))
            members.append((group, _prefixed(design, prefix)))
            self.kinds[key] = _kind(designed.reading, group)
            for codes, share in self._memberships(designed.reading, group, spread):
                for effect, values in enumerate(share * spread.columns(design.columns), before):
                    loadings.append(Loading(latent, effect, codes, values))
        offset = designed.reading.offsets[MU if mean is not None else part]
        predictor = LinearPredictor(
            name=prefix,
            offset=spread.columns(offset),
            fixed=replace(
                _prefixed(fixed.design, prefix), columns=spread.columns(fixed.design.columns)
            ),
            loadings=tuple(loadings),
            smooths=tuple(_smooths(fixed, designed.reading, prefix)),
            hides_intercept=part == MU and designed.family.response == "ordered",
        )
        self.predictors.append(predictor)

    def _memberships(
        self, reading: Reading, group: GroupPlan, spread: Spread
    ) -> list[tuple[Ints, Floats | float]]:
        if (own := reading.memberships.get(group.factor)) is None:
            return [(self.groups[group.name].codes, 1.0)]
        return list(zip(own.codes[:, spread.sources], spread.columns(own.shares), strict=True))

    def latents(self) -> Iterator[Latent]:
        for key, members in self.terms.items():
            group, designs = members[0][0], [design for _, design in members]
            effects = tuple(name for design in designs for name in design.names)
            _check_effects(len(effects), group.name)
            basis, first = np.zeros((len(effects),) * 2), 0
            for design in designs:
                own = slice(first, first := first + len(design.names))
                basis[own, own] = design.basis
            spreads = np.concatenate([design.spreads for design in designs])
            levels, kind = self.groups[group.name].levels, self.kinds[key]
            spreads *= math.sqrt(kind.get("variance", 1))
            yield Latent(group.name, levels, effects, group.correlated, basis, spreads, **kind)


def _kind(reading: Reading, group: GroupPlan) -> dict[str, Any]:
    if own := reading.memberships.get(group.factor):
        return {"members": len(own.codes), "variance": float(own.variance.mean())}
    if group.is_related:
        structure = reading.structures[group.factor]
        return {"structure": structure, "variance": structure.variance}
    if group.process:
        structure = PROCESSES[group.process](reading.groups[group.factor].levels)
        return {"structure": structure, "variance": structure.variance, "process": group.process}
    return {}


def assemble(responses: Sequence[Designed], positions: Ints) -> Model:
    """One model, on the table's rows at `positions`, each of which has some response."""
    spreads = [Spread.of(own.reading.rows.positions, positions) for own in responses]
    joiner = _Joiner(_groups(responses, spreads, positions.size))
    joined = tuple(map(joiner.response, responses, spreads))
    has_rows = all(len(own[0].kept) < x.count for x in responses for own in x.designs.values())
    model = Model(joined, tuple(joiner.predictors), tuple(joiner.latents()), has_estimate=has_rows)
    _check_repeats(model)
    return model


def _groups(responses: Sequence[Designed], spreads: list[Spread], size: int) -> dict[str, Labels]:
    """Each factor's level in each row. A row in which no response reads it has the first."""
    found: dict[str, Labels] = {}
    for designed, spread in zip(responses, spreads, strict=True):
        for group in designed.plan.every_group:
            codes, levels = designed.reading.groups[group.factor]
            if group.name not in found:
                found[group.name] = Labels(np.full(size, -1, codes.dtype), levels)
            known = found[group.name].codes[spread.own]
            if found[group.name].levels != levels or ((known >= 0) & (known != codes)).any():
                raise InputError(f"Two different grouping factors are both named {group.name!r}.")
            found[group.name].codes[spread.own] = codes
    return {name: Labels(np.maximum(codes, 0), levels) for name, (codes, levels) in found.items()}


def _prefixed(design: Design, prefix: str) -> Design:
    return replace(design, names=tuple(names.prefixed(prefix, name) for name in design.names))


def _smooths(fixed: Laid, reading: Reading, prefix: str) -> Iterator[Smooth]:
    columns = (fixed.layout[place] for place in fixed.kept)
    places = {x.parts[0]: place for place, x in enumerate(columns) if x.penalised}
    for node in dict.fromkeys(part.node for part in places):
        variable = reading.variables[node]
        for own in variable.smooths if isinstance(variable, Numeric) else ():
            among_all = tuple(places[Part(node, column)] for column in own.columns)
            yield replace(own, name=names.prefixed(prefix, own.name), columns=among_all)


def _scalars(designed: Designed, parameter: str) -> tuple[str, ...]:
    owner = designed.owner
    if parameter != "sigma":
        return (names.of_response(parameter, owner),)
    if designed.plan.errors_are_known:
        return ()
    return tuple(map(names.sigma, designed.reading.strata)) or (names.of_response("sigma", owner),)


def _check_repeats(model: Model) -> None:
    effects = Counter((effect, term.factor) for term in model.latents for effect in term.effects)
    for effect, factor in (pair for pair, count in effects.items() if count > 1):
        raise InputError(
            f"{effect} varies by {factor} in two terms. Keep it in one: a term has an "
            f"intercept unless it starts with 0, as in (0 + x | {factor})."
        )
    for name in (name for name, count in Counter(model.parameters.names).items() if count > 1):
        raise InputError(f"Two parameters would both be named {name!r}. Rename a column.")
