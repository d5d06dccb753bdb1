"""The records of a block's factorisation: its program, and the numbers that it works on."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from poolwise.jit.structs import Indices, Matrix, Vector

STAGE = np.dtype([("nodes", np.int64), ("links", np.int64), ("updates", np.int64)])
LINK = np.dtype([("source", np.uint32), ("target", np.uint32)])
SPAN = np.dtype([(name, np.int64) for name in ("place", "coefficient", "size", "slot")])
UPDATE = np.dtype([("entry", np.uint32), ("left", np.uint32), ("right", np.uint32)])
FRONT = np.dtype([(name, np.int64) for name in ("first", "height", "width")])
FRONT_ROW = np.dtype([(name, np.int64) for name in ("node", "column", "place")])

Stages = Annotated[NDArray[Any], STAGE, 1]
Links = Annotated[NDArray[Any], LINK, 1]
Spans = Annotated[NDArray[Any], SPAN, 1]
Updates = Annotated[NDArray[Any], UPDATE, 1]
Shapes = Annotated[NDArray[Any], FRONT, 1]
Rows = Annotated[NDArray[Any], FRONT_ROW, 1]


class Fronts(NamedTuple):
    """How to eliminate the nodes that come after the stages. See `fronts`."""

    shapes: Shapes  # each front's run of `rows`, of which the first `width` are its own nodes
    rows: Rows
    places: Indices  # a row meets the one i further on at the entry column + places[place + i]


class Sparsity(NamedTuple):
    """How to factor the sparse part of a block's precision matrix. See `elimination`."""

    nodes: int
    stages: Stages  # where each ends
    links: Links
    updates: Updates
    fronts: Fronts
    spans: Spans  # runs of nodes that are runs of one effect's coefficients, with its prior's slot
    correlated: Links  # from the slot of a prior precision to any other entry that has it
    couplings: Indices  # and which of `Work.couplings` multiplies it there


class Spectrum(NamedTuple):
    """Axes along which the precision of all of beta is scale * of_data + of_prior.

    A few are loose: they alone feel the priors that change, and their rows of it are dense.
    """

    axes: Matrix  # (axis, beta)
    order: Indices  # 0, 1, 2, ...
    of_data: Vector
    of_prior: Vector  # infinite for a loose axis
    loose: Indices
    data_rows: Matrix  # (loose axis, axis)
    prior_rows: Matrix
    changing: Indices  # of the linear priors
    weights: Matrix  # (loose axis, such prior)
    # Addresses of the kernels in `spectra`, which only a wide model compiles:
    rescale: int = 0
    whiten: int = 0
    unwhiten: int = 0


class Cholesky(NamedTuple):
    """A block's precision matrix, over the first stratum's scale, and then its factorisation."""

    matrix: Vector  # among the nodes: the diagonal, then the links
    panels: Vector  # the trunk's columns
    multipliers: Vector
    inverses: Vector  # of the pivots
    roots: Vector  # of those, with the scale put back
    log_roots: Vector  # one number: their sum of logs, which is -log det L
    barred: Matrix  # orthonormal directions of the noise that would break the constraints
    strips: Vector  # scratch space for a front
    sums: Matrix
    memory: Matrix  # what was last turned onto a spectrum's axes
    noises: Matrix  # over warm-up, the sums of the trunk's noise and of its squares
