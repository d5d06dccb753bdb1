"""A set of chains: their state, what they share, and running them on threads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from poolwise.mcmc.blocks import BlockPlan
from poolwise.mcmc.data import Data
from poolwise.mcmc.family_call import as_argument
from poolwise.mcmc.layout import Bundle, Layout
from poolwise.mcmc.likelihood import CHUNK
from poolwise.mcmc.prior_tables import prior_tables
from poolwise.mcmc.slices import ELLIPSE_ROWS
from poolwise.mcmc.state import (
    NONE,
    SWEEPS,
    Block,
    Chain,
    Move,
    Options,
    Record,
    Sampler,
    Scope,
    Work,
)
from poolwise.mcmc.surrogate import Surrogate
from poolwise.mcmc.sweep import run_sweeps
from poolwise.model.assignment import Assigned
from poolwise.runtime.arrays import Floats, Ints
from poolwise.runtime.compile import is_stored, prepare
from poolwise.runtime.progress import Progress
from poolwise.runtime.seeds import stream
from poolwise.runtime.structs import Packed
from poolwise.runtime.threads import Workers

_NOTHING = np.zeros((0, 0))


@dataclass(frozen=True)
class Recipe:
    """What each sweep does."""

    moves: Sequence[Sequence[Move]]  # for each block
    options: Options


class Chains:
    """Chains that share one surrogate and one recipe. Each has its own random stream.

    They meet only between runs, so the draws do not depend on the number of threads.
    """

    def __init__(
        self,
        layout: Layout,
        priors: Mapping[str, Assigned],
        count: int,
        seed: int,
        workers: Workers,
        progress: Progress,
    ) -> None:
        self.layout = layout
        self.priors = prior_tables(layout, priors)
        self.data = Data(layout)
        self.generators = [stream(seed, chain) for chain in range(count)]
        self.states = [self._new_state() for _ in range(count)]
        self.plans: list[BlockPlan] = []
        self._workers, self._progress = workers, progress
        self._family = as_argument(
            None if layout.surrogate_is_exact else layout.model.family.kernel
        )
        self._packed_priors, self._packed_rows = Packed(self.priors), Packed(self.data.rows)
        self._packed_states = [Packed(state) for state in self.states]
        effects, beta = np.arange(layout.fixed, layout.coefficients), np.arange(layout.fixed)
        self._whole = self._scope(layout.bundles, effects, beta)

    def __len__(self) -> int:
        return len(self.states)

    @property
    def _rows_read(self) -> int:
        return 0 if self.layout.surrogate_is_exact else self.layout.model.size

    def _new_state(self) -> Chain:
        layout, densities = self.layout, self.priors.pull_densities
        precisions = 2 * (densities["square"] + densities["heavy"]) + densities["absolute"]
        return Chain(
            coefficients=np.zeros(layout.coefficients),
            hypers=np.zeros(layout.hypers),
            pull_precisions=precisions / densities["scale"] ** 2,
            gradients=np.zeros((layout.strata, layout.coefficients)),
            squares=np.zeros(layout.strata),
            eta=np.zeros(self._rows_read),
            log_steps=np.full(len(layout.model.groups) + 2, np.log(0.4)),
            moments=np.zeros((3, self._rows_read)),
            landed=np.zeros(len(layout.model.groups) + 1, np.int64),
            tallies=np.zeros(4, np.int64),
        )

    def _new_work(self) -> Work:
        layout, total = self.layout, self.layout.coefficients
        widest = max((bundle.size for bundle in layout.bundles), default=0)
        entries = max(
            plan.pattern.slots.size + plan.trunk.size * (plan.nodes.size + plan.trunk.size)
            for plan in self.plans
        )
        vectors = "roots", "mean", "noise", "saved_noise", "momentum", "local", "change", "gradient"
        return Work(
            precisions=np.zeros(layout.slots),
            scales=np.ones(layout.strata),
            family_parameters=np.zeros(len(layout.family_map)),
            small=np.zeros((2, widest**2)),
            ellipse=np.zeros((ELLIPSE_ROWS, layout.hypers)),
            matrix=np.zeros(entries),
            multipliers=np.zeros(max(plan.pattern.links.size for plan in self.plans)),
            eta=np.zeros(self._rows_read),
            score=np.zeros(self._rows_read),
            chunk=np.zeros((3, CHUNK)),
            log_likelihood=np.zeros(1),
            **{name: np.zeros(total) for name in vectors},
        )

    def _scope(self, bundles: Sequence[Bundle], nodes: Ints, trunk: Ints) -> Packed[Scope]:
        places = np.full(self.layout.fixed, NONE, np.int64)
        places[trunk] = np.arange(trunk.size)
        by_first = {covariance.first: covariance for covariance in self.priors.covariances}
        scope = Scope(
            coefficients=np.concatenate([nodes, trunk]).astype(np.uint32),
            trunk=trunk.astype(np.uint32),
            places=places,
            covariances=tuple(by_first[bundle.first] for bundle in bundles),
            effects=tuple(effect for one in bundles for effect in self.data.effects[one.first]),
        )
        return Packed(scope)

    def use(self, plans: list[BlockPlan], surrogate: Surrogate) -> None:
        """Change the blocks, the surrogate or both."""
        if plans is not self.plans:
            self.plans = plans
            self._scopes = [self._scope(plan.bundles, plan.nodes, plan.trunk) for plan in plans]
            self._patterns = [Packed(plan.pattern) for plan in plans]
            self._works = [Packed(self._new_work()) for _ in self.states]
        self.surrogate = surrogate
        self._grams = [Packed(gram) for gram in surrogate.grams]
        self._block_grams = [surrogate.block_gram(plan) for plan in plans]

    def run(self, recipe: Recipe, records: Sequence[Record]) -> None:
        """Sweep the first chains, one for each record, until their records are full."""
        parts = zip(self._scopes, self._patterns, self._block_grams, recipe.moves, strict=True)
        blocks = [Packed(Block._make(fields)) for fields in parts]
        shared = (self._packed_priors, self._packed_rows, self._grams, blocks, self._whole)
        options, stop = Packed(recipe.options), self._workers.stop
        samplers: list[Any] = [
            Packed(Sampler._make((*shared, options, *own, stop)))
            for own in zip(self._packed_states, self._works, records, strict=False)
        ]
        if not run_sweeps.signatures:  # type: ignore[attr-defined]
            self._compile(samplers[0])
        stage = "Warming up" if records[0].moments is _NOTHING else "Sampling"
        before = self.tally(SWEEPS) - len(records) * records[0].earlier
        total = len(records) * (records[0].earlier + len(records[0].trace))
        self._workers.map(
            lambda chain: run_sweeps(self.generators[chain], self._family, samplers[chain]),
            range(len(records)),
            lambda _: self._progress.update(stage, self.tally(SWEEPS) - before, total),
        )

    def _compile(self, sampler: Packed[Sampler]) -> None:
        """Do it on the calling thread, which alone can hear Ctrl-C."""
        if not is_stored(run_sweeps):
            self._progress.update("Compiling the sampler, this once", slow=True)
        prepare(run_sweeps, self.generators[0], self._family, sampler)

    def explore(self, recipe: Recipe, sweeps: int, count: int | None = None) -> Floats:
        """Run without keeping group effects. Returns (chain, sweep, beta and then hypers)."""
        trace = np.zeros((count or len(self), sweeps, self.layout.fixed + self.layout.hypers))
        self.run(recipe, [Record(own, 0, 1, _NOTHING, _NOTHING) for own in trace])
        return trace

    def tally(self, which: int) -> int:
        """A count over all chains since they began."""
        return sum(int(state.tallies[which]) for state in self.states)
