"""Leaving out rows that are related in time, against the dense covariance of all the rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

import poolwise as pw
from poolwise.formula import build_model

SD, SIGMA, AR = 1.3, 0.6, 0.6
TIMES = np.array([1.0, 2, 3, 5, 6, 7, 8, 11, 12, 13, 14, 15])
ROWS = pd.DataFrame(
    {"t": TIMES, "g": np.arange(12) // 2, "y": np.random.default_rng(1).normal(0, 1.5, 12)}
)


def random_covariance(structure):
    """Of the effects and the residuals."""
    if structure is None:
        same = ROWS.g.to_numpy() == ROWS.g.to_numpy()[:, None]
        return same * (SD**2 + SIGMA**2 * AR ** np.abs(TIMES - TIMES[:, None]))
    precision = structure.precision_at(AR).toarray()
    sums = [np.isin(range(len(precision)), own) for own in structure.sums_to_zero]
    free = linalg.null_space(np.array(sums, float).reshape(-1, len(precision)))
    covariance = free @ np.linalg.solve(free.T @ precision @ free, free.T)
    return SD**2 * covariance[:12, :12] + SIGMA**2 * np.eye(12)


@pytest.mark.parametrize(
    "term", ["rw(t)", "rw(t, order=2)", "ar(t, latent=TRUE)", "(1 | g) + ar(t, g)"]
)
def test_a_row_is_scored_given_the_other_times(term):
    model = build_model(f"y ~ {term}", ROWS).model
    fixed = model.predictors[0].fixed
    priors = {"sd": f"constant({SD})", "sigma": f"constant({SIGMA})"}
    priors |= dict.fromkeys(fixed.names, "normal(0, 1)")
    priors |= {x: f"constant({AR})" for x in model.parameters.names if x.startswith("ar")}
    fit = pw.fit(f"y ~ {term}", ROWS, priors=priors, draws=2000, seed=1)
    columns = np.vander(TIMES, len(fixed.names))  # the intercept, and any slope
    between = columns @ columns.T + random_covariance(model.latents[0].structure)
    inverse = np.linalg.inv(between)
    sds = inverse.diagonal() ** -0.5
    wanted = stats.norm.logpdf(inverse @ ROWS.y * sds**2, scale=sds)
    found = pw.loo(fit, refits=20).pointwise
    np.testing.assert_allclose(found["elpd"], wanted, atol=0.15)
