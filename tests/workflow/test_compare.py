import arviz_stats
import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from support.made_fits import made_fit, visits
from support.trials import responses

pytestmark = pytest.mark.filterwarnings("ignore::poolwise.FitWarning")


def table():
    data = visits()
    return data.assign(
        w=np.resize([1, 2.5, 0.5], len(data)), side=np.resize(["none", "left", "right"], len(data))
    )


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


def fixed(formula, data, family, slope=1.0):
    """Every draw is the same, so that a row's score does not depend on the others."""
    values = {"Intercept": 0.2, "threshold[1]": -0.2, "x": slope, "z": slope}
    return made_fit(formula, data, family=family, values=values)


def figures(first, second):
    ranked = pw.compare({"a": first, "b": second})
    return ranked.loc[["a", "b"], ["difference", "difference_se"]].to_numpy()


def events():
    rng = np.random.default_rng(2)
    return responses(1).assign(z=rng.normal(size=240), y=rng.normal(size=240))


@pytest.mark.parametrize(
    ("left", "other", "family", "renumbered"),
    [
        ("y | se(1)", "z", "gaussian", True),
        ("event", "x + z", "bernoulli", True),
        ("event", "1", "bernoulli", True),
        ("event", "z", "bernoulli", False),
    ],
)
def test_rows_are_paired_by_what_they_hold(left, other, family, renumbered):
    data = events()
    shuffled = data.sample(frac=1, random_state=1, ignore_index=renumbered)
    first = fixed(f"{left} ~ x", data, family)
    expected = figures(first, fixed(f"{left} ~ {other}", data, family))
    assert expected[:, 1].max() > 0
    np.testing.assert_allclose(
        figures(first, fixed(f"{left} ~ {other}", shuffled, family)), expected
    )


def test_an_index_that_the_columns_contradict_is_not_followed():
    data = events().sort_values("event", ignore_index=True)
    resorted = data.sort_values(["event", "x"], ignore_index=True)
    first = fixed("event ~ x", data, "bernoulli")
    found = [figures(first, fixed("event ~ x", x, "bernoulli", 0.5)) for x in (data, resorted)]
    np.testing.assert_allclose(*found)


def test_rows_that_nothing_pairs_are_refused():
    data = events()
    shuffled = data.sample(frac=1, random_state=1, ignore_index=True)
    with pytest.raises(pw.InputError, match="Keep the table's index"):
        figures(fixed("event ~ x", data, "bernoulli"), fixed("event ~ z", shuffled, "bernoulli"))


@pytest.mark.parametrize("formula", ["grade ~ x", 'ordered(answer, levels=c("no", "yes")) ~ x'])
def test_a_bernoulli_fit_equals_an_ordinal_one_with_two_levels(formula):
    data = events()
    data = data.assign(grade=data["event"] + 1, answer=np.where(data["event"], "yes", "no"))
    binary = fixed("(grade == 2) ~ x", data, "bernoulli")
    np.testing.assert_allclose(figures(binary, fixed(formula, data, "ordinal")), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "family"), [("k ~ x", "ordinal"), ("k | trials(n) ~ x", "binomial")]
)
def test_any_probabilities_of_the_same_counts_are_compared(formula, family):
    data = visits().assign(k=lambda data: data["count"] + 1)
    fits = {
        "a": pw.fit("k ~ x", data, "poisson", seed=1),
        "b": pw.fit(formula, data, family, seed=1),
    }
    ranked = pw.compare(fits)
    for name, fit in fits.items():
        whole = arviz_stats.loo(fit.to_arviz()).elpd
        assert ranked.loc[name, "elpd"] == pytest.approx(whole)


def test_a_count_is_not_compared_with_whether_it_is_zero():
    with pytest.raises(pw.InputError, match="responses differ"):
        figures(
            fixed("count ~ x", visits(), "poisson"), fixed("(count > 0) ~ x", visits(), "bernoulli")
        )


def test_trials_weights_and_their_single_rows_compare_alike():
    data = visits()
    both = pd.concat(
        [data.assign(event=1, w=data["count"]), data.assign(event=0, w=data["n"] - data["count"])],
        ignore_index=True,
    )
    forms = [
        ("event", both.loc[both.index.repeat(both["w"])], "bernoulli"),
        ("event | weights(w)", both, "bernoulli"),
        ("count | trials(n)", data, "binomial"),
    ]
    found = [
        figures(fixed(f"{left} ~ x", *rest), fixed(f"{other} ~ 1", *others))
        for left, *rest in forms
        for other, *others in forms
    ]
    np.testing.assert_allclose(found, [found[0]] * 9)


def test_past_the_budget_there_is_no_ranking():
    data = pd.DataFrame({"x": [*range(12), 60.0], "y": [*np.sin(range(12)), 1.5]})
    fits = {"line": pw.fit("y ~ x", data, seed=1), "level": pw.fit("y ~ 1", data, seed=1)}
    with pytest.warns(pw.FitWarning, match="no ranking.*'line'.*budget is 0"):
        table = pw.compare(fits, refits=0)
    assert list(table.index) == list(fits)
    assert table[["difference", "difference_se"]].isna().all(axis=None)
    assert np.isnan(table.loc["line", "elpd"])
    assert "better" not in str(table)
    assert pw.compare(fits).notna().all(axis=None)


@pytest.mark.parametrize("keys", [["event"], ["half", "event"]])
def test_places_in_a_table_sorted_by_its_response_pair_nothing(keys):
    data = events().assign(half=np.arange(240) // 120).sort_values(keys, ignore_index=True)
    first = fixed("event ~ x", data, "bernoulli")
    resorted = data.sort_values([*keys, "z"])
    right = figures(first, fixed("event ~ z", resorted, "bernoulli"))
    renumbered = fixed("event ~ z", resorted.reset_index(drop=True), "bernoulli")
    with pytest.warns(pw.FitWarning, match="Name the index"):
        table = pw.compare({"a": first, "b": renumbered})
    assert table.iloc[1][["difference_se", "weight"]].isna().all()
    np.testing.assert_allclose(table.loc[["a", "b"], "difference"], right[:, 0])
    named = (fixed(f"event ~ {x}", data.rename_axis("row"), "bernoulli") for x in "xz")
    np.testing.assert_allclose(figures(*named), right)


def test_stacking_weights_are_the_best_mixture_in_any_order_of_rows():
    data = events()
    tables = {"1": data.sample(frac=1, random_state=1, ignore_index=True), "x": data}
    tables["z"] = data.sample(frac=1, random_state=2)
    fits = {x: fixed(f"event ~ {x}", table, "bernoulli", 1.5) for x, table in tables.items()}
    weights = pw.compare(fits)["weight"][list(fits)].to_numpy()
    eta = 0.2 + 1.5 * np.array([0 * data["x"], data["x"], data["z"]])
    chances = 1 / (1 + np.exp(eta * (1 - 2 * data["event"].to_numpy())))
    slopes = (chances / (weights @ chances)).mean(axis=1)  # at the peak, 1 or less
    assert weights.sum() == pytest.approx(1)
    assert slopes.max() == pytest.approx(1, abs=1e-6)
    assert (weights > 0.01).sum() > 1
