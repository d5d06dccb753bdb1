import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from poolwise.posterior.prediction.predictive import Predictive
from support.made_fits import made_fit, visits
from support.trials import WELL_SPECIFIED, responses, trial

INTERCEPTS = "y ~ arm * C(week) + (1 | patient)"


def flagged(check):
    return set(check.statistics.index[check.statistics["flagged"]])


def test_noise_that_grows_over_visits_is_flagged_until_the_model_allows_it():
    data = trial(1, patients=200, growth=1)
    check = pw.predictive_check(pw.fit(INTERCEPTS, data, seed=1))
    assert "residual spread by week" in flagged(check)
    assert '"sigma ~ week"' in check.problems[-1]
    by_week = check.residuals.query("column == 'week'")
    assert list(by_week["centre"]) == [0, 3, 6, 9, 12]
    assert by_week["spread"].iloc[-1] > by_week["spread_upper"].iloc[-1]
    assert pw.predictive_check(pw.fit(INTERCEPTS, data, sigma="~ C(week)", seed=1)).passed


def test_patients_who_drift_apart_are_flagged_until_the_model_allows_it():
    data = trial(2, patients=200, slopes=0.5).sample(frac=1, random_state=1)
    assert "patient trends by week" in flagged(
        pw.predictive_check(pw.fit(INTERCEPTS, data, seed=1))
    )
    assert pw.predictive_check(pw.fit("y ~ arm * week + (week | patient)", data, seed=1)).passed


@pytest.mark.parametrize("left", ["limited | cens(side)", "k | trials(n)", "event", "grade"])
def test_a_true_model_passes(left):
    fit = pw.fit(f"{left} ~ x + z + (1 | g)", responses(1), WELL_SPECIFIED[left], seed=1)
    check = pw.predictive_check(fit)
    assert check.passed
    assert 0.3 < check.statistics["p_above"].iloc[0] < 0.7
    assert json.loads(json.dumps(check.to_json(), allow_nan=False))["passed"]


def test_overdispersed_counts_are_flagged():
    check = pw.predictive_check(pw.fit("clumped ~ x + (1 | g)", responses(1), "poisson", seed=1))
    assert "residual spread" in flagged(check)
    assert "negative_binomial" in check._repr_html_()


def test_a_column_that_the_model_lacks_can_be_checked():
    data = responses(1).assign(y=lambda data: data["y"] + data["z"] ** 2)
    data.loc[3, "x"] = np.nan
    fit = pw.fit("y ~ x + (1 | g)", data, seed=1)
    assert "residual mean by z" in flagged(pw.predictive_check(fit, by="z", data=data))
    with pytest.raises(pw.InputError, match="data="):
        pw.predictive_check(fit, by="z")
    with pytest.raises(pw.InputError, match="its order"):
        pw.predictive_check(fit, by="z", data=data.iloc[::-1])


def test_statistics_are_those_of_the_data_on_any_number_of_threads():
    data = visits(groups=300).sample(frac=1, random_state=1)
    fit = made_fit("count ~ x + (1 | g)", data, family="poisson", shape=(2, 200))
    one, two = (pw.predictive_check(fit, threads=threads) for threads in (1, 2))
    y = data["count"]
    expected = [y.mean(), y.std(ddof=0), (y == 0).mean(), y.min(), y.max()]
    np.testing.assert_allclose(one.statistics["observed"].iloc[:5], expected, atol=1e-12)
    np.testing.assert_array_equal(one.observed, y)
    assert np.corrcoef(one.replicated.mean(axis=0), fit.predict()["mean"])[0, 1] > 0.7
    pd.testing.assert_frame_equal(one.statistics, two.statistics, check_exact=True)


def test_prior_replicates_have_the_priors_spread():
    priors = {"Intercept": "normal(50, 3)", "sigma": "uniform(1.99, 2.01)"}
    check = pw.predictive_check(made_fit("y ~ 1", priors=priors), prior=True)
    limits = 50 + np.array([-1.96, 1.96]) * np.sqrt(9 + 4 / 40)
    np.testing.assert_allclose(
        check.statistics.loc["mean", ["lower", "upper"]].tolist(), limits, atol=0.8
    )
    assert "mean" in flagged(check)


