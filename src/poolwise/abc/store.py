"""The file behind a checkpoint: JSON and arrays, no pickle, tied to the run that wrote it."""

import hashlib
import io
import json
import math
import os
import sys
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError
from poolwise.runtime.files import FilePath, replacing
from poolwise.runtime.seeds import choose_seed

_FORMAT = "poolwise checkpoint 2"
_LEFT = "It was left as it is: delete it, or give another path."


def _read(path: Path) -> tuple[dict[str, Any], bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read("header.json"))
            numbers = archive.read("numbers")
        if header["format"] == _FORMAT:
            return header, numbers
    except (OSError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
        pass
    raise InputError(f"{str(path)!r} is not a checkpoint of this version, or is damaged. {_LEFT}")


def checkpoint_path(path: FilePath | None) -> Path | None:
    """A user's option as a path."""
    if path is not None and not isinstance(path, str | os.PathLike):
        raise InputError(f"checkpoint must be the path of a file, not {path!r}.")
    return None if path is None else Path(path).expanduser()


def seed_for(checkpoint: FilePath | None, seed: int | None) -> int:
    """The user's seed, or else that of the run being resumed, or else a fresh one."""
    path = checkpoint_path(checkpoint)
    if seed is None and path is not None and path.exists():
        return int(_read(path)[0]["seed"])
    return choose_seed(seed)


def digest(parts: Iterable[Any]) -> str:
    """What a model is known by again."""
    return hashlib.sha256(b"|".join(np.asarray(part).tobytes() for part in parts)).hexdigest()


def _is_record(kind: type) -> bool:
    own = kind.__module__.startswith("poolwise.abc.")
    return own and (is_dataclass(kind) or hasattr(kind, "_fields"))


def _encode(value: Any, arrays: list[Floats]) -> Any:
    """As JSON. The numbers of arrays go to `arrays`, in the order of their memory."""
    if isinstance(value, np.ndarray):
        arrays.append(value.ravel("A"))
        return {"shape": value.shape, "dtype": value.dtype.name, "fortran": np.isfortran(value)}
    if _is_record(kind := type(value)):
        parts = (
            value if isinstance(value, tuple) else (getattr(value, f.name) for f in fields(kind))
        )
        return {"record": [kind.__module__, kind.__name__], "parts": _encode(tuple(parts), arrays)}
    return [_encode(part, arrays) for part in value] if isinstance(value, tuple) else value


def _decode(stored: Any, numbers: io.BytesIO) -> Any:
    if isinstance(stored, list):
        return tuple(_decode(part, numbers) for part in stored)
    if not isinstance(stored, dict):
        return stored
    if "record" in stored:
        module, name = stored["record"]
        if not _is_record(kind := getattr(sys.modules[module], name)):
            raise TypeError(name)
        return kind(*_decode(stored["parts"], numbers))
    flat = np.frombuffer(numbers.read(8 * math.prod(stored["shape"]))).astype(stored["dtype"])
    return flat.reshape(stored["shape"], order="F" if stored["fortran"] else "C")


def save(path: Path, run: Mapping[str, Any], state: Any) -> None:
    """Write this package's records, of tuples, arrays, numbers and text, all at once."""
    arrays: list[Floats] = []
    header = {"format": _FORMAT, **run, "state": _encode(state, arrays)}
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr("header.json", json.dumps(header))
        archive.writestr("numbers", np.concatenate([[], *arrays]).tobytes())


def load(path: Path, run: Mapping[str, Any]) -> Any:
    """The state last saved, if that was by the same `run`."""
    header, numbers = _read(path)
    for key in (key for key in run if header.get(key) != run[key]):
        what = "data, priors, simulator, summaries or distance"
        raise InputError(
            f"The checkpoint {str(path)!r} is from a run with other "
            f"{what if key == 'model' else 'options, budget or seed'}. {_LEFT}"
        )
    return _decode(header["state"], io.BytesIO(numbers))
