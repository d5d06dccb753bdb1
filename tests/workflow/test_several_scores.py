"""Scores where there are several linear predictors, and of whole groups."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special, stats

import poolwise as pw
from poolwise.workflow.scoring.grouped_rows import GroupedRows, SharedEffects
from poolwise.workflow.scoring.scored_rows import ScoredRows
from support.made_fits import made_fit, visits

pytestmark = pytest.mark.filterwarnings("ignore::poolwise.FitWarning")

ENOUGH = (2, 150)  # draws, for equal weights to be seen as harmless
TRAITS = "mvbind(y, share) ~ 1 + (1 | p | g)"
TRUTH = {"y~Intercept": 0.1, "share~Intercept": 0.5, "sigma(y)": 1.0, "sigma(share)": 0.3}
TRUTH |= {"cor(y,share)": 0.6, "cor(y~Intercept,share~Intercept|g)": -0.5}
TRUTH |= {"sd(y~Intercept|g)": 2.0, "sd(share~Intercept|g)": 0.5}
BETWEEN, WITHIN = np.array([[4, -0.5], [-0.5, 0.25]]), np.array([[1, 0.18], [0.18, 0.09]])


def gappy():
    data = visits()
    return data.assign(y=data["y"].mask(data.index == 1), share=data["share"].mask(data.index == 7))


def joint(rows):
    """The log density of one group's values, with its effects integrated out."""
    values = (rows[["y", "share"]] - [0.1, 0.5]).to_numpy().ravel()
    size, has = len(rows), ~np.isnan(values)
    matrix = np.kron(np.ones((size, size)), BETWEEN) + np.kron(np.eye(size), WITHIN)
    return stats.multivariate_normal.logpdf(values[has], cov=matrix[np.ix_(has, has)])


def test_a_row_is_scored_by_the_joint_density_of_the_responses_that_it_has():
    data = gappy()
    fit = made_fit("mvbind(y, share) ~ 1", data, values=TRUTH)
    expected = stats.multivariate_normal.logpdf(data[["y", "share"]], [0.1, 0.5], WITHIN)
    y, share = stats.norm.logpdf(data["y"], 0.1, 1), stats.norm.logpdf(data["share"], 0.5, 0.3)
    expected[1], expected[7] = share[1], y[7]
    np.testing.assert_allclose(pw.loo(fit).pointwise["elpd"], expected)
    np.testing.assert_allclose(pw.evaluate(fit, data).pointwise["log_score"], expected)
    np.testing.assert_allclose(pw.loo(fit, response="y").pointwise["elpd"], np.delete(y, 1))
    scores = pw.evaluate(fit, data, response="y").scores
    assert scores["log_score"] == pytest.approx(np.nanmean(y))


def test_comparisons_of_several_responses():
    data = gappy()
    fit = made_fit("mvbind(y, share) ~ 1", data, values=TRUTH)
    apart = made_fit("share ~ 1; y ~ 1; set_rescor(FALSE)", data[::-1], values=TRUTH)
    gaps = pw.loo(fit).pointwise["elpd"] - pw.loo(apart).pointwise["elpd"]
    found = pw.compare({"a": fit, "b": apart})["difference_se"].max()
    assert found == pytest.approx(gaps.std(ddof=0) * np.sqrt(40))
    fits = {"both": fit, "one": made_fit("y ~ 1", data, values={"Intercept": 0.1, "sigma": 1})}
    table = pw.compare(fits, response="y")
    np.testing.assert_allclose(table[["difference", "difference_se"]], 0, atol=1e-9)
    with pytest.raises(pw.InputError, match="response="):
        pw.compare(fits)


