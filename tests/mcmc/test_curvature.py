import numpy as np
import pytest
from scipy import stats

from poolwise.mcmc.adaptation.curvature import fit_quadratic, sharpened
from poolwise.mcmc.kernels.state import Move

CENTRE, COVARIANCE = np.array([3.0, -1.0]), np.array([[0.01, -0.012], [-0.012, 0.04]])
NORMAL = stats.multivariate_normal(CENTRE, COVARIANCE)
IN_LOGS = Move(np.array([0, 1], np.uint32), np.zeros(2), np.zeros(2), np.eye(2), 7.0, 5)


def tries(count=100):
    return NORMAL.rvs(count, random_state=1), NORMAL.rvs(count, random_state=2) + 0.05


def test_exact_densities_give_back_their_normal():
    before, tried = tries()
    found = fit_quadratic(before, tried, NORMAL.logpdf(tried) - NORMAL.logpdf(before))
    np.testing.assert_allclose(found.centre, CENTRE)
    np.testing.assert_allclose(found.covariance, COVARIANCE)
    assert found.error < 1e-9


def test_a_trough_or_too_few_tries_give_nothing():
    before, tried = tries()
    rises = NORMAL.logpdf(tried) - NORMAL.logpdf(before)
    assert fit_quadratic(before, tried, -rises) is None
    assert fit_quadratic(before[:12], tried[:12], rises[:12]) is None


@pytest.mark.parametrize(("noise", "is_used"), [(0.0, True), (1.5, False)])
def test_a_step_is_fitted_in_its_own_powers_unless_the_densities_are_noisy(noise, is_used):
    before, tried = tries()
    rises = NORMAL.logpdf(tried) - tried.sum(axis=1) - NORMAL.logpdf(before) + before.sum(axis=1)
    rises += np.random.default_rng(0).normal(0, noise, rises.size)
    move = sharpened(IN_LOGS, np.column_stack([rises, np.exp(before), np.exp(tried)]))
    assert (move is not None) == is_used
    if is_used:
        np.testing.assert_allclose(move.centre, CENTRE)
