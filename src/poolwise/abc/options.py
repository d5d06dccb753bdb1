"""The options that every kind of ABC takes."""

from concurrent.futures import Executor
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Self

from poolwise.abc.store import checkpoint_path, seed_for
from poolwise.runtime.errors import whole_number
from poolwise.runtime.executors import check_executor
from poolwise.runtime.files import FilePath, check_writable

_MOST_SIMULATIONS = 10**12
_MOST_DRAWS = 1_000_000


class Branch(IntEnum):
    """The seed's streams for the engines, and for what follows them."""

    SIMULATIONS = 0
    PROPOSALS = 1
    DRAWS = 2
    START = 3
    TRAINING = 4
    NOISE = 7_101
    NEW_GROUPS = 7_102


@dataclass(frozen=True)
class RunOptions:
    """How much to simulate, where, and what to keep."""

    simulations: int | None  # None: until the standard is met
    seed: int
    draws: int | None = None
    executor: Executor | None = None
    checkpoint: Path | None = None
    progress: bool | None = None

    @classmethod
    def of(
        cls,
        simulations: int | None,
        *,
        seed: int | None,
        executor: Executor | None,
        progress: bool | None,
        draws: int | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Check a user's options, and fill in those left out."""
        check_executor(executor)
        if (path := checkpoint_path(checkpoint)) is not None:
            check_writable(path)
        return cls(
            None
            if simulations is None
            else whole_number("simulations", simulations, 1, _MOST_SIMULATIONS),
            seed_for(checkpoint, seed),
            None if draws is None else whole_number("draws", draws, 1, _MOST_DRAWS),
            executor,
            path,
            progress,
        )
