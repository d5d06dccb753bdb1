import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from support.made_fits import made_fit, visits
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


def centres(axes):
    return [line for line in axes.lines if line.get_markerfacecolor() == "white"]


@pytest.mark.parametrize(
    ("left", "family"),
    [
        ("y", "gaussian"),
        ("event | weights(n)", "bernoulli"),
        ("count | trials(n)", "binomial"),
        ("share", "lognormal"),
        ("count", "zero_inflated_poisson"),
    ],
)
@pytest.mark.parametrize(
    "options", [{}, {"at": {"week": 1}}, {"per": "row", "level": 0.8}, {"data": visits()[3:20]}]
)
def test_a_line_is_the_table_of_means(left, family, options):
    fit = made_fit(f"{left} ~ x * arm * site + week + (1 | g)", visits()[4:], family=family)
    (axes,) = pw.plot.fitted(fit, "x", by="arm", **options).axes
    bands = [own for own in axes.collections if own.get_alpha() == 0.3]
    for line, band, arm in zip(centres(axes), bands, ["drug", "placebo"], strict=True):
        at = options.get("at", {}) | {"x": line.get_xdata(), "arm": arm}
        table = pw.means(fit, **options | {"at": at}).table
        np.testing.assert_allclose(line.get_ydata(), table["mean"])
        np.testing.assert_allclose(band_limits(band)[1:], table[["lower", "upper"]].T)


def test_an_interaction_is_not_reversed_by_the_commonest_level():
    rng = np.random.default_rng(1)
    site = np.repeat(["a", "b", "c"], [80, 60, 60])
    data = pd.DataFrame({"site": site, "arm": ["control", "drug"] * 100})
    data["y"] = (data.arm == "drug") * np.where(site == "a", -1, 3) + rng.normal(0, 0.1, 200)
    (line,) = centres(pw.plot.fitted(quick_fit("y ~ arm * site", data), "arm").axes[0])
    np.testing.assert_allclose(line.get_ydata(), [0, 0.4 * -1 + 0.6 * 3], atol=0.05)


def test_an_ordinals_categories_are_the_table_of_means():
    fit = made_fit("grade ~ arm + x + (1 | g)", family="ordinal")
    heights = [line.get_ydata() for line in centres(pw.plot.fitted(fit, "arm").axes[0])]
    np.testing.assert_allclose(np.ravel(heights, "F"), pw.means(fit, "arm").table["mean"])


def test_a_groups_line_is_its_row_of_means_along_a_column_that_changes_in_it():
    data = visits().assign(age=lambda data: data["g"] ** 2)
    fit = made_fit("count ~ age + week + x + (1 | g) + (1 | site)", data, family="poisson")
    (axes,) = pw.plot.fitted_groups(fit, factor="g", levels=[3]).axes
    week, heights = centres(axes)[0].get_data()
    np.testing.assert_allclose(heights, pw.means(fit, at={"g": 3, "week": week}).table["mean"])


def test_a_steep_rise_gets_more_places():
    data = {"x": np.linspace(0, 100, 50), "y": np.arange(50) > 0}
    fit = made_fit("y ~ x", data, family="bernoulli", values={"Intercept": -5, "x": 10})
    x, heights = centres(pw.plot.fitted(fit).axes[0])[0].get_data()
    between = np.linspace(0, 2, 50)
    truth = 1 / (1 + np.exp(5 - 10 * between))
    np.testing.assert_allclose(np.interp(between, x, heights), truth, atol=0.01)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_the_pale_band_holds_its_share_of_the_points(family):
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, 1500))
    n, eta = rng.integers(20, 200, 1500), 0.5 * x + 0.7 * z
    y = {
        "gaussian": rng.normal(eta, 0.2),
        "poisson": rng.poisson(20 * np.exp(eta)),
        "binomial": rng.binomial(n, 1 / (1 + np.exp(-eta))),
    }[family]
    left = "y | trials(n)" if family == "binomial" else "y"
    fit = quick_fit(f"{left} ~ x + z", {"x": x, "z": z, "n": n, "y": y}, family)
    (axes,) = pw.plot.fitted(fit, "x").axes
    (places, lower, upper), heights = band_limits(axes.collections[1]), axes.lines[-1].get_ydata()
    inside = (heights >= np.interp(x, places, lower)) & (heights <= np.interp(x, places, upper))
    assert 0.92 < inside.mean() < 0.975


