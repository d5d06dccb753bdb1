"""Each family's distribution, written twice more: in SciPy, and at 50 digits where SciPy gives out.

A family with no entry here fails every test in tests/model/test_families.py.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import mpmath
import numpy as np
from scipy import stats
from scipy.special import gamma

mp = mpmath.mp.clone()
mp.dps = 50

_CDF = {
    "logit": lambda x: 1 / (1 + mp.exp(-x)),
    "probit": mp.ncdf,
    "cloglog": lambda x: -mp.expm1(-mp.exp(x)),
}
_SF = {
    "logit": lambda x: _CDF["logit"](-x),
    "probit": lambda x: mp.ncdf(-x),
    "cloglog": lambda x: mp.exp(-mp.exp(x)),
}
_LATENT = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


@dataclass(frozen=True)
class Reference:
    """Every function takes a case: its link, y, eta, trials and `own` parameters."""

    scipy: Callable  # a frozen distribution
    density: Callable  # the density or probability of y
    own: list  # parameter vectors: an ordinary one first, and then extremes
    y: list
    tail: Callable | None = None  # tail(case, side) is P(Y > y) for side 1, and P(Y <= y) for -1
    trials: float = 1


def _binomial(c):
    chances = _CDF[c.link](c.eta) ** c.y * _SF[c.link](c.eta) ** (c.trials - c.y)
    return mp.binomial(c.trials, c.y) * chances


def _poisson(c):
    return mp.exp(c.y * c.eta - mp.exp(c.eta)) / mp.factorial(c.y)


def _negative_binomial(c):
    shape, mean = c.own[0], mp.exp(c.eta)
    ways = mp.gamma(c.y + shape) / (mp.gamma(shape) * mp.factorial(c.y))
    return ways * (shape / (shape + mean)) ** shape * (mean / (shape + mean)) ** c.y


def _student(t, nu):
    return (1 + t * t / nu) ** (-(nu + 1) / 2) / (mp.sqrt(nu) * mp.beta(nu / 2, 0.5))


def _beyond(density, start, side, width):
    """A tail by quadrature, for where mpmath's own series do not converge."""
    height = density(start)
    with mp.workdps(35):
        points = [0, 1, 4, 16, 80]
        area = mp.quad(
            lambda u: density(start + side * width * u) / height, points, method="gauss-legendre"
        )
    return height * width * area


def _student_tail(c, side):
    nu, t = c.own[0], side * (c.y - c.eta) / c.own[1]
    if nu < 1000:
        small = mp.betainc(nu / 2, 0.5, 0, nu / (nu + t * t), regularized=True) / 2
    else:
        width = (nu + t * t) / (nu * (abs(t) + 1))
        small = _beyond(lambda x: _student(x, nu), abs(t), 1, width)
    return small if t > 0 else 1 - small


def _log_gamma_density(excess, shape):
    return mp.exp(shape * (mp.log(shape) + excess - mp.exp(excess)) - mp.loggamma(shape))


def _gamma_tail(c, side):
    return _log_gamma_tail(c.own[0], mp.log(c.y) - c.eta, side)


def _log_gamma_tail(shape, excess, side):
    x, smaller = shape * mp.exp(excess), 1 if excess > 0 else -1
    if shape < 100 or excess > 1:
        small = mp.gammainc(shape, *((x, mp.inf) if smaller > 0 else (0, x)), regularized=True)
    else:
        width = 1 / (abs(x - shape) + mp.sqrt(x))
        small = _beyond(lambda d: _log_gamma_density(d, shape), excess, smaller, width)
    return small if side == smaller else 1 - small


def _logit_beta_tail(a, b, logit, side):
    """By the plain continued fraction, or by quadrature where that is slow."""
    with mp.workdps(130):
        x, y = _CDF["logit"](logit), _SF["logit"](logit)
        if x * (b + 1) > y * (a + 1):
            a, b, x, y, logit, side = b, a, y, x, -logit, -side
        level = mp.loggamma(a + b) - mp.loggamma(a) - mp.loggamma(b)

        def density(u):
            return mp.exp(a * u - (a + b) * mp.log1p(mp.exp(u)) + level)

        if min(a, b) > 1e4 and a * y - b * x < 3 * mp.sqrt(a * y):
            lower = _beyond(density, logit, -1, 1 / (abs(a * y - b * x) + mp.sqrt(a * y)))
        else:
            before, now, n, found = (0, 1), (1, 1), 0, 0
            while abs(now[0] / now[1] - found) > mp.mpf(10) ** -110:
                found = now[0] / now[1]
                odd = -(a + n) * (a + b + n) * x / ((a + 2 * n) * (a + 2 * n + 1))
                n += 1
                for link in (odd, n * (b - n) * x / ((a + 2 * n - 1) * (a + 2 * n))):
                    before, now = now, (now[0] + link * before[0], now[1] + link * before[1])
                if n > 400 and abs(now[0] / now[1] / found - 1) < 1e-35:
                    break
            lower = density(logit) * now[0] / now[1] / a
        return lower if side < 0 else 1 - lower


