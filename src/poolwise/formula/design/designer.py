"""A `Design` from a sum of terms: centred, without redundant columns, and with typical sizes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from poolwise.formula.design import contrasts
from poolwise.formula.design.centring import (
    Centred,
    add_combinations,
    centre,
    mean_squares,
    products,
    recombine,
)
from poolwise.formula.design.collinearity import collinear, stretch
from poolwise.formula.design.matrix import Column, Part, Variables, fill, part_values
from poolwise.formula.evaluation.bases.kind import LARGEST
from poolwise.formula.evaluation.variables import Factor
from poolwise.formula.syntax.nodes import NAME
from poolwise.model.predictor import Design
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, listing


@dataclass(frozen=True)
class Designer:
    """What all the designs of one model share."""

    variables: Variables
    size: int
    shares: Floats | None  # how much each row counts, with a mean of one
    count: float  # the rows that they stand for, or else their own number
    on_link_scale: bool  # the family has no sigma to measure effects against
    notes: list[str]
    shrinks: bool = False  # a horseshoe will settle what the rows leave open

    def design(
        self,
        columns: list[Column],
        *,
        where: str = "",
        independent: bool = False,
        may_stretch: bool = False,
    ) -> tuple[Design, list[int]]:
        """The design, and the places among `columns` of those that it keeps."""
        kept = list(range(len(columns)))
        move = not independent and any(column.levelling for column in columns)
        dropped: list[Column] = []
        while True:
            chosen = [columns[place] for place in kept]
            matrix = fill(chosen, self.variables, self.size)
            self._check_range(matrix, chosen)
            ties = contrasts.find_ties(chosen, dropped, self.variables, self.count)
            centred = centre(matrix, chosen, self.shares, None if independent else ties)
            live = [at for at, x in enumerate(chosen) if centred.sizes[at] > 0 and not x.penalised]
            gram = products(matrix, live, live, self.shares)
            redundant = self._redundant(chosen, centred, np.array(live, np.intp), gram, where)
            if not redundant:
                break
            kept = [place for count, place in enumerate(kept) if count not in redundant]
            dropped += [chosen[count] for count in sorted(redundant)]
            del matrix
        if (free := [at for at, x in enumerate(chosen) if not x.penalised]) != live:
            gram = products(matrix, free, free, self.shares)  # constant columns have stayed
        names = tuple(column.name for column in chosen)
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(
                f"Two coefficients would both be named {repeated[0]!r}. "
                "Remove one of their terms, or rename a column."
            )
        levelling = tuple(place for place, column in enumerate(chosen) if column.levelling)
        spreads = self._spreads(chosen, centred.sizes, move)
        terms = [column.term for column in chosen]
        joint = tuple(
            range(first := terms.index(term), first + terms.count(term))
            for term in ([] if independent else ties.joint)
        )
        has_intercept = bool(chosen) and not chosen[0].parts
        design = Design(names, matrix, centred.basis, spreads, levelling, has_intercept, joint)
        for places in joint:
            own = slice(places.start, places.stop)
            if self.on_link_scale or len(chosen) > self.count:
                covariance = self._exchangeable(design, places, chosen, dropped)
            else:
                covariance = np.linalg.inv(gram[own, own]).astype(float)  # Zellner's g-prior
            mixing, spreads[own] = contrasts.from_covariance(covariance)
            recombine(matrix, design.basis, own, mixing)
            gram[:, own] = gram[:, own] @ mixing
            gram[own] = mixing.T @ gram[own]
        return (_stretched(design, gram) if may_stretch and not self.shrinks else design), kept

    def _exchangeable(
        self, design: Design, places: range, columns: list[Column], dropped: list[Column]
    ) -> Floats:
        """The prior covariance of a term's coefficients that treats all its levels alike."""
        own = slice(places.start, places.stop)
        lost = [column for column in dropped if column.term == columns[places.start].term]
        members = columns[own] + lost
        covariance = contrasts.level_covariance(members, self.variables)
        covariance *= self._amount_covariance(design, columns, members)
        if not lost:
            return covariance
        shares = self._stand_ins(design.columns[own], lost)
        return shares @ covariance @ shares.T

    def _stand_ins(self, kept: Floats, lost: list[Column]) -> Floats:
        """Each of a term's columns, kept and then dropped, in terms of the kept: (kept, all)."""
        sizes = np.sqrt(mean_squares(kept, self.shares))[:, None]
        weighted = kept / sizes * (1 if self.shares is None else self.shares)
        overlap = weighted @ fill(lost, self.variables, self.size).T
        fit = np.linalg.pinv(weighted @ kept.T / sizes.T, 1e-13, hermitian=True) @ overlap / sizes
        return np.hstack([np.eye(len(kept)), fit])

    def _amount_covariance(
        self, design: Design, columns: list[Column], members: list[Column]
    ) -> Floats:
        """The prior covariance that a term's coefficients would have without its factors."""
        amounts = [contrasts.amounts(column, self.variables) for column in members]
        kinds = {kind: count for count, kind in enumerate(dict.fromkeys(amounts))}
        alone = {frozenset(x.parts): place for place, x in enumerate(columns) if not x.penalised}
        if all(frozenset(kind) in alone for kind in kinds):
            places = [alone[frozenset(kind)] for kind in kinds]
            root = design.basis[np.ix_(places, places)] / design.spreads[places]
        else:
            root = np.diag([1 / math.prod(map(self._typical_change, kind)) for kind in kinds])
        which = [kinds[kind] for kind in amounts]
        return np.asarray((root @ root.T)[np.ix_(which, which)])

    def _typical_change(self, part: Part) -> float:
        values = part_values(part, self.variables[part.node])
        change = values - np.average(values, weights=self.shares)
        spread = math.sqrt(mean_squares(change[None], self.shares)[0])
        return self._half_step(part, set(), True) or (spread if np.ptp(values) else 1.0)

    def _check_range(self, matrix: Floats, columns: Sequence[Column]) -> None:
        peaks = np.maximum(matrix.max(axis=1), -matrix.min(axis=1))
        for column, peak in zip(columns, peaks.tolist(), strict=True):
            if peak and not 1 / LARGEST < peak < LARGEST:
                raise InputError(
                    f"{column.name} reaches {peak:.3g}, which is too extreme to compute with. "
                    "Change its unit."
                )

    def _redundant(
        self, columns: Sequence[Column], centred: Centred, live: Ints, gram: Floats, where: str
    ) -> set[int]:
        combined = collinear(gram)
        free = [place for place, column in enumerate(columns) if not column.penalised]
        redundant = set(free).difference(live.tolist())
        if live.size > self.count and live.size - combined.sum() >= self.size:
            # Any further column would look collinear. Priors can share the fit among them all.
            if not self.shrinks:
                self.notes.append(
                    f"There are more coefficients{where} than rows, so the priors are doing the "
                    "work."
                )
        else:
            redundant.update(live[combined].tolist())
        redundant = {place for place in redundant if not self._stays(columns[place])}
        reasons: dict[str, list[str]] = {}
        for place in sorted(redundant):
            values = fill([columns[place]], self.variables, self.size)
            constant = np.ptp(values) <= 1e-12 * centred.raw_sizes[place]
            reason = "constant" if constant else "collinear with earlier columns"
            reasons.setdefault(reason, []).append(columns[place].name)
        for reason, names in reasons.items():
            self.notes.append(f"Dropped{where} as {reason}: {listing(names, most=20)}.")
        return redundant

    def _stays(self, column: Column) -> bool:
        """Though it is redundant. Where a factor's interaction is, it has an empty cell."""
        has_factor = any(isinstance(self.variables[part.node], Factor) for part in column.parts)
        return self.shrinks and not (has_factor and len(column.parts) > 1)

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
            return float(np.ptp(variable.contrast(part.place))) / 2 if part.contrast else 0.5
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


def _stretched(design: Design, gram: Floats) -> Design:
    """With its columns recombined in place, if some nearly cancel. `gram` has the unpenalised."""
    first = len(design.levelling)
    free = slice(first, len(gram))
    terms = [slice(places.start - first, places.stop - first) for places in design.joint]
    if (mixing := stretch(gram[free, free], terms)) is None:
        return design
    add_combinations(design.columns, design.basis, free, *mixing)
    return replace(design, stretched=range(first, len(gram)))
