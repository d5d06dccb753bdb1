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
import sys
import uuid
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

_DIGEST_BYTES = 32


@functools.cache
def cache_folder() -> Path:
    """Where this version of the kernels is kept. POOLWISE_CACHE moves its parent."""
    version = hashlib.sha256(f"{sys.version} {numba.__version__}".encode())
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        source = path.read_bytes()
        if b"runtime.compile" in source or b"runtime.cache" in source or b"NamedTuple" in source:
            version.update(source)
    root = os.environ.get("POOLWISE_CACHE") or platformdirs.user_cache_dir("poolwise")
    return Path(root) / version.hexdigest()[:16]


class KernelCache(NullCache):  # type: ignore[misc]
    """The store for one function, in the form that a Numba dispatcher asks for."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _path(self, signature: Any, codegen: Any) -> Path:
        variant = hashlib.sha256(f"{signature} {codegen.magic_tuple()}".encode()).hexdigest()
        return cache_folder() / f"{self._name}-{variant[:16]}"

    def has_any(self) -> bool:
        """Whether some variant of the function is on disk."""
        with contextlib.suppress(OSError):
            return any(cache_folder().glob(f"{self._name}-*"))
        return False

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            stored = self._path(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(payload).digest() != digest:
            return None
        target_context.refresh()
        return CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:
            return
        payload = dumps(cres._reduce())
        path = self._path(sig, cres.codegen)
        partial = path.with_name(f"{uuid.uuid4().hex}.partial")
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                partial.write_bytes(hashlib.sha256(payload).digest() + payload)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
