"""The quantity that each prior applies to: as reported, centred, or squared."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from poolwise.model.covariance import in_frame
from poolwise.model.draws import Draws
from poolwise.model.latent import Latent
from poolwise.model.model import Model
from poolwise.model.parameters import Role
from poolwise.model.priors import LKJ, Constant, Horseshoe, Normal, Prior
from poolwise.runtime.arrays import Floats


@dataclass(frozen=True)
class Assigned:
    """A parameter's prior, and exactly what it applies to."""

    prior: Prior
    default: bool = True
    on_variance: bool = False  # it is the prior of the parameter's square
    centred: bool = False  # it applies with the design's columns centred, not as reported
    # Where coefficients share one default, this one's sd under it. `prior` is then that of its
    # centred coefficient.
    joint_sd: float | None = None
    widened: bool = False  # a default that gave way to the data

    @property
    def stated(self) -> str:
        """The prior as a reader is told it."""
        prior = self.prior if self.joint_sd is None else Normal(0, self.joint_sd)
        return format(prior, "z.3g" if self.default else "") + (
            " on the variance" if self.on_variance else ""
        )


Priors = Mapping[str, Assigned]


def linear_priors(model: Model, priors: Priors) -> dict[str, Floats]:
    """The weights on centred beta of each coefficient's or threshold's quantity.

    A threshold's adds its own value, as that is with the hidden intercept still in eta.
    """
    unit = np.eye(len(model.basis))

    def row(name: str, place: int) -> Floats:
        return np.asarray((unit if priors[name].centred else model.basis)[place])

    found = {x: row(x, place) for place, x in enumerate(model.coefficient_names) if x in priors}
    for response in model.responses:
        for name in model.parameters.named(Role.THRESHOLD, owner=response.name):
            found[name] = -row(name, model.spans[response.predictor].start)
    for members in across_categories(model, priors):
        mixed = _evenly(len(members)) @ [found[name] for name in members]
        found |= dict(zip(members, mixed, strict=True))
    return found


def across_categories(model: Model, priors: Priors) -> Iterator[tuple[str, ...]]:
    """One column's coefficients in all of a response's categories, if they share a default."""
    for response in (own for own in model.responses if len(own.mean_predictors) > 1):
        designs = (model.predictors[k].fixed.names for k in response.mean_predictors)
        for members in zip(*designs, strict=True):
            if all(name in priors and priors[name].default for name in members):
                yield members


def _evenly(count: int) -> Floats:
    """Whitens so many contrasts with a baseline, if any two categories differ by an sd of 1."""
    return np.asarray(math.sqrt(2) * (np.eye(count) - (1 - 1 / math.sqrt(count + 1)) / count))


def default_frames(model: Model) -> list[Floats]:
    """For each latent: its default priors are on this @ its centred effects."""
    frames = [np.eye(len(latent.effects)) for latent in model.latents]
    for response in (own for own in model.responses if len(own.mean_predictors) > 1):
        for place in (at for at, latent in enumerate(model.latents) if latent.correlated):
            own = (model.predictors[k].loadings for k in response.mean_predictors)
            effects = [[x.effect for x in loadings if x.latent == place] for loadings in own]
            for same in zip(*effects, strict=True):
                frames[place][np.ix_(same, same)] = _evenly(len(same))
    return frames


def covariance_frame(model: Model, place: int, priors: Priors) -> Floats:
    """The priors of a latent's sds and correlations are those of this @ its centred effects."""
    latent = model.latents[place]
    is_centred = any(priors[row.name].centred for row in latent.parameters)
    return default_frames(model)[place] if is_centred else latent.basis


def prior_quantities(model: Model, priors: Priors, draws: Draws) -> dict[str, Floats]:
    """The draws of each whose prior is its own: no constant, correlation or shrunk coefficient."""
    values = dict(zip(priors, draws.rows(priors), strict=True))
    if centred := {x: own for x, own in linear_priors(model, priors).items() if priors[x].centred}:
        reported = {x: at for at, x in enumerate(model.coefficient_names) if x in draws.names}
        weights = np.linalg.solve(model.basis.T, np.array(list(centred.values())).T)
        combined = weights[list(reported.values())].T @ draws.rows(reported)
        for name, own in zip(centred, combined, strict=True):
            values[name] = own if name in reported else own + values[name]
    for place, latent in _correlated(model):
        variances = _covariance(model, place, priors, draws).diagonal(axis1=1, axis2=2)
        values |= dict(zip(latent.sd_names, np.sqrt(variances.clip(0)).T, strict=True))
    return {
        name: values[name] ** 2 if own.on_variance else values[name]
        for name, own in priors.items()
        if not isinstance(own.prior, LKJ | Constant | Horseshoe)
    }


def log_prior(model: Model, priors: Priors, draws: Draws) -> Floats:
    """For each draw, up to a constant."""
    total = np.zeros(draws.values[..., 0].size)
    for name, values in prior_quantities(model, priors, draws).items():
        total += priors[name].prior.log_density(values)
    for place, latent in _correlated(model):
        prior = priors[latent.cor_names[0]].prior
        if isinstance(prior, LKJ) and prior.eta != 1:
            matrices = _covariance(model, place, priors, draws)
            sds = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
            correlations = matrices / (sds[:, :, None] * sds[:, None, :])
            total += (prior.eta - 1) * np.linalg.slogdet(correlations).logabsdet
    if pairs := model.parameters.named(Role.RESIDUAL_CORRELATION):
        prior, matrices = priors[pairs[0]].prior, draws.residual_correlations()
        total += (
            (prior.eta - 1) * np.linalg.slogdet(matrices).logabsdet if isinstance(prior, LKJ) else 0
        )
    return total


def _correlated(model: Model) -> list[tuple[int, Latent]]:
    return [(place, latent) for place, latent in enumerate(model.latents) if latent.cor_names]


def _covariance(model: Model, place: int, priors: Priors, draws: Draws) -> Floats:
    latent = model.latents[place]
    frame = covariance_frame(model, place, priors) @ np.linalg.inv(latent.basis)
    return in_frame(frame, draws.covariance(latent.factor, latent.effects)) / latent.variance
