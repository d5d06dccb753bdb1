"""A linear predictor: eta = offset + X beta + the sum over loadings of values * u[codes]."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolwise.model import names
from poolwise.model.parameters import Parameter, Role
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.squares import Squares

LEAST_SHARE = 1e-10  # of a process's variance in one wave, which keeps its precision finite


@dataclass(frozen=True)
class Design:
    """The columns that one vector of coefficients multiplies.

    Columns are held centred: each has lost its least-squares fit on the earlier columns that are
    marginal to it (the intercept; `x` and `f` for `x:f`). That keeps sums of squares from
    cancelling, and a default prior on a centred coefficient does not depend on anyone's origin.
    A `joint` term's columns are also combined with each other, so that independent defaults on
    their centred coefficients make one prior that does not depend on any factor's baseline.
    So are `stretched` columns, so that those which nearly cancel may have large coefficients.
    """

    names: tuple[str, ...]  # of the coefficients
    columns: Floats  # (column, row), C order
    # Reported coefficients = basis @ centred ones. It is unit upper triangular unless stretched.
    basis: Floats
    spreads: Floats  # a typical size of each centred column; 1 for an intercept
    # Columns that set the response's level: the intercept, or the dummies that stand in for it.
    levelling: tuple[int, ...] = ()
    has_intercept: bool = False  # the first column is all ones
    joint: tuple[range, ...] = ()  # the columns of each such term
    stretched: range = range(0)  # none, or all of the fixed design's that have such defaults

    @property
    def shared_priors(self) -> tuple[range, ...]:
        """Each set of columns whose default priors are not independent."""
        return (self.stretched,) if self.stretched else self.joint

    @cached_property
    def squares(self) -> Squares:
        """The products of its columns."""
        return Squares(self.columns)


@dataclass(frozen=True)
class Loading:
    """Where one effect of a latent enters."""

    latent: int  # its place among the model's
    effect: int
    codes: Ints  # each row's level
    values: Floats  # what the effect multiplies, centred as the latent's `basis` says


@dataclass(frozen=True)
class Spectrum:
    """How a Gaussian process shares its variance among the waves of a Fourier series.

    A wave's share is the product over axes of sqrt(2 pi) l exp(-(l frequency)^2 / 2) / period,
    where l is the axis's length-scale.
    """

    axes: tuple[str, ...]  # what each adds to its length-scale's name; the same if they share one
    widths: Floats  # the distance that the data span along each
    periods: Floats
    frequencies: Floats  # (column, axis), in radians

    @property
    def constant(self) -> float:
        """The part of a share that does not depend on the length-scales."""
        return float(np.prod(math.sqrt(2 * math.pi) / self.periods))

    def shares(self, lengths: Floats) -> Floats:
        """(column, draw), from length-scales (axis, draw)."""
        decay = np.exp(-0.5 * self.frequencies**2 @ lengths**2)
        return np.asarray(self.constant * lengths.prod(axis=0) * decay + LEAST_SHARE)


@dataclass(frozen=True)
class Smooth:
    """A curve's penalised columns in the fixed design. Their coefficients share one sd.

    They are scaled so that, with that sd at 1, the curve strays by about 1 from its other columns.
    """

    name: str  # "s(x)"
    columns: tuple[int, ...]
    spectrum: Spectrum | None = None  # without one, the coefficients have equal variances

    @property
    def sd_name(self) -> str:
        """That of the sd."""
        return names.smoothness(self.name)

    @property
    def column_names(self) -> list[str]:
        """Those of the coefficients."""
        return [f"{self.name}[{at + 1}]" for at in range(len(self.columns))]

    @property
    def length_names(self) -> list[str]:
        """That of each axis's length-scale."""
        axes = self.spectrum.axes if self.spectrum else ()
        return [names.length_scale(self.name + axis) for axis in axes]

    @property
    def widths(self) -> dict[str, float]:
        """By length-scale: the distance that the data span."""
        widths = self.spectrum.widths.tolist() if self.spectrum else []
        return dict(zip(self.length_names, widths, strict=True))

    def parameters(self, owner: str) -> Iterator[Parameter]:
        """The sd, and then any length-scales."""
        yield Parameter(self.sd_name, Role.SMOOTHNESS, owner, (self.name,), 0, math.inf)
        for axis, name in enumerate(self.widths):
            yield Parameter(name, Role.LENGTH_SCALE, owner, (self.name, str(axis)), 0, math.inf)

    def sds(self, values: Mapping[str, Floats]) -> Floats:
        """Those of the coefficients (column, draw), from draws of the parameters."""
        shares = np.ones((len(self.columns), 1))
        if self.spectrum:
            shares = self.spectrum.shares(np.array([values[x] for x in self.length_names]))
        return np.asarray(values[self.sd_name] * np.sqrt(shares))


@dataclass(frozen=True)
class LinearPredictor:
    """Of a response's mean, or of a parameter of its family."""

    name: str  # what its parameters' names begin with; empty for the mean of a lone response
    offset: Floats
    fixed: Design  # penalised columns come last
    loadings: tuple[Loading, ...] = ()
    smooths: tuple[Smooth, ...] = ()
    # An ordinal response's intercept moves all its thresholds, and is reported only through them.
    hides_intercept: bool = False
    shrunk: tuple[int, ...] = ()  # the fixed columns under a horseshoe, once the priors are known

    @property
    def unpenalised(self) -> int:
        """How many of the fixed columns are."""
        return len(self.fixed.names) - sum(len(smooth.columns) for smooth in self.smooths)

    def shrinkage(self) -> Iterator[Parameter]:
        """The scales of its horseshoe, if it has one."""
        for kind in names.HORSESHOE_SCALES if self.shrunk else ():
            yield Parameter(names.shrinkage(kind, self.name), Role.SHRINKAGE, self.name, (kind,), 0)

    def coefficients(self) -> Iterator[Parameter]:
        """Those that are reported."""
        for place, name in list(enumerate(self.fixed.names))[self.hides_intercept :]:
            role = Role.COEFFICIENT if place < self.unpenalised else Role.BASIS
            role = Role.INTERCEPT if place == 0 and self.fixed.has_intercept else role
            yield Parameter(name, role, self.name, (name,))
