"""Planned comparisons, the link's scale, post-stratification, and what every answer reports."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import poolwise as pw
from support.made_fits import made_fit, visits

pytestmark = pytest.mark.filterwarnings("ignore::poolwise.FitWarning")


def draws(fit, *names):
    return [fit.draws(name).ravel() for name in names]


@pytest.fixture(scope="module")
def linear():
    return made_fit("y ~ site * arm + week + I(week^2) + (1 | g)")


@pytest.fixture(scope="module")
def logistic():
    return made_fit("event ~ arm * week + x + (1 | g)", family="bernoulli")


def test_pairs_and_successive_differences_take_the_earlier_level_from_the_later(linear):
    north, south, west = pw.means(linear, "site").draws.T
    pairs = pw.contrast(linear, "site", compare="pairs")
    assert list(pairs.index) == ["south - north", "west - north", "west - south"]
    assert_allclose(pairs.draws.T, [south - north, west - north, west - south])
    steps = pw.contrast(linear, "site", compare="successive")
    assert_allclose(steps.draws, pairs.draws[:, [0, 2]])


def test_trends_respect_the_spacing_of_numbers(linear):
    weeks = np.array([0, 1, 2, 4])
    means = pw.means(linear, at={"week": weeks}).draws
    trend = pw.contrast(linear, "week", at={"week": weeks}, compare="trend")
    assert list(trend.index) == ["linear", "quadratic", "cubic"]
    assert_allclose(trend.draws[:, 0], np.polyfit(weeks, means.T, 1)[0])
    assert_allclose(trend.draws[:, 1], linear.draws("I(week^2)").ravel())
    assert_allclose(trend.draws[:, 2], 0, atol=1e-12)


def test_own_weights_and_a_plan_for_each_column(linear):
    own = {"others - north": {"south": 0.5, "west": 0.5, "north": -1}}
    answer = pw.contrast(linear, ["site", "arm"], compare=[own, "reference"])
    south, west = draws(linear, "site[south]:arm[placebo]", "site[west]:arm[placebo]")
    assert_allclose(answer.draws[:, 0], (south + west) / 2)
    assert answer.quantity.startswith("interaction of site and arm in the expected y")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compare": "pair"}, "Did you mean 'pairs'"),
        ({"compare": "pairs", "reference": "west"}, "only with compare='reference'"),
        ({"compare": {"a": {"east": 1}}}, "no value 'east'"),
        ({"compare": {"north": 1}}, "maps a name to the weight"),
        ({"compare": {"a": {"north": np.nan}}}, "finite"),
        ({"compare": {"a": {"north": 1}}, "kind": "ratio"}, "add up to zero"),
        ({"rope": (1, -1)}, "the lower first"),
        ({"interval": "widest"}, "Unknown interval"),
        ({"within": "site"}, "cannot be set too"),
        ({"weights": "y"}, "zero or more"),
        ({"weights": [1, 2]}, "one for each row"),
    ],
)
def test_bad_plans_are_refused(linear, options, message):
    with pytest.raises(pw.InputError, match=message):
        pw.contrast(linear, "site", **options)


def test_only_comparisons_that_touch_an_empty_cell_are_lost():
    data = visits().query("not (site == 'west' and arm == 'placebo')")
    answer = pw.contrast(made_fit("y ~ site * arm", data), "site", compare="pairs")
    assert answer.estimable.tolist() == [True, False, False]
    assert answer.table["p_above"].isna().tolist() == [False, True, True]


def test_an_odds_ratio_at_one_visit_is_one_call(logistic):
    arm, both = draws(logistic, "arm[placebo]", "arm[placebo]:week")
    asked = {"at": {"week": 4}, "scale": "link"}
    assert_allclose(pw.contrast(logistic, "arm", **asked).draws[:, 0], arm + 4 * both)
    ratio = pw.contrast(logistic, "arm", kind="ratio", **asked)
    assert_allclose(ratio.draws[:, 0], np.exp(arm + 4 * both))
    assert ratio.quantity.startswith("odds ratio by arm")
    probit = made_fit("event ~ arm", family="bernoulli", link="probit")
    with pytest.raises(pw.InputError, match="no ratio of anything"):
        pw.contrast(probit, "arm", kind="ratio", scale="link")


def test_cells_are_weighted_within_subgroups_that_the_model_does_not_know(logistic):
    cells = visits().assign(N=np.arange(40), Region=lambda x: np.where(x["g"] > 3, "up", "down"))
    each = logistic.predict_draws(cells)
    answer = pw.means(logistic, data=cells, weights="N", within="Region")
    for place, region in enumerate(["down", "up"]):
        sizes = cells["N"] * (cells["Region"] == region)
        assert_allclose(answer.draws[:, place], np.average(each, axis=1, weights=sizes))
    whole = pw.means(logistic, data=cells, weights=cells["N"].to_numpy())
    assert_allclose(whole.draws[:, 0], np.average(each, axis=1, weights=cells["N"]))


def test_weights_replace_the_trials_of_the_formula():
    fit = made_fit("count | trials(n) ~ x", family="binomial")
    a, b = draws(fit, "Intercept", "x")
    each = special.expit(a[:, None] + np.outer(b, visits()["x"]))
    expected = np.average(each, axis=1, weights=visits()["n"])
    assert_allclose(pw.means(fit, weights="n").draws[:, 0], expected)


def test_within_leaves_a_predictor_as_it_is_and_counts_each_subject_once():
    data = visits().drop([3, 4, 9])
    fit = made_fit("y ~ week + x + (1 | g)", data)
    a, week, x = draws(fit, "Intercept", "week", "x")
    answer = pw.means(fit, within="week")
    for at, own in data.groupby("week"):
        assert_allclose(answer.draws[:, at], a + at * week + own["x"].mean() * x)
    assert answer.counts.tolist() == [8, 8, 8, 7, 6]


def test_counts_are_the_fitted_rows_on_either_side(linear):
    cells = pd.crosstab(visits()["arm"], visits()["site"])
    assert pw.means(linear, "site", by="arm").counts.tolist() == cells.to_numpy().ravel().tolist()
    assert pw.contrast(linear, "arm", by="site").counts.tolist() == cells.sum().tolist()


def test_a_row_or_group_on_both_sides_of_a_contrast_counts_once():
    data = visits().drop([0, 4, 9, 10])
    fit = made_fit("y ~ week * arm + x + (1 | g) + (1 | site)", data)
    answer = pw.contrast(fit, "week", at={"week": [0, 4]}, by="arm")
    ends = data[data["week"].isin([0, 4])].groupby("arm")
    assert answer.counts.tolist() == ends.size().tolist()
    assert answer.group_counts.to_dict("list") == ends[["g", "site"]].nunique().to_dict("list")
    measured = pw.contrast(fit, "x", at={"x": [0, 1]})
    assert (measured.counts.item(), measured.group_counts["g"].item()) == (36, 8)
    assert pw.table(measured).frame[["n", "n (g)"]].to_numpy().tolist() == [["36", "8"]]


def test_groups_are_counted_through_memberships_and_categories():
    data = visits().assign(other=lambda rows: rows["g"] + 1)
    fit = made_fit("grade ~ arm + (1 | mm(g, other))", data, family="ordinal")
    answer = pw.means(fit, "arm")
    assert (answer.counts.tolist(), answer.group_counts.iloc[:, 0].tolist()) == ([20] * 6, [9] * 6)
    assert answer.contrast("grade").counts.tolist() == [20] * 4


def test_the_table_holds_directions_a_region_and_the_shortest_interval(logistic):
    answer = pw.contrast(logistic, "arm", kind="ratio", rope=(1.1, 1.3), interval="hdi", level=0.8)
    values, row = np.sort(answer.draws[:, 0]), answer.table.iloc[0]
    assert (row["p_above"], row["p_below"]) == ((values > 1).mean(), (values < 1).mean())
    assert row["p_rope"] == ((values > 1.1) & (values < 1.3)).mean() > 0
    assert row["upper"] - row["lower"] == (values[80:] - values[:20]).min()
    assert all(text in str(answer) for text in ("80% HDI", "P(< 1)", "P(1.1 to 1.3)"))


def test_groups_are_called_by_their_name():
    fit = made_fit("y ~ x + (1 | item)", visits().rename(columns={"g": "item"}))
    assert "the 8 items" in pw.means(fit).averaged_over
