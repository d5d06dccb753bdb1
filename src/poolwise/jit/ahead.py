"""Compiling a kernel on another core, while this process compiles the rest that it needs.

Numba compiles under one lock, so that takes a second process. It hands its work over through the
cache on disk, and if it fails for any reason the kernel is simply compiled here.
"""

import contextlib
import pickle
import subprocess
import sys
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from poolwise.jit.cache import can_be_saved, is_on_disk

_MOST_SECONDS = 120
# Its input stays open while this process lives, however that ends.
_PROGRAM = """
import os, pickle, pkgutil, sys, threading
sys.path[:] = pickle.load(sys.stdin.buffer)
signature = pickle.load(sys.stdin.buffer)
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
pkgutil.resolve_name(sys.argv[1]).compile(signature)
os._exit(0)
"""


class Ahead:
    """Starts at once, unless there is nothing to gain. The process ends when this object does."""

    def __init__(self, kernel: Any, signature: Sequence[Any]) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        signature = tuple(signature)
        if signature in kernel.signatures or is_on_disk(kernel, signature):
            return
        # A program that embeds Python gives its own name here.
        if Path(sys.executable or "").name.lower().startswith("python") and can_be_saved():
            name = f"{kernel.__module__}:{kernel.__qualname__}"
            self._process = _start(
                name, pickle.dumps([*map(str, sys.path)]) + pickle.dumps(signature)
            )
            weakref.finalize(self, _end, self._process)

    @property
    def has_started(self) -> bool:
        """Whether there was work for it."""
        return self._process is not None

    def wait(self) -> None:
        """Until the kernel is on disk, or the attempt has failed."""
        if self._process is not None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_MOST_SECONDS)
            _end(self._process)


def _start(name: str, request: bytes) -> "subprocess.Popen[bytes] | None":
    command, quiet = [sys.executable, "-P", "-c", _PROGRAM, name], subprocess.DEVNULL
    try:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
        assert process.stdin is not None
        process.stdin.write(request)
        process.stdin.flush()
    except OSError:
        return None
    return process


def _end(process: "subprocess.Popen[bytes] | None") -> None:
    if process is not None:
        with process:
            process.kill()
