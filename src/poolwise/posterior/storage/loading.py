"""Reading a saved fit, from its numeric arrays alone, since only they carry checksums."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from poolwise.diagnostics.convergence import Convergence
from poolwise.formula.encoding.encoding import with_tuples
from poolwise.model.draws import Draws, GroupDraws, Verdict
from poolwise.model.frames import Assigned
from poolwise.model.parameters import Parameter, Parameters, Role
from poolwise.model.priors import as_prior
from poolwise.posterior.fit import Fit
from poolwise.posterior.fitted_model import FittedModel
from poolwise.posterior.multivariate import Multivariate
from poolwise.posterior.regression import Regression
from poolwise.posterior.settings import Settings
from poolwise.posterior.storage import format_1, layout
from poolwise.posterior.storage.layout import Reader
from poolwise.posterior.storage.saving import as_path
from poolwise.posterior.storage.stored_table import unpack_table
from poolwise.runtime.arrays import Ints
from poolwise.runtime.errors import InputError

# By `FittedModel.kind`: restore(what to_json gave, data, positions, the simulator given to `load`).
KINDS: dict[str, Callable[[Any, pd.DataFrame | None, Ints, Any], FittedModel]] = {
    Regression.kind: Regression.from_json,
    Multivariate.kind: Multivariate.from_json,
}


def load(path: str | os.PathLike[str], *, simulator: Any = None) -> Fit:
    """Read a saved fit. No code in the file is run; a fit's simulator must be passed again."""
    import h5py

    source, shown = as_path(path), repr(str(path))
    try:
        source.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot read {shown}: {error.strerror}.") from None
    if not h5py.is_hdf5(source):
        raise InputError(f"{shown} is not a saved fit, or its start is damaged.")
    try:
        with h5py.File(source, locking=False) as file:
            version = _version(file.attrs.get(layout.FORMAT_ATTRIBUTE), shown)
            return _restore(lambda group, name: file[group][name][()], version, simulator)
    except InputError:
        raise
    except (OSError, RuntimeError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{shown} is damaged or incomplete. Use another copy, or fit the model again."
        ) from error


def _version(stored: Any, shown: str) -> int:
    if stored is None:
        raise InputError(f"{shown} is not a saved fit: poolwise did not write it.")
    version = int(np.asarray(stored).item())
    if version > layout.FORMAT:
        raise InputError(
            f"{shown} has format {version}, which is newer than the format {layout.FORMAT} that "
            "this version reads. Upgrade poolwise."
        )
    return version


def _restore(read: Reader, version: int, simulator: Any) -> Fit:
    header = json.loads(read(layout.OWN, "header").tobytes())
    if version == 1:
        header, read = format_1.upgraded(header, read)
    frame, positions = None, np.zeros(0, np.intp)
    if header["rows"] is not None:
        frame = unpack_table(header["rows"], partial(read, layout.ROWS))
        positions = read(layout.ROWS, "position")
    tables = dict(header["tables"])
    for place, (name, about) in enumerate(header["tables"].items()):
        if not isinstance(about, str):
            tables[name] = unpack_table(about, partial(read, layout.table_group(place)))
    (response,) = header["responses"]
    return Fit(
        draws=_restore_draws(read, header),
        verdict=Verdict(**with_tuples(header["verdict"])),
        model=KINDS[response["kind"]](response["content"], frame, positions, simulator),
        priors={
            name: Assigned(**own | {"prior": as_prior(own["prior"])})
            for name, own in header["priors"].items()
        },
        settings=Settings(**header["settings"]),
        tables=tables,
    )


def _parameter(stored: Mapping[str, Any]) -> Parameter:
    """JSON has no infinity, so an open end is null."""
    known = {field: value for field, value in with_tuples(stored).items() if value is not None}
    return replace(Parameter(**known), role=Role(stored["role"]))


def _restore_draws(read: Reader, header: Mapping[str, Any]) -> Draws:
    values, stride = read(layout.POSTERIOR, layout.POPULATION), header["stride"]
    if values.shape[2:] != (len(header["parameters"]),):
        raise ValueError("the draws are not those of the header")
    groups = []
    for place, term in enumerate(header["groups"]):
        name = layout.term_variable(place)
        kept = read(layout.effects_group(stride), name)
        shape = *values[:, ::stride].shape[:2], len(term["effects"]), len(term["levels"])
        if kept.shape != shape:
            raise ValueError("the group effects are not those of the header")
        mean, sd = read(layout.OWN, f"{name}_mean"), read(layout.OWN, f"{name}_sd")
        groups.append(GroupDraws(**with_tuples(term), values=kept, mean=mean, sd=sd))
    found = {name: read(layout.OWN, name) for name in layout.CONVERGENCE if header["diagnosed"]}
    count = len(groups) - header.get("standard", 0)
    return Draws(
        parameters=Parameters(map(_parameter, header["parameters"])),
        values=values,
        groups=tuple(groups[:count]),
        standard=tuple(groups[count:]),
        stride=stride,
        convergence=Convergence(**found) if found else None,
    )
