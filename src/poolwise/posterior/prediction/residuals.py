"""The log-likelihoods of Gaussian responses whose residuals are correlated."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from poolwise.model import names
from poolwise.model.draws import Draws
from poolwise.model.special import LOG_ROOT_TWO_PI
from poolwise.posterior.prediction.regression import RegressionPredictive
from poolwise.runtime.arrays import Floats


def residual_correlations(draws: Draws, responses: Sequence[str], stride: int = 1) -> Floats:
    """(draw, response, response)."""
    values = draws.columns((names.residual_cor(*x) for x in combinations(responses, 2)), stride)
    matrices = np.tile(np.eye(len(responses)), (len(values), 1, 1))
    a, b = np.triu_indices(len(responses), 1)
    matrices[:, a, b] = matrices[:, b, a] = values
    return matrices


def conditional_log_likelihoods(
    draws: Draws, scored: Mapping[str, RegressionPredictive]
) -> dict[str, Floats]:
    """Of each value, given those of the others that its row has: (draw, row of the table).

    `scored` has all the correlated responses, in their order, for every draw of one table.
    """
    matrices = residual_correlations(draws, list(scored), draws.paired_stride)
    standard = np.stack([_standardised(own) for own in scored.values()], axis=-1)
    found = np.full_like(standard, np.nan)
    patterns, kinds = np.unique(~np.isnan(standard[0]), return_inverse=True, axis=0)
    for kind, pattern in enumerate(patterns):
        rows, present = np.flatnonzero(kinds == kind)[:, None], np.flatnonzero(pattern)
        precisions = np.linalg.inv(matrices[:, present[:, None], present])
        own = precisions.diagonal(0, 1, 2)[:, None]
        pulls = standard[:, rows, present] @ precisions
        found[:, rows, present] = 0.5 * (np.log(own) - pulls**2 / own) - LOG_ROOT_TWO_PI
    return {
        name: found[..., at] - np.log(_sigmas(own)) for at, (name, own) in enumerate(scored.items())
    }


def _sigmas(rows: RegressionPredictive) -> Floats:
    return rows.gather(lambda span: rows.parameters(span)["sigma"])


def _standardised(rows: RegressionPredictive) -> Floats:
    return rows.gather(lambda span: rows.observations.y[span] - rows.eta(span)) / _sigmas(rows)
