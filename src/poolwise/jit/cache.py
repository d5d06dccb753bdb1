"""Compiled kernels on disk.

Numba's own cache misses edits to a callee in another file, shares an index between processes, and
fails on a damaged file or a read-only folder. Here each kernel is one checksummed file, in a folder
named for all kernel sources, and any such fault costs only a recompile. So does a change in
Numba's internals, which is why they are imported where they are used.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs

from poolwise.runtime.files import replacing

# Folders whose constants reach kernels. Elsewhere, only files that define kernels do. A struct may
# be anywhere: its layout is part of its type, and so of the name of a kernel's file.
_COMPILED_FROM = {"jit", "model", "kernels"}
_PREFIX = "kernels-"
_KEPT_SECONDS = 90 * 24 * 3600
_DIGEST_BYTES = 32
_RUNTIME_SYMBOL = b"NRT_"  # how calls into Numba's memory runtime begin


@functools.cache
def cache_folder() -> Path:
    """Where this version of the kernels is kept. POOLWISE_CACHE moves its parent."""
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    tools = (sys.version, numba.__version__, llvmlite.__version__, settings)
    version = hashlib.sha256(repr(tools).encode())
    package = Path(__file__).parent.parent
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if _COMPILED_FROM & set(path.relative_to(package).parts) or b"jit.compile" in source:
            version.update(source)
    root = os.environ.get("POOLWISE_CACHE") or platformdirs.user_cache_dir("poolwise")
    return Path(root) / f"{_PREFIX}{version.hexdigest()[:16]}"


def _make_folder() -> None:
    """A new version also clears away those that nothing has written to for a long while."""
    folder = cache_folder()
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        for other in folder.parent.glob(_PREFIX + "[0-9a-f]" * 16):
            if time.time() - other.stat().st_mtime > _KEPT_SECONDS:
                shutil.rmtree(other, ignore_errors=True)


def _path(name: str, signature: Any, codegen: Any) -> Path:
    variant = hashlib.sha256(f"{signature} {codegen.magic_tuple()}".encode()).hexdigest()
    return cache_folder() / f"{name}-{variant[:16]}"


def _load(name: str, signature: Any, context: Any) -> Any:
    import numba.experimental.function_type  # noqa: F401 (lets a kernel take another as argument)
    from numba.core.compiler import CompileResult
    from numba.core.runtime import rtsys

    stored = _path(name, signature, context.codegen()).read_bytes()
    digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    if hashlib.sha256(payload).digest() != digest:
        return None
    # Machine code needs none of the compiler's tables, which take a fifth of a second to fill.
    if _RUNTIME_SYMBOL in payload:
        rtsys.initialize(context)
    return CompileResult._rebuild(context, *pickle.loads(payload))


def _save(name: str, signature: Any, compiled: Any) -> None:
    from numba.core.serialize import dumps

    if not compiled.library.has_dynamic_globals:
        payload = dumps(compiled._reduce())
        _make_folder()
        with replacing(_path(name, signature, compiled.codegen)) as partial:
            partial.write_bytes(hashlib.sha256(payload).digest() + payload)


def _name(dispatcher: Any) -> str:
    return f"{dispatcher.__module__}.{dispatcher.__qualname__}"


def _attempt(action: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    with contextlib.suppress(Exception):
        return action(*arguments, **options)
    return None


def keep_on_disk(dispatcher: Any) -> None:
    """Have a function load what it compiled before, and save what it compiles now."""
    name = _name(dispatcher)
    with contextlib.suppress(AttributeError):
        dispatcher._cache.load_overload = functools.partial(_attempt, _load, name)
        dispatcher._cache.save_overload = functools.partial(_attempt, _save, name)


def is_on_disk(dispatcher: Any, signature: Any) -> bool:
    """Whether this variant of the function has been saved."""
    with contextlib.suppress(Exception):
        return _path(_name(dispatcher), signature, dispatcher.targetctx.codegen()).is_file()
    return False


def can_be_saved() -> bool:
    """Whether the folder takes new files."""
    _attempt(_make_folder)
    return os.access(cache_folder(), os.W_OK)
