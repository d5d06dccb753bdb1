import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import special, stats

from poolwise import InputError
from poolwise.model.families import FAMILIES
from poolwise.posterior.prediction import predictive, products, tables
from support.made_fits import made_fit, visits

FORMULA = "y ~ x * arm + week + offset(share) + (week | g) + (1 | site)"
STATISTICS = ["mean", "median", "lower", "upper"]
SPREADS = {"sd(Intercept|g)": 2.0, "sd(week|g)": 0.5, "cor(Intercept,week|g)": -0.6}
RESPONSES = {"continuous": "share", "count": "count", "binary": "event", "ordered": "grade"}


def by_hand(fit, data):
    """The linear predictor of FORMULA, from named draws."""

    def row(r):
        treated = r.arm == "placebo"
        shared = {"Intercept": 1, "x": r.x, "week": r.week}
        shared |= {"arm[placebo]": treated, "x:arm[placebo]": r.x * treated}
        own = {f"Intercept|g[{r.g}]": 1, f"week|g[{r.g}]": r.week, f"Intercept|site[{r.site}]": 1}
        total = sum(x * fit.draws(name)[:, :: fit.posterior.stride] for name, x in shared.items())
        return (r.share + total + sum(x * fit.draws(name) for name, x in own.items())).ravel()

    return np.column_stack([row(r) for r in data.itertuples()])


@pytest.fixture
def small_pieces(monkeypatch):
    def shrink():
        monkeypatch.setattr(predictive, "_SPAN_VALUES", 300)
        monkeypatch.setattr(products, "_TABLE_VALUES", 500)
        monkeypatch.setattr(products, "_PIECE_VALUES", 100)

    return shrink


@pytest.mark.parametrize("stride", [1, 3])
def test_predictions_summarise_the_linear_predictor(stride):
    fit, data = made_fit(FORMULA, stride=stride), visits()
    eta = by_hand(fit, data)
    assert_allclose(fit.predict_draws(), eta)
    expected = [eta.mean(axis=0), *np.quantile(eta, [0.5, 0.1, 0.9], axis=0)]
    assert_allclose(fit.predict(data, level=0.8)[STATISTICS].T, expected)


def test_a_missing_predictor_leaves_its_row_empty_and_the_index_is_kept():
    fit, data = made_fit(FORMULA), visits().head(5).set_axis(list("eabba"))
    whole = fit.predict(data)
    data.iloc[2, data.columns.get_loc("x")] = np.nan
    found = fit.predict(data)
    assert found[STATISTICS].iloc[2].isna().all()
    assert_frame_equal(found.iloc[[0, 1, 3, 4]], whole.iloc[[0, 1, 3, 4]])
    assert np.isnan(fit.predict_draws(data)).all(axis=0).tolist() == [0, 0, 1, 0, 0]


@pytest.mark.parametrize("groups", predictive.GROUPS)
@pytest.mark.parametrize("kind", ["mean", "outcome"])
def test_no_usable_rows_give_an_empty_answer(groups, kind):
    fit, data = made_fit(FORMULA), visits()
    assert fit.predict(data[:0], kind=kind, groups=groups).empty
    found = fit.predict(data.assign(x=np.nan), kind=kind, groups=groups)
    assert found[STATISTICS].isna().all(axis=None)


@pytest.mark.parametrize("groups", predictive.GROUPS)
def test_neither_row_order_nor_pieces_nor_threads_change_a_prediction(groups, small_pieces):
    fit, data = made_fit(FORMULA), visits().assign(g=lambda rows: rows.g + 4)
    whole = fit.predict(data, groups=groups)
    small_pieces()
    shuffled = data.sample(frac=1, random_state=1)
    assert_frame_equal(fit.predict(shuffled, groups=groups, threads=3).sort_index(), whole)
    assert_frame_equal(fit.predict(data[-1:], groups=groups), whole[-1:])


def test_threads_do_not_change_outcomes(small_pieces):
    fit = made_fit("count ~ x + (1 | g)", family="poisson")
    small_pieces()
    alone = fit.predict(kind="outcome", threads=1)
    assert_frame_equal(alone, fit.predict(kind="outcome", threads=3))


