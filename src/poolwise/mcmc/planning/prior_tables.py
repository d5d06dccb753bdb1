"""Assigned priors, restated for the coordinates that the sampler moves in."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from poolwise.jit.pointers import address_of_callback
from poolwise.jit.structs import packed
from poolwise.mcmc.kernels.residuals import scale_strata
from poolwise.mcmc.kernels.state import NONE, Covariance, JointStrata, LinearPrior, PriorTables
from poolwise.mcmc.planning.components import Component
from poolwise.mcmc.planning.joint import Joint
from poolwise.mcmc.planning.layout import Layout
from poolwise.model.density import DENSITY_RECORD, Density
from poolwise.model.frames import Priors, covariance_frame, linear_priors
from poolwise.model.parameters import Role
from poolwise.model.predictor import Smooth
from poolwise.model.priors import LKJ, Beta, Dirichlet, Horseshoe
from poolwise.runtime.arrays import Floats

_INDEPENDENT = sparse.csr_array((0, 0))
_ANCHOR = 1e-4  # how far beta strays from an anchor, in standard errors


def _on(weights: Floats, density: Density, **fields: Any) -> tuple[LinearPrior, Density]:
    columns = np.flatnonzero(weights)
    is_steady = "spread" not in fields and not (density.heavy or density.absolute)
    flat = np.zeros(0, np.uint32), np.zeros(0)
    prior = LinearPrior(
        columns.astype(np.uint32), weights[columns], NONE, NONE, NONE, 1.0, NONE, *flat, is_steady
    )
    return prior._replace(**fields), density


def _linear(layout: Layout, priors: Priors) -> Iterator[tuple[LinearPrior, Density]]:
    anchors = dict(zip(layout.anchors, layout.anchor_hypers, strict=True))
    for name, weights in linear_priors(layout.model, priors).items():
        if isinstance(priors[name].prior, Horseshoe):
            continue
        threshold = layout.values.index(name) if name in layout.values else NONE
        if name not in anchors:
            yield _on(weights, priors[name].prior.density(), threshold=threshold)
            continue
        sd = (
            _ANCHOR
            * float(np.linalg.norm(weights * layout.typical_beta))
            / math.sqrt(_count(layout))
        )
        fields: dict[str, Any] = {"threshold": threshold, "anchor": anchors[name]}
        if layout.sigma_hypers:  # standard errors shrink with it
            fields |= {
                "spread": layout.sigma_hypers[0],
                "tightness": (layout.scales[0].unit / sd) ** 2,
            }
        yield _on(weights, Density(scale=sd, square=0.5), **fields)
    for predictor, span in zip(layout.model.predictors, layout.model.spans, strict=True):
        for smooth in predictor.smooths:
            for at, column in enumerate(smooth.columns):
                weights = np.eye(1, layout.fixed, span[column])[0]
                yield _on(weights, Density(), **_spread(layout, smooth, at))
    for own in layout.horseshoes:
        overall, slab = (layout.hyper_of[name] for name in own.scale_names)
        for column, spread in zip(own.columns, own.spreads.tolist(), strict=True):
            weights = np.eye(1, layout.fixed, column)[0]
            yield _on(weights, Density(), spread=overall, slab=slab, tightness=spread**2)


def _spread(layout: Layout, smooth: Smooth, column: int) -> dict[str, Any]:
    """The fields that say how the sd of one of a curve's coefficients follows the hypers."""
    fields: dict[str, Any] = {"spread": layout.hyper_of[smooth.sd_name]}
    if smooth.spectrum:
        fields["lengths"] = np.array([layout.hyper_of[x] for x in smooth.length_names], np.uint32)
        fields["frequencies"] = smooth.spectrum.frequencies[column].copy()
        fields["tightness"] = 1 / smooth.spectrum.constant
    return fields


def _count(layout: Layout) -> float:
    """Of rows, or of events where those tell more."""
    own = ((x.rows, x.family.response == "count") for x in layout.model.responses)
    return max(float(rows.weights @ np.maximum(rows.y * counts, 1)) for rows, counts in own)


def _covariance(layout: Layout, component: Component, priors: Priors) -> Covariance:
    correlation, own = priors[component.parameters[-1].name].prior, component.effects
    structure = component.latent.structure
    dependence = structure.dependence if structure else None
    rows = _INDEPENDENT if structure is None else structure.precision
    return Covariance(
        first=component.first,
        levels=component.levels,
        size=component.size,
        first_hyper=component.first_hyper,
        first_slot=component.first_slot,
        lkj=correlation.eta if isinstance(correlation, LKJ) else 1.0,
        frame=np.ascontiguousarray(
            covariance_frame(layout.model, component.place, priors)[own, own]
        ),
        basis=component.basis,
        residual=layout.totals.get(component.first, np.zeros((0, 0))),
        starts=rows.indptr[: rows.indptr.size if rows.nnz else 0].astype(np.int64),
        columns=rows.indices.astype(np.uint32),
        first_coupling=layout.couplings[1][component.place],
        rank=component.levels - len(structure.sums_to_zero if structure else ()),
        hyper=layout.hypers_of(component)[-1] if dependence else NONE,
        kernel=address_of_callback(dependence.kernel, 0.0, dependence.terms, np.zeros(1))
        if dependence
        else 0,
        terms=dependence.terms if dependence else np.zeros((0, 0)),
    )


