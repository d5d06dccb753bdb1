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
    elif family.response != "categorical" and all(x.shape[1] == 1 for x in parameters.values()):
        own = np.hstack([eta[:, :0], *(parameters[one.name] for one in family.parameters)])
        work = np.empty((_TILE, _PIECE + _TILE)), np.empty((3, _PIECE + _TILE))
        address = kernel_address(family.kernel_for(rows))
        _replace(address, rows, np.array(own, order="C"), constant, values, work)
    else:
        own = np.empty((len(family.parameters), *values.shape))
        for table, one in zip(own, family.parameters, strict=True):
            table[:] = parameters[one.name].T
        copies = rows.take(np.arange(len(values)).repeat(piece := min(_PIECE, len(eta))))
        work = np.empty((len(own), piece)), np.empty((3, piece))
        address = kernel_address(family.kernel_for(rows), by_row=True)
        _replace_by_row(address, copies, own, constant, values, work)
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


@kernel
def _replace_by_row(
    family: int,
    copies: Observations,
    parameters: Floats,  # (parameter, row, draw)
    constant: Floats,
    values: Floats,
    work: tuple[Floats, Floats],
) -> None:
    """`_replace` where the parameters vary by row. A run of draws meets as many `copies` of it."""
    tile, out = work
    piece = out.shape[1]
    for i in range(values.shape[0]):
        weight, own = copies.weights[i * piece], constant[i]
        for start in range(0, values.shape[1], piece):
            eta = values[i][start : start + piece]
            for k in range(len(tile)):
                run, copy = parameters[k, i][start:], tile[k]
                for d in range(eta.size):
                    copy[d] = run[d]
            if weight > 0:
                call(family, (copies, i * piece, eta, tile, out))
            for d in range(eta.size):
                eta[d] = weight * (out[DENSITY, d] + own) if weight > 0 else 0.0