def _binomial_tail(c, side):
    if c.y == c.trials:
        return mp.mpf(side < 0)
    logit = mp.log(_CDF[c.link](c.eta) / _SF[c.link](c.eta))
    return _logit_beta_tail(c.y + 1, c.trials - c.y, logit, -side)


def _beta_tail(c, side):
    a, b = c.own[0] * _CDF["logit"](c.eta), c.own[0] * _SF["logit"](c.eta)
    return _logit_beta_tail(a, b, mp.log(c.y) - mp.log1p(-c.y), side)


def _beta(c):
    a, b = c.own[0] * _CDF["logit"](c.eta), c.own[0] * _SF["logit"](c.eta)
    return c.y ** (a - 1) * (1 - c.y) ** (b - 1) / mp.beta(a, b)


def _ordinal(c):
    a, b = (bound - c.eta for bound in [-mp.inf, *c.own, mp.inf][int(c.y) : int(c.y) + 2])
    return _SF[c.link](a) - _SF[c.link](b) if a > 0 else _CDF[c.link](b) - _CDF[c.link](a)


def _table(chances):
    return stats.rv_discrete(values=(np.arange(len(chances)), chances))()


class _WithAtoms:
    """A continuous SciPy distribution, with point masses at 0 and 1."""

    def __init__(self, inner, zero, one):
        self.inner, self.zero, self.one, self.rest = inner, zero, one, 1 - zero - one

    def pdf(self, y):
        between = np.where((y == 1) & (self.one > 0), self.one, self.rest * self.inner.pdf(y))
        return np.where(y == 0, self.zero, between)

    def cdf(self, y):
        return self.rest * self.inner.cdf(y) + self.zero * (y >= 0) + self.one * (y >= 1)

    def logpdf(self, y):
        return np.log(self.pdf(y))

    def logcdf(self, y):
        return np.log(self.cdf(y))

    def logsf(self, y):
        with np.errstate(divide="ignore"):
            return np.log(self.rest * self.inner.sf(y) + self.one * (y < 1))

    def mean(self):
        return self.rest * self.inner.mean() + self.one

    def var(self):
        return self.rest * self.inner.moment(2) + self.one - self.mean() ** 2

    def std(self):
        return np.sqrt(self.var())


class _CountWithZeros(stats.rv_discrete):
    """SciPy's own table of values would lose the digits of small upper tails."""

    def _pmf(self, k):
        return self.chances[k.astype(int)]

    def _sf(self, k):
        return np.r_[self.chances[:0:-1].cumsum()[::-1], 0][k.astype(int)]

    def _munp(self, n):
        return self.chances @ np.arange(self.chances.size) ** n


def _inflated(inner, own, masses=lambda own: (own[-1], 0), y=None):
    """With `y`, the inner family is continuous, and has no likelihood at an atom."""

    def scipy(c):
        if y:
            return _WithAtoms(inner.scipy(c), *masses(c.own))
        chances = (1 - c.own[-1]) * inner.scipy(c).pmf(np.arange(1000))
        chances[0] += c.own[-1]
        return type("Counts", (_CountWithZeros,), {"chances": chances})(b=999)()

    def is_atom(c):
        return bool(y) and (c.y == 0 or (c.y == 1 and masses(c.own)[1] > 0))

    def density(c):
        zero, one = masses(c.own)
        rest = 0 if is_atom(c) else (1 - zero - one) * inner.density(c)
        return rest + zero * (c.y == 0) + one * (c.y == 1)

    def tail(c, side):
        zero, one = masses(c.own)
        rest = int((side > 0) == (c.y == 0)) if is_atom(c) else inner.tail(c, side)
        return (1 - zero - one) * rest + zero * (side < 0) + one * ((side > 0) == (c.y < 1))

    return Reference(scipy, density, own, y or inner.y, tail, inner.trials)


