"""Autocorrelated residuals, as rows that are independent given their predecessors.

Each row also reads its predecessor's linear predictors, as further ones with the same coefficients.

With r and q the two residuals and c their correlation, a row's square (r - c q)^2 / (1 - c^2) is

    (r^2 - q^2) / 2 + (1 - c) / (1 + c) (r + q)^2 / 4 + (1 + c) / (1 - c) (r - q)^2 / 4.

So where steps have few lengths, each length has two strata, and no sweep reads the rows. The first
terms of a series add up to half the squares at its ends.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolwise.model.model import Model
from poolwise.model.series import NEVER, signs
from poolwise.runtime.arrays import Floats, Ints

MOST_LENGTHS = 20


@dataclass(frozen=True)
class Lag:
    """For one response, in the model's order of rows."""

    response: int
    previous: Ints  # a series' first row has itself
    steps: Floats

    @cached_property
    def lengths(self) -> Floats:
        """Of the steps, each once."""
        return np.unique(self.steps[self.steps < NEVER])

    def table(self, weights: Floats) -> Floats:
        """For `PriorTables.steps`."""
        totals = [weights[self.steps == length].sum() for length in self.lengths]
        return np.column_stack([self.lengths, signs(self.lengths), totals])

    def pattern(self, stratum: int) -> Floats:
        """A stratum's weights between each row and its predecessor, (2, 2, row)."""
        if stratum:
            sign, own = (1.0 if stratum % 2 else -1.0), self.lengths[(stratum - 1) // 2]
            return np.asarray(np.array([[1, sign], [sign, 1]])[..., None] * (self.steps == own) / 4)
        ends, follows = np.zeros((2, 2, self.steps.size)), self.steps < NEVER
        ends[0, 0] = 1 - follows / 2
        ends[0, 0, self.previous[follows]] -= 1 / 2
        return ends


def find_lags(model: Model) -> list[Lag]:
    """A series passes over rows with no weight. Its others must all have the same."""
    return [
        Lag(place, *own.moments.previous(own.rows.weights > 0))
        for place, own in enumerate(model.responses)
        if own.moments is not None
    ]
