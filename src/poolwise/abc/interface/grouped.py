"""Hierarchical ABC with the user's simulator for one group."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from poolwise.abc.calling import GroupSimulate
from poolwise.abc.declarations import SCALES, Varying, check_names, continuous, effect_name
from poolwise.abc.groups.custom import CustomModel, VaryingEffect, fit_custom
from poolwise.abc.groups.hierarchy import group_rows
from poolwise.abc.interface.preparing import as_fit, prepare_groups
from poolwise.abc.options import RunOptions
from poolwise.abc.predictors.grouped import GroupedPredictor
from poolwise.abc.predictors.table import ColumnLevels, SimulatorTable, coefficient_names
from poolwise.abc.priors import cut_offs
from poolwise.abc.store import checkpoint_path, seed_for
from poolwise.data.columns import cell, column_of, find_column
from poolwise.data.frames import as_frame
from poolwise.model.priors import LKJ, Prior, as_prior
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Ints
from poolwise.runtime.errors import InputError, check_callable, listing
from poolwise.runtime.files import FilePath


def fit(
    simulator: GroupSimulate,
    data: Any,
    *,
    response: str,
    by: str,
    parameters: Mapping[str, Any],
    columns: str | Sequence[str] = (),
    correlation: Prior | str | None = None,
    simulations: int | None = None,
    draws: int | None = None,
    seed: int | None = None,
    executor: Executor | None = None,
    checkpoint: FilePath | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit a hierarchical model that can only be simulated, at a cost linear in the groups.

    Args:
        simulator: `simulator(parameters, rows, rng)` for one group. Each parameter is an array
            (simulation, 1), and each column of `rows` an array (row,). It returns responses
            (simulation, row), with all its randomness from `rng`.
        data: A pandas or Polars frame, an Arrow table or a dict of columns.
        response: The column that the simulator imitates.
        by: The column that says which group a row is in.
        parameters: By name: a `Varying`, or for a shared parameter a prior or a `Bounded` one.
        columns: Those that the simulator needs in `rows`, which always has `by`.
        correlation: An LKJ prior, such as "lkj(2)", lets the varying parameters be correlated.
        simulations: How many groups to simulate in all. None means until the verdict's
            standard is met, up to a cap.
        draws: How many posterior draws to keep. None means 4,000 or more.
        seed: None means a fresh one, which `Fit.seed` records.
        executor: Where to simulate. It never changes the draws.
        checkpoint: A file that is written after each round, and resumed from.
        progress: Whether slow work shows a bar.

    Raises:
        InputError: For a table, a parameter or an option that cannot be used.
        SimulatorError: If the simulator raises. It carries the parameters that caused that.

    Warns:
        FitWarning: If the budget was too small, or the simulator cannot produce the data.
    """
    check_callable("simulator", simulator)
    seed, path = seed_for(checkpoint, seed), checkpoint_path(checkpoint)
    options = RunOptions(simulations, seed, draws, executor, path, progress)
    varying = _varying(parameters)
    shared = {
        name: continuous(name, own) for name, own in parameters.items() if name not in varying
    }
    columns = [name for name in ([columns] if isinstance(columns, str) else columns) if name != by]
    group_level = [name for own in varying.values() for name in own.predictors]
    table, usable, kinds = _read(data, response, by, [*columns, *group_level])
    labels = kinds[by] or ()
    groups = [usable[own] for own in group_rows(table.numbers(by)[usable].astype(np.intp))]
    for name in group_level:
        _check_constant(table, name, by, groups)
    firsts = np.array([rows[0] for rows in groups])
    y = table.numbers(response)
    seen = usable[~np.isnan(y[usable])]
    model = CustomModel(
        simulate=simulator,
        factor=by,
        labels=labels,
        rows=[table.rows([by, *columns], own) for own in groups],
        observed=[y[own] for own in groups],
        effects=[_effect(name, own, table, kinds, firsts) for name, own in varying.items()],
        shared=shared,
        correlation=_correlation(correlation),
    )
    frame = table.frame
    used = list(dict.fromkeys(find_column(frame, name) for name in table.columns))
    missing = {name: int(table.missing(name).sum()) for name in table.columns}
    lost = getattr(table.columns[by], "levels", ())[len(labels) :]
    notes = [f"Every row was dropped for {by} {listing(lost)}."] if lost else []
    if seen.size < usable.size:
        notes.append(f"Rows that lack only {response} are simulated, and then left out.")
    predictor = GroupedPredictor(
        simulator=simulator,
        data=frame.iloc[usable][used].copy(),
        positions=usable,
        response=response,
        by=by,
        columns=columns,
        kinds={name: levels for name, levels in kinds.items() if name != response},
        scales={name: own.scale for name, own in varying.items()},
        predictors={name: list(own.predictors) for name, own in varying.items()},
        shared=list(shared),
        cut_offs=cut_offs(model.priors),
        discrete=bool(np.all(y[seen] == np.round(y[seen]))),
        rows=seen.size,
        dropped=len(frame) - seen.size,
        dropped_by_column={name: count for name, count in missing.items() if count},
        notes=notes,
    )
    prepare_groups(model, options)
    return as_fit(fit_custom(model, options), predictor, model.priors, options, stacklevel=2)