def test_shares_follow_the_line_where_another_predictor_confounds_them():
    rng = np.random.default_rng(1)
    x = rng.normal(size=4000)
    z = x + rng.normal(size=4000)
    fit = quick_fit("y ~ x + z", {"x": x, "z": z, "y": rng.logistic(2 * z) > 0}, "bernoulli")
    shares = pw.plot.fitted(fit, "x").axes[0].lines[-1].get_ydata()
    np.testing.assert_allclose(shares, 0.5, atol=0.07)


def test_pooled_lines_are_averaged_over_their_own_rows():
    data = visits(each=12).assign(y=lambda data: np.exp(data["y"]))
    result = pw.pooling("y ~ x + week + (1 | g)", data, by="g", family="lognormal", seed=1)
    first, _, last = pw.plot.pooling(result, "week").axes
    week, pooled = first.lines[-1].get_data()
    a, b, c = result.pooled.coefficients["estimate"]
    scale = np.exp(a + b * data["x"] + result.pooled.sigma**2 / 2).mean()
    np.testing.assert_allclose(pooled, scale * np.exp(c * week))
    table = pw.means(result.partial, "week", by="g", at={"week": week}).table
    drawn = np.concatenate(last.collections[0].get_segments())[:, 1]
    np.testing.assert_allclose(drawn, table["mean"])


def test_a_group_of_weight_zero_gets_no_line():
    data = visits().assign(w=lambda data: 1 * (data["g"] != 3))
    result = pw.pooling("y | weights(w) ~ week", data, by="g", seed=1)
    assert len(pw.plot.fitted_groups(result.partial).axes) == 7
    assert len(pw.plot.pooling(result).axes[2].collections[0].get_paths()) == 7


def test_what_the_data_cannot_estimate_is_a_gap_and_no_warning():
    data = visits(each=6).query("not (site == 'west' and arm == 'drug')")
    fit = made_fit("y ~ site * arm + x", data)
    figure = pw.plot.fitted(fit, "site", by="arm")
    drug, placebo = (line.get_ydata() for line in centres(figure.axes[0]))
    assert np.isnan([*drug, *placebo]).tolist() == [False, False, True, False, False, False]
    assert "cannot estimate" in " ".join(words(figure))
    assert np.isnan(
        centres(pw.plot.fitted(fit, "x", at={"arm": "drug"}).axes[0])[0].get_ydata()
    ).all()


def test_points_lie_around_the_line_of_the_groups_that_a_table_names():
    data = visits(each=30).assign(y=lambda data: data["y"] / 10 + data["x"] + 5 * data["g"])
    fit, high = quick_fit("y ~ x + (1 | g)", data), data.query("g > 6")
    line, points = pw.plot.fitted(fit, data=high).axes[0].lines
    for drawn in line, points:
        np.testing.assert_allclose(drawn.get_ydata(), drawn.get_xdata() + 37.5, atol=0.5)


def test_the_fitted_groups_mean_is_drawn_where_it_is_far_from_the_populations():
    fit = made_fit("count ~ arm + (1 | g)", family="poisson", values={"sd(Intercept|g)": 2})
    figure = pw.plot.fitted(fit, "arm")
    (dashes,) = (line for line in figure.axes[0].lines if line.get_marker() == "_")
    table = pw.means(fit, "arm", groups="fitted").table
    np.testing.assert_allclose(dashes.get_ydata(), table["mean"])
    assert "Mean in the fitted groups alone" in words(figure)


def test_no_pooling_has_a_line_along_one_of_two_collinear_columns():
    data = visits(each=12).assign(twice=lambda data: 2 * data["x"])
    with pytest.warns(pw.FitWarning, match="collinear"):
        result = pw.pooling("y ~ x + twice", data, by="g", seed=1)
    pooled, *_ = pw.plot.pooling(result, "x").axes
    assert np.isnan(pooled.lines[-1].get_ydata()).all()
