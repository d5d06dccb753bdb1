import json

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import poolwise as pw
from support.made_fits import made_fit, visits

pytestmark = pytest.mark.filterwarnings(
    "ignore::poolwise.FitWarning", "ignore:Estimated shape parameter"
)


def table():
    data = visits()
    return data.assign(
        w=np.resize([1, 2.5, 0.5], len(data)), side=np.resize(["none", "left", "right"], len(data))
    )


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + (week | g)", {}),
        ("y | weights(w) + cens(side) ~ x + (1 | g)", {"sigma": "~ arm"}),
        ("count | trials(n) ~ x + (1 | g) + (1 | site)", {"family": "binomial"}),
        ("grade ~ x + (1 | g)", {"family": "ordinal"}),
    ],
)
def test_loo_equals_that_of_arviz(formula, options):
    fit = made_fit(formula, table(), shape=(2, 301), **options)
    ours, theirs = pw.loo(fit), arviz_stats.loo(fit.to_arviz(), pointwise=True)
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


def test_an_influential_row_is_named():
    data = pd.DataFrame({"x": [*range(12), 60.0], "y": [*np.sin(range(12)), 40]})
    with pytest.warns(pw.FitWarning, match="Pareto k .* 1 of 13 rows.*'12'"):
        result = pw.loo(pw.fit("y ~ x", data, seed=1))
    assert result.unreliable == json.loads(json.dumps(result.to_json()))["unreliable"] == 1


def test_a_row_without_weight_counts_for_nothing():
    data = table()
    data.loc[3, "w"] = 0
    result = pw.loo(made_fit("y | weights(w) ~ x", data))
    assert result.pointwise.loc[3, "elpd"] == 0
    assert "all its weight" in str(result)


def test_compare_ranks_by_elpd_and_says_what_it_scores():
    data = pw.datasets.load("weight_gain")
    fits = {
        "pooled": pw.fit("gain ~ week", data, seed=1),
        "partial": pw.fit("gain ~ week + (1 | woman)", data.dropna().iloc[::-1], seed=1),
    }
    ranked = pw.compare(fits)
    gaps = pw.loo(fits["pooled"]).pointwise["elpd"] - pw.loo(fits["partial"]).pointwise["elpd"]
    assert isinstance(ranked, pd.DataFrame)
    assert list(ranked.index) == ["partial", "pooled"]
    assert list(ranked["difference"]) == pytest.approx([0, gaps.sum()])
    assert list(ranked["difference_se"]) == pytest.approx([0, gaps.std(ddof=0) * np.sqrt(427)])
    assert "clearly better" in str(ranked)
    assert "another row of a known group" in ranked._repr_html_()
    assert "elpd" in str(ranked[["elpd"]])


@pytest.mark.parametrize(
    ("formula", "family", "cause"),
    [
        ("log(n) ~ x", "gaussian", "responses differ"),
        ("n ~ x", "poisson", "densities"),
        ("n | weights(w) ~ x", "gaussian", "weights"),
        ("n | cens(side) ~ x", "gaussian", "censoring"),
        ("n ~ gap", "gaussian", "40 and 39 rows"),
    ],
)
def test_compare_refuses_scores_that_are_not_comparable(formula, family, cause):
    data = table().assign(gap=lambda data: data["x"].mask(data.index == 4))
    with pytest.raises(pw.InputError, match=cause):
        pw.compare({"a": made_fit("n ~ x", data), "b": made_fit(formula, data, family=family)})


def test_compare_refuses_different_rows_with_the_same_responses():
    data = table().assign(event=np.repeat([0, 1], 20))
    data.loc[2, "x"] = data.loc[5, "y"] = np.nan
    fits = {name: made_fit(f"event ~ {name}", data, family="bernoulli") for name in "xy"}
    with pytest.raises(pw.InputError, match="different rows"):
        pw.compare(fits)
