"""The population that an answer averages over: which rows, and how much each of them counts."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from poolwise.formula import Encoding
from poolwise.formula.evaluation.as_seen import added_columns
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError, joined, one_of
from poolwise.workflow.answers.grid import ReferenceGrid, mean_columns
from poolwise.workflow.answers.nesting import Follower, followers_of

ROW = "row"
UNEQUAL_GROUPS = "The groups differ in size. To count each row once, use per='row'."
_IRREGULAR = {
    "person": "people",
    "child": "children",
    "woman": "women",
    "man": "men",
    "mouse": "mice",
}


@dataclass(frozen=True)
class Population:
    """Rows with the columns that are left as observed and those of groups, and their weights."""

    rows: pd.DataFrame
    weights: Floats
    sentences: tuple[str, ...]
    notes: tuple[str, ...]
    followers: tuple[tuple[Follower, Floats], ...]  # each with its cells' shares

    def distinct(self, ignored: Iterable[str] = ()) -> "Population":
        """Without some columns, and with only their unique rows."""
        rows = self.rows.drop(columns=list(ignored), errors="ignore")
        codes = _codes(rows, list(rows.columns))
        rows = rows.take(np.unique(codes, return_index=True)[1]).reset_index(drop=True)
        rows = rows.copy()  # in few blocks, or pandas warns of each column added to over a hundred
        weights = np.bincount(codes, self.weights).astype(np.float64)
        return replace(self, rows=rows, weights=weights)

    def one_for_each(self, columns: Iterable[str]) -> "Population":
        """The first row with each combination of whichever of these columns it has, for all."""
        codes = _codes(self.rows, [name for name in columns if name in self.rows])
        firsts = np.unique(codes, return_index=True)[1]
        weights = np.bincount(codes, self.weights).astype(np.float64)
        return replace(self, rows=self.rows.take(firsts), weights=weights)

    def given(self, grid: ReferenceGrid, cell: Mapping[str, Any]) -> tuple[pd.DataFrame, Floats]:
        """The rows with a cell's values, and their weights."""
        rows, weights = grid.apply(self.rows, cell), self.weights
        for follower, shares in self.followers:
            rows, weights = follower.spread(rows, weights, shares)
        return rows, weights


def plural(name: str) -> str:
    """What the levels of a grouping factor are called, if its name is a plain noun."""
    word = name.lower()
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if not re.fullmatch(r"[a-z]{3,}(?<![^s]s)", word):
        return f"levels of {name}"
    if re.search("[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    return word + ("es" if word.endswith(("s", "x", "ch", "sh")) else "s")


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


def _subjects(
    encoding: Encoding, rows: pd.DataFrame, counts: Floats, per: str | None
) -> tuple[str, Ints | None]:
    """By default, the grouping factor with the most levels that names no observations or visits."""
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
            if codes.max() + 1 < _observations(counts):
                return name, codes
    return ROW, None


def _observations(counts: Floats) -> int:
    """How many the rows stand for. Weights with fractions do not count anything."""
    return int(counts.sum()) if (counts == np.round(counts)).all() else counts.size


def _left_behind(
    varying: dict[str, Ints], grid: ReferenceGrid, free: list[str], size: int
) -> list[str]:
    """A column such as week_squared, which should have been set along with week."""
    notes = []
    for name in filter(varying.__contains__, grid.given):
        repeats = 3 * (varying[name].max() + 1) <= size
        tied = [x for x in free if repeats and x in varying and _follows(varying[x], varying[name])]
        if tied:
            notes.append(
                f"In the data {name} determines {joined(tied, 5)}, which here did not change with "
                f"it. Set that too, or compute it from {name} in the formula."
            )
    return notes


def reference_population(
    encoding: Encoding,
    rows: pd.DataFrame,
    counts: Floats,
    grid: ReferenceGrid,
    per: str | None,
    weighted_by: str = "their weights and trials",
) -> Population:
    """`counts` is the observations that each row stands for."""
    followers = followers_of(encoding, grid.given)
    columns = [name for name in mean_columns(encoding) if name in rows]
    fixed = {*grid.given, *(follower.name for follower in followers)}
    free = [name for name in columns if name not in fixed]
    unit, subjects = _subjects(encoding, rows, counts, per)
    varying = {name: _codes(rows, [name]) for name in columns}
    observed, size, notes = free, _observations(counts), []
    if subjects is None:
        weighted = "" if (counts == 1).all() else f", by {weighted_by}"
        sentences = [f"Averaged over the {len(rows):,} rows{weighted}."]
    else:
        totals = np.bincount(subjects, counts)
        sentences = [f"Averaged over the {totals.size:,} {plural(unit)}, each counted once."]
        varying = {name: own for name, own in varying.items() if not _follows(own, subjects)}
        parts = subjects  # a subject counts once in each subgroup that it has rows in
        if grid.within:
            parts = pd.factorize(subjects * len(rows) + _codes(rows, grid.within))[0]
        counts = counts / np.bincount(parts, counts)[parts]
        if own := [name for name in free if name in varying]:
            sentences.append(f"Each one's own rows give its values of {joined(own, 5)}.")
            observed = [name for name in free if name not in own]
        if per is None and np.ptp(totals) > 1e-9 * totals.max():
            notes.append(UNEQUAL_GROUPS)
    notes += _left_behind(varying, grid, free, size)
    if given := grid.given:
        sentences.append(f"All of them are given the same {joined(given, 5)}.")
    sentences += [follower.sentence for follower in followers]
    if observed:
        sentences.append(f"Left as observed: {joined(observed, 5)}.")
    carried = *encoding.grouping, *encoding.plan.error_columns, *added_columns(rows)
    kept = list(dict.fromkeys([*free, *grid.within, *(name for name in carried if name in rows)]))
    shares = tuple((follower, follower.shares(rows, counts)) for follower in followers)
    return Population(rows[kept], counts, tuple(sentences), tuple(notes), shares)
