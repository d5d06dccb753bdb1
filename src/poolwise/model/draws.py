"""What every engine returns: posterior draws, and its verdict on them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from poolwise.diagnostics.convergence import Convergence
from poolwise.model.parameters import Parameters, Role
from poolwise.model.structures.time import WALKS
from poolwise.runtime.arrays import Floats


@dataclass(frozen=True)
class GroupDraws:
    """Draws of one group term's deviations."""

    factor: str
    levels: tuple[str, ...]
    effects: tuple[str, ...]
    values: Floats  # (chain, kept draw, effect, level); see `Draws.stride`
    mean: Floats  # (effect, level), over all draws, kept or not
    sd: Floats
    is_plain: bool = True  # these three are the latent's
    variance: float = 1.0
    process: str = ""


@dataclass(frozen=True)
class Draws:
    """A joint posterior sample, with every parameter as it is reported."""

    parameters: Parameters
    values: Floats  # (chain, draw, parameter)
    groups: tuple[GroupDraws, ...] = ()  # one for each latent, but for `standard`
    stride: int = 1  # group effects are kept for values[:, ::stride]
    convergence: Convergence | None = None  # of `values`, if the engine has computed it
    standard: tuple[GroupDraws, ...] = ()  # those of the latents that are, and so are no groups

    @property
    def paired_stride(self) -> int:
        """That of the draws which predictions use: all, unless they need group effects."""
        return self.stride if self.groups else 1

    @property
    def names(self) -> tuple[str, ...]:
        """Of the population-level parameters."""
        return self.parameters.names

    @property
    def has_trend(self) -> bool:
        """Whether every prediction needs effects, and so has only the draws that kept them."""
        return any(term.process in WALKS for term in self.groups)

    def rows(self, names: Iterable[str], stride: int = 1) -> Floats:
        """(name, draw), with the chains end to end."""
        places = [self.parameters.places[name] for name in names]
        taken = self.values[:, ::stride].transpose(2, 0, 1)[places]
        return np.ascontiguousarray(taken.reshape(len(places), taken.shape[1] * taken.shape[2]))

    def columns(self, names: Iterable[str], stride: int = 1) -> Floats:
        """The same, as (draw, name)."""
        return np.ascontiguousarray(self.rows(names, stride).T)

    def covariance(self, factor: str, effects: Sequence[str], stride: int = 1) -> Floats:
        """Of a typical row's effects: (draw, effect, effect). With no correlation, it is zero."""
        find = self.parameters.find
        sds = self.rows([x.name for one in effects if (x := find(Role.SD, factor, one))], stride)
        entries = np.eye(len(effects))[..., None].repeat(sds.shape[1], axis=2)
        for a, b in combinations(range(len(effects)), 2):
            if found := find(Role.CORRELATION, factor, effects[a], effects[b]):
                entries[a, b] = entries[b, a] = self.rows([found.name], stride)[0]
        own = (x.variance for x in self.groups if x.factor == factor and effects[0] in x.effects)
        entries = next(own, 1.0) * entries * sds[:, None] * sds
        return np.ascontiguousarray(entries.transpose(2, 0, 1))

    def residual_correlations(self, stride: int = 1) -> Floats:
        """(draw, response, response), for the responses that have any, in the model's order."""
        values = self.columns(self.parameters.named(Role.RESIDUAL_CORRELATION), stride)
        size = (1 + math.isqrt(1 + 8 * values.shape[1])) // 2
        matrices, (i, j) = np.tile(np.eye(size), (len(values), 1, 1)), np.triu_indices(size, 1)
        matrices[:, i, j] = matrices[:, j, i] = values
        return matrices


@dataclass(frozen=True)
class Verdict:
    """Whether the draws can be trusted, in words that a user can act on."""

    converged: bool
    statement: str  # one or two sentences: what was checked, and what was found
    problems: tuple[str, ...] = ()  # each says what is wrong and what to try
    facts: Mapping[str, Any] = field(default_factory=dict)  # JSON-able: draws, simulations, ...

    @property
    def sentences(self) -> list[str]:
        """The statement, then each problem."""
        return [self.statement, *self.problems]
