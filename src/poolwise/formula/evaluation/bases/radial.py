"""Splines as sums of radial functions: f(u) = polynomial(u) + sum_j d_j r(u, knot_j).

With d orthogonal to the polynomials at the knots, the roughness of f is proportional to d' E d,
where E_ij = r(knot_i, knot_j). Whitening E turns that penalty into independent coefficients of
equal variance.
"""

from collections.abc import Callable, Iterator

import numpy as np

from poolwise.runtime.arrays import Floats

# From points (..., row) and knots (..., knot): the polynomials, and then r for each knot.
Functions = Callable[[Floats, Floats], Floats]

DEFAULT_KNOTS, MOST_KNOTS = 10, 100
_CHUNK_CELLS = 200_000
_EVENNESS = 0.1  # how far knots move from quantiles toward even spacing, which keeps them apart
_ROUNDING = 1e-14


def spread_knots(distinct: Floats, size: int) -> Floats:
    """From 0 to 1, near the quantiles of values that are too."""
    even = np.linspace(0, 1, size)
    return np.asarray((1 - _EVENNESS) * np.quantile(distinct, even) + _EVENNESS * even)


def _chunks(points: Floats, knots: Floats) -> Iterator[slice]:
    step = _CHUNK_CELLS // knots.shape[-1]
    return (slice(start, start + step) for start in range(0, points.shape[-1], step))


def learn_weights(
    functions: Functions, points: Floats, knots: Floats, frequencies: Floats, most: int
) -> list[list[float]]:
    """The `most` combinations of the functions that vary most for their roughness.

    Over the rows they are orthogonal to the polynomials and to each other, and their squares add
    up to 1 on average.
    """
    at_knots = functions(knots, knots)
    plain = len(at_knots) - knots.shape[-1]
    free = np.linalg.qr(at_knots[:plain].T, mode="complete").Q[:, plain:]
    roughness, directions = np.linalg.eigh(free.T @ at_knots[plain:] @ free)
    distinct = roughness > _ROUNDING * roughness[-1]
    weights = np.zeros((plain + distinct.sum(), len(at_knots)))
    weights[:plain, :plain] = np.eye(plain)
    weights[plain:, plain:] = (free @ directions[:, distinct] / np.sqrt(roughness[distinct])).T
    gram = np.zeros((len(weights), len(weights)))
    for rows in _chunks(points, knots):
        columns = weights @ functions(points[..., rows], knots) * np.sqrt(frequencies[rows])
        gram += columns @ columns.T / frequencies.sum()
    line = np.linalg.solve(gram[:plain, :plain], gram[:plain, plain:])
    # A rotation keeps the coefficients independent, and makes the columns orthogonal too.
    variances, rotation = np.linalg.eigh(gram[plain:, plain:] - gram[plain:, :plain] @ line)
    weights = rotation.T[::-1][:most] @ (weights[plain:] - line.T @ weights[:plain])
    weights /= np.sqrt(variances[-most:].sum())
    weights *= np.where(weights @ at_knots[:, :1] < 0, -1, 1)
    return list(weights.tolist())


def combine(functions: Functions, points: Floats, learnt: dict[str, list[float]]) -> Floats:
    """The penalised columns, from learnt `knots` and `weights`: (column, row)."""
    knots, weights = np.asarray(learnt["knots"]), np.asarray(learnt["weights"])
    columns = np.empty((len(weights), points.shape[-1]))
    for rows in _chunks(points, knots):
        columns[:, rows] = weights @ functions(points[..., rows], knots)
    return columns