def _varying(parameters: Mapping[str, Any]) -> dict[str, Varying]:
    check_names(parameters)
    varying = {name: own for name, own in parameters.items() if isinstance(own, Varying)}
    if not varying:
        raise InputError(
            "No parameter varies between groups. Declare one with abc.Varying, or use abc.smc."
        )
    for name, own in varying.items():
        if not isinstance(own.predictors, Mapping):
            example = "{'arm': 'normal(0, 1)'}"
            raise InputError(f"The predictors of {name!r} map columns to priors, as in {example}.")
        if effect_name(name, own.scale) in parameters.keys() - {name}:
            raise InputError(
                f"Two parameters would be reported as {effect_name(name, own.scale)!r}."
            )
    return varying


def _read(
    data: Any, response: str, by: str, others: list[str]
) -> tuple[SimulatorTable, Ints, ColumnLevels]:
    frame = as_frame(data)
    if find_column(frame, response) in [find_column(frame, name) for name in (by, *others)]:
        raise InputError(f"{response!r} is the response, so the simulator cannot take it as well.")
    table = SimulatorTable.read(frame, {**dict.fromkeys(others), by: True, response: False})
    # A row with no response may still be a step or a dose, so the simulator gets it.
    groups, usable = table.numbers(by), table.usable(optional=response)
    usable = usable[np.isin(groups[usable], groups[table.usable()])]
    kinds = table.kinds(usable)
    if len(kinds[by] or ()) < 2:
        raise InputError(
            f"{by!r} needs at least two groups with complete rows, or the spread between groups "
            "cannot be told from their mean. For one group, use abc.smc."
        )
    return table.matched(kinds), usable, kinds


def _check_constant(table: SimulatorTable, name: str, by: str, groups: list[Ints]) -> None:
    values = table.numbers(name)
    for rows in groups:
        if (others := rows[values[rows] != values[rows[0]]]).size:
            raise InputError(
                f"A varying parameter's predictor must be constant within each {by}. "
                f"{cell(column_of(table.frame, name), int(others[0]))}, unlike its group's first "
                "row. List it in `columns`, and give the simulator a shared parameter for it."
            )
    if len({values[rows[0]] for rows in groups}) == 1:
        raise InputError(f"{name!r} is the same in every group, so its effect cannot be estimated.")


def _effect(
    name: str, declared: Varying, table: SimulatorTable, kinds: ColumnLevels, firsts: Ints
) -> VaryingEffect:
    reported = effect_name(name, declared.scale)
    priors = {reported: declared.mean}
    for column, prior in declared.predictors.items():
        priors |= dict.fromkeys(coefficient_names(reported, [column], kinds), prior)
    coefficients = {key: replace(continuous(key, own), linear=True) for key, own in priors.items()}
    design = table.design(declared.predictors, kinds, firsts)
    sd = continuous(f"sd({reported})", declared.sd, low=0)
    return VaryingEffect(name, reported, SCALES[declared.scale], coefficients, design, sd)


def _correlation(prior: Prior | str | None) -> LKJ | None:
    found: object = as_prior(prior) if isinstance(prior, str) else prior
    if found is None or isinstance(found, LKJ):
        return found
    raise InputError(f"correlation takes a prior such as 'lkj(2)', or None, not {prior!r}.")
