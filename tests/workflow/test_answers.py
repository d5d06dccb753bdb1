import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import poolwise as pw
from poolwise.workflow.answers.averages import Averager

QUICK = {"seed": 1, "draws": 100}
WEEKS = [0, 4, 8, 12]
pytestmark = pytest.mark.filterwarnings("ignore::poolwise.FitWarning")


def draws(fit, *names):
    found = [fit.draws(name).ravel() for name in names]
    return found if len(found) > 1 else found[0]


def over_groups(function, eta, sd):
    nodes, masses = np.polynomial.hermite_e.hermegauss(60)
    return function(eta[..., None] + sd[..., None] * nodes) @ masses / masses.sum()


@pytest.fixture(scope="module")
def planned():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(60), "arm": ["Placebo", "Drug"] * 30})
    people = people.assign(
        age=rng.normal(60, 10, 60), own=rng.normal(size=60), site=people["id"] // 10
    )
    data = people.merge(pd.DataFrame({"week": WEEKS}), how="cross")
    eta = data["own"] + 0.1 * data["week"] * (data["arm"] == "Drug") + (data["age"] - 60) / 20
    y = eta + rng.normal(size=len(data))
    grade = np.digitize(y, [-0.5, 1])
    data = data.assign(y=y, ill=y > 0, grade=grade, t=rng.uniform(1, 3, len(data)))
    return data.assign(n=data["id"] % 3 + 2, k=rng.poisson(np.exp(eta / 2) * data["t"]))


@pytest.fixture(scope="module")
def trial(planned):
    """The old drop out."""
    return planned[(planned["age"] < 62) | (planned["week"] < 8)]


@pytest.fixture(scope="module")
def linear(trial):
    return pw.fit("y ~ arm * week + age + (1 | site) + (week | id)", trial, **QUICK)


@pytest.fixture(scope="module")
def logistic(trial):
    return pw.fit("ill ~ arm * week + age + (1 | id)", trial, family="bernoulli", **QUICK)


def test_each_subject_counts_once_dropouts_included(linear, planned, trial):
    a, week, age = draws(linear, "Intercept", "week", "age")
    answer = pw.means(linear, "arm", at={"week": 12})
    assert answer.table.index.tolist() == ["Drug", "Placebo"]
    assert_allclose(answer.draws[:, 0], a + 12 * week + planned["age"].mean() * age)
    assert "60 levels of id, each counted once" in answer.averaged_over
    by_row = pw.means(linear, "arm", at={"week": 12}, per="row")
    assert_allclose(by_row.draws[:, 0], a + 12 * week + trial["age"].mean() * age)


def test_a_time_that_is_not_set_ranges_over_each_subjects_own_rows(logistic, trial):
    each = logistic.predict_draws(trial.assign(arm="Drug"), groups="average")
    expected = np.average(each, axis=1, weights=1 / trial.groupby("id")["y"].transform("size"))
    answer = pw.means(logistic, at={"arm": "Drug"})
    assert_allclose(answer.draws[:, 0], expected)
    assert "own rows give its values of week" in answer.averaged_over


@pytest.mark.parametrize("model", ["linear", "logistic"])
def test_each_group_is_averaged_over_its_own_rows(model, trial, request):
    fit = request.getfixturevalue(model)
    answer = pw.means(fit, ["arm", "id"], at={"id": [41, 3, 17]})
    for place, (arm, person) in enumerate(answer.table.index):
        rows = trial[trial["id"] == int(person)].assign(arm=arm)
        assert_allclose(answer.draws[:, place], fit.predict_draws(rows).mean(axis=1))
    assert len(answer.table) == 6


def test_a_combination_of_groups_without_rows_is_refused(linear):
    with pytest.raises(pw.InputError, match="No row belongs to site 0 and id 41"):
        pw.means(linear, at={"site": 0, "id": [3, 41]})


def test_irregular_visits_are_averaged_within_subjects(trial):
    fit = pw.fit("y ~ t + (1 | id)", trial, **QUICK)
    a, b = draws(fit, "Intercept", "t")
    assert_allclose(pw.means(fit).draws[:, 0], a + b * trial.groupby("id")["t"].mean().mean())


