"""Optimising a kernel once, as a whole.

Numba optimises and assembles every function together with all that it calls, so a helper six calls
deep goes through LLVM seven times. Here helpers stay unoptimised until a kernel links them in.
"""

import gc
from types import SimpleNamespace
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_PRIVATE_PREFIX = "_ZN8poolwise"  # how Numba's symbols for this package begin

# For closures, array expressions and the like, which kernels do not have.
_IDLE_PASSES = {"inline_closure_likes", "nopython_rewrites", "rewrite_semantic_constants"}


class _Fragment(JITCodeLibrary):  # type: ignore[misc]
    def add_ir_module(self, module: Any) -> None:
        # A loop that is inlined is vectorised and assembled again at each call.
        for function in module.functions:
            is_own = function.blocks and function.name.startswith(_PRIVATE_PREFIX)
            if is_own and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._codegen = SimpleNamespace(set_env=lambda name, environment: None)
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _Whole(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        # Once they are private, LLVM drops helpers' unused arguments, and those that it inlined.
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and function.name.startswith(
                _PRIVATE_PREFIX
            ):
                function.linkage = "internal"
                function.name += ".private"  # or the loader would offer it to later callers
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Pipeline(Compiler):  # type: ignore[misc]
    library: type

    def define_pipelines(self) -> list[Any]:
        pipelines: list[Any] = super().define_pipelines()
        for own in pipelines:
            own.passes = [each for each in own.passes if each[0].name() not in _IDLE_PASSES]
            own.finalize()
        return pipelines

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class HelperPipeline(_Pipeline):
    """For functions that only compiled code calls."""

    library = _Fragment


class KernelPipeline(_Pipeline):
    """For functions that become machine code."""

    library = _Whole

    def compile_extra(self, function: Any) -> Any:
        # Collecting the compiler's millions of small objects takes a tenth of the time.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


def try_out(helper_options: dict[str, Any]) -> None:
    """Raise if these pipelines, which override private methods, do not suit this Numba."""
    double = numba.njit(lambda x: 2 * x, pipeline_class=HelperPipeline, **helper_options)
    if numba.njit(lambda x: double(x), pipeline_class=KernelPipeline)(1.5) != 3:
        raise ArithmeticError
