from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from poolwise.jit.compile import kernel
from poolwise.jit.pointers import call
from poolwise.jit.structs import packed
from poolwise.mcmc.kernels.factors import FRONT
from poolwise.mcmc.kernels.state import Chain
from poolwise.mcmc.planning import spectra
from poolwise.mcmc.planning.allocation import new_factor
from poolwise.mcmc.planning.blocks import BlockPlan
from poolwise.runtime.squares import Squares

pytestmark = pytest.mark.filterwarnings("ignore::poolwise.FitWarning")
WIDTH = spectra.LEAST_WIDTH + 3


def spy_on_spectra(monkeypatch):
    found, find = [], spectra._spectrum
    monkeypatch.setattr(spectra, "_spectrum", lambda *x: found.append(find(*x)) or found[-1])
    return found


def wide_rows(size):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.normal(size=(size, WIDTH)) * rng.lognormal(size=WIDTH)).add_prefix("x")
    return rows.assign(y=rows.x0 + rng.normal(size=size))


@pytest.mark.parametrize("size", [90, 300])
def test_a_wide_regression_matches_quadrature_over_sigma(size, monkeypatch):
    found = spy_on_spectra(monkeypatch)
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
    ("formula", "family", "priors"),
    [
        ("y ~ f + (1 | g)", "gaussian", None),
        ("count ~ f", "negative_binomial", None),
        ("y ~ f + s(x) + g", "gaussian", {"Intercept": "cauchy(0, 0.1)", "g": "uniform(0, 1)"}),
    ],
)
def test_axes_and_a_factorisation_give_one_posterior(formula, family, priors, monkeypatch):
    found = spy_on_spectra(monkeypatch)
    rng = np.random.default_rng(2)
    f, g = np.arange(12 * WIDTH) % WIDTH, rng.integers(10, size=12 * WIDTH)
    eta = 2 + 0.5 * rng.normal(size=WIDTH)[f]
    y, count = eta + rng.normal(size=10)[g] + rng.normal(size=f.size), np.exp(eta)
    count = rng.poisson(count * rng.gamma(5, 0.2, f.size))
    rows = pd.DataFrame({"f": [f"f{x}" for x in f], "g": g, "y": y, "count": count})
    rows["x"] = np.sin(y) + rng.normal(size=f.size)
    on_axes = pw.fit(formula, rows, family, priors=priors, seed=1).summary()
    assert found
    monkeypatch.setattr(spectra, "LEAST_WIDTH", 10**6)
    factorised = pw.fit(formula, rows, family, priors=priors, seed=2).summary()
    assert ((on_axes["mean"] - factorised["mean"]) / factorised["sd"]).abs().max() < 0.2
    np.testing.assert_allclose(on_axes["sd"], factorised["sd"], rtol=0.15)


@kernel
def solve(spectrum, factor, scale, chain, vector):
    call(spectrum.rescale, (spectrum, factor, scale, chain))
    call(spectrum.whiten, (spectrum, factor, vector))
    call(spectrum.unwhiten, (spectrum, factor, vector))


@pytest.mark.parametrize("loose", [0, 4])
def test_solves_and_determinants_match_dense_ones_at_every_scale(loose):
    rng, size = np.random.default_rng(4), 33
    x, root, weights = (rng.normal(size=(rows, size)) for rows in (25, 50, loose))
    gram, prior, gradient, pull = x.T @ x, root.T @ root, *rng.normal(size=(2, size))
    sparsity = SimpleNamespace(links=np.zeros(0), fronts=SimpleNamespace(shapes=np.zeros(0, FRONT)))
    plan = BlockPlan((), np.zeros(0, int), np.arange(size), sparsity, ())
    flat, table, precisions = np.zeros(0), np.zeros((0, 0)), rng.exponential(size=loose)
    state = flat, flat, precisions, flat, gradient[None], flat, table, flat, table, np.zeros(0, int)
    chain, factor = packed(Chain(*state)), packed(new_factor(plan))
    factor.memory[:] = np.nan
    spectrum = spectra._spectrum(gram, prior, 3.0, np.arange(loose), weights)
    spectrum = packed(spectra._with_kernels(spectrum, plan, chain))
    for scale, share in (0.5, 1), (0.7, 1), (1e4, 1), (1e-6, 1), (1e-6, 2), (2.0, 2):
        matrix = scale * gram + prior + weights.T * precisions @ weights
        vector = share * pull + scale * gradient
        expected = np.linalg.solve(matrix, vector)
        solve(spectrum, factor, scale, chain, vector)
        np.testing.assert_allclose(vector, expected, atol=1e-9 * np.abs(expected).max())
        assert factor.log_roots[0] == pytest.approx(-0.5 * np.linalg.slogdet(matrix)[1], rel=1e-10)


@pytest.mark.parametrize("least", [0.0, -1.0])
@pytest.mark.parametrize("patterns", [50, 100_000])
def test_weighted_squares_match_the_plain_product(patterns, least):
    rng = np.random.default_rng(3)
    columns = np.sin(np.outer(rng.normal(size=WIDTH), rng.integers(patterns, size=600)))
    weights = rng.uniform(least, 1, 600)
    expected = np.einsum("ir,jr,r->ij", columns, columns, weights)
    np.testing.assert_allclose(Squares(columns).weighted(weights), expected, atol=1e-10)
