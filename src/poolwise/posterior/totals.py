"""The total covariance of a group's rows, where sigma cannot be told from the group's effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from poolwise.model import names
from poolwise.model.draws import Draws
from poolwise.model.family import Family
from poolwise.model.model import GroupTerm, Model
from poolwise.model.observations import Observations
from poolwise.posterior.population import covariances
from poolwise.runtime.arrays import Floats


@dataclass(frozen=True)
class Saturated:
    """A correlated term with as many effects as there are kinds of row, such as visits."""

    term: int  # its place among the model's
    design: Sequence[Sequence[float]]  # (kind of row, effect)
    strata: Sequence[int]  # which sigma each kind of row has


def may_saturate(model: Model, term: GroupTerm) -> bool:
    """A test that needs no pass over the rows."""
    cells = len(term.levels) * len(term.design.names)
    return bool(model.sigma_names and term.cor_names) and model.size <= cells


def saturation(model: Model, place: int, columns: Floats) -> Saturated | None:
    """Whether a term, with these uncentred columns, has at most one row of each kind per group."""
    effects, codes = len(columns), model.groups[place].codes.astype(np.int64)
    described = np.vstack([columns, model.rows.stratum])
    kinds = np.zeros(model.size, np.intp)
    for values in described[::-1]:
        distinct, value = np.unique(values, return_inverse=True)
        _, first, kinds = np.unique(kinds * distinct.size + value, True, True)
        if first.size > effects:
            return None
    if first.size < effects or np.unique(codes * effects + kinds).size < model.size:
        return None
    first = first[np.lexsort(columns[:, first])]
    return Saturated(place, columns[:, first].T.tolist(), model.rows.stratum[first].tolist())


def _label(row: Sequence[float], effects: Sequence[str]) -> str:
    used = [(x, effect) for x, effect in zip(row, effects, strict=True) if x]
    return "+".join(effect if x == 1 else f"{x:g}*{effect}" for x, effect in used).replace(
        "+-", "-"
    )


def total_draws(
    draws: Draws, saturated: Sequence[Saturated], family: Family, parameters: Floats
) -> Draws:
    """The sds and correlations of Z Sigma Z' + the residual variance, on the scale of eta."""
    found: dict[str, Floats] = {}
    for kinds in saturated:
        term, design = draws.groups[kinds.term], np.array(kinds.design)
        between = design @ covariances(draws, term.factor, term.effects) @ design.T
        if family.is_normal:
            residual = parameters[:, list(kinds.strata)] ** 2
        else:
            rows = Observations.of(np.zeros(len(design)), stratum=kinds.strata)
            residual = family.variance(np.zeros(between.shape[:2]), parameters, rows)
        sds = np.sqrt(between.diagonal(axis1=1, axis2=2) + residual)
        labels = [_label(row, term.effects) for row in kinds.design]
        for a, label in enumerate(labels):
            found[f"total {names.sd(label, term.factor)}"] = sds[:, a]
        for a, b in combinations(range(len(labels)), 2):
            name = f"total {names.cor(labels[a], labels[b], term.factor)}"
            found[name] = between[:, a, b] / (sds[:, a] * sds[:, b])
    values = np.stack(list(found.values()), axis=-1)
    return Draws(tuple(found), values.reshape(*draws.values.shape[:2], -1))
