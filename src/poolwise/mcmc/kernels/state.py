"""Everything that the compiled sampler reads and writes.

`coefficients` holds beta (p of them, for all K linear predictors), then each covariance's effects,
one effect at a time over all levels.
`hypers` holds the sds, correlation angles and family parameters. All are positive: a
parameter that may be negative is `unit * sinh(log(hyper))`.
"""

from typing import Annotated, Any, NamedTuple

from numpy.typing import NDArray

from poolwise.jit.structs import Counts, Flags, Indices, Matrix, Vector
from poolwise.mcmc.kernels.factors import Cholesky, Sparsity, Spectrum
from poolwise.mcmc.kernels.rows import Chunk, Likelihood
from poolwise.model.density import DENSITY_RECORD

Densities = Annotated[NDArray[Any], DENSITY_RECORD, 1]

# True, or None if the surrogate is exact. Numba then leaves out all code that reads rows.
Reads = bool | None

NONE = -1  # in place of an index

# Rows of `Chain.moments` and of `Record.moments`.
ETA_SUM, SCORE_SUM, WEIGHT_SUM = range(3)
MEAN, SQUARES, JUMPS, LAST = range(4)
# Entries of `Chain.tallies`.
SWEEPS, EVALUATIONS, GRADIENTS, FAILURES = range(4)
# Entries of `Shrinkage.tuning`: log(moves in one test), and a factor in the chance to be active.
LOG_BATCH, REACH = range(2)


class Covariance(NamedTuple):
    """q effects that are jointly normal within each level: a `|` term, or one effect of a `||`."""

    first: int  # coefficient
    levels: int
    size: int  # q
    first_hyper: int  # q sds, then the angles of the lower triangle, row by row
    first_slot: int  # of its q x q precision in `Work.precisions`
    lkj: float
    frame: Matrix  # the prior is on the covariance of frame @ effects
    basis: Matrix  # reported effects = basis @ effects
    residual: Matrix  # see `Layout.totals`; empty if none
    # The precision between levels, as compressed sparse rows; empty if they are independent.
    starts: Counts
    columns: Indices
    first_coupling: int  # where its entries are in `Work.couplings`
    rank: int
    # If they depend on a hyper: that, and its `Dependence`.
    hyper: int
    kernel: int
    terms: Matrix


class LinearPrior(NamedTuple):
    """A prior on `weights @ beta[columns]`, plus a threshold and less an anchor if it has them."""

    columns: Indices
    weights: Vector
    threshold: int  # one of `Work.values`, or NONE
    anchor: int  # a hyper, or NONE
    spread: int  # the hyper that is its sd, or NONE if its density says all
    tightness: float  # its precision is this over the square of that
    slab: int  # under a horseshoe, that hyper, and `spread` is the global scale; or NONE
    lengths: Indices  # hypers: a process's length-scales, which shape that precision; or empty
    frequencies: Vector  # along each of those
    is_steady: bool  # a normal of known sd, whose precision never changes


class JointStrata(NamedTuple):
    """How the hypers scale the strata of several normal responses. See `joint`."""

    kernel: int  # an address
    sigmas: Indices  # of `Work.values`
    is_correlated: bool
    present: Flags  # (pattern, response)
    entries: Counts  # (stratum, 3): its pattern and its two responses
    weights: Vector  # of each pattern's rows


class PriorTables(NamedTuple):
    """All priors."""

    linear: tuple[LinearPrior, ...]  # the horseshoes' come last
    linear_densities: Densities
    has_mixtures: bool
    covariances: tuple[Covariance, ...]
    hyper_densities: Densities
    on_variance: Flags
    in_eta_units: Flags  # hypers that grow with the linear predictor
    first_lone_hyper: int  # from here on, hypers belong to no covariance
    units: Vector  # of each hyper whose parameter may be negative, and otherwise 0
    value_map: Matrix  # the families' scalars = value_map @ the parameters of the last hypers
    first_sigma: int  # the hyper that scales the surrogate's first stratum, or NONE
    ar: int  # the hyper by which autocorrelation scales the later strata, or NONE
    steps: Matrix  # then (step, 3): its length, its `signs`, and the weight of its rows
    joint: tuple[JointStrata, ...]  # one, or none


