"""What the compiled likelihood reads and writes."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from poolwise.jit.structs import Counts, Flags, Indices, Matrix, Vector
from poolwise.runtime.arrays import Ints

# An operator's operands are registers. For a leaf or a store, `a` says what to read or write.
INSTRUCTION = np.dtype(
    [*((name, np.int64) for name in ("operator", "register", "a", "b", "c")), ("constant", float)]
)

Censoring = Annotated[Ints, np.int8, 1]
Instructions = Annotated[NDArray[Any], INSTRUCTION, 1]


class Source(NamedTuple):
    """Where a family's parameter comes from."""

    predictor: int  # through the inverse link at `link`; or NONE
    link: int
    first: int  # otherwise, its place in `Work.values`
    by_stratum: bool


class ResponseRows(NamedTuple):
    """One response, with its family."""

    y: Vector
    trials: Vector
    se: Vector
    weights: Vector  # those that only it has
    censoring: Censoring
    stratum: Indices
    end: Vector
    lower: Vector
    upper: Vector
    exposure: Vector
    predictor: int
    kernel: int  # an address
    by_row: bool  # it takes parameters that vary between rows
    further_scores: int  # how many of their scores the kernel gives: all, or none
    first_value: int  # otherwise, where its parameters begin in `Work.values`
    sources: tuple[Source, ...]
    residuals: int  # where its are kept in `Chunk.residuals`, or NONE
    is_lagged: bool  # it is another's rows one step earlier, and adds no density of its own


class JointResiduals(NamedTuple):
    """The Gaussian responses whose residuals are correlated."""

    means: Counts  # each one's linear predictor
    sigmas: Counts  # that of its sigma, or NONE
    present: Flags  # (pattern of gaps, response), flattened
    gaps: Indices  # each row's pattern


class SerialResiduals(NamedTuple):
    """A Gaussian response whose residuals are autocorrelated."""

    now: int  # its place among the responses
    before: int  # that of its lagged copy
    value: int  # the correlation's, in `Work.values`
    steps: Vector  # from each row's predecessor
    signs: Vector


class Tape(NamedTuple):
    """The responses' expressions, as instructions that each treat a chunk of rows."""

    forward: Instructions  # from the linear predictors to what the families read
    backward: Instructions  # from the scores of those to the predictors' own
    columns: Matrix
    kernel: int  # an address; 0 if there are no expressions


class Likelihood(NamedTuple):
    """The data. Only a likelihood that is not normal reads them."""

    responses: tuple[ResponseRows, ...]
    joint: tuple[JointResiduals, ...]  # one, or none
    serial: tuple[SerialResiduals, ...]
    tape: Tape
    weights: Vector
    is_weighted: bool
    composite: int  # the address of that kernel; 0 if the lone response's own kernel is all


class Chunk(NamedTuple):
    """Scratch space for a few rows."""

    eta: Matrix  # (predictor, row)
    out: Matrix  # the log-likelihood, and then each predictor's score and weight
    # For the composite kernel:
    parameters: Matrix  # (parameter, row) of one family
    own: Matrix  # that family's `out`
    nudged: Matrix
    residuals: Matrix  # two rows for each response that keeps them
    registers: Matrix
    precisions: Matrix  # two spare rows, and one for each pattern of gaps
