"""A family's log-likelihood for many draws, with no Python between one draw and the next."""

import numpy as np

from poolwise.jit.compile import kernel
from poolwise.jit.pointers import call
from poolwise.model.family import DENSITY, Family, Values, kernel_address
from poolwise.model.observations import Observations
from poolwise.model.special import LOG_ROOT_TWO_PI
from poolwise.runtime.arrays import Floats

_TILE = 8  # draws in one line of the processor's cache
_PIECE = 256  # rows


def weighted_log_likelihood(
    family: Family, eta: Floats, parameters: Values, rows: Observations
) -> Floats:
    """Each row's log-likelihood times its weight, (draw, row). It may overwrite `eta`."""
    values, constant = np.require(eta.T, np.float64, ["C", "W"]), family.constant(rows)
    if family.is_normal and not (rows.se.any() or rows.censoring.any()):
        sigmas = np.array(parameters["sigma"].T, np.float64, order="C")
        normal = rows._replace(y=family.start(rows))
        _replace_normal(normal, 1 / sigmas, -np.log(sigmas), constant - LOG_ROOT_TWO_PI, values)
    elif all(own.shape[1] == 1 for own in parameters.values()):
        own = np.hstack([eta[:, :0], *(parameters[one.name] for one in family.parameters)])
        work = np.empty((_TILE, _PIECE + _TILE)), np.empty((3, _PIECE + _TILE))
        address = kernel_address(family.kernel_for(rows))
        _replace(address, rows, np.array(own, order="C"), constant, values, work)
    else:  # each draw of a row is then a row of its own
        flat = {name: np.broadcast_to(own, eta.shape).T for name, own in parameters.items()}
        repeated = rows.take(np.arange(len(values)).repeat(len(eta)))
        density = family.evaluate(values.ravel(), flat, repeated)[DENSITY].reshape(values.shape)
        weights = rows.weights[:, None]
        np.multiply(weights, density + constant[:, None], out=values, where=weights > 0)
        values[rows.weights == 0] = 0
    return values.T


@kernel
def _replace_normal(
    rows: Observations, inverses: Floats, levels: Floats, constant: Floats, values: Floats
) -> None:
    """`_replace` for normal rows, given 1 / sigma and its log, for each row or for all."""
    for i in range(values.shape[0]):
        at = i if len(inverses) > 1 else 0
        run, inverse, level = values[i], inverses[at], levels[at]
        y, weight, own = rows.y[i], rows.weights[i], constant[i]
        for d in range(run.size):
            z = (y - run[d]) * inverse[d]
            run[d] = weight * (level[d] + own - 0.5 * z * z) if weight > 0 else 0.0


@kernel
def _replace(
    family: int,  # the address of its kernel
    rows: Observations,
    parameters: Floats,
    constant: Floats,
    values: Floats,
    work: tuple[Floats, Floats],
) -> None:
    """values[i, d] goes from eta to weight[i] (density + constant[i]), or to 0 with no weight.

    A family's kernel takes the rows of one draw, so tiles are turned over and back.
    """
    tile, out = work
    for first in range(0, values.shape[0], _PIECE):
        size = min(_PIECE, values.shape[0] - first)
        weights, constants = rows.weights[first:], constant[first:]
        for start in range(0, values.shape[1], _TILE):
            width = min(_TILE, values.shape[1] - start)
            for i in range(size):
                run = values[first + i][start:]
                for d in range(_TILE):
                    if d < width:
                        tile[d, i] = run[d]
            for d in range(width):
                eta = tile[d][:size]
                call(family, (rows, first, eta, parameters[start + d], out))
                for i in range(size):
                    weighted = weights[i] * (out[DENSITY, i] + constants[i])
                    eta[i] = weighted if weights[i] > 0 else 0.0
            for i in range(size):
                run = values[first + i][start:]
                for d in range(_TILE):
                    if d < width:
                        run[d] = tile[d, i]
