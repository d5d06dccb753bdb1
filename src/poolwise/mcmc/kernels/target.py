"""The posterior, as one block sees it.

Under the surrogate, the block's coefficients given all else are normal with precision A = L L'. So
they are written as the chain's coefficients plus change = inverse(L') (mean + noise), and the moves
work on the hypers and the noise. The chain's own coefficients stay put until `commit`. Expanding
around them, and not around zero, keeps sums of squares from cancelling.
"""

import math

from poolwise.mcmc.kernels.cholesky import colour, factor, whiten
from poolwise.mcmc.kernels.coefficient_priors import add_prior_precision, log_prior
from poolwise.mcmc.kernels.hyperpriors import apply_hypers
from poolwise.mcmc.kernels.likelihood import log_likelihood
from poolwise.mcmc.kernels.state import Block, Gram, Sampler, Scope
from poolwise.mcmc.kernels.vectors import add, assign, clear, dot
from poolwise.model.family import Kernel
from poolwise.runtime.arrays import Floats
from poolwise.runtime.compile import step
from poolwise.runtime.structs import onward, part

_ROUNDING = 2e-14
_MOST_CANCELLATION = 1e14  # leaves two digits


@step
def _clear_change(s: Sampler, scope: Scope) -> None:
    clear(part(s.work.change, 0, scope.places.size))
    for k in range(len(scope.covariances)):
        covariance = scope.covariances[k]
        clear(part(s.work.change, covariance.first, covariance.size * covariance.levels))


@step
def collapse(s: Sampler, block: Block) -> tuple[float, float]:
    """Factor the block at the chain's hypers, and find its whitened mean.

    Returns log p(hypers) - log det L with the prior's constant, and the prior's exponent at the
    chain's coefficients.
    """
    work, order = s.work, block.scope.coefficients
    base = apply_hypers(s, block.scope)
    if not base > -math.inf:
        return -math.inf, 0.0
    _clear_change(s, block.scope)
    exponent = log_prior(s, block.scope)
    matrix, mean = part(work.matrix, 0, block.gram.shape[1]), work.mean
    assign(matrix, work.scales[0], block.gram[0])
    for i in range(order.size):
        mean[i] = work.gradient[order[i]] + work.scales[0] * s.chain.gradients[0, order[i]]
    for k in range(1, work.scales.size):
        add(matrix, work.scales[k], block.gram[k])
        for i in range(order.size):
            mean[i] += work.scales[k] * s.chain.gradients[k, order[i]]
    for k in range(len(s.tilts)):
        tilt = s.tilts[k]
        amount = math.log(s.chain.hypers[tilt.hyper] / tilt.centre)
        for i in range(order.size):
            mean[i] += amount * tilt.slopes[order[i]]
    add_prior_precision(s, block)
    base += factor(block, work)
    whiten(block, work, mean)
    return base, exponent


@step
def normal_evidence(s: Sampler, block: Block) -> float:
    """The rest of log p(hypers | other blocks), after `collapse`, if the surrogate is the truth.

    Where an sd is proposed millions of times too small for the chain's coefficients, the terms are
    huge and cancel. Erring low by their rounding error keeps such a proposal from passing by luck.
    """
    mean = part(s.work.mean, 0, block.scope.coefficients.size)
    total = (1 - _ROUNDING) * dot(mean, mean)
    for k in range(len(s.grams)):
        scale = s.work.scales[k]
        total += s.grams[k].rows * math.log(scale) - scale * math.fabs(s.chain.squares[k])
    return 0.5 * total


@step
def is_lost_in_rounding(s: Sampler, block: Block) -> bool:
    """Whether some pivot of the trunk is all that is left of a sum with too many more digits."""
    nodes, width = block.pattern.nodes, block.scope.trunk.size
    corner = block.pattern.slots.size + width * nodes
    for i in range(width):
        root = s.work.roots[nodes + i]
        for k in range(s.work.scales.size):
            whole = s.work.scales[k] * block.gram[k, corner + i * (width + 1)]
            if whole * root * root > _MOST_CANCELLATION:
                return True
    return False


@step
def place(s: Sampler, block: Block) -> None:
    """Set `work.change` from the noise."""
    work, order = s.work, block.scope.coefficients
    for i in range(order.size):
        work.local[i] = work.mean[i] + work.noise[i]
    colour(block, work, work.local)
    for i in range(order.size):
        work.change[order[i]] = work.local[i]


@step
def exact_density(family: Kernel, s: Sampler, block: Block) -> float:
    """The log-likelihood plus the prior's exponent, at the coefficients that the noise gives."""
    place(s, block)
    return log_prior(s, block.scope) + log_likelihood(family, s, block.scope)


@step
def hyper_density(family: Kernel, s: Sampler, block: Block) -> float:
    """log p(hypers | noise, other blocks), up to a constant."""
    base, exponent = collapse(s, block)
    if not base > -math.inf:
        return -math.inf
    if s.options.reads_rows:
        return base + exact_density(family, s, block)
    return base + exponent + normal_evidence(s, block)


@step
def _subtract_product(gradient: Floats, gram: Gram, change: Floats, scope: Scope) -> None:
    """gradient -= Gram matrix @ change, where change is zero outside the scope."""
    p = scope.places.size
    for k in range(scope.trunk.size):
        add(gradient, -change[scope.trunk[k]], gram.dense[scope.trunk[k]])
    grouped = onward(gradient, p)
    for k in range(len(scope.covariances)):
        covariance = scope.covariances[k]
        moved = part(change, covariance.first, covariance.size * covariance.levels)
        for j in range(p):
            gradient[j] -= dot(moved, onward(gram.dense[j], covariance.first))
        starts = onward(gram.starts, covariance.first - p)
        for i in range(moved.size):
            size, amount = starts[i + 1] - starts[i], moved[i]
            columns, values = part(gram.columns, starts[i], size), onward(gram.values, starts[i])
            for j in range(size):
                grouped[columns[j]] -= amount * values[j]


@step
def _along_change(s: Sampler, scope: Scope, vector: Floats) -> float:
    total = 0.0
    for k in range(scope.trunk.size):
        total += s.work.change[scope.trunk[k]] * vector[scope.trunk[k]]
    for k in range(len(scope.covariances)):
        covariance = scope.covariances[k]
        moved = part(s.work.change, covariance.first, covariance.size * covariance.levels)
        total += dot(moved, onward(vector, covariance.first))
    return total


@step
def commit(s: Sampler, scope: Scope) -> None:
    """Move the chain by `work.change`, which must be the state last evaluated."""
    chain, change = s.chain, s.work.change
    for k in range(len(s.grams)):
        gradient = chain.gradients[k]
        before = _along_change(s, scope, gradient)
        _subtract_product(gradient, s.grams[k], change, scope)
        chain.squares[k] -= before + _along_change(s, scope, gradient)
    add(chain.coefficients, 1.0, change)
    clear(change)
    if s.options.reads_rows:
        assign(chain.eta, 1.0, s.work.proposed_eta)
