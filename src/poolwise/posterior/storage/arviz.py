"""A fit as ArviZ reads it, with variables and dimensions that are named after the model's terms."""

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from poolwise.model import names
from poolwise.model.draws import Draws
from poolwise.posterior.prediction.predictive import Predictive
from poolwise.posterior.record import FitRecord
from poolwise.posterior.storage.layout import POSTERIOR, SAMPLE, effects_group
from poolwise.posterior.storage.netcdf import Group, Variable, coordinate, storable
from poolwise.posterior.storage.saving import sample_coordinates
from poolwise.runtime.arrays import Floats

if TYPE_CHECKING:
    import xarray


def to_arviz(
    fit: FitRecord, replicated: Predictive | None, scored: Predictive | None
) -> "xarray.DataTree":
    """A tree with arrays of its own: outcomes of `replicated`, and log-likelihoods of `scored`."""
    import xarray

    draws, model = fit.posterior, fit.model
    groups = _posterior(draws)
    response = _free_name(model.response, {*SAMPLE, "row"})
    rows = coordinate("row", model.positions.copy())
    per_draw, discrete = {}, replicated is not None and replicated.discrete
    if replicated is not None:
        per_draw["posterior_predictive"] = _typed(replicated.gather(replicated.outcome), discrete)
    if scored is not None:
        per_draw["log_likelihood"] = scored.gather(scored.log_likelihood)
    for name, values in per_draw.items():
        by_chain = values.reshape(len(draws.values), -1, values.shape[1])
        groups[name] = sample_coordinates(draws, draws.stride if draws.groups else 1) | rows
        groups[name][response] = Variable((*SAMPLE, "row"), by_chain)
    if model.data is not None:
        observed = _typed(model.observed().copy(), discrete)
        groups["observed_data"] = rows | {response: Variable(("row",), observed)}

    def dataset(group: Group) -> xarray.Dataset:
        parts = {name: (own.dimensions, own.values) for name, own in group.items()}
        return xarray.Dataset(parts, attrs={"inference_library": "poolwise"})

    return xarray.DataTree.from_dict({name: dataset(group) for name, group in groups.items()})


def _free_name(text: str, taken: set[str]) -> str:
    """Take a name that a tree and a NetCDF file can hold, and that nothing else has."""
    name = storable(text).replace("/", "÷")
    while name in taken or name in ("", "."):
        name += "_"
    taken.add(name)
    return name


def _posterior(draws: Draws) -> dict[str, Group]:
    """A variable for each parameter, and for each effect one along its grouping factor."""
    groups, taken = {POSTERIOR: sample_coordinates(draws, 1)}, set(SAMPLE)
    for place, name in enumerate(draws.names):
        values = draws.values[..., place].copy()
        groups[POSTERIOR][_free_name(name, taken)] = Variable(SAMPLE, values)
    dimension_of = cache(lambda factor, levels: _free_name(factor, taken))
    for term in draws.groups:
        group = groups.setdefault(effects_group(draws.stride), {})
        dimension = dimension_of(term.factor, term.levels)
        group |= sample_coordinates(draws, draws.stride) | coordinate(dimension, term.levels)
        for place, effect in enumerate(term.effects):
            name = _free_name(names.varying(effect, term.factor), taken)
            group[name] = Variable((*SAMPLE, dimension), term.values[:, :, place].copy())
    return groups


def _typed(values: Floats, discrete: bool) -> NDArray[Any]:
    """Counts as integers, if they fit, since ArviZ tells them by their type."""
    return values.astype(np.int64) if discrete and (np.abs(values) < 2**63).all() else values
