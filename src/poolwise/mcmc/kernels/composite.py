"""The likelihood of rows that have several responses or predictors, or correlated residuals.

It has the form of one family's kernel, with a score for every linear predictor. Most families know
the derivative in eta alone. Those in their other predictors are finite differences, which is all
that Hamiltonian moves need: their Metropolis test reads only the density.
"""

from poolwise.jit.compile import callback, kernel, step
from poolwise.jit.pointers import call
from poolwise.jit.structs import onward, part
from poolwise.jit.vectormath import lesser
from poolwise.mcmc.kernels.residuals import add_autocorrelation, add_correlations, keep_residuals
from poolwise.mcmc.kernels.rows import Chunk, Likelihood, ResponseRows
from poolwise.mcmc.kernels.state import NONE
from poolwise.mcmc.kernels.vectors import assign, clear
from poolwise.model.family import DENSITY, FURTHER_SCORES, SCORE, WEIGHT
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats

_NUDGE = 1e-6


@step
def _predict(r: ResponseRows, chunk: Chunk, j: int, size: int, nudge: float) -> None:
    """Set parameter j from its linear predictor."""
    into, eta = part(chunk.parameters[j], 0, size), chunk.eta[r.sources[j].predictor]
    for i in range(size):
        into[i] = eta[i] + nudge
    call(r.sources[j].link, (into,))


@step
def _set_parameters(r: ResponseRows, chunk: Chunk, values: Floats, first: int, size: int) -> None:
    for j in range(len(r.sources)):
        source, into = r.sources[j], chunk.parameters[j]
        if source.predictor != NONE:
            _predict(r, chunk, j, size, 0.0)
            continue
        own, stratum = onward(values, source.first), onward(r.stratum, first)
        for i in range(size):
            into[i] = own[stratum[i]] if source.by_stratum else own[0]


@step
def _family(
    r: ResponseRows, chunk: Chunk, values: Floats, first: int, size: int, out: Floats
) -> None:
    rows = Observations(
        r.y, r.trials, r.se, r.weights, r.censoring, r.stratum, r.end, r.lower, r.upper, r.exposure
    )
    eta = part(chunk.eta[r.predictor], 0, size)
    if r.by_row:
        call(r.kernel, (rows, first, eta, chunk.parameters[: len(r.sources)], out))
    else:
        call(r.kernel, (rows, first, eta, part(values, r.first_value, len(r.sources)), out))


@step
def _add_weighted(into: Floats, weights: Floats, values: Floats) -> None:
    """A row with no weight adds nothing, whatever its value."""
    for i in range(weights.size):
        into[i] += weights[i] * values[i] if weights[i] else 0.0


@callback
def composite(
    likelihood: Likelihood, chunk: Chunk, values: Floats, first: int, size: int, with_scores: bool
) -> None:
    """Fill `chunk.out` from `chunk.eta`. A predictor of a family's parameter gets no weight.

    Expressions overwrite `chunk.eta`, and the weights are in what they leave there.
    """
    tape = likelihood.tape
    if tape.kernel:
        call(tape.kernel, (tape, 0, chunk, values, first, size))
    for row in range(len(chunk.out) if with_scores else 1):
        clear(part(chunk.out[row], 0, size))
    for k in range(len(likelihood.responses)):
        r = likelihood.responses[k]
        weights = part(r.weights, first, size)
        if r.by_row:
            _set_parameters(r, chunk, values, first, size)
        height = FURTHER_SCORES + (r.further_scores if with_scores else 0)
        _family(r, chunk, values, first, size, chunk.own[:height])
        if r.residuals != NONE:
            keep_residuals(chunk, r.residuals, weights)
        if r.is_lagged:
            _add_weighted(chunk.out[WEIGHT + 2 * r.predictor], weights, chunk.own[WEIGHT])
            continue
        _add_weighted(chunk.out[DENSITY], weights, chunk.own[DENSITY])
        if not with_scores:
            continue
        _add_weighted(chunk.out[SCORE + 2 * r.predictor], weights, chunk.own[SCORE])
        _add_weighted(chunk.out[WEIGHT + 2 * r.predictor], weights, chunk.own[WEIGHT])
        for j in range(len(r.sources)):
            into = chunk.out[SCORE + 2 * r.sources[j].predictor]
            if r.further_scores:
                _add_weighted(into, weights, chunk.own[FURTHER_SCORES + j])
            elif r.sources[j].predictor != NONE:
                _predict(r, chunk, j, size, _NUDGE)
                _family(r, chunk, values, first, size, chunk.nudged)
                _predict(r, chunk, j, size, 0.0)
                rise, level = chunk.nudged[DENSITY], chunk.own[DENSITY]
                for i in range(size):
                    rise[i] = (rise[i] - level[i]) * (1 / _NUDGE)
                _add_weighted(into, weights, rise)
    if len(likelihood.joint):
        add_correlations(likelihood, chunk, values, first, size)
    for k in range(len(likelihood.serial)):
        add_autocorrelation(likelihood, k, chunk, values, first, size)
    if tape.kernel and with_scores:
        call(tape.kernel, (tape, 1, chunk, values, first, size))


@kernel
def evaluate_all(
    likelihood: Likelihood, chunk: Chunk, values: Floats, eta: Floats, out: Floats
) -> None:
    """The same for all the rows, from Python."""
    for first in range(0, eta.shape[1], chunk.eta.shape[1]):
        size = lesser(chunk.eta.shape[1], eta.shape[1] - first)
        for k in range(len(eta)):
            assign(part(chunk.eta[k], 0, size), 1.0, onward(eta[k], first))
        call(likelihood.composite, (likelihood, chunk, values, first, size, True))
        for row in range(len(out)):
            assign(part(out[row], first, size), 1.0, chunk.out[row])
