"""y is 0 with probability zi, and otherwise a count, which may be 0 as well."""

from dataclasses import replace

import numpy as np

from poolwise.jit.compile import callback
from poolwise.model.families import binomial
from poolwise.model.families.atoms import ZI, add_zeros, with_zeros
from poolwise.model.families.negative_binomial import NEGATIVE_BINOMIAL, negative_binomial_kernel
from poolwise.model.families.poisson import POISSON, poisson_kernel
from poolwise.model.family import Family, Kernel
from poolwise.model.observations import Observations
from poolwise.model.starts import Start, without_leverage
from poolwise.runtime.arrays import Floats

_BINOMIAL = next(family for family in binomial.FAMILIES if family.name == "binomial")
_binomial_kernel = _BINOMIAL.kernel


@callback
def _poisson(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats) -> None:
    poisson_kernel(rows, first, eta, own, out)
    add_zeros(rows, first, eta.size, own, out)


@callback
def _negative_binomial(
    rows: Observations, first: int, eta: Floats, own: Floats, out: Floats
) -> None:
    negative_binomial_kernel(rows, first, eta, own, out)
    add_zeros(rows, first, eta.size, own, out)


@callback
def _binomial(rows: Observations, first: int, eta: Floats, own: Floats, out: Floats) -> None:
    _binomial_kernel(rows, first, eta, own, out)
    add_zeros(rows, first, eta.size, own, out)


def _inflated(counts: Family, kernel: Kernel) -> Family:
    def start(rows: Observations) -> Floats:
        # Among large counts a zero is an extra one, and says nothing about eta.
        scores, counted = counts.start(rows), rows.y > 0
        typical = scores[counted].mean() if counted.any() else -np.inf
        return np.where(counted, scores, np.maximum(scores, typical - 1))

    def rival_starts(rows: Observations, _: Floats, fixed: Floats, slopes: Floats) -> list[Start]:
        # The zeros may be small counts after all, and a far-out row's an extra one.
        counted = Start(counts.start(rows), parameters={"zi": 0.02})
        return [counted, *without_leverage(start(rows), fixed, slopes)]

    return replace(
        with_zeros(counts, ZI),
        name=f"zero_inflated_{counts.name}",
        kernel=kernel,
        start=start,
        rival_starts=rival_starts,
    )


FAMILIES = (
    _inflated(POISSON, _poisson),
    _inflated(NEGATIVE_BINOMIAL, _negative_binomial),
    _inflated(_BINOMIAL, _binomial),
)
