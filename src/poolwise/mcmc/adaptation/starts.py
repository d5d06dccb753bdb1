"""Where chains begin: near the data's scale, inside the priors, and apart from each other."""

import numpy as np

from poolwise.mcmc.kernels.state import Priors
from poolwise.mcmc.planning.layout import Layout, covariance_root, sds_and_angles
from poolwise.model.assignment import eta_scale
from poolwise.runtime.arrays import Floats


def typical_hypers(layout: Layout) -> Floats:
    """A guess at the hypers, from the scale of the response alone."""
    model = layout.model
    hypers = np.full(layout.hypers, 0.5 * eta_scale(model)[1])
    hypers[layout.is_angle] = np.pi / 2
    for bundle in layout.bundles:
        hypers[bundle.hypers[: bundle.size]] /= bundle.term.design.spreads[bundle.effects]
    if model.categories:
        below = layout.category_counts.cumsum()
        hypers[layout.gap_hypers] = np.diff(model.family.link.forward(below[:-1] / below[-1]))
    hypers[layout.own_hypers] = [own.start for own in model.family.parameters]
    if layout.overlaps:
        hypers[layout.sigma_hypers] /= 10  # leave the total covariance room to move
    return hypers


def scatter(layout: Layout, priors: Priors, hypers: Floats, rng: np.random.Generator) -> Floats:
    """Hypers around the given ones, moved where need be to where the priors allow them."""
    spread = np.where(layout.is_angle, 0.2, 1.0)
    spread[layout.gap_hypers.start : layout.own_hypers.stop] = 0.2
    return allowed(layout, priors, hypers * np.exp(rng.uniform(-spread, spread)))


def allowed(layout: Layout, priors: Priors, hypers: Floats) -> Floats:
    """The nearest hypers that the priors do not rule out."""
    exponent = np.where(priors.on_variance, 0.5, 1.0)
    low, high = (priors.hyper_densities[end] ** exponent for end in ("low", "high"))

    def inside(values: Floats, at: range) -> Floats:
        margin = 0.1 * np.minimum(
            high[at] - low[at], np.where(values <= low[at], low[at], high[at])
        )
        values = np.where(values <= low[at], low[at] + margin, values)
        return np.where(values >= high[at], high[at] - np.where(margin < np.inf, margin, 0), values)

    hypers = np.where(layout.is_angle, np.clip(hypers, 0.2, np.pi - 0.2), hypers)
    if not (low.any() or np.isfinite(high).any() or layout.overlaps):
        return hypers
    lone = range(priors.first_lone_hyper, layout.hypers)
    hypers[lone] = inside(hypers[lone], lone)
    for bundle, covariance in zip(layout.bundles, priors.covariances, strict=True):
        root = covariance.frame @ covariance_root(hypers[bundle.hypers], bundle.size)
        sds = np.linalg.norm(root, axis=1)
        wanted = inside(sds, bundle.hypers[: bundle.size])
        root = np.linalg.solve(covariance.frame, root * (wanted / sds)[:, None])
        total = root @ root.T
        if covariance.overlap.size:
            total += hypers[priors.first_sigma] ** 2 * covariance.overlap
        hypers[bundle.hypers] = sds_and_angles(np.linalg.cholesky(total).astype(float))
    return hypers
