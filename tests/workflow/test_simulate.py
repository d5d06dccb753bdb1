from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import poolwise as pw
from poolwise.formula import build_model
from poolwise.model.families import FAMILIES

DESIGN = pd.DataFrame({"g": np.arange(6000) // 2, "x": np.tile([10.0, 11.0], 3000), "n": 5})
LINE = {"Intercept": 1, "x": 0.5, "sigma": 1}


def test_groups_have_the_covariance_that_was_asked_for():
    truth = {"Intercept": 1, "x": 0.5, "sd(Intercept|g)": 8, "sd(x|g)": 1, "sigma": 0.5}
    truth["cor(Intercept, x | g)"] = -0.9
    data = pw.simulate("y ~ x + (x | g)", DESIGN, parameters=truth, seed=1)
    z = np.array([[1, 10], [1, 11]])
    covariance = z @ [[64, -7.2], [-7.2, 1]] @ z.T + 0.25 * np.eye(2)
    white = np.linalg.solve(
        np.linalg.cholesky(covariance), (data["y"].to_numpy().reshape(-1, 2) - [6, 6.5]).T
    )
    assert_allclose(white @ white.T / 3000, np.eye(2), atol=4 * np.sqrt(2 / 3000))
    assert "y" not in DESIGN
    assert data.equals(pw.simulate("y ~ x + (x | g)", DESIGN, parameters=truth, seed=1))
    assert data.attrs["parameters"]["cor(Intercept,x|g)"] == -0.9


@pytest.mark.parametrize("family", FAMILIES, ids=lambda x: f"{x.name}-{x.link.name}")
def test_every_family_is_simulated_from_its_priors_and_can_be_read_back(family):
    left = "y | trials(n)" if "trials" in family.additions else "y"
    left = "ordered(y, levels=c('a', 'b', 'c'))" if family.probabilities else left
    formula = f"{left} ~ s(z) + offset(x / 20) + (1 | g)"
    design = DESIGN[:200].assign(z=np.linspace(0, 1, 200))
    priors = {"coef": "normal(0, 0.3)", "sd": "exponential(5)"}
    level = {"threshold[1]": 0, "threshold[2]": 1} if family.probabilities else {"Intercept": 0}
    level = {"y[b]~Intercept": 0} if family.response == "categorical" else level
    data = pw.simulate(
        formula, design, family.name, family.link.name, parameters=level, priors=priors, seed=1
    )
    assert build_model(formula, data, family=family.name, link=family.link.name).model.size == 200


def test_ordinal_and_binomial_frequencies():
    cuts = {"x": 0.2, "threshold[1]": 1, "threshold[2]": 3}
    y = pw.simulate("y ~ x", DESIGN, "ordinal", parameters=cuts, seed=1)["y"][::2]
    chances = np.diff([0, *special.expit([-1, 1]), 1])
    assert stats.chisquare(np.bincount(y)[1:], 3000 * chances).pvalue > 0.001
    k = pw.simulate("cbind(k, n - k) ~ 1", DESIGN, "binomial", parameters={"Intercept": 1}, seed=1)[
        "k"
    ]
    assert stats.binomtest(k.sum(), 30000, special.expit(1)).pvalue > 0.001


def test_strata_known_errors_limits_and_gaps():
    design = DESIGN.assign(s=0.5)
    truth = {"Intercept": 0, "sigma[10]": 1, "sigma[11]": 3}
    data = pw.simulate(
        "y | se(s, sigma=TRUE) ~ 1", design, parameters=truth, sigma="~ C(x)", seed=1
    )
    assert_allclose(data.groupby("x")["y"].var(), [1.25, 9.25], rtol=4 * np.sqrt(2 / 3000))
    design.loc[3, "x"] = np.nan
    free = pw.simulate("y ~ x", design, parameters=LINE, seed=1)["y"]
    assert free.isna().tolist() == (design.index == 3).tolist()
    cut = pw.simulate("y | cens(c) ~ x", design, parameters=LINE, limits=("n", 7), seed=1)
    assert_allclose(cut["y"], free.clip(5, 7))
    assert ((cut["c"] == "left") == (free < 5)).all()
    assert ((cut["c"] == "right") == (free > 7)).all()


@pytest.mark.parametrize(
    ("formula", "parameters", "message"),
    [
        ("y ~ x", {"Intercept": 1, "x": 1}, "no value for 'sigma'"),
        ("y ~ x", LINE | {"sigam": 1}, "Did you mean 'sigma'"),
        ("y ~ x", LINE | {"sigma": -1}, "is a spread"),
        ("y ~ x", LINE | {"x": "normal(0, 1)"}, "goes in priors"),
        ("log(y) ~ x", LINE, "name the column"),
        (
            "y ~ x + (x | g)",
            LINE | {"sd(Intercept|g)": 1, "sd(x|g)": 1, "cor(Intercept,x|g)": 1.2},
            "No effects can have",
        ),
    ],
)
def test_impossible_requests_are_refused(formula, parameters, message):
    with pytest.raises(pw.InputError, match=message):
        pw.simulate(formula, DESIGN, parameters=parameters)


def test_a_study_is_the_same_on_an_executor_and_names_a_failed_seed():
    def trial(seed):
        return {"mean": pw.simulate("y ~ x", DESIGN[:9], parameters=LINE, seed=seed)["y"].mean()}

    here = pw.simulation_study(trial, 6, seed=1)
    with ThreadPoolExecutor(2) as executor:
        assert here.equals(pw.simulation_study(trial, 6, seed=1, executor=executor))
    assert here["mean"].nunique() == 6
    assert trial(here["seed"][4])["mean"] == here["mean"][4]
    with pytest.raises(ZeroDivisionError, match=f"seed {here['seed'][0]}"):
        pw.simulation_study(lambda seed: 1 / 0, 2, seed=1)


@pytest.mark.parametrize(
    ("family", "link", "truth", "mean"),
    [
        ("gaussian", "log", {"Intercept": 1, "sigma": 0.5}, np.e),
        ("bernoulli", "identity", {"Intercept": 0.3}, 0.3),
    ],
)
def test_other_links_are_simulated(family, link, truth, mean):
    found = pw.simulate("y ~ 1", {"row": range(4000)}, family, link, parameters=truth, seed=1)
    assert found["y"].mean() == pytest.approx(mean, abs=0.03)
