"""Posteriors that are known without sampling."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import poolwise as pw
from poolwise.diagnostics.convergence import diagnose
from poolwise.mcmc import sampler
from poolwise.mcmc.adaptation import warmup
from poolwise.mcmc.adaptation.warmup import warm_up
from poolwise.mcmc.planning import layout
from poolwise.mcmc.planning.blocks import Planner
from poolwise.mcmc.planning.layout import Layout
from poolwise.mcmc.running import collection
from poolwise.mcmc.running.chains import Chains
from support.hard_cases import crossing, effects
from support.layouts import layout_of
from support.posteriors import LIMIT, disagreements, summarised

DRAWS = 4000


def on_grid(values, log_density):
    weights = np.exp(log_density - log_density.max())
    return summarised(values.ravel(), weights.ravel())


def test_an_intercept_alone_matches_quadrature():
    fit = pw.fit(
        "y ~ 1",
        {"y": np.arange(1000) < 280},
        family="bernoulli",
        priors={"Intercept": "laplace(0, 0.1)"},
        draws=DRAWS,
        seed=1,
    )
    grid = np.linspace(-2, 0, 4001)
    density = stats.binom.logpmf(280, 1000, expit(grid)) - np.abs(grid) / 0.1
    assert disagreements(fit.draws("Intercept"), on_grid(grid, density)) == []


def test_crossed_factors_match_the_dense_marginal_likelihood():
    rng = np.random.default_rng(1)
    data = crossing(a=30, b=25).sample(frac=0.5, random_state=1)
    data["y"] = rng.normal(effects(rng, data.a, 0.7) + effects(rng, data.b, 0.2))
    fit = pw.fit(
        "y | se(1) ~ 0 + (1 | a) + (1 | b)",
        data,
        priors={"sd": "exponential(1)"},
        draws=DRAWS,
        seed=1,
    )
    z = np.hstack([pd.get_dummies(data.a), pd.get_dummies(data.b)]).astype(float)
    first, second = np.meshgrid(np.linspace(0.3, 1.5, 70), np.linspace(0.003, 0.6, 100))
    sds = np.repeat(np.stack([first, second], axis=-1), [30, 25], axis=-1)
    inner = np.eye(55) + sds[..., :, None] * (z.T @ z) * sds[..., None, :]
    pulled = sds * (z.T @ data.y.to_numpy())
    fitted = (pulled * np.linalg.solve(inner, pulled[..., None])[..., 0]).sum(axis=-1)
    density = 0.5 * (fitted - np.linalg.slogdet(inner)[1]) - first - second
    assert disagreements(fit.draws("sd(Intercept|a)"), on_grid(first, density)) == []
    assert disagreements(fit.draws("sd(Intercept|b)"), on_grid(second, density)) == []


def test_data_that_say_nothing_give_back_the_priors_as_stated():
    rng = np.random.default_rng(2)
    data = crossing(g=5, repeat=4).assign(x=rng.normal(2, 1, 20), z=rng.normal(-1, 2, 20), y=0.0)
    priors = {
        "Intercept": "student_t(4, 1, 2)",
        "x": "laplace(-1, 0.5)",
        "sd(Intercept|g)": "lognormal(0, 0.5)",
        "sd(x|g)^2": "gamma(3, 2)",
        "sd(z|g)": "uniform(0.5, 1.5)",
        "cor": "lkj(2)",
    }
    fit = pw.fit("y | se(1e6) ~ x + (x + z | g)", data, priors=priors, draws=DRAWS, seed=1)
    expected = {
        "Intercept": stats.t(4, 1, 2).ppf,
        "x": stats.laplace(-1, 0.5).ppf,
        "sd(Intercept|g)": stats.lognorm(0.5).ppf,
        "sd(x|g)": lambda p: np.sqrt(stats.gamma(3, scale=0.5).ppf(p)),
        "sd(z|g)": stats.uniform(0.5, 1).ppf,
        "cor(Intercept,x|g)": stats.beta(2.5, 2.5, -1, 2).ppf,
        "cor(x,z|g)": stats.beta(2.5, 2.5, -1, 2).ppf,
    }
    shares = (np.arange(100_000) + 0.5) / 100_000
    for name, quantile in expected.items():
        assert disagreements(fit.draws(name), summarised(quantile(shares))) == [], name


def test_the_harness_fails_a_posterior_that_is_slightly_off():
    rng = np.random.default_rng(3)
    expected = summarised(rng.normal(size=10**6))
    assert disagreements(rng.normal(size=(4, DRAWS)), expected) == []
    assert disagreements(rng.normal(0.06, 1, (4, DRAWS)), expected)
    assert disagreements(rng.normal(0, 1.06, (4, DRAWS)), expected)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_weight_of_three_is_a_row_three_times(family):
    rng = np.random.default_rng(4)
    data = crossing(g=8, x=4)
    data = data.assign(
        y=rng.poisson(np.exp(1 + effects(rng, data.g, 0.5))), w=rng.integers(1, 4, 32)
    )
    options = {"family": family, "draws": DRAWS}
    weighted = pw.fit("y | weights(w) ~ x + (1 | g)", data, seed=1, **options)
    repeated = pw.fit("y ~ x + (1 | g)", data.loc[data.index.repeat(data.w)], seed=2, **options)
    assert_same_posterior(weighted, repeated)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_seed_fixes_the_draws_whatever_the_threads(family):
    rng = np.random.default_rng(5)
    data = crossing(a=30, b=25).assign(y=rng.poisson(2, 750))
    first = pw.fit("y ~ (1 | a) + (1 | b)", data, family=family, threads=1, seed=8)
    for threads in (2, 4):
        again = pw.fit(
            "y ~ (1 | a) + (1 | b)", data, family=family, threads=threads, seed=first.seed
        )
        np.testing.assert_array_equal(again.posterior.values, first.posterior.values)
        np.testing.assert_array_equal(again.draws("Intercept|b[3]"), first.draws("Intercept|b[3]"))


def test_past_the_memory_budget_group_effects_are_thinned_and_their_means_are_not(monkeypatch):
    data = pw.datasets.load("weight_gain").assign(
        heavy=lambda d: (d.gain > 7).where(d.gain.notna())
    )
    arguments = {"formula": "heavy ~ week + (week | woman)", "family": "bernoulli", "seed": 1}
    whole = pw.fit(data=data, **arguments)
    monkeypatch.setattr(collection, "EFFECT_BYTES", 500_000)
    thinned = pw.fit(data=data, **arguments)
    draws, stride = whole.draws("week|woman[5]"), thinned.posterior.stride
    assert stride > 1
    assert thinned.posterior.groups[0].values.nbytes <= 500_000
    np.testing.assert_array_equal(thinned.draws("week|woman[5]"), draws[:, ::stride])
    term = thinned.posterior.groups[0]
    assert (term.mean[1, 4], term.sd[1, 4]) == pytest.approx((draws.mean(), draws.std(ddof=1)))


def always(monkeypatch, **options):
    """Sample with these options, whatever warm-up would choose."""

    def overruled(chains, peak):
        schedule = warm_up(chains, peak)
        return replace(schedule, options=schedule.options._replace(**options))

    monkeypatch.setattr(sampler, "warm_up", overruled)


def assert_same_posterior(fit, other):
    for name, row in other.summary().iterrows():
        expected = summarised(other.draws(name).ravel()) | {"ess": min(row.ess_bulk, row.ess_tail)}
        assert disagreements(fit.draws(name), expected) == [], name


@pytest.mark.parametrize(
    ("family", "remedy", "setting"),
    [("gaussian", "overshoot", 0.6), ("poisson", "rescales", True), ("ordinal", "rescales", True)],
)
def test_a_remedy_leaves_the_posterior_as_it_is(monkeypatch, family, remedy, setting):
    rng = np.random.default_rng(6)
    data = crossing(a=30, b=25).sample(frac=0.6 if family == "gaussian" else 0.1, random_state=0)
    data = data.assign(x=rng.normal(size=len(data)), y=rng.poisson(1.5, len(data)).clip(0, 3))
    arguments = {"family": family, "priors": {"x": "cauchy(0, 0.1)"}, "draws": DRAWS}
    always(monkeypatch, **{remedy: 0})
    plain = pw.fit("y ~ x + (1 | a) + (1 | b)", data, seed=1, **arguments)
    always(monkeypatch, **{remedy: setting})
    assert_same_posterior(pw.fit("y ~ x + (1 | a) + (1 | b)", data, seed=2, **arguments), plain)


@pytest.mark.filterwarnings("ignore::poolwise.FitWarning")
def test_a_total_covariance_in_one_of_two_blocks_is_only_a_change_of_coordinates(monkeypatch):
    rng = np.random.default_rng(7)
    data = crossing(patient=200, week=3).assign(rater=rng.integers(100, size=600))
    data["y"] = rng.normal(size=(200, 3)).cumsum(axis=1).ravel() + effects(rng, data.rater, 0.5)
    formula = "y ~ C(week) + (0 + C(week) | patient) + (1 | rater)"
    monkeypatch.setattr(Chains, "replan", lambda self, fill: False)
    assert len(Planner(layout_of(formula, data)).plan()) == 2
    total = pw.fit(formula, data, draws=1500, seed=1)
    monkeypatch.setattr(Layout, "totals", {})
    assert_same_posterior(total, pw.fit(formula, data, draws=1500, seed=2))


def test_fits_on_several_threads_at_once_do_not_disturb_each_other():
    data = pw.datasets.load("weight_gain")

    def draws(seed):
        return pw.fit("gain ~ week + (week | woman)", data, seed=seed).posterior.values

    with ThreadPoolExecutor(3) as pool:
        for seed, found in enumerate(pool.map(draws, range(6))):
            np.testing.assert_array_equal(found, draws(seed))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("shape", [0.1, 0.03])
def test_an_sd_reaches_as_near_zero_as_its_prior_asks(family, shape):
    data = crossing(g=10, repeat=8).assign(y=np.random.default_rng(3).poisson(4, 80))
    priors = {"sd": f"gamma({shape}, 1)"}
    fit = pw.fit("y ~ 1 + (1 | g)", data, family, priors=priors, draws=5 * DRAWS, seed=1)
    # Where the data cannot tell an sd from zero, its power `shape` is uniform, as in the prior.
    shares = (fit.draws("sd(Intercept|g)") / 1e-3) ** shape
    cuts = np.array([0.05, 0.25, 0.5])
    surplus = (shares[..., None] < cuts) - cuts * (shares[..., None] < 1)
    assert np.mean(shares < 1) > 0.4
    assert np.all(np.abs(surplus.mean(axis=(0, 1))) < LIMIT * diagnose(surplus).mcse)


def test_tiny_binary_groups_under_a_wide_sd_match_quadrature(monkeypatch):
    monkeypatch.setattr(warmup, "_FOLLOW_ABOVE", -1)
    ones = np.repeat(np.arange(4), [28, 5, 4, 13])  # in each group of three
    data = {"y": (np.arange(3) < ones[:, None]).ravel(), "g": np.arange(ones.size).repeat(3)}
    priors = {"Intercept": "normal(0, 2)", "sd": "exponential(0.3)"}
    fit = pw.fit("y ~ 1 + (1 | g)", data, "bernoulli", priors=priors, draws=DRAWS, seed=1)
    intercept, sd = np.meshgrid(np.linspace(-7, 3, 150), np.linspace(1, 20, 200))
    noise = stats.norm.ppf((np.arange(300) + 0.5) / 300)
    chances = expit(intercept[..., None] + sd[..., None] * noise)
    density = -(intercept**2) / 8 - 0.3 * sd
    for count, groups in enumerate(np.bincount(ones)):
        density += groups * np.log((chances**count * (1 - chances) ** (3 - count)).mean(axis=-1))
    assert disagreements(fit.draws("Intercept"), on_grid(intercept, density)) == []
    assert disagreements(fit.draws("sd(Intercept|g)"), on_grid(sd, density)) == []


@pytest.mark.parametrize("tail", ["", "; set_rescor(FALSE)"])
def test_several_normal_responses_with_gaps_need_not_read_the_rows(monkeypatch, tail):
    rng = np.random.default_rng(2)
    g, x = np.arange(60) // 4, rng.normal(size=60)
    y = rng.multivariate_normal(np.zeros(3), [[1, -0.6, 0.3], [-0.6, 1, 0], [0.3, 0, 1]], 60)
    y = (y + x[:, None] + rng.normal(size=(15, 1))[g]) * [1, 1e4, 1e-3]
    y[rng.random(y.shape) < 0.15] = np.nan
    data = pd.DataFrame(y, columns=list("abc")).assign(g=g, x=x)
    formula = "a ~ x + (1 | p | g); b ~ x + (1 | p | g); c ~ 1 + (1 | g)" + tail
    assert layout_of(formula, data).surrogate_is_exact
    fit = pw.fit(formula, data, seed=1)
    monkeypatch.setattr(layout, "find_joint", lambda model: None)
    assert_same_posterior(fit, pw.fit(formula, data, seed=2))


def test_a_widened_trunk_matches_quadrature(monkeypatch):
    def widen(chains, draws):
        ((block, _),) = chains.trunk_noises()
        block.widths[:] = [1.6, 0.7]

    monkeypatch.setattr(warmup, "widen_trunks", widen)
    y, priors = np.array([0.3, -1.2, 2.5, 0.8, 1.1]), ["Intercept", "sigma~Intercept"]
    priors = dict.fromkeys(priors, "normal(0, 2)")
    fit = pw.fit("y ~ 1; sigma ~ 1", {"y": y}, priors=priors, draws=DRAWS, seed=1)
    mean, log_sd = np.meshgrid(np.linspace(-6, 7, 600), np.linspace(-2, 4, 500))
    density = stats.norm.logpdf(y[:, None, None], mean, np.exp(log_sd)).sum(axis=0)
    density -= (mean**2 + log_sd**2) / 8
    assert disagreements(fit.draws("Intercept"), on_grid(mean, density)) == []
    assert disagreements(fit.draws("sigma~Intercept"), on_grid(log_sd, density)) == []


def test_many_thresholds_match_the_dirichlet_of_their_shares():
    counts = np.random.default_rng(1).integers(5, 40, 22)
    data = {"y": np.arange(counts.size).repeat(counts)}
    fit = pw.fit("y ~ 1", data, "ordinal", priors={"threshold": "normal(0, 5)"}, seed=1)
    below = np.random.default_rng(2).dirichlet(counts + 1, 200_000).cumsum(axis=1)[:, :-1]
    cuts = stats.logistic.ppf(below)
    density = (stats.norm.logpdf(cuts, 0, 5) - stats.logistic.logpdf(cuts)).sum(axis=1)
    for k in (0, 7, 8, 15, 20):
        assert disagreements(fit.draws(f"threshold[{k + 1}]"), on_grid(cuts[:, k], density)) == []
