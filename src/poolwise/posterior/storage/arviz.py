"""Draws in ArviZ's layout, which saved files share."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from poolwise.model.draws import Draws
from poolwise.posterior.fitted_model import FittedModel
from poolwise.posterior.prediction.predictive import Predictive
from poolwise.posterior.storage.netcdf import Tree, Variable, as_xarray, coordinate, storable
from poolwise.runtime.arrays import Floats

if TYPE_CHECKING:
    import xarray

POSTERIOR, POPULATION = "posterior", "population"
_SAMPLE = ("chain", "draw")


def effects_group(stride: int) -> str:
    """Where group effects go. Thinned ones cannot share the posterior's `draw` dimension."""
    return POSTERIOR if stride == 1 else "posterior_thinned"


def term_name(index: int) -> str:
    """The variable that holds a group term's deviations."""
    return f"group_{index + 1}"


def _sample(draws: Draws, stride: int) -> dict[str, Variable]:
    chains, size, _ = draws.values.shape
    return coordinate("chain", np.arange(chains)) | coordinate("draw", np.arange(0, size, stride))


def _rows(model: FittedModel) -> dict[str, Variable]:
    return coordinate("row", model.positions.astype(np.int64))


def arviz_tree(draws: Draws, model: FittedModel, *, observed: bool) -> Tree:
    """The posterior, and the observed response if that is wanted."""
    tree = {POSTERIOR: _sample(draws, 1) | coordinate("parameter", draws.names)}
    tree[POSTERIOR][POPULATION] = Variable((*_SAMPLE, "parameter"), draws.values)
    for index, term in enumerate(draws.groups):
        name = term_name(index)
        axes = coordinate(f"{name}_effect", term.effects) | coordinate(f"{name}_level", term.levels)
        values = Variable((*_SAMPLE, *axes), term.values, {"factor": storable(term.factor)})
        group = tree.setdefault(effects_group(draws.stride), _sample(draws, draws.stride))
        group |= {**axes, name: values}
    if observed:
        tree["observed_data"] = _rows(model) | {"y": Variable(("row",), model.observed())}
    return tree


def to_arviz(draws: Draws, model: FittedModel, scored: Predictive | None) -> "xarray.DataTree":
    """A tree with arrays of its own, and the log-likelihood of the `scored` rows."""
    tree = {
        name: {key: replace(held, values=held.values.copy()) for key, held in group.items()}
        for name, group in arviz_tree(draws, model, observed=model.data is not None).items()
    }
    if scored is not None:
        values = _log_likelihood(scored).reshape(len(draws.values), -1, scored.positions.size)
        tree["log_likelihood"] = _sample(draws, draws.stride if draws.groups else 1)
        tree["log_likelihood"] |= _rows(model) | {"y": Variable((*_SAMPLE, "row"), values)}
    return as_xarray(tree)


def _log_likelihood(scored: Predictive) -> Floats:
    values = np.empty((scored.draw_count, scored.positions.size))

    def fill(span: slice) -> None:
        values[:, span] = scored.log_likelihood(span)

    scored.map(fill, "Scoring")
    return values
