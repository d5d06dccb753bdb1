"""Prior distributions, as objects or as text such as "normal(0, 2.5)"."""

import math
import numbers
import re
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar

import numpy as np

from poolwise.model.density import Density
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, one_of

__all__ = [
    "LKJ",
    "Beta",
    "Cauchy",
    "Constant",
    "Dirichlet",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfNormal",
    "Horseshoe",
    "InvGamma",
    "Laplace",
    "LogNormal",
    "Normal",
    "Prior",
    "StudentT",
    "Uniform",
    "as_prior",
]

_BY_NAME: dict[str, type["Prior"]] = {}
_SIGNED = ("mean", "location", "low", "high", "value")


@dataclass(frozen=True)
class Prior:
    """A distribution for one parameter. `str` gives text that `as_prior` reads back."""

    name: ClassVar[str]
    is_normal_mixture: ClassVar[bool] = False  # so that it can be integrated out with its block

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "name"):
            _BY_NAME.setdefault(cls.name, cls)

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None and field.default is None:
                continue
            signed = field.name in _SIGNED
            number = isinstance(value, numbers.Real) and math.isfinite(value)
            if not number or not (signed or value > 0):
                kind = "a finite number" if signed else "a positive, finite number"
                raise InputError(
                    f"The {field.name} of {self.name}() must be {kind}, not {value!r}."
                )
            object.__setattr__(self, field.name, float(value))

    def __str__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        arguments = [
            format(x, spec) if spec else repr(x).removesuffix(".0") for x in given.values()
        ]
        if len(given) < len(fields(self)):
            arguments = [f"{name}={text}" for name, text in zip(given, arguments, strict=True)]
        return f"{self.name}({', '.join(arguments)})"

    def density(self) -> Density:
        """The log density up to a constant, in the form that compiled code reads."""
        raise NotImplementedError

    def distribution(self) -> Any:
        """The same distribution in SciPy, for quantiles and draws."""
        raise NotImplementedError

    def log_density(self, values: Floats) -> Floats:
        """The log density up to a constant; minus infinity outside the support."""
        return self.density().at(values)

    def draw(
        self,
        rng: np.random.Generator,
        size: int | tuple[int, ...],
        low: float = -math.inf,
        high: float = math.inf,
    ) -> Floats:
        """Independent draws, truncated to lie between `low` and `high`."""
        distribution = self.distribution()
        # Work in whichever tail keeps its digits.
        if distribution.cdf(low) > 0.5:
            least, most, quantile = distribution.sf(high), distribution.sf(low), distribution.isf
        else:
            least, most, quantile = distribution.cdf(low), distribution.cdf(high), distribution.ppf
        if not least < most:
            raise InputError(f"{self} has no weight between {low:g} and {high:g} to draw from.")
        return np.asarray(quantile(rng.uniform(least, most, size)))


def scipy_stats() -> Any:
    """`scipy.stats`, imported on first use."""
    from scipy import stats  # slow to import, and an exact fit never needs it

    return stats


@dataclass(frozen=True)
class Normal(Prior):
    """normal(mean, sd)"""

    mean: float
    sd: float
    name = "normal"
    is_normal_mixture = True

    def density(self) -> Density:
        return Density(location=self.mean, scale=self.sd, square=0.5)

    def distribution(self) -> Any:
        return scipy_stats().norm(self.mean, self.sd)


@dataclass(frozen=True)
class StudentT(Prior):
    """student_t(df, location, scale)"""

    df: float
    location: float
    scale: float
    name = "student_t"
    is_normal_mixture = True

    def density(self) -> Density:
        scale = self.scale * math.sqrt(self.df)
        return Density(location=self.location, scale=scale, heavy=(self.df + 1) / 2)

    def distribution(self) -> Any:
        return scipy_stats().t(self.df, self.location, self.scale)


@dataclass(frozen=True)
class Cauchy(Prior):
    """cauchy(location, scale)"""

    location: float
    scale: float
    name = "cauchy"
    is_normal_mixture = True

    def density(self) -> Density:
        return Density(location=self.location, scale=self.scale, heavy=1.0)

    def distribution(self) -> Any:
        return scipy_stats().cauchy(self.location, self.scale)


@dataclass(frozen=True)
class Laplace(Prior):
    """laplace(location, scale)"""

    location: float
    scale: float
    name = "laplace"
    is_normal_mixture = True

    def density(self) -> Density:
        return Density(location=self.location, scale=self.scale, absolute=1.0)

    def distribution(self) -> Any:
        return scipy_stats().laplace(self.location, self.scale)


@dataclass(frozen=True)
class Horseshoe(Prior):
    """horseshoe(global_scale, slab_scale), for coefficients of which most may be near zero.

    With neither scale, it applies to the change for one sd of each column, and both are defaults.
    """

    global_scale: float | None = None
    slab_scale: float | None = None
    name = "horseshoe"
    is_normal_mixture = True

    def density(self) -> Density:
        raise InputError(f"{self} is only for a formula's coefficients, with method='exact'.")

    def distribution(self) -> Any:
        return self.density()


@dataclass(frozen=True)
class Flat(Prior):
    """flat(): every value equally likely. It is improper, so nothing can be drawn from it."""

    name = "flat"
    is_normal_mixture = True

    def density(self) -> Density:
        return Density()

    def distribution(self) -> Any:
        raise InputError("Nothing can be drawn from flat(). Give a proper prior in its place.")


