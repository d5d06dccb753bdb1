"""Calling a user's simulator for one group."""

from collections.abc import Callable
from typing import Any

import numpy as np

from poolwise.abc.calling import Named, call
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, listing


class GroupColumns(dict[str, Any]):
    """One group's columns, by name. It says what to do about a column that is not there."""

    def __missing__(self, name: str) -> Any:
        raise LookupError(f"rows has only {listing(self)}. Add {name!r} to `columns`.")


GroupSimulate = Callable[[Named, GroupColumns, np.random.Generator], Any]


def simulate_group(
    simulate: GroupSimulate,
    parameters: Named,
    rows: GroupColumns,
    label: str,
    rng: np.random.Generator,
) -> Floats:
    """Responses (simulation, row). Parameters go in as columns, which broadcast against rows."""

    def bound(columns: Named, rng: np.random.Generator) -> Any:
        return simulate(
            columns, GroupColumns({name: own.copy() for name, own in rows.items()}), rng
        )

    columns = {name: values[:, None] for name, values in parameters.items()}
    responses = call(bound, columns, rng, f" for group {label!r}")
    wanted = len(next(iter(columns.values()))), len(next(iter(rows.values())))
    if responses.shape != wanted:
        raise InputError(
            f"For {wanted[0]:,} draws of group {label!r}, which has {wanted[1]:,} rows, the "
            f"simulator must return an array of shape {wanted}, not {responses.shape}."
        )
    return responses
