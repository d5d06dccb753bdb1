"""Repeating a simulated trial with many seeds."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from poolwise.runtime.errors import InputError, whole_number
from poolwise.runtime.executors import check_portable, map_seeded
from poolwise.runtime.progress import Progress
from poolwise.runtime.seeds import choose_seed


def _run_trial(trial: Callable[[int], Any], _: int, rng: np.random.Generator) -> dict[str, Any]:
    seed = int(rng.integers(2**53))
    try:
        found = trial(seed)
    except Exception as error:
        error.add_note(f"This was in the trial with seed {seed}.")
        raise
    if not isinstance(found, Mapping | pd.Series):
        raise InputError(f"A trial returns a dict of results, not a {type(found).__name__}.")
    return {"seed": seed, **dict(found)}


def simulation_study(
    trial: Callable[[int], Mapping[str, Any]],
    count: int,
    *,
    seed: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Call `trial(seed)` with `count` independent seeds, and give a row for each dict it returns.

    The result is the same here and on any executor.
    """
    count, seed = whole_number("count", count, 1), choose_seed(seed)
    if not callable(trial):
        raise InputError("trial is a function that takes a seed and returns a dict of results.")
    check_portable(executor, trial=trial)
    rows = []
    with Progress(progress) as bar:
        for row in map_seeded(
            partial(_run_trial, trial), range(count), seed=seed, executor=executor
        ):
            rows.append(row)
            bar.update("Simulating", len(rows), count)
    table = pd.DataFrame(rows)
    table.attrs["seed"] = seed
    return table
