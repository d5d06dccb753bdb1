"""What the horseshoes' kernel needs, and how they change the blocks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from poolwise.jit.structs import packed
from poolwise.mcmc.kernels.active import VECTORS
from poolwise.mcmc.kernels.shrinkage import MOST_REACH
from poolwise.mcmc.kernels.state import NONE, Active, Block, PriorTables, Shoe, Shrinkage
from poolwise.mcmc.planning.allocation import zeros
from poolwise.mcmc.planning.blocks import BlockPlan
from poolwise.mcmc.planning.data import Data
from poolwise.mcmc.planning.layout import Layout
from poolwise.mcmc.planning.prior_tables import prior_weights
from poolwise.mcmc.planning.subsets import new_subset
from poolwise.model.model import Model
from poolwise.runtime.arrays import Ints

# A global scale needs more rounds the more columns it has, and more again if tests refuse some.
_COLUMNS_PER_ROUND, _COLUMNS_PER_TESTED_ROUND = 200, 50
_STRONG, _IDENTICAL = 0.8, 1 - 1e-10  # correlations


def with_scales(layout: Layout, plans: Sequence[BlockPlan]) -> list[BlockPlan]:
    """The plans, with seats for a wide horseshoe's columns. One block moves each horseshoe's slab.

    If it has all the columns, it moves the global scale too, with the local ones held.
    """
    plans = list(plans)
    for own, seats in zip(layout.horseshoes, layout.seats, strict=True):
        is_wide = seats < len(own.columns)
        holding = [at for at, plan in enumerate(plans) if np.isin(own.columns, plan.trunk).all()]
        for at in holding if is_wide else ():
            trunk = np.setdiff1d(plans[at].trunk, own.columns[seats:])
            plans[at] = replace(plans[at], trunk=trunk, is_narrowed=True)
        scales = (layout.hyper_of[name] for name in own.scale_names[is_wide:])
        hypers = (*plans[holding[0]].hypers, *(x for x in scales if not layout.is_held[x]))
        plans[holding[0]] = replace(plans[holding[0]], hypers=hypers)
    return plans


def own_copy(block: Block) -> Block:
    """For one chain to reseat."""
    subset = block.subset
    terms = tuple(own._replace(trunk=own.trunk.copy()) for own in subset.terms)
    subset = subset._replace(trunk=subset.trunk.copy(), places=subset.places.copy(), terms=terms)
    return block._replace(subset=subset, panels=block.panels.copy(), steady=block.steady.copy())


def _new_active(size: int, ties: int) -> Active:
    return Active(
        size=zeros(1).view(np.int64),
        members=np.zeros(size, np.uint32),
        places=np.full(size, NONE, np.int64),
        root=zeros((size, size)),
        pulls=zeros(size),
        precisions=zeros(size),
        change=zeros(size),
        misses=zeros(ties),
    )


def correlated_pairs(model: Model) -> Ints:
    """Each shrunk column with its nearest, if that is near and yet differs: (pair, 2)."""
    found = [np.zeros((0, 2), np.int64)]
    for predictor, span in zip(model.predictors, model.spans, strict=True):
        if (own := np.array(predictor.shrunk, np.int64)).size > 1:
            columns = predictor.fixed.columns[own]
            columns /= np.linalg.norm(columns, axis=1, keepdims=True) + np.finfo(float).tiny
            likeness = np.abs(columns @ columns.T)
            likeness[likeness > _IDENTICAL] = 0
            pairs = np.column_stack([own, own[likeness.argmax(axis=1)]])
            found.append(span.start + pairs[likeness.max(axis=1) > _STRONG])
    return np.unique(np.sort(np.concatenate(found), axis=1), axis=0)


def new_shrinkage(data: Data, priors: PriorTables, pairs: Ints) -> Shrinkage:
    """One chain's. It still lacks its kernel's address, and the blocks that it must reseat."""
    layout, size = data.layout, data.layout.fixed
    owners, squares, shoes = np.full(size, NONE, np.int64), np.ones(size), []
    for place, own in enumerate(layout.horseshoes):
        owners[own.columns], squares[own.columns] = place, own.spreads**2
        overall, slab = (layout.hyper_of[name] for name in own.scale_names)
        shoes.append(Shoe(np.array(own.columns, np.uint32), overall, slab, layout.is_held[overall]))
    shrunk = np.flatnonzero(owners != NONE).astype(np.uint32)
    ties = prior_weights(layout, priors.linear[: -shrunk.size])
    per_round = _COLUMNS_PER_TESTED_ROUND if data.rows_read else _COLUMNS_PER_ROUND
    return Shrinkage(
        kernel=0,
        narrowed=np.zeros(0, np.int64),
        shoes=tuple(map(packed, shoes)),
        owners=owners,
        squares=squares,
        ties=ties,
        pairs=pairs.ravel(),
        beta=packed(new_subset(data, priors, (), np.arange(size))),
        nothing=packed(new_subset(data, priors, (), np.arange(0))),
        rounds=2 + shrunk.size // per_round,
        most_active=size - shrunk.size + 2 + sum(layout.seats),
        tuning=np.array([0.0, MOST_REACH]),
        active=packed(_new_active(size, len(ties))),
        tested=packed(_new_active(size, len(ties))),
        tested_scales=zeros(size),
        tested_hypers=zeros(layout.hypers),
        tested_eta=zeros((len(data.offset), data.rows_read)),
        order=shrunk,
        counting=np.arange(size, dtype=np.uint32),
        chosen=np.zeros(size, np.uint32),
        vectors=zeros((VECTORS, size)),
    )
