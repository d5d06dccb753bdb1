"""The default priors, scaled to the data."""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from poolwise.model.expressions.graph import PREDICTOR, leaves
from poolwise.model.expressions.shaping import Shaping
from poolwise.model.frames import Assigned, Priors, across_categories, default_frames
from poolwise.model.links import IDENTITY
from poolwise.model.model import Model
from poolwise.model.observations import LEFT, RIGHT, Observations
from poolwise.model.parameters import Role
from poolwise.model.pooled.curves import has_curve, pooled_levels
from poolwise.model.pooled.levels import WIDTH, Levels
from poolwise.model.predictor import Design
from poolwise.model.priors import LKJ, Constant, Flat, LogNormal, Normal, StudentT
from poolwise.model.response import Response
from poolwise.model.structures.time import AUTOREGRESSION
from poolwise.runtime.arrays import Floats

_LEAST_LEFT = 0.1


class Scale(NamedTuple):
    """A typical value of a linear predictor less its offset, and a typical change in it."""

    centre: float
    unit: float = 1.0
    is_measured: bool = False  # in the response's own units, which bound an effect's size
    noise: float = 1.0  # a typical residual, in the units of a sigma

    @property
    def spread(self) -> float:
        """The scale of an sd's prior."""
        return self.unit if self.is_measured else WIDTH

    @property
    def width(self) -> float:
        """The sd of an intercept's prior."""
        return WIDTH * (self.unit if self.is_measured else 2)


def scales(model: Model, priors: Priors | None = None) -> list[Scale]:
    """One for each linear predictor. Those of a curve's parameters depend on the user's priors."""
    found = {}
    for response in model.responses:
        mean = found[response.predictor] = _scale_of_mean(model, response)
        for own in response.parameters:
            if (place := response.arguments[own.name].predictor) is not None:
                start = mean.noise if own.is_measured else own.start
                typical = own.link.forward(np.array(start)) - model.predictors[place].offset.mean()
                found[place] = Scale(float(typical))
        if response.shaping and response.shaping.is_curve:
            found |= _scales_of_curve(
                response.shaping, pooled_levels(model, response, priors or {}), found
            )
    return [found.get(place, Scale(0.0)) for place in range(len(model.predictors))]


def _scales_of_curve(
    shaping: Shaping, levels: Levels, others: dict[int, Scale]
) -> dict[int, Scale]:
    """A parameter's unit is a factor of e, or else what moves its curve by that curve's unit."""
    found = {}
    for part, result in reversed(list(shaping.results.items())):
        if (whole := others.get(shaping.places[part])) is None:
            continue
        for name in shaping.links.keys() & leaves([result], PREDICTOR):
            centre, size = levels.values.get(name, 0.0), levels.sensitivities.get(name)
            scale = Scale(
                centre, whole.unit / size if size else abs(centre) or 1, whole.is_measured
            )
            if shaping.links[name] != IDENTITY or name in levels.units:
                scale = Scale(centre, levels.units.get(name, 1.0), is_measured=True)
            found[shaping.places[name]] = scale
        if part in levels.values:
            found[shaping.places[part]] = whole._replace(centre=levels.values[part])
    return found


def _scale_of_mean(model: Model, response: Response) -> Scale:
    rows, family, predictor = response.rows, response.family, model.predictors[response.predictor]
    if (weights := family.weights_on_eta(rows)).any():
        rows = rows._replace(weights=weights)
    counts = rows.weights * rows.trials
    # All trials as one row are the same however they were tallied.
    pooled = Observations.of([rows.weights @ rows.y], trials=counts.sum())
    start = family.start(pooled if family.counts_trials else rows) - predictor.offset
    centre = float(np.average(start, weights=counts if counts.any() else None))
    is_levelled = bool(predictor.fixed.levelling) or has_curve(response)
    if family.is_location:
        unit = _spread(start, rows.se, rows, is_levelled)
        if any(own.given for own in family.parameters):  # `start` rests on a guess at that one
            unit = max(unit, 1.0)
        return Scale(centre, unit, True, unit)
    noise = _spread(rows.y, rows.se, rows, is_levelled) if family.has_sigma else 1.0
    if not family.link.has_units:
        return Scale(centre, noise=noise)
    if family.counts_trials:  # the sd of a single trial
        chance = float(family.start(pooled)[0])
        return Scale(centre, math.sqrt(chance * (1 - chance)), True)
    return Scale(centre, _spread(start, 0.0, rows, is_levelled), True, noise)


