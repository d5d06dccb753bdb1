"""Compiled kernels on disk.

Numba's own cache misses edits to a callee in another file, shares an index between processes, and
fails on a damaged file or a read-only folder. Here each kernel is one checksummed file, in a folder
named for all kernel sources, and any such fault costs only a recompile.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numba.experimental.function_type  # lets a loaded kernel take another as an argument
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from poolwise.runtime.errors import InputError
from poolwise.runtime.files import replacing

# Folders whose constants and types reach kernels. Elsewhere, only files that define kernels do.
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


class KernelCache(NullCache):  # type: ignore[misc]
    """The store for one function, in the form that a Numba dispatcher asks for."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _path(self, signature: Any, codegen: Any) -> Path:
        variant = hashlib.sha256(f"{signature} {codegen.magic_tuple()}".encode()).hexdigest()
        return cache_folder() / f"{self._name}-{variant[:16]}"

    def has(self, signature: Any, codegen: Any) -> bool:
        """Whether this variant of the function is on disk."""
        with contextlib.suppress(OSError):
            return self._path(signature, codegen).is_file()
        return False

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            stored = self._path(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(payload).digest() != digest:
            return None
        # Machine code needs none of the compiler's tables, which take a fifth of a second to fill.
        if _RUNTIME_SYMBOL in payload:
            rtsys.initialize(target_context)
        return CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:
            return
        payload = dumps(cres._reduce())
        path = self._path(sig, cres.codegen)
        with contextlib.suppress(OSError, InputError):
            _make_folder()
            with replacing(path) as partial:
                partial.write_bytes(hashlib.sha256(payload).digest() + payload)
