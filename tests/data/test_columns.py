import numpy as np
import pandas as pd
import pytest

from poolwise.data.columns import as_labels


@pytest.mark.parametrize(
    "values",
    [
        np.array([3, -2, 3, 7, 0]),
        np.array([127, -128, 5] * 40, np.int8),
        np.array([2**63 - 1, 2**63 - 3]),
        np.array([2**63 - 1, -(2**63)]),
        np.array([], np.int64),
    ],
)
def test_whole_numbers_are_labels_in_ascending_order_whatever_their_range(values):
    levels, codes = np.unique(values, return_inverse=True)
    labels = as_labels(pd.Series(values))
    assert labels.levels == tuple(map(str, levels.tolist()))
    assert labels.codes.tolist() == codes.tolist()
