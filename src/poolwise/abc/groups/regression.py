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
from poolwise.abc.groups.reporting import ReportedTerm, report
from poolwise.abc.groups.rounds import run
from poolwise.abc.options import RunOptions
from poolwise.abc.priors import Bounds, TruncatedPrior
from poolwise.model.defaults import scales
from poolwise.model.draws import Draws, Verdict
from poolwise.model.family import Family, at_rows
from poolwise.model.frames import Assigned
from poolwise.model.latent import Latent
from poolwise.model.model import Model
from poolwise.model.parameters import Role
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
    factors = list(dict.fromkeys(term.factor for term in model.latents))
    if len(factors) != 1:
        found = f"has {listing(factors)}" if factors else "has none: add one, such as (1 | group)"
        raise InputError(f"method='abc' needs exactly one grouping factor. This formula {found}.")
    unsupported = {
        "s()": bool(model.predictors[0].smooths),
        "weights()": bool(np.any(model.responses[0].rows.weights != 1)),
        "cens()": bool(model.responses[0].rows.censoring.any()),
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


def _positive(assigned: Assigned, high: float = np.inf) -> TruncatedPrior:
    return TruncatedPrior(assigned.prior, 0, high, assigned.on_variance)


def _spread(terms: tuple[Latent, ...], priors: Mapping[str, Assigned]) -> GroupCovariance:
    sds: list[TruncatedPrior] = []
    blocks, frames = [], []
    for term in terms:
        size = len(term.sd_names)
        if term.cor_names and isinstance(prior := priors[term.cor_names[0]].prior, LKJ):
            blocks.append(Correlated(range(len(sds), len(sds) + size), prior.eta))
        sds += [_positive(priors[name]) for name in term.sd_names]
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
        self._model, self._priors, design = model, priors, model.predictors[0].fixed
        self.count = len(design.names)
        # An ordinal model's intercept is minus its first threshold.
        self._hidden = int(bool(model.responses[0].family.categories))
        keys = [*model.parameters.named(Role.THRESHOLD)[:1], *design.names[self._hidden :]]
        centred = np.array([priors[key].centred for key in keys], bool)[:, None]
        self.from_centred = np.where(centred, np.eye(self.count), design.basis)
        self.to_centred = np.linalg.inv(self.from_centred)
        moving = (model.parameters[name] for name in first_guesses(model.responses[0], 1))
        self.own = tuple(
            _GAP if x.role == Role.THRESHOLD else _positive(priors[x.name], x.high) for x in moving
        )
        self.bounds = tuple(parameter.bounds for parameter in self.own)
        linear = [TruncatedPrior(priors[key].prior, linear=True) for key in keys]
        self.limits = np.array([parameter.limits for parameter in (*linear, *self.own)]).T

    def log_prior(self, free: Floats) -> Floats:
        total = np.zeros(free.shape[1])
        for name, values in list(zip(self._model.predictors[0].fixed.names, free, strict=False))[
            self._hidden :
        ]:
            total += self._priors[name].prior.log_density(values)
        for parameter, values in zip(self.own, free[self.count :], strict=True):
            total += parameter.log_density(values)
        if self._hidden:
            centred, reported = (
                self.to_centred[0],
                self._model.predictors[0].fixed.basis[0] @ self.to_centred,
            )
            for name, values in zip(
                self._model.parameters.named(Role.THRESHOLD), self._own(free), strict=True
            ):
                intercept = (centred if self._priors[name].centred else reported) @ free[
                    : self.count
                ]
                total += self._priors[name].prior.log_density(values - intercept)
        return total

    def _own(self, free: Floats) -> Floats:
        return _family_values(self._model.responses[0].family, self.bounds, free[self.count :])

    def reported(self, free: Floats) -> dict[str, Floats]:
        fixed = self._model.predictors[0].fixed.basis @ self.to_centred @ free[: self.count]
        own = self._own(free) - (fixed[0] if self._hidden else 0)
        names = (*self._model.predictors[0].fixed.names, *self._model.responses[0].scalars)
        return dict(list(zip(names, [*fixed, *own], strict=True))[self._hidden :])

    def guess(self, scale: float) -> tuple[Floats, Floats]:
        """Centred coefficients by pooled least squares, and the family's unbounded parameters."""
        model, columns = self._model, self._model.predictors[0].fixed.columns
        target = (
            model.responses[0].family.start(model.responses[0].rows) - model.predictors[0].offset
        )
        sizes = model.predictors[0].fixed.spreads
        fixed = np.linalg.lstsq(columns.T / sizes, target, rcond=1e-8)[0] / sizes
        residual = max(float(np.std(target - fixed @ columns)), 1e-3 * scale)
        starts = first_guesses(model.responses[0], residual).values()
        if self._hidden:
            counts = model.responses[0].category_counts
            fixed[0] -= model.responses[0].family.link.forward(counts[0] / counts.sum())
        return fixed, np.array(list(map(Bounds.inside, self.bounds, starts)))


def _hierarchy(model: Model, priors: Mapping[str, Assigned], layout: _Coefficients) -> Hierarchy:
    first = model.latents[0]
    rows = group_rows(model.codes(0))
    varying = np.vstack([model.columns(at) for at in range(len(model.latents))])
    linear, shared = _absorb(model.predictors[0].fixed.columns, varying, rows)
    columns = np.vstack([varying, model.predictors[0].fixed.columns[shared]])
    groups = []
    for label, own in zip(first.levels, rows, strict=True):
        known = model.responses[0].rows.take(own)
        simulate = _FamilySimulator(
            replace(model.responses[0], rows=known),
            model.predictors[0].offset[own],
            columns[:, own],
            layout.bounds,
        )
        groups.append(Group(label, known.y, simulate, columns[:, own]))

    ones = np.ones(len(layout.own))
    maps = np.array([block_diag(part @ layout.to_centred, np.diag(ones)) for part in linear])
    scale = scales(model)[0].unit
    fixed, own_guess = layout.guess(scale)
    guess = np.append(layout.from_centred @ fixed, own_guess)
    sds = scale / np.concatenate([term.spreads for term in model.latents])
    widths = np.concatenate([sds, scale / model.predictors[0].fixed.spreads[shared], ones])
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
        coefficient_scale=np.append(scale / model.predictors[0].fixed.spreads, ones),
        sd_guess=np.array([sd.bounds.inside(v / 2) for sd, v in zip(spread.sds, sds, strict=True)]),
    )


def fit_regression(
    model: Model, priors: Mapping[str, Assigned], options: RunOptions
) -> tuple[Draws, Verdict]:
    """The posterior of a formula with one grouping factor, by simulation alone."""
    _check(model, priors)
    layout = _Coefficients(model, priors)
    hierarchy = _hierarchy(model, priors, layout)
    outcome = run(hierarchy, options)
    terms = [
        ReportedTerm(term.factor, term.effects, term.correlated, term.basis)
        for term in model.latents
    ]
    coefficients = layout.reported(outcome.sample.coefficients)
    return report(hierarchy, outcome, coefficients, terms, list(priors), model.parameters)
