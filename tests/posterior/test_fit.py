import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from poolwise import Fit, InputError
from poolwise.diagnostics import coda
from poolwise.diagnostics.convergence import diagnose
from poolwise.model.draws import Verdict
from poolwise.posterior.printing import rounded
from support.made_fits import made_fit, visits


def altered(fit, **changes):
    parts = {name: getattr(fit, name) for name in ("verdict", "model", "priors", "settings")}
    return Fit(**{"draws": fit.posterior, **parts, **changes})


def test_the_summary_describes_the_draws():
    fit = made_fit("y ~ x + (week | g)")
    table, draws = fit.summary(level=0.9), fit.draws("sd(week|g)")
    columns = "mean median sd lower upper ess_bulk ess_tail r_hat mcse p_above p_below"
    assert " ".join(table.columns) == columns
    found = diagnose(draws[..., None])
    expected = [
        draws.mean(),
        np.median(draws),
        draws.std(ddof=1),
        *np.quantile(draws, [0.05, 0.95]),
    ]
    expected += [*found.ess_bulk, *found.ess_tail, *found.r_hat, *found.mcse, 1, 0]
    assert_allclose(table.loc["sd(week|g)"], expected)


def test_simulated_draws_have_no_r_hat_and_the_engine_s_effective_size():
    fit = made_fit("y ~ x", shape=(1, 400))
    verdict = Verdict(True, "Enough.", facts={"effective_size": 100})
    fit = altered(fit, verdict=verdict, settings=replace(fit.settings, method="abc"))
    assert fit.summary()["r_hat"].isna().all()
    assert_allclose(fit.summary().loc["x", ["ess_bulk", "mcse"]], [100, fit.draws("x").std() / 10])
    assert "R-hat" not in str(fit)


def test_group_effects_are_found_by_name_whatever_their_labels():
    data = visits().assign(g=lambda rows: rows.g.map(lambda g: f"a]|g[{g}"))
    fit = made_fit("y ~ x + (week || g)", data)
    term = fit.posterior.groups[-1]
    assert_array_equal(fit.draws("week|g[a]|g[3]"), term.values[:, :, -1, 2])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Sigma", "Did you mean 'sigma'"),
        ("sd(week | g)", r"Did you mean 'sd\(week\|g\)'"),
        ("Intercept|site[nort]", "Did you mean 'north'"),
        ("Intercept|site[north", "in brackets"),
        (3, "no parameter 3"),
    ],
)
def test_a_wrong_name_gets_the_nearest_ones(name, message):
    with pytest.raises(InputError, match=message):
        made_fit("y ~ x + (week | g) + (1 | site)").draws(name)


def test_changing_what_a_fit_returns_does_not_change_the_fit():
    fit = made_fit("y ~ x")
    before = fit.predict()
    fit.draws("x")[:] = 0
    rows = fit.data
    rows.loc[:, "x"] = 0.0
    fit.to_arviz()["posterior"]["x"].values[:] = 0
    assert fit.predict().equals(before)


@pytest.mark.parametrize("stride", [1, 4])
def test_group_effects_are_deviations_and_totals(stride):
    fit = made_fit("y ~ week + (week | g) + (0 + x | g)", stride=stride)
    table = fit.group_effects("g", level=0.5).set_index(["level", "effect"])
    assert table.index[:4].tolist() == [
        ("1", "Intercept"),
        ("1", "week"),
        ("1", "x"),
        ("2", "Intercept"),
    ]
    row, term = table.loc["3", "week"], fit.posterior.groups[0]
    total = fit.draws("week|g[3]") + fit.draws("week")[:, ::stride]
    assert_allclose(row[["total_lower", "total_upper"]], np.quantile(total, [0.25, 0.75]))
    assert_allclose(row[["deviation", "total"]], term.mean[1, 2] + [0, fit.draws("week").mean()])
    assert table.loc[("3", "x"), "total"] == table.loc[("3", "x"), "deviation"]


def test_group_effects_need_a_grouping_factor():
    with pytest.raises(InputError, match="no group effects"):
        made_fit("y ~ x").group_effects("g")
    with pytest.raises(InputError, match="'g', 'site'"):
        made_fit("y ~ (1 | g) + (1 | site)").group_effects()


def test_a_saturating_term_is_reported_with_sigma_included():
    values = {"sd(week[0]|g)": 3, "sd(week[1]|g)": 7.5, "cor(week[0],week[1]|g)": 0.5, "sigma": 4}
    fit = made_fit("y ~ (0 + C(week) | g)", visits(each=2)[1:], values=values)
    totals = fit.total_covariance()["mean"]
    assert_allclose(totals, [5, 8.5, 0.5 * 3 * 7.5 / (5 * 8.5)])
    assert totals.index[0] == "total sd(week[0]|g)"
    assert_allclose(fit.draws("total sd(week[1]|g)"), 8.5)
    assert "total cor(week[0],week[1]|g)" in str(fit)


