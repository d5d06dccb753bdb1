"""What a response's expressions make of its linear predictors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from poolwise.model.expressions.graph import COLUMN, ONE, PREDICTOR, Expression, leaves
from poolwise.model.expressions.operators import Evaluation, gradient
from poolwise.model.links import Link
from poolwise.runtime.arrays import Floats, Ints, finite_or_zero


class CurveCall(NamedTuple):
    """A named curve within a result."""

    name: str  # among `CURVES`
    inputs: tuple[Expression, ...]
    parameters: tuple[str | None, ...]  # None for a place that holds anything but a parameter
    value: Expression


@dataclass(frozen=True)
class Shaping:
    """A family reads `results[name]` in place of the linear predictor of that name.

    Each result is that predictor plus something that does not depend on it.
    """

    results: Mapping[str, Expression]
    places: Mapping[str, int]  # of every predictor that they read, among the model's
    columns: Mapping[str, Floats]
    simplexes: tuple[tuple[str, ...], ...] = ()  # scalars that add up to 1
    links: Mapping[str, Link] = field(default_factory=dict)  # of the parameters of any curve
    is_curve: bool = False  # some formula is arithmetic
    calls: tuple[CurveCall, ...] = ()
    # What `pooled_levels` has found, by the priors that it was given.
    pooled: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)

    def read(self, eta: Floats, scalars: Mapping[str, Any], own: Expression) -> Any:
        """A leaf's values, for linear predictors (predictor, ..., row)."""
        if own.head == PREDICTOR:
            return eta[self.places[own.value]]
        return self.columns[own.value] if own.head == COLUMN else scalars[own.value]

    @cached_property
    def _evaluate_results(self) -> Evaluation:
        return Evaluation(self.results.values())

    def shape(self, eta: Floats, scalars: Mapping[str, Any]) -> dict[int, Floats]:
        """The results, by the place of the predictor that each replaces."""
        found = self._evaluate_results(lambda own: self.read(eta, scalars, own))
        return {self.places[name]: own for name, own in zip(self.results, found, strict=True)}

    @property
    def inner(self) -> set[str]:
        """The predictors that some result reads, other than as its own."""
        return {
            x for name, own in self.results.items() for x in leaves([own], PREDICTOR) if x != name
        }

    @cached_property
    def _slopes(self) -> dict[tuple[str, str], Expression]:
        each = ((name, gradient({own: ONE})) for name, own in self.results.items())
        return {(name, other): x for name, slopes in each for other, x in slopes.items()}

    @cached_property
    def _evaluate_slopes(self) -> Evaluation:
        return Evaluation(self._slopes.values())

    def slopes(self, eta: Floats, scalars: Mapping[str, Any]) -> dict[tuple[int, int], Floats]:
        """The derivative of a result in a predictor, by their places; 0 where there is none."""
        found = self._evaluate_slopes(lambda own: self.read(eta, scalars, own))
        return {
            (self.places[name], self.places[other]): finite_or_zero(own)
            for (name, other), own in zip(self._slopes, found, strict=True)
        }

    def take(self, rows: Ints | slice) -> Self:
        """Some of the rows."""
        return replace(self, columns={name: own[rows] for name, own in self.columns.items()})
