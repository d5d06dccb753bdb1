from types import SimpleNamespace

import numpy as np
import pytest

from poolwise.mcmc.adaptation.refitting import widen_trunks


@pytest.mark.parametrize(("constraints", "expected"), [([], [1, 2, 3, 1.5]), ([1], [1, 1, 1, 1.5])])
def test_only_free_noise_that_spreads_too_far_is_widened(constraints, expected):
    block = SimpleNamespace(widths=np.array([1, 1, 1, 1.5]), constraints=constraints)
    means, sds = np.array([5, 0, 0, 0]), np.array([1.1, 2, 9, 1])
    sums = 100 * np.array([means, means**2 + sds**2])
    widen_trunks(SimpleNamespace(trunk_noises=lambda: [(block, sums)]), 100)
    np.testing.assert_allclose(block.widths, expected)
