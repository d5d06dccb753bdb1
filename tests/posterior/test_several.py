"""Prediction, storage and printing with several linear predictors."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import poolwise as pw
from poolwise.formula import build_model
from poolwise.model.families import FAMILIES
from poolwise.model.parameters import Role
from poolwise.workflow.refit import model_of
from support.made_fits import made_fit, visits

DATA = visits()
ROWS = pd.DataFrame({"x": [-1.0, 0.5, 2.0], "week": [0, 2, 4], "g": [1, 2, 3]})
SPREAD = "y ~ x + (week | p | g); sigma ~ x + offset(week / 10) + (1 | p | g)"
GAPPY = DATA.assign(y=DATA["y"].where(DATA["g"] > 1), share=DATA["share"].where(DATA["week"] > 0))


def flat(fit, name):
    return fit.draws(name).reshape(-1, 1)


def line(fit, prefix=""):
    return flat(fit, f"{prefix}Intercept") + flat(fit, f"{prefix}x") * ROWS["x"].to_numpy()


def own(fit, effect):
    return np.hstack([flat(fit, f"{effect}|g[{level}]") for level in ROWS["g"]])


def over_groups(fit, function, count=60):
    """E function(effects), by Gauss-Hermite nodes in each draw's population."""
    term = fit.posterior.groups[0]
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    size = len(term.effects)
    grid = np.array(np.meshgrid(*[nodes] * size)).reshape(size, -1)
    mass = np.prod(np.meshgrid(*[weights / weights.sum()] * size), axis=0).ravel()
    effects = np.linalg.cholesky(fit.posterior.covariance("g", term.effects)) @ grid
    return function(*effects.transpose(1, 2, 0)[..., None]).T.dot(mass).T


def test_a_parameter_is_predicted_on_its_natural_scale():
    fit = made_fit(SPREAD)
    typical = line(fit, "sigma~") + ROWS["week"].to_numpy() / 10
    expected = {
        "typical": typical,
        "fitted": typical + own(fit, "sigma~Intercept"),
        "average": typical + flat(fit, "sd(sigma~Intercept|g)") ** 2 / 2,
    }
    for groups, logged in expected.items():
        found = fit.predict_draws(ROWS, parameter="sigma", groups=groups)
        np.testing.assert_allclose(found, np.exp(logged))
    table = fit.predict(ROWS, parameter="sigma", groups="typical")
    np.testing.assert_allclose(table["mean"], np.exp(typical).mean(axis=0))


def test_the_likelihood_has_each_row_s_own_sigma():
    fit, weeks = made_fit(SPREAD), ROWS["week"].to_numpy()
    mean = line(fit) + own(fit, "Intercept") + own(fit, "week") * weeks
    sigma = np.exp(line(fit, "sigma~") + weeks / 10 + own(fit, "sigma~Intercept"))
    rows = fit.predictive(ROWS.assign(y=1.5), response="y", observed=True)
    np.testing.assert_allclose(
        rows.log_likelihood(slice(0, 3)), stats.norm.logpdf(1.5, mean, sigma)
    )


def test_a_mean_reads_only_the_columns_that_it_depends_on():
    fit = made_fit("y ~ x; sigma ~ week + (1 | g)")
    np.testing.assert_allclose(fit.predict_draws(ROWS[["x"]]), line(fit))
    assert fit.predict(ROWS[["week", "g"]], parameter="sigma")["mean"].notna().all()
    with pytest.raises(pw.InputError, match="no column 'g'"):
        fit.predict(ROWS[["x", "week"]], kind="outcome")
    with pytest.raises(pw.InputError, match="no column 'week'"):
        made_fit("share ~ x; sigma ~ week", family="lognormal").predict(ROWS[["x"]])


