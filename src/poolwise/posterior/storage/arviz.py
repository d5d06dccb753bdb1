"""A fit as ArviZ reads it, with variables and dimensions that are named after the model's terms."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from poolwise.model import names
from poolwise.model.draws import Draws
from poolwise.posterior.prediction.predictive import Predictive
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.posterior.prediction.residuals import conditional_log_likelihoods
from poolwise.posterior.record import FitRecord
from poolwise.posterior.storage.layout import POSTERIOR, SAMPLE, effects_group
from poolwise.posterior.storage.netcdf import Group, Variable, coordinate, storable
from poolwise.posterior.storage.saving import observed_columns, sample_coordinates
from poolwise.runtime.arrays import Floats

if TYPE_CHECKING:
    import xarray


def to_arviz(
    fit: FitRecord, replicated: Mapping[str, Predictive], scored: Mapping[str, Predictive]
) -> "xarray.DataTree":
    """A tree with arrays of its own: outcomes of `replicated`, and log-likelihoods of `scored`."""
    import xarray

    draws, model = fit.posterior, fit.model
    groups = _posterior(draws)
    taken = {*SAMPLE, "row"}
    free = {name: _free_name(name, taken) for name in fit.regressions or [model.response]}
    rows = coordinate("row", model.positions.copy())
    discrete = {name for name, own in replicated.items() if own.discrete}
    per_draw = {
        "posterior_predictive": {
            name: _typed(own.gather(own.outcome), name in discrete)
            for name, own in replicated.items()
        },
        "log_likelihood": _log_likelihoods(fit, scored),
    }
    for group, each in per_draw.items():
        for name, values in each.items():
            by_chain = values.reshape(len(draws.values), -1, values.shape[1])
            axes = sample_coordinates(draws, draws.paired_stride) | rows
            groups.setdefault(group, axes)[free[name]] = Variable((*SAMPLE, "row"), by_chain)
    if model.data is not None:
        groups["observed_data"] = rows | {
            free[name]: Variable(("row",), _typed(values, name in discrete))
            for name, values in observed_columns(fit).items()
        }

    def dataset(group: Group) -> xarray.Dataset:
        parts = {name: (own.dimensions, own.values) for name, own in group.items()}
        return xarray.Dataset(parts, attrs={"inference_library": "poolwise"})

    return xarray.DataTree.from_dict({name: dataset(group) for name, group in groups.items()})


def _log_likelihoods(fit: FitRecord, scored: Mapping[str, Predictive]) -> dict[str, Floats]:
    """A correlated response's is given the others', which is what leaving one value out needs."""
    correlated = {
        name: own
        for name, own in scored.items()
        if isinstance(own, RegressionPredictive) and fit.regression(name).correlated
    }
    found = conditional_log_likelihoods(fit.posterior, correlated) if correlated else {}
    return {
        x: found[x] if x in found else own.gather(own.log_likelihood) for x, own in scored.items()
    }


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
