"""Which prior each parameter gets: the user's by name, the user's by class, or the default."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from poolwise.model.defaults import default_priors
from poolwise.model.frames import Assigned, Priors, default_frames
from poolwise.model.horseshoe import scale_priors, with_horseshoes
from poolwise.model.latent import Latent
from poolwise.model.model import Model
from poolwise.model.names import HORSESHOE_SCALES, respelt, shrinkage
from poolwise.model.parameters import Parameter, Role
from poolwise.model.predictor import Design
from poolwise.model.priors import (
    LKJ,
    Constant,
    Dirichlet,
    Horseshoe,
    Normal,
    Prior,
    StudentT,
    as_prior,
)
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, fraction, listing, suggestion

_VARIANCE = "^2"
_CLASSES = {
    Role.COEFFICIENT: "coef",
    Role.SD: "sd",
    Role.SMOOTHNESS: "sd",
    Role.CORRELATION: "cor",
    Role.RESIDUAL_CORRELATION: "cor",
    Role.THRESHOLD: "threshold",
    Role.SIGMA: "sigma",
}
_SPREADS = Role.SD, Role.SMOOTHNESS, Role.SIGMA
_CORRELATIONS = Role.CORRELATION, Role.RESIDUAL_CORRELATION


def assign_priors(model: Model, given: Mapping[str, object] | None = None) -> dict[str, Assigned]:
    """A prior for every reported population-level parameter, by name, in the order of a summary."""
    assigned = default_priors(model) if given is None else _with_given(model, given)
    for predictor in model.predictors:
        for places in predictor.fixed.shared_priors:
            _settle_joint_prior(predictor.fixed, places, assigned)
    for latent, frame in zip(model.latents, default_frames(model), strict=True):
        _keep_one_frame(latent, frame, assigned)
    return assigned


def shrunk_predictors(given: object) -> list[str]:
    """The linear predictors whose whole class 'coef' has a horseshoe; "" for the means."""
    priors = given.items() if isinstance(given, Mapping) else ()
    keys = (str(key) for key, prior in priors if isinstance(as_prior(prior), Horseshoe))
    split = (respelt(key.replace(" ", "")).rpartition("~") for key in keys)
    return sorted({owner for owner, _, kind in split if kind == _CLASSES[Role.COEFFICIENT]})


def with_quantile(
    model: Model, given: Mapping[str, object] | None, quantile: float | None
) -> Mapping[str, object] | None:
    """The user's priors, with the constant that the option `quantile` stands for."""
    if quantile is None or not isinstance(given, Mapping | None):
        return given
    if not any("quantile" in response.arguments for response in model.responses):
        raise InputError("quantile goes with family='asymmetric_laplace'. Name that family too.")
    return {**(given or {}), "quantile": Constant(fraction("quantile", quantile))}


def _with_given(model: Model, given: Mapping[str, object]) -> dict[str, Assigned]:
    keys = _keys(model)
    scales = [shrinkage(kind, own.name) for own in model.predictors for kind in HORSESHOE_SCALES]
    valid = list(dict.fromkeys(key for own in keys.values() for key in own))
    priors = _read(given, valid, scales)
    for latent in model.latents:
        _share_correlation_prior(latent.cor_names, priors)
    _share_correlation_prior(model.parameters.named(Role.RESIDUAL_CORRELATION), priors)
    chosen = dict(_chosen(model, keys, priors))
    assigned = default_priors(model, chosen) | chosen
    model = with_horseshoes(model, assigned)
    assigned |= scale_priors(model, assigned)
    for name in (name for name in scales if name in priors and name not in assigned):
        raise InputError(f"There is a prior for {name!r}, but no horseshoe on those coefficients.")
    assigned |= _chosen(model, {name: [name] for name in scales}, priors)
    return {name: assigned[name] for name in model.parameters.shown}


def _chosen(
    model: Model, keys: Mapping[str, list[str]], priors: Mapping[str, Prior]
) -> Iterator[tuple[str, Assigned]]:
    for name, own in keys.items():
        if key := next((key for key in own if key in priors), None):
            _check_suits(model.parameters[name], priors[key])
            on_variance = key.endswith(_VARIANCE) and key != name
            prior = priors[key]
            if on_variance and isinstance(prior, Constant):
                prior, on_variance = Constant(math.sqrt(prior.value)), False
            yield name, Assigned(prior, default=False, on_variance=on_variance)


def _keys(model: Model) -> dict[str, list[str]]:
    """Those that reach each parameter, strongest first: name, formula's class, class."""
    formulas = {
        x: model.parameters[x].owner
        for x in model.parameters.named(Role.COEFFICIENT, Role.SMOOTHNESS)
    }
    for place, latent in enumerate(model.latents):
        formulas |= {
            latent.sd_names[x.effect]: model.predictors[k].name for k, x in model.loadings(place)
        }
    means = {
        model.predictors[k].name
        for response in model.responses
        for k in response.mean_predictors
        if not response.is_imputed
    }
    found = {}
    for name in model.parameters.shown:
        row, keys = model.parameters[name], [name]
        if kind := _CLASSES.get(row.role):
            keys += [f"{formulas[name]}~{kind}"] if formulas.get(name) else []
            keys += [kind] if name not in formulas or formulas[name] in means else []
        elif row.role in (Role.FAMILY, Role.SHARE):
            keys.append(row.of[0])
        suffixes = ("", _VARIANCE) if row.role in _SPREADS else ("",)
        found[name] = [key + suffix for key in dict.fromkeys(keys) for suffix in suffixes]
    return found


