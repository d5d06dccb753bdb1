"""The sampler's records, at the sizes that a model needs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from poolwise.mcmc.blocks import BlockPlan
from poolwise.mcmc.data import Data
from poolwise.mcmc.kernels.likelihood import CHUNK
from poolwise.mcmc.kernels.slices import ELLIPSE_ROWS
from poolwise.mcmc.kernels.state import NONE, Chain, Effect, Factor, Priors, Scope, Work
from poolwise.mcmc.layout import Bundle
from poolwise.mcmc.prior_tables import first_precisions, steady_precision
from poolwise.mcmc.repeats import find_kinds
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.lanes import LANES, aligned
from poolwise.runtime.structs import Packed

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


def new_scope(data: Data, priors: Priors, bundles: Sequence[Bundle], trunk: Ints) -> Packed[Scope]:
    """The scope of some bundles and some of beta."""
    places = np.full(data.layout.fixed, NONE, np.int64)
    places[trunk] = np.arange(trunk.size)
    by_first = {covariance.first: covariance for covariance in priors.covariances}
    covariances = tuple(by_first[bundle.first] for bundle in bundles)
    effects = tuple(effect for bundle in bundles for effect in data.effects[bundle.first])
    design = _by_kind(data, trunk, effects)
    return Packed(Scope(trunk.astype(np.uint32), places, covariances, *design))


def _by_kind(
    data: Data, trunk: Ints, effects: tuple[Effect, ...]
) -> tuple[Ints, Floats, tuple[Effect, ...]]:
    columns: list[Floats | Ints] = [data.fixed[column] for column in trunk]
    columns += [part for effect in effects for part in effect[1:] if part.size]
    found = find_kinds(columns) if data.rows_read else None
    if found is None:
        return np.zeros(0, np.uint32), data.fixed, effects
    firsts, kinds = found
    few = (
        Effect(first, codes[firsts], values[firsts[: values.size]])
        for first, codes, values in effects
    )
    return kinds.astype(np.uint32), np.ascontiguousarray(data.fixed[:, firsts]), tuple(few)


def new_blocks(data: Data, priors: Priors, plans: Sequence[BlockPlan]) -> list[dict[str, Any]]:
    """Those fields of each `Block` that depend on neither the surrogate nor the moves."""
    layout, blocks = data.layout, []
    steady = steady_precision(layout, priors)
    for number, plan in enumerate(plans):
        felt = {hyper for bundle in plan.bundles for hyper in bundle.hypers}
        felt.update(layout.smooth_hypers, layout.sigma_hypers)
        blocks.append(
            {
                "number": number,
                "scope": new_scope(data, priors, plan.bundles, plan.trunk),
                "pattern": Packed(plan.pattern),
                "size": plan.nodes.size + plan.trunk.size,
                "panel_rows": plan.panel_rows,
                "steady": plan.in_panels(steady[plan.trunk][:, plan.trunk]),
                "keeps_factor": felt <= set(plan.hypers) and not priors.has_mixtures,
            }
        )
    return blocks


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
    """Scratch space for the largest of the blocks."""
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
