"""A progress bar that appears only when work turns out to be slow."""

import sys
import time
from contextlib import AbstractContextManager
from typing import Any

_QUIET_SECONDS = 1.0


def _someone_is_watching() -> bool:
    in_notebook = "ipykernel" in sys.modules
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


class Progress(AbstractContextManager["Progress"]):
    """Shows on standard error, or in a notebook, once a second has passed; leaves nothing behind.

    `show=None` means "if someone is watching". Use it as a context manager, from one thread.
    """

    def __init__(self, show: bool | None = None) -> None:
        self._show = _someone_is_watching() if show is None else show
        self._began = time.monotonic()
        self._bar: Any = None

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def update(self, stage: str, done: float = 0, total: float = 1, *, slow: bool = False) -> None:
        """Say how far a stage has come. `slow` announces work that will not report for a while."""
        if not self._show:
            return
        if self._bar is None:
            if not slow and time.monotonic() - self._began < _QUIET_SECONDS:
                return
            from tqdm import tqdm

            layout = "{desc} {percentage:3.0f}%|{bar:30}| {elapsed}"
            self._bar = tqdm(desc=stage, total=total, leave=False, bar_format=layout)
        self._bar.desc, self._bar.n, self._bar.total = stage, min(done, total), total
        self._bar.refresh()
