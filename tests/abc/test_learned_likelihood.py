"""smc where particles fall short, against closed forms and quadrature."""

import numpy as np
import pytest
from scipy import stats

import poolwise as pw
from poolwise.abc import probing
from poolwise.abc.plain.experts import Experts
from support.simulators import faults, on_grid

PAIRS = np.random.default_rng(3).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 6)


def correlated(p, rng):
    """No line in the values or in their squares says anything about the correlation."""
    first, noise = rng.standard_normal((2, len(p["rho"]), len(PAIRS)))
    second = p["rho"][:, None] * first + np.sqrt(1 - p["rho"][:, None] ** 2) * noise
    return np.hstack([first, second])


def fit_correlation(simulator=correlated, **options):
    model = {"parameters": {"rho": "uniform(-0.9, 0.9)"}, "simulations": 12_000, "seed": 1}
    return pw.abc.smc(simulator, PAIRS.T.ravel(), **model, **options)


@pytest.fixture(scope="module")
def fit():
    return fit_correlation(draws=5000)


def test_data_that_say_more_than_their_summaries_get_a_likelihood_of_their_own(fit):
    x, y = PAIRS.T[:, :, None]
    exact = on_grid(
        lambda rho: stats.norm(rho * x, np.sqrt(1 - rho**2)).logpdf(y).sum(axis=0),
        rho=np.linspace(-0.899, 0.899, 900),
    )
    assert fit.verdict.facts["drawn_from"] == "likelihood of the data"
    assert not faults(fit, exact, shift=0.25)
    assert np.unique(fit.draws("rho")).size == fit.draws("rho").size == 5000


@pytest.mark.long
def test_a_run_that_learns_a_likelihood_resumes_to_the_same_draws(fit, tmp_path):
    done = []

    def interrupted(p, rng):
        done.append(len(p["rho"]))
        if sum(done) > 9000:
            raise KeyboardInterrupt
        return correlated(p, rng)

    with pytest.raises(KeyboardInterrupt):
        fit_correlation(interrupted, draws=5000, checkpoint=tmp_path / "run")
    resumed = fit_correlation(draws=5000, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(resumed.posterior.values, fit.posterior.values)


def test_heavy_tails_that_mislead_the_summaries_get_a_likelihood_of_their_values():
    y = np.array([-0.9, 0.4, -0.6, 6.5, -1.1, -0.8, 0.1, 3.4, -0.7, -1.3, -9.0, -0.5])
    exact = on_grid(
        lambda mu, scale: stats.cauchy(mu, scale).logpdf(y[:, None]).sum(0) - mu**2 / 50 - scale,
        mu=np.linspace(-3, 2, 200),
        scale=np.linspace(0.05, 4, 200),
    )
    fit = pw.abc.smc(
        lambda p, rng: (p["mu"] + p["scale"] * rng.standard_cauchy((y.size, p["mu"].size))).T,
        y,
        parameters={"mu": "normal(0, 5)", "scale": "exponential(1)"},
        simulations=40_000,
        seed=1,
    )
    assert fit.verdict.facts["drawn_from"] == "likelihood of the independent values"
    assert not faults(fit, exact)


def test_values_that_share_their_noise_are_not_taken_as_independent():
    y = np.random.default_rng(0).normal(2, 1, 12)
    fit = pw.abc.smc(
        lambda p, rng: rng.normal(rng.normal(p["mu"])[:, None], 1, (p["mu"].size, y.size)),
        y,
        parameters={"mu": "normal(0, 3)"},
        simulations=20_000,
        seed=1,
    )
    noise = 1 + 1 / y.size
    variance = 1 / (1 / 9 + 1 / noise)
    exact = np.random.default_rng(0).normal(variance * y.mean() / noise, variance**0.5, 50_000)
    assert not faults(fit, {"mu": exact})


def test_two_thin_arcs_keep_their_width_and_their_shares():
    def ring(p, rng):
        return rng.normal(np.column_stack([np.hypot(p["a"], p["b"]), p["a"]]), [0.02, 0.3])

    priors = dict.fromkeys("ab", "uniform(-2, 2)")
    fit = pw.abc.smc(ring, [1, 0], parameters=priors, simulations=10_000, draws=4000, seed=1)
    assert np.hypot(fit.draws("a"), fit.draws("b")).std() == pytest.approx(0.02, rel=0.15)
    assert (fit.draws("b") > 0).mean() == pytest.approx(0.5, abs=0.06)


def test_particles_give_as_many_distinct_draws_as_are_asked_for():
    options = {"parameters": {"m": "normal(0, 3)"}, "threshold": 0.2, "draws": 7000, "seed": 1}
    fit = pw.abc.smc(lambda p, rng: rng.normal(p["m"]), 2.0, **options)
    assert np.unique(fit.draws("m")).size == 7000
    assert not faults(fit, {"m": np.random.default_rng(0).normal(1.8, 0.9**0.5, 50_000)})


def test_with_no_budget_smc_goes_on_until_it_reaches_its_threshold():
    options = {"parameters": {"m": "normal(0, 3)"}, "threshold": 0.01, "seed": 1}
    fit = pw.abc.smc(lambda p, rng: rng.normal(p["m"]), 2.0, **options)
    assert fit.converged
    assert 100_000 < fit.verdict.facts["simulations"] <= 800_000


@pytest.mark.parametrize("count", [1, 3])
def test_the_experts_have_a_density_and_its_gradient(count):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 2, 50))
    experts = Experts(x, y, count, rng)
    experts.weights = experts.weights + rng.normal(0, 0.02, experts.weights.size)
    weights, step = experts.weights, 1e-6 * rng.normal(size=experts.weights.size)
    slope, grid = experts.gradient(x, y) @ step, np.mgrid[-15:15:0.1, -15:15:0.1].reshape(2, -1)
    logs = experts.log_density(np.ones_like(grid), grid)
    assert np.exp(logs).sum() * 0.1**2 == pytest.approx(2 * np.pi, rel=1e-3)
    twice = np.vstack([y, y[::-1]])
    for own in experts.log_density, experts.gradient:
        assert own(x, twice) == pytest.approx(own(x, y) + own(x, y[::-1]), abs=1e-6)
    ends = []
    for experts.weights in weights - step, weights + step:
        ends.append(experts.log_density(x, y).sum())
    assert slope == pytest.approx((ends[1] - ends[0]) / 2, rel=1e-4)