def _above_zero(counts):
    def at_zero(c):
        return counts.density(SimpleNamespace(**vars(c) | {"y": mp.mpf(0)}))

    def scipy(c):
        whole = counts.scipy(c)
        return SimpleNamespace(pmf=lambda k: (k > 0) * whole.pmf(k) / whole.sf(0))

    def density(c):
        with mp.workdps(150):
            return (c.y > 0) * counts.density(c) / (1 - at_zero(c))

    def tail(c, side):
        with mp.workdps(150):
            crossing = 1 - at_zero(c)
        above = counts.tail(c, 1) / crossing
        if side > 0 or above < 0.5:
            return above if side > 0 else 1 - above
        return (c.y > 0) * (counts.tail(c, -1) - at_zero(c)) / crossing

    return Reference(scipy, density, counts.own, counts.y, tail)


def _sigma_last(inner):
    def moved(function):
        return lambda c, *side: function(SimpleNamespace(**vars(c) | {"own": c.own[-1:]}), *side)

    return Reference(moved(inner.scipy), moved(inner.density), [], [], moved(inner.tail))


def _softmax(c, exp):
    odds = [exp(x) for x in (0, c.eta, *c.own)]
    return [x / sum(odds) for x in odds]


def _weibull_hazard(c):
    shape = c.own[0] if c.own else 1
    return shape, (c.y * mp.gamma(1 + mp.mpf(1) / shape) / mp.exp(c.eta)) ** shape


def _weibull(c):
    shape, hazard = _weibull_hazard(c)
    return shape * hazard / c.y * mp.exp(-hazard)


def _weibull_tail(c, side):
    hazard = _weibull_hazard(c)[1]
    return mp.exp(-hazard) if side > 0 else -mp.expm1(-hazard)


def _skewed(c, sqrt):
    """The usual location and scale of a skew normal."""
    skew, sigma = c.own
    mean = sqrt(2 / mp.pi if sqrt is mp.sqrt else 2 / np.pi) * skew / sqrt(1 + skew**2)
    scale = sigma / sqrt(1 - mean**2)
    return c.eta - scale * mean, scale


def _skew_normal(c):
    location, scale = _skewed(c, mp.sqrt)
    return 2 * mp.npdf(c.y, location, scale) * mp.ncdf(c.own[0] * (c.y - location) / scale)


def _skew_normal_tail(c, side):
    location, scale = _skewed(c, mp.sqrt)
    z, skew = (c.y - location) / scale, c.own[0]
    if z > 0:
        z, skew, side = -z, -skew, -side
    steep = 1 + skew**2
    below = _beyond(
        lambda x: 2 * mp.npdf(x) * mp.ncdf(abs(skew) * x), z, -1, 1 / (mp.sqrt(steep) - steep * z)
    )
    below = below if skew > 0 else 2 * mp.ncdf(z) - below
    return below if side < 0 else 1 - below


def _exgaussian(c):
    tail, sigma = c.own
    k, u = sigma / tail, (c.y - c.eta + tail) / sigma
    return mp.exp(k * k / 2 - k * u) * mp.ncdf(u - k) / tail


def _exgaussian_tail(c, side):
    tail, sigma = c.own
    return mp.ncdf(-side * (c.y - c.eta + tail) / sigma) + side * tail * _exgaussian(c)


def _laplace(c):
    q, r = c.own[0], (c.y - c.eta) / c.own[1]
    return q * (1 - q) / c.own[1] * mp.exp(-r * (q - (r < 0)))


def _laplace_tail(c, side):
    smaller = 1 if c.y > c.eta else -1
    small = _laplace(c) * c.own[1] / (c.own[0] if smaller > 0 else 1 - c.own[0])
    return small if side == smaller else 1 - small


def _beta_binomial(c, counts):
    a, b = c.own[0] * _CDF["logit"](c.eta), c.own[0] * _SF["logit"](c.eta)
    n = int(c.trials)
    ways = (mp.binomial(n, k) * mp.rf(a, k) * mp.rf(b, n - k) for k in counts)
    return mp.fsum(ways) / mp.rf(c.own[0], n)


