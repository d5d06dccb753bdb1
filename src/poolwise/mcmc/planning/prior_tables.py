"""Assigned priors, restated for the coordinates that the sampler moves in."""

from collections.abc import Iterator, Mapping

import numpy as np

from poolwise.mcmc.kernels.state import NONE, Covariance, Priors, Pull
from poolwise.mcmc.planning.layout import Bundle, Layout
from poolwise.model import names
from poolwise.model.assignment import Assigned
from poolwise.model.density import DENSITY_RECORD, Density
from poolwise.model.priors import LKJ
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError

Assignment = Mapping[str, Assigned]


def _pull(
    weights: Floats, density: Density, threshold: int = NONE, spread: int = NONE
) -> tuple[Pull, Density]:
    columns = np.flatnonzero(weights)
    is_steady = spread == NONE and not (density.heavy or density.absolute)
    return Pull(columns.astype(np.uint32), weights[columns], threshold, spread, is_steady), density


def _mixture(name: str, assigned: Assigned) -> Density:
    if not assigned.prior.for_coefficients:
        raise InputError(
            f"{name!r} cannot take {assigned.prior} in an exact fit. Coefficients and thresholds "
            "take normal, student_t, cauchy, laplace or flat."
        )
    return assigned.prior.density()


def _pulls(layout: Layout, priors: Assignment) -> Iterator[tuple[Pull, Density]]:
    model = layout.model
    centred, reported = np.eye(layout.fixed), model.fixed.basis
    for column, name in enumerate(model.fixed.names):
        if name in priors:
            frame = centred if priors[name].centred else reported
            yield _pull(frame[column], _mixture(name, priors[name]))
    for index, name in enumerate(model.threshold_names):
        frame = centred if priors[name].centred else reported
        yield _pull(-frame[0], _mixture(name, priors[name]), threshold=index)
    for smooth, hyper in zip(model.smooths, layout.smooth_hypers, strict=True):
        for column in smooth.columns:
            yield _pull(centred[column], Density(), spread=hyper)


def _covariance(layout: Layout, bundle: Bundle, priors: Assignment) -> Covariance:
    term = bundle.term
    correlation = priors[term.cor_names[0]] if bundle.size > 1 else Assigned(LKJ(1))
    assert isinstance(correlation.prior, LKJ)
    return Covariance(
        first=bundle.first,
        levels=bundle.levels,
        size=bundle.size,
        first_hyper=bundle.first_hyper,
        first_slot=bundle.first_slot,
        lkj=correlation.prior.eta,
        frame=np.eye(bundle.size) if correlation.centred else bundle.basis,
        basis=bundle.basis,
        overlap=layout.overlaps.get(bundle.first, np.zeros((0, 0))),
    )


def _named_hypers(layout: Layout) -> Iterator[tuple[int, str]]:
    """Each hyper that has a prior of its own. Angles and gaps get theirs from larger wholes."""
    model = layout.model
    for bundle in layout.bundles:
        yield from zip(bundle.hypers, bundle.term.sd_names[bundle.effects], strict=False)
    smoothness = [names.smoothness(smooth.name) for smooth in model.smooths]
    yield from zip(layout.smooth_hypers, smoothness, strict=True)
    yield from zip(layout.own_hypers, [own.name for own in model.family.parameters], strict=True)
    yield from zip(layout.sigma_hypers, model.sigma_names, strict=True)


def prior_tables(layout: Layout, priors: Assignment) -> Priors:
    """Refuses a coefficient's prior that is not a scale mixture of normals."""
    pulls = list(_pulls(layout, priors))
    pull_densities = np.array([density for _, density in pulls], DENSITY_RECORD)
    densities = np.array([Density()] * layout.hypers, DENSITY_RECORD)
    on_variance = np.zeros(layout.hypers, bool)
    for hyper, name in _named_hypers(layout):
        densities[hyper] = priors[name].prior.density()
        on_variance[hyper] = priors[name].on_variance
    densities["low"] = np.maximum(densities["low"], 0)
    for hyper, own in zip(layout.own_hypers, layout.model.family.parameters, strict=True):
        densities["high"][hyper] = min(densities["high"][hyper], own.high)
    return Priors(
        pulls=tuple(pull for pull, _ in pulls),
        pull_densities=pull_densities,
        has_mixtures=bool(pull_densities["heavy"].any() or pull_densities["absolute"].any()),
        covariances=tuple(_covariance(layout, bundle, priors) for bundle in layout.bundles),
        hyper_densities=densities,
        on_variance=on_variance,
        in_eta_units=~layout.is_angle & (np.arange(layout.hypers) < layout.gap_hypers.stop),
        first_lone_hyper=layout.smooth_hypers.start,
        family_map=layout.family_map,
        first_sigma=layout.sigma_hypers.start if layout.sigma_scales_surrogate else NONE,
    )


def first_precisions(priors: Priors) -> Floats:
    """Each pull's precision: for good if it is steady, and otherwise to start with."""
    densities = priors.pull_densities
    precisions = 2 * (densities["square"] + densities["heavy"]) + densities["absolute"]
    return np.asarray(precisions / densities["scale"] ** 2)


def steady_precision(layout: Layout, priors: Priors) -> Floats:
    """The precision matrix of beta that the steady pulls add up to."""
    weights = np.zeros((len(priors.pulls), layout.fixed))
    for row, pull in zip(weights, priors.pulls, strict=True):
        row[pull.columns] = pull.weights * pull.is_steady
    return np.asarray(weights.T * first_precisions(priors) @ weights)
