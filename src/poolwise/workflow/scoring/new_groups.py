"""Integrating over the effects of groups that a fit has not seen."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from poolwise.formula import EncodedGroup
from poolwise.jit.compile import kernel
from poolwise.jit.vectormath import exp, log
from poolwise.model.draws import Draws
from poolwise.model.family import WEIGHT, medians
from poolwise.posterior.population import stratified_normals
from poolwise.posterior.prediction.group_products import GroupProducts, Loaded
from poolwise.posterior.prediction.likelihoods import weighted_log_likelihood
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.runtime.arrays import Floats
from poolwise.runtime.seeds import Purpose, stream


def averaged_over_new(
    rows: RegressionPredictive, draws: Draws, terms: Sequence[EncodedGroup]
) -> RegressionPredictive:
    """The same rows, with a variance of eta in place of each new group's drawn effects."""
    available = draws.values[:, :: draws.stride, 0].size
    maker = GroupProducts(draws, rows.request, draws.stride, rows.request.chosen(available))
    products, variances = rows.products[:1], []
    for term, own, product in zip(draws.groups, terms, rows.products[1:], strict=True):
        assert own.codes is not None
        new = own.codes >= len(term.levels)
        products.append(replace(product, columns=product.columns * ~new))
        variances += [maker.variance(Loaded(term, product.columns * new))] if new.any() else []
    return replace(rows, products=products, variances=variances)


def log_scores(rows: RegressionPredictive) -> Floats:
    """The log of each row's unweighted likelihood, averaged over draws and over new groups."""
    rng, normals = stream(rows.request.seed, Purpose.SCORED_EFFECTS), np.empty(rows.draw_count)
    for half in (normals[::2], normals[1::2]) if rows.variances else ():
        half[:] = stratified_normals(rng, half.size)
    family = rows.family

    def score(span: slice) -> Floats:
        known = rows.observations.take(span)
        known = known._replace(weights=np.ones(known.y.size))
        eta, ratios = rows.centre(span), rows.variance(span)
        if ratios is not None:
            peaks = np.array(family.start(known), np.float64)
            out = family.evaluate(peaks, medians(rows.parameters(span)), known)
            _propose(eta.T, ratios.T, peaks, np.nan_to_num(out[WEIGHT], posinf=0), normals)
        values = weighted_log_likelihood(family, eta, rows.parameters(span), known)
        if ratios is not None:
            values += ratios
        peak = np.nan_to_num(values.max(axis=0), posinf=0, neginf=0)
        with np.errstate(divide="ignore"):
            return np.asarray(peak + np.log(np.exp(values - peak).mean(axis=0)))

    return np.concatenate(rows.map(score, "Scoring"))


@kernel
def _propose(
    eta: Floats, variance: Floats, peaks: Floats, curvatures: Floats, normals: Floats
) -> None:
    """Add an effect to each eta, (row, draw), and turn its variance into its log importance ratio.

    Effects drawn from the population alone seldom reach an unusual group, or hit a narrow
    likelihood. So every other draw aims where the row's own response would put its group.
    """
    aimed = normals.size // 2 / normals.size
    for i in range(eta.shape[0]):
        values, ratios, peak, curvature = eta[i], variance[i], peaks[i], curvatures[i]
        for d in range(normals.size):
            sd, root = math.sqrt(ratios[d]), math.sqrt(1 + curvature * ratios[d])
            centre = curvature * sd * (peak - values[d]) / (root * root)
            z = centre + normals[d] / root if d % 2 else normals[d]
            values[d] += sd * z
            # The aimed density is root e^gain times the population's.
            gain = 0.5 * (z * z - ((z - centre) * root) ** 2)
            lesser = exp(-math.fabs(gain))
            plain, drawn, shift = (lesser, 1.0, gain) if gain > 0 else (1.0, lesser, 0.0)
            ratios[d] = -shift - log((1 - aimed) * plain + aimed * root * drawn)
