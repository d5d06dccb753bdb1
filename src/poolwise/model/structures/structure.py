"""What a structure is: a sparse precision between a latent's levels. No dense form is kept."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from poolwise.model.family import FamilyParameter
from poolwise.runtime.arrays import Floats, Ints

# draw(rng, count, values) gives (count, level), for so many values of any parameter.
Draw = Callable[[np.random.Generator, int, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Dependence:
    """How a precision depends on a parameter.

    kernel(value, terms, entries) is a `callback`. It fills in the precision's entries, and after
    them its log determinant, up to a constant.
    """

    parameter: FamilyParameter
    kernel: Callable[[float, Floats, Floats], None]
    terms: Floats  # (anything, entry)


@dataclass(frozen=True, eq=False)
class Structure:
    """The effects' precision is that between effects, times this one between levels."""

    levels: tuple[str, ...]
    precision: Any  # compressed sparse rows, sorted. Hidden nodes follow the levels
    draw: Draw
    variance: float = 1.0  # of a typical level, or of a new one that is related to no other
    sums_to_zero: tuple[Ints, ...] = ()  # sets of nodes
    dependence: Dependence | None = None

    def precision_at(self, value: float) -> Any:
        """For a value of its parameter, if it has one."""
        if self.dependence is None:
            return self.precision
        own, entries = self.precision, np.zeros(self.precision.nnz + 1)
        self.dependence.kernel(value, self.dependence.terms, entries)
        return sparse.csr_array((entries[:-1], own.indices, own.indptr), own.shape)


def from_innovations(levels: tuple[str, ...], whitener: Any, variance: float = 1.0) -> Structure:
    """One in which `whitener @ nodes` are independent standard normals."""

    def draw(rng: np.random.Generator, count: int, _: Floats) -> Floats:
        from scipy.sparse.linalg import splu

        normals = rng.standard_normal((whitener.shape[0], count))
        return np.asarray(splu(sparse.csc_array(whitener)).solve(normals))[: len(levels)].T

    precision: Any = sparse.csr_array(whitener.T @ whitener)
    return Structure(levels, precision.sorted_indices(), draw, variance)


def from_descent(
    levels: tuple[str, ...], parents: Ints, share: float, variances: Floats
) -> Structure:
    """Each node takes a share of its parents (node, parent), where -1 is none, plus noise."""
    (child, which), size = np.nonzero(parents >= 0), len(parents)
    inherited = sparse.csr_array(
        (np.full(child.size, share), (child, parents[child, which])), (size, size)
    )
    return from_innovations(
        levels, sparse.diags_array(variances**-0.5) @ (sparse.eye_array(size) - inherited)
    )
