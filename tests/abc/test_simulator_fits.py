"""What a fit of a simulator gives its user, and the mistakes that are caught before it runs."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest

import poolwise as pw
from poolwise.abc.predictors.smoothing import smoothed
from support.simulators import LINE_PARAMETERS, faults, fit_line, line, line_data

ONE = {"parameters": {"theta": "normal(0, 3)"}, "simulations": 5000, "seed": 1}


def dosed(p, rows, rng):
    """Doses add up, and the rows that give them have no response."""
    return rng.normal(p["level"] + p["slope"] * np.cumsum(rows["x"]), p["sigma"])


@pytest.fixture(scope="module")
def doses():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(6).repeat(8), "time": np.tile(np.arange(8.0), 6)})
    data["x"] = (data.time % 4 == 0) * rng.uniform(1, 3, len(data))
    data["total"] = data.groupby("g").x.cumsum()
    data["y"] = rng.normal(rng.normal(size=6)[data.g] + data.total, 0.5)
    data.loc[data.x > 0, "y"] = np.nan
    return data, fit_line(dosed, data, columns=["x", "time"], simulations=60_000)


def test_rows_with_no_response_reach_the_simulator(doses):
    data, fit = doses
    priors = {"Intercept": "normal(0, 5)", "coef": "normal(0, 2)", "sd": "normal(0, 2)"}
    priors["sigma"] = "exponential(1)"
    exact = pw.fit("y ~ total + (1 | g)", data.dropna(), priors=priors, draws=3000, seed=0)
    assert not faults(fit, {"slope": exact.draws("total"), "sigma": exact.draws("sigma")})
    assert "36 used, 12 dropped" in str(fit)


def test_rows_with_no_response_stay_in_predictions_checks_and_files(doses, tmp_path):
    data, fit = doses
    fit.save(tmp_path / "fit.nc")
    loaded = pw.load(tmp_path / "fit.nc", simulator=dosed)
    assert (loaded.predict()["mean"] - data.y).std() < 0.6
    check = pw.predictive_check(loaded)
    assert check.passed
    assert check.observed.tolist() == data.y.dropna().tolist()
    assert np.isfinite(check.statistics.p_above).all()
    assert "All take 'x' from g 0" in " ".join(
        t.get_text() for t in texts(pw.plot.fitted(fit, "time"))
    )


def texts(figure):
    return figure.findobj(lambda artist: hasattr(artist, "get_text"))


def test_a_difference_of_predicted_means_is_that_of_the_line():
    fit = fit_line()
    for groups in "fitted", "new", "average":
        means = fit.predict_draws({"g": [1, 1], "x": [0, 0.2]}, groups=groups)
        exact = 0.2 * fit.draws("slope")[0, ::4]
        assert (np.diff(means).ravel() - exact).std() < 0.4 * exact.std()


def test_a_mean_that_no_polynomial_fits_is_followed():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2, 1000))
    exact = np.exp(3 * inputs.T)
    noise = (0.02 * exact) ** 2
    found = smoothed(inputs, rng.normal(exact, np.sqrt(noise)), noise)
    assert found == pytest.approx(exact, rel=0.2)
    assert np.quantile(found, 0.05) == pytest.approx(np.quantile(exact, 0.05), rel=0.05)


def test_the_fitted_line_averages_over_the_groups_designs():
    def scaled(p, rows, rng):
        return rng.normal(p["level"] + p["slope"] * rows["dose"] * rows["x"], p["sigma"])

    data = pd.DataFrame({"g": np.arange(6).repeat(4), "x": np.tile([3.0, 0, 1, 2], 6)})
    data["dose"] = np.where(data.g < 2, 4.0, 1)
    data["y"] = np.random.default_rng(0).normal(data.dose * data.x, 0.3)
    fit = fit_line(scaled, data, columns=["x", "dose"])
    level, slope = fit.draws("level").mean(), fit.draws("slope").mean()

    def drawn(x, **options):
        return pw.plot.fitted(fit, x, **options).axes[0].lines

    for at, dose, points in (None, 2, 24), ({"dose": 4.0}, 4, 8):
        centre, dots = drawn("x", at=at)[:2]
        assert centre.get_ydata() == pytest.approx(level + slope * dose * np.arange(4), abs=0.05)
        assert len(dots.get_ydata()) == points
    expected = level + slope * 1.5 * np.array([1, 4])
    assert drawn("dose")[0].get_ydata() == pytest.approx(expected, abs=0.05)


def test_the_monte_carlo_error_includes_the_simulations_noise(doses):
    found = doses[1].summary().loc["sigma"]
    assert found["mcse"] > found["sd"] * doses[1].verdict.facts["simulation_error"]["sigma"]


def test_a_parameter_whose_sign_cannot_be_learned_is_refused():
    with pytest.raises(pw.InputError, match=r"Bounded\('normal\(0, 0.5\)', low=0\)"):
        fit_line(parameters={**LINE_PARAMETERS, "sigma": "normal(0, 0.5)"})


@pytest.mark.parametrize(
    "noise",
    [
        lambda a, e: np.exp(a) * e,
        lambda a, e: e + a * np.roll(e, 3, axis=1),
        lambda a, e: e + a * (e**2 - 1),
        lambda a, e: e,
    ],
    ids=["log sd", "dependence", "skew", "no effect"],
)
def test_a_parameter_whose_sign_acts_on_the_noise_alone_is_accepted(noise):
    def simulate(p, rows, rng):
        if len(set(p["level"].ravel())) > 1:
            raise RuntimeError("the run began")
        return noise(p["slope"], rng.standard_normal((len(p["slope"]), len(rows["x"]))))

    with pytest.raises(pw.abc.SimulatorError, match="the run began"):
        fit_line(simulate)


def test_usual_mistakes_in_a_simulator_are_named():
    own = np.random.default_rng(0)
    with pytest.warns(pw.FitWarning, match="Take all randomness from rng"):
        pw.abc.smc(lambda p, rng: own.normal(p["theta"]), 1.0, **ONE)
    with pytest.raises(pw.abc.SimulatorError, match=r"whole batch at once.*theta \(16,\)"):
        pw.abc.smc(lambda p, rng: rng.normal(p["theta"], 1, 20), np.ones(20), **ONE)
    with pytest.raises(pw.abc.SimulatorError, match=r"astype\(int\)"):
        fit_line(lambda p, rows, rng: rng.binomial(rows["x"], 0.5))
    with ProcessPoolExecutor(1) as pool, pytest.raises(pw.InputError, match="simulator cannot be"):
        fit_line(lambda *given: line(*given), line_data(), executor=pool)
