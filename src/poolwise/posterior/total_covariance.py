"""The total covariance of a group's rows, where sigma cannot be told from the group's effects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from poolwise.formula import Built
from poolwise.model.covariance import covariance_parameters, sds_and_correlations
from poolwise.model.draws import Draws
from poolwise.model.families.gaussian import squared_scale
from poolwise.model.family import Family, Values, at_rows
from poolwise.model.observations import Observations
from poolwise.model.parameters import Parameter, Parameters
from poolwise.model.total_covariance import occasions
from poolwise.runtime.arrays import Floats


@dataclass(frozen=True)
class TotalCovariance:
    """Of a correlated term that has an effect for each occasion, such as each visit."""

    term: int  # its place among the model's
    design: Sequence[Sequence[float]]  # (occasion, effect)
    strata: Sequence[int]  # which sigma each occasion has


def find_total_covariances(built: Built) -> Iterator[TotalCovariance]:
    """One for each term that cannot be told from sigma, with its columns uncentred."""
    model = built.model
    for place in range(len(model.latents)):
        if (rows := occasions(model, place)) is not None:
            columns = built.encoding.encode(built.frame.iloc[rows]).groups[place].columns
            order = np.lexsort(columns)
            yield TotalCovariance(
                place,
                columns.T[order].tolist(),
                model.responses[0].rows.stratum[rows[order]].tolist(),
            )


def _label(row: Sequence[float], effects: Sequence[str]) -> str:
    used = [(x, effect) for x, effect in zip(row, effects, strict=True) if x]
    addends = (effect if x == 1 else f"{x:g}*{effect}" for x, effect in used)
    return "+".join(addends).replace("+-", "-")


def total_spreads(
    draws: Draws, totals: Sequence[TotalCovariance], family: Family, scalars: Values
) -> Draws:
    """The sds and correlations of Z Sigma Z' + the residual variance, on the scale of eta."""
    found: dict[Parameter, Floats] = {}
    for one in totals:
        term, design = draws.groups[one.term], np.array(one.design)
        between = design @ draws.covariance(term.factor, term.effects) @ design.T
        own, rows = at_rows(scalars, list(one.strata)), Observations.of(np.zeros(len(design)))
        noise = squared_scale if family.is_normal else family.variance
        residual = noise(np.zeros(between.shape[:2]), own, rows)
        total = between + residual[..., None] * np.eye(len(design))
        labels = [_label(row, term.effects) for row in one.design]
        table = covariance_parameters(term.factor, labels, correlated=True)
        for row, spread in zip(table, sds_and_correlations(total), strict=True):
            found[replace(row, name=f"total {row.name}")] = spread
    values = np.stack(list(found.values()), axis=-1)
    return Draws(Parameters(found), values.reshape(*draws.values.shape[:2], -1))
