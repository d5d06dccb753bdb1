"""Tail probabilities over densities, which stay in range however far out the tail is.

These iterate, so they do not vectorise: only censored rows need them.
"""

import math

from poolwise.jit.compile import step
from poolwise.model.observations import LEFT, RIGHT
from poolwise.model.special import mills_ratio

_TOLERANCE = 1e-15
_MOST_TERMS = 2000  # several times what any argument needs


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
