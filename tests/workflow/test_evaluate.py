import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import poolwise as pw
from poolwise.diagnostics.classification import area_under_curve, calibration
from support.made_fits import made_fit, visits
from support.trials import responses


def test_a_split_is_seeded_and_loses_nothing():
    data = visits().set_axis([7] * 40)
    train, test = pw.split(data)
    assert (len(train), len(test)) == (30, 10)
    assert sorted([*train["x"], *test["x"]]) == sorted(data["x"])
    assert test.equals(pw.split(data, seed=test.attrs["seed"]).test)
    assert not pw.split(data, seed=1).test.equals(pw.split(data, seed=2).test)
    assert not data.attrs


def test_a_split_by_group_keeps_groups_whole():
    train, test = pw.split(visits(), 0.25, by="g", seed=1)
    assert test["g"].nunique() == 2
    assert not set(train["g"]) & set(test["g"])


@pytest.mark.parametrize(
    ("groups", "cause"), [(["a", None, "b"], "row 2"), (["a", "A", "b"], "both"), (["a"], "two")]
)
def test_a_split_refuses_unclear_groups(groups, cause):
    with pytest.raises(pw.InputError, match=cause):
        pw.split({"g": groups}, by="g")


def test_class_scores_equal_independent_ones():
    data = responses(1).round({"x": 1})
    fit = made_fit("event ~ x", data, family="bernoulli", values={"Intercept": 0.2, "x": 1.0})
    result, y = pw.evaluate(fit, data, cutoff=0.4), data["event"].to_numpy()
    eta = 0.2 + data["x"].to_numpy()
    p = special.expit(eta)

    def loss(linear):
        return -stats.bernoulli.logpmf(y, special.expit(linear)).sum()

    expected = {
        "accuracy": np.mean((p > 0.4) == y),
        "sensitivity": np.mean(p[y == 1] > 0.4),
        "specificity": np.mean(p[y == 0] <= 0.4),
        "auc": stats.mannwhitneyu(p[y == 1], p[y == 0]).statistic / (y.sum() * (1 - y).sum()),
        "brier": np.mean((p - y) ** 2),
        "log_score": -loss(eta) / y.size,
        "calibration_intercept": optimize.minimize(lambda b: loss(b + eta), [0]).x[0],
        "calibration_slope": optimize.minimize(lambda b: loss(b[0] + b[1] * eta), [0, 1]).x[1],
    }
    assert result.scores == pytest.approx(expected, abs=1e-5)
    np.testing.assert_array_equal(result.confusion, pd.crosstab(y, p > 0.4))
    assert json.loads(json.dumps(result.to_json()))["confusion"]["1"]["0"] == sum(p[y == 1] <= 0.4)


def test_trials_and_weights_count_as_repeated_rows():
    data, values = visits(), {"Intercept": -0.4, "x": 1.0}
    both = pd.concat(
        [data.assign(event=1, w=data["count"]), data.assign(event=0, w=data["n"] - data["count"])],
        ignore_index=True,
    )
    long = both.loc[both.index.repeat(both["w"])]
    single, weighted, counted = (
        pw.evaluate(made_fit(formula, rows, family=family, values=values), rows)
        for formula, rows, family in [
            ("event ~ x", long, "bernoulli"),
            ("event | weights(w) ~ x", both, "bernoulli"),
            ("count | trials(n) ~ x", data, "binomial"),
        ]
    )
    assert weighted.scores == pytest.approx(single.scores)
    assert counted.scores == pytest.approx(single.scores)
    np.testing.assert_array_equal(counted.confusion, single.confusion)


def test_scores_that_do_not_exist_are_nan():
    chance, events = np.array([0.2, 0.4, 0.7]), np.array([0.0, 0, 1])
    assert np.isnan(calibration(chance, events, 1 - events)).tolist() == [False, True]
    assert np.isnan(calibration(np.full(3, 0.3), events, 1 - events)[1])
    assert np.isnan(area_under_curve(chance, np.ones(3), np.zeros(3)))
    assert calibration(np.full(3, 1e-12), events, 1 - events)[0] == pytest.approx(np.log(0.5e12))


def test_ordinal_scores_use_every_class():
    data = visits()
    fit = made_fit("grade ~ x", family="ordinal")
    chances, y = fit.predict()["mean"].to_numpy(), data["grade"].cat.codes.to_numpy()
    result = pw.evaluate(fit, data)
    ranked = (chances.cumsum(axis=1) - np.eye(3)[y].cumsum(axis=1))[:, :2] ** 2
    assert result.scores["brier"] == pytest.approx(ranked.mean())
    assert result.scores["log_score"] == pytest.approx(np.log(chances[range(40), y]).mean())
    assert result.scores["accuracy"] == pytest.approx(np.mean(chances.argmax(axis=1) == y))
    assert "observed top" in str(result)


