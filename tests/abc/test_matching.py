import itertools

import numpy as np
import pytest
from scipy import stats

from poolwise.abc.groups.hierarchy import Group
from poolwise.abc.groups.matching import Degrees, log_likelihood, neighbourhood
from poolwise.abc.groups.polynomials import derivatives, differences, monomials
from poolwise.abc.groups.residuals import ResidualTerm
from poolwise.abc.groups.selection import Pilot, select_basis
from poolwise.abc.groups.sites import fit_site
from poolwise.abc.groups.summaries import Summaries


def test_monomials_come_in_order_of_degree_with_their_derivatives():
    x, step = np.random.default_rng(0).normal(size=(3, 5)), 1e-6
    terms = [t for n in range(5) for t in itertools.combinations_with_replacement(range(3), n)]
    np.testing.assert_allclose(monomials(x, 4), [x[list(t)].prod(axis=0) for t in terms])
    table = derivatives(3, 4)
    for a, change in enumerate(step * np.eye(3)[:, :, None]):
        slope = (monomials(x + change, 4) - monomials(x - change, 4)) / (2 * step)
        found = table.power[a, :, None] * monomials(x, 4)[table.lowered[a]]
        np.testing.assert_allclose(found, slope, atol=1e-6)


def test_differences_give_a_gradient_and_a_laplacian():
    x = np.random.default_rng(0).normal(size=(2, 9))
    found = differences(lambda x: np.array([np.exp(x[0] / 2) * np.sin(x[1])]), x)[0]
    sine, cosine = np.exp(x[0] / 2) * [np.sin(x[1]), np.cos(x[1])]
    np.testing.assert_allclose(found, [sine / 2, cosine, -0.75 * sine], atol=1e-5)


def counts(z, rng):
    observed = np.array([1.0, 4, 2, 0])
    return observed, rng.poisson(np.exp(0.5 + z.T / 2), (z.size, 4)).astype(float)


def spreads(z, rng):
    observed = np.array([1.0, -2, 0.3, 0.1])
    return observed, rng.normal(0, np.exp(z.T / 3), (z.size, 4))


@pytest.mark.parametrize(
    ("simulate", "kind", "degrees", "exact"),
    [
        (counts, "slopes", Degrees(4, 3), lambda z: 7 * z / 2 - 4 * np.exp(0.5 + z / 2)),
        (spreads, "misfit", Degrees(2, 0), lambda z: -4 * z / 3 - 2.55 * np.exp(-2 * z / 3)),
    ],
)
def test_score_matching_recovers_a_known_log_likelihood(simulate, kind, degrees, exact):
    rng = np.random.default_rng(1)
    z = rng.standard_normal((1, 60_000))
    observed, responses = simulate(z, rng)
    summaries = Summaries([("plain", kind)], Group("", observed, None), z, responses)
    near = neighbourhood(z, summaries.learned_from, summaries, 0.95)
    x = np.linspace(-1.5, 1.5, 9)[None]
    found, _ = log_likelihood(near, degrees, x)
    assert np.ptp(found - exact(near.centre + near.root @ x)[0]) < 0.06


def test_heavy_tails_are_learned_for_data_with_a_far_outlier():
    def noise(z):
        return stats.t(np.exp(1.2 + z[2] / 2), z[0] / 2, np.exp(z[1] / 5))

    rng = np.random.default_rng(0)
    z = rng.standard_normal((3, 50_000))
    responses = noise(z).rvs((8, 50_000), random_state=rng).T
    observed = np.array([0.3, -0.9, 1.2, 0.1, -0.4, 9.0, 0.7, -1.6])
    group = Group("", observed, None, np.ones((1, 8)))
    basis = select_basis([Pilot(group, z[:, :10_000], responses[:10_000])], [group], 50_000)
    summaries = Summaries(basis.blocks, group, z, responses)
    near = neighbourhood(z, summaries.learned_from, summaries, basis.share)
    x = rng.normal(0, 0.7, (3, 200))
    found, _ = log_likelihood(near, basis.degrees, x)
    exact = noise(near.centre[:, None] + near.root @ x).logpdf(observed[:, None]).sum(axis=0)
    assert basis.by_row
    assert np.std(found - exact) < 0.05 * np.std(exact)


def test_a_bend_too_faint_for_one_group_does_not_shift_them_all():
    rng, peaks = np.random.default_rng(0), []
    line = np.zeros((4, 2001))
    line[0] = np.linspace(-0.2, 0.2, 2001)
    for _ in range(60):
        x = rng.normal(size=(4, 1000))
        fits = x + rng.normal(size=x.shape)
        fits[0] += 0.05 * x[1] ** 2
        summaries = np.vstack([fits, rng.chisquare(6, 1000)])
        misfit = ResidualTerm(x, summaries)
        peaks.append(line[0, misfit(line, np.zeros((5, 1)))[0].argmin()])
    assert abs(np.mean(peaks)) < 0.025


def test_a_site_makes_no_bump_at_the_edge_of_where_it_is_trusted():
    def exact(x):
        rows = np.linspace(-2, 2, 10)[:, None]
        residuals = (3 * np.sin(9 * rows) - (x[0] + rows * x[1]) / 2) * np.exp(-x[2] / 5)
        return stats.t(np.exp(1 + x[3] / 2)).logpdf(residuals).sum(axis=0) - 2 * x[2]

    coefficients = fit_site(lambda x: np.outer([1, 0], exact(x)), 6, 0.6 * np.eye(4))[0]
    edge = np.random.default_rng(1).normal(size=(4, 5000))
    edge *= 4 / np.linalg.norm(edge, axis=0)
    assert np.max(coefficients @ monomials(edge, 6) - exact(edge)) < 2


@pytest.mark.parametrize("known_design", [True, False])
def test_zeros_among_large_counts_keep_what_they_say_about_a_slope(known_design):
    design = np.array([np.ones(9), np.linspace(-2, 2, 9)])
    observed = np.array([0.0, 1, 2, 0, 3, 2, 0, 7, 0])

    def mean_and_share(z):
        return np.exp(0.8 + 0.5 * design[1] + z[:2].T @ design / 5), 1 / (
            1 + np.exp(1 - z[2:].T / 2)
        )

    rng = np.random.default_rng(0)
    z = rng.standard_normal((3, 80_000))
    mean, share = mean_and_share(z)
    responses = rng.poisson(mean) * (rng.random(mean.shape) > share).astype(float)
    group = Group("", observed, None, design if known_design else None)
    basis = select_basis([Pilot(group, z[:, :30_000], responses[:30_000])], [group], 80_000)
    summaries = Summaries(basis.blocks, group, z, responses)
    near = neighbourhood(z, summaries.learned_from, summaries, basis.share)
    x = rng.normal(0, 0.7, (3, 200))
    found, _ = log_likelihood(near, basis.degrees, x)
    mean, share = mean_and_share(near.centre[:, None] + near.root @ x)
    exact = np.log(share * (observed == 0) + (1 - share) * stats.poisson(mean).pmf(observed)).sum(1)
    assert np.std(found - exact) < 0.1 * np.std(exact)
