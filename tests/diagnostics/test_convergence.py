from dataclasses import astuple

import numpy as np
import pytest
from arviz_stats.base import array_stats

from poolwise.diagnostics.convergence import diagnose, mean_sizes
from support.chains import autoregressive


def assert_equals_arviz(values):
    found, axes = diagnose(values), {"chain_axis": 0, "draw_axis": 1}
    tail = array_stats.ess(values, method="tail", prob=(0.05, 0.95), **axes)
    np.testing.assert_allclose(found.ess_tail, tail, rtol=1e-8)
    np.testing.assert_allclose(found.ess_bulk, array_stats.ess(values, **axes), rtol=1e-8)
    np.testing.assert_allclose(found.mcse, array_stats.mcse(values, **axes), rtol=1e-8)
    if len(values) > 1:
        np.testing.assert_allclose(found.r_hat, array_stats.rhat(values, **axes), rtol=1e-10)


@pytest.mark.parametrize(
    ("chains", "draws"), [(4, 1000), (3, 333), (1, 500), (2, 10), (4, 13), (4, 70), (2, 150)]
)
def test_equals_arviz_from_antithetic_to_barely_moving(chains, draws):
    assert_equals_arviz(autoregressive(chains, draws, [-0.7, 0, 0.3, 0.6, 0.9, 0.99, 1] * 3))


def test_equals_arviz_with_ties():
    values = autoregressive(4, 400, [0, 0.5, 0.9])
    assert_equals_arviz(np.round(values))
    assert_equals_arviz(np.repeat(values, 3, axis=1))


def test_equals_arviz_when_draws_differ_only_in_their_last_bits():
    values = autoregressive(4, 400, [0, 0.5])
    values[0, 0] = -1e15
    np.testing.assert_allclose(
        diagnose(values).ess_bulk, array_stats.ess(values, chain_axis=0, draw_axis=1), rtol=1e-8
    )


def test_equals_arviz_when_chains_differ_in_place_or_spread():
    values = autoregressive(4, 400, [0, 0, 0])
    values[0, :, 0] += 2
    values[0, :, 1] *= 4
    values[..., 2] += 1e6
    assert_equals_arviz(values)
    assert (diagnose(values).r_hat[:2] > 1.1).all()


def test_a_stuck_chain_is_never_flattered():
    values = autoregressive(4, 200, [0, 0, 0, 0])
    values[..., 0] = 3
    values[2, :, 1] = 0
    values[2, 100:, 2] = 0.1
    found = diagnose(values)
    assert found.r_hat[:3].tolist() == [np.inf] * 3
    assert found.ess_bulk[:3].tolist() == found.ess_tail[:3].tolist() == [0] * 3
    assert found.r_hat[3] < 1.02


def test_a_draw_that_is_not_finite_spoils_only_its_parameter():
    values = autoregressive(4, 200, [0, 0, 0])
    values[1, 5, :2] = np.nan, np.inf
    found = np.array(astuple(diagnose(values)))
    assert np.isnan(found[:, :2]).all()
    np.testing.assert_allclose(found[:, 2:], astuple(diagnose(values[..., 2:])))


@pytest.mark.parametrize("draws", [0, 1, 9])
def test_too_few_draws_give_no_number(draws):
    assert np.isnan(astuple(diagnose(autoregressive(4, draws, [0])))).all()


def test_one_chain_is_judged_by_its_halves():
    values = autoregressive(1, 1000, [0, 0])
    values[0, 500:, 1] += 1
    steady, drifting = diagnose(values).r_hat
    assert steady < 1.01 < drifting


def test_chains_too_short_to_judge_have_no_effective_size_for_the_mean():
    assert np.isnan(mean_sizes(np.random.default_rng(1).normal(size=(9, 5, 2)))).all()
