"""Special functions for family kernels, written so that loops over them vectorise."""

import math

from poolwise.jit.compile import elementwise
from poolwise.jit.vectormath import exp, log, log_near_one

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@elementwise
def mills_ratio(x: float) -> float:
    """P(Z > x) over the normal density at x, for x >= 0, to a relative 5e-15.

    It is the degree-20 Chebyshev interpolant of (x + 5) times the ratio, in t = (x - 5) / (x + 5).
    """
    inverse = 1 / (x + 5)
    t = 1 - 10 * inverse
    u = t * t
    even = 1.029614762632759e-06 + u * (-1.3235479091513562e-07 + u * 1.0172452686624457e-08)
    even = 4.1780043722506996e-05 + u * (-6.886394188523581e-06 + u * even)
    even = -0.001999965013221132 + u * (-0.0001488200349775032 + u * even)
    even = 0.4136447157044494 + u * (0.05212550282275842 + u * even)
    even = 1.928081047153154 + u * (1.2415470615746182 + u * even)
    odd = 7.125669902129914e-08 + u * -5.171009952816669e-09
    odd = 9.94905705474988e-06 + u * (-8.039949678409409e-07 + u * odd)
    odd = 0.0013658548257428843 + u * (-0.00012472238616144875 + u * odd)
    odd = -0.1732547341803674 + u * (-0.007503281964842049 + u * odd)
    odd = -1.6678665951890286 + u * (-0.7859110755418633 + u * odd)
    return (even + t * odd) * inverse


@elementwise
def _log_share(x: float, u: float) -> float:
    """log(x u), for u = 1 / (x + 8). It keeps its digits even where x u rounds to about 1."""
    return -8 * u * (1 + 4 * u) if x > 1e9 else log_near_one(x * u, -8 * u)


@elementwise
def log_gamma_rest(x: float) -> float:
    """log Gamma(x) - (x log x - x), for x > 0, to about 1e-14.

    Densities cancel the large part in closed form. This is Stirling's series at x + 8, moved back.
    """
    u = 1 / (x + 8)
    t = u * u
    series = -1 / 1680 + t * (1 / 1188 + t * (-691 / 360360 + t * (1 / 156)))
    series = u * (1 / 12 + t * (-1 / 360 + t * (1 / 1260 + t * series)))
    # x (x + 1) ... (x + 7) u^8, with the factors paired from the outside in
    pair = (x * u) * (1 - u)
    steps = (pair * (pair + 6 * t)) * ((pair + 10 * t) * (pair + 12 * t))
    shift = -x * _log_share(x, u) - 8
    return shift - log(steps * math.sqrt(x + 8)) + (series + LOG_ROOT_TWO_PI)


@elementwise
def digamma_rest(x: float) -> float:
    """digamma(x) - log x, the derivative of `log_gamma_rest`."""
    u = 1 / (x + 8)
    t = u * u
    series = -1 / 240 + t * (1 / 132 + t * (-691 / 32760 + t * (1 / 12)))
    series = 0.5 * u + t * (1 / 12 + t * (-1 / 120 + t * (1 / 252 + t * series)))
    # 1 / x + ... + 1 / (x + 7), paired likewise
    pair = (x * u) * (1 - u)
    outer = (2 * pair + 6 * t) / (pair * (pair + 6 * t))
    inner = (2 * pair + 22 * t) / ((pair + 10 * t) * (pair + 12 * t))
    return -_log_share(x, u) - series - (2 - 9 * u) * u * (outer + inner)


@elementwise
def hazard_excess(x: float, hazard: float) -> float:
    """hazard - x, for the normal's hazard at x. Far out it is taken from its own series."""
    inverse = 1 / x
    t = inverse * inverse
    series = 1 - t * (2 - t * (10 - t * (74 - t * (706 - t * 8162))))
    return inverse * series if x > 40 else hazard - x


@elementwise
def normal_tail(x: float) -> tuple[float, float]:
    """log P(Z > x), plus x^2 / 2 if x is positive; and the hazard, the density over that tail."""
    ratio, height = mills_ratio(math.fabs(x)), exp(-0.5 * x * x - LOG_ROOT_TWO_PI)
    tail = ratio if x > 0 else 1 - height * ratio
    return log(tail) - (LOG_ROOT_TWO_PI if x > 0 else 0.0), (1.0 if x > 0 else height) / tail
