import json

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import poolwise as pw
from poolwise.workflow.scoring.refitting import bridge
from support.made_fits import visits
from support.trials import responses

pytestmark = pytest.mark.filterwarnings(
    "ignore::poolwise.FitWarning", "ignore:Estimated shape parameter"
)
FLAT = {"Intercept": "flat()", "coef": "flat()"}


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x + (1 | g)", "gaussian"),
        ("limited | cens(side) ~ x", "gaussian"),
        ("event ~ x + (1 | g)", "bernoulli"),
        ("grade ~ x + (1 | g)", "ordinal"),
    ],
)
def test_loo_equals_that_of_arviz_where_importance_sampling_works(formula, family):
    fit = pw.fit(formula, responses(1, groups=4, each=40), family, seed=1)
    ours, theirs = pw.loo(fit), arviz_stats.loo(fit.to_arviz(), pointwise=True)
    assert set(ours.pointwise["method"]) == {"importance"}
    np.testing.assert_allclose(ours.pointwise["pareto_k"], theirs.pareto_k, atol=1e-7)
    np.testing.assert_allclose(ours.pointwise["elpd"], theirs.elpd_i, atol=1e-8)
    np.testing.assert_allclose([ours.elpd, ours.se, ours.p_loo], [theirs.elpd, theirs.se, theirs.p])


def test_loo_matches_the_exact_answer_for_known_errors():
    y = np.random.default_rng(1).normal(size=30)
    fit = pw.fit(
        "y | se(s) ~ 1", {"y": y, "s": np.ones(30)}, priors={"Intercept": "flat()"}, seed=1
    )
    exact = stats.norm.logpdf(y, (y.sum() - y) / 29, np.sqrt(1 + 1 / 29))
    np.testing.assert_allclose(pw.loo(fit).pointwise["elpd"], exact, atol=0.04)


def with_outlier():
    return pd.DataFrame({"x": [*range(12), 60.0], "y": [*np.sin(range(12)), 40]})


def test_an_outlier_that_no_refit_comes_near_gets_its_exact_score():
    """With flat priors, the prediction from n rows and 2 columns is a t with n - 3 degrees."""
    data = with_outlier()
    result = pw.loo(pw.fit("y ~ x", data, priors=FLAT | {"sigma": "uniform(0, 1000)"}, seed=1))
    x, y = np.column_stack([np.ones(13), data["x"]]), data["y"].to_numpy()
    beta, (squares,), *_ = np.linalg.lstsq(x[:12], y[:12])
    reach = 1 + x[12] @ np.linalg.solve(x[:12].T @ x[:12], x[12])
    exact = stats.t.logpdf(y[12], 9, x[12] @ beta, np.sqrt(squares / 9 * reach))
    assert result.pointwise["method"][12] == "refit"
    assert result.pointwise["elpd"][12] == pytest.approx(exact, abs=0.4)
    assert "index '12'" in " ".join(str(result).split())


def test_a_refit_keeps_the_column_and_the_prior_of_a_level_with_one_row():
    data = {"y": [0.1, -0.3, 0.4, 0.2, 3.0], "s": [0.1] * 5, "rare": [0, 0, 0, 0, 1.0]}
    fit = pw.fit("y | se(s) ~ 0 + rare", data, priors={"rare": "normal(0, 5)"}, seed=1)
    exact = stats.norm.logpdf(3, 0, np.hypot(5, 0.1))
    assert pw.loo(fit).pointwise["elpd"][4] == pytest.approx(exact, abs=0.25)


def test_a_rows_only_success_is_scored_by_a_refit_that_keeps_its_failures():
    data = {"k": [1], "n": [900]}
    priors = {"Intercept": "normal(0, 30)"}
    result = pw.loo(pw.fit("k | trials(n) ~ 1", data, "binomial", priors=priors, seed=1))
    eta = np.linspace(-200, 20, 20_001)

    def evidence(successes, failures):
        logs = successes * special.log_expit(eta) + failures * special.log_expit(-eta)
        return special.logsumexp(logs + stats.norm.logpdf(eta, 0, 30))

    exact = 900 * evidence(1, 899) - evidence(0, 899) - 899 * evidence(1, 898)
    assert result.refits > 0
    assert result.elpd == pytest.approx(exact, abs=0.3)


def test_a_saved_fit_is_refitted_alike_on_any_number_of_threads(tmp_path):
    fit = pw.fit("y ~ x", with_outlier(), seed=1)
    fit.save(tmp_path / "fit.nc")
    first, second = pw.loo(fit, threads=1), pw.loo(pw.load(tmp_path / "fit.nc"), threads=2)
    assert first.refits > 0
    pd.testing.assert_frame_equal(first.pointwise, second.pointwise)


