"""Answers for fits with several formulas, responses or categories, and for every family."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import poolwise as pw
from poolwise.model.families import FAMILIES
from support.made_fits import made_fit, visits

pytestmark = pytest.mark.filterwarnings("ignore::poolwise.FitWarning")
DATA = visits().assign(amount=lambda x: 1 + np.exp(x["y"]))


def draws(fit, *names):
    return [fit.draws(name).ravel() for name in names]


def response_of(family):
    if "trials" in family.additions:
        return "count | trials(n)"
    if family.name.endswith("beta"):
        return "share"
    return {"count": "count", "binary": "event", "continuous": "amount"}.get(
        family.response, "grade"
    )


@pytest.mark.parametrize("family", {x.name: x for x in FAMILIES}.values(), ids=lambda x: x.name)
def test_a_mean_is_the_average_of_the_rows_means_whatever_has_a_formula(family):
    further = [f"{name} ~ x" for name in family.predictable if name != "quantile"]
    formula = "; ".join([f"{response_of(family)} ~ arm + x + (1 | g)", *further])
    fit = made_fit(formula, DATA, family=family.name, shape=(1, 10))
    rows, span = fit.predictive(DATA.assign(arm="placebo"), observed=True), slice(0, 40)
    own, eta, values = rows.family, rows.eta(span), rows.parameters(span)
    if own.probabilities:
        each = own.probabilities(eta, values)
    else:
        each = (own.mean(eta, values, rows.observations) / rows.observations.trials)[..., None]
    answer = pw.means(fit, at={"arm": "placebo"}, groups="fitted", per="row")
    assert_allclose(answer.draws, np.average(each, axis=1, weights=rows.observations.trials))
    assert ((pw.icc(fit).draws >= 0) & (pw.icc(fit).draws < 1)).all()


@pytest.mark.parametrize(
    ("left", "options"),
    [
        ("amount | trunc(lb=0.5)", {}),
        ("amount", {"link": "log"}),
        ("count | rate(n)", {"family": "poisson", "link": "identity"}),
        ("count", {"family": "poisson", "link": "softplus"}),
        ("event", {"family": "bernoulli", "link": "cauchit"}),
    ],
)
def test_no_shortcut_is_taken_where_the_mean_is_not_eta(left, options):
    fit = made_fit(f"{left} ~ week", DATA, values={"Intercept": 2, "week": 0.1}, **options)
    assert_allclose(pw.means(fit).draws[:, 0], fit.predict_draws().mean(axis=1))


def test_a_hurdle_has_a_mean_and_two_parts():
    fit = made_fit("count ~ arm; hu ~ arm + x", family="hurdle_poisson")
    a, b, c, d, e = draws(
        fit, "Intercept", "arm[placebo]", "hu~Intercept", "hu~arm[placebo]", "hu~x"
    )
    hu = special.expit((c + d)[:, None] + np.outer(e, DATA["x"])).mean(axis=1)
    crossed = np.exp(a + b) / -np.expm1(-np.exp(a + b))
    for parameter, expected in ("hu", hu), ("nonzero", crossed), (None, (1 - hu) * crossed):
        assert_allclose(pw.means(fit, "arm", parameter=parameter).draws[:, 1], expected)
    odds = pw.contrast(fit, "arm", parameter="hu", scale="link", kind="ratio")
    assert_allclose(odds.draws[:, 0], np.exp(d))
    assert "leaves out hu" in str(pw.contrast(fit, "arm", scale="link"))
    assert "does not depend on x" in str(
        pw.contrast(fit, "x", at={"x": [0, 1]}, parameter="nonzero")
    )


def test_a_spread_has_slopes_and_enters_the_icc_by_its_mean_square():
    fit = made_fit("y ~ week + (1 | p | g); sigma ~ x + (1 | p | g)")
    a, b = draws(fit, "sigma~Intercept", "sigma~x")
    sd, spread = draws(fit, "sd(Intercept|g)", "sd(sigma~Intercept|g)")
    typical = np.exp(a[:, None] + np.outer(b, DATA["x"]))
    slope = pw.slope(fit, "x", parameter="sigma").draws[:, 0]
    assert_allclose(slope, b * typical.mean(axis=1) * np.exp(spread**2 / 2), rtol=1e-6)
    within = (typical**2).mean(axis=1) * np.exp(2 * spread**2)
    assert_allclose(pw.icc(fit).draws[:, 0], sd**2 / (sd**2 + within))
    with pytest.raises(pw.InputError, match="never observed"):
        pw.icc(fit, parameter="sigma")


def test_a_step_in_another_formula_has_no_slope():
    fit = made_fit("count ~ x; zi ~ I(x > 0)", family="zero_inflated_poisson")
    with pytest.raises(pw.InputError, match="changes in steps"):
        pw.slope(fit, "x")
    assert pw.slope(fit, "x", parameter="mu").estimable.all()


def test_an_empty_cell_of_the_zeros_formula_cancels_in_no_ratio():
    data = DATA.query("not (site == 'west' and arm == 'placebo')")
    fit = made_fit("count ~ week; zi ~ week + site * arm", data, family="zero_inflated_poisson")
    asked = {"kind": "ratio", "at": {"site": "west", "arm": "placebo", "week": [0, 1]}}
    assert not pw.contrast(fit, "week", **asked).estimable.any()
    assert pw.contrast(fit, "week", parameter="mu", **asked).estimable.all()


def test_each_response_is_averaged_over_its_own_rows():
    data = DATA.assign(y=DATA["y"].mask(DATA["g"] < 3))
    formula = "event ~ arm + (1 | p | g); y ~ x + (1 | p | g)"
    fit = made_fit(formula, data, family={"event": "bernoulli", "y": "gaussian"})
    a, b, sd, sigma = draws(fit, "y~Intercept", "y~x", "sd(y~Intercept|g)", "sigma(y)")
    answer = pw.means(fit, response="y")
    assert_allclose(answer.draws[:, 0], a + b * data["x"][10:].mean())
    assert answer.counts.tolist() == [30]
    assert_allclose(pw.icc(fit, response="y").draws[:, 0], sd**2 / (sd**2 + sigma**2))
    explained = fit.predict_draws(data[10:], response="y").var(axis=1)
    assert_allclose(pw.r_squared(fit, response="y").draws[:, 0], explained / (explained + sigma**2))
    for question in pw.means, pw.icc, pw.r_squared:
        with pytest.raises(pw.InputError, match="Say which"):
            question(fit)


def test_unordered_categories_have_log_odds_and_no_r_squared():
    fit = made_fit("site ~ arm + (1 | g)", family="categorical")
    answer = pw.contrast(fit, "arm", scale="link")
    assert answer.axes["site"] == ["south", "west"]
    assert_allclose(
        answer.draws.T, draws(fit, "site[south]~arm[placebo]", "site[west]~arm[placebo]")
    )
    assert_allclose(pw.contrast(fit, "arm").draws.sum(axis=1), 0, atol=1e-12)
    (sd,) = draws(fit, "sd(site[west]~Intercept|g)")
    assert_allclose(pw.icc(fit).draws[:, 1], sd**2 / (sd**2 + math.pi**2 / 3))
    with pytest.raises(pw.InputError, match="no variance to explain"):
        pw.r_squared(fit)


def test_combining_restates_every_formula_of_every_response():
    formula = (
        "y ~ scale(x) + (scale(x) | p | g); sigma(y) ~ scale(x) + (1 | p | g); amount ~ scale(x)"
    )
    fits = [made_fit(formula, DATA.assign(x=DATA["x"] * k + k)) for k in (1, 2)]
    pooled = pw.combine(fits)
    for asked in {"response": "y"}, {"response": "y", "parameter": "sigma"}, {"response": "amount"}:
        for groups in "fitted", "average":
            each = [fit.predict_draws(DATA, groups=groups, **asked) for fit in fits]
            assert_allclose(
                pooled.predict_draws(DATA, groups=groups, **asked), np.vstack(each), atol=1e-9
            )


def test_odds_that_are_not_proportional_have_no_single_ratio():
    fit = made_fit("grade ~ arm; disc ~ arm", family="ordinal")
    with pytest.raises(pw.InputError, match="not proportional"):
        pw.contrast(fit, "arm", scale="link", kind="ratio")