@pytest.mark.parametrize("response", [None, "share"])
def test_effects_that_normal_responses_share_are_integrated_exactly(response):
    data = gappy()
    fit = made_fit(TRAITS, data, values=TRUTH, shape=ENOUGH)
    rows, scored = ScoredRows.of(fit, response=response), data.copy()
    own, group = SharedEffects(GroupedRows(rows, {}), rows.units()), data[data["g"] == 1]
    taken, found = own.log_likelihoods(3, own.terms(3, 100))
    scored["y"] = data["y"].mask(data.index == 3) if response else data["y"]
    np.testing.assert_allclose(taken, joint(group) - joint(group.drop(3)))
    np.testing.assert_allclose(found, joint(scored[:5]) - joint(group.drop(3)))
    scored["y"] = np.nan if response else data["y"]
    expected = [joint(rows) for _, rows in scored.groupby("g")]
    np.testing.assert_allclose(pw.loo(fit, "g", response=response).pointwise["elpd"], expected)


def test_a_new_group_is_averaged_over_in_all_its_predictors():
    data = gappy()[:10]
    fit = made_fit(TRAITS, gappy(), values=TRUTH, shape=(4, 4000))
    expected = [joint(data.iloc[[row]]) for row in range(10)]
    for found in pw.evaluate(fit, data.assign(g=99)), pw.evaluate(fit, data, groups="new"):
        np.testing.assert_allclose(found.pointwise["log_score"], expected, atol=0.06)