def test_a_formula_that_subtracts_a_column_is_refitted():
    data = with_outlier().assign(id=range(13))
    first, second = (pw.loo(pw.fit(f"y ~ {x}", data, seed=1)) for x in ("x", ". - id"))
    assert second.elpd == pytest.approx(first.elpd)


def test_past_the_budget_the_rows_are_named():
    with pytest.warns(pw.FitWarning, match="Pareto k .* 1 of 13 rows.*'12'.*budget is 0"):
        result = pw.loo(pw.fit("y ~ x", with_outlier(), seed=1), refits=0)
    assert result.unreliable == json.loads(json.dumps(result.to_json()))["unreliable"] == 1
    assert result.refits == 0


def test_the_bridge_finds_a_ratio_of_normal_integrals():
    rng = np.random.default_rng(1)
    without, within = rng.normal(0, 1, 4000), rng.normal(1.6, np.sqrt(0.2), 1500)
    ratio, overlap = bridge(stats.norm.logpdf(2, without, 0.5), stats.norm.logpdf(2, within, 0.5))
    assert ratio == pytest.approx(stats.norm.logpdf(2, 0, np.sqrt(1.25)), abs=3 / np.sqrt(overlap))


def test_groups_of_one_row_get_their_exact_scores():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"y": rng.normal(0, 2, 40), "s": 0.3, "g": range(40)})
    priors = {"Intercept": "flat()", "sd": "uniform(0, 100)"}
    result = pw.loo(pw.fit("y | se(s) ~ 1 + (1 | g)", data, priors=priors, seed=1))
    variance, y = np.linspace(0.5, 6, 2000) ** 2 + 0.09, data["y"].to_numpy()

    def evidence(rows):
        logs = -(rows.size - 1) / 2 * np.log(2 * np.pi * variance) - np.log(rows.size) / 2
        return special.logsumexp(logs - rows.size * rows.var() / (2 * variance))

    exact = [evidence(y) - evidence(np.delete(y, row)) for row in range(40)]
    assert set(result.pointwise["method"]) == {"integrated"}
    np.testing.assert_allclose(result.pointwise["elpd"], exact, atol=0.08)


def test_rows_predicted_with_near_certainty_need_no_refit():
    rng = np.random.default_rng(1)
    x = np.r_[rng.normal(size=200), np.linspace(5, 400, 100)]
    data = {"x": x, "y": 2 * x + rng.logistic(size=300) > 0}
    result = pw.loo(pw.fit("y ~ x", data, "bernoulli", priors=FLAT, seed=1))
    assert (result.refits, result.unreliable) == (0, 0)
    np.testing.assert_allclose(result.pointwise["elpd"][200:], 0, atol=0.01)


@pytest.mark.parametrize("formula", ["k | trials(n) ~ 1", "event | weights(w) ~ 1"])
def test_counted_observations_are_left_out_one_at_a_time(formula):
    """A flat prior on the log odds predicts a success by its share among the others."""
    data = {"k": [9, 3], "n": [25, 15], "event": [1, 0], "w": [12, 28]}
    family = "binomial" if "trials" in formula else "bernoulli"
    result = pw.loo(pw.fit(formula, data, family, priors={"Intercept": "flat()"}, seed=1))
    exact = np.log(np.repeat([11 / 39, 27 / 39], [12, 28]))
    assert result.observations == 40
    assert result.elpd == pytest.approx(exact.sum(), abs=0.4)
    assert result.se == pytest.approx(np.sqrt(40 * exact.var()), abs=0.15)


def test_a_survey_weight_is_left_out_whole_and_multiplies_the_score():
    y, w = np.random.default_rng(1).normal(size=30), np.resize([0.4, 1.1, 2.5, 0], 30)
    data = {"y": y, "s": np.ones(30), "w": w}
    result = pw.loo(
        pw.fit("y | se(s) + weights(w) ~ 1", data, priors={"Intercept": "flat()"}, seed=1)
    )
    rest = w.sum() - w
    exact = stats.norm.logpdf(y, (w @ y - w * y) / rest, np.sqrt(1 + 1 / rest))
    np.testing.assert_allclose(result.pointwise["elpd"], w * exact, atol=0.12)
    assert result.pointwise["elpd"][3] == 0
    assert result.observations == 23


def test_too_few_draws_are_refused():
    with pytest.raises(pw.InputError, match="at least 25 draws"):
        pw.loo(pw.fit("y ~ x", visits(), draws=5, seed=1))
