"""New rows, as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from poolwise.formula.design.estimability import (
    Gaps,
    why_not_estimable,
)
from poolwise.formula.evaluation.memberships import Memberships
from poolwise.formula.evaluation.moments import Timed
from poolwise.model.expressions.shaping import Shaping
from poolwise.model.names import MU
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class EncodedGroup:
    """One group term in new rows."""

    factor: str
    codes: Ints | None  # unseen levels count on from the fitted ones; None if groups were not read
    new_levels: tuple[str, ...]
    columns: Floats  # (effect, row), uncentred
    several: Memberships | None = None  # for mm(), whose first member `codes` is

    def take(self, rows: Ints) -> "EncodedGroup":
        """Some of the rows."""
        codes = None if self.codes is None else self.codes[rows]
        several = self.several and Memberships._make(own[:, rows] for own in self.several)
        return replace(self, codes=codes, columns=self.columns[:, rows], several=several)

    @property
    def members(self) -> list[tuple[Ints, Floats]]:
        """The codes of each group that a row belongs to, with what its effects multiply there."""
        if self.several is not None:
            return [(own, share * self.columns) for own, share in zip(*self.several, strict=True)]
        return [] if self.codes is None else [(self.codes, self.columns)]


@dataclass(frozen=True)
class EncodedPart:
    """One formula in new rows."""

    fixed: Floats  # (column, row), uncentred, in the order of the model's names
    offset: Floats
    groups: tuple[EncodedGroup, ...]  # in the formula's order; none if the plan left them out

    def take(self, rows: Ints) -> "EncodedPart":
        """Some of the rows."""
        groups = tuple(own.take(rows) for own in self.groups)
        return EncodedPart(self.fixed[:, rows], self.offset[rows], groups)


@dataclass(frozen=True)
class Encoded:
    """New rows as arrays. All but `usable` hold the usable rows only."""

    usable: Bools  # which of the given rows have nothing missing
    parts: Mapping[str, EncodedPart]  # as the plan has them
    rows: Observations
    gaps: Gaps | None = None  # None if the fit can estimate any row
    withheld: str = ""  # a sentence, if `estimable` left rows out
    timed: Timed | None = None  # for autocorrelated residuals
    shaping: Shaping | None = None
    # What that reads besides the parts, by name: their slopes, and the rows that have each noise.
    slopes: Mapping[str, tuple[str, EncodedPart]] = field(default_factory=dict)
    noises: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def predictors(self) -> dict[str, tuple[str, EncodedPart]]:
        """The parts and the slopes, each with the part whose coefficients it has."""
        return {name: (name, part) for name, part in self.parts.items()} | dict(self.slopes)

    @property
    def fixed(self) -> Floats:
        """Of the response's own formula."""
        return self.parts[MU].fixed

    @property
    def offset(self) -> Floats:
        """Of the response's own formula."""
        return self.parts[MU].offset

    @property
    def groups(self) -> tuple[EncodedGroup, ...]:
        """Of the response's own formula."""
        return self.parts[MU].groups

    def estimable(self) -> "Encoded":
        """Without the rows that the fit cannot estimate, unless they count for nothing."""
        if self.gaps is None:
            return self
        lost = self.gaps.broken.any(axis=0) & (self.rows.weights * self.rows.trials > 0)
        if not lost.any():
            return self
        usable, left = self.usable.copy(), np.flatnonzero(~lost)
        usable[self.usable] = ~lost
        parts = {name: part.take(left) for name, part in self.parts.items()}
        reason = why_not_estimable(self.gaps.causes, self.gaps.broken)
        withheld = f"{lost.sum():,} of the {usable.size:,} rows cannot be predicted: {reason}"
        return Encoded(
            usable=usable,
            parts=parts,
            rows=self.rows.take(left),
            gaps=self.gaps.take(left),
            withheld=withheld,
            timed=self.timed and self.timed.take(left),
            shaping=self.shaping and self.shaping.take(left),
            slopes={name: (host, own.take(left)) for name, (host, own) in self.slopes.items()},
            noises={name: own[left] for name, own in self.noises.items()},
        )
