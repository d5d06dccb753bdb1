"""Hamiltonian moves for a normal model's large covariance S and its sigma, without the effects.

Given all other coefficients, level j has the precision A = M / sigma^2 + Q, where Q = inverse(S),
and the mean m = inverse(A) b. It adds (b' m - log det A - log det S) / 2 to the log density. With
V the sum over levels of inverse(A) + m m', the gradient in S is (Q V Q - levels Q) / 2.

The effects are left as they were, so their block must be drawn afresh next.
"""

import math

import numpy as np

from poolwise.jit.compile import callback, step
from poolwise.jit.structs import onward, part
from poolwise.jit.vectormath import lesser, sum_of_logs
from poolwise.mcmc.kernels.hamiltonian import adapt_step, plan_step, plan_steps, rotate
from poolwise.mcmc.kernels.hyperpriors import (
    add_residual,
    covariance_prior,
    log_hyper_prior,
    root_of_covariance,
)
from poolwise.mcmc.kernels.state import GRADIENTS, Block, Covariance, CovarianceMove, Sampler
from poolwise.mcmc.kernels.variates import fill_normal
from poolwise.mcmc.kernels.vectors import add, assign, clear, dot
from poolwise.runtime.arrays import Floats

TILE = 64  # levels that are treated side by side
_NUDGE = 1e-6
_WANTED_ACCEPTANCE = 0.85

# Rows of `Work.trajectory`.
_SAVED, _WHITE, _MOMENTUM, _FORCE, _SLOPES, _SUMS, _PRODUCT = range(7)
TRAJECTORY_ROWS = 7


@step
def _without_effects(s: Sampler, own: Covariance, grams: Floats) -> float:
    """At effects of zero: leaves the gradient in `work.gradient`, and returns the squares."""
    q, levels, squares = own.size, own.levels, s.chain.squares[0]
    for i in range(q):
        first = own.first + i * levels
        pull, before = part(s.work.gradient, first, levels), onward(s.chain.gradients[0], first)
        assign(pull, 1.0, before)
        for k in range(q):
            gram, effects = grams[i * q + k], onward(s.chain.coefficients, own.first + k * levels)
            for j in range(levels):
                pull[j] += gram[j] * effects[j]
        effects = part(s.chain.coefficients, first, levels)
        squares += dot(effects, before) + dot(effects, pull)
    return float(squares)


@step
def _load(s: Sampler, own: Covariance, grams: Floats, first: int, size: int) -> None:
    """For a tile of levels: the lower triangle of A, and b as a further row."""
    q, table, scale = own.size, s.work.swept, s.chain.hypers[s.priors.first_sigma] ** -2
    for i in range(q):
        pull = onward(s.work.gradient, own.first + i * own.levels + first)
        assign(part(table[q * q + i], 0, size), scale, pull)
        for k in range(i + 1):
            entry, gram = table[i * q + k], onward(grams[i * q + k], first)
            prior = s.work.precisions[own.first_slot + i * q + k]
            for j in range(size):
                entry[j] = scale * gram[j] + prior
    clear(table[q * q + q])


@step
def _sweep(table: Floats, q: int, size: int) -> float:
    """Turn A into -inverse(A), b into m, and the corner into -b' m. Returns the log det A's sum."""
    column, log_det = q * q + q + 1, 0.0  # where the pivot's column is copied
    inverse, ratio = part(table[column + q + 1], 0, size), table[column + q + 2]
    for k in range(q):
        pivot = part(table[k * q + k], 0, size)
        log_det += sum_of_logs(pivot)
        for j in range(size):
            inverse[j] = 1 / pivot[j]
        for i in range(q + 1):
            assign(part(table[column + i], 0, size), 1.0, table[i * q + k if i > k else k * q + i])
        for i in range(q + 1):
            if i == k:
                continue
            own = table[column + i]
            for j in range(size):
                ratio[j] = own[j] * inverse[j]
            for m in range(i + 1):
                entry, other = table[i * q + m], table[column + m]
                for j in range(size):
                    entry[j] -= ratio[j] * other[j]
            assign(part(table[i * q + k if i > k else k * q + i], 0, size), 1.0, ratio)
        assign(pivot, -1.0, inverse)
    return log_det


