import json

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats

import poolwise as pw
from poolwise.diagnostics.power_scaling import power_scale
from poolwise.model.frames import log_prior
from poolwise.workflow.refit import model_of
from support.made_fits import made_fit, visits
from support.trials import trial


def test_distances_equal_those_of_arviz():
    rng = np.random.default_rng(1)
    values = np.array([rng.normal(size=2000), rng.gamma(2, size=2000)])
    factor, powers = -0.3 * (values[0] - 1) ** 2 - 0.2 * values[1], (1 / 1.01, 1.01)
    weights = [np.exp((power - 1) * factor) for power in powers]
    expected = [array_stats._power_scale_sense(own, *weights, *powers) for own in values]
    np.testing.assert_allclose(power_scale(values, factor).distance, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("mean", "sd", "diagnosis"),
    [(1, 10, ""), (-1, 0.25, "prior and data compete"), (1, 0.03, "the data say little")],
)
def test_the_shift_of_a_normal_mean_is_the_exact_one(mean, sd, diagnosis):
    data, priors = {"y": [0.5, 1.5] * 8, "s": [1.0] * 16}, {"Intercept": pw.priors.Normal(mean, sd)}
    result = pw.sensitivity(pw.fit("y | se(s) ~ 1", data, priors=priors, draws=5000, seed=1))
    precision = 16 + sd**-2
    exact = np.log(2) * (mean - 1) * 16 / sd**2 / precision**1.5
    assert result.table.loc["Intercept", "prior_shift"] == pytest.approx(exact, rel=0.05, abs=0.03)
    assert result.table.loc["Intercept", "diagnosis"] == diagnosis
    assert ("hardly matters" in str(result)) == (not diagnosis)
    assert json.loads(json.dumps(result.to_json()))["sensitive"] == ["Intercept"] * bool(diagnosis)


def test_shifts_match_refits_under_scaled_priors():
    def fitted(power):
        priors = {
            "Intercept": "flat()",
            "week": pw.priors.Normal(0.2, 0.08 / np.sqrt(power)),
            "sd": pw.priors.Exponential(3 * power),
            "cor": pw.priors.LKJ(1 + 2 * power),
            "sigma^2": pw.priors.InvGamma(11 * power - 1, 4 * power),
        }
        data = trial(1, patients=15, slopes=0.5)
        return pw.fit("y ~ week + (week | patient)", data, priors=priors, draws=8000, seed=1)

    fit = fitted(1)
    moved = fitted(2**0.5).summary()["mean"] - fitted(2**-0.5).summary()["mean"]
    shifts = pw.sensitivity(fit).table["prior_shift"]
    np.testing.assert_allclose(shifts, moved / fit.summary()["sd"], atol=0.05)
    assert shifts.abs().max() > 0.3


def assert_log_prior(fit, quantities):
    expected = sum(fit.priors[k].prior.distribution().logpdf(v) for k, v in quantities.items())
    assert np.ptp(log_prior(model_of(fit), fit.priors, fit.posterior) - expected.ravel()) < 1e-9


def test_default_priors_are_scaled_where_they_sit_at_the_predictors_means():
    fit = made_fit("y ~ week + (week | g)")
    a, b, r = map(fit.draws, ["sd(Intercept|g)", "sd(week|g)", "cor(Intercept,week|g)"])
    centred = {
        "Intercept": fit.draws("Intercept") + 2 * fit.draws("week"),
        "sd(Intercept|g)": np.sqrt(a**2 + 4 * r * a * b + 4 * b**2),
    }
    assert_log_prior(fit, centred | {k: fit.draws(k) for k in ("week", "sd(week|g)", "sigma")})


def test_default_priors_of_thresholds_sit_at_the_predictors_means():
    fit = made_fit("grade ~ week", family="ordinal")
    cuts = {k: fit.draws(k) - 2 * fit.draws("week") for k in ("threshold[1]", "threshold[2]")}
    assert_log_prior(fit, cuts | {"week": fit.draws("week")})


def test_a_splines_own_coefficients_are_not_scaled():
    priors = {
        "Intercept": "flat()",
        "coef": "flat()",
        "sigma": "uniform(0, 9)",
        "sd": "normal(0, 1)",
    }
    fit = made_fit("y ~ s(x)", visits(), priors=priors)
    found = log_prior(model_of(fit), fit.priors, fit.posterior)
    assert np.ptp(found - stats.norm.logpdf(fit.draws("sd(s(x))")).ravel()) < 1e-9


@pytest.mark.filterwarnings("ignore::poolwise.FitWarning")
def test_totals_are_scored_in_place_of_what_the_data_cannot_tell_apart():
    fit = pw.fit("y ~ arm + (0 + C(week) | patient)", trial(1), seed=1, draws=200)
    found, totals = pw.sensitivity(fit), list(fit.total_covariance_draws.names)
    assert list(found.table.index) == ["Intercept", "arm[placebo]", *totals]
    assert set(found.unidentified) == set(fit.summary().index[2:])
    assert "in place of sigma" in found.verdict
    assert "decide every estimate." not in found.verdict
    density = log_prior(model_of(fit), fit.priors, fit.posterior)
    slope = np.cov(fit.draws(totals[0]).ravel(), density)[0, 1] / fit.draws(totals[0]).std()
    assert found.table.loc[totals[0], "prior_shift"] == pytest.approx(slope * np.log(2), rel=0.05)
