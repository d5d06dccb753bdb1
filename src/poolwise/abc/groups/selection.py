"""Choosing summaries and polynomial degrees by how well they fit held-out simulations."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from poolwise.abc.groups.failures import Boundary
from poolwise.abc.groups.hierarchy import Group
from poolwise.abc.groups.matching import Degrees, Equations, halves, layout, neighbourhood
from poolwise.abc.groups.polynomials import MOST_TERMS, SIMULATIONS_PER_TERM, term_count
from poolwise.abc.groups.summaries import (
    COMPRESSED,
    MISFIT,
    ROW_MISFIT,
    Summaries,
    SummaryBlock,
    candidate_blocks,
)
from poolwise.runtime.arrays import Floats, Ints

_LEAN = Degrees(2, 0)
_HELPING = Degrees(3, 1)
_RICHEST = Degrees(5, 3)
_MOST_SITE_TERMS = 210
_MOST_UNKNOWNS = 800
_MOST_UNKNOWNS_TO_COMPARE = 300
_ROUGH_SIMULATIONS_PER_TERM = 60  # one wild site would throw all the proposals
_SHARE = 0.95  # of the simulations, the nearest to the data
_BEGINNINGS = 4
_MOST_CHANGES = 8
_MOST_PROMISING = 8  # blocks that stay in the running after each change
_CLEAR_GAIN = 0.01  # for a row misfit, whose rival would get higher degrees than it is tried at
_MOST_ROWS = 1000  # of one group, for a row misfit


Loss = Callable[..., float]  # of a set of blocks, and optionally of lower degrees


@dataclass(frozen=True)
class Basis:
    """The summaries and polynomial terms in which each group's log-likelihood is learned."""

    blocks: tuple[SummaryBlock, ...]
    degrees: Degrees
    share: float = _SHARE
    rough: bool = False  # whether a linear regression stands in for score matching

    @property
    def by_row(self) -> bool:
        """Whether it has a row misfit."""
        return any(kind == ROW_MISFIT for _, kind in self.blocks)

    @property
    def reach(self) -> float:
        """How wide a proposal it can bear. Width lessens noise, but strains a polynomial."""
        if self.by_row:
            return 0.3
        return 1.0 if self.degrees == _LEAN else 0.6

    def site_degree(self, dimension: int) -> int:
        """Of the polynomial that holds a group's log-likelihood, misfit terms included."""
        if not self.by_row and all(kind != MISFIT for _, kind in self.blocks):
            return self.degrees.own
        affordable = [d for d in (4, 5, 6) if term_count(dimension, d) <= _MOST_SITE_TERMS]
        return max(self.degrees.own, min(max(affordable, default=3), 6 if self.by_row else 4))

    def within(self, dimension: int, simulations: int) -> "Basis":
        """With degrees no higher than so many simulations can support."""
        summaries = dimension + len(self.blocks)
        most = simulations * dimension / _ROUGH_SIMULATIONS_PER_TERM
        return replace(self, degrees=_affordable(self.degrees, dimension, summaries, most))


# While the proposal is far too wide, or in the wrong place, only a rough direction is needed.
SEARCH = Basis(
    ((COMPRESSED, "slopes"), (COMPRESSED, "log scatter"), (COMPRESSED, "lagged")),
    Degrees(2, 1),
    rough=True,
)


@dataclass(frozen=True)
class Pilot:
    """One group's simulations, for comparing bases."""

    group: Group
    parameters: Floats  # (parameter, simulation), standardised
    responses: Floats
    boundary: Boundary | None = None  # past which the simulator fails
    abrupt: bool = False  # failures set in sharply, but along no boundary that could be found


