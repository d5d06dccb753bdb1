"""Plain ABC's defaults against closed forms and quadrature, and its verdict when it fails."""

import numpy as np
import pytest
from scipy import stats

import poolwise as pw
from poolwise.abc.plain.joint_prior import JointPrior
from poolwise.abc.plain.proposal import Centring, Mixture
from support.simulators import faults, on_grid

SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in (2, 3, 4, 5))]
RATE = {"rate": "gamma(2, 0.5)"}
COUNTS = np.random.default_rng(5).poisson(3.2, 25)
SAMPLE = np.random.default_rng(0).normal(10, 2, 40)
VAGUE = {"mu": "normal(0, 1000)", "sd": "half_cauchy(0, 25)"}
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
SCHOOLS = {"mu": "normal(0, 5)", "tau": "half_cauchy(0, 5)", "b": pw.abc.Population("mu", "tau", 8)}


def counts(p, rng):
    return rng.poisson(p["rate"][:, None], (p["rate"].size, 25))


def sample(p, rng):
    return rng.normal(p["mu"][:, None], p["sd"][:, None], (p["mu"].size, SAMPLE.size))


def exact_rate(observed):
    shape, rate = 2 + np.nansum(observed), 0.5 + np.isfinite(observed).sum()
    return {"rate": np.random.default_rng(0).gamma(shape, 1 / rate, 50_000)}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("ones", [0, 3])
def test_learned_summaries_do_not_fold_back_on_small_counts(ones, seed):
    observed = 1.0 * (np.arange(25) < ones)
    fit = pw.abc.smc(counts, observed, parameters=RATE, seed=seed)
    assert not faults(fit, exact_rate(observed), shift=0.2)


@pytest.mark.parametrize("seed", SEEDS)
def test_learned_summaries_close_in_from_vague_priors(seed):
    exact = on_grid(
        lambda mu, sd: stats.norm(mu, sd).logpdf(SAMPLE[:, None]).sum(0) - np.log1p(sd**2 / 625),
        mu=np.linspace(8, 12, 150),
        sd=np.linspace(0.8, 3.5, 150),
    )
    assert not faults(pw.abc.smc(sample, SAMPLE, parameters=VAGUE, seed=seed), exact, shift=0.2)


@pytest.mark.parametrize("seed", SEEDS)
def test_learned_summaries_find_the_scatter_round_a_line(seed):
    x = np.linspace(-2, 2, 20)
    y = 3 * x + np.random.default_rng(7).normal(0, 0.5, x.size)
    exact = on_grid(
        lambda b, sd: stats.norm(np.outer(x, b), sd).logpdf(y[:, None]).sum(0) - sd / 10,
        b=np.linspace(2, 4, 150),
        sd=np.linspace(0.15, 1.5, 150),
    )
    fit = pw.abc.smc(
        lambda p, rng: rng.normal(np.outer(p["b"], x), p["sd"][:, None]),
        y,
        parameters={"b": "normal(0, 100)", "sd": "exponential(0.1)"},
        seed=seed,
    )
    assert not faults(fit, exact, shift=0.2)


@pytest.mark.parametrize("seed", SEEDS)
def test_learned_summaries_bear_values_that_pile_up_at_zero(seed):
    y = np.maximum(np.random.default_rng(16).normal(0.3, 1, SAMPLE.size), 0)[:, None]

    def log_density(mu, sd):
        each = np.where(y > 0, stats.norm(mu, sd).logpdf(y), stats.norm(mu, sd).logcdf(0))
        return each.sum(0) - mu**2 / 200 - 0.3 * sd

    exact = on_grid(log_density, mu=np.linspace(-3, 2, 150), sd=np.linspace(0.3, 4, 150))
    priors = {"mu": "normal(0, 10)", "sd": "exponential(0.3)"}
    fit = pw.abc.smc(lambda *given: sample(*given).clip(0), y, parameters=priors, seed=seed)
    assert not faults(fit, exact, shift=0.2)


@pytest.mark.parametrize("seed", SEEDS)
def test_tied_distances_favour_no_round(seed):
    fit = pw.abc.smc(
        lambda p, rng: rng.binomial(5, p["p"]),
        1,
        parameters={"p": "beta(1, 1)"},
        simulations=200_000,
        seed=seed,
    )
    found = fit.summary().loc["p"]
    assert abs(found["mean"] - 2 / 7) < min(4 * found["mcse"], 0.012)


