"""Independent draws of every parameter of a model from its priors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from poolwise.model.covariance import sds_and_correlations
from poolwise.model.draws import Draws, GroupDraws
from poolwise.model.frames import Assigned, covariance_frame, linear_priors
from poolwise.model.horseshoe import horseshoes, with_horseshoes
from poolwise.model.latent import Latent
from poolwise.model.model import Model
from poolwise.model.parameters import Parameters, Role
from poolwise.model.priors import LKJ
from poolwise.posterior.population import fresh_effects
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing

_MOST_BATCHES = 200
_LEAST_BATCH = 1_000
_EXTREME = 1e100  # a vague prior's draws are kept where their squares are still numbers


@dataclass(frozen=True)
class _Source:
    """Where each parameter's values come from: a known number, or else its prior."""

    assigned: Mapping[str, Assigned]
    known: Mapping[str, float]
    count: int
    rng: np.random.Generator

    def draw(self, name: str, low: float = -np.inf, high: float = np.inf) -> Floats:
        if name in self.known:
            return np.full(self.count, self.known[name])
        own = self.assigned[name]
        try:
            with np.errstate(all="ignore"):
                values = own.prior.draw(self.rng, self.count, low, high)
        except InputError as error:
            raise InputError(f"The prior of {name!r} is {own.prior}. {error}") from None
        values = np.sqrt(values) if own.on_variance else values
        return values.clip(1 / _EXTREME if low == 0 else -_EXTREME, _EXTREME)


def prior_draws(
    model: Model,
    assigned: Mapping[str, Assigned],
    count: int,
    rng: np.random.Generator,
    *,
    known: Mapping[str, float] | None = None,
) -> Draws:
    """One chain of `count` draws, named as a fit's are, with fresh effects for every group.

    `known` holds some parameters at a value, as reported. It has all or none of a term's
    correlations.
    """
    model, source = with_horseshoes(model, assigned), _Source(assigned, known or {}, count, rng)
    found = _in_order(model, source)
    for place in (at for at, own in enumerate(model.latents) if not own.is_standard):
        found |= _covariance(model, place, source)
    for shares in model.simplexes:
        sizes = np.array([source.draw(name, 0) for name in shares])
        found |= dict(zip(shares, sizes / sizes.sum(axis=0), strict=True))
    if pairs := model.parameters.named(Role.RESIDUAL_CORRELATION):
        found |= _correlations(pairs, len(model.correlated), source)
    for row in (row for row in model.parameters if row.name not in found):
        found[row.name] = source.draw(row.name, row.low, row.high)
    values = np.stack([found[name] for name in model.parameters.names], axis=-1)[None]
    population = Draws(model.parameters, values)
    latents = (own for own in model.latents if not own.is_standard)
    return replace(population, groups=tuple(_effects(x, population, rng) for x in latents))


def _effects(latent: Latent, population: Draws, rng: np.random.Generator) -> GroupDraws:
    normals, count = None, len(latent.effects)
    if latent.structure is not None:
        row = latent.structure_parameter
        values = population.columns([row.name if row else latent.sd_names[0]]).repeat(count)
        normals = latent.structure.draw(rng, values.size, values).reshape(
            -1, count, len(latent.levels)
        )
    drawn = fresh_effects(latent.factor, latent.levels, latent.effects, population, rng, normals)
    return replace(
        drawn, is_plain=latent.is_plain, variance=latent.variance, process=latent.process
    )


def _fixed(model: Model, source: _Source) -> dict[str, Floats]:
    """Coefficients, the scales of their priors, and thresholds that may be out of order."""
    as_known = {x: replace(source.assigned[x], centred=False, default=False) for x in source.known}
    weights = linear_priors(model, {**source.assigned, **as_known})
    found: dict[str, Floats] = {}
    frame, values = np.eye(len(model.basis)), np.zeros((len(model.basis), source.count))
    for own in horseshoes(model, source.assigned):
        found |= {name: source.draw(name, 0) for name in own.scale_names}
        shape = len(own.names), source.count
        sds = own.sds(found, np.abs(source.rng.standard_cauchy(shape)))
        found |= dict(zip(own.names, sds * source.rng.standard_normal(shape), strict=True))
    for place, name in enumerate(model.coefficient_names):
        if name in weights:
            is_drawn = name in found and name not in source.known
            frame[place] = weights[name]
            values[place] = found[name] if is_drawn else source.draw(name)
    for predictor, span in zip(model.predictors, model.spans, strict=True):
        for smooth in predictor.smooths:
            found |= {name: source.draw(name, 0) for name in (smooth.sd_name, *smooth.widths)}
            for column, sd in zip(smooth.columns, smooth.sds(found), strict=True):
                values[span[column]] = sd * source.rng.standard_normal(source.count)
    beta = np.linalg.solve(frame, values)
    found |= dict(zip(model.coefficient_names, model.basis @ beta, strict=True))
    for response in model.responses:
        for name in model.parameters.named(Role.THRESHOLD, owner=response.name):
            intercept = model.basis[model.spans[response.predictor].start]
            found[name] = source.draw(name) - (weights[name] + intercept) @ beta
    return found | {name: source.draw(name) for name in source.known if name in found}


def _in_order(model: Model, source: _Source) -> dict[str, Floats]:
    """The prior of a response's thresholds is the product of their own, wherever they ascend."""
    sets = [model.parameters.named(Role.THRESHOLD, owner=own.name) for own in model.responses]
    cuts = model.parameters.named(Role.THRESHOLD)
    alike = all(len({source.assigned[name] for name in own}) <= 1 for own in sets)
    if alike and not source.known.keys() & set(cuts):
        found = _fixed(model, source)
        for own in sets:
            found |= dict(zip(own, np.sort([found[name] for name in own], axis=0), strict=True))
        return found
    larger, kept, total = replace(source, count=max(source.count, _LEAST_BATCH)), [], 0
    for _ in range(_MOST_BATCHES):
        batch, ordered = _fixed(model, larger), np.ones(larger.count, np.bool_)
        for lower, upper in (pair for own in sets for pair in pairwise(own)):
            ordered &= batch[lower] < batch[upper]
        kept.append(np.array(list(batch.values()))[:, ordered])
        if (total := total + int(ordered.sum())) >= source.count:
            return dict(zip(batch, np.hstack(kept)[:, : source.count], strict=True))
    raise InputError(
        f"{listing(cuts)} must ascend, and as given they almost never do. "
        "Give them ascending values, priors with ascending locations, or one prior for all."
    )


def _correlations(names: list[str], size: int, source: _Source) -> dict[str, Floats]:
    prior = source.assigned[names[0]].prior
    if names[0] in source.known or not isinstance(prior, LKJ):
        return {name: source.draw(name) for name in names}
    roots = prior.draw_factors(source.rng, source.count, size)
    return dict(zip(names, sds_and_correlations(roots @ roots.mT)[size:], strict=True))


def _covariance(model: Model, place: int, source: _Source) -> dict[str, Floats]:
    latent = model.latents[place]
    found = {name: source.draw(name, 0) for name in latent.sd_names}
    if not latent.cor_names:
        return found
    found |= _correlations(latent.cor_names, len(latent.effects), source)
    if not source.assigned[latent.cor_names[0]].centred or source.known.keys() & found.keys():
        return found
    drawn = Draws(Parameters(latent.parameters), np.array(list(found.values())).T[None])
    frame = latent.basis @ np.linalg.inv(covariance_frame(model, place, source.assigned))
    matrices = frame @ drawn.covariance(latent.factor, latent.effects) @ frame.T
    return dict(zip(found, sds_and_correlations(matrices), strict=True))