@pytest.mark.parametrize("method", [pw.abc.rejection, pw.abc.smc])
def test_sorted_data_give_the_posterior_of_the_same_values_in_any_order(method):
    y = np.sort(np.random.default_rng(0).normal(0, 2, 40))
    exact = on_grid(
        lambda sd: stats.norm(0, sd).logpdf(y[:, None]).sum(0) - sd / 2, sd=np.linspace(1, 4, 900)
    )
    fit = method(
        lambda p, rng: rng.normal(0, p["sd"][:, None], (p["sd"].size, 40)),
        y,
        parameters={"sd": "exponential(0.5)"},
        simulations=40_000,
        seed=1,
    )
    assert fit.converged
    assert not faults(fit, exact, shift=0.2)
    assert fit.data["observed"].tolist() == y.tolist()


def test_order_matters_to_trends_walks_and_unequal_noise():
    noise, slopes = np.split(np.random.default_rng(0).normal(size=(400, 11)), [10], axis=1)
    places = np.linspace(-1, 1, 10)
    assert probing.exchangeable(noise * np.exp(slopes) + slopes)
    for outputs in noise + slopes * places, noise.cumsum(axis=1), noise * np.exp(places):
        assert not probing.exchangeable(outputs)


@pytest.mark.parametrize("method", [pw.abc.rejection, pw.abc.smc])
def test_a_discrete_prior_gives_whole_numbers_with_their_exact_chances(method, tmp_path):
    def caught(p, rng):
        assert np.all(p["n"] == np.round(p["n"]))
        return rng.binomial(p["n"].astype(int), 0.6)

    prior = {"n": pw.abc.Bounded("poisson(5)", high=7)}
    fit = method(caught, 3, parameters=prior, simulations=30_000, seed=1)
    sizes = np.arange(8)
    exact = stats.poisson(5).pmf(sizes) * stats.binom(sizes, 0.6).pmf(3)
    found = (fit.draws("n").ravel() == sizes[:, None]).mean(axis=1)
    assert found == pytest.approx(exact / exact.sum(), abs=0.045)
    assert found.sum() == pytest.approx(1)
    fit.save(tmp_path / "fit.nc")
    check = pw.predictive_check(pw.load(tmp_path / "fit.nc", simulator=caught), prior=True)
    assert check.replicated.max() <= 7


@pytest.mark.parametrize("prior", ["bernoulli(2)", "discrete_uniform(3, 1)", "binomial(2.5, 0.5)"])
def test_an_impossible_discrete_prior_is_refused(prior):
    with pytest.raises(pw.InputError, match="is no distribution"):
        pw.abc.smc(correlated, 1.0, parameters={"rho": prior})
