"""The decorators that own every compile option.

Compiled code never allocates: callers pass the workspace. That lets Numba drop reference counting,
which otherwise takes much of both the compile time and the run time of small kernels.

Whatever leans on Numba's internals here only saves time, and is left out where they have changed.
"""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler import Compiler

from poolwise.jit.cache import is_on_disk, keep_on_disk

Function = TypeVar("Function", bound=Callable[..., Any])

# Never all of fastmath: the sampler relies on NaN and infinity.
_REORDERED = {"contract", "reassoc", "nsz"}
_AS_WRITTEN = {"contract"}
_UNWRAPPED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


@functools.cache
def _pipelines() -> dict[str, Any]:
    """Ours if they work with this Numba, and otherwise its own."""
    try:
        from poolwise.jit import linking

        linking.try_out(_known(_UNWRAPPED))
    except Exception:
        return dict.fromkeys(("helper", "kernel"), Compiler)
    return {"helper": linking.HelperPipeline, "kernel": linking.KernelPipeline}


def _known(options: dict[str, Any]) -> dict[str, Any]:
    """Those of these undocumented options that Numba still has."""
    with contextlib.suppress(ImportError):
        from numba.core.cpu import CPUTargetOptions

        return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}
    return {}


def _compile(function: Function, role: str, undocumented: dict[str, Any], **options: Any) -> Any:
    def pipeline(*arguments: Any, **named: Any) -> Any:
        return _pipelines()[role](*arguments, **named)  # chosen only once there is work for it

    options |= _known({"_nrt": False, **undocumented})
    return numba.njit(function, error_model="numpy", pipeline_class=pipeline, **options)


def _helper(function: Function, **options: Any) -> Function:
    dispatcher = _compile(function, "helper", _UNWRAPPED, **options)
    with contextlib.suppress(AttributeError):
        resolve, unliteral = dispatcher.get_call_template, numba.types.unliteral

        def without_constants(types: Any, *others: Any, **named: Any) -> Any:
            """Numba would compile it again for each constant that a caller passes."""
            return resolve([*map(unliteral, types)], *others, **named)

        dispatcher.get_call_template = without_constants
    return cast(Function, dispatcher)


def _stored(function: Function, fastmath: set[str], **undocumented: Any) -> Function:
    dispatcher = _compile(function, "kernel", undocumented, nogil=True, fastmath=fastmath)
    keep_on_disk(dispatcher)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    return _stored(function, fastmath=_REORDERED, no_cfunc_wrapper=True)


def callback(function: Function) -> Function:
    """Compile a kernel that another kernel also takes as an argument. It is rounded as written."""
    return _stored(function, fastmath=_AS_WRITTEN)


def made_of(*parts: Any) -> Callable[[Function], Function]:
    """Name a closure after the compiled functions that it calls, since kernels are kept by name."""

    def rename(function: Function) -> Function:
        names = " ".join(f"{part.__module__}.{part.__qualname__}" for part in parts)
        digest = hashlib.sha256(names.encode()).hexdigest()[:16]
        function.__qualname__ = f"{function.__name__}_{digest}"
        return function

    return rename


def step(function: Function) -> Function:
    """Compile a function that only compiled code calls, never inlined. Sums may be reordered."""
    return _helper(function, fastmath=_REORDERED)


def elementwise(function: Function) -> Function:
    """Compile scalar arithmetic, rounded as written, for inlining into a loop that vectorises."""
    return _helper(function, fastmath=_AS_WRITTEN, forceinline=True)


def specialise(
    function: Function, arguments: Sequence[object], on_compile: Callable[[], None]
) -> Function:
    """Load or compile a kernel for arguments of these types, which its calls then do not check.

    `on_compile` is called first if that will take long.
    """
    dispatcher: Any = function
    signature = tuple(map(numba.typeof, arguments))
    if signature not in dispatcher.signatures:
        if not is_on_disk(dispatcher, signature):
            on_compile()
        dispatcher.compile(signature)
    with contextlib.suppress(AttributeError, KeyError):
        return cast(Function, dispatcher.overloads[signature].entry_point)
    return function