@pytest.mark.parametrize(
    "family", {x.name: x for x in FAMILIES[::-1]}.values(), ids=lambda x: x.name
)
def test_every_parameter_takes_a_formula_and_the_average_is_that_of_new_groups(family):
    left = {"count": "count", "binary": "event", "ordered": "grade", "categorical": "site"}
    left = left.get(family.response, "share") + " | trials(n)" * ("trials" in family.additions)
    formula = [f"{name} ~ x + (1 | p | g)" for name in (left, *family.predictable)]
    table = build_model(formula, DATA, family=family.name).model.parameters
    values = dict.fromkeys(table.named(Role.SD), 0.12) | {"sigma~Intercept": -1}
    fit = made_fit(formula, family=family.name, values=values, shape=(1, 10_000))
    row = {"x": [0.5], "n": [1]}
    new = fit.predictive(row, groups="new")  # as for outcomes, so every formula is read
    drawn = (new.probabilities if new.categories else new.mean)(slice(0, 1))
    gaps = drawn - fit.predict_draws(row, groups="average")
    assert (np.abs(gaps.mean(axis=0)) < 4 * gaps.std(axis=0) / 100).all()


def test_a_quantile_s_mean_depends_on_its_scale():
    fit = made_fit("y ~ x; sigma ~ x", family="asymmetric_laplace", values={"quantile": 0.8})
    expected = line(fit) + np.exp(line(fit, "sigma~")) * (1 / 0.8 - 1 / 0.2)
    np.testing.assert_allclose(fit.predict_draws(ROWS), expected)


def _above_zero(eta):
    return np.exp(eta) / -np.expm1(-np.exp(eta))


@pytest.mark.parametrize(
    ("response", "family", "parameter", "mean"),
    [
        ("count", "zero_inflated_poisson", "zi", lambda a, b: np.exp(a) * special.expit(-b)),
        ("count", "hurdle_poisson", "hu", lambda a, b: _above_zero(a) * special.expit(-b)),
        ("share", "zero_inflated_beta", "zi", lambda a, b: special.expit(a) * special.expit(-b)),
    ],
)
@pytest.mark.parametrize("correlation", [-0.8, 0.0])
def test_averages_over_groups_are_joint(response, family, parameter, mean, correlation):
    values = {"sd(Intercept|g)": 1.5, f"sd({parameter}~Intercept|g)": 2.0}
    values[f"cor(Intercept,{parameter}~Intercept|g)"] = correlation
    formula = f"{response} ~ x + (1 | p | g); {parameter} ~ x + (1 | p | g)"
    fit = made_fit(formula, family=family, values=values, shape=(1, 8))
    eta, zeros = line(fit), line(fit, f"{parameter}~")
    expected = over_groups(fit, lambda a, b: mean(eta + a, zeros + b))
    np.testing.assert_allclose(fit.predict_draws(ROWS, groups="average"), expected, rtol=3e-4)


def test_a_hurdle_has_two_parts():
    fit = made_fit("count ~ x; hu ~ x", family="hurdle_poisson")
    parts = {name: fit.predict_draws(ROWS, parameter=name) for name in ("mu", "nonzero", "hu")}
    np.testing.assert_allclose(parts["mu"], np.exp(line(fit)))
    np.testing.assert_allclose(parts["nonzero"], _above_zero(line(fit)))
    np.testing.assert_allclose(fit.predict_draws(ROWS), (1 - parts["hu"]) * parts["nonzero"])


def test_a_lognormal_average_is_withheld_where_extreme_groups_decide_it():
    def fit_with(spread):
        values = {"sigma~Intercept": -1.0, "sigma~x": 0.1, "sd(sigma~Intercept|g)": spread}
        formula = "share ~ x + (1 | p | g); sigma ~ x + (1 | p | g)"
        return made_fit(formula, family="lognormal", values=values, shape=(1, 100))

    fit = fit_with(0.2)
    eta, logged = line(fit), line(fit, "sigma~")
    expected = over_groups(fit, lambda a, b: np.exp(eta + a + np.exp(2 * (logged + b)) / 2), 12)
    np.testing.assert_allclose(fit.predict_draws(ROWS, groups="average"), expected, rtol=1e-5)
    assert not np.isfinite(fit_with(0.7).predict(ROWS, groups="average")["mean"]).any()


def _softmax(*etas):
    return special.softmax(np.array(np.broadcast_arrays(0.0, *etas)), axis=0)


