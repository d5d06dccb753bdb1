"""Where an SMC run stands after a round, and how a checkpoint holds that."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from poolwise.abc.plain.centring import Centring
from poolwise.abc.plain.metric import Metric
from poolwise.abc.plain.particles import Particles
from poolwise.abc.plain.problem import Runner
from poolwise.abc.plain.proposal import Mixture, Proposal
from poolwise.abc.plain.space import Space
from poolwise.abc.plain.summaries import Stage
from poolwise.abc.store import Store
from poolwise.runtime.arrays import Floats

_FACTS = ("number", "adapting", "counts", "sds")


@dataclass(frozen=True)
class State:
    """`counts` has the simulations from each proposal but the last."""

    number: int
    adapting: bool
    counts: list[int]
    sds: list[float]  # of the particles of the last adapting round
    proposals: list[Proposal]
    metric: Metric
    pool: Particles


def save(store: Store, state: State, runner: Runner) -> None:
    """Replace what the file holds."""
    records: dict[str, Any] = {
        "pool": [state.pool],
        "stage": state.metric.stages,
        "centring": [own.centring for own in state.proposals],
        "mixture": [own.mixture for own in state.proposals],
    }
    arrays = {
        f"{kind}.{index}.{name}": values
        for kind, several in records.items()
        for index, record in enumerate(several)
        for name, values in vars(record).items()
    }
    facts = {name: getattr(state, name) for name in _FACTS}
    spent = {"used": runner.used, "failed": runner.failed}
    store.write(facts | spent, scale=state.metric.scale, **arrays)


def load(store: Store, space: Space, runner: Runner) -> State | None:
    """What was last saved, if anything. The runner carries on from its counts."""
    if (stored := store.read()) is None:
        return None
    facts, arrays = stored
    runner.used, runner.failed, scale = facts.pop("used"), facts.pop("failed"), arrays.pop("scale")
    records: dict[str, dict[str, dict[str, Floats]]] = defaultdict(lambda: defaultdict(dict))
    for key, values in arrays.items():
        kind, index, name = key.split(".")
        records[kind][index][name] = values
    pairs = zip(records["centring"].values(), records["mixture"].values(), strict=True)
    return State(
        **facts,
        proposals=[Proposal(space, Centring(**one), Mixture(**other)) for one, other in pairs],
        metric=Metric(scale, tuple(Stage(**own) for own in records["stage"].values())),
        pool=Particles(**records["pool"]["0"]),
    )
