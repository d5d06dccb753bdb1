"""Slice moves: of the hypers with the noise fixed, and of everything's overall size."""

import math

import numpy as np

from poolwise.jit.compile import step
from poolwise.jit.structs import onward, part
from poolwise.mcmc.kernels.coefficient_priors import log_prior, mixture_correction
from poolwise.mcmc.kernels.hyperpriors import apply_hypers
from poolwise.mcmc.kernels.likelihood import log_likelihood
from poolwise.mcmc.kernels.position import commit
from poolwise.mcmc.kernels.precision import is_lost_in_rounding
from poolwise.mcmc.kernels.state import EVALUATIONS, FAILURES, Block, Move, Reads, Sampler
from poolwise.mcmc.kernels.target import hyper_density
from poolwise.mcmc.kernels.variates import draw_gamma, fill_normal
from poolwise.mcmc.kernels.vectors import assign, dot

# After this many tries the bracket is down to rounding error, and the move keeps its state.
MOST_TRIES = 50

# Rows of `Work.ellipse`.
_HERE, _THERE, _WHITE_HERE, _WHITE_THERE, _SAVED = range(5)
ELLIPSE_ROWS = 5


@step
def shrink_bracket(
    rng: np.random.Generator, low: float, high: float, tried: float
) -> tuple[float, float, float]:
    """Cut the bracket at a failed point, keeping zero inside, and pick the next point."""
    low, high = (tried, high) if tried < 0 else (low, tried)
    return low, high, low + (high - low) * rng.random()


@step
def _locate(s: Sampler, move: Move) -> tuple[float, float]:
    """Note where the hypers are. Returns log(Jacobian / proposal density), and df + radius^2."""
    ellipse, size = s.work.ellipse, move.hypers.size
    white = ellipse[_WHITE_HERE]
    jacobian, distance = 0.0, move.df
    for i in range(size):
        value, power = s.chain.hypers[move.hypers[i]], move.powers[i]
        logarithm = math.log(value)
        jacobian += (1 - power) * logarithm
        here = (math.exp(power * logarithm) if power else logarithm) - move.centre[i]
        white[i] = (here - dot(part(white, 0, i), move.factor[i])) / move.factor[i, i]
        distance += white[i] * white[i]
        ellipse[_HERE, i] = here
    return jacobian + 0.5 * (move.df + size) * math.log(distance), distance


@step
def _draw_there(rng: np.random.Generator, s: Sampler, move: Move, df: float, sums: float) -> None:
    """The ellipse's other axis: a normal whose variance is `sums` over a chi-square on `df`."""
    white = part(s.work.ellipse[_WHITE_THERE], 0, move.hypers.size)
    fill_normal(rng, white)
    assign(white, math.sqrt(sums / (2 * draw_gamma(rng, 0.5 * df))), white)
    for i in range(white.size):
        s.work.ellipse[_THERE, i] = dot(part(white, 0, i + 1), move.factor[i])


@step
def _go_to_angle(s: Sampler, move: Move, angle: float) -> float:
    """Put the hypers at a point of the ellipse. Returns log(Jacobian / proposal density)."""
    ellipse, cosine, sine = s.work.ellipse, math.cos(angle), math.sin(angle)
    jacobian, distance = 0.0, move.df
    for i in range(move.hypers.size):
        position = move.centre[i] + cosine * ellipse[_HERE, i] + sine * ellipse[_THERE, i]
        power = move.powers[i]
        logarithm = math.log(position) / power if power else position
        s.chain.hypers[move.hypers[i]] = math.exp(logarithm)
        jacobian += (1 - power) * logarithm
        white = cosine * ellipse[_WHITE_HERE, i] + sine * ellipse[_WHITE_THERE, i]
        distance += white * white
    return jacobian + 0.5 * (move.df + move.hypers.size) * math.log(distance)


@step
def _record_try(s: Sampler, rise: float) -> None:
    hypers, row = s.chain.hypers, s.record.tries[s.chain.tallies[EVALUATIONS] % len(s.record.tries)]
    row[0] = rise
    assign(part(row, 1, hypers.size), 1.0, s.work.ellipse[_SAVED])
    assign(onward(row, 1 + hypers.size), 1.0, hypers)


