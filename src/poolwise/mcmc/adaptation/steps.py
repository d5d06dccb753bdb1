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
        self, chains: Chains, trace: Floats, effective: float, tries: Floats | None = None
    ) -> None:
        self._chains = chains
        self.draws = trace[..., chains.layout.fixed :].reshape(trace[..., 0].size, -1)
        self.proposal = fit_proposal(chains.layout, self.draws, effective)
        self._sharp: dict[Hypers, Move] = {}
        if tries is not None:
            pooled = np.concatenate(tries)
            for own in chain(*_sliced(chains)):
                if move := sharpened(self.proposal.move(own, _FRESH_TRIES), pooled):
                    self._sharp[own] = move

    def moves(self, repeats: int) -> list[list[Move]]:
        """For each block."""
        by_block = _sliced(self._chains)
        return [[x for own in sets for x in self._moves(own) * repeats] for sets in by_block]

    def _moves(self, hypers: Hypers) -> list[Move]:
        if hypers in self._sharp:
            return [self._sharp[hypers]]
        return [self.proposal.move(hypers, _FRESH_TRIES)] * (1 + len(hypers) // _HYPERS_PER_STEP)

    @property
    def draws_needed(self) -> int:
        """Effective ones, to trust the steps."""
        loose = [len(own) for own in chain(*_sliced(self._chains)) if own not in self._sharp]
        return 35 + 5 * max(loose, default=0)


def room_for_tries(chains: Chains, sweeps: int) -> Floats:
    """For each chain's `Record.tries`."""
    rows = min(3 * sweeps, _MOST_TRIES) * sum(map(len, _sliced(chains)))
    return np.zeros((len(chains), rows, 1 + 2 * chains.layout.hypers))


def _sliced(chains: Chains) -> list[list[Hypers]]:
    """Each block's sets of hypers that take slice steps together."""
    layout, sets = chains.layout, []
    if (large := large_hypers(chains)) and not layout.totals:
        large |= {*layout.sigma_hypers}
    # Gaps between thresholds, sigmas and lone sds are nearly independent of each other.
    is_free = layout.has_role(Role.THRESHOLD, Role.SIGMA)
    is_free[[own.first_hyper for own in layout.components if own.size == 1]] = True
    for plan in chains.plans:
        free = [x for x in plan.hypers if is_free[x] and x not in large]
        apart = free[_HYPERS_PER_STEP:] if len(free) > _MOST_TOGETHER else []
        together = tuple(x for x in plan.hypers if x not in large and x not in apart)
        firsts = range(0, len(apart), _HYPERS_PER_STEP)
        own = [together, *(tuple(apart[at : at + _HYPERS_PER_STEP]) for at in firsts)]
        sets.append(list(filter(None, own)))
    return sets
