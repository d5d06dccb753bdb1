"""Bases for curves: orthogonal polynomials and penalised splines.

Each has a function that learns plain lists from the fitted values, and one that applies them.
"""

from typing import Any

import numpy as np

from poolwise.runtime.arrays import Floats

_CHUNK = 16_384
_EVENNESS = 0.1  # how far knots move from quantiles toward even spacing, which keeps them apart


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


def _radial(u: Floats, knots: Floats) -> Floats:
    """1, u and each |u - knot|^3, which goes on along its tangent outside [0, 1]."""
    inside = np.clip(u, 0, 1)
    gaps = inside - knots[:, None]
    return np.vstack([np.ones(u.size), u, np.abs(gaps) * gaps * (gaps + 3 * (u - inside))])


def learn_spline(x: Floats, frequencies: Floats, distinct: Floats, size: int) -> dict[str, Any]:
    """A natural cubic spline with `size` knots, less its straight line.

    f(u) = sum_j d_j |u - knot_j|^3, with d orthogonal to 1 and to the knots, has a roughness
    (the integral of f''^2) proportional to d' E d, where E_ij = |knot_i - knot_j|^3. Whitening E
    turns that penalty into independent coefficients of equal variance.
    """
    low, width = float(distinct[0]), float(distinct[-1] - distinct[0])
    even = np.linspace(0, 1, size)
    knots = (1 - _EVENNESS) * np.quantile((distinct - low) / width, even) + _EVENNESS * even
    free = np.linalg.qr(np.vander(knots, 2), mode="complete").Q[:, 2:]
    roughness, directions = np.linalg.eigh(free.T @ np.abs(knots - knots[:, None]) ** 3 @ free)
    weights = np.zeros((size, size + 2))
    weights[:2, :2] = np.eye(2)
    weights[2:, 2:] = (free @ directions / np.sqrt(roughness)).T
    learnt = {"low": low, "width": width, "knots": knots.tolist(), "weights": weights}
    columns = spline(x, learnt)
    columns *= np.sqrt(frequencies)
    gram = columns @ columns.T / frequencies.sum()
    line = np.linalg.solve(gram[:2, :2], gram[:2, 2:])
    # A rotation keeps the coefficients independent, and makes the columns orthogonal too.
    variances, rotation = np.linalg.eigh(gram[2:, 2:] - gram[2:, :2] @ line)
    weights = rotation.T[::-1] @ (weights[2:] - line.T @ weights[:2]) / np.sqrt(variances.sum())
    weights *= np.where(weights @ _radial(np.zeros(1), knots) < 0, -1, 1)
    return {**learnt, "weights": weights.tolist()}


def spline(x: Floats, learnt: dict[str, Any]) -> Floats:
    """The spline's penalised columns: (column, row)."""
    knots, weights = np.asarray(learnt["knots"]), np.asarray(learnt["weights"])
    columns = np.empty((len(weights), x.size))
    for start in range(0, x.size, _CHUNK):
        u = (x[start : start + _CHUNK] - learnt["low"]) / learnt["width"]
        columns[:, start : start + _CHUNK] = weights @ _radial(u, knots)
    return columns
