import numba
import numpy as np

from poolwise.jit.lanes import LANES, lane, load, store, take, total, totals, zeros


@numba.njit
def mix(values, indices, into):
    summed = zeros()
    summed += 2.0 * load(values, 1)
    summed -= take(values, indices, 2) * load(values, 3)
    store(into, 1, summed)
    return total(summed)


def test_lanes_compute_as_slices_do():
    values, indices = np.arange(9.0) ** 2, np.array([0, 0, 8, 1, 1, 5], np.uint32)
    into = np.full(LANES + 2, -1.0)
    expected = 2 * values[1:5] - values[indices[2:]] * values[3:7]
    assert mix(values, indices, into) == expected.sum()
    assert into.tolist() == [-1, *expected, -1]


@numba.njit
def sum_rows(values, into):
    sums = totals(load(values, 0), load(values, 4), load(values, 8), load(values, 12))
    store(into, 0, sums)
    return lane(sums, 2)


def test_four_totals_keep_their_order():
    values, into = 2.0 ** np.arange(16), np.zeros(LANES)
    assert sum_rows(values, into) == values[8:12].sum()
    assert into.tolist() == values.reshape(4, 4).sum(axis=1).tolist()
