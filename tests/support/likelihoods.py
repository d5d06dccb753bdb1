"""A family's log-likelihood straight from its kernel, one draw at a time."""

import numpy as np

from poolwise.model.family import DENSITY, SIGMA, at_draws


def pointwise(family, eta, parameters, rows):
    """Each row's log-likelihood, unweighted, for `eta` and parameters (draw, row)."""
    draws = range(len(eta))
    found = [family.evaluate(eta[at], at_draws(parameters, at), rows)[DENSITY] for at in draws]
    return np.array(found) + family.constant(rows)


def by_name(family, values):
    """The family and its parameters, from values (..., parameter) that have any sigma last."""
    values = np.array(values, float)
    family = family.with_categories(values.shape[-1] + 1 + (family.response == "categorical"))
    order = sorted(family.parameters, key=lambda own: own == SIGMA)
    return family, {own.name: values[..., at : at + 1] for at, own in enumerate(order)}
