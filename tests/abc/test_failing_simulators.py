"""Simulators that give NaN at some parameter values. The posterior is conditional on success."""

import numpy as np
import pytest

import poolwise as pw
from support.simulators import faults, fit_line, line, line_data


def failing(where):
    return lambda p, rows, rng: np.where(where(p, rng), np.nan, line(p, rows, rng))


@pytest.fixture(scope="module")
def exact():
    priors = {"Intercept": "normal(0, 5)", "x": "normal(0, 2)"}
    priors |= {"sd": "normal(0, 2)", "sigma": "exponential(1)"}
    fit = pw.fit("y ~ x + (1 | g)", line_data(), priors=priors, draws=15_000, seed=0)
    names = {"level": "Intercept", "slope": "x", "sigma": "sigma", "sd(level|g)": "sd(Intercept|g)"}
    return {name: fit.draws(other) for name, other in names.items()}


@pytest.mark.parametrize(
    "where",
    [
        pytest.param(lambda p, rng: p["slope"] < 0.47, id="straight"),
        pytest.param(lambda p, rng: p["slope"] < p["sigma"] ** 2, id="curved"),
    ],
)
def test_a_boundary_truncates_the_posterior(where, exact):
    fit = fit_line(failing(where), simulations=100_000)
    allowed = ~where(exact, None)
    assert fit.converged
    assert not faults(fit, {name: own[allowed] for name, own in exact.items()})
    assert where({name: fit.draws(name) for name in exact}, None).mean() < 0.02


def test_failures_that_set_in_gently_tilt_the_posterior(exact):
    def where(p, rng):
        return rng.logistic(size=p["slope"].shape) > 2 + 2 * p["slope"]

    fit = fit_line(failing(where), simulations=100_000)
    rng = np.random.default_rng(0)
    allowed = ~np.any([where(exact, rng) for _group in range(6)], axis=0)
    assert fit.converged
    assert not faults(fit, {name: own[allowed] for name, own in exact.items()})


def test_a_cliff_that_is_no_boundary_fails_the_verdict():
    simulator = failing(lambda p, rng: (p["slope"] < 0.47) & (rng.random(p["slope"].shape) < 0.3))
    with pytest.warns(pw.FitWarning, match="fails far more often at some parameter values"):
        assert not fit_line(simulator, simulations=100_000).converged


def test_a_round_with_too_few_successes_is_topped_up(exact):
    def where(p, rng):
        return np.abs(p["slope"] - 0.5) > 0.2

    fit = fit_line(failing(where), simulations=60_000)
    assert fit.verdict.facts["simulations"] <= 60_000
    assert not faults(fit, {name: own[~where(exact, None)] for name, own in exact.items()})
