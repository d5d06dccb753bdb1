"""A formula's model as a hierarchy of simulators. Of its likelihood, only `family.draw` is used."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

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
from poolwise.abc.priors import Bounds, TruncatedPrior
from poolwise.model.defaults import scales
from poolwise.model.draws import Draws, Verdict
from poolwise.model.family import Family, at_rows
from poolwise.model.frames import Assigned
from poolwise.model.latent import Latent
from poolwise.model.model import Model
from poolwise.model.parameters import Parameter, Role
from poolwise.model.priors import LKJ, Flat
from poolwise.model.response import Response, first_guesses, scalar_values
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, listing

_GAP = TruncatedPrior(Flat(), low=0)  # between thresholds, whose own priors are applied apart


@dataclass(frozen=True)
class _FamilySimulator:
    """Takes coefficients of `columns`, and then the family's parameters on their own scales."""

    response: Response
    offset: Floats
    columns: Floats  # (column, row)
    bounds: tuple[Bounds, ...]

    def __call__(self, parameters: Floats, rng: np.random.Generator) -> Floats:
        linear = len(self.columns)
        eta = self.offset + np.einsum("sc,cr->sr", parameters[:, :linear], self.columns)
        response, places = self.response, self.response.scalars.index
        values = _family_values(response.family, self.bounds, parameters.T[linear:]).T
        own = scalar_values(response.arguments, lambda names: values[:, list(map(places, names))])
        with np.errstate(all="ignore"):
            return response.family.draw(
                rng, eta, at_rows(own, response.rows.stratum), response.rows
            )


def _family_values(family: Family, bounds: tuple[Bounds, ...], free: Floats) -> Floats:
    """(parameter, draw). Thresholds are sampled as gaps above a first one that stays at zero."""
    values = np.array([bound.value(row) for bound, row in zip(bounds, free, strict=True)])
    values = values.reshape(free.shape)
    if family.response != "ordered":
        return values
    return np.cumsum(np.vstack([np.zeros(free.shape[1]), values]), axis=0)


def _check(model: Model, priors: Mapping[str, Assigned]) -> None:
    if any(x.process for x in model.latents) or any(x.moments for x in model.responses):
        raise InputError("method='abc' cannot simulate ar() or rw(). Use the exact method.")
    factors = list(dict.fromkeys(term.factor for term in model.latents))
    if len(factors) != 1:
        found = f"has {listing(factors)}" if factors else "has none: add one, such as (1 | group)"
        raise InputError(f"method='abc' needs exactly one grouping factor. This formula {found}.")
    response, predictor = model.lone("method='abc'")
    unsupported = {
        "s()": bool(predictor.smooths),
        "gr(), car() or mm()": not all(term.is_plain for term in model.latents),
        "weights()": bool(np.any(response.rows.weights != 1)),
        "cens()": bool(response.rows.censoring.any()),
    }
    for term in (term for term, present in unsupported.items() if present):
        raise InputError(
            f"method='abc' cannot simulate a model with {term}. Use the exact method, or write "
            "the simulator yourself for poolwise.abc.fit."
        )
    for name in model.parameters.named(Role.THRESHOLD):
        if TruncatedPrior(priors[name].prior).bounds.sides:
            raise InputError(
                f"{priors[name].prior} cannot be the prior of {name!r}, which has no bounds. "
                "Use normal, student_t, cauchy, laplace or flat."
            )


def _truncated(row: Parameter, priors: Mapping[str, Assigned]) -> TruncatedPrior:
    own = priors[row.name]
    return TruncatedPrior(own.prior, row.low, row.high, own.on_variance)


