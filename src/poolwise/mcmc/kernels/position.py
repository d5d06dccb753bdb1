"""Making a proposed change the chain's own."""

from poolwise.jit.compile import step
from poolwise.jit.structs import onward, part
from poolwise.mcmc.kernels.likelihood import move_eta
from poolwise.mcmc.kernels.state import Gram, Reads, Sampler, Subset
from poolwise.mcmc.kernels.vectors import add, add_dots, add_rows, clear, dot
from poolwise.runtime.arrays import Floats


@step
def _subtract_product(s: Sampler, subset: Subset, gram: Gram, gradient: Floats) -> None:
    """gradient -= Gram matrix @ change, where change is zero outside the subset."""
    change, p = s.work.change, subset.places.size
    add_rows(gradient, -1.0, change, gram.dense, subset.trunk, 0)
    for k in range(len(subset.covariances)):
        covariance = subset.covariances[k]
        moved = part(change, covariance.first, covariance.size * covariance.levels)
        add_dots(gradient, -1.0, moved, gram.dense, s.whole.trunk, covariance.first)
    grouped, moved = onward(gradient, p), onward(change, p)
    for i in range(gram.targets.size):
        size = gram.starts[i + 1] - gram.starts[i]
        columns = onward(gram.columns, gram.starts[i])
        values = part(gram.values, gram.starts[i], size)
        if size > 16 and columns[size - 1] - columns[0] < size:  # fully crossed
            grouped[gram.targets[i]] -= dot(values, onward(moved, columns[0]))
            continue
        total = 0.0
        for j in range(size):
            total += values[j] * moved[columns[j]]
        grouped[gram.targets[i]] -= total


@step
def commit(reads: Reads, s: Sampler, subset: Subset, grams: tuple[Gram, ...]) -> None:
    """Move the chain by `work.change`."""
    chain, change = s.chain, s.work.change
    for k in range(len(grams)):
        gradient = chain.gradients[k]
        before = dot(change, gradient)
        _subtract_product(s, subset, grams[k], gradient)
        chain.squares[k] -= before + dot(change, gradient)
    add(chain.coefficients, 1.0, change)
    if reads is not None:
        move_eta(s, subset)
    clear(change)
