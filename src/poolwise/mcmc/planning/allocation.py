"""A chain's arrays, at the sizes that a model needs."""

from collections.abc import Sequence

import numpy as np

from poolwise.jit.lanes import LANES
from poolwise.mcmc.kernels.covariances import TILE, TRAJECTORY_ROWS
from poolwise.mcmc.kernels.factors import Cholesky
from poolwise.mcmc.kernels.fronts import DEPTH
from poolwise.mcmc.kernels.likelihood import CHUNK
from poolwise.mcmc.kernels.rows import Chunk
from poolwise.mcmc.kernels.slices import ELLIPSE_ROWS
from poolwise.mcmc.kernels.spectra import memory_rows
from poolwise.mcmc.kernels.state import Chain, PriorTables, Work
from poolwise.mcmc.planning.blocks import BlockPlan
from poolwise.mcmc.planning.data import Data
from poolwise.mcmc.planning.prior_tables import first_precisions
from poolwise.mcmc.planning.tape import registers_of
from poolwise.model.family import FURTHER_SCORES
from poolwise.runtime.arrays import Floats, data_address

_FIRST_STEP = 0.4
_LINE = 16  # floats that processors fetch together


def zeros(shape: int | tuple[int, int]) -> Floats:
    """On cache lines of its own, so that threads do not take them from each other."""
    if not isinstance(shape, int):
        return zeros(int(shape[0] * shape[1])).reshape(shape)
    room = np.zeros(shape + 2 * _LINE)
    start = -(data_address(room) // room.itemsize) % _LINE
    return room[start : start + shape]


def _copy(values: Floats) -> Floats:
    own = zeros(values.size)
    own[:] = values
    return own


def new_chain(data: Data, priors: PriorTables) -> Chain:
    """A state with nothing placed yet."""
    layout = data.layout
    most_blocks = len(layout.model.latents) + 1
    return Chain(
        coefficients=zeros(layout.coefficients),
        hypers=zeros(layout.hypers),
        prior_precisions=_copy(first_precisions(priors)),
        local_scales=_copy(layout.first_local_scales),
        gradients=zeros((layout.strata, layout.coefficients)),
        squares=zeros(layout.strata),
        eta=zeros((len(data.offset), data.rows_read)),
        log_steps=_copy(np.full(most_blocks + 1, np.log(_FIRST_STEP))),
        moments=zeros((3 * len(data.offset), data.rows_read)),
        tallies=zeros(4).view(np.int64),
    )


def new_factor(plan: BlockPlan) -> Cholesky:
    """Room for one block's factorisation."""
    nodes, links = plan.nodes.size, plan.sparsity.links.size
    height = int(plan.sparsity.fronts.shapes["height"].max(initial=0)) + 2 * LANES
    return Cholesky(
        matrix=zeros(nodes + links),
        panels=zeros(plan.panel_rows * (plan.panel_rows - nodes)),
        multipliers=zeros(links),
        inverses=zeros(plan.panel_rows),
        roots=zeros(plan.panel_rows),
        log_roots=zeros(1),
        noises=zeros((2, plan.trunk.size)),
        barred=zeros((len(plan.constraints), plan.panel_rows + LANES)),
        strips=zeros(height * DEPTH),
        sums=zeros((LANES, height)),
        memory=zeros((memory_rows(plan.trunk.size), plan.trunk.size)),
    )


def new_chunk(data: Data) -> Chunk:
    """Room for the rows that a kernel treats at once."""
    predictors, parameters = len(data.offset), max(len(own.arguments) for own in data.responses)
    joint = data.present.shape[1]
    kept = 2 * (joint + 2 * len(data.lagged))
    heights = (
        predictors,
        1 + 2 * predictors,
        parameters,
        FURTHER_SCORES + parameters,
        3,
        kept,
        registers_of(data.tape),
    )
    precisions = zeros((2 + len(data.present), joint**2 + 1))
    return Chunk._make([*(zeros((height, CHUNK)) for height in heights), precisions])


def new_work(data: Data, plans: Sequence[BlockPlan]) -> Work:
    """One chain's scratch space."""
    layout = data.layout
    widest = max((component.size for component in layout.components), default=0)
    vectors = "mean", "noise", "stretch", "saved_noise", "momentum", "local"
    return Work(
        precisions=zeros(layout.slots),
        couplings=_copy(layout.couplings[0]),
        scales=_copy(np.ones(layout.strata)),
        values=zeros(len(layout.value_map)),
        small=zeros((3, max(widest, len(layout.model.responses)) ** 2)),
        ellipse=zeros((ELLIPSE_ROWS, layout.hypers)),
        swept=zeros(((widest + 2) ** 2, TILE)),
        trajectory=zeros((TRAJECTORY_ROWS, widest**2 + layout.hypers)),
        factors=tuple(new_factor(plan) for plan in plans),
        change=zeros(layout.coefficients),
        gradient=zeros(layout.coefficients),
        by_pattern=zeros((len(data.offset), data.rows_read)),
        score=zeros((len(data.offset), data.rows_read)),
        chunk=new_chunk(data),
        log_likelihood=zeros(1),
        log_joint=zeros(1),
        **{name: zeros(layout.coefficients + LANES) for name in vectors},
    )
