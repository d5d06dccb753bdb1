"""Link functions: from the mean of the response to the linear predictor, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from poolwise.runtime.arrays import Floats


@dataclass(frozen=True)
class Link:
    """eta = forward(mean), and mean = inverse(eta)."""

    name: str
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]


def _special() -> Any:
    from scipy import special  # slow to import, and most fits never need it

    return special


def _quiet_exp(eta: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(eta)


IDENTITY = Link("identity", lambda mean: mean, lambda eta: eta)
LOG = Link("log", np.log, _quiet_exp)
LOGIT = Link("logit", lambda p: np.log(p) - np.log1p(-p), lambda eta: 1 / (1 + _quiet_exp(-eta)))
PROBIT = Link("probit", lambda p: _special().ndtri(p), lambda eta: _special().ndtr(eta))
CLOGLOG = Link("cloglog", lambda p: np.log(-np.log1p(-p)), lambda eta: -np.expm1(-_quiet_exp(eta)))
