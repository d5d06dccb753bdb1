"""Predictive draws made by running a simulator on whole groups of rows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from poolwise.abc.predictors.smoothing import smoothed
from poolwise.abc.priors import CutOffs
from poolwise.posterior.prediction.predictive import Predictive, Request
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError

_MEAN_DRAWS = 1000
_REPEATS = 48
_CELLS = 1 << 20
_RETRIES = 50
_NOT_STORED = ("simulator", "data", "positions")

# simulate(group, draws, repeat) gives (draw, row). Each repeat has its own noise; 0 is the outcome.
SimulateBlock = Callable[[int, Ints, int], Floats]


@dataclass(frozen=True, kw_only=True, eq=False)
class SimulatorModel:
    """What every fit of a simulator holds."""

    simulator: Any
    data: pd.DataFrame | None
    positions: Ints
    cut_offs: CutOffs

    def to_json(self) -> dict[str, Any]:
        """All but the rows and the simulator."""
        return {name: own for name, own in vars(self).items() if name not in _NOT_STORED}

    @classmethod
    def from_json(
        cls, stored: Mapping[str, Any], data: pd.DataFrame | None, positions: Ints, simulator: Any
    ) -> Self:
        """The inverse of `to_json`."""
        return cls(simulator=simulator, data=data, positions=positions, **stored)

    def limited(self, request: Request) -> Request:
        """One thread, as a simulator need not be safe on more; and few draws of a costly mean."""
        if self.simulator is None:
            raise InputError(
                "A saved fit never holds its simulator. Pass it again: "
                "load(path, simulator=simulate)."
            )
        return replace(
            request, threads=1, draws=request.draws or (None if request.outcomes else _MEAN_DRAWS)
        )


@dataclass(kw_only=True, eq=False)
class SimulatedPredictive(Predictive):
    """The usable rows are in order of group, and `edges` says where each group starts."""

    edges: Ints
    chosen: Ints  # among the fit's draws
    simulate: SimulateBlock
    inputs: Callable[[int, Ints], Floats]  # (parameter, draw): all that a group's mean depends on

    def spans(self, width: int | None = None) -> list[slice]:
        """A group's rows may depend on each other, so they are simulated together."""
        return [
            slice(*ends)
            for ends in zip(self.edges[:-1].tolist(), self.edges[1:].tolist(), strict=True)
        ]

    def _gather(self, span: slice, make: Callable[[int], Floats]) -> Floats:
        start, stop, _ = span.indices(self.positions.size)
        first = int(np.searchsorted(self.edges, start, "right")) - 1
        blocks = [make(group) for group in range(first, int(np.searchsorted(self.edges, stop)))]
        joined = np.hstack([np.empty((self.draw_count, 0)), *blocks])
        return joined[:, start - self.edges[first] : stop - self.edges[first]]

    def _finite(self, group: int, draws: Ints, repeat: int) -> Floats:
        """Failed simulations are rejected, as they were in the fit, and made again."""
        values = np.array(self.simulate(group, draws, repeat * _RETRIES))
        for attempt in range(1, _RETRIES):
            failed = np.flatnonzero(~np.isfinite(values).all(axis=1))
            if not failed.size:
                break
            # A draw that always fails gives way to others.
            others = np.roll(draws, attempt * (attempt > _RETRIES // 2))
            values[failed] = self.simulate(group, others[failed], repeat * _RETRIES + attempt)
        return values

    def outcome(self, span: slice) -> Floats:
        """A new observation."""
        return self._gather(span, lambda group: self._finite(group, self.chosen, 0))

    def _mean(self, group: int) -> Floats:
        """The average of repeated simulations, with their noise smoothed out."""
        rows = int(self.edges[group + 1] - self.edges[group])
        together = int(np.clip(_CELLS // (rows * self.draw_count), 1, _REPEATS))
        calls = math.ceil(_REPEATS / together)
        total = squares = np.zeros((self.draw_count, rows))
        low, high = np.full(rows, np.inf), np.full(rows, -np.inf)
        for call in range(calls):
            values = self._finite(group, np.tile(self.chosen, together), call + 1)
            if call == 0:
                origin = values[: self.draw_count]
            low, high = np.fmin(low, values.min(axis=0)), np.fmax(high, values.max(axis=0))
            values = values.reshape(together, self.draw_count, rows) - origin
            total, squares = total + values.sum(axis=0), squares + (values**2).sum(axis=0)
        repeats = calls * together
        means = total / repeats
        noise = np.maximum(squares / repeats - means**2, 0) / (repeats - 1)
        with np.errstate(all="ignore"):
            return smoothed(self.inputs(group, self.chosen), origin + means, noise).clip(low, high)

    def mean(self, span: slice) -> Floats:
        """The expected response."""
        return self._gather(span, self._mean)