class EffectColumn(NamedTuple):
    """One effect's part of eta: values * coefficients[first + codes]."""

    first: int
    codes: Indices
    values: Vector  # empty for an intercept


class Gram(NamedTuple):
    """D' W D for one stratum, where D is the whole design and W the surrogate's weights."""

    dense: Matrix  # (p, coefficient): the rows of beta
    # The group effects' square, as compressed sparse rows. Only one subset's columns are there.
    targets: Indices  # the rows, by length, so that the processor foresees where each ends
    starts: Counts
    columns: Indices
    values: Vector
    weight: float  # of all the stratum's rows


class Tilt(NamedTuple):
    """How the surrogate follows a hyper: by these amounts times its `lean`."""

    hyper: int
    centre: float
    slopes: Vector  # added to its gradient in each coefficient
    stretches: Vector  # the share added to each one's noise; empty if none
    is_share: bool = False


class Terms(NamedTuple):
    """One linear predictor's part of a `Subset`."""

    first: int  # of beta
    trunk: Indices  # counted from there
    # The design has one column for each covariate pattern, if many rows share one.
    patterns: Indices  # each row's; empty if every row has its own
    fixed: Matrix  # (the predictor's beta, pattern)
    effects: tuple[EffectColumn, ...]


class Subset(NamedTuple):
    """Some coefficients, to be moved together."""

    trunk: Indices  # its part of beta
    places: Counts  # for each of beta, its place in the trunk, or NONE
    covariances: tuple[Covariance, ...]
    terms: tuple[Terms, ...]


class Move(NamedTuple):
    """A step for some hypers, around a Student-t fitted to their powers."""

    hypers: Indices
    powers: Vector  # 0 means the logarithm
    centre: Vector
    factor: Matrix  # lower Cholesky factor of the scale matrix
    df: float
    fresh_tries: (
        int  # independent draws from it that a step tries before it falls back on an ellipse
    )


class CovarianceMove(NamedTuple):
    """A Hamiltonian step around a normal for some sds' roots, their angles, and sigma's root."""

    covariance: Covariance  # with no residual, as the move is always of the effects' own
    place: int  # among all
    hypers: Indices
    grams: Matrix  # (entry, level): each level's q x q part of the Gram matrix
    centre: Vector
    factor: Matrix  # lower Cholesky factor of that normal's covariance
    kernel: int  # an address


class Jumps(NamedTuple):
    """Metropolis steps for each level of a grouping term by itself."""

    effects: Indices  # the first coefficient of each
    slots: Indices  # and its prior precision, in `Work.precisions`
    levels: int
    codes: Indices  # each row's level
    kernel: int  # an address


class Block(NamedTuple):
    """Coefficients that one factorisation integrates out."""

    number: int
    subset: Subset
    sparsity: Sparsity
    size: int  # the nodes, in the order of elimination, and then the trunk
    panel_rows: int  # that, with the trunk filled up to whole panels
    grams: tuple[Gram, ...]
    # The block's own part of them, (stratum, entry), laid out as in `Cholesky`:
    matrices: Matrix
    panels: Matrix
    steady: Matrix  # (panel, entry): the steady priors' precision, in the trunk's rows
    constraints: Matrix  # (constraint, node): each product is zero
    moves: tuple[Move, ...]
    covariance_moves: tuple[CovarianceMove, ...]  # one, or none
    widths: Vector  # what multiplies the trunk's noise, where the surrogate is too narrow
    keeps_factor: bool  # no other block and no mixture changes its precision
    spectra: tuple[Spectrum, ...] = ()  # one, which replaces the factorisation, or none


class Chain(NamedTuple):
    """One chain's state."""

    coefficients: Vector
    hypers: Vector
    prior_precisions: Vector  # given these, every prior on beta is normal
    local_scales: Vector  # of each of beta that has a horseshoe
    gradients: Matrix  # (stratum, coefficient): the surrogate's, before sigma scales it
    squares: Vector  # each stratum's weighted sum of squared residuals
    eta: Matrix  # (predictor, row)
    log_steps: Vector  # the log step size of each block's HMC, and last of the rescaling
    moments: Matrix  # three rows for each predictor: sums over warm-up, for the next surrogate
    tallies: Counts