@step
def _integrate_levels(s: Sampler, own: Covariance, grams: Floats) -> tuple[float, float]:
    """Returns the sums of log det A and of b' m, and leaves V."""
    q, table, sums, log_det, explained = own.size, s.work.swept, s.work.trajectory[_SUMS], 0.0, 0.0
    clear(sums)
    for first in range(0, own.levels, TILE):
        size = lesser(TILE, own.levels - first)
        _load(s, own, grams, first, size)
        log_det += _sweep(table, q, size)
        for j in range(size):
            explained -= table[q * q + q, j]
        for i in range(q):
            for k in range(i + 1):
                entry, one, other, added = table[i * q + k], table[q * q + i], table[q * q + k], 0.0
                for j in range(size):
                    added += one[j] * other[j] - entry[j]
                sums[k * q + i] = sums[i * q + k] = sums[i * q + k] + added
    return log_det, explained


@step
def _prior_slope(s: Sampler, hyper: int, value: float) -> float:
    """In the logarithm of a hyper."""
    above = log_hyper_prior(s.priors, hyper, value * (1 + _NUDGE))
    rise = above - log_hyper_prior(s.priors, hyper, value)
    return rise / _NUDGE if math.fabs(rise) < 1 else 0.0


@step
def _slopes_in_matrix(s: Sampler, own: Covariance) -> None:
    """Turn V into twice the gradient in S, with that of the prior in `covariance_prior`."""
    q, sums, product = own.size, s.work.trajectory[_SUMS], s.work.trajectory[_PRODUCT]
    precision, root = onward(s.work.precisions, own.first_slot), s.work.small[0]
    for i in range(q):
        for k in range(q):
            product[i * q + k] = dot(part(precision, i * q, q), onward(sums, k * q))
    for i in range(q):
        for k in range(q):
            sums[i * q + k] = dot(part(product, i * q, q), onward(precision, k * q))
    add(part(sums, 0, q * q), 2 * (own.lkj - 1) - own.levels, precision)
    for i in range(q):
        row, frame = part(product, 0, q), own.frame[i]
        clear(row)
        for k in range(q):
            add(part(row, 0, k + 1), frame[k], onward(root, k * q))
        sd = math.sqrt(dot(row, row))
        slope = _prior_slope(s, own.first_hyper + i, sd) - q - 2 * (own.lkj - 1)
        for k in range(q):
            add(part(sums, k * q, q), slope / (sd * sd) * frame[k], frame)


@step
def _slopes_in_hypers(s: Sampler, own: Covariance) -> None:
    """In the logs of the sds, and in the angles, with the Jacobian of those."""
    root_of_covariance(s, own)
    q, root, slopes = own.size, s.work.small[0], s.work.trajectory[_SLOPES]
    for i in range(q):
        row = part(s.work.trajectory[_PRODUCT], 0, i + 1)  # the gradient in this row of the root
        clear(row)
        for k in range(q):
            add(
                part(row, 0, lesser(k, i) + 1),
                s.work.trajectory[_SUMS, i * q + k],
                onward(root, k * q),
            )
        later, length = row[i] * root[i * q + i], root[i * q + i]
        for k in range(i - 1, -1, -1):
            entry = root[i * q + k]
            slopes[q + i * (i - 1) // 2 + k] = (
                entry / length * (later + q - 1 - k) - row[k] * length
            )
            later, length = later + row[k] * entry, math.sqrt(length * length + entry * entry)
        slopes[i] = later + q


