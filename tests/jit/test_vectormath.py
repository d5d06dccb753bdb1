import math

import numba
import numpy as np
import pytest

from poolwise.jit import vectormath
from support.compiled import applied

RNG = np.random.default_rng(0)
SIZES = 10 ** RNG.uniform(-300, 300, 20_000)
SMALL = RNG.choice([-1, 1], 20_000) * 10 ** RNG.uniform(-20, 0, 20_000)
UNIT = RNG.random(20_000)
INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("name", "reference", "points"),
    [
        ("exp", np.exp, np.r_[RNG.uniform(-708, 709, 20_000), SMALL]),
        ("expm1", np.expm1, np.r_[RNG.uniform(-50, 709, 20_000), SMALL, 2 * UNIT - 1]),
        ("log", np.log, np.r_[SIZES, 1 + SMALL, 3 * UNIT]),
        ("log1p", np.log1p, np.r_[SIZES, SMALL, 3 * UNIT - 1]),
        ("log1p_unit", np.log1p, np.r_[np.abs(SMALL), UNIT, 1]),
    ],
)
def test_results_are_within_four_units_in_the_last_place(name, reference, points):
    expected = reference(points)
    error = np.abs(applied(getattr(vectormath, name), points) - expected)
    assert np.max(error / np.spacing(np.abs(expected))) <= 4


@pytest.mark.parametrize(
    ("name", "results"),
    [
        ("exp", {0: 1, -INF: 0, -1e300: 0, -750: 0, 710: INF, 1e300: INF, INF: INF}),
        ("expm1", {0: 0, -INF: -1, -1e300: -1, 1e300: INF, INF: INF}),
        ("log", {1: 0, 0: -INF, -1: NAN, -1e-320: NAN, -INF: NAN, INF: INF}),
        ("log1p", {0: 0, -1: -INF, -2: NAN, -INF: NAN, INF: INF}),
        ("log1p_unit", {0: 0}),
    ],
)
def test_limits_and_nan_come_through(name, results):
    points = np.tile([*results, NAN, -NAN], 9)  # through both the vector loop and its remainder
    found = applied(getattr(vectormath, name), points)
    np.testing.assert_array_equal(found, np.tile([*results.values(), NAN, NAN], 9))


def test_a_log_near_one_recovers_what_rounding_lost():
    found = applied(vectormath.log_near_one, 1 + SMALL / 2, SMALL / 2)
    np.testing.assert_allclose(found, np.log1p(SMALL / 2), rtol=1e-15)


@numba.njit
def sum_of_logs(values):
    return vectormath.sum_of_logs(values)


@pytest.mark.parametrize("values", [SIZES, np.full(5000, 1.999), 1 + UNIT[:7], UNIT[:0]])
def test_a_sum_of_logs_neither_overflows_nor_drifts(values):
    assert sum_of_logs(values) == pytest.approx(math.fsum(np.log(values)), rel=1e-13)


@pytest.mark.parametrize("odd", [INF, NAN])
def test_a_sum_of_logs_is_nan_unless_all_are_finite(odd):
    assert np.isnan(sum_of_logs(np.r_[UNIT, odd, UNIT]))
