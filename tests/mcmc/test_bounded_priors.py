"""Coefficients with bounded priors, and parameters that are constant."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import poolwise as pw
from poolwise.model.priors import as_prior

RNG = np.random.default_rng(3)
X = RNG.normal(2000, 2, 60)  # far from zero, so that the intercept must follow the slope
DATA = pd.DataFrame({"x": X, "g": np.arange(60) % 10, "s": 1.0})
DATA["y"] = 0.03 * (X - 2000) + RNG.normal(size=60)
DATA["event"] = RNG.random(60) < special.expit(-0.3 * (X - 2000))
BOUNDED = [
    "uniform(0, 0.05)",
    "half_normal(0, 1)",
    "lognormal(-3, 1)",
    "uniform(-1, -0.2)",
    "gamma(0.7, 1)",
]


def assert_moments(fit, name, grid, log_density):
    weights = np.exp(log_density - log_density.max())
    mean = np.average(grid, weights=weights)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=weights))
    found = fit.summary().loc[name]
    assert fit.converged
    assert found["mean"] == pytest.approx(mean, abs=4 * found["mcse"])
    assert found["sd"] == pytest.approx(sd, rel=0.12)


def quantile_grid(prior):
    return as_prior(prior).distribution().ppf((np.arange(4000) + 0.5) / 4000)


@pytest.mark.parametrize("prior", BOUNDED)
def test_a_gaussian_slope_agrees_with_quadrature(prior):
    priors = {"x": prior, "Intercept": "flat()", "sigma": "flat()"}
    fit, grid = pw.fit("y ~ x", DATA, priors=priors, seed=1), quantile_grid(prior)
    squares = (DATA.y.to_numpy() - grid[:, None] * X).var(axis=1)
    assert_moments(fit, "x", grid, -(60 - 2) / 2 * np.log(squares))
    assert (fit.draws("Intercept") + 2000 * fit.draws("x")).std() < 0.3


@pytest.mark.parametrize("prior", BOUNDED[1:4])
def test_a_logistic_slope_agrees_with_quadrature(prior):
    fit = pw.fit("event ~ 0 + I(x - 2000)", DATA, "bernoulli", priors={"coef": prior}, seed=1)
    grid, signs = quantile_grid(prior), 2 * DATA.event.to_numpy() - 1
    density = special.log_expit(grid[:, None] * (X - 2000) * signs).sum(axis=1)
    assert_moments(fit, fit.summary().index[0], grid, density)


@pytest.mark.parametrize(("left", "family"), [("y", "gaussian"), ("event", "bernoulli")])
def test_a_constant_coefficient_is_an_offset(left, family):
    given = {"Intercept": "flat()", "sd": "exponential(1)"} | (
        {"sigma": "exponential(1)"} if left == "y" else {}
    )
    held = pw.fit(
        f"{left} ~ x + (1 | g)", DATA, family, priors=given | {"x": "constant(0.2)"}, seed=1
    )
    moved = pw.fit(f"{left} ~ offset(0.2 * x) + (1 | g)", DATA, family, priors=given, seed=2)
    assert held.converged
    assert (held.draws("x") == 0.2).all()
    assert np.isnan(held.summary().loc["x", "r_hat"])
    for name, row in moved.summary().iterrows():
        own = held.summary().loc[name]
        assert own["mean"] == pytest.approx(row["mean"], abs=4 * np.hypot(own["mcse"], row["mcse"]))


def test_constant_spreads_give_generalised_least_squares():
    priors = {"sigma": "constant(0.8)", "sd^2": "constant(0.25)", "Intercept": "flat()"}
    fit = pw.fit("y ~ 1 + (1 | g)", DATA, priors=priors, seed=1)
    assert fit.converged
    assert (fit.draws("sd(Intercept|g)") == 0.5).all()
    assert fit.draws("Intercept").std() == pytest.approx(np.sqrt(0.025 + 0.64 / 60), rel=0.07)
    assert "constant(0.8) (yours)" in str(fit)


def test_a_constant_correlation_holds_the_sampler_s_too():
    data = DATA.assign(a=np.arange(60) // 10 % 2, b=1 - np.arange(60) // 10 % 2)
    priors = {"cor": "constant(0.99)", "sd": "constant(1)"}
    effects = pw.fit("y ~ (0 + a + b | g)", data, priors=priors, seed=1).posterior.groups[0].values
    assert (effects[:, :, 0] - effects[:, :, 1]).std() == pytest.approx(np.sqrt(0.02), rel=0.1)
