"""A fitted line of a simulator, which may need a whole group's rows to predict any of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from poolwise.data.columns import column_of, find_column
from poolwise.display import marks
from poolwise.display.lines import Line
from poolwise.posterior.estimates import describe
from poolwise.posterior.simulated.grouped import GroupedPredictor
from poolwise.runtime.arrays import Bools, Floats, Ints
from poolwise.runtime.errors import listing

_MOST_DESIGNS = 24


@dataclass(frozen=True)
class SimulatedLine(Line):
    """It follows the rows of the group with most values of x.

    A column that is constant within groups, such as a dose, takes each group's value in turn,
    unless it is held. So the line averages over the designs of the rows that are drawn beside it.
    """

    @cached_property
    def _codes(self) -> Ints:
        return self.rows.groups(self._predictor.by).codes

    @property
    def _predictor(self) -> GroupedPredictor:
        assert isinstance(self.rows.fit.predictor, GroupedPredictor)
        return self.rows.fit.predictor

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
        averaged = [name for name, is_constant in self._others.items() if is_constant]
        copied = [name for name in self._others if name not in averaged]
        parts = [f"Each group has its own {listing(averaged)}."] * bool(averaged)
        if copied:
            group = column_of(self.rows.frame, self._predictor.by).iloc[self._fullest[0]]
            parts.append(f"All take {listing(copied)} from {self._predictor.by} {group}.")
        return " ".join(parts)

    def grid(self, kind: str) -> tuple[Floats, pd.DataFrame]:
        """Places along the axis, and the table that gives them, still in its own order."""
        table = self.rows.frame.iloc[self._fullest].assign(**self.held)
        places = self.x.values if self._is_between_groups else self.x.values[self._fullest]
        places = np.unique(places[np.isfinite(places)])
        return places[marks.evenly(places.size, 12)] if self._is_between_groups else places, table

    def _designs(self, table: pd.DataFrame, most: int) -> list[pd.DataFrame]:
        constant = [name for name, is_constant in self._others.items() if is_constant]
        firsts = self.rows.frame[constant].groupby(self._codes).first().dropna()
        if self.own_group or not constant or firsts.empty:
            return [table]
        ordered = firsts.sort_values(constant)
        count = min(most, len(ordered))
        chosen = ordered.iloc[(2 * np.arange(count) + 1) * len(ordered) // (2 * count)]
        return [table.assign(**own) for own in chosen.to_dict("records")]  # type: ignore[arg-type]

    def _draws(self, table: pd.DataFrame, kind: str, places: Floats, most: int) -> Floats:
        """(draw, place). Rows at one place count as designs do: means average and outcomes pool."""
        designs, fit, groups = self._designs(table, most), self.rows.fit, self._groups(kind)
        if not self.own_group:  # each design is a group of its own
            by = find_column(table, self._predictor.by)
            designs = [own.assign(**{by: f"new {at}"}) for at, own in enumerate(designs)]
        draws = fit.predict_draws(pd.concat(designs), kind=kind, groups=groups, draws=1000)
        codes = np.tile(np.unique(places, return_inverse=True)[1], len(designs))
        parts = [draws[:, codes == code] for code in range(codes.max() + 1)]
        if kind == "mean":
            return np.column_stack([own.mean(axis=1) for own in parts])
        size = max(own.size for own in parts)
        return np.column_stack([np.resize(own, size) for own in parts])

    def predict(self, table: pd.DataFrame, kind: str) -> pd.DataFrame:
        """A row for each of the grid's places."""
        if not self._is_between_groups:
            draws = self._draws(table, kind, self.x.values[self._fullest], _MOST_DESIGNS)
            return pd.DataFrame(describe(draws, self.level))
        column, found = column_of(self.rows.frame, self.x.name), []
        for place in self.grid(kind)[0]:
            moved = table.assign(**{self.x.name: column.iloc[np.argmax(self.x.values == place)]})
            found.append(self._draws(moved, kind, np.zeros(len(table)), _MOST_DESIGNS // 3))
        return pd.DataFrame(describe(np.hstack(found), self.level))
