"""Means and contrasts for the fit of a simulator, whose rows may depend on each other.

A column that is constant within groups, such as an arm, is set for everyone. One that changes
within them, such as time, picks rows out, so that each keeps its group's history.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from poolwise.abc.predictors.grouped import GroupedPredictor
from poolwise.abc.predictors.table import SimulatorTable
from poolwise.data.columns import as_list, find_column, label_of, matching_columns
from poolwise.data.frames import as_frame
from poolwise.posterior.fit import Fit
from poolwise.posterior.prediction.predictive import Request
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, one_of, suggestion
from poolwise.workflow.answers.answer import Answer
from poolwise.workflow.answers.grid import number_of, place_among
from poolwise.workflow.results import convergence_caveat

_PRESENTATION = ("level", "interval", "rope")
_OPTIONS = ("groups", "data", "seed", "parameter", *_PRESENTATION)
_MOST_VALUES = 20  # a numeric column with no more than these needs no `at`
_MOST_SETTINGS = 200  # each is a run of the simulator over the whole table
_GROUPS = {
    "average": "the whole population of groups",
    "typical": "a typical group",
    "fitted": "the fitted groups alone",
    "new": "groups that have not been seen",
}


def _model_of(fit: Fit) -> GroupedPredictor:
    if not isinstance(fit.model, GroupedPredictor):
        raise InputError(
            "A simulator of the whole data set takes no columns. Use fit.summary or fit.predict."
        )
    return fit.model


def _named(model: GroupedPredictor, name: object) -> str:
    known = list(model.kinds)
    if found := matching_columns(known, name):
        return known[found[0]]
    raise InputError(f"The model has no predictor {name!r}. {suggestion(name, known)}")


def _settings(model: GroupedPredictor, at: object) -> dict[str, list[Any]]:
    if at is not None and not isinstance(at, Mapping):
        raise InputError("at maps columns to values, such as {'week': 12} or {'week': [0, 12]}.")
    return {_named(model, name): as_list(values) for name, values in (at or {}).items()}


def _values(table: SimulatorTable, name: str, numeric: bool, given: list[Any] | None) -> list[Any]:
    """Those that were asked for, each once, or else all that the rows have."""
    if given == []:
        raise InputError(f"at gives no value for {name!r}.")
    if not numeric:
        levels = list(getattr(table.columns[name], "levels", ()))
        chosen = [levels[place_among(name, value, levels)] for value in given or levels]
        return list(dict.fromkeys(chosen))
    own = np.unique(table.numbers(name)[table.usable()]).tolist()
    if given is None and len(own) > _MOST_VALUES:
        raise InputError(f"{name!r} has {len(own):,} different values. Say which to use with at.")
    numbers = dict.fromkeys(number_of(name, value) for value in given or own)
    return [int(number) if number.is_integer() else number for number in numbers]


def _echo(name: str, parameters: Any, rows: Any, rng: object) -> Floats:
    """A simulator whose every response is one of its parameters."""
    return np.asarray(parameters[name].repeat(len(next(iter(rows.values()))), axis=1))


def means(fit: Fit, columns: list[Any], at: object, options: Mapping[str, Any]) -> Answer:
    """The expected response, or with `parameter` that parameter on its natural scale."""
    model, data = _model_of(fit), options.get("data")
    for option in options:
        one_of("option for a simulator", option, [*_OPTIONS, "at", "by"])
    if (parameter := options.get("parameter")) is not None:
        parameter = one_of("parameter", parameter, [*model.scales, *model.shared])
        model = replace(model, simulator=partial(_echo, parameter))
    frame = fit.own_rows(replaceable=True) if data is None else as_frame(data)
    varied, given = [_named(model, name) for name in columns], _settings(model, at)
    # A given table need not name a group, or have the columns that are set for everyone.
    fillers = {model.by: "new"} | {x: (model.kinds[x] or ["0"])[0] for x in (*varied, *given)}
    absent = [name for name in fillers if not matching_columns(frame.columns.tolist(), name)]
    frame = frame.assign(**{name: fillers[name] for name in absent})
    factors = {name: levels is not None for name, levels in model.kinds.items()}
    table = SimulatorTable.read(frame, factors).matched(model.kinds)
    grid = {x: _values(table, x, not factors[x], given.get(x)) for x in (*varied, *given)}
    usable = table.usable()
    groups = table.numbers(model.by)[usable]
    picking = [
        name
        for name in grid
        if name == model.by
        or pd.Series(table.numbers(name)[usable]).groupby(groups).nunique().max() > 1
    ]
    setting = [name for name in grid if name not in picking]
    if math.prod(len(grid[name]) for name in setting) > _MOST_SETTINGS:
        raise InputError(f"That is over {_MOST_SETTINGS} combinations. Choose some values with at.")
    kind = options.get("groups") or ("fitted" if model.by in grid else "average")
    seed = fit.seed if options.get("seed") is None else options["seed"]
    request = Request(seed=seed, groups=kind, outcomes=False)
    cells: dict[Any, Floats] = {}
    for values in product(*(grid[name] for name in setting)):
        changed = frame.copy()
        for name, value in zip(setting, values, strict=True):
            changed[find_column(frame, name)] = value
        rows = model.predictive(fit.posterior, changed, request)
        totals = _totals(rows, table, {name: grid[name] for name in picking})
        cells |= {(values, picked): own for picked, own in totals.items()}
    every = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    keys = [tuple(tuple(cell[x] for x in own) for own in (setting, picking)) for cell in every]
    axes = {name: own for name, own in grid.items() if name in varied or len(own) > 1}
    told = [f"Each row counts once, and this is for {_GROUPS[kind]}."]
    told += [f"Everyone is given each {name} in turn." for name in setting]
    told += [f"Each {name} is averaged over its own rows alone." for name in picking]
    return Answer(
        quantity=f"expected {parameter or model.response}",
        axes=axes,
        computed=np.column_stack([cells[key] for key in keys]),
        averaged_over=" ".join(told),
        at={name: own[0] for name, own in grid.items() if name not in axes},
        remarks=tuple(convergence_caveat(fit)),
        **{name: options[name] for name in _PRESENTATION if name in options},
    )


def _totals(
    rows: Any, table: SimulatorTable, picking: Mapping[str, list[Any]]
) -> dict[tuple[Any, ...], Floats]:
    """The mean of the rows that have each combination of values, a group at a time."""
    combinations = list(product(*picking.values()))
    columns = [table.values(name, rows.positions) for name in picking]
    shares = np.ones((len(combinations), rows.positions.size))
    for own, values in zip(shares, combinations, strict=True):
        for column, value in zip(columns, values, strict=True):
            own *= column == value
        if not own.any():
            cell = " and ".join(
                f"{x} = {label_of(y)}" for x, y in zip(picking, values, strict=True)
            )
            raise InputError(
                f"No complete row has {cell or 'all that the simulator needs'}. Rows may depend on "
                "each other, so give a whole design that has it, as data."
            )
    shares /= shares.sum(axis=1, keepdims=True)
    spans = (span for span in rows.spans() if shares[:, span].any())
    total = np.sum([shares[:, span] @ rows.mean(span).T for span in spans], axis=0)
    return dict(zip(combinations, total, strict=True))


def contrast(
    fit: Fit,
    columns: Any,
    by: Any,
    at: object,
    options: Any,
    reference: Any,
    compare: Any,
    kind: str,
) -> Answer:
    """Compare `means` along each column in turn."""
    model = _model_of(fit)
    names, within = ([_named(model, name) for name in as_list(own)] for own in (columns, by))
    if not names or len({*names, *within}) < len(names) + len(within):
        raise InputError("Name the column to compare once, and different ones in by.")
    if not isinstance(reference, Mapping):
        reference = {} if reference is None else {names[0]: reference}
    references, given = _settings(model, reference), _settings(model, at)
    for name in references.keys() - set(names):
        raise InputError(f"There is a reference for {name!r}, which is not compared.")
    given |= {name: [*references[name], *given[name]] for name in references.keys() & given.keys()}
    plans = list(compare) if isinstance(compare, list | tuple) else [compare] * len(names)
    if len(plans) != len(names):
        raise InputError("compare is one plan, or a list with one for each compared column.")
    rope = options.pop("rope", None)
    answer = means(fit, [*within, *names], given, options)
    for name, plan in zip(names, plans, strict=True):
        (base,) = references.get(name, [None])
        answer = answer.contrast(name, base, kind=kind, compare=plan, rope=rope)
    return answer