def _joint_strata(layout: Layout, joint: Joint) -> JointStrata:
    sigmas = [layout.values.index(own.sigmas[0]) for own in layout.model.responses]
    strata = JointStrata(
        kernel=0,
        sigmas=np.array(sigmas, np.uint32),
        is_correlated=bool(layout.model.correlated),
        present=joint.present.ravel(),
        entries=np.array(joint.entries, np.int64).ravel(),
        weights=joint.weights.sum(axis=1),
    )
    examples = packed(strata), np.zeros(1), np.zeros((1, 1)), np.zeros(1)
    return strata._replace(kernel=address_of_callback(scale_strata, *examples))


def prior_tables(layout: Layout, priors: Priors) -> PriorTables:
    """For the kernels."""
    linear = list(_linear(layout, priors))
    linear_densities = np.array([density for _, density in linear], DENSITY_RECORD)
    densities = np.array([Density(low=0)] * layout.hypers, DENSITY_RECORD)
    on_variance = np.zeros(layout.hypers, bool)
    # Angles and the gaps between thresholds get their priors from larger wholes.
    for hyper in np.flatnonzero(
        ~layout.has_role(Role.CORRELATION, Role.RESIDUAL_CORRELATION, Role.THRESHOLD)
    ):
        row = layout.hyper_parameters[hyper]
        density, on_variance[hyper] = priors[row.name].prior.density(), priors[row.name].on_variance
        densities[hyper] = density._replace(
            low=max(density.low, row.low), high=min(density.high, row.high)
        )
    size = len(layout.model.correlated)
    columns = (column for row in range(size) for column in range(row))
    for name, column in zip(layout.residual, columns, strict=True):
        if isinstance(prior := priors[name].prior, LKJ):
            densities[layout.hyper_of[name]] = prior.partial(size, column).density()
    for shares in layout.model.simplexes:
        alphas = [x.alpha for name in shares if isinstance(x := priors[name].prior, Dirichlet)]
        for at, name in enumerate(shares[:-1]):
            densities[layout.hyper_of[name]] = Beta(alphas[at], sum(alphas[at + 1 :])).density()
    weights = layout.model.responses[0].rows.weights
    return PriorTables(
        linear=tuple(prior for prior, _ in linear),
        linear_densities=linear_densities,
        has_mixtures=bool(linear_densities["heavy"].any() or linear_densities["absolute"].any()),
        covariances=tuple(_covariance(layout, own, priors) for own in layout.components),
        hyper_densities=densities,
        on_variance=on_variance,
        in_eta_units=(layout.is_spread | layout.has_role(Role.THRESHOLD, Role.SHRINKAGE))
        & ~layout.is_held,
        first_lone_hyper=layout.smooth_hypers.start,
        units=layout.units,
        value_map=layout.value_map,
        first_sigma=layout.sigma_hypers[0] if layout.sigma_hypers else NONE,
        ar=layout.ar_hypers[0] if layout.ar_hypers else NONE,
        steps=layout.lags[0].table(weights) if layout.ar_hypers else np.zeros((0, 3)),
        joint=(_joint_strata(layout, layout.joint),) if layout.joint else (),
    )


def first_precisions(priors: PriorTables) -> Floats:
    """Each linear prior's precision: for good if it is steady, and otherwise to start with."""
    densities = priors.linear_densities
    precisions = 2 * (densities["square"] + densities["heavy"]) + densities["absolute"]
    return np.asarray(precisions / densities["scale"] ** 2)


def steady_precision(layout: Layout, priors: PriorTables) -> Floats:
    """The precision matrix of beta that the steady priors add up to."""
    steady = [k for k, prior in enumerate(priors.linear) if prior.is_steady]
    precisions, total = first_precisions(priors), np.zeros((layout.fixed, layout.fixed))
    mixed = [k for k in steady if priors.linear[k].columns.size > 1]
    if mixed:
        weights = prior_weights(layout, [priors.linear[k] for k in mixed])
        total += weights.T * precisions[mixed] @ weights
    for k in steady:
        if (own := priors.linear[k]).columns.size == 1:
            total[own.columns[0], own.columns[0]] += precisions[k] * own.weights[0] ** 2
    return total


def prior_weights(layout: Layout, priors: Sequence[LinearPrior]) -> Floats:
    """(prior, beta)."""
    weights = np.zeros((len(priors), layout.fixed))
    for row, prior in zip(weights, priors, strict=True):
        row[prior.columns] = prior.weights
    return weights
