"""The options that every kind of ABC takes."""

from concurrent.futures import Executor
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from poolwise.runtime.errors import whole_number
from poolwise.runtime.executors import check_executor
from poolwise.runtime.files import check_writable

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


@dataclass
class RunOptions:
    """How much to simulate, where, and what to keep."""

    simulations: int | None  # None: until the standard is met
    seed: int
    draws: int | None = None
    executor: Executor | None = None
    checkpoint: Path | None = None
    progress: bool | None = None
    model: str = ""  # a digest of all else that a checkpoint must share with this run

    def __post_init__(self) -> None:
        check_executor(self.executor)
        for name, most in ("simulations", _MOST_SIMULATIONS), ("draws", _MOST_DRAWS):
            if (value := getattr(self, name)) is not None:
                setattr(self, name, whole_number(name, value, 1, most))
        if self.checkpoint is not None:
            check_writable(self.checkpoint)