class _Scorer:
    """One trial's equations for a basis, from which any smaller basis can be scored."""

    def __init__(self, trial: Pilot, basis: Basis, planned: int) -> None:
        summaries = Summaries(basis.blocks, trial.group, trial.parameters, trial.responses)
        values, boundary = summaries.learned_from, trial.boundary
        near = neighbourhood(trial.parameters, values, summaries, _SHARE, boundary, apart=False)
        factors = summaries.owners[summaries.factors]
        misfits = np.flatnonzero([kind in (MISFIT, ROW_MISFIT) for _, kind in basis.blocks])
        self._halves = halves(near, basis.degrees)
        self._dimension = len(near.x)
        summary, term = layout(self._dimension, len(near.summaries), basis.degrees)
        joint = np.repeat(misfits, [misfit.term.size for misfit in near.misfits[0]])
        self._owner = np.append(np.append(factors, -1)[summary], joint)
        self._term = np.append(term, np.zeros_like(joint))
        self._blocks = basis.blocks
        # Noise in the coefficients is paid for as it will be with the planned simulations.
        self._noise_weight = max(len(values) / 2 / planned, 0.2)

    def _unknowns(self, blocks: frozenset[SummaryBlock], degrees: Degrees) -> Ints:
        own, each = (term_count(self._dimension, degree) for degree in degrees)
        limits = np.array([each * (block in blocks) for block in self._blocks] + [own])
        return np.flatnonzero(self._term < limits[self._owner])

    def loss(self, blocks: frozenset[SummaryBlock], degrees: Degrees) -> float:
        """The loss to expect, from fitting each half and scoring it on both."""
        unknowns = self._unknowns(blocks, degrees)
        parts: list[Equations] = [half.take(unknowns) for half in self._halves]
        solutions = [part.solve() for part in parts]
        fitted = sum(map(Equations.loss, parts, solutions)) / 2
        held_out = sum(map(Equations.loss, parts, reversed(solutions))) / 2
        return (held_out + fitted) / 2 + self._noise_weight * (held_out - fitted) / 2


def _improve(
    chosen: frozenset[SummaryBlock],
    candidates: list[SummaryBlock],
    loss: Callable[[frozenset[SummaryBlock]], float],
    margin: float,
) -> frozenset[SummaryBlock]:
    """Add or drop one block at a time, while that helps. Each must be worth the `margin`."""
    for _ in range(_MOST_CHANGES):
        gains = {
            block: loss(chosen) - loss(chosen ^ {block}) - (-1 if block in chosen else 1) * margin
            for block in candidates
            if chosen != {block}
        }
        best = max(gains, key=gains.__getitem__, default=None)
        if best is None or not gains[best] > 0:
            break
        chosen ^= {best}
        promising = sorted(gains, key=gains.__getitem__)[-_MOST_PROMISING:]
        candidates = sorted(chosen.union(block for block in promising if gains[block] > 0))
    return chosen


def _affordable(degrees: Degrees, dimension: int, summaries: int, most: float) -> Degrees:
    """The degrees, lowered in turn until they leave at most so many unknowns."""
    own, each = degrees
    while own > 3 and term_count(dimension, own) > MOST_TERMS:
        own -= 1
    each = min(each, own - 1)
    while own > 2 and Degrees(own, each).unknowns(dimension, summaries) > most:
        own, each = (own - 1, each) if own > each + 2 or each <= 1 else (own, each - 1)
    return Degrees(own, each)


def _lean(
    candidates: list[SummaryBlock],
    scoring: Callable[[Basis], Loss],
    degrees: Degrees,
    margin: float,
) -> Basis | None:
    """The best misfit term alone, if neither other blocks nor higher degrees can help it."""
    misfits = [frozenset({block}) for block in candidates if block[1] == MISFIT]
    if not misfits:
        return None
    loss = scoring(Basis(tuple(candidates), min(_HELPING, degrees)))
    alone = min(misfits, key=functools.partial(loss, degrees=_LEAN))
    if (view := min(alone)[0]) == COMPRESSED:  # no noise is normal on that scale
        return None
    helped = _improve(alone, [block for block in candidates if block[1] != MISFIT], loss, margin)
    if not loss(alone, _LEAN) <= loss(helped) + margin:
        return None
    rival = frozenset({(view, "slopes"), (view, "squares")})
    richer = scoring(Basis(tuple(sorted(rival | alone)), degrees))
    to_beat = min(richer(rival), richer(rival | alone))
    return Basis(tuple(alone), _LEAN) if richer(alone, _LEAN) <= to_beat else None