@step
def move_hypers(
    rng: np.random.Generator,
    reads: Reads,
    s: Sampler,
    block: Block,
    move: Move,
    density: float,
) -> float:
    """An elliptical slice step around a Student-t (Nishihara, Murray and Adams 2014).

    It first tries independent draws from that Student-t, against the same level. They do not
    depend on where the chain is, so neither does their all failing.
    Takes and returns the block's current `hyper_density`.
    """
    assign(part(s.work.ellipse[_SAVED], 0, s.chain.hypers.size), 1.0, s.chain.hypers)
    correction, distance = _locate(s, move)
    level = density + correction + math.log(rng.random())
    low, high, angle = 0.0, 0.0, 0.5 * math.pi
    for tries in range(move.fresh_tries + MOST_TRIES):
        if tries < move.fresh_tries:
            _draw_there(rng, s, move, move.df, move.df)
        elif tries == move.fresh_tries:
            _draw_there(rng, s, move, move.df + move.hypers.size, distance)
            angle = 2 * math.pi * rng.random()
            low, high = angle - 2 * math.pi, angle
        else:
            low, high, angle = shrink_bracket(rng, low, high, angle)
        correction = _go_to_angle(s, move, angle)
        if correction > -math.inf and not s.stop[0]:
            s.chain.tallies[EVALUATIONS] += 1
            proposed = hyper_density(reads, s, block)
            if len(s.record.tries):
                _record_try(s, proposed - density)
            if level < proposed + correction < math.inf:
                if not is_lost_in_rounding(s, block):
                    return proposed
                s.chain.tallies[FAILURES] += 1  # it may have passed by luck, or deserved to
    s.chain.tallies[FAILURES] += 1
    assign(s.chain.hypers, 1.0, s.work.ellipse[_SAVED])
    return hyper_density(reads, s, block)


@step
def _rescaled_prior(s: Sampler, amount: float) -> float:
    """Scale by exp(amount). Returns the log prior, with that map's Jacobian."""
    hypers, saved = s.chain.hypers, s.work.ellipse[_SAVED]
    dimension = s.chain.coefficients.size
    for k in range(len(s.whole.covariances)):
        own = s.whole.covariances[k]
        dimension -= own.size * (own.levels - own.rank)
    for k in range(hypers.size):
        if s.priors.in_eta_units[k]:
            hypers[k] = saved[k] * math.exp(amount)
            dimension += 1
    assign(s.work.change, math.expm1(amount), s.chain.coefficients)
    total = apply_hypers(s, s.whole) + log_prior(s, s.whole) + mixture_correction(s)
    return total + dimension * amount


@step
def rescale(rng: np.random.Generator, reads: Reads, s: Sampler) -> None:
    """Scale all coefficients and sds by one factor: the direction that separation leaves open.

    The mixtures' precisions are integrated out, so they must be drawn afresh next.
    """
    assign(part(s.work.ellipse[_SAVED], 0, s.chain.hypers.size), 1.0, s.chain.hypers)
    level = _rescaled_prior(s, 0.0) + s.work.log_likelihood[0] + math.log(rng.random())
    last = s.chain.log_steps.size - 1
    width = math.exp(s.chain.log_steps[last])
    high = width * rng.random()
    low = high - width
    amount = low + width * rng.random()
    for tries in range(MOST_TRIES + 1):
        giving_up = tries == MOST_TRIES or s.stop[0]
        prior = _rescaled_prior(s, 0.0 if giving_up else amount)
        if level < prior + log_likelihood(s, s.whole, False) < math.inf or giving_up:
            s.chain.tallies[FAILURES] += giving_up
            s.chain.log_steps[last] += s.options.gain * (0.0 if width > 4 else 0.5)
            break
        s.chain.log_steps[last] -= s.options.gain * 0.5
        low, high, amount = shrink_bracket(rng, low, high, amount)
    commit(reads, s, s.whole, s.grams)
