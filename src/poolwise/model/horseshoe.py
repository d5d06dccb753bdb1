"""The regularised horseshoe (Piironen and Vehtari 2017), as part of a model.

Given its local scale l, a coefficient is normal with precision 1 / (global l)^2 + 1 / slab^2. Each
formula has its own global scale and slab, which are parameters. The local scales are not reported.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from poolwise.model.defaults import Scale, scales
from poolwise.model.frames import Assigned, Priors
from poolwise.model.model import Model
from poolwise.model.parameters import Role
from poolwise.model.predictor import LinearPredictor
from poolwise.model.priors import Cauchy, Horseshoe, InvGamma
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing

_SLAB_DF = 4
_SLAB_UNITS = 2.0
_NOISE_ON_LINK = 2.0  # the sd of one row's information about a logit, at even odds


class Shrunk(NamedTuple):
    """The coefficients that share one horseshoe."""

    prior: Horseshoe
    names: list[str]
    columns: list[int]  # of beta
    scale_names: list[str]  # the global scale's and the slab's
    spreads: Floats  # the prior is on the coefficients times these
    usual: tuple[float, float]  # the default global and slab scales, in those units

    def sds(self, values: Mapping[str, Floats], local_scales: Floats) -> Floats:
        """Those of the coefficients (column, draw), from draws of all their scales."""
        overall, slab = (values[name] for name in self.scale_names)
        with np.errstate(divide="ignore"):
            roots = np.hypot(1 / (overall * local_scales), 1 / slab)
        return np.asarray(1 / (roots * self.spreads[:, None]))


def with_horseshoes(model: Model, priors: Priors) -> Model:
    """The model, with the scales of any horseshoes among its parameters."""
    members = {name for name, own in priors.items() if isinstance(own.prior, Horseshoe)}
    if not members:
        return model
    predictors = (
        replace(own, shrunk=tuple(at for at, x in enumerate(own.fixed.names) if x in members))
        for own in model.predictors
    )
    return replace(model, predictors=tuple(predictors))


def horseshoes(model: Model, priors: Priors) -> Iterator[Shrunk]:
    """Those of a model `with_horseshoes`."""
    for place, predictor in enumerate(model.predictors):
        if not (names := [predictor.fixed.names[column] for column in predictor.shrunk]):
            continue
        prior, *others = dict.fromkeys(priors[name].prior for name in names)
        assert isinstance(prior, Horseshoe)
        if others:
            raise InputError(
                f"{listing(names)} are in one formula, so they share one horseshoe. "
                f"Choose between {prior} and {others[0]}."
            )
        rows = next(x.rows for x in model.responses if place in x.inputs)
        weights = rows.weights * rows.trials
        spreads, unit = _column_sds(predictor, weights), 1.0
        if prior != Horseshoe():  # the user's numbers are in the coefficients' own units
            spreads, unit = np.ones(len(names)), math.exp(-np.log(spreads).mean())
        overall, slab = _usual_scales(
            len(names), float(weights.sum()), scales(model, priors)[place]
        )
        columns = [model.spans[place][column] for column in predictor.shrunk]
        scale_names = [row.name for row in predictor.shrinkage()]
        yield Shrunk(prior, names, columns, scale_names, spreads, (unit * overall, unit * slab))


def _column_sds(predictor: LinearPredictor, weights: Floats) -> Floats:
    """Of the shrunk columns as written. One that never varies has its size instead, or 1."""
    design = predictor.fixed
    written = np.linalg.solve(design.basis.T, design.columns)[list(predictor.shrunk)]
    means = np.average(written, axis=1, weights=weights)
    sds = np.sqrt(np.average((written - means[:, None]) ** 2, axis=1, weights=weights))
    sizes = np.abs(written).max(axis=1)
    return np.asarray(np.where(sds > 1e-12 * sizes, sds, sizes + (sizes == 0)))


def _usual_scales(count: int, rows: float, scale: Scale) -> tuple[float, float]:
    """For standardised columns, of which about the square root are expected to matter."""
    expected = min(math.sqrt(count), count / 2)
    noise = scale.unit if scale.is_measured else _NOISE_ON_LINK
    return expected / (count - expected) * noise / math.sqrt(max(rows, 1)), _SLAB_UNITS * scale.unit


def scale_priors(model: Model, priors: Priors) -> Iterator[tuple[str, Assigned]]:
    """Half-Cauchy for each global scale. Each slab makes a large coefficient a Student-t."""
    for own in horseshoes(model, priors):
        overall, slab = own.prior.global_scale, own.prior.slab_scale
        yield own.scale_names[0], Assigned(Cauchy(0, overall or own.usual[0]), overall is None)
        variance = InvGamma(_SLAB_DF / 2, _SLAB_DF / 2 * (slab or own.usual[1]) ** 2)
        yield own.scale_names[1], Assigned(variance, slab is None, on_variance=True)


def unmixed(model: Model, priors: Priors) -> Model:
    """The same model, in which each shrunk coefficient is one entry of beta, and not a mixture.

    So are its neighbours whose priors apply as reported. The other entries keep their meaning.
    """
    slopes = set(model.parameters.named(Role.COEFFICIENT))
    for place, design in [(at, own.fixed) for at, own in enumerate(model.predictors) if own.shrunk]:
        as_reported = np.array([x in slopes and not priors[x].centred for x in design.names])
        unit = np.eye(len(design.names))
        inverse = np.linalg.inv(np.where(as_reported[:, None], design.basis, unit))
        basis = np.where(as_reported[:, None], unit, design.basis @ inverse)
        model = model.rebased(place, inverse, basis)
    return model
