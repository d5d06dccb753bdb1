"""Saving a hierarchical run after each round, and carrying on from there."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from poolwise.simulation.groups.hierarchy import Hierarchy, Normals
from poolwise.simulation.groups.joining import Estimate
from poolwise.simulation.groups.matching import Degrees
from poolwise.simulation.groups.recipes import Recipe
from poolwise.simulation.store import Store


@dataclass(frozen=True)
class Position:
    """All that is needed to carry on after a round."""

    stage: str  # of the next round: search, trial, refine or final
    number: int
    used: int
    failed: int
    estimate: Estimate
    recipe: Recipe


class Checkpoint:
    """A file of positions for one model, data set, seed and budget. With no path it does nothing.

    A position only says where to simulate next, and the last round is never stored. So a simulator
    may be mended between runs: the posterior always comes from the one that was given last.
    """

    def __init__(
        self, path: Path | None, hierarchy: Hierarchy, seed: int, simulations: int
    ) -> None:
        data = [group.observed for group in hierarchy.groups]
        shape = [simulations, hierarchy.spread.size, *hierarchy.maps.shape]
        self._store = Store(path, seed, [np.array(shape), *data])

    def save(self, at: Position) -> None:
        """Replace what the file holds."""
        estimate, recipe = at.estimate, at.recipe
        facts = {"stage": at.stage, "number": at.number, "used": at.used, "failed": at.failed}
        self._store.write(
            {**facts, "blocks": recipe.blocks, "degrees": recipe.degrees, "share": recipe.share},
            mean=estimate.proposal.mean,
            covariance=estimate.proposal.covariance,
            posterior_covariance=estimate.posterior_covariance,
            spread=estimate.spread,
            coefficient_mean=estimate.coefficient_mean,
            coefficient_sd=estimate.coefficient_sd,
        )

    def resume(self, start: Position) -> Position:
        """The stored position, or else `start`, stored now so that a bad path shows at once."""
        stored = self._store.read()
        if stored is None:
            self.save(start)
            return start
        facts, arrays = stored
        blocks = tuple((view, kind) for view, kind in facts.pop("blocks"))
        recipe = Recipe(blocks, Degrees(*facts.pop("degrees")), facts.pop("share"))
        proposal = Normals(arrays.pop("mean"), arrays.pop("covariance"))
        return Position(**facts, estimate=Estimate(proposal, **arrays), recipe=recipe)
