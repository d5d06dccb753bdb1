"""The file behind a checkpoint: JSON and arrays, no pickle, tied to the run that wrote it."""

import hashlib
import json
import os
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError
from poolwise.runtime.files import FilePath, replacing
from poolwise.runtime.seeds import choose_seed

_FORMAT = "poolwise checkpoint 1"


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Floats]]:
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read("header.json"))
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            arrays = {name[:-4]: np.lib.format.read_array(archive.open(name)) for name in names}
        if header["format"] == _FORMAT:
            return header, arrays
    except (OSError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
        pass
    raise InputError(
        f"{str(path)!r} is not a checkpoint, or is damaged. It was left as it is: delete it, or "
        "give another path."
    )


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


def _digest(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.asarray(part).tobytes() + b"|")
    return digest.hexdigest()


def _write(path: Path, header: Mapping[str, Any], arrays: Mapping[str, Floats]) -> None:
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr("header.json", json.dumps({"format": _FORMAT, **header}))
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, values)


def _foreign(path: Path, what: str) -> InputError:
    return InputError(
        f"The checkpoint {str(path)!r} is from a run with other {what}. It was left as it is: "
        "delete it, or give another path."
    )


def bind(path: Path | None, seed: int, model: Iterable[Any]) -> None:
    """Start a file for a user's model, or refuse one that holds progress with another."""
    if path is None:
        return
    header, digest = _read(path)[0] if path.exists() else {}, _digest(model)
    if "run" not in header:
        _write(path, {"seed": seed, "model": digest}, {})
    elif header.get("model") != digest:
        raise _foreign(path, "data, priors, simulator, summaries or distance")


class Store:
    """Reads and writes one run's state. `identity` is what the engine needs to stay the same."""

    def __init__(self, path: Path | None, seed: int, identity: Iterable[Any]) -> None:
        self._path = path
        self._header = {"seed": seed, "run": _digest(identity if path is not None else ())}
        self._model = _read(path)[0].get("model") if path is not None and path.exists() else None

    def write(self, facts: Mapping[str, Any], **arrays: Floats) -> None:
        """Replace the file, all at once."""
        if self._path is not None:
            _write(self._path, {**self._header, "model": self._model, "facts": facts}, arrays)

    def read(self) -> tuple[dict[str, Any], dict[str, Floats]] | None:
        """The facts and arrays last written, if any."""
        if self._path is None or not self._path.exists():
            return None
        header, arrays = _read(self._path)
        if "run" not in header:
            return None
        if any(header.get(key) != value for key, value in self._header.items()):
            raise _foreign(self._path, "data, options, budget or seed")
        return header["facts"], arrays
