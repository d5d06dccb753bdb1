"""Link functions: from the mean of the response to the linear predictor, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from poolwise.jit.compile import callback
from poolwise.jit.vectormath import exp
from poolwise.runtime.arrays import Floats


@dataclass(frozen=True)
class Link:
    """eta = forward(mean), and mean = inverse(eta)."""

    name: str
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    # The inverse as a compiled kernel that works in place, if the sampler may need it.
    kernel: Callable[[Floats], None] | None = None
    has_units: bool = False  # eta changes by more than a shift with the response's unit
    has_pole: bool = False  # the mean is infinite at eta = 0, so it has no average over groups

    def __reduce__(self) -> str:
        return next(name for name, own in globals().items() if own is self)


def _special() -> Any:
    from scipy import special  # slow to import, and most fits never need it

    return special


def _quiet_exp(eta: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(eta)


@callback
def _keep(values: Floats) -> None:
    pass


@callback
def _exponentiate(values: Floats) -> None:
    for i in range(values.size):
        values[i] = exp(values[i])


@callback
def _logistic(values: Floats) -> None:
    for i in range(values.size):
        values[i] = 1 / (1 + exp(-values[i]))


IDENTITY = Link("identity", lambda mean: mean, lambda eta: eta, _keep, has_units=True)
LOG = Link("log", np.log, _quiet_exp, _exponentiate)
LOGIT = Link(
    "logit", lambda p: np.log(p) - np.log1p(-p), lambda eta: 1 / (1 + _quiet_exp(-eta)), _logistic
)
INVERSE = Link("inverse", lambda mean: 1 / mean, lambda eta: 1 / eta, has_units=True, has_pole=True)
INVERSE_SQUARE = Link(
    "1/mu^2",
    lambda mean: 1 / (mean * np.abs(mean)),
    lambda eta: eta**-0.5,
    has_units=True,
    has_pole=True,
)
SQRT = Link("sqrt", np.sqrt, np.square, has_units=True)
SOFTPLUS = Link(
    "softplus",
    lambda mean: mean + np.log(-np.expm1(-mean)),
    lambda eta: np.logaddexp(0, eta),
    has_units=True,
)
CAUCHIT = Link("cauchit", lambda p: -1 / np.tan(np.pi * p), lambda eta: np.arctan2(1, -eta) / np.pi)
PROBIT = Link("probit", lambda p: _special().ndtri(p), lambda eta: _special().ndtr(eta))
CLOGLOG = Link("cloglog", lambda p: np.log(-np.log1p(-p)), lambda eta: -np.expm1(-_quiet_exp(eta)))

# The links that families of each kind take.
FOR_AMOUNTS = IDENTITY, LOG, INVERSE, SOFTPLUS
FOR_LOCATIONS = *FOR_AMOUNTS, LOGIT, PROBIT, CLOGLOG, CAUCHIT
FOR_COUNTS = IDENTITY, LOG, SQRT, SOFTPLUS
FOR_SHARES = LOGIT, PROBIT, CLOGLOG, CAUCHIT, IDENTITY, LOG
