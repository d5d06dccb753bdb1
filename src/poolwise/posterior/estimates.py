"""Tables of estimates, and the draws of one parameter. Nothing here needs compiling."""

import itertools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from poolwise.diagnostics.coda import highest_density_interval
from poolwise.diagnostics.convergence import Convergence, diagnose
from poolwise.formula import Encoding
from poolwise.model import names
from poolwise.model.draws import Draws, GroupDraws
from poolwise.posterior.counterparts import counterparts
from poolwise.posterior.prediction.quantiles import summarise_rows
from poolwise.runtime.arrays import Bools, Floats
from poolwise.runtime.errors import InputError, fraction, one_of, suggestion

INTERVALS = ("central", "hdi")
Rope = tuple[float, float] | None  # a region of practical equivalence

_SUMMARY = ("mean", "median", "sd", "lower", "upper", "ess_bulk", "ess_tail", "r_hat", "mcse")
_CHUNK_VALUES = 1 << 18
_MOST_SUGGESTED = 500  # levels compared with a misspelt one


def central_chances(level: float) -> Floats:
    """Where the median and the two ends of a central interval lie."""
    tail = (1 - fraction("level", level)) / 2
    return np.array([0.5, tail, 1 - tail])


def describe(values: Floats, level: float, interval: str = "central") -> dict[str, Floats]:
    """The mean, median, sd and interval of each parameter of (..., parameter)."""
    rows = np.ascontiguousarray(values.reshape(-1, values.shape[-1]).T)
    mean, median, lower, upper = summarise_rows(rows, central_chances(level)).T
    with np.errstate(invalid="ignore", over="ignore"):
        sd = rows.std(axis=1, ddof=1) if rows.shape[1] > 1 else np.full(len(mean), np.nan)
        if one_of("interval", interval, INTERVALS) == "hdi":
            lower, upper = highest_density_interval(values, level)
    for at in np.flatnonzero(lower == upper):
        if (rows[at] == median[at]).all():  # a constant, which summing would blur
            mean[at], sd[at] = median[at], 0.0 if rows.shape[1] > 1 else np.nan
    return {"mean": mean, "median": median, "sd": sd, "lower": lower, "upper": upper}


def geometric_mean(ratios: Floats) -> Floats:
    """Of each column of (draw, column). It is exp of the coefficient's mean, if there is one."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.exp(np.log(ratios).mean(axis=0)))


def check_rope(rope: Any) -> Rope:
    """Refuse anything but None, or two ascending numbers."""
    if rope is None:
        return None
    ends = list(rope) if isinstance(rope, list | tuple | np.ndarray) else []
    if (
        len(ends) != 2
        or not all(isinstance(x, numbers.Real) for x in ends)
        or not ends[0] < ends[1]
    ):
        raise InputError(
            f"rope is the two ends of a region, the lower first, such as (-0.1, 0.1), not {rope!r}."
        )
    return float(ends[0]), float(ends[1])


def chances(values: Floats, null: float, rope: Rope) -> dict[str, Floats]:
    """That each parameter of (..., parameter) is above `null`, below it, and inside the `rope`."""
    rows = np.ascontiguousarray(values.reshape(-1, values.shape[-1]).T)
    events = {"p_above": rows > null, "p_below": rows < null}
    if (rope := check_rope(rope)) is not None:
        events["p_rope"] = (rope[0] <= rows) & (rows <= rope[1])
    unknown = np.isnan(rows).any(axis=1)
    return {name: np.where(unknown, np.nan, own.mean(axis=1)) for name, own in events.items()}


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


def summary_table(
    draws: Draws, level: float, interval: str = "central", rope: Rope = None
) -> pd.DataFrame:
    """A row for each reported population-level parameter."""
    found = vars(draws.convergence or diagnose(draws.values))
    found = found | describe(draws.values, level, interval)
    columns = {name: found[name] for name in _SUMMARY} | chances(draws.values, 0.0, rope)
    shown = reported(draws)
    index = pd.Index([draws.names[at] for at in shown], name="parameter")
    values = np.array(list(columns.values()))[:, shown]
    return pd.DataFrame(values.T, index, list(columns), copy=False)


def draws_frame(draws: Draws, effects: bool) -> pd.DataFrame:
    """A row for each draw; with the group `effects`, for each draw that kept them."""
    stride, labels = draws.stride if effects else 1, list(draws.parameters.shown)
    blocks = [draws.columns(labels, stride)]
    for term in draws.groups if effects else ():
        pairs = itertools.product(term.effects, term.levels)
        labels += [names.deviation(effect, term.factor, level) for effect, level in pairs]
        blocks.append(term.values.reshape(len(blocks[0]), -1))
    frame = pd.DataFrame(np.hstack(blocks), columns=labels, copy=False)
    chain, draw = np.indices(draws.values.shape[:2])[..., ::stride].reshape(2, -1)
    for name, values in ("draw", draw), ("chain", chain):
        while name in frame:  # a predictor has that name
            name = f".{name}"
        frame.insert(0, name, values)
    return frame


def reported(draws: Draws) -> list[int]:
    """The places of the parameters that summaries show."""
    return [draws.parameters.places[name] for name in draws.parameters.shown]


def parameter_draws(draws: Draws, name: str) -> Floats:
    """(chain, draw) for a population-level parameter or one group's effect.

    For all the groups' ("week|woman"), it is (chain, draw, level).
    """
    if name in draws.names:
        return draws.values[..., draws.names.index(name)].copy()
    known = [draws.names[at] for at in reported(draws)]
    for term in draws.groups:
        for at, effect in enumerate(term.effects):
            opening = names.deviation(effect, term.factor, "")[:-1]
            if name == opening[:-1]:
                return term.values[:, :, at].copy()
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


def grouping_factor(draws: Draws, factor: str | None) -> str:
    """The one that is named, or the only one. A process in time counts only if it is named."""
    terms = (term for term in draws.groups if factor is not None or not term.process)
    factors = list(dict.fromkeys(term.factor for term in terms))
    if not factors:
        raise InputError("This model has no group effects.")
    if factor is None and len(factors) > 1:
        raise InputError(f"Say which grouping factor. {suggestion('', factors)}")
    return factors[0] if factor is None else one_of("grouping factor", factor, factors)


def rank_table(draws: Draws, factor: str | None, level: float) -> pd.DataFrame:
    """A row for each level and effect: its place among the levels, where 1 is the highest."""
    tables = []
    for effect, (term, at) in effects_of(draws, grouping_factor(draws, factor)).items():
        values, count = term.values[:, :, at].reshape(-1, len(term.levels)), len(term.levels)
        ranks = np.empty(values.shape)
        for own, drawn in zip(ranks, values, strict=True):
            own[np.argsort(-drawn)] = np.arange(1, count + 1)
        mean, *ends = summarise_rows(ranks.T, central_chances(level), whole=True).T
        columns: dict[str, Any] = {"level": term.levels, "effect": effect, "mean": mean}
        columns |= dict(zip(("median", "lower", "upper"), np.array(ends, int), strict=True))
        columns |= {"p_highest": (ranks == 1).mean(0), "p_lowest": (ranks == count).mean(0)}
        tables.append(pd.DataFrame(columns).sort_values("mean", kind="stable"))
    return pd.concat(tables, ignore_index=True)


def group_table(
    draws: Draws, encodings: Sequence[Encoding], factor: str | None, level: float
) -> pd.DataFrame:
    """A row for each level and effect: its deviation, and that plus the shared coefficient."""
    factor = grouping_factor(draws, factor)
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
