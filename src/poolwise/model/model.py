"""A regression as plain arrays: eta = offset + X beta + the sum over terms of Z u[level]."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from poolwise.model import names
from poolwise.model.family import Family
from poolwise.model.observations import Observations
from poolwise.model.starts import Start, least_squares
from poolwise.runtime.arrays import Floats, Ints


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

    names: tuple[str, ...]
    columns: Floats  # (column, row), C order
    # Reported coefficients = basis @ centred ones. It is unit upper triangular unless stretched.
    basis: Floats
    spreads: Floats  # a typical size of each centred column; 1 for an intercept
    # Columns that set the response's level: the intercept, or the dummies that stand in for it.
    levelling: tuple[int, ...] = ()
    joint: tuple[range, ...] = ()  # the columns of each such term
    stretched: range = range(0)  # none, or all of the fixed design's that have such defaults

    @property
    def shared_priors(self) -> tuple[range, ...]:
        """Each set of columns whose default priors are not independent."""
        return (self.stretched,) if self.stretched else self.joint

    @property
    def has_intercept(self) -> bool:
        """Whether the first column is all ones."""
        return self.names[:1] == (names.INTERCEPT,)


@dataclass(frozen=True)
class GroupTerm:
    """Effects that vary between the levels of a factor: one `(x | g)` or `(x || g)`."""

    factor: str
    levels: tuple[str, ...]
    codes: Ints  # each row's level; every level has a row
    design: Design  # never centred when the effects are independent: that would change the model
    correlated: bool

    @property
    def sd_names(self) -> list[str]:
        """One for each effect."""
        return [names.sd(effect, self.factor) for effect in self.design.names]

    @property
    def cor_names(self) -> list[str]:
        """One for each pair of correlated effects, in the order of `np.triu_indices`."""
        pairs = combinations(self.design.names if self.correlated else (), 2)
        return [names.cor(first, second, self.factor) for first, second in pairs]


@dataclass(frozen=True)
class Smooth:
    """A spline's penalised columns in the fixed design. Their coefficients share one sd.

    They are scaled so that, with that sd at 1, the curve strays from a line by about 1.
    """

    name: str  # "s(x)"
    columns: tuple[int, ...]


@dataclass(frozen=True)
class Model:
    """Everything that an engine needs but the priors."""

    family: Family
    rows: Observations
    offset: Floats
    # An ordinal model has an intercept here too. It moves all thresholds, and is not reported.
    fixed: Design
    groups: tuple[GroupTerm, ...] = ()
    smooths: tuple[Smooth, ...] = ()
    # ("sigma",), one for each stratum, or none: the family has none, or se() takes its place.
    sigma_names: tuple[str, ...] = ()
    categories: int = 0  # of an ordinal response
    has_estimate: bool = True  # of maximum likelihood: no separation, and enough rows

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.rows.y.size

    @property
    def threshold_names(self) -> list[str]:
        """Empty unless the response is ordinal."""
        return [names.threshold(index) for index in range(1, self.categories)]

    @property
    def family_parameter_names(self) -> list[str]:
        """The parameters that the family's functions take, in their order."""
        own = [parameter.name for parameter in self.family.parameters]
        return [*self.threshold_names, *own, *self.sigma_names]

    @property
    def penalised(self) -> Ints:
        """The fixed design's spline columns."""
        return np.array([column for smooth in self.smooths for column in smooth.columns], np.intp)

    @cached_property
    def rival_starts(self) -> list[Start]:
        """Other guesses than the family's usual one, if its likelihood can have several peaks."""
        if self.family.rival_starts is None:
            return []
        free = self.fixed.columns[: len(self.fixed.names) - self.penalised.size]
        every = np.vstack([free, *(term.design.columns for term in self.groups)])
        return list(self.family.rival_starts(self.rows, self.offset, free, every))

    def least_squares(self, start: Start) -> Floats:
        """The centred coefficients that fit a start, with no group effects and no priors."""
        weights = self.rows.weights * start.trust
        return np.asarray(
            least_squares(self.fixed.columns, start.eta - self.offset, weights[None])[0]
        )

    def occasions(self, term: GroupTerm) -> Ints | None:
        """One row of each kind, such as each visit, if a term cannot be told from sigma.

        That is so when it has a correlated effect for each kind, and no group repeats a kind.
        """
        size, design = len(term.design.names), term.design
        if not (self.sigma_names and term.cor_names) or self.size > size * len(term.levels):
            return None
        kinds = np.zeros(self.size, np.intp)
        for values in (*(design.columns / design.spreads[:, None]).round(9), self.rows.stratum):
            distinct, value = np.unique(values, return_inverse=True)
            _, examples, kinds = np.unique(kinds * distinct.size + value, True, True)
            if examples.size > size:
                return None
        repeats = np.bincount(term.codes.astype(np.intp) * size + kinds).max()
        spans = np.linalg.matrix_rank(design.columns[:, examples] / design.spreads[:, None]) == size
        return examples if spans and repeats == 1 else None