def test_a_group_takes_the_groups_nested_in_it_along():
    data = visits().assign(school=lambda data: (data["g"] - 1) // 2)
    values = {"Intercept": 0, "sigma": 0.5, "sd(Intercept|school)": 2, "sd(Intercept|g)": 1}
    fit = made_fit("y ~ (1 | school) + (1 | g)", data, values=values, shape=ENOUGH)
    matrix = 4 + linalg.block_diag(*np.ones((2, 5, 5))) + 0.25 * np.eye(10)
    expected = stats.multivariate_normal.logpdf(data["y"].to_numpy().reshape(4, 10), cov=matrix)
    np.testing.assert_allclose(pw.loo(fit, leave_out="school").pointwise["elpd"], expected)


def test_effects_on_a_mean_and_a_spread_are_integrated_as_on_a_fine_grid():
    values = {"Intercept": 0, "sigma~Intercept": -0.3, "sd(Intercept|g)": 1.5}
    values |= {"sd(sigma~Intercept|g)": 0.6, "cor(Intercept,sigma~Intercept|g)": 0.5}
    fit = made_fit("y ~ (1 | p | g); sigma ~ (1 | p | g)", values=values, shape=(2, 1000))
    grid = np.stack(np.meshgrid(*[np.linspace(-6, 6, 301)] * 2), axis=-1).reshape(-1, 2)
    logs = stats.multivariate_normal.logpdf(grid, cov=[[2.25, 0.45], [0.45, 0.36]])
    logs += stats.norm.logpdf(visits()["y"][:5], grid[:, :1], np.exp(grid[:, 1:] - 0.3)).sum(axis=1)
    total = special.logsumexp(logs)
    chosen = np.random.default_rng(1).choice(len(grid), (2, 1000), p=np.exp(logs - total))
    fit.posterior.groups[0].values[..., 0] = grid[chosen]  # the first group's exact posterior
    grouped, rows = GroupedRows(ScoredRows.of(fit), {}), np.arange(5)
    integral, exact = grouped.integral(rows, grouped.levels(rows)), total + np.log(0.04**2)
    for sign in 1, -1:
        ratios = np.exp(sign * (integral.log(integral.rows, is_fitted=sign < 0) - exact))
        assert abs(ratios.mean() - 1) < 4 * ratios.std() / np.sqrt(2000) < 0.05


def test_each_row_of_a_group_is_scored_given_the_others_as_on_a_fine_grid():
    values = {"Intercept": 0, "sigma~Intercept": -0.3, "sd(Intercept|g)": 1.5}
    values |= {"sd(sigma~Intercept|g)": 0.6}
    data = visits(groups=14, each=5)
    fit = made_fit("y ~ (1 | g); sigma ~ (1 | g)", data, values=values, shape=(2, 1000))
    grid = np.stack(np.meshgrid(*[np.linspace(-6, 6, 301)] * 2), axis=-1).reshape(-1, 2)
    exact, rng = [], np.random.default_rng(1)
    for group, y in enumerate(data["y"].to_numpy().reshape(14, 5)):
        each = stats.norm.logpdf(y, grid[:, :1], np.exp(grid[:, 1:] - 0.3))
        logs = each.sum(axis=1) + stats.norm.logpdf(grid, 0, [1.5, 0.6]).sum(axis=1)
        exact += list(special.logsumexp(logs) - special.logsumexp(logs[:, None] - each, axis=0))
        chosen = rng.choice(len(grid), (2, 1000), p=special.softmax(logs))
        for effect, term in enumerate(fit.posterior.groups):
            term.values[:, :, 0, group] = grid[chosen, effect]
    rows = ScoredRows.of(fit)
    own = SharedEffects(GroupedRows(rows, {}), rows.units())
    found = [own.log_likelihoods(row, own.terms(row, 16))[0] for row in range(70)]
    ratios = np.exp(exact - np.transpose(found))
    errors = ratios.std(axis=0) / np.sqrt(2000)
    assert (np.abs(ratios.mean(axis=0) - 1) < 4 * errors).all()
    assert np.median(errors) < 0.01


def test_many_groups_that_are_scored_with_fewer_draws_match_the_closed_form():
    data = visits(groups=150, each=2)
    fit = made_fit(TRAITS, data, values=TRUTH, shape=(2, 600))
    found = pw.loo(fit, "g", refits=0).pointwise["elpd"]
    np.testing.assert_allclose(found, [joint(rows) for _, rows in data.groupby("g")], atol=1e-6)


def test_a_group_of_trials_is_scored_as_its_single_rows():
    data = visits()
    single = data.loc[data.index.repeat(data["n"])]
    single["event"] = single.groupby(level=0).cumcount() < single["count"]
    values = {"Intercept": -0.4}
    counted = made_fit("count | trials(n) ~ 1", data, family="binomial", values=values)
    rows = made_fit("event ~ 1", single, family="bernoulli", values=values)
    assert pw.loo(counted, "g", data=data).elpd == pytest.approx(pw.loo(rows).elpd)


def test_an_outlying_group_is_refitted_to_the_closed_form():
    data = pd.DataFrame(
        {"g": np.repeat(range(5), 2), "y": [0.1, 0.4, -0.3, 0, 1, 0.2, 0, -1, 9, 8]}
    )
    priors = {"Intercept": "normal(0, 3)", "sd": "constant(0.5)"}
    fit = pw.fit("y | se(1) ~ (1 | g)", data, priors=priors, seed=1)
    matrix = 9 + np.kron(np.eye(5), np.full((2, 2), 0.25)) + np.eye(10)

    def evidence(kept):
        return stats.multivariate_normal.logpdf(data["y"][kept], cov=matrix[np.ix_(kept, kept)])

    expected = [evidence(data["g"] >= 0) - evidence(data["g"] != g) for g in range(5)]
    found = pw.loo(fit, "g")
    assert found.pointwise["method"].iloc[4] == "refit"
    np.testing.assert_allclose(found.pointwise["elpd"], expected, atol=0.3)
    assert "a new g" in str(found)
    assert list(pw.sensitivity(fit).table.index) == ["Intercept"]


def test_groups_are_paired_by_their_labels_in_a_comparison():
    fixed = {"values": {"Intercept": 0, "x": 1, "sigma": 1, "sd(Intercept|g)": 1}, "shape": ENOUGH}
    tables = {"x": visits(), "1": visits()[::-1]}
    fits = {x: made_fit(f"y ~ {x} + (1 | g)", table, **fixed) for x, table in tables.items()}
    gaps = np.subtract(*(pw.loo(fit, "g", refits=0).pointwise["elpd"] for fit in fits.values()))
    table = pw.compare(fits, leave_out="g", refits=0)
    assert table["difference_se"].max() == pytest.approx(gaps.std(ddof=0) * np.sqrt(8))


def test_trials_that_are_not_independent_stay_together():
    data, formula = visits(), "count | trials(n) ~ 1"
    fit = made_fit(formula, family="beta_binomial", values={"Intercept": 0, "shape": 3})
    expected = stats.betabinom.logpmf(data["count"], data["n"], 1.5, 1.5)
    np.testing.assert_allclose(pw.loo(fit).pointwise["elpd"], expected)
    assert pw.evaluate(fit, data).scores["log_score"] == pytest.approx(expected.mean())
    assert sum(map(len, pw.split(data, formula=formula, family="beta_binomial", seed=1))) == 40


def test_unordered_classes_are_each_scored_against_the_rest():
    data = visits().assign(kind=lambda data: data["site"])
    values = {"kind[south]~Intercept": 0, "kind[west]~Intercept": np.log(2)}
    scores = pw.evaluate(
        made_fit("kind ~ 1", data, family="categorical", values=values), data
    ).scores
    seen, chances = pd.get_dummies(data["kind"]).to_numpy(), np.array([0.25, 0.25, 0.5])
    assert scores["brier"] == pytest.approx(((seen - chances) ** 2).mean())
    assert scores["log_score"] == pytest.approx(np.log(seen @ chances).mean())


def test_a_probability_of_zero_is_not_compared_with_a_density():
    fits = {name: made_fit("count ~ x", family=name) for name in ("gaussian", "hurdle_gamma")}
    with pytest.raises(pw.InputError, match="densities"):
        pw.compare(fits)


def test_cross_validation_of_several_responses_scores_the_rows_that_have_them():
    fit = pw.fit("y ~ x; share ~ arm", gappy(), seed=1)
    both, one = (pw.cross_validate(fit, response=x, folds=2) for x in (None, "share"))
    assert list(both.scores) == ["log_score"]
    assert (len(both.pointwise), len(one.pointwise), one.problems) == (40, 39, ())
    assert both.pointwise["log_score"][1] == pytest.approx(one.pointwise["log_score"][1])


def test_responses_are_simulated_jointly():
    design = pd.DataFrame({"g": np.repeat(np.arange(3000), 2)})
    values = pw.simulate(TRAITS, design, parameters=TRUTH, seed=1)[["y", "share"]].to_numpy()
    expected = np.kron(np.ones((2, 2)), BETWEEN) + np.kron(np.eye(2), WITHIN)
    sds = np.sqrt(expected.diagonal())
    errors = (np.cov(values.reshape(-1, 4).T) - expected) / np.outer(sds, sds)
    assert np.abs(errors).max() < 4 * np.sqrt(2 / 3000)
    with pytest.raises(pw.InputError, match="Simulate x first"):
        pw.simulate("y ~ x + week; x ~ arm", visits())


def test_categories_are_simulated_with_the_labels_of_the_design():
    design = pd.DataFrame({"kind": np.resize(["a", "b", "c"], 4000)})
    truth = {"kind[b]~Intercept": 0, "kind[c]~Intercept": np.log(2)}
    found = pw.simulate("kind ~ 1", design, "categorical", parameters=truth, seed=1)["kind"]
    np.testing.assert_allclose(found.value_counts(normalize=True)[[*"abc"]], [0.25, 0.25, 0.5], 0.1)


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ x; sigma ~ x", None), ("site ~ x", "categorical")]
)
def test_pooling_refuses_several_predictors(formula, family):
    with pytest.raises(pw.InputError, match="more than one linear predictor"):
        pw.pooling(formula, visits(), "g", family=family)


def test_one_response_of_an_outlying_row_is_refitted_without_the_whole_row():
    data = pd.DataFrame({"a": [*np.sin(range(7)), 9], "b": [*np.cos(range(7)), -9]})
    priors = {"sigma": "constant(1)", "a~Intercept": "normal(0, 3)", "b~Intercept": "normal(0, 3)"}
    fit = pw.fit("a ~ 1; b ~ 1; set_rescor(FALSE)", data, priors=priors, seed=1)
    variance = 1 / (7 + 1 / 9)
    exact = stats.norm.logpdf(data.iloc[7], data[:7].sum() * variance, np.sqrt(1 + variance))
    for response, expected in (None, exact.sum()), ("a", exact[0]):
        found = pw.loo(fit, response=response).pointwise.iloc[7]
        assert (found["method"], found["elpd"]) == ("refit", pytest.approx(expected, abs=0.3))
