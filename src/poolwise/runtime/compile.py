"""The decorators that own every compile option.

Compiled code never allocates: callers pass the workspace. That lets Numba drop reference counting,
which otherwise takes much of both the compile time and the run time of small kernels.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from poolwise.runtime.cache import KernelCache
from poolwise.runtime.linking import HelperPipeline, KernelPipeline

Function = TypeVar("Function", bound=Callable[..., Any])

# Never all of fastmath: the sampler relies on NaN and infinity.
_REORDERED = {"contract", "reassoc", "nsz"}
_AS_WRITTEN = {"contract"}
_INTERNAL = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": HelperPipeline}


def _compile(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(error_model="numpy", _nrt=False, **options)
    return cast(Function, dispatcher(function))


def _stored(function: Function, **options: Any) -> Function:
    dispatcher: Any = _compile(function, nogil=True, pipeline_class=KernelPipeline, **options)
    dispatcher._cache = KernelCache(f"{function.__module__}.{function.__qualname__}")
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    return _stored(function, fastmath=_REORDERED, no_cfunc_wrapper=True)


def callback(function: Function) -> Function:
    """Compile a kernel that another kernel also takes as an argument. It is rounded as written."""
    return _stored(function, fastmath=_AS_WRITTEN)


def step(function: Function) -> Function:
    """Compile a function that only compiled code calls. Sums may be reordered to vectorise."""
    return _compile(function, fastmath=_REORDERED, **_INTERNAL)


def view(function: Function) -> Function:
    """Compile a function that returns part of an array, which is possible only by inlining it."""
    return _compile(function, inline="always", **_INTERNAL)


def elementwise(function: Function) -> Function:
    """Compile scalar arithmetic, rounded as written, for inlining into a loop that vectorises."""
    return _compile(function, fastmath=_AS_WRITTEN, **_INTERNAL, forceinline=True)


def is_stored(function: Any) -> bool:
    """Whether a kernel has been compiled before, so that its first call will be quick."""
    return bool(function._cache.has_any())


def prepare(function: Any, *arguments: object) -> None:
    """Compile or load a kernel that has one signature, that of these arguments."""
    if not function.signatures:
        function.compile(tuple(map(numba.typeof, arguments)))