def test_a_total_is_of_each_visit_however_the_term_is_coded():
    values = {"sd(Intercept|g)": 3, "sd(week|g)": 4.5, "cor(Intercept,week|g)": 1, "sigma": 4}
    totals = made_fit("y ~ (week | g)", visits(each=2), values=values).total_covariance()["mean"]
    assert_allclose(totals[["total sd(Intercept|g)", "total sd(Intercept+week|g)"]], [5, 8.5])


@pytest.mark.parametrize("term", ["(0 + C(week) | site)", "(0 + C(week) || g)", "(x | g)"])
def test_other_terms_have_no_total(term):
    with pytest.raises(InputError, match="at most one row"):
        made_fit(f"y ~ {term}", visits(each=2)).total_covariance()


def test_coda_tables_are_by_parameter():
    fit = made_fit("y ~ s(x)")
    found, draws = fit.coda(), fit.draws("sigma")[..., None]
    errors = [draws.std(ddof=1) / 10, *coda.time_series_error(draws)]
    assert_allclose(found.statistics.loc["sigma", ["naive_se", "time_series_se"]], errors)
    assert_allclose(found.gelman_rubin.loc["sigma"], np.ravel(coda.gelman_rubin(draws)))
    assert found.quantiles.index.equals(fit.summary().index)
    assert found.autocorrelations.columns.tolist() == [0, 1, 5, 10]
    assert "Multivariate factor" in str(found)


def test_the_printed_fit_says_what_was_fitted():
    data = visits()
    data.loc[data.g == 2, "x"] = np.nan
    fit = made_fit(
        "event ~ x + arm + (1 | g)",
        data,
        family="bernoulli",
        values={"x": np.log(2)},
        priors={"sd^2": "inv_gamma(0.001, 0.001)"},
    )
    text = " ".join(str(fit).split())
    for part in (
        "bernoulli, logit link",
        "35 used, 5 dropped for missing values (x: 5)",
        "g (7)",
        "arm = drug",
        "seed 11",
        "inv_gamma(0.001, 0.001) on the variance (yours)",
        "(default, centred)",
        "predictors at their averages",
        "Odds ratios exp(mean) 2.5% 97.5% x 2 2 2 arm[placebo]",
        "Every row was dropped for g '2'",
    ):
        assert part in text
    assert text.endswith("Verdict The chains agree.")


def test_a_fit_that_has_not_converged_says_so():
    fit = altered(made_fit("y ~ x"), verdict=Verdict(False, "Chains differ.", ("Run longer.",)))
    for shown in (str(fit), fit._repr_html_()):
        assert "NOT CONVERGED" in shown
        assert "Run longer." in shown


def test_labels_stay_text():
    data = visits().replace({"placebo": "z<script>\x1b[2J"})
    fit = made_fit("y ~ arm", data)
    assert "<script>" not in fit._repr_html_()
    assert "z&lt;script&gt;" in fit._repr_html_()
    assert "\x1b" not in str(fit)


def test_a_hundred_predictors_print_within_the_page():
    rng = np.random.default_rng(1)
    data = {f"x{j}": rng.normal(size=300) * (j + 1) for j in range(100)}
    lines = str(made_fit("y ~ .", data | {"y": rng.normal(size=300)})).splitlines()
    assert max(map(len, lines)) <= 100
    assert len(lines) < 170


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (0.476331, 0.01897, "0.476"),
        (251.405, 6.8, "251.4"),
        (52_341.2, 910, "52341"),
        (-0.0001, 0.5, "0.00"),
        (3.2149e-9, 1.5e-10, "3.21e-09"),
        (4.56789e12, 2e10, "4.568e+12"),
        (np.inf, np.nan, "inf"),
    ],
)
def test_digits_follow_the_uncertainty(value, spread, text):
    assert rounded(value, spread) == text


@pytest.mark.parametrize("draws", [1, 3])
def test_json_is_valid_where_numbers_are_missing(draws):
    fit = made_fit("count ~ x + (1 | g)", family="poisson", shape=(1, draws), values={"x": 1e3})
    found = json.loads(json.dumps(fit.to_json(), allow_nan=False))
    assert (found["rows"], found["groups"], found["converged"]) == (40, {"g": 8}, True)
    assert (found["parameters"]["x"]["mean"], found["parameters"]["x"]["r_hat"]) == (1e3, None)
    assert "Rate ratios" in str(fit)


def test_what_is_said_of_ratios_follows_the_terms_and_not_their_names():
    data = visits().rename(columns={"week": "a:b"})
    fit = made_fit("count ~ `a:b` + s(x)", data, family="poisson")
    assert len(fit.to_json()["ratios"]) == 1
    assert "interaction" not in str(fit)
    assert "interaction" in str(made_fit("count ~ arm * x", family="poisson"))
