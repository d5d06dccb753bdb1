"""A progress bar that appears only when work turns out to be slow."""

import io
import sys
import time
from contextlib import AbstractContextManager
from typing import Any

_QUIET_SECONDS = 1.0


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _someone_is_watching() -> bool:
    return _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


class _NotebookLine(io.StringIO):
    """One output that is replaced in place. A notebook would keep all that a stream was sent."""

    def __init__(self) -> None:
        from IPython.display import display

        super().__init__()
        self._output = display({"text/plain": ""}, raw=True, display_id=True)

    def write(self, text: str) -> int:
        if text:
            self._output.update({"text/plain": text.strip()}, raw=True)
        return len(text)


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
            shown: Any = {"file": _NotebookLine(), "ascii": False} if _in_notebook() else {}
            self._bar = tqdm(desc=stage, total=total, leave=False, bar_format=layout, **shown)
        self._bar.desc, self._bar.n, self._bar.total = stage, min(done, total), total
        self._bar.refresh()
