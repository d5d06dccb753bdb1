"""The predictor of a fit whose simulator makes one group at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from poolwise.abc.calling import simulate_group
from poolwise.abc.declarations import SCALES, effect_name
from poolwise.abc.groups.hierarchy import group_rows
from poolwise.abc.options import Branch
from poolwise.abc.predictors.predictive import SimulatedPredictive, SimulatorModel
from poolwise.abc.predictors.table import ColumnLevels, SimulatorTable, coefficient_names
from poolwise.abc.priors import cut_off_text
from poolwise.data.columns import matching_columns
from poolwise.data.frames import as_frame
from poolwise.model.covariance import covariance_parameters
from poolwise.model.draws import Draws
from poolwise.posterior.fitted_model import Description
from poolwise.posterior.population import label_key, lower_roots
from poolwise.posterior.prediction.predictive import Request
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.errors import InputError
from poolwise.runtime.seeds import stream


@dataclass(frozen=True, kw_only=True, eq=False)
class GroupedPredictor(SimulatorModel):
    """A simulator, and the names that tie its arguments to the draws and to a table."""

    kind: ClassVar[str] = "group simulator"

    response: str
    by: str
    columns: Sequence[str]  # that the simulator takes, besides `by`
    kinds: ColumnLevels  # of those, of `by` and of the group-level predictors
    scales: Mapping[str, str]  # by varying parameter
    predictors: Mapping[str, Sequence[str]]  # by varying parameter
    shared: Sequence[str]
    discrete: bool
    rows: int
    dropped: int
    dropped_by_column: Mapping[str, int]
    notes: Sequence[str]

    @property
    def group_level(self) -> list[str]:
        """The columns on which some varying parameter's mean depends."""
        return list(dict.fromkeys(name for own in self.predictors.values() for name in own))

    def describe(self) -> Description:
        """What was fitted."""
        effects = list(map(effect_name, self.scales, self.scales.values()))
        sds = [row.name for row in covariance_parameters(self.by, effects, correlated=False)]
        return Description(
            title="Hierarchical approximate Bayesian computation",
            rows=self.rows,
            dropped=self.dropped,
            dropped_by_column=self.dropped_by_column,
            details={
                "Response": self.response,
                "Varying": ", ".join(effects),
                "Shared": ", ".join(self.shared),
                "Cut off": cut_off_text(self.cut_offs, sds),
            },
            baselines={name: own[0] for name in self.group_level if (own := self.kinds[name])},
            notes=self.notes,
            natural=dict(self._natural_scales()),
        )

    def _natural_scales(self) -> Iterator[tuple[str, Any]]:
        for name, scale in self.scales.items():
            effect, ratio = effect_name(name, scale), "ratio" if scale == "log" else "odds ratio"
            if effect != name:
                yield effect, (name, SCALES[scale].value)
                for own in coefficient_names(effect, self.predictors[name], self.kinds):
                    yield own, (f"{name}{own.removeprefix(effect)} ({ratio})", np.exp)

    def observed(self) -> Floats:
        """The response of each fitted row."""
        assert self.data is not None
        return SimulatorTable.read(self.data, {self.response: False}).numbers(self.response)

    def _table(self, frame: pd.DataFrame, request: Request) -> SimulatorTable:
        if not matching_columns(frame.columns.tolist(), self.by):
            if request.groups == "fitted":
                raise InputError(
                    f"The data has no column {self.by!r} to say which group a row is in. Add it, "
                    'or choose groups="new", groups="typical" or groups="average".'
                )
            frame = frame.assign(**{self.by: "new"})
        factors = {name: levels is not None for name, levels in self.kinds.items()}
        return SimulatorTable.read(
            frame, factors | {self.response: False} if request.response else factors
        ).matched(self.kinds)

    def predictive(self, draws: Draws, data: Any, request: Request) -> SimulatedPredictive:
        """Draws for a table's rows. Those of one group are simulated together, in their order."""
        request, frame = self.limited(request), as_frame(data)
        table = self._table(frame, request)
        usable = table.usable(optional=self.response)
        # Rows that differ in a group-level predictor ask about the same group in other conditions.
        keys = np.array([table.numbers(name)[usable] for name in (self.by, *self.group_level)])
        codes = np.unique(keys, axis=1, return_inverse=True)[1].ravel()
        blocks = [usable[own] for own in group_rows(codes) if own.size]
        wanted = np.isin(np.arange(len(frame)), table.usable())
        blocks = [own for own in blocks if wanted[own].any()]
        shown = [own[wanted[own]] for own in blocks]
        positions = np.concatenate([usable[:0], *shown])
        simulate = _GroupSimulations(self, draws, table, blocks, request)
        chosen = request.chosen(draws.values.shape[1])
        is_new = table.numbers(self.by)[positions] >= len(draws.groups[0].levels)
        return SimulatedPredictive(
            request=request,
            index=frame.index,
            positions=positions,
            draw_count=chosen.size,
            new_group=is_new if request.groups == "fitted" else None,
            discrete=self.discrete,
            mean_is=f"expected {self.response}",
            outcome_is=f"new observation of {self.response}",
            edges=np.cumsum([0, *map(len, shown)]),
            chosen=chosen,
            simulate=lambda block, *rest: simulate(block, *rest)[:, wanted[blocks[block]]],
            inputs=simulate.inputs,
        )


