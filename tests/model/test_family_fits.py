"""What the families' own options, supports and defaults do in a whole fit."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import poolwise as pw
from poolwise import InputError
from poolwise.formula import build_model
from poolwise.model.assignment import assign_priors

_RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": _RNG.normal(size=600), "arm": np.tile(["a", "b"], 300)})
DATA["y"] = 2 + np.exp(0.3 * DATA.x + _RNG.normal(0, 0.5, 600))
DATA["some"] = DATA.y * (_RNG.random(600) < 0.4)


def defaults(formula, data, family):
    found = assign_priors(build_model(formula, data, family=family).model)
    return {name: own.prior for name, own in found.items()}


@pytest.mark.parametrize("unit", [1e-6, 1e3])
def test_the_defaults_of_a_shift_and_a_tail_follow_the_unit(unit):
    scaled = DATA.assign(y=unit * DATA.y)
    plain, other = (defaults("y ~ x", data, "shifted_lognormal") for data in (DATA, scaled))
    assert other["shift"].high == scaled.y.min()
    assert other["Intercept"].mean == pytest.approx(plain["Intercept"].mean + np.log(unit))
    assert other["Intercept"].sd == pytest.approx(plain["Intercept"].sd)
    priors = defaults("y ~ x", scaled, "exgaussian")
    assert priors["tail"] == priors["sigma"]
    assert priors["tail"].scale == pytest.approx(scaled.y.std(ddof=0))


def test_only_rows_known_to_be_small_bound_a_shift():
    data = pd.DataFrame({"y": [1.0, 2, 3, 4, 9], "w": [1, 0, 1, 1, 1]})
    data["c"] = ["right", "none", "left", "none", "none"]
    assert defaults("y | cens(c) + weights(w) ~ 1", data, "shifted_lognormal")["shift"].high == 3


def test_the_shifted_lognormal_agrees_with_maximum_likelihood():
    def loss(p):
        return -stats.lognorm.logpdf(DATA.y, p[2], p[3], np.exp(p[0] + p[1] * DATA.x)).sum()

    peak = optimize.minimize(loss, [0, 0.3, 0.5, 1.9], method="Nelder-Mead").x
    summary = pw.fit("y ~ x", DATA, "shifted_lognormal", seed=1).summary()
    assert np.all(np.abs(summary["median"] - peak) < 0.4 * summary["sd"])


@pytest.mark.parametrize("family", ["lognormal", "gamma"])
def test_zeros_leave_the_defaults_of_the_mean_alone(family):
    alone = defaults("some ~ 1", DATA[DATA.some > 0], family)
    with_zeros = defaults("some ~ 1", DATA, f"hurdle_{family}")
    assert all(f"{with_zeros[name]:.9g}" == f"{prior:.9g}" for name, prior in alone.items())


@pytest.mark.parametrize(("counts", "separated"), [([0, 1, 1], True), ([0, 0, 0], False)])
def test_ones_separate_a_hurdle_count_and_zeros_do_not(counts, separated):
    data = pd.DataFrame({"y": [0, 2, 5, *counts] * 4, "arm": list("aaabbb") * 4})
    built = build_model("y ~ arm", data, family="hurdle_poisson")
    assert built.model.has_estimate != separated


def test_a_quantile_is_fitted_and_saved(tmp_path):
    fit = pw.fit("y ~ x", DATA, "asym_laplace", quantile=0.8, seed=1)
    line = fit.summary()["mean"]
    assert np.mean(DATA.y < line["Intercept"] + line["x"] * DATA.x) == pytest.approx(0.8, abs=0.01)
    zero = pd.DataFrame({"x": [0]})
    assert fit.predict(zero, parameter="mu")["mean"][0] == pytest.approx(line["Intercept"])
    mean = line["Intercept"] + line["sigma"] * (1 / 0.8 - 1 / 0.2)
    assert fit.predict(zero)["mean"][0] == pytest.approx(mean)
    fit.save(tmp_path / "fit.nc")
    again = pw.load(tmp_path / "fit.nc").update("y ~ 1")
    assert again.draws("Intercept").mean() == pytest.approx(DATA.y.quantile(0.8), abs=0.03)


@pytest.mark.parametrize("quantile", [None, 0.1])
def test_a_quantile_is_simulated(quantile):
    truth, design = {"Intercept": 3, "sigma": 1}, pd.DataFrame({"x": np.zeros(20_000)})
    data = pw.simulate(
        "y ~ 1", design, "asymmetric_laplace", parameters=truth, quantile=quantile, seed=1
    )
    assert np.mean(data.y < 3) == pytest.approx(quantile or 0.5, abs=0.015)


def test_a_quantile_needs_its_family_and_its_range():
    with pytest.raises(InputError, match="asymmetric_laplace"):
        pw.fit("y ~ x", DATA, quantile=0.8)
    with pytest.raises(InputError, match="between 0 and 1"):
        pw.fit("y ~ x", DATA, "asymmetric_laplace", quantile=80)


def _ratings():
    noise = np.random.default_rng(1).normal(size=600) * np.where(DATA.arm == "b", 2, 1)
    return DATA.assign(rating=np.digitize(DATA.x + noise, [-1, 0, 1.5]) + 1)


def test_disc_is_one_at_the_baseline_and_survives_saving(tmp_path):
    fit = pw.fit("rating ~ x; disc ~ arm", _ratings(), "ordinal", "probit", seed=1)
    summary = fit.summary().loc[["x", "disc~arm[b]"]]
    assert np.all(np.abs(summary["mean"] - [1, -np.log(2)]) < 3 * summary["sd"])
    assert not fit.draws("disc~Intercept").any()
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(pw.load(tmp_path / "fit.nc").predict(DATA), fit.predict(DATA))


def test_the_origin_of_a_predictor_of_disc_changes_no_prediction():
    tables = _ratings().assign(t=DATA.y), _ratings().assign(t=DATA.y + 2000)
    near, far = (
        pw.fit("rating ~ x; disc ~ t", data, "ordinal", seed=1).predict(data[:20])["mean"]
        for data in tables
    )
    np.testing.assert_allclose(near, far, atol=0.01)


def test_a_shape_that_the_data_do_not_bound_keeps_its_default():
    data = DATA.assign(k=np.random.default_rng(2).binomial(6, 0.5, 600))
    fit = pw.fit("k ~ 1; shape ~ arm", data, "negative_binomial", seed=1)
    assert not fit.priors["shape~arm[b]"].widened
