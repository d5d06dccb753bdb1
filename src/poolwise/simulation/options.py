"""The options that every kind of ABC takes."""

from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from poolwise.runtime.errors import whole_number
from poolwise.runtime.executors import check_executor
from poolwise.runtime.files import FilePath
from poolwise.simulation.store import checkpoint_path, seed_for

SIMULATIONS = 1_000_000
_MOST_SIMULATIONS = 10**12
_MOST_DRAWS = 1_000_000


@dataclass(frozen=True)
class Options:
    """How much to simulate, where, and what to keep."""

    simulations: int
    seed: int
    draws: int | None = None
    executor: Executor | None = None
    checkpoint: Path | None = None
    progress: bool | None = None

    @classmethod
    def of(
        cls,
        simulations: int | None,
        seed: int | None,
        draws: int | None,
        executor: Executor | None,
        checkpoint: FilePath | None,
        progress: bool | None,
    ) -> Self:
        """Check a user's options, and fill in those left out."""
        check_executor(executor)
        budget = SIMULATIONS if simulations is None else simulations
        return cls(
            whole_number("simulations", budget, 1, _MOST_SIMULATIONS),
            seed_for(checkpoint, seed),
            None if draws is None else whole_number("draws", draws, 1, _MOST_DRAWS),
            executor,
            checkpoint_path(checkpoint),
            progress,
        )
