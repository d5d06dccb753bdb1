"""Other links, censoring, truncation and rates, from a formula to the answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import poolwise as pw
from poolwise.formula import build_model
from poolwise.model.assignment import assign_priors
from poolwise.model.observations import INTERVAL, LEFT, OBSERVED, RIGHT
from support.made_fits import made_fit
from support.trials import responses

DATA = responses(0)
# R's trees
GIRTHS = """8.3 8.6 8.8 10.5 10.7 10.8 11 11 11.1 11.2 11.3 11.4 11.4 11.7 12 12.9 12.9 13.3 13.7
13.8 14 14.2 14.5 16 16.3 17.3 17.5 17.9 18 18 20.6"""
VOLUMES = """10.3 10.3 10.2 16.4 18.8 19.7 15.6 18.2 22.6 19.9 24.2 21 21.4 21.3 19.1 22.2 33.8 27.4
25.7 24.9 34.5 31.7 36.3 38.3 42.6 55.4 55.7 58.3 51.5 51 77"""
TREES = pd.DataFrame({"girth": GIRTHS.split(), "volume": VOLUMES.split()}).astype(float)


def rows_of(left, family, **columns):
    data = pd.DataFrame(columns)
    return build_model(f"{left} ~ 1", data, family=family).model.responses[0].rows


def test_a_counts_bounds_are_both_included_and_open_where_they_exclude_nothing():
    rows = rows_of(
        "y | trunc(lb=low, ub=high)", "poisson", y=[1, 0], low=[1, 0], high=[5.5, np.inf]
    )
    assert rows.lower.tolist() == [0, -np.inf]
    assert rows.upper.tolist() == [5, np.inf]
    assert rows_of("y | trunc(-Inf, 3)", "gaussian", y=[3, 1]).lower.tolist() == [-np.inf] * 2


def test_only_an_interval_needs_its_end_and_one_that_is_open_is_a_tail():
    sides, ends = ["interval"] * 3 + ["none", "interval"], [2, 3, np.inf, np.nan, np.nan]
    rows = rows_of("y | cens(side, end)", "gamma", y=[0, 1, 1, 4, 5], side=sides, end=ends)
    assert rows.censoring.tolist() == [LEFT, INTERVAL, RIGHT, OBSERVED]
    assert rows.y.tolist() == [2, 1, 1, 4]


@pytest.mark.parametrize(
    ("left", "family", "message"),
    [
        ("y | trunc(lb=2)", "poisson", r"within the bounds.*y is 1"),
        ("y | trunc(ub=end)", "gaussian", r"within the bounds.*y is 4 and end is 3"),
        ("y | trunc(lb=5, ub=2)", "gaussian", "leave room"),
        ("y | cens(side) + trunc(ub=4)", "gaussian", r"within the bounds.*y is 4"),
        ("y | trials(y) + cens(side)", "binomial", "larger value"),
        ('y | cens("interval")', "gaussian", "needs its upper end"),
        ('y | cens("interval", end)', "gaussian", r"upper end must be above.*y is 4"),
        ("y | trunc(low=1)", "gaussian", r"trunc\(lb=0, ub=10\)"),
        ("y | trunc(lb=1)", "ordinal", "does not take trunc"),
        ("y | rate(end)", "gamma", "does not take rate"),
        ("y | rate(y - 1)", "poisson", r"exposure must be above zero.*y is 1"),
    ],
)
def test_limits_that_cannot_hold_are_refused(left, family, message):
    with pytest.raises(pw.InputError, match=message):
        rows_of(left, family, y=[1, 2, 4], end=[3, 3, 3], side=["none", "left", "right"])


@pytest.mark.parametrize(
    ("family", "link", "power"),
    [("gamma", "identity", 1), ("gamma", "inverse", -1), ("gaussian", "log", 0)],
)
def test_default_priors_follow_the_responses_unit(family, link, power):
    def priors(unit):
        data = DATA.assign(y=DATA.positive * unit)
        model = build_model("y ~ x + (1 | g)", data, family=family, link=link).model
        return {name: own.prior.distribution() for name, own in assign_priors(model, None).items()}

    small, large = priors(1), priors(1000)
    for name, own in {"Intercept": power, "x": power, "sd(Intercept|g)": power, "sigma": 1}.items():
        if name in small:
            assert large[name].std() == pytest.approx(small[name].std() * 1000.0**own)


@pytest.mark.parametrize(
    ("family", "link", "slope", "error"),
    [("gamma", "1/mu^2", -0.0001931, 2.323e-05), ("gaussian", "log", 0.1479, 0.005839)],
)
def test_a_default_fit_agrees_with_r(family, link, slope, error):
    found = pw.fit("volume ~ girth", TREES, family=family, link=link, seed=1).summary().loc["girth"]
    assert found["mean"] == pytest.approx(slope, abs=0.2 * error)
    assert found["sd"] == pytest.approx(error, rel=0.25)


def test_predictions_are_of_the_truncated_response_in_any_unit():
    for unit in (1e-3, 1e3):
        values = {"Intercept": -unit, "sigma": unit, "sd(Intercept|g)": 2 * unit}
        data = DATA.assign(y=DATA.positive * unit)
        fit = made_fit("y | trunc(lb=0) ~ 1 + (1 | g)", data, values=values)
        typical = fit.predict(data[:1], groups="typical", kind="outcome").iloc[0] / unit
        assert typical["mean"] == pytest.approx(stats.truncnorm(1, np.inf, -1).mean())
        assert typical["lower"] > 0
        expected = integrate.quad(
            lambda eta: stats.truncnorm(-eta, np.inf, eta).mean() * stats.norm.pdf(eta, -1, 2),
            -15,
            15,
        )[0]
        assert pw.means(fit).table["mean"].item() / unit == pytest.approx(expected, rel=1e-5)


def test_a_rate_scales_predictions_and_a_saved_fit_keeps_its_bounds(tmp_path):
    data = DATA.assign(y=DATA["count"] + 1)
    fit = pw.fit("y | rate(w) + trunc(lb=1) ~ 1", data, family="poisson", seed=1)
    fit.save(tmp_path / "fit.nc")
    means = np.exp(fit.draws("Intercept")).reshape(-1, 1) * [0.1, 3]
    found = pw.load(tmp_path / "fit.nc").predict(pd.DataFrame({"w": [0.1, 3]}))["mean"]
    np.testing.assert_allclose(found, (means / -np.expm1(-means)).mean(axis=0))


def test_simulated_values_keep_within_bounds_that_hold_little_mass():
    values = {"Intercept": 0, "sigma": 1}
    y = pw.simulate(
        "y | trunc(lb=9) ~ 1", pd.DataFrame({"x": range(2000)}), parameters=values, seed=1
    ).y
    assert stats.kstest(y, stats.truncnorm(9, np.inf).cdf).pvalue > 1e-3


def test_there_is_no_number_where_the_mean_is_impossible_or_has_no_average():
    values = {"Intercept": 5, "x": 1, "sd(Intercept|g)": 0.1, "shape": 2}
    fit = made_fit("positive ~ x + (1 | g)", DATA, values=values, family="gamma", link="inverse")
    with pytest.warns(pw.FitWarning, match="gamma family cannot have"):
        found = fit.predict(pd.DataFrame({"x": [-6, 5]}), groups="typical")["mean"]
    np.testing.assert_allclose(found, [np.nan, 0.1])
    with pytest.raises(pw.InputError, match="does not exist"):
        pw.means(fit, groups="average")
    assert "fitted groups" in str(pw.means(fit))


def test_a_censored_binomial_row_is_scored_whole():
    data = DATA.assign(k=DATA.k.clip(upper=3), side=np.where(DATA.k > 3, "right", "none"))
    fit = made_fit(
        "k | trials(n) + cens(side) ~ 1", data, values={"Intercept": 0}, family="binomial"
    )
    censored = pw.evaluate(fit, data[data.side == "right"]).scores
    assert censored["log_score"] == pytest.approx(stats.binom(6, 0.5).logsf(3))
    # So is one that happens not to be censored, or the scores of folds would differ in kind.
    exact = pw.evaluate(fit, data[data.k == 2]).scores
    assert exact["log_score"] == pytest.approx(stats.binom(6, 0.5).logpmf(2))


@pytest.mark.parametrize(
    ("left", "link", "is_separated"),
    [
        ("y", "log", True),
        ("y", "identity", False),
        ("y | cens(side)", "log", False),
        ("I(y + 1) | trunc(lb=1)", "log", True),
    ],
)
def test_separation_follows_the_link_and_the_limits(left, link, is_separated):
    data = pd.DataFrame({"y": [0, 0, 0, 2, 1, 4], "x": [0, 0, 0, 1, 1, 1]})
    data["side"] = ["right"] + ["none"] * 5
    model = build_model(f"{left} ~ x", data, family="poisson", link=link).model
    assert model.has_estimate != is_separated


def test_a_start_is_found_where_least_squares_gives_impossible_means():
    """The posterior's means come from a grid."""
    data = pd.DataFrame({"x": range(8), "y": [3, 0, 0, 0, 6, 14, 22, 30]})
    priors = {"Intercept": "normal(0, 10)", "x": "normal(0, 10)"}
    fit = pw.fit("y ~ x", data, family="poisson", link="identity", priors=priors, seed=1)
    grid = np.meshgrid(np.arange(0.005, 6, 0.01), np.arange(0.505, 5, 0.01))
    means = grid[0][..., None] + grid[1][..., None] * data.x.to_numpy()
    density = stats.poisson.pmf(data.y, means).prod(axis=-1) * stats.norm.pdf(grid, 0, 10).prod(0)
    for name, values in zip(priors, grid, strict=True):
        found = fit.summary().loc[name]
        expected = np.average(values, weights=density)
        assert found["mean"] == pytest.approx(expected, abs=0.2 * found["sd"])
