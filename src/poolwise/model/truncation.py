"""The mean and variance of a response that is kept within bounds.

The common families have closed forms. Any other is summed, or integrated from its tails.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from poolwise.model.family import Family, Values
from poolwise.model.intervals import Cells, support
from poolwise.model.observations import Observations
from poolwise.runtime.arrays import Floats

Moments = tuple[Floats, Floats]

_MOST_TERMS = 300
_LEFT_OVER = 1e-11  # the probability at which a sum stops
_LEAST_PLAIN_MASS = -200.0  # a log probability that SciPy's functions are sure to hold
_STEP = 1 / 8
_NODES = np.arange(-3, 3 + _STEP / 2, _STEP)


def _scale_squared(cells: Cells) -> Floats:
    return np.asarray(cells.own["sigma"] ** 2 + cells.rows.se**2)


def _student(cells: Cells, _: Floats) -> tuple[Floats, float, Floats]:
    nu = cells.own["nu"]
    return nu * _scale_squared(cells) / (nu - 1), 0, 1 / (nu - 1)


def _negative_binomial(cells: Cells, mean: Floats) -> tuple[Floats, Floats, float]:
    rise = mean / (cells.own["shape"] * cells.rows.exposure)
    return mean * (1 + rise), rise, 0


def _binomial(cells: Cells, mean: Floats) -> tuple[Floats, Floats, float]:
    chance = mean / np.maximum(cells.rows.trials, 1)
    return mean * (1 - chance), -chance, 0


def _gamma(cells: Cells, mean: Floats) -> tuple[Floats, Floats, float]:
    scale = mean / cells.own.get("shape", 1.0)
    return mean * scale, scale, 0


def _beta(cells: Cells, mean: Floats) -> tuple[Floats, Floats, Floats]:
    shape = cells.own["shape"]
    return mean * (1 - mean) / shape, (1 - 2 * mean) / shape, -1 / shape


# Families whose E[Y - mean; Y > y] is their density at y times a quadratic in y - mean, which is
# Stein's kernel: its coefficients, from the constant up.
_STEIN: dict[str, Callable[[Cells, Floats], tuple[Floats | float, ...]]] = {
    "gaussian": lambda cells, mean: (_scale_squared(cells), 0, 0),
    "student_t": _student,
    "poisson": lambda cells, mean: (mean, 0, 0),
    "negative_binomial": _negative_binomial,
    "binomial": _binomial,
    "gamma": _gamma,
    "exponential": _gamma,
    "beta": _beta,
}


def moments(family: Family, eta: Floats, own: Values, rows: Observations) -> Moments:
    """The mean and the variance. `family` has those of the whole distribution."""
    cells = Cells.of(family, eta, own, rows)
    with np.errstate(all="ignore"):
        whole = family.mean(cells.eta, cells.own, cells.rows)
        mass = cells.log_mass(cells.lower, cells.upper)
        method = _CLOSED.get(family.name, _by_sum if cells.is_count else _by_tails)
        mean, variance = method(cells, whole, mass)
        is_free = np.isinf(cells.lower) & np.isinf(cells.upper)
        mean = np.where(is_free, whole, mean.clip(cells.lower + cells.is_count, cells.upper))
    return mean.reshape(eta.shape), np.maximum(variance, 0).reshape(eta.shape)


def _by_parts(cells: Cells, mean: Floats, mass: Floats) -> Moments:
    """Integrating by parts leaves only the densities at the bounds."""
    constant, linear, square = _STEIN[cells.family.name](cells, mean)
    first, second = np.zeros((2, mean.size))
    for bound, sign in ((cells.lower, 1), (cells.upper, -1)):
        if (is_bound := np.isfinite(bound)).any():
            gap = np.where(is_bound, bound - mean, 0)
            height = sign * np.exp(cells.log_density(bound) - mass)
            edge = (constant + gap * (linear + gap * square)) * height
            first, second = first + edge, second + (gap + cells.is_count) * edge
    second = (second + constant + linear * first) / (1 - square)
    # An open tail of a Student-t may have no variance, or even no mean.
    nu = np.where(np.isinf(cells.upper - cells.lower), cells.own.get("nu", np.inf), np.inf)
    return np.where(nu > 1, mean + first, np.nan), np.where(nu > 2, second - first**2, np.inf)


def _lognormal(cells: Cells, mean: Floats, mass: Floats) -> Moments:
    """Weighting by y moves a lognormal's eta up by sigma^2."""
    square = _scale_squared(cells)
    moved = (replace(cells, eta=cells.eta + power * square) for power in (1, 2))
    first, second = (own.log_mass(cells.lower, cells.upper) - mass for own in moved)
    mean = np.exp(cells.eta + square / 2 + first)
    return mean, mean**2 * np.expm1(square + second - 2 * first)


