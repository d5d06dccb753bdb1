import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import poolwise

# Prints a kernel's result, and whether it came from the cache.
PROGRAM = """
import numpy as np
from poolwise.model import density
print(density.Density(square=0.5).at(np.array([3.0]))[0])
print(bool(density._evaluate_in_place.stats.cache_hits))
"""


def start(cache, **more):
    environment = {**os.environ, "POOLWISE_CACHE": str(cache), **more}
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def output(process):
    return process.communicate(timeout=120)[0].split()


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    return cache, [output(process)[0] for process in [start(cache), start(cache)]]


def test_two_processes_may_compile_at_once(shared_cache):
    cache, results = shared_cache
    assert results == ["-4.5", "-4.5"]
    assert output(start(cache)) == ["-4.5", "True"]


def test_a_damaged_file_costs_one_recompile(shared_cache):
    cache, _ = shared_cache
    (stored,) = cache.glob("*/*")
    content = bytearray(stored.read_bytes())
    content[len(content) // 2] ^= 1
    stored.write_bytes(content)
    assert output(start(cache)) == ["-4.5", "False"]
    assert output(start(cache)) == ["-4.5", "True"]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()  # stops even root, which ignores permissions
    assert output(start(tmp_path / "file" / "cache")) == ["-4.5", "False"]


def test_an_edit_to_another_file_recompiles_and_only_old_kernels_are_cleared(tmp_path):
    source, cache = tmp_path / "source", tmp_path / "cache"
    shutil.copytree(Path(poolwise.__file__).parent, source / "poolwise")
    assert output(start(cache, PYTHONPATH=str(source))) == ["-4.5", "False"]
    (old,), unrelated = cache.iterdir(), cache / "notes"
    unrelated.mkdir()
    for folder in (old, unrelated):
        os.utime(folder, (0, 0))
    with (source / "poolwise" / "jit" / "vectormath.py").open("a") as file:
        file.write("# edited\n")
    assert output(start(cache, PYTHONPATH=str(source))) == ["-4.5", "False"]
    assert unrelated.exists()
    assert not old.exists()
