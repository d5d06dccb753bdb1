"""Integrating over the effects of groups that a fit has not seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from poolwise.formula import EncodedGroup
from poolwise.model.draws import Draws
from poolwise.model.family import WEIGHT
from poolwise.model.observations import Observations
from poolwise.posterior.population import stratified_normals
from poolwise.posterior.prediction.group_products import GroupProducts
from poolwise.posterior.prediction.likelihoods import weighted_log_likelihood
from poolwise.posterior.prediction.products import sum_of
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.runtime.arrays import Floats
from poolwise.runtime.seeds import stream

_EFFECTS = 7_106  # a branch of the seed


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
        variances += [maker.variance(term, product.columns * new)] if new.any() else []
    return replace(rows, products=products, variances=variances)


def log_scores(rows: RegressionPredictive) -> Floats:
    """The log of each row's unweighted likelihood, averaged over draws and over new groups."""
    rng, count = stream(rows.request.seed, _EFFECTS), rows.draw_count
    normals = np.empty((count, 1))
    for half in (normals[::2, 0], normals[1::2, 0]) if rows.variances else ():
        half[:] = stratified_normals(rng, half.size)

    def score(span: slice) -> Floats:
        known = rows.observations.take(span)
        known = known._replace(weights=np.ones(known.y.size))
        eta, ratios = sum_of(rows.products, span, rows.offset[span], count), np.zeros(1)
        if rows.variances:
            variance = sum_of(rows.variances, span, np.zeros(known.y.size), count)
            effects, ratios = _propose(rows, known, eta, np.sqrt(variance.clip(0)), normals)
            eta += effects
        values = weighted_log_likelihood(rows.family, eta, rows.parameters, known)
        values += ratios
        peak = np.nan_to_num(values.max(axis=0), neginf=0)
        values -= peak
        with np.errstate(divide="ignore"):
            return np.asarray(peak + np.log(np.exp(values, out=values).mean(axis=0)))

    return np.concatenate(rows.map(score, "Scoring"))


def _propose(
    rows: RegressionPredictive, known: Observations, eta: Floats, sd: Floats, normals: Floats
) -> tuple[Floats, Floats]:
    """An effect for each (draw, row), and the log of its importance ratio.

    Effects drawn from the population alone seldom reach an unusual group, or hit a narrow
    likelihood. So every other draw aims where the row's own response would put its group.
    """
    family, out = rows.family, np.empty((3, known.y.size))
    peak = np.array(family.start(known))
    family.kernel(known, 0, peak, np.median(rows.parameters, axis=0), out)
    pull = np.nan_to_num(out[WEIGHT], posinf=0) * sd
    precision = 1 + pull * sd
    centre, width = pull * (peak - eta) / precision, precision**-0.5
    z = np.empty_like(eta)
    z[::2], z[1::2] = normals[::2], centre[1::2] + width[1::2] * normals[1::2]
    aimed = len(z) // 2 / len(z)
    gain = 0.5 * (z**2 - ((z - centre) / width) ** 2) - np.log(width)
    with np.errstate(divide="ignore"):
        ratios = -np.logaddexp(np.log1p(-aimed), np.log(aimed) + gain)
    return sd * z, ratios
