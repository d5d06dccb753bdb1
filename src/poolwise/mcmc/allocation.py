"""A chain's arrays, at the sizes that a model needs."""

from collections.abc import Sequence

import numpy as np

from poolwise.mcmc.blocks import BlockPlan
from poolwise.mcmc.data import Data
from poolwise.mcmc.kernels.likelihood import CHUNK
from poolwise.mcmc.kernels.slices import ELLIPSE_ROWS
from poolwise.mcmc.kernels.state import Chain, Factor, Priors, Work
from poolwise.mcmc.prior_tables import first_precisions
from poolwise.runtime.lanes import LANES, aligned

_FIRST_STEP = 0.4


def new_chain(data: Data, priors: Priors) -> Chain:
    """A state with nothing placed yet."""
    layout = data.layout
    most_blocks = len(layout.model.groups) + 1
    return Chain(
        coefficients=np.zeros(layout.coefficients),
        hypers=np.zeros(layout.hypers),
        pull_precisions=first_precisions(priors),
        gradients=np.zeros((layout.strata, layout.coefficients)),
        squares=np.zeros(layout.strata),
        eta=np.zeros(data.rows_read),
        log_steps=np.full(most_blocks + 1, np.log(_FIRST_STEP)),
        moments=np.zeros((3, data.rows_read)),
        tallies=np.zeros(4, np.int64),
    )


def new_factor(plan: BlockPlan) -> Factor:
    """Room for one block's factorisation."""
    nodes, links = plan.nodes.size, plan.pattern.links.size
    return Factor(
        matrix=np.zeros(nodes + links),
        panels=aligned(plan.panel_rows * (plan.panel_rows - nodes)),
        multipliers=np.zeros(links),
        inverses=np.zeros(plan.panel_rows),
        roots=np.zeros(plan.panel_rows),
        log_roots=np.zeros(1),
    )


def new_work(data: Data, plans: Sequence[BlockPlan]) -> Work:
    """One chain's scratch space."""
    layout = data.layout
    widest = max((bundle.size for bundle in layout.bundles), default=0)
    vectors = "mean", "noise", "saved_noise", "momentum", "local"
    return Work(
        precisions=np.zeros(layout.slots),
        scales=np.ones(layout.strata),
        family_parameters=np.zeros(len(layout.family_map)),
        small=np.zeros((2, widest**2)),
        ellipse=np.zeros((ELLIPSE_ROWS, layout.hypers)),
        factors=tuple(new_factor(plan) for plan in plans),
        change=np.zeros(layout.coefficients),
        gradient=np.zeros(layout.coefficients),
        by_kind=np.zeros(data.rows_read),
        eta=np.zeros(CHUNK),
        score=np.zeros(data.rows_read),
        chunk=np.zeros((3, CHUNK)),
        log_likelihood=np.zeros(1),
        **{name: np.zeros(layout.coefficients + LANES) for name in vectors},
    )
