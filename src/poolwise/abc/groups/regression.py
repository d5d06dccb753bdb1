"""A formula's model as a hierarchy of simulators. Of its likelihood, only `family.draw` is used.

The linear predictors are laid end to end, as if they were one with that many times the rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from poolwise.abc.groups.hierarchy import (
    Correlated,
    Group,
    GroupCovariance,
    Hierarchy,
    Normals,
    group_rows,
)
from poolwise.abc.groups.reporting import Report
from poolwise.abc.groups.rounds import run
from poolwise.abc.options import RunOptions
from poolwise.abc.priors import TruncatedPrior
from poolwise.model.defaults import Scale, scales
from poolwise.model.draws import Draws, Verdict
from poolwise.model.family import at_rows
from poolwise.model.frames import Priors, covariance_frame, linear_priors
from poolwise.model.model import Model
from poolwise.model.names import MU
from poolwise.model.parameters import Parameter, Role
from poolwise.model.priors import LKJ, Constant, Flat, Horseshoe
from poolwise.model.response import Response, first_guesses, scalar_values
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, listing

_GAP = TruncatedPrior(Flat(), low=0)  # between thresholds, whose own priors are applied apart


@dataclass(frozen=True)
class _Scalars:
    """The family's. Thresholds are sampled as gaps above a first one that stays at zero."""

    moving: Mapping[str, TruncatedPrior]
    held: Mapping[str, float]
    thresholds: list[str]

    def values(self, free: Floats) -> dict[str, Floats]:
        found = {name: np.full(free.shape[1], value) for name, value in self.held.items()}
        found |= {x: own.bounds.value(free[at]) for at, (x, own) in enumerate(self.moving.items())}
        for below, name in zip(self.thresholds, self.thresholds[1:], strict=False):
            found[name] = found[name] + found[below]
        return found


def _shaped(response: Response, eta: Floats) -> dict[int, Floats]:
    """What the family reads, by place, for linear predictors (predictor, ..., row)."""
    return dict(enumerate(eta)) | (response.shaping.shape(eta, {}) if response.shaping else {})


@dataclass(frozen=True)
class _FamilySimulator:
    """Takes coefficients of `columns`, and then the moving scalars."""

    response: Response
    offset: Floats
    columns: Floats
    scalars: _Scalars

    def __call__(self, parameters: Floats, rng: np.random.Generator) -> Floats:
        response, rows, linear = self.response, self.response.rows, len(self.columns)
        stacked = self.offset + np.einsum("sc,cr->sr", parameters[:, :linear], self.columns)
        eta = _shaped(response, stacked.reshape(len(stacked), -1, rows.y.size).swapaxes(0, 1))
        values = self.scalars.values(parameters.T[linear:])
        own = scalar_values(response.arguments, lambda x: np.array([*map(values.get, x)]).T)
        own = at_rows(own, rows.stratum)
        with np.errstate(all="ignore"):
            for parameter in response.parameters:
                if (place := response.arguments[parameter.name].predictor) is not None:
                    own[parameter.name] = parameter.link.inverse(eta[place])
            return response.family.draw(rng, eta[response.predictor], own, rows)


def _check(model: Model, priors: Priors) -> None:
    response, latents = model.responses[0], model.latents
    unsupported = {
        "mi()": any(own.is_imputed for own in model.responses),
        "several responses": len(model.responses) > 1,
        "mo()": bool(model.simplexes),
        "ar() or rw()": bool(response.moments) or any(term.process for term in latents),
        "s() or gp()": any(own.smooths for own in model.predictors),
        "a horseshoe": any(isinstance(own.prior, Horseshoe) for own in priors.values()),
        "gr(), car() or mm()": not all(term.is_plain for term in latents),
        "weights()": bool(np.any(response.rows.weights != 1)),
        "cens()": bool(response.rows.censoring.any()),
    }
    for term in (term for term, present in unsupported.items() if present):
        raise InputError(
            f"method='abc' cannot simulate a model with {term}. Use the exact method, or write "
            "the simulator yourself for poolwise.abc.fit."
        )
    if len(factors := list(dict.fromkeys(term.factor for term in latents))) != 1:
        found = f"has {listing(factors)}" if factors else "has none: add one, such as (1 | group)"
        raise InputError(f"method='abc' needs exactly one grouping factor. This formula {found}.")
    for name in model.parameters.named(Role.THRESHOLD):
        if TruncatedPrior(priors[name].prior).bounds.sides:
            raise InputError(
                f"{priors[name].prior} cannot be the prior of {name!r}, which has no bounds. "
                "Use normal, student_t, cauchy, laplace or flat."
            )


