"""How users declare a simulator's parameters."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field

from poolwise.abc.priors import Bounds, TruncatedPrior, truncated
from poolwise.model.priors import Prior, as_prior
from poolwise.runtime.errors import InputError, one_of

SCALES = {"identity": Bounds(), "log": Bounds(0), "logit": Bounds(0, 1)}


@dataclass(frozen=True)
class Bounded:
    """A parameter whose prior is cut off at `low` or `high`: Bounded("normal(0, 1)", low=0)."""

    prior: Prior | str
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Population:
    """For the plain core: `size` values, normal on a scale, round earlier parameters or numbers.

    The sign of the sd is ignored, so a normal prior on it acts as a folded normal.
    """

    mean: str | float
    sd: str | float
    size: int
    scale: str = "identity"


@dataclass(frozen=True)
class Varying:
    """For `abc.fit`: a parameter that differs between groups, normally on its scale.

    On that scale, `mean` is the prior of the population's mean, `sd` that of the spread between
    groups, and `predictors` maps columns that are constant within a group to their effects' priors.
    """

    mean: Prior | str
    sd: Prior | str
    scale: str = "identity"
    predictors: Mapping[str, Prior | str] = field(default_factory=dict)


def effect_name(name: str, scale: str) -> str:
    """A varying parameter as it is reported: "ka", or "log(ka)"."""
    return name if one_of("scale", scale, SCALES) == "identity" else f"{scale}({name})"


def as_parameter(name: str, declared: object, low: float = -math.inf) -> TruncatedPrior:
    """A prior, as text or an object, or a `Bounded` one."""
    high = math.inf
    if isinstance(declared, Bounded):
        if not all(isinstance(end, numbers.Real) for end in (declared.low, declared.high)):
            raise InputError(f"The bounds of {name!r} must be numbers.")
        low, high = max(declared.low, low), declared.high
        declared = declared.prior
    if isinstance(declared, str) and declared.startswith("half_"):
        declared, low = declared.removeprefix("half_"), max(low, 0)
    if isinstance(declared, Varying | Population):
        raise InputError(
            f"{name!r} cannot be a {type(declared).__name__} here. Varying is for abc.fit, and "
            "Population for abc.rejection and abc.smc."
        )
    parameter = truncated(as_prior(declared), low, high)
    parameter.prior.distribution()  # refuses a prior that nothing can be drawn from
    if not parameter.support.low < parameter.support.high:
        raise InputError(
            f"{parameter.prior} rules out every value that {name!r} can take, or all but one. "
            "Write a known value into the simulator."
        )
    return parameter


def continuous(name: str, declared: object, low: float = -math.inf) -> TruncatedPrior:
    """For the hierarchical engine, which learns each likelihood through its gradient."""
    parameter = as_parameter(name, declared, low)
    parameter.prior.density()  # refuses a discrete prior
    return parameter


def check_names(parameters: object) -> None:
    """Refuse anything but a mapping from names."""
    named = isinstance(parameters, Mapping) and all(isinstance(key, str) for key in parameters)
    if not named or not parameters:
        raise InputError("parameters maps names to priors, such as {'rate': 'exponential(1)'}.")
