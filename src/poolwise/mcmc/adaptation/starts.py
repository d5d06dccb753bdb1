"""Where chains begin: near the data's scale, inside the priors, and apart from each other."""

import numpy as np

from poolwise.mcmc.kernels.state import PriorTables
from poolwise.mcmc.planning.components import covariance_root, sds_and_angles
from poolwise.mcmc.planning.layout import Layout
from poolwise.model.model import Model
from poolwise.model.parameters import Role
from poolwise.model.pooled.curves import has_curve
from poolwise.model.response import first_guesses
from poolwise.model.starts import least_squares
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing


def typical_hypers(layout: Layout) -> Floats:
    """A guess at the hypers, from the scale of the response alone."""
    model, hypers = layout.model, np.full(layout.hypers, np.pi / 2)
    for component in layout.components:
        for k, own in model.loadings(component.place):
            if 0 <= (effect := own.effect - component.effects.start) < component.size:
                size = layout.scales[k].unit / component.latent.spreads[own.effect]
                hypers[component.first_hyper + effect] = size / 2
    for predictor, scale in zip(model.predictors, layout.scales, strict=True):
        hypers[[layout.hyper_of[smooth.sd_name] for smooth in predictor.smooths]] = scale.unit / 2
        # From a short length-scale the way up is plain; from a long one, fine detail is noise.
        for smooth in predictor.smooths:
            highest = smooth.spectrum.frequencies.max(axis=0) if smooth.spectrum else ()
            for name, frequency in zip(smooth.length_names, highest, strict=True):
                hypers[layout.hyper_of[name]] = 2.5 / frequency
    for response in model.responses:
        for name, value in first_guesses(response, layout.scales[response.predictor].noise).items():
            if (at := layout.hyper_of.get(name)) is not None:
                hypers[at] = layout.hyper_at(at, value)
    for latent in model.latents:
        if (row := latent.structure_parameter) and latent.structure and latent.structure.dependence:
            at, start = layout.hyper_of[row.name], latent.structure.dependence.parameter.start
            hypers[at] = layout.hyper_at(at, start)
    hypers[[layout.hyper_of[name] for name in layout.residual]] = 0.5
    hypers[list(layout.first_scales)] = list(layout.first_scales.values())
    beta = least_squares_beta(model) if layout.anchors else np.zeros(0)
    for shaping in (own.shaping for own in model.responses if own.shaping and layout.anchors):
        for k in map(shaping.places.__getitem__, shaping.links):
            beta[model.spans[k].start + np.array(model.predictors[k].fixed.levelling, int)] = (
                layout.scales[k].centre
            )
    for hyper, weights in zip(layout.anchor_hypers, layout.anchors.values(), strict=True):
        least = 0.01 * np.linalg.norm(weights * layout.typical_beta)
        value = float(weights @ beta if layout.units[hyper] else max(weights @ beta, least))
        hypers[hyper] = layout.hyper_at(hyper, value)
    if layout.totals:
        hypers[layout.sigma_hypers] /= 10  # leave the total covariance room to move
    return hypers


def least_squares_beta(model: Model) -> Floats:
    """Each response's own predictor fitted to it, with no group effects and no priors."""
    beta = np.zeros(len(model.basis))
    for own in (own for own in model.responses if not has_curve(own)):
        predictor = model.predictors[own.predictor]
        target, span = own.family.start(own.rows) - predictor.offset, model.spans[own.predictor]
        beta[span] = least_squares(predictor.fixed.columns, target, own.rows.weights[None])[0]
    return beta


def _with_constants(layout: Layout, hypers: Floats) -> Floats:
    if not layout.constants:
        return hypers
    for hyper in np.flatnonzero(layout.is_held).tolist():
        hypers[hyper] = layout.hyper_at(
            hyper, layout.constants[layout.hyper_parameters[hyper].name]
        )
    for own in layout.components:
        moved = own.size > 1 and (own.basis != np.eye(own.size)).any(axis=1)
        held, names = layout.is_held[own.hypers], [row.name for row in own.parameters]
        if (held[: own.size] & moved).any() or (held[own.size :].any() and np.any(moved)):
            raise InputError(
                f"Among {listing(names)}, only the sd of a slope can be constant while the effects "
                "are correlated. Write the term with || instead."
            )
        if held[own.size :].any():
            hypers[own.hypers[own.size :]] = _angles(layout.constants[names[-1]], own.size)
    if layout.residual and layout.residual[0] in layout.constants:
        angles = _angles(layout.constants[layout.residual[0]], len(layout.model.correlated))
        hypers[-angles.size :] = (1 + np.cos(angles)) / 2
    return hypers


def _angles(correlation: float, size: int) -> Floats:
    if correlation <= -1 / (size - 1):
        raise InputError(f"No {size} things can all have a correlation of {correlation:g}.")
    matrix = correlation + (1 - correlation) * np.eye(size)
    return sds_and_angles(np.linalg.cholesky(matrix).astype(float))[size:]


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
    for at in np.flatnonzero(layout.units).tolist():
        low[at], high[at] = layout.hyper_at(at, low[at]), layout.hyper_at(at, high[at])

    def inside(values: Floats, at: range) -> Floats:
        margin = 0.1 * np.minimum(
            high[at] - low[at], np.where(values <= low[at], low[at], high[at])
        )
        values = np.where(values <= low[at], low[at] + margin, values)
        return np.where(values >= high[at], high[at] - np.where(margin < np.inf, margin, 0), values)

    hypers = np.where(layout.is_angle, hypers.clip(0.2, np.pi - 0.2), hypers)
    if not (low.any() or np.isfinite(high).any() or layout.totals):
        return _with_constants(layout, hypers)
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
    return _with_constants(layout, hypers)