@pytest.mark.parametrize("left", WELL_SPECIFIED)
def test_wide_default_priors_are_no_misfit(left):
    fit = made_fit(f"{left} ~ x + (x | g)", responses(1), family=WELL_SPECIFIED[left])
    assert pw.predictive_check(fit, prior=True).passed


@pytest.mark.parametrize("common", [0, 8, 20])
def test_a_value_that_most_rows_have_gets_a_bin_to_itself(common):
    x = np.r_[np.full(170, common), np.linspace(0.5, 19.5, 30)]
    fit = made_fit("y ~ x", {"x": x, "y": np.sin(np.arange(200))})
    bins = pw.predictive_check(fit).residuals.set_index("level")["rows"]
    assert (bins[str(common)], bins.sum()) == (170, 200)
    assert len(bins) >= 5


def test_a_frequency_table_is_checked_as_the_rows_that_it_stands_for():
    table = pd.DataFrame({"y": range(9), "n": [90, 30, 20, 20, 15, 15, 10, 0, 0]})
    rows = table.loc[table.index.repeat(table["n"])]
    values = {"family": "poisson", "values": {"Intercept": np.log(rows["y"].mean())}}
    weighted, plain = (
        pw.predictive_check(made_fit(formula, data, **values, shape=(2, 200)))
        for formula, data in [("y | weights(n) ~ 1", table), ("y ~ 1", rows)]
    )
    pd.testing.assert_frame_equal(weighted.statistics, plain.statistics)
    assert {"share of zeros", "residual spread"} <= flagged(weighted)


def test_vast_weights_are_checked_on_a_sample_of_their_rows():
    table = pd.DataFrame({"y": [0, 1], "n": [3e12, 1e12]})
    values = {"Intercept": np.log(1 / 3)}
    check = pw.predictive_check(
        made_fit("y | weights(n) ~ 1", table, family="bernoulli", values=values)
    )
    assert check.passed
    assert abs(check.observed.mean() - 0.25) < 0.006
    assert "a random 100,000 of the 4,000,000,000,000 rows" in check.notes[-1]


def test_successes_leave_the_residuals_of_their_single_trials():
    table = pd.DataFrame({"x": np.linspace(-2, 2, 20), "n": [20, 200] * 10})
    table["k"] = (table["n"] * (0.2 + 0.15 * table["x"] ** 2)).round()
    rows = table.loc[table.index.repeat(table["n"])]
    rows = rows.assign(y=rows.groupby(level=0).cumcount() < rows["k"])
    counts = pw.predictive_check(pw.fit("k | trials(n) ~ x", table, "binomial", seed=1))
    trials = pw.predictive_check(pw.fit("y ~ x", rows, "bernoulli", seed=1))
    assert "residual mean by x" in flagged(counts) & flagged(trials)
    by_x, same = counts.residuals.query("column == 'x'"), ["level", "centre", "rows"]
    pd.testing.assert_frame_equal(by_x[same], trials.residuals[same])
    np.testing.assert_allclose(by_x["mean"], trials.residuals["mean"], atol=0.03)


def test_failures_are_no_predictor_to_compare_residuals_by():
    fit = made_fit("cbind(count, n) ~ x", family="binomial")
    assert set(pw.predictive_check(fit).residuals["column"]) == {"x"}


@pytest.mark.parametrize("written", [lambda days: days, lambda days: days.strftime("%Y-%m-%d")])
def test_dates_are_binned_as_dates(written):
    data = {"day": written(pd.date_range("2020-01-01", periods=100)), "y": np.sin(range(100))}
    for by in None, "day":
        levels = pw.predictive_check(made_fit("y ~ day", data), by=by).residuals["level"]
        assert levels[0] == "2020-01-01 to 2020-01-20"


@dataclass(kw_only=True, eq=False)
class Noise(Predictive):
    def mean(self, span):
        return np.zeros((self.draw_count, self.positions[span].size))

    def outcome(self, span):
        return np.random.default_rng(span.start).normal(self.mean(span))