def _spread(values: Floats, se: Floats | float, rows: Observations, is_levelled: bool) -> float:
    centre = float(np.average(values, weights=rows.weights))
    spread = math.sqrt(np.average((values - centre) ** 2 + se**2, weights=rows.weights))
    spread /= _left_by_censoring(rows)
    if not is_levelled:
        spread = math.hypot(spread, centre)  # the other terms must carry the response's level too
    return spread or abs(centre) or 1.0


def _left_by_censoring(rows: Observations) -> float:
    """The share of a normal's sd that remains if as much of each tail is censored as here."""
    if not rows.censoring.any():
        return 1.0
    below, above = (np.average(rows.censoring == x, weights=rows.weights) for x in (LEFT, RIGHT))
    scores = np.array([NormalDist().inv_cdf((place + 0.5) / 1000) for place in range(1000)])
    clipped = scores.clip(*np.quantile(scores, [below, 1 - above]))
    return max(float(clipped.std() / scores.std()), _LEAST_LEFT)


def default_length(width: float) -> LogNormal:
    """A length-scale most likely lies between 1/25 of the data's width and all of it."""
    return LogNormal(math.log(width / 5), 0.8)


def default_priors(model: Model, given: Priors | None = None) -> dict[str, Assigned]:
    """By name, in the order of a summary."""
    found = dict(_defaults(model, scales(model, given)))
    for name in (name for members in across_categories(model, found) for name in members):
        prior = found[name].prior
        assert isinstance(prior, Normal)
        found[name] = Assigned(Normal(0, prior.sd), centred=True, joint_sd=prior.sd)
    found |= dict.fromkeys(model.parameters.named(Role.RESIDUAL_CORRELATION), Assigned(LKJ(1)))
    return {name: found[name] for name in model.parameters.shown}


def _decides_one_class(model: Model, place: int) -> bool:
    """Then an effect for each row has no upper bound, and a heavy tail takes all else with it."""
    return any(
        place in own.mean_predictors
        and (own.family.probabilities or (own.family.counts_trials and own.rows.trials.max() <= 1))
        for own in model.responses
    )


def _defaults(model: Model, scales: list[Scale]) -> Iterator[tuple[str, Assigned]]:
    for predictor, scale in zip(model.predictors, scales, strict=True):
        fixed = predictor.fixed
        moved = (np.count_nonzero(fixed.basis, axis=1) > 1).tolist()
        for column, name in enumerate(fixed.names[: predictor.unpenalised]):
            prior = Normal(0, WIDTH * scale.unit / fixed.spreads[column])
            prior = Normal(scale.centre, scale.width) if column in fixed.levelling else prior
            yield name, Assigned(prior, centred=moved[column])
        for smooth in predictor.smooths:
            yield smooth.sd_name, Assigned(StudentT(3, 0, scale.spread))
            for name, span in smooth.widths.items():
                yield name, Assigned(default_length(span))
    for place, (latent, frame) in enumerate(zip(model.latents, default_frames(model), strict=True)):
        moved = (frame != latent.basis).any(axis=1).tolist()
        for k, loading in model.loadings(place):
            prior_scale, effect = scales[k].spread / latent.spreads[loading.effect], loading.effect
            is_loose = latent.process == AUTOREGRESSION and _decides_one_class(model, k)
            spread = Normal(0, prior_scale) if is_loose else StudentT(3, 0, prior_scale)
            yield latent.sd_names[effect], Assigned(spread, centred=moved[effect])
        yield from ((name, Assigned(LKJ(1), centred=any(moved))) for name in latent.cor_names)
        if (row := latent.structure_parameter) and latent.structure and latent.structure.dependence:
            yield row.name, Assigned(latent.structure.dependence.parameter.default_prior or Flat())
    for response in model.responses:
        scale, fixed = scales[response.predictor], model.predictors[response.predictor].fixed
        for own in response.parameters:
            if own.role == Role.THRESHOLD:
                moves = bool(np.count_nonzero(fixed.basis[0]) > 1)
                default = Assigned(Normal(-scale.centre, scale.width), centred=moves)
            else:
                default = Assigned(own.default_prior or StudentT(3, 0, scale.noise))
            yield from ((name, default) for name in response.arguments[own.name].scalars)
            if own.sets_unit and (at := response.arguments[own.name].predictor) is not None:
                yield from _pinned_level(model.predictors[at].fixed)
        yield from (
            (x, Assigned(own.default_prior or Flat())) for x, own in response.extras.items()
        )


def _pinned_level(design: Design) -> Iterator[tuple[str, Assigned]]:
    """Zero at the factors' baselines, or on average if there is a numeric column."""
    written = np.linalg.solve(design.basis.T, design.columns)
    is_numeric = not np.isin(written.round(9), (0, 1)).all()
    for column in design.levelling[:1]:
        yield design.names[column], Assigned(Constant(0), centred=is_numeric)
