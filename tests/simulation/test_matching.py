import functools
import itertools

import numpy as np
import pytest
from scipy import stats

from poolwise.simulation.groups.hierarchy import Group
from poolwise.simulation.groups.matching import Degrees, log_likelihood, neighbourhood
from poolwise.simulation.groups.misfit import Misfit
from poolwise.simulation.groups.polynomials import derivatives, monomials
from poolwise.simulation.groups.recipes import Trial, choose_recipe
from poolwise.simulation.groups.row_misfit import RowMisfit
from poolwise.simulation.groups.summaries import Summaries


def test_monomials_come_in_order_of_degree_with_their_derivatives():
    x, step = np.random.default_rng(0).normal(size=(3, 5)), 1e-6
    terms = [t for n in range(5) for t in itertools.combinations_with_replacement(range(3), n)]
    np.testing.assert_allclose(monomials(x, 4), [x[list(t)].prod(axis=0) for t in terms])
    table = derivatives(3, 4)
    for a, change in enumerate(step * np.eye(3)[:, :, None]):
        slope = (monomials(x + change, 4) - monomials(x - change, 4)) / (2 * step)
        found = table.power[a, :, None] * monomials(x, 4)[table.lowered[a]]
        np.testing.assert_allclose(found, slope, atol=1e-6)


@pytest.mark.parametrize("kind", [Misfit, functools.partial(RowMisfit, degree=2)])
def test_misfit_derivatives_match_finite_differences(kind):
    rng, step = np.random.default_rng(0), 1e-4
    x = rng.normal(size=(2, 4000))
    fits = np.array([x[0] + x[0] ** 3 / 9, x[0] * x[1]]) + 0.2 * rng.normal(size=x.shape)
    summaries = np.vstack([fits, np.exp(x[1] / 2) * rng.chisquare(4, 4000)])
    misfit, point = kind(x, summaries, summaries[:, 7], slice(None)), np.array([[0.3], [-0.8]])
    above, below = (misfit.at_data(point + sign * step * np.eye(2)) for sign in (1, -1))
    laplacian = (above + below - 2 * misfit.at_data(point)).sum(axis=1) / step**2
    expected = np.column_stack([(above - below) / (2 * step), laplacian])
    np.testing.assert_allclose(
        misfit.derivatives(point, np.array([7]))[..., 0], expected, atol=1e-5
    )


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
    recipe = choose_recipe([Trial(group, z[:, :10_000], responses[:10_000])], [group], 50_000)
    summaries = Summaries(recipe.blocks, group, z, responses)
    near = neighbourhood(z, summaries.learned_from, summaries, recipe.share)
    x = rng.normal(0, 0.7, (3, 200))
    found, _ = log_likelihood(near, recipe.degrees, x)
    exact = noise(near.centre[:, None] + near.root @ x).logpdf(observed[:, None]).sum(axis=0)
    assert recipe.by_row
    assert np.std(found - exact) < 0.05 * np.std(exact)
