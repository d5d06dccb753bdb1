"""Orthogonal polynomials."""

from typing import Any

import numpy as np

from poolwise.runtime.arrays import Floats


def learn_polynomial(x: Floats, frequencies: Floats, degree: int) -> dict[str, Any]:
    """The three-term recurrence of polynomials that are orthonormal over `x`, as R's poly."""
    centre = float(np.average(x, weights=frequencies))
    x = x - centre
    shifts, norms = [], [float(np.sqrt(frequencies.sum()))]
    before, current = np.zeros(x.size), np.full(x.size, 1 / norms[0])
    for _ in range(degree):
        shifts.append(float(frequencies @ (x * current**2)))
        following = (x - shifts[-1]) * current - norms[-1] * before
        norms.append(float(np.sqrt(frequencies @ following**2)))
        before, current = current, following / norms[-1]
    return {"centre": centre, "shifts": shifts, "norms": norms}


def polynomial(x: Floats, learnt: dict[str, Any]) -> Floats:
    """The polynomials from degree one up: (degree, row)."""
    x, norms = x - learnt["centre"], learnt["norms"]
    columns = np.empty((len(learnt["shifts"]), x.size))
    before, current = np.zeros(x.size), np.full(x.size, 1 / norms[0])
    for degree, shift in enumerate(learnt["shifts"]):
        columns[degree] = ((x - shift) * current - norms[degree] * before) / norms[degree + 1]
        before, current = current, columns[degree]
    return columns
