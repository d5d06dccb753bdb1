import contextlib
import os
import subprocess
import sys

import psutil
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


def test_the_other_process_ends_when_this_one_is_gone(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import sys, time\nif sys.flags.safe_path: time.sleep(90)\n" + KERNELS
    )
    program = """
import os, numba, psutil
from slow import doubled
from poolwise.jit.ahead import Ahead
ahead = Ahead(doubled, [numba.float64])
print(psutil.Process().children()[0].pid, flush=True)
os._exit(0)
"""
    environment = {**os.environ, "POOLWISE_CACHE": str(tmp_path / "cache")}
    child = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)
    with contextlib.suppress(psutil.NoSuchProcess):
        psutil.Process(int(child)).wait(60)
