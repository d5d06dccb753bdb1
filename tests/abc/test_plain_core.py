import tracemalloc

import numpy as np
import pytest
from scipy import stats

import poolwise as pw
from support.simulators import faults, on_grid

SAMPLE = np.random.default_rng(0).normal(3, 2, 30)
NORMAL = {"mean": "normal(0, 10)", "sd": "uniform(0, 10)"}
ONE = {"theta": "normal(0, 3)"}


def shifted(p, rng):
    return p["theta"] + rng.standard_normal(p["theta"].shape)


def normal_sample(p, rng):
    return rng.normal(p["mean"][:, None], p["sd"][:, None], (p["mean"].size, SAMPLE.size))


def test_a_threshold_accepts_the_share_that_integration_gives():
    fit = pw.abc.rejection(shifted, 2.0, parameters=ONE, threshold=0.1, simulations=10**5, seed=1)
    expected = 10**5 * np.diff(stats.norm(0, np.sqrt(10)).cdf([1.9, 2.1]))[0]
    assert abs(fit.verdict.facts["accepted"] - expected) < 4 * np.sqrt(expected)
    assert not faults(
        fit, {"theta": np.random.default_rng(0).normal(1.8, np.sqrt(0.9), 50_000)}, 0.1, 0.07
    )


def test_a_threshold_for_each_summary_accepts_a_box():
    fit = pw.abc.rejection(
        lambda p, rng: rng.random((p["theta"].size, 2)),
        [0.5, 0.5],
        parameters=ONE,
        threshold=[0.3, 0.05],
        simulations=50_000,
        seed=1,
    )
    assert fit.verdict.facts["acceptance"] == pytest.approx(0.06, rel=0.08)


def test_a_kept_fraction_is_the_nearest_and_streams_in_bounded_memory():
    options = {"parameters": ONE, "simulations": 4_000_000, "keep": 1e-4, "adjust": False}
    tracemalloc.start()
    with pytest.warns(pw.FitWarning, match="threshold is too wide"):
        fit = pw.abc.rejection(
            lambda p, rng: p["theta"],
            0.0,
            distance=lambda s, o: np.abs(s - o)[:, 0],
            seed=1,
            **options,
        )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.draws("theta").size == 400
    assert np.abs(fit.draws("theta")).max() == pytest.approx(3 * stats.norm.ppf(0.50005), rel=0.2)
    assert peak < 25e6  # the parameters alone take 32 MB


def test_adjustment_makes_up_for_a_wide_threshold_and_keeps_within_bounds():
    options = {"parameters": {"p": "beta(1, 1)"}, "keep": 0.3, "simulations": 20_000, "seed": 1}
    exact = {"p": np.random.default_rng(0).beta(4, 48, 50_000)}

    def run(**more):
        return pw.abc.rejection(lambda p, rng: rng.binomial(50, p["p"]), 3, **options, **more)

    adjusted = run(summaries=lambda k: np.log((k + 0.5) / (50.5 - k)))
    assert adjusted.verdict.facts["adjusted"]
    assert adjusted.draws("p").min() > 0
    assert not faults(adjusted, exact, shift=0.25, ratio=0.35)
    with pytest.warns(pw.FitWarning, match="too wide"):
        assert faults(run(adjust=False), exact, shift=0.5, ratio=0.5)


@pytest.mark.parametrize("method", [pw.abc.rejection, pw.abc.smc])
def test_adjustment_never_fills_the_gap_between_modes(method):
    def squared(p, rng):
        return np.where(p["theta"] > 0, 1, 1.3) * p["theta"] ** 2 + rng.normal(
            0, 0.3, p["theta"].shape
        )

    draws = method(squared, 4.0, parameters=ONE, simulations=10_000, seed=1).draws("theta")
    assert np.abs(draws).min() > 1.3
    assert (draws > 0).mean() == pytest.approx(0.52, abs=0.06)
    assert draws[draws > 0].std() == pytest.approx(0.075, rel=0.2)


def test_overlapping_modes_are_not_adjusted():
    def either(p, rng):
        return shifted(p, rng) + rng.choice([-2.1, 2.1], p["theta"].shape)

    fit = pw.abc.rejection(either, 0.0, parameters=ONE, keep=0.05, simulations=10**5, seed=1)
    assert not fit.verdict.facts["adjusted"]
    assert "several modes" in fit.verdict.statement


