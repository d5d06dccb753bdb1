"""A fit as one NetCDF file. docs/saving.md describes the format, which later versions must read.

Loading reads numeric arrays only, because only they carry checksums. So all text is also in
`header`, a JSON document held as bytes; the labels and attributes beside the draws are for ArviZ.
"""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import poolwise
from poolwise.diagnostics.convergence import Convergence
from poolwise.model.assignment import Assigned
from poolwise.model.draws import Draws, GroupDraws, Verdict
from poolwise.model.priors import as_prior
from poolwise.posterior.fit import Fit
from poolwise.posterior.fitted_model import FittedModel
from poolwise.posterior.printing import plain
from poolwise.posterior.regression import Regression
from poolwise.posterior.settings import Settings
from poolwise.posterior.storage import arviz, format_1, netcdf
from poolwise.posterior.storage.netcdf import Variable
from poolwise.posterior.storage.stored_table import pack_column, stored_index, unpack_column
from poolwise.runtime.arrays import Ints
from poolwise.runtime.errors import InputError, listing
from poolwise.runtime.files import replacing

FORMAT = 2
_VERSION_ATTRIBUTE = "poolwise_format"
_OWN = "poolwise"  # the group for all that ArviZ has no place for
_CONVERGENCE = ("r_hat", "ess_bulk", "ess_tail", "mcse")

# By `FittedModel.kind`: restore(what to_json gave, data, positions, the simulator given to `load`).
PREDICTORS: dict[str, Callable[[Any, pd.DataFrame | None, Ints, Any], FittedModel]] = {
    Regression.kind: Regression.from_json,
}

_Reader = Callable[[str, str], NDArray[Any]]


@dataclass(frozen=True, repr=False)
class Saved:
    """What a saved file holds of the user's data."""

    path: Path
    rows: int
    columns: tuple[str, ...]

    def __repr__(self) -> str:
        held = "no rows of data, but with the labels of its groups and factors"
        if self.rows:
            held = f"{self.rows:,} rows of {listing(self.columns, most=100)}"
        return f"Saved the fit to {self.path}, with {held}."


def save(fit: Fit, path: str | os.PathLike[str], *, data: bool) -> Saved:
    """The file is whole, or else as it was before."""
    if not isinstance(data, bool | np.bool_):
        raise InputError("data says whether the fitted rows are saved: True or False.")
    frame = fit.model.data if data else None
    tree = arviz.arviz_tree(fit.posterior, fit.model, observed=frame is not None)
    header, own = _header(fit), _draw_summaries(fit.posterior)
    if frame is not None:
        header["columns"], columns = _pack_table(frame, fit.model.positions)
        own |= columns
    text = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    tree[_OWN] = own | {"header": Variable(("header_byte",), text, compressed=True)}
    with replacing(_as_path(path)) as partial:
        partial.write_bytes(netcdf.as_bytes(tree, {_VERSION_ATTRIBUTE: FORMAT}))
    return Saved(Path(path), *((0, ()) if frame is None else (len(frame), tuple(frame.columns))))


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A saved fit needs the path of a file, not a {type(path).__name__}.")
    return Path(path).expanduser()


def _header(fit: Fit) -> dict[str, Any]:
    draws = fit.posterior
    return {
        "written_by": poolwise.__version__,
        "settings": plain(vars(fit.settings)),
        "verdict": plain(vars(fit.verdict)),
        "priors": {name: vars(own) | {"prior": str(own.prior)} for name, own in fit.priors.items()},
        "parameters": draws.names,
        "hidden": sorted(draws.hidden),
        "stride": int(draws.stride),
        "groups": [
            {"factor": term.factor, "effects": term.effects, "levels": term.levels}
            for term in draws.groups
        ],
        "diagnosed": draws.convergence is not None,
        "predictor": {"kind": fit.model.kind, "content": fit.model.to_json()},
        "columns": None,
    }


