"""Rows with no response: a simulator gets them, and the engine never sees their outputs."""

from dataclasses import dataclass

import numpy as np

from poolwise.abc.calling import Named, real_array
from poolwise.abc.groups.calling import GroupColumns, GroupSimulate
from poolwise.runtime.arrays import Floats

_OBSERVED = "\0observed"  # no column's name


def with_unobserved(rows: GroupColumns, response: Floats) -> GroupColumns:
    """The places of the observed rows go first, since the first entry sets the outputs' length."""
    return GroupColumns({_OBSERVED: np.flatnonzero(~np.isnan(response)), **rows})


@dataclass(frozen=True)
class ObservedOnly:
    """A simulator of rows from `with_unobserved`."""

    simulate: GroupSimulate

    def __call__(self, parameters: Named, rows: GroupColumns, rng: np.random.Generator) -> Floats:
        """(simulation, observed row)"""
        observed = rows.pop(_OBSERVED)
        wanted = len(next(iter(parameters.values()))), len(next(iter(rows.values())))
        responses = real_array(self.simulate(parameters, rows, rng), "The simulator's result")
        if responses.shape != wanted:
            raise ValueError(
                f"It must return an array of shape {wanted}, not {responses.shape}: a value for "
                "every row, even one whose response is missing."
            )
        return responses[:, observed]
