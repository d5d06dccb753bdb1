"""The table of a model's population-level parameters. Draws carry it, so names are only labels."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    """What a parameter does. That settles what its `owner` and `of` are."""

    # The owner is a linear predictor. They are of one of its columns.
    INTERCEPT = "intercept"
    COEFFICIENT = "coefficient"
    BASIS = "basis"  # a spline's penalised coefficient, which summaries leave out
    SMOOTHNESS = "smoothness"  # the sd of those; it is of the spline
    LENGTH_SCALE = "length-scale"  # of a Gaussian process, and the place of an axis
    SHRINKAGE = "shrinkage"  # the "global" scale or the "slab" of its horseshoe
    # The owner is a grouping factor. They are of one effect, or of two.
    SD = "sd"
    CORRELATION = "correlation"
    STRUCTURE = "structure"  # how an effect's levels depend on each other
    # The owner is a response. They are of a parameter of its family, and maybe of a stratum.
    THRESHOLD = "threshold"
    SIGMA = "sigma"
    FAMILY = "family"  # or the autocorrelation of its residuals
    SHARE = "share"  # of a monotonic effect, in one step
    RESIDUAL_CORRELATION = "residual correlation"  # of two responses; it has no owner
    OTHER = "other"  # a simulator's own, or a quantity derived from the others


SPREADS = Role.SD, Role.SMOOTHNESS, Role.SHRINKAGE, Role.SIGMA  # which cannot be negative


@dataclass(frozen=True)
class Parameter:
    """One row of the table."""

    name: str
    role: Role = Role.OTHER
    owner: str = ""
    of: tuple[str, ...] = ()
    low: float = -math.inf
    high: float = math.inf


class Parameters:
    """Those that a summary shows come first, in its order."""

    def __init__(self, rows: Iterable[Parameter]) -> None:
        self._rows = tuple(rows)
        self.names = tuple(row.name for row in self._rows)
        self.places = {name: place for place, name in enumerate(self.names)}
        self._by_meaning = {(row.role, row.owner, row.of): row for row in self._rows}

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Parameters) and self._rows == other._rows

    def __getitem__(self, name: str) -> Parameter:
        return self._rows[self.places[name]]

    @property
    def shown(self) -> list[str]:
        """The names in a summary. Each has a prior of its own."""
        return [row.name for row in self._rows if row.role != Role.BASIS]

    def named(self, *roles: Role, owner: str | None = None) -> list[str]:
        """The names of those with any of these roles."""
        return [x.name for x in self._rows if x.role in roles and owner in (None, x.owner)]

    def find(self, role: Role, owner: str, *of: str) -> Parameter | None:
        """The one with this meaning, if there is one."""
        return self._by_meaning.get((role, owner, of))