def _draw_summaries(draws: Draws) -> dict[str, Variable]:
    """What the draws alone would give only slowly, or not at all once they are thinned."""
    own = {}
    for name in _CONVERGENCE if draws.convergence else ():
        own[name] = Variable(("parameter",), getattr(draws.convergence, name))
    for index, term in enumerate(draws.groups):
        name = arviz.term_name(index)
        axes = f"{name}_effect", f"{name}_level"
        own |= {f"{name}_mean": Variable(axes, term.mean), f"{name}_sd": Variable(axes, term.sd)}
    return own


def _pack_table(frame: pd.DataFrame, positions: Ints) -> tuple[list[Any], dict[str, Variable]]:
    arrays = {"position": positions, "index": stored_index(frame.index, positions)}
    described = []
    for place, (name, column) in enumerate(frame.items(), 1):
        about, arrays[f"column_{place}"] = pack_column(column)
        described.append({"name": name, **about})
    return described, {name: Variable(("row",), values) for name, values in arrays.items()}


def load(path: str | os.PathLike[str], *, simulator: Any = None) -> Fit:
    """Read a saved fit. No code in the file is run; a fit's simulator must be passed again."""
    import h5py

    source, shown = _as_path(path), repr(str(path))
    try:
        source.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot read {shown}: {error.strerror}.") from None
    if not h5py.is_hdf5(source):
        raise InputError(f"{shown} is not a saved fit, or its start is damaged.")
    try:
        with h5py.File(source, locking=False) as file:
            version = _version(file.attrs.get(_VERSION_ATTRIBUTE), shown)
            return _restore(
                lambda group, name: np.asarray(file[group][name][()]), simulator, version
            )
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
    if version > FORMAT:
        raise InputError(
            f"{shown} has format {version}, which is newer than the format {FORMAT} that this "
            "version reads. Upgrade poolwise."
        )
    return version


def _restore(read: _Reader, simulator: Any, version: int) -> Fit:
    header = json.loads(read(_OWN, "header").tobytes())
    frame, positions = None, np.zeros(0, np.intp)
    if header["columns"] is not None:
        columns = {
            about["name"]: unpack_column(about, read(_OWN, f"column_{place}"))
            for place, about in enumerate(header["columns"], 1)
        }
        frame, positions = pd.DataFrame(columns, read(_OWN, "index")), read(_OWN, "position")
    predictor, verdict = header["predictor"], header["verdict"]
    restore = PREDICTORS[predictor["kind"]]
    if version == 1 and predictor["kind"] == Regression.kind:
        restore = format_1.formula_predictor
    return Fit(
        draws=_restore_draws(read, header),
        verdict=Verdict(**verdict | {"problems": tuple(verdict["problems"])}),
        model=restore(predictor["content"], frame, positions, simulator),
        priors={
            name: Assigned(**own | {"prior": as_prior(own["prior"])})
            for name, own in header["priors"].items()
        },
        settings=Settings(**header["settings"]),
    )


def _restore_draws(read: _Reader, header: Mapping[str, Any]) -> Draws:
    values, stride = read(arviz.POSTERIOR, arviz.POPULATION), header["stride"]
    if values.shape[2:] != (len(header["parameters"]),):
        raise ValueError("the draws are not those of the header")
    groups = []
    for index, term in enumerate(header["groups"]):
        name, levels, effects = arviz.term_name(index), term["levels"], term["effects"]
        kept = read(arviz.effects_group(stride), name)
        if kept.shape != (*values[:, ::stride].shape[:2], len(effects), len(levels)):
            raise ValueError("the group effects are not those of the header")
        mean, sd = read(_OWN, f"{name}_mean"), read(_OWN, f"{name}_sd")
        groups.append(GroupDraws(term["factor"], tuple(levels), tuple(effects), kept, mean, sd))
    found = {name: read(_OWN, name) for name in _CONVERGENCE if header["diagnosed"]}
    return Draws(
        names=tuple(header["parameters"]),
        values=values,
        groups=tuple(groups),
        stride=stride,
        hidden=frozenset(header["hidden"]),
        convergence=Convergence(**found) if found else None,
    )
