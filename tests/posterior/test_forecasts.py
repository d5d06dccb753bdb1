"""Predictions in time, against the dense covariance of fitted rows and new ones together."""

import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from poolwise.model.series import Moments
from poolwise.posterior.prediction import predictive
from poolwise.posterior.prediction.bridges import Walk
from poolwise.runtime.seeds import stream
from support.series import correlation, given, same, series_rows, walk_covariance

ROWS = series_rows(3, 8).query("t not in [5, 6]")
END = ROWS.t.max()
# Before, within and beyond a fitted series, and in a new one.
NEW = pd.DataFrame({"g": [0] * 7 + [9] * 3, "t": [END + 3, -2, 6, 5, END + 1, END + 9, 0, 6, 5, 0]})
NEW = NEW.assign(x=0.0, y=np.linspace(-1, 3, len(NEW)))
BOTH = pd.concat([ROWS, NEW])
IS_FITTED, NOISE = np.arange(len(BOTH)) < len(ROWS), 0.16 * np.eye(len(BOTH))
PRIORS = {"Intercept": "constant(0)", "sigma": "constant(0.4)"}
SD = {"sd": "constant(0.8)"}
MODELS = {
    "(1 | g) + ar(t, g)": (
        SD | {"ar": "constant(0.7)"},
        0.64 * same(BOTH.g) + 0.16 * correlation(BOTH, 0.7),
    ),
    "ar(t, g)": ({"ar": "constant(-0.8)"}, 0.16 * correlation(BOTH, -0.8)),
    "ar(t, g, latent=TRUE)": (SD | {"ar": "constant(0.7)"}, 0.64 * correlation(BOTH, 0.7) + NOISE),
    "rw(t)": (SD, 0.64 * walk_covariance(BOTH.t, 1, len(ROWS)) + NOISE),
    "rw(t, order=2)": (
        SD | {"t": "constant(0)"},
        0.64 * walk_covariance(BOTH.t, 2, len(ROWS)) + NOISE,
    ),
}


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    """A fit, and the mean and covariance of the new rows."""
    priors, covariance = MODELS[request.param]
    fit = pw.fit(
        f"y ~ x + {request.param}",
        ROWS,
        priors=PRIORS | priors | {"x": "constant(0)"},
        draws=1500,
        seed=1,
    )
    return fit, *given(covariance, BOTH.y, IS_FITTED)


def assert_normal(draws, mean, covariance):
    """To within five standard errors."""
    z = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    assert np.abs(z.mean(axis=1)).max() < 5 / len(draws) ** 0.5
    assert np.abs(np.cov(z) - np.eye(len(z))).max() < 5 * (2 / len(draws)) ** 0.5


def test_new_times_are_drawn_jointly_given_the_fitted_rows(case, monkeypatch):
    fit, mean, covariance = case
    monkeypatch.setattr(predictive, "_SPAN_VALUES", 20_000)  # three rows at a time
    assert_normal(fit.predict_draws(NEW, kind="outcome"), mean, covariance)


def test_intervals_widen_as_the_dense_ones_do(case):
    fit, mean, covariance = case
    table, sds = fit.predict(NEW, kind="outcome"), covariance.diagonal() ** 0.5
    np.testing.assert_allclose((table["mean"] - mean) / sds, 0, atol=0.07)
    np.testing.assert_allclose(table.upper - table.lower, 3.92 * sds, rtol=0.06)


def test_a_test_row_is_scored_given_the_fitted_rows_alone(case):
    fit, mean, covariance = case
    variances = covariance.diagonal()
    wanted = -((NEW.y - mean) ** 2 / variances + np.log(2 * np.pi * variances)) / 2
    found = pw.evaluate(fit, NEW).pointwise.log_score
    np.testing.assert_allclose(found, wanted, atol=0.05, rtol=0.03)


def test_a_saved_fit_forecasts_the_same(case, tmp_path):
    fit = case[0]
    fit.save(tmp_path / "fit.nc")
    loaded = pw.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit)
    np.testing.assert_array_equal(*(x.predict_draws(NEW, kind="outcome") for x in (fit, loaded)))


@pytest.fixture(scope="module")
def serial():
    priors = PRIORS | {"ar": "constant(0.7)"}
    return pw.fit("y ~ ar(t, g)", ROWS, priors=priors, draws=1500, seed=1)


def test_fitted_times_make_a_fresh_replicate_around_the_regression_mean(serial):
    assert not serial.predict_draws(BOTH).any()
    assert_normal(serial.predict_draws(kind="outcome"), 0, 0.16 * correlation(ROWS, 0.7))


def test_new_rows_that_name_no_series_are_in_one(serial):
    drawn = serial.predict_draws(NEW[["t"]][:7], kind="outcome", groups="new")
    assert_normal(drawn, 0, 0.16 * correlation(NEW[:7], 0.7))


def test_a_forecast_needs_the_fitted_rows(serial, tmp_path):
    serial.save(tmp_path / "fit.nc", data=False)
    with pytest.raises(pw.InputError, match="data=False"):
        pw.load(tmp_path / "fit.nc").predict(NEW, kind="outcome")


@pytest.mark.parametrize("groups", ["new", "typical", "average"])
def test_every_choice_of_groups_has_the_trend(groups):
    fit = pw.fit("y ~ rw(t)", ROWS, seed=1)
    np.testing.assert_allclose(fit.predict_draws(NEW, groups=groups), fit.predict_draws(NEW))
    scores = (pw.evaluate(fit, NEW, groups=x).pointwise.log_score for x in (groups, "fitted"))
    np.testing.assert_allclose(*scores)


def test_a_smooth_walk_keeps_its_digits_far_ahead():
    known, ahead = np.arange(5.0), np.arange(1.0, 20_001)
    moments = [Moments(np.zeros(x.size, int), x) for x in (known, 4 + ahead)]
    walk = Walk(2, moments[0], lambda at: known[at, None], moments[1], np.ones(1), stream)
    mean, variance = walk.given(places := np.array([0, 99, 19_999]))
    h = ahead[places]
    np.testing.assert_allclose(mean[:, 0], 4 + h, rtol=1e-6)
    np.testing.assert_allclose(variance[:, 0], h * (h + 1) * (2 * h + 1) / 6, rtol=1e-6)
