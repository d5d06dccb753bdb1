"""A `Design` from a sum of terms: centred, without redundant columns, and with typical sizes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poolwise.formula.centring import Centred, centre, collinear, mean_squares
from poolwise.formula.matrix import Column, Part, Variables, fill, part_values
from poolwise.formula.syntax import NAME
from poolwise.formula.variables import LARGEST, Factor
from poolwise.model.model import Design
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing


@dataclass(frozen=True)
class Designer:
    """What all the designs of one model share."""

    variables: Variables
    size: int
    shares: Floats | None  # row weights with a mean of one
    on_link_scale: bool  # the family has no sigma to measure effects against
    notes: list[str]

    def design(
        self, columns: list[Column], *, where: str = "", independent: bool = False
    ) -> tuple[Design, list[int]]:
        """The design, and the places among `columns` of those that it keeps."""
        kept = list(range(len(columns)))
        move = not independent and any(column.levelling for column in columns)
        while True:
            chosen = [columns[place] for place in kept]
            matrix = fill(chosen, self.variables, self.size)
            self._check_range(matrix, chosen)
            centred = centre(matrix, chosen, self.shares, move)
            redundant = self._redundant(matrix, chosen, centred, where)
            if not redundant:
                break
            kept = [place for count, place in enumerate(kept) if count not in redundant]
            del matrix
        names = tuple(column.name for column in chosen)
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(
                f"Two coefficients would both be named {repeated[0]!r}. "
                "Remove one of their terms, or rename a column."
            )
        levelling = tuple(place for place, column in enumerate(chosen) if column.levelling)
        spreads = self._spreads(chosen, centred.sizes, move)
        return Design(names, matrix, centred.basis, spreads, levelling), kept

    def _check_range(self, matrix: Floats, columns: Sequence[Column]) -> None:
        peaks = np.maximum(matrix.max(axis=1), -matrix.min(axis=1))
        for column, peak in zip(columns, peaks.tolist(), strict=True):
            if peak and not 1 / LARGEST < peak < LARGEST:
                raise InputError(
                    f"{column.name} reaches {peak:.3g}, which is too extreme to compute with. "
                    "Change its unit."
                )

    def _redundant(
        self, matrix: Floats, columns: Sequence[Column], centred: Centred, where: str
    ) -> set[int]:
        free = [place for place, column in enumerate(columns) if not column.penalised]
        live = [place for place in free if centred.sizes[place] > 0]
        redundant = set(free).difference(live)
        combined = collinear(matrix, centred.sizes, live, self.shares)
        if len(live) > self.size and len(live) - combined.sum() == self.size:
            # Any further column would look collinear. Priors can share the fit among them all.
            self.notes.append(
                f"There are more coefficients{where} than rows, so the priors are doing the work."
            )
        else:
            redundant.update(np.array(live, np.intp)[combined].tolist())
        reasons: dict[str, list[str]] = {}
        for place in sorted(redundant):
            values = fill([columns[place]], self.variables, self.size)
            constant = np.ptp(values) <= 1e-12 * centred.raw_sizes[place]
            reason = "constant" if constant else "collinear with earlier columns"
            reasons.setdefault(reason, []).append(columns[place].name)
        for reason, names in reasons.items():
            self.notes.append(f"Dropped{where} as {reason}: {listing(names, most=20)}.")
        return redundant

    def _spreads(self, columns: Sequence[Column], sizes: Floats, centred: bool) -> Floats:
        spreads = np.where([column.levelling for column in columns], 1.0, sizes)
        spreads[spreads == 0] = 1.0
        if not self.on_link_scale:
            return spreads
        # A rare level's column is small, but its effect on a log scale is no larger for that.
        bare = {
            part.node.value for column in columns for part in column.parts if part.node.head == NAME
        }
        parts = {part for column in columns if not column.penalised for part in column.parts}
        steps = {part: self._half_step(part, bare, centred) for part in parts}
        by_parts = {
            column.parts: size
            for column, size in zip(columns, sizes, strict=True)
            if not column.penalised
        }
        for place, column in enumerate(columns):
            if column.levelling or column.penalised:
                continue
            switches = tuple(part for part in column.parts if steps[part])
            amounts = tuple(part for part in column.parts if not steps[part])
            step = math.prod(steps[part] for part in switches)
            if not amounts:
                spreads[place] = step
            elif switches and amounts in by_parts:
                spreads[place] = max(step * by_parts[amounts], sizes[place])
            elif switches:
                switched = fill([Column("", switches)], self.variables, self.size)
                share = math.sqrt(mean_squares(switched, self.shares)[0])
                spreads[place] = max(step / share, 1) * sizes[place]
        return spreads

    def _half_step(self, part: Part, bare: set[str], centred: bool) -> float:
        """Half the range of a dummy or of a two-valued variable, and 0 for any other."""
        variable = self.variables[part.node]
        if isinstance(variable, Factor):
            return 1.0 if part.contrast and variable.sums_to_zero else 0.5
        # Whether x^2 has two values depends on the origin of x, and priors must not.
        if part.node.head not in (NAME, "is_missing") and bare.issuperset(part.node.columns):
            return 0.0
        values = part_values(part, variable)
        if len(set(values[:16].tolist())) > 2:
            return 0.0
        low, high = float(values.min()), float(values.max())
        if not ((values == low) | (values == high)).all():
            return 0.0
        return (high - low if centred else max(high, 0) - min(low, 0)) / 2
