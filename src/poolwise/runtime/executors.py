"""Running seeded tasks here or on any `concurrent.futures.Executor`, with the same results."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

import numpy as np

from poolwise.runtime.errors import InputError
from poolwise.runtime.seeds import stream

Item = TypeVar("Item")
Result = TypeVar("Result")

_IN_FLIGHT = 128


def check_executor(executor: object) -> None:
    """Refuse anything but None or an executor."""
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not a {type(executor).__name__}. "
            "For Dask, pass client.get_executor(pure=False)."
        )


def _run(task: Callable[[Any, np.random.Generator], Any], item: Any, key: tuple[int, ...]) -> Any:
    return task(item, stream(*key))


def map_seeded(
    task: Callable[[Item, np.random.Generator], Result],
    items: Iterable[Item],
    *,
    seed: int,
    path: tuple[int, ...] = (),
    executor: Executor | None = None,
    in_flight: int = _IN_FLIGHT,
) -> Generator[Result, None, None]:
    """Yield `task(item, rng)` in order, where item i gets `stream(seed, *path, i)`.

    A task's result thus depends neither on where it runs nor on how often it is retried. Items are
    read as results are taken, at most `in_flight` ahead, so they may be endless. An error, or
    closing the generator, cancels what has not started.
    """
    check_executor(executor)
    calls = ((task, item, (seed, *path, index)) for index, item in enumerate(items))
    if executor is None:
        yield from (_run(*call) for call in calls)
        return
    pending: deque[Future[Result]] = deque()
    try:
        for call in calls:
            pending.append(executor.submit(_run, *call))
            if len(pending) >= in_flight:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
