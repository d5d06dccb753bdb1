"""Running compiled work on threads while the caller stays free to hear Ctrl-C."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from importlib.machinery import ExtensionFileLoader
from typing import Any, TypeVar

import numpy as np

from poolwise.runtime.errors import whole_number

Item = TypeVar("Item")
Result = TypeVar("Result")

_POLL_SECONDS = 0.1


def thread_count(threads: int | None = None) -> int:
    """The user's number of threads, or the cores that this process may use."""
    if threads is not None:
        return whole_number("threads", threads, 1)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Workers(contextlib.AbstractContextManager["Workers"]):
    """A pool of threads, as a context manager. Long kernels watch `stop[0]` and return when set.

    Meanwhile BLAS has one thread, so the pool's are all there are, and no sum depends on how many.
    """

    def __init__(self, threads: int | None = None) -> None:
        self.count = thread_count(threads)
        self.stop = np.zeros(1, np.bool_)
        self._pool = ThreadPoolExecutor(self.count, thread_name_prefix="poolwise")

    def __enter__(self) -> "Workers":
        self._held = contextlib.ExitStack()
        self._held.enter_context(one_blas_thread())
        return self

    def __exit__(self, *_: object) -> None:
        with self._held:
            self.stop[0] = True
            self._pool.shutdown(cancel_futures=True)

    def map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        waiting: Callable[[int], None] = lambda finished: None,
    ) -> list[Result]:
        """Results in order. `waiting` hears, ten times a second, how many items have finished."""
        futures = [self._pool.submit(function, item) for item in items]
        while True:
            finished, running = wait(futures, _POLL_SECONDS)
            for future in finished:
                future.result()  # raise now, not after the rest have run
            if not running:
                return [future.result() for future in futures]
            waiting(len(finished))


def _is_compiled(module: object) -> bool:
    """Whether it may have brought a BLAS."""
    return isinstance(getattr(module, "__loader__", None), ExtensionFileLoader)


class _BlasLimit:
    """The limit is the whole process's, so the first to enter sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._undo = contextlib.ExitStack()
        self._libraries: Any = None
        self._modules: dict[str, Any] = {}

    def _look_for_libraries(self) -> bool:
        """A search takes milliseconds, so only a new compiled module prompts one."""
        from threadpoolctl import ThreadpoolController

        if len(self._modules) == len(sys.modules):
            return False
        known, self._modules = self._modules, sys.modules.copy()
        new = (own for name, own in self._modules.items() if name not in known)
        if known and not any(map(_is_compiled, new)):
            return False
        self._libraries = ThreadpoolController()
        return True

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._look_for_libraries() or not self._holders:
                self._undo.enter_context(self._libraries.limit(limits=1))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._undo.close()


one_blas_thread = _BlasLimit()
