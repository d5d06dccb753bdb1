"""The hierarchy's chains, given likelihoods that are known exactly."""

import numpy as np
import pytest
from scipy import stats

from poolwise.abc.groups.hierarchy import Correlated, Group, GroupCovariance, Hierarchy, Normals
from poolwise.abc.groups.joining import first_estimate, sample
from poolwise.abc.groups.sites import Sites
from poolwise.abc.priors import TruncatedPrior
from poolwise.model.priors import Cauchy, InvGamma, Normal, Uniform


def draw(estimates, precision, spread, steering_error=1.0):
    """Each group's likelihood is normal round its estimates; the means' prior is Cauchy(0, 5)."""
    groups, size = estimates.shape
    eye, ones = np.tile(np.eye(size), (groups, 1, 1)), np.ones(size)
    terms = (size + 1) * (size + 2) // 2
    coefficients = np.zeros((groups, terms))
    coefficients[:, 1 + size :] = -precision / 2 * np.eye(size)[np.triu_indices(size)]
    # The whitening is tiny, so that the region where the sites are trusted is huge.
    sites = Sites(
        coefficients * 1e6,
        0 * coefficients,
        0 * estimates,
        eye * precision * 1e6 * steering_error,
        centre=estimates,
        whitening=eye / 1e3,
        boundary=0 * estimates,
        effective_size=None,
        outside=None,
        abrupt=None,
        degree=2,
    )
    hierarchy = Hierarchy(
        groups=(Group("", ones, None),) * groups,
        maps=eye,
        log_prior=lambda means: Cauchy(0, 5).log_density(means).sum(axis=0),
        limits=np.outer([-np.inf, np.inf], ones),
        spread=spread,
        start=Normals(estimates, eye),
        coefficient_guess=0 * ones,
        coefficient_scale=ones,
        sd_guess=0 * ones,
    )
    rng = np.random.default_rng(0)
    return sample(hierarchy, sites, first_estimate(hierarchy, rng), 16_000, rng, lambda done: None)


@pytest.mark.parametrize("steering_error", [1.0, 0.6])
@pytest.mark.parametrize(
    ("sd", "density"),
    [
        (TruncatedPrior(Normal(0, 10), low=0), stats.halfnorm(0, 10).pdf),
        (TruncatedPrior(Uniform(0.2, 3), low=0), stats.uniform(0.2, 2.8).pdf),
        (
            TruncatedPrior(InvGamma(1, 0.1), low=0, on_variance=True),
            lambda sd: sd * stats.invgamma(1, scale=0.1).pdf(sd**2),
        ),
    ],
)
def test_five_groups_mix_through_the_funnel(sd, density, steering_error):
    estimates = np.array([[0.4], [1.5], [-0.3], [0.9], [2.0]])
    found = draw(estimates, 1.0, GroupCovariance((sd,), (), np.eye(1)), steering_error)
    sds, means = np.linspace(0.005, 30, 3000)[:, None], np.linspace(-25, 25, 500)
    weights = density(sds) * stats.cauchy(0, 5).pdf(means)
    weights = weights * stats.norm(means, np.hypot(1, sds)).pdf(estimates[:, :, None]).prod(axis=0)
    assert found.mixed
    assert found.effective_size > 3000
    spread = sd.bounds.value(found.spread[0])
    for values, grid, axis in (spread, sds[:, 0], 1), (found.coefficients[0], means, 0):
        marginal = weights.sum(axis) / weights.sum()
        chances = np.array([0.05, 0.5, 0.95])
        below = np.interp(np.quantile(values, chances), grid, np.cumsum(marginal) - marginal / 2)
        error = np.sqrt(chances * (1 - chances) / found.effective_size)
        assert np.all(np.abs(below - chances) < 4 * error)


def test_with_no_information_correlations_follow_their_lkj_prior():
    spread = GroupCovariance(
        (TruncatedPrior(Normal(0, 1), low=0),) * 3, (Correlated(range(3), 2.0),), np.eye(3)
    )
    root = spread.root(draw(np.zeros((2, 3)), 1e-4, spread).spread)
    unit = root / np.sqrt((root**2).sum(axis=1, keepdims=True))
    for a, b in (0, 1), (0, 2), (1, 2):
        assert (unit[a] * unit[b]).sum(axis=0).var() == pytest.approx(1 / 6, rel=0.08)
