import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from support.pictures import band_limits, family_fit, quick_fit, weight_fit, words
from support.trials import responses, trial


def test_the_two_bands_are_the_mean_and_a_new_observation():
    fit, figure = weight_fit(), pw.plot.fitted(weight_fit())
    assert {"Mean, with its 95% interval", "95% interval for a new observation"} < set(
        words(figure)
    )
    asked = [("mean", "average"), ("outcome", "new")]
    for band, (kind, groups) in zip(figure.axes[0].collections, asked, strict=True):
        x, *limits = band_limits(band)
        expected = fit.predict({"week": x, "woman": "new"}, kind=kind, groups=groups)
        np.testing.assert_allclose(limits, expected[["lower", "upper"]].T, atol=0.15)


def test_a_missed_visit_gets_the_interval_for_a_new_observation():
    data = pw.datasets.load("weight_gain")
    missed = data[data.gain.isna()].head(1)
    (axes,) = pw.plot.fitted_groups(weight_fit(), levels=missed.woman, data=data).axes
    (bar,) = axes.collections[-1].get_segments()
    expected = weight_fit().predict(missed, kind="outcome")
    np.testing.assert_allclose(bar[:, 0], missed.week.item())
    np.testing.assert_allclose(bar[:, 1], expected[["lower", "upper"]].iloc[0])


def test_points_are_moved_to_where_the_other_predictors_are_held():
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, 200))
    fit = quick_fit("y ~ x + z", {"x": x, "z": z, "y": x + 50 * z + rng.normal(0, 0.1, 200)})
    figure = pw.plot.fitted(fit, "x", at={"z": 2})
    np.testing.assert_allclose(figure.axes[0].lines[-1].get_ydata(), x + 100, atol=0.5)
    assert {"Held at z = 2.", "Observed, adjusted to the held values"} < set(words(figure))


def test_each_arm_has_its_own_line_at_the_visits():
    fit = quick_fit("y ~ arm * C(week) + (1 | patient)", trial(1))
    lines = [x for x in pw.plot.fitted(fit, "week", by="arm").axes[0].lines if x.get_ls() == "-"]
    for line, arm in zip(lines, ["drug", "placebo"], strict=True):
        expected = fit.predict({"week": range(0, 15, 3), "arm": arm}, groups="average")
        np.testing.assert_allclose(line.get_ydata(), expected["mean"])


@pytest.mark.parametrize(
    "x",
    [
        pd.date_range("2020-01-01", periods=60),
        pd.date_range("2020-01-01", periods=60).strftime("%Y-%m-%d"),
        pd.to_timedelta(np.arange(60), unit="h"),
        np.arange(60) % 2 == 0,
        pd.array(np.arange(60), "Int64"),
        pd.Categorical(["low", "high", "mid"] * 20, ["low", "mid", "high", "unused"]),
    ],
)
def test_any_kind_of_column_can_be_the_axis_or_be_held(x):
    rng = np.random.default_rng(1)
    fit = quick_fit("y ~ x + z", {"x": x, "z": rng.normal(size=60), "y": rng.normal(size=60)})
    for name in "xz":
        assert np.isfinite(pw.plot.fitted(fit, name).axes[0].lines[0].get_xydata()).all()


def test_a_binomial_is_drawn_per_trial():
    axes = pw.plot.fitted(family_fit("k | trials(n)", "binomial")).axes[0]
    _, lower, upper = band_limits(axes.collections[1])
    assert (lower.min(), upper.max()) == (0, 1)
    np.testing.assert_allclose(axes.lines[-1].get_ydata(), responses(1, 3, 40).k / 6)


def test_an_ordinals_lines_add_up_to_one():
    lines = pw.plot.fitted(family_fit("grade", "ordinal")).axes[0].lines
    np.testing.assert_allclose(sum(line.get_ydata() for line in lines), 1)


def test_censored_rows_are_marked_and_not_averaged():
    fit = family_fit("limited | cens(side)", "gaussian")
    assert "Censored: below" in words(pw.plot.fitted(fit))
    with pytest.raises(pw.InputError, match="Censored rows"):
        pw.plot.calibration(fit)


@pytest.mark.parametrize(
    ("term", "sigma"), [("(1 | patient)", "~ C(week)"), ("(0 + C(week) | patient)", None)]
)
def test_a_spread_for_each_week_is_drawn_at_the_observed_weeks(term, sigma):
    fit = quick_fit(f"y ~ arm * week + {term}", trial(1), sigma=sigma)
    mean, outcome = map(band_limits, pw.plot.fitted(fit, "week", by="arm").axes[0].collections[:2])
    assert len(mean[0]) > 50
    np.testing.assert_array_equal(outcome[0], range(0, 15, 3))
    rows = {"week": outcome[0], "arm": "drug"}
    expected = fit.predict(rows | {"patient": "new"}, kind="outcome", groups="new")
    np.testing.assert_allclose(outcome[1:], expected[["lower", "upper"]].T)
    assert len(pw.plot.fitted_groups(fit, "week").axes) == 12