def _truncated(row: Parameter, priors: Priors) -> TruncatedPrior:
    own = priors[row.name]
    return TruncatedPrior(own.prior, row.low, row.high, own.on_variance)


def _spread(model: Model, priors: Priors) -> GroupCovariance:
    sds: list[TruncatedPrior] = []
    blocks = []
    for term in model.latents:
        if term.cor_names and isinstance(prior := priors[term.cor_names[0]].prior, LKJ):
            blocks.append(Correlated(range(len(sds), len(sds) + len(term.effects)), prior.eta))
        sds += [_truncated(row, priors) for row in term.parameters if row.role == Role.SD]
    frames = (covariance_frame(model, place, priors) for place in range(len(model.latents)))
    return GroupCovariance(tuple(sds), tuple(blocks), block_diag(*map(np.linalg.inv, frames)))


def _absorb(fixed: Floats, varying: Floats, rows: list[Ints]) -> tuple[Floats, Ints]:
    """Split fixed columns into those that only shift the varying effects, and the shared rest.

    Returns how each coefficient enters each group's (varying, shared) ones, and the shared columns.
    """
    shifts = np.empty((len(rows), len(varying), len(fixed)))
    left = np.zeros(len(fixed))
    sizes = np.sqrt((varying**2).mean(axis=1, keepdims=True)) + 1e-300
    for shift, own in zip(shifts, rows, strict=True):
        columns = varying[:, own] / sizes
        shift[:] = np.linalg.lstsq(columns.T, fixed[:, own].T, rcond=1e-9)[0] / sizes
        left += ((fixed[:, own] - shift.T @ varying[:, own]) ** 2).sum(axis=1)
    shared = np.flatnonzero(left > 1e-14 * (fixed**2).sum(axis=1))
    shifts[:, :, shared] = 0
    picked = np.broadcast_to(np.eye(len(fixed))[shared], (len(rows), shared.size, len(fixed)))
    return np.concatenate([shifts, picked], axis=1), shared


class _Coefficients:
    """The fixed coefficients, each as its prior takes it, and then the family's scalars.

    Those with a constant prior are left out. Centred beta is `held + to_centred @ the rest`.
    """

    def __init__(self, model: Model, priors: Priors) -> None:
        self._model, self._priors, self._weights = model, priors, linear_priors(model, priors)
        cuts, table = list(model.parameters.named(Role.THRESHOLD)), model.parameters
        held = {x: own.prior.value for x, own in priors.items() if isinstance(own.prior, Constant)}
        # An ordinal model has no intercept's prior: that coordinate is its first threshold.
        keys = [name if name in priors else cuts[0] for name in model.coefficient_names]
        weights = np.array([self._weights[key] for key in keys]).reshape(len(keys), len(keys))
        self.moves, inverse = [key not in held for key in keys], np.linalg.inv(weights)
        self.from_centred, self.to_centred = weights[self.moves], inverse[:, self.moves]
        self.held, self.count = inverse @ [held.get(key, 0) for key in keys], sum(self.moves)
        moving = (name for name in first_guesses(model.responses[0], 1) if name not in held)
        own = {name: _GAP if name in cuts else _truncated(table[name], priors) for name in moving}
        self.scalars = _Scalars(own, held | dict.fromkeys(cuts[:1], 0.0), cuts)
        linear = (Flat() if key in cuts else priors[key].prior for key in keys if key not in held)
        self._all = [*(TruncatedPrior(prior, linear=True) for prior in linear), *own.values()]
        self.limits = np.array([parameter.limits for parameter in self._all]).T

    def _parts(self, free: Floats) -> tuple[Floats, dict[str, Floats]]:
        centred = self.held[:, None] + self.to_centred @ free[: self.count]
        return centred, self.scalars.values(free[self.count :])

    def log_prior(self, free: Floats) -> Floats:
        parts = list(map(TruncatedPrior.log_density, self._all, free))
        centred, own = self._parts(free)
        for x in self.scalars.thresholds:
            parts.append(self._priors[x].prior.log_density(own[x] + self._weights[x] @ centred))
        return np.asarray(np.sum(parts, axis=0))

    def reported(self, free: Floats) -> dict[str, Floats]:
        (centred, own), model = self._parts(free), self._model
        fixed, hidden = model.basis @ centred, model.spans[model.responses[0].predictor].start
        own |= {name: own[name] - fixed[hidden] for name in self.scalars.thresholds}
        unrounded = {x: values for x, values in own.items() if not self._priors[x].centred}
        return own | dict(zip(model.coefficient_names, fixed, strict=True)) | unrounded


