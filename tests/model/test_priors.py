import pickle

import numpy as np
import pytest
from scipy import stats

from poolwise import InputError, priors
from poolwise.model.discrete_priors import Discrete
from poolwise.model.priors import LKJ, Flat, Normal, Prior, as_prior

IN_SCIPY = {
    "normal(-1, 2.5)": stats.norm(-1, 2.5),
    "student_t(3, 1, 0.5)": stats.t(3, 1, 0.5),
    "cauchy(0.1, 2)": stats.cauchy(0.1, 2),
    "laplace(1, 0.3)": stats.laplace(1, 0.3),
    "half_normal(0.1, 2)": stats.halfnorm(0.1, 2),
    "exponential(4)": stats.expon(scale=0.25),
    "gamma(2, 0.1)": stats.gamma(2, scale=10),
    "inv_gamma(1.5, 3)": stats.invgamma(1.5, scale=3),
    "lognormal(2, 3)": stats.lognorm(3, scale=np.exp(2)),
    "uniform(-1, 4)": stats.uniform(-1, 5),
    "beta(0.5, 3)": stats.beta(0.5, 3),
}
TEXTS = [*IN_SCIPY, "flat()", "constant(-2)", "lkj(2)", "normal(1e-07, 0.30000000000000004)"]
TEXTS += ["dirichlet(2)", "horseshoe()", "horseshoe(0.1, 2)", "horseshoe(slab_scale=3)"]


def test_every_kind_of_continuous_prior_is_covered():
    assert {type(as_prior(text)) for text in TEXTS} == set(Prior.__subclasses__()) - {Discrete}


@pytest.mark.parametrize("text", IN_SCIPY)
def test_log_density_is_scipys_up_to_a_constant(text):
    x = np.array([0.4, -1e6, -2, -0.5, 1e-9, 0.999, 3, 50, 1e9])
    found, expected = as_prior(text).log_density(x), IN_SCIPY[text].logpdf(x)
    if text.startswith("laplace"):  # SciPy takes the log of a density that has underflowed
        expected = -np.abs(x - 1) / 0.3
    np.testing.assert_allclose(found - found[0], expected - expected[0], rtol=1e-12)


@pytest.mark.parametrize("text", [*IN_SCIPY, "flat()"])
def test_no_prior_gives_weight_to_infinity_or_nan(text):
    assert np.all(as_prior(text).log_density(np.array([-np.inf, np.inf, np.nan])) == -np.inf)


@pytest.mark.parametrize("text", [*IN_SCIPY, "flat()"])
def test_a_huge_value_has_a_density_and_not_nan(text):
    assert not np.isnan(as_prior(text).log_density(np.array([-1e308, 1e200, 1e308]))).any()


def test_heavy_tails_keep_their_slope_past_where_a_square_overflows():
    far, farther = as_prior("cauchy(0, 1)").log_density(np.array([1e100, 1e200]))
    assert far - farther == pytest.approx(200 * np.log(10))


@pytest.mark.parametrize("text", TEXTS)
def test_text_and_pickles_round_trip(text):
    prior = as_prior(text)
    assert str(prior) == text
    assert pickle.loads(pickle.dumps(prior)) == prior


@pytest.mark.parametrize(
    "text", [" Normal ( 0 , 2.5 ) ", "normal(0, sd=2.5)", "normal(sd=25e-1, mean=0)"]
)
def test_case_spaces_and_named_arguments_are_read(text):
    assert as_prior(text) == priors.Normal(0, 2.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("normal", "written like"),
        (2.5, "written like"),
        ("normal(0, sqrt(2))", "written like"),
        ("nromal(0, 1)", "Did you mean 'normal'"),
        ("normal(0)", r"write normal\(mean, sd\)"),
        ("normal(0, 2,5)", r"write normal\(mean, sd\)"),
        ("normal(0, one)", "with numbers"),
        ("normal(0, scale=1)", r"write normal\(mean, sd\)"),
        ("normal(0, sd=1, sd=2)", r"write normal\(mean, sd\)"),
        ("student_t(scale=2, 3, 0)", r"write student_t\(df"),
        ("normal(0, 0)", "sd of normal.. must be a positive"),
        ("normal(nan, 1)", "must be a finite"),
        ("gamma(1, inf)", "must be a positive, finite"),
        ("uniform(1, 1)", "low must be less than high"),
        ("lkj(-1)", "must be a positive"),
    ],
)
def test_a_bad_prior_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        as_prior(text)


@pytest.mark.parametrize("text", IN_SCIPY)
@pytest.mark.parametrize(("low", "high"), [(-np.inf, np.inf), (0, np.inf), (0.6, 0.9)])
def test_draws_follow_the_truncated_distribution(text, low, high):
    draws, cdf = as_prior(text).draw(np.random.default_rng(0), 1000, low, high), IN_SCIPY[text].cdf
    shares = (cdf(draws) - cdf(low)) / (cdf(high) - cdf(low))
    assert stats.kstest(shares, "uniform").pvalue > 1e-3


def test_draws_come_from_a_far_tail():
    draws = Normal(-20, 1).draw(np.random.default_rng(0), 1000, low=0)
    assert stats.kstest(draws, stats.truncnorm(20, np.inf, -20).cdf).pvalue > 1e-3


@pytest.mark.parametrize("prior", [Flat(), LKJ(1), Normal(-50, 1), priors.Uniform(-2, -1)])
def test_draws_that_cannot_be_made_are_refused(prior):
    with pytest.raises(InputError):
        prior.draw(np.random.default_rng(0), 5, low=0)


@pytest.mark.parametrize(("eta", "dimension"), [(1, 2), (0.5, 3), (2, 4)])
def test_every_lkj_correlation_has_the_known_beta_marginal(eta, dimension):
    factors = LKJ(eta).draw_factors(np.random.default_rng(0), 3000, dimension)
    matrices = factors @ factors.transpose(0, 2, 1)
    np.testing.assert_allclose(np.diagonal(matrices, axis1=1, axis2=2), 1)
    shape = eta - 1 + dimension / 2
    for row, column in zip(*np.triu_indices(dimension, 1), strict=True):
        marginal = stats.beta(shape, shape, loc=-1, scale=2)
        assert stats.kstest(matrices[:, row, column], marginal.cdf).pvalue > 1e-3
