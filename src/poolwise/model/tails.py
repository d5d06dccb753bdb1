"""Tail probabilities over densities, which stay in range however far out the tail is.

These iterate, so they do not vectorise: only censored rows need them.
"""

import math

import numpy as np

from poolwise.jit.compile import step
from poolwise.model.observations import LEFT, RIGHT
from poolwise.model.special import log_gamma_rest, mills_ratio

_TOLERANCE = 1e-15
_MOST_TERMS = 2000  # several times what any argument needs
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(28)
_REACH = 9.0  # of those nodes, in sds


@step
def student_tail_ratio(t: float, nu: float, density: float) -> float:
    """P(T > t) over the density at t, for t >= 0.

    With h = nu / 2, it is 1 / (2 density) - t 2F1(h + 1/2, 1; 3/2; t^2 / (nu + t^2)) near zero.
    Farther out it is (1 / t + t / nu) 2F1(1/2, 1; h + 1; -nu / t^2), by Gauss's continued fraction.
    """
    half, square = 0.5 * nu, t * t
    if square < nu and square < 12:
        share, term, total = square / (nu + square), t, t
        for n in range(_MOST_TERMS):
            term *= share * (half + 0.5 + n) / (1.5 + n)
            total += term
            if term <= _TOLERANCE * total:
                return 0.5 / density - total
        return math.nan
    reach, quotient, term, total = nu / square, 1.0, 1.0, 1.0
    for j in range(1, _MOST_TERMS):
        rise = 0.5 * j * (half + 0.5 * (j - 1)) / (half + j - 1)
        link = quotient * rise * (reach / (half + j))
        quotient = 1 / (1 + link)
        term *= -link * quotient
        total += term
        if math.fabs(term) <= _TOLERANCE * total:
            return (1 / t + t / nu) * total
    return math.nan


@step
def gamma_tail_ratio(shape: float, excess: float) -> tuple[int, float]:
    """A tail of log X beyond log(shape) + excess, for X ~ gamma(shape, 1): its side and ratio."""
    if shape > 500 and math.fabs(excess) < 0.1:
        return _gamma_near_mode(shape, excess)
    x = shape * math.exp(excess)
    if x < shape + 1:
        term = total = 1 / shape
        for n in range(1, _MOST_TERMS):
            term *= x / (shape + n)
            total += term
            if term <= _TOLERANCE * total:
                return LEFT, total
        return LEFT, math.nan
    # Legendre's continued fraction, summed as a series of the differences of its convergents.
    base = x - shape + 1
    quotient = term = total = 1 / base
    for n in range(1, _MOST_TERMS):
        link = quotient * n * (shape - n)
        quotient = 1 / (base + 2 * n + link)
        term *= -link * quotient
        total += term
        if math.fabs(term) <= _TOLERANCE * total:
            return RIGHT, total
    return RIGHT, math.nan


@step
def _gamma_near_mode(shape: float, excess: float) -> tuple[int, float]:
    """Temme's uniform expansion, where the series would need about sqrt(shape) terms."""
    root = math.sqrt(shape)
    bend, term = 1.0, 1.0
    for n in range(3, 12):
        term *= excess / n
        bend += term
    z = excess * math.sqrt(bend)  # z^2 / 2 = e^excess - 1 - excess
    first = 1 / 864 + z * (1 / 2835 + z * (-139 / 777600 + z / 25515))
    first = -1 / 3 + z * (1 / 12 + z * (-2 / 135 + z * first))
    second = -1 / 540 + z * (-1 / 288 + z * (1 / 378 - z * (77 / 77760)))
    third = 25 / 6048 - z * (139 / 51840)
    shift = (first + (second + third / shape) / shape) / root
    side = RIGHT if z > 0 else LEFT
    stirling = math.exp((1 / 12 - 1 / (360 * shape * shape)) / shape)
    return side, (mills_ratio(math.fabs(z) * root) + side * shift) * stirling / root


@step
def gamma_log_density(shape: float, excess: float) -> float:
    """That of log X at log(shape) + excess, which `gamma_tail_ratio` is over."""
    return shape * (excess - math.expm1(excess)) - log_gamma_rest(shape)


