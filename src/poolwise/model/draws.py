"""What every engine returns: posterior draws, and its verdict on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from poolwise.diagnostics.convergence import Convergence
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


@dataclass(frozen=True)
class Draws:
    """A joint posterior sample, with every parameter as it is reported."""

    names: tuple[str, ...]  # the population-level parameters
    values: Floats  # (chain, draw, parameter)
    groups: tuple[GroupDraws, ...] = ()
    stride: int = 1  # group effects are kept for values[:, ::stride]
    hidden: frozenset[str] = frozenset()  # names that summaries leave out: spline coefficients
    convergence: Convergence | None = None  # of `values`, if the engine has computed it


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