@dataclass(frozen=True)
class Constant(Prior):
    """constant(value): the parameter is not estimated."""

    value: float
    name = "constant"

    def density(self) -> Density:
        return Density()

    def distribution(self) -> Any:
        return scipy_stats().rv_discrete(values=([0], [1]))(loc=self.value)

    def draw(
        self,
        rng: np.random.Generator,
        size: int | tuple[int, ...],
        low: float = -math.inf,
        high: float = math.inf,
    ) -> Floats:
        return np.full(size, self.value)


@dataclass(frozen=True)
class HalfNormal(Prior):
    """half_normal(location, scale): the upper half of a normal."""

    location: float
    scale: float
    name = "half_normal"

    def density(self) -> Density:
        return Density(low=self.location, location=self.location, scale=self.scale, square=0.5)

    def distribution(self) -> Any:
        return scipy_stats().halfnorm(self.location, self.scale)


@dataclass(frozen=True)
class Exponential(Prior):
    """exponential(rate)"""

    rate: float
    name = "exponential"

    def density(self) -> Density:
        return Density(low=0.0, scale=1 / self.rate, absolute=1.0)

    def distribution(self) -> Any:
        return scipy_stats().expon(scale=1 / self.rate)


@dataclass(frozen=True)
class Gamma(Prior):
    """gamma(shape, rate)"""

    shape: float
    rate: float
    name = "gamma"

    def density(self) -> Density:
        return Density(low=0.0, power=self.shape - 1, scale=1 / self.rate, absolute=1.0)

    def distribution(self) -> Any:
        return scipy_stats().gamma(self.shape, scale=1 / self.rate)


@dataclass(frozen=True)
class InvGamma(Prior):
    """inv_gamma(shape, scale)"""

    shape: float
    scale: float
    name = "inv_gamma"

    def density(self) -> Density:
        return Density(low=0.0, power=-self.shape - 1, inverse=self.scale)

    def distribution(self) -> Any:
        return scipy_stats().invgamma(self.shape, scale=self.scale)


@dataclass(frozen=True)
class LogNormal(Prior):
    """lognormal(mean, sd), which are those of the logarithm"""

    mean: float
    sd: float
    name = "lognormal"

    def density(self) -> Density:
        return Density(low=0.0, power=-1.0, location=self.mean, scale=self.sd, log_square=0.5)

    def distribution(self) -> Any:
        return scipy_stats().lognorm(self.sd, scale=math.exp(self.mean))


@dataclass(frozen=True)
class Uniform(Prior):
    """uniform(low, high)"""

    low: float
    high: float
    name = "uniform"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low >= self.high:
            raise InputError(f"In {self}, low must be less than high.")

    def density(self) -> Density:
        return Density(low=self.low, high=self.high)

    def distribution(self) -> Any:
        return scipy_stats().uniform(self.low, self.high - self.low)


@dataclass(frozen=True)
class Beta(Prior):
    """beta(a, b)"""

    a: float
    b: float
    name = "beta"

    def density(self) -> Density:
        return Density(low=0.0, high=1.0, power=self.a - 1, complement=self.b - 1)

    def distribution(self) -> Any:
        return scipy_stats().beta(self.a, self.b)


@dataclass(frozen=True)
class Dirichlet(Prior):
    """dirichlet(alpha), for one of some shares that add up to 1. Each has an alpha of its own."""

    alpha: float
    name = "dirichlet"

    def density(self) -> Density:
        return Beta(self.alpha, 1).density()

    def distribution(self) -> Any:
        """That of a share before all are divided by their sum."""
        return scipy_stats().gamma(self.alpha)


@dataclass(frozen=True)
class LKJ(Prior):
    """lkj(eta), for a whole correlation matrix: its density is det(matrix)^(eta - 1)."""

    eta: float
    name = "lkj"

    def density(self) -> Density:
        raise InputError(f"{self} is a prior for correlations only.")

    def distribution(self) -> Any:
        return self.density()

    def partial(self, dimension: int, column: int) -> Beta:
        """The prior of (1 + r) / 2, for the canonical partial correlations r in one column."""
        shape = self.eta + (dimension - 2 - column) / 2
        return Beta(shape, shape)

    def draw_factors(self, rng: np.random.Generator, size: int, dimension: int) -> Floats:
        """Lower Cholesky factors of correlation matrices, (size, dimension, dimension)."""
        factors = np.zeros((size, dimension, dimension))
        for row in range(dimension):
            left = np.ones(size)
            for column in range(row):
                prior = self.partial(dimension, column)
                partial = 2 * rng.beta(prior.a, prior.b, size) - 1
                factors[:, row, column] = left * partial
                left = left * np.sqrt(1 - partial**2)
            factors[:, row, row] = left
        return factors


def as_prior(prior: object) -> Prior:
    """A prior object as it is, or the one that text such as "cauchy(0, 2.5)" names."""
    if isinstance(prior, Prior):
        return prior
    call = re.fullmatch(r"(\w+)\s*\(([^()]*)\)", prior.strip()) if isinstance(prior, str) else None
    if call is None:
        raise InputError(f"A prior is written like 'normal(0, 2.5)', not {prior!r}.")
    kind = _BY_NAME[one_of("prior", call[1].lower(), _BY_NAME)]
    wanted = [field.name for field in fields(kind)]
    arguments = [part.rpartition("=") for part in call[2].split(",")] if call[2].strip() else []
    try:
        # An argument with no name takes that of its place.
        places = zip(wanted, arguments, strict=False)
        named = {key.strip() or name: float(value) for name, (key, _, value) in places}
        if len(named) < len(arguments):
            raise ValueError
        return kind(**named)
    except InputError:
        raise
    except (TypeError, ValueError):
        form = f"{kind.name}({', '.join(wanted)})"
        raise InputError(f"Cannot read the prior {prior!r}: write {form}, with numbers.") from None
