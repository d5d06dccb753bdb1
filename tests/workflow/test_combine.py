import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import poolwise as pw

pytestmark = pytest.mark.filterwarnings("ignore::poolwise.FitWarning")


def table(imputation):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(120) % 12, "x": rng.normal(size=120)})
    data["y"] = data["x"] + rng.normal(size=12)[data["g"]] + rng.normal(size=120)
    data.loc[:29, "x"] = np.random.default_rng(imputation).normal(2 * imputation, 1, 30)
    return data.assign(grade=np.digitize(data["y"], [-1, 1]))


def fits(formula, **options):
    return [pw.fit(formula, table(k), seed=k, **options) for k in range(3)]


def test_imputations_that_disagree_still_converge_and_follow_rubins_rules(tmp_path):
    each = fits("y ~ x + (1 | g)")
    pooled, tables = pw.combine(each), pd.DataFrame([fit.summary().loc["x"] for fit in each])
    found = pooled.summary().loc["x"]
    assert tables["mean"].std() > tables["sd"].mean()
    assert pooled.converged
    assert found["r_hat"] == tables["r_hat"].max()
    assert found["mean"] == pytest.approx(tables["mean"].mean(), abs=0.01)
    variance = (tables["sd"] ** 2).mean() + tables["mean"].var(ddof=0)
    assert found["sd"] ** 2 == pytest.approx(variance, rel=0.05)
    assert "pools 3 fits" in str(pooled)
    pooled.save(tmp_path / "fit.nc")
    assert pw.load(tmp_path / "fit.nc").summary().equals(pooled.summary())


def test_each_fit_counts_equally_and_one_failure_is_reported():
    long, short = (pw.fit("y ~ x", table(k), seed=1, draws=n) for k, n in [(0, 900), (1, 20)])
    pooled = pw.combine([long, short])
    assert pooled.draws("x").shape == (1, 160)
    assert not pooled.converged
    assert pooled.verdict.problems[0].startswith("Fit 2")


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ poly(x, 2) + (scale(x) | g)", None), ("grade ~ scale(x) + (1 | g)", "ordinal")],
)
def test_transforms_that_learnt_differently_are_restated_exactly(formula, family):
    each, rows = fits(formula, family=family, draws=50), table(5)[:20]
    for groups in "fitted", "average":
        expected = np.concatenate([fit.predict_draws(rows, groups=groups) for fit in each])
        assert_allclose(pw.combine(each).predict_draws(rows, groups=groups), expected, atol=1e-5)


def test_thinned_group_effects_stay_with_their_draws(monkeypatch):
    each, rows = fits("y ~ x + (1 | g)", draws=50), table(0)[:1]
    monkeypatch.setattr("poolwise.workflow.imputation.combine.EFFECT_BYTES", 20_000)
    pooled = pw.combine(each)
    assert pooled.posterior.stride == 3
    every = np.concatenate([fit.predict_draws(rows) for fit in each])
    assert np.abs(pooled.predict_draws(rows) - every.T).min(axis=1).max() < 1e-12


@pytest.mark.parametrize("formula", ["y ~ s(x)", "y ~ (scale(x) || g)", "scale(x) ~ y"])
def test_transforms_that_cannot_be_restated_are_refused(formula):
    with pytest.raises(pw.InputError, match="cannot be restated"):
        pw.combine(fits(formula, draws=10))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"formula": "grade ~ x"}, "formula"),
        ({"priors": {"x": "normal(0, 1)"}}, "priors"),
        ({"data": table(1)[:100]}, "number of rows"),
    ],
)
def test_fits_of_different_models_are_refused(change, cause):
    asked = {"formula": "y ~ x", "data": table(0), "draws": 10}
    with pytest.raises(pw.InputError, match=f"Fit 2 differs from the first in its {cause}"):
        pw.combine([pw.fit(**asked), pw.fit(**asked | change)])


def test_a_combined_fit_is_not_scored_on_one_imputation():
    pooled = pw.combine(fits("y ~ x", draws=50))
    with pytest.raises(pw.InputError, match="each of the single fits"):
        pw.loo(pooled)


def test_a_predictive_check_sets_the_first_table_against_its_own_draws():
    tables = [table(0).assign(y=lambda rows, k=k: rows["y"] + 50 * k) for k in range(2)]
    pooled = pw.combine([pw.fit("y ~ x + (1 | g)", own, seed=1, draws=100) for own in tables])
    check = pw.predictive_check(pooled)
    assert check.statistics.loc["mean", "upper"] < tables[0]["y"].mean() + 1
    assert "first imputed table" in str(check)


def test_answers_say_that_they_average_over_the_first_table():
    each = fits("y ~ x + (1 | g)")
    pooled = pw.combine(each)
    answer = pw.means(pooled)
    for own in answer, pw.icc(pooled), pw.r_squared(pooled):
        assert "first imputed table" in own.averaged_over
    assert_allclose(answer.draws, pw.means(pooled, data=table(0), groups="average").draws)
    for other in pw.means(pooled, data=table(1)), pw.means(each[0]):
        assert "imputed" not in other.averaged_over