class Work(NamedTuple):
    """One chain's scratch space. It describes the state that was last evaluated."""

    precisions: Vector  # between effects; slot 0 is zero
    couplings: Vector  # precisions between levels
    scales: Vector  # 1 / sigma^2 of each stratum
    values: Vector  # the families' scalars
    small: Matrix  # three matrices, as large as a covariance or the residuals'
    ellipse: Matrix
    swept: Matrix  # these two are for a `CovarianceMove`
    trajectory: Matrix
    factors: tuple[Cholesky, ...]  # one for each block
    # In the block's order:
    mean: Vector  # whitened
    noise: Vector
    stretch: Vector  # what multiplies it
    saved_noise: Vector
    momentum: Vector
    local: Vector
    # In the order of `coefficients`:
    change: Vector
    gradient: Vector
    score: Matrix  # (predictor, row)
    by_pattern: Matrix
    chunk: Chunk
    log_likelihood: Vector  # one number
    log_joint: Vector  # one number, after a run `at_mode`


class Shoe(NamedTuple):
    """One formula's horseshoe."""

    columns: Indices  # of beta
    overall: int  # the hyper that is its global scale
    slab: int
    is_held: bool  # the global scale is a constant


class Active(NamedTuple):
    """The entries of beta that are integrated out while a horseshoe's scale moves. See `active`."""

    size: Counts  # one number
    members: Indices
    places: Counts  # for each of beta, its place among them, or NONE
    root: Matrix  # root @ root' is their covariance, given all else
    pulls: Vector  # the log posterior's gradient in them
    precisions: Vector  # of their horseshoes, or 0
    change: Vector  # to all of beta, not yet committed
    misses: Vector  # of each of `Shrinkage.ties`


class Shrinkage(NamedTuple):
    """A model's horseshoes, with one chain's scratch space for them."""

    kernel: int  # an address
    narrowed: Counts  # the blocks that have seats for only some shrunk columns
    shoes: tuple[Shoe, ...]
    owners: Counts  # for each of beta, its shoe, or NONE
    squares: Vector  # and the square of what multiplies it in its prior
    ties: Matrix  # (prior, beta): the weights of the other linear priors
    pairs: Counts  # of strongly correlated shrunk columns, end to end
    beta: Subset
    nothing: Subset
    rounds: int  # in each sweep
    most_active: int  # on average, after warm-up
    tuning: Vector
    active: Active
    # The state that last passed the Metropolis test:
    tested: Active
    tested_scales: Vector
    tested_hypers: Vector
    tested_eta: Matrix
    order: Indices  # the shrunk columns, shuffled
    counting: Indices  # 0, 1, 2, ...
    chosen: Indices
    vectors: Matrix


class Record(NamedTuple):
    """Where one run of sweeps writes its draws."""

    trace: Matrix  # (sweep, beta and then hypers)
    earlier: int  # draws made before this run
    stride: int
    effects: Matrix  # (kept draw, group effect), as reported; empty in warm-up
    moments: Matrix  # running, for each group effect
    # The latest tries of the hypers' steps, or nothing. A row has the rise in their log density,
    # the hypers before, and those that were tried.
    tries: Matrix


class SweepOptions(NamedTuple):
    """What a run of sweeps does."""

    reads_rows: bool  # otherwise the surrogate is taken for the likelihood
    at_mode: bool = False  # coefficients go to their conditional mode, not to a draw
    gain: float = 0.0  # how fast step sizes adapt; above zero, moments are summed too
    may_carry: bool = False  # the chains are in the posterior, so a run may keep one origin
    rescales: bool = False
    overshoot: float = 0.0  # how far a normal block's draw leans to the far side of its mean


class Sampler(NamedTuple):
    """One chain, with all that it shares with the others."""

    priors: PriorTables
    likelihood: Likelihood
    grams: tuple[Gram, ...]
    tilts: tuple[Tilt, ...]
    blocks: tuple[Block, ...]
    whole: Subset
    options: SweepOptions
    chain: Chain
    work: Work
    shrinkage: tuple[Shrinkage, ...]  # one, or none
    jumps: tuple[Jumps, ...]
    record: Record
    stop: Flags
