"""Jacobi's rotations give what LAPACK does."""

import numpy as np
import pytest

from poolwise.posterior.prediction.eigen import eigh


@pytest.mark.parametrize("size", range(1, 8))
def test_values_and_axes_match_lapack(size):
    rng = np.random.default_rng(size)
    halves = rng.normal(size=(3, 50, size, size)) * 10.0 ** rng.integers(-6, 7, (3, 50, size, 1))
    matrices = halves + halves.mT
    matrices[0, 0], matrices[0, 1], matrices[0, 2] = 0, np.eye(size), 1
    values, axes = eigh(matrices)
    scale = np.abs(matrices).max(axis=(2, 3)).clip(1e-300)[..., None]
    exact = np.linalg.eigvalsh(matrices)
    np.testing.assert_allclose(np.sort(values) / scale, exact / scale, atol=1e-13)
    rebuilt = (axes * values[..., None, :]) @ axes.mT
    np.testing.assert_allclose((rebuilt - matrices) / scale[..., None], 0, atol=1e-13)
    np.testing.assert_allclose(axes.mT @ axes - np.eye(size), 0, atol=1e-13)
