import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import poolwise as pw
from support.made_fits import visits
from support.trials import responses


def test_leaving_out_groups_gives_the_exact_predictive_density():
    data = visits(groups=4).assign(s=1.0)
    fit = pw.fit("y | se(s) ~ 1", data, priors={"Intercept": "flat()"}, seed=1)
    result = pw.cross_validate(fit, leave_out="g", data=data)
    others = (data["y"].sum() - data.groupby("g")["y"].transform("sum")) / 15
    exact = stats.norm.logpdf(data["y"], others, np.sqrt(1 + 1 / 15))
    np.testing.assert_allclose(result.pointwise["log_score"], exact, atol=0.05)
    np.testing.assert_allclose(result.by_group["log_score"], exact.reshape(4, 5).mean(1), atol=0.02)
    assert json.loads(json.dumps(result.to_json()))["by_group"]["3"]["rows"] == 5


def test_a_fold_learns_nothing_from_its_test_rows():
    data = visits(groups=3, each=10)
    data.loc[[0, 15], "x"] = np.nan
    changed = data.copy()
    changed.loc[1:9, ["x", "y"]] += 50
    fits = (pw.fit("y ~ scale(impute(x)) + (1 | g)", rows, seed=1) for rows in (data, changed))
    first, second = (pw.cross_validate(fit, "g").pointwise for fit in fits)
    assert first["new_group"].all()
    assert first.loc[0, "predicted"] == pytest.approx(second.loc[0, "predicted"], rel=1e-9)
    assert first.loc[0, "log_score"] == pytest.approx(second.loc[0, "log_score"], rel=1e-9)


def test_rows_score_as_in_loo_and_alike_on_any_executor():
    fit = pw.fit("y ~ x + (1 | g)", responses(1), seed=1)
    here = pw.cross_validate(fit)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        there = pw.cross_validate(fit, executor=pool)
    pd.testing.assert_frame_equal(here.pointwise, there.pointwise, check_exact=True)
    assert here.scores["log_score"] == pytest.approx(pw.loo(fit).elpd / 240, abs=0.03)
    assert "another row of a known group" in str(here)


def test_rows_with_a_level_that_training_lacks_are_counted_and_not_scored():
    data = visits(groups=4, each=15)
    data.loc[[1, 2], "arm"] = "rare"
    with pytest.warns(pw.FitWarning, match="not scored: 2 of 60"):
        result = pw.cross_validate(pw.fit("y ~ arm + (1 | g)", data, seed=1), "g")
    assert list(result.by_group["rows"]) == [13, 15, 15, 15]
    assert not {1, 2} & set(result.pointwise.index)


def test_an_ordinal_class_that_training_lacks_keeps_the_others_in_place():
    data = responses(1, groups=3, each=30).assign(grade=lambda data: data["grade"] + 1)
    data.loc[0, "grade"] = 0
    with pytest.warns(pw.FitWarning, match="not scored: 1 of 90"):
        result = pw.cross_validate(pw.fit("grade ~ x", data, "ordinal", seed=1), "g", data=data)
    assert list(result.pointwise["observed"].astype(int)) == list(data["grade"][1:])


def test_a_fold_that_cannot_be_fitted_is_reported():
    data = visits(groups=4, each=15)
    data.loc[[1, 2], "arm"] = "rare"
    fit = pw.fit('y ~ C(arm, reference="rare") + (1 | g)', data, seed=1)
    with pytest.warns(pw.FitWarning, match="15 rows are not scored.*'rare'"):
        assert len(pw.cross_validate(fit, "g").pointwise) == 45
    with pytest.raises(pw.InputError, match=r"No row could be scored.*one group only"):
        pw.cross_validate(pw.fit("y ~ (1 | g)", visits(groups=2, each=20), seed=1), "g")


def test_folds_that_do_not_converge_are_reported():
    with pytest.warns(pw.FitWarning):
        fit = pw.fit("y ~ x + (1 | g)", visits(), draws=12, seed=1)
    with pytest.warns(pw.FitWarning, match="did not converge"):
        result = pw.cross_validate(fit, folds=2)
    assert not result.folds["converged"].any()
    assert "in doubt" in result._repr_html_()


