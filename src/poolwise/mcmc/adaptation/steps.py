"""The hypers' slice steps: which move together, around what, and how often in a sweep."""

from itertools import chain

import numpy as np

from poolwise.mcmc.adaptation.covariances import large_hypers
from poolwise.mcmc.adaptation.curvature import sharpened
from poolwise.mcmc.adaptation.proposal import fit_proposal
from poolwise.mcmc.kernels.state import Move
from poolwise.mcmc.running.chains import Chains
from poolwise.model.parameters import Role
from poolwise.runtime.arrays import Floats

_FRESH_TRIES, _HYPERS_PER_STEP, _MOST_TOGETHER = 5, 8, 12
_MOST_TRIES = 200  # that each chain keeps for a set of hypers

Hypers = tuple[int, ...]


class SliceSteps:
    """Fitted to a trace that is worth so many `effective` draws, and to any tries of its run."""

    def __init__(
        self,
        chains: Chains,
        trace: Floats,
        effective: float,
        tries: Floats | None = None,
        *,
        may_split: bool = True,
    ) -> None:
        self._chains, self._sets = chains, _sets(chains, may_split)
        self.draws = trace[..., chains.layout.fixed :].reshape(trace[..., 0].size, -1)
        self.proposal = fit_proposal(chains.layout, self.draws, effective)
        self._sharp: dict[Hypers, Move] = {}
        if tries is not None:
            pooled = np.concatenate(tries)
            for own in chain(*self._sets):
                if move := sharpened(self.proposal.move(own, _FRESH_TRIES), pooled):
                    self._sharp[own] = move

    def moves(self, repeats: int) -> list[list[Move]]:
        """For each block."""
        return [[x for own in sets for x in self._moves(own) * repeats] for sets in self._sets]

    def _moves(self, hypers: Hypers) -> list[Move]:
        if hypers in self._sharp:
            return [self._sharp[hypers]]
        return [self.proposal.move(hypers, _FRESH_TRIES)] * (1 + len(hypers) // _HYPERS_PER_STEP)

    @property
    def draws_needed(self) -> int:
        """Effective ones, to trust the steps."""
        loose = [len(own) for own in chain(*self._sets) if own not in self._sharp]
        return 35 + 5 * max(loose, default=0)

    @property
    def is_split(self) -> bool:
        """Whether some block's hypers move a few at a time."""
        return any(len(own) > 1 for own in self._sets)

    def room_for_tries(self, sweeps: int) -> Floats:
        """For each chain's `Record.tries`."""
        rows = min(3 * sweeps, _MOST_TRIES) * sum(map(len, self._sets))
        return np.zeros((len(self._chains), rows, 1 + 2 * self._chains.layout.hypers))


def _sets(chains: Chains, may_split: bool) -> list[list[Hypers]]:
    """Each block's sets of hypers that take slice steps together."""
    layout, sets = chains.layout, []
    if (large := large_hypers(chains)) and not layout.totals:
        large |= {*layout.sigma_hypers}
    # Gaps between thresholds, sigmas and lone sds are usually all but independent.
    is_free = layout.has_role(Role.THRESHOLD, Role.SIGMA)
    is_free[[own.first_hyper for own in layout.components if own.size == 1]] = True
    for plan in chains.plans:
        free = [x for x in plan.hypers if is_free[x] and x not in large]
        apart = free[_HYPERS_PER_STEP:] if may_split and len(free) > _MOST_TOGETHER else []
        together = tuple(x for x in plan.hypers if x not in large and x not in apart)
        firsts = range(0, len(apart), _HYPERS_PER_STEP)
        own = [together, *(tuple(apart[at : at + _HYPERS_PER_STEP]) for at in firsts)]
        sets.append(list(filter(None, own)))
    return sets
