"""Running one process under limits on time and memory. Linux only."""

import contextlib
import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

_POLL_SECONDS = 0.1
_PREPARATION_SECONDS = 120  # for imports and compilation, before a worker starts its clock
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "RAYON")}


@dataclass(frozen=True)
class Limits:
    """What one fit may use."""

    seconds: float
    gigabytes: float
    clock: str = "wall"  # or "cpu"


@dataclass(frozen=True)
class Ending:
    """How a process ended."""

    status: str  # "done", "failed", or the limit that it passed: "time" or "memory"
    gigabytes: float  # its peak resident memory
    output: str


def supervise(command: list[str], folder: Path, limits: Limits) -> Ending:
    """Run a command in a folder, on this thread's cores.

    The time limit runs from the last time that the process added to the file `started`.
    """
    log = folder / "output.txt"
    with log.open("w") as output:
        process = psutil.Popen(
            command, cwd=folder, env=os.environ | _ONE_THREAD, stdout=output, stderr=output
        )
    try:
        status, gigabytes = _watch(process, folder / "started", limits)
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                member.kill()
        process.wait()
    return Ending(status, gigabytes, log.read_text(errors="replace"))


def _watch(process: subprocess.Popen, started: Path, limits: Limits) -> tuple[str, float]:
    def now() -> float:
        return sum(process.cpu_times()[:4]) if limits.clock == "cpu" else time.monotonic()

    started.touch()
    starts, origin, peak = 0, now(), 0.0
    while process.poll() is None:
        peak = max(peak, _peak_gigabytes(process.pid))
        if (seen := started.stat().st_size) > starts:
            starts, origin = seen, now()
        if peak > limits.gigabytes:
            return "memory", peak
        if now() - origin > limits.seconds + (0 if starts else _PREPARATION_SECONDS):
            return ("time" if starts else "failed"), peak
        time.sleep(_POLL_SECONDS)
    return ("failed" if process.returncode else "done"), peak


def _peak_gigabytes(pid: int) -> float:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e9 if found else 0.0
