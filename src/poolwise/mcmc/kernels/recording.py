"""Writing down where a chain is: at its coefficients plus any change not yet committed."""

from poolwise.jit.compile import step
from poolwise.jit.structs import onward, part
from poolwise.mcmc.kernels.state import JUMPS, LAST, MEAN, SQUARES, Sampler
from poolwise.mcmc.kernels.vectors import add, assign, clear


@step
def _record_effects(s: Sampler, draw: int) -> None:
    """Update each group effect's running moments, and keep every `stride`-th draw."""
    record, p = s.record, s.whole.places.size
    reported = part(s.work.gradient, p, record.effects.shape[1])
    clear(reported)
    for k in range(len(s.priors.covariances)):
        covariance = s.priors.covariances[k]
        levels = covariance.levels
        for i in range(covariance.size):
            into = part(s.work.gradient, covariance.first + i * levels, levels)
            for j in range(i, covariance.size):
                first = covariance.first + j * levels
                add(into, covariance.basis[i, j], onward(s.chain.coefficients, first))
                add(into, covariance.basis[i, j], onward(s.work.change, first))
    mean, squares = record.moments[MEAN], record.moments[SQUARES]
    jumps, last = record.moments[JUMPS], record.moments[LAST]
    share, follows = 1 / (draw + 1), 1.0 if draw else 0.0
    for i in range(reported.size):
        surprise = reported[i] - mean[i]
        mean[i] += share * surprise
        squares[i] += (1 - share) * surprise * surprise
    for i in range(reported.size):
        jumps[i] += follows * (reported[i] - last[i]) * (reported[i] - last[i])
        last[i] = reported[i]
    if draw % record.stride == 0:
        assign(record.effects[draw // record.stride], 1.0, reported)


@step
def record_draw(s: Sampler, sweep: int) -> None:
    """Fill one row of the trace and, after warm-up, record the group effects."""
    draw, p = s.record.trace[sweep], s.whole.places.size
    assign(part(draw, 0, p), 1.0, s.chain.coefficients)
    add(part(draw, 0, p), 1.0, s.work.change)
    assign(onward(draw, p), 1.0, s.chain.hypers)
    if s.record.effects.size:
        _record_effects(s, s.record.earlier + sweep)
