"""Group effects are sampled at the origin that their priors speak of, if that is near the data.

A prior on the sd of an uncentred intercept allows that sd to be near zero. Among the sds and
correlations of centred effects this is one narrow corner, which chains would visit too seldom.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

import numpy as np

from poolwise.model.frames import Priors, covariance_frame
from poolwise.model.latent import Latent
from poolwise.model.model import Model
from poolwise.model.predictor import LinearPredictor, Loading
from poolwise.runtime.arrays import Floats

_NEAR = 2.5  # spreads of a column. Further out, uncentred effects are too nearly collinear


def at_priors_origins(model: Model, priors: Priors) -> Model:
    """The same model, with some latents' columns no longer centred."""
    bases = {
        place: own.basis
        for place, own in enumerate(model.latents)
        if own.cor_names and _is_near(own) and covariance_frame(model, place, priors) is own.basis
    }
    if not bases:
        return model
    latents = (
        replace(own, basis=np.eye(len(own.basis))) if place in bases else own
        for place, own in enumerate(model.latents)
    )
    return replace(
        model,
        latents=tuple(latents),
        predictors=tuple(_uncentred(own, bases) for own in model.predictors),
        slopes=tuple((host, _uncentred(own, bases)) for host, own in model.slopes),
    )


def _is_near(latent: Latent) -> bool:
    shifts = np.triu(latent.basis, 1) * latent.spreads[:, None] / latent.spreads
    return bool(0 < np.abs(shifts).max() < _NEAR)


def _uncentred(predictor: LinearPredictor, bases: Mapping[int, Floats]) -> LinearPredictor:
    loadings: list[Loading] = []
    for (place, _), run in groupby(predictor.loadings, lambda own: (own.latent, id(own.codes))):
        members = list(run)
        if place in bases:
            effects = [own.effect for own in members]
            values = np.linalg.inv(bases[place])[effects].T @ [own.values for own in members]
            moved = sorted({*effects, *np.flatnonzero(values.any(axis=1)).tolist()})
            members = [Loading(place, at, members[0].codes, values[at]) for at in moved]
        loadings += members
    return replace(predictor, loadings=tuple(loadings))
