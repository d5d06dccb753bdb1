"""Running seeded tasks here or on any `concurrent.futures.Executor`, with the same results."""

import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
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


def _unpacking_error(packed: bytes) -> str | None:
    try:
        pickle.loads(packed)
    except Exception as error:
        return str(error)
    return None


def check_portable(executor: Executor | None, **functions: Any) -> None:
    """Refuse a function that cannot reach the executor's processes.

    A worker that failed to unpack a task would take the whole pool down, so it is tried apart.
    """
    if not isinstance(executor, ProcessPoolExecutor):
        return
    for name, function in functions.items():
        try:
            reason = executor.submit(_unpacking_error, pickle.dumps(function)).result()
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            reason = str(error)
        except BrokenExecutor:
            raise InputError(
                "The executor's processes have stopped. If they are spawned, as on Windows and "
                'macOS, start them under `if __name__ == "__main__":`.'
            ) from None
        if reason is not None:
            raise InputError(
                f"{name} cannot be sent to another process. Define it with def, at the top level "
                f"of a file that the workers can import, and not in a notebook. {reason}"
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