_COUNTS = [0, 1, 7, 300, 2e5, 5e8]
_AMOUNTS = [1e-200, 0.02, 1.0, 3.5, 4e9]
_POISSON = Reference(
    lambda c: stats.poisson(np.exp(c.eta)),
    _poisson,
    [[]],
    _COUNTS,
    lambda c, side: _log_gamma_tail(c.y + 1, c.eta - mp.log(c.y + 1), -side),
)
_NEGATIVE_BINOMIAL = Reference(
    lambda c: stats.nbinom(c.own[0], 1 / (1 + np.exp(c.eta) / c.own[0])),
    _negative_binomial,
    [[2.5], [1e-4], [900], [1e14]],
    _COUNTS,
    lambda c, side: _logit_beta_tail(c.y + 1, c.own[0], c.eta - mp.log(c.own[0]), -side),
)
REFERENCES = {
    "gaussian": Reference(
        lambda c: stats.norm(c.eta, c.own[0]),
        lambda c: mp.npdf(c.y, c.eta, c.own[0]),
        [[0.7], [1e-3], [1e6]],
        [-3, 0.4, 1e4],
        lambda c, side: mp.ncdf(side * (c.eta - c.y) / c.own[0]),
    ),
    "bernoulli": Reference(
        lambda c: stats.bernoulli(_LATENT[c.link].cdf(c.eta)), _binomial, [[]], [0, 1]
    ),
    "binomial": Reference(
        lambda c: stats.binom(c.trials, _LATENT[c.link].cdf(c.eta)),
        _binomial,
        [[]],
        [0, 1, 5, 12],
        _binomial_tail,
        trials=12,
    ),
    "poisson": _POISSON,
    "negative_binomial": _NEGATIVE_BINOMIAL,
    "student_t": Reference(
        lambda c: stats.t(c.own[0], c.eta, c.own[1]),
        lambda c: _student((c.y - c.eta) / c.own[1], c.own[0]) / c.own[1],
        [[7, 0.7], [0.3, 1e-3], [60, 1], [1e12, 2]],
        [-3, 1e4],
        _student_tail,
    ),
    "lognormal": Reference(
        lambda c: stats.lognorm(c.own[0], scale=np.exp(c.eta)),
        lambda c: mp.npdf(mp.log(c.y), c.eta, c.own[0]) / c.y,
        [[0.4], [1e-3], [30]],
        _AMOUNTS,
        lambda c, side: mp.ncdf(side * (c.eta - mp.log(c.y)) / c.own[0]),
    ),
    "gamma": Reference(
        lambda c: stats.gamma(c.own[0], scale=np.exp(c.eta) / c.own[0]),
        lambda c: _log_gamma_density(mp.log(c.y) - c.eta, c.own[0]) / c.y,
        [[2.5], [0.01], [490], [510], [1e10]],
        [0.02, 4e9],
        _gamma_tail,
    ),
    "beta": Reference(
        lambda c: stats.beta(*c.own[0] * stats.logistic.cdf([c.eta, -c.eta])),
        _beta,
        [[6], [0.01], [1e4], [1e11]],
        [1e-200, 0.02, 0.5, 0.9, 1 - 1e-13],
        _beta_tail,
    ),
    "ordinal": Reference(
        lambda c: _table(np.diff(_LATENT[c.link].cdf(np.r_[-np.inf, c.own, np.inf] - c.eta))),
        _ordinal,
        [[-1, 0.2, 1.5], [-40, 3, 3.001]],
        [0, 1, 2, 3],
        lambda c, side: (_SF if side > 0 else _CDF)[c.link]([*c.own, mp.inf][int(c.y)] - c.eta),
    ),
    "zero_inflated_poisson": _inflated(_POISSON, [[0.3], [1e-12], [1 - 1e-9]]),
    "zero_inflated_negative_binomial": _inflated(
        _NEGATIVE_BINOMIAL, [[2.5, 0.3], [1e-3, 1e-12], [1e14, 0.9]]
    ),
}
_SHAPES_AND_SHARES = [[2.5, 0.3], [1e-2, 1e-12], [1e10, 0.9]]
REFERENCES |= {
    "weibull": Reference(
        lambda c: stats.weibull_min(c.own[0], scale=np.exp(c.eta) / gamma(1 + 1 / c.own[0])),
        _weibull,
        [[1.7], [0.05], [4.5]],
        _AMOUNTS,
        _weibull_tail,
    ),
    "exponential": Reference(
        lambda c: stats.expon(scale=np.exp(c.eta)), _weibull, [[]], _AMOUNTS, _weibull_tail
    ),
    "shifted_lognormal": Reference(
        lambda c: stats.lognorm(c.own[1], c.own[0], np.exp(c.eta)),
        lambda c: mp.npdf(mp.log(c.y - c.own[0]), c.eta, c.own[1]) / (c.y - c.own[0]),
        [[0.2, 0.4], [1e-12, 1e-3], [0.999999, 30]],
        [1.0, 3.5, 4e9],
        lambda c, side: mp.ncdf(side * (c.eta - mp.log(c.y - c.own[0])) / c.own[1]),
    ),
    "skew_normal": Reference(
        lambda c: stats.skewnorm(c.own[0], *_skewed(c, np.sqrt)),
        _skew_normal,
        [[-3, 0.7], [1e-9, 1e-3], [0.6, 1.2], [300, 30]],
        [-3, 1e4],
        _skew_normal_tail,
    ),
    "exgaussian": Reference(
        lambda c: stats.exponnorm(c.own[0] / c.own[1], c.eta - c.own[0], c.own[1]),
        _exgaussian,
        [[1.1, 0.7], [1e-7, 2], [3, 0.01], [1e6, 1e5]],
        [-3, 1e4],
        _exgaussian_tail,
    ),
    "asymmetric_laplace": Reference(
        lambda c: stats.laplace_asymmetric(
            np.sqrt(c.own[0] / (1 - c.own[0])), c.eta, c.own[1] / np.sqrt(c.own[0] * (1 - c.own[0]))
        ),
        _laplace,
        [[0.3, 0.7], [0.001, 1e-3], [0.999, 1e6]],
        [-3, 1e4],
        _laplace_tail,
    ),
    "beta_binomial": Reference(
        lambda c: stats.betabinom(c.trials, *c.own[0] * stats.logistic.cdf([c.eta, -c.eta])),
        lambda c: _beta_binomial(c, [int(c.y)]),
        [[6], [0.01], [1e4], [1e12]],
        [0, 1, 5, 12],
        lambda c, side: _beta_binomial(c, [k for k in range(13) if (k > c.y) == (side > 0)]),
        trials=12,
    ),
    "categorical": Reference(
        lambda c: _table(_softmax(c, np.exp)),
        lambda c: _softmax(c, mp.exp)[int(c.y)],
        [[-0.5, 0.8], [-400, 900]],
        [0, 1, 2, 3],
    ),
    "zero_inflated_binomial": _inflated(REFERENCES["binomial"], [[0.3], [1e-12], [1 - 1e-9]]),
    "hurdle_poisson": _inflated(_above_zero(_POISSON), [[0.3], [1e-12], [1 - 1e-9]]),
    "hurdle_negative_binomial": _inflated(_above_zero(_NEGATIVE_BINOMIAL), _SHAPES_AND_SHARES),
    "hurdle_gamma": _inflated(REFERENCES["gamma"], _SHAPES_AND_SHARES, y=[0, 0.02, 4e9]),
    "hurdle_lognormal": _inflated(
        _sigma_last(REFERENCES["lognormal"]),
        [[0.3, 0.4], [1e-12, 1e-3], [0.9, 30]],
        lambda own: (own[0], 0),
        [0, *_AMOUNTS],
    ),
    "zero_inflated_beta": _inflated(REFERENCES["beta"], _SHAPES_AND_SHARES, y=[0, 0.02, 0.9]),
    "zero_one_inflated_beta": _inflated(
        REFERENCES["beta"],
        [[6, 0.3, 0.4], [0.01, 1e-12, 0.5], [1e4, 0.9, 1e-9]],
        lambda own: (own[1] * (1 - own[2]), own[1] * own[2]),
        [0, 0.02, 0.9, 1],
    ),
}


def case(family, eta, own, y=None):
    """The arguments of a reference's functions."""
    trials = REFERENCES[family.name].trials
    return SimpleNamespace(link=family.link.name, eta=eta, own=own, y=y, trials=trials)


def exact(family, y, eta, own, side):
    """The log-likelihood, and its derivative in eta by a central difference."""
    reference, step = REFERENCES[family.name], mp.mpf(10) ** -14

    def at(point):
        c = case(family, point, [mp.mpf(value) for value in own], mp.mpf(y))
        return mp.log(reference.tail(c, side) if side else reference.density(c))

    above, below = at(eta + step), at(eta - step)
    return float((above + below) / 2), float((above - below) / (2 * step))
