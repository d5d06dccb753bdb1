import numba
import numpy as np
import pytest
from scipy import stats

from poolwise.mcmc.kernels.variates import draw_gamma, fill_normal


@numba.njit
def fill_rows(rng, rows):
    for row in rows:
        fill_normal(rng, row)


@numba.njit
def fill_gammas(rng, shape, values):
    for i in range(values.size):
        values[i] = draw_gamma(rng, shape)


def test_normals_are_box_and_mullers_to_rounding():
    rows = np.empty((1, 20_000))
    fill_rows(np.random.default_rng(0), rows)
    u, v = np.random.default_rng(0).random((2, 10_000))
    expected = np.sqrt(-2 * np.log1p(-u)) * np.exp(2j * np.pi * (v - 0.5))
    np.testing.assert_allclose(rows[0], np.r_[expected.real, expected.imag], atol=1e-13)


@pytest.mark.parametrize("size", [1, 2, 11])
def test_every_entry_is_an_independent_standard_normal(size):
    rows = np.empty((40_000, size))
    fill_rows(np.random.default_rng(size), rows)
    assert min(stats.kstest(column, "norm").pvalue for column in rows.T) > 1e-4
    assert stats.kstest((rows**2).sum(axis=1), stats.chi2(size).cdf).pvalue > 1e-4
    np.testing.assert_allclose(rows.T @ rows / len(rows), np.eye(size), atol=0.03)


@pytest.mark.parametrize("shape", [0.3, 1.0, 3.5])
def test_gammas_have_their_distribution(shape):
    values = np.empty(40_000)
    fill_gammas(np.random.default_rng(0), shape, values)
    assert stats.kstest(values, stats.gamma(shape).cdf).pvalue > 1e-4