def _best_blocks(
    candidates: list[SummaryBlock], loss: Loss, margin: float
) -> frozenset[SummaryBlock]:
    """The summaries that multiply polynomials."""
    plain = [block for block in candidates if block[1] != MISFIT]
    # Blocks that suffice together may each do poorly, and one change at a time would miss them.
    sums = [block for block in plain if block[1] in ("slopes", "design", "squares")]
    beginnings = sorted(map(frozenset, itertools.combinations(sums, 2)), key=loss)[:_BEGINNINGS]
    chosen = min((_improve(start, plain, loss, margin) for start in beginnings), key=loss)
    # Learned directions are a little noisy, and data far from the simulations magnify that.
    for view in sorted(view for view, kind in chosen if kind == "slopes"):
        known = chosen - {(view, "slopes")} | {(view, "design")}
        if (view, "design") in plain and loss(known) < loss(chosen) + 8 * margin:
            chosen = known
    return chosen


def _mean_loss(trials: Sequence[Pilot], basis: Basis, planned: int) -> Loss:
    """The loss over all trials of any of the basis's blocks, at its degrees or lower ones."""
    scorers = [_Scorer(trial, basis, planned) for trial in trials]

    @functools.cache
    def loss(blocks: frozenset[SummaryBlock], degrees: Degrees = basis.degrees) -> float:
        return float(np.nan_to_num(np.mean([s.loss(blocks, degrees) for s in scorers]), nan=np.inf))

    return loss


def _with_row_misfit(
    trials: Sequence[Pilot], rival: Basis, view: str, planned: int
) -> tuple[float, Basis]:
    """A row misfit's gain on its rival, and its basis. Other blocks only find its neighbours."""
    own, degrees = (view, ROW_MISFIT), Degrees(rival.degrees.own, 0)
    both = Basis((*rival.blocks, own), rival.degrees)
    loss = _mean_loss(trials, both, planned)
    gain = loss(frozenset(rival.blocks)) - loss(frozenset({own}), degrees)
    return gain, Basis((*SEARCH.blocks, own), degrees)


def select_basis(trials: Sequence[Pilot], groups: Sequence[Group], planned: int) -> Basis:
    """The best basis for `planned` simulations of each of the `groups`."""
    observed = np.concatenate([group.observed for group in groups])
    dimension, count = trials[0].parameters.shape[0], min(len(t.responses) for t in trials)
    simulated = [trial.responses for trial in trials]
    candidates = candidate_blocks(observed, simulated, trials[0].group.design is not None)
    most = min(count, planned) * dimension / SIMULATIONS_PER_TERM
    few = min(most, _MOST_UNKNOWNS_TO_COMPARE)
    degrees = _affordable(Degrees(4, 2), dimension, dimension + 1, few)
    scoring = functools.partial(_mean_loss, trials, planned=planned)
    margin = 4 / count
    if lean := _lean(candidates, scoring, degrees, margin):
        return lean

    # A small error in a polynomial hardly shows in the loss, yet adds up over groups. So degrees
    # are as high as can be afforded, and a misfit term takes on how scale and place interact.
    loss = scoring(Basis(tuple(candidates), degrees))
    chosen = _best_blocks(candidates, loss, margin / 4)
    top = _affordable(_RICHEST, dimension, dimension + len(chosen), min(most, _MOST_UNKNOWNS))
    with_misfits = [chosen | {block} for block in candidates if block[1] == MISFIT]
    rival = Basis(tuple(sorted(min([chosen, *with_misfits], key=loss))), degrees)
    options = [(_CLEAR_GAIN, replace(rival, degrees=top))]
    small = max(group.observed.size for group in groups) <= _MOST_ROWS
    for view in ("plain", "log"):
        if small and (view, MISFIT) in candidates:
            options.append(_with_row_misfit(trials, rival, view, planned))
    return max(options, key=lambda option: option[0])[1]