def test_contrasts_of_a_linear_model_are_its_coefficients(linear):
    arm, both = draws(linear, "arm[Placebo]", "arm[Placebo]:week")
    answer = pw.contrast(linear, "arm", reference="Placebo", at={"week": 12})
    assert answer.table.index.tolist() == ["Drug - Placebo"]
    assert_allclose(answer.draws[:, 0], -arm - 12 * both)
    assert answer.probability(above=1).item() == (-arm - 12 * both > 1).mean()
    by_week = pw.contrast(linear, "arm", by="week")
    assert_allclose(by_week.draws, arm[:, None] + both[:, None] * WEEKS, atol=1e-12)
    twice = pw.contrast(linear, ["arm", "week"], reference={"week": 4}, at={"week": 12})
    assert twice.table.index.tolist() == [("Placebo - Drug", "12 - 4")]
    assert_allclose(twice.draws[:, 0], 8 * both)
    assert_allclose(pw.slope(linear, "week", by="arm").contrast("arm").draws[:, 0], both, atol=1e-8)


def test_a_logistic_contrast_integrates_over_groups(logistic, planned):
    names = "Intercept", "arm[Placebo]", "week", "arm[Placebo]:week", "age", "sd(Intercept|id)"
    a, arm, week, both, age, sd = (x[:, None] for x in draws(logistic, *names))
    eta = a + 12 * week + age * planned["age"].unique()
    drug, placebo = (
        over_groups(special.expit, x, sd).mean(axis=1) for x in (eta, eta + arm + 12 * both)
    )
    asked = {"reference": "Placebo", "at": {"week": 12}}
    assert_allclose(pw.contrast(logistic, "arm", **asked).draws[:, 0], drug - placebo, atol=1e-4)
    ratio = pw.contrast(logistic, "arm", kind="ratio", **asked)
    assert_allclose(ratio.draws[:, 0], drug / placebo, rtol=1e-3)
    typical = pw.means(logistic, at={"week": 12, "arm": "Drug"}, groups="typical")
    assert_allclose(typical.draws[:, 0], special.expit(eta).mean(axis=1))
    rate = over_groups(lambda x: special.expit(x) * special.expit(-x), eta, sd).mean(axis=1)
    found = pw.slope(logistic, "age", at={"week": 12, "arm": "Drug"})
    assert_allclose(found.draws[:, 0], rate * age[:, 0], atol=1e-5)


@pytest.mark.parametrize("groups", ["fitted", "new"])
def test_other_choices_of_groups_match_prediction(linear, logistic, planned, groups):
    rows = planned.assign(week=8)
    rows = rows if groups == "fitted" else rows.drop(columns=["id", "site"])
    for fit in linear, logistic:
        expected = fit.predict_draws(rows, groups=groups).mean(axis=1)
        assert_allclose(pw.means(fit, at={"week": 8}, groups=groups).draws[:, 0], expected)


def test_a_grouping_column_picks_its_own_rows(linear, planned):
    expected = linear.predict_draws(planned.query("site == 2 and week == 12")).mean(axis=1)
    assert_allclose(pw.means(linear, "site", at={"week": 12}).draws[:, 2], expected)
    own = pw.slope(linear, "age", at={"id": 7})
    assert_allclose(own.draws[:, 0], draws(linear, "age"), atol=1e-8)


def test_an_ordinal_answer_is_by_category(trial, planned):
    fit = pw.fit("grade ~ arm + C(week) + (1 | id)", trial, family="ordinal", **QUICK)
    expected = fit.predict_draws(planned.assign(arm="Drug", week=12), groups="average").mean(axis=1)
    assert_allclose(pw.means(fit, "arm", at={"week": 12.0}).draws[:, :3], expected)
    assert_allclose(pw.contrast(fit, "arm").draws.sum(axis=1), 0, atol=1e-12)