def test_a_new_groups_effect_is_integrated_over():
    values = {"Intercept": 0, "sigma": 0.5, "sd(Intercept|g)": 1.2}
    fit = made_fit("y ~ 1 + (1 | g)", values=values, shape=(2, 800))
    y = np.random.default_rng(1).normal(0, 1.3, 400)
    test = pd.DataFrame({"y": [*y, 0, np.nan], "g": [*range(100, 500), 1, 2]})
    result = pw.evaluate(fit, test)
    new = result.pointwise.query("new_group")
    np.testing.assert_allclose(new["log_score"], stats.norm.logpdf(y, 0, 1.3), atol=0.1)
    assert result.scores["rmse"] == pytest.approx(np.sqrt(np.mean(y**2)), rel=0.01)
    assert result.scores["coverage"] == pytest.approx(np.mean(abs(y) < 1.96 * 1.3), abs=0.01)
    assert (result.groups, result.dropped) == ({"g": (1, 401)}, 1)
    assert "1 of the 401 test groups of g were seen" in str(result)


@pytest.mark.parametrize("groups", ["fitted", "new"])
def test_an_unusual_new_group_is_scored_exactly_however_small_the_noise(groups):
    values = {"Intercept": 0, "sigma": 0.01, "sd(Intercept|g)": 1, "sd(Intercept|site)": 0}
    fit = made_fit("y ~ (1 | g) + (1 | site)", values=values, shape=(2, 801), stride=2)
    test = pd.DataFrame({"y": [0.3, 6.0], "g": [98, 99], "site": "east"})
    scores = pw.evaluate(fit, test, groups=groups).pointwise["log_score"]
    np.testing.assert_allclose(scores, stats.norm.logpdf(test["y"]), atol=0.03)


def test_a_new_group_is_integrated_over_beside_a_known_one():
    values = {"Intercept": 1, "sd(Intercept|g)": 1.5}
    fit = made_fit("count ~ (1 | g) + (1 | site)", family="poisson", values=values, shape=(2, 800))
    test = pd.DataFrame({"count": [0, 3, 5000, 2], "g": [97, 98, 99, 1], "site": "west"})
    eta = 1 + fit.draws("Intercept|site[west]").ravel()
    grid = np.linspace(-12, 12, 4_001)
    density = stats.norm.pdf(grid, eta[:, None], 1.5).mean(axis=0) * 0.006
    exact = [stats.poisson.pmf(count, np.exp(grid)) @ density for count in (0, 3, 5000)]
    exact += [stats.poisson.pmf(2, np.exp(eta + fit.draws("Intercept|g[1]").ravel())).mean()]
    scores = pw.evaluate(fit, test).pointwise["log_score"]
    np.testing.assert_allclose(scores[:3], np.log(exact[:3]), atol=0.15)
    assert scores[3] == pytest.approx(np.log(exact[3]))


def test_censored_rows_enter_only_the_log_score():
    data = responses(1)
    fit = made_fit("limited | cens(side) ~ 1", data, values={"Intercept": 0, "sigma": 1})
    scores, exact = pw.evaluate(fit, data).scores, data["y"][data["side"] == "none"]
    total = stats.norm.logpdf(exact).sum() + (len(data) - len(exact)) * stats.norm.logcdf(-0.3)
    assert scores["log_score"] == pytest.approx(total / len(data))
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(exact**2)))


def test_a_test_set_without_responses_is_refused():
    with pytest.raises(pw.InputError, match="None of the 40 test rows"):
        pw.evaluate(made_fit("y ~ x"), visits().assign(y=np.nan))


def test_scores_of_a_transformed_response_say_their_scale():
    assert (
        "on the scale of log(share)" in pw.evaluate(made_fit("log(share) ~ x"), visits()).notes[0]
    )
    for fit in made_fit("share ~ x"), made_fit("(y > 0) ~ x", family="bernoulli"):
        assert not pw.evaluate(fit, visits()).notes


def test_a_censored_grade_has_a_log_score_and_no_class():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"x": rng.normal(size=80), "known": ["none", "none", "none", "right"] * 20})
    rows["grade"] = np.digitize(rows.x + rng.normal(size=80), [-0.5, 0.5]) + 1
    rows.loc[rows.known == "right", "grade"] = 1
    fit = pw.fit("grade | cens(known) ~ x", rows, "ordinal", seed=1)
    every, exact = pw.evaluate(fit, rows), pw.evaluate(fit, rows[rows.known == "none"])
    for name in "accuracy", "auc", "brier":
        assert every.scores[name] == pytest.approx(exact.scores[name])
    assert every.scores["log_score"] == pytest.approx(every.pointwise["log_score"].mean())
    assert every.pointwise["observed"].isna().sum() == 20
