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


def splitmix(state):
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def test_normals_are_box_and_mullers_from_splitmix_to_rounding():
    assert splitmix(0x9E3779B97F4A7C15) == 0xE220A8397B1DCDAF  # its first output from a seed of 0
    rows = np.empty((1, 20_000))
    fill_rows(np.random.default_rng(0), rows)
    seed = splitmix(int(np.float64(np.random.default_rng(0).random()).view(np.uint64)))
    bits = [splitmix((seed + i * 0x9E3779B97F4A7C15) % 2**64) >> 11 for i in range(20_000)]
    u, v = np.reshape(bits, (2, -1)) / 2**53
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
