"""Tables of estimates, and the draws of one parameter. Nothing here needs compiling."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from poolwise.diagnostics.convergence import Convergence, diagnose
from poolwise.formula import Encoding
from poolwise.model import names
from poolwise.model.draws import Draws, GroupDraws
from poolwise.posterior.counterparts import counterparts
from poolwise.posterior.prediction.quantiles import summarise_rows
from poolwise.runtime.arrays import Bools, Floats
from poolwise.runtime.errors import InputError, fraction, one_of, suggestion

_SUMMARY = ("mean", "median", "sd", "lower", "upper", "ess_bulk", "ess_tail", "r_hat", "mcse")
_SUMMARY_COLUMNS = pd.Index(_SUMMARY)  # making it takes longer than filling the table
_CHUNK_VALUES = 1 << 18
_MOST_SUGGESTED = 500  # levels compared with a misspelt one


def central_chances(level: float) -> Floats:
    """Where the median and the two ends of a central interval lie."""
    tail = (1 - fraction("level", level)) / 2
    return np.array([0.5, tail, 1 - tail])


def describe(values: Floats, level: float) -> dict[str, Floats]:
    """The mean, median, sd and central interval of each parameter of (..., parameter)."""
    rows = values.reshape(-1, values.shape[-1]).T
    mean, median, lower, upper = summarise_rows(rows, central_chances(level)).T
    with np.errstate(invalid="ignore", over="ignore"):
        sd = rows.std(axis=1, ddof=1) if rows.shape[1] > 1 else np.full(len(mean), np.nan)
    return {"mean": mean, "median": median, "sd": sd, "lower": lower, "upper": upper}


def rests_on_one_draw(values: Floats) -> Bools:
    """For each column of (draw, column), whether one draw makes up over a quarter of its mean.

    That happens to exp(eta) when the posterior's tail makes its mean infinite, and the average of
    the draws then estimates nothing. Probabilities, which one draw cannot move far, are exempt.
    """
    sizes = np.abs(values)
    largest = sizes.max(axis=0)
    return np.asarray((len(values) >= 100) & (largest > 1) & (largest >= 0.25 * sizes.sum(axis=0)))


def particle_convergence(draws: Draws, facts: Mapping[str, Any]) -> Convergence:
    """ABC draws are no Markov chain: they have no R-hat, and only the engine knows their worth."""
    size = np.full(len(draws.names), float(facts.get("effective_size", np.nan)))
    noise = np.array([facts.get("simulation_error", {}).get(name, 0.0) for name in draws.names])
    error = draws.values.std(axis=(0, 1)) * np.sqrt(1 / size + noise**2)
    return Convergence(r_hat=size * np.nan, ess_bulk=size, ess_tail=size, mcse=error)


def summary_table(draws: Draws, level: float) -> pd.DataFrame:
    """A row for each reported population-level parameter."""
    found = vars(draws.convergence or diagnose(draws.values)) | describe(draws.values, level)
    shown = reported(draws)
    index = pd.Index([draws.names[at] for at in shown], name="parameter")
    values = np.array([found[name] for name in _SUMMARY])[:, shown]
    return pd.DataFrame(values.T, index, _SUMMARY_COLUMNS.copy(), copy=False)


def reported(draws: Draws) -> list[int]:
    """The places of the parameters that summaries show."""
    return [draws.parameters.places[name] for name in draws.parameters.shown]


def parameter_draws(draws: Draws, name: str) -> Floats:
    """(chain, draw) for a population-level parameter or a group effect."""
    if name in draws.names:
        return draws.values[..., draws.names.index(name)].copy()
    known = [draws.names[at] for at in reported(draws)]
    for term in draws.groups:
        for at, effect in enumerate(term.effects):
            opening = names.deviation(effect, term.factor, "")[:-1]
            if not str(name).startswith(opening):
                known.append(names.deviation(effect, term.factor, term.levels[0]))
                continue
            label = name[len(opening) :].removesuffix("]")
            if name.endswith("]") and label in term.levels:
                return term.values[:, :, at, term.levels.index(label)].copy()
            advice = suggestion(label, _likely_levels(label, term.levels))
            raise InputError(
                f"There is no parameter {name!r}: it should end with a level of {term.factor!r} "
                f"in brackets. {advice}"
            )
    raise InputError(f"There is no parameter {name!r}. {suggestion(name, known)}")


def _likely_levels(label: str, levels: Sequence[str]) -> list[str]:
    opening = label.casefold().strip()[:-1]
    alike = (level for level in levels if level.casefold().startswith(opening))
    chosen = [*levels[:_MOST_SUGGESTED], *itertools.islice(alike, _MOST_SUGGESTED)]
    return list(dict.fromkeys(chosen))


def group_table(
    draws: Draws, encodings: Sequence[Encoding], factor: str | None, level: float
) -> pd.DataFrame:
    """A row for each level and effect: its deviation, and that plus the shared coefficient."""
    factors = list(dict.fromkeys(term.factor for term in draws.groups))
    if not factors:
        raise InputError("This model has no group effects.")
    if factor is None and len(factors) > 1:
        raise InputError(f"Say which grouping factor. {suggestion('', factors)}")
    factor = factors[0] if factor is None else one_of("grouping factor", factor, factors)
    shared, zero, tables = shared_draws(draws, encodings, factor), _zeros(draws), []
    for effect, (term, at) in effects_of(draws, factor).items():
        columns: dict[str, Any] = {"level": term.levels, "effect": effect}
        for name, shift in ("deviation", zero), ("total", shared.get(effect, zero * np.nan)):
            found = describe_levels(draws, factor, {effect: 1}, shift, level)
            columns |= {name + suffix: values for suffix, values in found.items()}
        tables.append(pd.DataFrame(columns | {"deviation_sd": term.sd[at]}))
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)


def _zeros(draws: Draws) -> Floats:
    return np.zeros(draws.values.shape[:2])


def effects_of(draws: Draws, factor: str) -> dict[str, tuple[GroupDraws, int]]:
    """Each effect that varies by a factor, with its term and its place there."""
    terms = (term for term in draws.groups if term.factor == factor)
    return {effect: (term, at) for term in terms for at, effect in enumerate(term.effects)}


def shared_draws(draws: Draws, encodings: Sequence[Encoding], factor: str) -> dict[str, Floats]:
    """(chain, draw) of what each effect deviates from, for the effects that have a total."""
    namesakes = {x: x if x in draws.names else None for x in effects_of(draws, factor)}
    pairs = {} if encodings else namesakes
    for encoding in encodings:
        pairs |= counterparts(encoding, factor)
    # A dropped column has no coefficient, and nor has an ordinal model's intercept.
    return {
        effect: _zeros(draws) if name is None else parameter_draws(draws, name)
        for effect, name in pairs.items()
        if name is None or name in draws.names
    }


def describe_levels(
    draws: Draws, factor: str, multiples: Mapping[str, float], shared: Floats, level: float
) -> dict[str, Floats]:
    """`shared` plus multiples of each level's deviations: the mean, _sd, _lower and _upper."""
    effects, kept = effects_of(draws, factor), shared[:, :: draws.stride, None]
    parts = [(*effects[name], multiple) for name, multiple in multiples.items()]
    step, chunks = max(1, _CHUNK_VALUES // kept.size), []
    for first in range(0, len(parts[0][0].levels), step):
        own = (x * term.values[:, :, at, first : first + step] for term, at, x in parts)
        chunks.append(describe(sum(own, kept), level))
    found = {f"_{x}": np.concatenate([own[x] for own in chunks]) for x in ("sd", "lower", "upper")}
    return {"": shared.mean() + sum(x * term.mean[at] for term, at, x in parts)} | found
