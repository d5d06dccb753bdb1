"""One default prior for all of a factor's contrasts, the same whatever its baseline or coding.

Defaults are independent on the centred coefficients. So a term gets a joint prior once its columns
are orthogonal to each other, under a measure in which no level is special.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poolwise.formula.design.matrix import Column, Part, Variables
from poolwise.formula.evaluation.variables import Factor
from poolwise.formula.syntax.terms import Term
from poolwise.runtime.arrays import Floats

_NEGLIGIBLE = 1e-13  # a correlation that is only rounding, and would make the basis dense


class Ties(NamedTuple):
    """The terms whose priors would otherwise depend on the order of a factor's levels."""

    joint: list[Term]  # their columns share one prior
    tangled: set[Term]  # of those, the ones that overlap terms other than their margins


def amounts(column: Column, variables: Variables) -> tuple[Part, ...]:
    """A column's numeric parts."""
    return tuple(part for part in column.parts if not isinstance(variables[part.node], Factor))


def find_ties(
    columns: Sequence[Column], dropped: Sequence[Column], variables: Variables, rows: float
) -> Ties:
    """Full dummy codings treat levels alike already, and a two-level contrast only changes sign."""
    examples = {column.term: column for column in columns if not column.penalised}
    present = {frozenset(term) for term in [(), *examples]}
    lost = {column.term for column in dropped}
    ties = Ties([], set())
    for term, column in examples.items():
        numbers = frozenset(part.node for part in amounts(column, variables))
        if column.levelling or len(numbers) == len(term):
            continue
        contrasts = [part.node for part in column.parts if part.contrast]
        factors = [own for node in contrasts if isinstance(own := variables[node], Factor)]
        tangled = term in lost or any(frozenset(term) - {node} not in present for node in contrasts)
        if tangled or any(len(f.labels.levels) > 2 or numbers not in present for f in factors):
            ties.joint.append(term)
        # With more columns than rows, earlier terms could leave nothing of it.
        if tangled and len(columns) <= rows:
            ties.tangled.add(term)
    return ties


def level_covariance(columns: Sequence[Column], variables: Variables) -> Floats:
    """That of a term's coefficients if levels are exchangeable, and any two differ by an sd of 2.

    That is what a two-level factor has. It holds however rare the levels are, and however many.
    """
    covariance = np.ones((len(columns), len(columns)))
    for parts in zip(*(column.parts for column in columns), strict=True):
        factor = variables[parts[0].node]
        if not isinstance(factor, Factor):
            continue
        levels = np.array([part.place for part in parts])
        if parts[0].contrast:
            weights = _level_weights(factor)[levels]
            covariance *= 2 * weights @ weights.T
        else:
            covariance *= 4 * (levels[:, None] == levels)
    return covariance


def _level_weights(factor: Factor) -> Floats:
    """Row k is level k's coefficient, as a weighted sum of the levels' effects."""
    design = np.column_stack([factor.contrast(k) for k in range(len(factor.labels.levels))])
    design[:, factor.omitted] = 1
    return np.asarray(np.linalg.inv(design), np.float64)


def from_covariance(covariance: Floats) -> tuple[Floats, Floats]:
    """A unit upper triangular basis, and spreads, that give coefficients this covariance."""
    root = np.flip(np.asarray(np.linalg.cholesky(np.flip(covariance)), np.float64))
    widths = root.diagonal()
    root = np.where(np.abs(root) > _NEGLIGIBLE * widths[:, None], root, 0)
    return root / widths, 1 / widths
