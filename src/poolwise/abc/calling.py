"""Calling a user's simulator: checking what it returns, and saying which parameters broke it."""

import copy
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from poolwise.runtime.arrays import Bools, Floats
from poolwise.runtime.errors import InputError, listing

Named = Mapping[str, Floats]  # parameters by name; the first axis is the simulation
Simulate = Callable[[Named, np.random.Generator], Any]

LARGEST = 1e100  # a larger result counts as failed: its square would soon overflow


class SimulatorError(InputError):
    """A simulator raised an exception. `parameters` holds the values that caused it, by name."""

    def __init__(self, message: str, parameters: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.parameters = dict(parameters or {})


def _attempt(simulate: Simulate, parameters: Named, part: slice, rng: np.random.Generator) -> Any:
    # Copies, so that a simulator which writes to its arguments cannot alter what is recorded.
    with np.errstate(all="ignore"):
        return simulate({name: values[part].copy() for name, values in parameters.items()}, rng)


def _narrow(simulate: Simulate, parameters: Named, rng: np.random.Generator) -> slice:
    """The fewest neighbouring simulations that halving finds to fail by themselves."""

    def fails(part: slice) -> bool:
        try:
            _attempt(simulate, parameters, part, copy.deepcopy(rng))
        except Exception:
            return True
        return False

    part = slice(0, len(next(iter(parameters.values()))))
    while (middle := (part.start + part.stop) // 2) > part.start:
        half = next(filter(fails, (slice(part.start, middle), slice(middle, part.stop))), None)
        if half is None:
            break
        part = half
    return part


def _blame(error: Exception, parameters: Named, part: slice, where: str) -> SimulatorError:
    count = part.stop - part.start
    values = {name: np.squeeze(values[part]).tolist() for name, values in parameters.items()}
    shown = ", ".join(f"{name}={value}" for name, value in values.items())
    if count > 1:
        shown = f"a batch of {count:,} draws, though with neither half of it (see .parameters)"
    message = f"The simulator failed{where} with {shown}. {type(error).__name__}: {error}"
    if count > 1:
        shapes = listing(f"{name} {own.shape}" for name, own in parameters.items())
        message += f" It must make a whole batch at once. The parameters' shapes were {shapes}."
    if isinstance(error, TypeError | IndexError) and re.search("cast|integer", str(error)):
        message += " Numbers arrive as floats: use .astype(int) or .astype(bool) on them."
    return SimulatorError(message, values)


def call(
    simulate: Simulate, parameters: Named, rng: np.random.Generator, where: str = ""
) -> Floats:
    """The simulator's result as numbers. `where` completes "The simulator failed ..."."""
    before = copy.deepcopy(rng)
    try:
        result = _attempt(simulate, parameters, slice(None), rng)
    except Exception as error:
        raise _blame(error, parameters, _narrow(simulate, parameters, before), where) from error
    return real_array(result, "The simulator's result")


def real_array(result: Any, source: str) -> Floats:
    """Refuse anything but an array of real numbers."""
    try:
        if result is not None and not np.iscomplexobj(result):
            return np.asarray(result, np.float64)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{source} must be an array of real numbers, not {result!r:.80}.")


def succeeded(results: Floats) -> Bools:
    """Which simulations did not fail, among (simulation, result)."""
    if max(results.max(), -results.min()) < LARGEST:
        return np.ones(len(results), bool)
    return np.asarray(np.all(np.abs(results) < LARGEST, axis=1))


def finite_only(parameters: Floats, results: Floats) -> tuple[Floats, Floats]:
    """Drop the failed simulations from (parameter, simulation) and (simulation, result)."""
    valid = succeeded(results)
    return (parameters, results) if valid.all() else (parameters[:, valid], results[valid])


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
