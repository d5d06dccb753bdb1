import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from poolwise.diagnostics.convergence import mean_sizes
from poolwise.diagnostics.psis import leave_one_out


def log_likelihoods(draws):
    rng = np.random.default_rng(draws)
    normal = rng.standard_normal((6, draws))
    scales = np.array([1e-4, 0.05, 0.3, 1, 2, 4])[:, None]
    tied = np.round(normal[:2], 2)
    return np.vstack([-0.5 * (1 + scales * normal) ** 2, scales * normal - 900, tied, -tied])


@pytest.mark.parametrize(
    ("draws", "efficiency"), [(25, 1), (203, 1), (1600, 1.2), (1600, 0.1), (4000, 0.4)]
)
def test_scores_equal_those_of_arviz(draws, efficiency):
    values = log_likelihoods(draws)
    found = leave_one_out(values, efficiency)
    elpd, k, p_loo = np.transpose([array_stats._loo(row, efficiency) for row in values])
    np.testing.assert_allclose(found.pareto_k, k, atol=1e-7)
    np.testing.assert_allclose(found.elpd, elpd, atol=1e-8)
    np.testing.assert_allclose(found.within - found.elpd, p_loo, atol=1e-8)


def test_a_row_that_no_draw_changes_keeps_its_likelihood():
    found = leave_one_out(np.full((1, 400), -2.5))
    assert found.elpd == pytest.approx(-2.5)
    assert found.within == pytest.approx(-2.5)
    assert np.isnan(found.pareto_k).all()


def test_weights_that_no_tail_fits_are_left_raw_and_flagged():
    rng = np.random.default_rng(1)
    values = np.vstack([-1e5 * rng.random(400), np.r_[np.zeros(398), -1, -2], rng.random(400)])
    values[2, 7] = -np.inf
    found = leave_one_out(values)
    np.testing.assert_allclose(found.elpd, np.log(400) - logsumexp(-values, axis=1))
    np.testing.assert_allclose(found.within, logsumexp(values, axis=1) - np.log(400))
    assert np.isposinf(found.pareto_k).all()


def test_effective_sizes_for_the_mean_equal_those_of_arviz():
    values = np.random.default_rng(2).standard_normal((3, 201, 4))
    values[:, 1:] += 0.7 * values[:, :-1]
    expected = array_stats.ess(values, chain_axis=0, draw_axis=1, method="mean")
    np.testing.assert_allclose(mean_sizes(values), expected)


@pytest.mark.parametrize("size", [1e-300, 1e-16, 1e-12, 1e-8, 1e-4])
def test_rows_predicted_with_near_certainty_are_scored(size):
    normal = np.random.default_rng(3).standard_normal((40, 1600))
    tails = np.exp(np.linspace(0.01, 30, 40)[:, None] * (normal - normal.max(axis=1)[:, None]))
    values = -size * np.vstack([tails, 1 - tails, normal > -2, normal > 2])
    found = leave_one_out(values)
    np.testing.assert_allclose(found.elpd, values.mean(axis=1), atol=size + 1e-13)
    np.testing.assert_allclose(found.heaviest, 1 / 1600, rtol=2e-4)


def test_values_that_are_not_finite_spoil_only_their_row():
    values = np.random.default_rng(4).normal(0, 0.1, (6, 400))
    values[0, 3], values[1], values[2], values[3, :390] = np.nan, -np.inf, np.inf, np.inf
    values[4] *= 1e308
    found = leave_one_out(values)
    assert np.isposinf(found.pareto_k[:5]).all()
    assert found.elpd[5] == leave_one_out(values[5:]).elpd[0]


def test_another_density_is_averaged_with_the_smoothed_weights():
    values = log_likelihoods(1600)[:4]
    smoothed = np.array([array_stats.psislw(row, r_eff=1.0)[0] for row in 1.7 * values])
    found = leave_one_out(1.7 * values, scored=values)
    np.testing.assert_allclose(found.elpd, logsumexp(smoothed + values, axis=1), atol=1e-8)
    np.testing.assert_allclose(found.within, logsumexp(values, axis=1) - np.log(1600))
