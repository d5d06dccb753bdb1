import os
import subprocess
import sys

import pytest

KERNELS = """
from poolwise.jit.compile import kernel

@kernel
def doubled(x):
    return 2 * x
"""
PROGRAM = """
import sys
import numba
sys.path.append("elsewhere")
from kernels import doubled
from poolwise.jit.ahead import Ahead
from poolwise.jit.compile import specialise

{change}
ahead = Ahead(doubled, [numba.float64])
ahead.wait()
print(ahead.has_started, specialise(doubled, [1.5], lambda: print("here"))(1.5))
"""


def run(folder, change="", cache="cache"):
    (folder / "elsewhere").mkdir(exist_ok=True)
    (folder / "elsewhere" / "kernels.py").write_text(KERNELS)
    command = [sys.executable, "-W", "error", "-c", PROGRAM.format(change=change)]
    environment = {**os.environ, "POOLWISE_CACHE": str(folder / cache)}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=True
    )
    assert not done.stderr
    return done.stdout.split()


def test_another_process_compiles_a_kernel_once(tmp_path):
    assert run(tmp_path) == ["True", "3.0"]
    assert run(tmp_path) == ["False", "3.0"]


@pytest.mark.parametrize(
    ("change", "cache", "started"),
    [
        ("sys.executable = 'a-map-editor'", "cache", "False"),
        ("sys.executable = './python-that-is-gone'", "cache", "False"),
        ("", "elsewhere/kernels.py/below-a-file", "False"),
        ("sys.path.pop()", "cache", "True"),
    ],
)
def test_it_is_compiled_here_if_that_cannot_work(tmp_path, change, cache, started):
    assert run(tmp_path, change, cache) == ["here", started, "3.0"]
