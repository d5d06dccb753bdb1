"""Named arrays in the groups of a NetCDF-4 file."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CHUNK_BYTES = 1 << 18


@dataclass(frozen=True)
class Variable:
    """An array with named axes. Users' text belongs in values and attributes, never in names."""

    dimensions: tuple[str, ...]
    values: NDArray[Any]
    attributes: Mapping[str, str] = field(default_factory=dict)
    compressed: bool = False


# Variables by name. One that is named for its dimension is that dimension's coordinate.
Group = dict[str, Variable]


def storable(text: str) -> str:
    """Text without what an HDF5 string cannot hold."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def coordinate(name: str, values: Sequence[str] | NDArray[Any]) -> Group:
    """The labels along a dimension."""
    if not isinstance(values, np.ndarray):
        values = np.array([storable(label) for label in values], object)
    return {name: Variable((name,), values)}


def as_bytes(groups: Mapping[str, Group], attributes: Mapping[str, Any]) -> memoryview:
    """The file's content, with checksums on every numeric array.

    It is made in memory, because HDF5 crashes the process if a disk fills under it.
    """
    import h5netcdf

    content = io.BytesIO()
    # From this version of the HDF5 format on, its own indexes have checksums too.
    with h5netcdf.File(content, "w", libver=("v110", "v110")) as file:
        file.attrs.update(attributes)
        for name, variables in groups.items():
            _write(file.create_group(name), variables)
    return content.getbuffer()


def _write(group: Any, variables: Group) -> None:
    import h5py

    group.dimensions = {
        dimension: length
        for variable in variables.values()
        for dimension, length in zip(variable.dimensions, variable.values.shape, strict=True)
    }
    for name, variable in variables.items():
        values = variable.values
        options: dict[str, Any] = {"dtype": h5py.string_dtype()}
        if values.dtype != object:
            options = {"fletcher32": True, "chunks": _chunks(values)}
        if variable.compressed:
            options |= {"compression": "gzip", "compression_opts": 1}
        stored = group.create_variable(name, variable.dimensions, data=values, **options)
        stored.attrs.update(variable.attributes)


def _chunks(values: NDArray[Any]) -> tuple[int, ...]:
    """Contiguous pieces that divide the array evenly, so that little is padding."""
    room, sizes = _CHUNK_BYTES // values.itemsize, []
    for length in np.maximum(values.shape[::-1], 1).tolist():
        pieces = math.ceil(length / max(room, 1))
        sizes.append(math.ceil(length / pieces))
        room //= length
    return tuple(reversed(sizes))
