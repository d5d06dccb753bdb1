import numpy as np
from scipy import special

from poolwise.model.special import digamma_rest, log_gamma_rest, mills_ratio
from support.compiled import applied
from support.distributions import mp

POINTS = np.r_[np.logspace(-290, 290, 150), np.linspace(0.05, 30, 100)]


def test_the_mills_ratio_agrees_with_the_scaled_error_function():
    x = np.r_[0, POINTS, np.inf]
    expected = np.sqrt(np.pi / 2) * special.erfcx(x / np.sqrt(2))
    np.testing.assert_allclose(applied(mills_ratio, x), expected, rtol=1e-14)


@mp.workdps(350)
def test_the_rest_of_log_gamma_keeps_its_digits_at_any_size():
    expected = [float(mp.loggamma(x) - x * mp.log(x) + x) for x in map(mp.mpf, POINTS)]
    np.testing.assert_allclose(applied(log_gamma_rest, POINTS), expected, rtol=1e-15, atol=1e-14)


@mp.workdps(350)
def test_the_rest_of_digamma_keeps_its_digits_at_any_size():
    expected = [float(mp.digamma(x) - mp.log(x)) for x in map(mp.mpf, POINTS)]
    np.testing.assert_allclose(applied(digamma_rest, POINTS), expected, rtol=1e-13)
