import numpy as np

from poolwise.runtime.arrays import data_address, finite_or_zero


def test_an_address_is_the_one_that_numpy_reports():
    whole = np.zeros((3, 5))
    for values in (whole, whole[1:], whole[2, 3:], whole[:0], np.frombuffer(b"12345678")):
        assert data_address(values) == values.ctypes.data


def test_only_finite_values_stay():
    assert finite_or_zero(np.array([np.nan, np.inf, -np.inf, -2.5])).tolist() == [0, 0, 0, -2.5]
