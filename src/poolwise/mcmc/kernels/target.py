"""The posterior, as one block sees it.

Under the surrogate, the block's coefficients given all else are normal with precision A = L L'. So
they are written as the chain's coefficients plus change = inverse(L') (mean + noise), and the moves
work on the hypers and the noise. The chain's own coefficients are only an origin, which `commit`
moves. Expanding around a point near the mean, and not around zero, keeps squares from cancelling.
"""

import math

from poolwise.jit.compile import elementwise, step
from poolwise.jit.structs import onward, part
from poolwise.jit.vectormath import sum_of_logs
from poolwise.mcmc.kernels.cholesky import unwhiten, whiten
from poolwise.mcmc.kernels.coefficient_priors import log_prior
from poolwise.mcmc.kernels.hyperpriors import apply_hypers
from poolwise.mcmc.kernels.likelihood import log_likelihood
from poolwise.mcmc.kernels.position import commit
from poolwise.mcmc.kernels.precision import refactor
from poolwise.mcmc.kernels.state import Block, Reads, Sampler, Subset, Tilt
from poolwise.mcmc.kernels.vectors import add, assign, clear, dot
from poolwise.runtime.arrays import Floats

_FAR = 1e9  # a squared distance from the origin at which the density has lost half its digits
_MOST_ORIGINS = 12  # each gains sixteen digits


@step
def _clear_change(s: Sampler, subset: Subset) -> None:
    clear(part(s.work.change, 0, subset.places.size))
    for k in range(len(subset.covariances)):
        covariance = subset.covariances[k]
        clear(part(s.work.change, covariance.first, covariance.size * covariance.levels))


@step
def gather(block: Block, into: Floats, factor: float, vector: Floats) -> None:
    """into += factor * vector, from the order of the coefficients into the block's."""
    for k in range(block.sparsity.spans.size):
        span = block.sparsity.spans[k]
        add(part(into, span.place, span.size), factor, onward(vector, span.coefficient))
    for i in range(block.subset.trunk.size):
        into[block.sparsity.nodes + i] += factor * vector[block.subset.trunk[i]]


@elementwise
def lean(s: Sampler, tilt: Tilt) -> float:
    """tanh(log(hyper / centre)), which is bounded. So is a share, which acts linearly."""
    ratio = s.chain.hypers[tilt.hyper] / tilt.centre
    return float(ratio - 1 if tilt.is_share else 1 - 2 / (1 + ratio * ratio))


@step
def _stretch(s: Sampler, block: Block) -> float:
    """Set `work.stretch` for the chain's hypers. Returns the log of its Jacobian."""
    stretch, is_stretched = part(s.work.stretch, 0, block.size), False
    for i in range(stretch.size):
        stretch[i] = 1.0
    assign(onward(stretch, block.sparsity.nodes), 1.0, block.widths)
    for k in range(len(s.tilts)):
        if s.tilts[k].stretches.size:
            gather(block, stretch, lean(s, s.tilts[k]), s.tilts[k].stretches)
            is_stretched = True
    return sum_of_logs(stretch) if is_stretched else 0.0


@step
def collapse(s: Sampler, block: Block, is_factored: bool) -> tuple[float, float]:
    """Factor the block at the chain's hypers, and find its whitened mean.

    Returns log p(hypers) - log det L with the prior's constant, and the prior's exponent at the
    chain's coefficients.
    """
    work = s.work
    base = apply_hypers(s, block.subset)
    if not base > -math.inf:
        return -math.inf, 0.0
    _clear_change(s, block.subset)
    exponent = log_prior(s, block.subset)
    clear(part(work.mean, 0, block.size))
    gather(block, work.mean, 1.0, work.gradient)
    for k in range(work.scales.size):
        gather(block, work.mean, work.scales[k], s.chain.gradients[k])
    for k in range(len(s.tilts)):
        gather(block, work.mean, lean(s, s.tilts[k]), s.tilts[k].slopes)
    if not is_factored:
        refactor(s, block)
    factor = work.factors[block.number]
    whiten(block, factor, work.mean)
    return base + factor.log_roots[0] + _stretch(s, block), exponent


@step
def normal_evidence(s: Sampler, block: Block) -> float:
    """The rest of log p(hypers | other blocks), after `collapse`, if the surrogate is the truth."""
    mean = part(s.work.mean, 0, block.size)
    return 0.5 * dot(mean, mean) + normal_likelihood(s)


@step
def normal_likelihood(s: Sampler) -> float:
    """The log-likelihood at the chain's coefficients, if the surrogate is the truth."""
    total = 0.0
    for k in range(len(s.grams)):
        scale, weight, squares = s.work.scales[k], s.grams[k].weight, s.chain.squares[k]
        # A stratum with no rows of its own may hold products, of either sign.
        total += (
            weight * math.log(scale) - scale * math.fabs(squares) if weight else -scale * squares
        )
    return 0.5 * total


@step
def place(s: Sampler, block: Block, share: float) -> None:
    """Set `work.change` from this share of the noise."""
    work = s.work
    for i in range(block.size):
        work.local[i] = work.mean[i] + share * work.stretch[i] * work.noise[i]
    unwhiten(block, work.factors[block.number], work.local)
    for k in range(block.sparsity.spans.size):
        span = block.sparsity.spans[k]
        assign(part(work.change, span.coefficient, span.size), 1.0, onward(work.local, span.place))
    for i in range(block.subset.trunk.size):
        work.change[block.subset.trunk[i]] = work.local[block.sparsity.nodes + i]


@step
def barred_density(s: Sampler, block: Block) -> float:
    """The noise that constraints bar moves no coefficient, and is standard normal by itself."""
    barred, total = s.work.factors[block.number].barred, 0.0
    for k in range(len(barred)):
        along = dot(part(s.work.noise, 0, block.size), barred[k])
        total -= 0.5 * along * along
    return total


@step
def exact_density(s: Sampler, block: Block, with_gradient: bool) -> float:
    """The log-likelihood plus the prior's exponent, at the coefficients that the noise gives."""
    place(s, block, 1.0)
    prior = log_prior(s, block.subset) + barred_density(s, block)
    return prior + log_likelihood(s, block.subset, with_gradient)


@step
def hyper_density(reads: Reads, s: Sampler, block: Block) -> float:
    """log p(hypers | noise, other blocks), up to a constant.

    If an sd is far too small for the origin's effects, the origin first moves to the mean.
    """
    mean = part(s.work.mean, 0, block.size)
    for origins in range(_MOST_ORIGINS):
        base, exponent = collapse(s, block, origins > 0)
        distance = dot(mean, mean) if base > -math.inf else math.nan
        if distance < _FAR:
            if reads is not None and s.options.reads_rows:
                return base + exact_density(s, block, False)
            return base + exponent + normal_evidence(s, block)
        if not distance < math.inf:
            break
        place(s, block, 0.0)
        commit(reads, s, block.subset, block.grams)
    return -math.inf
