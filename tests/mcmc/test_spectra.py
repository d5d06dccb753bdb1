import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from poolwise.mcmc.planning import spectra
from poolwise.mcmc.planning.squares import Squares

pytestmark = pytest.mark.filterwarnings("ignore::poolwise.FitWarning")
WIDTH = spectra.LEAST_WIDTH + 3


def wide_rows(size):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.normal(size=(size, WIDTH)) * rng.lognormal(size=WIDTH)).add_prefix("x")
    return rows.assign(y=rows.x0 + rng.normal(size=size))


@pytest.mark.parametrize("size", [90, 300])
def test_a_wide_regression_matches_quadrature_over_sigma(size, monkeypatch):
    found, diagonalise = [], spectra._diagonalise
    monkeypatch.setattr(spectra, "_diagonalise", lambda *x: found.append(x) or diagonalise(*x))
    rows = wide_rows(size)
    priors = {"coef": "normal(0.02, 0.1)", "sigma": "exponential(1)"}
    fit = pw.fit("y ~ 0 + .", rows, priors=priors, seed=1, draws=1500)
    x, y = rows.drop(columns="y").to_numpy(), rows.y.to_numpy()
    values, vectors = np.linalg.eigh(0.01 * x @ x.T)
    misses, sigmas = vectors.T @ (y - 0.02 * x.sum(axis=1)), np.linspace(0.001, 4, 2000)
    variances, loadings = values + sigmas[:, None] ** 2, 0.01 * x.T @ vectors
    weights = -sigmas - 0.5 * (np.log(variances) + misses**2 / variances).sum(axis=1)
    weights = np.exp(weights - weights.max()) / np.exp(weights - weights.max()).sum()
    means = np.column_stack([0.02 + (misses / variances) @ loadings.T, sigmas])
    within = np.column_stack([0.01 - (1 / variances) @ (loadings**2).T, 0 * sigmas])
    sds = np.sqrt(weights @ (within + means**2) - (weights @ means) ** 2)
    draws = fit.posterior.columns([*rows.columns[:-1], "sigma"])
    assert found
    assert np.abs((draws.mean(axis=0) - weights @ means) / sds).max() < 0.07
    np.testing.assert_allclose(draws.std(axis=0), sds, rtol=0.06)


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ f + (1 | g)", "gaussian"), ("count ~ f", "negative_binomial")]
)
def test_axes_and_a_factorisation_give_one_posterior(formula, family, monkeypatch):
    rng = np.random.default_rng(2)
    f, g = np.arange(12 * WIDTH) % WIDTH, rng.integers(10, size=12 * WIDTH)
    eta = 2 + 0.5 * rng.normal(size=WIDTH)[f]
    y, count = eta + rng.normal(size=10)[g] + rng.normal(size=f.size), np.exp(eta)
    count = rng.poisson(count * rng.gamma(5, 0.2, f.size))
    rows = pd.DataFrame({"f": [f"f{x}" for x in f], "g": g, "y": y, "count": count})
    on_axes = pw.fit(formula, rows, family, seed=1).summary()
    monkeypatch.setattr(spectra, "LEAST_WIDTH", 10**6)
    factorised = pw.fit(formula, rows, family, seed=2).summary()
    assert ((on_axes["mean"] - factorised["mean"]) / factorised["sd"]).abs().max() < 0.2
    np.testing.assert_allclose(on_axes["sd"], factorised["sd"], rtol=0.15)


@pytest.mark.parametrize("least", [0.0, -1.0])
@pytest.mark.parametrize("patterns", [50, 100_000])
def test_weighted_squares_match_the_plain_product(patterns, least):
    rng = np.random.default_rng(3)
    columns = np.sin(np.outer(rng.normal(size=WIDTH), rng.integers(patterns, size=600)))
    weights = rng.uniform(least, 1, 600)
    expected = np.einsum("ir,jr,r->ij", columns, columns, weights)
    np.testing.assert_allclose(Squares(columns).weighted(weights), expected, atol=1e-10)