def _guess(model: Model, typical: list[Scale]) -> tuple[Floats, dict[str, float]]:
    """Centred beta and the scalars: by pooled least squares, or else at their typical values."""
    response, beta, eta = model.responses[0], [], []
    start, mean = response.family.start(response.rows), response.predictor
    is_linear = not (response.shaping and MU in response.shaping.results)
    for place, (own, scale) in enumerate(zip(model.predictors, typical, strict=True)):
        level = np.full(model.size, scale.centre)
        target, design = start - own.offset if place == mean and is_linear else level, own.fixed
        found = np.linalg.lstsq(design.columns.T / design.spreads, target, 1e-8)[0]
        beta.append(found / design.spreads)
        eta.append(own.offset + beta[-1] @ design.columns)
    residual = float(np.nanstd(start - _shaped(response, np.array(eta))[mean]))
    if model.predictors[mean].hides_intercept:
        counts = response.category_counts
        beta[mean][0] -= response.family.link.forward(counts[0] / counts.sum())
    return np.concatenate(beta), first_guesses(response, max(residual, 1e-3 * typical[mean].unit))


def _hierarchy(model: Model, priors: Priors, layout: _Coefficients) -> Hierarchy:
    predictors, typical, scalars = model.predictors, scales(model, priors), layout.scalars
    places, rows = np.arange(len(predictors)), group_rows(model.codes(0))
    stacked = [np.add.outer(places * model.size, own).ravel() for own in rows]
    loadings = [own for at in range(len(model.latents)) for own in model.loadings(at)]
    varying = np.array([np.kron(places == place, own.values) for place, own in loadings])
    fixed = block_diag(*(own.fixed.columns for own in predictors))
    offset = np.concatenate([own.offset for own in predictors]) + layout.held @ fixed
    # A coefficient that is held as reported follows the others once it is centred.
    moves, to_moving = layout.moves, layout.to_centred[layout.moves]
    fixed = (layout.to_centred @ np.linalg.inv(to_moving)).T @ fixed
    linear, shared = _absorb(fixed, varying, stacked)
    columns, groups = np.vstack([varying, fixed[shared]]), []
    for label, own, cells in zip(model.latents[0].levels, rows, stacked, strict=True):
        known, design = model.responses[0].take(own), columns[:, cells]
        simulate = _FamilySimulator(known, offset[cells], design, scalars)
        groups.append(Group(label, known.rows.y, simulate, design if places.size == 1 else None))

    ones = np.ones(len(scalars.moving))
    maps = np.array([block_diag(part @ to_moving, np.diag(ones)) for part in linear])
    beta, starts = _guess(model, typical)
    inside = [own.bounds.inside(starts[name]) for name, own in scalars.moving.items()]
    guess = np.append(layout.from_centred @ beta, inside)
    units = np.array([own.unit for own in typical])
    sizes = np.concatenate([units[at] / own.fixed.spreads for at, own in enumerate(predictors)])
    sds = units[[at for at, _ in loadings]] / np.concatenate([x.spreads for x in model.latents])
    widths = np.concatenate([sds, sizes[moves][shared], ones])
    spread = _spread(model, priors)
    return Hierarchy(
        groups=tuple(groups),
        maps=maps,
        log_prior=layout.log_prior,
        limits=layout.limits,
        spread=spread,
        start=Normals(maps @ guess, np.tile(np.diag(widths**2), (len(groups), 1, 1))),
        coefficient_guess=guess,
        coefficient_scale=np.append(np.linalg.norm(layout.from_centred * sizes, axis=1), ones),
        sd_guess=np.array([sd.bounds.inside(v / 2) for sd, v in zip(spread.sds, sds, strict=True)]),
    )


def fit_regression(model: Model, priors: Priors, options: RunOptions) -> tuple[Draws, Verdict]:
    """The posterior of a formula with one grouping factor, by simulation alone."""
    _check(model, priors)
    layout = _Coefficients(model, priors)
    hierarchy = _hierarchy(model, priors, layout)
    return run(hierarchy, options, Report(layout.reported, model.latents, model.parameters))
