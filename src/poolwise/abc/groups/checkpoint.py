"""Saving a hierarchical run as it goes, and carrying on from there."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from poolwise.abc.groups.hierarchy import Hierarchy, Normals
from poolwise.abc.groups.joining import Estimate
from poolwise.abc.groups.learning import Checks, Learned
from poolwise.abc.groups.matching import Degrees
from poolwise.abc.groups.recipes import Recipe
from poolwise.abc.groups.sites import Site, stacked
from poolwise.abc.store import Store

_SITE = "site_"


class Stage(StrEnum):
    """What a round is for."""

    SEARCH = "search"
    TRIAL = "trial"
    REFINE = "refine"
    FINAL = "final"


@dataclass(frozen=True)
class Position:
    """All that is needed to carry on after a round, or after a group in the last round."""

    stage: Stage  # of the next round
    number: int
    used: int
    failed: int
    left: int  # simulations for each group, when that round begins
    estimate: Estimate
    recipe: Recipe
    learned: tuple[Learned, ...] = ()  # the groups that the last round has finished


class Checkpoint:
    """A file of positions for one seed and budget. With no path it does nothing.

    The model, the data and the simulator are tied to the file beforehand, by `store.bind`.
    """

    def __init__(
        self, path: Path | None, hierarchy: Hierarchy, seed: int, simulations: int
    ) -> None:
        data = [group.observed for group in hierarchy.groups]
        shape = [simulations, hierarchy.spread.size, *hierarchy.maps.shape]
        self._store = Store(path, seed, [np.array(shape), *data])

    def save(self, at: Position) -> None:
        """Replace what the file holds."""
        estimate, sites = at.estimate, stacked([own.site for own in at.learned])
        facts = {name: getattr(at, name) for name in ("number", "used", "failed", "left", "stage")}
        self._store.write(
            facts
            | {"recipe": asdict(at.recipe), "checks": [asdict(own.checks) for own in at.learned]},
            mean=estimate.proposal.mean,
            covariance=estimate.proposal.covariance,
            posterior_covariance=estimate.posterior_covariance,
            spread=estimate.spread,
            coefficient_mean=estimate.coefficient_mean,
            coefficient_sd=estimate.coefficient_sd,
            **{_SITE + name: values for name, values in sites.items()},
        )

    def resume(self, start: Position) -> Position:
        """The stored position, or else `start`, stored now so that a bad path shows at once."""
        stored = self._store.read()
        if stored is None:
            self.save(start)
            return start
        facts, arrays = stored
        recipe = facts.pop("recipe")
        recipe |= {
            "blocks": tuple(map(tuple, recipe["blocks"])),
            "degrees": Degrees(*recipe["degrees"]),
        }
        sites = {name: arrays.pop(_SITE + name) for name in stacked([])}
        learned = tuple(
            Learned(Site(**{name: own[index] for name, own in sites.items()}), Checks(**checks))
            for index, checks in enumerate(facts.pop("checks"))
        )
        estimate = Estimate(Normals(arrays.pop("mean"), arrays.pop("covariance")), **arrays)
        stage = Stage(facts.pop("stage"))
        return Position(stage, **facts, estimate=estimate, recipe=Recipe(**recipe), learned=learned)
