"""One form that holds the log density of every scalar prior, so compiled code has no cases."""

import math
from typing import Any, NamedTuple

import numpy as np

from poolwise.jit.compile import kernel, step
from poolwise.runtime.arrays import Floats


class Density(NamedTuple):
    """Between `low` and `high`, with r = (x - location) / scale, the log density is

    - square r^2 - absolute |r| - heavy log(1 + r^2) - log_square ((log x - location) / scale)^2
    + power log x + complement log(1 - x) - inverse / x + a constant.
    """

    low: float = -math.inf
    high: float = math.inf
    location: float = 0.0
    scale: float = 1.0
    square: float = 0.0
    absolute: float = 0.0
    heavy: float = 0.0
    log_square: float = 0.0
    power: float = 0.0
    complement: float = 0.0
    inverse: float = 0.0

    def at(self, values: Floats) -> Floats:
        """The log density at each value."""
        flat = np.array(values, np.float64).ravel()
        _evaluate_in_place(np.array([self], DENSITY_RECORD), flat)
        return flat.reshape(np.shape(values))

    def at_few(self, values: list[float]) -> list[float]:
        """The same, with nothing to compile."""
        interpreted: Any = log_density
        return [interpreted.py_func(self, value) for value in values]


DENSITY_RECORD = np.dtype([(name, np.float64) for name in Density._fields])


@step
def log_density(density: Any, x: float) -> float:
    """Evaluate a record of dtype DENSITY_RECORD."""
    if not density.low < x < density.high:
        return -math.inf
    r = (x - density.location) / density.scale
    # Absent terms are skipped: zero times an overflow would be NaN.
    total = 0.0
    if density.square:
        total -= density.square * r * r
    if density.absolute:
        total -= density.absolute * math.fabs(r)
    if density.heavy:
        size = math.fabs(r)
        total -= density.heavy * (math.log1p(r * r) if size < 1e100 else 2 * math.log(size))
    if density.power:
        total += density.power * math.log(x)
    if density.log_square:
        r = (math.log(x) - density.location) / density.scale
        total -= density.log_square * r * r
    if density.complement:
        total += density.complement * math.log1p(-x)
    if density.inverse:
        total -= density.inverse / x
    return total


@kernel
def _evaluate_in_place(density: Any, values: Floats) -> None:
    for i in range(values.size):
        values[i] = log_density(density[0], values[i])
