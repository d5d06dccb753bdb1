"""From planned blocks to the records that compiled code reads."""

from collections.abc import Sequence

import numpy as np

from poolwise.jit.structs import packed
from poolwise.mcmc.kernels.state import NONE, Block, EffectColumn, PriorTables, Subset, Terms
from poolwise.mcmc.planning.blocks import BlockPlan
from poolwise.mcmc.planning.components import Component
from poolwise.mcmc.planning.data import Data
from poolwise.mcmc.planning.prior_tables import steady_precision
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.repeats import unique_rows

_NOT_YET = np.zeros((0, 0))
_LOOKUP = 4  # columns that cost as much as an effect's lookup, or a pattern's


def new_subset(
    data: Data, priors: PriorTables, components: Sequence[Component], trunk: Ints
) -> Subset:
    """That of some components and some of beta, with each row as its own covariate pattern."""
    places = np.full(data.layout.fixed, NONE, np.int64)
    places[trunk] = np.arange(trunk.size)
    by_first = {covariance.first: covariance for covariance in priors.covariances}
    firsts = {first for own in components for first in own.coefficients[:: own.levels]}
    terms = []
    for own, span in zip(data.matrices, data.spans, strict=True):
        columns = np.flatnonzero(places[span.start : span.stop] != NONE).astype(np.uint32)
        effects = tuple(effect for effect in own.effects if effect.first in firsts)
        terms.append(Terms(span.start, columns, np.zeros(0, np.uint32), own.fixed, effects))
    covariances = tuple(by_first[component.first] for component in components)
    return Subset(trunk.astype(np.uint32), places, covariances, tuple(terms))


def _by_pattern(terms: Terms) -> Terms:
    if terms.trunk.size + _LOOKUP * len(terms.effects) <= 1.5 * _LOOKUP:
        return terms
    columns: list[Floats | Ints] = [terms.fixed[column] for column in terms.trunk]
    columns += [effect.codes for effect in terms.effects]
    columns += [effect.values for effect in terms.effects if effect.values.size]
    if (found := unique_rows(columns)) is None:
        return terms
    firsts, patterns = found
    effects = tuple(
        EffectColumn(first, codes[firsts], values[firsts] if values.size else values)
        for first, codes, values in terms.effects
    )
    fixed = np.ascontiguousarray(terms.fixed[:, firsts])
    return terms._replace(patterns=patterns.astype(np.uint32), fixed=fixed, effects=effects)


def new_blocks(data: Data, priors: PriorTables, plans: Sequence[BlockPlan]) -> list[Block]:
    """Blocks that still lack their part of a surrogate, and their moves."""
    layout, blocks = data.layout, []
    steady = steady_precision(layout, priors)
    for number, plan in enumerate(plans):
        subset = new_subset(data, priors, plan.components, plan.trunk)
        if data.rows_read and not plan.is_narrowed:
            subset = subset._replace(terms=tuple(map(_by_pattern, subset.terms)))
        felt = {hyper for component in plan.components for hyper in layout.hypers_of(component)}
        felt.update(layout.smooth_hypers, layout.scaling_hypers)
        block = Block(
            number=number,
            subset=subset if plan.is_narrowed else packed(subset),
            sparsity=packed(plan.sparsity),
            size=plan.nodes.size + plan.trunk.size,
            panel_rows=plan.panel_rows,
            steady=plan.in_panels(steady[np.ix_(plan.trunk, plan.trunk)]),
            keeps_factor=felt <= {*plan.hypers, *np.flatnonzero(layout.is_held)}
            and not (priors.has_mixtures or layout.horseshoes or layout.large_covariances),
            widths=np.ones(plan.trunk.size),
            constraints=plan.constraints,
            grams=(),
            matrices=_NOT_YET,
            panels=_NOT_YET,
            moves=(),
            covariance_moves=(),
        )
        blocks.append(block)
    return blocks
