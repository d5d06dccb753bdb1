"""The expected values are those of coda 0.19-4 on the same draws, with autoburnin = FALSE."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from poolwise.diagnostics import coda
from support.chains import autoregressive


@pytest.fixture
def values():
    values = autoregressive(3, 400, [-0.5, 0, 0.8, 0.98])
    values[..., 1] = np.exp(values[..., 1] + values[..., 2] / 2)
    return values


def test_time_series_errors_equal_coda(values):
    expected = [0.018788853328, 0.1786111124, 0.14310427874, 1.4848248559]
    assert_allclose(coda.time_series_error(values), expected, rtol=1e-8)


def test_gelman_rubin_factors_equal_coda(values):
    factor, upper = coda.gelman_rubin(values)
    assert_allclose(factor, [1.001073049, 1.020352271, 1.005210738, 1.072369086], rtol=1e-8)
    assert_allclose(upper, [1.002521581, 1.024945070, 1.012148996, 1.102081375], rtol=1e-8)
    assert_allclose(coda.multivariate_factor(values), 1.007502664, rtol=1e-8)


@pytest.mark.parametrize("most_lag", [50, 5000])
def test_autocorrelations_equal_coda(values, most_lag):
    expected = [
        [-0.48898476411, 0.0497077132281, 0.77900629575, 0.9701341313],
        [0.01768577897, 0.0144707420481, -0.02276603501, 0.2265046132],
    ]
    assert_allclose(coda.autocorrelations(values, most_lag).mean(axis=0)[[1, 50]], expected, 1e-8)


def test_highest_density_intervals_equal_coda(values):
    lower, upper = coda.highest_density_interval(values)
    assert_allclose(lower, [-2.437162082, 0.02938778733, -2.664226504, -6.98298584], rtol=1e-8)
    assert_allclose(upper, [2.048699458, 8.81772389508, 3.385377963, 13.82585306], rtol=1e-8)


def test_one_chain_has_no_factors(values):
    assert np.isnan(coda.gelman_rubin(values[:1])).all()
    assert np.isnan(coda.multivariate_factor(values[:1]))


def test_a_stuck_chain_has_no_standard_error(values):
    values[0, :, 0] = 0.1
    assert np.isnan(coda.time_series_error(values)).tolist() == [True, False, False, False]
