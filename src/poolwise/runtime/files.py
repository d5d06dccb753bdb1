"""Writing a file so that a failure or Ctrl-C never leaves it half done."""

import contextlib
import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from poolwise.runtime.errors import InputError

FilePath = str | os.PathLike[str]
STANDARD_OUTPUT, STANDARD_ERROR = 1, 2

_unfinished: set[Path] = set()


def same_file(one: FilePath | int, other: FilePath | int) -> bool:
    """Whether two paths or descriptors lead to one file, through any kind of link."""
    with contextlib.suppress(OSError):
        first, second = os.stat(one), os.stat(other)  # noqa: PTH116 (Path takes no descriptor)
        if first.st_ino and second.st_ino:  # on a Windows network drive, every file's is 0
            return os.path.samestat(first, second)
    if isinstance(one, int) or isinstance(other, int):
        return False
    return os.path.normcase(os.path.realpath(one)) == os.path.normcase(os.path.realpath(other))


def check_writable(path: FilePath) -> None:
    """Refuse now what `replacing` would refuse later. Nothing at `path` is changed."""
    with _destination(path) as target, _partial(target) as partial:
        partial.touch()


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path, whose content goes to `path` only if the block finishes.

    A file is replaced in one step. A pipe, a device or the standard output is written to.
    """
    with _destination(path) as target, _partial(target) as partial:
        yield partial
        if isinstance(target, Path):
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        else:
            _send(partial, target)


def _send(partial: Path, stream: str | int) -> None:
    opened = os.dup(stream) if isinstance(stream, int) else stream
    with open(opened, "wb") as receiver, partial.open("rb") as content:  # noqa: PTH123
        shutil.copyfileobj(content, receiver)


def discard_unfinished() -> None:
    """Remove what is being written, for a process that is about to end without unwinding."""
    for partial in list(_unfinished):
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def _destination(path: FilePath) -> Iterator[Path | str | int]:
    """A file to replace, or else a stream's name or descriptor. Its faults are refusals."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the path of a file to write, not a {type(path).__name__}.")
    try:
        yield _locate(os.path.expanduser(path))  # noqa: PTH111 (Path's can raise)
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot write {os.fspath(path)!r}: {reason}.") from None


def _locate(name: str) -> Path | str | int:
    for descriptor in STANDARD_OUTPUT, STANDARD_ERROR:
        if same_file(name, descriptor):  # opening it afresh would undo a shell's >>
            return descriptor
    try:
        mode = Path(name).stat().st_mode
    except FileNotFoundError:
        mode = stat.S_IFDIR if name.endswith(("/", os.sep)) else stat.S_IFREG
    else:
        if not os.access(name, os.W_OK):
            raise OSError(errno.EACCES, "It is read-only")
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, "It is a folder. Name a file in it")
    return Path(name).resolve() if stat.S_ISREG(mode) else name


@contextlib.contextmanager
def _partial(target: Path | str | int) -> Iterator[Path]:
    folder = target.parent if isinstance(target, Path) else Path(tempfile.gettempdir())
    partial = folder / f".{os.urandom(16).hex()}.partial"
    _unfinished.add(partial)
    try:
        if not isinstance(target, Path):
            partial.touch(mode=0o600)  # others share that folder
        yield partial
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
        _unfinished.discard(partial)