@pytest.mark.parametrize(("count", "nodes", "error"), [(3, 60, 1e-4), (4, 30, 1e-4), (6, 9, 6e-4)])
def test_categories_have_their_probabilities(count, nodes, error):
    data, prefixes = DATA.assign(k=np.arange(40) % count), [f"k[{k}]~" for k in range(1, count)]
    values = {f"sd({prefix}Intercept|g)": 9 / count - 0.5 for prefix in prefixes}
    values["cor(k[1]~Intercept,k[2]~Intercept|g)"] = -0.5
    fit = made_fit("k ~ x + (1 | g)", data, family="categorical", values=values, shape=(1, 3))
    etas = [line(fit, prefix) for prefix in prefixes]
    fitted = _softmax(
        *(eta + own(fit, f"{x}Intercept") for eta, x in zip(etas, prefixes, strict=True))
    )
    np.testing.assert_allclose(fit.predict_draws(ROWS), np.moveaxis(fitted, 0, -1))
    expected = over_groups(
        fit, lambda *u: np.moveaxis(_softmax(*map(np.add, etas, u)), 0, -1), nodes
    )
    np.testing.assert_allclose(fit.predict_draws(ROWS, groups="average"), expected, atol=error)
    assert list(fit.predict(ROWS)["mean"]) == [str(k) for k in range(count)]


def test_a_new_group_is_the_same_for_every_predictor():
    values = {"cor(y~Intercept,event~Intercept|g)": -0.7, "y~Intercept": 0, "event~Intercept": 0}
    values |= {"sd(y~Intercept|g)": 2, "sd(event~Intercept|g)": 0.5}
    families = {"y": "gaussian", "event": "bernoulli"}
    fit = made_fit(
        "mvbind(y, event) ~ (1 | p | g)", family=families, values=values, shape=(2, 4000)
    )
    new = pd.DataFrame({"g": ["a", "b"]})
    first = fit.predict_draws(new, response="y", groups="new")
    second = special.logit(fit.predict_draws(new[::-1], response="event"))
    found = np.cov(np.hstack([first / 2, second[:, ::-1] / 0.5]).T)
    np.testing.assert_allclose(found, np.kron([[1, -0.7], [-0.7, 1]], np.eye(2)), atol=0.05)


@pytest.mark.parametrize("groups", ["typical", "new", "average"])
@pytest.mark.parametrize("residual", [0.6, None])
def test_outcomes_of_several_responses_are_joint_draws(groups, residual):
    values = {f"{x}~Intercept": 0 for x in "yx"} | {f"sigma({x})": 1 for x in "yx"}
    values |= {f"sd({x}~Intercept|g)": 1 for x in "yx"} | {"cor(y,x)": residual}
    values["cor(y~Intercept,x~Intercept|g)"] = -0.9
    formula = "mvbind(y, x) ~ (1 | p | g)" + ("" if residual else "; set_rescor(FALSE)")
    fit = made_fit(formula, values=values, shape=(2, 10_000))
    drawn = [fit.predict_draws(ROWS, response=x, kind="outcome", groups=groups) for x in "yx"]
    within = np.array([[1, residual or 0], [residual or 0, 1]])
    between = np.array([[1, -0.9], [-0.9, 1]]) * (groups != "typical")
    expected = np.kron(within + between, np.eye(3))
    np.testing.assert_allclose(np.cov(np.hstack(drawn).T), expected, atol=0.08)


def test_outcomes_in_any_group_agree_with_the_average():
    values = {"cor(Intercept,zi~Intercept|g)": -0.9, "sd(zi~Intercept|g)": 3}
    formula = "count ~ x + (1 | p | g); zi ~ x + (1 | p | g)"
    fit = made_fit(formula, family="zero_inflated_poisson", values=values, shape=(2, 20_000))
    gaps = fit.predict_draws(ROWS, kind="outcome", groups="average")
    gaps -= fit.predict_draws(ROWS, groups="average")
    assert (np.abs(gaps.mean(axis=0)) < 4 * gaps.std(axis=0) / 200).all()


def test_each_formula_has_its_own_estimability():
    fit = made_fit("y ~ x; sigma ~ week + twice", DATA.assign(twice=2 * DATA["week"]))
    rows = ROWS.assign(twice=[0, 4, 1])
    assert fit.predict(rows)["mean"].notna().all()
    for asked in ({"parameter": "sigma"}, {"kind": "outcome"}):
        with pytest.warns(pw.FitWarning, match="collinear"):
            assert fit.predict(rows, **asked)["mean"].isna().tolist() == [False, False, True]


