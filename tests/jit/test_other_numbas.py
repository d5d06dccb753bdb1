"""Numba's internals may change. That may cost time, but never an answer."""

import os
import subprocess
import sys

import pytest

# A kernel with a struct inside a struct, lanes, and a helper that is passed constants.
STRUCTS = """
from typing import NamedTuple

class Scale(NamedTuple):
    {}: float
    {}: float
"""
PROGRAM = """
from typing import NamedTuple
import numpy as np
from poolwise.jit import compile, lanes
from poolwise.jit.structs import Vector, packed
from scales import Scale

class Sample(NamedTuple):
    values: Vector
    scale: Scale

@compile.step
def four(values, start):
    return lanes.load(values, start)

@compile.kernel
def scaled_sum(sample):
    return sample.scale.factor * lanes.total(four(sample.values, 0) + four(sample.values, 4))

sample = packed(Sample(np.arange(8.0), Scale(factor=2.0, shift=100.0)))
print(compile.specialise(scaled_sum, [sample], lambda: print("compiled"))(sample))
print(compile._pipelines()["kernel"].__name__)
"""
PREAMBLE = """
import numba
from numba.core import caching, codegen, compiler, cpu, dispatcher

numba.njit(lambda: 0)()  # Numba's own modules now hold what they import from each other

def rename(owner, name):
    \"""Numba's methods know it by a new name, and outsiders no longer find it.\"""
    for kind in owner.__mro__:
        if name in vars(kind):
            setattr(kind, name + "_2", vars(kind)[name])
            delattr(kind, name)
    for module in (caching, codegen, compiler, dispatcher):
        for kind in vars(module).values():
            for method in vars(kind).values() if isinstance(kind, type) else ():
                code = getattr(getattr(method, "__func__", method), "__code__", None)
                if code and name in code.co_names:
                    names = tuple(old + "_2" if old == name else old for old in code.co_names)
                    getattr(method, "__func__", method).__code__ = code.replace(co_names=names)
"""
CHANGES = {
    "a class moves": "del codegen.JITCodeLibrary",
    "a method that is called goes": "rename(codegen.JITCPUCodegen, '_module_pass_manager')",
    "overridden methods go": """
rename(codegen.JITCodeLibrary, '_finalize_final_module')
rename(codegen.JITCodeLibrary, '_optimize_final_module')
""",
    "the dispatcher changes": """
rename(dispatcher.Dispatcher, '_cache')
del cpu.CPUTargetOptions
""",
    "results are stored in another way": """
rename(compiler.CompileResult, '_reduce')
rename(compiler.CompileResult, '_rebuild')
""",
}


def run(folder, program, fields=("factor", "shift")):
    (folder / "scales.py").write_text(STRUCTS.format(*fields))
    environment = {**os.environ, "POOLWISE_CACHE": str(folder / "cache")}
    environment["PYTHONDONTWRITEBYTECODE"] = "1"  # an edit within a second would go unseen
    command = [sys.executable, "-c", program]
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_kernels_are_linked_whole_and_kept_until_a_layout_changes(tmp_path):
    assert run(tmp_path, PROGRAM) == ["compiled", "56.0", "KernelPipeline"]
    assert run(tmp_path, PROGRAM) == ["56.0", "KernelPipeline"]
    assert run(tmp_path, PROGRAM, ("shift", "factor")) == ["compiled", "56.0", "KernelPipeline"]


@pytest.mark.parametrize("change", CHANGES)
def test_a_kernel_is_right_after_a_change(tmp_path, change):
    assert run(tmp_path, PREAMBLE + CHANGES[change] + PROGRAM)[:2] == ["compiled", "56.0"]


@pytest.mark.thorough
def test_a_fit_is_right_after_all_the_changes(tmp_path):
    program = """
import poolwise as pw
fit = pw.fit("gain ~ week + (week | woman)", pw.datasets.load("weight_gain"), seed=1)
print(fit.converged, *fit.summary().loc["week", ["mean", "sd"]])
"""
    _, mean, sd = run(tmp_path, program)
    changes = "\n".join(CHANGES[name] for name in reversed(CHANGES))
    converged, changed_mean, _ = run(tmp_path, PREAMBLE + changes + program)
    assert converged == "True"
    assert float(changed_mean) == pytest.approx(float(mean), abs=0.2 * float(sd))
