import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import poolwise as pw
from support.made_fits import made_fit

pytestmark = pytest.mark.filterwarnings("ignore::poolwise.FitWarning")


@pytest.fixture(scope="module")
def made():
    priors = {"week": "flat()", "x": "uniform(0, 1)"}
    return made_fit("y ~ arm * week + x + (1 | g)", stride=2, priors=priors)


def test_a_statement_has_its_sides_difference_and_its_probability(made):
    arm, both = made.draws("arm[placebo]").ravel(), made.draws("arm[placebo]:week").ravel()
    texts = ["`arm[placebo]` + 2 * `arm[placebo]:week` < 1", "exp(arm[placebo]) > 1.2"]
    answer = pw.hypothesis(made, texts)
    assert_allclose(answer.draws.T, [arm + 2 * both - 1, np.exp(arm) - 1.2])
    expected = [(arm + 2 * both < 1).mean(), (np.exp(arm) > 1.2).mean()]
    assert_allclose(answer.table["p_true"], expected)
    assert f"is {expected[0]:.3f}" in str(answer)


def test_a_group_effect_meets_the_draws_that_kept_it(made):
    total = made.draws("Intercept")[:, ::2] + made.draws("Intercept|g[3]")
    assert_allclose(pw.hypothesis(made, "Intercept + `Intercept|g[3]`").draws[:, 0], total.ravel())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("arm[placebo] = 0", "default or flat"),
        ("week = 0", "default or flat"),
        ("x = 2", "no finite, positive density"),
        ("x / week = 1", "weighted sum"),
        ("x != 0", "equals no value exactly"),
        ("0 < x < 1", "join two comparisons"),
        ("weak > 0", "Did you mean 'week'"),
        ("`Intercept|g` > 0", "a value for each group"),
        ("1 > 0", "names no parameter"),
        ("x >", "Cannot read"),
        ("log(x - 0.3) > 0", "not a finite number"),
    ],
)
def test_what_has_no_answer_is_refused(made, text, message):
    with pytest.raises(pw.InputError, match=message):
        pw.hypothesis(made, text)


def log_evidence(y, design):
    """With standard normal coefficients, and an exponential(1) sigma."""
    sigmas = np.geomspace(0.02, 20, 1000)[:, None]
    values, vectors = np.linalg.eigh(design @ design.T)
    each = stats.norm.logpdf(vectors.T @ y, 0, np.sqrt(values + sigmas**2)).sum(axis=1)
    return special.logsumexp(each + (np.log(sigmas) - sigmas)[:, 0])


@pytest.mark.parametrize(("size", "slope"), [(30, 0.0), (15, 2.5), (150, 0.6)])
def test_bayes_factors_match_the_ratio_of_evidence_far_into_the_tail(size, slope):
    x, w, noise = np.random.default_rng(0).normal([[1], [0], [0]], 1, (3, size))
    y, one = slope * x + noise, np.ones(size)
    priors = {"Intercept": "normal(0, 1)", "coef": "normal(0, 1)", "sigma": "exponential(1)"}
    fit = pw.fit("y ~ x + w", {"y": y, "x": x, "w": w}, priors=priors, seed=1)
    nulls = np.c_[one, w], np.c_[one, (2 * x - w) / 5**0.5]
    expected = [log_evidence(y, null) - log_evidence(y, np.c_[one, x, w]) for null in nulls]
    table = pw.hypothesis(fit, ["x = 0", "x = -2 * w"]).table
    assert_allclose(table["bf01"], np.exp(expected), rtol=0.05)


@pytest.mark.parametrize(
    ("prior", "known"),
    [("cauchy(0, 0.7)", stats.cauchy(0, 0.7)), ("half_normal(0, 1)", stats.halfnorm())],
)
def test_a_binomial_bayes_factor_matches_quadrature(prior, known):
    data = pd.DataFrame({"k": [70], "n": [100]})
    fit = pw.fit("k | trials(n) ~ 1", data, "binomial", priors={"Intercept": prior}, seed=1)
    grid = np.linspace(-3, 3, 6001)
    evidence = stats.binom.pmf(70, 100, special.expit(grid)) @ known.pdf(grid) * 1e-3
    found = pw.hypothesis(fit, "Intercept = 0").table["bf10"].iloc[0]
    assert found == pytest.approx(evidence / stats.binom.pmf(70, 100, 0.5), rel=0.05)


def test_a_parameter_that_is_no_coefficient_has_a_bayes_factor_among_its_draws():
    y = np.random.default_rng(1).normal(size=40)
    priors = {"Intercept": "constant(0)", "sigma": "lognormal(0, 0.5)"}
    fit = pw.fit("y ~ 1", {"y": y}, priors=priors, seed=1, draws=5000)
    grid = np.linspace(0.001, 4, 4000)
    ratios = np.exp((stats.norm.logpdf(y, 0, grid[:, None]) - stats.norm.logpdf(y)).sum(axis=1))
    found = pw.hypothesis(fit, "sigma = 1").table["bf10"].iloc[0]
    assert found == pytest.approx(ratios @ stats.lognorm(0.5).pdf(grid) * 1e-3, rel=0.05)
    with pytest.raises(pw.InputError, match="at the edge"):
        pw.hypothesis(fit, "sigma = 3")


def test_a_correlation_that_the_data_say_nothing_of_has_a_bayes_factor_of_one():
    drawn = 2 * np.random.default_rng(0).beta(2.5, 2.5, (2, 20_000)) - 1  # lkj(2) in 3 dimensions
    name = "cor(Intercept,x|g)"
    options = {"values": {name: drawn}, "shape": drawn.shape, "priors": {"cor": "lkj(2)"}}
    fit = made_fit("y ~ 1 + (x + week | g)", **options)
    assert_allclose(
        pw.hypothesis(fit, [f"{name} = 0", f"{name} = 0.5"]).table["bf01"], 1, rtol=0.05
    )