@pytest.mark.parametrize(
    "summaries", [None, lambda y: np.column_stack([y.mean(1), 1e6 * y.std(1)])]
)
def test_smc_finds_the_exact_posterior_with_learned_or_ill_scaled_summaries(summaries):
    exact = on_grid(
        lambda mean, sd: stats.norm(mean, sd).logpdf(SAMPLE[:, None]).sum(0) - mean**2 / 200,
        mean=np.linspace(0, 6, 150),
        sd=np.linspace(0.8, 4, 150),
    )
    fit = pw.abc.smc(normal_sample, SAMPLE, parameters=NORMAL, summaries=summaries, seed=1)
    assert fit.verdict.facts["effective_size"] >= 1000
    assert not faults(fit, exact)


def test_smc_takes_hierarchical_priors():
    observed = np.array([1.0, 3.5, 0.2, 2.4])
    parameters = {
        "mu": "normal(0, 3)",
        "tau": "lognormal(0, 0.5)",
        "b": pw.abc.Population("mu", "tau", 4),
    }
    exact = on_grid(
        lambda mu, tau: (
            stats.norm(mu, np.hypot(tau, 0.5)).logpdf(observed[:, None]).sum(0)
            + stats.norm(0, 3).logpdf(mu)
            + stats.lognorm(0.5).logpdf(tau)
        ),
        mu=np.linspace(-4, 7, 200),
        tau=np.linspace(0.05, 6, 200),
    )
    fit = pw.abc.smc(
        lambda p, rng: rng.normal(p["b"], 0.5), observed, parameters=parameters, seed=1
    )
    assert fit.summary().index.tolist() == ["mu", "tau", "b[1]", "b[2]", "b[3]", "b[4]"]
    assert pw.predictive_check(fit, prior=True).replicated.std() == pytest.approx(3.3, rel=0.25)
    assert not faults(fit, exact)


def test_smc_stops_at_a_threshold_or_says_that_it_could_not():
    fit = pw.abc.smc(shifted, 2.0, parameters=ONE, threshold=0.5, seed=1)
    assert fit.verdict.facts["threshold"] <= 0.5
    assert fit.verdict.facts["simulations"] < 50_000
    with pytest.warns(pw.FitWarning, match="too small to reach the threshold"):
        pw.abc.smc(shifted, 2.0, parameters=ONE, threshold=1e-4, simulations=10_000, seed=1)


@pytest.mark.parametrize("method", [pw.abc.rejection, pw.abc.smc])
def test_failures_are_counted_and_impossible_data_are_reported(method):
    def partial(p, rng):
        return np.where(p["theta"] < 0, np.nan, shifted(p, rng))

    fit = method(partial, 2.0, parameters=ONE, simulations=30_000, seed=1)
    assert fit.verdict.facts["failed"] > 300
    assert fit.draws("theta").min() > -0.2
    with pytest.warns(pw.FitWarning, match="outside what the simulator produced"):
        method(shifted, 40.0, parameters={"theta": "uniform(0, 1)"}, simulations=10_000, seed=1)


def test_a_plain_fit_predicts_checks_and_survives_saving(tmp_path):
    fit = pw.abc.smc(normal_sample, SAMPLE, parameters=NORMAL, simulations=20_000, seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = pw.load(tmp_path / "fit.nc", simulator=normal_sample)
    assert str(loaded) == str(fit)
    outcomes = loaded.predict_draws(kind="outcome")
    assert outcomes.std() == pytest.approx(fit.draws("sd").mean(), rel=0.1)
    assert str(pw.predictive_check(loaded)) == str(pw.predictive_check(fit))
    assert pw.plot.trace(fit).axes


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("smc", {"particles": 1}, "1 particles cannot describe 1 parameters"),
        ("smc", {"simulations": 100}, "Give at least"),
        ("rejection", {"keep": 1e-4}, "cannot describe"),
        ("rejection", {"threshold": 1e-9}, "the nearest was"),
        ("rejection", {"threshold": [1, 2]}, "2 thresholds for 1 summaries"),
        ("rejection", {"threshold": 1, "keep": 0.1}, "not both"),
        ("rejection", {"observed": np.nan}, "must be finite"),
        ("rejection", {"observed": np.inf}, "must be finite"),
        ("rejection", {"adjust": "none"}, "True or False"),
        ("rejection", {"observed": [1, 2]}, "must return an array of shape"),
        ("rejection", {"summaries": np.mean}, "a row for each"),
        ("rejection", {"parameters": {"b": pw.abc.Population("mu", 1, 3)}}, "earlier single"),
        ("rejection", {"parameters": {"theta": pw.abc.Bounded("beta(1, 1)", low=2)}}, "rules out"),
        ("rejection", {"parameters": {"theta": "constant(1)"}}, "known value into the simulator"),
    ],
)
def test_bad_input_is_refused(method, options, message):
    usual = {"observed": 2.0, "parameters": ONE, "simulations": 10_000, "seed": 1}
    with pytest.raises(pw.InputError, match=message):
        getattr(pw.abc, method)(shifted, **{**usual, **options})