def _spread(terms: tuple[Latent, ...], priors: Mapping[str, Assigned]) -> GroupCovariance:
    sds: list[TruncatedPrior] = []
    blocks, frames = [], []
    for term in terms:
        size = len(term.sd_names)
        if term.cor_names and isinstance(prior := priors[term.cor_names[0]].prior, LKJ):
            blocks.append(Correlated(range(len(sds), len(sds) + size), prior.eta))
        sds += [_truncated(row, priors) for row in term.parameters if row.role == Role.SD]
        centred = any(priors[name].centred for name in term.sd_names + term.cor_names)
        frames.append(np.eye(size) if centred else np.linalg.inv(term.basis))
    return GroupCovariance(tuple(sds), tuple(blocks), block_diag(*frames))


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
    """The fixed coefficients, each as its prior takes it, and then the family's parameters."""

    def __init__(self, model: Model, priors: Mapping[str, Assigned]) -> None:
        self.response, self.predictor = model.responses[0], model.predictors[0]
        self._priors, design = priors, self.predictor.fixed
        self.count, self._thresholds = len(design.names), model.parameters.named(Role.THRESHOLD)
        # An ordinal model's intercept is minus its first threshold.
        self._hidden = int(self.predictor.hides_intercept)
        keys = [*self._thresholds[:1], *design.names[self._hidden :]]
        centred = np.array([priors[key].centred for key in keys], bool)[:, None]
        self.from_centred = np.where(centred, np.eye(self.count), design.basis)
        self.to_centred = np.linalg.inv(self.from_centred)
        moving = (model.parameters[name] for name in first_guesses(self.response, 1))
        self.own = [_GAP if x.role == Role.THRESHOLD else _truncated(x, priors) for x in moving]
        self.bounds = tuple(parameter.bounds for parameter in self.own)
        self._all = [*(TruncatedPrior(priors[key].prior, linear=True) for key in keys), *self.own]
        self.limits = np.array([parameter.limits for parameter in self._all]).T

    def log_prior(self, free: Floats) -> Floats:
        parts = list(map(TruncatedPrior.log_density, self._all, free))[self._hidden :]
        centred = self.to_centred @ free[: self.count]
        for name, values in zip(self._thresholds, self._own(free), strict=False):
            own = self._priors[name]
            intercept = centred[0] if own.centred else self.predictor.fixed.basis[0] @ centred
            parts.append(own.prior.log_density(values - intercept))
        return np.asarray(np.sum(parts, axis=0))

    def _own(self, free: Floats) -> Floats:
        return _family_values(self.response.family, self.bounds, free[self.count :])

    def reported(self, free: Floats) -> dict[str, Floats]:
        fixed = self.predictor.fixed.basis @ self.to_centred @ free[: self.count]
        own = self._own(free) - (fixed[0] if self._hidden else 0)
        names = (*self.predictor.fixed.names, *self.response.scalars)
        return dict(zip(names, [*fixed, *own], strict=True))

    def guess(self, scale: float) -> Floats:
        """By pooled least squares."""
        response, design = self.response, self.predictor.fixed
        target = response.family.start(response.rows) - self.predictor.offset
        fixed = np.linalg.lstsq(design.columns.T / design.spreads, target, 1e-8)[0] / design.spreads
        residual = max(float(np.std(target - fixed @ design.columns)), 1e-3 * scale)
        starts = first_guesses(response, residual).values()
        if self._hidden:
            counts = response.category_counts
            fixed[0] -= response.family.link.forward(counts[0] / counts.sum())
        return np.append(self.from_centred @ fixed, list(map(Bounds.inside, self.bounds, starts)))


def _hierarchy(model: Model, priors: Mapping[str, Assigned], layout: _Coefficients) -> Hierarchy:
    response, offset, design = layout.response, layout.predictor.offset, layout.predictor.fixed
    rows = group_rows(model.codes(0))
    varying = np.vstack([model.columns(at) for at in range(len(model.latents))])
    linear, shared = _absorb(design.columns, varying, rows)
    columns = np.vstack([varying, design.columns[shared]])
    groups = []
    for label, own in zip(model.latents[0].levels, rows, strict=True):
        known = replace(response, rows=response.rows.take(own))
        simulate = _FamilySimulator(known, offset[own], columns[:, own], layout.bounds)
        groups.append(Group(label, known.rows.y, simulate, columns[:, own]))

    ones = np.ones(len(layout.own))
    maps = np.array([block_diag(part @ layout.to_centred, np.diag(ones)) for part in linear])
    scale = scales(model)[0].unit
    guess = layout.guess(scale)
    sds = scale / np.concatenate([term.spreads for term in model.latents])
    widths = np.concatenate([sds, scale / design.spreads[shared], ones])
    covariance = np.tile(np.diag(widths**2), (len(groups), 1, 1))
    spread = _spread(model.latents, priors)
    return Hierarchy(
        groups=tuple(groups),
        maps=maps,
        log_prior=layout.log_prior,
        limits=layout.limits,
        spread=spread,
        start=Normals(maps @ guess, covariance),
        coefficient_guess=guess,
        coefficient_scale=np.append(scale / design.spreads, ones),
        sd_guess=np.array([sd.bounds.inside(v / 2) for sd, v in zip(spread.sds, sds, strict=True)]),
    )


def fit_regression(
    model: Model, priors: Mapping[str, Assigned], options: RunOptions
) -> tuple[Draws, Verdict]:
    """The posterior of a formula with one grouping factor, by simulation alone."""
    _check(model, priors)
    layout = _Coefficients(model, priors)
    hierarchy = _hierarchy(model, priors, layout)
    return run(hierarchy, options, Report(layout.reported, model.latents, model.parameters))
