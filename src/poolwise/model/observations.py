"""What a family knows about each row."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from poolwise.runtime.arrays import Floats, Ints

LEFT, OBSERVED, RIGHT, INTERVAL = -1, 0, 1, 2


class Observations(NamedTuple):
    """The left-hand side of a formula. Every field has one entry per row."""

    y: Floats  # an ordinal category counts from 0; NaN where the response is not known
    trials: Floats
    se: Floats  # a known standard error, or 0
    weights: Floats  # how many times the row's log-likelihood counts
    censoring: Ints  # LEFT: the value is at most y. RIGHT: it is above y.
    stratum: Ints  # which sigma the row has
    end: Floats  # with INTERVAL, the value is above y and at most this
    # Truncation: only values above `lower` and at most `upper` exist. Each is infinite if it
    # excludes nothing that the family allows. A count's `lower` is the lb of trunc(), less 1.
    lower: Floats
    upper: Floats
    exposure: Floats  # the t of rate(t)

    @classmethod
    def of(cls, y: ArrayLike, **known: ArrayLike) -> Self:
        """Fill in the fields not given, with the array types that kernels are compiled for."""
        response = np.array(y, np.float64)
        rows = cls(
            y=response,
            trials=np.ones(response.size),
            se=np.zeros(response.size),
            weights=np.ones(response.size),
            censoring=np.zeros(response.size, np.int8),
            stratum=np.zeros(response.size, np.uint32),
            end=np.zeros(response.size),
            lower=np.full(response.size, -np.inf),
            upper=np.full(response.size, np.inf),
            exposure=np.ones(response.size),
        )
        for name, values in known.items():
            getattr(rows, name)[:] = values
        return rows

    def covered(self) -> Self:
        """The same rows, with their bounds narrowed to what a censored one says of its value."""
        sides = self.censoring
        above = np.where((sides == RIGHT) | (sides == INTERVAL), self.y, -np.inf)
        most = np.where(sides == INTERVAL, self.end, np.where(sides == LEFT, self.y, np.inf))
        return self._replace(
            lower=np.maximum(self.lower, above), upper=np.minimum(self.upper, most)
        )

    def take(self, rows: Ints | slice) -> Self:
        """Some of the rows."""
        fields: list[Any] = [np.ascontiguousarray(field[rows]) for field in self]
        return type(self)(*fields)