@pytest.mark.filterwarnings("ignore::poolwise.FitWarning")
def test_a_table_that_was_sorted_and_renumbered_cannot_supply_the_groups():
    data = pd.DataFrame({"y": np.random.default_rng(0).normal(size=40), "site": np.arange(40) % 4})
    fit = pw.fit("y ~ 1", data, seed=1, draws=50)
    with pytest.raises(pw.InputError, match="its order"):
        pw.cross_validate(fit, "site", data=data.sort_values("site", ignore_index=True))


def counted_and_single():
    """Successes out of trials; the same as weighted outcomes; and as one row for each trial."""
    data = pd.DataFrame({"x": [-1.0, 0, 1, 2], "k": [2, 9, 14, 25], "n": [20, 30, 25, 28]})
    both = data.loc[data.index.repeat(2)].assign(event=np.tile([1, 0], 4)).reset_index(drop=True)
    both["w"] = np.where(both["event"], both["k"], both["n"] - both["k"])
    return data, both[["x", "event", "w"]], both.loc[both.index.repeat(both["w"])]


def test_counts_are_dealt_to_folds_as_their_single_rows_are():
    data, both, single = counted_and_single()
    expected, *found = (
        pw.cross_validate(pw.fit(*model, seed=1), folds=3)
        for model in [
            ("event ~ scale(x)", single, "bernoulli"),
            ("event | weights(1 * w) ~ .", both, "bernoulli"),
            ("cbind(k, n - k) ~ scale(x)", data, "binomial"),
        ]
    )
    for result in found:
        assert list(result.folds["rows"]) == list(result.folds["scored"]) == [35, 34, 34]
        assert result.pointwise["observations"].sum() == 103
        assert result.scores["log_score"] == pytest.approx(expected.scores["log_score"], abs=0.003)
        assert result.scores["brier"] == pytest.approx(expected.scores["brier"], abs=0.001)


def test_a_row_with_a_survey_weight_is_in_one_fold():
    data = visits().assign(w=np.resize([100, 250, 900], 40))
    result = pw.cross_validate(pw.fit("y | weights(w, scale=TRUE) ~ x", data, seed=1), folds=2)
    assert list(result.pointwise.index) == list(data.index)


def test_vast_counts_are_dealt_without_being_listed():
    data = {"k": [2e9, 3e9], "n": [8e9, 9e9], "x": [0, 1]}
    result = pw.cross_validate(pw.fit("k | trials(n) ~ x", data, "binomial", seed=1), folds=2)
    assert result.folds["scored"].sum() == 17e9
    entropy = 8 * stats.bernoulli.entropy(1 / 4) + 9 * stats.bernoulli.entropy(1 / 3)
    assert result.scores["log_score"] == pytest.approx(-entropy / 17, abs=1e-5)


@pytest.mark.parametrize("left", ["k | trials(n)", "cbind(k, failures)", "event | weights(w)"])
def test_a_split_shares_out_counts_as_it_does_their_single_rows(left):
    data, both, single = counted_and_single()
    table = both if "weights" in left else data.assign(failures=data["n"] - data["k"])
    parts = pw.split(table, 0.3, formula=f"{left} ~ x", seed=1)
    for part, expected in zip(parts, pw.split(single, 0.3, seed=1), strict=True):
        if "weights" in left:
            part = part.assign(k=part["event"] * part["w"], n=part["w"])
        elif "failures" in left:
            part = part.assign(n=part["k"] + part["failures"])
        totals = expected.groupby("x")["event"].agg(["sum", "size"])
        np.testing.assert_array_equal(part.groupby("x")[["k", "n"]].sum(), totals)


@pytest.mark.parametrize(
    "formula", ["y | weights(n, scale=TRUE) ~ x", "y | weights(share) ~ x", "count | trials(n) ~ n"]
)
def test_a_split_keeps_rows_whole_if_their_counts_cannot_be_shared(formula):
    found = pw.split(visits(), formula=formula, seed=1)
    pd.testing.assert_frame_equal(found.test, pw.split(visits(), seed=1).test)


def test_a_split_leaves_rows_without_counts_for_the_fit_to_report():
    data = {"y": [1, 2, 3, 4], "w": [20, np.nan, 0, 20]}
    train, test = pw.split(data, formula="y | weights(w) ~ 1", seed=1)
    np.testing.assert_array_equal(train["w"].add(test["w"], fill_value=0), data["w"])
