"""A set of chains: their state, what they share, and running them on threads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from poolwise.mcmc.allocation import new_chain, new_work
from poolwise.mcmc.blocks import SMALL_FILL, BlockPlan, Planner
from poolwise.mcmc.data import Data
from poolwise.mcmc.kernels.state import NONE, SWEEPS, Block, Move, Options, Record, Sampler, Scope
from poolwise.mcmc.kernels.sweep import run_sweeps
from poolwise.mcmc.layout import Bundle, Layout
from poolwise.mcmc.prior_tables import prior_tables
from poolwise.mcmc.surrogate import Surrogate
from poolwise.model.assignment import Assigned
from poolwise.model.family_call import as_argument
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
    """Chains that share their blocks, surrogate and recipe. Each has its own random stream.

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
        self.states = [new_chain(layout, self.priors) for _ in range(count)]
        self._workers, self._progress = workers, progress
        if not run_sweeps.signatures and not is_stored(run_sweeps):  # type: ignore[attr-defined]
            progress.update("Compiling the sampler, this once", slow=True)
        kernel = None if layout.surrogate_is_exact else layout.model.family.kernel
        self._family = as_argument(kernel)
        self._packed_priors, self._packed_rows = Packed(self.priors), Packed(self.data.rows)
        self._packed_states = [Packed(state) for state in self.states]
        effects, beta = np.arange(layout.fixed, layout.coefficients), np.arange(layout.fixed)
        self._whole = self._scope(layout.bundles, effects, beta)
        self._planner, self._fill = Planner(layout), float(SMALL_FILL)
        self._use_plans(self._planner.plan())

    def __len__(self) -> int:
        return len(self.states)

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

    def _use_plans(self, plans: list[BlockPlan]) -> None:
        self.plans = plans
        self._scopes = [self._scope(plan.bundles, plan.nodes, plan.trunk) for plan in plans]
        self._patterns = [Packed(plan.pattern) for plan in plans]
        self._works = [Packed(new_work(self.layout, plans)) for _ in self.states]

    def replan(self, fill: float) -> bool:
        """Take larger blocks, if this much fill allows any. Returns whether it did."""
        if fill < 2 * self._fill:
            return False
        self._fill = fill
        plans = self._planner.plan(fill)
        if [plan.hypers for plan in plans] == [plan.hypers for plan in self.plans]:
            return False
        self._use_plans(plans)
        self.use_surrogate(self._surrogate)
        return True

    def use_surrogate(self, surrogate: Surrogate, count: int | None = None) -> None:
        """Change the surrogate, for all chains or for the first few."""
        self._surrogate = surrogate
        self._grams = [Packed(gram) for gram in surrogate.grams]
        self._tilts = [Packed(tilt) for tilt in surrogate.tilts]
        self._block_grams = [surrogate.block_gram(plan) for plan in self.plans]
        self.attach(count)

    def attach(self, count: int | None = None) -> None:
        """Compute afresh from the rows all that follows from the chains' coefficients."""
        for state in self.states[:count]:
            self._surrogate.attach(state)

    def run(self, recipe: Recipe, records: Sequence[Record], stage: str) -> None:
        """Sweep the first chains, one for each record, until their records are full."""
        parts = zip(self._scopes, self._patterns, self._block_grams, recipe.moves, strict=True)
        blocks = [Packed(Block._make(fields)) for fields in parts]
        shared = (
            self._packed_priors,
            self._packed_rows,
            self._grams,
            self._tilts,
            blocks,
            self._whole,
        )
        options, stop = Packed(recipe.options), self._workers.stop
        # Packing checks each field's type, and no two of these share one.
        samplers: list[Any] = [
            Packed(Sampler._make((*shared, options, *own, stop)))
            for own in zip(self._packed_states, self._works, records, strict=False)
        ]
        # Compile on this thread, which alone can hear Ctrl-C.
        prepare(run_sweeps, self.generators[0], self._family, samplers[0])
        before = self.tally(SWEEPS) - len(records) * records[0].earlier
        total = len(records) * (records[0].earlier + len(records[0].trace))
        self._workers.map(
            lambda chain: run_sweeps(self.generators[chain], self._family, samplers[chain]),
            range(len(records)),
            lambda _: self._progress.update(stage, self.tally(SWEEPS) - before, total),
        )

    def explore(self, recipe: Recipe, sweeps: int, count: int | None = None) -> Floats:
        """Run without keeping group effects. Returns (chain, sweep, beta and then hypers)."""
        trace = np.zeros((count or len(self), sweeps, self.layout.fixed + self.layout.hypers))
        before = [state.squares.copy() for state in self.states]
        for state in self.states:
            state.moments[:], state.landed[:] = 0, 0
        self.run(recipe, [Record(own, 0, 1, _NOTHING, _NOTHING) for own in trace], "Warming up")
        for state, squares in zip(self.states, before, strict=True):
            if self.layout.sigma_scales_surrogate and np.any(state.squares < 1e-4 * squares):
                self._surrogate.attach(state)  # updates have cancelled away its leading digits
        return trace

    def tally(self, which: int) -> int:
        """A count over all chains since they began."""
        return sum(int(state.tallies[which]) for state in self.states)
