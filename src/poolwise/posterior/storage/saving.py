"""Writing a fit as one NetCDF file.

Only numeric arrays carry checksums. So all text is in `header`, a JSON document held as bytes; the
labels and attributes beside the draws are copies for other programs.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import poolwise
from poolwise.model.draws import Draws
from poolwise.posterior.printing import plain, priors_json
from poolwise.posterior.record import FitRecord
from poolwise.posterior.storage import layout, netcdf
from poolwise.posterior.storage.netcdf import Group, Variable, coordinate, storable
from poolwise.posterior.storage.stored_table import pack_rows, pack_table
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing
from poolwise.runtime.files import replacing


@dataclass(frozen=True, repr=False)
class Saved:
    """What a saved file holds of the user's data."""

    path: Path
    rows: int
    columns: tuple[str, ...]
    tables: tuple[str, ...]

    def __repr__(self) -> str:
        held = "no rows of data, but with the labels of its groups and factors"
        if self.rows:
            held = f"{self.rows:,} rows of {listing(self.columns, most=100)}"
        beside = f" It also holds the whole of {listing(self.tables)}." if self.tables else ""
        return f"Saved the fit to {self.path}, with {held}.{beside}"


def as_path(path: object) -> Path:
    """Refuse anything else."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A saved fit needs the path of a file, not a {type(path).__name__}.")
    return Path(path).expanduser()


def save(fit: FitRecord, path: str | os.PathLike[str], *, data: bool) -> Saved:
    """The file is whole, or else as it was before."""
    if not isinstance(data, bool | np.bool_):
        raise InputError("data says whether the fitted rows are saved: True or False.")
    frame, positions = fit.model.data if data else None, fit.model.positions
    header, groups = _header(fit), _draw_groups(fit.posterior)
    if frame is not None:
        header["rows"], groups[layout.ROWS] = pack_rows(frame, positions)
        observed = observed_columns(fit).values()
        named = [f"y_{place + 1}" for place in range(len(observed))] if len(observed) > 1 else ["y"]
        columns = {x: Variable(("row",), y) for x, y in zip(named, observed, strict=True)}
        groups["observed_data"] = coordinate("row", positions) | columns
    for place, (name, table) in enumerate(fit.tables.items()):
        if isinstance(table, str):
            header["tables"][name] = table
        else:
            header["tables"][name], groups[layout.table_group(place)] = pack_table(table)
    text = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    groups[layout.OWN]["header"] = Variable(("header_byte",), text, compressed=True)
    with replacing(as_path(path)) as partial:
        partial.write_bytes(netcdf.as_bytes(groups, {layout.FORMAT_ATTRIBUTE: layout.FORMAT}))
    rows, held = (0, ()) if frame is None else (len(frame), tuple(frame.columns))
    return Saved(Path(path), rows, held, tuple(fit.tables))


def observed_columns(fit: FitRecord) -> dict[str, Floats]:
    """Each response in each of the fit's rows; NaN in a row that lacks it."""
    found, positions = {}, fit.model.positions
    for own in fit.regressions.values() or [fit.model]:
        values = found[own.response] = np.full(positions.size, np.nan)
        values[np.isin(positions, own.positions)] = own.observed()
    return found


def _header(fit: FitRecord) -> dict[str, Any]:
    draws = fit.posterior
    return {
        "written_by": poolwise.__version__,
        "settings": plain(vars(fit.settings)),
        "verdict": plain(vars(fit.verdict)),
        "priors": priors_json(fit),
        "parameters": plain(list(map(vars, draws.parameters))),
        "stride": int(draws.stride),
        "groups": [
            {name: own for name, own in vars(term).items() if not isinstance(own, np.ndarray)}
            for term in (*draws.groups, *draws.standard)
        ],
        "standard": len(draws.standard),
        "diagnosed": draws.convergence is not None,
        "responses": [{"kind": fit.model.kind, "content": fit.model.to_json()}],
        "rows": None,
        "tables": {},
    }


def sample_coordinates(draws: Draws, stride: int) -> Group:
    """The chains, and every `stride`-th draw."""
    chains, size, _ = draws.values.shape
    return coordinate("chain", np.arange(chains)) | coordinate("draw", np.arange(0, size, stride))


def _draw_groups(draws: Draws) -> dict[str, Group]:
    """The draws, and what they would give only slowly, or not at all once they are thinned."""
    posterior = sample_coordinates(draws, 1) | coordinate("parameter", draws.names)
    posterior[layout.POPULATION] = Variable((*layout.SAMPLE, "parameter"), draws.values)
    groups: dict[str, Group] = {layout.POSTERIOR: posterior, layout.OWN: {}}
    for name in layout.CONVERGENCE if draws.convergence else ():
        groups[layout.OWN][name] = Variable(("parameter",), getattr(draws.convergence, name))
    for place, term in enumerate((*draws.groups, *draws.standard)):
        name, home = layout.term_variable(place), layout.effects_group(draws.stride)
        axes = coordinate(f"{name}_effect", term.effects) | coordinate(f"{name}_level", term.levels)
        values = Variable((*layout.SAMPLE, *axes), term.values, {"factor": storable(term.factor)})
        groups.setdefault(home, sample_coordinates(draws, draws.stride))
        groups[home] |= {**axes, name: values}
        groups[layout.OWN][f"{name}_mean"] = Variable(tuple(axes), term.mean)
        groups[layout.OWN][f"{name}_sd"] = Variable(tuple(axes), term.sd)
    return groups