def test_offsets_and_transforms_are_followed(trial):
    fit = pw.fit("k ~ arm + log(age) + offset(log(t)) + (1 | id)", trial, family="poisson", **QUICK)
    a, arm, age, sd = draws(fit, "Intercept", "arm[Placebo]", "log(age)", "sd(Intercept|id)")
    assert_allclose(pw.contrast(fit, "arm", kind="ratio").draws[:, 0], np.exp(arm))
    at = {"t": 1, "age": 50, "arm": "Drug"}
    rate = np.exp(a + age * np.log(50) + sd**2 / 2)
    assert_allclose(pw.means(fit, at=at).draws[:, 0], rate)
    assert_allclose(pw.slope(fit, "age", at=at).draws[:, 0], rate * age / 50, rtol=1e-6)


def test_a_splines_slope_and_an_imputed_columns(trial):
    data = trial.assign(t=trial["t"].mask(trial["week"] == 4, 0))
    fit = pw.fit("y ~ s(age) + impute(t, missing=0)", data, **QUICK)
    rise = pw.contrast(fit, "age", at={"age": [54.99, 55.01]}).draws / 0.02
    assert_allclose(pw.slope(fit, "age", at={"age": 55}).draws, rise, atol=1e-5)
    assert_allclose(pw.slope(fit, "t").draws[:, 0], draws(fit, "impute(t, missing=0)"), atol=1e-8)


def test_binomial_rows_count_by_their_trials(trial):
    data = trial.assign(k=np.minimum(trial["k"], trial["n"]))
    fit = pw.fit("cbind(k, n - k) ~ age", data, family="binomial", **QUICK)
    expected = np.average(fit.predict_draws(), axis=1, weights=data["n"])
    assert_allclose(pw.means(fit).draws[:, 0], expected)


def test_a_large_population_gets_the_exact_answer_from_few_rows(logistic, monkeypatch):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"Age": rng.normal(60, 10, 9000), "week": rng.uniform(0, 12, 9000)})
    expected = logistic.predict_draws(rows.assign(arm="Drug"), groups="average").mean(axis=1)
    sizes, in_full = [], Averager._in_full
    monkeypatch.setattr(
        Averager, "_in_full", lambda *given: sizes.append(given[2].size) or in_full(*given)
    )
    found = pw.means(logistic, at={"arm": "Drug"}, data=rows).draws[:, 0]
    assert sizes[-1] < len(rows)
    assert (found - expected).std() < 0.002 * expected.std()


def test_it_prints_gives_json_and_warns(linear, trial):
    answer = pw.contrast(linear, "arm", at={"week": 20}, level=0.9)
    text = " ".join(str(answer).split())
    assert "Difference by arm in the expected y, at week = 20" in text
    assert "5% 95% P(> 0)" in text
    assert "week = 20 is beyond" in text
    (row,) = json.loads(json.dumps(answer.to_json(), allow_nan=False))["rows"]
    assert row["labels"] == {"arm": "Placebo - Drug"}
    assert row["lower"] == pytest.approx(np.quantile(answer.draws, 0.05))
    fit = pw.fit("y ~ week + late + (1 | id)", trial.assign(late=trial["week"] > 4), **QUICK)
    assert "week determines late" in pw.means(fit, "week").notes[-1]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: pw.means(fit, "arn"), "Did you mean 'arm'"),
        (lambda fit: pw.means(fit, "age"), "Say which to use"),
        (lambda fit: pw.means(fit, at={"arm": "Drugs"}), "Did you mean 'Drug'"),
        (lambda fit: pw.means(fit, at={"week": "late"}), "is numeric"),
        (lambda fit: pw.means(fit, "id", groups="average"), "groups='fitted'"),
        (lambda fit: pw.means(fit, group="new"), "Did you mean 'groups'"),
        (lambda fit: pw.contrast(fit, "age", at={"age": 50}), "two values"),
        (lambda fit: pw.contrast(fit, "arm", kind="ratio", at={"week": 0}), "zero or negative"),
        (lambda fit: pw.slope(fit, "arm"), "no slope"),
        (lambda fit: pw.means("fit"), "must be a fit"),
    ],
)
def test_what_cannot_be_answered_is_refused(linear, ask, message):
    with pytest.raises(pw.InputError, match=message):
        ask(linear)