@step
def _log_logistic(logit: float) -> float:
    return (logit if logit < 0 else 0.0) - math.log1p(math.exp(-math.fabs(logit)))


@step
def beta_log_density(a: float, b: float, logit: float) -> tuple[float, float]:
    """That of logit X, for X ~ beta(a, b), and its derivative."""
    log_x, log_y = _log_logistic(logit), _log_logistic(-logit)
    slope = a * math.exp(log_y) - b * math.exp(log_x)
    # The logs of x and of 1 - x over their means
    low = math.log1p(-slope / a) if math.fabs(slope) < 0.5 * a else log_x + math.log1p(b / a)
    high = math.log1p(slope / b) if math.fabs(slope) < 0.5 * b else log_y + math.log1p(a / b)
    rest = log_gamma_rest(a + b) - log_gamma_rest(a) - log_gamma_rest(b)
    return a * low + b * high + rest, slope


@step
def beta_tail_ratio(a: float, b: float, logit: float) -> tuple[int, float]:
    """A tail of logit X beyond `logit`, for X ~ beta(a, b): its side and ratio.

    The other tail is never so small that subtracting from 1 loses more than three digits of it.
    """
    x, y, side = 1 / (1 + math.exp(-logit)), 1 / (1 + math.exp(logit)), LEFT
    if x * (b + 1) > y * (a + 1):
        a, b, x, y, logit, side = b, a, y, x, -logit, RIGHT
    if a < 0.01 and a < b:
        return -side, _beta_above_spike(a, b, _log_logistic(logit), _log_logistic(-logit))
    precision = (a + b) * x * y
    if precision > 2000 and a * y - b * x < 2 * math.sqrt(precision):
        return side, _beta_near_mode(a, b, x, y)
    return side, _beta_fraction(a, b, x, y)


@step
def _beta_fraction(a: float, b: float, x: float, y: float) -> float:
    """The lower ratio, by DiDonato and Morris's continued fraction. Here y = 1 - x."""
    base = a * y - b * x + 1
    quotient = term = total = (a + 1) / (a * base)
    for n in range(1, _MOST_TERMS):
        inverse = 1 / (a + (2 * n - 2.0) + 1)
        rise = n * (b - n) * x * inverse
        link = quotient * rise * ((a + (n - 1.0)) * inverse) * (a + b + (n - 1.0)) * x
        quotient = 1 / (n + rise + (a + n) / (a + 2 * n + 1) * (base + n * (1 + y)) + link)
        term *= -link * quotient
        total += term
        if math.fabs(term) <= _TOLERANCE * total:
            return total
    return math.nan


@step
def _beta_near_mode(a: float, b: float, x: float, y: float) -> float:
    """The lower ratio by quadrature, where the fraction would need ever more terms."""
    half, total = 0.5 * _REACH / math.sqrt((a + b) * x * y), 0.0
    count, share, sign = (a, x, -1.0) if x < y else (b, y, 1.0)
    for k in range(_NODES.size):
        u = sign * half * (1 + _NODES[k])
        total += _WEIGHTS[k] * math.exp(count * u - (a + b) * math.log1p(share * math.expm1(u)))
    return half * total


@step
def _beta_above_spike(a: float, b: float, log_x: float, log_y: float) -> float:
    """The upper ratio, where a tiny `a` puts nearly all the mass below x.

    A binomial series covers x to the point c from which the fraction converges.
    """
    c = (a + 1) / (a + b + 2)
    gap = math.log(c) - log_x
    total = _beta_fraction(b, a, 1 - c, c) * math.exp(b * math.log1p(-c)) - math.expm1(-a * gap) / a
    term = 1.0
    for n in range(1, _MOST_TERMS):
        term *= (n - b) * c / n
        total -= term * math.expm1(-(a + n) * gap) / (a + n)
        if math.fabs(term) <= _TOLERANCE * total:
            return total * math.exp(a * gap - b * log_y)
    return math.nan
