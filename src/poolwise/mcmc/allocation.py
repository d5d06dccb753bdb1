"""A chain's arrays, at the sizes that a model needs."""

from collections.abc import Sequence

import numpy as np

from poolwise.mcmc.blocks import BlockPlan
from poolwise.mcmc.kernels.likelihood import CHUNK
from poolwise.mcmc.kernels.slices import ELLIPSE_ROWS
from poolwise.mcmc.kernels.state import Chain, Priors, Work
from poolwise.mcmc.layout import Layout

_FIRST_STEP = 0.4


def _rows_read(layout: Layout) -> int:
    return 0 if layout.surrogate_is_exact else layout.model.size


def new_chain(layout: Layout, priors: Priors) -> Chain:
    """A state with nothing placed yet."""
    densities = priors.pull_densities
    precisions = 2 * (densities["square"] + densities["heavy"]) + densities["absolute"]
    most_blocks = len(layout.model.groups) + 1
    return Chain(
        coefficients=np.zeros(layout.coefficients),
        hypers=np.zeros(layout.hypers),
        pull_precisions=precisions / densities["scale"] ** 2,
        gradients=np.zeros((layout.strata, layout.coefficients)),
        squares=np.zeros(layout.strata),
        eta=np.zeros(_rows_read(layout)),
        log_steps=np.full(most_blocks + 1, np.log(_FIRST_STEP)),
        moments=np.zeros((3, _rows_read(layout))),
        landed=np.zeros(most_blocks, np.int64),
        tallies=np.zeros(4, np.int64),
    )


def new_work(layout: Layout, plans: Sequence[BlockPlan]) -> Work:
    """Scratch space for the largest of the blocks."""
    widest = max((bundle.size for bundle in layout.bundles), default=0)
    entries = max(
        plan.pattern.slots.size + plan.trunk.size * (plan.nodes.size + plan.trunk.size)
        for plan in plans
    )
    vectors = "roots", "mean", "noise", "saved_noise", "momentum", "local", "change", "gradient"
    return Work(
        precisions=np.zeros(layout.slots),
        scales=np.ones(layout.strata),
        family_parameters=np.zeros(len(layout.family_map)),
        small=np.zeros((2, widest**2)),
        ellipse=np.zeros((ELLIPSE_ROWS, layout.hypers)),
        matrix=np.zeros(entries),
        multipliers=np.zeros(max(plan.pattern.links.size for plan in plans)),
        proposed_eta=np.zeros(_rows_read(layout)),
        score=np.zeros(_rows_read(layout)),
        chunk=np.zeros((3, CHUNK)),
        log_likelihood=np.zeros(1),
        **{name: np.zeros(layout.coefficients) for name in vectors},
    )