def test_intraclass_correlations(linear, logistic, trial):
    names = (
        "sd(Intercept|site)",
        "sd(Intercept|id)",
        "sd(week|id)",
        "cor(Intercept,week|id)",
        "sigma",
    )
    site, a, b, r, sigma = draws(linear, *names)
    own = a**2 + 2 * r * a * b * trial["week"].mean() + b**2 * (trial["week"] ** 2).mean()
    shares = np.array([site**2, own, site**2 + own]) / (site**2 + own + sigma**2)
    assert_allclose(pw.icc(linear).draws, shares.T)
    assert_allclose(pw.icc(linear, at={"week": 0}).draws[:, 1], a**2 / (a**2 + site**2 + sigma**2))
    sd = draws(logistic, "sd(Intercept|id)")
    assert_allclose(pw.icc(logistic).draws[:, 0], sd**2 / (sd**2 + np.pi**2 / 3))
    counts = pw.fit("k ~ 1 + (1 | id)", trial, family="poisson", **QUICK)
    a, sd = draws(counts, "Intercept", "sd(Intercept|id)")
    assert_allclose(pw.icc(counts).draws[:, 0], sd**2 / (sd**2 + np.log1p(np.exp(-a - sd**2 / 2))))


def test_r_squared(linear, logistic):
    for fit in linear, logistic:
        own, anyone = fit.predict_draws(), fit.predict_draws(groups="average")
        noise = draws(fit, "sigma") ** 2 if fit is linear else (own * (1 - own)).mean(axis=1)
        left = (own - anyone).var(axis=1) + noise
        expected = 1 / (1 + noise / own.var(axis=1)), 1 / (1 + left / anyone.var(axis=1))
        assert_allclose(pw.r_squared(fit).draws.T, expected)


def test_no_share_is_given_that_only_the_priors_decide(planned):
    fit = pw.fit("y ~ arm + (0 + C(week) | id)", planned, **QUICK)
    assert list(pw.r_squared(fit).table.index) == ["marginal"]
    with pytest.raises(pw.InputError, match="total_covariance"):
        pw.icc(fit)


@pytest.mark.parametrize(
    ("term", "sigma"), [("(1 | id)", "~ C(week)"), ("(0 + C(week) | id)", None)]
)
@pytest.mark.parametrize("groups", ["average", "typical"])
def test_a_factor_that_the_mean_ignores_does_not_limit_it(trial, term, sigma, groups):
    fit = pw.fit(f"y ~ arm * week + {term}", trial, sigma=sigma, **QUICK)
    start, rate = draws(fit, "Intercept", "week")
    assert_allclose(pw.slope(fit, "week", by="arm", groups=groups).draws[:, 0], rate, atol=1e-8)
    between = pw.means(fit, "arm", at={"week": 6}, groups=groups)
    assert_allclose(between.draws[:, 0], start + 6 * rate)
    row = {"arm": ["Drug"], "week": [6]}
    assert_allclose(fit.predict_draws(row, groups=groups)[:, 0], start + 6 * rate)
    with pytest.raises(pw.InputError, match="not among the levels"):
        fit.predict(row, groups=groups, kind="outcome")


def test_a_factor_that_moves_the_mean_leaves_it_no_slope(trial):
    data = trial.assign(y=np.exp(trial["y"] / 3))
    by_sigma = pw.fit("y ~ week + (1 | id)", data, "lognormal", sigma="~ C(week)", **QUICK)
    by_group = pw.fit("y ~ week + (0 + C(week) | id)", data, "lognormal", **QUICK)
    for fit, options in (by_sigma, {"groups": "typical"}), (by_group, {}), (by_group, {"by": "id"}):
        with pytest.raises(pw.InputError, match=r"in steps, through C\(week\)"):
            pw.slope(fit, "week", **options)
        with pytest.raises(pw.InputError, match="not among the levels"):
            pw.means(fit, at={"week": 6}, **options)
    start, rate, sigma = draws(by_group, "Intercept", "week", "sigma")
    found = pw.slope(by_group, "week", at={"week": 6}, groups="typical").draws[:, 0]
    assert_allclose(found, rate * np.exp(start + 6 * rate + sigma**2 / 2), atol=1e-8)
