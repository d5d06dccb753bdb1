"""What correlated residuals add to the likelihood of Gaussian values that are independent."""

import math

from poolwise.jit.compile import callback, step
from poolwise.jit.structs import onward, part
from poolwise.jit.vectormath import exp, log
from poolwise.mcmc.kernels.rows import Chunk, Likelihood, ResponseRows
from poolwise.mcmc.kernels.state import NONE, JointStrata
from poolwise.mcmc.kernels.vectors import assign, clear, dot
from poolwise.model.family import DENSITY, SCORE, WEIGHT
from poolwise.runtime.arrays import Bools, Floats


@step
def keep_residuals(chunk: Chunk, place: int, weights: Floats) -> None:
    """From a Gaussian kernel's results, note z and 1 / sigma. A row that lacks it has z = 0."""
    z, inverse = chunk.residuals[2 * place], chunk.residuals[2 * place + 1]
    for i in range(weights.size):
        inverse[i] = math.sqrt(chunk.own[WEIGHT, i]) if weights[i] else 0.0
        z[i] = chunk.own[SCORE, i] / inverse[i] if weights[i] else 0.0


@step
def _set_correlations(partials: Floats, root: Floats, matrix: Floats, size: int) -> None:
    """From (1 + r) / 2 for each canonical partial correlation r, row by row."""
    at = 0
    for i in range(size):
        left = 1.0
        for j in range(i):
            r = 2 * partials[at] - 1
            root[i * size + j], left, at = left * r, left * math.sqrt(1 - r * r), at + 1
        root[i * size + i] = left
        for j in range(i + 1):
            entry = dot(part(root, j * size, j + 1), onward(root, i * size))
            matrix[i * size + j] = matrix[j * size + i] = entry


@step
def _sweep(matrix: Floats, present: Bools) -> float:
    """Turn the correlations of the responses that are present into -P. Returns log det P."""
    size, log_det = present.size, 0.0
    for k in range(size):
        if not present[k]:
            continue
        pivot = matrix[k * size + k]
        log_det -= math.log(pivot)
        for i in range(size):
            for j in range(size):
                if i != k and j != k:
                    matrix[i * size + j] -= matrix[i * size + k] * matrix[k * size + j] / pivot
        for i in range(size):
            matrix[i * size + k] = matrix[k * size + i] = matrix[i * size + k] / pivot
        matrix[k * size + k] = -1 / pivot
    return log_det


@step
def add_correlations(
    likelihood: Likelihood, chunk: Chunk, values: Floats, first: int, rows: int
) -> None:
    """Add to the density, and to the scores of the means and of any log sigmas.

    With z a row's standardised residuals, and P the inverse of the correlations among those that it
    has, the density gains (log det P - z' (P - I) z) / 2.
    """
    joint, tables = likelihood.joint[0], chunk.precisions
    size = joint.means.size
    _set_correlations(
        onward(values, values.size - size * (size - 1) // 2), tables[0], tables[1], size
    )
    for gaps in range(joint.present.size // size):
        table = tables[2 + gaps]
        assign(table, 1.0, tables[1])
        table[size * size] = _sweep(table, part(joint.present, gaps * size, size))
    for i in range(rows):
        table = tables[2 + joint.gaps[first + i]]
        total = table[size * size]
        for j in range(size):
            z = chunk.residuals[2 * j, i]
            pull = -z
            for k in range(size):
                pull -= table[j * size + k] * chunk.residuals[2 * k, i]
            total -= z * pull
            chunk.out[SCORE + 2 * joint.means[j], i] += pull * chunk.residuals[2 * j + 1, i]
            if joint.sigmas[j] != NONE:
                chunk.out[SCORE + 2 * joint.sigmas[j], i] += pull * z
        chunk.out[DENSITY, i] += 0.5 * total


@callback
def scale_strata(joint: JointStrata, values: Floats, tables: Floats, scales: Floats) -> None:
    """Set each to its entry of a precision matrix.

    `tables[0, 0]` ends as the log determinants that the diagonals leave out.
    """
    size, table, left_out, last = joint.sigmas.size, tables[2], 0.0, NONE
    if joint.is_correlated:
        partials = onward(values, values.size - size * (size - 1) // 2)
        _set_correlations(partials, tables[0], tables[1], size)
    else:
        clear(tables[1])
        for j in range(size):
            tables[1, j * size + j] = 1.0
    for stratum in range(scales.size):
        own = onward(joint.entries, 3 * stratum)
        pattern, j, k = own[0], own[1], own[2]
        if pattern != last:
            assign(table, 1.0, tables[1])
            log_det = _sweep(table, part(joint.present, pattern * size, size))
            left_out, last = left_out + joint.weights[pattern] * log_det, pattern
        entry = -table[j * size + k]
        scales[stratum] = entry / (values[joint.sigmas[j]] * values[joint.sigmas[k]])
        if j == k:
            left_out -= joint.weights[pattern] * math.log(entry)
    tables[0, 0] = 0.5 * left_out


@step
def _add_pulls(chunk: Chunk, r: ResponseRows, pulls: Floats) -> None:
    """To the scores of a response's mean and log sigma. `pulls` are minus the derivatives in z."""
    z, inverse = chunk.residuals[2 * r.residuals], chunk.residuals[2 * r.residuals + 1]
    score = chunk.out[SCORE + 2 * r.predictor]
    for i in range(pulls.size):
        score[i] += pulls[i] * inverse[i]
    if r.sources[0].predictor != NONE:
        score = chunk.out[SCORE + 2 * r.sources[0].predictor]
        for i in range(pulls.size):
            score[i] += pulls[i] * z[i]


@step
def add_autocorrelation(
    likelihood: Likelihood, k: int, chunk: Chunk, values: Floats, first: int, rows: int
) -> None:
    """Given its predecessor's z, with correlation c, a row's is normal(c z, sqrt(1 - c^2))."""
    serial = likelihood.serial[k]
    now, before = likelihood.responses[serial.now], likelihood.responses[serial.before]
    z, earlier = chunk.residuals[2 * now.residuals], chunk.residuals[2 * before.residuals]
    steps, signs = onward(serial.steps, first), onward(serial.signs, first)
    weights, density = onward(now.weights, first), chunk.out[DENSITY]
    pulls, earlier_pulls = part(chunk.nudged[0], 0, rows), part(chunk.nudged[1], 0, rows)
    rate, is_negative = log(math.fabs(values[serial.value])), values[serial.value] < 0
    for i in range(rows):
        sign = signs[i]
        earlier_pulls[i] = exp(rate * steps[i]) * (sign if is_negative else 1.0)
    for i in range(rows):
        c = earlier_pulls[i]
        precision, miss = 1 / (1 - c * c), z[i] - c * earlier[i]
        density[i] += 0.5 * weights[i] * (log(precision) - precision * miss * miss + z[i] * z[i])
        pulls[i] = weights[i] * (precision * miss - z[i])
        earlier_pulls[i] = -weights[i] * c * precision * miss
    _add_pulls(chunk, now, pulls)
    _add_pulls(chunk, before, earlier_pulls)