def _read(given: Mapping[str, object], valid: list[str], unlisted: list[str]) -> dict[str, Prior]:
    if not isinstance(given, Mapping):
        raise InputError("priors maps names to priors, such as {'coef': 'normal(0, 1)'}.")
    unspaced = {key.replace(" ", ""): key for key in (*valid, *unlisted)}
    priors: dict[str, Prior] = {}
    for written, prior in given.items():
        key = written if written in valid else unspaced.get(str(written).replace(" ", ""))
        key = key or unspaced.get(respelt(str(written).replace(" ", "")))
        if key is None:
            advice = suggestion(written, valid)
            raise InputError(f"There is a prior for {written!r}, but no such parameter. {advice}")
        if key in priors or {key + _VARIANCE, key.removesuffix(_VARIANCE)} & priors.keys():
            raise InputError(f"There are two priors for {key.removesuffix(_VARIANCE)!r}. Keep one.")
        priors[key] = as_prior(prior)
    return priors


def _share_correlation_prior(members: list[str], priors: dict[str, Prior]) -> None:
    """An LKJ prior covers a whole matrix, so naming one correlation names the others."""
    named = [name for name in members if name in priors]
    if len({priors[name] for name in named}) > 1:
        raise InputError(f"{listing(named)} are in one matrix, so they take one prior.")
    if named:
        priors.update(dict.fromkeys(members, priors[named[0]]))


def _check_suits(row: Parameter, prior: Prior) -> None:
    if isinstance(prior, Dirichlet) != (row.role == Role.SHARE):
        rule = "The shares of mo() take dirichlet(alpha), and nothing else does."
        raise InputError(f"{prior} cannot be the prior of {row.name!r}. {rule}")
    if isinstance(prior, Constant):
        if not row.low < prior.value < row.high:
            raise InputError(
                f"{row.name!r} lies between {row.low:g} and {row.high:g}, so it cannot be {prior}."
            )
        return
    if isinstance(prior, Horseshoe):
        if row.role != Role.COEFFICIENT:
            raise InputError(f"{prior} cannot be the prior of {row.name!r}. Put it on 'coef'.")
        return
    if isinstance(prior, LKJ) != (row.role in _CORRELATIONS):
        rule = "Correlations take lkj(eta), and nothing else does."
        raise InputError(f"{prior} cannot be the prior of {row.name!r}. {rule}")
    if row.role not in _CORRELATIONS:
        density = prior.density()
        if max(density.low, row.low) >= min(density.high, row.high):
            raise InputError(f"{prior} rules out every value that {row.name!r} can take.")


def _widening(basis: Floats, spreads: Floats) -> list[float]:
    """How much wider the defaults of reported coefficients must be than those of centred ones."""
    return list((np.linalg.norm(basis / spreads, axis=1) * spreads).tolist())


def _settle_joint_prior(design: Design, places: range, assigned: dict[str, Assigned]) -> None:
    """A prior on one contrast must not drag the others along, so it ends their joint default."""
    if all(assigned[design.names[place]].default for place in places):
        assigned |= _with_joint_sds(design, places, assigned)
        return
    factors = _widening(design.basis, design.spreads)
    for place in places:
        own = assigned[design.names[place]]
        if own.default and isinstance(own.prior, Normal):
            assigned[design.names[place]] = Assigned(Normal(0, own.prior.sd * factors[place]))


def _with_joint_sds(design: Design, places: range, assigned: Priors) -> dict[str, Assigned]:
    members = {name: assigned[name] for name in design.names[places.start : places.stop]}
    sds = [own.prior.sd for own in members.values() if isinstance(own.prior, Normal)]
    implied = np.linalg.norm(design.basis[np.ix_(places, places)] * sds, axis=1).tolist()
    return {
        name: replace(members[name], joint_sd=sd) for name, sd in zip(members, implied, strict=True)
    }


def restate_joint(model: Model, assigned: Priors) -> dict[str, Assigned]:
    """What each joint default implies, after some of its parts have changed."""
    restated = dict(assigned)
    for design in (predictor.fixed for predictor in model.predictors):
        for places in design.shared_priors:
            if assigned[design.names[places.start]].joint_sd is not None:
                restated |= _with_joint_sds(design, places, assigned)
    return restated


def _keep_one_frame(latent: Latent, frame: Floats, assigned: dict[str, Assigned]) -> None:
    """A covariance matrix has one prior, so it is centred only if the user's parts allow that."""
    moved = (frame != latent.basis).any(axis=1)
    members = [
        *np.array(latent.sd_names, object)[moved],
        *(latent.cor_names if moved.any() else ()),
    ]
    if all(assigned[name].default for name in members):
        return
    # An uncentred intercept also varies by what the slopes carry out to the origin.
    factors = dict(zip(latent.sd_names, _widening(latent.basis, latent.spreads), strict=True))
    for name in (name for name in members if assigned[name].default):
        prior = assigned[name].prior
        if isinstance(prior, StudentT):
            prior = StudentT(prior.df, 0, prior.scale * factors[name])
        assigned[name] = Assigned(prior)
