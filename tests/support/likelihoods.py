"""A family's log-likelihood straight from its kernel, one draw at a time."""

import numpy as np

from poolwise.model.family import DENSITY


def pointwise(family, eta, parameters, rows):
    """Each row's log-likelihood, unweighted, for `eta` (draw, row) and (draw, parameter)."""
    result, out = np.empty(eta.shape), np.empty((3, eta.shape[1]))
    for draw, (values, own) in enumerate(zip(eta, parameters, strict=True)):
        family.kernel(rows, 0, np.array(values, float), np.array(own, float), out)
        result[draw] = out[DENSITY]
    return result + family.constant(rows)