def _weibull(cells: Cells, mean: Floats, mass: Floats) -> Moments:
    """(y / scale)^shape is exponential, and weighting by a power of y makes it a gamma."""
    from scipy.special import gammainc, gammaincc, gammaln

    shape = cells.own["shape"]
    log_scale = np.log(mean) - gammaln(1 + 1 / shape)
    low, high = (
        np.exp(shape * (np.log(x.clip(0)) - log_scale)) for x in (cells.lower, cells.upper)
    )

    def moment(power: int) -> Floats:
        a = 1 + power / shape
        above, below = gammaincc(a, low) - gammaincc(a, high), gammainc(a, high) - gammainc(a, low)
        return np.exp(
            power * log_scale + gammaln(a) + np.log(np.where(low > a, above, below)) - mass
        )

    found = np.array([first := moment(1), moment(2) - first**2])
    if (far := np.flatnonzero(mass < _LEAST_PLAIN_MASS)).size:
        found[:, far] = _by_tails(cells.take(far), mean[far], mass[far])
    return found[0], found[1]


_CLOSED = dict.fromkeys(_STEIN, _by_parts) | {"lognormal": _lognormal, "weibull": _weibull}


def _by_sum(cells: Cells, mean: Floats, mass: Floats) -> Moments:
    """Counts are summed from the lowest up, if few enough hold all the probability."""
    lowest = np.maximum(cells.lower + 1, 0)
    beyond = cells.log_mass(lowest + _MOST_TERMS - 1, cells.upper) - mass
    sums, left = np.zeros((3, mean.size)), np.flatnonzero(~(beyond > np.log(_LEFT_OVER)))
    some = cells.take(left)
    for count in range(_MOST_TERMS):
        chance = np.exp(some.log_density(lowest[left] + count) - mass[left])
        sums[:, left] += np.outer([1, count, count * count], chance)
        rest = (sums[0, left] < 1 - _LEFT_OVER) & (lowest[left] + count < some.upper)
        if not rest.any():
            break
        some, left = some.take(np.flatnonzero(rest)), left[rest]
    found = np.array([lowest + sums[1], sums[2] - sums[1] ** 2])
    if (wide := np.flatnonzero(beyond > np.log(_LEFT_OVER))).size:
        found[:, wide] = _by_tails(cells.take(wide), mean[wide], mass[wide])
    return found[0], found[1]


def _by_tails(cells: Cells, mean: Floats, mass: Floats) -> Moments:
    """E (Y - c)^k is the integral of k d^(k - 1) P(Y lies beyond c by d), on both sides of c.

    The nodes crowd doubly exponentially toward c and toward each end. A count is spread evenly over
    the unit below it, which makes its tails continuous.
    """
    least, most = support(cells.family, cells.rows)
    low, high = np.maximum(cells.lower, least), np.minimum(cells.upper, most)
    spread = np.sqrt(cells.family.variance(cells.eta, cells.own, cells.rows))
    centre, spread = mean.clip(low, high), np.minimum(spread, high - low)
    first, second = np.zeros((2, mean.size))
    for sign, room in ((1, high - centre), (-1, centre - low)):
        for node in _NODES if room.any() else ():
            reach = spread * np.exp(np.pi / 2 * np.sinh(node))
            gap = 1 / (1 / reach + 1 / room)
            chance = _beyond(cells, centre + sign * gap, sign, mass)
            term = np.where(gap > 0, _STEP * np.pi / 2 * np.cosh(node) * gap**2 / reach * chance, 0)
            first, second = first + sign * term, second + 2 * gap * term
    return centre + first + cells.is_count / 2, second - first**2 - cells.is_count / 12


def _beyond(cells: Cells, y: Floats, sign: int, mass: Floats) -> Floats:
    def at(end: Floats) -> Floats:
        limits = (end, cells.upper) if sign > 0 else (cells.lower, end)
        return np.nan_to_num(np.exp(cells.log_mass(*limits) - mass))

    if not cells.is_count:
        return at(y)
    return at(np.floor(y)) * (1 - y % 1) + at(np.floor(y) + 1) * (y % 1)
