"""Which parameters a plot shows, and their draws, from one fit or several."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from poolwise.data.columns import as_list, as_numbers, column_of, label_of
from poolwise.display.canvas import COLOURS
from poolwise.display.formulas import parameters_of
from poolwise.model.names import INTERCEPT
from poolwise.model.parameters import Role
from poolwise.posterior.fit import Fit
from poolwise.runtime.arrays import Floats
from poolwise.runtime.errors import InputError, one_of
from poolwise.workflow.answers.answer import Answer
from poolwise.workflow.results import check_fit

Source = Fit | pd.DataFrame  # a frame has a column of draws for each parameter
Sources = Source | Mapping[str, Source] | Sequence[Source]
Names = str | Iterable[str] | None
CENTRES = ("mean", "median")


def as_names(names: Iterable[Any] | None, most: int, things: str) -> list[Any]:
    """One name or several as a list, which is empty if none were given."""
    if names is None:
        return []
    listed = list(dict.fromkeys(as_list(names)))
    if not 0 < len(listed) <= most:
        raise InputError(f"This can show from 1 to {most} {things}, not {len(listed):,}.")
    return listed


def answer_centre(answer: Answer, centre: str) -> str:
    """The column of its table. A ratio's mean is geometric, and some answers have none."""
    if not isinstance(answer, Answer):
        given = type(answer).__name__
        raise InputError(
            f"This needs what pw.means, pw.contrast or pw.slope returns, not a {given}."
        )
    return answer.centre if one_of("centre", centre, CENTRES) == "mean" else centre


def level_places(levels: tuple[str, ...], chosen: Names, most: int) -> list[int]:
    """Where the chosen groups are among a factor's levels."""
    wanted = as_names(chosen, most, "groups")
    return [levels.index(one_of("group", label_of(level), levels)) for level in wanted]


def named_sources(sources: Sources) -> dict[str, Source]:
    """By the name that each has in a legend."""
    if isinstance(sources, list | tuple):
        sources = {f"Fit {number}": source for number, source in enumerate(sources, 1)}
    named = dict(sources) if isinstance(sources, Mapping) else {"": sources}
    as_names(named, len(COLOURS), "fits")
    return {
        str(name): source if isinstance(source, pd.DataFrame) else check_fit(source)
        for name, source in named.items()
    }


def parameter_names(
    source: Source, response: str | None = None, parameter: str | None = None
) -> list[str]:
    """Those that a summary shows: all, or those of one response or of one parameter's formula."""
    if isinstance(source, pd.DataFrame):
        return list(map(str, source.columns))
    return [row.name for row in parameters_of(check_fit(source), response, parameter)]


def coefficient_names(
    source: Source, response: str | None = None, parameter: str | None = None
) -> list[str]:
    """The effects of predictors, without the intercept, the spreads and the family's own."""
    if not isinstance(source, pd.DataFrame):
        rows = parameters_of(source, response, parameter)
        return [row.name for row in rows if row.role in (Role.COEFFICIENT, Role.OTHER)]
    others = INTERCEPT, "sd(", "cor(", "sigma"  # a frame has nothing but its names
    return [name for name in parameter_names(source) if not name.startswith(others)]


def ratio_kinds(source: Source) -> dict[str, list[str]]:
    """The coefficients whose exp is a ratio, by its name. There must be such a kind."""
    if isinstance(source, pd.DataFrame) or not (kinds := source.model.describe().every_ratio):
        raise InputError(
            "ratios=True needs fits whose exp(coefficient) is a ratio, as with a logit or a log "
            "link. Leave it out to see the coefficients."
        )
    return kinds


def draws_of(source: Source, name: str) -> Floats:
    """(chain, draw) for a parameter."""
    if not isinstance(source, pd.DataFrame):
        return check_fit(source).draws(name)
    values = as_numbers(column_of(source, name))
    if not np.isfinite(values).any():
        raise InputError(f"There are no draws of {name!r}.")
    return values[np.isfinite(values)][None]


def draws_by_source(sources: Mapping[str, Source], name: str) -> dict[str, Floats]:
    """A parameter's draws in each source that has it. One of them must."""
    found, refusals = {}, []
    for label, source in sources.items():
        try:
            found[label] = draws_of(source, name).ravel()
        except InputError as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    return found


def first_few(names: Iterable[str], most: int) -> tuple[list[str], str]:
    """As many parameters as a plot has room for, and a sentence if some were left out."""
    listed = list(dict.fromkeys(names))
    if not listed:
        raise InputError("There are no parameters to draw.")
    told = f"The first {most} of {len(listed):,} parameters; choose others with parameters=."
    return listed[:most], told if len(listed) > most else ""


def slowest(
    source: Source, most: int, response: str | None = None, parameter: str | None = None
) -> tuple[list[str], str]:
    """The parameters whose chains most need a look, in their usual order."""
    names = parameter_names(source, response, parameter)
    if len(names) <= most or not isinstance(source, Fit) or source.settings.method == "abc":
        return first_few(names, most)
    sizes = source.summary().loc[names, ["ess_bulk", "ess_tail"]].fillna(0).min(axis=1).to_numpy()
    places = np.sort(np.argsort(sizes, kind="stable")[:most])
    told = f"The {most} of {len(names):,} parameters with the fewest effective draws."
    return [names[place] for place in places], told
