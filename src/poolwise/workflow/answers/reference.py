"""The population that an answer averages over: which rows, and how much each of them counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poolwise.data.columns import as_numbers, natural_key
from poolwise.formula import Encoding
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, one_of
from poolwise.workflow.answers.grid import Grid, mean_columns

ROW = "row"
_MOST_FILLED = 5  # a schedule of which less than one visit in so many was kept is no schedule


@dataclass(frozen=True)
class Reference:
    """Rows that differ in the columns that are left as observed, and their weights."""

    rows: pd.DataFrame
    weights: Floats
    sentences: tuple[str, ...]
    notes: tuple[str, ...]


def _codes(rows: pd.DataFrame, columns: Iterable[str]) -> Ints:
    """Equal for rows that agree in all these columns; numbered in order of appearance."""
    codes = np.zeros(len(rows), np.intp)
    for name in columns:
        own, values = pd.factorize(rows[name], use_na_sentinel=False)
        codes = pd.factorize(codes * len(values) + own)[0] if codes.any() else own
    return codes


def _follows(codes: Ints, leader: Ints) -> bool:
    """Whether rows that agree in `leader` always agree in `codes`."""
    partner = np.empty(leader.max() + 1, np.intp)
    partner[leader] = codes
    return bool(np.array_equal(partner[leader], codes))


def _subjects(encoding: Encoding, rows: pd.DataFrame, per: str | None) -> tuple[str, Ints | None]:
    """By default, the grouping factor with the most levels that is neither rows nor visits."""
    factors = {name: set(own) for name, own in encoding.group_columns.items()}
    present = {name: own for name, own in factors.items() if own <= set(rows.columns)}
    if per in factors and per not in present:
        raise InputError(f"The data does not say which {per} each row belongs to. Add that column.")
    if per is not None:
        per = one_of("choice of per", per, [*factors, ROW])
        return per, _codes(rows, sorted(factors[per])) if per in factors else None
    sizes = {name: len(levels) for name, levels in encoding.group_levels.items()}
    for name in sorted(present, key=lambda name: -sizes[name]):
        rest = factors[name].difference(encoding.predictors)
        if rest == factors[name] or rest not in factors.values():  # subject:week is a visit
            codes = _codes(rows, sorted(factors[name]))
            if codes.max() + 1 < len(rows):
                return name, codes
    return ROW, None


def _schedule(rows: pd.DataFrame, subjects: Ints, varying: dict[str, Ints]) -> str | None:
    """A column such as the visit: no subject repeats a value, and some subject has them all."""
    counts = np.bincount(subjects)
    if counts.size * counts.max() > _MOST_FILLED * len(rows):
        return None
    for name, codes in varying.items():
        if (
            codes.max() + 1 == counts.max()
            and np.bincount(subjects * counts.max() + codes).max() == 1
        ):
            return name
    return None


def _in_time_order(column: pd.Series, codes: Ints) -> Ints:
    values = column.iloc[np.unique(codes, return_index=True)[1]]
    if isinstance(values.dtype, pd.CategoricalDtype):
        order = np.argsort(values.cat.codes.to_numpy())
    elif values.dtype.kind in "OU":
        keys = [natural_key(str(value)) for value in values]
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
    else:
        order = np.argsort(as_numbers(values))
    return np.argsort(order)[codes]


def _completed(rows: pd.DataFrame, subjects: Ints, visits: Ints, timed: list[str]) -> pd.DataFrame:
    """Every subject at every visit. A missed one copies the last before it, or else the first."""
    known = np.full((subjects.max() + 1, visits.max() + 1), np.nan)
    known[subjects, visits] = np.arange(len(rows))
    sources = pd.DataFrame(known.T).ffill().bfill().to_numpy(np.intp).T.ravel()
    examples = np.tile(np.unique(visits, return_index=True)[1], len(known))
    return pd.DataFrame(
        {name: rows[name].array.take(examples if name in timed else sources) for name in rows}
    )


def _joined(names: Sequence[str]) -> str:
    if len(names) > 6:
        return f"{', '.join(names[:5])} and {len(names) - 5} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _left_behind(varying: dict[str, Ints], grid: Grid, free: list[str]) -> list[str]:
    """A column such as week_squared, which should have been set along with week."""
    notes = []
    for name in filter(varying.__contains__, grid.columns):
        repeats = 3 * (varying[name].max() + 1) <= varying[name].size
        tied = [x for x in free if repeats and x in varying and _follows(varying[x], varying[name])]
        if tied:
            notes.append(
                f"In the data {name} determines {_joined(tied)}, which here did not change with "
                f"it. Set that too, or compute it from {name} in the formula."
            )
    return notes


def reference_population(
    encoding: Encoding,
    rows: pd.DataFrame,
    counts: Floats,
    grid: Grid,
    per: str | None,
    fitted: bool,
) -> Reference:
    """`counts` is the observations that each row stands for. `fitted` keeps the groups apart."""
    columns = [name for name in mean_columns(encoding) if name in rows]
    free = [name for name in columns if name not in grid.columns]
    unit, subjects = _subjects(encoding, rows, per)
    size = len(rows) if subjects is None else subjects.max() + 1
    varying = {name: _codes(rows, [name]) for name in columns}
    sentences = [f"Averaged over the {size:,} rows"]
    if subjects is None:
        sentences[0] += "." if (counts == 1).all() else ", by their weights and trials."
    else:
        sentences = [f"Averaged over the {size:,} groups of {unit}, each counted once."]
        varying = {name: own for name, own in varying.items() if not _follows(own, subjects)}
        counts = counts / np.bincount(subjects, counts)[subjects]
    notes = _left_behind(varying, grid, free)
    observed = free
    time = None if subjects is None else _schedule(rows, subjects, varying)
    if subjects is not None and time:
        visits = _in_time_order(rows[time], varying[time])
        timed = [name for name, own in varying.items() if _follows(own, visits)]
        if missed := size * (visits.max() + 1) - len(rows):
            rows = _completed(rows, subjects, visits, timed)
        counts, observed = np.ones(len(rows)), [name for name in free if name not in timed]
        if time in free:
            gaps = f", the {missed:,} that were missed included" * bool(missed)
            sentences.append(f"Each counts at all {visits.max() + 1} values of {time}{gaps}.")
        if missed and (carried := [name for name in observed if name in varying]):
            sentences.append(f"Carried forward where a {time} was missed: {_joined(carried)}.")
    elif subjects is not None and (own := [name for name in free if name in varying]):
        sentences.append(f"Each one's own rows give its values of {_joined(own)}.")
        observed = [name for name in free if name not in own]
    if per is None and subjects is not None and not time and np.ptp(np.bincount(subjects)):
        notes.append("The groups differ in size. To count each row once instead, use per='row'.")
    if given := [name for name in grid.columns if name not in grid.selecting]:
        sentences.append(f"All of them are given the same {_joined(given)}.")
    if observed:
        sentences.append(f"Left as observed: {_joined(observed)}.")
    kept = list(dict.fromkeys([*free, *(encoding.grouping if fitted else ())]))
    kinds = _codes(rows, kept)
    distinct = rows[kept].take(np.unique(kinds, return_index=True)[1]).reset_index(drop=True)
    weights = np.asarray(np.bincount(kinds, counts), np.float64)
    return Reference(distinct, weights, tuple(sentences), tuple(notes))
