"""A fitted line of a simulator, which may need a whole group's rows to predict any of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from poolwise.abc.predictors.grouped import GroupedPredictor
from poolwise.data.columns import column_of, find_column
from poolwise.display import marks
from poolwise.display.lines import Line
from poolwise.posterior.estimates import describe
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import listing

_MOST_DESIGNS = 24
_MOST_PLACES = 8  # for an x that is constant within groups


@dataclass(frozen=True, kw_only=True)
class SimulatedLine(Line):
    """It follows the rows of the group with most values of x.

    A column that is constant within groups, such as a dose, takes each group's value in turn,
    unless it is held. So the line averages over the designs of the rows that are drawn beside it.
    If x itself is such a column, the groups keep all their rows, and are moved to each value of x.
    """

    @cached_property
    def _codes(self) -> Ints:
        return self.rows.groups(self._predictor.by).codes

    @property
    def _predictor(self) -> GroupedPredictor:
        assert isinstance(self.rows.fit.model, GroupedPredictor)
        return self.rows.fit.model

    @cached_property
    def _fullest(self) -> Ints:
        fullest = pd.Series(self.x.values).groupby(self._codes).nunique().idxmax()
        return np.flatnonzero((self._codes == fullest) & np.isfinite(self.x.values))

    @cached_property
    def _others(self) -> dict[str, bool]:
        """The columns that are neither x nor held, and whether each is constant within groups."""
        frame = self.rows.frame
        names = (find_column(frame, name) for name in self._predictor.kinds)
        apart = find_column(frame, self._predictor.by), self.x.name, *self.held
        return {
            str(name): bool(frame[name].groupby(self._codes).nunique().max() <= 1)
            for name in names
            if name not in apart
        }

    @property
    def _is_between_groups(self) -> bool:
        return not self.own_group and np.unique(self.x.values[self._fullest]).size == 1

    @property
    def comparable(self) -> Bools:
        """The rows that have the held values."""
        alike = super().comparable
        for name, own in self.held.items():
            alike &= column_of(self.rows.frame, name).eq(own).to_numpy(bool, na_value=False)
        return alike

    @property
    def note(self) -> str:
        """What became of the other columns."""
        between = self._is_between_groups
        averaged = [name for name, is_constant in self._others.items() if is_constant or between]
        copied = [name for name in self._others if name not in averaged]
        parts = [f"Each group has its own {listing(averaged)}."] * bool(averaged)
        if copied:
            group = column_of(self.rows.frame, self._predictor.by).iloc[self._fullest[0]]
            parts.append(f"All take {listing(copied)} from {self._predictor.by} {group}.")
        return " ".join(parts)

    def _grid(self) -> tuple[Floats, pd.DataFrame]:
        """Places along the axis, and the table that gives them, still in its own order."""
        table = self.rows.frame.iloc[self._fullest].assign(**self.held)
        places = self.x.values if self._is_between_groups else self.x.values[self._fullest]
        places = np.unique(places[np.isfinite(places)])
        return places[
            marks.evenly(places.size, _MOST_PLACES)
        ] if self._is_between_groups else places, table

    def _designs(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        constant = [name for name, is_constant in self._others.items() if is_constant]
        firsts = self.rows.frame[constant].groupby(self._codes).first().dropna()
        if self.own_group or not constant or firsts.empty:
            return [table]
        ordered = firsts.sort_values(constant)
        count = min(_MOST_DESIGNS, len(ordered))
        chosen = ordered.iloc[(2 * np.arange(count) + 1) * len(ordered) // (2 * count)]
        return [table.assign(**own) for own in chosen.to_dict("records")]  # type: ignore[arg-type]

    def _draws(self, designs: list[pd.DataFrame], kind: str, places: Floats) -> Floats:
        """(draw, place), from the designs' rows at each place: means average, and outcomes pool."""
        if not self.own_group:  # each design is a group of its own
            by = find_column(designs[0], self._predictor.by)
            designs = [own.assign(**{by: f"new {at}"}) for at, own in enumerate(designs)]
        table, groups = pd.concat(designs), self._groups(kind)
        draws = self.rows.fit.predict_draws(table, kind=kind, groups=groups, draws=1000)
        parts = [draws[:, places == place] for place in np.unique(places)]
        if kind == "mean":
            return np.column_stack([own.mean(axis=1) for own in parts])
        size = max(own.size for own in parts)
        return np.column_stack([np.resize(own, size) for own in parts])

    def _moved_groups(self, kind: str) -> Floats:
        frame, codes = self.rows.frame.assign(**self.held), np.unique(self._codes)
        groups = [frame[self._codes == at] for at in codes[marks.evenly(codes.size, _MOST_DESIGNS)]]
        column, found = column_of(self.rows.frame, self.x.name), []
        for place in self._grid()[0]:
            value = {self.x.name: column.iloc[np.argmax(self.x.values == place)]}
            designs = [own.assign(**value) for own in groups]
            found.append(self._draws(designs, kind, np.zeros(sum(map(len, groups)))))
        return np.hstack(found)

    def _predict(self, kind: str) -> pd.DataFrame:
        places, table = self._grid()
        if self._is_between_groups:
            return pd.DataFrame(describe(self._moved_groups(kind), self.level), places)
        designs = self._designs(table)
        draws = self._draws(designs, kind, np.tile(self.x.values[self._fullest], len(designs)))
        return pd.DataFrame(describe(draws, self.level), places)

    @cached_property
    def means(self) -> pd.DataFrame:
        return self._predict("mean")

    def outcomes(self) -> pd.DataFrame:
        return self._predict("outcome")
