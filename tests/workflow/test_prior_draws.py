import numpy as np
import pandas as pd
import pytest
from scipy import stats

import poolwise as pw
from poolwise.formula import build_model
from poolwise.model.assignment import assign_priors
from poolwise.workflow.priors.draws import prior_draws

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(50, 3, 60), "g": np.arange(60) % 6, "y": np.arange(60) % 4})


def drawn(formula, priors=None, family=None):
    model = build_model(formula, DATA, family=family).model
    assigned = assign_priors(model, priors)
    draws = prior_draws(model, assigned, 4000, np.random.default_rng(1))
    return pd.DataFrame(draws.values[0], columns=draws.names), assigned, draws


def follows(values, distribution):
    return stats.kstest(values, distribution.cdf).pvalue > 0.001


def test_default_priors_apply_at_the_predictors_means():
    table, assigned, _ = drawn("y ~ x + (x | g)")
    mean = DATA["x"].mean()
    assert follows(
        table["Intercept"] + mean * table["x"], assigned["Intercept"].prior.distribution()
    )
    a, b, r = table["sd(Intercept|g)"], table["sd(x|g)"], table["cor(Intercept,x|g)"]
    central = np.sqrt(a**2 + 2 * mean * r * a * b + (mean * b) ** 2)
    scale = assigned["sd(Intercept|g)"].prior.scale
    assert follows((central / scale) ** 2, stats.f(1, 3))
    assert follows((r * a + mean * b) / central, stats.uniform(-1, 2))


def test_given_priors_apply_as_reported():
    priors = {"Intercept": "normal(3, 2)", "sd^2": "inv_gamma(3, 2)", "cor": "lkj(3)"}
    table, _, draws = drawn("y ~ x + (x | g)", priors)
    assert follows(table["Intercept"], stats.norm(3, 2))
    assert follows(table["sd(Intercept|g)"] ** 2, stats.invgamma(3, scale=2))
    assert follows(table["cor(Intercept,x|g)"], stats.beta(3, 3, -1, 2))
    assert follows(draws.groups[0].values[0, :, 1, 2] / table["sd(x|g)"], stats.norm())


def test_thresholds_ascend_whether_or_not_they_share_a_prior():
    cuts = [f"threshold[{k}]" for k in (1, 2, 3)]
    alike, _, _ = drawn("y ~ x", {"threshold": "normal(0, 1)"}, "ordinal")
    priors = {"threshold": "normal(0, 1)", "threshold[2]": "student_t(1e6, 0, 1)"}
    unlike, _, _ = drawn("y ~ x", priors, "ordinal")
    for table in alike, unlike:
        assert (np.diff(table[cuts]) > 0).all()
        assert follows(stats.norm.cdf(table[cuts[0]]), stats.beta(1, 3))
    table, assigned, _ = drawn("y ~ x", family="ordinal")
    central = table[cuts[1]] - DATA["x"].mean() * table["x"]
    assert follows(assigned[cuts[1]].prior.distribution().cdf(central), stats.beta(2, 2))


def test_a_splines_coefficients_share_its_sd():
    table, _, draws = drawn("y ~ s(x)")
    assert "s(x)[3]" in set(draws.names) - set(draws.parameters.shown)
    assert follows(table["s(x)[3]"] / table["sd(s(x))"], stats.norm())


def test_a_flat_prior_is_refused_by_name():
    with pytest.raises(pw.InputError, match="'x' is flat"):
        drawn("y ~ x", {"x": "flat()"})
