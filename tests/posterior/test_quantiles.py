import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from poolwise.posterior.prediction.quantiles import summarise_rows

CHANCES = np.array([0.5, 0.025, 0.975, 0.0001, 0.501])
SHAPES = {
    "normal": lambda z: z,
    "far from zero": lambda z: 1e12 + z,
    "tiny": lambda z: 1e-200 * z,
    "huge": lambda z: 1e200 * z,
    "skewed": lambda z: np.exp(20 * z),
    "tied": np.round,
    "binary": lambda z: (z > 1.9) * 1.0,
    "constant": lambda z: np.full(z.shape, 0.1),
    "sorted": np.sort,
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [1, 2, 13, 2000, 70_001])
def test_quantiles_equal_numpy(shape, size):
    values = SHAPES[shape](np.random.default_rng(size).standard_normal((5, size)))
    found = summarise_rows(values, CHANCES)
    assert_allclose(found[:, 0], values.mean(axis=1), rtol=1e-9)
    assert_allclose(found[:, 1:], np.quantile(values, CHANCES, axis=1).T, rtol=1e-9)
    whole = np.quantile(values, CHANCES, axis=1, method="inverted_cdf").T
    assert_array_equal(summarise_rows(values, CHANCES, whole=True)[:, 1:], whole)


def test_infinity_keeps_its_place_and_nan_spoils_only_its_row():
    values = np.tile(np.arange(101.0), (3, 1))
    values[0, 90:], values[1, 7] = np.inf, np.nan
    expected = [[np.inf, 50, np.inf], [np.nan] * 3, [50, 50, 97.5]]
    assert_allclose(summarise_rows(values, np.array([0.5, 0.975])), expected)


def test_any_mixture_of_ties_infinities_and_nan_is_summarised():
    rng = np.random.default_rng(1)
    pool = np.array([np.nan, np.inf, -np.inf, 0.0, 5e-324, 1e308, 1.0])
    values = np.array([rng.choice(rng.choice(pool, 3), 301) for _ in range(200)])
    found, clean = summarise_rows(values, CHANCES, whole=True), np.isfinite(values).all(axis=1)
    expected = np.quantile(values[clean], CHANCES, axis=1, method="inverted_cdf").T
    assert_array_equal(found[clean, 1:], expected)
    assert np.isnan(found[np.isnan(values).any(axis=1)]).all()