class Simulator:
    def __init__(self, data):
        self.data, self.positions = data, np.arange(len(data))

    def observed(self):
        return self.data["y"].to_numpy()

    def predictive(self, draws, data, request):
        places = np.arange(len(data))[::-1]
        return Noise(request=request, index=data.index, positions=places, draw_count=request.draws)


def test_any_predictor_can_be_checked():
    fit, x = made_fit("y ~ 1"), np.linspace(0, 1, 300)
    noise = np.random.default_rng(1).normal(size=300)
    fit.model = Simulator(pd.DataFrame({"x": x, "y": noise}))
    assert pw.predictive_check(fit).passed
    fit.model = Simulator(pd.DataFrame({"x": x, "y": noise * (0.4 + 1.2 * x)}))
    assert "residual spread by x" in flagged(pw.predictive_check(fit))


@pytest.mark.long
@pytest.mark.parametrize("misfit", [{}, {"growth": 1}, {"slopes": 0.5}])
def test_rates_of_alarm_in_trials(misfit):
    fits = (pw.fit(INTERCEPTS, trial(seed, 200, **misfit), seed=seed) for seed in range(100))
    alarms = sum(not pw.predictive_check(fit).passed for fit in fits)
    print(misfit, alarms)
    assert alarms >= 95 if misfit else alarms <= 5


@pytest.mark.long
@pytest.mark.parametrize("left", WELL_SPECIFIED)
def test_false_alarms_are_rare(left):
    formula, family = f"{left} ~ x + z + (1 | g)", WELL_SPECIFIED[left]
    fits = (pw.fit(formula, responses(seed), family, seed=seed) for seed in range(40))
    alarms = sum(not pw.predictive_check(fit).passed for fit in fits)
    print(left, alarms)
    assert alarms <= 2


def advised(check, start):
    """The formula that a problem's advice names."""
    (problem,) = (text for text in check.problems if start in text)
    return problem.split('the formula "')[1].split('"')[0]


def test_zeros_that_change_with_a_predictor_are_found_and_the_advice_mends_them():
    design, family = pd.DataFrame({"x": np.linspace(-1, 1, 400)}), "zero_inflated_poisson"
    truth = {"Intercept": 2, "x": 0, "zi~Intercept": -1, "zi~x": 2}
    data = pw.simulate("y ~ x; zi ~ x", design, family, parameters=truth, seed=1)
    check = pw.predictive_check(pw.fit("y ~ x", data, family, seed=1))
    formula = advised(check, "how the zeros change with x")
    assert formula == "zi ~ x"
    assert pw.predictive_check(pw.fit(["y ~ x", formula], data, family, seed=1)).passed
    plain = pw.predictive_check(pw.fit("y ~ x", data, "poisson", seed=1))
    assert 'family="zero_inflated_poisson" or "hurdle_poisson"' in " ".join(plain.problems)


def test_each_of_several_responses_is_checked_in_its_own_rows():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(300, 3)), columns=["x", "a", "b"])
    data = data.assign(a=data["a"].mask(data.index < 9), b=data["b"] * np.exp(data["x"] / 2))
    fit = pw.fit("mvbind(a, b) ~ x", data, seed=1)
    check = pw.predictive_check(fit)
    assert advised(check, "For b: The residual spread changes with x") == "sigma(b) ~ x"
    assert check.responses["a"].passed
    own = pw.predictive_check(fit, response="a", prior=True)
    np.testing.assert_array_equal(own.observed, data["a"][9:])


def test_each_unordered_category_is_checked():
    x = np.linspace(-2, 2, 300)
    data = pd.DataFrame({"x": x, "y": np.where(abs(x) > 1.3, "c", np.resize(["a", "b"], 300))})
    check = pw.predictive_check(pw.fit("y ~ x", data, "categorical", seed=1))
    assert check.statistics["flagged"]["c: residual mean by x"]
    assert check.statistics["observed"]["share of c"] == pytest.approx((data["y"] == "c").mean())
    assert set(check.replicated.ravel()) == {1, 2, 3}
