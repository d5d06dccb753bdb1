"""Named arrays in the groups of a NetCDF-4 file, or of the tree that ArviZ reads."""

import io
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import xarray

_CHUNK_BYTES = 1 << 18
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable.{:10}"  # NetCDF-4's marker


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
    import h5py

    content, numbers = io.BytesIO(), itertools.count()
    # From this version of the HDF5 format on, its own indexes have checksums too.
    with h5py.File(content, "w", libver=("v110", "v110"), track_order=True) as file:
        file.attrs.update({name: np.atleast_1d(value) for name, value in attributes.items()})
        file.attrs["_NCProperties"] = np.bytes_(f"version=2,hdf5={h5py.version.hdf5_version}")
        for name, variables in tree.items():
            _write_group(file.create_group(name, track_order=True), variables, numbers)
    return content.getbuffer()


def _write_group(group: Any, variables: dict[str, Variable], numbers: Iterator[int]) -> None:
    """To NetCDF-4, a dimension is an HDF5 scale with a number of its own in the whole file."""
    lengths = {
        dimension: length
        for variable in variables.values()
        for dimension, length in zip(variable.dimensions, variable.values.shape, strict=True)
    }
    ids = {dimension: np.int32(next(numbers)) for dimension in lengths}
    stored = {
        name: group.create_dataset(name, (length,), ">f4", track_order=True)
        for name, length in lengths.items()
        if name not in variables
    }
    stored |= {name: _write_array(group, name, variable) for name, variable in variables.items()}
    for name, length in lengths.items():
        stored[name].attrs["_Netcdf4Dimid"] = ids[name]
        stored[name].make_scale(name if name in variables else _BARE_DIMENSION.format(length))
    for name, variable in variables.items():
        for axis, dimension in enumerate(() if name in lengths else variable.dimensions):
            stored[name].dims[axis].attach_scale(stored[dimension])
        stored[name].attrs["_Netcdf4Coordinates"] = [ids[d] for d in variable.dimensions]
        stored[name].attrs.update(variable.attributes)


def _write_array(group: Any, name: str, variable: Variable) -> Any:
    import h5py

    values = variable.values
    options: dict[str, Any] = {"dtype": h5py.string_dtype()}
    if values.dtype != object:
        options = {"fletcher32": True, "chunks": _chunks(values)}
    if variable.compressed:
        options |= {"compression": "gzip", "compression_opts": 1}
    return group.create_dataset(name, data=values, track_order=True, **options)
