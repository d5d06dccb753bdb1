"""The decorators that own every compile option.

Compiled code never allocates: callers pass the workspace. That lets Numba drop reference counting,
which otherwise takes much of both the compile time and the run time of small kernels.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numba
from numba.core.types.misc import unliteral

from poolwise.jit.cache import KernelCache
from poolwise.jit.linking import HelperPipeline, KernelPipeline

Function = TypeVar("Function", bound=Callable[..., Any])

# Never all of fastmath: the sampler relies on NaN and infinity.
_REORDERED = {"contract", "reassoc", "nsz"}
_AS_WRITTEN = {"contract"}


def _compile(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(error_model="numpy", _nrt=False, **options)
    return cast(Function, dispatcher(function))


def _helper(function: Function, **options: Any) -> Function:
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    dispatcher: Any = _compile(function, pipeline_class=HelperPipeline, **unwrapped, **options)
    resolve = dispatcher.get_call_template
    # Numba would compile it again for each constant that a caller passes.
    dispatcher.get_call_template = lambda args, kws: resolve([*map(unliteral, args)], kws)
    return cast(Function, dispatcher)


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
    if signature not in dispatcher.overloads:
        if not dispatcher._cache.has(signature, dispatcher.targetctx.codegen()):
            on_compile()
        dispatcher.compile(signature)
    return cast(Function, dispatcher.overloads[signature].entry_point)