class _GroupSimulations:
    """Simulates a table's groups from the draws."""

    def __init__(
        self,
        model: GroupedPredictor,
        draws: Draws,
        table: SimulatorTable,
        blocks: list[Ints],
        request: Request,
    ) -> None:
        self._model, self._table, self._blocks, self._request = model, table, blocks, request
        self._term = term = draws.groups[0]
        self._roots = lower_roots(draws.covariance(term.factor, term.effects))
        self._shared = draws.columns(model.shared)
        firsts = np.array([block[0] for block in blocks], np.intp)
        self._means = []
        for name, effect in zip(model.scales, term.effects, strict=True):
            used = model.predictors[name]
            coefficients = draws.columns([effect, *coefficient_names(effect, used, model.kinds)])
            self._means.append((coefficients, table.design(used, model.kinds, firsts)))

    def _label(self, block: int) -> str:
        return str(self._table.values(self._model.by, self._blocks[block][:1])[0])

    def _scatter(self, chosen: Ints, noise: Floats) -> Floats:
        return np.asarray(np.einsum("dab,db->ad", self._roots[chosen], noise))

    def _effects(self, block: int, chosen: Ints) -> Floats:
        """(effect, draw), on their scales. An average over groups has only their mean."""
        means = np.array([slopes[chosen] @ design[:, block] for slopes, design in self._means])
        groups = self._request.groups
        if groups in ("typical", "average"):
            return means
        level = int(self._table.numbers(self._model.by)[self._blocks[block][0]])
        if groups == "fitted" and level < len(self._term.levels):
            return np.asarray(means + self._term.values[0, chosen, :, level].T)
        rng = stream(self._request.seed, Branch.NEW_GROUPS, label_key(self._label(block)))
        return means + self._scatter(chosen, rng.standard_normal(self._roots.shape[:2])[chosen])

    def inputs(self, block: int, chosen: Ints) -> Floats:
        """(parameter, draw): all that a block's mean depends on."""
        parts = [self._effects(block, chosen), self._shared[chosen].T]
        if self._request.groups == "average":
            parts.append(self._roots[chosen].reshape(chosen.size, -1).T)
        return np.vstack(parts)

    def __call__(self, block: int, chosen: Ints, repeat: int) -> Floats:
        model, label, effects = self._model, self._label(block), self._effects(block, chosen)
        rng = stream(self._request.seed, Branch.NOISE, label_key(label), repeat)
        if self._request.groups == "average":  # another group in every repeat
            effects = effects + self._scatter(chosen, rng.standard_normal(effects.shape[::-1]))
        parameters = {
            name: SCALES[scale].value(effect)
            for (name, scale), effect in zip(model.scales.items(), effects, strict=True)
        }
        parameters |= dict(zip(model.shared, self._shared[chosen].T, strict=True))
        own = self._table.rows([model.by, *model.columns], self._blocks[block])
        return simulate_group(model.simulator, parameters, own, label, rng)