def test_unseen_groups_are_marked_and_drawn_once_each_from_the_population():
    values = {"Intercept": 0, **SPREADS}
    fit = made_fit("y ~ 1 + (week | g)", values=values, shape=(4, 5000))
    data = {"g": ["a", "a", "a", "b", "3.0"], "week": [0, 1, 0, 0, 0]}
    assert fit.predict(data)["new_group"].tolist() == [True, True, True, True, False]
    draws = fit.predict_draws(data)
    assert_array_equal(draws[:, 0], draws[:, 2])
    effects = [draws[:, 0], draws[:, 1] - draws[:, 0], draws[:, 3]]
    assert_allclose(np.std(effects, axis=1), [2, 0.5, 2], rtol=0.02)
    assert_allclose(np.corrcoef(effects)[0], [1, -0.6, 0], atol=4 / np.sqrt(20_000))
    assert_array_equal(draws, fit.predict_draws(data, seed=fit.seed))
    assert not np.array_equal(draws, fit.predict_draws(data, seed=1))
    assert_allclose(fit.predict_draws(data, draws=100), draws[::200])


def test_new_groups_follow_whatever_labels_are_given():
    fit = made_fit("y ~ 1 + (1 | g)")
    draws = fit.predict_draws({"g": [1, 1, 2, None]}, groups="new")
    assert [np.array_equal(draws[:, 0], column) for column in draws.T] == [1, 1, 0, 0]
    assert_array_equal(fit.predict_draws({"x": [0]}, groups="new")[:, 0], draws[:, 3])


def test_a_correlation_of_one_still_gives_new_groups():
    values = {"Intercept": 0, **SPREADS, "cor(Intercept,week|g)": 1}
    fit = made_fit("y ~ 1 + (week | g)", values=values)
    draws = fit.predict_draws({"week": [0, 4]}, groups="new")
    assert_allclose(draws[:, 1], 2 * draws[:, 0])


def test_a_typical_group_has_no_deviation_and_uses_every_draw():
    fit = made_fit("count ~ x + (1 | g)", family="poisson", stride=5)
    expected = np.exp(fit.draws("Intercept") + 2 * fit.draws("x")).ravel()
    assert_allclose(fit.predict_draws({"x": [2]}, groups="typical")[:, 0], expected)