@step
def _density(s: Sampler, move: CovarianceMove, squares: float) -> float:
    """That of the position. Sets the force that a standard normal lacks."""
    own, trajectory, last = move.covariance, s.work.trajectory, move.centre.size - 1
    sigma, rows, q = s.chain.hypers[s.priors.first_sigma], s.grams[0].weight, own.size
    total = covariance_prior(s, own) + log_hyper_prior(s.priors, s.priors.first_sigma, sigma)
    if not total > -math.inf:
        return -math.inf
    s.chain.tallies[GRADIENTS] += 1
    log_det, explained = _integrate_levels(s, own, move.grams)
    left = squares / (sigma * sigma) - explained
    total -= 0.5 * (log_det + left) + rows * math.log(sigma)
    # Scaling sigma and S together has the slope left - rows, of which S alone has all but this.
    of_effects = dot(part(trajectory[_SUMS], 0, q * q), onward(s.work.precisions, own.first_slot))
    slope = left - rows - of_effects + q * own.levels
    trajectory[_SLOPES, last] = slope + _prior_slope(s, s.priors.first_sigma, sigma)
    _slopes_in_matrix(s, own)
    _slopes_in_hypers(s, own)
    assign(part(trajectory[_FORCE], 0, last + 1), 1.0, trajectory[_WHITE])
    for i in range(last + 1):
        slope = trajectory[_SLOPES, i]
        if i < q or i == last:
            root = math.sqrt(s.chain.hypers[move.hypers[i]])
            total, slope = total + math.log(root), (2 * slope + 1) / root
        add(part(trajectory[_FORCE], 0, i + 1), slope, move.factor[i])
    return float(total)


@step
def _go(s: Sampler, move: CovarianceMove) -> bool:
    """Put the hypers where the whitened position says, unless that is out of bounds."""
    for i in range(move.centre.size):
        position = move.centre[i] + dot(part(s.work.trajectory[_WHITE], 0, i + 1), move.factor[i])
        if not position > 0:
            return False
        is_root = i < move.covariance.size or i == move.centre.size - 1
        s.chain.hypers[move.hypers[i]] = position * position if is_root else position
    return True


@step
def _restate(s: Sampler, own: Covariance, sign: float) -> None:
    """If the hypers describe a total covariance: take the residual out of them, or put it back."""
    if not own.residual.size:
        return
    root_of_covariance(s, own)
    add_residual(s, own, sign)
    q, root, hypers = own.size, s.work.small[0], onward(s.chain.hypers, own.first_hyper)
    for i in range(q):
        length = root[i * q + i]
        for k in range(i - 1, -1, -1):
            hypers[q + i * (i - 1) // 2 + k] = math.atan2(length, root[i * q + k])
            length = math.sqrt(length * length + root[i * q + k] * root[i * q + k])
        hypers[i] = length


@callback
def move_covariance(rng: np.random.Generator, s: Sampler, block: Block) -> None:
    """One split trajectory, as in `hamiltonian`, around the normal that warm-up has fitted."""
    move, trajectory = block.covariance_moves[0], s.work.trajectory
    own, size = move.covariance, move.centre.size
    white, momentum = part(trajectory[_WHITE], 0, size), part(trajectory[_MOMENTUM], 0, size)
    squares = _without_effects(s, own, move.grams)
    assign(part(trajectory[_SAVED], 0, s.chain.hypers.size), 1.0, s.chain.hypers)
    _restate(s, s.priors.covariances[move.place], -1.0)
    for i in range(size):
        hyper = s.chain.hypers[move.hypers[i]]
        position = (math.sqrt(hyper) if i < own.size or i == size - 1 else hyper) - move.centre[i]
        white[i] = (position - dot(part(white, 0, i), move.factor[i])) / move.factor[i, i]
    fill_normal(rng, momentum)
    steps, angle = plan_steps(rng, s, block.number)
    density = _density(s, move, squares)
    start = density - 0.5 * dot(momentum, momentum)
    for taken in range(steps):
        before, turn, after = plan_step(taken, steps, angle)
        add(momentum, before, trajectory[_FORCE])
        rotate(white, momentum, turn)
        density = _density(s, move, squares) if _go(s, move) else -math.inf
        if not density > -math.inf:
            break
        add(momentum, after, trajectory[_FORCE])
    gained = density - 0.5 * dot(momentum, momentum) - start
    adapt_step(s, block.number, gained, _WANTED_ACCEPTANCE)
    if math.log(rng.random()) < gained < math.inf:
        _restate(s, s.priors.covariances[move.place], 1.0)
    else:
        assign(s.chain.hypers, 1.0, trajectory[_SAVED])
