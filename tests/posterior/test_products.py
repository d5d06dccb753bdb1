"""The kernels between a fit's draws and each row's, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from poolwise.model.families import find_family
from poolwise.model.observations import RIGHT, Observations
from poolwise.posterior.prediction.likelihoods import weighted_log_likelihood
from poolwise.posterior.prediction.products import Product, add_to, sum_of
from support.likelihoods import pointwise


@pytest.mark.parametrize("count", [0, 1, 4, 5, 9])
def test_any_number_of_products_add_up(count):
    rng, span = np.random.default_rng(count), slice(10, 60)
    products, start = [], rng.standard_normal(50)
    expected = np.tile(start, (37, 1))
    for effects in rng.integers(0, 7, count):
        columns = rng.standard_normal((effects, 70)) * rng.integers(0, 2, (effects, 70))
        codes, table = rng.integers(0, 3, 70), rng.standard_normal((3, effects, 37))
        products.append(Product(columns, codes, table))
        expected += np.einsum("ei,ied->di", columns[:, span], table[codes[span]])
    found = sum_of(products, span, start, 37)
    assert_allclose(found, expected, atol=1e-12)
    for product in products:
        add_to(found, product, span)
    assert_allclose(found, 2 * expected - start, atol=1e-12)


@pytest.mark.parametrize("name", ["gaussian", "lognormal"])
@pytest.mark.parametrize("known", [{}, {"se": [0, 0, 1, 0]}, {"censoring": [0, 1, 0, -1]}])
def test_normal_rows_score_as_their_family_s_kernel_scores_them(name, known):
    rng, family = np.random.default_rng(1), find_family(name, None)
    rows = Observations.of([1, 2, 3, 4], stratum=[1, 0, 2, 0], weights=[1, 2.5, 0, 1], **known)
    eta, sigmas = rng.standard_normal((21, 4)), {"sigma": rng.uniform(0.1, 3, (21, 4))}
    expected = pointwise(family, eta, sigmas, rows) * rows.weights
    eta[:, 2] = np.inf  # with no weight, it counts for nothing
    assert_allclose(weighted_log_likelihood(family, eta, sigmas, rows), expected, rtol=1e-12)


@pytest.mark.parametrize("draws", [1, 256, 600])
def test_rows_with_parameters_of_their_own_score_as_in_scipy(draws):
    rng, y, weights = np.random.default_rng(1), np.array([1, 2, 3, 4]), [1, 2.5, 0, 1]
    rows = Observations.of(y, weights=weights, censoring=[0, 0, 0, RIGHT])
    eta, sigma, nu = rng.standard_normal((draws, 4)), *rng.uniform(1, 3, (2, draws, 4))
    each = stats.t(nu[:, :1], eta, sigma)
    expected = np.where(rows.censoring, each.logsf(y), each.logpdf(y)) * weights
    own = {"sigma": sigma, "nu": nu[:, :1]}
    found = weighted_log_likelihood(find_family("student_t", None), eta, own, rows)
    assert_allclose(found, expected, rtol=1e-8)
