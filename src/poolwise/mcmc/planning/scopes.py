"""From planned blocks to the records that compiled code reads."""

from collections.abc import Sequence

import numpy as np

from poolwise.jit.structs import packed
from poolwise.mcmc.kernels.state import NONE, Block, Effect, Priors, Scope
from poolwise.mcmc.planning.blocks import BlockPlan
from poolwise.mcmc.planning.data import Data
from poolwise.mcmc.planning.layout import Bundle
from poolwise.mcmc.planning.prior_tables import steady_precision
from poolwise.mcmc.planning.repeats import find_kinds
from poolwise.runtime.arrays import Floats, Ints

_NOT_YET = np.zeros((0, 0))


def new_scope(data: Data, priors: Priors, bundles: Sequence[Bundle], trunk: Ints) -> Scope:
    """The scope of some bundles and some of beta, with each row as its own kind."""
    places = np.full(data.layout.fixed, NONE, np.int64)
    places[trunk] = np.arange(trunk.size)
    by_first = {covariance.first: covariance for covariance in priors.covariances}
    return Scope(
        trunk=trunk.astype(np.uint32),
        places=places,
        covariances=tuple(by_first[bundle.first] for bundle in bundles),
        kinds=np.zeros(0, np.uint32),
        fixed=data.fixed,
        effects=tuple(effect for bundle in bundles for effect in data.effects[bundle.first]),
    )


def _by_kind(scope: Scope) -> Scope:
    columns: list[Floats | Ints] = [scope.fixed[column] for column in scope.trunk]
    columns += [effect.codes for effect in scope.effects]
    columns += [effect.values for effect in scope.effects if effect.values.size]
    if (found := find_kinds(columns)) is None:
        return scope
    firsts, kinds = found
    effects = tuple(
        Effect(first, codes[firsts], values[firsts] if values.size else values)
        for first, codes, values in scope.effects
    )
    fixed = np.ascontiguousarray(scope.fixed[:, firsts])
    return scope._replace(kinds=kinds.astype(np.uint32), fixed=fixed, effects=effects)


def new_blocks(data: Data, priors: Priors, plans: Sequence[BlockPlan]) -> list[Block]:
    """Blocks that still lack their part of a surrogate, and their moves."""
    layout, blocks = data.layout, []
    steady = steady_precision(layout, priors)
    for number, plan in enumerate(plans):
        scope = new_scope(data, priors, plan.bundles, plan.trunk)
        felt = {hyper for bundle in plan.bundles for hyper in bundle.hypers}
        felt.update(layout.smooth_hypers, layout.sigma_hypers)
        block = Block(
            number=number,
            scope=packed(_by_kind(scope) if data.rows_read else scope),
            pattern=packed(plan.pattern),
            size=plan.nodes.size + plan.trunk.size,
            panel_rows=plan.panel_rows,
            steady=plan.in_panels(steady[plan.trunk][:, plan.trunk]),
            keeps_factor=felt <= set(plan.hypers) and not priors.has_mixtures,
            grams=(),
            matrices=_NOT_YET,
            panels=_NOT_YET,
            moves=(),
        )
        blocks.append(block)
    return blocks