def test_group_totals_add_each_formula_s_own_coefficient():
    fit = made_fit(SPREAD)
    table = fit.group_effects().set_index("effect").loc["sigma~Intercept"]
    np.testing.assert_allclose(
        table["total"] - table["deviation"], flat(fit, "sigma~Intercept").mean()
    )


def test_a_row_that_lacks_a_response_is_predicted_unless_its_level_is_unknown():
    fit = made_fit("y ~ x + (1 | g); share ~ C(week)", GAPPY)
    assert len(fit.data) == 39
    assert fit.predict(response="y")["mean"].notna().all()
    assert fit.predict(response="share")["mean"].isna().equals(fit.data["week"] == 0)
    assert list(fit.prepared(response="share")) == ["week"]


def test_arviz_has_each_value_s_likelihood_given_the_others():
    fit = made_fit("mvbind(y, share) ~ x", GAPPY)
    tree, data = fit.to_arviz(), fit.data
    means = {
        x: flat(fit, f"{x}~Intercept") + flat(fit, f"{x}~x") * data["x"].to_numpy()
        for x in ("y", "share")
    }
    other = (data["share"].to_numpy() - means["share"]) / flat(fit, "sigma(share)")
    rho, sigma = flat(fit, "cor(y,share)") * ~np.isnan(other), flat(fit, "sigma(y)")
    centre = means["y"] + sigma * rho * np.nan_to_num(other)
    expected = stats.norm.logpdf(data["y"].to_numpy(), centre, sigma * np.sqrt(1 - rho**2))
    np.testing.assert_allclose(tree["log_likelihood"]["y"].values.reshape(100, -1), expected)
    np.testing.assert_array_equal(tree["observed_data"]["share"], data["share"])


@pytest.mark.parametrize("data", [True, False])
def test_a_fit_is_saved_and_pickled_whole(tmp_path, data):
    formula = "y ~ x + (1 | p | g); sigma(y) ~ s(week); share ~ x; site ~ x + (1 | p | g)"
    families = {"y": "gaussian", "share": "gaussian", "site": "categorical"}
    fit = made_fit(formula, GAPPY, family=families, stride=2)
    fit.save(tmp_path / "fit.nc", data=data)
    for copy in pw.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)):
        assert repr(copy) == repr(fit)
        assert copy.settings == fit.settings
        for name in families:
            asked = {"response": name, "kind": "outcome"}
            np.testing.assert_array_equal(*(x.predict_draws(ROWS, **asked) for x in (copy, fit)))
            if data:
                np.testing.assert_array_equal(*(x.regression(name).observed() for x in (copy, fit)))
    assert model_of(fit).parameters == fit.posterior.parameters


def test_a_printed_fit_has_each_formula_family_and_count_of_rows():
    families = {"y": "gaussian", "count": "zero_inflated_poisson"}
    fit = made_fit("y ~ x; count ~ x; zi ~ arm", GAPPY, family=families)
    text, content = " ".join(repr(fit).split()), json.loads(json.dumps(fit.to_json()))
    assert "Rows (y) 35 used, 5 dropped for missing values (y: 5)" in text
    assert "zi ~ arm, logit link" in text
    assert "Odds ratios" in text
    assert content["family"] == families
    assert content["responses"]["y"]["rows"] == 35
    assert content["responses"]["count"]["parameters"]["zi"]["link"] == "logit"
    assert list(content["ratios"]) == ["count~x", "zi(count)~arm[placebo]"]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, "responses 'y', 'site'. Say which"),
        ({"response": "sight"}, "Did you mean 'site'"),
        ({"response": "y", "parameter": "zi"}, "'mu', 'sigma'"),
        ({"response": "y", "parameter": "sigma", "kind": "outcome"}, "never observed"),
        ({"response": "site", "kind": "outcome"}, "no order"),
    ],
)
def test_a_prediction_with_no_meaning_is_refused(asked, message):
    fit = made_fit("y ~ x; site ~ x", family={"y": "gaussian", "site": "categorical"})
    with pytest.raises(pw.InputError, match=message):
        fit.predict(**asked)