def fit_schools(errors, seed):
    return pw.abc.smc(
        lambda p, rng: rng.normal(p["b"], errors), EFFECTS, parameters=SCHOOLS, seed=seed
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("errors", [ERRORS, ERRORS / 10], ids=["weak data", "strong data"])
def test_a_population_keeps_its_small_sds(errors, seed):
    exact = on_grid(
        lambda mu, tau: (
            stats.norm(mu, np.hypot(tau, errors[:, None])).logpdf(EFFECTS[:, None]).sum(0)
            - mu**2 / 50
            - np.log1p(tau**2 / 25)
        ),
        mu=np.linspace(-15, 25, 80),
        tau=np.arange(0.05, 50, 0.1),
    )
    variance = 1 / (exact["tau"] ** -2 + errors[0] ** -2)
    mean = variance * (exact["mu"] / exact["tau"] ** 2 + EFFECTS[0] / errors[0] ** 2)
    exact["b[1]"] = np.random.default_rng(1).normal(mean, np.sqrt(variance))
    fit = fit_schools(errors, seed)
    assert not faults(fit, exact, shift=0.25)
    small = fit.draws("tau") < 1
    assert small.mean() == pytest.approx((exact["tau"] < 1).mean(), abs=0.07)
    assert np.abs(fit.draws("b[1]") - fit.draws("b[2]"))[small].max(initial=0) < 5


def test_a_sharp_peak_keeps_its_broad_shoulder():
    def mixed(p, rng):
        centre = np.column_stack([p["a"], p["b"]])
        return rng.normal(centre, rng.choice([1, 0.1], (len(centre), 1)))

    fit = pw.abc.smc(mixed, [0, 0], parameters=dict.fromkeys("ab", "uniform(-10, 10)"), seed=1)
    inside = (stats.chi2(2).cdf(0.4**2) + stats.chi2(2).cdf(4**2)) / 2
    assert (np.hypot(fit.draws("a"), fit.draws("b")) < 0.4).mean() == pytest.approx(inside, abs=0.1)


def test_values_that_were_not_observed_are_left_out():
    observed = np.where(np.arange(25) % 2, np.nan, COUNTS)
    for summaries in None, lambda y: np.nansum(y, axis=1):
        options = {"summaries": summaries, "simulations": 30_000, "seed": 1}
        fit = pw.abc.smc(counts, observed, parameters=RATE, **options)
        assert not faults(fit, exact_rate(observed))
    check = pw.predictive_check(fit)
    assert check.passed
    assert check.observed.tolist() == COUNTS[::2].tolist()
    assert fit.predict()["mean"].notna().all()


@pytest.mark.parametrize("method", [pw.abc.rejection, pw.abc.smc])
@pytest.mark.parametrize(
    "observed", [np.r_[COUNTS[1:], 999], np.r_[COUNTS[1:], -20], np.r_[np.zeros(24), 80]]
)
def test_data_beyond_the_simulator_are_reported_whatever_the_summaries_match(method, observed):
    with pytest.warns(pw.FitWarning, match="outside what the simulator produced"):
        method(counts, observed, parameters=RATE, simulations=15_000, seed=1)


def test_a_threshold_is_reported_if_it_is_too_wide_in_any_way():
    def squared(p, rng):
        return rng.normal(p["t"] ** 2, 0.05)

    options = {"simulations": 30_000, "seed": 1}
    with pytest.warns(pw.FitWarning, match="too wide: the draws of t"):
        pw.abc.rejection(squared, 0.0, parameters={"t": "normal(0, 3)"}, keep=0.3, **options)
    with pytest.warns(pw.FitWarning, match="too wide"):
        pw.abc.rejection(sample, SAMPLE, parameters=VAGUE, **options)


def test_a_simulator_that_nearly_always_fails_is_reported():
    def failing(p, rng):
        return np.where(rng.random((p["mu"].size, 1)) < 0.99, np.nan, sample(p, rng))

    with pytest.warns(pw.FitWarning, match="effective size is .* of the 1,000 asked for"):
        pw.abc.smc(failing, SAMPLE, parameters=VAGUE, simulations=30_000, seed=1)


def test_a_mixture_has_the_density_that_scipy_gives():
    rng = np.random.default_rng(0)
    mixture = Mixture.around(rng.gamma(2, size=(300, 2)), rng.random(300), None, rng)
    points = mixture.draw(rng, 20)
    kernels = zip(mixture.shares, mixture.means, mixture.roots, strict=True)
    exact = sum(w * stats.multivariate_normal(m, r @ r.T).pdf(points.T) for w, m, r in kernels)
    assert mixture.log_density(points) == pytest.approx(np.log(2 * np.pi * exact))


def test_a_population_on_a_log_scale_has_its_density_and_a_centring_its_jacobian():
    space = JointPrior.of({"tau": "exponential(1)", "b": pw.abc.Population(1.0, "tau", 2, "log")})
    values = space.draw(np.random.default_rng(0), 50)
    free = space.free(values)
    exact = stats.lognorm(values[0], scale=np.e).logpdf(values[1:]).sum(0) - values[0]
    assert np.ptp(space.log_prior(free) - exact - free.sum(0)) < 1e-9
    centring = Centring(np.array([[0.0], [3]]), np.array([[0.0], [1]]))
    standard = centring.standard(space, free)
    assert centring.free(space, standard) == pytest.approx(free)
    slopes = centring.standard(space, free + np.array([[0], [1], [1]])) - standard
    assert centring.log_slope(space, free) == pytest.approx(np.log(slopes[1:]).sum(0))