@pytest.mark.parametrize(
    "family",
    [family for family in FAMILIES if family.response != "categorical"],
    ids=lambda f: f"{f.name}-{f.link.name}",
)
def test_the_average_is_the_integral_over_groups_and_the_mean_of_new_outcomes(family):
    left = "count | trials(n)" if "trials" in family.additions else RESPONSES[family.response]
    fit = made_fit(
        f"{left} ~ 1 + (week | g) + (1 | site)",
        values={name: value / 3 for name, value in SPREADS.items()} | {"sd(Intercept|site)": 0.3},
        shape=(2, 5000),
        family=family.name,
        link=family.link.name,
    )
    data, span = pd.DataFrame({"week": [2], "n": [1]}), slice(0, 1)
    rows = fit.predictive(data, groups="typical")
    sd = np.sqrt(4 / 9 + 4 / 36 - 2 * 2 * 0.2 / 9 + 0.09)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    each = [
        family.mean(rows.eta(span) + sd * z, rows.parameters(span), rows.observations)
        for z in nodes
    ]
    expected = np.tensordot(weights / weights.sum(), each, 1)
    assert_allclose(fit.predictive(data, groups="average").mean(span), expected, rtol=1e-6)
    for groups in ("new", "average"):
        outcomes = fit.predict_draws(data, kind="outcome", groups=groups)
        assert abs(outcomes.mean() - expected.mean()) < 4 * outcomes.std() / 100
    found = fit.predict(data, kind="outcome", groups="average")["mean"]
    assert_allclose(found, expected.mean(), rtol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("sd", [0, 0.3, 1.25, 3, 10, 100])
def test_the_average_stays_accurate_at_a_large_spread(link, sd):
    values = {"Intercept": 0, "x": 1, "sd(Intercept|g)": sd}
    fit = made_fit("event ~ x + (1 | g)", values=values, family="bernoulli", link=link)
    eta, z = np.array([-12, -3, 0, 0.7, 5, 60]), np.linspace(-10, 10, 40_001)
    expected = fit.family.link.inverse(eta[:, None] + sd * z) @ stats.norm.pdf(z) / 2000
    found = fit.predict({"x": eta}, groups="average")["mean"]
    assert_allclose(found, expected, rtol=1e-6, atol=1e-12)


def test_outcome_intervals_include_each_stratum_s_noise():
    values = {"Intercept": 1, "sigma[drug]": 1, "sigma[placebo]": 3, "sd(Intercept|g)": 0.1}
    fit = made_fit("y ~ 1 + (1 | g)", values=values, sigma="~ arm", shape=(4, 1000))
    found = fit.predict({"arm": ["drug", "placebo"]}, kind="outcome", groups="typical")
    assert_allclose(found["upper"] - 1, [1.96, 5.88], rtol=0.005)
    noise = fit.predict_draws({"arm": ["drug", "drug"]}, kind="outcome", groups="typical")
    assert abs(np.corrcoef(noise.T)[0, 1]) < 4 / np.sqrt(4000)


def test_outcomes_have_a_known_standard_error_only_if_it_is_given():
    fit = made_fit("y | se(share) ~ 1", values={"Intercept": 0}, shape=(4, 5000))
    assert_allclose(fit.predict({"share": [2]}, kind="outcome")["upper"], 3.92, atol=0.15)
    assert fit.predict({"x": [2]}, kind="outcome")["upper"].tolist() == [0]


def test_a_binomial_mean_is_a_probability_and_its_outcome_a_count():
    options = {"family": "binomial", "values": {"Intercept": 0}, "shape": (4, 1000)}
    for left in ("count | trials(n)", "cbind(count, n - count)"):
        fit = made_fit(f"{left} ~ 1", **options)
        for data in ({"x": [1]}, {"n": [10], "count": [np.nan]}):
            assert fit.predict(data)["mean"].tolist() == [0.5]
        assert "probability" in fit.predict().attrs["quantity"]
        counts = fit.predict({"n": [10], "count": [3]}, kind="outcome")
        assert counts.iloc[0].tolist() == [5, 5, 2, 8]
        assert counts.attrs["quantity"] == "number of successes"


def test_an_ordinal_prediction_has_a_probability_for_each_category():
    fit = made_fit("grade ~ x + (1 | g)", family="ordinal")
    data = {"x": [1.5, np.nan], "g": [2, 2]}
    eta = 1.5 * fit.draws("x") + fit.draws("Intercept|g[2]")
    low, not_top = (special.expit(fit.draws(f"threshold[{k}]") - eta) for k in (1, 2))
    found = fit.predict(data)
    assert found["mean"].columns.tolist() == ["low", "mid", "top"]
    assert_allclose(found["mean"].iloc[0], np.mean([low, not_top - low, 1 - not_top], axis=(1, 2)))
    assert_allclose(found["lower", "mid"], [np.quantile(not_top - low, 0.025), np.nan])
    assert_allclose(fit.predict_draws(data)[:, 0, 0], low.ravel())
    outcome = fit.predict(data, kind="outcome")
    assert outcome.loc[0, ["lower", "upper"]].tolist() == ["low", "top"]
    assert outcome.loc[1, STATISTICS].isna().all()


def test_hidden_spline_coefficients_enter_predictions():
    fit = made_fit("y ~ s(x)")
    columns = fit.prepared()
    expected = fit.draws("Intercept").mean() + sum(
        fit.draws(name).mean() * columns[name] for name in columns
    )
    assert_allclose(fit.predict()["mean"], expected)
    assert fit.summary().index.tolist() == ["Intercept", "s(x)[linear]", "sd(s(x))", "sigma"]


def test_a_model_with_no_fixed_terms_predicts():
    fit = made_fit("y ~ 0 + (1 | g)")
    assert_allclose(fit.predict({"g": [3]})["mean"], fit.draws("Intercept|g[3]").mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"new_data": visits().drop(columns="g")}, 'no column \'g\'.*"new".*"typical".*"aver'),
        ({"kind": "outcom"}, "Did you mean 'outcome'"),
        ({"groups": None}, "'fitted', 'new', 'typical', 'average'"),
        ({"level": 95}, "between 0 and 1"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        made_fit(FORMULA).predict(**options)


def test_too_many_draws_are_refused_before_they_are_made(monkeypatch):
    monkeypatch.setattr(tables, "MOST_VALUES", 1000)
    with pytest.raises(InputError, match="fewer with draws="):
        made_fit(FORMULA).predict_draws()


def test_a_probability_needs_no_trials_whatever_else_their_column_does():
    fit = made_fit("count | trials(n) ~ x + (1 | n)", family="binomial")
    expected = fit.predict({"x": [1], "n": [7]}, groups="average")
    assert fit.predict({"x": [1]}, groups="average").equals(expected)
    with pytest.raises(InputError, match="Only a predicted probability, kind='mean'"):
        fit.predict({"x": [1]}, groups="average", kind="outcome")
    with pytest.raises(InputError, match="no column 'n'"):
        made_fit("count | trials(n) ~ log(n)", family="binomial").predict({"x": [1]})
