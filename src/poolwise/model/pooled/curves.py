"""The levels of a response's curves, or the reason that there are none."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from poolwise.model.expressions.graph import PREDICTOR, leaf, leaves
from poolwise.model.expressions.operators import Evaluation
from poolwise.model.expressions.shaping import Shaping
from poolwise.model.frames import Priors
from poolwise.model.model import Model
from poolwise.model.names import MU
from poolwise.model.pooled.levels import Belief, Levels, Search
from poolwise.model.response import Response
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, joined

_MOST_ROWS = 300
_MEAN_LOG_NORMAL = -0.635  # of the absolute value of a standard normal


def has_curve(response: Response) -> bool:
    """Whether it has arithmetic of its own, and not only mo() or mi()."""
    return response.shaping is not None and response.shaping.is_curve


def level_names(model: Model, shaping: Shaping) -> dict[str, str]:
    """For each parameter that has a level: the coefficient that stands for that."""
    designs = {name: model.predictors[shaping.places[name]].fixed for name in shaping.links}
    return {name: own.names[own.levelling[0]] for name, own in designs.items() if own.levelling}


def pooled_levels(model: Model, response: Response, priors: Priors) -> Levels:
    """Only the user's priors are read. It is found once for each set of them."""
    shaping = response.shaping
    assert shaping is not None
    named = level_names(model, shaping).items()
    given = {x: priors[own].prior for x, own in named if own in priors and not priors[own].default}
    if (key := tuple(given.items())) not in shaping.pooled:
        beliefs = {name: Belief.of(prior) for name, prior in given.items()}
        with np.errstate(all="ignore"):
            shaping.pooled[key] = _find(model, response, shaping, beliefs)
    levels: Levels = shaping.pooled[key]
    return levels


def _find(
    model: Model, response: Response, shaping: Shaping, given: Mapping[str, Belief]
) -> Levels:
    rows = _some_rows(response)
    own, known = response.rows.take(rows), level_names(model, shaping)
    levels, shares = Levels({}), own.weights * own.trials / np.mean(own.weights * own.trials)
    predictors = {
        x: model.predictors[at] for x, at in shaping.places.items() if at < len(model.predictors)
    }
    offsets = {x: one.offset[rows] for x, one in predictors.items() if one.offset.any()}
    if np.isnan(own.y).any():  # a design to simulate from
        return Levels({name: given.get(name, Belief()).centre for name in known})
    for other in (x for x in model.responses if x.is_imputed and x.name in shaping.places):
        levels.values[other.name] = float(
            np.average(other.family.start(other.rows), weights=other.rows.weights)
        )
    target = residuals = response.family.start(own)
    for part in (x for x in (MU, *response.arguments) if x in shaping.results or x == MU):
        result = shaping.results.get(part, leaf(PREDICTOR, part))
        inside = (x for x in leaves([result], PREDICTOR) if x not in levels.values)
        free = [x for x in inside if x in known or (x == part and predictors[x].fixed.levelling)]
        if part != MU:
            target = _target(response, part, residuals)
        search = Search(shaping.take(rows), result, offsets, target, shares, free, given, levels)
        search.run()
        if levels.undefined is not None:
            raise UndefinedCurve(response.name, part, int(rows[levels.undefined.argmax()]), free)
        if part == MU:
            residuals = (
                target
                - replace(search, names=[]).values(Evaluation([result]), np.zeros((1, 0)))[0, 0]
            )
    _check(levels, known, given)
    return levels


class UndefinedCurve(InputError):
    """At every start. Whoever knows the table can say where the model's `row` is."""

    def __init__(self, response: str, part: str, row: int, parameters: list[str]) -> None:
        self.response, self.part, self.row, self.parameters = response, part, row, parameters
        super().__init__(self.told("some rows"))

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args

    def told(self, where: str) -> str:
        """The message."""
        whose = self.response if self.part == MU else f"the {self.part} of {self.response}"
        starts = f" Priors can say where {joined(self.parameters)} should start."
        return (
            f"The curve for {whose} is infinite or undefined at every start, in {where}. Look for "
            "a log or root of a negative number, a division by zero, or proportional error where "
            f"the mean is zero.{starts if self.parameters else ''}"
        )


def _some_rows(response: Response) -> Ints:
    """A sample, with the rows in which each column is at its extremes."""
    rows = np.flatnonzero(response.rows.weights * response.rows.trials)
    if rows.size <= _MOST_ROWS:
        return rows
    columns = (own[rows] for own in response.shaping.columns.values()) if response.shaping else ()
    ends = [at for own in columns for at in (own.argmin(), np.abs(own).argmin(), own.argmax())]
    sample = np.random.default_rng(0).permutation(rows.size)[:_MOST_ROWS]
    return np.asarray(rows[np.union1d(sample, ends).astype(int)])


def _target(response: Response, part: str, residuals: Floats) -> Floats:
    """A rough value, in each row, of the linear predictor of a family's parameter."""
    own = next(x for x in response.parameters if x.name == part)
    if own.is_measured:
        return np.asarray(np.log(np.abs(residuals) + 1e-3 * residuals.std()) - _MEAN_LOG_NORMAL)
    return own.link.forward(np.full(residuals.size, own.start))


def _check(levels: Levels, known: Mapping[str, str], given: Mapping[str, Belief]) -> None:
    """Refuse to make up a default prior."""
    if unsound := [known[name] for name in levels.unsound if name in known]:
        raise InputError(
            f"The data alone set no scale for {joined(unsound)}: the curve fits about as well over "
            f"a vast range. Give a prior, as in priors={{{unsound[0]!r}: 'normal(mean, sd)'}}, or "
            "use fewer parameters."
        )
    for other in (own.levels for own in levels.others if own.is_mirror):
        differing = [x for x in other if not np.isclose(other[x], levels.values[x], rtol=0.05)]
        if differing and not (given.keys() | levels.units.keys()) & {*differing}:
            first, second = (
                joined(f"{known[x]} = {own[x]:.3g}" for x in differing)
                for own in (levels.values, other)
            )
            raise InputError(
                f"The curve is the same with {first} as with {second}, so the data cannot choose "
                f"between these mirror images. Give {known[differing[0]]} a prior that does."
            )
