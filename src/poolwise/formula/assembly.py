"""Joining the responses' designs into one model."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from poolwise.data.columns import Labels
from poolwise.formula.design.matrix import Part
from poolwise.formula.designed import Designed, Laid, Spread, check_effects
from poolwise.formula.evaluation.reading import Reading
from poolwise.formula.evaluation.variables import Numeric
from poolwise.formula.expressed import with_expressions, with_slopes_last
from poolwise.formula.shapes import is_shaped
from poolwise.formula.syntax.nodes import IN_TIME
from poolwise.formula.syntax.plan import GroupPlan
from poolwise.model import names
from poolwise.model.latent import Latent
from poolwise.model.model import Model
from poolwise.model.names import MU
from poolwise.model.predictor import Design, LinearPredictor, Loading, Smooth
from poolwise.model.response import Argument, Response
from poolwise.model.series import correlation_parameter
from poolwise.model.structures.time import PROCESSES
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError


class _Joiner:
    """Collects predictors, and the group terms that each latent is made of."""

    def __init__(self, groups: dict[str, Labels]) -> None:
        self.groups = groups
        self.predictors: list[LinearPredictor] = []
        self.places: list[dict[str, int]] = []  # of each response's parts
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
        self.places.append(places)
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
            check_effects(len(effects), group.name)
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
    for place, own in enumerate(zip(responses, spreads, joiner.places, strict=True)):
        model = with_expressions(model, place, *own) if is_shaped(own[0].plan) else model
    _check_repeats(model)
    return with_slopes_last(model) if model.slopes else model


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
