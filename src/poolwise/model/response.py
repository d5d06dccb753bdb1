"""An observed column, its family, and where each of that family's parameters comes from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from poolwise.model.expressions.shaping import Shaping
from poolwise.model.family import Family, FamilyParameter
from poolwise.model.observations import Observations
from poolwise.model.parameters import Parameter, Role
from poolwise.model.series import Moments
from poolwise.runtime.arrays import Floats, Ints


@dataclass(frozen=True)
class Argument:
    """A family's parameter in each row. With neither field it is zero, as se() may make sigma."""

    scalars: tuple[str, ...] = ()  # one parameter for all rows, or one for each stratum
    predictor: int | None = None  # a linear predictor, through the parameter's link


def scalar_values(
    arguments: Mapping[str, Argument], columns: Callable[[Sequence[str]], Floats]
) -> dict[str, Floats]:
    """Each argument with no predictor, as (..., stratum). `columns` gives (..., name)."""
    found = {name: columns(x.scalars) for name, x in arguments.items() if x.predictor is None}
    return {name: x if x.size else np.zeros((*x.shape[:-1], 1)) for name, x in found.items()}


@dataclass(frozen=True)
class Response:
    """A row that lacks it has a weight of zero."""

    name: str
    family: Family
    rows: Observations
    predictor: int  # the place of its eta among the model's linear predictors
    arguments: Mapping[str, Argument]  # in the order of the family's parameters
    shaping: Shaping | None = None
    moments: Moments | None = None  # of its rows, if its residuals are autocorrelated
    extras: Mapping[str, FamilyParameter] = field(default_factory=dict)  # of those two, by name
    is_imputed: bool = False  # it is a predictor of another response, and is never scored

    @cached_property
    def parameters(self) -> tuple[FamilyParameter, ...]:
        """Its family's, as they are for its rows."""
        return tuple(own.given(self.rows) if own.given else own for own in self.family.parameters)

    @property
    def scalars(self) -> list[str]:
        """The names of its parameters."""
        return [*(name for own in self.arguments.values() for name in own.scalars), *self.extras]

    @property
    def ar_name(self) -> str:
        """That of its residuals' autocorrelation, if it has `moments`."""
        return next(name for name, own in self.extras.items() if own.role == Role.FAMILY)

    @property
    def sigmas(self) -> tuple[str, ...]:
        """Of those, the residual sds."""
        return self.arguments["sigma"].scalars if self.family.has_sigma else ()

    @property
    def category_counts(self) -> Floats:
        """If it has categories: each one's weight, kept off zero."""
        counts = np.bincount(self.rows.y.astype(np.intp), self.rows.weights, self.family.categories)
        return np.asarray(counts + 0.5)

    @property
    def mean_predictors(self) -> list[int]:
        """That of eta, and those of any further categories."""
        further = (self.arguments[x.name].predictor for x in self.family.parameters if x.is_mean)
        return [self.predictor, *(place for place in further if place is not None)]

    @property
    def predictors(self) -> list[int]:
        """That of eta, and then those of its family's parameters."""
        further = (own.predictor for own in self.arguments.values())
        return [self.predictor, *(place for place in further if place is not None)]

    @property
    def inputs(self) -> list[int]:
        """Those, and any that they are shaped from."""
        return sorted({*self.predictors, *(self.shaping.places.values() if self.shaping else ())})

    def take(self, rows: Ints | slice) -> Self:
        """Some of the rows."""
        shaping = self.shaping and self.shaping.take(rows)
        moments = self.moments and self.moments.take(rows)
        return replace(self, rows=self.rows.take(rows), shaping=shaping, moments=moments)

    def reading(self, places: Mapping[int, int]) -> Self:
        """The same, with its inputs at other places."""
        arguments = {
            name: own if own.predictor is None else Argument(predictor=places[own.predictor])
            for name, own in self.arguments.items()
        }
        if shaping := self.shaping:
            shaping = replace(shaping, places={x: places[at] for x, at in shaping.places.items()})
        return replace(self, predictor=places[self.predictor], arguments=arguments, shaping=shaping)


def family_parameters(
    response: str, parameters: Iterable[FamilyParameter], arguments: Mapping[str, Argument]
) -> Iterator[Parameter]:
    """A response's rows of the table."""
    for own in parameters:
        names = arguments[own.name].scalars
        for stratum, name in enumerate(names):
            of = (own.name, str(stratum)) if len(names) > 1 else (own.name,)
            yield Parameter(name, own.role, response, of, own.low, own.high)


def first_guesses(response: Response, unit: float) -> dict[str, float]:
    """For its scalars. Each threshold but the first stands for the gap below it."""
    found: dict[str, float] = {}
    for own in response.parameters:
        value = unit / 2 if own.is_measured else own.start
        found |= dict.fromkeys(response.arguments[own.name].scalars, value)
    if cuts := list(found)[: sum(x.role == Role.THRESHOLD for x in response.family.parameters)]:
        below = response.category_counts.cumsum()
        gaps = np.diff(response.family.link.forward(below[:-1] / below[-1]))
        found |= dict(zip(cuts[1:], gaps.tolist(), strict=True))
        del found[cuts[0]]
    return found | {name: own.start for name, own in response.extras.items()}
