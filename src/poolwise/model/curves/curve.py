"""What a named curve is: a stable expression, and a guess at its parameters from any data."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from poolwise.model.expressions.graph import Expression, Operand, apply
from poolwise.model.links import Link
from poolwise.runtime.arrays import Floats

_BINS = 12


class Hint(NamedTuple):
    """A parameter is about `value`, give or take `spread`."""

    value: float
    spread: float

    @classmethod
    def about(cls, value: float) -> "Hint":
        """For an amount whose size is all that is known."""
        return cls(value, abs(value))


class NamedCurve(NamedTuple):
    """Both functions take the inputs first, in their order. `hints` takes the response before."""

    inputs: tuple[str, ...]
    parameters: Mapping[str, Link]  # each one's usual name, and its link if it has no formula
    expression: Callable[..., Expression]
    hints: Callable[..., tuple[Hint, ...]]
    written: str  # its formula, for a reader
    convention: str = ""  # if it has a mirror image: what its hints assume, as a clause


def exp(x: Operand) -> Expression:
    """e to that power."""
    return apply("exp", x)


def log(x: Operand) -> Expression:
    """The natural logarithm."""
    return apply("log", x)


class Outline(NamedTuple):
    """The data as a few points, which ascend in x."""

    x: Floats
    y: Floats

    @classmethod
    def of(cls, x: Floats, y: Floats) -> "Outline":
        """The means within runs of x. Equal values stay together."""
        edges = np.unique(np.quantile(x, np.arange(1, _BINS) / _BINS, method="lower"))
        codes = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
        return cls(*(np.bincount(codes, own) / np.bincount(codes) for own in (x, y)))

    @property
    def width(self) -> float:
        """The distance that it spans."""
        return float(np.ptp(self.x)) or 1.0

    @property
    def height(self) -> float:
        """Likewise."""
        return float(np.ptp(self.y)) or 1.0

    @property
    def peak(self) -> float:
        """The value that is furthest from zero."""
        return float(self.y[np.abs(self.y).argmax()])

    @property
    def direction(self) -> float:
        """1 if it moves away from zero, and -1 if towards it."""
        return -1.0 if abs(self.y[-1]) < abs(self.y[0]) else 1.0

    def reaching(self, level: float) -> float:
        """Where it first crosses a level, or else comes nearest."""
        gaps = self.y - level
        for i in np.flatnonzero(gaps[:-1] * gaps[1:] < 0)[:1]:
            return float(self.x[i] + np.diff(self.x)[i] * gaps[i] / (gaps[i] - gaps[i + 1]))
        return float(self.x[np.abs(gaps).argmin()])
