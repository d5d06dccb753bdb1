"""Where chains begin: near the data's scale, inside the priors, and apart from each other."""

import numpy as np

from poolwise.mcmc.kernels.state import PriorTables
from poolwise.mcmc.planning.layout import Layout, covariance_root, sds_and_angles
from poolwise.model.parameters import Role
from poolwise.model.response import first_guesses
from poolwise.runtime.arrays import Floats


def typical_hypers(layout: Layout) -> Floats:
    """A guess at the hypers, from the scale of the response alone."""
    model, hypers = layout.model, np.full(layout.hypers, np.pi / 2)
    for component in layout.components:
        for effect, (k, own) in enumerate(model.loadings(component.place)[component.effects]):
            size = layout.scales[k].unit / component.latent.spreads[own.effect]
            hypers[component.first_hyper + effect] = size / 2
    for predictor, scale in zip(model.predictors, layout.scales, strict=True):
        hypers[[layout.hyper_of[smooth.sd_name] for smooth in predictor.smooths]] = scale.unit / 2
    for response in model.responses:
        for name, value in first_guesses(response, layout.scales[response.predictor].unit).items():
            hypers[layout.hyper_of[name]] = layout.hyper_at(layout.hyper_of[name], value)
    if layout.totals:
        hypers[layout.sigma_hypers] /= 10  # leave the total covariance room to move
    return hypers


def scatter(
    layout: Layout, priors: PriorTables, hypers: Floats, rng: np.random.Generator
) -> Floats:
    """Hypers around the given ones, moved where need be to where the priors allow them."""
    spread = np.where(layout.is_spread | layout.has_role(Role.SIGMA), 1.0, 0.2)
    return allowed(layout, priors, hypers * np.exp(rng.uniform(-spread, spread)))


def allowed(layout: Layout, priors: PriorTables, hypers: Floats) -> Floats:
    """The nearest hypers that the priors do not rule out."""
    exponent = np.where(priors.on_variance, 0.5, 1.0)
    low, high = (priors.hyper_densities[end] ** exponent for end in ("low", "high"))
    for at in np.flatnonzero(layout.units):
        low[at], high[at] = layout.hyper_at(at, low[at]), layout.hyper_at(at, high[at])

    def inside(values: Floats, at: range) -> Floats:
        margin = 0.1 * np.minimum(
            high[at] - low[at], np.where(values <= low[at], low[at], high[at])
        )
        values = np.where(values <= low[at], low[at] + margin, values)
        return np.where(values >= high[at], high[at] - np.where(margin < np.inf, margin, 0), values)

    hypers = np.where(layout.is_angle, np.clip(hypers, 0.2, np.pi - 0.2), hypers)
    if not (low.any() or np.isfinite(high).any() or layout.totals):
        return hypers
    lone = range(priors.first_lone_hyper, layout.hypers)
    hypers[lone] = inside(hypers[lone], lone)
    for component, covariance in zip(layout.components, priors.covariances, strict=True):
        root = covariance.frame @ covariance_root(hypers[component.hypers], component.size)
        sds = np.linalg.norm(root, axis=1)
        wanted = inside(sds, component.hypers[: component.size])
        root = np.linalg.solve(covariance.frame, root * (wanted / sds)[:, None])
        total = root @ root.T
        if covariance.residual.size:
            total += hypers[priors.first_sigma] ** 2 * covariance.residual
        hypers[component.hypers] = sds_and_angles(np.linalg.cholesky(total).astype(float))
    return hypers
