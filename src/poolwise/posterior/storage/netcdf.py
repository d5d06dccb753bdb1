"""Named arrays in the groups of a NetCDF-4 file, or of the tree that ArviZ reads."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import xarray

_CHUNK_BYTES = 1 << 18


@dataclass(frozen=True)
class Variable:
    """An array with named axes. Users' text belongs in values and attributes, never in names."""

    dimensions: tuple[str, ...]
    values: NDArray[Any]
    attributes: Mapping[str, str] = field(default_factory=dict)
    compressed: bool = False


# Variables by name, by group. One that is named for its dimension is that dimension's coordinate.
Tree = dict[str, dict[str, Variable]]


def storable(text: str) -> str:
    """Text without what an HDF5 string cannot hold."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def coordinate(name: str, values: Sequence[str] | NDArray[Any]) -> dict[str, Variable]:
    """The labels along a dimension."""
    if not isinstance(values, np.ndarray):
        values = np.array([storable(label) for label in values], object)
    return {name: Variable((name,), values)}


def as_xarray(tree: Tree) -> "xarray.DataTree":
    """The tree in memory. It shares the arrays."""
    import xarray

    def dataset(group: dict[str, Variable]) -> xarray.Dataset:
        parts = {name: (v.dimensions, v.values, dict(v.attributes)) for name, v in group.items()}
        return xarray.Dataset(parts, attrs={"inference_library": "poolwise"})

    return xarray.DataTree.from_dict({name: dataset(group) for name, group in tree.items()})


def _chunks(values: NDArray[Any]) -> tuple[int, ...]:
    """Contiguous pieces that divide the array evenly, so that little is padding."""
    room, sizes = _CHUNK_BYTES // values.itemsize, []
    for length in reversed(values.shape):
        pieces = -(-length // max(room, 1))
        sizes.append(-(-length // pieces))
        room //= length
    return tuple(reversed(sizes))


def as_bytes(tree: Tree, attributes: Mapping[str, Any]) -> memoryview:
    """The file's content, with checksums on every numeric array.

    It is made in memory, because HDF5 crashes the process if a disk fills under it.
    """
    import h5netcdf
    import h5py

    content = io.BytesIO()
    # From this version of the HDF5 format on, its own indexes have checksums too.
    with h5netcdf.File(content, "w", libver=("v110", "v110")) as file:
        file.attrs.update(attributes)
        for group_name, variables in tree.items():
            group = file.create_group(group_name)
            group.dimensions = {
                dimension: length
                for variable in variables.values()
                for dimension, length in zip(
                    variable.dimensions, variable.values.shape, strict=True
                )
            }
            for name, variable in variables.items():
                values = variable.values
                options: dict[str, Any] = {"dtype": h5py.string_dtype()}
                if values.dtype != object:
                    options = {"dtype": values.dtype, "fletcher32": True, "chunks": _chunks(values)}
                if variable.compressed:
                    options |= {"compression": "gzip", "compression_opts": 1}
                stored = group.create_variable(name, variable.dimensions, data=values, **options)
                stored.attrs.update(variable.attributes)
    return content.getbuffer()
