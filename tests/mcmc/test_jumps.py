"""Groups whose effects have two modes, against quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import poolwise as pw
from poolwise.diagnostics.convergence import diagnose
from poolwise.mcmc.running import verdict
from support.posteriors import LIMIT

SIGMA, NU = 0.05, 2
PRIORS = {"sigma": f"constant({SIGMA})", "nu": f"constant({NU})", "sd": "constant(1)"}


def split_groups():
    """Each has five rows at each of two heights, and some rows of one group are equal."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": np.arange(12).repeat(10), "x": np.tile([-1.0, 1.0], 60)})
    heights = rng.normal(size=12)[data.g] + np.tile([0, 1.0], 12).repeat(5)
    return data.assign(y=(heights + rng.normal(0, SIGMA / 2, 120)).round(2))


@pytest.mark.parametrize("term", ["(1 | g)", "(1 + x || g)"])
def test_each_mode_of_a_group_gets_its_share(term, monkeypatch):
    monkeypatch.setattr(verdict, "_GROUP_ESS", 600)
    data = split_groups()
    fit = pw.fit(f"y ~ 0 + {term}", data, "student_t", priors=PRIORS, seed=1)
    assert fit.converged
    for level, rows in data.groupby("g"):
        heights = rows.y.mean() + np.linspace(-1.2, 1.2, 400)[:, None, None]
        slopes = np.linspace(-1, 1, 201)[:, None] if "x" in term else np.zeros((1, 1))
        misses = rows.y.to_numpy() - heights - slopes * rows.x.to_numpy()
        logs = stats.t.logpdf(misses, NU, scale=SIGMA).sum(axis=2)
        mass = np.exp(logs - (heights**2 + slopes**2)[..., 0] / 2).sum(axis=1)
        share = mass[200:].sum() / mass.sum()
        draws = fit.draws(f"Intercept|g[{level}]")
        is_upper = (draws > rows.y.mean()).astype(float)
        error = np.sqrt(share * (1 - share) / diagnose(is_upper[..., None]).ess_bulk[0])
        assert abs(is_upper.mean() - share) < LIMIT * error < 0.15
