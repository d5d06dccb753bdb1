"""Whole processes, as a user meets them: the first fit after installing, and later ones."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import poolwise
from benchmarks.cases import CASES
from benchmarks.programs import WORKERS, bambi_python
from benchmarks.results import Run
from benchmarks.trial import machine

FIRST, LATER, HELP = "First fit, compilation included", "A later fit", "`--help`"


def time_startup(program: str, repeats: Sequence[int], limit: float) -> Iterator[Run]:
    """Fit weight_gain once with empty caches, then again with those that the first fit left."""
    case = CASES["weight_gain"]
    compileall.compile_dir(Path(poolwise.__file__).parent, quiet=2)  # as pip does on installing
    ours = [sys.executable, "-c", "from poolwise.cli.main import main; exit(main())"]
    command = {
        "poolwise": [*ours, "fit"],
        "bambi": [bambi_python(), str(WORKERS / "bambi_script.py")],
    }[program] + ["table.csv", case.formula]
    steps = [(FIRST, command, repeats[0]), *((LATER, command, repeat) for repeat in repeats)]
    if program == "poolwise":
        steps += [(HELP, [*ours, "--help"], repeat) for repeat in repeats]

    with tempfile.TemporaryDirectory() as folder:
        case.table().to_csv(Path(folder) / "table.csv", index=False)
        environment = os.environ | {
            "POOLWISE_CACHE": f"{folder}/poolwise",
            "NUMBA_CACHE_DIR": f"{folder}/numba",
            "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor",
        }
        for step, words, repeat in steps:
            start = time.perf_counter()
            ended = subprocess.run(
                words, cwd=folder, env=environment, capture_output=True, text=True, timeout=limit
            )
            seconds = time.perf_counter() - start
            status, error = ("failed", ended.stderr[-1000:]) if ended.returncode else ("done", "")
            yield Run(step, program, repeat, status, seconds, machine=machine(), error=error)
